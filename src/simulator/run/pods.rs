//! Pods: a controller that keeps their number, and an owner that deletes those which it is asked to.

use serde_json::{Value, json};

use crate::{
    kinds::neighbour::POD,
    object::{GroupKind, Json, ObjectId, marks},
    simulator::{
        fake::Servers,
        history::{CLUSTERS, NAMESPACE},
    },
    world::Place,
};

pub fn is_marked(pod: &Value) -> bool {
    [marks::SOFT_EVICTION, marks::OWN_DELETION_COST, marks::DELETION_COST]
        .iter()
        .any(|mark| pod.annotation(mark).is_some())
}

/// Makes one change that is due, if any is.
pub fn tend(servers: &mut Servers, choice: usize) -> bool {
    let mut due: Vec<(Place, ObjectId, Value, bool)> = Vec::new();
    for place in CLUSTERS.map(|cluster| Place::Member(cluster.into())) {
        let (pods, deployments) =
            (ObjectId::every(POD.kind(), NAMESPACE), ObjectId::every(GroupKind::new("apps", "Deployment"), NAMESPACE));
        let owns = |deployment: &Value, pod: &Value| {
            pod.at("/metadata/ownerReferences/0/uid") == deployment.at("/metadata/uid")
        };
        for pod in servers.all(&place, &pods) {
            let orphan = !servers.all(&place, &deployments).any(|deployment| owns(deployment, pod));
            if orphan
                || (pod.annotation(marks::SOFT_EVICTION).is_some() && (due.is_empty() || choice.is_multiple_of(4)))
            {
                due.push((place.clone(), ObjectId::of(pod), Value::Null, false));
            }
        }
        for deployment in servers.all(&place, &deployments) {
            let own: Vec<&Value> = servers.all(&place, &pods).filter(|pod| owns(deployment, pod)).collect();
            let (wanted, ready) =
                (deployment.int("/spec/replicas").unwrap_or(0) as usize, deployment.flag("/status/serving"));
            let status = json!({"conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }}]});
            if own.len() < wanted {
                let owner = json!({"kind": "Deployment", "name": deployment.at("/metadata/name"), "uid": deployment.at("/metadata/uid"), "controller": true});
                let name = format!("{}-{}", deployment.text("/metadata/name"), servers.revision);
                let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": NAMESPACE, "ownerReferences": [owner]}, "status": status});
                due.push((place.clone(), ObjectId::of(&pod), pod, false));
            }
            // As a ReplicaSet ranks them. Where that leaves a choice, it is the worst one.
            let waits = |pod: &Value| pod.annotation(marks::SOFT_EVICTION).is_some();
            let victim = own.iter().min_by_key(|pod| (pod.annotation(marks::DELETION_COST).is_some(), !waits(pod)));
            if let Some(pod) = victim.filter(|_| own.len() > wanted) {
                due.push((place.clone(), ObjectId::of(pod), Value::Null, waits(pod) && wanted > 0));
            }
            for pod in own.into_iter().filter(|pod| *pod.at("/status") != status) {
                let mut pod = pod.clone();
                pod.set("/status", status.clone());
                due.push((place.clone(), ObjectId::of(&pod), pod, false));
            }
        }
    }
    if due.is_empty() {
        return false;
    }
    let (place, id, after, killed) = due.swap_remove(choice / 4 % due.len());
    servers.killed = servers.killed.take().or(killed.then(|| id.clone()));
    servers.put(&place, &id, after);
    true
}
