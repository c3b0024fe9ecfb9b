//! How far each namespace's move has got, by the plans in Git and the records on the hub.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Serialize;
use serde_json::Value;

use super::{namespace::Namespace, portable::reason_to_skip};
use crate::{
    kinds::{Kind, pods::is_stopped},
    object::{Cluster, Json, Name, ObjectId, PlanName},
    plan::Catalog,
    state::PlanRecord,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    NotPlanned,
    /// A plan is in Git, and has not been applied.
    Planned,
    /// Something has been written, and something still runs on the source.
    Moving,
    Moved,
}

/// What a target has already.
#[derive(Default)]
pub struct OnTheTarget {
    pub objects: BTreeMap<ObjectId, Value>,
    /// The namespaces that have a workload which is not stopped.
    running: BTreeSet<Name>,
}

impl OnTheTarget {
    pub(super) fn new(objects: Vec<Value>) -> Self {
        let objects = BTreeMap::from_iter(objects.into_iter().map(|object| (ObjectId::of(&object), object)));
        let runs = |(id, object): &(&ObjectId, &Value)| Kind::of(&id.kind).pod.is_some() && !is_stopped(object);
        let running = objects.iter().filter(runs).map(|(id, _)| id.namespace.clone()).collect();
        Self { objects, running }
    }
}

/// The plans that move something away from one cluster.
#[derive(Default)]
pub struct Plans {
    by_namespace: BTreeMap<Name, BTreeMap<PlanName, State>>,
    objects: BTreeSet<ObjectId>,
}

impl Plans {
    pub fn new(
        source: &Cluster,
        target: Option<&Cluster>,
        in_git: &Catalog,
        in_force: &BTreeMap<PlanName, Arc<PlanRecord>>,
    ) -> Self {
        let in_git = in_git.versions().map(|(name, version)| (name, version, State::Planned));
        let in_force = in_force.iter().map(|(name, record)| (name, &record.version, state_of(record)));
        let mut plans = Self::default();
        for (name, version, state) in in_git.chain(in_force) {
            let leaves_the_source = version.source.as_ref().is_some_and(|its| its.cluster == *source);
            if !leaves_the_source || target.is_some_and(|target| !version.targets.contains_key(target)) {
                continue;
            }
            // A pause or a traffic weight may be in any namespace.
            let moved = version.claims.iter().filter(|(key, _)| version.targets.contains_key(&key.cluster));
            for (key, _) in moved.filter(|(_, claim)| claim.is_applied() || !claim.borrows_fields()) {
                let namespace = if key.id.is_namespace() { &key.id.name } else { &key.id.namespace };
                plans.by_namespace.entry(namespace.clone()).or_default().insert(name.clone(), state);
                plans.objects.insert(key.id.clone());
            }
        }
        plans
    }

    pub fn of(&self, namespace: &Name) -> Vec<PlanName> {
        self.by_namespace.get(namespace).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    pub fn state(&self, name: &Name, namespace: &Namespace, on_the_target: &OnTheTarget) -> State {
        let states: BTreeSet<State> = self.by_namespace.get(name).into_iter().flatten().map(|(_, one)| *one).collect();
        let is_left_out = |workload: &Value| {
            let follows_its_owner = workload.has("/metadata/ownerReferences");
            !is_stopped(workload) && !follows_its_owner && !self.objects.contains(&ObjectId::of(workload))
        };
        match Vec::from_iter(states)[..] {
            [] if has_left(name, namespace, on_the_target) => State::Moved,
            [] => State::NotPlanned,
            [State::Planned] => State::Planned,
            [State::Moved] if !namespace.workloads().any(is_left_out) => State::Moved,
            _ => State::Moving,
        }
    }
}

fn state_of(record: &PlanRecord) -> State {
    let is_over = record.rollout_state.ready && !record.rollout_state.going_back && record.version.retires();
    if is_over { State::Moved } else { State::Moving }
}

/// A finished move leaves no plan and no record. What it leaves is a namespace that runs only on the target. One that
/// has objects, and none of them there, only shares its name with that.
fn has_left(name: &Name, namespace: &Namespace, on_the_target: &OnTheTarget) -> bool {
    let peoples = namespace.objects.iter().filter(|object| reason_to_skip(object).is_none()).map(ObjectId::of);
    let peoples = Vec::from_iter(peoples.filter(|id| !id.is_secret()));
    namespace.workloads().all(is_stopped)
        && on_the_target.running.contains(name)
        && (peoples.is_empty() || peoples.iter().any(|id| on_the_target.objects.contains_key(id)))
}
