//! What a Migration's status says of its plan's traffic, checks and hooks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{object::Cluster, plan::spec::HookPoint};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TrafficProgress {
    /// How the weights divide the traffic now.
    pub shares: Vec<Share>,
    /// The incoming side's percentage at each step. Going back has only the last.
    pub steps: Vec<i64>,
    /// The step that has begun, counted from 1. It is 0 before the first, and after a failure.
    pub step: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Share {
    pub cluster: Cluster,
    pub percent: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CheckProgress {
    pub name: String,
    /// Whose service proxy it goes through. A URL has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Cluster>,
    pub state: CheckState,
    /// Its last answer, such as "HTTP 200" or "0.93, above the max of 0.5".
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// How often it has failed in a row.
    pub failures: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CheckState {
    Pending,
    Passing,
    Failing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HookProgress {
    pub name: String,
    #[schemars(with = "String")]
    pub at: HookPoint,
    pub cluster: Cluster,
    pub state: HookState,
    /// Its namespace and name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HookState {
    Pending,
    Running,
    Succeeded,
    Failed,
    Skipped,
}

impl TrafficProgress {
    /// Such as "blue 90%, green 10%".
    pub fn shares_in_words(&self) -> String {
        let shares = self.shares.iter().map(|share| format!("{} {}%", share.cluster, share.percent));
        shares.collect::<Vec<_>>().join(", ")
    }
}

impl CheckProgress {
    /// Such as "home on green".
    pub fn title(&self) -> String {
        self.cluster.as_ref().map_or_else(|| self.name.clone(), |cluster| format!("{} on {cluster}", self.name))
    }

    /// Such as "failing (HTTP 500)".
    pub fn in_words(&self) -> String {
        let state = format!("{:?}", self.state).to_lowercase();
        if self.value.is_empty() { state } else { format!("{state} ({})", self.value) }
    }
}

impl HookProgress {
    pub fn title(&self) -> String {
        format!("{} on {}", self.name, self.cluster)
    }

    /// Such as "running (BeforeCutover)".
    pub fn in_words(&self) -> String {
        format!("{} ({:?})", format!("{:?}", self.state).to_lowercase(), self.at)
    }
}
