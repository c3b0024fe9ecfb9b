//! Borrowed fields: Homeward changes a few fields of an object that it does not otherwise manage, and later puts
//! back exactly what they held.
//!
//! Stopping a workload borrows `spec.replicas` or the like, and pausing a manager `spec.suspend` or an annotation.
//! Nothing here knows what a field means. One object may be both stopped and paused, so each has a stamp of its own.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    json::{ANNOTATIONS, Json, child},
    marks::{PAUSED, STAMP},
};

/// The fields to change, and the value to give each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Borrow {
    /// What the change does, as a verb for logs and statuses.
    pub verb: &'static str,
    /// New values by JSON pointer. Null removes the field.
    pub fields: BTreeMap<String, Value>,
}

/// What the borrowed fields held before. It is their baseline in the ledger. It is also written onto the object
/// together with the change, so that it outlives the hub.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub format: u32,
    pub installation: String,
    /// Old values by JSON pointer. Null means that the field was not set.
    pub fields: BTreeMap<String, Value>,
    /// The maps above those fields that were there and empty, as Argo CD's `automated: {}` is. Any other map that is
    /// empty once the fields are back was made for them, and goes.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub empty_parents: BTreeSet<String>,
}

impl Borrow {
    pub fn of_merge_patch(verb: &'static str, patch: &Value) -> Self {
        fn gather(patch: &Value, pointer: String, fields: &mut BTreeMap<String, Value>) {
            match patch.as_object().filter(|inner| !inner.is_empty()) {
                Some(inner) => inner.iter().for_each(|(name, value)| gather(value, child(&pointer, name), fields)),
                None => drop(fields.insert(pointer, patch.clone())),
            }
        }
        let mut fields = BTreeMap::new();
        patch.fields("").for_each(|(name, value)| gather(value, child("", name), &mut fields));
        Self { verb, fields }
    }

    /// The fields that turn `before` into `after`. A list counts as one field.
    pub fn between(verb: &'static str, before: &Value, after: &Value) -> Self {
        fn gather(before: &Value, after: &Value, pointer: String, fields: &mut BTreeMap<String, Value>) {
            let names: BTreeSet<&String> = before.fields("").chain(after.fields("")).map(|(name, _)| name).collect();
            if after.is_object() && (before.is_object() || before.is_null()) && !names.is_empty() {
                names.into_iter().for_each(|name| gather(&before[name], &after[name], child(&pointer, name), fields));
            } else if before != after {
                fields.insert(pointer, after.clone());
            }
        }
        let mut fields = BTreeMap::new();
        gather(before, after, String::new(), &mut fields);
        Self { verb, fields }
    }

    /// Whether the object has the new values.
    pub fn is_set(&self, object: &Value) -> bool {
        self.first_unset(object).is_none()
    }

    /// A field that lacks its new value. A controller may leave out a `false` that it was given. One that was never
    /// given is another matter: Argo CD's `automated.enabled` is true by default.
    pub fn first_unset(&self, object: &Value) -> Option<&str> {
        let was_given = |field: &String| {
            [Stamp::of(object), Stamp::of_pause(object)].iter().flatten().any(|stamp| stamp.fields.contains_key(field))
        };
        let is_left_out = |field: &String, value: &Value| *value == false && !object.has(field) && was_given(field);
        let unset = self.fields.iter().find(|(field, value)| object.at(field) != *value && !is_left_out(field, value));
        unset.map(|(field, _)| field.as_str())
    }

    /// Changes the fields, with no stamp.
    pub fn set(&self, object: &mut Value) {
        for (field, value) in &self.fields {
            if value.is_null() {
                object.unset(field);
            } else {
                object.set(field, value.clone());
            }
        }
    }

    /// The stamp that would undo this change to `object`.
    ///
    /// `earlier` is the stamp that the object has already. Its values stay, since they are the owner's. A field that
    /// is changed in several steps, as a drain lowers the replica count, is thus given back as it was before the first.
    pub fn stamp(&self, object: &Value, earlier: Option<&Stamp>, installation: &str) -> Stamp {
        let mut stamp = earlier.cloned().unwrap_or_else(|| Stamp::blank(installation));
        for field in self.fields.keys() {
            stamp.fields.entry(field.clone()).or_insert_with(|| object.at(field).clone());
            let is_empty = |parent: &&str| object.at(parent).as_object().is_some_and(serde_json::Map::is_empty);
            stamp.empty_parents.extend(parents(field).filter(is_empty).map(String::from));
        }
        stamp
    }

    /// Changes the fields, and stamps the object with their old values.
    pub fn apply(&self, object: &mut Value, earlier: Option<&Stamp>, installation: &str) {
        self.stamp(object, earlier, installation).put(object);
        self.set(object);
    }

    /// Whether the fields had the new values even before they were borrowed, so that giving them back changes nothing.
    pub fn was_so_before(&self, stamp: &Stamp) -> bool {
        self.fields.iter().all(|(field, value)| stamp.fields.get(field) == Some(value))
    }
}

impl Stamp {
    pub const FORMAT: u32 = 1;

    pub fn blank(installation: &str) -> Self {
        Self {
            format: Self::FORMAT,
            installation: installation.into(),
            fields: BTreeMap::new(),
            empty_parents: BTreeSet::new(),
        }
    }

