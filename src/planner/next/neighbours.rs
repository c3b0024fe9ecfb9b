//! The questions about one object that other objects answer: its autoscaler, its volumes, and its other copies.

use std::{collections::BTreeSet, sync::Arc};

use super::{Flow, Move, Next, Witness, schedule};
use crate::{
    kinds::{
        Health, Stop,
        neighbour::{AUTOSCALER, Neighbour, POD, STATEFUL_SET, VOLUME_CLAIM},
    },
    object::{Json, Key, ObjectId, Uid, borrowed::Stamp},
    planner::{
        reason::Wait,
        slot::{Board, Goal, Slot},
        step::{Action, Edit, Effect, Op},
    },
    state::{Aim, Baseline, ObjectRecord, Owned},
    world::Live,
};

/// Every object of a neighbouring kind in `namespace`, once they have been listed.
pub fn nearby<'a>(slot: &Slot<'a>, kind: Neighbour, namespace: &str) -> Result<Vec<(Key, &'a Arc<Live>)>, Wait> {
    let every = ObjectId::every(kind.kind(), namespace).on(&slot.key.cluster);
    match Wait::to_know(slot.world.members.seen(&every)) {
        Some(wait) => Err(wait),
        None => Ok(slot.world.members.all(&every).map(|(key, live)| (key.clone(), live)).collect()),
    }
}

/// A workload's pods. A Pod's is itself.
pub fn pods<'a>(slot: &Slot<'a>) -> Result<Vec<(Key, &'a Arc<Live>)>, Wait> {
    if let Some(wait) = Wait::to_know(slot.seen) {
        return Err(wait);
    }
    let Some(live) = slot.live() else { return Ok(Vec::new()) };
    if live.pod().is_some() {
        return Ok(vec![(slot.key.clone(), live)]);
    }
    let (mut pods, owners) = (pods_beside(slot)?, [live.uid.clone()].into());
    pods.retain(|(_, candidate)| candidate.pod().is_some_and(|pod| pod.is_of(&slot.key.id, &owners)));
    Ok(pods)
}

/// Every pod in the object's namespace.
pub fn pods_beside<'a>(slot: &Slot<'a>) -> Result<Vec<(Key, &'a Arc<Live>)>, Wait> {
    nearby(slot, POD, &slot.key.id.namespace)
}

/// By an autoscaler in the plan, or by one that only the member has.
pub fn is_autoscaled(slot: &Slot<'_>) -> Result<bool, Wait> {
    if slot.holders.iter().any(|holder| holder.claim.autoscaled) {
        return Ok(true);
    }
    if slot.kind.stop != Some(Stop::Replicas) {
        return Ok(false);
    }
    Ok(ceiling(slot)?.is_some())
}

/// The most replicas that its autoscaler on the member allows, if it has one.
pub fn ceiling(slot: &Slot<'_>) -> Result<Option<i64>, Wait> {
    let autoscalers = nearby(slot, AUTOSCALER, &slot.key.id.namespace)?;
    let scales = autoscalers.iter().filter_map(|(_, live)| live.autoscaler());
    Ok(scales.filter(|a| a.workload == slot.key.id).map(|a| a.max_replicas).min())
}

/// Whether it runs, and no target that is to take its place does. A workload without pods is healthy.
pub fn is_unreplaced(slot: &Slot<'_>, board: &Board<'_>, live: &Live) -> bool {
    let idle = |copy: &Slot<'_>| {
        let Goal::Run(manifest) = copy.goal else { return true };
        let applied = copy.entry.is_some_and(|entry| entry.has_reached(Aim::Run));
        match (copy.kind.stop, copy.live()) {
            (Some(Stop::Replicas), Some(theirs)) => {
                theirs.pods.is_stopped() && (manifest.stopped || (applied && is_autoscaled(copy) == Ok(true)))
            }
            // A DaemonSet that fits no node.
            (Some(Stop::NodeSelector), Some(theirs)) if applied && theirs.health == Health::Healthy => {
                manifest.stopped || (theirs.pods.drained && !live.pods.drained)
            }
            _ => manifest.stopped,
        }
    };
    let running = slot.kind.stop.is_some() && !live.pods.is_stopped() && !live.pods.is_finished();
    running && board.copies(slot).all(|(_, copy)| idle(copy))
}

