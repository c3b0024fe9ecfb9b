//! Completes a diff: sorts its changes, finds its dangers and their order, and sums it all up in one line.

use std::collections::BTreeSet;

use super::{diff::Diff, find_dangers, order};
use crate::{
    object::PlanName,
    plan::Suspension,
    planner::{Action, Outcome},
    words::{count, some},
    world::World,
};

impl Diff {
    pub(super) fn conclude(mut self, world: &World, outcome: &Outcome) -> Self {
        self.changes.sort_by(|a, b| (&a.plan, &a.position).cmp(&(&b.plan, &b.position)));
        self.blocked.sort_by(|a, b| a.plan.cmp(&b.plan));
        self.dangers.extend(find_dangers::find(&self, world, outcome));
        self.dangers.sort();
        self.order = order::of(&self.changes, outcome);
        if self.warnings.len() > 1 {
            let claims = outcome.records.values().flat_map(|record| record.claims());
            self.subjects.extend(claims.map(|(key, _)| key.id.to_string()));
        }
        let mut verdict = self.summary();
        if let Some(subject) = self.subject(world, outcome) {
            verdict = format!("{subject}: {verdict}");
        }
        if !self.dangers.is_empty() {
            verdict = format!("{verdict} {}.", count(self.dangers.len(), "danger"));
        }
        self.verdict = verdict;
        self
    }

    /// What the commit does as a whole, such as "This moves shop from blue to green".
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
                let before = &world.ledger.plan_record(plan)?.suspension;
                let after = &outcome.records.get(**plan)?.suspension;
                Some(self.change_of_suspension(plan, before, after))
            }
            _ => Some(format!("This changes {}", some(plans, 3))),
        }
    }

    fn change_of_suspension(&self, plan: &PlanName, before: &Suspension, after: &Suspension) -> String {
        let clusters: BTreeSet<_> = self.changes.iter().map(|change| &change.cluster).collect();
        let suspended = some(clusters.iter().filter(|cluster| !before.covers(cluster) && after.covers(cluster)), 3);
        let resumed = some(clusters.iter().filter(|cluster| before.covers(cluster) && !after.covers(cluster)), 3);
        if !suspended.is_empty() && resumed.is_empty() {
            format!("This suspends {plan} on {suspended}")
        } else if suspended.is_empty() && !resumed.is_empty() {
            format!("This resumes {plan} on {resumed}")
        } else {
            format!("This changes {plan}")
        }
    }
}
