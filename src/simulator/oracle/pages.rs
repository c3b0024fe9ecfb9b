//! The ledger as Homeward has written it to the hub.
//!
//! A page that someone damages stays here until a person gives it up, since Homeward may not have noticed yet.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    object::{Key, Name},
    simulator::history::Plan,
    state::page::PageSecret,
    state::{Ledger, ObjectRecord, PlanRecord},
};

#[derive(Default)]
pub struct Pages {
    /// For each Secret, a ledger that has only that page. No page of a history needs a second Secret.
    by_secret: BTreeMap<Name, Ledger>,
    lost: BTreeSet<Name>,
}

/// What one write did to the records of its page.
pub struct Rewrite {
    pub added: Vec<Key>,
    pub dropped: Vec<(Key, Arc<ObjectRecord>)>,
}

/// The objects of one plan.
#[derive(Default)]
pub struct Claims {
    targets: BTreeSet<Key>,
    sources: BTreeSet<Key>,
}

impl Claims {
    fn of(record: &PlanRecord) -> Self {
        let mut claims = Self::default();
        for (key, claim) in record.claims() {
            let role = if claim.is_source() { &mut claims.sources } else { &mut claims.targets };
            role.insert(key.clone());
        }
        claims
    }

    /// Adds those of a version in Git, which may not be stored yet.
    pub fn with(mut self, plan: Option<&Plan>) -> Self {
        if let Some(plan) = plan {
            self.targets.extend(plan.target_keys());
            self.sources.extend(plan.source_keys());
        }
        self
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.targets.iter().chain(&self.sources)
    }
}

impl Pages {
    pub fn object_record(&self, key: &Key) -> Option<&Arc<ObjectRecord>> {
        self.by_secret.values().find_map(|page| page.object_record(key))
    }

    pub fn object_records(&self) -> impl Iterator<Item = (&Key, &Arc<ObjectRecord>)> {
        self.by_secret.values().flat_map(|page| page.object_records())
    }

    pub fn plan_records(&self) -> impl Iterator<Item = Arc<PlanRecord>> {
        self.by_secret.values().flat_map(|page| page.plan_records().into_values())
    }

    /// Those of the version in force, and those that are dropped.
    pub fn claims(&self, plan: &str) -> Claims {
        let record = self.by_secret.values().find_map(|page| page.plan_record(&plan.into()));
        record.map(|record| Claims::of(record)).unwrap_or_default()
    }

    /// Whether it is stored in the record of an owner on its cluster.
    pub fn is_stored_with_an_owner(&self, key: &Key) -> bool {
        let neighbours = self.object_records().filter(|(owner, _)| owner.cluster == key.cluster);
        neighbours.flat_map(|(_, record)| &record.owned).any(|owned| owned.id() == key.id)
    }

    /// `secret` is null if it has been deleted.
    pub fn write(&mut self, name: &Name, secret: &Value) -> Rewrite {
        self.lost.remove(name);
        let old = self.by_secret.remove(name).unwrap_or_default();
        let mut new = Ledger::default();
        if !secret.is_null() {
            new = Ledger::decode(&[PageSecret::new(secret.clone())], None).unwrap().0;
        }
        let added = new.object_records().filter(|(key, _)| old.object_record(key).is_none());
        let dropped = old.object_records().filter(|(key, _)| new.object_record(key).is_none());
        let rewrite = Rewrite {
            added: added.map(|(key, _)| key.clone()).collect(),
            dropped: dropped.map(|(key, record)| (key.clone(), record.clone())).collect(),
        };
        self.by_secret.insert(name.clone(), new);
        rewrite
    }

    pub fn lose(&mut self, name: &Name) {
        self.lost.insert(name.clone());
    }

    /// Whether a page has been damaged, and neither written back nor given up.
    pub fn has_lost_one(&self) -> bool {
        !self.lost.is_empty()
    }

    /// What is left as it is if the plan is taken as preserved: its targets, and any source that Homeward put there.
    pub fn preserved_of(&self, claims: &Claims) -> Vec<Key> {
        let put_there =
            claims.sources.iter().filter(|key| self.object_record(key).is_some_and(|record| !record.is_home()));
        claims.targets.iter().chain(put_there).cloned().collect()
    }

    /// Returns the objects whose records were on the lost pages, and what the plans recorded there leave preserved.
    pub fn give_up_lost(&mut self) -> Vec<Key> {
        let mut keys = Vec::new();
        for name in std::mem::take(&mut self.lost) {
            let page = self.by_secret.remove(&name).unwrap_or_default();
            keys.extend(page.object_records().map(|(key, _)| key.clone()));
            for record in page.plan_records().values() {
                keys.extend(self.preserved_of(&Claims::of(record)));
            }
        }
        keys
    }
}
