//! Which sources Homeward must have seen serving before it retired them.
//!
//! On a revert a source need be no healthier than the best that was seen of it. Watches run late and processes crash,
//! so a moment of health can go unseen. Only the moments that cannot are counted here.

use std::collections::BTreeSet;

use serde_json::Value;

use super::pages::Pages;
use crate::{
    object::{Cluster, Key},
    simulator::{
        fake::{Change, Servers},
        objects::{is_marked_or_stamped, key, names, runs, serves},
    },
    state::{Aim, Baseline},
};

#[derive(Default)]
pub struct Sources {
    /// Since their records were made.
    seen_serving: BTreeSet<Key>,
    /// The objects that have not served at some moment since all was last at rest.
    ailed: BTreeSet<Key>,
}

fn serves_untouched(workload: &Value) -> bool {
    serves(workload) && !is_marked_or_stamped(workload)
}

impl Sources {
    pub fn was_seen_serving(&self, key: &Key) -> bool {
        self.seen_serving.contains(key)
    }

    pub fn note_change(&mut self, key: &Key, after: &Value) {
        if !serves(after) {
            self.ailed.insert(key.clone());
        }
    }

    /// If it has served all along, then so it did in whatever version Homeward has seen.
    pub fn note_new_record(&mut self, key: &Key, object: &Value) {
        if serves_untouched(object) && !self.ailed.contains(key) {
            self.seen_serving.insert(key.clone());
        }
    }

    /// The write that retires a source is guarded by the version that Homeward saw.
    pub fn note_write(&mut self, key: &Key, change: &Change) {
        if serves_untouched(&change.before) && !runs(&change.after) {
            self.seen_serving.insert(key.clone());
        }
    }

    pub fn note_rest(&mut self, servers: &Servers, pages: &Pages) {
        self.ailed.retain(|key| !serves(servers.member(key)));
        for (key, record) in pages.object_records() {
            if record.aim == Aim::Intact && record.baseline == Baseline::Intact && serves_untouched(servers.member(key))
            {
                self.seen_serving.insert(key.clone());
            }
        }
    }

    pub fn note_switch(&mut self, cluster: &Cluster) {
        self.seen_serving.retain(|key| key.cluster != *cluster);
        self.ailed.extend(names().map(|name| key(cluster.as_str(), name)));
    }

    pub fn forget(&mut self, key: &Key) {
        self.seen_serving.remove(key);
    }

    pub fn forget_all(&mut self) {
        self.seen_serving.clear();
    }
}
