//! Whether a plan may write at all: its version is stored, it is not suspended, and nothing blocks it.

use std::collections::HashMap;

use super::{
    first_pending::FirstPending,
    pass::Pass,
    proposal::{Proposal, Verdict},
};
use crate::{
    object::{Key, PlanName},
    planner::{
        decision::{Direction, Next},
        reason::{Block, Prerequisite, Wait},
        step::Op,
    },
    world::Seen,
};

/// Nothing is done for a version until its record is on the hub. After a crash, nothing else would say what to revert.
pub fn version_is_stored(_: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    if awaits_its_record(step) { Verdict::Wait(Wait::Saving) } else { Verdict::Go }
}

/// A suspended cluster gets no write, and loses no Work. Its Works may still be written, since they say to suspend.
pub fn cluster_is_not_suspended(_: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    // A record that is still to be stored may be about to end the suspension.
    if !step.object.suspended || !can_be_delayed(step) || awaits_its_record(step) {
        return Verdict::Go;
    }
    let has_to_wait = match &step.decision.next {
        Next::Do(op) => op.writes_to_member() || matches!(op, Op::DropWork(_)) || step.goes_down(),
        _ => step.goes_down() && !step.decision.is_upkeep,
    };
    if has_to_wait { Verdict::Wait(Wait::Suspended) } else { Verdict::Go }
}

/// A plan with a conflict on any object brings up nothing new, so that it is never left half applied.
///
/// A cluster that comes back after an outage is read one kind at a time, and a conflict may be among the last. So
/// nothing is written there until all of the plan's objects have been read.
pub fn plan_has_no_conflict(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let Proposal { object, decision, .. } = step;
    let is_new = object.is_to_run() && decision.direction == Direction::RISING;
    let only_notes = decision.is_upkeep && matches!(decision.next, Next::Store(_));
    if !is_new || only_notes || !can_be_delayed(step) {
        return Verdict::Go;
    }
    let obstacle = |plan: &PlanName| {
        if let Some(other) = conflicts(pass).get(plan) {
            return Some(Prerequisite::NoConflict(other.clone()));
        }
        let unread_target = unread_targets(pass).get(plan, &object.key.cluster).map(|(_, other)| other);
        unread_target.or_else(|| route_being_read(pass, plan)).map(|other| Prerequisite::Read(other.clone()))
    };
    // An object that plans share goes as soon as one of them may write.
    if object.plans().any(|plan| obstacle(plan).is_none()) {
        return Verdict::Go;
    }
    Verdict::unless(obstacle(object.plan()).map(Wait::For))
}

/// A dry run writes nothing, and suspending a Work is how a suspension takes effect. Neither ever waits.
fn can_be_delayed(step: Proposal<'_>) -> bool {
    match &step.decision.next {
        Next::Do(Op::DryRun { .. }) => false,
        Next::Do(Op::SuspendWork(_)) => !step.object.suspended,
        next => next.is_step(),
    }
}

/// Whether the step waits for a write to the ledger: of a plan's record, or of a note that deciding has made.
pub fn awaits_the_ledger(step: Proposal<'_>) -> bool {
    awaits_its_record(step) || matches!(step.decision.next, Next::Wait(Wait::Saving))
}

fn awaits_its_record(step: Proposal<'_>) -> bool {
    can_be_delayed(step) && step.object.has_unsaved_plan
}

/// For each plan, its first target that is blocked or whose dry run has not been answered, or a route that does not fit.
pub fn conflicts<'p>(pass: &'p Pass<'_>) -> &'p HashMap<PlanName, Key> {
    pass.memo.conflicts.get_or_init(|| {
        let mut conflicts = HashMap::new();
        for Proposal { object, decision, .. } in pass.all() {
            let is_in_doubt = matches!(decision.next, Next::Block(_) | Next::Do(Op::DryRun { .. }));
            if is_in_doubt && (object.is_to_run() || matches!(decision.next, Next::Block(Block::CannotShift(..)))) {
                for plan in object.plans() {
                    conflicts.entry(plan.clone()).or_insert_with(|| object.key.clone());
                }
            }
        }
        conflicts
    })
}

/// A route of the plan that is being read for the first time, and may turn out not to fit. One on a cluster that is down
/// holds up only the traffic.
fn route_being_read<'p>(pass: &'p Pass<'_>, plan: &PlanName) -> Option<&'p Key> {
    let mut routes = pass.plan_record(plan).passage.as_ref()?.traffic.weights.keys();
    routes.find(|key| {
        pass.objects.get(key).is_some_and(|route| route.record.is_none() && matches!(route.seen, Seen::Loading))
    })
}

/// The targets that have never been read.
fn unread_targets<'p>(pass: &'p Pass<'_>) -> &'p FirstPending<()> {
    pass.memo.unread_targets.get_or_init(|| {
        let targets = pass.objects.all().iter().filter(|object| object.is_to_run());
        FirstPending::new(
            targets.filter(|object| object.record.is_none() && !object.seen.is_known()).map(|object| (object, ())),
        )
    })
}
