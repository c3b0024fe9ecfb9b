//! From live objects to a plan and manifests that a person would be glad to review.

mod argo;
mod caveats;
mod draft;
mod helm;
mod needs;
mod read;
mod request;
mod whole;

use anyhow::{Result, ensure};

use self::draft::Draft;
pub use self::{
    draft::Promoted,
    request::{Choice, Request, Route},
    whole::{Earlier, promote_all},
};
use crate::{
    api::Api,
    estate::{self, Versions},
};

pub async fn promote(api: &impl Api, request: &Request<'_>, choice: &Choice) -> Result<Promoted> {
    let Request { route, namespace, .. } = request;
    let mut promoted = Promoted::default();
    let warnings = &mut promoted.warnings;
    let versions = Versions::agree(api, &route.cluster, &route.targets, warnings).await?;
    let read = read::read(api, request, choice, &versions, warnings).await?;
    let mut draft = Draft::new(request, read, matches!(choice, Choice::Named(_)), warnings);
    let why = if warnings.is_empty() { "check -n and the selector".into() } else { warnings.join("; ") };
    ensure!(!draft.manifests.is_empty(), "there is nothing to promote in {namespace} on {}: {why}", route.cluster);

    if route.is_a_move() {
        let itself = estate::read_namespace(api, &route.cluster, namespace).await?;
        itself.iter().for_each(|itself| draft.add_its_namespace(itself));
    }
    warnings.extend(caveats::of_the_kinds(api, route, &versions, &draft.manifests).await);
    let plan = draft.plan(api, warnings).await?;
    promoted.add_manifests("", &draft, |_, _| draft::Occupant::Nobody)?;
    promoted.add_plan("", &plan)?;
    Ok(promoted)
}
