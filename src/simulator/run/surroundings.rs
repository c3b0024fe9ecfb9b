//! What acts on the servers besides Homeward: the members' controllers, people, and Karmada.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use super::STATE;
use crate::{
    api::{Address, Write},
    dispatcher, kinds,
    object::{Json, Key, ObjectId, marks},
    simulator::{fake::Servers, oracle::member},
    work,
    world::{Live, Place},
};

/// `serving` is what the oracle goes by: pods that answer, old ones too while a rollout is stuck.
fn status(id: &ObjectId, object: &Value, sick: bool) -> Option<Value> {
    match &*id.kind.kind {
        "PersistentVolumeClaim" => Some(json!({"phase": "Bound"})),
        "Deployment" => {
            let wanted = object.int("/spec/replicas")?;
            let starts = !sick && !object.text("/spec/template/spec/containers/0/image").ends_with(":broken");
            let serving = wanted > 0 && !sick && (starts || object.flag("/status/serving"));
            Some(json!({
                "observedGeneration": object.at("/metadata/generation"),
                "replicas": wanted + i64::from(serving && !starts),
                "updatedReplicas": wanted,
                "availableReplicas": if serving { wanted } else { 0 },
                "serving": serving,
            }))
        }
        _ => None,
    }
}

/// Brings one object's status up to date, if any needs it.
pub fn tend_a_member(servers: &mut Servers, sick: &BTreeSet<&str>, choice: usize) -> bool {
    let members = servers.objects.iter().filter_map(|(place, objects)| {
        if let Place::Member(cluster) = place { Some((cluster, objects)) } else { None }
    });
    let objects = members.flat_map(|(cluster, objects)| objects.iter().map(move |(id, object)| (cluster, id, object)));
    let due = objects.filter_map(|(cluster, id, object)| {
        let status =
            status(id, object, sick.contains(cluster.as_str())).filter(|status| status != object.at("/status"))?;
        Some((id.on(cluster), status))
    });
    let mut due: Vec<(Key, Value)> = due.collect();
    if servers.pods && (due.is_empty() || choice.is_multiple_of(2)) && super::pods::tend(servers, choice / 2) {
        return true;
    }
    if due.is_empty() {
        return false;
    }
    let (key, status) = due.swap_remove(choice % due.len());
    let mut object = member(servers, &key).clone();
    object.set("/status", status);
    servers.put(&Place::Member(key.cluster), &key.id, object);
    true
}

/// Only what a Work's content is on. A change to anything else is the person's to keep.
pub fn drift(servers: &mut Servers, key: &Key, delete: bool) {
    let mut object = member(servers, key).clone();
    if object.annotation(marks::DIGEST).is_some() {
        object.set("/data/drift", "eA==");
        servers.put(&Place::Member(key.cluster.clone()), &key.id, if delete { Value::Null } else { object });
    }
}

/// Karmada's dispatcher. It acts from a cache, so it goes on applying a Work for a while after that has gone.
#[derive(Default)]
pub struct Karmada {
    cache: BTreeMap<ObjectId, Value>,
    /// The revisions of each Work and object that were found to agree.
    agreed: BTreeSet<(u64, u64)>,
}

impl Karmada {
    pub fn tick(&mut self, servers: &mut Servers, random: &mut Rng) -> bool {
        let every = Address::hub(work::API_VERSION, work::KIND, "", "").id;
        let mut works: Vec<&Value> = self.cache.values().collect();
        random.shuffle(&mut works);
        let stale = !servers.all(&Place::Hub, &every).map(Json::revision).eq(self.cache.values().map(Json::revision));
        if !(stale && random.bool()) && works.into_iter().any(|work| reconcile(servers, work, &mut self.agreed)) {
            return true;
        }
        if stale {
            self.cache = servers.all(&Place::Hub, &every).map(|work| (ObjectId::of(work), work.clone())).collect();
        }
        stale
    }
}

fn reconcile(servers: &mut Servers, work: &Value, agreed: &mut BTreeSet<(u64, u64)>) -> bool {
    let suspended = work.flag("/spec/suspendDispatching");
    if work.condition_is("Dispatching") != Some(!suspended) {
        let mut updated = work.clone();
        updated.set(
            "/status/conditions",
            json!([{"type": "Dispatching", "status": if suspended { "False" } else { "True" }}]),
        );
        return servers.write(&Place::Hub, Write::ReplaceStatus, &updated).is_ok();
    }
    let manifest = work.at("/spec/workload/manifests/0");
    let place = Place::Member(work.text("/metadata/namespace").trim_start_matches("karmada-es-").into());
    if suspended || servers.down.contains(&place) {
        return false;
    }
    let live = servers.get(&place, &ObjectId::of(manifest));
    let revisions = (work.revision(), live.map_or(0, Json::revision));
    let allowed = |live: &Value| {
        live.label(marks::MANAGED).is_some() || manifest.annotation(marks::CONFLICT_RESOLUTION).is_some()
    };
    let same = |live: &Value| {
        live.annotation(marks::DIGEST) == manifest.annotation(marks::DIGEST)
            && kinds::prune(live.clone()) == kinds::prune(manifest.clone())
    };
    if agreed.contains(&revisions) || live.is_some_and(|live| !allowed(live) || same(live)) {
        agreed.insert(revisions);
        return false;
    }
    let how = if live.is_some() { Write::Replace } else { Write::Create };
    let object = dispatcher::replacement(manifest.clone(), live.map(|live| Live::new(live.clone(), STATE)).as_ref());
    servers.write(&place, how, &object).is_ok()
}
