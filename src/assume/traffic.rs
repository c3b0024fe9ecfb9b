//! The routes of an assumed world. Git names only their weights, so each is taken to have those and nothing else, with
//! all the traffic on the source.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    kinds::weights::{OldWeight, WeightField, WeightStamp},
    object::{Json, Key},
    plan::Version,
    state::passage::Passage,
};

/// For each object that holds weights, those weights as they are before any move.
pub fn weights_as_found<'a>(versions: impl Iterator<Item = &'a Version>) -> BTreeMap<Key, BTreeMap<WeightField, u8>> {
    let mut routes: BTreeMap<Key, BTreeMap<WeightField, u8>> = BTreeMap::new();
    for version in versions.filter(|version| version.moves_traffic()) {
        let passage = Passage::new(version.digest, version);
        for (key, weights) in &passage.traffic.weights {
            for weight in weights {
                let share = passage.shares().get(&weight.side).copied().unwrap_or(0);
                routes.entry(key.clone()).or_default().entry(weight.field.clone()).or_insert(share);
            }
        }
    }
    routes
}

pub fn add_weights(route: &mut Value, weights: &BTreeMap<WeightField, u8>) {
    let is_istio = route.text("/kind") == "VirtualService";
    let mut backends = Vec::new();
    for (field, weight) in weights {
        match field {
            WeightField::Backend(name) if is_istio => {
                backends.push(json!({"destination": {"host": name}, "weight": weight}))
            }
            WeightField::Backend(name) => backends.push(json!({"name": name, "weight": weight})),
            WeightField::Path(pointer) => {
                route.set(pointer, 0);
                field.set(*weight, route);
            }
        }
    }
    if !backends.is_empty() {
        let spec = if is_istio {
            json!({"http": [{"route": backends}]})
        } else {
            json!({"rules": [{"backendRefs": backends}]})
        };
        route.set("/spec", spec);
    }
}

/// Moves the weights of the route at `key` as `passage` has, and adds their old values to `stamp`.
pub fn shift(route: &mut Value, key: &Key, passage: &Passage, stamp: &mut WeightStamp) {
    for weight in passage.traffic.weights.get(key).into_iter().flatten() {
        if stamp.get(&weight.field).is_none() {
            stamp.0.push(OldWeight::of(&weight.field, route));
        }
        weight.field.set(passage.shares().get(&weight.side).copied().unwrap_or(0), route);
    }
}
