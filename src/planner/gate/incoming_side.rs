//! Nothing goes down until what replaces it is up. This is the rule that keeps the last healthy copy.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{
    pass::{Note, Pass},
    proposal::{Proposal, Verdict},
};
use crate::{
    kinds::Tier,
    object::PlanName,
    planner::{
        admit::Issue,
        decision::{Next, Readiness},
        objects::ObjectState,
        reason::{Prerequisite, Wait},
        step::Recheck,
    },
    state::{Checkpoint, passage::Milestone},
};

/// A plan goes down whole or not at all. With one step held, half an application would be left.
pub fn no_step_is_stopped(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    // An invalid version is no obstacle, since the one in force goes on as if it had not been committed.
    let issue = pass.objects.admission.plans.get(plan).and_then(|plan| plan.issue.as_ref());
    if issue.is_some_and(|issue| !matches!(issue, Issue::Invalid(_))) {
        return Verdict::Wait(Wait::For(Prerequisite::NewVersion));
    }
    let is_stopped = |step: &Proposal<'_>| match step.decision.next {
        Next::Hold(_) => step.goes_down(),
        Next::Block(_) | Next::Wait(Wait::Loading | Wait::Wanted(_) | Wait::Git) => true,
        _ => step.decision.hold_ahead.is_some(),
    };
    let stopped = pass.of_plan(plan).find(is_stopped);
    Verdict::unless(stopped.map(|step| Wait::For(Prerequisite::WholePlan(step.object.key.clone()))))
}

/// All that the plan brings up is healthy, and so is every wanted copy of what it takes down, in any plan.
pub fn incoming_side_is_up(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    let needed = needed_copies(pass).get(plan).into_iter().flatten();
    let wait = match gravest(needed.map(|index| verdict_on_copy(pass.at(*index), plan))) {
        Verdict::Wait(wait) => wait,
        other => return other,
    };
    // The cutover's delay is time with the new side healthy, so it begins again. Not knowing yet, as after a restart,
    // is no reason for that.
    let is_sick = matches!(wait.root(), Wait::Unhealthy(_) | Wait::Unreachable(_));
    if is_sick && pass.plan_record(plan).awaits(Checkpoint::Cutover) {
        pass.note(plan, Note::DelayIsInterrupted);
    }
    Verdict::Wait(wait)
}

/// A hold if there is one, or else the wait that tells a person most.
pub fn gravest(verdicts: impl Iterator<Item = Verdict>) -> Verdict {
    let gravity = |verdict: &Verdict| match verdict {
        Verdict::Go => (false, None),
        Verdict::Wait(wait) => (false, Some(wait.importance())),
        Verdict::Hold(_) => (true, None),
    };
    verdicts.max_by_key(gravity).unwrap_or(Verdict::Go)
}

pub fn verdict_on_copy(copy: Proposal<'_>, plan: &PlanName) -> Verdict {
    let wait = match (&copy.decision.readiness, copy.next()) {
        (Readiness::NotNeeded | Readiness::Up, _) => return Verdict::Go,
        (Readiness::Gone(hold), _) => return Verdict::Hold(hold.clone()),
        (Readiness::Sick(wait), _) | (Readiness::Coming, Next::Wait(wait)) => wait.clone(),
        (Readiness::Coming, Next::Hold(_) | Next::Block(_)) => Wait::For(Prerequisite::Unblocked),
        (Readiness::Coming, _) if copy.decision.refused.is_some() => Wait::For(Prerequisite::Unblocked),
        (Readiness::Coming, _) => Wait::Applying(None),
    };
    // The real cause then shows only in the other plan's status, so this one points there.
    if matches!(wait, Wait::For(_)) && !copy.object.is_in(plan) {
        return Verdict::Wait(Wait::Wanted(copy.object.plan().clone()));
    }
    Verdict::Wait(Wait::Behind(copy.object.key.clone(), wait.into()))
}

