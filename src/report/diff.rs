//! A review as data. Its JSON form is a promise to scripts.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{
    change::Change,
    count,
    danger::{self, Danger},
    order::{self, Order},
    some,
};
use crate::{
    kinds::Kind,
    object::{Cluster, PlanName},
    plan::Suspension,
    planner::{self, Action, Outcome},
    state::migration::Phase,
    words::gather,
    world::World,
};

#[derive(Debug, Default, Serialize)]
pub struct Diff {
    pub verdict: String,
    pub dangers: Vec<Danger>,
    /// By plan, in the order in which they will happen.
    pub changes: Vec<Change>,
    pub order: Vec<Order>,
    pub blocked: Vec<Blocked>,
    pub warnings: Vec<String>,
    /// What could not be read. The changes may be incomplete.
    pub errors: Vec<String>,
    /// What cannot be known without a cluster.
    pub unknowns: Vec<String>,
    /// Plans that were removed without being finalized.
    pub rollbacks: Vec<PlanName>,
    /// Plans that were removed, and whose version in force is not known.
    #[serde(skip)]
    pub(super) unseen: Vec<PlanName>,
}

#[derive(Debug, Serialize)]
pub struct Blocked {
    pub plan: PlanName,
    pub reason: &'static str,
    pub message: String,
    #[serde(skip)]
    pub phase: Phase,
}

/// Changes that are the same but for their cluster.
pub struct Alike<'a> {
    pub change: &'a Change,
    pub clusters: Vec<&'a Cluster>,
}

/// A plan's clusters that get the same number of each action.
pub struct Row<'a> {
    pub plan: &'a PlanName,
    pub clusters: Vec<&'a Cluster>,
    pub counts: BTreeMap<Action, usize>,
}

pub fn tally<'a>(changes: impl IntoIterator<Item = &'a Change>) -> BTreeMap<Action, usize> {
    let mut counts = BTreeMap::new();
    changes.into_iter().for_each(|change| *counts.entry(change.action).or_default() += 1);
    counts
}

impl Diff {
    /// What the planner alone has to say. [`Self::conclude`] completes it.
    pub(super) fn begin(world: &World, outcome: &Outcome) -> Self {
        let mut diff = Self { warnings: planner::warnings(world), ..Self::default() };
        diff.warnings.extend(planner::copies_that_follow(outcome));
        if let Some(head) = &world.head {
            diff.warnings.extend(head.catalog.warnings().map(ToString::to_string));
            diff.errors.extend(head.catalog.nameless_problems().map(ToString::to_string));
        }
        for (plan, report) in &outcome.plans {
            diff.blocked.extend(report.obstacles.iter().map(|obstacle| Blocked {
                plan: plan.clone(),
                reason: obstacle.reason,
                message: obstacle.message.clone(),
                phase: obstacle.phase,
            }));
            let unreachable = report.unreachable.iter();
            diff.errors.extend(unreachable.map(|(cluster, why)| format!("{plan}: {cluster} cannot be read: {why}")));
            diff.warnings.extend(report.remarks.iter().map(|remark| format!("{plan}: {remark}")));
            diff.rollbacks.extend(report.rollback.then(|| plan.clone()));
        }
        diff
    }

    pub(super) fn conclude(mut self, world: &World, outcome: &Outcome) -> Self {
        self.changes.sort_by_cached_key(|change| {
            let (wave, tier) = (i64::from(change.wave), Kind::of(&change.id.kind).tier as i8);
            let (wave, tier) = if change.down { (-wave, -tier) } else { (wave, tier) };
            (change.plan.clone(), change.down, wave, change.cluster.clone(), tier)
        });
        self.blocked.sort_by(|a, b| a.plan.cmp(&b.plan));
        self.dangers.extend(danger::find(&self, world, outcome));
        self.dangers.sort();
        self.order = order::of(&self.changes, outcome);
        self.verdict = match (self.subject(world, outcome), self.dangers.len()) {
            (None, 0) => self.summary(),
            (None, dangers) => format!("{} {}.", self.summary(), count(dangers, "danger")),
            (Some(subject), 0) => format!("{subject}: {}", self.summary()),
            (Some(subject), dangers) => format!("{subject}: {} {}.", self.summary(), count(dangers, "danger")),
        };
        self
    }

