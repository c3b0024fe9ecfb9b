//! The last gate: nothing is stopped or deleted before its member has been read for what depends on it.
//!
//! That read is costly, so it is made only once every other gate is open. It may well end in a hold.

use std::{collections::HashSet, time::Duration};

use super::is_step;
use crate::{
    object::PlanName,
    planner::{
        next::{Move, Next, dependents},
        reason::Wait,
        slot::{Board, Slot},
    },
    world::Survey,
};

/// An older survey may have missed something that has come since.
const FRESH_FOR: Duration = Duration::from_secs(10);

fn is_stale(survey: &Survey, slot: &Slot<'_>) -> bool {
    survey.at.checked_add(FRESH_FOR).is_ok_and(|end| end < slot.world.now)
}

pub fn await_surveys(board: &Board<'_>, moves: &mut [Move]) {
    let goes_down = |planned: &Move| planned.flow.is_down() && is_step(&planned.next) && !planned.upkeep;
    let slots = || board.slots.iter().zip(&*moves);
    let open: HashSet<&PlanName> =
        slots().filter(|(_, planned)| goes_down(planned)).flat_map(|(slot, _)| slot.plans()).collect();
    // A hold on any of a plan's objects holds them all. So the first waits until the last has been surveyed.
    let unsurveyed = slots().filter(|(slot, planned)| dependents::is_unsurveyed(slot, planned));
    let waiting: HashSet<&PlanName> =
        unsurveyed.flat_map(|(slot, _)| slot.plans()).filter(|plan| open.contains(plan)).collect();

    for (slot, planned) in board.slots.iter().zip(moves) {
        let plan_waits = slot.plans().any(|plan| waiting.contains(plan));
        let survey = dependents::purpose(planned).and_then(|purpose| dependents::survey(slot, purpose));
        let stale = survey.is_some_and(|survey| is_stale(survey, slot));
        // A drain is many steps, and its own pods are all that goes with them.
        let acts = goes_down(planned) && !matches!(&planned.next, Next::Do(op) if op.drains());
        let mut holds =
            planned.ahead.iter().chain(if let Next::Hold(hold) = &planned.next { Some(hold) } else { None });
        let may_have_been_mended = holds.any(|hold| hold.why.comes_from_a_survey());
        planned.wants_survey =
            (plan_waits && dependents::is_unsurveyed(slot, planned)) || (stale && (acts || may_have_been_mended));
        if (plan_waits && goes_down(planned)) || (stale && acts) {
            planned.next = Next::Wait(Wait::Surveying);
        }
    }
}