/// A copy that a blocked plan wants is as missing as one that is unhealthy.
pub fn no_blocked_plan_replaces_it(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    let blocked = replaceable(pass, plan).filter_map(|object| pass.objects.awaited.get(&object.key.id)).min();
    Verdict::unless(blocked.map(|blocked| Wait::Wanted((*blocked).clone())))
}

/// A source that is back keeps its record until the last target has gone, since it has to be healthy until then.
pub fn source_is_no_longer_needed(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let source = step.object;
    if step.decision.is_upkeep {
        return Verdict::Go;
    }
    // An object that is still being read may turn out to need it.
    let a_copy_is_loading = || has_replacements(source) && pass.objects.copies(source).any(ObjectState::is_loading);
    if source.plans().any(|plan| loading_plans(pass).contains(plan)) || a_copy_is_loading() {
        return Verdict::Wait(Wait::Loading);
    }
    if needed_by_any_plan(pass).contains(&source.index) {
        return Verdict::Wait(Wait::For(Prerequisite::TargetsGone));
    }
    Verdict::Go
}

/// What to read afresh just before these plans take anything down.
pub fn rechecks_for(pass: &Pass<'_>, plans: &[&PlanName]) -> Vec<Recheck> {
    let mut needed: BTreeSet<usize> =
        plans.iter().filter_map(|plan| needed_copies(pass).get(*plan)).flatten().copied().collect();
    // Someone may have just given the outgoing side a share again.
    let passages = plans.iter().filter_map(|plan| pass.plan_record(plan).passage.as_ref());
    let routes = passages.flat_map(|passage| passage.traffic.weights.keys()).filter_map(|key| pass.objects.get(key));
    needed.extend(routes.filter(|route| !pass.of(route).goes_down()).map(|route| route.index));
    needed.into_iter().filter_map(|index| pass.at(index).object.recheck()).collect()
}

/// Namespaces and CRDs are on every cluster, and replace nothing.
fn has_replacements(object: &ObjectState<'_>) -> bool {
    object.kind.tier != Tier::Foundation
}

/// What the plan takes down, and needs a copy of.
fn replaceable<'p>(pass: &'p Pass<'_>, plan: &PlanName) -> impl Iterator<Item = &'p ObjectState<'p>> {
    pass.of_plan(plan).filter(Proposal::goes_down).map(|step| step.object).filter(|object| has_replacements(object))
}

/// For each plan that takes something down or has a cutover ahead, the objects that have to be up.
///
/// They are the same for each of its steps. Otherwise a ConfigMap could go as soon as its own copy was up, from under
/// a workload that has to keep running.
fn needed_copies<'p>(pass: &'p Pass<'_>) -> &'p HashMap<PlanName, BTreeSet<usize>> {
    let of_plan = |plan: &PlanName| {
        let copies = replaceable(pass, plan).flat_map(|object| pass.objects.copies(object));
        let all = pass.objects.of_plan(plan).chain(copies);
        all.filter(|object| !matches!(pass.of(object).decision.readiness, Readiness::NotNeeded))
            .map(|object| object.index)
            .collect()
    };
    pass.memo.needed_copies.get_or_init(|| {
        let has_a_cutover_ahead =
            |plan| pass.plan_record(plan).passage_ahead().is_some_and(|passage| passage.milestone < Milestone::CutOver);
        let plans = pass.objects.plans();
        let plans = plans.filter(|plan| has_a_cutover_ahead(plan) || pass.of_plan(plan).any(|step| step.goes_down()));
        plans.map(|plan| (plan.clone(), of_plan(plan))).collect()
    })
}

fn needed_by_any_plan<'p>(pass: &'p Pass<'_>) -> &'p HashSet<usize> {
    pass.memo.needed_by_any_plan.get_or_init(|| needed_copies(pass).values().flatten().copied().collect())
}

/// The plans with an object that is being read for the first time.
fn loading_plans<'p>(pass: &'p Pass<'_>) -> &'p HashSet<PlanName> {
    let loading = || pass.objects.all().iter().filter(|object| object.is_loading()).flat_map(ObjectState::plans);
    pass.memo.loading_plans.get_or_init(|| loading().cloned().collect())
}
