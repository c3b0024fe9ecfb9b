//! The record that has to be stored before a target's Work may exist. Its baseline is what a revert goes back to.

use crate::{
    plan::Manifest,
    planner::{
        decide::{
            hand_back,
            record::{first_record, whole_baseline},
        },
        karmada,
        objects::{ObjectState, Objects},
    },
    state::{Aim, AimProgress, Baseline, Content, ObjectRecord, Owned, Side},
    work::Own,
    world::{Live, Owner},
};

pub fn record_to_store(object: &ObjectState<'_>, objects: &Objects<'_>, manifest: &Manifest) -> ObjectRecord {
    let mut record = match (object.record, object.live()) {
        (Some(stored), _) => stored.aiming_at(Aim::Run),
        (None, Some(live)) => first_record(object, live, Aim::Run),
        (None, None) => ObjectRecord::new(baseline_of_absent(object), Aim::Run, &manifest.api_version),
    };
    record.work_name = objects.unusual_work_name(object);
    // A Job runs again if its manifest changes.
    record.finished = record.finished.filter(|finished| finished.manifest == manifest.digest);
    if record.baseline == Baseline::Absent {
        hand_back::inherit_from_the_source(&mut record, object);
    }
    match object.live() {
        None => to_create(object, record),
        Some(live) if live.is_marked() => of_ours(record, live),
        Some(live) => to_take_over(object, record, live),
    }
}

/// An object may be absent only because Homeward deleted its owner. It is then stored with that owner.
fn baseline_of_absent(object: &ObjectState<'_>) -> Baseline {
    object.world.ledger.stored_with_its_owner(object.key).map_or(Baseline::Absent, Owned::to_baseline)
}

fn to_create(object: &ObjectState<'_>, record: ObjectRecord) -> ObjectRecord {
    // It was a source, and someone else has deleted it. There is nothing to go back to.
    if record.baseline.is_in_place() {
        return ObjectRecord { baseline: baseline_of_absent(object), side: Side::Away, uid: None, ..record };
    }
    let was_deleted_by_us = object.record.is_some_and(|stored| stored.aim == Aim::Absent);
    if was_deleted_by_us { ObjectRecord { uid: None, content: Content::AsFound, ..record } } else { record }
}

/// For an object that has a Work's content already.
fn of_ours(mut record: ObjectRecord, live: &Live) -> ObjectRecord {
    match &mut record.baseline {
        // Homeward deleted the original and has created this one, so restoring over it later needs no approval.
        Baseline::Whole { uid, .. } if record.uid.is_none() => uid.clone_from(&live.uid),
        // It was overwritten with only a few of its fields stored.
        Baseline::Intact | Baseline::Fields(_) => record.baseline = Baseline::Lost,
        _ => {}
    }
    record
}

/// For an object without our marks. Until it is overwritten, its baseline follows it.
fn to_take_over(object: &ObjectState<'_>, mut record: ObjectRecord, live: &Live) -> ObjectRecord {
    // It was restored or released, and is claimed again before its record has gone.
    if object.record.is_some_and(|stored| stored.aim == Aim::Leave) {
        record.content = Content::AsFound;
    }
    let needs_a_baseline = match record.baseline {
        Baseline::Intact | Baseline::Fields(_) => true,
        Baseline::Whole { .. } if record.was_replaced_by(&live.uid) => true,
        Baseline::Whole { .. } => !record.has_our_content() && !may_have_been_overwritten(object),
        Baseline::Absent | Baseline::Lost => {
            let lost_its_marks = record.has_our_content() && record.is_about(&live.uid);
            !lost_its_marks && live.stamp.is_none() && live.owner != Owner::Retained
        }
    };
    if !needs_a_baseline {
        return record;
    }
    hand_back::remember(&mut record, live);
    ObjectRecord {
        baseline: whole_baseline(object, live),
        uid: Some(live.uid.clone()),
        content: Content::AsFound,
        progress: AimProgress::UnderWay,
        ..record
    }
}

/// If so, what the planner sees may be our content with its marks stripped, which must never become a baseline.
fn may_have_been_overwritten(object: &ObjectState<'_>) -> bool {
    let was_applied = |own: &Own| own.status.applied.is_some() || object.world.unreported.contains_key(object.key);
    object.work().is_some_and(|(_, own)| was_applied(own) || karmada::may_be_writing(object.world, own))
}
