//! What a member had that depends on an object, just before that object was to be stopped or deleted.

use std::sync::Arc;

use jiff::Timestamp;

use super::live::Live;
use crate::object::{Key, ObjectId, Packed, Uid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Finding out whether a custom resource that cannot be stopped runs any pods.
    Look,
    Stop,
    /// Deleting it on a source. A revert must bring back what it owns.
    Retire,
    /// Deleting it on a target, where Homeward created it.
    Remove,
}

impl Purpose {
    pub fn deletes(self) -> bool {
        matches!(self, Self::Retire | Self::Remove)
    }
}

/// An object to be surveyed.
#[derive(Clone, Debug)]
pub struct Subject {
    pub key: Key,
    pub live: Arc<Live>,
    pub purpose: Purpose,
}

#[derive(Clone, Debug)]
pub struct Survey {
    /// Of the object that was surveyed.
    pub uid: Uid,
    pub purpose: Purpose,
    /// When its answer came in.
    pub at: Timestamp,
    /// What the garbage collector would take with it, owners before what they own.
    pub dependents: Vec<Dependent>,
    /// A custom resource owns pods that have not ended, and some of those mount a volume claim.
    pub runs_pods: bool,
    pub mounts_volumes: bool,
    /// The fail-closed webhooks, APIServices and converting CRDs that it serves.
    pub serves: Vec<ObjectId>,
    /// The kinds that could not be listed, and so may hide dependents.
    pub unlisted: Vec<String>,
    /// What else could not be looked at, and why.
    pub unchecked: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Dependent {
    pub id: ObjectId,
    pub uid: Uid,
    /// The owner through which it was found.
    pub owner: Uid,
    /// That owner is its controller.
    pub controlled: bool,
    /// It was there before the surveyed object was.
    pub older: bool,
    /// A controller derives it from its owner, as a ReplicaSet from a Deployment, so nothing is lost with it.
    pub derived: bool,
    /// It has another owner, which is not known to go. It is stored all the same, but its pods are not waited for.
    pub may_survive: bool,
    /// The whole object, if it has to be stored.
    pub object: Option<Packed>,
}

impl Survey {
    /// One that has found nothing so far.
    pub fn of(subject: &Subject, at: Timestamp) -> Self {
        Self {
            uid: subject.live.uid.clone(),
            purpose: subject.purpose,
            at,
            dependents: Vec::new(),
            runs_pods: false,
            mounts_volumes: false,
            serves: Vec::new(),
            unlisted: Vec::new(),
            unchecked: Vec::new(),
        }
    }
}
