//! The planner's output as data: steps for the executor, and changes for a diff.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    kinds::{self, Kind},
    object::{
        GroupKind, Json, Key, ObjectId, Packed, PlanName, Uid,
        borrowed::{Borrow, Stamp},
        json::ANNOTATIONS,
        marks,
    },
    plan::{Manifest, rollout::Rate, spec::EvictionPolicy},
    state::Owned,
    work::{self, Shape, Work},
    world::Live,
};

/// Steps that may run side by side, but only if a fresh read finds each check as the planner saw it.
#[derive(Debug)]
pub struct Batch {
    pub checks: Vec<(Key, Arc<Live>)>,
    pub steps: Vec<Step>,
}

#[derive(Debug)]
pub struct Step {
    pub key: Key,
    pub api_version: Arc<str>,
    /// Of the cluster that it was planned for.
    pub identity: Option<Uid>,
    pub op: Op,
}

/// Each write is guarded by the UID and resource version of the Work or object that it holds.
#[derive(Clone, Debug)]
pub enum Op {
    PutWork {
        name: String,
        manifest: Manifest,
        shape: Shape,
        existing: Option<Arc<Work>>,
        live: Option<Arc<Live>>,
    },
    Pause(Arc<Work>),
    DropWork(Arc<Work>),
    Edit(Arc<Live>, Edit),
    Recreate {
        baseline: Packed,
        stopped: bool,
    },
    /// Creates again what an object owned, and links each to those of its owners that exist.
    RestoreOwned {
        owned: Vec<Owned>,
        /// Of the object itself, if it is back.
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
    /// Of a StatefulSet that waits for it in vain.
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
    /// Reads the Work and the object afresh, so that an entry is never dropped on the word of a cache.
    Confirm {
        work: String,
    },
}

#[derive(Clone, Debug)]
pub enum Edit {
    /// Puts our marks on, so that the dispatcher treats the object as its own.
    Mark {
        work: String,
    },
    Stamp(Option<Stamp>),
    Borrow(Borrow),
    Resize(i64),
    GiveBack {
        stamp: Stamp,
        replicas: Option<i64>,
    },
    Restore {
        baseline: Packed,
        stopped: bool,
    },
    Release,
    Retain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Action {
    Create,
    Update,
    TakeOver,
    Retire,
    Restore,
    Release,
    Retain,
    Delete,
}

/// What an action makes of the object in the end.
#[derive(Clone, Debug)]
pub enum Effect {
    /// `old` is the Work's present shape, if there is one.
    Apply {
        manifest: Manifest,
        shape: Shape,
        old: Option<Shape>,
    },
    Write(Op),
}

#[derive(Clone, Debug)]
pub struct Planned {
    pub plan: PlanName,
    pub key: Key,
    pub action: Action,
    pub effect: Effect,
    pub live: Option<Arc<Live>>,
    /// It takes a copy down, so it comes after the rest is healthy.
    pub down: bool,
    pub wave: u32,
    /// It is one that the cutover's pause is for.
    pub cuts_over: bool,
    /// What the garbage collector takes with it.
    pub goes_with: Vec<ObjectId>,
}

impl Action {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::TakeOver => "take over",
            Self::Retire => "retire",
            Self::Restore => "restore",
            Self::Release => "release",
            Self::Retain => "retain",
            Self::Delete => "delete",
        }
    }
}

impl Op {
    pub fn writes_to_member(&self) -> bool {
        matches!(self, Self::Edit(..) | Self::Recreate { .. } | Self::Delete(_) | Self::Sweep(_) | Self::Unmark(_))
            || matches!(self, Self::RestoreOwned { .. } | Self::SkipRuns { .. } | Self::DeletePod(_))
            || self.drains()
    }

    /// It is one of many alike for the same object.
    pub fn drains(&self) -> bool {
        matches!(self, Self::Evict { .. } | Self::Shield(_) | Self::Edit(_, Edit::Resize(_)))
    }

    /// For logs, and for telling a step that repeats from one that follows.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::PutWork { existing: None, .. } => "write a Work for",
            Self::PutWork { .. } => "update the Work for",
            Self::Pause(_) => "suspend the Work for",
            Self::DropWork(_) => "drop the Work for",
            Self::Edit(_, Edit::Mark { .. } | Edit::Stamp(_)) => "mark",
            Self::Edit(_, Edit::Borrow(borrow)) => borrow.verb,
            Self::Edit(_, Edit::GiveBack { .. }) => "wake",
            Self::Edit(_, Edit::Restore { .. }) => "restore",
            Self::Edit(_, Edit::Release) => "release",
            Self::Edit(_, Edit::Retain) => "retain",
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
            Self::RestoreOwned { .. } => "restore what is owned by",
            Self::SkipRuns { .. } => "note the other side's last run in",
            Self::DeletePod(_) => "delete the broken pod of",
        }
    }
}

fn stop(object: &mut Value, installation: &str) {
    if let Some(stop) = Kind::of(&GroupKind::of(object)).stop {
        stop.borrow().apply(object, None, installation);
    }
}

impl Edit {
    /// The replacement for `live`.
    pub fn apply(&self, key: &Key, live: &Live, installation: &str) -> Value {
        let mut object = live.object.unpack();
        match self {
            Self::Mark { work } => {
                // Without the digest it counts as not applied. One whose marks never stay would be applied for ever.
                if !live.is_stripped() {
                    object.unset_keys(ANNOTATIONS, &[marks::RETAINED, marks::DIGEST]);
                }
                work::mark(&mut object, &key.cluster, work, installation);
            }
            Self::Stamp(Some(stamp)) => stamp.put(&mut object),
            Self::Stamp(None) => object.unset_keys(ANNOTATIONS, &[marks::STAMP]),
            Self::Borrow(borrow) => borrow.apply(&mut object, live.stamp.as_ref(), installation),
            Self::Resize(replicas) => object.set("/spec/replicas", *replicas),
            Self::GiveBack { stamp, replicas } => {
                stamp.give_back(&mut object);
                if let Some(replicas) = replicas {
                    object.set("/spec/replicas", *replicas);
                }
            }
            Self::Restore { baseline, stopped } => {
                let baseline = kinds::clean(baseline.unpack());
                // Takes our labels and annotations off first, so that the baseline's own survive.
                let mut unmarked = kinds::merge(serde_json::json!({}), &object);
                marks::strip(&mut unmarked);
                object.set("/metadata", unmarked.at("/metadata").clone());
                object = kinds::merge(baseline, &object);
                if *stopped {
                    stop(&mut object, installation);
                }
            }
            Self::Release => marks::strip(&mut object),
            Self::Retain => {
                marks::strip(&mut object);
                object.set_annotation(marks::RETAINED, installation);
            }
        }
        object
    }
}

/// A baseline without what tied it to the cluster as it was then, such as the node of a Pod.
pub fn as_manifest(baseline: &Packed) -> Value {
    let mut object = kinds::clean(baseline.unpack());
    kinds::unplaced(&mut object);
    object
}

/// A deleted object, as it is to be created again. It asks for the addresses that it had.
///
/// It has no owners. They may have new UIDs by now, and then the garbage collector would take it again.
pub fn resurrect(baseline: &Packed, stopped: bool, installation: &str) -> Value {
    let mut object = as_manifest(baseline);
    let baseline = baseline.unpack();
    for field in ["/spec/clusterIP", "/spec/clusterIPs", "/metadata/finalizers"] {
        if baseline.has(field) {
            object.set(field, baseline.at(field).clone());
        }
    }
    if stopped {
        stop(&mut object, installation);
    }
    object
}
