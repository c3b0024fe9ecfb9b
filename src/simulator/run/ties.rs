//! Which objects each plan has to do with, and so which plans can affect each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    object::{Key, ObjectId, PlanName},
    simulator::history::Tree,
    state::PlanRecord,
};

#[derive(Default)]
pub struct Ties {
    keys: BTreeMap<PlanName, BTreeSet<Key>>,
    depends_on: BTreeSet<(PlanName, PlanName)>,
}

impl Ties {
    pub fn add_records(&mut self, records: &BTreeMap<PlanName, Arc<PlanRecord>>) {
        for (name, record) in records {
            self.keys.entry(name.clone()).or_default().extend(record.claims().map(|(key, _)| key.clone()));
            let others = record.version.rollout.depends_on.iter();
            self.depends_on.extend(others.map(|other| (name.clone(), other.clone())));
        }
    }

    pub fn add_tree(&mut self, tree: &Tree) {
        for (name, plan) in tree {
            let keys = self.keys.entry((*name).into()).or_default();
            keys.extend(plan.target_keys());
            keys.extend(plan.source_keys());
            if let Some(other) = plan.dependency(name) {
                self.depends_on.insert(((*name).into(), other.into()));
            }
        }
    }

    /// The plans that have to do with this object, on any cluster.
    pub fn plans_of(&self, id: &ObjectId) -> Vec<&PlanName> {
        self.keys.iter().filter(|(_, keys)| keys.iter().any(|key| key.id == *id)).map(|(plan, _)| plan).collect()
    }

    /// The plans that have to do with this copy.
    pub fn plans_on(&self, key: &Key) -> Vec<PlanName> {
        self.keys.iter().filter(|(_, keys)| keys.contains(key)).map(|(plan, _)| plan.clone()).collect()
    }

    /// `plans`, and all that are tied to them directly or through another plan.
    pub fn tied_to(&self, mut plans: BTreeSet<PlanName>) -> BTreeSet<PlanName> {
        loop {
            let mut others = self.keys.keys().filter(|other| !plans.contains(*other));
            let Some(next) = others.find(|other| plans.iter().any(|plan| self.are_tied(plan, other))) else {
                return plans;
            };
            plans.insert(next.clone());
        }
    }

    /// Copies on different clusters wait for each other, but Namespaces do not.
    fn are_tied(&self, one: &PlanName, other: &PlanName) -> bool {
        let depends = |plan: &PlanName, on: &PlanName| self.depends_on.contains(&(plan.clone(), on.clone()));
        let is_shared = |key: &Key| {
            let mut theirs = self.keys.get(other).into_iter().flatten();
            theirs.any(|their| their == key || (their.id == key.id && !key.id.is_namespace()))
        };
        depends(one, other) || depends(other, one) || self.keys.get(one).into_iter().flatten().any(is_shared)
    }
}
