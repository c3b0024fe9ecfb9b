//! Stores Works on the hub.

use serde_json::{Value, json};

use super::Executor;
use crate::{
    api::{Api, Cause, Error, Result, Write},
    object::Json,
    work::{Own, Work},
    world::Place,
};

pub(super) fn own(work: &Work) -> Result<&Own> {
    work.own.as_ref().ok_or_else(|| Error::new(Cause::Refused, "the Work is another installation's"))
}

impl<A: Api> Executor<'_, A> {
    pub(super) async fn create_work(&self, work: &Value) -> Result<()> {
        let written = match self.write(&Place::Hub, Write::Create, work).await {
            // Karmada makes a cluster's namespace when the cluster joins. On any other hub that is for us to do.
            Err(error) if error.cause == Cause::NotFound && !self.settings.karmada => {
                let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": work.at("/metadata/namespace")}});
                match self.api.write(&Place::Hub, Write::Create, &namespace).await {
                    Err(error) if error.cause != Cause::Stale => Err(error),
                    _ => self.write(&Place::Hub, Write::Create, work).await,
                }
            }
            result => result,
        };
        self.require_unaltered(work, written?)
    }

    pub(super) async fn replace_work(&self, old: &Own, new: &Value) -> Result<()> {
        if old.is_a_draft {
            return self.create_work(new).await;
        }
        self.require_unaltered(new, self.write(&Place::Hub, Write::Replace, new).await?)
    }

    /// Fails if the hub stored the Work otherwise than it was sent. The planner would then write it again for ever.
    fn require_unaltered(&self, sent: &Value, written: Value) -> Result<()> {
        let is_as_sent =
            ["/spec", "/metadata/labels", "/metadata/annotations"].iter().all(|at| sent.at(at) == written.at(at));
        if is_as_sent || Work::parse(written, &self.settings.installation).and_then(|work| work.own?.shape).is_some() {
            return Ok(());
        }
        let message = "the hub changes its Work on every write; exempt Works from the webhook that does it";
        Err(Error::new(Cause::Refused, message))
    }
}
