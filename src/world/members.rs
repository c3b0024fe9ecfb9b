//! What is known of the members' objects. Not knowing is a state of its own, and is never taken for absence.

use std::{collections::BTreeMap, sync::Arc};

use super::live::Live;
use crate::object::{Cluster, Key};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outage {
    pub message: String,
    /// There is no way to reach the cluster, as opposed to a way that fails.
    pub no_route: bool,
}

#[derive(Clone, Debug)]
pub enum Seen {
    /// The first read is under way.
    Loading,
    Unknown(Arc<Outage>),
    Absent,
    Present(Arc<Live>),
}

impl Seen {
    pub fn live(&self) -> Option<&Arc<Live>> {
        if let Self::Present(live) = self { Some(live) } else { None }
    }

    pub fn is_known(&self) -> bool {
        matches!(self, Self::Absent | Self::Present(_))
    }
}

#[derive(Debug, Default)]
pub struct Members {
    seen: BTreeMap<Key, (u64, Seen)>,
    /// What has not been seen is absent.
    complete: bool,
    /// The clusters whose names now lead to other ones, each with what is said of all its objects instead.
    pub(super) replaced: BTreeMap<Cluster, Seen>,
    /// Objects of ours that lack their marks, as they would be with them.
    pub(super) recognised: BTreeMap<Key, Seen>,
}

impl Members {
    /// For a world that is assumed, and not observed.
    pub fn all_known() -> Self {
        Self { complete: true, ..Self::default() }
    }

    /// The names that lead to another cluster than the one that the ledger knows by them.
    pub fn replaced(&self) -> impl Iterator<Item = &Cluster> {
        self.replaced.keys()
    }

    pub fn has(&self, key: &Key) -> bool {
        self.seen.contains_key(key)
    }

    /// For a Key that stands for every object of a kind, `Absent` means that they have been listed.
    pub fn seen(&self, key: &Key) -> &Seen {
        if let Some(corrected) = self.replaced.get(&key.cluster).or_else(|| self.recognised.get(key)) {
            return corrected;
        }
        self.seen.get(key).map_or(if self.complete { &Seen::Absent } else { &Seen::Loading }, |(_, seen)| seen)
    }

    pub fn covered(&self, every: &Key) -> impl Iterator<Item = (&Key, &Seen)> {
        let range = self.seen.range(every..).map(|(key, (_, seen))| (key, seen));
        range.take_while(move |(key, _)| key.cluster == every.cluster && every.id.covers(&key.id))
    }

    /// The objects that a Key from [`crate::object::ObjectId::every`] stands for.
    pub fn all(&self, every: &Key) -> impl Iterator<Item = (&Key, &Arc<Live>)> {
        self.covered(every).filter_map(|(key, seen)| Some((key, seen.live()?)))
    }

    pub(super) fn revision(&self, key: &Key) -> Option<u64> {
        self.seen.get(key).filter(|(_, seen)| seen.live().is_some()).map(|(revision, _)| *revision)
    }

    pub(super) fn put(&mut self, key: Key, revision: u64, live: Option<Arc<Live>>) {
        if self.seen.get(&key).is_none_or(|(known, _)| revision >= *known) {
            self.seen.insert(key, (revision, live.map_or(Seen::Absent, Seen::Present)));
        }
    }

    fn with_covered(&self, key: &Key) -> Vec<Key> {
        self.covered(key).map(|(key, _)| key).chain([key]).cloned().collect()
    }

    pub(super) fn sweep(&mut self, key: &Key, revision: u64) {
        self.with_covered(key).into_iter().for_each(|key| self.put(key, revision, None));
    }

    /// The revision is forgotten too, since a cluster that is restored from a backup starts from an earlier one.
    pub fn lose(&mut self, key: &Key, outage: &Arc<Outage>) {
        for key in self.with_covered(key) {
            self.seen.insert(key, (0, Seen::Unknown(outage.clone())));
        }
    }

    #[cfg(test)]
    pub fn begin_to_read(&mut self, key: Key) {
        self.seen.insert(key, (0, Seen::Loading));
    }

    /// Drops what is no longer watched. It would go stale.
    pub fn retain(&mut self, watched: impl Fn(&Key, &Seen) -> bool) {
        self.seen.retain(|key, (_, seen)| watched(key, seen));
    }
}
