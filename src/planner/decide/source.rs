//! A source: note that it is there, and then leave it, stop it or delete it.

mod keep;
mod retire;

use super::{
    health,
    record::{drop_work, first_record, is_the_only_original, store},
};
use crate::{
    object::PlanName,
    plan::Want,
    planner::{
        claims,
        decision::{Decision, Direction, Next},
        objects::{Goal, ObjectState, Objects},
        reason::Wait,
        step::{Action, Edit, Intent, Op},
    },
    state::{Aim, Content, ObjectRecord, Side},
    world::Seen,
};

pub fn decide(object: &ObjectState<'_>, objects: &Objects<'_>) -> Decision {
    let aim = match object.goal {
        Goal::Stopped => Aim::Stopped,
        Goal::Absent => Aim::Absent,
        _ => Aim::Intact,
    };
    if let Some(wait) = Wait::to_know(object.seen) {
        return while_unread(object, aim, wait);
    }
    let is_a_source = true;
    let claim = object.claim();
    if let Some(block) = claims::conflict(object.world, object.key, claim, claim.conflict, is_a_source) {
        return Decision::block(block);
    }
    let Some(record) = record_as_found(object, objects) else { return only_drop_its_work(object) };

    let decision = match (aim, object.live()) {
        (Aim::Intact, _) => keep::as_it_was(object, objects, &record),
        (Aim::Stopped, Some(live)) => retire::stop(object, objects, &record, live),
        (Aim::Stopped, None) => keep::recreate_stopped(object, &record),
        (_, Some(live)) => retire::delete(object, objects, &record, live),
        (_, None) => retire::deleted(object, &record),
    };
    // Neither of these waits for the targets. The record is what tells a revert that there was a source.
    match store(object, &record).or_else(|| stop_being_a_target(object, &record)) {
        Some(first) => decision.after(first).going(Direction::Neither),
        None => decision,
    }
}

fn only_drop_its_work(object: &ObjectState<'_>) -> Decision {
    drop_work(object).map_or_else(Decision::done, Decision::new)
}

/// A source that has nothing more to do is not missed, since the old cluster may well be switched off by now.
fn while_unread(object: &ObjectState<'_>, aim: Aim, wait: Wait) -> Decision {
    if object.is_gone_for_good() {
        return only_drop_its_work(object);
    }
    let is_done = match object.record {
        Some(record) => record.has_reached(aim) && record.pod_owners.is_empty(),
        None => aim == Aim::Intact,
    };
    if is_done && object.works.is_empty() && matches!(object.seen, Seen::Unknown(_)) {
        return Decision::done();
    }
    Decision::wait(wait)
}

/// The record before any retiring. None if the object is not there, and never was.
fn record_as_found(object: &ObjectState<'_>, objects: &Objects<'_>) -> Option<ObjectRecord> {
    let mut record = match (object.record, object.live()) {
        // It was restored or released, and is claimed again before its record has gone.
        (Some(stored), Some(live)) if stored.aim == Aim::Leave && !live.is_marked() => {
            ObjectRecord { content: Content::AsFound, ..stored.clone() }
        }
        (Some(stored), _) => stored.clone(),
        (None, Some(live)) if live.stamp.is_some() => first_record(object, live, Aim::Stopped),
        (None, Some(live)) => first_record(object, live, Aim::Intact).reached(),
        (None, None) => return None,
    };
    if !record.is_home() && is_the_only_original(object, objects, &record) {
        record.side = Side::Home;
    }
    if let Some(live) = object.live() {
        health::note_the_best(&mut record, live);
    }
    Some(record)
}

/// After source and target are swapped, the new source still has its Work. None once that is dealt with.
fn stop_being_a_target(object: &ObjectState<'_>, record: &ObjectRecord) -> Option<Next> {
    if record.aim != Aim::Run && object.works.is_empty() {
        return None;
    }
    let mut record = record.aiming_at(Aim::Intact);
    if object.live().is_some_and(|live| live.is_marked()) {
        record.content = Content::Ours;
    }
    drop_work(object).or_else(|| store(object, &record))
}

/// What another plan will do with an object once a finalized plan has released it, so that a diff shows both.
pub fn retirement_after_release<'a>(object: &ObjectState<'a>) -> Option<(&'a PlanName, Intent)> {
    let next = object.next_claim?;
    let live = object.live()?.clone();
    let op = match next.claim.want {
        Want::Stopped => Op::Edit(live, Edit::Borrow(object.stop()?)),
        Want::Absent => Op::Delete(live),
        Want::Run(_) | Want::Observed | Want::Intact => return None,
    };
    Some((next.plan, Intent::write(Action::Retire, op)))
}
