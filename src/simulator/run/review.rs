//! Compares a diff with what then happens, and a pass over some plans with a pass over all.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Simulation, ties::Ties};
use crate::{
    controller::PassResult,
    executor::Task,
    object::{Json, Key, PlanName, borrowed::Stamp, marks},
    planner::{self, Action, Activity, Batch, Outcome, Report, Scope, Step},
    simulator::{
        history::Event,
        objects::{MOUNTED, OWNED, every_key, is_deleted, is_marked, is_terminating, key},
        oracle::{DIFF, INCREMENTAL, Verdict, content, require},
    },
    state::{Change, migration::Phase},
};

/// Every object on the members. Null where there is none.
type Snapshot = BTreeMap<Key, Value>;

/// The actions that could have made `after` of `before`. None if nothing happened.
fn explanations(before: &Value, after: &Value) -> Option<&'static [Action]> {
    Some(match () {
        () if is_deleted(after) && !before.is_null() => &[Action::Delete, Action::Retire],
        () if content(before) == content(after) => return None,
        () if before.is_null() && is_marked(after) => &[Action::Create],
        () if before.is_null() => &[Action::Restore],
        () if Stamp::of(after).is_some() => &[Action::Retire],
        () if is_marked(after) && !is_marked(before) => &[Action::TakeOver],
        () if is_marked(after) => &[Action::Update, Action::Restore],
        // Whether a Namespace is empty is for the live diff to find out.
        () if after.annotation(marks::RETAINED).is_some() => &[Action::Retain, Action::Delete],
        () => &[Action::Restore, Action::Release],
    })
}

/// Whether a pass over every plan would take this step too, after the same checks.
fn is_planned(full: &Outcome, batch: &Batch, step: &Step) -> bool {
    let checked = |batch: &Batch| batch.rechecks.iter().map(|(key, _)| key.clone()).collect::<Vec<_>>();
    full.batches.iter().any(|other| {
        checked(other) == checked(batch)
            && other.steps.iter().any(|s| s.key == step.key && s.op.verb() == step.op.verb())
    })
}

