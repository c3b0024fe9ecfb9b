//! Reads the parts of a custom resource's status that follow a convention.

use serde_json::Value;

use crate::object::Json;

/// What is said of an object whose status no controller has written.
pub const NO_ANSWER: &str = "no controller has answered";

/// The generation that the controller has acted on. Argo Rollouts writes it as a string.
pub fn observed_generation(object: &Value) -> Option<i64> {
    let as_text = || object.text("/status/observedGeneration").parse().ok();
    let in_condition = || object.condition("Ready")?.int("/observedGeneration");
    object.int("/status/observedGeneration").or_else(as_text).or_else(in_condition)
}

pub fn is_true(condition: &Value) -> bool {
    condition.text("/status") == "True"
}

/// Whether a condition is a CRD's default. The Gateway API's CRDs set `Unknown`, dated 1970, on every new object.
pub fn is_placeholder(condition: &Value) -> bool {
    let time = condition.text("/lastTransitionTime");
    condition.text("/status") == "Unknown" && (time.is_empty() || time.starts_with("1970-"))
}

/// Whether text is one short word, and so may be quoted. A controller may fill free text from a Secret.
pub fn is_word(text: &str) -> bool {
    (1..=100).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
}

/// A condition that is not in `status.conditions`, but in an entry of another list in the status.
pub struct Nested<'a> {
    pub list: &'static str,
    pub condition: &'a Value,
}

/// The conditions of a route's parents, a policy's ancestors, a Gateway's listeners and an OpenShift Route's routers.
pub fn nested_conditions(object: &Value) -> Vec<Nested<'_>> {
    let mut found = Vec::new();
    for list in ["parents", "ancestors", "listeners", "ingress"] {
        for entry in object.items(&format!("/status/{list}")) {
            if !is_for_former_parent(object, entry) {
                found.extend(entry.items("/conditions").iter().map(|condition| Nested { list, condition }));
            }
        }
    }
    found
}

/// Some controllers never remove the entry for a parent that the route no longer names.
fn is_for_former_parent(route: &Value, entry: &Value) -> bool {
    let parents = route.items("/spec/parentRefs");
    entry.has("/parentRef") && !parents.is_empty() && !parents.iter().any(|parent| is_for_parent(route, entry, parent))
}

/// Whether an entry of `status.parents` is about this item of `spec.parentRefs`. Controllers differ in which
/// defaults they write out, and in whether they name the listener.
pub fn is_for_parent(route: &Value, entry: &Value, parent: &Value) -> bool {
    let answered = entry.at("/parentRef");
    let same = |field: &str, default: &str| {
        answered.at(field).as_str().unwrap_or(default) == parent.at(field).as_str().unwrap_or(default)
    };
    let compatible = |field: &str| !answered.has(field) || !parent.has(field) || answered.at(field) == parent.at(field);
    same("/name", "")
        && same("/kind", "Gateway")
        && same("/namespace", route.text("/metadata/namespace"))
        && compatible("/sectionName")
        && compatible("/port")
}
