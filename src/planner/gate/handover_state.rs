//! Where the handover of one plan's volumes stands, and what is to be done for it now.

use jiff::Timestamp;

use crate::{
    object::{Cluster, Key, ObjectId},
    planner::{decision::Next, step::VolumeTask},
    state::{Change, migration::VolumeProgress},
};

#[derive(Default)]
pub struct Handover {
    /// A claim that is to have the data, and does not yet. The later stages wait for it.
    pub awaited: Option<Key>,
    /// The first copies are still being made.
    pub is_preparing: bool,
    pub stops_writers: bool,
    /// Set while the writers are down: when the present step of that runs out of time.
    pub down_until: Option<Timestamp>,
    /// The waits, holds and blocks, each with the claim that it is about.
    pub reasons: Vec<(Key, Next)>,
    /// Why it has failed, once the old side is back.
    pub failed: Option<String>,
    pub changes: Vec<Change>,
    /// By the Key that the volume's custody is stored under.
    pub tasks: Vec<(Key, VolumeTask)>,
    pub wake_at: Option<Timestamp>,
    pub progress: Vec<VolumeProgress>,
    /// What is still to be handed over, for a diff.
    pub moves: Vec<VolumeMove>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VolumeMove {
    pub claim: ObjectId,
    pub from: Cluster,
    pub to: Cluster,
    pub data: DataOnMove,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum DataOnMove {
    Copied,
    /// A person has yet to choose between the other two.
    Undecided,
    Discarded,
}

impl Handover {
    pub fn is_down(&self) -> bool {
        self.down_until.is_some()
    }

    pub fn is_over(&self) -> bool {
        self.awaited.is_none() && self.reasons.is_empty()
    }
}
