//! What runs on a member besides Homeward: Kubernetes' own controllers, the kubelet and an operator.
//!
//! Each looks at its cluster and says which [`Chore`]s are due. The scheduler then does one of them.

mod collector;
mod operator;
mod pods;
mod stateful_sets;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    fake::{SYSTEM_NAMESPACE, Servers},
    objects::{CLUSTERS, OWNED, has_broken_image, id, is_terminating, key, names, object, owner_reference, place},
};
use crate::{
    object::{Json, ObjectId},
    world::Place,
};

/// One cluster, as its controllers see it.
struct Member<'a> {
    objects: &'a BTreeMap<ObjectId, Value>,
    /// No pod on it is ready.
    sick: bool,
    now: Timestamp,
    /// Makes the name of a new pod unique.
    revision: u64,
}

impl<'a> Member<'a> {
    fn all(&self, kind: &str) -> Vec<&'a Value> {
        self.objects.iter().filter(|(id, _)| &*id.kind.kind == kind).map(|(_, object)| object).collect()
    }

    fn named(&self, name: &str) -> Option<&'a Value> {
        self.objects.iter().find(|(id, _)| &*id.name == name).map(|(_, object)| object)
    }

    /// Those that are ending too.
    fn pods_of(&self, workload: &Value) -> Vec<&'a Value> {
        let mut pods = self.all("Pod");
        pods.retain(|pod| pod.at("/metadata/ownerReferences/0/uid") == workload.at("/metadata/uid"));
        pods
    }
}

enum Chore {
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
    fn set_status(object: &Value, status: Value) -> Option<Self> {
        if *object.at("/status") == status {
            return None;
        }
        let mut object = object.clone();
        object.set("/status", status);
        Some(Self::Put(object))
    }

    fn perform(self, servers: &mut Servers, place: &Place) {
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

/// Fills an empty cluster with these versions of these objects.
pub fn populate(servers: &mut Servers, cluster: &str, versions: &BTreeMap<&str, &str>, owners: &[&str]) {
    servers.put(&place(cluster), &id(SYSTEM_NAMESPACE), object(SYSTEM_NAMESPACE, ""));
    // What is owned comes last, so its owners have their UIDs by then.
    for name in names() {
        let Some(version) = versions.get(name) else { continue };
        let mut new = object(name, version);
        if OWNED.contains(&name) {
            let present = owners.iter().map(|owner| servers.member(&key(cluster, owner)));
            let references: Vec<Value> = present.filter(|owner| !owner.is_null()).map(owner_reference).collect();
            new.set("/metadata/ownerReferences", references);
            new.unset_if_empty("/metadata/ownerReferences");
        }
        servers.put(&place(cluster), &id(name), new);
    }
}

/// Does one chore, picked by `choice`. Returns false if none is due.
pub fn tend(servers: &mut Servers, sick: &BTreeSet<&str>, choice: usize) -> bool {
    let (mut statuses, mut others) = (Vec::new(), Vec::new());
    for cluster in CLUSTERS {
        let Some(objects) = servers.objects.get(&place(cluster)) else { continue };
        let member = Member { objects, sick: sick.contains(cluster), now: servers.now, revision: servers.revision };
        statuses.extend(status_chores(&member).into_iter().map(|chore| (cluster, chore)));

        let mut chores = collector::chores(&member);
        chores.extend(operator::chore(&member));
        chores.extend(stateful_sets::chores(&member));
        chores.extend(pods::chores(&member));
        if servers.pods {
            chores.extend(pods::deployment_chores(&member));
        }
        others.extend(chores.into_iter().map(|chore| (cluster, chore)));
    }
    // Statuses get half of the turns, however many pods there are.
    let takes_a_status = others.is_empty() || (!statuses.is_empty() && choice.is_multiple_of(2));
    let mut due = if takes_a_status { statuses } else { others };
    if due.is_empty() {
        return false;
    }
    let (cluster, chore) = due.swap_remove(choice / 2 % due.len());
    chore.perform(servers, &place(cluster));
    true
}

/// Does every chore that is due, and those that follow from them.
pub fn catch_up(servers: &mut Servers, sick: &BTreeSet<&str>) {
    while tend(servers, sick, 0) {}
}

/// Whether a chore will come due by time alone.
pub fn has_ending_pods(servers: &Servers) -> bool {
    let mut objects = servers.objects.values().flatten();
    objects.any(|(id, object)| id.kind.is("", "Pod") && is_terminating(object))
}

fn status_chores(member: &Member<'_>) -> Vec<Chore> {
    let chore = |(id, object): (&ObjectId, &Value)| match &*id.kind.kind {
        "PersistentVolumeClaim" => Chore::set_status(object, json!({"phase": "Bound"})),
        "Deployment" => Chore::set_status(object, deployment_status(object, member.sick)),
        _ => None,
    };
    member.objects.iter().filter_map(chore).collect()
}

/// `serving` is what the oracle goes by: pods that answer, old ones too while a rollout is stuck.
fn deployment_status(deployment: &Value, sick: bool) -> Value {
    let wanted = deployment.int("/spec/replicas").unwrap_or(0);
    let starts = !sick && !has_broken_image(deployment.at("/spec/template"));
    let serving = wanted > 0 && !sick && (starts || deployment.flag("/status/serving"));
    json!({
        "observedGeneration": deployment.at("/metadata/generation"),
        "replicas": wanted + i64::from(serving && !starts),
        "updatedReplicas": wanted,
        "availableReplicas": if serving { wanted } else { 0 },
        "serving": serving,
    })
}
