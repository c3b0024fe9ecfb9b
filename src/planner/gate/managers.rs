//! Managers are paused from the top down before anything stops, and resumed in reverse once it has woken. They may be
//! on any cluster, so this order is that of the whole plan.

use std::collections::HashMap;

use super::{
    pass::Pass,
    proposal::{Proposal, Verdict},
    teardown::is_yet_to_be_retired,
};
use crate::{
    object::{Key, PlanName},
    planner::{
        reason::{Prerequisite, Wait},
        step::Action,
    },
    state::Aim,
};

/// Whether the step is a part of pausing its object.
pub fn pauses(step: Proposal<'_>) -> bool {
    step.decision.pause.as_ref().is_some_and(|change| change.pauses && change.is_next)
}

/// A manager that plans share is paused as soon as one of them is about to retire its source.
pub fn some_plan_is_retiring(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let verdict = |plan: &PlanName| {
        if let Some(stop) = pass.plan_stop(plan) {
            return stop.verdict.clone();
        }
        // Until each source is on its way down, it is not known whether there is traffic, and so a cutover to wait for.
        let undecided = pass.of_plan(plan).find(|other| !other.goes_down() && is_yet_to_be_retired(*other));
        Verdict::unless(undecided.map(|other| Wait::For(Prerequisite::WholePlan(other.object.key.clone()))))
    };
    if step.object.plans().any(|plan| verdict(plan) == Verdict::Go) { Verdict::Go } else { verdict(step.object.plan()) }
}

pub fn earlier_pauses_are_in_effect(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    if !step.is_due() || !(pauses(step) || step.object.is_to_retire()) {
        return Verdict::Go;
    }
    let own_order = step.decision.to_be_paused().unwrap_or(u32::MAX);
    let earlier_in = |plan: &PlanName| first_to_pause(pass).get(plan).filter(|(order, _)| *order < own_order);
    if pauses(step) && step.object.plans().any(|plan| earlier_in(plan).is_none()) {
        return Verdict::Go;
    }
    let earlier = step.object.plans().find_map(earlier_in);
    Verdict::unless(earlier.map(|(_, manager)| Wait::For(Prerequisite::Paused(manager.clone()))))
}

pub fn sources_have_woken(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let Some(change) = step.decision.pause.as_ref().filter(|change| !change.pauses && change.is_next) else {
        return Verdict::Go;
    };
    if change.intent.is_none() {
        return Verdict::Go;
    }
    let comes_first =
        |other: &Proposal<'_>| is_yet_to_wake(*other) || other.decision.to_be_resumed() > Some(change.order);
    let earlier = step.object.plans().flat_map(|plan| pass.of_plan(plan)).find(comes_first);
    Verdict::unless(earlier.map(|other| Wait::For(Prerequisite::Woken(other.object.key.clone()))))
}

fn is_yet_to_wake(step: Proposal<'_>) -> bool {
    let object = step.object;
    let was_retired = object.record.is_some_and(|record| !record.has_reached(Aim::Intact));
    let may_be_asleep = !object.seen.is_known() && !object.abandoned && was_retired;
    object.is_back_home() && (may_be_asleep || step.decision.action() == Some(Action::Restore))
}

/// For each plan, the first manager that it has yet to pause, with its place in the order.
fn first_to_pause<'p>(pass: &'p Pass<'_>) -> &'p HashMap<PlanName, (u32, Key)> {
    pass.memo.first_to_pause.get_or_init(|| {
        let mut first: HashMap<PlanName, (u32, Key)> = HashMap::new();
        for step in pass.all() {
            let Some(order) = step.decision.to_be_paused() else { continue };
            for plan in step.object.plans() {
                if first.get(plan).is_none_or(|(known, _)| order < *known) {
                    first.insert(plan.clone(), (order, step.object.key.clone()));
                }
            }
        }
        first
    })
}
