//! The objects beside a plan's own that its steps depend on: pods, volume claims and the like.
//!
//! Each answer is a [`Wait`] until they have been listed, so that not knowing is never taken for "there are none".

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    kinds::neighbour::{Neighbour, POD, STATEFUL_SET, VOLUME_CLAIM},
    object::{Key, ObjectId, Uid},
    planner::{objects::ObjectState, reason::Wait},
    state::ObjectRecord,
    world::Live,
};

pub type Listed<'a> = Result<Vec<(Key, &'a Arc<Live>)>, Wait>;

/// Every object of `kind` in `namespace`, on the object's cluster.
pub fn list<'a>(object: &ObjectState<'a>, kind: Neighbour, namespace: &str) -> Listed<'a> {
    let every = ObjectId::every(kind.kind(), namespace).on(&object.key.cluster);
    match Wait::to_know(object.world.members.seen(&every)) {
        Some(wait) => Err(wait),
        None => Ok(object.world.members.all(&every).map(|(key, live)| (key.clone(), live)).collect()),
    }
}

/// Every pod in the object's namespace.
pub fn pods_beside<'a>(object: &ObjectState<'a>) -> Listed<'a> {
    list(object, POD, &object.key.id.namespace)
}

/// A workload's pods. A Pod's is itself.
pub fn pods_of<'a>(object: &ObjectState<'a>) -> Listed<'a> {
    if let Some(wait) = Wait::to_know(object.seen) {
        return Err(wait);
    }
    let Some(live) = object.live() else { return Ok(Vec::new()) };
    if live.pod().is_some() {
        return Ok(vec![(object.key.clone(), live)]);
    }
    let owners = [live.uid.clone()].into();
    let mut pods = pods_beside(object)?;
    pods.retain(|(_, candidate)| candidate.pod().is_some_and(|pod| pod.is_of(&object.key.id, &owners)));
    Ok(pods)
}

/// The wait for the pods of a workload that has been stopped or deleted. A pod that is still ending can still write.
pub fn pods_left(object: &ObjectState<'_>, record: &ObjectRecord) -> Option<Wait> {
    if record.pod_owners.is_empty() {
        return None;
    }
    let pods = match pods_beside(object) {
        Ok(pods) => pods,
        Err(wait) => return Some(wait),
    };
    let mut running = pods.iter().filter_map(|(_, live)| live.pod()).filter(|pod| !pod.ended);
    let left = running.find(|pod| pod.is_of(&object.key.id, &record.pod_owners))?;
    Some(Wait::PodLeft(left.name.clone()))
}

/// Whether deleting the object would take volume claims with it, directly or through a StatefulSet that it owns.
pub fn owns_volumes(object: &ObjectState<'_>, live: &Live) -> Result<bool, Wait> {
    let Some(namespace) = object.kind.owned_volumes_scope(&object.key.id) else { return Ok(false) };
    let claims = list(object, VOLUME_CLAIM, namespace)?;
    if object.key.id.is_namespace() {
        return Ok(claims.iter().any(|(_, claim)| !claim.terminating));
    }
    let mut going: BTreeSet<&Uid> = [&live.uid].into();
    if object.kind.is_custom() {
        let sets = list(object, STATEFUL_SET, namespace)?;
        going.extend(sets.iter().filter(|(_, set)| set.owners.contains(&live.uid)).map(|(_, set)| &set.uid));
    }
    let owns_one = claims.iter().any(|(_, claim)| claim.owners.iter().any(|owner| going.contains(owner)));
    Ok(owns_one || live.pods.lose_volumes_when_deleted())
}
