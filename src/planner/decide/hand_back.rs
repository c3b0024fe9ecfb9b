//! Once an object is restored or released, the fields that Homeward wrote go back to their field managers. Otherwise
//! their next server-side apply would conflict with "homeward", and would not remove a field that it drops.
//!
//! This is a write of its own, since a server gives each field that a write changes to the writer.

use crate::{
    object::FieldManagers,
    planner::{
        claims,
        decision::{Decision, Direction, Next},
        objects::{Goal, ObjectState, Objects},
        step::{Edit, Op},
    },
    state::{Aim, ObjectRecord},
    world::Live,
};

/// Notes who owns the object's fields, before a write takes some of them.
pub fn remember(record: &mut ObjectRecord, live: &Live) {
    if !live.managers.include_us() || (record.managers.is_empty() && !live.is_marked()) {
        record.managers = live.managers.to_remember();
    }
}

/// Whoever applies the source's copy will go on applying the target's, once the move is finished.
pub fn inherit_from_the_source(record: &mut ObjectRecord, object: &ObjectState<'_>) {
    let Some(source) = &object.claims[0].version.source else { return };
    let world = object.world;
    let original = object.key.id.on(&source.cluster);
    let remembered = world.ledger.object_record(&original).map(|record| &record.managers);
    let managers = match world.members.seen(&original).live() {
        Some(live) if !live.managers.include_us() => Some(&live.managers),
        _ => remembered,
    };
    let appliers = managers.map(FieldManagers::to_remember).unwrap_or_default().appliers();
    if !appliers.is_empty() {
        record.managers = appliers;
    }
}

pub fn once_it_is_let_go(object: &ObjectState<'_>, objects: &Objects<'_>, decision: Decision) -> Decision {
    let Some((record, live)) = object.record.zip(object.live()) else { return decision };
    let has_been_written = record.aim == Aim::Leave || !record.managers.is_empty();
    let is_let_go = matches!(object.goal, Goal::Leave | Goal::Intact)
        && object.works.is_empty()
        && !live.is_marked()
        && live.stamp.is_none()
        && record.paused.is_none()
        && record.weights.is_empty()
        && !live.terminating;
    let has_no_other_step =
        matches!(decision.next, Next::Done | Next::Wait(_) | Next::Store(None) | Next::Do(Op::Confirm { .. }));
    if !has_been_written || !is_let_go || !has_no_other_step || !live.managers.include_us() {
        return decision;
    }
    if objects.is_given_up(object) || claims::foreign_owner(object.world, object.key).is_some() {
        return decision;
    }
    let hand_back = Op::Edit(live.clone(), Edit::HandBack(record.managers.clone()));
    if !record.managers.is_empty() {
        return decision.after(Next::Do(hand_back)).going(Direction::Neither).into_upkeep();
    }
    // With nobody to give them to, this waits until the record is to go. Format 1 stored no managers, so an upgrade in
    // the middle of a revert writes nothing.
    if matches!(decision.next, Next::Store(None)) { decision.after(Next::Do(hand_back)) } else { decision }
}
