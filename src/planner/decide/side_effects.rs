//! Holds a step that stops or deletes an object if something else would be lost or broken by it: what the object owns,
//! what it serves, its finalizers, and the pods that use it.

use std::collections::BTreeSet;

use super::{
    in_use::{self, Usage},
    survey,
};
use crate::{
    kinds::Kind,
    object::{Key, ObjectId},
    planner::{
        decision::{Decision, Next},
        objects::{Goal, ObjectState, Objects},
        reason::{Hold, HoldReason, Wait},
        step::Op,
    },
    state::{Aim, ObjectRecord},
    words::some,
    world::{Dependent, Live, Purpose, Seen, Survey},
};

/// How many objects a message names.
const NAMED: usize = 20;

pub fn unless_something_depends_on_it(
    object: &ObjectState<'_>,
    objects: &Objects<'_>,
    mut decision: Decision,
) -> Decision {
    let Some((purpose, live)) = survey::purpose(&decision).zip(object.live()) else { return decision };
    let mut reasons = Vec::new();
    if let Some(survey) = survey::survey(object, purpose) {
        let unplanned = if purpose.deletes() { unplanned_losses(object, objects, survey) } else { Vec::new() };
        reasons.extend(losses(object, survey, &unplanned));
        reasons.extend(api_outage(object, objects, survey));
        decision.goes_with = unplanned.iter().map(|dependent| dependent.id.clone()).collect();
    }
    if purpose.deletes() {
        reasons.extend(no_operator(object, objects, live));
        match in_use::usage(object, objects, &decision.goes_with) {
            Usage::Unused => {}
            Usage::Ending(wait) => decision = after_the_pod(decision, wait),
            Usage::Held(reason) => reasons.push(reason),
            Usage::KeptFor(pod) => {
                let remark = format!("{} is kept while the pod {pod} names it", object.key);
                return Decision { lingers: true, remark: Some(remark), ..Decision::done() };
            }
        }
    }
    objects.holds(object, reasons).into_iter().fold(decision, with_hold)
}

/// Only the deletion itself waits for a pod that is ending. Until the pods have been read, every step does.
fn after_the_pod(decision: Decision, wait: Wait) -> Decision {
    let has_to_wait = match decision.next {
        Next::Hold(_) => false,
        Next::Do(Op::Delete(_)) => true,
        _ => wait.is_loading(),
    };
    if has_to_wait && decision.direction.is_down() { decision.after(Next::Wait(wait)) } else { decision }
}

/// The hold stops a step on the way down. If the object is stopped already, or has another step first, it lies ahead.
fn with_hold(mut decision: Decision, hold: Hold) -> Decision {
    if decision.direction.is_down() && decision.next.is_step() {
        return Decision { next: Next::Hold(hold), ..decision };
    }
    if matches!(&decision.next, Next::Hold(shown) if shown.token == hold.token) {
        return decision;
    }
    match decision.hold_ahead {
        Some(_) => decision.further_holds.push(hold),
        None => decision.hold_ahead = Some(hold),
    }
    decision
}

/// Whether a plan deletes the object `id` on the same cluster, or has done so since the survey that found it.
fn goes_anyway(id: &ObjectId, object: &ObjectState<'_>, objects: &Objects<'_>) -> bool {
    objects.beside(object, id).is_some_and(|other| other.is_to_be_deleted() || matches!(other.seen, Seen::Absent))
}

/// What the garbage collector would take that no plan deletes, and that no controller derives.
fn unplanned_losses<'a>(object: &ObjectState<'_>, objects: &Objects<'_>, survey: &'a Survey) -> Vec<&'a Dependent> {
    survey
        .dependents
        .iter()
        .filter(|dependent| !dependent.derived && !goes_anyway(&dependent.id, object, objects))
        .collect()
}

fn losses(object: &ObjectState<'_>, survey: &Survey, unplanned: &[&Dependent]) -> Vec<HoldReason> {
    let key = || object.key.clone();
    let (data, others): (Vec<&Dependent>, Vec<_>) =
        unplanned.iter().partition(|dependent| Kind::of(&dependent.id.kind).holds_data);
    let mut reasons = Vec::new();
    if !data.is_empty() {
        reasons.push(HoldReason::DeletesVolumes(key(), None));
    }
    // On a source they are stored. On a target nothing comes back, so only what a controller made for it may go.
    let lost: Vec<_> = others.iter().filter(|other| other.older || !other.controlled).map(|other| &other.id).collect();
    match survey.purpose {
        Purpose::Remove if !lost.is_empty() => reasons.push(HoldReason::DeletesOwned(key(), some(lost, NAMED))),
        Purpose::Retire if !survey.unlisted.is_empty() => {
            reasons.push(HoldReason::MayDeleteOwned(key(), some(&survey.unlisted, 5)));
        }
        _ => {}
    }
    reasons
}

/// A webhook that a plan deletes is no obstacle, since it goes before the workload and comes back after it.
fn api_outage(object: &ObjectState<'_>, objects: &Objects<'_>, survey: &Survey) -> Option<HoldReason> {
    let callers: BTreeSet<_> = survey.serves.iter().filter(|id| !goes_anyway(id, object, objects)).collect();
    (!callers.is_empty()).then(|| HoldReason::ServesTheApi(object.key.clone(), some(callers, NAMED)))
}

/// Whether it is a source's custom resource with a finalizer, whose operator any plan may be retiring.
pub fn may_need_any_workload(object: &ObjectState<'_>) -> bool {
    matches!(object.goal, Goal::Absent)
        && object.kind.is_custom()
        && object.live().is_some_and(|live| live.operator_finalizers().next().is_some())
}

/// Nothing says which workload takes a finalizer off. So any that Homeward has stopped on that cluster may be the one:
/// in the same plan, or for a source's custom resource in any plan.
fn no_operator(object: &ObjectState<'_>, objects: &Objects<'_>, live: &Live) -> Option<HoldReason> {
    live.operator_finalizers().next()?;
    let may_be_its_operator = |key: &Key, record: &ObjectRecord| {
        let is_beside = key.cluster == object.key.cluster && key != object.key;
        let is_a_server = Kind::of(&key.id.kind).stop.is_some() && &*key.id.kind.group != "batch";
        is_beside && is_a_server && record.was_running() && matches!(record.aim, Aim::Stopped | Aim::Absent)
    };
    let in_its_plans = objects.in_the_plans_of(object).find(|other| {
        other.record.is_some_and(|record| may_be_its_operator(other.key, record))
            && other.live().is_none_or(|live| live.pods.is_stopped())
    });
    let stopped = match in_its_plans {
        Some(other) => other.key,
        None if may_need_any_workload(object) => {
            let records = object.world.ledger.object_records();
            records
                .filter(|(key, record)| record.is_reached() && may_be_its_operator(key, record))
                .map(|(key, _)| key)
                .min()?
        }
        None => return None,
    };
    let finalizers = some(live.operator_finalizers(), NAMED);
    Some(HoldReason::Finalizers { key: object.key.clone(), finalizers, stopped: stopped.id.clone() })
}
