//! The Services that an API server itself calls. While one has no pods, requests to that server fail.

use serde_json::Value;

use super::table::Kind;
use crate::object::{GroupKind, Json, ObjectId};

/// The kinds that can name such a Service, each with its API version.
pub const CALLERS: [(&str, &str); 4] = [
    ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
    ("apiregistration.k8s.io/v1", "APIService"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
];

/// The Services without which `object` makes requests fail.
pub fn backends(object: &Value) -> Vec<ObjectId> {
    let fails_closed = |webhook: &&Value| webhook.text("/failurePolicy") != "Ignore";
    let services: Vec<&Value> = match object.text("/kind") {
        "APIService" => vec![object.at("/spec/service")],
        "CustomResourceDefinition" => vec![object.at("/spec/conversion/webhook/clientConfig/service")],
        _ => {
            object.items("/webhooks").iter().filter(fails_closed).map(|hook| hook.at("/clientConfig/service")).collect()
        }
    };
    let id = |service: &Value| {
        ObjectId::new(GroupKind::new("", "Service"), service.text("/namespace"), service.text("/name"))
    };
    services.into_iter().filter(|service| service.has("/name")).map(id).collect()
}

/// Whether `service` sends its traffic to the pods of `workload`, which is in its namespace.
pub fn selects(service: &Value, workload: &Value) -> bool {
    let Some(template) = Kind::of(&GroupKind::of(workload)).pod.and_then(|pod| pod.strip_suffix("/spec")) else {
        return false;
    };
    let labels = workload.at(template).at("/metadata/labels");
    let mut selector = service.fields("/spec/selector").peekable();
    selector.peek().is_some() && selector.all(|(key, value)| labels.get(key) == Some(value))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_fails_closed_needs_its_service() {
        let service = |name: &str| json!({"service": {"namespace": "system", "name": name}});
        let webhooks = json!([
            {"clientConfig": service("by-default")},
            {"clientConfig": service("open"), "failurePolicy": "Ignore"},
            {"clientConfig": {"url": "https://elsewhere.example"}},
        ]);
        let callers = [
            json!({"kind": "ValidatingWebhookConfiguration", "webhooks": webhooks}),
            json!({"kind": "APIService", "spec": service("metrics")}),
            json!({"kind": "APIService", "spec": {}}),
            json!({"kind": "CustomResourceDefinition", "spec": {"conversion": {"webhook": {"clientConfig": service("convert")}}}}),
        ];
        let names: Vec<String> = callers.iter().flat_map(backends).map(|id| id.name.to_string()).collect();
        assert_eq!(names, ["by-default", "metrics", "convert"]);
    }

    #[test]
    fn a_service_selects_by_all_of_its_labels_and_never_by_none() {
        let template = json!({"metadata": {"labels": {"app": "hook", "tier": "back"}}});
        let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": template}});
        let by = |selector: Value| selects(&json!({"spec": {"selector": selector}}), &workload);
        assert!(by(json!({"app": "hook"})));
        assert!(!by(json!({"app": "hook", "tier": "front"})) && !by(json!({})));
    }
}
