//! A model of Karmada, for the histories whose hub it is.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{fake::Servers, objects::STATE};
use crate::{
    api::{Address, Write},
    dispatcher, kinds,
    object::{Json, ObjectId, marks},
    work,
    world::{Live, Place},
};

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
    let object =
        dispatcher::replacement(manifest.clone(), &[], live.map(|live| Live::new(live.clone(), STATE)).as_ref());
    servers.write(&place, how, &object).is_ok()
}
