//! Verify is over when every copy that takes over is up, nothing of the plan is held or certain to fail, the
//! `BeforeCutover` hooks have run, each check has passed, and the cutover is approved. On the way back, the traffic
//! returns here, before anyone is asked.

use super::{
    definition::Stage,
    outline::{NAMED, Outline},
};
use crate::{
    object::{Cluster, PlanName},
    plan::spec::HookPoint,
    planner::{
        gate::{Pass, Proposal, Verdict, cutover, incoming_side, preflight, writing},
        passage::{self, checks, traffic},
        reason::{HoldReason, Prerequisite, Wait},
    },
    state::{
        Checkpoint,
        passage::{Milestone, Way},
    },
    words::some,
};

pub const STAGE: Stage = Stage {
    name: "Verify",
    has_step: |_, _| false,
    plan_gates: &[
        passage::may_go_on,
        // These hold up only the workloads of their own wave, so Start asks for them step by step.
        passage::before_start_hooks_have_run,
        traffic::has_returned,
        incoming_side::no_step_is_stopped,
        incoming_side::incoming_side_is_up,
        incoming_side::no_blocked_plan_replaces_it,
        outgoing_side_could_go,
        preflight::nothing_is_certain_to_fail,
        passage::before_cutover_hooks_have_run,
        checks::each_has_passed_once,
        cutover_is_approved,
    ],
    step_gates: &[],
    waits_for: |_| false,
    describe,
};

/// Nobody is asked to move traffic, and no delay begins, until the outgoing side could then go down: each of its objects
/// has been read, none waits for the ledger, and at least one has a step ready.
fn outgoing_side_could_go(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    if !pass.plan_record(plan).awaits(Checkpoint::Cutover) {
        return Verdict::Go;
    }
    let outgoing = || pass.of_plan(plan).filter(Proposal::goes_down);
    let mut obstacle = outgoing().find(|step| !step.object.seen.is_known() || writing::awaits_the_ledger(*step));
    if obstacle.is_none() && !outgoing().any(|step| step.is_due()) {
        obstacle = outgoing().next();
    }
    Verdict::unless(obstacle.map(|step| Wait::For(Prerequisite::WholePlan(step.object.key.clone()))))
}

fn cutover_is_approved(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    let record = pass.plan_record(plan);
    let clusters = || cutover::clusters_with_traffic(pass, plan);
    if !cutover::pause_ahead(record, || !clusters().is_empty()).manual {
        return Verdict::Go;
    }
    let clusters: Vec<&str> = clusters().into_iter().map(Cluster::as_str).collect();
    let has_weights = record.passage.as_ref().is_some_and(|passage| !passage.traffic.weights.is_empty());
    let reason = match record.passage_ahead() {
        _ if record.shifts_traffic() && record.passage_ahead().is_some_and(|passage| passage.traffic.percent < 100) => {
            HoldReason::BeforeShift
        }
        Some(passage) if has_weights && passage.way == Way::Revert => {
            HoldReason::AfterShiftBack(clusters.join(" and "))
        }
        _ => HoldReason::Cutover(clusters.join(" and ")),
    };
    cutover::hold(pass, plan, reason).map_or(Verdict::Go, Verdict::Hold)
}

fn describe(outline: &Outline<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    // Otherwise Start has said so already.
    if outline.has_traffic() && outline.incoming().is_empty() && outline.record.version.observed().is_empty() {
        lines.push("Check that the other side is healthy.".into());
    }
    lines.extend(outline.hooks(HookPoint::BeforeCutover));
    let passage = outline.record.passage_ahead();
    let has_weights = passage.is_some_and(|passage| !passage.traffic.weights.is_empty());
    match outline.passage_before(Milestone::Shifted) {
        Some(passage) if passage.way == Way::Revert && has_weights => {
            lines.push(format!("Send all the traffic back to {} at once.", some(passage.receivers(), NAMED)));
        }
        Some(passage) if passage.way == Way::Move && !passage.procedure.checks.is_empty() => {
            let names = some(passage.procedure.checks.iter().map(|check| &check.name), usize::MAX);
            lines.push(format!(
                "Wait until each check passes: {names}. They are repeated until the old side goes down."
            ));
        }
        _ => {}
    }
    // The approval of a handover is that of the cutover too.
    if outline.pause().manual && outline.volumes.is_empty() {
        let who_moves_it = if has_weights { "" } else { "has moved traffic and " };
        lines.push(format!("Hold until someone {who_moves_it}approves."));
    }
    lines
}
