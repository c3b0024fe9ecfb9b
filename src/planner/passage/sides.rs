//! Whether a side is up. No weight is raised for one that is not.

use super::one_passage::OnePassage;
use crate::{
    kinds::Tier,
    object::{Cluster, Key},
    planner::{
        decision::Readiness,
        gate::{Proposal, Verdict, incoming_side},
        objects::ObjectState,
        reason::{Prerequisite, Wait},
        step::Recheck,
    },
    state::{Aim, Baseline},
    world::Seen,
};

/// What the plan has on `side`, other than the routes themselves.
fn objects_on<'a>(passage: &OnePassage<'a>, side: &Cluster) -> impl Iterator<Item = Proposal<'a>> {
    passage.objects().filter(move |Proposal { object, .. }| {
        object.key.cluster == *side
            && object.kind.tier != Tier::Foundation
            && !object.is_only_borrowed()
            && object.weights.is_empty()
    })
}

fn workloads_on<'a>(passage: &OnePassage<'a>, side: &Cluster) -> Vec<&'a ObjectState<'a>> {
    objects_on(passage, side).map(|step| step.object).filter(|object| object.has_replicas()).collect()
}

pub fn can_take_traffic(passage: &OnePassage<'_>, side: &Cluster) -> Verdict {
    let verdicts = objects_on(passage, side).map(|step| verdict_on(passage, step));
    match incoming_side::gravest(verdicts) {
        Verdict::Go => {
            Verdict::unless(lacks_every_workload(passage, side).map(|key| Wait::For(Prerequisite::Serving(key))))
        }
        closed => closed,
    }
}

/// One of them, if so. A source may well lack a workload that is new, but with none it has nothing to answer with.
fn lacks_every_workload(passage: &OnePassage<'_>, side: &Cluster) -> Option<Key> {
    let workloads = workloads_on(passage, side);
    let are_absent = workloads.iter().all(|workload| matches!(workload.seen, Seen::Absent));
    workloads.first().filter(|_| are_absent).map(|workload| workload.key.clone())
}

/// Whether the side is up, or else so nearly up that each workload has a pod that is Ready.
pub fn has_pods_to_route_to(passage: &OnePassage<'_>, side: &Cluster) -> bool {
    let workloads = workloads_on(passage, side);
    (!workloads.is_empty() && workloads.into_iter().all(has_a_ready_pod))
        || can_take_traffic(passage, side) == Verdict::Go
}

pub fn is_seen_to_lack_pods(passage: &OnePassage<'_>, side: &Cluster) -> bool {
    workloads_on(passage, side).into_iter().any(|workload| workload.seen.is_known() && !has_a_ready_pod(workload))
}

fn has_a_ready_pod(workload: &ObjectState<'_>) -> bool {
    workload.live().is_some_and(|live| live.pods.is_serving() && !live.pods.is_stopped())
}

fn verdict_on(passage: &OnePassage<'_>, step: Proposal<'_>) -> Verdict {
    let object = step.object;
    match step.decision.readiness {
        // It has come back, or a person has agreed to go on without it.
        Readiness::NotNeeded if object.is_leaving() && object.is_home() => Verdict::Go,
        Readiness::NotNeeded => match Wait::to_know(object.seen) {
            Some(wait) => Verdict::Wait(Wait::Behind(object.key.clone(), wait.into())),
            None => Verdict::unless((!serves(object)).then(|| Wait::For(Prerequisite::Serving(object.key.clone())))),
        },
        // A source that has never been stopped had all the traffic a moment ago. One sick pod is no reason to leave that
        // on a side that has failed.
        Readiness::Sick(_) | Readiness::Gone(_) if was_never_changed(object) && serves(object) => Verdict::Go,
        _ => incoming_side::verdict_on_copy(step, passage.plan),
    }
}

fn was_never_changed(object: &ObjectState<'_>) -> bool {
    object.seen.is_known() && object.record.is_some_and(|record| record.baseline == Baseline::Intact)
}

/// For a copy that has been read, and that nothing is waiting for.
fn serves(object: &ObjectState<'_>) -> bool {
    let Some(live) = object.live() else {
        return object.record.is_none_or(|record| record.aim != Aim::Absent && !object.has_replicas());
    };
    let was_running = object.record.is_some_and(|record| record.was_running());
    let lacks_pods = object.has_replicas() && !live.pods.is_serving() && (was_running || !live.pods.is_stopped());
    !lacks_pods && !live.terminating && live.stamp.is_none()
}

/// Whether nothing runs there, or Homeward has stopped something, as a handover does before any traffic has moved.
pub fn is_stopped(passage: &OnePassage<'_>, side: &Cluster) -> bool {
    let is_retired = |object: &ObjectState<'_>| {
        object.is_retiring() || (object.is_to_retire() && object.live().is_some_and(|live| live.stamp.is_some()))
    };
    passage.has_abandoned(side)
        || lacks_every_workload(passage, side).is_some()
        || objects_on(passage, side).any(|step| is_retired(step.object))
}

/// The workloads to read afresh just before the side gets more traffic.
pub fn rechecks(passage: &OnePassage<'_>, side: &Cluster) -> Vec<Recheck> {
    let workloads = objects_on(passage, side).filter(|step| step.object.kind.tier == Tier::Workload);
    workloads.filter_map(|step| step.object.recheck()).collect()
}
