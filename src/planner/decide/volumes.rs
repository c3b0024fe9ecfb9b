//! Nothing wakes on old data unasked.
//!
//! With `volumeData: Migrated`, a person has moved the data. Once the other side has run, a copy's volumes lack what
//! was written there. So before that copy takes over again, the person has to move the data again, and approve.

use crate::{
    kinds,
    plan::spec::VolumeData,
    planner::{
        decision::{Decision, Direction, Next, Readiness},
        objects::{Goal, ObjectState, Objects},
        reason::{HoldReason, Wait},
    },
    state::{Baseline, Change, ObjectRecord},
};

pub fn is_migrated(object: &ObjectState<'_>) -> bool {
    let mut sources = object.claims.iter().filter_map(|one| one.version.source.as_ref());
    sources.any(|source| source.volume_data == Some(VolumeData::Migrated))
}

/// Whether it ran on volumes before it was retired. A custom resource's operator may have run it on some.
pub fn had_data(object: &ObjectState<'_>, record: &ObjectRecord) -> bool {
    let mounts_volumes = || match (object.live(), &record.baseline) {
        (Some(live), _) => live.pods.mount_volumes(),
        (None, Baseline::Whole { object, .. }) => kinds::mounts_volume(&object.unpack()),
        (None, _) => false,
    };
    object.kind.is_custom() || (record.was_running() && mounts_volumes())
}

/// Holds a step that would bring old data back into use. Once it is approved, `ledger` gets what has to be noted first.
pub fn unless_on_old_data(
    object: &ObjectState<'_>,
    objects: &Objects<'_>,
    decision: Decision,
    ledger: &mut Vec<Change>,
) -> Decision {
    let outdated = if wakes_on_old_data(object, &decision) || returns_to_old_data(object) {
        object
    } else if let Some(source) = gives_way_to_old_data(object, objects, &decision) {
        source
    } else {
        return decision;
    };
    // One approval covers both waking a source and taking its targets down.
    let Some(hold) = objects.hold_for_any_uid(outdated.key, HoldReason::VolumeWrites(outdated.key.clone())) else {
        let notes = note_the_switch(outdated, objects);
        if notes.is_empty() {
            return decision;
        }
        ledger.extend(notes);
        return Decision { next: Next::Wait(Wait::Saving), ..decision };
    };
    if decision.direction.is_down() || decision.is_upkeep || matches!(decision.next, Next::Hold(_) | Next::Block(_)) {
        return Decision { hold_ahead: Some(hold), ..decision };
    }
    Decision { next: Next::Hold(hold), direction: Direction::RISING, readiness: Readiness::Coming, ..decision }
}

/// A source that was retired, and is about to run again.
fn wakes_on_old_data(object: &ObjectState<'_>, decision: &Decision) -> bool {
    let Some(record) = object.record else { return false };
    let comes_up = decision.direction.is_up() && decision.intent.is_some() && !matches!(object.goal, Goal::Stopped);
    let is_retired = object.live().map_or(record.baseline.is_whole(), |live| live.stamp.is_some());
    // A record in format 1 does not say whether the data was moved, so there the plan has to.
    let by_its_plan = || record.is_home() && is_migrated(object) && had_data(object, record);
    comes_up && is_retired && (record.has_old_data() || by_its_plan())
}

/// A target that a revert has left behind, and that is to start, or to have its source retired.
fn returns_to_old_data(object: &ObjectState<'_>) -> bool {
    object.is_to_run()
        && object.world.ledger.index.left_behind.contains_key(object.key)
        && object.seen.is_known()
        && is_migrated(object)
        && (object.works.is_empty() || retires_its_source(object))
}

fn retires_its_source(object: &ObjectState<'_>) -> bool {
    object.is_to_run() && object.claims.iter().any(|one| one.version.retires())
}

/// For a target that has been serving and is to go: its source, which never stopped but has missed its writes.
fn gives_way_to_old_data<'a>(
    object: &ObjectState<'_>,
    objects: &'a Objects<'a>,
    decision: &Decision,
) -> Option<&'a ObjectState<'a>> {
    let goes = object.is_leaving() && decision.direction.is_down() && decision.intent.is_some();
    let has_written = object.live().is_some_and(|live| live.pods.is_serving() && live.pods.mount_volumes());
    if !goes || !has_written || !is_migrated(object) {
        return None;
    }
    objects.copies(object).find(|copy| copy.is_home() && copy.is_leaving())
}

/// From now on `current` has the current data, and the targets that it takes over from do not. Returns what the ledger
/// does not say of that yet.
fn note_the_switch(current: &ObjectState<'_>, objects: &Objects<'_>) -> Vec<Change> {
    let world = objects.world;
    let is_noted = |copy: &ObjectState<'_>| world.ledger.index.left_behind.contains_key(copy.key);
    let mut changes = Vec::new();
    if current.is_home() {
        for copy in objects.copies(current) {
            if copy.record.is_some_and(|record| !record.is_home()) && !retires_its_source(copy) && !is_noted(copy) {
                changes.push(Change::LeftBehind(copy.key.clone(), Some(world.now)));
            }
        }
    }
    if is_noted(current) {
        changes.push(Change::LeftBehind(current.key.clone(), None));
    }
    changes
}
