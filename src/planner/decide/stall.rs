//! Every rollback ends, or becomes a hold. One that has waited `healthTimeout` for the same object asks a person.

use std::mem::take;

use crate::{
    planner::{
        decision::{Decision, Direction, Next, Readiness, Stalled},
        objects::{ObjectState, Objects},
        reason::{Hold, HoldReason, Wait},
    },
    state::PlanRecord,
};

/// Marks the objects that rollbacks are waiting for, and holds those of a plan that has waited long enough.
pub fn hold_overdue_rollbacks(objects: &Objects<'_>, mut decisions: Vec<Decision>) -> Vec<Decision> {
    for plan in objects.plans() {
        let record = objects.plan_record(plan);
        let mut stalled = Vec::new();
        for object in objects.of_plan(plan).filter(|object| is_part_of_a_rollback(object, record)) {
            let Some(reason) = what_it_waits_for(object, &decisions[object.index]) else { continue };
            match objects.hold(object, reason) {
                Some(hold) => stalled.push((object, hold)),
                // A person has approved going on without it. `revert` then lets go of an object that is leaving. Any other
                // counts as done, so that nothing waits for it.
                None if object.is_leaving() => {}
                None => decisions[object.index] = Decision::done().going(Direction::APPLIED),
            }
        }
        let is_overdue = record.rollout_state.stall.as_ref().is_some_and(|stall| {
            stall.age(objects.world.now) >= record.patience()
                && stalled.iter().any(|(object, _)| *object.key == stall.key)
        });
        for (object, hold) in stalled {
            let decision = marked(object, take(&mut decisions[object.index]));
            decisions[object.index] = if is_overdue { held(decision, hold) } else { decision };
        }
    }
    decisions
}

/// A version that is on trial has a clock of its own, and fails instead.
fn is_part_of_a_rollback(object: &ObjectState<'_>, record: &PlanRecord) -> bool {
    object.is_leaving() || (!record.rollout_state.ready && !record.is_on_trial())
}

/// Why the write that is its next step failed the last time.
fn failing_write<'a>(object: &ObjectState<'a>, decision: &Decision) -> Option<&'a str> {
    match &decision.next {
        Next::Do(op) if op.writes_to_member() => Some(&object.failure()?.message),
        _ => None,
    }
}

/// What the object waits for, if nothing is sure to end that.
fn what_it_waits_for(object: &ObjectState<'_>, decision: &Decision) -> Option<HoldReason> {
    if object.suspended {
        return None;
    }
    let wait = match (failing_write(object, decision), &decision.readiness, &decision.next) {
        (Some(failure), ..) => Wait::Applying(Some(failure.into())),
        (None, Readiness::Sick(wait), _) | (None, _, Next::Wait(wait)) => wait.clone(),
        _ => return None,
    };
    let key = object.key.clone();
    match wait {
        Wait::Unhealthy(symptom) if object.is_home() => Some(HoldReason::SourceUnhealthy(key, symptom)),
        Wait::Unhealthy(symptom) => Some(HoldReason::TargetUnhealthy(key, symptom)),
        Wait::Applying(Some(_)) | Wait::Terminating(_) | Wait::Draining | Wait::PodLeft(_) | Wait::Controller => {
            Some(HoldReason::Stuck(key, wait.describe(object.key, object.plan())))
        }
        _ => None,
    }
}

fn marked(object: &ObjectState<'_>, decision: Decision) -> Decision {
    let stalled = if failing_write(object, &decision).is_some() { Stalled::Failing } else { Stalled::Waiting };
    Decision { stalled: Some(stalled), ..decision }
}

fn held(decision: Decision, hold: Hold) -> Decision {
    let decision = match decision.readiness {
        Readiness::Sick(_) => decision.with_readiness(Readiness::Gone(hold.clone())),
        _ => decision,
    };
    match decision.next {
        Next::Wait(_) => Decision { next: Next::Hold(hold), ..decision },
        // A write is tried again all the same.
        Next::Do(_) if decision.refused.is_none() => Decision { refused: Some(hold), ..decision },
        _ => decision,
    }
}
