//! What a plan's status says of its traffic, its checks and its hooks.

use std::collections::BTreeMap;

use crate::{
    object::Cluster,
    plan::{procedure::Hook, spec::HookPoint},
    planner::passage::{OnePassage, checks, routes},
    state::{
        passage::{Milestone, RunState, Way},
        passage_status::{CheckProgress, HookProgress, HookState, Share, TrafficProgress},
    },
    world::CheckId,
};

pub fn traffic(passage: &OnePassage<'_>) -> Option<TrafficProgress> {
    let stored = passage.stored;
    if stored.traffic.weights.is_empty() {
        return None;
    }
    let steps: Vec<i64> = match stored.way {
        Way::Move => stored.procedure.steps.iter().map(|step| step.percent.into()).collect(),
        Way::Revert => vec![100],
    };
    let step = steps.iter().filter(|step| **step <= stored.traffic.percent.into()).count() as i64;
    let mut shares = shares(passage);
    shares.sort_by_key(|share| stored.to.contains(&share.cluster));
    Some(TrafficProgress { shares, steps, step })
}

/// By the first weight that each side has on the clusters. If one cannot be read, by what the passage has stored.
fn shares(passage: &OnePassage<'_>) -> Vec<Share> {
    let mut weights: BTreeMap<&Cluster, Option<u64>> =
        passage.stored.traffic.sides().map(|side| (side, None)).collect();
    for route in routes::routes(passage).into_iter().filter(|route| route.object.seen.is_known()) {
        let content = route.object.live().map(|live| live.object.unpack()).unwrap_or_default();
        for weight in route.object.weights.iter().filter(|weight| weight.plan == passage.plan) {
            let is_there = !content.is_null();
            let now = weight.field.read(&content).first().copied().filter(|_| is_there).unwrap_or(0);
            weights.entry(weight.side).or_default().get_or_insert(now);
        }
    }
    let total: Option<u128> = weights.values().map(|weight| weight.map(u128::from)).sum();
    let stored = passage.stored.shares();
    let share = |(cluster, weight): (&Cluster, Option<u64>)| {
        let percent = match weight.zip(total.filter(|total| *total > 0)) {
            Some((weight, total)) => ((u128::from(weight) * 100 + total / 2) / total) as i64,
            None => stored.get(cluster).copied().unwrap_or(0).into(),
        };
        Share { cluster: cluster.clone(), percent }
    };
    weights.into_iter().map(share).collect()
}

/// They are listed until they end.
pub fn checks(passage: &OnePassage<'_>) -> Vec<CheckProgress> {
    let stored = passage.stored;
    match &stored.failure {
        Some(failure) => failure.checks.clone(),
        None if stored.milestone >= Milestone::Retiring || stored.is_over(&passage.record.version) => Vec::new(),
        None => checks::all(passage).iter().map(checks::OneCheck::progress).collect(),
    }
}

pub fn query_results(passage: &OnePassage<'_>) -> Vec<(CheckId, f64)> {
    checks::all(passage).into_iter().filter_map(|check| Some((check.id, check.reading?.number?))).collect()
}

pub fn hooks(passage: &OnePassage<'_>) -> Vec<HookProgress> {
    let stored = passage.stored;
    let on_one_cluster = |hook: &Hook, cluster: &Cluster| {
        let run = stored.run_of(hook, cluster);
        let state = match run.map(|run| &run.state) {
            // It was added after its moment.
            None if stored.milestone >= Milestone::after(hook.at) => return None,
            None => HookState::Pending,
            Some(RunState::Due | RunState::Running) => HookState::Running,
            Some(RunState::Succeeded) => HookState::Succeeded,
            Some(RunState::Failed(_)) => HookState::Failed,
            Some(RunState::Skipped) => HookState::Skipped,
        };
        let job = run.map(|run| format!("{}/{}", run.job.id.namespace, run.job.id.name));
        Some(HookProgress { name: hook.name.clone(), at: hook.at, cluster: cluster.clone(), state, job })
    };
    let hooks = HookPoint::ALL.into_iter().flat_map(|point| stored.hooks_at(point));
    hooks
        .flat_map(|hook| stored.clusters_of(hook).into_iter().filter_map(|cluster| on_one_cluster(hook, cluster)))
        .collect()
}
