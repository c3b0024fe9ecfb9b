//! What people have approved. An approval excuses only what its reason warns of, and only for its plan's objects.

use std::collections::{BTreeMap, BTreeSet};

use crate::object::{Key, ObjectId};

/// The holds whose approval may leave no copy that serves.
pub const MAY_LEAVE_NO_COPY: [&str; 5] = ["SourceGone", "OnlyCopy", "NothingReplaces", "SourceUnhealthy", "Stuck"];
/// The holds whose approval may leave an object terminating.
pub const MAY_LEAVE_TERMINATING: [&str; 2] = ["Finalizers", "Stuck"];

/// For each reason, the objects of the plans that were approved while held for it.
#[derive(Default)]
pub struct Approvals(BTreeMap<String, BTreeSet<Key>>);

impl Approvals {
    pub fn add<'a>(&mut self, reason: &str, keys: impl Iterator<Item = &'a Key>) {
        self.0.entry(reason.into()).or_default().extend(keys.cloned());
    }

    pub fn covers(&self, reasons: &[&str], key: &Key) -> bool {
        self.keys(reasons).any(|approved| approved == key)
    }

    /// On any cluster: what is approved of one copy decides what becomes of the others.
    pub fn covers_a_copy(&self, reasons: &[&str], id: &ObjectId) -> bool {
        self.keys(reasons).any(|approved| approved.id == *id)
    }

    fn keys(&self, reasons: &[&str]) -> impl Iterator<Item = &Key> {
        reasons.iter().filter_map(|reason| self.0.get(*reason)).flatten()
    }
}
