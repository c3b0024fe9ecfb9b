//! A StatefulSet does not replace a pod that is not ready. So after a broken revision, going back would never end.

use super::nearby;
use crate::{
    kinds::Health,
    planner::{
        decision::{Decision, Next},
        objects::ObjectState,
        reason::Wait,
        step::{Op, Recheck},
    },
    world::Live,
};

/// Deletes such a pod, or waits to find out whether there is one. None if there is not.
pub fn delete_stuck_pod(object: &ObjectState<'_>, live: &Live) -> Option<Decision> {
    match stuck_pod(object, live) {
        Ok(None) => None,
        Ok(Some((key, pod))) => {
            let delete = Decision::new(Next::Do(Op::DeletePod(pod.clone())));
            Some(Decision { deletes_pod: Some((key, pod)), ..delete })
        }
        Err(wait) => Some(Decision::wait(wait)),
    }
}

fn stuck_pod(object: &ObjectState<'_>, set: &Live) -> Result<Option<Recheck>, Wait> {
    let Some(revisions) = set.revisions() else { return Ok(None) };
    if set.health == Health::Healthy {
        return Ok(None);
    }
    let is_stuck = |live: &Live| {
        let Some(pod) = live.pod().filter(|pod| !pod.ready && !live.terminating) else { return false };
        let Some(revision) = pod.revision.as_ref().filter(|revision| **revision != revisions.update) else {
            return false;
        };
        // A pod of the revision that all had may be recovering, unless that revision has never worked.
        let is_broken = *revision != revisions.current || (!set.pods.is_serving() && pod.waiting.is_some());
        let index = pod.ordinal().map(|ordinal| ordinal.saturating_sub(set.pods.first_ordinal));
        is_broken && index >= Some(revisions.partition)
    };
    let stuck = nearby::pods_of(object)?.into_iter().find(|(_, live)| is_stuck(live));
    Ok(stuck.map(|(key, live)| (key, live.clone())))
}
