//! The stages of a move, in order.
//!
//! A move has an incoming side and an outgoing side. A revert goes through the same stages with the sides swapped.
//! [`STAGES`] is the only place that knows the order: the gates, the diff and the status all read it here.

mod definition;
mod handover;
mod outline;
mod prepare;
mod retire;
mod shift;
mod start;
mod verify;

use self::definition::Stage;
pub use self::outline::{Outline, OutlinedChange};
use super::{
    decision::Direction,
    gate::{self, Pass, Proposal, StepGate, incoming_side, managers, turn, writing},
};
use crate::{object::PlanName, state::passage::Milestone};

const STAGES: &[Stage] = &[
    prepare::STAGE, // Namespaces, CRDs and what pods need are applied on the incoming side, and volumes are copied.
    handover::STAGE, // The writers on the outgoing side stop, and their volumes have a last copy.
    start::STAGE,   // The first hooks run, and the incoming workloads become healthy, wave by wave.
    verify::STAGE,  // Every copy that takes over is up, its hooks and checks pass, and the cutover is approved.
    shift::STAGE,   // The traffic moves, step by step under the checks.
    retire::STAGE,  // The outgoing side is drained, stopped, deleted or restored.
];

/// Every step passes this first, whatever its stage.
const FOR_EVERY_STEP: &[StepGate] = &[writing::cluster_is_not_suspended, gate::handover::its_volumes_have_the_data];
/// For the steps that bring nothing up and take nothing down, and so are in no stage.
const FOR_BOOKKEEPING: &[StepGate] =
    &[writing::version_is_stored, turn::its_turn_has_come, managers::sources_have_woken];
/// For the step that comes after the last stage of a revert.
const FOR_FORGETTING_A_SOURCE: &[StepGate] = &[incoming_side::source_is_no_longer_needed, writing::version_is_stored];

/// Shows every step to its gates. The stages go in order, so a later one can see why an earlier one is not over.
pub fn run_gates(pass: &mut Pass<'_>) {
    pass.ask(FOR_EVERY_STEP, &steps(pass, |_| true));
    pass.ask(FOR_BOOKKEEPING, &steps(pass, |step| step.decision.direction == Direction::Neither));
    let positions: Vec<Option<usize>> = pass.all().map(|step| position_of(pass, step)).collect();
    let position_of = |step: Proposal<'_>| positions[step.object.index];
    for (position, stage) in STAGES.iter().enumerate() {
        for (plan, _) in pass.objects.admission.records() {
            let has_steps_ahead = || pass.of_plan(plan).any(|step| position_of(step) >= Some(position));
            if !stage.plan_gates.is_empty() && (pass.plan_record(plan).passage_ahead().is_some() || has_steps_ahead()) {
                pass.ask_for_plan(stage.name, stage.plan_gates, plan);
            }
        }
        pass.ask(stage.step_gates, &steps(pass, |step| position_of(step) == Some(position)));
    }
    pass.ask(FOR_FORGETTING_A_SOURCE, &steps(pass, |step| step.decision.direction == Direction::ForgetSource));
}

/// The first stage that is not over for the plan. None if it is not moving.
pub fn current(pass: &Pass<'_>, plan: &PlanName) -> Option<&'static str> {
    // A plan that has arrived does not go through the stages again because a pod of it is sick.
    if pass.plan_record(plan).rollout_state.ready && !pass.of_plan(plan).any(|step| step.goes_down()) {
        return None;
    }
    // A route is not healthy for a moment after each step, and that is no return to Start.
    if pass.plan_record(plan).passage_ahead().is_some_and(|passage| passage.milestone == Milestone::Shifting) {
        return Some(shift::STAGE.name);
    }
    let stopped_at = match pass.handovers.get(plan) {
        Some(handover) if handover.is_preparing => Some(prepare::STAGE.name),
        Some(handover) if handover.awaited.is_some() || handover.stops_writers => Some(handover::STAGE.name),
        _ => pass.plan_stop(plan).map(|stop| stop.stage),
    };
    let is_not_over = |stage: &&Stage| stopped_at == Some(stage.name) || pass.of_plan(plan).any(stage.waits_for);
    STAGES.iter().find(is_not_over).map(|stage| stage.name)
}

/// The order in which a plan's changes will happen, in words.
pub fn describe(outline: &Outline<'_>) -> Vec<String> {
    let mut lines = Vec::from_iter(outline.suspension());
    if outline.changes_an_object() {
        lines.extend(STAGES.iter().flat_map(|stage| (stage.describe)(outline)));
    }
    lines
}

/// The place in [`STAGES`] of the stage that the step belongs to.
fn position_of(pass: &Pass<'_>, step: Proposal<'_>) -> Option<usize> {
    STAGES.iter().position(|stage| (stage.has_step)(pass, step))
}

fn steps(pass: &Pass<'_>, wanted: impl Fn(Proposal<'_>) -> bool) -> Vec<usize> {
    pass.all().filter(|step| !step.is_done() && wanted(*step)).map(|step| step.object.index).collect()
}
