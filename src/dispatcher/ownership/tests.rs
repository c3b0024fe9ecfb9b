use serde_json::{Value, json};

use super::Ownership;
use crate::{
    object::{FieldManagers, Json, marks},
    world::Live,
};

const APP: &str = r#"k:{"name":"app"}"#;

/// An object of ours with this `spec`. Each manager comes with its operation, and its fields under `spec`.
fn live(spec: Value, managers: &[(&str, &str, Value)]) -> Live {
    let entry = |(name, operation, fields): &(&str, &str, Value)| json!({"manager": name, "operation": operation, "apiVersion": "v1", "fieldsV1": {"f:spec": fields}});
    let mut object = manifest(spec);
    object.set("/metadata/managedFields", Vec::from_iter(managers.iter().map(entry)));
    object.set_label(marks::INSTALLATION, "here");
    Live::new(object, "here")
}

fn manifest(spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "spec": spec})
}

fn update(live: &Live, spec: Value) -> Value {
    let declared = manifest(spec);
    let mut wanted = declared.clone();
    Ownership::new(&declared, live).complete(&mut wanted);
    wanted
}

fn is_intact(live: &Live, spec: Value) -> bool {
    let declared = manifest(spec);
    Ownership::new(&declared, live).is_intact(&declared)
}

#[test]
fn what_admission_or_a_controller_added_stays_and_what_the_manifest_dropped_goes() {
    let live = live(
        json!({"a": 1, "dropped": 1, "admitted": 1, "controlled": 1}),
        &[("homeward", "Update", json!({"f:a": {}, "f:dropped": {}})), ("mesh", "Update", json!({"f:controlled": {}}))],
    );
    assert_eq!(update(&live, json!({"a": 2}))["spec"], json!({"a": 2, "admitted": 1, "controlled": 1}));
    assert!(is_intact(&live, json!({"a": 1, "dropped": 1})));
}

#[test]
fn an_injected_container_keeps_its_place_and_injected_resources_stay() {
    let app = json!({"name": "app", "image": "app:1", "resources": {"limits": {"cpu": "1"}}});
    let ours = json!({"f:containers": {APP: {".": {}, "f:name": {}, "f:image": {}, "f:resources": {}}}});
    let live = live(json!({"containers": [{"name": "proxy"}, app]}), &[("homeward", "Update", ours)]);
    let updated = update(&live, json!({"containers": [{"name": "app", "image": "app:2"}]}));
    let expected = json!([{"name": "proxy"}, {"name": "app", "image": "app:2", "resources": {"limits": {"cpu": "1"}}}]);
    assert_eq!(updated["spec"]["containers"], expected);
}

#[test]
fn a_map_that_is_owned_as_a_whole_is_replaced_as_a_whole() {
    let live =
        live(json!({"nodeSelector": {"a": "1", "b": "2"}}), &[("homeward", "Update", json!({"f:nodeSelector": {}}))]);
    assert_eq!(update(&live, json!({"nodeSelector": {"a": "1"}}))["spec"], json!({"nodeSelector": {"a": "1"}}));
    assert_eq!(update(&live, json!({}))["spec"], json!({}));
}

#[test]
fn a_hand_edit_is_drift_and_a_restart_is_not() {
    let ours = ("homeward", "Update", json!({"f:a": {}}));
    let edited = live(json!({"a": 1, "b": 1}), &[ours.clone(), ("kubectl-edit", "Update", json!({"f:b": {}}))]);
    assert!(!is_intact(&edited, json!({"a": 1})));
    assert_eq!(update(&edited, json!({"a": 1}))["spec"], json!({"a": 1}));

    let restart = json!({"f:annotations": {".": {}, "f:kubectl.kubernetes.io/restartedAt": {}}});
    let spec = json!({"a": 1, "annotations": {"kubectl.kubernetes.io/restartedAt": "now"}});
    let restarted = live(spec.clone(), &[ours, ("kubectl-rollout", "Update", restart)]);
    assert!(is_intact(&restarted, json!({"a": 1})));
    assert_eq!(update(&restarted, json!({"a": 1}))["spec"], spec);
}

#[test]
fn an_applier_that_shares_a_declared_field_is_a_rival_only_once_it_changes_that() {
    let managers = [("homeward", "Update", json!({"f:a": {}})), ("tuner", "Apply", json!({"f:a": {}, "f:b": {}}))];
    let live = live(json!({"a": 1, "b": 1}), &managers);
    assert_eq!(update(&live, json!({"a": 1}))["spec"], json!({"a": 1, "b": 1}));
    assert_eq!(update(&live, json!({"a": 2}))["spec"], json!({"a": 2}));
}

#[test]
fn the_fields_of_an_earlier_deployer_are_claimed_so_that_a_later_manifest_can_drop_them() {
    let live = live(json!({"a": 1, "b": 1}), &[("terraform", "Update", json!({"f:a": {}, "f:b": {}}))]);
    let managers = FieldManagers::of(&update(&live, json!({"a": 1, "b": 1})));
    assert_eq!(managers.our_fields().written(), json!({"f:spec": {"f:a": {}, "f:b": {}}}));
    assert!(managers.to_remember().is_empty());
}
