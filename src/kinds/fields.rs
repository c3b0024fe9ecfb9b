//! The fields that belong to a cluster and not to a manifest: dropping them, and keeping them through an update.
//!
//! The table in `table.rs` says which of these functions apply to which kind.

use serde_json::Value;

use crate::object::{
    Json,
    json::{ANNOTATIONS, LABELS, items_mut},
    marks,
};

/// Copies these fields from `live` to `desired`, where `live` has them.
pub fn keep(desired: &mut Value, live: &Value, fields: &[&str]) {
    for field in fields.iter().filter(|field| live.has(field)) {
        desired.set(field, live.at(field).clone());
    }
}

/// Makes these fields of `desired` as they are in `live`, even if that lacks them.
pub fn carry_over(desired: &mut Value, live: &Value, fields: &[String]) {
    for field in fields {
        // Setting a field of an item that `desired` does not have would turn its list into a map.
        let item = field.match_indices('/').map(|(end, _)| &field[..end]).rfind(|parent| live.at(parent).is_array());
        let lacks_the_item = item.is_some_and(|list| {
            let index = field[list.len() + 1..].split('/').next().unwrap_or_default();
            !desired.has(&format!("{list}/{index}"))
        });
        if !live.has(field) {
            desired.unset(field);
        } else if !lacks_the_item {
            desired.set(field, live.at(field).clone());
        }
    }
}

fn keep_unless_declared(desired: &mut Value, live: &Value, fields: &[&str]) {
    let undeclared: Vec<&str> = fields.iter().copied().filter(|field| !desired.has(field)).collect();
    keep(desired, live, &undeclared);
}

fn named<'a>(list: &'a [Value], like: &Value) -> &'a Value {
    list.iter().find(|item| item.at("/name") == like.at("/name")).unwrap_or(&Value::Null)
}

pub fn drop_namespace_defaults(object: &mut Value) {
    object.unset("/spec");
    object.unset_keys(LABELS, &["kubernetes.io/metadata.name"]);
}

pub fn drop_revision(object: &mut Value) {
    let notes = [
        "deployment.kubernetes.io/revision",
        "deployment.kubernetes.io/revision-history",
        "deprecated.daemonset.template.generation",
    ];
    object.unset_keys(ANNOTATIONS, &notes);
}

/// `autoscaling/v1` shows the newer status as annotations.
pub fn drop_autoscaler_status(object: &mut Value) {
    let notes = ["autoscaling.alpha.kubernetes.io/conditions", "autoscaling.alpha.kubernetes.io/current-metrics"];
    object.unset_keys(ANNOTATIONS, &notes);
}

pub fn drop_binding_notes(object: &mut Value) {
    let notes = [
        "pv.kubernetes.io/bind-completed",
        "pv.kubernetes.io/bound-by-controller",
        "volume.beta.kubernetes.io/storage-provisioner",
        "volume.kubernetes.io/selected-node",
        "volume.kubernetes.io/storage-provisioner",
        "volume.kubernetes.io/storage-resizer",
    ];
    object.unset_keys(ANNOTATIONS, &notes);
}

pub fn drop_volume_name(object: &mut Value) {
    object.unset("/spec/volumeName");
}

pub fn keep_binding(desired: &mut Value, live: &Value) {
    keep(desired, live, &["/spec/volumeName"]);
    inherit_class(desired, live);
}

/// A claim that names no storage class gets the member's default, which cannot change afterwards.
pub fn inherit_class(desired: &mut Value, live: &Value) {
    keep_unless_declared(desired, live, &["/spec/storageClassName"]);
}

pub fn keep_claim_ref(desired: &mut Value, live: &Value) {
    keep(desired, live, &["/spec/claimRef"]);
}

pub fn is_token(secret: &Value) -> bool {
    secret.text("/type") == "kubernetes.io/service-account-token"
}

pub fn drop_token(object: &mut Value) {
    if is_token(object) {
        object.unset("/data");
        object.unset_keys(ANNOTATIONS, &["kubernetes.io/service-account.uid"]);
    }
}

pub fn keep_token(desired: &mut Value, live: &Value) {
    if is_token(desired) {
        keep(desired, live, &["/data"]);
    }
}

pub fn drop_token_references(object: &mut Value) {
    let prefix = format!("{}-token-", object.text("/metadata/name"));
    if let Some(secrets) = object.get_mut("secrets").and_then(Value::as_array_mut) {
        secrets.retain(|secret| !secret.text("/name").starts_with(&prefix));
    }
    object.unset_if_empty("/secrets");
}

