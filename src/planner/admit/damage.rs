//! The plans that a lost page of the ledger touches. They stand still until the page is back, or is given up.
//!
//! Going on would read each lost baseline as "nothing to restore", and the revert would then drop the others as well.

use std::collections::HashSet;

use super::{
    admission::{Admission, AdmittedPlan, Issue},
    orphans::NAMELESS,
};
use crate::{
    object::{Cluster, ObjectId, PlanName},
    plan::Version,
    planner::{
        links::Plans,
        reason::{Hold, HoldReason, Wait},
    },
    state::{Change, ObjectRecord, OnRemoval, PlanRecord},
    world::World,
};

/// The plans that may have had something on a lost page, and those that are linked to them.
pub fn affected_plans(world: &World) -> Plans {
    if world.ledger.damage().is_empty() {
        return Plans::new();
    }
    let everything = every_plan(world);
    let unrecorded = unrecorded_objects(world);
    let is_touched = |name: &PlanName, plan: &AdmittedPlan| {
        world.ledger.has_lost_plan_record(name)
            || plan.claims().any(|(key, _)| unrecorded.contains(&key.id))
            || plan.record.as_ref().is_some_and(|record| has_lost_an_object_record(world, record))
            || plan.candidate.as_ref().is_some_and(|version| needs_a_lost_page(world, version))
    };
    let touched = everything.plans.iter().filter(|(name, plan)| is_touched(name, plan));
    let touched: Plans = touched.map(|(name, _)| name.clone()).collect();
    if touched.is_empty() {
        // Someone must still be asked before the page is given up.
        return [NAMELESS.into()].into();
    }
    let mut affected = everything.links().connected(touched);
    affected.retain(|name| everything.plans.contains_key(name));
    affected
}

/// Every plan that the ledger, Git or a Migration knows of.
fn every_plan(world: &World) -> Admission {
    let mut everything = Admission::as_stored(&world.ledger.plan_records());
    for (name, plan) in world.head.iter().flat_map(|head| &head.catalog.plans) {
        everything.plan(name).candidate = plan.version.clone().ok();
    }
    // A plan that is gone from Git, and whose record is lost, is known only by its Migration.
    for (name, _) in world.migrations.iter() {
        everything.plan(name);
    }
    everything
}

/// The objects that have a record and are in no plan's. That is all that is left to show what a lost plan claimed.
fn unrecorded_objects(world: &World) -> HashSet<&ObjectId> {
    let recorded = world.ledger.claimed_keys();
    let keys = world.ledger.object_records().map(|(key, _)| key);
    keys.filter(|key| !recorded.contains(key) && !key.id.is_namespace()).map(|key| &key.id).collect()
}

fn has_lost_an_object_record(world: &World, plan: &PlanRecord) -> bool {
    plan.claims().any(|(key, _)| world.ledger.has_lost_object_record(key))
}

/// Whether one of its objects, or a dependency that it may copy, belongs on a lost page.
fn needs_a_lost_page(world: &World, version: &Version) -> bool {
    if version.claims.keys().any(|key| world.ledger.has_lost_object_record(key)) {
        return true;
    }
    // All copies of an object are on one page.
    let any_cluster = Cluster::from("");
    let mut dependencies = version.manifests.values().flat_map(|manifest| &manifest.references);
    version.propagate_deps && dependencies.any(|need| world.ledger.has_lost_object_record(&need.id.on(&any_cluster)))
}

/// Holds the `affected` plans. They share the page, so it is given up only once every one of them has approved.
pub fn hold(world: &World, affected: Plans, admission: &mut Admission) {
    let damage = world.ledger.damage();
    if damage.is_empty() {
        return;
    }
    let lost = damage.iter().map(ToString::to_string).collect::<Vec<_>>().join(", and ");
    let hold = |plan: &PlanName, to_approve: &[PlanName]| {
        Hold::on_plan(HoldReason::StateDamaged { lost: lost.clone(), to_approve: to_approve.to_vec() }, plan, &lost)
    };
    let has_approved = |plan: &PlanName| hold(plan, &[]).is_approved(world.controls(plan));
    let to_approve: Vec<PlanName> = affected.iter().filter(|plan| !has_approved(plan)).cloned().collect();
    if to_approve.is_empty() {
        // The page goes last. Once it has, nothing shows which plans lost something with it.
        admission.repairs = [preserve_the_targets(world), note_the_loss(world)].concat();
        if admission.repairs.is_empty() {
            admission.repairs = damage.iter().map(|damage| Change::GiveUpPage(damage.page)).collect();
        }
    }
    for plan in affected {
        let issue = if to_approve.is_empty() {
            Issue::Waiting(None, Wait::Saving)
        } else {
            Issue::Held(hold(&plan, &to_approve))
        };
        admission.plans.insert(plan, AdmittedPlan { saved: true, issue: Some(issue), ..AdmittedPlan::default() });
    }
    admission.whole_passes = true;
}

/// An object whose baseline is lost is never deleted. So neither is the rest of its plan, which it may need.
fn preserve_the_targets(world: &World) -> Vec<Change> {
    let mut changes = Vec::new();
    for plan in world.ledger.plan_records().values().filter(|plan| has_lost_an_object_record(world, plan)) {
        for (key, _) in plan.claims().filter(|(_, claim)| !claim.is_source()) {
            let Some(record) = world.ledger.object_record(key).filter(|record| !record.is_preserved()) else {
                continue;
            };
            let preserved = ObjectRecord { on_removal: OnRemoval::Preserve, ..(**record).clone() };
            changes.push(Change::Object(key.clone(), Some(preserved.into())));
        }
    }
    changes
}

/// Sets [`PlanRecord::lost_object_records`].
fn note_the_loss(world: &World) -> Vec<Change> {
    let mut changes = Vec::new();
    for (name, plan) in world.ledger.plan_records() {
        if !plan.lost_object_records && has_lost_an_object_record(world, &plan) {
            changes.push(Change::Plan(name, Some(PlanRecord { lost_object_records: true, ..(*plan).clone() }.into())));
        }
    }
    changes
}
