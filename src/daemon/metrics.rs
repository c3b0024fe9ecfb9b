//! Prometheus metrics. Their names are a promise to alert rules.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{
    api::Traffic,
    engine::{GitHealth, StateHealth},
    object::{Cluster, PlanName},
    planner::{Activity, Report},
    state::migration::{self, Phase},
    work,
    world::Place,
};

/// Every value is a DNS name or one of our own words, so none needs escaping.
type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    pub git: GitHealth,
    pub state: StateHealth,
    plans: BTreeMap<PlanName, Standing>,
    commit_to_ready: Histogram,
}

struct Standing {
    phase: Phase,
    proven: bool,
    unreachable: Vec<Cluster>,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            git: GitHealth::default(),
            state: StateHealth::default(),
            plans: BTreeMap::new(),
            commit_to_ready: Histogram::new(exponential_buckets(1.0, 2.0, 18)),
        }
    }

    /// None for a plan that has gone.
    pub fn observe(&mut self, plan: &PlanName, report: Option<&Report>) {
        let Some(report) = report else { return drop(self.plans.remove(plan)) };
        let unreachable = report.unreachable.keys().cloned().collect();
        let before = self.plans.get(plan);
        // While a plan is first being read its phase says little, and must not reset an alert.
        let phase = before
            .filter(|_| report.activity == Activity::Loading)
            .map_or(report.progress.phase, |before| before.phase);
        if report.proven && before.is_some_and(|before| !before.proven) {
            self.commit_to_ready
                .observe((Timestamp::now().as_duration().as_secs_f64() - report.committed as f64).max(0.0));
        }
        self.plans.insert(plan.clone(), Standing { phase, proven: report.proven, unreachable });
    }

    /// Only the leader speaks of plans and of Git.
    pub fn stand_by(&mut self) {
        (self.plans, self.git, self.state) = Default::default();
    }

    pub fn encode(&self, leader: bool, traffic: &Traffic) -> String {
        let mut registry = Registry::with_prefix("homeward");
        registry.register("leader", "Whether this replica holds the Lease", ConstGauge::new(i64::from(leader)));
        let mut gauges = |name: &str, help: &str, values: Vec<(Labels, usize)>| {
            let family = Family::<Labels, Gauge>::default();
            for (labels, value) in values {
                family.get_or_create(&labels).set(value as i64);
            }
            registry.register(name, help, family);
        };
        let phases = Phase::ALL.into_iter().filter(|_| leader).map(|phase| {
            (vec![("phase", phase.to_string())], self.plans.values().filter(|plan| plan.phase == phase).count())
        });
        gauges("plans", "Plans in each phase", phases.collect());
        let each = self
            .plans
            .iter()
            .map(|(name, plan)| (vec![("plan", name.to_string()), ("phase", plan.phase.to_string())], 1));
        gauges("plan_phase", "Each plan, with its phase", each.collect());
        let unreachable: BTreeSet<&Cluster> = self.plans.values().flat_map(|plan| &plan.unreachable).collect();
        let unreachable = unreachable.into_iter().map(|cluster| (vec![("cluster", cluster.to_string())], 1));
        gauges("cluster_unreachable", "Clusters that a plan needs and that cannot be read", unreachable.collect());
        // The CRDs are always there, so that the metric is too.
        let crds = [work::KIND, migration::KIND].map(StateHealth::crd_part);
        let parts: BTreeSet<&String> = self.state.damaged.keys().chain(crds.iter().filter(|_| leader)).collect();
        let damaged =
            parts.into_iter().map(|part| (vec![("part", part.clone())], self.state.damaged.contains_key(part).into()));
        gauges("state_damaged", "Parts of the state on the hub that are missing or cannot be read", damaged.collect());

        let cluster = |place: &Place| {
            ("cluster", if let Place::Member(name) = place { name.to_string() } else { "(hub)".into() })
        };
        let mut counters = |name: &str, help: &str, values: Vec<(Labels, u64)>| {
            let family = Family::<Labels, Counter>::default();
            for (labels, value) in values {
                family.get_or_create(&labels).inc_by(value);
            }
            registry.register(name, help, family);
        };
        let requests =
            traffic.requests.iter().map(|((place, verb), n)| (vec![cluster(place), ("verb", (*verb).into())], *n));
        counters("cluster_requests", "Requests to API servers", requests.collect());
        let errors = traffic.errors.iter().map(|(place, n)| (vec![cluster(place)], *n));
        counters(
            "cluster_errors",
            "Requests that failed, other than by a conflict or a missing object",
            errors.collect(),
        );
        if leader {
            let repairs = Counter::<u64>::default();
            repairs.inc_by(self.state.repairs);
            registry.register("state_repairs", "Parts of the state on the hub that the leader has put back", repairs);
            let (failures, last_good) = (Counter::<u64>::default(), self.git.last_good.map_or(0, Timestamp::as_second));
            failures.inc_by(self.git.failures);
            registry.register(
                "git_failures",
                "Fetches that failed, or whose head was not signed as required",
                failures,
            );
            registry.register(
                "git_last_success_timestamp_seconds",
                "When Git was last read",
                ConstGauge::new(last_good),
            );
        }
        registry.register(
            "commit_to_ready_seconds",
            "From a commit's time until its plan was first Ready",
            self.commit_to_ready.clone(),
        );
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).ok();
        text
    }
}