/// Whether an item in an account's list names the Secret that OpenShift has made for its own registry.
pub fn is_generated_pull_secret(reference: &Value, account: &str) -> bool {
    reference.text("/name").strip_prefix(account).is_some_and(|rest| rest.starts_with("-dockercfg-"))
}

/// Controllers add tokens and pull secrets under the account's own name. Those stay.
pub fn keep_account_secrets(desired: &mut Value, live: &Value) {
    let name = live.text("/metadata/name");
    let prefixes = [format!("{name}-token-"), format!("{name}-dockercfg-")];
    for field in ["/secrets", "/imagePullSecrets"] {
        let mut secrets = desired.items(field).to_vec();
        for secret in live.items(field) {
            if prefixes.iter().any(|prefix| secret.text("/name").starts_with(prefix)) && !secrets.contains(secret) {
                secrets.push(secret.clone());
            }
        }
        desired.set(field, secrets);
        desired.unset_if_empty(field);
    }
}

pub fn drop_cluster_ips(object: &mut Value) {
    if object.text("/spec/clusterIP") != "None" {
        object.unset("/spec/clusterIP");
        object.unset("/spec/clusterIPs");
    }
}

pub fn drop_node_ports(object: &mut Value) {
    for field in ["/spec/healthCheckNodePort", "/spec/clusterIPs", "/spec/ipFamilies"] {
        object.unset(field);
    }
    for port in items_mut(object, "/spec/ports") {
        port.unset("/nodePort");
    }
}

/// The API server itself keeps node ports that a replacement leaves out.
pub fn keep_addresses(desired: &mut Value, live: &Value) {
    if desired.text("/spec/type") != "ExternalName" && !desired.has("/spec/clusterIP") {
        keep(desired, live, &["/spec/clusterIP", "/spec/clusterIPs"]);
    }
}

pub fn keep_aggregated_rules(desired: &mut Value, live: &Value) {
    if desired.has("/aggregationRule") {
        keep(desired, live, &["/rules"]);
    }
}

/// Certificates that an injector such as cert-manager's fills in.
pub fn keep_ca_bundles(desired: &mut Value, live: &Value) {
    for parent in ["/spec", "/spec/conversion/webhook/clientConfig"] {
        if desired.has(parent) {
            keep_unless_declared(desired, live, &[&format!("{parent}/caBundle")]);
        }
    }
    for webhook in items_mut(desired, "/webhooks") {
        let theirs = named(live.items("/webhooks"), webhook);
        keep_unless_declared(webhook, theirs, &["/clientConfig/caBundle"]);
    }
}

const JOB_LABELS: [&str; 4] =
    ["controller-uid", "batch.kubernetes.io/controller-uid", "job-name", "batch.kubernetes.io/job-name"];

pub fn drop_job_selector(object: &mut Value) {
    if !object.flag("/spec/manualSelector") {
        object.unset("/spec/selector");
        object.unset_keys("/spec/template/metadata/labels", &JOB_LABELS);
        object.unset_keys(LABELS, &JOB_LABELS);
    }
}

pub fn keep_job_selector(desired: &mut Value, live: &Value) {
    keep(desired, live, &["/spec/selector", "/spec/template/metadata/labels"]);
}

pub fn drop_eviction_mark(object: &mut Value) {
    object.unset_keys(ANNOTATIONS, &[marks::SOFT_EVICTION]);
}

fn is_token_volume(volume: &Value) -> bool {
    volume.text("/name").starts_with("kube-api-access-")
}

pub fn drop_placement(object: &mut Value) {
    fn drop_tokens(parent: &mut Value, list: &str) {
        if let Some(items) = parent.pointer_mut(list).and_then(Value::as_array_mut) {
            items.retain(|item| !is_token_volume(item));
        }
        parent.unset_if_empty(list);
    }
    object.unset("/spec/nodeName");
    drop_tokens(object, "/spec/volumes");
    for containers in ["/spec/containers", "/spec/initContainers"] {
        items_mut(object, containers).for_each(|container| drop_tokens(container, "/volumeMounts"));
    }
}

/// What the scheduler and admission add to a Pod, none of which may change afterwards.
pub fn keep_placement(desired: &mut Value, live: &Value) {
    keep(desired, live, &["/spec/volumes", "/spec/tolerations"]);
    let defaulted: Vec<String> = live.fields("/spec").map(|(field, _)| format!("/spec/{field}")).collect();
    keep_unless_declared(desired, live, &defaulted.iter().map(String::as_str).collect::<Vec<_>>());
    for list in ["/spec/containers", "/spec/initContainers"] {
        for container in items_mut(desired, list) {
            let theirs = named(live.items(list), container);
            keep(container, theirs, &["/volumeMounts"]);
        }
    }
}
