//! What the planner says of one plan.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    object::Cluster,
    state::{
        Finding,
        history::Event,
        migration::{Phase, Progress},
    },
    world::CheckId,
};

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// What its Migration shows.
    pub progress: Progress,
    /// The version that the head has, for the plan's history.
    pub event: Option<Event>,
    /// Errors, blocks and holds.
    pub obstacles: Vec<Obstacle>,
    /// All of them. `progress` has only the first.
    pub findings: Vec<Finding>,
    /// What a person should know, though it stops nothing. They end the message.
    pub remarks: Vec<String>,
    /// Clusters that the plan still needs and that cannot be read, with the cause.
    pub unreachable: BTreeMap<Cluster, String>,
    /// The last result of each query among its checks.
    pub query_results: Vec<(CheckId, f64)>,
    pub activity: Activity,
    /// The message says no more than that work is under way.
    pub routine: bool,
    /// The plan has been removed, and is rolled back now or once that is approved.
    pub rollback: bool,
    /// The version at the head is in force, and has been Ready.
    pub proven: bool,
    /// When the change to the plan was committed, in Unix seconds.
    pub committed: i64,
    /// Set while a handover has its workloads down: when the present step of that runs out of time.
    pub down_until: Option<Timestamp>,
    pub replan_after: ReplanAfter,
    /// When something changes for it by time alone.
    pub wake_at: Option<Timestamp>,
    /// When its targets are checked again. That goes on for as long as its move is held.
    pub preflight_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activity {
    /// Some of its objects are being read for the first time, so the rest of the report says little.
    Loading,
    /// Something is left to do that needs only time.
    Moving,
    /// Something is left to do, and it needs a person, a commit, a window or another plan.
    Stopped,
    /// Nothing is left to do.
    #[default]
    AtRest,
    /// The plan is removed and done with, so its Migration is to go.
    Finished,
}

impl Activity {
    pub fn goes_on_by_itself(self) -> bool {
        matches!(self, Self::Loading | Self::Moving)
    }

    pub fn has_work_left(self) -> bool {
        matches!(self, Self::Loading | Self::Moving | Self::Stopped)
    }
}

/// Which writes to the ledger matter to a plan, even if they are for plans that it has no link to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReplanAfter {
    #[default]
    OnlyItsOwn,
    /// It has dropped claims, and is done with a Namespace once another plan's record has that.
    AnyPlanRecord,
    /// It deletes a custom resource with a finalizer, and any workload that is retired may be its operator.
    AnyRecord,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub phase: Phase,
    pub reason: &'static str,
    pub message: String,
}
