//! The sentences of a plan's status.

use super::report::Obstacle;
use crate::{
    git,
    object::{Cluster, PlanName},
    plan::spec::Retire,
    planner::reason::Hold,
    state::{PlanRecord, migration::Phase, rollout_state::Failure},
    words::{some, split_off_the_log},
};

/// A Migration's message lists this many conflicts, errors or remarks. A diff lists them all.
pub const LISTED: usize = 50;

pub fn obstacles(all: &[Obstacle], phase: Phase) -> String {
    let messages: Vec<&str> =
        all.iter().filter(|obstacle| obstacle.phase == phase).map(|obstacle| &*obstacle.message).collect();
    if messages.len() <= LISTED {
        return messages.join("\n");
    }
    format!("{}\nand {} more; `homeward diff` lists them all", messages[..LISTED].join("\n"), messages.len() - LISTED)
}

/// One approval covers all of `alike`, so their objects are named. They have one reason, and there is at least one.
pub fn held(plan: &PlanName, alike: &[&Hold]) -> String {
    let description = alike[0].reason.describe(plan);
    if alike.len() == 1 {
        return description;
    }
    let others = some(alike[1..].iter().filter_map(|hold| hold.object.as_ref()), LISTED);
    let others = if others.is_empty() { others } else { format!("; approving also covers {others}") };
    let (cause, log) = split_off_the_log(&description);
    format!("{cause} ({} steps are held for this{others}){log}", alike.len())
}

pub fn ready(record: &PlanRecord) -> String {
    let targets = record.version.targets.keys().map(Cluster::as_str).collect::<Vec<_>>().join(", ");
    match &record.version.source {
        Some(source) if source.retire == Retire::Keep => {
            format!("healthy on {targets}; {} is kept as it was", source.cluster)
        }
        Some(source) => format!("healthy on {targets}; {} is retired", source.cluster),
        None => format!("healthy on {targets}"),
    }
}

pub fn failed(record: &PlanRecord, cause: &str) -> String {
    format!("{cause}; it goes on if that heals, or {}", how_to_revert(record))
}

/// `shares` says how the traffic is divided now.
pub fn failed_its_trial(plan: &PlanName, record: &PlanRecord, cause: &str, shares: Option<String>) -> String {
    let shares = shares.map(|shares| format!("; the traffic is at {shares}")).unwrap_or_default();
    format!("{cause}{shares}; commit a fix, run `homeward retry {plan}`, or {}", how_to_revert(record))
}

pub fn rolled_back(record: &PlanRecord, failure: &Failure, is_under_way: bool) -> String {
    let to = if record.version.claims.is_empty() { "the baselines" } else { "its last Ready version" };
    let verb = if is_under_way { "rolling" } else { "rolled" };
    let (cause, log) = split_off_the_log(&failure.cause);
    format!("{verb} back to {to}, because {cause}; to bring Git into line, {}{log}", how_to_revert(record))
}

/// The command that undoes every commit since the plan was last Ready.
fn how_to_revert(record: &PlanRecord) -> String {
    let commits = &record.rollout_state.commits;
    if commits.is_empty() {
        return format!("run `git revert {}`", git::short(&record.change.id));
    }
    let mainline = if commits.iter().any(|commit| commit.ends_with(git::MERGE)) { " -m 1" } else { "" };
    let newest_first: Vec<&str> = commits.iter().rev().map(|commit| git::short(commit)).collect();
    format!("run `git revert{mainline} {}`", newest_first.join(" "))
}
