//! What a controller says of a custom resource, so that two copies of it can be compared.
//!
//! A custom resource with no status may be one that needs none, or one whose operator is not installed. Only
//! another copy can tell which: what the outgoing copy reports, the incoming one must report too.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::status::{self, NO_ANSWER, Nested};
use crate::object::{Digest, Json};

/// A condition whose type ends in one of these says that the object works.
const VERDICTS: &[&str] = &[
    "Accepted",
    "Admitted",
    "Available",
    "Established",
    "Healthy",
    "Programmed",
    "Ready",
    "Reconciled",
    "ResolvedRefs",
    "Synced",
];

/// A condition with one of these words in its type reports trouble, or something that comes and goes. KEDA's
/// `Active` follows the traffic, for one.
const PASSING_WORDS: &[&str] = &[
    "Active",
    "Conflict",
    "Conflicted",
    "Degraded",
    "Deprecated",
    "Disabled",
    "Drifted",
    "Error",
    "Errors",
    "Expired",
    "Failed",
    "Failure",
    "Fallback",
    "Idle",
    "Invalid",
    "Limited",
    "No",
    "Not",
    "Out",
    "Paused",
    "Pressure",
    "Progress",
    "Stalled",
    "Stopped",
    "Suspended",
    "Unavailable",
    "Unhealthy",
    "Unschedulable",
    "Update",
    "Upgrade",
];

const GOOD_PHASES: &[&str] = &[
    "Active",
    "Available",
    "Bound",
    "Complete",
    "Completed",
    "Deployed",
    "Established",
    "Green",
    "Healthy",
    "OK",
    "Online",
    "Provisioned",
    "Ready",
    "Reconciled",
    "Running",
    "Succeeded",
    "Success",
    "Successful",
    "Synced",
    "Valid",
];

/// Phases that CRDs give a new object by default.
const INITIAL_PHASES: &[&str] = &["New", "Pending", "Unknown"];

/// This is stored. It holds no time, count or generation, so it stays the same while the object stays healthy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Evidence {
    #[serde(skip_serializing_if = "Content::is_none")]
    content: Content,
    /// Whether each condition that says that the object works is true.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    verdicts: BTreeMap<String, bool>,
    /// The same for conditions whose meaning is not known.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    other_conditions: BTreeMap<String, bool>,
    /// `status.phase` and `status.state`, by the field's name. Free text is kept only as a digest.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    phases: BTreeMap<String, String>,
    /// Whether each other field that is named like a phase, such as `status.health`, has a good value.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    other_phases: BTreeMap<String, bool>,
    /// The fields of the status that are true or above zero, of those in which that is a sign of life.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    signs: Vec<String>,
}

/// How much there is in a status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Content {
    #[default]
    None,
    /// Only what a CRD's defaults could have put there.
    Defaults,
    Answer,
}

impl Content {
    fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::None,
            Value::Object(_) if status::is_placeholder(value) => Self::Defaults,
            Value::Object(fields) => fields.values().map(Self::of).max().unwrap_or_default(),
            Value::Array(items) => items.iter().map(Self::of).max().unwrap_or_default(),
            Value::Bool(false) => Self::Defaults,
            // Flux's CRDs default observedGeneration to -1.
            Value::Number(number) if number.as_i64().is_some_and(|number| number <= 0) => Self::Defaults,
            Value::String(text) if text.is_empty() || is_among(INITIAL_PHASES, text) => Self::Defaults,
            _ => Self::Answer,
        }
    }

    fn is_none(&self) -> bool {
        *self == Self::None
    }
}

