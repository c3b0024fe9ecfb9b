//! Carries out what the planner and the dispatcher have decided.
//!
//! Every write is guarded, and returns what it saw. So the planner's picture is never older than our own writes,
//! and a write whose outcome is unknown is followed by a read.

mod checks;
mod dispatch;
mod hooks;
mod migrations;
pub mod namespace;
mod pods;
mod preflights;
mod replica_sets;
mod restore;
mod steps;
pub mod store;
mod survey;
mod task;
mod volumes;
mod works;

use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde_json::Value;

pub use self::task::{Close, Done, Lock, Preflights, Publish, Task, Transition, VolumeWork};
use crate::{
    api::{Address, Api, Cause, Deleted, Error, Listing, Result, Write},
    object::{Cluster, Json, Uid},
    world::{Gone, Live, Place, Settings, Sighting, Subject},
};

pub struct Executor<'a, A> {
    api: &'a A,
    settings: &'a Settings,
    now: Timestamp,
    done: Mutex<Done>,
}

pub async fn run(task: Task, api: &impl Api, settings: &Settings, now: Timestamp) -> Done {
    let executor = Executor { api, settings, now, done: Mutex::default() };
    match task {
        Task::Steps(batch) => executor.batch(batch).await,
        Task::Dispatch(dispatch) => {
            executor.note_failure(Lock::Key(dispatch.key.clone()), executor.dispatch(&dispatch).await)
        }
        Task::Store { revision, is_wanted } => {
            executor.note_failure(Lock::Ledger, executor.store(revision, is_wanted).await)
        }
        Task::Survey(subjects) => {
            let result = executor.survey(&subjects).await;
            for Subject { key, .. } in &subjects {
                executor.note_failure(Lock::Survey(key.cluster.clone()), result.clone());
                executor.note_failure(Lock::Key(key.clone()), result.clone());
            }
        }
        Task::Preflight(preflights) => executor.preflight(&preflights).await,
        Task::Volume(work) => executor.volume(&work).await,
        Task::Check(check) => executor.make_check(*check).await,
        Task::Reload => executor.note_failure(Lock::Ledger, executor.reload().await),
        Task::Publish(publish) => {
            executor.note_failure(Lock::Migration(publish.plan.clone()), executor.publish(&publish).await)
        }
        Task::Close(plans) => executor.note_failure(Lock::Archive, executor.close(&plans).await),
    }
    executor.done.into_inner().unwrap_or_default()
}

impl<A: Api> Executor<'_, A> {
    /// The time as conditions and history show it, in whole seconds.
    fn time(&self) -> String {
        format!("{:.0}", self.now)
    }

    /// Adds something to the result of the task.
    fn note(&self, note: impl FnOnce(&mut Done)) {
        if let Ok(mut done) = self.done.lock() {
            note(&mut done);
        }
    }

    fn note_failure(&self, lock: Lock, result: Result<()>) {
        if let Err(error) = result {
            self.note(|done| done.failures.push((lock, error)));
        }
    }

    fn note_sighting(&self, at: &Address, revision: u64, object: Option<&Value>) {
        let sighting = Sighting::new(&at.place, &at.id, revision, object.cloned(), &self.settings.installation);
        self.note(|done| done.sightings.extend(sighting));
    }

    /// The member's object that this task has seen last. That is the one it has just written, unless it makes several
    /// calls at once.
    fn last_seen(&self) -> Option<Arc<Live>> {
        match self.done.lock().ok()?.sightings.last()? {
            Sighting::Member(_, _, live) => live.clone(),
            _ => None,
        }
    }

    /// Fails unless the name still leads to the cluster that a step was planned for.
    async fn check_identity(&self, cluster: &Cluster, planned_for: Option<&Uid>) -> Result<()> {
        match planned_for {
            Some(uid) if self.api.identity(cluster).await? != *uid => {
                Err(Error::new(Cause::Unreachable, format!("{cluster} now leads to another cluster")))
            }
            _ => Ok(()),
        }
    }

    async fn read_as_stored(&self, at: &Address) -> Result<Listing> {
        self.api.list(&Address { api_version: self.api.stored_version(at).await?, ..at.clone() }, "").await
    }

    async fn read(&self, at: &Address) -> Result<Option<Value>> {
        let mut listing = self.read_as_stored(at).await?;
        let object = listing.items.pop();
        self.note_sighting(at, listing.revision, object.as_ref());
        Ok(object)
    }

    async fn write(&self, place: &Place, how: Write, object: &Value) -> Result<Value> {
        self.note_write(place, object, self.api.write(place, how, object).await).await
    }

    /// Notes what has become of an object, now that writing `sent` has ended with `result`.
    async fn note_write(&self, place: &Place, sent: &Value, result: Result<Value>) -> Result<Value> {
        let at = Address::of(place, sent);
        match &result {
            Ok(written) if self.api.stored_version(&at).await? == at.api_version => {
                self.note_sighting(&at, 0, Some(written))
            }
            // The answer is in the version that was written, which may not show all of the object.
            Ok(_) => drop(self.read(&at).await?),
            Err(error) if matches!(error.cause, Cause::Stale | Cause::Unreachable) => {
                let unchanged =
                    self.read(&at).await.is_ok_and(|now| now.map_or(0, |now| now.revision()) == sent.revision());
                // A conflict is normally tried again in silence. But the object has not changed, so something else on
                // the member objects to the write. As `Busy` it backs off, and shows in the status.
                if error.cause == Cause::Stale && unchanged && *place != Place::Hub {
                    return Err(Error::new(Cause::Busy, &*error.message));
                }
            }
            Err(_) => {}
        }
        result
    }

    async fn delete(&self, place: &Place, object: &Value) -> Result<()> {
        let result = self.api.delete(place, object).await;
        result.and(self.read(&Address::of(place, object)).await.map(drop))
    }

    /// As [`Self::delete`], with no read if the answer says that it has gone. Before an object's record goes, the object
    /// and its Work are read afresh anyway.
    async fn delete_and_note(&self, place: &Place, object: &Value, gone: Gone) -> Result<()> {
        let result = self.api.delete(place, object).await;
        if result == Ok(Deleted::Gone) {
            self.note(|done| done.gone.push(gone));
            return Ok(());
        }
        result.and(self.read(&Address::of(place, object)).await.map(drop))
    }
}
