//! The plans that a lost page of the ledger touches. They stand still until the page is back, or is given up.
//!
//! Going on would read each lost baseline as "nothing to restore", and so drop the others as well.

use std::collections::{BTreeSet, HashSet};

use super::{
    admit::{Admission, Issue, Standing},
    reason::{Hold, Wait, Why},
    removal::NAMELESS,
    ties,
};
use crate::{
    object::{Cluster, Key, ObjectId, PlanName},
    plan::Version,
    state::{Change, ObjectRecord, PlanRecord},
    world::World,
};

/// The plans that may have had something on a lost page, and those that are tied to them.
pub fn affected(world: &World) -> BTreeSet<PlanName> {
    if world.ledger.damage().is_empty() {
        return BTreeSet::new();
    }
    let mut everything = Admission::default();
    for (name, record) in world.ledger.plan_records() {
        everything.plans.entry(name).or_default().record = Some(record);
    }
    for (name, plan) in world.head.iter().flat_map(|head| &head.catalog.plans) {
        everything.plans.entry(name.clone()).or_default().candidate = plan.version.clone().ok();
    }
    // A plan that is gone from Git, and whose record is lost, is known only by its Migration.
    for (name, _) in world.migrations.iter() {
        everything.plans.entry(name.clone()).or_default();
    }
    let unrecorded = unrecorded_objects(world);
    let shares_with_a_lost_record = |standing: &Standing| {
        let in_force = standing.record.iter().flat_map(|record| record.claims());
        let wanted = standing.candidate.iter().flat_map(|version| &version.claims);
        in_force.chain(wanted).any(|(key, _)| unrecorded.contains(&key.id))
    };
    let is_touched = |(name, standing): &(&PlanName, &Standing)| {
        world.ledger.has_lost_plan_record(name)
            || shares_with_a_lost_record(standing)
            || standing.record.as_ref().is_some_and(|record| has_lost_an_entry(world, record))
            || standing.candidate.as_ref().is_some_and(|version| needs_a_lost_page(world, version))
    };
    let touched: BTreeSet<&PlanName> = everything.plans.iter().filter(is_touched).map(|(name, _)| name).collect();
    if touched.is_empty() {
        // Someone must still be asked before the page is given up.
        return [NAMELESS.into()].into();
    }
    ties::tied_to(&everything, touched.clone()).into_iter().chain(touched.into_iter().cloned()).collect()
}

/// Their entries are all that is left to show what a lost record claimed. Namespaces tie no plans together.
fn unrecorded_objects(world: &World) -> HashSet<&ObjectId> {
    let records = world.ledger.plan_records();
    let recorded: HashSet<&Key> = records.values().flat_map(|record| record.claims().map(|(key, _)| key)).collect();
    let keys = world.ledger.object_records().map(|(key, _)| key);
    keys.filter(|key| !recorded.contains(key) && !key.id.is_namespace()).map(|key| &key.id).collect()
}

fn has_lost_an_entry(world: &World, record: &PlanRecord) -> bool {
    record.claims().any(|(key, _)| world.ledger.has_lost_object_record(key))
}

fn needs_a_lost_page(world: &World, version: &Version) -> bool {
    let manifests = version.manifests.values().filter(|_| version.propagate_deps);
    // All copies of an object are on one page.
    let any_cluster = Cluster::from("");
    let mut copied = manifests.flat_map(|manifest| &manifest.references).map(|need| need.id.on(&any_cluster));
    version.claims.keys().any(|key| world.ledger.has_lost_object_record(key))
        || copied.any(|key| world.ledger.has_lost_object_record(&key))
}

/// Holds the `affected` plans. A page is shared, so it is given up only once every one of them has approved.
pub fn hold(world: &World, affected: BTreeSet<PlanName>, admission: &mut Admission) {
    let damage = world.ledger.damage();
    if damage.is_empty() {
        return;
    }
    let lost = damage.iter().map(ToString::to_string).collect::<Vec<_>>().join(", and ");
    let hold = |plan: &PlanName, to_approve: &[PlanName]| {
        Hold::on_plan(Why::StateDamaged { lost: lost.clone(), to_approve: to_approve.to_vec() }, plan, &lost)
    };
    let has_approved = |plan: &PlanName| world.decisions(plan).approved.contains(&hold(plan, &[]).token);
    let to_approve: Vec<PlanName> = affected.iter().filter(|plan| !has_approved(plan)).cloned().collect();
    if to_approve.is_empty() {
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
        admission.plans.insert(plan, Standing { saved: true, issue: Some(issue), ..Standing::default() });
    }
    admission.whole_passes = true;
}

/// An object whose baseline is lost is never deleted. So neither is the rest of its plan, which it may need.
fn preserve_the_targets(world: &World) -> Vec<Change> {
    let records = world.ledger.plan_records();
    let claims = records.values().filter(|record| has_lost_an_entry(world, record)).flat_map(|record| record.claims());
    let preserve = |key| {
        let entry = world.ledger.object_record(key).filter(|entry| !entry.is_preserved())?;
        Some(Change::Object(key.clone(), Some(ObjectRecord { on_removal: true.into(), ..(**entry).clone() }.into())))
    };
    claims.filter(|(_, claim)| !claim.is_source()).filter_map(|(key, _)| preserve(key)).collect()
}

/// Sets [`PlanRecord::lost_object_records`].
fn note_the_loss(world: &World) -> Vec<Change> {
    let records = world.ledger.plan_records().into_iter();
    records
        .filter(|(_, record)| !record.lost_object_records && has_lost_an_entry(world, record))
        .map(|(name, record)| {
            Change::Plan(name, Some(PlanRecord { lost_object_records: true, ..(*record).clone() }.into()))
        })
        .collect()
}
