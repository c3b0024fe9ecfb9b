//! Traffic weights: where a route keeps them, and how to put back what it had.
//!
//! A Gateway API route and an Istio VirtualService have rules, and each rule has a list of backends with a weight each.
//! Any other kind is reached by a JSON pointer.

#[cfg(test)]
mod tests;

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::object::{
    Digest, GroupKind, Json,
    json::{ANNOTATIONS, LABELS},
    marks,
};

/// The fields of one object that hold one side's share of the traffic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WeightField {
    /// The weight of the backend with this name, in every rule that has it.
    Backend(String),
    /// A JSON pointer.
    Path(String),
}

/// What borrowed weights held before. It is their baseline in the ledger, and an annotation on the object keeps a copy
/// that outlives the hub.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WeightStamp(pub Vec<OldWeight>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OldWeight {
    pub field: WeightField,
    /// One for each place that the field had.
    values: Vec<OldValue>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct OldValue {
    pointer: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rule: Option<Digest>,
    /// Null means that it was not set.
    value: Value,
}

/// One place in an object that holds a weight.
struct Slot {
    pointer: String,
    /// A digest of its rule without the backends. It finds the rule again after others have been put before it.
    rule: Option<Digest>,
}

/// One rule of a route.
struct Rule<'a> {
    pointer: String,
    content: &'a Value,
    /// The name of its list of backends.
    list: &'static str,
}

/// The lists of rules that a kind has, each with the name of a rule's list of backends.
fn rule_lists(kind: &GroupKind) -> &'static [(&'static str, &'static str)] {
    match (&*kind.group, &*kind.kind) {
        ("gateway.networking.k8s.io", kind) if kind.ends_with("Route") => &[("/spec/rules", "backendRefs")],
        ("networking.istio.io", "VirtualService") => {
            &[("/spec/http", "route"), ("/spec/tcp", "route"), ("/spec/tls", "route")]
        }
        _ => &[],
    }
}

pub fn has_backends(kind: &GroupKind) -> bool {
    !rule_lists(kind).is_empty()
}

fn rules(route: &Value) -> Vec<Rule<'_>> {
    let mut rules = Vec::new();
    for &(pointer, list) in rule_lists(&GroupKind::of(route)) {
        for (index, content) in route.items(pointer).iter().enumerate() {
            rules.push(Rule { pointer: format!("{pointer}/{index}"), content, list });
        }
    }
    rules
}

/// Istio names a backend by its host, which may be written out in full, or by its subset.
fn is_called(backend: &Value, name: &str) -> bool {
    let host = backend.text("/destination/host");
    let service = host.split('.').next().unwrap_or_default();
    [backend.text("/name"), host, service, backend.text("/destination/subset")].contains(&name)
}

impl Rule<'_> {
    fn backends(&self) -> &[Value] {
        self.content[self.list].items("")
    }

    fn has(&self, field: &WeightField) -> bool {
        matches!(field, WeightField::Backend(name) if self.backends().iter().any(|backend| is_called(backend, name)))
    }

    /// A rule with only one backend has none, since there is nothing to divide.
    fn slots(&self, name: &str) -> Vec<Slot> {
        if self.backends().len() < 2 {
            return Vec::new();
        }
        let mut matches = self.content.clone();
        matches.unset(&format!("/{}", self.list));
        let rule = Some(Digest::of(&matches));
        let named = self.backends().iter().enumerate().filter(|(_, backend)| is_called(backend, name));
        named
            .map(|(index, _)| Slot { pointer: format!("{}/{}/{index}/weight", self.pointer, self.list), rule })
            .collect()
    }
}

fn is_a_label_or_annotation(pointer: &str) -> bool {
    pointer.rsplit_once('/').is_some_and(|(map, _)| [LABELS, ANNOTATIONS].contains(&map))
}

impl WeightField {
    fn slots(&self, object: &Value) -> Vec<Slot> {
        match self {
            Self::Backend(name) => rules(object).iter().flat_map(|rule| rule.slots(name)).collect(),
            Self::Path(pointer) => {
                let parent = pointer.rsplit_once('/').map_or("", |(parent, _)| parent);
                let fits = (object.at(parent).is_object() || is_a_label_or_annotation(pointer))
                    && matches!(object.at(pointer), Value::Null | Value::Number(_) | Value::String(_));
                Vec::from_iter(fits.then(|| Slot { pointer: pointer.clone(), rule: None }))
            }
        }
    }

