//! Retire is over when its managers are paused, the outgoing side has been drained, stopped, deleted or restored, its
//! pods are gone, and the `AfterRetire` hooks have run.

use super::{
    definition::Stage,
    outline::{NAMED, Outline},
};
use crate::{
    object::PlanName,
    plan::spec::HookPoint,
    planner::{
        gate::{
            Pass, Proposal, Verdict, cutover, dependents, managers, survey, teardown, tiers, whole_plan, window,
            writing,
        },
        passage,
        reason::Wait,
    },
    state::Checkpoint,
    words::{gather, some},
};

pub const STAGE: Stage = Stage {
    name: "Retire",
    has_step: |_, step| step.goes_down(),
    plan_gates: &[window_is_open, passage::trial_is_over, passage::after_retire_hooks_have_run],
    // The gates that may ask a person come before the one for the stored version. A diff is made before the version is
    // stored, and so still shows their holds.
    step_gates: &[
        whole_plan::no_source_is_gone,
        dependents::dependents_have_gone,
        whole_plan::plan_may_go_on,
        dependents::later_waves_have_gone,
        writing::version_is_stored,
        managers::earlier_pauses_are_in_effect,
        tiers::webhook_has_its_pods,
        teardown::earlier_objects_have_gone,
        passage::hook_jobs_have_gone,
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
    // Passing the window is stored, and is not undone when the window shuts. So it is not passed while every outgoing
    // step still waits for a dependent plan.
    let outgoing = pass.of_plan(plan).filter(Proposal::goes_down);
    let waited_for: Option<Vec<_>> =
        outgoing.map(|step| dependents::dependent_that_goes_first(pass, step.object)).collect();
    if let Some([dependent, ..]) = waited_for.as_deref() {
        return Verdict::Wait(Wait::Dependent((*dependent).clone()));
    }
    // If no outgoing copy serves traffic, the approval and the delay have been skipped. The earlier checkpoint is then
    // stored, so that they still apply if a copy starts to serve.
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
    if outline.record.version.retires() || outline.record.rollout_state.going_back {
        lines.extend(outline.hooks(HookPoint::AfterRetire));
    }
    lines
}
