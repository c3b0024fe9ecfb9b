//! The last gate: nothing is stopped or deleted before its cluster has been read for what depends on it.
//!
//! That survey lists every kind, which is too much to watch. So it is made only once every other gate is open. Its
//! answer may well be a hold.

use std::{collections::HashSet, time::Duration};

use super::{
    pass::Pass,
    proposal::{Proposal, Verdict},
};
use crate::{
    object::PlanName,
    planner::{
        decide,
        decision::Next,
        reason::{Hold, Wait},
    },
};

/// An older survey may have missed something that has come since.
const FRESH_FOR: Duration = Duration::from_secs(10);

pub fn cluster_has_been_surveyed(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    if has_passed_the_other_gates(step) && (its_plan_waits(pass, step) || needs_a_fresh_survey(step)) {
        return Verdict::Wait(Wait::Surveying);
    }
    Verdict::Go
}

/// Whether the object's cluster is to be surveyed for it now.
pub fn is_wanted(pass: &Pass<'_>, step: Proposal<'_>) -> bool {
    if decide::is_unsurveyed(step.object, step.decision) {
        return its_plan_waits(pass, step);
    }
    let comes_from_a_survey = |hold: &Hold| hold.reason.comes_from_a_survey();
    let may_have_been_mended =
        step.decision.hold_ahead.iter().chain(&step.decision.further_holds).any(comes_from_a_survey)
            || matches!(step.next(), Next::Hold(hold) if comes_from_a_survey(hold));
    (has_passed_the_other_gates(step) && needs_a_fresh_survey(step))
        || (may_have_been_mended && has_a_stale_survey(step))
}

fn has_passed_the_other_gates(step: Proposal<'_>) -> bool {
    let is_open = matches!(step.stopped_by, None | Some(Next::Wait(Wait::Surveying)));
    is_open && step.goes_down() && step.decision.next.is_step() && !step.decision.is_upkeep
}

/// A drain is many steps, and the workload's own pods are all that goes with them. So those go on with an old survey.
fn needs_a_fresh_survey(step: Proposal<'_>) -> bool {
    has_a_stale_survey(step) && !matches!(&step.decision.next, Next::Do(op) if op.drains())
}

fn has_a_stale_survey(step: Proposal<'_>) -> bool {
    let survey = decide::survey_purpose(step.decision).and_then(|purpose| decide::survey(step.object, purpose));
    survey.is_some_and(|survey| survey.at.checked_add(FRESH_FOR).is_ok_and(|end| end < step.object.world.now))
}

/// A hold on any of a plan's objects holds them all. So the first does not go until the last has been surveyed.
fn its_plan_waits(pass: &Pass<'_>, step: Proposal<'_>) -> bool {
    step.object.plans().any(|plan| plans_awaiting_surveys(pass).contains(plan))
}

/// The plans that could take something down now, and have an object that has not been surveyed.
fn plans_awaiting_surveys<'p>(pass: &'p Pass<'_>) -> &'p HashSet<PlanName> {
    let awaits = |plan: &&PlanName| {
        pass.of_plan(plan).any(has_passed_the_other_gates)
            && pass.of_plan(plan).any(|step| decide::is_unsurveyed(step.object, step.decision))
    };
    pass.memo.plans_awaiting_surveys.get_or_init(|| pass.objects.plans().filter(awaits).cloned().collect())
}
