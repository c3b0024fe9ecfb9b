//! Nothing wakes on old data unasked.
//!
//! With `volumeData: Migrated`, a person has moved the data. Once the other side has run, a copy's volumes lack what
//! was written there. So before that copy takes over again, the person has to move the data again, and approve.
//!
//! With `volumeData: Copy`, the handover sees to that. These holds are then for what it no longer covers: the plan has
//! stopped copying or has kept its targets, or the hub's state was lost.

use super::record::drop_work;
use crate::{
    kinds,
    object::Key,
    plan::spec::VolumeData,
    planner::{
        claims::PlanClaim,
        decision::{Decision, Direction, Next, Readiness},
        objects::{Goal, ObjectState, Objects, Volume},
        reason::{Hold, HoldReason, Prerequisite, VolumeHold, Wait},
        step::Action,
    },
    state::{Aim, Baseline, Change, IdleClaim, IdleContents, ObjectRecord},
    world::Seen,
};

pub fn is_migrated(object: &ObjectState<'_>) -> bool {
    let mut sources = object.claims.iter().filter_map(|one| one.version.source.as_ref());
    sources.any(|source| source.volume_data == Some(VolumeData::Migrated))
}

/// Whether each of its plans says what becomes of its data.
pub fn are_provided_for(object: &ObjectState<'_>) -> bool {
    let says_so = |one: &PlanClaim<'_>| match one.version.source.as_ref().and_then(|source| source.volume_data) {
        // The claims that an operator makes for a custom resource are not copied.
        Some(VolumeData::Copy) => one.claim.writes.is_some(),
        other => other.is_some(),
    };
    object.stops_for_a_handover() || object.claims.iter().all(says_so)
}

/// Whether the other side has had the data, and no handover will bring it back.
fn is_moved_without_a_handover(object: &ObjectState<'_>, objects: &Objects<'_>) -> bool {
    let was_copied = object.claims.iter().any(|one| one.claim.volumes(&object.key.id).next().is_some());
    (is_migrated(object) || was_copied) && objects.volumes_of(object).next().is_none()
}

/// For a writer that is to be stopped and does not exist. Its Work goes, and its record says that it stays down.
pub fn keep_absent(object: &ObjectState<'_>) -> Decision {
    let to_note = object.record.filter(|record| !matches!(record.aim, Aim::Stopped | Aim::Absent));
    let note = to_note.map(|record| Next::store(record.aiming_at(Aim::Stopped)));
    note.or_else(|| drop_work(object)).map_or_else(Decision::done, Decision::new)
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
    if let Some((claim, idle)) = starts_on_an_idle_claim(object, objects, &decision) {
        return unless_approved_to_start(object, objects, decision, claim, idle, ledger);
    }
    let outdated = if wakes_on_old_data(object, objects, &decision) || returns_to_old_data(object) {
        object
    } else if let Some(source) = gives_way_to_old_data(object, objects, &decision) {
        source
    } else {
        return decision;
    };
    // One approval covers both waking a source and taking its targets down.
    let Some(hold) = hold_for_old_data(outdated, objects) else {
        let notes = note_the_switch(outdated, objects);
        if notes.is_empty() {
            return decision;
        }
        ledger.extend(notes);
        return Decision { next: Next::Wait(Wait::Saving), ..decision };
    };
    held(decision, hold)
}

/// Going on without the other side's writes is all that can be approved here, so `--discard-writes` does so too.
fn hold_for_old_data(object: &ObjectState<'_>, objects: &Objects<'_>) -> Option<Hold> {
    let hold = objects.hold_for_any_uid(object.key, HoldReason::VolumeWrites(object.key.clone()));
    hold.filter(|hold| !objects.discards_writes(hold))
}

fn held(decision: Decision, hold: Hold) -> Decision {
    if decision.direction.is_down() || decision.is_upkeep || matches!(decision.next, Next::Hold(_) | Next::Block(_)) {
        return Decision { hold_ahead: Some(hold), ..decision };
    }
    Decision { next: Next::Hold(hold), direction: Direction::RISING, readiness: Readiness::Coming, ..decision }
}

/// A claim that a copy has left half-written or old, and that the object is about to start on without a handover.
fn starts_on_an_idle_claim<'a>(
    object: &ObjectState<'a>,
    objects: &Objects<'_>,
    decision: &Decision,
) -> Option<(Key, &'a IdleClaim)> {
    let idle_claims = &object.world.ledger.index.idle_claims;
    let comes_up = decision.direction.is_up() && decision.intent.is_some();
    // Putting back a workload that was taken over starts it too, though that counts as taking ours down.
    let is_put_back = decision.action() == Some(Action::Restore);
    if idle_claims.is_empty() || object.kind.pod.is_none() || !(comes_up || is_put_back) {
        return None;
    }
    let cluster = &object.key.cluster;
    object.mounts().into_iter().find_map(|mount| {
        let claim = mount.claim.on(cluster);
        let idle = idle_claims.get(&claim).filter(|idle| comes_up || idle.contents == IdleContents::HalfWritten)?;
        let is_the_same = match object.world.members.seen(&claim) {
            Seen::Present(live) => live.uid == idle.uid,
            Seen::Absent => false,
            Seen::Loading | Seen::Unknown(_) => true,
        };
        let is_governed = objects.volumes_of(object).any(|volume| volume.key.id == claim.id && volume.governs(cluster));
        (is_the_same && !is_governed).then_some((claim, idle))
    })
}

fn unless_approved_to_start(
    object: &ObjectState<'_>,
    objects: &Objects<'_>,
    decision: Decision,
    claim: Key,
    idle: &IdleClaim,
    ledger: &mut Vec<Change>,
) -> Decision {
    // A copy may still be writing to it.
    let is_being_cleaned_up = |volume: &Volume<'_>| {
        volume.key.id == claim.id && volume.custody.is_some_and(|custody| custody.helpers.contains(&claim.cluster))
    };
    if object.world.members.seen(&claim).live().is_none() || objects.volumes.iter().any(is_being_cleaned_up) {
        let wait = Wait::to_know(object.world.members.seen(&claim)).unwrap_or(Wait::For(Prerequisite::Data(claim)));
        return Decision { next: Next::Wait(wait), ..decision };
    }
    let hold = match idle.contents {
        IdleContents::Whole => hold_for_old_data(object, objects),
        IdleContents::HalfWritten => {
            objects.hold_for_any_uid(&claim, HoldReason::Volume(VolumeHold::HalfWritten(claim.clone())))
        }
    };
    match hold {
        Some(hold) => held(decision, hold),
        None => {
            ledger.push(Change::IdleClaim(claim, None));
            Decision { next: Next::Wait(Wait::Saving), ..decision }
        }
    }
}

/// A source that was retired, and is about to run again.
fn wakes_on_old_data(object: &ObjectState<'_>, objects: &Objects<'_>, decision: &Decision) -> bool {
    let Some(record) = object.record else { return false };
    let comes_up = decision.direction.is_up() && decision.intent.is_some() && !matches!(object.goal, Goal::Stopped);
    let is_retired = object.live().map_or(record.baseline.is_whole(), |live| live.stamp.is_some());
    // A record in format 1 does not say whether the data was moved, so there the plan has to.
    let by_its_plan = || record.is_home() && is_moved_without_a_handover(object, objects) && had_data(object, record);
    let is_handed_over = objects.volumes_of(object).any(|volume| volume.governs(&object.key.cluster));
    comes_up && is_retired && !is_handed_over && (record.has_old_data() || by_its_plan())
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
    if !goes || !has_written || !is_moved_without_a_handover(object, objects) {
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
