//! What the controller asks of the executor, and what it gets back.

use std::sync::Arc;

use tokio::sync::watch;

use crate::{
    api::{Error, Meter},
    dispatcher::Dispatch,
    object::{Cluster, Key, PlanName},
    plan::Version,
    planner::{Batch, CheckTask, VolumeTask},
    state::{
        Ledger, LedgerIndex, Migration, Page, Revision,
        history::Event,
        migration::{Controls, Progress},
    },
    work::Applied,
    world::{
        CheckId, CopyResult, DryRunResult, Gone, Preflight, PreflightRequest, Reading, Receipt, Sighting, Subject,
        Survey,
    },
};

#[derive(Debug)]
pub enum Task {
    Steps(Batch),
    Dispatch(Dispatch),
    Store {
        revision: Revision,
        /// If the controller drops the other end, the pages that have not been begun are left out.
        is_wanted: Option<watch::Receiver<()>>,
    },
    /// Of objects on one cluster.
    Survey(Vec<Subject>),
    Preflight(Preflights),
    Volume(VolumeWork),
    Check(Box<CheckTask>),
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
    Survey(Cluster),
    Preflight(Cluster),
    /// A volume's custody is being stored. This and the next are by the Key that it is stored under.
    Custody(Key),
    /// A volume's helper pods.
    Copy(Key),
    Check(CheckId),
}

/// All that a task has seen and done, whether or not it failed.
#[derive(Debug, Default)]
pub struct Done {
    pub sightings: Vec<Sighting>,
    pub gone: Vec<Gone>,
    /// The ledger's pages and index, as far as the task has written them.
    pub pages: Vec<Page>,
    pub index: Option<LedgerIndex>,
    /// The whole ledger, if the task has read it again.
    pub ledger: Option<Ledger>,
    /// Objects that have been read afresh, together with their Works.
    pub confirmed: Vec<Key>,
    /// What the dispatcher has applied and left out of the Work's status. None once that is up to date.
    pub applied: Vec<(Key, Option<Applied>)>,
    pub dry_runs: Vec<(Key, DryRunResult)>,
    pub surveys: Vec<(Key, Survey)>,
    /// With the plan and the target.
    pub preflights: Vec<(PlanName, Cluster, Preflight)>,
    pub receipts: Vec<(Key, Receipt)>,
    /// What a volume's task has come to. None if it was broken off.
    pub copy: Option<CopyResult>,
    pub reading: Option<(CheckId, Reading)>,
    pub hook_logs: Vec<(Key, String)>,
    pub transitions: Vec<Transition>,
    pub failures: Vec<(Lock, Error)>,
}

#[derive(Debug)]
pub struct Preflights {
    /// All are for one target.
    pub requests: Vec<PreflightRequest>,
    /// Of every plan.
    pub plans: Vec<Arc<Version>>,
}

#[derive(Debug)]
pub struct VolumeWork {
    pub key: Key,
    pub task: VolumeTask,
    pub meter: Arc<Meter>,
    /// The controller drops the other end to break the task off.
    pub is_wanted: watch::Receiver<()>,
}

/// A plan's Migration is to be created or updated.
#[derive(Debug)]
pub struct Publish {
    pub plan: PlanName,
    pub existing: Option<Arc<Migration>>,
    pub controls: Controls,
    pub progress: Progress,
    pub event: Option<Event>,
}

/// A plan is over: its history is to be archived, and its Migration deleted.
#[derive(Debug)]
pub struct Close {
    pub migration: Arc<Migration>,
    pub event: Option<Event>,
}

/// A change of phase that has been stored.
#[derive(Debug)]
pub struct Transition {
    pub plan: PlanName,
    /// A phase, or how a removal ended.
    pub to: String,
    pub message: String,
    pub commit: String,
}
