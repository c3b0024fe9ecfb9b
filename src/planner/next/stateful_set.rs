//! A StatefulSet does not replace a pod that is not ready. So after a broken revision, going back would never end.

use std::sync::Arc;

use super::{Move, Next, neighbours};
use crate::{
    kinds::Health,
    object::Key,
    planner::{reason::Wait, slot::Slot, step::Op},
    world::Live,
};

/// The step that deletes such a pod, or the wait to find out whether there is one.
pub fn unstick(slot: &Slot<'_>, live: &Live, planned: &mut Move) -> Option<Next> {
    match stuck_pod(slot, live) {
        Ok(None) => None,
        Ok(Some((key, pod))) => {
            planned.deletes_pod = Some((key, pod.clone()));
            Some(Next::Do(Op::DeletePod(pod.clone())))
        }
        Err(wait) => Some(Next::Wait(wait)),
    }
}

fn stuck_pod<'a>(slot: &Slot<'a>, live: &Live) -> Result<Option<(Key, &'a Arc<Live>)>, Wait> {
    let Some(revisions) = live.revisions().filter(|_| live.health != Health::Healthy) else { return Ok(None) };
    let is_stuck = |candidate: &Live| {
        let Some(pod) = candidate.pod().filter(|pod| !pod.ready && !candidate.terminating) else {
            return false;
        };
        let Some(revision) = pod.revision.as_ref().filter(|revision| **revision != revisions.update) else {
            return false;
        };
        // A pod of the revision that all had may be recovering, unless that revision has never worked.
        let is_broken = *revision != revisions.current || (!live.pods.is_serving() && pod.waiting.is_some());
        let index = pod.ordinal().map(|ordinal| ordinal.saturating_sub(live.pods.first_ordinal));
        is_broken && index >= Some(revisions.partition)
    };
    Ok(neighbours::pods(slot)?.into_iter().find(|(_, pod)| is_stuck(pod)))
}
