//! The health of custom resources: by the conventions that most follow, and by their own rules for a few kinds.

use serde_json::Value;

use super::{
    Health::{self, Healthy, Unhealthy},
    NOT_SEEN, describe, explain,
};
use crate::{
    kinds::status::{self, NO_ANSWER, Nested},
    object::Json,
};

/// Values of `status.phase` that mean broken, or not there yet, whichever operator writes them.
const UNHEALTHY_PHASES: &[&str] = &[
    "Creating",
    "Degraded",
    "Deleting",
    "Deploying",
    "Error",
    "Errored",
    "Failed",
    "Failing",
    "Failure",
    "Initializing",
    "Installing",
    "Invalid",
    "NotReady",
    "Pending",
    "Progressing",
    "Provisioning",
    "Reconciling",
    "Starting",
    "Terminating",
    "Unavailable",
    "Unhealthy",
    "Unknown",
    "Updating",
    "Upgrading",
];

/// The kstatus conventions, and others that are widespread. An object that follows none is healthy once it exists.
pub fn conventional(object: &Value) -> Health {
    let observed = status::observed_generation(object);
    if observed.is_some() && observed < object.int("/metadata/generation") {
        return Unhealthy(NOT_SEEN.into());
    }
    failing_condition(object)
        .or_else(|| failing_phase(object))
        .or_else(|| failing_nested_condition(object))
        .unwrap_or(Healthy)
}

fn failing_condition(object: &Value) -> Option<Health> {
    let is_true = |kind: &&str| object.condition_is(kind) == Some(true);
    let abnormal = ["Stalled", "Reconciling"].into_iter().find(is_true);
    // Where there is a Ready, it sums up the rest, and Available is not looked at.
    let summary = ["Ready", "Available"].into_iter().find(|kind| object.condition(kind).is_some());
    let unready = summary.filter(|kind| !is_true(kind));
    let broken = ["Degraded", "Failed"].into_iter().find(is_true);
    if let Some(kind) = abnormal.or(unready).or(broken) {
        return Some(explain(object, kind));
    }
    let verdicts = ["Healthy", "Accepted", "Programmed", "Synced"];
    let unmet = verdicts.into_iter().filter_map(|kind| object.condition(kind)).find(|found| !status::is_true(found))?;
    Some(Unhealthy(if status::is_placeholder(unmet) { NO_ANSWER.into() } else { describe(unmet) }))
}

fn failing_phase(object: &Value) -> Option<Health> {
    let phase = object.text("/status/phase");
    let unhealthy = UNHEALTHY_PHASES.iter().any(|known| known.eq_ignore_ascii_case(phase));
    unhealthy.then(|| Unhealthy(format!("its phase is {phase}")))
}

fn failing_nested_condition(object: &Value) -> Option<Health> {
    for Nested { list, condition } in status::nested_conditions(object) {
        let fails = match condition.text("/type") {
            "Accepted" | "ResolvedRefs" | "Programmed" | "Admitted" => !status::is_true(condition),
            "PartiallyInvalid" if status::is_true(condition) => true,
            _ => continue,
        };
        if is_outdated(object, condition) {
            return Some(Unhealthy(NOT_SEEN.into()));
        }
        if fails {
            return Some(Unhealthy(format!("{} in status.{list}", describe(condition))));
        }
    }
    None
}

/// Whether a condition is about an earlier version of the object. A generation of 0 is one that was not filled in.
fn is_outdated(object: &Value, condition: &Value) -> bool {
    let observed = condition.int("/observedGeneration").filter(|generation| *generation > 0);
    observed.is_some() && observed < object.int("/metadata/generation")
}

fn has_condition(entry: &Value, kind: &str) -> bool {
    entry.items("/conditions").iter().any(|condition| condition.text("/type") == kind)
}

/// A route of the Gateway API. Each parent must accept it: a parent that does not exist reports nothing at all.
pub fn gateway_route(route: &Value) -> Health {
    let health = conventional(route);
    if health != Healthy {
        return health;
    }
    for parent in route.items("/spec/parentRefs") {
        let accepts = |entry: &Value| status::is_for_parent(route, entry, parent) && has_condition(entry, "Accepted");
        if !route.items("/status/parents").iter().any(accepts) {
            return Unhealthy(format!("{NO_ANSWER} for its parent {}", parent.text("/name")));
        }
    }
    Healthy
}

pub fn gateway(object: &Value) -> Health {
    with_required_conditions(object, &["Accepted", "Programmed"])
}

pub fn gateway_class(object: &Value) -> Health {
    with_required_conditions(object, &["Accepted"])
}

fn with_required_conditions(object: &Value, required: &[&str]) -> Health {
    let health = conventional(object);
    if health != Healthy {
        return health;
    }
    for kind in required {
        match object.condition(kind) {
            None => return Unhealthy(NO_ANSWER.into()),
            Some(condition) if is_outdated(object, condition) => return Unhealthy(NOT_SEEN.into()),
            Some(_) => {}
        }
    }
    Healthy
}

/// An OpenShift Route serves nothing until a router has admitted it.
pub fn openshift_route(route: &Value) -> Health {
    if !route.items("/status/ingress").iter().any(|router| has_condition(router, "Admitted")) {
        return Unhealthy(NO_ANSWER.into());
    }
    conventional(route)
}

/// An Argo Rollout is done only in the phase Healthy. One that is paused halfway is Available too.
pub fn argo_rollout(rollout: &Value) -> Health {
    let phase = rollout.text("/status/phase");
    if phase.is_empty() && rollout.items("/status/conditions").is_empty() {
        return Unhealthy(NO_ANSWER.into());
    }
    let health = conventional(rollout);
    if health == Healthy && phase != "Healthy" && status::is_word(phase) {
        return Unhealthy(format!("its phase is {phase}"));
    }
    health
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{kinds::Kind, object::GroupKind};

    const GATEWAY_API: &str = "gateway.networking.k8s.io";

    /// Why an object at generation 2 is unhealthy, or nothing.
    fn why(group: &str, kind: &str, spec: &Value, status: Value) -> String {
        let kind = Kind::of(&GroupKind::new(group, kind));
        assert!(kind.is_custom());
        let object = json!({"metadata": {"namespace": "shop", "generation": 2}, "spec": spec, "status": status});
        match kind.health(&object) {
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
            (
                json!({"parents": [conditions("PartiallyInvalid", "True")]}),
                "PartiallyInvalid is True in status.parents",
            ),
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
        assert_eq!(
            ["Degraded", "Paused", "Healthy"].map(in_phase),
            ["its phase is Degraded", "its phase is Paused", ""]
        );
    }
}
