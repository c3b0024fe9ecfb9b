//! What an object names that its cluster has to provide: classes, and Gateways.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    neighbour::{GATEWAY, GATEWAY_CLASS, INGRESS_CLASS, Neighbour, PRIORITY_CLASS, RUNTIME_CLASS, STORAGE_CLASS},
    table::Kind,
};
use crate::object::{Json, ObjectId};

pub const ALL: [Neighbour; 6] = [STORAGE_CLASS, INGRESS_CLASS, PRIORITY_CLASS, RUNTIME_CLASS, GATEWAY_CLASS, GATEWAY];

pub fn named_by(object: &Value) -> BTreeSet<ObjectId> {
    let own = ObjectId::of(object);
    let class = |kind: Neighbour, name: &str| ObjectId::new(kind.kind(), "", name);
    let mut named = BTreeSet::new();
    named.extend(claims(object).into_iter().filter_map(storage_class).map(|name| class(STORAGE_CLASS, name)));
    if let Some(pod) = Kind::of(&own.kind).pod.map(|pod| object.at(pod)) {
        named.insert(class(PRIORITY_CLASS, pod.text("/priorityClassName")));
        named.insert(class(RUNTIME_CLASS, pod.text("/runtimeClassName")));
    } else if own.kind.is("networking.k8s.io", "Ingress") {
        let name = object.at("/spec/ingressClassName").as_str().or(object.annotation("kubernetes.io/ingress.class"));
        named.insert(class(INGRESS_CLASS, name.unwrap_or_default()));
    } else if own.kind == GATEWAY.kind() {
        named.insert(class(GATEWAY_CLASS, object.text("/spec/gatewayClassName")));
    } else if own.kind.group == GATEWAY.kind().group {
        named.extend(object.items("/spec/parentRefs").iter().filter_map(|parent| gateway(parent, &own)));
    }
    named.retain(|id| !id.is_every());
    named
}

/// The specs of the volume claims that the object is, or has made for its pods.
pub fn claims(object: &Value) -> Vec<&Value> {
    let kind = ObjectId::of(object).kind;
    if kind.is("", "PersistentVolumeClaim") {
        return vec![object];
    }
    let Some(pod) = Kind::of(&kind).pod else { return Vec::new() };
    let ephemeral = object.at(pod).items("/volumes").iter().map(|volume| volume.at("/ephemeral/volumeClaimTemplate"));
    object.items("/spec/volumeClaimTemplates").iter().chain(ephemeral.filter(|claim| !claim.is_null())).collect()
}

/// None if the claim leaves it to the cluster's default. An empty name asks for no class at all.
pub fn storage_class(claim: &Value) -> Option<&str> {
    claim.annotation("volume.beta.kubernetes.io/storage-class").or(claim.at("/spec/storageClassName").as_str())
}

/// The annotations that make a class its cluster's default.
pub const DEFAULT_MARKS: [&str; 3] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
    "ingressclass.kubernetes.io/is-default-class",
];

pub fn is_the_default(class: &Value) -> bool {
    DEFAULT_MARKS.iter().any(|mark| class.annotation(mark) == Some("true"))
}

/// In a mesh, a route's parent may be a Service.
fn gateway(parent: &Value, route: &ObjectId) -> Option<ObjectId> {
    let kind = GATEWAY.kind();
    let is_unset_or = |field: &str, value: &str| parent.at(field).as_str().is_none_or(|given| given == value);
    let namespace = parent.at("/namespace").as_str().unwrap_or(&route.namespace);
    let is_a_gateway = is_unset_or("/group", &kind.group) && is_unset_or("/kind", &kind.kind);
    is_a_gateway.then(|| ObjectId::new(kind, namespace, parent.text("/name")))
}
