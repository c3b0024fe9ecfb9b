//! The pods that a workload would make, and what they ask of a cluster.

use serde_json::{Value, json};

use super::{quantity, stop::Stop, table::Kind};
use crate::object::{GroupKind, Json, ObjectId};

/// A pod as the workload's controller would create it. None for a kind that has no pods.
pub fn pod_of(workload: &Value) -> Option<Value> {
    let id = ObjectId::of(workload);
    let template = workload.at(Kind::of(&id.kind).pod?.strip_suffix("/spec")?);
    let name: String = id.name.chars().take(40).collect();
    let metadata = json!({
        "generateName": format!("{}-", name.trim_end_matches(['.', '-'])),
        "namespace": id.namespace,
        "labels": template.at("/metadata/labels"),
        "annotations": template.at("/metadata/annotations"),
    });
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template.at("/spec")});
    // Many policies refuse a pod that has no controller.
    let owner = match &*id.kind.kind {
        "Pod" => return Some(pod),
        "Deployment" => "ReplicaSet",
        "CronJob" => "Job",
        kind => kind,
    };
    let api_version = workload.text("/apiVersion");
    let reference = json!({"apiVersion": api_version, "kind": owner, "name": id.name, "uid": "0", "controller": true});
    pod.set("/metadata/ownerReferences", vec![reference]);
    let mut volumes = pod.items("/spec/volumes").to_vec();
    for name in workload.items("/spec/volumeClaimTemplates").iter().map(|claim| claim.text("/metadata/name")) {
        volumes.retain(|volume| volume.text("/name") != name);
        volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": format!("{name}-{}-0", id.name)}}));
    }
    pod.set("/spec/volumes", volumes);
    Some(pod)
}

/// Whether it has been told to run no pods. Some may still be ending.
pub fn is_stopped(workload: &Value) -> bool {
    Kind::of(&GroupKind::of(workload)).stop.is_some_and(|stop| stop.is_set(workload))
}

/// How many pods it keeps, at the least. A Job's come and go, so it keeps none.
pub fn lasting_pods(workload: &Value) -> i64 {
    let kind = Kind::of(&ObjectId::of(workload).kind);
    match kind.stop {
        Some(Stop::Replicas) => workload.int("/spec/replicas").unwrap_or(1).max(0),
        _ => kind.keeps_pods_running().into(),
    }
}

/// How much of `resource` the pod requests, in billionths. A container with only a limit requests that much.
pub fn request(pod: &Value, resource: &str) -> i128 {
    total(pod, |resources| amount(&resources["requests"][resource]).or(amount(&resources["limits"][resource])))
}

pub fn limit(pod: &Value, resource: &str) -> i128 {
    total(pod, |resources| amount(&resources["limits"][resource]))
}

pub fn amount(quantity: &Value) -> Option<i128> {
    quantity::parse(quantity)
}

/// Containers and sidecars run together. Other init containers run before them, one at a time.
fn total(pod: &Value, amount_in: impl Fn(&Value) -> Option<i128>) -> i128 {
    let of = |container: &Value| amount_in(container.at("/resources")).unwrap_or(0);
    let (sidecars, first): (Vec<&Value>, Vec<&Value>) =
        pod.items("/spec/initContainers").iter().partition(|container| container.text("/restartPolicy") == "Always");
    let together = pod.items("/spec/containers").iter().chain(sidecars).map(of).fold(0, i128::saturating_add);
    first.into_iter().map(of).fold(together, i128::max)
}

/// An amount in billionths, as people write it: `500m`, `3` or `1.5Gi`.
pub fn show(amount: i128) -> String {
    let units = amount as f64 / 1e9;
    let binary = [("Ti", 40), ("Gi", 30), ("Mi", 20)].into_iter().find(|(_, bits)| units >= (1u64 << bits) as f64);
    match binary {
        Some((suffix, bits)) => format!("{}{suffix}", (units / (1u64 << bits) as f64 * 100.0).round() / 100.0),
        None if units.fract() == 0.0 => units.to_string(),
        None => format!("{}m", (units * 1000.0).round()),
    }
}
