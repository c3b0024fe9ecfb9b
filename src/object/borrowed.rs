//! Borrowed fields: Homeward changes a few fields of an object that it does not otherwise manage, and later puts
//! back exactly what they held.
//!
//! Stopping a workload borrows `spec.replicas` or the like. Nothing here knows what a field means, so the same
//! mechanism can pause a manager or set a traffic weight.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    json::{ANNOTATIONS, Json},
    marks::STAMP,
};

/// The fields to change, and the value to give each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Borrow {
    /// What the change does, as a verb for logs and statuses.
    pub verb: &'static str,
    /// New values by JSON pointer.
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
}

impl Borrow {
    /// The stamp that would undo this change to `object`.
    ///
    /// `earlier` is the stamp that the object has already. Its values stay, since they are the owner's. A field that
    /// is changed in several steps, as a drain lowers the replica count, is thus given back as it was before the first.
    pub fn stamp(&self, object: &Value, earlier: Option<&Stamp>, installation: &str) -> Stamp {
        let blank = || Stamp { format: Stamp::FORMAT, installation: installation.into(), fields: BTreeMap::new() };
        let mut stamp = earlier.cloned().unwrap_or_else(blank);
        for field in self.fields.keys() {
            stamp.fields.entry(field.clone()).or_insert_with(|| object.at(field).clone());
        }
        stamp
    }

    /// Changes the fields, and stamps the object with their old values.
    pub fn apply(&self, object: &mut Value, earlier: Option<&Stamp>, installation: &str) {
        self.stamp(object, earlier, installation).put(object);
        for (field, value) in &self.fields {
            object.set(field, value.clone());
        }
    }

    /// Whether the fields had the new values even before they were borrowed, so that giving them back changes nothing.
    pub fn was_so_before(&self, stamp: &Stamp) -> bool {
        self.fields.iter().all(|(field, value)| stamp.fields.get(field) == Some(value))
    }
}

impl Stamp {
    pub const FORMAT: u32 = 1;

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
        for (field, old) in &self.fields {
            if old.is_null() {
                object.unset(field);
                object.unset_if_empty(field.rsplit_once('/').map_or("", |(parent, _)| parent));
            } else {
                object.set(field, old.clone());
            }
        }
        object.unset_keys(ANNOTATIONS, &[STAMP]);
    }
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
}
