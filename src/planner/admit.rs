//! Chooses the version of each plan that is to be in force: the one at the head of Git if it can go ahead, and
//! otherwise the one that is in force already.
//!
//! Nothing is done for a new version until its record is on the hub.

mod accept;
mod admission;
mod clusters;
mod copies;
mod damage;
mod disputes;
mod dropped;
mod fallback;
mod managers;
mod orphans;
mod others;
mod passages;
mod propose;
pub mod releases;
mod removal;

use std::sync::Arc;

use self::admission::PlanRecords;
pub use self::{
    admission::{Admission, AdmittedPlan, ChangedCluster, Issue},
    clusters::{record_for_a_new_cluster, same_cluster},
    managers::to_read as managers_to_read,
};
use super::links::Plans;
use crate::{head::Head, world::World};

/// Which plans a pass looks at.
#[derive(Clone, Debug)]
pub enum Scope {
    /// Only such a pass looks for orphans: objects of ours that belong to no plan.
    Everything,
    Plans(Plans),
}

pub fn admit(world: &World, scope: &Scope) -> Admission {
    let damaged = damage::affected_plans(world);
    let scope = if damaged.is_empty() { scope } else { &all_but(world, &damaged) };
    let stored = stored_within(world, scope);
    let head = head_within(world, scope);

    let mut admission = Admission::as_stored(&stored);
    if let Some(head) = &head {
        propose::candidates(world, head, &stored, &mut admission);
        disputes::wait_for_linked_plans(head, &mut admission);
        let removed = removal::judge(world, head, &stored, &mut admission);
        disputes::block_disagreements(world, &removed, &mut admission);
        accept::candidates_and_removals(head, &stored, &removed, &mut admission);
        if let Scope::Everything = scope {
            orphans::adopt(world, head, &mut admission);
        }
    }
    passages::follow_the_versions(world, &stored, &mut admission);
    dropped::forget_if_dealt_with(world, &stored, &mut admission);
    admission.loading |= admission.plans.values().any(AdmittedPlan::is_loading);
    if let Some(head) = &head {
        dropped::note_if_contested(head, &stored, &mut admission);
    }
    clusters::identify(world, &mut admission);
    for (name, plan) in &mut admission.plans {
        plan.saved = plan.record.as_ref() == stored.get(name);
    }
    damage::hold(world, damaged, &mut admission);
    admission
}

/// Whether some state has been lost, or a cluster replaced. Planning each group of linked plans by itself would then
/// miss something.
pub fn needs_one_whole_pass(world: &World) -> bool {
    let has_removed_plans = world.head.as_ref().is_some_and(|head| !head.removed_plans.is_empty());
    let has_a_replaced_cluster = world.members.replaced().next().is_some();
    has_removed_plans
        || has_a_replaced_cluster
        || !world.ledger.damage().is_empty()
        || orphans::has_unrecorded_objects(world)
}

fn all_but(world: &World, left_out: &Plans) -> Scope {
    let at_head = world.head.iter().flat_map(|head| head.catalog.plans.keys().cloned());
    let all = world.ledger.plan_records().into_keys().chain(at_head);
    Scope::Plans(all.filter(|name| !left_out.contains(name)).collect())
}

fn stored_within(world: &World, scope: &Scope) -> PlanRecords {
    let Scope::Plans(plans) = scope else { return world.ledger.plan_records() };
    plans.iter().filter_map(|name| Some((name.clone(), world.ledger.plan_record(name)?.clone()))).collect()
}

fn head_within(world: &World, scope: &Scope) -> Option<Arc<Head>> {
    let head = world.head.as_ref()?;
    match scope {
        Scope::Everything => Some(head.clone()),
        Scope::Plans(plans) => Some(head.within(plans).into()),
    }
}
