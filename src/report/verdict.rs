//! Completes a diff: sorts its changes, finds its dangers and their order, and sums it all up in one line.

use std::collections::BTreeSet;

use super::{diff::Diff, find_dangers, order};
use crate::{
    kinds::Kind,
    object::PlanName,
    plan::Suspension,
    planner::{Action, Outcome},
    words::{count, some},
    world::World,
};

impl Diff {
    pub(super) fn conclude(mut self, world: &World, outcome: &Outcome) -> Self {
        self.changes.sort_by_cached_key(|change| {
            let (wave, tier) = (i64::from(change.wave), Kind::of(&change.id.kind).tier as i8);
            let (wave, tier) = if change.down { (-wave, -tier) } else { (wave, tier) };
            (change.plan.clone(), change.down, wave, change.cluster.clone(), tier)
        });
        self.blocked.sort_by(|a, b| a.plan.cmp(&b.plan));
        self.dangers.extend(find_dangers::find(&self, world, outcome));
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
}
