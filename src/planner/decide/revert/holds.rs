//! The holds on going back that come from how a claim went, and from what would be left.

use crate::{
    git,
    plan::{Exit, Manifest, Origin},
    planner::{
        admit::AdmittedPlan,
        decide::teardown,
        decision::Direction,
        objects::{ObjectState, Objects},
        reason::{Hold, HoldReason},
    },
    state::{Baseline, ObjectRecord, Removal},
};

pub fn on_going_back(
    object: &ObjectState<'_>,
    objects: &Objects<'_>,
    record: &ObjectRecord,
    direction: Direction,
) -> Vec<Hold> {
    let key = || object.key.clone();
    let mut reasons = Vec::new();
    if let Some(other) = invalid_plan_that_may_have_it(object, objects) {
        reasons.push(HoldReason::MaybeMoved(key(), other));
    }
    if direction.is_down() {
        if object.plans().any(|plan| objects.plan_record(plan).removal == Some(Removal::EnMasse)) {
            reasons.push(HoldReason::EnMasse(key()));
        }
        if leaves_no_copy(object, objects, record) {
            reasons.push(HoldReason::OnlyCopy(key()));
        }
        if gives_way_to_nothing(object, objects, record) {
            reasons.push(HoldReason::NothingReplaces(key()));
        }
        if let Some(replicas) = shrinks_and_loses_volumes(object, record) {
            reasons.push(HoldReason::DeletesVolumes(key(), Some(replicas)));
        }
    }
    objects.holds(object, reasons)
}

/// A source that Homeward put there goes with the plan, as its targets do.
pub fn leaves_no_copy(object: &ObjectState<'_>, objects: &Objects<'_>, record: &ObjectRecord) -> bool {
    let stays = |copy: &ObjectState<'_>| !copy.is_leaving() || copy.is_home() || copy.exit() != Exit::Revert;
    object.is_source()
        && object.kind.pod.is_some()
        && record.baseline == Baseline::Absent
        && !objects.copies(object).any(stays)
}

/// A target that is dropped for others which run nothing, with no source to come back.
fn gives_way_to_nothing(object: &ObjectState<'_>, objects: &Objects<'_>, record: &ObjectRecord) -> bool {
    record.baseline == Baseline::Absent
        && objects.copies(object).any(ObjectState::is_target)
        && !objects.copies(object).any(ObjectState::is_back_home)
        && object.live().is_some_and(|live| teardown::is_unreplaced(object, objects, live))
}

/// The replicas that restoring a StatefulSet leaves, if it has more now and would delete the others' claims.
fn shrinks_and_loses_volumes(object: &ObjectState<'_>, record: &ObjectRecord) -> Option<i64> {
    let Baseline::Whole { object: baseline, .. } = &record.baseline else { return None };
    let live = object.live().filter(|live| object.has_replicas() && live.is_marked())?;
    let baseline = Manifest::from(baseline.clone());
    (baseline.sheds_volumes && baseline.replicas < live.pods.replicas).then_some(baseline.replicas.unwrap_or(1))
}

/// An object that was moved to a plan which does not parse looks just like one that was removed. Returns that plan's
/// name, or its file.
fn invalid_plan_that_may_have_it(object: &ObjectState<'_>, objects: &Objects<'_>) -> Option<String> {
    if object.claim().origin != Origin::Declared {
        return None;
    }
    let catalog = &object.world.head.as_ref()?.catalog;
    let had_it =
        |plan: &AdmittedPlan| plan.record.iter().flat_map(|record| record.claims()).any(|(key, _)| key == object.key);
    for (name, plan) in &objects.invalid_plans {
        let invalid = catalog.plans.get(*name).and_then(|plan| plan.version.as_ref().err());
        if invalid.is_some_and(|invalid| invalid.may_declare(&object.key.id)) && !had_it(plan) {
            return Some(name.to_string());
        }
    }
    let own = objects.plan_record(object.plan());
    for (file, invalid) in catalog.nameless.iter() {
        // A plan that was removed may have left its own manifests beside a file that has been broken all along.
        let is_beside_its_old_plan = own.removal.is_some() && git::is_under(&own.file, git::parent(file));
        if invalid.may_declare(&object.key.id) && !is_beside_its_old_plan {
            return Some(format!("in {file}"));
        }
    }
    None
}
