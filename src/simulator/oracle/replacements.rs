//! What follows when a cluster's name comes to lead to another cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{approvals::Approvals, pages::Pages};
use crate::{
    object::{Cluster, Key},
    simulator::{
        fake::Servers,
        objects::{CLUSTERS, runs},
    },
};

#[derive(Default)]
pub struct Replacements {
    /// For each record, the identity of the cluster that it is about. Approving `ClusterChanged` takes it out.
    taken_on: BTreeMap<Key, String>,
    /// The start of each first cluster whose name leads elsewhere now.
    start_elsewhere: BTreeMap<Key, Value>,
    /// The objects whose Works, if they have any, were made for another cluster.
    foreign_works: BTreeSet<Key>,
    /// The objects that Karmada has written from those Works.
    overwritten: BTreeSet<Key>,
    /// The objects of a first cluster whose baselines a person dropped while it was away.
    abandoned: BTreeSet<Key>,
    /// Sources that ran on the cluster that went away, for as long as a plan still counts on them.
    vanished_sources: BTreeSet<Key>,
}

impl Replacements {
    /// Swaps the start of `cluster` for that of the cluster which has its name now.
    pub fn switch(
        &mut self,
        servers: &Servers,
        cluster: &Cluster,
        start: &mut BTreeMap<Key, Value>,
        pages: &Pages,
        approvals: &Approvals,
    ) {
        for (key, start) in start.iter_mut().filter(|(key, _)| key.cluster == *cluster) {
            self.overwritten.remove(key);
            self.foreign_works.remove(key);
            self.vanished_sources.remove(key);
            let record = pages.object_record(key);
            if record.is_some() && self.taken_on.get(key).is_none_or(|identity| identity != servers.identity(cluster)) {
                self.foreign_works.insert(key.clone());
            }
            if let Some(first) = self.start_elsewhere.remove(key) {
                *start = first;
                if approvals.covers(&["ClusterChanged"], key) {
                    self.abandoned.insert(key.clone());
                }
                continue;
            }
            if runs(start) && record.is_some_and(|record| record.is_home()) {
                self.vanished_sources.insert(key.clone());
            }
            let first = std::mem::replace(start, servers.member(key).clone());
            self.start_elsewhere.insert(key.clone(), first);
        }
    }

    pub fn note_new_record(&mut self, servers: &Servers, key: Key) {
        let identity = servers.identity(&key.cluster).to_owned();
        self.taken_on.insert(key, identity);
    }

    pub fn forget_record(&mut self, key: &Key) {
        self.taken_on.remove(key);
    }

    pub fn forget_unclaimed_sources(&mut self, pages: &Pages) {
        let is_a_source = |key: &Key| {
            pages
                .plan_records()
                .any(|record| record.claims().any(|(claimed, claim)| claimed == key && claim.is_source()))
        };
        self.vanished_sources.retain(is_a_source);
    }

    /// Its record has gone. With no copy left to protect, any that comes later is one that only a plan has brought.
    pub fn forget_source_if_no_copy_runs(&mut self, servers: &Servers, source: &Key) {
        if !CLUSTERS.into_iter().any(|cluster| runs(servers.member(&source.id.on(&cluster.into())))) {
            self.vanished_sources.remove(source);
        }
    }

    pub fn note_overwritten(&mut self, key: Key) {
        self.overwritten.insert(key);
    }

    /// A record that is about another cluster of this name, and that nobody has agreed to drop.
    pub fn foreign_record(&self, servers: &Servers, cluster: &Cluster) -> Option<&Key> {
        let identity = servers.identity(cluster);
        let mut records = self.taken_on.iter();
        records.find(|(key, taken_on)| key.cluster == *cluster && taken_on.as_str() != identity).map(|(key, _)| key)
    }

    pub fn has_foreign_work(&self, key: &Key) -> bool {
        self.foreign_works.contains(key)
    }

    pub fn is_overwritten(&self, key: &Key) -> bool {
        self.overwritten.contains(key)
    }

    pub fn is_abandoned(&self, key: &Key) -> bool {
        self.abandoned.contains(key)
    }

    pub fn is_a_vanished_source(&self, key: &Key) -> bool {
        self.vanished_sources.contains(key)
    }
}