impl Evidence {
    pub fn of(object: &Value) -> Self {
        let mut evidence = Self { content: Content::of(object.at("/status")), signs: signs(object), ..Self::default() };
        for condition in object.items("/status/conditions") {
            evidence.add_condition(condition, "");
        }
        for Nested { list, condition } in status::nested_conditions(object) {
            evidence.add_condition(condition, &format!(" in status.{list}"));
        }
        for field in ["phase", "state"] {
            let text = object.at("/status").get(field).and_then(Value::as_str).unwrap_or_default();
            if status::is_word(text) {
                evidence.phases.insert(field.into(), text.into());
            } else if !text.is_empty() {
                evidence.phases.insert(field.into(), format!("#{}", Digest::of_bytes(text.as_bytes()).short()));
            }
        }
        for (field, text) in other_phases(object) {
            evidence.other_phases.insert(field, is_among(GOOD_PHASES, text));
        }
        evidence
    }

    /// For a copy that is unhealthy. Its phase, and conditions of unknown meaning, may be what is wrong with it, so
    /// they are not asked of another.
    pub fn without_symptoms(self) -> Self {
        Self { phases: BTreeMap::new(), other_conditions: BTreeMap::new(), ..self }
    }

    fn add_condition(&mut self, condition: &Value, place: &str) {
        let kind = condition.text("/type");
        if !status::is_word(kind) || is_passing(kind) {
            return;
        }
        let is_verdict = VERDICTS.iter().any(|verdict| kind.ends_with(verdict));
        let conditions = if is_verdict { &mut self.verdicts } else { &mut self.other_conditions };
        // With several parents or listeners, it counts as true only if it is true for all.
        *conditions.entry(format!("{kind}{place}")).or_insert(true) &= status::is_true(condition);
    }

    /// Whether the status is absent or empty.
    pub fn is_empty(&self) -> bool {
        self.content.is_none()
    }

    /// Whether the status has more than a CRD's defaults could have put there.
    pub fn has_an_answer(&self) -> bool {
        self.content == Content::Answer
    }

    /// Why this, the incoming copy, does not yet report what `expected`, a healthy outgoing copy, does.
    pub fn lacking(&self, expected: &Self) -> Option<String> {
        if self.content < expected.content {
            return Some(NO_ANSWER.into());
        }
        self.lacking_condition(expected).or_else(|| self.lacking_phase(expected)).or_else(|| {
            let sign = expected.signs.iter().find(|sign| !self.signs.contains(sign))?;
            Some(format!("it does not report status.{sign}, as the outgoing copy does"))
        })
    }

    fn lacking_condition(&self, expected: &Self) -> Option<String> {
        let not_true = |name: &str| Some(format!("{name} is not True, as it is on the outgoing copy"));
        let missing = |name: &str| Some(format!("{NO_ANSWER} with {name}, which is True on the outgoing copy"));
        for name in true_ones(&expected.verdicts) {
            match self.verdicts.get(name) {
                None => return missing(name),
                Some(false) => return not_true(name),
                Some(true) => {}
            }
        }
        // Another version of the operator may not have a condition of this type, so one that is absent is excused.
        for name in true_ones(&expected.other_conditions) {
            if self.other_conditions.get(name) == Some(&false) {
                return not_true(name);
            }
        }
        if true_ones(&self.verdicts).chain(true_ones(&self.other_conditions)).next().is_some() {
            return None;
        }
        missing(true_ones(&expected.other_conditions).next()?)
    }

    fn lacking_phase(&self, expected: &Self) -> Option<String> {
        for (field, wanted) in &expected.phases {
            let Some(found) = self.phases.get(field) else {
                return Some(format!("it does not report status.{field}, as the outgoing copy does"));
            };
            if found.eq_ignore_ascii_case(wanted) || is_among(GOOD_PHASES, found) {
                continue;
            }
            if status::is_word(found) && status::is_word(wanted) {
                return Some(format!("its {field} is {found}, and the outgoing copy's is {wanted}"));
            }
            return Some(format!("its {field} differs from the outgoing copy's"));
        }
        let field = true_ones(&expected.other_phases).find(|field| self.other_phases.get(*field) == Some(&false))?;
        Some(format!("its status.{field} is not good yet, as the outgoing copy's is"))
    }
}

