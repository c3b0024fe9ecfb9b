//! What Homeward is told of a custom kind: when it is healthy, and how it is stopped.
//!
//! A plan's `kindRules` come first, then the built-in rules in `rules.yaml`, and last the kind's scale subresource.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    evidence::Evidence,
    expression::{self, Unanswered},
    health::{Health, custom},
    scale::Scale,
    status::{self, NO_ANSWER},
};
use crate::object::{GroupKind, Json, borrowed::Borrow};

/// The expressions are in CEL, and each top-level field of the object is a variable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KindRule {
    /// Only the group counts. An object is judged in the version that its cluster stores.
    pub api_version: String,
    pub kind: String,
    /// The object is healthy while this is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current: Option<String>,
    /// It is neither healthy nor failed while this is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_progress: Option<String>,
    /// A new version of the plan is Failed as soon as this is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<String>,
    /// The merge patch that `retire: ScaleToZero` applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<Value>,
    /// The object has stopped once this is true, and its pods have gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<String>,
}

/// All that applies to one object, wherever it comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    written: KindRule,
    pub stop: Option<Borrow>,
    /// Where the status counts its replicas, if it is stopped through its scale subresource.
    counted: Option<String>,
    /// A plan has said what healthy means, so the object is not compared with its other copies as well.
    pub has_the_last_word: bool,
}

static BUILT_IN: LazyLock<HashMap<GroupKind, Arc<Rule>>> = LazyLock::new(|| {
    let rules: Vec<KindRule> = serde_yaml::from_str(include_str!("rules.yaml")).expect("rules.yaml is valid");
    rules.into_iter().map(|rule| (rule.group_kind(), Rule::new(rule).into())).collect()
});

impl KindRule {
    pub fn group_kind(&self) -> GroupKind {
        GroupKind::from_api_version(&self.api_version, &self.kind)
    }

    /// The name of each field whose expression does not compile, and why.
    pub fn broken_expressions(&self) -> Vec<(&'static str, String)> {
        let fields = [
            ("current", &self.current),
            ("inProgress", &self.in_progress),
            ("failed", &self.failed),
            ("stopped", &self.stopped),
        ];
        fields.into_iter().filter_map(|(name, text)| Some((name, expression::compile(text.as_ref()?).err()?))).collect()
    }

    /// With what it leaves out taken from `built_in`.
    fn over(self, built_in: Self) -> Self {
        Self {
            current: self.current.or(built_in.current),
            in_progress: self.in_progress.or(built_in.in_progress),
            failed: self.failed.or(built_in.failed),
            // The sign of one way to stop says nothing of another.
            stopped: self.stopped.or(built_in.stopped.filter(|_| self.stop.is_none())),
            stop: self.stop.or(built_in.stop),
            ..self
        }
    }
}

impl Rule {
    fn new(written: KindRule) -> Self {
        let stop = written.stop.as_ref().map(|patch| Borrow::of_merge_patch("stop", patch));
        Self { written, stop, counted: None, has_the_last_word: false }
    }

    pub fn built_in(kind: &GroupKind) -> Option<Arc<Self>> {
        BUILT_IN.get(kind).cloned()
    }

    pub fn of(kind: &GroupKind, in_the_plan: Option<&KindRule>, scale: Option<&Scale>) -> Option<Arc<Self>> {
        let built_in = Self::built_in(kind);
        if in_the_plan.is_none() && scale.is_none() {
            return built_in;
        }
        let built_in = built_in.map(|rule| rule.written.clone()).unwrap_or_default();
        let mut rule = Self::new(in_the_plan.cloned().unwrap_or_default().over(built_in));
        rule.has_the_last_word = in_the_plan.is_some_and(|own| own.current.is_some());
        if let Some(scale) = scale.filter(|_| rule.stop.is_none()) {
            rule.stop = Some(Borrow { verb: "stop", fields: [(scale.wanted.clone(), json!(0))].into() });
            rule.counted = Some(scale.counted.clone());
        }
        Some(rule.into())
    }

    /// The expressions are asked in the order that Flux has: `inProgress`, `failed`, and then `current`.
    pub fn health(&self, object: &Value) -> Health {
        let KindRule { current, in_progress, failed, .. } = &self.written;
        if let Some(behind) = custom::unobserved(object) {
            return behind;
        }
        let signs_of_trouble = [
            ("inProgress", in_progress, Health::Unhealthy("its rule's inProgress is true".into())),
            ("failed", failed, Health::Failed("its rule's failed is true".into())),
        ];
        for (name, text, health) in signs_of_trouble {
            match text.as_ref().map(|text| expression::evaluate(text, object)) {
                Some(Ok(true)) => return health,
                Some(Err(Unanswered::Broken(why))) => return broken(name, why),
                _ => {}
            }
        }
        match current.as_ref().map(|text| expression::evaluate(text, object)) {
            None => custom::conventional(object),
            Some(Ok(true)) => Health::Healthy,
            Some(Ok(false)) => why_not_current(object, "its rule's current is false".into()),
            Some(Err(Unanswered::Missing(field))) => {
                why_not_current(object, format!("it has no {field}, which its rule needs"))
            }
            Some(Err(Unanswered::Broken(why))) => broken("current", why),
        }
    }

    /// Whether its status says that it has stopped. None if the rule or the status has no way to say.
    pub fn has_stopped(&self, object: &Value) -> Option<bool> {
        match (&self.written.stopped, &self.counted) {
            (Some(text), _) => Some(expression::evaluate(text, object) == Ok(true)),
            (None, Some(counted)) => object.int(counted).map(|count| count == 0),
            (None, None) => None,
        }
    }
}

fn broken(name: &str, why: &str) -> Health {
    Health::Unhealthy(format!("its rule's {name} has no answer, since {why}; correct it in kindRules"))
}

/// An expression gives no reason, but the status usually has one.
fn why_not_current(object: &Value, otherwise: String) -> Health {
    let by_convention = custom::conventional(object);
    if by_convention != Health::Healthy {
        return by_convention;
    }
    let phase = object.text("/status/phase");
    custom::missing_answer(object).unwrap_or_else(|| {
        if !Evidence::of(object).has_an_answer() {
            Health::Unhealthy(NO_ANSWER.into())
        } else if status::is_word(phase) {
            Health::Unhealthy(format!("its phase is {phase}"))
        } else {
            Health::Unhealthy(otherwise)
        }
    })
}

#[cfg(test)]
mod tests;
