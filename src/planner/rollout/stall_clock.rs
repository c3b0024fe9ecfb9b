//! Since when a rollback has been waiting for one object. Deciding turns that into a hold after `healthTimeout`.

use jiff::Timestamp;

use crate::{
    object::PlanName,
    planner::{
        decision::{Next, Readiness, Stalled},
        gate::{Pass, Proposal},
        reason::Wait,
    },
    state::{RolloutState, rollout_state::Stall},
};

/// Returns when to look at the clock again.
pub fn run(pass: &Pass<'_>, plan: &PlanName, state: &mut RolloutState) -> Vec<Timestamp> {
    let steps = || pass.of_plan(plan);
    if steps().next().is_none() || steps().any(is_unread) {
        return Vec::new();
    }
    let now = pass.objects.world.now;
    // After a restart, a write that keeps failing has to fail once more before that is known. So the clock runs on for
    // as long as the object's step is being tried.
    let goes_on =
        |stall: &Stall| steps().any(|step| *step.object.key == stall.key && (is_stalled(step) || is_being_tried(step)));
    let begins =
        || steps().find(|step| is_stalled(*step)).map(|step| Stall { key: step.object.key.clone(), since: now });
    state.stall = state.stall.take().filter(goes_on).or_else(begins);

    let Some(Stall { since, .. }) = &state.stall else { return Vec::new() };
    let record = pass.plan_record(plan);
    let alarms =
        [record.explains_after(), record.patience()].into_iter().filter_map(|time| since.checked_add(time).ok());
    alarms.filter(|time| *time > now).collect()
}

fn is_unread(step: Proposal<'_>) -> bool {
    step.object.is_loading()
        || matches!(step.next(), Next::Wait(Wait::Loading))
        || matches!(step.decision.readiness, Readiness::Sick(Wait::Loading))
}

fn is_being_tried(step: Proposal<'_>) -> bool {
    matches!(step.next(), Next::Do(_) | Next::Wait(Wait::Surveying))
}

fn is_stalled(step: Proposal<'_>) -> bool {
    match step.decision.stalled {
        Some(Stalled::Waiting) => true,
        Some(Stalled::Failing) => is_being_tried(step),
        None => false,
    }
}
