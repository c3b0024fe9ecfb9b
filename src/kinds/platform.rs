//! What a cloud or a distribution puts on its clusters. The next cluster has its own, so none of it is promoted.

use serde_json::Value;

use super::fields::is_generated_pull_secret;
use crate::object::{
    Json, ObjectId,
    json::{ANNOTATIONS, LABELS},
};

const NAMESPACE_PREFIXES: [&str; 8] = ["kube-", "openshift-", "gke-", "gmp-", "amazon-", "aks-", "karmada-", "cattle-"];
const NAMESPACES: [&str; 6] =
    ["openshift", "calico-system", "calico-apiserver", "tigera-operator", "local-path-storage", "app-routing-system"];
/// People install these themselves, though their names begin as a cluster's own do.
const LOOKALIKES: [&str; 4] = ["kube-prometheus", "kube-state-metrics", "kube-green", "kube-ops"];

/// Labels by which a platform knows its add-ons.
const ADD_ON_LABELS: [&str; 4] = [
    "addonmanager.kubernetes.io/mode",
    "kubernetes.io/bootstrapping",
    "eks.amazonaws.com/component",
    "kubernetes.azure.com/managedby",
];

/// The starts of the labels and annotations that a platform's controllers write on people's objects.
const MARKS: [&str; 16] = [
    "cloud.google.com/neg-status",
    "ingress.kubernetes.io/backends",
    "ingress.kubernetes.io/forwarding-rule",
    "ingress.kubernetes.io/https-",
    "ingress.kubernetes.io/ssl-cert",
    "ingress.kubernetes.io/static-ip",
    "ingress.kubernetes.io/target-proxy",
    "ingress.kubernetes.io/url-map",
    "openshift.io/sa.scc.",
    "openshift.io/internal-registry-pull-secret-ref",
    "service.alpha.openshift.io/serving-cert-signed-by",
    "service.beta.openshift.io/serving-cert-signed-by",
    "field.cattle.io/publicEndpoints",
    "field.cattle.io/projectId",
    "lifecycle.cattle.io/",
    "cattle.io/status",
];

pub fn has_the_namespace(name: &str) -> bool {
    let starts_as = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    NAMESPACES.contains(&name) || (starts_as(&NAMESPACE_PREFIXES) && !starts_as(&LOOKALIKES))
}

pub fn has_made(object: &Value) -> bool {
    let id = ObjectId::of(object);
    let is_the_api_server = (&*id.namespace, &*id.name) == ("default", "kubernetes")
        && matches!(&*id.kind.kind, "Service" | "Endpoints" | "EndpointSlice");
    let is_built_in = id.namespace.is_empty() && !id.is_namespace() && id.name.starts_with("system:");
    let is_a_lock = object.annotation("control-plane.alpha.kubernetes.io/leader").is_some();
    is_the_api_server || is_built_in || is_a_lock || ADD_ON_LABELS.iter().any(|label| object.label(label).is_some())
}

pub(super) fn drop_marks(object: &mut Value) {
    for map in [LABELS, ANNOTATIONS] {
        if let Some(keys) = object.at_mut(map).and_then(Value::as_object_mut) {
            keys.retain(|key, _| !MARKS.iter().any(|mark| key.starts_with(mark)));
        }
    }
    if object.text("/kind") == "ServiceAccount" {
        let account = object.text("/metadata/name").to_owned();
        for list in ["/secrets", "/imagePullSecrets"] {
            if let Some(secrets) = object.at_mut(list).and_then(Value::as_array_mut) {
                secrets.retain(|secret| !is_generated_pull_secret(secret, &account));
                object.unset_if_empty(list);
            }
        }
    }
}
