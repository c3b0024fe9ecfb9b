//! Every rollback ends, or becomes a hold. One that has waited `healthTimeout` for the same object asks a person.

use std::time::Duration;

use super::{
    course::{self, Courses},
    next::{Flow, Move, Next, Witness},
    reason::{Wait, Why},
    slot::{Board, Goal, Slot},
};
use crate::{
    object::PlanName,
    plan::rollout::DEFAULT_HEALTH_TIMEOUT,
    state::{PlanRecord, rollout_state::Stall},
    world::Seen,
};

pub fn patience(record: &PlanRecord) -> Duration {
    // A record that was made for objects found without one has no settings.
    Some(record.version.rollout.health_timeout).filter(|time| !time.is_zero()).unwrap_or(DEFAULT_HEALTH_TIMEOUT)
}

/// A version that is on trial has a clock of its own, and fails.
fn is_going_back(slot: &Slot<'_>, record: &PlanRecord) -> bool {
    matches!(slot.goal, Goal::Leave) || (!record.rollout_state.ready && !course::is_on_trial(record))
}

fn is_failing(slot: &Slot<'_>, planned: &Move) -> bool {
    matches!(&planned.next, Next::Do(op) if op.writes_to_member()) && slot.world.failures.contains_key(slot.key)
}

/// What the object waits for that nothing is sure to end.
fn obstacle(slot: &Slot<'_>, planned: &Move) -> Option<Why> {
    let key = slot.key.clone();
    let wait = match (&planned.next, &planned.witness) {
        _ if slot.suspended => return None,
        _ if is_failing(slot, planned) => Wait::Applying(Some(slot.world.failures[slot.key].message.clone())),
        (_, Witness::Sick(wait)) | (Next::Wait(wait), _) => wait.clone(),
        _ => return None,
    };
    match wait {
        Wait::Unhealthy(why) if slot.is_home() => Some(Why::SourceUnhealthy(key, why)),
        Wait::Unhealthy(why) => Some(Why::TargetUnhealthy(key, why)),
        Wait::Applying(Some(_)) | Wait::Terminating(_) | Wait::Draining | Wait::PodLeft(_) | Wait::Controller => {
            Some(Why::Stuck(key, wait.describe(slot.key)))
        }
        _ => None,
    }
}

/// Marks the steps that are stalled, and holds those of a plan that has waited long enough.
pub fn hold_overdue(board: &Board<'_>, moves: &mut [Move]) {
    for (plan, own) in &board.by_plan {
        let record = board.record(plan);
        let mut stalled = Vec::new();
        for &index in own.iter().filter(|index| is_going_back(&board.slots[**index], record)) {
            let slot = &board.slots[index];
            let Some(why) = obstacle(slot, &moves[index]) else { continue };
            match board.hold(slot, why) {
                Some(hold) => stalled.push((index, hold)),
                // The steps that let go of an object heed the approval themselves.
                None if matches!(slot.goal, Goal::Leave) => {}
                None => moves[index] = Move { flow: Flow::Up { applied: true }, ..Move::default() },
            }
        }
        let is_overdue = record.rollout_state.stall.as_ref().is_some_and(|stall| {
            stall.age(board.world.now) >= patience(record)
                && stalled.iter().any(|(index, _)| *board.slots[*index].key == stall.key)
        });
        for (index, hold) in stalled {
            let planned = &mut moves[index];
            planned.failing = is_failing(&board.slots[index], planned);
            planned.stalled = !planned.failing;
            if !is_overdue {
                continue;
            }
            if let Witness::Sick(_) = planned.witness {
                planned.witness = Witness::Gone(hold.clone());
            }
            match planned.next {
                Next::Wait(_) => planned.next = Next::Hold(hold),
                // It is tried again all the same.
                Next::Do(_) => planned.refused = planned.refused.take().or(Some(hold)),
                _ => {}
            }
        }
    }
}

/// Notes since when the plan has been waiting for one object.
pub fn run_clock<'a>(plan: &'a PlanName, board: &Board<'a>, moves: &[Move], courses: &mut Courses<'a>) {
    let (record, now) = (board.record(plan), board.world.now);
    let own = || board.of(plan).iter().map(|index| (&board.slots[*index], &moves[*index]));
    let is_unread = |(slot, planned): (&Slot<'_>, &Move)| {
        matches!(slot.seen, Seen::Loading)
            || matches!(planned.next, Next::Wait(Wait::Loading))
            || matches!(planned.witness, Witness::Sick(Wait::Loading))
    };
    if board.of(plan).is_empty() || own().any(is_unread) {
        return;
    }
    let has_its_turn = |planned: &Move| matches!(planned.next, Next::Do(_) | Next::Wait(Wait::Surveying));
    // After a restart, a write that keeps failing has to fail once more before that is known.
    let goes_on = |stall: &Stall| {
        own().any(|(slot, planned)| *slot.key == stall.key && (planned.stalled || has_its_turn(planned)))
    };
    let begins = || {
        let (slot, _) = own().find(|(_, planned)| planned.stalled || (planned.failing && has_its_turn(planned)))?;
        Some(Stall { key: slot.key.clone(), since: now })
    };
    let stall = record.rollout_state.stall.clone().filter(goes_on).or_else(begins);
    if let Some(Stall { since, .. }) = &stall {
        let times = [course::explains_after(record), patience(record)].map(|time| since.checked_add(time));
        times.into_iter().flatten().filter(|time| *time > now).for_each(|time| courses.wake(plan, time));
    }
    if stall != record.rollout_state.stall {
        courses.of(plan, board).stall = stall;
    }
}
