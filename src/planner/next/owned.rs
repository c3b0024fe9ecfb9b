//! Brings back what the garbage collector took with a deleted source.
//!
//! The owned objects come first, with no owner. Otherwise an operator could see their owner, and make them anew with
//! other content. Then comes the owner, with a new UID, and last they are linked to it.

use super::{Flow, Move, Next, leave};
use crate::{
    plan::Exit,
    planner::{
        reason::{Hold, Wait, Why},
        slot::{Board, Goal, Slot},
        step::Op,
    },
    state::{Aim, Baseline, ObjectRecord, Owned},
    world::Receipt,
};

pub fn restore(slot: &Slot<'_>, board: &Board<'_>, mut planned: Move) -> Move {
    let Some(entry) = slot.entry.filter(|entry| !entry.owned.is_empty() && entry.aim != Aim::Delete) else {
        return planned;
    };
    let comes_first = matches!(planned.next, Next::Store(Some(_)) | Next::Hold(_) | Next::Block(_));
    if stays_retired(slot) || comes_first || !slot.seen.is_known() || slot.live().is_some_and(|live| live.terminating) {
        return planned;
    }
    let uid = slot.live().map(|live| live.uid.clone());
    let is_back = uid.is_some();
    // Another plan that has one of them may be suspended. The owner comes back all the same, and only linking waits.
    let suspended = |owned: &Owned| board.slot(&owned.id().on(&slot.key.cluster)).filter(|other| other.suspended);
    let writable = entry.owned.iter().filter(|owned| slot.suspended || suspended(owned).is_none());
    let owned: Vec<Owned> = writable.map(|owned| as_it_is_to_be_restored(owned, slot)).collect();
    if !is_back && owned.iter().all(|owned| owned.link_only) {
        return planned;
    }
    let is_done = slot.world.receipts.get(slot.key) == Some(&Receipt::OwnedRestored(uid.clone()));
    if (is_done && is_back) || leave::is_given_up(slot, board) {
        return Move {
            upkeep: true,
            ..planned.after(Next::Store(Some(ObjectRecord { owned: Vec::new(), ..entry.clone() })))
        };
    }
    if !is_back && is_done {
        return planned;
    }
    let mut to_link = entry.owned.iter().flat_map(|owned| owned.owners().into_iter().chain([owned.id()]));
    let to_come = to_link.any(|id| board.slot(&id.on(&slot.key.cluster)).is_some_and(is_still_to_come));
    let to_resume = entry.owned.iter().find_map(suspended).filter(|_| !slot.suspended);
    let wait = to_resume.map(|other| Wait::Behind(other.key.clone(), Wait::Suspended.into()));
    if let Some(wait) = wait.or(to_come.then_some(Wait::Turn)).filter(|_| is_back) {
        if let Next::Store(None) = planned.next {
            (planned.next, planned.flow) = (Next::Wait(wait), Flow::Aside);
        }
        return planned;
    }
    // Linking starts nothing, so it waits for no window.
    planned.upkeep = is_back;
    let refusal = slot.world.failures.get(slot.key).filter(|failure| failure.refused);
    let why = Why::OwnedRefused(slot.key.clone(), refusal.map(|failure| failure.message.clone()).unwrap_or_default());
    // No UID is bound, since one approval is to last from before the owner is back until after.
    let hold = board.unless_approved(Hold::on_object(why, slot.key, None));
    let skip_refused = hold.is_none();
    planned.refused = refusal.and(hold);
    if planned.flow == Flow::Last {
        planned.flow = Flow::Aside;
    }
    planned.after(Next::Do(Op::RestoreOwned { owned, uid, skip_refused }))
}

/// One that a plan deletes by itself is only linked, since its own steps create it again when that is due.
fn as_it_is_to_be_restored(owned: &Owned, owner: &Slot<'_>) -> Owned {
    let (key, world) = (owned.id().on(&owner.key.cluster), owner.world);
    // If it still seems to be there, its own steps may take it as untouched just as the garbage collector takes it.
    let is_deleted = world.members.seen(&key).live().is_none()
        || world.ledger.object_record(&key).is_some_and(|entry| entry.aim == Aim::Delete);
    if is_deleted && world.ledger.has_whole_baseline(&key) {
        Owned::link(&owned.object, &owned.uid())
    } else {
        owned.clone()
    }
}

/// Whether its own steps have yet to create it again.
fn is_still_to_come(slot: &Slot<'_>) -> bool {
    let is_stored = |entry: &ObjectRecord| matches!(entry.baseline, Baseline::Whole { .. }) && entry.finished.is_none();
    let comes_back =
        !stays_retired(slot) && slot.entry.is_some_and(|entry| is_stored(entry) && !entry.has_reached(Aim::Intact));
    comes_back && slot.live().is_none_or(|live| live.terminating)
}

fn stays_retired(slot: &Slot<'_>) -> bool {
    match slot.goal {
        Goal::Absent | Goal::Disputed | Goal::Wanted(_) => true,
        Goal::Leave => slot.exit() == Exit::Finalize,
        Goal::Run(_) | Goal::Intact | Goal::Stopped => false,
    }
}
