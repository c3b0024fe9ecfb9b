//! The checks that only look at what has been read. `tests/stories/estate.rs` has every check on real clusters.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{CHECKS, Case, Reading};
use crate::{
    api::{Cause, Error},
    kinds::{
        classes,
        neighbour::{NAMESPACE, NODE, PERSISTENT_VOLUME, QUOTA, SERVICE, VOLUME_CLAIM},
    },
    object::{Json, ObjectId, marks},
    plan::Manifest,
    state::finding,
    world::{Arrival, Found, Incoming, Moment},
};

fn parse(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).unwrap()
}

/// `pod` and `container` are more fields of those.
fn web(replicas: u32, pod: &str, container: &str) -> String {
    let spec =
        format!("{{replicas: {replicas}, template: {{spec: {{containers: [{{name: app, {container}}}], {pod}}}}}}}");
    format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web, namespace: shop}}, spec: {spec}}}")
}

/// Green serves every kind, and has `on_green`.
fn reading(on_green: &[&str], manifests: &[Manifest]) -> Reading {
    let on_green = BTreeMap::from_iter(on_green.iter().map(|yaml| parse(yaml)).map(|one| (ObjectId::of(&one), one)));
    let kinds = classes::ALL.into_iter().chain([NAMESPACE, NODE, PERSISTENT_VOLUME, QUOTA, SERVICE, VOLUME_CLAIM]);
    let list = |kind| on_green.clone().into_iter().filter(|(id, _)| id.kind == kind).collect();
    let served = |one: &Manifest| ((one.api_version.clone(), one.id.kind.clone()), Ok(Some(one.api_version.clone())));
    Reading {
        target: "green".into(),
        coming: manifests.iter().map(|one| (one.id.clone(), Some(one.clone()))).collect(),
        lists: kinds.map(|kind| (kind.kind(), Ok(list(kind.kind())))).collect(),
        served: manifests.iter().map(served).collect(),
        sources: BTreeMap::new(),
    }
}

fn check(plan: &[&str], on_green: &[&str], moment: Moment, change: impl FnOnce(&mut Reading)) -> String {
    let manifests: Vec<Manifest> = plan.iter().map(|yaml| Manifest::new(parse(yaml))).collect();
    let mut reading = reading(on_green, &manifests);
    change(&mut reading);
    let arrival = |manifest| Arrival { manifest, on_the_source: None, on_the_target: None, is_running: false };
    let incoming =
        Incoming { source: None, retires: true, objects: manifests.into_iter().map(arrival).collect(), moment };
    let mut found = Found::default();
    CHECKS.iter().for_each(|check| check(&Case::new(&reading, &incoming), &mut found));
    Vec::from_iter(finding::alike(&found.findings).iter().map(ToString::to_string)).join("\n")
}

fn found(plan: &[&str], on_green: &[&str]) -> String {
    check(plan, on_green, Moment::BeforeTheFirstWrite, |_| {})
}

#[track_caller]
fn assert_has(findings: String, expected: &str) {
    assert!(findings.contains(expected), "{findings}");
}

const URGENT: &str = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}}";

#[test]
fn a_class_is_missing_unless_the_target_has_it_or_the_plan_brings_it() {
    let web = web(1, "priorityClassName: urgent", "");
    assert_has(found(&[&web], &[]), "blocker (PriorityClass): Deployment shop/web: green has no PriorityClass urgent");
    assert_eq!([found(&[&web], &[URGENT]), found(&[&web, URGENT], &[])], ["", ""]);
}

#[test]
fn what_another_plan_brings_counts_only_until_the_source_is_to_stop() {
    let web = web(1, "priorityClassName: urgent", "");
    let at =
        |moment| check(&[&web], &[], moment, |reading| _ = reading.coming.insert(ObjectId::of(&parse(URGENT)), None));
    assert_eq!(at(Moment::BeforeTheFirstWrite), "");
    assert_has(at(Moment::BeforeTheSourceStops), "blocker (PriorityClass)");
}

#[test]
fn what_may_yet_work_is_no_blocker() {
    assert_has(found(&[&web(0, "priorityClassName: urgent", "")], &[]), "warning (PriorityClass)");
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: nfs}}";
    let by_hand = "{apiVersion: v1, kind: PersistentVolume, metadata: {name: one}, spec: {storageClassName: nfs}}";
    assert_has(found(&[claim], &[]), "blocker (StorageClass)");
    assert_eq!([found(&[claim], &[by_hand]), found(&[claim, by_hand], &[])], ["", ""]);
}

