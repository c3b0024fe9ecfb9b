//! An object that no plan claims any more. The steps are:
//!
//! 1. Store the aim to leave, and drop the Work, so that no dispatcher repairs the object any more.
//! 2. Put the object as its baseline and its policy say: wake, restore, delete, retain or release it.
//! 3. Read the Work and the object afresh, and then delete the record.

mod holds;
mod put_back;
mod readiness;

use super::{
    cronjob,
    record::{drop_work, first_record, is_the_only_original, store},
    teardown::going_down,
};
use crate::{
    plan::Exit,
    planner::{
        decision::{Decision, Direction, Next, Readiness},
        objects::{ObjectState, Objects},
        reason::{HoldReason, Wait},
        step::Op,
    },
    state::{Aim, Baseline, ObjectRecord, Side},
    work,
};

pub fn decide(object: &ObjectState<'_>, objects: &Objects<'_>) -> Decision {
    let decision = next_step(object, objects);
    // Giving up on a source's cluster is not yet consent to lose the targets too.
    if object.abandoned && object.is_home() && object.exit() != Exit::Finalize && !object.is_only_borrowed() {
        let hold = objects.hold_for_any_uid(object.key, HoldReason::SourceGone(object.key.clone()));
        return decision.with_readiness(hold.map_or(Readiness::NotNeeded, Readiness::Gone));
    }
    decision
}

fn next_step(object: &ObjectState<'_>, objects: &Objects<'_>) -> Decision {
    if let Some(step) = note_that_it_is_home(object, objects) {
        return Decision::new(step).with_readiness(Readiness::Coming);
    }
    let marked = object.live().filter(|live| live.is_ours_to_let_go());
    let stored = match (object.record, marked) {
        (Some(record), _) => record.clone(),
        (None, Some(live)) => first_record(object, live, Aim::Leave),
        (None, None) if object.works.is_empty() => return without_a_record(object, objects),
        (None, None) => ObjectRecord::new(Baseline::Lost, Aim::Leave, object.api_version()),
    };
    let as_it_is = |decision: Decision| decision.with_readiness(readiness::as_it_is(object, objects));

    let was_never_changed = stored.baseline == Baseline::Intact && object.works.is_empty() && marked.is_none();
    if was_never_changed || object.is_gone_for_good() {
        let next =
            drop_work(object).or_else(|| cronjob::before_forgetting(object, objects)).unwrap_or(Next::Store(None));
        return as_it_is(Decision::new(next).going(Direction::ForgetSource));
    }
    if let Some(wait) = Wait::to_know(object.seen) {
        let goes_down = !stored.is_home() && object.exit() == Exit::Revert;
        return as_it_is(Decision::wait(wait).going(if goes_down { going_down(object) } else { Direction::Neither }));
    }
    let_go(object, objects, &stored)
}

/// For a former target that became a source while its cluster was out of reach, so that this was never noted.
fn note_that_it_is_home(object: &ObjectState<'_>, objects: &Objects<'_>) -> Option<Next> {
    let record = object.record.filter(|record| record.aim == Aim::Run && !record.is_home())?;
    let comes_back = object.is_source() && object.exit() != Exit::Finalize;
    (comes_back && is_the_only_original(object, objects, record))
        .then(|| Next::store(ObjectRecord { side: Side::Home, ..record.clone() }))
}

/// It was never changed, unless its record was on a page that has been given up. Then only a look at it can tell.
fn without_a_record(object: &ObjectState<'_>, objects: &Objects<'_>) -> Decision {
    let may_be_ours = !object.abandoned && object.plans().any(|plan| objects.plan_record(plan).lost_object_records);
    let decision = match Wait::to_know(object.seen) {
        Some(wait) if may_be_ours => Decision::wait(wait),
        _ => Decision::done(),
    };
    decision.with_readiness(readiness::as_it_is(object, objects))
}

/// The three steps, for an object that has been read.
fn let_go(object: &ObjectState<'_>, objects: &Objects<'_>, stored: &ObjectRecord) -> Decision {
    let mut record = stored.aiming_at(Aim::Leave);
    if !object.works.is_empty() {
        record.work_name = objects.unusual_work_name(object);
    }
    let putting_back = put_back::decide(object, objects, &mut record);
    let decision = readiness::add(object, objects, putting_back);

    let holds = holds::on_going_back(object, objects, &record, decision.direction);
    if !holds.is_empty() {
        return decision.held_by(holds);
    }
    if is_or_may_be_held(&decision) {
        return decision;
    }
    if let Some(first) = store(object, &record).or_else(|| drop_work(object)) {
        return decision.after(first);
    }
    if let Next::Done = decision.next { forget(object, &record, decision) } else { decision }
}

/// While a step is held, its Work stays and goes on repairing the object. What has not been read may yet be a hold.
fn is_or_may_be_held(decision: &Decision) -> bool {
    match &decision.next {
        Next::Hold(_) => true,
        Next::Wait(Wait::Unreachable(_)) => decision.direction.is_down(),
        Next::Wait(wait) => wait.is_loading(),
        _ => false,
    }
}

/// The object is as it is to be left.
fn forget(object: &ObjectState<'_>, record: &ObjectRecord, done: Decision) -> Decision {
    if let Readiness::Sick(wait) = &done.readiness {
        let wait = Next::Wait(wait.clone());
        return done.after(wait);
    }
    // The watch may be behind, and without its record a Work or a mark that is still there would be an orphan.
    if !object.world.confirmed.contains(object.key) {
        let work = record.work_name.clone().unwrap_or_else(|| work::karmada_name(&object.key.id));
        return done.after(Next::Do(Op::Confirm { work }));
    }
    let direction = if record.is_home() || object.is_source() { Direction::ForgetSource } else { Direction::Neither };
    done.after(Next::Store(None)).going(direction)
}
