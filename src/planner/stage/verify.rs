//! Verify is over when every copy that takes over is up, nothing of the plan is held, and the cutover is approved.

use super::{definition::Stage, outline::Outline};
use crate::{
    object::{Cluster, PlanName},
    planner::{
        gate::{Pass, Proposal, Verdict, cutover, incoming_side, writing},
        reason::{HoldReason, Prerequisite, Wait},
    },
    state::Checkpoint,
};

pub const STAGE: Stage = Stage {
    name: "Verify",
    has_step: |_, _| false,
    plan_gates: &[
        incoming_side::no_step_is_stopped,
        incoming_side::incoming_side_is_up,
        incoming_side::no_blocked_plan_replaces_it,
        outgoing_side_could_go,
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
    cutover::hold(pass, plan, HoldReason::Cutover(clusters.join(" and "))).map_or(Verdict::Go, Verdict::Hold)
}

fn describe(outline: &Outline<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    // Otherwise Start has said so already.
    if outline.has_traffic() && outline.incoming().is_empty() && outline.record.version.observed().is_empty() {
        lines.push("Check that the other side is healthy.".into());
    }
    // The approval of a handover is that of the cutover too.
    if outline.pause().manual && outline.volumes.is_empty() {
        lines.push("Hold until someone has moved traffic and approves.".into());
    }
    lines
}