/// The status's other fields that are named like a phase, each with its value. Zalando's operator has
/// `PostgresClusterStatus`, Elastic's `health`, and Argo CD `health.status`.
fn other_phases(object: &Value) -> Vec<(String, &str)> {
    let is_named_like_a_phase = |field: &str| {
        let field = field.to_ascii_lowercase();
        let ends_like_one = ["status", "state", "phase", "health"].iter().any(|end| field.ends_with(end));
        // `lastBackupStatus` and the like tell of the past.
        ends_like_one && status::is_word(&field) && !field.starts_with("last") && field != "phase" && field != "state"
    };
    let mut found = Vec::new();
    for (field, value) in object.fields("/status").filter(|(field, _)| is_named_like_a_phase(field)) {
        found.extend(value.as_str().map(|text| (field.clone(), text)));
        found.extend(value.at("/status").as_str().map(|text| (format!("{field}.status"), text)));
    }
    found
}

fn signs(object: &Value) -> Vec<String> {
    let above_zero = |number: Option<i64>| number.is_some_and(|number| number > 0);
    let signs = [
        ("ready", object.flag("/status/ready") || object.text("/status/ready").eq_ignore_ascii_case("true")),
        ("observedGeneration", above_zero(status::observed_generation(object))),
        ("readyReplicas", above_zero(object.int("/status/readyReplicas"))),
        ("availableReplicas", above_zero(object.int("/status/availableReplicas"))),
    ];
    signs.into_iter().filter(|(_, shown)| *shown).map(|(field, _)| field.to_owned()).collect()
}

fn true_ones(conditions: &BTreeMap<String, bool>) -> impl Iterator<Item = &str> {
    conditions.iter().filter(|(_, is_true)| **is_true).map(|(name, _)| name.as_str())
}

