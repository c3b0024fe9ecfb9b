//! The process's watches, which run late: each server's changes wait in a queue until the scheduler delivers them.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{Sabotage, Simulation, WatchEvent};
use crate::{
    api::Address,
    kinds::{
        neighbour::{AUTOSCALER, EVENT, JOB, POD, STATEFUL_SET, STORAGE_CLASS, VOLUME_CLAIM},
        tools::SCALED_OBJECT,
        volumes,
    },
    object::{Json, Key, ObjectId},
    simulator::objects::{self, NAMESPACE, STATE, STORE, names},
    state::migration,
    work,
    world::{Outage, Place, Sighting},
};

/// What is watched on a server, in groups that are listed together.
fn watched(place: &Place, jobs: &BTreeSet<Key>) -> Vec<Vec<ObjectId>> {
    if *place == Place::Hub {
        return vec![
            vec![Address::hub(work::API_VERSION, work::KIND, "", "").id],
            vec![Address::hub(migration::API_VERSION, migration::KIND, "", "").id],
            vec![Address::hub("v1", "Secret", STATE, "").id],
        ];
    }
    let neighbours = [AUTOSCALER, EVENT, POD, SCALED_OBJECT, STATEFUL_SET, VOLUME_CLAIM];
    let mut ids = Vec::from(neighbours.map(|neighbour| ObjectId::every(neighbour.kind(), NAMESPACE)));
    ids.push(ObjectId::every(STORAGE_CLASS.kind(), ""));
    ids.extend(names().chain([objects::LONG_NAMED]).map(objects::id));
    ids.extend(volumes::mounts(&objects::object(STORE, "1")).into_iter().map(|mount| mount.claim));
    ids.extend(jobs.iter().filter(|job| Place::Member(job.cluster.clone()) == *place).map(|job| job.id.clone()));
    vec![ids]
}

impl Simulation<'_> {
    /// Delivers the next event of some watch. Returns false if none is waiting.
    pub(super) fn deliver(&mut self) -> bool {
        let waiting: Vec<Place> = self
            .process
            .watches
            .iter()
            .filter(|(_, events)| !events.is_empty())
            .map(|(place, _)| place.clone())
            .collect();
        let Some(place) = self.random.choice(waiting) else { return false };
        let is_down = self.fake.0.borrow().down.contains(&place);
        match self.process.watches.get_mut(&place).and_then(VecDeque::pop_front) {
            Some(WatchEvent::Change(change)) => {
                if let Some(sighting) = self.sighting(&place, &change.id, change.revision, change.after) {
                    self.process.controller.see(sighting);
                }
            }
            Some(WatchEvent::List) if !is_down => self.list(&place),
            _ => self.lose_watch(&place),
        }
        self.process.dirty = true;
        true
    }

    /// The Job of a hook is watched by its name, from when the planner first asks for that.
    pub(super) fn watch_new_jobs(&mut self) {
        let wanted = self.process.controller.index().0.watched.objects.keys();
        for job in Vec::from_iter(wanted.filter(|key| key.id.kind == JOB.kind()).cloned()) {
            let place = Place::Member(job.cluster.clone());
            if self.process.watched_jobs.insert(job) {
                self.process.watches.entry(place).or_default().push_back(WatchEvent::List);
            }
        }
    }

    fn list(&mut self, place: &Place) {
        let servers = self.fake.0.borrow();
        if let Place::Member(cluster) = place {
            self.process.controller.identify(cluster, servers.identity(cluster).into());
        }
        for ids in watched(place, &self.process.watched_jobs) {
            let objects = ids.iter().flat_map(|id| servers.all(place, id));
            let sighting =
                |object: &Value| self.sighting(place, &ObjectId::of(object), servers.revision, object.clone());
            let found = objects.filter_map(sighting).collect();
            self.process.controller.listed(place, &ids, servers.revision, found);
        }
        // A new watch starts from its list.
        self.process.watches.entry(place.clone()).or_default().retain(|event| !matches!(event, WatchEvent::Change(_)));
    }

    pub(super) fn lose_watch(&mut self, place: &Place) {
        let outage = Arc::new(Outage { message: "down".into(), no_route: false });
        for ids in watched(place, &self.process.watched_jobs) {
            self.process.controller.lose(place, &ids, &outage);
        }
        self.process.dirty = true;
    }

    fn sighting(&self, place: &Place, id: &ObjectId, revision: u64, mut object: Value) -> Option<Sighting> {
        if self.sabotage == Sabotage::Gate && object.text("/kind") == "Deployment" {
            let replicas = object.at("/spec/replicas").clone();
            let healthy = json!({
                "observedGeneration": 99,
                "replicas": replicas,
                "updatedReplicas": replicas,
                "availableReplicas": replicas,
            });
            object.set("/status", healthy);
        }
        Sighting::new(place, id, revision, Some(object).filter(|object| !object.is_null()), STATE)
    }
}
