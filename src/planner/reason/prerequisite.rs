//! What a step waits for when it is only keeping the order of the move.

use crate::object::Key;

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
        }
    }
}
