//! What the executor does for a volume. Unlike a step, this may take hours, so it runs beside them, and is broken off
//! as soon as the planner stops asking for it.

use jiff::Timestamp;
use serde_json::json;

use crate::{
    kinds::volumes::Mount,
    object::{Digest, Key, ObjectId, Packed, Uid},
    plan::spec::Verify,
};

#[derive(Clone, Debug)]
pub enum VolumeTask {
    Copy(Box<CopyTask>),
    CleanUp(CleanUp),
}

#[derive(Clone, Debug)]
pub struct CopyTask {
    pub purpose: CopyPurpose,
    /// When the transfer's step began. It tells one copy from the next.
    pub since: Timestamp,
    pub from: CopySide,
    pub to: CopySide,
    pub image: String,
    /// The workloads that are stopped for the last copy.
    pub writers: Vec<ObjectId>,
    /// The last task ended well. Otherwise its rsync may still be running, so its helper pods are replaced.
    pub reuses_helpers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyPurpose {
    /// Finds out whether a copy could work, and writes nothing.
    Inspect(MayOverwrite),
    /// Copies while the writers run.
    WhileServing,
    /// Copies once they have stopped, and compares.
    Last(Verify),
}

/// What the receiving claim may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MayOverwrite {
    Nothing,
    /// The files that have this fingerprint.
    Only(Digest),
    Anything,
}

#[derive(Clone, Debug)]
pub struct CopySide {
    pub claim: Key,
    pub uid: Uid,
    /// The identity of the cluster that it was planned for.
    pub identity: Option<Uid>,
    pub capacity: Option<u64>,
    /// A workload that mounts the claim there. The helper pod takes after its pods.
    pub workload: Packed,
    pub mount: Mount,
}

/// Deletes the helper pods of these claims.
#[derive(Clone, Debug)]
pub struct CleanUp {
    pub claims: Vec<Key>,
    /// The one of them that is half-written. Its fingerprint is taken first.
    pub half_written: Option<Key>,
}

impl VolumeTask {
    /// Two tasks with the same digest ask the same, so the answer to one is the answer to the other.
    pub fn digest(&self) -> Digest {
        Digest::of(&match self {
            Self::Copy(task) => {
                let side = |side: &CopySide| json!([side.claim, side.uid]);
                // Binding a claim may round its size up, and that is no reason to start a copy again.
                let capacity = task.to.capacity.filter(|_| matches!(task.purpose, CopyPurpose::Inspect(_)));
                let purpose = format!("{:?}", task.purpose);
                json!([purpose, task.since, task.image, side(&task.from), side(&task.to), capacity])
            }
            Self::CleanUp(clean_up) => json!([clean_up.claims, clean_up.half_written]),
        })
    }

    /// For logs, and so that each backs off by itself.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Copy(task) => match task.purpose {
                CopyPurpose::Inspect(_) => "inspect",
                CopyPurpose::WhileServing => "copy",
                CopyPurpose::Last(_) => "make the last copy of",
            },
            Self::CleanUp(_) => "remove the helper pods of",
        }
    }
}
