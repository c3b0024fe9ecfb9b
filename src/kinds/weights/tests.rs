use serde_json::json;

use super::*;

fn backend(name: &str) -> WeightField {
    WeightField::Backend(name.into())
}

fn rule(path: &str, backends: Value) -> Value {
    json!({"matches": [{"path": {"value": path}}], "backendRefs": backends})
}

fn route(rules: Vec<Value>) -> Value {
    json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "spec": {"rules": rules}})
}

fn split(blue: u8, green: u8) -> Value {
    json!([{"name": "blue", "weight": blue}, {"name": "green", "weight": green}])
}

#[test]
fn a_backend_is_found_in_every_rule_that_divides_its_traffic() {
    let preview = rule("/preview", json!([{"name": "green"}]));
    let mut shop = route(vec![rule("/", split(9, 0)), preview.clone(), rule("/api", split(1, 0))]);

    backend("green").set(10, &mut shop);

    assert_eq!(shop, route(vec![rule("/", split(9, 10)), preview, rule("/api", split(1, 10))]));
}

#[test]
fn istio_names_a_backend_by_its_host_or_its_subset() {
    let destinations = json!([
        {"destination": {"host": "shop.edge.svc.cluster.local", "subset": "blue"}, "weight": 100},
        {"destination": {"host": "shop-green.edge.svc.cluster.local"}},
    ]);
    let spec = json!({"http": [{"route": destinations}], "tcp": [{"route": destinations}]});
    let service = json!({"apiVersion": "networking.istio.io/v1", "kind": "VirtualService", "spec": spec});

    assert_eq!(backend("blue").read(&service), [100, 100]);
    assert_eq!(backend("shop-green").read(&service), [0, 0]);
    assert_eq!(backend("shop-green.edge.svc.cluster.local").read(&service), [0, 0]);
    assert!(!backend("edge").is_in(&service));
}

#[test]
fn old_weights_find_their_rules_after_the_owner_has_edited_the_route() {
    let before = route(vec![rule("/", split(9, 0)), rule("/api", split(1, 0)), rule("/old", split(5, 0))]);
    let old = OldWeight::of(&backend("blue"), &before);
    let paths = ["/api", "/", "/renamed", "/new"];
    let mut edited = route(paths.map(|path| rule(path, split(0, 100))).into());

    old.restored_in(&edited).into_iter().for_each(|(pointer, value)| edited.set(&pointer, value));

    assert_eq!(backend("blue").read(&edited), [1, 9, 5, 9]);
}

#[test]
fn a_path_keeps_the_type_of_its_field_and_an_annotation_is_text() {
    let object = json!({"spec": {"to": {"weight": 1}, "record": {"value": "7"}, "list": []}});
    let written = |pointer: &str| WeightField::Path(pointer.into()).at(10, &object).pop().map(|(_, value)| value);

    assert_eq!(written("/spec/to/weight"), Some(json!(10)));
    assert_eq!(written("/spec/record/value"), Some(json!("10")));
    assert_eq!(written("/metadata/annotations/example.com~1weight"), Some(json!("10")));
    assert_eq!(written("/spec/list/0/weight"), None);
    assert_eq!(written("/spec/to"), None);
}

#[test]
fn a_rule_with_no_other_backend_to_move_to_is_stranded() {
    let shop = route(vec![rule("/", split(1, 0)), rule("/admin", json!([{"name": "blue"}]))]);

    assert_eq!(backend("blue").stranded_rule(&[&backend("green")], &shop).as_deref(), Some("/spec/rules/1"));
    assert_eq!(backend("green").stranded_rule(&[&backend("blue")], &shop), None);
}
