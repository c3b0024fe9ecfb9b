//! The fields of a plan that say how the new side takes over: the pause, the traffic, the checks and the hooks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{scalar::Scalar, tools::ObjectReference};
use crate::object::Cluster;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cutover {
    pub approval: Approval,
    /// How long both sides stay up once the new one is healthy, is approved if it has to be, and has the traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<Scalar>,
    /// The weights that Homeward moves from the source to the targets, and back on a revert.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic: Option<Traffic>,
    /// Each has to pass before any traffic moves, and is repeated until the source is retired.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    #[default]
    Automatic,
    /// Wait for `homeward approve`.
    Manual,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Traffic {
    /// At least one for the source, and one for a target.
    pub weights: Vec<Weight>,
    /// In rising order. A last step of 100 is implied.
    #[serde(default)]
    pub steps: Vec<Step>,
}

/// A field that holds one side's share of the traffic. Give either `backend` or `path`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Weight {
    /// The side whose share it holds: the source, or a target.
    #[serde(rename = "for")]
    pub side: Cluster,
    /// The cluster that the object is on. The default is the side itself.
    pub cluster: Option<Cluster>,
    pub target: ObjectReference,
    /// The name of a backend of an HTTPRoute or a GRPCRoute, or the host or subset of a VirtualService's destination.
    pub backend: Option<String>,
    /// A JSON pointer to the weight, for any other kind.
    pub path: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// The percentage of the traffic that the targets get, from 1 to 100.
    pub weight: u32,
    /// How long it stays so, once the route's controller has accepted it. The default is 0s.
    pub pause: Option<Scalar>,
}

/// A request that has to get a 2xx answer, or a Prometheus query whose result has to be within bounds.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Check {
    pub name: String,
    /// It is reached through its cluster's service proxy.
    pub service: Option<CheckService>,
    /// In place of `service`. It has to be under a prefix that `--allow-check-url` gives.
    pub url: Option<String>,
    /// What to ask for. With `query`, it is the prefix under which Prometheus serves its API.
    pub path: Option<String>,
    /// PromQL. Every value that it gives has to be within `min` and `max`.
    pub query: Option<String>,
    pub min: Option<Number>,
    pub max: Option<Number>,
    /// The default is 10s.
    pub interval: Option<Scalar>,
    /// How many failures in a row are put up with. The default is 2.
    pub failure_limit: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckService {
    /// The default is each target.
    pub cluster: Option<Cluster>,
    /// The default is the plan's.
    pub namespace: Option<String>,
    pub name: String,
    /// Its number or its name.
    pub port: Scalar,
    #[serde(default)]
    pub scheme: Scheme,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Scheme {
    #[default]
    Http,
    Https,
}

/// A Job that has to succeed before the move goes on.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    pub name: String,
    pub at: HookPoint,
    /// A file with one Job in it, relative to this one.
    pub job: String,
    /// The default is each cluster of the side that is coming up.
    pub cluster: Option<Cluster>,
    #[serde(default)]
    pub direction: HookDirection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum HookPoint {
    /// Once what pods need is there, and before any workload starts.
    BeforeStart,
    /// Once the new side is healthy, and before it gets any traffic.
    BeforeCutover,
    /// Once it has all the traffic and the delay is over, and before the old side goes down.
    AfterCutover,
    /// Once the old side is down.
    AfterRetire,
}

impl HookPoint {
    pub const ALL: [Self; 4] = [Self::BeforeStart, Self::BeforeCutover, Self::AfterCutover, Self::AfterRetire];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HookDirection {
    /// On the way to the targets.
    #[default]
    Move,
    /// On the way back.
    Revert,
    Both,
}
