//! One namespace, and what is in it.

use serde_json::Value;

use crate::{
    kinds::{Kind, has_run, neighbour::VOLUME_CLAIM},
    object::GroupKind,
};

pub struct Namespace {
    pub itself: Value,
    /// Of the objects that have an owner, only workloads, claims, Services and ConfigMaps are here.
    pub objects: Vec<Value>,
}

impl Namespace {
    /// The objects that run pods, or will.
    pub fn workloads(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(|object| Kind::of(&GroupKind::of(object)).pod.is_some() && !has_run(object))
    }

    pub fn volume_claims(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(|object| GroupKind::of(object) == VOLUME_CLAIM.kind())
    }
}
