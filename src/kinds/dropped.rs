//! Finds the fields of a manifest that an API server did not keep, because they are misspelt or too new for it.
//!
//! Only paths are returned. A value may be a Secret's.

use serde_json::Value;

use super::table::Kind;
use crate::object::{GroupKind, Json};

const MAX_PATHS: usize = 10;

/// The dotted paths of the fields that `declared` has and `stored` lacks, such as `spec.containers[0].imag`.
pub fn dropped_fields(declared: &Value, stored: &Value) -> Vec<String> {
    // Another version of the API has other fields, so nothing can be concluded.
    if stored.has("/apiVersion") && stored.at("/apiVersion") != declared.at("/apiVersion") {
        return Vec::new();
    }
    let kind = GroupKind::of(declared);
    // OpenShift's own kinds are served from Go types, as the built-in ones are.
    let omits_empty = !Kind::of(&kind).is_custom() || kind.group.ends_with(".openshift.io");
    let mut search = Search { ignored: ignored_paths(&kind, stored), dropped: Vec::new() };
    search.compare("", declared, stored, omits_empty);
    search.dropped
}

/// The fields that a cluster removes or rewrites although it understands them.
fn ignored_paths(kind: &GroupKind, stored: &Value) -> Vec<&'static str> {
    let mut paths = vec![
        "status",
        "metadata.creationTimestamp",
        "metadata.finalizers",
        "metadata.managedFields",
        "metadata.namespace",
        "metadata.ownerReferences",
        "metadata.selfLink",
    ];
    match (&*kind.group, &*kind.kind) {
        ("", "Secret") => paths.push("stringData"),
        // These two lists may be merged and reordered, so their items cannot be matched by index.
        ("", "Endpoints") => paths.push("subsets"),
        ("", "Pod") => paths.push("spec.tolerations"),
        ("", "Service") => paths.extend(unused_by_service(stored)),
        ("rbac.authorization.k8s.io", "ClusterRole") if stored.has("/aggregationRule") => paths.push("rules"),
        _ => {}
    }
    paths
}

/// The API server clears the fields that have no meaning for a Service of this type.
fn unused_by_service(service: &Value) -> Vec<&'static str> {
    let mut paths = Vec::new();
    if service.text("/spec/sessionAffinity") != "ClientIP" {
        paths.push("spec.sessionAffinityConfig");
    }
    if service.text("/spec/type") == "ExternalName" {
        paths.extend(["spec.internalTrafficPolicy", "spec.ipFamilies", "spec.ipFamilyPolicy"]);
    }
    if service.text("/spec/type") != "LoadBalancer" {
        paths.extend(["spec.allocateLoadBalancerNodePorts", "spec.externalTrafficPolicy", "spec.loadBalancerClass"]);
    }
    paths
}

struct Search {
    ignored: Vec<&'static str>,
    dropped: Vec<String>,
}

impl Search {
    /// `omits_empty` says that the server leaves out zeros and empty values here, though it knows their fields.
    fn compare(&mut self, path: &str, declared: &Value, stored: &Value, omits_empty: bool) {
        if declared.is_null() || self.dropped.len() == MAX_PATHS || self.ignored.contains(&path) {
            return;
        }
        match (declared, stored) {
            (_, Value::Null) if omits_empty && is_empty(declared) => {}
            (_, Value::Null) => self.dropped.push(path.to_owned()),
            (Value::Object(fields), Value::Object(_)) => {
                for (name, value) in fields {
                    let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
                    // Metadata goes through a Go type even in a custom resource.
                    self.compare(&path, value, &stored[name], omits_empty || name == "metadata");
                }
            }
            (Value::Array(declared), Value::Array(stored)) => {
                for (index, item) in declared.iter().enumerate() {
                    if let Some(kept) = counterpart(index, declared, stored) {
                        self.compare(&format!("{path}[{index}]"), item, kept, omits_empty);
                    }
                }
            }
            _ => {}
        }
    }
}

/// The stored item that stands for `declared[index]`, if that can be told. Admission may add and reorder items.
fn counterpart<'a>(index: usize, declared: &[Value], stored: &'a [Value]) -> Option<&'a Value> {
    let name = declared[index].at("/name");
    // If no stored item has a name, then `name` is itself a field that was dropped.
    if name.is_null() || !stored.iter().any(|item| item.has("/name")) {
        return if stored.len() == declared.len() { stored.get(index) } else { None };
    }
    // Names may repeat, as when one volume is mounted twice.
    let is_namesake = |item: &&Value| item.at("/name") == name;
    if declared.iter().filter(is_namesake).count() != stored.iter().filter(is_namesake).count() {
        return None;
    }
    stored.iter().filter(is_namesake).nth(declared[..index].iter().filter(is_namesake).count())
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        // A line break alone, as a placeholder for a caBundle, is base64 for nothing.
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.iter().all(is_empty),
        Value::Object(fields) => fields.values().all(is_empty),
    }
}

