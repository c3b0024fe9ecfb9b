//! The Services that an object's settings name, by the DNS names that a cluster gives them.
//!
//! Only text that is in plain sight is searched: a pod's env and arguments, a ConfigMap's values, and the name behind
//! an ExternalName Service. A Secret never is.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::{neighbour::SERVICE, table::Kind};
use crate::object::{Json, ObjectId, is_dns_label, marks};

/// The Services of one cluster. A name such as `db.data` is taken for a Service only if there is such a Service.
#[derive(Default)]
pub struct Services(HashMap<String, HashSet<String>>);

impl FromIterator<ObjectId> for Services {
    fn from_iter<T: IntoIterator<Item = ObjectId>>(services: T) -> Self {
        let mut by_namespace: HashMap<String, HashSet<String>> = HashMap::new();
        for service in services {
            by_namespace.entry(service.namespace.to_string()).or_default().insert(service.name.to_string());
        }
        Self(by_namespace)
    }
}

impl Services {
    /// Nothing is taken from an object that holds a secret, since the answer is shown.
    pub fn called_by(&self, object: &Value) -> BTreeSet<ObjectId> {
        if marks::holds_a_secret(object) {
            return BTreeSet::new();
        }
        let home = object.text("/metadata/namespace");
        let mut called = BTreeSet::new();
        for text in settings(object) {
            let mut start = 0;
            for word in text.split(|c: char| !c.is_ascii_alphanumeric() && !"-._".contains(c)) {
                let (before, rest) = text.split_at(start);
                let after = &rest[word.len()..];
                called.extend(self.named(before, word.trim_end_matches('.'), after, home));
                start += word.len() + after.chars().next().map_or(0, char::len_utf8);
            }
        }
        called
    }

    /// The Service that `host` stands for. `before` and `after` are the text around it.
    fn named(&self, before: &str, host: &str, after: &str, home: &str) -> Option<ObjectId> {
        let has = |name: &str, namespace: &str| self.0.get(namespace).is_some_and(|names| names.contains(name));
        let has_a_port = after.strip_prefix(':').is_some_and(|port| port.starts_with(|c: char| c.is_ascii_digit()));
        let is_in_an_address = has_a_port || before.ends_with("//") || before.ends_with('@');
        let is_a_key = after.trim_start_matches(' ').starts_with('=') || after.starts_with(": ");
        let labels: Vec<&str> = host.split('.').collect();
        let (name, namespace) = match (labels.iter().position(|label| *label == "svc"), &labels[..]) {
            // `clusterset.local` spans clusters.
            (Some(svc @ 2..), _) if !labels.contains(&"clusterset") => (labels[svc - 2], labels[svc - 1]),
            (_, &[name]) if is_in_an_address && has(name, home) => (name, home),
            (_, &[name, namespace]) if !is_a_key && has(name, namespace) => (name, namespace),
            (_, &[pod, name, namespace]) if pod.ends_with(|c: char| c.is_ascii_digit()) && has(name, namespace) => {
                (name, namespace)
            }
            _ => return None,
        };
        (is_dns_label(name) && is_dns_label(namespace)).then(|| ObjectId::new(SERVICE.kind(), namespace, name))
    }
}

fn settings(object: &Value) -> Vec<&str> {
    let kind = ObjectId::of(object).kind;
    if kind.is("", "ConfigMap") {
        return object.fields("/data").filter_map(|(_, value)| value.as_str()).collect();
    }
    if kind == SERVICE.kind() {
        return vec![object.text("/spec/externalName")];
    }
    let Some(pod) = Kind::of(&kind).pod.map(|pod| object.at(pod)) else { return Vec::new() };
    let mut texts = Vec::new();
    for container in pod.items("/containers").iter().chain(pod.items("/initContainers")) {
        texts.extend(container.items("/env").iter().map(|variable| variable.text("/value")));
        texts.extend(container.items("/command").iter().chain(container.items("/args")).filter_map(Value::as_str));
    }
    texts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn called(text: &str) -> String {
        let known = [("data", "db"), ("shop", "cache")];
        let services = Services::from_iter(known.map(|(home, name)| ObjectId::new(SERVICE.kind(), home, name)));
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop"}, "data": {"a": text}});
        services.called_by(&object).iter().map(|id| format!("{}/{}", id.namespace, id.name)).collect()
    }

    #[test]
    fn each_dns_name_of_a_service_is_a_call() {
        for text in [
            "db.data",
            "größe → db.data:5432",
            "postgres://user@db.data.svc:5432/shop",
            "--peer=db-0.db.data.svc.cluster.local.",
            "db-0.db.data",
            "a: 1\nhost: \"db.data\"",
        ] {
            assert_eq!(called(text), "data/db", "{text}");
        }
        assert_eq!(called("redis://cache"), "shop/cache");
        assert_eq!(called("gone.legacy.svc"), "legacy/gone");
    }

    #[test]
    fn other_dotted_words_are_not() {
        for text in [
            "db.data.example.com",
            "spring.db.data",
            "db.data = 5",
            "db.data: 5",
            "my_db.data",
            "mydb.data",
            "cache",
            "db.$(NAMESPACE).svc",
            "db.data.svc.clusterset.local",
            "",
        ] {
            assert_eq!(called(text), "", "{text}");
        }
    }
}
