//! Each of a plan's objects that is not done, and why.

use super::clusters::is_done;
use crate::{
    object::{Key, PlanName},
    planner::{
        admit::{AdmittedPlan, Issue},
        decision::{Next, Readiness},
        gate::Proposal,
        reason::{Importance, Wait},
    },
    state::migration::{ObjectProgress, ObjectState},
};

/// The gravest come first.
pub fn not_done(plan: &PlanName, admitted: &AdmittedPlan, steps: &[Proposal<'_>]) -> Vec<ObjectProgress> {
    let mut objects = blocked_before_any_write(admitted);
    let is_listed = |step: &Proposal<'_>| objects.iter().any(|listed| listed.key() == *step.object.key);
    let in_force: Vec<_> =
        steps.iter().filter(|step| !is_listed(step)).filter_map(|step| of_a_step(plan, step)).collect();
    objects.extend(in_force);
    objects.sort_by_key(|object| object.state);
    objects.shrink_to_fit();
    objects
}

/// A version that is blocked has no steps yet.
fn blocked_before_any_write(admitted: &AdmittedPlan) -> Vec<ObjectProgress> {
    let Some(Issue::Blocked(blocks)) = &admitted.issue else { return Vec::new() };
    let blocked = blocks.iter().filter_map(|block| Some((block.object()?, block.to_string())));
    blocked.map(|(key, message)| ObjectProgress::new(key, ObjectState::Blocked, message)).collect()
}

fn of_a_step(plan: &PlanName, step: &Proposal<'_>) -> Option<ObjectProgress> {
    let key = step.object.key;
    let failure = step.object.failure().map(|failure| Wait::Applying(Some(failure.message.clone())));
    let (state, message) = match (step.next(), &step.decision.refused, &step.decision.readiness) {
        (_, _, Readiness::Sick(wait)) if is_done(step) => waiting(wait, key, plan),
        (_, _, Readiness::Gone(hold)) if is_done(step) => (ObjectState::Held, hold.reason.describe(plan)),
        _ if is_done(step) => return None,
        (Next::Hold(hold), ..) | (Next::Do(_), Some(hold), _) => (ObjectState::Held, hold.reason.describe(plan)),
        (Next::Block(block), ..) => (ObjectState::Blocked, block.to_string()),
        (Next::Wait(wait), ..) => waiting(wait, key, plan),
        (Next::Do(op), ..) => waiting(&failure.unwrap_or(Wait::Step(op.verb())), key, plan),
        (Next::Store(_) | Next::Done, ..) => waiting(&failure.unwrap_or(Wait::Saving), key, plan),
    };
    Some(ObjectProgress::new(key, state, message))
}

fn waiting(wait: &Wait, key: &Key, plan: &PlanName) -> (ObjectState, String) {
    let state = match wait {
        Wait::Behind(..) => ObjectState::Waiting,
        Wait::Unreachable(_) => ObjectState::Unknown,
        Wait::Applying(Some(_)) => ObjectState::Failing,
        Wait::Unhealthy(_) => ObjectState::Unhealthy,
        _ if wait.importance() == Importance::Routine => ObjectState::Progressing,
        _ => ObjectState::Waiting,
    };
    (state, wait.describe(key, plan))
}
