//! What a step waits for when it is only keeping the order of the move.

use crate::object::{Key, PlanName};

/// Something else in the plan has to happen first. That other step has a reason of its own, and if a person has to
/// act, it is that reason which says so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Prerequisite {
    /// This object, of an earlier tier, has to be applied.
    Applied(Key),
    /// This object, of an earlier sync wave, has to be healthy.
    SyncWave(Key),
    /// This manager has to be paused.
    Paused(Key),
    /// This source has to be woken, or this manager resumed.
    Woken(Key),
    /// This object has to be stored, stopped or deleted.
    TakenDown(Key),
    /// This workload, which may be what the webhook calls, has to have pods.
    Pods(Key),
    /// This copy of the CronJob has to stop.
    OtherSchedule(Key),
    /// This object has to be created again, so that owner references can point to it or from it.
    Recreated(Key),
    /// This object of the plan is blocked, or the dry run of its takeover has not been answered.
    NoConflict(Key),
    /// This object has to be read.
    Read(Key),
    /// This object's step is held, blocked or waiting, and a plan goes down whole or not at all.
    WholePlan(Key),
    /// This volume claim has to get its data.
    Data(Key),
    /// The plan's newest version has to be accepted.
    NewVersion,
    /// The object's own step has to be approved or unblocked.
    Unblocked,
    /// The targets of the plan's new version have to be healthy.
    HealthyTargets,
    /// The copies that this source replaces have to go down.
    TargetsGone,
    /// This hook has to run.
    Hook(String),
    /// The plan's hooks have to end, and their Jobs to be deleted.
    HookJobs,
    /// The object's own weights have to be set.
    Weights,
    /// The weight in this object has to be raised.
    Raised(Key),
    /// This copy has to serve, before its side gets traffic.
    Serving(Key),
    /// This plan uses one of the object's weights too, and has to want the same of it.
    SharedWeight(PlanName),
    /// The traffic has to be back where it was.
    Traffic,
    /// The plan has failed, and has to be changed or tried again.
    Retry,
    /// The plan that goes on with this one's move has to be accepted.
    NewName,
}

impl Prerequisite {
    /// `key` is the object that waits.
    pub fn describe(&self, key: &Key) -> String {
        match self {
            Self::Applied(other) => format!("{key} waits until {other} is applied"),
            Self::SyncWave(other) => format!("{key} waits until {other}, of an earlier sync wave, is healthy"),
            Self::Paused(manager) => format!("{key} waits until {manager} is paused"),
            Self::Woken(other) => format!("{key} stays paused until {other} is back"),
            Self::TakenDown(other) => format!("{key} waits for {other}, which goes first"),
            Self::Pods(workload) => format!("{key} waits until {workload} has pods, which the webhook would refuse"),
            Self::OtherSchedule(other) => format!("{key} stays suspended until {other} has stopped"),
            Self::Recreated(other) => format!("{key} waits until {other} is back, to restore its owner references"),
            Self::NoConflict(other) => format!("{key} is not written until it is clear that {other} can be too"),
            Self::Read(other) => format!("{key} waits until {other} has been read"),
            Self::WholePlan(other) if other == key => format!("{key} stays until all of its plan can go down"),
            Self::WholePlan(other) => {
                format!("{key} stays until {other} can go on, since a plan goes down whole or not at all")
            }
            Self::Data(claim) => format!("{key} waits until {claim} has its data"),
            Self::NewVersion => format!("{key} stays until the latest change to its plan can go ahead"),
            Self::Unblocked => format!("{key} has to come up first, and its step is held or blocked"),
            Self::HealthyTargets => format!("{key} is kept until the new version is healthy, in case that rolls back"),
            Self::TargetsGone => format!("{key} is watched until the copies that it replaces have gone"),
            Self::Hook(hook) => format!("{key} waits until the hook {hook} has run"),
            Self::HookJobs => format!("{key} stays until the hooks have run, and their Jobs have gone"),
            Self::Weights => format!("the weights of {key} are yet to be set"),
            Self::Raised(other) => format!("{key} keeps its weight until that of {other} has been raised"),
            Self::Serving(other) => format!("{other} does not serve, so its side gets no more traffic"),
            Self::SharedWeight(other) => {
                format!("the plan {other} uses a weight of {key} too, and keeps it where it is")
            }
            Self::Traffic => format!("{key} is kept until the traffic is back"),
            Self::Retry => format!("{key} stays as it is, since the new side has failed"),
            Self::NewName => format!("{key} stays until the plan that goes on with this move can go ahead"),
        }
    }
}
