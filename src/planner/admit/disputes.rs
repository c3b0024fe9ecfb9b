//! A candidate goes ahead only if it agrees with the other plans on the objects that they share.

use std::collections::BTreeMap;

use super::{
    admission::{Admission, AdmittedPlan, Issue},
    removal::Removed,
};
use crate::{
    head::Head,
    object::{Key, PlanName},
    planner::{
        claims::{self, PlanClaim},
        links::Plans,
        reason::{Block, Wait},
    },
    world::World,
};

/// While a candidate's objects are being read, it is not known whether it will be accepted. So it is not known which
/// of its plan's versions the linked plans must agree with, and they wait too.
pub fn wait_for_linked_plans(head: &Head, admission: &mut Admission) {
    let is_unread = |plan: &AdmittedPlan| matches!(plan.issue, Some(Issue::Waiting(Some(_), Wait::Loading)));
    let unread: Plans =
        admission.plans.iter().filter(|(_, plan)| is_unread(plan)).map(|(name, _)| name.clone()).collect();
    let Some(issue) = unread.first().and_then(|name| admission.plans[name].issue.clone()) else { return };
    for name in admission.links_so_far().connected(unread) {
        if head.catalog.plans.contains_key(&name) {
            admission.plan(&name).issue.get_or_insert_with(|| issue.clone());
        }
    }
}

/// Blocking a candidate keeps its plan's old version in force, which may disagree with another candidate. So this
/// repeats until no more are blocked.
pub fn block_disagreements(world: &World, removed: &Removed, admission: &mut Admission) {
    while admission.plans.values().any(AdmittedPlan::can_go_ahead) {
        let blocks = disagreements(world, removed, admission);
        let blocks_a_candidate = blocks.keys().any(|plan| admission.plans[plan].can_go_ahead());
        for (plan, blocks) in blocks {
            admission.plan(&plan).issue.get_or_insert(Issue::Blocked(blocks));
        }
        if !blocks_a_candidate {
            return;
        }
    }
}

/// Among the versions that would be in force if admission ended now.
fn disagreements(world: &World, removed: &Removed, admission: &Admission) -> BTreeMap<PlanName, Vec<Block>> {
    let mut by_key: BTreeMap<&Key, Vec<PlanClaim<'_>>> = BTreeMap::new();
    for (plan, admitted) in admission.plans.iter().filter(|(name, _)| !removed.contains_key(*name)) {
        let in_force = admitted.record.as_ref().map(|record| &record.version);
        let version = if admitted.can_go_ahead() { admitted.candidate.as_ref() } else { in_force };
        let Some(version) = version else { continue };
        for (key, claim) in &version.claims {
            by_key.entry(key).or_default().push(PlanClaim { plan, claim, version });
        }
    }

    let mut blocks: BTreeMap<PlanName, Vec<Block>> = BTreeMap::new();
    for (key, claims) in by_key {
        if claims::agree(&claims, |claim| claim.is_outdated(key, world)).is_some() {
            continue;
        }
        let plans: Vec<PlanName> = claims.iter().map(|claim| claim.plan.clone()).collect();
        for plan in &plans {
            blocks.entry(plan.clone()).or_default().push(Block::Disagreement(key.clone(), plans.clone()));
        }
    }
    blocks
}
