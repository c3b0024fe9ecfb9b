//! Plans that are judged together. What can be said of one depends on the others, so while any of them is being
//! read for the first time, all of them wait.

use std::collections::{BTreeSet, HashMap};

use super::admit::{Admission, Standing};
use crate::{
    object::{Key, ObjectId, PlanName},
    plan::Origin,
};

#[derive(PartialEq, Eq, Hash)]
enum Tie<'a> {
    /// On whichever cluster.
    Object(&'a ObjectId),
    /// One that is only implied ties nothing.
    Namespace(&'a Key),
    /// A plan, and those that depend on it.
    Plan(&'a PlanName),
}

fn ties<'a>(name: &'a PlanName, standing: &'a Standing) -> impl Iterator<Item = Tie<'a>> {
    let wanted = standing.candidate.iter().flat_map(|version| &version.claims);
    let claims = standing.record.iter().flat_map(|record| record.claims()).chain(wanted);
    let objects = claims.filter_map(|(key, claim)| match key.id.is_namespace() {
        true => (claim.origin != Origin::Implied).then_some(Tie::Namespace(key)),
        false => Some(Tie::Object(&key.id)),
    });
    let versions = standing.record.iter().map(|record| &record.version).chain(&standing.candidate);
    objects.chain(versions.flat_map(|version| &version.rollout.depends_on).chain([name]).map(Tie::Plan))
}

/// The other plans that `plans` are tied to, however indirectly.
pub fn tied_to(admission: &Admission, plans: BTreeSet<&PlanName>) -> BTreeSet<PlanName> {
    let mut holders: HashMap<Tie<'_>, Vec<&PlanName>> = HashMap::new();
    for (name, standing) in admission.plans.iter().filter(|(name, _)| !plans.is_empty() && !plans.contains(name)) {
        ties(name, standing).for_each(|tie| holders.entry(tie).or_default().push(name));
    }
    let (mut ahead, mut tied) = (Vec::from_iter(plans), BTreeSet::new());
    while let Some((name, standing)) = ahead.pop().and_then(|name| admission.plans.get_key_value(name)) {
        let others = ties(name, standing).filter_map(|tie| holders.remove(&tie)).flatten();
        ahead.extend(others.filter(|other| tied.insert((*other).clone())));
    }
    tied
}
