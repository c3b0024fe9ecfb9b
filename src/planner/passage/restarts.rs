//! Notices a container of the incoming side that restarts. Its pod may be Ready again before any watch shows otherwise.
//!
//! The restart counts are stored when the incoming side is first up and approved, and compared from then on. Times are
//! not used, since a node's clock may differ from ours.

use std::collections::BTreeMap;

use crate::{
    object::{PlanName, Uid},
    planner::{
        decide::pods_of,
        gate::{Note, Pass, Verdict},
        objects::ObjectState,
        reason::Wait,
    },
    world::Pod,
};

/// The pods of the incoming side. If RBAC forbids listing them, the move goes on without this safeguard.
fn pods<'a>(pass: &'a Pass<'_>, plan: &PlanName) -> Result<Vec<(&'a ObjectState<'a>, &'a Uid, &'a Pod)>, Wait> {
    let is_incoming = |object: &&ObjectState<'_>| object.is_target() || (object.is_back_home() && object.is_leaving());
    let mut pods = Vec::new();
    for workload in pass.objects.of_plan(plan).filter(is_incoming).filter(|object| object.kind.keeps_pods_running()) {
        match pods_of(workload) {
            Err(Wait::Loading) => return Err(Wait::Loading),
            listed => pods
                .extend(listed.into_iter().flatten().filter_map(|(_, live)| Some((workload, &live.uid, live.pod()?)))),
        }
    }
    Ok(pods)
}

/// Has the counts stored, if they are not. The gate is open once they are.
pub fn are_counted(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    let record = pass.plan_record(plan);
    if !record.watches_for_restarts() {
        return Verdict::Go;
    }
    // Its pods are not watched until its record is stored.
    if !pass.objects.admission.plans[plan].saved {
        return Verdict::Wait(Wait::Saving);
    }
    match pods(pass, plan) {
        Err(wait) => Verdict::Wait(wait),
        Ok(_) if record.rollout_state.restarts.is_some() => Verdict::Go,
        Ok(_) => count_afresh(pass, plan),
    }
}

pub fn count_afresh(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    let restarted = pods(pass, plan).into_iter().flatten().filter(|(.., pod)| pod.restarts > 0);
    let counts: BTreeMap<Uid, u32> = restarted.map(|(_, uid, pod)| (uid.clone(), pod.restarts)).collect();
    pass.note(plan, Note::Restarts(counts));
    Verdict::Wait(Wait::Saving)
}

/// A restart since the counts were stored, in words.
pub fn since_then(pass: &Pass<'_>, plan: &PlanName) -> Option<String> {
    let counts = pass.plan_record(plan).rollout_state.restarts.as_ref()?;
    let has_restarted = |(_, uid, pod): &(_, &Uid, &Pod)| pod.restarts > counts.get(*uid).copied().unwrap_or(0);
    let (workload, _, pod) = pods(pass, plan).ok()?.into_iter().find(has_restarted)?;
    Some(format!("a container has restarted in the pod {} of {}", pod.name, workload.key))
}
