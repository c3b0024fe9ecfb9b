//! When a change may begin: after the plans that it depends on, after the waves before it, and in a window.

use std::collections::{HashMap, HashSet};

use super::{
    handover_state::Handover,
    pass::Pass,
    proposal::{Proposal, Verdict},
    window::{wait_for_a_window, wait_to_pass},
};
use crate::{
    object::PlanName,
    plan::Version,
    planner::{
        claims::PlanClaim,
        decision::Begins,
        objects::{Goal, ObjectState},
        reason::{Prerequisite, Wait},
    },
    state::Checkpoint,
};

/// An object that plans share begins as soon as its turn has come in one of them. Otherwise a plan and its dependency
/// could wait for each other.
pub fn its_turn_has_come(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let Some(begins) = step.decision.begins else { return Verdict::Go };
    if !step.decision.next.is_step() || step.decision.is_upkeep {
        return Verdict::Go;
    }
    // Its turn had come when the downtime began, and nothing may make that longer.
    if step.object.plans().any(|plan| pass.handovers.get(plan).is_some_and(Handover::is_down)) {
        return Verdict::Go;
    }
    let mut waits = Vec::new();
    for claim in &step.object.claims {
        let wait = match begins {
            Begins::Target if !claim.claim.is_applied() => continue,
            Begins::Target => before_a_target(pass, claim.plan, claim.claim.wave),
            Begins::Wake => before_waking(pass, claim.plan),
            Begins::Release => before_releasing(pass, claim.plan),
        };
        let Some(wait) = wait else { return Verdict::Go };
        waits.push(wait);
    }
    Verdict::unless(waits.into_iter().min_by_key(Wait::importance))
}

pub fn before_a_target(pass: &Pass<'_>, plan: &PlanName, wave: u32) -> Option<Wait> {
    let record = pass.plan_record(plan);
    // A version that has been Ready before is not tried wave by wave.
    if !record.is_returning() {
        if let Some(wait) = wait_for_dependencies(pass, &record.version) {
            return Some(wait);
        }
        if first_unhealthy_waves(pass).get(plan).is_some_and(|first| *first < wave) {
            return Some(Wait::Wave);
        }
    }
    wait_to_pass(pass, plan, Checkpoint::Wave(wave))
}

pub fn wait_for_dependencies(pass: &Pass<'_>, version: &Version) -> Option<Wait> {
    version.rollout.depends_on.iter().find(|other| !has_healthy_targets(pass, other)).cloned().map(Wait::Dependency)
}

pub fn before_waking(pass: &Pass<'_>, plan: &PlanName) -> Option<Wait> {
    let version = &pass.plan_record(plan).version;
    if let Some(other) = version.rollout.depends_on.iter().find(|other| waking_plans(pass).contains(*other)) {
        return Some(Wait::Dependency(other.clone()));
    }
    let going_back = true;
    wait_for_a_window(pass, plan, going_back)
}

fn before_releasing(pass: &Pass<'_>, plan: &PlanName) -> Option<Wait> {
    // What has been released is no longer ours, and would block an automatic rollback as a conflict.
    if pass.plan_record(plan).may_roll_back() && first_unhealthy_waves(pass).contains_key(plan) {
        return Some(Wait::For(Prerequisite::HealthyTargets));
    }
    wait_to_pass(pass, plan, Checkpoint::Wave(0))
}

/// Whether the head's version of `plan` is in force, and all of its targets are up.
fn has_healthy_targets(pass: &Pass<'_>, plan: &PlanName) -> bool {
    let Some(admitted) = pass.objects.admission.plans.get(plan) else { return false };
    let record = pass.plan_record(plan);
    let is_in_force = admitted.saved && admitted.candidate.is_none() && !record.version.claims.is_empty();
    // A writer that a handover has stopped is no target for that time, and so would not be missed.
    let has_its_data = pass.objects.of_plan(plan).all(|object| !object.stops_for_a_handover());
    is_in_force
        && has_its_data
        && record.rollout_state.failure.is_none()
        && !first_unhealthy_waves(pass).contains_key(plan)
}

fn is_a_target(object: &ObjectState<'_>) -> bool {
    matches!(object.goal, Goal::Run(_) | Goal::Observe | Goal::Disputed)
}

/// The objects that others are waiting for.
fn not_up<'p>(pass: &'p Pass<'_>) -> impl Iterator<Item = &'p ObjectState<'p>> {
    let is_on_its_way_out =
        |step: &Proposal<'_>| step.object.is_leaving() && step.goes_down() && !step.object.key.id.is_namespace();
    pass.all()
        .filter(move |step| step.decision.readiness.is_awaited() && !is_on_its_way_out(step))
        .map(|step| step.object)
}

/// For each plan with a target that is not up, the lowest wave that has one.
fn first_unhealthy_waves<'p>(pass: &'p Pass<'_>) -> &'p HashMap<PlanName, u32> {
    pass.memo.first_unhealthy_waves.get_or_init(|| {
        let mut waves = HashMap::new();
        let claims = not_up(pass).filter(|object| is_a_target(object)).flat_map(|object| &object.claims);
        for PlanClaim { plan, claim, .. } in claims.filter(|one| !one.claim.is_source()) {
            let wave = waves.entry((*plan).clone()).or_insert(claim.wave);
            *wave = claim.wave.min(*wave);
        }
        waves
    })
}

/// The plans with a source that is still coming back.
fn waking_plans<'p>(pass: &'p Pass<'_>) -> &'p HashSet<PlanName> {
    let waking = || not_up(pass).filter(|object| !is_a_target(object)).flat_map(ObjectState::plans).cloned().collect();
    pass.memo.waking_plans.get_or_init(waking)
}
