//! Which plans are linked, so that what can be said of one depends on the others.
//!
//! Two plans are linked if they claim the same object, on whichever cluster, or if one depends on the other.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::Hash,
};

use crate::object::{Key, ObjectId, PlanName};

pub type Plans = BTreeSet<PlanName>;

/// For each plan, the plans that depend on it.
pub type Dependents = BTreeMap<PlanName, Plans>;

/// What can link one plan to others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlanLinks {
    pub objects: Vec<ObjectId>,
    /// Nearly all plans share some Namespace, so one links plans only on the same cluster, and only if they declare it.
    pub namespaces: Vec<Key>,
    pub depends_on: Plans,
}

#[derive(Debug, Default)]
pub struct Links {
    of_plan: HashMap<PlanName, PlanLinks>,
    by_object: PlansBy<ObjectId>,
    by_namespace: PlansBy<Key>,
    by_dependency: PlansBy<PlanName>,
}

impl Links {
    /// Replaces what is known of `plan`.
    pub fn set(&mut self, plan: &PlanName, new: PlanLinks) {
        let old = self.of_plan.remove(plan).unwrap_or_default();
        self.by_object.replace(plan, &old.objects, &new.objects);
        self.by_namespace.replace(plan, &old.namespaces, &new.namespaces);
        self.by_dependency.replace(plan, &old.depends_on, &new.depends_on);
        if new != PlanLinks::default() {
            self.of_plan.insert(plan.clone(), new);
        }
    }

    pub fn plans(&self) -> impl Iterator<Item = &PlanName> {
        self.of_plan.keys()
    }

    pub fn of_plan(&self, plan: &PlanName) -> Option<&PlanLinks> {
        self.of_plan.get(plan)
    }

    pub fn plans_with(&self, object: &ObjectId) -> impl Iterator<Item = &PlanName> + use<'_> {
        self.by_object.get(object)
    }

    /// `plans`, and all that are linked to them, however indirectly.
    pub fn connected(&self, plans: Plans) -> Plans {
        self.connected_with(plans, |_| Vec::new())
    }

    /// The same, where `more` names further plans that each plan brings along.
    pub fn connected_with(&self, plans: Plans, mut more: impl FnMut(&PlanName) -> Vec<PlanName>) -> Plans {
        let mut to_visit = Vec::from_iter(plans);
        let mut found = Plans::new();
        // Each link is followed once, or an object that many plans share would take quadratic time.
        let mut followed_objects = HashSet::new();
        let mut followed_namespaces = HashSet::new();
        while let Some(plan) = to_visit.pop() {
            if !found.insert(plan.clone()) {
                continue;
            }
            to_visit.extend(self.by_dependency.get(&plan).cloned());
            to_visit.extend(more(&plan));
            let Some(links) = self.of_plan.get(&plan) else { continue };
            to_visit.extend(links.depends_on.iter().cloned());
            for object in links.objects.iter().filter(|object| followed_objects.insert(*object)) {
                to_visit.extend(self.by_object.get(object).cloned());
            }
            for namespace in links.namespaces.iter().filter(|namespace| followed_namespaces.insert(*namespace)) {
                to_visit.extend(self.by_namespace.get(namespace).cloned());
            }
        }
        found
    }

    /// No commit has a cycle of `dependsOn`, but the versions in force may come from different commits. Plans in a
    /// cycle would wait for each other without end, so their dependencies on each other are left out.
    pub fn dependents(&self) -> Dependents {
        let outside_a_cycle = |plan: &PlanName| -> Plans {
            self.by_dependency.get(plan).filter(|dependent| !self.depends_on(plan, dependent)).cloned().collect()
        };
        self.by_dependency.0.keys().map(|plan| (plan.clone(), outside_a_cycle(plan))).collect()
    }

    /// However indirectly.
    fn depends_on(&self, plan: &PlanName, other: &PlanName) -> bool {
        let mut to_visit = vec![other];
        let mut dependents = HashSet::new();
        while let Some(next) = to_visit.pop() {
            to_visit.extend(self.by_dependency.get(next).filter(|dependent| dependents.insert(*dependent)));
        }
        dependents.contains(plan)
    }
}

/// For each key, the plans that have it, in order. Most keys have one.
#[derive(Debug)]
pub struct PlansBy<K>(HashMap<K, Vec<PlanName>>);

impl<K> Default for PlansBy<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Hash + Eq + Clone> PlansBy<K> {
    pub fn get<'a>(&'a self, key: &K) -> impl Iterator<Item = &'a PlanName> + use<'a, K> {
        self.0.get(key).into_iter().flatten()
    }

    /// Notes that `plan` has the `new` keys in place of the `old` ones.
    pub fn replace<'k>(
        &mut self,
        plan: &PlanName,
        old: impl IntoIterator<Item = &'k K>,
        new: impl IntoIterator<Item = &'k K>,
    ) where
        K: 'k,
    {
        for key in old {
            let Some(plans) = self.0.get_mut(key) else { continue };
            if let Ok(place) = plans.binary_search(plan) {
                plans.remove(place);
            }
            if plans.is_empty() {
                self.0.remove(key);
            }
        }
        for key in new {
            let plans = self.0.entry(key.clone()).or_insert_with(|| Vec::with_capacity(1));
            if let Err(place) = plans.binary_search(plan) {
                plans.insert(place, plan.clone());
            }
        }
    }
}
