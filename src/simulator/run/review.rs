//! Compares a diff with what then happens, and a pass over some plans with a pass over all.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Simulation;
use crate::{
    controller::Pass,
    executor::Task,
    kinds,
    object::{
        Json, PlanName,
        marks::{self, Stamp},
    },
    planner::{self, Action, Batch, Report, Scope},
    simulator::{
        history::Event,
        oracle::{DIFF, INCREMENTAL, Verdict, every_key, member, require},
    },
    state::{Change, migration::Phase},
};

/// The actions that could have made `after` of `before`. None if nothing happened.
fn explanations(before: &Value, after: &Value) -> Option<&'static [Action]> {
    let marked = |object: &Value| object.label(marks::INSTALLATION).is_some();
    let content = |object: &Value| kinds::without_server_fields(object.clone());
    Some(match () {
        () if content(before) == content(after) => return None,
        () if before.is_null() && marked(after) => &[Action::Create],
        () if before.is_null() => &[Action::Restore],
        () if after.is_null() => &[Action::Delete, Action::Retire],
        () if Stamp::of(after).is_some() => &[Action::Retire],
        () if marked(after) && !marked(before) => &[Action::TakeOver],
        () if marked(after) => &[Action::Update, Action::Restore],
        // Whether a Namespace is empty is for the live diff to find out.
        () if after.annotation(marks::RETAINED).is_some() => &[Action::Retain, Action::Delete],
        () => &[Action::Restore, Action::Release],
    })
}

impl Simulation<'_> {
    /// Call this right after the pass.
    pub(super) fn audit(&self, pass: &Pass) -> Verdict {
        let controller = &self.process.controller;
        let full = planner::plan(&controller.world, &Scope::Everything);
        let shown = |plans: &BTreeMap<PlanName, Report>| {
            // While its objects are being read, nothing is made of a plan's report.
            let shown =
                |report: &Report| (!report.loading).then(|| (report.progress.clone(), report.pending, report.finished));
            plans.iter().map(|(name, report)| (name.clone(), shown(report))).collect::<Vec<_>>()
        };
        // A pass takes back the confirmation of what it starts on, so only the steps of such a pass are compared.
        let steps =
            pass.jobs.iter().filter_map(|job| if let Task::Steps(batch) = &job.task { Some(batch) } else { None });
        let mut steps = steps.flat_map(|batch| batch.steps.iter().map(move |step| (batch, step))).peekable();
        let (kept, fresh) = (shown(&controller.plans), shown(&full.plans));
        // A plan that shares only a Namespace with a new version hears of it once that is stored.
        let admitted = full.ledger.iter().filter_map(|change| match change {
            Change::Record(plan, _) => Some(plan),
            Change::Entry(..) => None,
        });
        let admitted: Vec<&PlanName> = admitted.collect();
        if admitted.iter().any(|plan| !pass.changed.contains(*plan)) {
            return Ok(());
        }
        // No event says that a window has shut.
        let timed = full.plans.values().any(|report| report.progress.waits_until.is_some());
        require(steps.peek().is_some() || !admitted.is_empty() || timed || kept == fresh, INCREMENTAL, || {
            let [kept, fresh] = [&kept, &fresh].map(|reports| format!("{reports:#?}"));
            similar::TextDiff::from_lines(&kept, &fresh).unified_diff().to_string()
        })?;
        steps.try_for_each(|(batch, step)| {
            let checked = |batch: &Batch| batch.checks.iter().map(|(key, _)| key.clone()).collect::<Vec<_>>();
            let same = |other: &Batch| {
                checked(other) == checked(batch)
                    && other.steps.iter().any(|s| s.key == step.key && s.op.verb() == step.op.verb())
            };
            require(full.batches.iter().any(same), INCREMENTAL, || {
                format!("only a part would {} {}", step.op.verb(), step.key)
            })
        })
    }

    pub(super) fn review(&mut self, commit: &Event) -> Verdict {
        self.settle()?;
        let snapshot = |simulation: &Self| {
            let servers = simulation.fake.0.borrow();
            every_key().map(|key| (member(&servers, &key).clone(), key)).collect::<Vec<_>>()
        };
        let before = snapshot(self);
        self.git.apply(commit);
        self.read_git(true);
        let outcome = planner::plan(&self.process.controller.world, &Scope::Everything);
        self.settle()?;
        let complete = self.process.controller.plans.values().all(|report| report.progress.phase == Phase::Ready);
        let foreseeable = outcome.plans.values().all(|report| report.obstacles.is_empty())
            && self.process.controller.plans.values().all(|report| !report.progress.message.contains(" back to "));
        for ((before, key), (after, _)) in before.into_iter().zip(snapshot(self)).filter(|_| foreseeable) {
            let shown: Vec<Action> =
                outcome.changes.iter().filter(|change| change.key == key).map(|change| change.action).collect();
            let agrees = match explanations(&before, &after) {
                Some(actions) => shown.iter().any(|action| actions.contains(action) || !complete),
                // An update may be of the Work alone.
                None => !complete || shown.iter().all(|action| *action == Action::Update),
            };
            require(agrees, DIFF, || {
                format!("it shows {shown:?} for {key}\n{}", crate::report::unified(&before, &after))
            })?;
        }
        Ok(())
    }
}
