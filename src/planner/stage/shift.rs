//! Shift is over when the weights have moved, step by step under the checks, both sides have then been up for the
//! cutover's `delay`, and the `AfterCutover` hooks have run.

use super::{
    definition::Stage,
    outline::{NAMED, Outline},
};
use crate::{
    object::PlanName,
    plan::{rollout::show_duration, spec::HookPoint},
    planner::{
        gate::{Note, Pass, Verdict, cutover},
        passage::{self, checks, restarts, routes, traffic},
        reason::Wait,
    },
    state::passage::{Milestone, Way},
    words::some,
};

pub const STAGE: Stage = Stage {
    name: "Shift",
    has_step: |_, step| step.sets_weights(),
    plan_gates: &[traffic::has_shifted, delay_is_over, checks::still_pass, passage::after_cutover_hooks_have_run],
    // A weight follows the share that its passage has stored, wherever the plan stands. So a closed gate of the plan does
    // not keep the traffic from going back.
    step_gates: &[
        routes::passages_are_stored,
        routes::gaining_sides_are_up,
        routes::gains_come_first,
        routes::some_side_takes_over,
    ],
    waits_for: |_| false,
    describe,
};

fn delay_is_over(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    let record = pass.plan_record(plan);
    let state = &record.rollout_state;
    let delay = cutover::pause_ahead(record, || !cutover::clusters_with_traffic(pass, plan).is_empty()).delay;
    if delay.is_zero() {
        return Verdict::Go;
    }
    // A delay that an earlier release began has no counts to compare with.
    if state.pause_began.is_none() || state.restarts.is_some() {
        let counted = restarts::are_counted(pass, plan);
        if counted != Verdict::Go {
            return counted;
        }
    }
    if restarts::since_then(pass, plan).is_some() {
        pass.note(plan, Note::DelayIsInterrupted);
        return restarts::count_afresh(pass, plan);
    }
    // Its start is stored, so that a restart of Homeward neither skips the delay nor begins it again.
    let Some(began) = state.pause_began else {
        pass.note(plan, Note::DelayBegins);
        return Verdict::Wait(Wait::Saving);
    };
    match began.checked_add(delay) {
        Ok(end) if end > pass.objects.world.now => Verdict::Wait(Wait::Delay(end)),
        _ => Verdict::Go,
    }
}

fn describe(outline: &Outline<'_>) -> Vec<String> {
    let mut lines = steps(outline);
    let delay = outline.pause().delay;
    if !delay.is_zero() {
        lines.push(format!("Pause for {}, for traffic to move.", show_duration(delay)));
    }
    lines.extend(outline.hooks(HookPoint::AfterCutover));
    lines
}

fn steps(outline: &Outline<'_>) -> Vec<String> {
    let passage = outline.passage_before(Milestone::Shifted).filter(|passage| passage.way == Way::Move);
    let Some(passage) = passage.filter(|passage| passage.procedure.moves_traffic()) else { return Vec::new() };
    let receivers = some(passage.receivers(), NAMED);
    let mut lines = Vec::new();
    for step in passage.procedure.steps.iter().filter(|step| step.percent > passage.traffic.percent) {
        let pause =
            if step.pause.is_zero() { String::new() } else { format!(", and wait {}", show_duration(step.pause)) };
        lines.push(format!("Send {}% of the traffic to {receivers}{pause}.", step.percent));
    }
    let start = some(passage.shares_at(0).into_keys(), NAMED);
    let causes = if passage.procedure.checks.is_empty() { "" } else { "a check fails, or " };
    lines.push(format!("If {causes}a pod there sickens or restarts, send it all back to {start} at once."));
    lines
}
