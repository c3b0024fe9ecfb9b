//! Pods: how they end, and the controller that keeps the number of a Deployment's.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::chore::{Chore, Member};
use crate::{
    object::{Json, ObjectId, marks},
    simulator::{
        disks::is_a_helper,
        objects::{NAMESPACE, is_terminating, owner_reference},
    },
};

pub(super) fn new_pod(workload: &Value, name: &str, ready: bool) -> Value {
    let mut owner = owner_reference(workload);
    owner.set("/controller", true);
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": NAMESPACE, "ownerReferences": [owner]},
        "spec": workload.at("/spec/template/spec"),
        "status": pod_status(ready),
    })
}

pub(super) fn pod_status(ready: bool) -> Value {
    json!({"conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }}]})
}

fn waits_for_its_owner(pod: &Value) -> bool {
    pod.annotation(marks::SOFT_EVICTION).is_some()
}

/// The kubelet ends the pods whose grace period is over, and an owner deletes those that it is asked to, one by one.
pub(super) fn chores(member: &Member<'_>) -> Vec<Chore> {
    let mut chores = Vec::new();
    let pods = member.all("Pod");
    for pod in pods.iter().filter(|pod| is_terminating(pod)) {
        let end: Timestamp = pod.text("/metadata/deletionTimestamp").parse().unwrap();
        if end <= member.now {
            chores.push(Chore::Erase(ObjectId::of(pod)));
        }
    }
    for helper in pods.iter().filter(|pod| is_a_helper(pod) && !is_terminating(pod)) {
        chores.extend(Chore::set_status(helper, json!({"phase": "Running"})));
    }
    if let Some(pod) = pods.iter().find(|pod| waits_for_its_owner(pod) && !is_terminating(pod)) {
        chores.push(Chore::Delete(ObjectId::of(pod)));
    }
    chores
}

pub(super) fn deployment_chores(member: &Member<'_>) -> Vec<Chore> {
    let mut chores = Vec::new();
    for deployment in member.all("Deployment") {
        let mut pods = member.pods_of(deployment);
        pods.retain(|pod| !is_terminating(pod));
        let wanted = deployment.int("/spec/replicas").unwrap_or(0) as usize;
        let ready = deployment.flag("/status/serving");
        if pods.len() < wanted {
            let name = format!("{}-{}", deployment.text("/metadata/name"), member.revision);
            chores.push(Chore::Put(new_pod(deployment, &name, ready)));
        }
        // As a ReplicaSet ranks them. Where that leaves a choice, it is the worst one.
        let victim =
            pods.iter().min_by_key(|pod| (pod.annotation(marks::DELETION_COST).is_some(), !waits_for_its_owner(pod)));
        if pods.len() > wanted
            && let Some(pod) = victim
        {
            let id = ObjectId::of(pod);
            chores.push(if waits_for_its_owner(pod) && wanted > 0 { Chore::Kill(id) } else { Chore::Delete(id) });
        }
        chores.extend(
            pods.into_iter()
                .filter(|pod| pod.condition_is("Ready") != Some(ready))
                .filter_map(|pod| Chore::set_status(pod, pod_status(ready))),
        );
    }
    chores
}
