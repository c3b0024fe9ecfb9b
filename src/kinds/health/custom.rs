//! The health of custom resources: by the conventions that most follow. A kind that has a rule goes by that.

#[cfg(test)]
mod tests;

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
    unobserved(object)
        .or_else(|| failing_condition(object))
        .or_else(|| failing_phase(object))
        .or_else(|| failing_nested_condition(object))
        .unwrap_or(Healthy)
}

/// The health of an object whose status is about an earlier version of it.
pub fn unobserved(object: &Value) -> Option<Health> {
    let observed = status::observed_generation(object);
    (observed.is_some() && observed < object.int("/metadata/generation")).then(|| Unhealthy(NOT_SEEN.into()))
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

/// What a controller has yet to say of this version. It explains an object that its rule finds unhealthy.
pub fn missing_answer(object: &Value) -> Option<Health> {
    if object.items("/status/conditions").iter().any(|condition| is_outdated(object, condition)) {
        return Some(Unhealthy(NOT_SEEN.into()));
    }
    let has_answered = |parent: &&Value| {
        let accepts = |entry: &Value| status::is_for_parent(object, entry, parent) && has_condition(entry, "Accepted");
        object.items("/status/parents").iter().any(accepts)
    };
    let silent = object.items("/spec/parentRefs").iter().find(|parent| !has_answered(parent))?;
    Some(Unhealthy(format!("{NO_ANSWER} for its parent {}", silent.text("/name"))))
}

/// An OpenShift Route serves nothing until a router has admitted it.
pub fn openshift_route(route: &Value) -> Health {
    if !route.items("/status/ingress").iter().any(|router| has_condition(router, "Admitted")) {
        return Unhealthy(NO_ANSWER.into());
    }
    conventional(route)
}
