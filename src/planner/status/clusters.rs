//! How far a plan has got on each of its clusters.

use std::collections::BTreeMap;

use crate::{
    object::{Cluster, PlanName},
    planner::{
        decision::{Direction, Next},
        gate::Proposal,
        objects::ObjectState,
        reason::Wait,
    },
    state::migration::{ClusterProgress, ClusterState, Role},
    world::Seen,
};

/// The source comes first.
pub fn progress(plan: &PlanName, steps: &[Proposal<'_>]) -> Vec<ClusterProgress> {
    let mut by_cluster: BTreeMap<&Cluster, Vec<Proposal<'_>>> = BTreeMap::new();
    for step in steps {
        by_cluster.entry(&step.object.key.cluster).or_default().push(*step);
    }
    let mut clusters = Vec::new();
    for (name, steps) in by_cluster {
        let role = role(plan, &steps);
        let done = steps.iter().filter(|step| is_done(step)).count();
        let state = state(role, &steps);
        // Nothing moves to or from a cluster that only runs a manager.
        if state != ClusterState::Unknown && steps.iter().all(|step| step.object.is_only_borrowed()) {
            continue;
        }
        clusters.push(ClusterProgress {
            name: name.clone(),
            role,
            state,
            done: done as i64,
            total: steps.len() as i64,
        });
    }
    clusters.sort_by_key(|cluster| cluster.role);
    clusters
}

pub fn is_done(step: &Proposal<'_>) -> bool {
    step.is_done() || step.decision.direction == Direction::ForgetSource
}

fn role(plan: &PlanName, steps: &[Proposal<'_>]) -> Role {
    // Another plan may have the same Namespace in the other role.
    let is_source =
        |object: &ObjectState<'_>| object.claims.iter().all(|one| one.plan != plan || one.claim.is_source());
    let runs_there = steps.iter().any(|step| !is_source(step.object) && !step.object.is_leaving());
    if !runs_there && steps.iter().any(|step| is_source(step.object)) { Role::Source } else { Role::Target }
}

fn state(role: Role, steps: &[Proposal<'_>]) -> ClusterState {
    let objects = || steps.iter().map(|step| step.object);
    let waits_to_begin = |step: &Proposal<'_>| {
        !step.goes_down() && matches!(step.next(), Next::Wait(wait) if wait.is_planned() || *wait == Wait::Wave)
    };
    let is_retiring = objects().any(ObjectState::is_to_retire);
    let all_done = steps.iter().all(is_done);

    if objects().any(|object| matches!(object.seen, Seen::Unknown(_))) {
        ClusterState::Unknown
    } else if objects().any(|object| object.suspended) {
        ClusterState::Suspended
    } else if steps.iter().any(waits_to_begin) {
        ClusterState::Waiting
    } else if is_retiring && objects().any(|object| object.record.is_some_and(|record| record.drain.is_some())) {
        ClusterState::Draining
    } else if objects().all(ObjectState::is_leaving) {
        if all_done { ClusterState::Reverted } else { ClusterState::Reverting }
    } else if role == Role::Target {
        if all_done { ClusterState::Healthy } else { ClusterState::Progressing }
    } else if is_retiring && all_done {
        ClusterState::Retired
    } else {
        ClusterState::Running
    }
}
