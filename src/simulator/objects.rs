//! The small world that histories happen in: three clusters, one namespace and a dozen objects.

use serde_json::{Value, json};

use crate::{
    object::{Cluster, GroupKind, Json, Key, ObjectId, borrowed::Stamp, marks},
    world::Place,
};

pub const CLUSTERS: [&str; 3] = ["blue", "green", "red"];
pub const NAMESPACE: &str = "shop";
/// The state namespace on the hub.
pub const STATE: &str = "state";

/// What a plan may declare in every history.
pub const BASIC: [&str; 5] = ["web", "api", "settings", "report", "data"];
/// The Secret that `web` mounts. No plan declares it, but one may copy it as a dependency.
pub const MOUNTED: &str = "key";
/// A custom resource, and the Deployment that is its operator.
pub const WIDGET: &str = "widget";
pub const OPERATOR: &str = "operator";
/// StatefulSets. The second keeps its data in a volume.
pub const DATABASE: &str = "db";
pub const STORE: &str = "store";
/// A Deployment, and the volume claim that it mounts.
pub const UPLOADS: &str = "uploads";
pub const DISK: &str = "disk";
/// What belongs to a history's owners: a Secret that no plan declares, and a ConfigMap that a plan may.
pub const OWNED_SECRET: &str = "token";
pub const OWNED_CONFIG_MAP: &str = "notes";
pub const OWNED: [&str; 2] = [OWNED_SECRET, OWNED_CONFIG_MAP];
/// An HTTPRoute that no plan declares, with a backend for blue and one for green, and the cluster that it is on.
pub const ROUTE: &str = "route";
pub const EDGE: &str = "red";
/// A Service that each side has, and the annotation with the weight of its DNS record.
pub const DOOR: &str = "door";
pub const DNS_WEIGHT: &str = "weight";
/// A ConfigMap whose name is too long for Karmada's way of naming a Work. No random history has it.
pub const LONG_NAMED: &str = match str::from_utf8(&[b'a'; 253]) {
    Ok(name) => name,
    Err(_) => unreachable!(),
};

/// The version of a workload whose pods never start, or of a widget that its operator rejects.
pub const BROKEN: &str = "broken";

/// Every object, with the Namespace first.
pub fn names() -> impl Iterator<Item = &'static str> {
    [NAMESPACE, MOUNTED]
        .into_iter()
        .chain(BASIC)
        .chain([OPERATOR, WIDGET, DATABASE, STORE, UPLOADS, DISK])
        .chain([ROUTE, DOOR])
        .chain(OWNED)
}

pub fn api_version_and_kind(name: &str) -> (&'static str, &'static str) {
    match name {
        "web" | "api" | OPERATOR | UPLOADS => ("apps/v1", "Deployment"),
        DATABASE | STORE => ("apps/v1", "StatefulSet"),
        "report" => ("batch/v1", "CronJob"),
        "settings" | OWNED_CONFIG_MAP | LONG_NAMED => ("v1", "ConfigMap"),
        MOUNTED | OWNED_SECRET => ("v1", "Secret"),
        "data" | DISK => ("v1", "PersistentVolumeClaim"),
        ROUTE => ("gateway.networking.k8s.io/v1", "HTTPRoute"),
        DOOR => ("v1", "Service"),
        WIDGET => ("example.com/v1", "Widget"),
        _ => ("v1", "Namespace"),
    }
}

pub fn object(name: &str, version: &str) -> Value {
    let (api_version, kind) = api_version_and_kind(name);
    let pod = json!({"spec": {"containers": [{"name": "app", "image": format!("app:{version}")}]}});
    let mut object = match kind {
        "Deployment" | "StatefulSet" => json!({"spec": {"replicas": 2, "template": pod}}),
        "CronJob" => json!({"spec": {"jobTemplate": {"spec": {"template": pod}}}}),
        "ConfigMap" => json!({"data": {"version": version}}),
        "Secret" => json!({"data": {"version": if version == "1" { "MQ==" } else { "Mg==" }}}),
        "PersistentVolumeClaim" => json!({"spec": {}}),
        "Service" => json!({"spec": {"ports": [{"port": 80}]}}),
        "HTTPRoute" => {
            let backends = json!([{"name": "blue", "weight": 3}, {"name": "green", "weight": 0}]);
            json!({"spec": {"parentRefs": [{"name": "gateway"}], "rules": [{"backendRefs": backends}]}})
        }
        "Widget" => json!({"spec": {"version": version}}),
        _ => return json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}),
    };
    if name == "web" {
        object.set("/spec/template/spec/volumes", json!([{"secret": {"secretName": MOUNTED, "optional": true}}]));
    }
    if name == UPLOADS {
        object.set("/spec/template/spec/volumes", json!([{"persistentVolumeClaim": {"claimName": DISK}}]));
    }
    if name == STORE {
        object.set("/spec/volumeClaimTemplates", json!([{"metadata": {"name": "files"}, "spec": {}}]));
    }
    object.set("/apiVersion", api_version);
    object.set("/kind", kind);
    object.set("/metadata", json!({"name": name, "namespace": NAMESPACE}));
    if name == DOOR {
        object.set_annotation(DNS_WEIGHT, "200");
    }
    object
}

pub fn id(name: &str) -> ObjectId {
    let (api_version, kind) = api_version_and_kind(name);
    let namespace = if kind == "Namespace" { "" } else { NAMESPACE };
    ObjectId::new(GroupKind::from_api_version(api_version, kind), namespace, name)
}

pub fn key(cluster: &str, name: &str) -> Key {
    id(name).on(&Cluster::from(cluster))
}

pub fn every_key() -> impl Iterator<Item = Key> {
    CLUSTERS.into_iter().flat_map(|cluster| names().map(move |name| key(cluster, name)))
}

/// A cluster, or `hub`.
pub fn place(name: &str) -> Place {
    if name == "hub" { Place::Hub } else { Place::Member(name.into()) }
}

/// Whether it is to have pods.
pub fn runs(workload: &Value) -> bool {
    workload.int("/spec/replicas") > Some(0)
}

/// Whether some of its pods answer. Only the simulator reads or writes this field of the status.
pub fn serves(workload: &Value) -> bool {
    runs(workload) && workload.flag("/status/serving")
}

/// Of a pod, or of a workload's template.
pub fn has_broken_image(pod: &Value) -> bool {
    pod.text("/spec/containers/0/image").strip_prefix("app:") == Some(BROKEN)
}

pub fn is_terminating(object: &Value) -> bool {
    object.has("/metadata/deletionTimestamp")
}

/// Whether it is gone, or on its way.
pub fn is_deleted(object: &Value) -> bool {
    object.is_null() || is_terminating(object)
}

pub fn owner_reference(owner: &Value) -> Value {
    json!({
        "apiVersion": owner.at("/apiVersion"),
        "kind": owner.at("/kind"),
        "name": owner.at("/metadata/name"),
        "uid": owner.at("/metadata/uid"),
    })
}

pub fn owner_names(object: &Value) -> Vec<&str> {
    let mut names = Vec::from_iter(object.items("/metadata/ownerReferences").iter().map(|owner| owner.text("/name")));
    names.sort_unstable();
    names
}

/// Whether a Work's content is on it.
pub fn is_marked(object: &Value) -> bool {
    object.label(marks::INSTALLATION).is_some()
}

pub fn is_marked_or_stamped(object: &Value) -> bool {
    is_marked(object) || Stamp::of(object).is_some()
}
