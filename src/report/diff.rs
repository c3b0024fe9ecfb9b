//! A review as data. Its JSON form is a promise to scripts.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{
    change::{Change, tally},
    danger::{Danger, Kind},
    fold::fold,
    order::Order,
};
use crate::{
    object::{Cluster, PlanName},
    planner::{self, Action, Outcome},
    state::{Finding, finding, migration::Phase},
    words::{count, gather},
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
    /// What will break on the targets, or may. Only a live diff has any.
    pub findings: Vec<PlanFinding>,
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
    /// How many encrypted files have changed that could not be read.
    #[serde(skip)]
    pub(super) unread: usize,
    /// The objects and the places in files that warnings may be about.
    #[serde(skip)]
    pub(super) subjects: BTreeSet<String>,
    /// The objects' diffs have been left out.
    #[serde(skip)]
    pub(super) is_a_summary: bool,
}

#[derive(Debug, Serialize)]
pub struct PlanFinding {
    pub plan: PlanName,
    #[serde(flatten)]
    pub finding: Finding,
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

impl Diff {
    /// What the planner alone has to say. [`Self::conclude`] completes it.
    pub(super) fn begin(world: &World, outcome: &Outcome) -> Self {
        let mut diff = Self { warnings: planner::warnings(world), ..Self::default() };
        diff.warnings.extend(planner::copies_that_follow(outcome));
        if let Some(head) = &world.head {
            diff.warnings.extend(head.catalog.warnings().map(ToString::to_string));
            diff.subjects.extend(head.catalog.warnings().map(|warning| warning.place()));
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
            let of_this_plan = |finding: &Finding| PlanFinding { plan: plan.clone(), finding: finding.clone() };
            diff.findings.extend(report.findings.iter().map(of_this_plan));
            if report.rollback {
                diff.rollbacks.push(plan.clone());
            }
        }
        diff
    }

    /// For `--summary`.
    pub fn leave_out_the_diffs(&mut self) {
        self.changes.iter_mut().for_each(|change| change.diff.clear());
        self.is_a_summary = true;
    }

    pub(super) fn summary(&self) -> String {
        let actions = tally(&self.changes).into_iter().map(|(action, number)| format!("{number} to {}", action.verb()));
        let mut parts: Vec<String> = actions.collect();
        let in_phase = |phase| self.blocked.iter().filter(move |one| one.phase == phase).map(|one| &one.plan);
        // A plan whose cutover will be held is not held yet, but its danger says "Held" all the same.
        let to_be_held = self.dangers.iter().filter(|danger| danger.kind == Kind::Hold).map(|danger| &danger.plan);
        let stopped = [
            (BTreeSet::from_iter(in_phase(Phase::Held).chain(to_be_held)), "held"),
            (in_phase(Phase::Blocked).collect(), "blocked"),
            (in_phase(Phase::Invalid).collect(), "invalid"),
        ];
        for (plans, word) in stopped.iter().filter(|(plans, _)| !plans.is_empty()) {
            parts.push(format!("{} {word}", count(plans.len(), "plan")));
        }
        if self.blockers() > 0 {
            parts.push(count(self.blockers(), "blocker"));
        }
        if !self.errors.is_empty() {
            parts.push(format!("{}, so there may be more", count(self.errors.len(), "error")));
        }
        if self.unread > 0 {
            parts.push(format!("{} changed, so there may be more", count(self.unread, "encrypted file")));
        }
        if !parts.is_empty() {
            format!("{}.", parts.join(", "))
        } else if self.dangers.is_empty() {
            "No changes.".into()
        } else if self.unseen.is_empty() {
            "No object changes.".into()
        } else {
            "its changes cannot be listed.".into()
        }
    }

    pub(super) fn blockers(&self) -> usize {
        self.findings.iter().filter(|one| one.finding.is_a_blocker()).count()
    }

    pub(super) fn like_findings(&self) -> Vec<finding::Alike<'_>> {
        finding::alike(self.findings.iter().map(|one| &one.finding))
    }

    pub(super) fn folded_warnings(&self) -> Vec<String> {
        fold(&self.warnings, &self.subjects)
    }

    /// 0 for no changes, 1 for changes, 2 for an error, and 3 for a blocker or a plan that would be blocked or held.
    pub fn exit_code(&self) -> u8 {
        if !self.errors.is_empty() || self.blocked.iter().any(|blocked| blocked.phase == Phase::Invalid) {
            2
        } else if !self.blocked.is_empty() || self.blockers() > 0 {
            3
        } else if !self.changes.is_empty() || !self.dangers.is_empty() || self.unread > 0 {
            1
        } else {
            0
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
