//! What a move does besides bringing one side up and taking the other down: the steps of its traffic, its checks and
//! its hooks. These types are stored on the hub.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{
    rollout::{DURATION_RULE, parse_duration},
    spec::{self, HookDirection, HookPoint, Scalar, Scheme, Spec},
    types::Flaw,
};
use crate::object::{Cluster, Packed};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const DEFAULT_FAILURE_LIMIT: u32 = 2;

/// The Job of each hook, by its index in `spec.hooks`.
pub type HookJobs = BTreeMap<usize, Packed>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Procedure {
    /// The last one is always at 100. There are none if the plan moves no traffic.
    pub steps: Vec<TrafficStep>,
    pub checks: Vec<Check>,
    pub hooks: Vec<Hook>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrafficStep {
    /// Of the traffic, on the incoming side.
    pub percent: u8,
    pub pause: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub name: String,
    pub endpoint: Endpoint,
    /// Without one, any 2xx answer passes.
    pub query: Option<Query>,
    pub interval: Duration,
    pub failure_limit: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Endpoint {
    Service(Service),
    Url(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    /// None stands for each incoming cluster.
    pub cluster: Option<Cluster>,
    pub namespace: String,
    pub name: String,
    pub port: String,
    pub scheme: Scheme,
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Query {
    pub text: String,
    pub min: Option<Number>,
    pub max: Option<Number>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub name: String,
    pub at: HookPoint,
    pub direction: HookDirection,
    /// None stands for each incoming cluster.
    pub cluster: Option<Cluster>,
    pub job: Packed,
}

impl Procedure {
    /// None for a plan that has no traffic, check or hook. A duration that is flawed gets its default.
    pub(super) fn new(spec: &Spec, jobs: &HookJobs) -> Option<Self> {
        let cutover = spec.cutover.as_ref();
        let traffic = cutover.and_then(|cutover| cutover.traffic.as_ref());
        let checks = cutover.iter().flat_map(|cutover| &cutover.checks);
        let hook = |(index, hook): (usize, &spec::Hook)| {
            let &spec::Hook { ref name, at, ref cluster, direction, .. } = hook;
            Some(Hook { name: name.clone(), at, direction, cluster: cluster.clone(), job: jobs.get(&index)?.clone() })
        };
        let procedure = Self {
            steps: traffic.map(|traffic| steps(&traffic.steps)).unwrap_or_default(),
            checks: checks.map(|check| Check::new(check, spec)).collect(),
            hooks: spec.hooks.iter().enumerate().filter_map(hook).collect(),
        };
        (procedure != Self::default()).then_some(procedure)
    }

    pub fn moves_traffic(&self) -> bool {
        !self.steps.is_empty()
    }

    /// Whether an incoming side that sickens during the cutover has failed.
    pub fn is_a_trial(&self) -> bool {
        self.moves_traffic() || !self.checks.is_empty()
    }
}

fn duration(field: Option<&Scalar>) -> Option<Duration> {
    parse_duration(&field?.text())
}

fn steps(written: &[spec::Step]) -> Vec<TrafficStep> {
    let step = |step: &spec::Step| TrafficStep {
        percent: step.weight.min(100) as u8,
        pause: duration(step.pause.as_ref()).unwrap_or_default(),
    };
    let mut steps: Vec<TrafficStep> = written.iter().map(step).collect();
    if steps.last().is_none_or(|last| last.percent < 100) {
        steps.push(TrafficStep { percent: 100, pause: Duration::ZERO });
    }
    steps
}

impl Check {
    fn new(check: &spec::Check, spec: &Spec) -> Self {
        let service = |service: &spec::CheckService| Service {
            cluster: service.cluster.clone(),
            namespace: service.namespace.as_deref().or(spec.namespace.as_deref()).unwrap_or("default").into(),
            name: service.name.clone(),
            port: service.port.text(),
            scheme: service.scheme,
            path: check.path.clone().unwrap_or_else(|| "/".into()),
        };
        Self {
            name: check.name.clone(),
            endpoint: match &check.service {
                Some(named) => Endpoint::Service(service(named)),
                None => Endpoint::Url(check.url.clone().unwrap_or_default()),
            },
            query: check.query.clone().map(|text| Query { text, min: check.min.clone(), max: check.max.clone() }),
            interval: duration(check.interval.as_ref()).unwrap_or(DEFAULT_INTERVAL),
            failure_limit: check.failure_limit.unwrap_or(DEFAULT_FAILURE_LIMIT),
        }
    }
}

/// The pauses and intervals that cannot be read.
pub(super) fn flawed_durations(spec: &Spec) -> Vec<Flaw> {
    let Some(cutover) = &spec.cutover else { return Vec::new() };
    let mut flaws = Vec::new();
    for (index, step) in cutover.traffic.iter().flat_map(|traffic| traffic.steps.iter().enumerate()) {
        if step.pause.is_some() && duration(step.pause.as_ref()).is_none() {
            flaws.push(Flaw::new(&format!("/spec/cutover/traffic/steps/{index}/pause"), DURATION_RULE));
        }
    }
    for (index, check) in cutover.checks.iter().enumerate() {
        if check.interval.is_some() && duration(check.interval.as_ref()) < Some(SHORTEST_INTERVAL) {
            let rule = "give a length of time such as 10s or 1m, and at least 1s";
            flaws.push(Flaw::new(&format!("/spec/cutover/checks/{index}/interval"), rule));
        }
    }
    flaws
}
