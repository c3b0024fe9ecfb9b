//! Where an object is: on which API server, and under which name.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    kinds::neighbour::Neighbour,
    object::{Cluster, GroupKind, Json, Key, ObjectId},
    world::Place,
};

/// One object on one API server, or every object of a kind if the id has no name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub place: Place,
    pub api_version: Arc<str>,
    pub id: ObjectId,
}

impl Address {
    pub fn member(key: &Key, api_version: &str) -> Self {
        Self { place: Place::Member(key.cluster.clone()), api_version: api_version.into(), id: key.id.clone() }
    }

    /// All the objects of a kind on a member, in every namespace.
    pub fn every(cluster: &Cluster, kind: Neighbour) -> Self {
        Self::member(&ObjectId::every(kind.kind(), "").on(cluster), kind.api_version)
    }

    pub fn hub(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let id = ObjectId::new(GroupKind::from_api_version(api_version, kind), namespace, name);
        Self { place: Place::Hub, api_version: api_version.into(), id }
    }

    pub fn of(place: &Place, object: &Value) -> Self {
        Self { place: place.clone(), api_version: object.text("/apiVersion").into(), id: ObjectId::of(object) }
    }
}
