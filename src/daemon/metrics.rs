//! Prometheus metrics. Their names are a promise to alert rules.

mod cutover;

use std::collections::BTreeMap;

use jiff::Timestamp;
use prometheus_client::{
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use self::cutover::CutoverMetrics;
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
    plans: BTreeMap<PlanName, PlanMetrics>,
    commit_to_ready: Histogram,
}

/// What the metrics need of a plan's last report.
struct PlanMetrics {
    phase: Phase,
    proven: bool,
    unreachable: Vec<Cluster>,
    cutover: CutoverMetrics,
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
        let phase = match before {
            Some(before) if report.activity == Activity::Loading => before.phase,
            _ => report.progress.phase,
        };
        if report.proven && before.is_some_and(|before| !before.proven) {
            self.commit_to_ready
                .observe((Timestamp::now().as_duration().as_secs_f64() - report.committed as f64).max(0.0));
        }
        self.plans.insert(
            plan.clone(),
            PlanMetrics { phase, proven: report.proven, unreachable, cutover: CutoverMetrics::of(report) },
        );
    }

    /// Only the leader speaks of plans and of Git.
    pub fn stand_by(&mut self) {
        self.plans.clear();
        self.git = GitHealth::default();
        self.state = StateHealth::default();
    }

    pub fn encode(&self, leader: bool, traffic: &Traffic) -> String {
        let mut registry = Registry::with_prefix("homeward");
        registry.register("leader", "Whether this replica holds the Lease", ConstGauge::new(i64::from(leader)));
        self.register_plans(&mut registry, leader);
        cutover::register(&mut registry, self.plans.iter().map(|(name, plan)| (name, &plan.cutover)));
        self.register_damage(&mut registry, leader);
        register_traffic(&mut registry, traffic);
        if leader {
            self.register_repairs_and_git(&mut registry);
        }
        let help = "From a commit's time until its plan was first Ready";
        registry.register("commit_to_ready_seconds", help, self.commit_to_ready.clone());
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).ok();
        text
    }

    fn register_plans(&self, registry: &mut Registry, leader: bool) {
        let in_phase = Family::<Labels, Gauge>::default();
        if leader {
            for phase in Phase::ALL {
                let count = self.plans.values().filter(|plan| plan.phase == phase).count();
                in_phase.get_or_create(&vec![("phase", phase.to_string())]).set(count as i64);
            }
        }
        let phases = Family::<Labels, Gauge>::default();
        let unreachable = Family::<Labels, Gauge>::default();
        for (name, plan) in &self.plans {
            phases.get_or_create(&vec![("plan", name.to_string()), ("phase", plan.phase.to_string())]).set(1);
            for cluster in &plan.unreachable {
                unreachable.get_or_create(&vec![("cluster", cluster.to_string())]).set(1);
            }
        }
        registry.register("plans", "Plans in each phase", in_phase);
        registry.register("plan_phase", "Each plan, with its phase", phases);
        registry.register("cluster_unreachable", "Clusters that a plan needs and that cannot be read", unreachable);
    }

    fn register_damage(&self, registry: &mut Registry, leader: bool) {
        let damaged = Family::<Labels, Gauge>::default();
        // The leader always reports the two CRDs, so that the metric exists even while nothing is damaged.
        if leader {
            for kind in [work::KIND, migration::KIND] {
                damaged.get_or_create(&vec![("part", StateHealth::crd_part(kind))]).set(0);
            }
        }
        for part in self.state.damaged.keys() {
            damaged.get_or_create(&vec![("part", part.clone())]).set(1);
        }
        registry.register("state_damaged", "Parts of the state on the hub that are missing or cannot be read", damaged);
    }

    fn register_repairs_and_git(&self, registry: &mut Registry) {
        let repairs = ConstCounter::new(self.state.repairs);
        registry.register("state_repairs", "Parts of the state on the hub that the leader has put back", repairs);
        let failures = ConstCounter::new(self.git.failures);
        registry.register("git_failures", "Fetches that failed, or whose head was not signed as required", failures);
        let last_good = ConstGauge::new(self.git.last_good.map_or(0, Timestamp::as_second));
        registry.register("git_last_success_timestamp_seconds", "When Git was last read", last_good);
    }
}

fn register_traffic(registry: &mut Registry, traffic: &Traffic) {
    let cluster = |place: &Place| match place {
        Place::Member(name) => ("cluster", name.to_string()),
        Place::Hub => ("cluster", "(hub)".to_owned()),
    };
    let requests = Family::<Labels, Counter>::default();
    for ((place, verb), count) in &traffic.requests {
        requests.get_or_create(&vec![cluster(place), ("verb", (*verb).into())]).inc_by(*count);
    }
    let errors = Family::<Labels, Counter>::default();
    for (place, count) in &traffic.errors {
        errors.get_or_create(&vec![cluster(place)]).inc_by(*count);
    }
    registry.register("cluster_requests", "Requests to API servers", requests);
    registry.register("cluster_errors", "Requests that failed, other than by a conflict or a missing object", errors);
}