/// The paths in an API server's `strict decoding error: unknown field "spec.a", unknown field "spec.b"`.
pub fn unknown_fields(message: &str) -> Vec<String> {
    // What comes before the list may quote the whole object.
    let list = message.rsplit_once("strict decoding error:").map_or(message, |(_, list)| list);
    let quoted = list.split("unknown field \"").skip(1);
    quoted.filter_map(|rest| rest.split_once('"')).map(|(path, _)| path.to_owned()).collect()
}

/// Whether `stored` has every field of `declared`, with the same value. It may have further fields, and further items
/// in a list of objects.
pub fn has_all_of(stored: &Value, declared: &Value) -> bool {
    match (declared, stored) {
        (Value::Null, _) => true,
        (_, Value::Null) => is_empty(declared),
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().all(|(name, field)| has_all_of(&stored[name], field))
        }
        (Value::Array(declared), Value::Array(stored)) if declared.iter().all(Value::is_object) => {
            let mut rest = stored.iter();
            declared.iter().all(|item| rest.any(|candidate| has_all_of(candidate, item)))
        }
        _ => declared == stored,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn dropped(api_version: &str, kind: &str, mut declared: Value, mut stored: Value) -> String {
        for object in [&mut declared, &mut stored] {
            object.set("/apiVersion", api_version);
            object.set("/kind", kind);
        }
        dropped_fields(&declared, &stored).join(" ")
    }

    #[test]
    fn a_misspelt_field_is_found_among_injected_items() {
        let mounts = json!([{"name": "data", "mountPath": "/a"}, {"name": "data", "mountPath": "/b", "subPath": "b"}]);
        let declared = json!({"name": "app", "imag": "app:1", "volumeMounts": mounts, "tty": false, "env": []});
        let stored = json!([{"name": "proxy"}, {"name": "app", "volumeMounts": mounts}]);
        let pod = |containers: Value| json!({"spec": {"containers": containers}});
        assert_eq!(dropped("v1", "Pod", pod(json!([declared])), pod(stored)), "spec.containers[0].imag");
    }

    #[test]
    fn a_custom_resource_keeps_zeros_so_one_that_is_gone_was_dropped() {
        let declared = json!({"metadata": {"labels": {}}, "spec": {"a": null, "replcas": 0}, "status": {"b": 1}});
        assert_eq!(dropped("example.com/v1", "Widget", declared, json!({"metadata": {}, "spec": {}})), "spec.replcas");

        let list = |items: Value| json!({"spec": items});
        let with = |stored: Value| dropped("example.com/v1", "Widget", list(json!([{"name": "a"}])), list(stored));
        assert_eq!([with(json!([{}])), with(json!([{}, {}]))], ["spec[0].name", ""]);

        let many: Value = (0..20).map(|number| (format!("f{number}"), 1)).collect();
        assert_eq!(dropped("example.com/v1", "Widget", many, json!({})).split(' ').count(), MAX_PATHS);
    }

    #[test]
    fn what_a_cluster_rewrites_on_purpose_is_not_dropped() {
        assert_eq!(dropped("v1", "Secret", json!({"stringData": {"a": "b"}}), json!({"data": {"a": "Yg=="}})), "");

        let declared = json!({"spec": {"clusterIP": "", "sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 9}}}});
        assert_eq!(dropped("v1", "Service", declared, json!({"spec": {"sessionAffinity": "None"}})), "");

        let role = |rule: Value| json!({"aggregationRule": {}, "rules": [rule]});
        let declared = role(json!({"resources": ["pods"]}));
        let stored = role(json!({"nonResourceURLs": ["/"]}));
        assert_eq!(dropped("rbac.authorization.k8s.io/v1", "ClusterRole", declared, stored), "");
    }

    #[test]
    fn unknown_fields_are_read_from_a_refusal() {
        let message = r#"Widget in version "v1" cannot be handled as a Widget: strict decoding error: unknown field "spec.a", duplicate field "spec.c", unknown field "spec.b[0].c""#;
        assert_eq!(unknown_fields(message), ["spec.a", "spec.b[0].c"]);
        assert!(unknown_fields("the object has been modified").is_empty());
    }
}
