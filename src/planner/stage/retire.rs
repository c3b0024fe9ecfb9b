//! Retire is over when the outgoing side has been drained, stopped, deleted or restored, and its pods are gone.

use super::{
    definition::Stage,
    outline::{NAMED, Outline},
};
use crate::{
    object::PlanName,
    planner::{
        gate::{Pass, Proposal, Verdict, cutover, dependents, incoming_side, survey, teardown, tiers, window, writing},
        reason::Wait,
    },
    state::Checkpoint,
    words::{gather, some},
};

pub const STAGE: Stage = Stage {
    name: "Retire",
    has_step: |step| step.goes_down(),
    plan_gates: &[window_is_open],
    // The gates that may ask a person come before the one for the stored version. A diff is made before the version is
    // stored, and so still shows their holds.
    step_gates: &[
        incoming_side::no_source_is_gone,
        dependents::dependents_have_gone,
        incoming_side::plan_may_go_on,
        dependents::later_waves_have_gone,
        writing::version_is_stored,
        tiers::webhook_has_its_pods,
        teardown::earlier_objects_have_gone,
        survey::cluster_has_been_surveyed,
    ],
    waits_for: |step| step.goes_down() || teardown::is_yet_to_be_retired(step),
    describe,
};

fn window_is_open(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    let record = pass.plan_record(plan);
    if !record.awaits(Checkpoint::Cutover) {
        return Verdict::Go;
    }
    // The window is for when the plan's own steps can go, so it is not used up while all of them wait for dependents.
    let outgoing = pass.of_plan(plan).filter(Proposal::goes_down);
    let waited_for: Option<Vec<_>> =
        outgoing.map(|step| dependents::dependent_that_goes_first(pass, step.object)).collect();
    if let Some([dependent, ..]) = waited_for.as_deref() {
        return Verdict::Wait(Wait::Dependent((*dependent).clone()));
    }
    // If nothing serves so far, the pause has been skipped. It is kept for a copy that turns out to serve after all.
    let keeps_its_pause =
        record.rollout_state.cutover.pauses() && cutover::clusters_with_traffic(pass, plan).is_empty();
    let checkpoint = if keeps_its_pause { Checkpoint::BeforeCutover } else { Checkpoint::Cutover };
    Verdict::unless(window::wait_to_pass(pass, plan, checkpoint))
}

fn describe(outline: &Outline<'_>) -> Vec<String> {
    let outgoing = outline.outgoing();
    let mut lines = Vec::new();
    if !outgoing.is_empty() && !outline.dependents.is_empty() {
        lines.push(format!("Wait for {} to go down first.", some(&outline.dependents, NAMED)));
    }
    for (_, changes) in gather(outgoing.into_iter().map(|change| (change.wave, change))) {
        lines.extend(outline.work(&changes));
    }
    lines
}
