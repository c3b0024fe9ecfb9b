//! Turns an object into the form that a job needs: a baseline, a Work's manifest, a copy for another cluster, or an
//! update that keeps what the member owns.

use serde_json::{Map, Value};

use super::{
    fields::{drop_placement, keep},
    platform,
    stop::Stop,
    table::Kind,
};
use crate::object::{
    GroupKind, Json,
    json::{ANNOTATIONS, LABELS},
    marks,
};

fn kind(object: &Value) -> Kind {
    Kind::of(&GroupKind::of(object))
}

/// The object as someone wrote it: no status, and no metadata that the API server sets.
pub fn without_server_fields(mut object: Value) -> Value {
    const FIELDS: [&str; 8] = [
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "generation",
        "managedFields",
        "resourceVersion",
        "selfLink",
        "uid",
    ];
    object.unset("/status");
    if let Some(metadata) = object.at_mut("/metadata").and_then(Value::as_object_mut) {
        metadata.retain(|field, _| !FIELDS.contains(&field.as_str()));
    }
    object
}

/// Drops what only makes sense on the cluster that the object was read from.
pub fn clean(object: Value) -> Value {
    let mut object = without_server_fields(object);
    object.unset("/metadata/ownerReferences");
    object.unset("/metadata/finalizers");
    (kind(&object).generated)(&mut object);
    object.unset_if_empty(LABELS);
    object.unset_if_empty(ANNOTATIONS);
    object
}

/// A manifest as a Work holds it. This drops at least what Karmada's webhook does, so a Work reads back as written.
pub fn prune(object: Value) -> Value {
    let mut object = clean(object);
    marks::strip(&mut object);
    if kind(&object).stop == Some(Stop::Suspend) {
        // A Job that deleted itself would be created again, for ever.
        object.unset("/spec/ttlSecondsAfterFinished");
    }
    object
}

/// The object without the addresses and bindings that a cluster would give it.
pub fn unallocated(mut object: Value) -> Value {
    let kind = kind(&object);
    (kind.generated)(&mut object);
    (kind.allocated)(&mut object);
    object
}

/// Removes what would keep a Pod that was deleted from being created and scheduled anew. Other kinds are left alone.
pub fn unplaced(object: &mut Value) {
    if GroupKind::of(object).is("", "Pod") {
        drop_placement(object);
        // `kubectl debug` adds these to a running pod. The API server refuses a new one that has any.
        object.unset("/spec/ephemeralContainers");
    }
}

/// A live object as a manifest for another cluster.
pub fn portable(object: Value) -> Value {
    const TRACKING: [&str; 12] = [
        marks::LAST_APPLIED,
        "app.kubernetes.io/managed-by",
        "argocd.argoproj.io/",
        "config.k8s.io/owning-inventory",
        "helm.sh/",
        "meta.helm.sh/",
        "toolkit.fluxcd.io/",
        "objectset.rio.cattle.io/",
        "kapp.k14s.io/",
        "karmada.io/",
        "velero.io/",
        "applyset.kubernetes.io/",
    ];
    let mut object = unallocated(prune(object));
    platform::drop_marks(&mut object);
    for map in [LABELS, ANNOTATIONS] {
        if let Some(keys) = object.at_mut(map).and_then(Value::as_object_mut) {
            keys.retain(|key, _| !TRACKING.iter().any(|mark| key.contains(mark)));
        }
        object.unset_if_empty(map);
    }
    object
}

