//! The single writes and reads that the executor makes.

use std::sync::Arc;

use jiff::Timestamp;

use super::edit::Edit;
use crate::{
    object::{Key, Packed, PlanName, Uid, borrowed::Borrow},
    plan::{Manifest, rollout::Rate, spec::EvictionPolicy},
    state::Owned,
    work::{Shape, Work},
    world::Live,
};

/// An object to read afresh before a step, and how the planner saw it.
pub type Recheck = (Key, Arc<Live>);

/// Steps that may run side by side, but only if a fresh read finds each of `rechecks` as the planner saw it.
#[derive(Debug)]
pub struct Batch {
    pub rechecks: Vec<Recheck>,
    pub steps: Vec<Step>,
}

#[derive(Debug)]
pub struct Step {
    pub key: Key,
    pub api_version: Arc<str>,
    /// The identity of the cluster that it was planned for.
    pub identity: Option<Uid>,
    pub op: Op,
}

/// Each write is guarded by the UID and resource version of the Work or object that it holds.
#[derive(Clone, Debug)]
pub enum Op {
    /// Creates or updates the Work that has a dispatcher apply `manifest`.
    PutWork {
        name: String,
        manifest: Manifest,
        shape: Shape,
        existing: Option<Arc<Work>>,
        live: Option<Arc<Live>>,
    },
    SuspendWork(Arc<Work>),
    DropWork(Arc<Work>),
    Edit(Arc<Live>, Edit),
    /// Creates a deleted object again.
    Recreate {
        baseline: Packed,
        /// The fields that stop it, if it is to come back stopped.
        stop: Option<Borrow>,
    },
    /// Creates again what an object owned, and links each to those of its owners that exist.
    RestoreOwned {
        owned: Vec<Owned>,
        /// The UID of the owner itself, if that is back.
        uid: Option<Uid>,
        /// A person has agreed to go on without those that the member refuses.
        skip_refused: bool,
    },
    /// Tells a suspended CronJob that its runs up to a time have been made.
    SkipRuns {
        cron_job: Arc<Live>,
        until: Timestamp,
    },
    Delete(Arc<Live>),
    /// Deletes a broken pod that its StatefulSet would wait for without end.
    DeletePod(Arc<Live>),
    /// Deletes a Namespace if it holds nothing, and retains it otherwise.
    Sweep(Arc<Live>),
    /// Asks the member whether it would take `manifest` in place of `live`.
    DryRun {
        manifest: Manifest,
        shape: Shape,
        live: Arc<Live>,
    },
    /// Has one pod of a workload go, no faster than its plan's rate allows.
    Evict {
        pod: Arc<Live>,
        policy: EvictionPolicy,
        plan: PlanName,
        rate: Rate,
    },
    /// Raises the deletion cost of a workload's pods.
    Shield(Vec<Arc<Live>>),
    /// Takes off pods all that a drain put on them.
    Unmark(Vec<Arc<Live>>),
    /// Creates the Job of a hook.
    StartHook(Packed),
    /// Reads the end of the log of the Job that has this UID.
    ReadLog(Uid),
    /// Reads the Work and the object afresh, so that the object's record is never dropped on the word of a cache.
    Confirm {
        work: String,
    },
}

impl Op {
    pub fn writes_to_member(&self) -> bool {
        matches!(self, Self::Edit(..) | Self::Recreate { .. } | Self::Delete(_) | Self::Sweep(_) | Self::Unmark(_))
            || matches!(
                self,
                Self::RestoreOwned { .. } | Self::SkipRuns { .. } | Self::DeletePod(_) | Self::StartHook(_)
            )
            || self.drains()
    }

    /// The size of the manifest or baseline that it carries.
    pub fn bytes(&self) -> usize {
        match self {
            Self::PutWork { manifest, .. } | Self::DryRun { manifest, .. } => manifest.object.size(),
            Self::Edit(_, Edit::Restore { baseline, .. }) | Self::Recreate { baseline, .. } => baseline.size(),
            _ => 0,
        }
    }

    /// Whether it is a step of a drain, and so one of many alike for the same workload.
    pub fn drains(&self) -> bool {
        matches!(self, Self::Evict { .. } | Self::Shield(_) | Self::Edit(_, Edit::Resize(_)))
    }

    /// For logs, and for telling a step that repeats from one that follows.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::PutWork { existing: None, .. } => "write a Work for",
            Self::PutWork { .. } => "update the Work for",
            Self::SuspendWork(_) => "suspend the Work for",
            Self::DropWork(_) => "drop the Work for",
            Self::Edit(_, Edit::Mark { .. } | Edit::Stamp(_)) => "mark",
            Self::Edit(_, Edit::Borrow(borrow) | Edit::Weights(borrow, _)) => borrow.verb,
            Self::Edit(_, Edit::Pause(pause)) => pause.borrow.verb,
            Self::Edit(_, Edit::GiveBack { .. }) => "wake",
            Self::Edit(_, Edit::Restore { .. }) => "restore",
            Self::Edit(_, Edit::Release) => "release",
            Self::Edit(_, Edit::Retain) => "retain",
            Self::Edit(_, Edit::HandBack(_)) => "hand back the fields of",
            Self::Recreate { .. } => "recreate",
            Self::Delete(_) => "delete",
            Self::Sweep(_) => "clear away",
            Self::Edit(_, Edit::Resize(_)) => "scale",
            Self::Evict { policy: EvictionPolicy::SoftEviction, .. } => "ask for the deletion of a pod of",
            Self::Evict { policy: EvictionPolicy::Eviction, .. } => "evict a pod of",
            Self::Evict { policy: EvictionPolicy::Delete, .. } => "delete a pod of",
            Self::Shield(_) => "begin to drain",
            Self::Unmark(_) => "call off the drain of",
            Self::DryRun { .. } => "dry-run the takeover of",
            Self::Confirm { .. } => "read",
            Self::StartHook(_) => "run the hook",
            Self::ReadLog(_) => "read the log of",
            Self::RestoreOwned { .. } => "restore what is owned by",
            Self::SkipRuns { .. } => "note the other side's last run in",
            Self::DeletePod(_) => "delete the broken pod of",
        }
    }
}
