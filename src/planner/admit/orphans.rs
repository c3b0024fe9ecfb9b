//! Orphans are objects of ours that are in no plan's record, because state was lost.
//!
//! They are let go of as if a plan with `preserve` had been removed. None is deleted: without a baseline, an object is
//! woken by its stamp, or released as it is.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use super::admission::Admission;
use crate::{
    head::Head,
    object::{Key, PlanName},
    plan::{Claim, Exit, Origin, Policy, Want, spec::is_plan_name},
    state::{DroppedClaim, PlanRecord, Removal},
    world::{Seen, World},
};

/// The plan under which objects are let go of when nothing says whose they were.
pub const NAMELESS: &str = "recovered";

/// Each orphan, with the plan that is to let go of it and the claim that this plan is taken to have had.
type Orphans = BTreeMap<Key, (PlanName, Claim)>;

pub fn adopt(world: &World, head: &Head, admission: &mut Admission) {
    let claimed: HashSet<&Key> = admission.plans.values().flat_map(|plan| plan.claims()).map(|(key, _)| key).collect();
    let mut orphans = on_the_hub(world, &claimed);
    let loading = add_those_of_removed_plans(world, head, &claimed, &mut orphans);
    admission.loading |= loading;
    admission.whole_passes = loading || !orphans.is_empty() || has_unrecorded_objects(world);

    // They may belong to a plan that cannot be read, or whose copied dependencies are not known yet.
    let may_have_a_plan = admission.plans.values().any(|plan| plan.record.is_none() && plan.issue.is_some())
        || head.catalog.nameless_problems().next().is_some();
    if loading || may_have_a_plan {
        return;
    }
    for (key, (plan, claim)) in orphans {
        let record = admission.plan(&plan).record.get_or_insert_with(|| record_for_orphans(head).into());
        Arc::make_mut(record).dropped.insert(key, DroppedClaim { claim, preserves: false });
    }
}

/// Those that have a record in the ledger, or a Work.
fn on_the_hub(world: &World, claimed: &HashSet<&Key>) -> Orphans {
    let preserved = Policy { exit: Exit::Preserve, ..Policy::default() };
    let claim = |want: Want, api_version: &str| Claim::new(want, Origin::Declared, api_version, preserved);
    let target = Want::Run(Default::default());

    let mut orphans = Orphans::new();
    for (key, record) in world.ledger.object_records().filter(|(key, _)| !claimed.contains(key)) {
        let want = if record.is_home() { Want::Intact } else { target };
        orphans.insert(key.clone(), (NAMELESS.into(), claim(want, &record.api_version)));
    }
    for (key, _, own) in world.works.own().filter(|(key, ..)| !claimed.contains(key)) {
        let plan = own.plan.clone().filter(|plan| is_plan_name(plan.as_str())).unwrap_or_else(|| NAMELESS.into());
        orphans.insert(key, (plan, claim(target, &own.api_version)));
    }
    orphans
}

/// A new hub never saw the plans that were removed lately, but their objects may still have our marks. Returns whether
/// any of those is still being read.
fn add_those_of_removed_plans(world: &World, head: &Head, claimed: &HashSet<&Key>, orphans: &mut Orphans) -> bool {
    let mut loading = false;
    for (name, version) in &head.removed_plans {
        for (key, claim) in version.claims.iter().filter(|(key, _)| !claimed.contains(key)) {
            let seen = world.members.seen(key);
            loading |= matches!(seen, Seen::Loading);
            if seen.live().is_some_and(|live| live.is_ours_to_let_go()) {
                let claim = Claim { exit: claim.exit.max(Exit::Preserve), ..claim.clone() };
                orphans.insert(key.clone(), (name.clone(), claim));
            }
        }
    }
    loading
}

/// An object that only Git ties to a plan turns into an orphan if that plan changes before it has a record again.
pub fn has_unrecorded_objects(world: &World) -> bool {
    let recorded = world.ledger.claimed_keys();
    world.ledger.object_records().any(|(key, _)| !recorded.contains(key))
        || world.works.own().any(|(key, ..)| !recorded.contains(&key))
}

fn record_for_orphans(head: &Head) -> PlanRecord {
    PlanRecord {
        commit: head.commit.id.clone(),
        change: head.commit.clone(),
        summary: "found without a record, and let go of".into(),
        removal: Some(Removal::Alone),
        ..PlanRecord::default()
    }
}