    fn subject(&self, world: &World, outcome: &Outcome) -> Option<String> {
        if !self.rollbacks.is_empty() {
            return Some(format!("This is a rollback of {}", some(&self.rollbacks, 3)));
        }
        if !self.unseen.is_empty() {
            return Some(format!("This may be a rollback of {}", some(&self.unseen, 3)));
        }
        let plans: BTreeSet<&PlanName> = self.changes.iter().map(|change| &change.plan).collect();
        let retires = self.changes.iter().find(|change| change.action == Action::Retire);
        let is_finishing = |plan: &PlanName| {
            outcome.records.get(plan).is_some_and(|record| record.removal.is_some())
                && outcome.plans.get(plan).is_some_and(|report| report.progress.finalized)
        };
        match (Vec::from_iter(&plans).as_slice(), retires) {
            ([], _) => None,
            _ if plans.iter().all(|plan| is_finishing(plan)) => Some(format!("This finishes {}", some(&plans, 3))),
            ([plan], Some(retired)) => {
                let targets = outcome.records.get(**plan)?.version.targets.keys();
                Some(format!("This moves {plan} from {} to {}", retired.cluster, some(targets, 3)))
            }
            ([plan], None) if self.changes.iter().all(|change| change.work_only) => {
                let (before, after) = (world.ledger.plan_records(), &outcome.records.get(**plan)?.suspension);
                let before = &before.get(**plan)?.suspension;
                let turned = |from: &Suspension, to: &Suspension| {
                    let clusters = self.changes.iter().map(|change| &change.cluster);
                    some(
                        clusters.filter(|cluster| !from.covers(cluster) && to.covers(cluster)).collect::<BTreeSet<_>>(),
                        3,
                    )
                };
                Some(match (turned(before, after), turned(after, before)) {
                    (suspended, resumed) if suspended.is_empty() == resumed.is_empty() => {
                        format!("This changes {plan}")
                    }
                    (suspended, resumed) if resumed.is_empty() => format!("This suspends {plan} on {suspended}"),
                    (_, resumed) => format!("This resumes {plan} on {resumed}"),
                })
            }
            _ => Some(format!("This changes {}", some(plans, 3))),
        }
    }

    pub(super) fn summary(&self) -> String {
        let actions = tally(&self.changes).into_iter().map(|(action, number)| format!("{number} to {}", action.verb()));
        let mut parts: Vec<String> = actions.collect();
        for (phase, word) in [(Phase::Held, "held"), (Phase::Blocked, "blocked"), (Phase::Invalid, "invalid")] {
            let plans: BTreeSet<_> = self.blocked.iter().filter(|b| b.phase == phase).map(|b| &b.plan).collect();
            parts.extend((!plans.is_empty()).then(|| format!("{} {word}", count(plans.len(), "plan"))));
        }
        parts.extend(
            (!self.errors.is_empty()).then(|| format!("{}, so there may be more", count(self.errors.len(), "error"))),
        );
        match parts.is_empty() {
            true if self.dangers.is_empty() => "No changes.".into(),
            true if self.unseen.is_empty() => "No object changes.".into(),
            true => "its changes cannot be listed.".into(),
            false => format!("{}.", parts.join(", ")),
        }
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            _ if !self.errors.is_empty() || self.blocked.iter().any(|blocked| blocked.phase == Phase::Invalid) => 2,
            _ if !self.blocked.is_empty() => 3,
            _ => u8::from(!self.changes.is_empty() || !self.dangers.is_empty()),
        }
    }

    pub(super) fn alike(&self) -> Vec<Alike<'_>> {
        let changes = self.changes.iter().map(|c| ((&c.plan, c.action, &c.id, &c.diff, &c.note), c));
        let groups = gather(changes).into_iter();
        groups.map(|(_, all)| Alike { change: all[0], clusters: all.iter().map(|c| &c.cluster).collect() }).collect()
    }

    pub(super) fn rows(&self) -> Vec<Row<'_>> {
        let clusters = gather(self.changes.iter().map(|change| ((&change.plan, &change.cluster), change)));
        let rows = gather(clusters.into_iter().map(|((plan, cluster), changes)| ((plan, tally(changes)), cluster)));
        rows.into_iter().map(|((plan, counts), clusters)| Row { plan, clusters, counts }).collect()
    }

    /// Each sequence of steps once, with the plans that follow it.
    pub(super) fn sequences(&self) -> Vec<(&[String], Vec<&PlanName>)> {
        gather(self.order.iter().map(|order| (&order.steps[..], &order.plan)))
    }

    /// Errors, and what stops a plan. Holds are among the dangers.
    pub(super) fn obstacles(&self) -> impl Iterator<Item = (&'static str, String)> {
        let blocked = self.blocked.iter().filter(|blocked| blocked.phase != Phase::Held).map(|blocked| {
            (
                if blocked.phase == Phase::Invalid { "invalid" } else { "blocked" },
                format!("{}: {}", blocked.plan, blocked.message),
            )
        });
        self.errors.iter().map(|error| ("error", error.clone())).chain(blocked)
    }
}