    pub fn of_pause(object: &Value) -> Option<Self> {
        serde_json::from_str(object.annotation(PAUSED)?).ok()
    }

    pub fn put_as_pause(&self, object: &mut Value) {
        object.set_annotation(PAUSED, serde_json::to_string(self).unwrap_or_default());
    }

    /// The stamp of a stopped workload.
    pub fn of(object: &Value) -> Option<Self> {
        serde_json::from_str(object.annotation(STAMP)?).ok()
    }

    pub fn put(&self, object: &mut Value) {
        object.set_annotation(STAMP, serde_json::to_string(self).unwrap_or_default());
    }

    /// The replica count that the object had, if that is among the borrowed fields.
    pub fn replicas(&self) -> Option<i64> {
        self.fields.get("/spec/replicas")?.as_i64()
    }

    /// Puts the old values back, and takes the stamp off. Other fields stay as they are now.
    pub fn give_back(&self, object: &mut Value) {
        object.unset_keys(ANNOTATIONS, &[STAMP]);
        self.restore(object);
    }

    /// The same, for the stamp of a pause.
    pub fn resume(&self, object: &mut Value) {
        object.unset_keys(ANNOTATIONS, &[PAUSED]);
        self.restore(object);
    }

    fn restore(&self, object: &mut Value) {
        // Last pointer first, so that the old value of a map wins over those of the fields in it.
        for (field, old) in self.fields.iter().rev() {
            if old.is_null() {
                object.unset(field);
                let made_for_it = parents(field).take_while(|parent| !self.empty_parents.contains(*parent));
                made_for_it.for_each(|parent| object.unset_if_empty(parent));
            } else {
                object.set(field, old.clone());
            }
        }
    }
}

/// The object as it was before it was stopped. One with no stamp stays as it is.
pub fn given_back(mut object: Value) -> Value {
    if let Some(stamp) = Stamp::of(&object) {
        stamp.give_back(&mut object);
    }
    object
}

/// The pointers to the maps above a field, nearest first.
fn parents(field: &str) -> impl Iterator<Item = &str> {
    field.rmatch_indices('/').map(|(end, _)| &field[..end]).filter(|parent| !parent.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn borrow(object: &mut Value, fields: &[(&str, Value)]) {
        let fields = fields.iter().map(|(field, value)| (field.to_string(), value.clone())).collect();
        let earlier = Stamp::of(object);
        Borrow { verb: "change", fields }.apply(object, earlier.as_ref(), "homeward-system");
    }

    fn give_back(object: &mut Value) {
        Stamp::of(object).unwrap().give_back(object);
    }

    #[test]
    fn an_annotation_that_pauses_a_manager_is_taken_off_again() {
        let start = json!({"metadata": {"name": "shop"}, "spec": {"project": "default"}});
        let mut application = start.clone();

        borrow(&mut application, &[("/metadata/annotations/argocd.argoproj.io~1skip-reconcile", json!("true"))]);
        assert_eq!(application.annotation("argocd.argoproj.io/skip-reconcile"), Some("true"));

        give_back(&mut application);
        assert_eq!(application, start);
    }

    #[test]
    fn weights_that_moved_in_steps_go_back_to_where_they_began() {
        let backends = json!([{"name": "blue", "weight": 100}, {"name": "green"}]);
        let start = json!({"metadata": {"name": "shop"}, "spec": {"rules": [{"backendRefs": backends}]}});
        let blue = "/spec/rules/0/backendRefs/0/weight";
        let green = "/spec/rules/0/backendRefs/1/weight";
        let mut route = start.clone();

        for share in [10, 50, 100] {
            borrow(&mut route, &[(blue, json!(100 - share)), (green, json!(share))]);
            let backends = json!([{"name": "blue", "weight": 100 - share}, {"name": "green", "weight": share}]);
            assert_eq!(*route.at("/spec/rules/0/backendRefs"), backends);
        }

        give_back(&mut route);
        assert_eq!(route, start);
    }

    #[test]
    fn two_changes_to_one_object_are_both_given_back_and_the_owners_edit_stays() {
        let mut workload = json!({"metadata": {"name": "web"}, "spec": {"replicas": 3}});
        borrow(&mut workload, &[("/spec/paused", json!(true))]);
        borrow(&mut workload, &[("/spec/replicas", json!(0))]);
        workload.set("/spec/minReadySeconds", 5);

        give_back(&mut workload);
        assert_eq!(workload, json!({"metadata": {"name": "web"}, "spec": {"replicas": 3, "minReadySeconds": 5}}));
    }

    #[test]
    fn a_map_that_was_empty_stays_and_one_that_was_made_for_the_fields_goes() {
        let before = json!({"spec": {"syncPolicy": {"automated": {}}, "gone": {"a": 1}}});
        let after = json!({"spec": {"syncPolicy": {"automated": {"enabled": false}}, "new": {"map": {"b": 2}}}});
        let borrow = Borrow::between("pause", &before, &after);
        let stamp = borrow.stamp(&before, None, "here");
        let mut object = before.clone();
        borrow.set(&mut object);
        assert_eq!(object, after);
        stamp.resume(&mut object);
        assert_eq!(object, before);
    }
}