#[test]
fn a_check_that_may_not_read_says_that_it_was_not_run() {
    let forbid = |reading: &mut Reading| {
        reading.lists.insert(NODE.kind(), Err(Error::new(Cause::Forbidden, "nodes is forbidden")));
    };
    let findings = check(&[&web(1, "", "")], &[], Moment::BeforeTheFirstWrite, forbid);
    assert_eq!(findings, "warning (Nodes): this check was not run on green: nodes is forbidden");
}

#[test]
fn a_quota_is_too_small_for_the_least_that_the_pods_need_beside_what_is_used() {
    let quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: small, namespace: shop},
        spec: {hard: {requests.cpu: '2', limits.memory: 3Gi}}, status: {used: {requests.cpu: 500m}}}";
    let web = |replicas| web(replicas, "", "resources: {requests: {cpu: 500m}, limits: {memory: 1Gi}}");
    assert_eq!(found(&[&web(3)], &[quota]), "");
    assert_has(
        found(&[&web(4)], &[quota]),
        "limits.memory needs 4Gi and has 3Gi left, requests.cpu needs 2 and has 1500m left",
    );

    let autoscaler =
        "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web, namespace: shop},
        spec: {minReplicas: 2, scaleTargetRef: {kind: Deployment, name: web}}}";
    assert_eq!(found(&[&web(4), autoscaler], &[quota]), "");
    let mut scoped = parse(quota);
    scoped.set("/spec/scopes", vec!["BestEffort"]);
    assert_eq!(found(&[&web(4)], &[&scoped.to_string()]), "");
}

#[test]
fn a_stateful_sets_claim_counts_once_against_a_quota() {
    let quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: small, namespace: shop},
        spec: {hard: {requests.storage: 15Gi}}}";
    let size = "spec: {storageClassName: '', resources: {requests: {storage: 10Gi}}}";
    let claim = format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data-web-0, namespace: shop}}, {size}}}"
    );
    let templates = format!("volumeClaimTemplates: [{{metadata: {{name: data}}, {size}}}], template:");
    let set = |replicas| web(replicas, "", "").replace("Deployment", "StatefulSet").replace("template:", &templates);
    assert_eq!([found(&[&set(1), &claim], &[quota]), found(&[&set(2)], &[quota, &claim])], ["", ""]);
    assert_has(found(&[&set(2), &claim], &[quota]), "requests.storage needs 20Gi and has 15Gi left");
}

#[test]
fn no_finding_quotes_an_object_that_was_decrypted() {
    let mut web = parse(&web(1, "priorityClassName: marker, nodeSelector: {marker: a}", "args: [marker.marker.svc]"));
    assert_eq!(found(&[&web.to_string()], &[]).lines().filter(|line| line.contains("marker")).count(), 3);
    web.set_annotation(marks::DECRYPTED, "/spec");
    let findings = found(&[&web.to_string()], &[]);
    assert!(!findings.contains("marker"), "{findings}");
    assert_has(findings, "blocker (PriorityClass): Deployment shop/web: the cause is withheld");
}

#[test]
fn no_node_fits_by_its_labels_its_taints_or_its_size() {
    let node = "{apiVersion: v1, kind: Node, metadata: {name: one, labels: {arch: arm64}},
        spec: {taints: [{key: spot, effect: NoSchedule}]}, status: {allocatable: {cpu: '2', memory: 4Gi}}}";
    let tolerant = "tolerations: [{key: spot, operator: Exists}]";
    let on_the_node = |pod: &str, container: &str| found(&[&web(1, pod, container)], &[node]);
    assert_eq!(
        on_the_node(&format!("nodeSelector: {{arch: arm64}}, {tolerant}"), "resources: {requests: {cpu: 2}}"),
        ""
    );
    assert_has(
        on_the_node("nodeSelector: {arch: amd64}", ""),
        "warning (Nodes): Deployment shop/web: no node of green matches",
    );
    assert_has(on_the_node("", ""), "does not tolerate, such as spot");
    assert_has(on_the_node(tolerant, "resources: {limits: {memory: 6Gi}}"), "has 6Gi of memory for one pod");
    assert_has(on_the_node(tolerant, "resources: {limits: {nvidia.com/gpu: 1}}"), "has 1 of nvidia.com/gpu");
}
