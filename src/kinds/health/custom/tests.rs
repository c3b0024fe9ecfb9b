use serde_json::json;

use super::*;
use crate::{
    kinds::{Kind, Rule},
    object::GroupKind,
};

const GATEWAY_API: &str = "gateway.networking.k8s.io";

/// Why an object at generation 2 is unhealthy, or nothing.
fn why(group: &str, kind: &str, spec: &Value, status: Value) -> String {
    let kind = GroupKind::new(group, kind);
    let object = json!({"metadata": {"namespace": "shop", "generation": 2}, "spec": spec, "status": status});
    match Rule::built_in(&kind).map_or_else(|| Kind::of(&kind).health(&object), |rule| rule.health(&object)) {
        Unhealthy(why) => why,
        _ => String::new(),
    }
}

fn conditions(kind: &str, status: &str) -> Value {
    json!({"conditions": [{"type": kind, "status": status}]})
}

#[test]
fn any_kind_is_judged_by_its_phase_and_its_conditions() {
    for (status, expected) in [
        (json!({"observedGeneration": "1"}), NOT_SEEN),
        (json!({"observedGeneration": "2", "phase": "Running"}), ""),
        (json!({"observedGeneration": "7d9c5b"}), ""),
        (json!({"phase": "failed"}), "its phase is failed"),
        (conditions("Degraded", "True"), "Degraded is True"),
        (conditions("Degraded", "False"), ""),
        (conditions("Synced", "False"), "Synced is False"),
        (json!({"ancestors": [conditions("Accepted", "False")]}), "Accepted is False in status.ancestors"),
        (json!({"parents": [conditions("PartiallyInvalid", "True")]}), "PartiallyInvalid is True in status.parents"),
        (json!({"listeners": [conditions("Conflicted", "False")]}), ""),
    ] {
        assert_eq!(why("example.com", "Widget", &Value::Null, status), expected);
    }
}

#[test]
fn each_parent_of_a_route_must_accept_this_version() {
    let spec = json!({"parentRefs": [{"name": "public", "kind": "Gateway"}, {"name": "inner"}]});
    let entry = |name: &str, status: &str, generation: i64| {
        let condition = json!({"type": "Accepted", "status": status, "observedGeneration": generation});
        json!({"parentRef": {"name": name, "namespace": "shop"}, "conditions": [condition]})
    };
    let beside_public = |mut entries: Vec<Value>| {
        entries.push(entry("public", "True", 2));
        why(GATEWAY_API, "HTTPRoute", &spec, json!({"parents": entries}))
    };
    assert_eq!(beside_public(vec![]), "no controller has answered for its parent inner");
    assert_eq!(beside_public(vec![entry("inner", "False", 2)]), "Accepted is False in status.parents");
    assert_eq!(beside_public(vec![entry("inner", "True", 1)]), NOT_SEEN);
    assert_eq!(beside_public(vec![entry("inner", "True", 2), entry("former", "False", 1)]), "");
    assert_eq!(why(GATEWAY_API, "HTTPRoute", &json!({}), Value::Null), "");
}

#[test]
fn silence_is_not_health_where_a_controller_always_answers() {
    let default = json!({"type": "Accepted", "status": "Unknown", "lastTransitionTime": "1970-01-01T00:00:00Z"});
    for (group, kind) in [
        (GATEWAY_API, "Gateway"),
        (GATEWAY_API, "GatewayClass"),
        ("route.openshift.io", "Route"),
        ("argoproj.io", "Rollout"),
    ] {
        assert_eq!(why(group, kind, &Value::Null, Value::Null), NO_ANSWER);
        assert_eq!(why(group, kind, &Value::Null, json!({"conditions": [default]})), NO_ANSWER);
    }
}

#[test]
fn a_gateway_must_be_programmed_and_a_route_admitted() {
    let gateway = |generation: i64| {
        let programmed = json!({"type": "Programmed", "status": "True", "observedGeneration": generation});
        let status = json!({"conditions": [{"type": "Accepted", "status": "True"}, programmed]});
        why(GATEWAY_API, "Gateway", &Value::Null, status)
    };
    assert_eq!([gateway(1), gateway(2)], [NOT_SEEN, ""]);
    let route = |admitted: &str| {
        why("route.openshift.io", "Route", &Value::Null, json!({"ingress": [conditions("Admitted", admitted)]}))
    };
    assert_eq!([route("False"), route("True")], ["Admitted is False in status.ingress", ""]);
}

#[test]
fn an_available_rollout_is_healthy_only_in_that_phase() {
    let in_phase = |phase: &str| {
        let mut status = conditions("Available", "True");
        status.set("/phase", phase);
        why("argoproj.io", "Rollout", &Value::Null, status)
    };
    assert_eq!(["Degraded", "Paused", "Healthy"].map(in_phase), ["its phase is Degraded", "its phase is Paused", ""]);
}
