//! The built-in dispatcher's writes: a Work's manifest to its member, and what came of that to the Work's status.

use std::sync::Arc;

use serde_json::json;

use super::{Executor, works::own};
use crate::{
    api::{Address, Api, Cause, Error, Result, Write},
    dispatcher::{self, Dispatch},
    kinds,
    object::{FieldManagers, Json},
    work::Own,
    world::{Live, Place},
};

impl<A: Api> Executor<'_, A> {
    pub(super) async fn dispatch(&self, dispatch: &Dispatch) -> Result<()> {
        let Dispatch { key, work, apply, unreported, .. } = dispatch;
        let own = own(work)?;
        let mut live = dispatch.live.clone();
        let mut attempt = unreported.map(Ok);
        let mut dropped = own.status.dropped.clone();
        if *apply {
            attempt = Some(match self.apply(dispatch, own).await {
                Err(error) if error.cause == Cause::Stale => return Err(error),
                Err(error) => Err(error),
                Ok((stored, dropped_now)) => {
                    let applied = dispatcher::applied(own, &stored);
                    // The status waits behind other writes to members, unless the planner needs it now. It never waits
                    // once an original has been overwritten: should the object lose its marks, only the status keeps
                    // our content from becoming its baseline.
                    let overwrote = live.as_ref().is_some_and(|before| dispatcher::has_overwritten(before, &stored));
                    let says_nothing_new = own.status.failure().is_none() && dropped_now == dropped;
                    if stored.is_marked() && !overwrote && says_nothing_new {
                        self.note(|done| done.applied.push((key.clone(), Some(applied))));
                        return Ok(());
                    }
                    live = Some(stored);
                    dropped = dropped_now;
                    Ok(applied)
                }
            });
        }
        let outcome = attempt.as_ref().map(|attempt| attempt.as_ref().copied().map_err(|error| &*error.message));
        let mut status = dispatcher::status(key, own, live.as_deref(), outcome, &self.time());
        status.dropped = dropped;
        if status != own.status || own.is_a_draft {
            let mut work = own.object.unpack();
            work.set("/status", json!(status));
            if own.is_a_draft {
                self.create_work(&work).await?;
                tracing::info!("write a Work for {key}");
            } else {
                FieldManagers::ask_for_none(&mut work);
                self.write(&Place::Hub, Write::ReplaceStatus, &work).await?;
            }
        }
        self.note(|done| done.applied.push((key.clone(), None)));
        attempt.transpose().map(drop)
    }

    /// Returns the object as the member has it then, and what belongs in [`crate::work::Status::dropped`].
    async fn apply(
        &self,
        Dispatch { key, live, identity, .. }: &Dispatch,
        own: &Own,
    ) -> Result<(Arc<Live>, Vec<String>)> {
        self.check_identity(&key.cluster, identity.as_ref()).await?;
        let installation = &self.settings.installation;
        let mut before = live.clone();
        // What is kept of the member's object must be in the manifest's version. The write is still guarded by the
        // revision that the planner saw.
        if let Some(seen) = live.as_ref().filter(|seen| seen.api_version != own.api_version)
            && let Some(mut converted) = self.api.get(&Address::member(key, &own.api_version)).await?
        {
            converted.set("/metadata/resourceVersion", seen.object.unpack().text("/metadata/resourceVersion"));
            before = Some(Live::new(converted, installation).into());
        }
        let (how, verb) = if live.is_some() { (Write::Replace, "update") } else { (Write::Create, "create") };
        let members_fields = own.shape.as_ref().map_or(&[][..], |shape| &shape.members_fields);
        let object = dispatcher::replacement(own.manifest(), members_fields, before.as_deref());
        let written = self.write(&Place::Member(key.cluster.clone()), how, &object).await?;
        if written.revision() != object.revision() {
            tracing::info!("{verb} {key}");
        }
        let stored = self.last_seen().filter(|stored| stored.uid.as_str() == written.text("/metadata/uid"));
        let stored = stored.ok_or_else(|| Error::new(Cause::Stale, format!("{key} has been deleted")))?;
        if stored.api_version == own.api_version {
            return Ok((stored, Vec::new()));
        }
        Ok((stored, kinds::dropped_fields(&kinds::prune(own.manifest()), &written)))
    }
}
