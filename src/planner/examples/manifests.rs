//! The objects and plans that the examples move. All are in the namespace `shop`.

use serde_json::{Value, json};

/// The `spec` of a plan that moves from blue to green, and stops what ran on blue.
pub const MOVE: &str = "source: {cluster: blue, retire: ScaleToZero}, targets: [{cluster: green}]";
/// The same, but it deletes what ran on blue.
pub const MOVE_AND_DELETE: &str = "source: {cluster: blue, retire: Delete}, targets: [{cluster: green}]";
/// A plan with no source.
pub const DEPLOY: &str = "targets: [{cluster: green}]";

fn in_shop(api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    body["apiVersion"] = api_version.into();
    body["kind"] = kind.into();
    body["metadata"] = json!({"name": name, "namespace": "shop"});
    body
}

pub fn namespace() -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
}

pub fn config_map(name: &str) -> Value {
    in_shop("v1", "ConfigMap", name, json!({"data": {"theme": "dark"}}))
}

pub fn deployment(name: &str) -> Value {
    let template = json!({"spec": {"containers": [{"name": "app", "image": "shop:1"}]}});
    in_shop("apps/v1", "Deployment", name, json!({"spec": {"replicas": 3, "template": template}}))
}

/// Its data stays behind, so retiring it takes `source.volumeData` or an approval.
pub fn deployment_with_a_volume(name: &str) -> Value {
    let mut deployment = deployment(name);
    deployment["spec"]["template"]["spec"]["volumes"] = json!([{"persistentVolumeClaim": {"claimName": "data"}}]);
    deployment
}

/// The one that [`deployment_with_a_volume`] mounts. It is on each cluster already, and in no plan.
pub fn volume_claim() -> Value {
    in_shop("v1", "PersistentVolumeClaim", "data", json!({"spec": {}, "status": {"phase": "Bound"}}))
}

/// It calls a Service in `shop`, and fails closed.
pub fn webhook(name: &str) -> Value {
    let service = json!({"namespace": "shop", "name": name});
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [{"name": "check.shop.example", "failurePolicy": "Fail", "clientConfig": {"service": service}}],
    })
}