/// The replacement for `live` that makes it `desired`, and keeps what the member owns. It is guarded by
/// the UID and resource version of `live`.
pub fn merge(mut desired: Value, live: &Value) -> Value {
    // Labels and annotations that the last manifest set are ours to remove. All others are the member's.
    for (map, record) in [(LABELS, marks::MANAGED_LABELS), (ANNOTATIONS, marks::MANAGED_ANNOTATIONS)] {
        let ours: Vec<&str> = live.annotation(record).unwrap_or_default().split(',').collect();
        let theirs = live.fields(map).filter(|(key, _)| !ours.contains(&key.as_str()));
        let all: Map<_, _> = theirs.chain(desired.fields(map)).map(|(k, v)| (k.clone(), v.clone())).collect();
        desired.set(map, all);
        desired.unset_if_empty(map);
    }
    // Without a status subresource, a replacement that has no status would erase it.
    let fields =
        ["/metadata/uid", "/metadata/resourceVersion", "/metadata/finalizers", "/metadata/ownerReferences", "/status"];
    keep(&mut desired, live, &fields);
    if desired.label(marks::RETAIN_REPLICAS) == Some("true") {
        keep(&mut desired, live, &["/spec/replicas"]);
    }
    (kind(&desired).owned)(&mut desired, live);
    desired
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(api_version: &str, kind: &str, mut body: Value) -> Value {
        body.set("/apiVersion", api_version);
        body.set("/kind", kind);
        body.set("/metadata/name", "web");
        body
    }

    #[test]
    fn a_copied_service_loses_its_addresses_unless_it_is_headless() {
        let service = |spec| object("v1", "Service", json!({"spec": spec}));
        let live = service(
            json!({"clusterIP": "10.0.0.1", "clusterIPs": ["10.0.0.1"], "ports": [{"port": 80, "nodePort": 30001}]}),
        );
        assert_eq!(portable(live), service(json!({"ports": [{"port": 80}]})));
        let headless = service(json!({"clusterIP": "None", "clusterIPs": ["None"]}));
        assert_eq!(portable(headless), service(json!({"clusterIP": "None"})));
    }

    #[test]
    fn copies_lose_generated_selectors_bindings_tokens_and_tracking_marks() {
        let labels = json!({"app": "web", "batch.kubernetes.io/controller-uid": "1", "job-name": "web"});
        let job = json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}});
        let kept = json!({"spec": {"template": {"metadata": {"labels": {"app": "web"}}}}});
        assert_eq!(portable(object("batch/v1", "Job", job)), object("batch/v1", "Job", kept));

        let notes = json!({"pv.kubernetes.io/bind-completed": "yes", "meta.helm.sh/release-name": "shop"});
        let claim = json!({"metadata": {"annotations": notes, "finalizers": ["f"]}, "spec": {"volumeName": "pv-1"}});
        let kind = "PersistentVolumeClaim";
        assert_eq!(portable(object("v1", kind, claim)), object("v1", kind, json!({"spec": {}})));

        let account = |secrets| object("v1", "ServiceAccount", json!({"secrets": secrets}));
        assert_eq!(
            portable(account(json!([{"name": "web-token-x"}, {"name": "mine"}]))),
            account(json!([{"name": "mine"}]))
        );
    }

    #[test]
    fn a_restored_pod_is_scheduled_anew() {
        let token = json!([{"name": "kube-api-access-x7k2p"}]);
        let containers = json!([{"name": "app", "volumeMounts": token}]);
        let spec = json!({"nodeName": "a", "volumes": token, "containers": containers, "ephemeralContainers": [{}]});
        let mut pod = object("v1", "Pod", json!({"spec": spec}));
        let mut custom = object("example.com/v1", "Pod", json!({"spec": spec}));
        unplaced(&mut pod);
        unplaced(&mut custom);
        assert_eq!(pod["spec"], json!({"containers": [{"name": "app"}]}));
        assert_eq!(custom["spec"], spec);
    }

    #[test]
    fn an_update_removes_our_old_labels_and_keeps_the_members() {
        let metadata = json!({"labels": {"old": "1", "theirs": "1"}, "annotations": {marks::MANAGED_LABELS: "old"}});
        let live = object("v1", "ConfigMap", json!({"metadata": metadata, "data": {"gone": "1"}}));
        let merged = merge(object("v1", "ConfigMap", json!({"metadata": {"labels": {"new": "1"}}})), &live);
        assert_eq!(merged["metadata"]["labels"], json!({"new": "1", "theirs": "1"}));
        assert!(!merged.has("/data"));
    }

    #[test]
    fn an_update_keeps_a_bound_volume_and_an_injected_certificate() {
        let claim = |spec| object("v1", "PersistentVolumeClaim", json!({"spec": spec}));
        let live = claim(json!({"volumeName": "pv-1", "storageClassName": "default"}));
        assert_eq!(merge(claim(json!({})), &live), live);

        let hooks = |hook| {
            object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", json!({"webhooks": [hook]}))
        };
        let live = hooks(json!({"name": "a", "clientConfig": {"caBundle": "Q0E="}}));
        assert_eq!(merge(hooks(json!({"name": "a"})), &live), live);
    }
}