fn is_among(words: &[&str], text: &str) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether a healthy object may well lack a condition of this type, or have it false.
fn is_passing(kind: &str) -> bool {
    // "Not" is a word of NotReady, but not of NotificationsReady.
    let has_word =
        |word: &str| kind.match_indices(word).any(|(at, _)| !kind[at + word.len()..].starts_with(char::is_lowercase));
    let under_way = kind.ends_with("ing") && !kind.ends_with("Running");
    under_way || PASSING_WORDS.iter().copied().any(has_word)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of(status: &Value) -> Evidence {
        Evidence::of(&json!({"status": status}))
    }

    fn lacking(incoming: &Value, outgoing: &Value) -> String {
        of(incoming).lacking(&of(outgoing)).unwrap_or_default()
    }

    fn conditions(all: &[(&str, &str)]) -> Value {
        let all: Vec<Value> = all.iter().map(|(kind, status)| json!({"type": kind, "status": status})).collect();
        json!({"conditions": all})
    }

    #[test]
    fn an_empty_or_defaulted_status_is_no_answer() {
        let outgoing = json!({"endpoint": "db.blue.example"});
        for incoming in [
            Value::Null,
            json!({"conditions": []}),
            json!({"observedGeneration": -1}),
            json!({"phase": "Pending", "ready": false}),
            conditions(&[("Accepted", "Unknown")]),
        ] {
            assert_eq!(lacking(&incoming, &outgoing), NO_ANSWER);
            assert_eq!(lacking(&incoming, &incoming), "");
            assert_eq!(lacking(&incoming, &Value::Null), "");
        }
        assert_eq!(lacking(&json!({"endpoint": "db.green.example"}), &outgoing), "");
        assert!(of(&json!({})).is_empty() && !of(&outgoing).is_empty());
    }

    #[test]
    fn a_verdict_must_be_repeated_and_another_condition_not_denied() {
        let outgoing = conditions(&[("DatabaseReady", "True"), ("BackedUp", "True")]);
        let with = |incoming: &[(&str, &str)]| lacking(&conditions(incoming), &outgoing);
        assert_eq!(with(&[("DatabaseReady", "True")]), "");
        assert!(with(&[("BackedUp", "True")]).starts_with("no controller has answered with DatabaseReady"));
        assert!(with(&[("DatabaseReady", "False")]).starts_with("DatabaseReady is not True"));
        assert!(with(&[("DatabaseReady", "True"), ("BackedUp", "Unknown")]).starts_with("BackedUp is not True"));

        let outgoing = conditions(&[("BackedUp", "True")]);
        assert_ne!(lacking(&conditions(&[("Progressing", "True")]), &outgoing), "");
        assert_eq!(lacking(&conditions(&[("Saved", "True")]), &outgoing), "");

        let parent = |status: &str| conditions(&[("Accepted", status)]);
        let why =
            lacking(&json!({"parents": [parent("False"), parent("True")]}), &json!({"parents": [parent("True")]}));
        assert!(why.starts_with("Accepted in status.parents is not True"));
    }

    #[test]
    fn a_condition_that_comes_and_goes_is_never_required() {
        for kind in ["Progressing", "Degraded", "Paused", "Issuing", "Active", "NotReady", "UpgradeAvailable"] {
            assert_eq!(lacking(&conditions(&[(kind, "False")]), &conditions(&[(kind, "True")])), "", "{kind}");
        }
        assert!(!is_passing("NotificationsReady"));
    }

    #[test]
    fn a_phase_must_be_the_same_or_good_and_free_text_is_never_quoted() {
        let with = |incoming: &str, outgoing: &str| lacking(&json!({"state": incoming}), &json!({"state": outgoing}));
        assert_eq!(with("Ready", "Serving"), "");
        assert_eq!(with("Syncing", "Serving"), "its state is Syncing, and the outgoing copy's is Serving");
        assert_eq!(with("All is well", "All is well"), "");
        assert_eq!(with("Bad password hunter2", "All is well"), "its state differs from the outgoing copy's");
    }

    #[test]
    fn a_phase_under_another_name_must_be_good_if_the_outgoing_one_is() {
        for (good, bad) in [
            (json!({"PostgresClusterStatus": "Running"}), json!({"PostgresClusterStatus": "CreateFailed"})),
            (json!({"health": {"status": "Healthy"}}), json!({"health": {"status": "Degraded"}})),
            (json!({"health": "green", "phase": "Ready"}), json!({"health": "red", "phase": "Ready"})),
            (json!({"certificateStatus": "Active"}), json!({"certificateStatus": "Provisioning"})),
        ] {
            assert!(lacking(&bad, &good).contains("is not good yet"), "{bad}");
            assert_eq!([lacking(&good, &good), lacking(&good, &bad), lacking(&bad, &bad)], ["", "", ""]);
        }
        assert_eq!(lacking(&json!({"lastRunStatus": "None"}), &json!({"lastRunStatus": "Succeeded"})), "");
    }

    #[test]
    fn signs_of_life_must_be_matched_but_not_their_numbers() {
        for (field, before, after) in [
            ("ready", json!(false), json!(true)),
            ("observedGeneration", json!(-1), json!("4")),
            ("readyReplicas", json!(0), json!(3)),
        ] {
            let with = |value: &Value| json!({"replicas": 3, field: value});
            assert!(lacking(&with(&before), &with(&after)).contains(field));
            assert_eq!(lacking(&with(&after), &with(&before)), "");
        }
        let at = |number: i64| of(&json!({"observedGeneration": number, "availableReplicas": number}));
        assert_eq!(at(1), at(7));
    }

    #[test]
    fn it_is_stored_without_its_empty_fields() {
        assert_eq!(json!(Evidence::default()), json!({}));
        let evidence = of(&conditions(&[("Ready", "True")]));
        let stored = json!({"content": "Answer", "verdicts": {"Ready": true}});
        assert_eq!(json!(evidence), stored);
        assert_eq!(serde_json::from_value::<Evidence>(stored).unwrap(), evidence);
    }
}
