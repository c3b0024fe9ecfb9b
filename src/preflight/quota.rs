//! Whether each ResourceQuota has room for what is new in its namespace.
//!
//! Only the least that the objects need is counted, so a quota that is found too small certainly is.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::case::{Case, Object};
use crate::{
    kinds::{
        self, classes,
        neighbour::{QUOTA, VOLUME_CLAIM},
        pods, tools,
    },
    object::{Json, ObjectId},
    state::{Check, Finding, Severity},
    world::{Found, Live},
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
        let objects = Vec::from_iter(case.objects.iter().filter(|object| object.id.namespace == id.namespace));
        let mut shortfalls = Vec::new();
        for (resource, hard) in quota.fields("/spec/hard") {
            let used = there.get(id).and_then(|live| pods::amount(&live["status"]["used"][resource])).unwrap_or(0);
            let Some(left) = pods::amount(hard).map(|hard| hard.saturating_sub(used).max(0)) else { continue };
            let needed = need_of_all(case, &objects, resource);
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

/// What is on the target is part of the quota's `used` already. The pods of Jobs may run one after another, so only the
/// largest of those has to fit beside the rest.
fn need_of_all(case: &Case<'_>, objects: &[&Object<'_>], resource: &str) -> i128 {
    let new = objects.iter().filter(|object| object.on_the_target.is_none());
    let lasting = new.map(|object| lasting_need(case, object, resource)).fold(0, i128::saturating_add);
    let jobs = objects.iter().filter(|object| has_a_job_to_start(object)).filter_map(|job| pods::pod_of(&job.content));
    lasting.saturating_add(jobs.map(|pod| need_of_a_pod(&pod, resource)).max().unwrap_or(0))
}

/// A CronJob that is on the target takes nothing of a quota between its runs.
fn has_a_job_to_start(object: &Object<'_>) -> bool {
    let is_between_runs = |there: &Arc<Live>| {
        object.id.kind.is("batch", "CronJob") && there.object.unpack().items("/status/active").is_empty()
    };
    &*object.id.kind.group == "batch"
        && !object.manifest.stopped
        && object.on_the_target.as_ref().is_none_or(is_between_runs)
}

fn lasting_need(case: &Case<'_>, object: &Object<'_>, resource: &str) -> i128 {
    if object.id.kind == VOLUME_CLAIM.kind() {
        return need_of_a_claim(&object.content, resource);
    }
    let replicas = least_replicas(case, object);
    let of_a_pod = pods::pod_of(&object.content).map_or(0, |pod| need_of_a_pod(&pod, resource));
    let of_a_template = |template: &Value| {
        need_of_a_claim(template, resource).saturating_mul(claims_to_make(case, object, template, replicas).into())
    };
    let of_its_claims = classes::claims(&object.content).into_iter().map(of_a_template);
    of_its_claims
        .chain([count(object, resource), of_a_pod.saturating_mul(replicas.into())])
        .fold(0, i128::saturating_add)
}

/// A StatefulSet makes only those of its claims that the plan does not bring, and that the target does not have.
fn claims_to_make(case: &Case<'_>, workload: &Object<'_>, template: &Value, replicas: i64) -> i64 {
    let Some(Ok(there)) = case.reading.lists.get(&VOLUME_CLAIM.kind()) else { return 0 };
    let prefix = format!("{}-{}-", template.text("/metadata/name"), workload.id.name);
    let all = there.keys().chain(case.objects.iter().map(|object| object.id));
    let claims = all.filter(|id| id.kind == VOLUME_CLAIM.kind() && id.namespace == workload.id.namespace);
    let ordinals: BTreeSet<&str> = claims.filter_map(|id| id.name.strip_prefix(&prefix)).collect();
    (replicas - ordinals.len() as i64).max(0)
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
