//! Copies of the hub's objects. Watches and the results of our own writes race to fill them, and the later
//! revision wins, so the planner never sees one of its own writes undone.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use crate::{
    object::{Cluster, Key, ObjectId},
    work::{self, Work},
};

#[derive(Debug)]
pub struct Mirror<K, V> {
    /// An absence is kept for a while, to outrank a sighting that is still on its way.
    items: BTreeMap<K, (u64, Option<Arc<V>>)>,
    /// Absences up to this revision were already there at the last call of [`Self::forget_absences`].
    stale: u64,
    listed: bool,
}

impl<K, V> Default for Mirror<K, V> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), stale: 0, listed: false }
    }
}

impl<K: Ord + Clone, V> Mirror<K, V> {
    pub fn get(&self, key: &K) -> Option<&Arc<V>> {
        self.items.get(key)?.1.as_ref()
    }

    pub(super) fn revision(&self, key: &K) -> Option<u64> {
        self.items.get(key).filter(|(_, value)| value.is_some()).map(|(revision, _)| *revision)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &Arc<V>)> {
        self.items.iter().filter_map(|(key, (_, value))| Some((key, value.as_ref()?)))
    }

    /// Whether it is complete and its watch is running. Nothing may be concluded from it otherwise.
    pub fn is_listed(&self) -> bool {
        self.listed
    }

    /// Returns whether the sighting was new enough to be taken.
    pub fn put(&mut self, key: K, revision: u64, value: Option<Arc<V>>) -> bool {
        let newer = self.items.get(&key).is_none_or(|(known, _)| revision >= *known);
        if newer {
            self.items.insert(key, (revision, value));
        }
        newer
    }

    pub(super) fn sweep(&mut self, revision: u64) {
        self.items.values_mut().filter(|(known, _)| *known <= revision).for_each(|item| *item = (revision, None));
        self.listed = true;
    }

    pub(super) fn lose(&mut self) {
        *self = Self::default();
    }

    /// Drops the absences that were here at the last call already. Call it at intervals longer than any request can
    /// take, so that no older sighting can still arrive and bring the object back.
    pub fn forget_absences(&mut self) {
        let stale = self.stale;
        self.items.retain(|_, (revision, value)| value.is_some() || *revision > stale);
        self.stale = self.items.values().map(|(revision, _)| *revision).max().unwrap_or(stale);
    }
}

/// Every Work on the hub, ours or not, by name and by the object that it holds.
#[derive(Debug, Default)]
pub struct Works {
    pub by_id: Mirror<ObjectId, Work>,
    /// In order of name.
    by_key: HashMap<Key, Vec<ObjectId>>,
}

impl Works {
    pub fn holding(&self, key: &Key) -> impl Iterator<Item = &Arc<Work>> {
        self.by_key.get(key).into_iter().flatten().filter_map(|id| self.by_id.get(id))
    }

    pub fn own(&self) -> impl Iterator<Item = (Key, &Arc<Work>, &work::Own)> {
        self.by_id.iter().filter_map(|(_, work)| Some((work.keys().next()?, work, work.own.as_ref()?)))
    }

    pub fn is_taken(&self, cluster: &Cluster, name: &str) -> bool {
        self.by_id.get(&work::id(cluster, name)).is_some()
    }

    /// Takes in a Work that the hub does not have yet. Whatever the hub shows later under its name replaces it.
    pub fn add_draft(&mut self, work: Work) {
        let id = work::id(&work.cluster, &work.name);
        self.put(id.clone(), self.last_revision_of(&id), Some(work.into()));
    }

    pub fn drop_draft(&mut self, work: &Work) {
        let id = work::id(&work.cluster, &work.name);
        self.put(id.clone(), self.last_revision_of(&id), None);
    }

    fn last_revision_of(&self, id: &ObjectId) -> u64 {
        self.by_id.items.get(id).map_or(0, |(revision, _)| *revision)
    }

    pub(super) fn put(&mut self, id: ObjectId, revision: u64, work: Option<Arc<Work>>) {
        let old = self.by_id.get(&id).cloned();
        if !self.by_id.put(id.clone(), revision, work.clone()) {
            return;
        }
        for key in old.iter().flat_map(|old| old.keys()) {
            let ids = self.by_key.entry(key.clone()).or_default();
            ids.retain(|other| *other != id);
            if ids.is_empty() {
                self.by_key.remove(&key);
            }
        }
        for key in work.iter().flat_map(|work| work.keys()) {
            let ids = self.by_key.entry(key).or_insert_with(|| Vec::with_capacity(1));
            if let Err(place) = ids.binary_search(&id) {
                ids.insert(place, id.clone());
            }
        }
    }

    pub(super) fn sweep(&mut self, revision: u64) {
        let known: Vec<ObjectId> = self.by_id.iter().map(|(id, _)| id.clone()).collect();
        known.into_iter().for_each(|id| self.put(id, revision, None));
        self.by_id.sweep(revision);
    }
}
