//! Carries out what the planner and the dispatcher have decided. It decides nothing itself.
//!
//! Every write is guarded, and returns what it saw. So the planner's picture is never older than our own writes,
//! and a write whose outcome is unknown is followed by a read.

mod migrations;
pub mod namespace;
mod pods;
mod steps;
pub mod store;

use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    api::{Address, Api, Cause, Error, Result, Write},
    dispatcher::Dispatch,
    object::{Key, PlanName},
    planner::Batch,
    state::{Ledger, Page},
    work::Applied,
    world::{Live, Place, Rehearsal, Settings, Sighting},
};

pub use self::migrations::{Close, Publish, Transition};

#[derive(Debug)]
pub enum Task {
    Steps(Batch),
    Dispatch(Dispatch),
    Store(Vec<Page>),
    /// Reads the ledger again, after a write to it failed and may or may not have happened.
    Reload,
    Publish(Box<Publish>),
    Close(Vec<Close>),
}

/// What a task has exclusive use of while it runs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    Key(Key),
    Ledger,
    Migration(PlanName),
    Archive,
}

#[derive(Debug, Default)]
pub struct Done {
    pub sightings: Vec<Sighting>,
    pub pages: Vec<Page>,
    pub ledger: Option<Ledger>,
    pub confirmed: Vec<Key>,
    /// What the dispatcher has applied and left out of the Work's status. None once that is up to date.
    pub applied: Vec<(Key, Option<Applied>)>,
    pub rehearsals: Vec<(Key, Rehearsal)>,
    pub transitions: Vec<Transition>,
    pub failures: Vec<(Lock, Error)>,
}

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
        Task::Dispatch(dispatch) => executor.fail(Lock::Key(dispatch.key.clone()), executor.dispatch(&dispatch).await),
        Task::Store(pages) => executor.store(pages).await,
        Task::Reload => executor.fail(Lock::Ledger, executor.reload().await),
        Task::Publish(publish) => {
            executor.fail(Lock::Migration(publish.plan.clone()), executor.publish(&publish).await)
        }
        Task::Close(plans) => executor.fail(Lock::Archive, executor.close(&plans).await),
    }
    executor.done.into_inner().unwrap_or_default()
}

impl<A: Api> Executor<'_, A> {
    /// For conditions and history.
    fn time(&self) -> String {
        format!("{:.0}", self.now)
    }

    fn note(&self, note: impl FnOnce(&mut Done)) {
        if let Ok(mut done) = self.done.lock() {
            note(&mut done);
        }
    }

    fn fail(&self, lock: Lock, result: Result<()>) {
        if let Err(error) = result {
            self.note(|done| done.failures.push((lock, error)));
        }
    }

    fn saw(&self, at: &Address, revision: u64, object: Option<&Value>) {
        let sighting = Sighting::new(&at.place, &at.id, revision, object.cloned(), &self.settings.installation);
        self.note(|done| done.sightings.extend(sighting));
    }

    /// The member's object that a task of one call at a time has just written.
    fn last_seen(&self) -> Option<Arc<Live>> {
        match self.done.lock().ok()?.sightings.last()? {
            Sighting::Member(_, _, live) => live.clone(),
            _ => None,
        }
    }

    async fn read(&self, at: &Address) -> Result<Option<Value>> {
        let mut listing = self.api.list(at, "").await?;
        let object = listing.items.pop();
        self.saw(at, listing.revision, object.as_ref());
        Ok(object)
    }

    async fn write(&self, place: &Place, how: Write, object: &Value) -> Result<Value> {
        let (at, result) = (Address::of(place, object), self.api.write(place, how, object).await);
        match &result {
            Ok(written) => self.saw(&at, 0, Some(written)),
            Err(error) if matches!(error.cause, Cause::Stale | Cause::Unreachable) => drop(self.read(&at).await),
            Err(_) => {}
        }
        result
    }

    async fn delete(&self, place: &Place, object: &Value) -> Result<()> {
        let result = self.api.delete(place, object).await;
        result.and(self.read(&Address::of(place, object)).await.map(drop))
    }
}
