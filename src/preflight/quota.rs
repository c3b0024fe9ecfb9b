//! Whether each ResourceQuota has room for what is new in its namespace.
//!
//! Only the least that the objects need is counted, so a quota that is found too small certainly is.

use std::collections::BTreeMap;

use serde_json::Value;

use super::case::{Case, Object};
use crate::{
    kinds::{self, classes, neighbour::QUOTA, pods, tools},
    object::{Json, ObjectId},
    state::{Check, Finding, Severity},
    world::Found,
};

/// Amounts are in billionths.
const ONE: i128 = 1_000_000_000;

pub fn quotas_have_room(case: &Case<'_>, found: &mut Found) {
    let Some(there) = case.listed(&QUOTA.kind(), Check::Quota, found) else { return };
    let mut quotas: BTreeMap<&ObjectId, &Value> = there.iter().collect();
    quotas.extend(case.objects.iter().filter(|one| one.id.kind == QUOTA.kind()).map(|one| (one.id, &one.content)));
    // One with scopes counts only some of the pods.
    quotas.retain(|_, quota| quota.items("/spec/scopes").is_empty() && !quota.has("/spec/scopeSelector"));
    for (id, quota) in quotas {
        let is_new_there = |object: &&Object<'_>| object.id.namespace == id.namespace && object.on_the_target.is_none();
        let new: Vec<&Object<'_>> = case.objects.iter().filter(is_new_there).collect();
        let mut shortfalls = Vec::new();
        for (resource, hard) in quota.fields("/spec/hard") {
            let used = there.get(id).and_then(|live| pods::amount(&live["status"]["used"][resource])).unwrap_or(0);
            let Some(left) = pods::amount(hard).map(|hard| hard.saturating_sub(used).max(0)) else { continue };
            let needed = need_of_all(case, &new, resource);
            if needed > left {
                shortfalls.push(format!("{resource} needs {} and has {} left", pods::show(needed), pods::show(left)));
            }
        }
        if !shortfalls.is_empty() {
            let message =
                format!("it is too small on {}: {}; raise it, or ask for less", case.target, shortfalls.join(", "));
            found.findings.push(Finding::new(Severity::Blocker, Check::Quota, id.on(case.target), message));
        }
    }
}

/// The pods of Jobs may run one after another, so only the largest of those has to fit beside the rest.
fn need_of_all(case: &Case<'_>, objects: &[&Object<'_>], resource: &str) -> i128 {
    let mut lasting: i128 = 0;
    let mut largest_job = 0;
    for object in objects {
        let replicas = i128::from(least_replicas(case, object));
        let of_a_pod = pods::pod_of(&object.content).map_or(0, |pod| need_of_a_pod(&pod, resource));
        let claims = classes::claims(&object.content).into_iter().map(|claim| need_of_a_claim(claim, resource));
        let of_its_claims = claims.fold(0, i128::saturating_add);
        let itself =
            if object.id.kind.is("", "PersistentVolumeClaim") { of_its_claims } else { count(object, resource) };
        let of_its_pods = of_a_pod.saturating_add(of_its_claims).saturating_mul(replicas);
        lasting = lasting.saturating_add(itself).saturating_add(of_its_pods);
        if &*object.id.kind.group == "batch" && !object.manifest.stopped {
            largest_job = largest_job.max(of_a_pod);
        }
    }
    lasting.saturating_add(largest_job)
}

fn least_replicas(case: &Case<'_>, workload: &Object<'_>) -> i64 {
    let declared = pods::lasting_pods(&workload.content);
    let scales_it = |other: &&Object<'_>| {
        kinds::scale_target(&other.content).or_else(|| tools::scaled_by(&other.content)).as_ref() == Some(workload.id)
    };
    let autoscaler = case.objects.iter().find(scales_it);
    autoscaler.map_or(declared, |autoscaler| autoscaler.content.int("/spec/minReplicas").unwrap_or(1).min(declared))
}

fn need_of_a_pod(pod: &Value, resource: &str) -> i128 {
    match resource.split_once('.') {
        Some(("requests", resource)) => pods::request(pod, resource),
        Some(("limits", resource)) => pods::limit(pod, resource),
        _ if matches!(resource, "pods" | "count/pods") => ONE,
        _ => pods::request(pod, resource),
    }
}

fn need_of_a_claim(claim: &Value, resource: &str) -> i128 {
    let prefix = format!("{}.storageclass.storage.k8s.io/", classes::storage_class(claim).unwrap_or_default());
    match resource.strip_prefix(&prefix).unwrap_or(resource) {
        "requests.storage" => pods::amount(claim.at("/spec/resources/requests/storage")).unwrap_or(0),
        "persistentvolumeclaims" | "count/persistentvolumeclaims" => ONE,
        _ => 0,
    }
}

/// For the quotas on how many objects there are, such as `secrets` or `count/deployments.apps`.
fn count(object: &Object<'_>, resource: &str) -> i128 {
    let kind = &object.id.kind;
    let plural = format!("{}s.{}", kind.kind.to_lowercase(), kind.group);
    let is_counted = match resource {
        "pods" | "count/pods" => false,
        "services.loadbalancers" => kind.is("", "Service") && object.content.text("/spec/type") == "LoadBalancer",
        "services.nodeports" => kind.is("", "Service") && object.content.text("/spec/type") == "NodePort",
        _ => resource.trim_start_matches("count/") == plural.trim_end_matches('.'),
    };
    if is_counted { ONE } else { 0 }
}