/// The most replicas that a copy on the other side of the move runs now.
pub fn outgoing_replicas(slot: &Slot<'_>, board: &Board<'_>) -> Option<i64> {
    let coming_up = matches!(slot.goal, Goal::Run(_));
    let others = board
        .copies(slot)
        .filter(|(_, copy)| coming_up != matches!(copy.goal, Goal::Run(_)) || !coming_up && !copy.is_home());
    others.filter_map(|(_, copy)| copy.live()?.pods.replicas).max()
}

/// Whether deleting the object would take volume claims with it, directly or through a StatefulSet that it owns.
pub fn owns_volumes(slot: &Slot<'_>, live: &Live) -> Result<bool, Wait> {
    let Some(namespace) = slot.kind.owned_volumes_scope(&slot.key.id) else { return Ok(false) };
    let claims = nearby(slot, VOLUME_CLAIM, namespace)?;
    if slot.key.id.is_namespace() {
        return Ok(claims.iter().any(|(_, claim)| !claim.terminating));
    }
    let mut doomed: BTreeSet<&Uid> = [&live.uid].into();
    if slot.kind.is_custom() {
        let sets = nearby(slot, STATEFUL_SET, namespace)?;
        doomed.extend(sets.iter().filter(|(_, set)| set.owners.contains(&live.uid)).map(|(_, set)| &set.uid));
    }
    Ok(live.pods.lose_volumes_when_deleted()
        || claims.iter().any(|(_, claim)| claim.owners.iter().any(|owner| doomed.contains(owner))))
}

/// The step that creates a deleted object again, and the entry to store before it. None if its baseline is not whole,
/// or if it is a finished Job, which would run again.
pub fn recreate(entry: &ObjectRecord, stopped: bool) -> Option<(ObjectRecord, Op)> {
    let Baseline::Whole { object, uid, .. } = &entry.baseline else { return None };
    // With no UID, whatever appears next is known to be the one that we made, and not a replacement.
    let mut entry = ObjectRecord { uid: None, ..entry.clone() };
    if object.unpack().has("/metadata/ownerReferences") {
        entry.add_link(Owned::link(object, uid));
    }
    entry.finished.is_none().then(|| (entry, Op::Recreate { baseline: object.clone(), stopped }))
}

/// Starts a stopped source again. A CronJob first waits for the side that replaced it to stop, so it counts as
/// up once it exists.
pub fn wake(slot: &Slot<'_>, board: &Board<'_>, live: &Arc<Live>, stamp: &Stamp) -> Move {
    let mut planned = Move { flow: Flow::Up { applied: false }, ..Move::default() };
    let stamped = stamp.replicas().filter(|replicas| *replicas > 0);
    let autoscaled = is_autoscaled(slot);
    let replicas = stamped
        .filter(|_| autoscaled == Ok(true))
        .and_then(|old| outgoing_replicas(slot, board).filter(|now| *now > old));
    let op = Op::Edit(live.clone(), Edit::GiveBack { stamp: stamp.clone(), replicas });
    planned.action = Some((Action::Restore, Effect::Write(op.clone())));
    planned.next = if autoscaled == Err(Wait::Loading) { Next::Wait(Wait::Loading) } else { Next::Do(op) };
    let starts = stamp.fields.get(Stop::Schedule.field()).is_none_or(|old| *old != true);
    if slot.kind.stop == Some(Stop::Schedule) && starts && live.pods.is_stopped() {
        planned.flow = Flow::Up { applied: true };
        planned.witness = if slot.suspended { Witness::Sick(Wait::Suspended) } else { Witness::Up };
        planned.checks.extend(schedule::stopped_copies(slot, board));
        let rivals = board.copies(slot).filter(|(_, copy)| !copy.abandoned);
        if let Some(next) = rivals.filter_map(|(_, copy)| schedule::rivalry(slot, board, copy)).next() {
            planned.next = next;
        }
    } else if slot.is_home() && !slot.abandoned {
        planned.witness = Witness::Coming;
    }
    planned
}
