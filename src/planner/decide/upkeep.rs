//! The steps that come before any goal, since every other step relies on Homeward's own Works, records and marks.

use super::{drain, marks};
use crate::{
    planner::{
        decision::{Decision, Direction, Next, Readiness},
        karmada,
        objects::{ObjectState, Objects},
        step::{Op, Teardown},
    },
    state::{ObjectRecord, OnRemoval},
};

pub fn comes_first(object: &ObjectState<'_>, objects: &Objects<'_>, decision: Decision) -> Decision {
    if let Some((work, _)) = object.works.iter().find(|(_, own)| object.suspended && !own.suspended) {
        return put_first(Next::Do(Op::SuspendWork((*work).clone())), decision).into_upkeep();
    }
    // Two processes have each written a Work for it. Dropping one waits for the gates, as dropping any Work does.
    if let Some((duplicate, own)) = object.works.get(1) {
        let step = karmada::drop_work(object.world, duplicate, own, object.abandoned);
        return Decision { is_upkeep: false, ..put_first(step, decision) };
    }
    if let Some(step) =
        note_preserve(object).or_else(|| note_hidden_fields(object)).or_else(|| marks::upkeep(object, objects))
    {
        // A stamp says that a source has been retired, so it is not put back before the retiring is due.
        return Decision { is_upkeep: !marks::is_stamping(&step), ..put_first(step, decision) };
    }
    if let Some(step) = drain::call_off(object) {
        // While its pods are marked, their operator may yet delete them.
        let readiness =
            if let Readiness::Up = decision.readiness { Readiness::Coming } else { decision.readiness.clone() };
        return decision.after(step).with_readiness(readiness).into_upkeep();
    }
    decision
}

fn put_first(step: Next, decision: Decision) -> Decision {
    let direction =
        if decision.direction.is_down() { Direction::Down(Teardown::Preparations) } else { decision.direction };
    decision.after(step).going(direction)
}

/// Notes in the object's record that a plan which has let go of it wanted it preserved.
pub fn note_preserve(object: &ObjectState<'_>) -> Option<Next> {
    let record = object.record?;
    if !object.is_to_be_preserved || record.is_preserved() {
        return None;
    }
    Some(Next::store(ObjectRecord { on_removal: OnRemoval::Preserve, ..record.clone() }))
}

fn note_hidden_fields(object: &ObjectState<'_>) -> Option<Next> {
    let record = object.record?;
    let hidden_fields = object.hidden_fields();
    (hidden_fields != record.hidden_fields).then(|| Next::store(ObjectRecord { hidden_fields, ..record.clone() }))
}