    pub fn is_in(&self, object: &Value) -> bool {
        !self.slots(object).is_empty()
    }

    /// The weight in each of its places.
    pub fn read(&self, object: &Value) -> Vec<u64> {
        self.slots(object).iter().map(|slot| as_number(object.at(&slot.pointer), object)).collect()
    }

    /// Each of its places, with `weight` as that place has to have it: as text or as a number.
    pub fn at(&self, weight: u8, object: &Value) -> Vec<(String, Value)> {
        let with_its_value = |Slot { pointer, .. }: Slot| {
            let is_text = is_a_label_or_annotation(&pointer) || object.at(&pointer).is_string();
            (pointer, if is_text { weight.to_string().into() } else { weight.into() })
        };
        self.slots(object).into_iter().map(with_its_value).collect()
    }

    pub fn set(&self, weight: u8, object: &mut Value) {
        self.at(weight, object).into_iter().for_each(|(pointer, value)| object.set(&pointer, value));
    }

    /// The first rule that sends requests to this backend and has none of `others`. Those requests could not move.
    pub fn stranded_rule(&self, others: &[&Self], route: &Value) -> Option<String> {
        let is_stranded = |rule: &Rule<'_>| rule.has(self) && !others.iter().any(|other| rule.has(other));
        rules(route).into_iter().find(is_stranded).map(|rule| rule.pointer)
    }
}

/// A weight that is not set counts as 1, as the Gateway API and Traefik have it. To Istio it is 0.
fn as_number(weight: &Value, object: &Value) -> u64 {
    let by_default = u64::from(object.text("/kind") != "VirtualService");
    weight.as_u64().or_else(|| weight.as_str()?.trim().parse().ok()).unwrap_or(by_default)
}

impl fmt::Display for WeightField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Backend(name) => write!(f, "the backend {name}"),
            Self::Path(pointer) => write!(f, "the field {pointer}"),
        }
    }
}

impl OldWeight {
    pub fn of(field: &WeightField, object: &Value) -> Self {
        let old = |Slot { pointer, rule }: Slot| OldValue { value: object.at(&pointer).clone(), pointer, rule };
        Self { field: field.clone(), values: field.slots(object).into_iter().map(old).collect() }
    }

    /// Whether its side got any traffic. `object` is only asked for its kind.
    pub fn had_a_share(&self, object: &Value) -> bool {
        self.values.iter().any(|old| as_number(&old.value, object) > 0)
    }

    /// Each place that the field has now, with the value that goes back there.
    ///
    /// The route's owner may have edited it meanwhile. A rule that has moved is known by its digest, and one that was
    /// changed in place by its position. A new rule gets what the first one had.
    pub fn restored_in(&self, object: &Value) -> Vec<(String, Value)> {
        let with_its_value = |Slot { pointer, rule }: Slot| {
            let likeness = |old: &&OldValue| (old.rule == rule, old.pointer == pointer);
            let old = self.values.iter().rev().max_by_key(likeness)?;
            Some((pointer, old.value.clone()))
        };
        self.field.slots(object).into_iter().filter_map(with_its_value).collect()
    }

    /// Each place that the field had, with its value.
    pub fn as_it_was(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.values.iter().map(|old| (old.pointer.as_str(), &old.value))
    }
}

impl WeightStamp {
    pub fn of(object: &Value) -> Option<Self> {
        serde_json::from_str(object.annotation(marks::WEIGHTS)?).ok()
    }

    /// An empty stamp is taken off.
    pub fn put(&self, object: &mut Value) {
        if self.is_empty() {
            object.unset_keys(ANNOTATIONS, &[marks::WEIGHTS]);
        } else {
            object.set_annotation(marks::WEIGHTS, serde_json::to_string(self).unwrap_or_default());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, field: &WeightField) -> Option<&OldWeight> {
        self.0.iter().find(|old| old.field == *field)
    }
}
