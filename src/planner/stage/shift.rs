//! Shift is over when both sides have been up for the cutover's `delay`, in which traffic moves.

use super::{definition::Stage, outline::Outline};
use crate::{
    object::PlanName,
    plan::rollout::show_duration,
    planner::{
        gate::{Note, Pass, Verdict, cutover},
        reason::Wait,
    },
};

pub const STAGE: Stage = Stage {
    name: "Shift",
    has_step: |_, _| false,
    plan_gates: &[delay_is_over],
    step_gates: &[],
    waits_for: |_| false,
    describe,
};

fn delay_is_over(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    let record = pass.plan_record(plan);
    let delay = cutover::pause_ahead(record, || !cutover::clusters_with_traffic(pass, plan).is_empty()).delay;
    if delay.is_zero() {
        return Verdict::Go;
    }
    // Its start is stored, so that a restart neither skips the delay nor begins it again.
    let Some(began) = record.rollout_state.pause_began else {
        pass.note(plan, Note::DelayBegins);
        return Verdict::Wait(Wait::Saving);
    };
    match began.checked_add(delay) {
        Ok(end) if end > pass.objects.world.now => Verdict::Wait(Wait::Delay(end)),
        _ => Verdict::Go,
    }
}

fn describe(outline: &Outline<'_>) -> Vec<String> {
    let delay = outline.pause().delay;
    if delay.is_zero() {
        return Vec::new();
    }
    vec![format!("Pause for {}, for traffic to move.", show_duration(delay))]
}
