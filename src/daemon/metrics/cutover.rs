//! The metrics of traffic, checks and hooks.

use std::sync::atomic::AtomicU64;

use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{
    object::{Cluster, PlanName},
    planner::Report,
    state::passage_status::{CheckProgress, CheckState, HookProgress, TrafficProgress},
    world::CheckId,
};

type Gauges = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;

/// What they need of a plan's last report.
pub struct CutoverMetrics {
    traffic: Option<TrafficProgress>,
    checks: Vec<CheckProgress>,
    query_results: Vec<(CheckId, f64)>,
    hooks: Vec<HookProgress>,
}

impl CutoverMetrics {
    pub fn of(Report { progress, query_results, .. }: &Report) -> Self {
        Self {
            traffic: progress.traffic.clone(),
            checks: progress.checks.clone(),
            query_results: query_results.clone(),
            hooks: progress.hooks.clone(),
        }
    }
}

pub fn register<'a>(registry: &mut Registry, plans: impl Iterator<Item = (&'a PlanName, &'a CutoverMetrics)>) {
    let [shares, step, steps, passing, failures, results, hooks] = std::array::from_fn(|_| Gauges::default());
    for (plan, metrics) in plans {
        let set = |gauges: &Gauges, labels: &[(&'static str, &str)], value: f64| {
            let labels = [("plan", plan.as_str())].into_iter().chain(labels.iter().copied());
            gauges.get_or_create(&labels.map(|(name, value)| (name, value.to_owned())).collect()).set(value);
        };
        if let Some(traffic) = &metrics.traffic {
            set(&step, &[], traffic.step as f64);
            set(&steps, &[], traffic.steps.len() as f64);
            for share in &traffic.shares {
                set(&shares, &[("cluster", share.cluster.as_str())], share.percent as f64 / 100.0);
            }
        }
        for check in metrics.checks.iter().filter(|check| check.state != CheckState::Pending) {
            let labels = of_check(&check.name, check.cluster.as_ref());
            set(&passing, &labels, f64::from(check.state == CheckState::Passing));
            set(&failures, &labels, check.failures as f64);
        }
        for (check, result) in metrics.query_results.iter().filter(|(_, result)| result.is_finite()) {
            set(&results, &of_check(&check.name, check.cluster.as_ref()), *result);
        }
        for hook in &metrics.hooks {
            let state = format!("{:?}", hook.state);
            set(&hooks, &[("hook", &hook.name), ("cluster", hook.cluster.as_str()), ("state", &state)], 1.0);
        }
    }
    registry.register("traffic_share", "Each side's share of a plan's traffic, from 0 to 1", shares);
    registry.register("traffic_step", "The step of the shift that has begun, or 0", step);
    registry.register("traffic_steps", "How many steps the shift has", steps);
    registry.register("check_passing", "Whether a check passed the last time", passing);
    registry.register("check_failures", "How often a check has failed in a row", failures);
    registry.register("check_value", "The last result of a check's query", results);
    registry.register("hook_state", "Each hook of the present move, with its state", hooks);
}

fn of_check<'a>(name: &'a str, cluster: Option<&'a Cluster>) -> [(&'static str, &'a str); 2] {
    [("check", name), ("cluster", cluster.map_or("", Cluster::as_str))]
}
