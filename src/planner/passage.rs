//! Moves each plan's [`Passage`] on: its hooks, its checks and the steps of its traffic.
//!
//! Going forward is the work of gates, which the stages list. What has to happen wherever the plan stands is done
//! before any gate is asked: noticing a failure, sending the traffic back, and tidying up.

pub mod checks;
pub mod hooks;
mod one_passage;
pub mod restarts;
pub mod routes;
mod routing_delay;
mod sides;
mod tidy;
pub mod traffic;
mod trial;

pub use self::one_passage::OnePassage;
use super::{
    decision::Next,
    gate::{Pass, Proposal, Verdict, teardown::is_yet_to_be_retired},
    reason::{Prerequisite, Wait},
};
use crate::{
    object::{Key, PlanName},
    plan::spec::HookPoint,
    state::passage::{Milestone, Passage, Way},
};

pub fn look_after_all(pass: &Pass<'_>) {
    for passage in OnePassage::all(pass).filter(OnePassage::is_saved) {
        routing_delay::watch(&passage);
        trial::watch(&passage);
        tidy::up(&passage);
    }
}

/// A passage that has failed goes no further. Nor does a removed plan while it may only have been renamed.
pub fn may_go_on(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    let Some(stored) = &pass.plan_record(plan).passage else { return Verdict::Go };
    let Some(passage) = OnePassage::of(pass, plan) else { return Verdict::Wait(Wait::For(Prerequisite::NewName)) };
    let draft = &passage.passing().draft;
    let is_set_back =
        |draft: &Passage| draft.attempt != stored.attempt || draft.traffic.percent != stored.traffic.percent;
    if draft.failure.is_some() {
        Verdict::Wait(Wait::For(Prerequisite::Retry))
    } else {
        Verdict::unless(is_set_back(draft).then_some(Wait::Saving))
    }
}

pub fn before_start_hooks_have_run(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    OnePassage::gate(pass, plan, |passage| hooks::run(passage, HookPoint::BeforeStart))
}

pub fn before_cutover_hooks_have_run(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    OnePassage::gate(pass, plan, |passage| hooks::run(passage, HookPoint::BeforeCutover))
}

pub fn after_cutover_hooks_have_run(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    OnePassage::gate(pass, plan, |passage| {
        // Until each source is on its way down, it is not known whether there is a cutover to approve first.
        let undecided = pass.of_plan(plan).find(|step| !step.goes_down() && is_yet_to_be_retired(*step));
        match undecided.filter(|_| passage.stored.milestone < Milestone::Retiring) {
            Some(step) => Verdict::Wait(Wait::For(Prerequisite::WholePlan(step.object.key.clone()))),
            None => hooks::run(passage, HookPoint::AfterCutover),
        }
    })
}

/// That the trial is over is stored before anything goes down. A failure could otherwise send the traffic back to a side
/// that is being stopped.
pub fn trial_is_over(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    OnePassage::gate(pass, plan, |passage| {
        if passage.stored.milestone >= Milestone::Retiring || !has_a_retire_stage(passage) {
            return Verdict::Go;
        }
        passage.reach(Milestone::Retiring);
        Verdict::Wait(Wait::Saving)
    })
}

fn has_a_retire_stage(passage: &OnePassage<'_>) -> bool {
    passage.stored.way == Way::Revert || passage.record.version.retires()
}

/// This gate is open while the outgoing side goes down, and then holds back only its Namespaces, which a hook may need.
pub fn after_retire_hooks_have_run(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    let is_still_to_go = |step: Proposal<'_>| {
        let goes =
            step.goes_down() || (step.object.is_to_retire() && !step.is_done()) || step.decision.weights.is_some();
        goes && !step.object.key.id.is_namespace() && !step.decision.lingers
    };
    OnePassage::gate(pass, plan, |passage| {
        if !has_a_retire_stage(passage) || pass.of_plan(plan).any(is_still_to_go) {
            return Verdict::Go;
        }
        hooks::run(passage, HookPoint::AfterRetire)
    })
}

/// A Namespace with a hook's Job in it is not empty, and would be retained.
pub fn hook_jobs_have_gone(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let Key { cluster, id: namespace } = step.object.key;
    if !namespace.is_namespace() || !matches!(step.next(), Next::Do(op) if op.writes_to_member()) {
        return Verdict::Go;
    }
    let may_have_one_there = |passage: OnePassage<'_>| {
        let OnePassage { stored, record, .. } = passage;
        let has_hooks_ahead = !stored.is_over(&record.version) && stored.hooks_at(HookPoint::AfterRetire).count() > 0;
        let mut to_go = stored.jobs().filter(|job| record.version.claims.is_empty() || stored.old_jobs.contains(job));
        has_hooks_ahead || to_go.any(|job| job.cluster == *cluster && job.id.namespace == namespace.name)
    };
    let mut passages = step.object.plans().filter_map(|plan| OnePassage::of(pass, plan));
    Verdict::unless(passages.any(may_have_one_there).then_some(Wait::For(Prerequisite::HookJobs)))
}
