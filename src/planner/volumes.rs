//! Nothing wakes on old data unasked.
//!
//! With `volumeData: Migrated`, a person has moved the data. Once the other side has run, a copy's volumes lack what
//! was written there. So before that copy takes over again, the person has to move the data again, and approve.

use super::{
    next::{Flow, Move, Next, Witness},
    reason::{Hold, Wait, Why},
    slot::{Board, Goal, Slot},
};
use crate::{
    kinds,
    plan::spec::VolumeData,
    state::{Baseline, Change, ObjectRecord},
};

pub fn is_migrated(slot: &Slot<'_>) -> bool {
    let mut sources = slot.holders.iter().filter_map(|holder| holder.version.source.as_ref());
    sources.any(|source| source.volume_data == Some(VolumeData::Migrated))
}

/// Whether it ran on volumes before it was retired. A custom resource's operator may have run it on some.
pub fn had_data(slot: &Slot<'_>, entry: &ObjectRecord) -> bool {
    let mounts = || match (slot.live(), &entry.baseline) {
        (Some(live), _) => live.pods.mount_volumes(),
        (None, Baseline::Whole { object, .. }) => kinds::mounts_volume(&object.unpack()),
        (None, _) => false,
    };
    slot.kind.is_custom() || (entry.was_running() && mounts())
}

/// A source that was retired, and is about to run again.
fn wakes_on_old_data(slot: &Slot<'_>, planned: &Move) -> bool {
    let comes_up =
        matches!(planned.flow, Flow::Up { .. }) && planned.action.is_some() && !matches!(slot.goal, Goal::Stopped);
    let Some(entry) = slot.entry.filter(|_| comes_up) else { return false };
    let retired = slot.live().map_or(matches!(entry.baseline, Baseline::Whole { .. }), |live| live.stamp.is_some());
    // Format 1 did not note `data_moved`, so there the plan has to say.
    retired && (entry.has_old_data() || (entry.is_home() && is_migrated(slot) && had_data(slot, entry)))
}

/// A target that a revert has left behind, and that is to start, or to have its source retired.
fn returns_to_old_data(slot: &Slot<'_>) -> bool {
    matches!(slot.goal, Goal::Run(_))
        && slot.world.ledger.index.left_behind.contains_key(slot.key)
        && slot.seen.is_known()
        && is_migrated(slot)
        && (slot.works.is_empty() || retires_its_source(slot))
}

fn retires_its_source(slot: &Slot<'_>) -> bool {
    matches!(slot.goal, Goal::Run(_)) && slot.holders.iter().any(|holder| holder.version.retires())
}

/// For a target that has been serving and is to go: its source, which never stopped but has missed its writes.
fn gives_way_to<'a, 'b>(slot: &'b Slot<'a>, board: &'b Board<'a>, planned: &Move) -> Option<&'b Slot<'a>> {
    let goes = matches!(slot.goal, Goal::Leave) && planned.flow.is_down() && planned.action.is_some();
    slot.live().filter(|live| goes && live.pods.is_serving() && live.pods.mount_volumes() && is_migrated(slot))?;
    board.copies(slot).map(|(_, copy)| copy).find(|copy| copy.is_home() && matches!(copy.goal, Goal::Leave))
}

/// Holds what would bring old data back into use. Returns what has to be noted of the approved ones.
pub fn hold_old_data(board: &Board<'_>, moves: &mut [Move]) -> Vec<Change> {
    let mut changes = Vec::new();
    for (slot, planned) in board.slots.iter().zip(moves) {
        let outdated = if wakes_on_old_data(slot, planned) || returns_to_old_data(slot) {
            slot
        } else if let Some(source) = gives_way_to(slot, board, planned) {
            source
        } else {
            continue;
        };
        // One approval covers both waking a source and taking its targets down, so it is bound to no UID.
        let Some(hold) =
            board.unless_approved(Hold::on_object(Why::VolumeWrites(outdated.key.clone()), outdated.key, None))
        else {
            let notes = note_the_switch(outdated, board);
            if !notes.is_empty() {
                planned.next = Next::Wait(Wait::Saving);
            }
            changes.extend(notes);
            continue;
        };
        if planned.flow.is_down() || planned.upkeep || matches!(planned.next, Next::Hold(_) | Next::Block(_)) {
            planned.ahead = Some(hold);
        } else {
            (planned.next, planned.witness, planned.refused) = (Next::Hold(hold), Witness::Coming, None);
            planned.flow = Flow::Up { applied: false };
        }
    }
    changes
}

/// From now on `current` has the current data, and the targets that it takes over from do not.
fn note_the_switch(current: &Slot<'_>, board: &Board<'_>) -> Vec<Change> {
    let (left_behind, now) = (&board.world.ledger.index.left_behind, board.world.now);
    let is_left = |copy: &&Slot<'_>| {
        copy.entry.is_some_and(|entry| !entry.is_home())
            && !retires_its_source(copy)
            && !left_behind.contains_key(copy.key)
    };
    let left = board.copies(current).map(|(_, copy)| copy).filter(|_| current.is_home()).filter(is_left);
    let mut changes: Vec<Change> = left.map(|copy| Change::LeftBehind(copy.key.clone(), Some(now))).collect();
    if left_behind.contains_key(current.key) {
        changes.push(Change::LeftBehind(current.key.clone(), None));
    }
    changes
}
