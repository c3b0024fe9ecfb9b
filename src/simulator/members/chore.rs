//! What a member's controllers see of their cluster, and what they can do to it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    object::{Json, ObjectId},
    simulator::fake::Servers,
    world::Place,
};

/// One cluster, as its controllers see it.
pub struct Member<'a> {
    pub objects: &'a BTreeMap<ObjectId, Value>,
    /// No pod on it is ready.
    pub sick: bool,
    pub now: Timestamp,
    /// Makes the name of a new pod unique.
    pub revision: u64,
    /// A StatefulSet's pods get their volume claims.
    pub volumes: bool,
}

impl<'a> Member<'a> {
    pub fn all(&self, kind: &str) -> Vec<&'a Value> {
        self.objects.iter().filter(|(id, _)| &*id.kind.kind == kind).map(|(_, object)| object).collect()
    }

    pub fn named(&self, name: &str) -> Option<&'a Value> {
        self.objects.iter().find(|(id, _)| &*id.name == name).map(|(_, object)| object)
    }

    /// Those that are ending too.
    pub fn pods_of(&self, workload: &Value) -> Vec<&'a Value> {
        let mut pods = self.all("Pod");
        pods.retain(|pod| pod.at("/metadata/ownerReferences/0/uid") == workload.at("/metadata/uid"));
        pods
    }
}

pub enum Chore {
    /// Creates or replaces the object.
    Put(Value),
    /// Asks the API server to delete it, which may leave it terminating.
    Delete(ObjectId),
    /// Deletes a pod that was waiting for its owner to do so. That breaks a promise.
    Kill(ObjectId),
    /// It was terminating, and is now gone.
    Erase(ObjectId),
}

impl Chore {
    /// None if it has that status already.
    pub fn set_status(object: &Value, status: Value) -> Option<Self> {
        if *object.at("/status") == status {
            return None;
        }
        let mut object = object.clone();
        object.set("/status", status);
        Some(Self::Put(object))
    }

    pub fn perform(self, servers: &mut Servers, place: &Place) {
        match self {
            Self::Put(object) => drop(servers.put(place, &ObjectId::of(&object), object)),
            Self::Delete(id) => servers.remove(place, &id),
            Self::Kill(id) => {
                servers.remove(place, &id);
                servers.killed = Some(id);
            }
            Self::Erase(id) => drop(servers.put(place, &id, Value::Null)),
        }
    }
}