impl Simulation<'_> {
    /// The objects whose Works are only in the controller's memory.
    pub(super) fn drafts(&self) -> BTreeSet<Key> {
        self.process.controller.world.works.own().filter(|(.., own)| own.is_a_draft).map(|(key, ..)| key).collect()
    }

    /// Call this right after the pass.
    pub(super) fn audit(&self, pass: &PassResult, drafts_before: &BTreeSet<Key>) -> Verdict {
        let controller = &self.process.controller;
        let full = planner::plan(&controller.world, &Scope::Everything);
        let ties = self.ties(&full);
        let mut steps: Vec<(&Batch, &Step)> = Vec::new();
        for job in &pass.jobs {
            if let Task::Steps(batch) = &job.task {
                steps.extend(batch.steps.iter().map(|step| (batch, step)));
            }
        }
        let mut admitted = BTreeSet::new();
        for change in &full.ledger {
            if let Change::Plan(plan, _) = change {
                admitted.insert(plan.clone());
            }
        }

        // A plan that shares only a Namespace with a new version hears of it once that is stored.
        let unheard = ties.tied_to(admitted.difference(&pass.changed).cloned().collect());
        for (batch, step) in &steps {
            let excused = ties.plans_on(&step.key).iter().any(|plan| unheard.contains(plan));
            require(excused || is_planned(&full, batch, step), INCREMENTAL, || {
                let messages = Vec::from_iter(full.plans.values().map(|report| &report.progress.message));
                format!("only a part would {} {}; all would say {messages:?}", step.op.verb(), step.key)
            })?;
        }

        let mut in_flux = admitted;
        // A pass takes back the confirmation of what it starts on, so planning again finds something else to do.
        in_flux.extend(steps.iter().flat_map(|(_, step)| ties.plans_on(&step.key)));
        // Making or dropping a draft is a step that is over as soon as it has started.
        in_flux.extend(self.drafts().symmetric_difference(drafts_before).flat_map(|key| ties.plans_on(key)));
        // The plan of a draft that is being applied is looked at again when that task ends, and not before.
        in_flux
            .extend(self.drafts().iter().filter(|key| controller.is_busy_with(key)).flat_map(|key| ties.plans_on(key)));
        // No event says that a window has shut.
        let timed = full.plans.iter().filter(|(_, report)| report.progress.waits_until.is_some());
        in_flux.extend(timed.map(|(plan, _)| plan.clone()));
        // A plan that stands still for another is looked at afterwards, but only if it is on the agenda.
        let stands_still = |plan: &&PlanName| controller.is_standing_still() && controller.has_on_its_agenda(plan);
        in_flux.extend(full.plans.keys().chain(controller.plans.keys()).filter(stands_still).cloned());
        let in_flux = ties.tied_to(in_flux);
        let shown = |plans: &BTreeMap<PlanName, Report>| {
            // While its objects are being read, nothing is made of a plan's report.
            let shown = |report: &Report| {
                (report.activity != Activity::Loading).then(|| {
                    (report.progress.clone(), report.activity.has_work_left(), report.activity == Activity::Finished)
                })
            };
            let steady = plans.iter().filter(|(name, _)| !in_flux.contains(*name));
            steady.map(|(name, report)| (name.clone(), shown(report))).collect::<Vec<_>>()
        };
        let kept = shown(&controller.plans);
        let fresh = shown(&full.plans);
        require(kept == fresh, INCREMENTAL, || {
            let [kept, fresh] = [&kept, &fresh].map(|reports| format!("{reports:#?}"));
            similar::TextDiff::from_lines(&kept, &fresh).unified_diff().to_string()
        })
    }

    /// By the records as they are, as `outcome` would have them, and the commit that the process has read.
    fn ties(&self, outcome: &Outcome) -> Ties {
        let mut ties = Ties::default();
        ties.add_records(&self.process.controller.world.ledger.plan_records());
        ties.add_records(&outcome.records);
        if let Some(tree) = self.tree_that_was_read() {
            ties.add_tree(tree);
        }
        ties
    }

    fn snapshot(&self) -> Snapshot {
        let servers = self.fake.0.borrow();
        every_key().map(|key| (key.clone(), servers.member(&key).clone())).collect()
    }

    pub(super) fn review(&mut self, commit: &Event) -> Verdict {
        self.settle()?;
        let before = self.snapshot();
        self.git.apply(commit);
        self.read_git(true);
        let diff = planner::plan(&self.process.controller.world, &Scope::Everything);
        let mut ties = self.ties(&diff);
        let warnings = planner::copies_that_follow(&diff);
        self.settle()?;
        ties.add_records(&self.process.controller.world.ledger.plan_records());
        let after = self.snapshot();
        let reports = &self.process.controller.plans;

        // A diff shows nothing of a version that cannot go ahead, nor that one will fail and be rolled back.
        let is_unforeseeable = |plan: &PlanName| {
            diff.plans.get(plan).is_some_and(|report| !report.obstacles.is_empty())
                || reports.get(plan).is_some_and(|report| report.progress.message.contains(" back to "))
        };
        let is_complete =
            |plan: &PlanName| reports.get(plan).is_none_or(|report| report.progress.phase == Phase::Ready);
        for (key, old) in &before {
            let plans = ties.plans_of(&key.id);
            let new = &after[key];
            // What comes of a terminating object is up to its operator.
            if plans.iter().copied().any(is_unforeseeable)
                || is_terminating(old)
                || self.followed_an_owner(key, &before, &after)
                || self.followed_its_original(key, &before, &after)
            {
                continue;
            }
            if warnings.iter().any(|warning| warning.contains(&format!("{key} is copied from"))) {
                continue;
            }
            let complete = plans.iter().copied().all(is_complete);
            let shown: Vec<Action> =
                diff.changes.iter().filter(|change| change.key == *key).map(|change| change.action).collect();
            let agrees = match explanations(old, new) {
                Some(actions) => shown.iter().any(|action| actions.contains(action) || !complete),
                // An update may be of the Work alone.
                None => !complete || shown.iter().all(|action| *action == Action::Update),
            };
            require(agrees, DIFF, || format!("it shows {shown:?} for {key}\n{}", crate::report::unified(old, new)))?;
        }
        Ok(())
    }

    /// Whether it is a copied dependency whose original another plan has only now created on the source.
    fn followed_its_original(&self, copy: &Key, before: &Snapshot, after: &Snapshot) -> bool {
        let came = |key: &Key| before[key].is_null() && !after[key].is_null();
        let head = self.git.head();
        let copying = head.values().filter(|plan| plan.dependencies && plan.targets.contains(&copy.cluster.as_str()));
        &*copy.id.name == MOUNTED
            && copying.filter_map(|plan| plan.source).any(|(source, _)| came(&key(source, MOUNTED)))
    }

    /// Whether it was deleted or created along with an owner. Only a survey of the member shows that beforehand.
    fn followed_an_owner(&self, owned: &Key, before: &Snapshot, after: &Snapshot) -> bool {
        let came_or_went = |key: &Key| before[key].at("/metadata/uid") != after[key].at("/metadata/uid");
        OWNED.contains(&&*owned.id.name)
            && came_or_went(owned)
            && self.history.owners.iter().any(|owner| came_or_went(&key(owned.cluster.as_str(), owner)))
    }
}
