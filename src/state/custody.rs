//! What the hub stores about the volume claims that Homeward copies.
//!
//! It is stored for the volume, and not for a plan. So it holds whatever is committed: a revert, a swap or a rename
//! changes only where the data is wanted next.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::object::{Cluster, Digest, Key, ObjectId, Uid};

/// Which cluster's copy of one volume claim has the data. Only there may the workloads that mount it run.
///
/// The ledger has it under the Key of the claim that the data was in at first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Custody {
    pub holder: Cluster,
    /// Of the holder's claim. A claim that was deleted and made again does not have the data.
    pub uid: Uid,
    /// Every cluster that has had the data, or was to get it.
    pub clusters: BTreeSet<Cluster>,
    /// The workloads that mount the claim, on any one of those clusters. They are kept here so that a handover can be
    /// called off even if no plan copies the claim any more.
    pub writers: BTreeSet<Key>,
    /// How often the holder has changed. An approval is good for one round.
    pub round: u32,
    pub transfer: Option<Transfer>,
    /// The clusters that may have a helper pod. One is here before its pod is created.
    pub helpers: BTreeSet<Cluster>,
    pub failure: Option<HandoverFailure>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Transfer {
    /// The side that is not the holder.
    pub other: Cluster,
    pub began: Timestamp,
    pub step: TransferStep,
    /// When that step began.
    pub since: Timestamp,
    /// How many copies have been made in a row while the holder serves.
    pub passes: u8,
    /// When the writers were told to stop, if they have been.
    pub down_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TransferStep {
    /// Both claims are looked at. Nothing has been written.
    Inspecting,
    /// The holder serves, and its files are copied to the other side.
    Copying,
    /// That copy is done, and the writers could be stopped.
    Copied,
    /// The handover has to wait for a person or a window, so the helper pods go. Afterwards it inspects again.
    Resting,
    /// The holder's writers stop, and then the last copy is made. No writer may start on either side.
    Stopping,
    /// The holder has changed, and its writers start. The other side still has the data as it was handed over.
    Starting,
    /// The holder's writers stop, and the other side then takes over with the data that it has.
    Recalling,
    /// The writers start again on data that they have run on before.
    Resuming,
}

/// A handover that ran out of time. It is not tried again until the plan changes, or a person approves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HandoverFailure {
    pub version: Digest,
    pub to: Cluster,
    pub at: Timestamp,
    pub cause: String,
}

/// What Homeward has left in a claim that is not in use. This outlasts the plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IdleClaim {
    pub uid: Uid,
    pub contents: IdleContents,
    /// Of the names, sizes and times of its files. While they stay so, the claim may be copied into unasked. None while
    /// a copy is writing to it.
    pub fingerprint: Option<Digest>,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IdleContents {
    /// Its files are from different moments, so nothing can run on them.
    HalfWritten,
    /// They are whole, as they were at a handover.
    Whole,
}

impl Custody {
    pub fn new(holder: Cluster, uid: Uid, clusters: BTreeSet<Cluster>, writers: BTreeSet<Key>) -> Self {
        Self { holder, uid, clusters, writers, round: 0, transfer: None, helpers: BTreeSet::new(), failure: None }
    }

    pub fn step(&self) -> Option<TransferStep> {
        self.transfer.as_ref().map(|transfer| transfer.step)
    }

    pub fn has_writer(&self, id: &ObjectId) -> bool {
        self.writers.iter().any(|writer| writer.id == *id)
    }
}
