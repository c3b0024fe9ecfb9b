//! Whether a copy is up. Its own status is only a part of that: the other copies say what it should report, and a
//! source's past says how much can be asked of it.

use std::sync::Arc;

use super::neighbours::{self, nearby};
use crate::{
    kinds::{
        Evidence, Health,
        neighbour::{EVENT, STORAGE_CLASS},
    },
    object::Key,
    planner::{
        course,
        reason::{Wait, Why},
        slot::{Board, Goal, Slot},
    },
    state::{Aim, Baseline, ObjectRecord, PriorHealth},
    world::Live,
};

/// None if it is healthy.
pub fn sickness(slot: &Slot<'_>, board: &Board<'_>, live: &Live) -> Option<Wait> {
    if slot.ignores_health() || is_as_it_was(slot, live) {
        return None;
    }
    let why = match &live.health {
        Health::Healthy => unreported(slot, board, live)?,
        Health::Unhealthy(why) => match cause_in_its_pods(slot, live) {
            Ok(cause) => format!("{why}{cause}"),
            Err(wait) => return Some(wait),
        },
        Health::Unbound { class } => match nearby(slot, STORAGE_CLASS, "") {
            Ok(classes) if classes.iter().any(|(key, live)| *key.id.name == **class && live.binds_late()) => {
                return None;
            }
            Ok(_) => "it is not bound".into(),
            Err(wait) => return Some(wait),
        },
    };
    board.hold(slot, Why::SourceUnhealthy(slot.key.clone(), String::new())).map(|_| Wait::Unhealthy(why))
}

/// For a source that comes back. A target has to be healthy, whatever was there before it.
fn prior<'a>(slot: &Slot<'a>) -> Option<&'a PriorHealth> {
    slot.entry?.prior_health.as_deref().filter(|_| !matches!(slot.goal, Goal::Run(_)))
}

fn is_as_it_was(slot: &Slot<'_>, live: &Live) -> bool {
    prior(slot).is_some_and(|prior| {
        !prior.healthy && live.pods.ready >= prior.ready.min(live.pods.replicas.unwrap_or(i64::MAX))
    })
}

/// A custom resource that no controller has looked at has nothing wrong in its status. So it must also report what
/// the copy that it replaces does, or what it did itself before it was retired.
fn unreported(slot: &Slot<'_>, board: &Board<'_>, live: &Live) -> Option<String> {
    let evidence = live.evidence.as_deref()?;
    if let Some(prior) = prior(slot) {
        return evidence.lacking(&prior.evidence);
    }
    let is_target = |slot: &Slot<'_>| matches!(slot.goal, Goal::Run(_));
    // Without its own past to go by, a source that was left alone is not compared with anything.
    if !is_target(slot) && slot.entry.is_none_or(|entry| entry.baseline == Baseline::Intact) {
        return None;
    }
    let replaced = board.copies(slot).map(|(_, copy)| copy).filter(|copy| !(is_target(slot) && is_target(copy)));
    replaced.filter_map(evidence_of).find_map(|expected| evidence.lacking(expected))
}

fn evidence_of<'a>(copy: &Slot<'a>) -> Option<&'a Evidence> {
    let now = copy.live().and_then(|live| live.evidence.as_deref()).filter(|evidence| !evidence.is_empty());
    now.or(prior(copy).map(|prior| &prior.evidence))
}

/// What to add to why a workload is unhealthy: why a pod of it is not running, or why none could be created.
fn cause_in_its_pods(slot: &Slot<'_>, live: &Live) -> Result<String, Wait> {
    let mut records = slot.plans().filter_map(|plan| slot.world.ledger.plan_record(plan));
    if slot.kind.pod.is_none() || !records.any(|record| course::wants_explanations(record, slot.world.now)) {
        return Ok(String::new());
    }
    let pods = if_readable(neighbours::pods(slot))?;
    let waiting =
        pods.iter().filter_map(|(_, live)| live.pod()).filter_map(|pod| Some((pod.waiting.as_ref()?, &pod.name)));
    if let Some((reason, pod)) = waiting.min_by_key(|(reason, _)| *reason == "ContainerCreating") {
        return Ok(format!(", and its pod {pod} is in {reason}"));
    }
    let events = if_readable(nearby(slot, EVENT, &slot.key.id.namespace))?;
    let refusals = events.iter().filter_map(|(_, event)| Some((event.created, event.refusal()?)));
    let latest = refusals.filter(|(_, r)| r.workload == live.uid).max_by_key(|(created, _)| *created);
    // An Event outlasts its cause. A ReplicaSet's reason is in its status already.
    let lacks_pods = (pods.len() as i64) < live.pods.replicas.unwrap_or(i64::MAX) && !live.pods.are_refused();
    Ok(latest.filter(|_| lacks_pods).map(|(_, r)| format!(": {}", r.reason)).unwrap_or_default())
}

/// An explanation is worth waiting for, but not worth failing for.
fn if_readable(objects: Result<Vec<(Key, &Arc<Live>)>, Wait>) -> Result<Vec<(Key, &Arc<Live>)>, Wait> {
    match objects {
        Err(Wait::Loading) => Err(Wait::Loading),
        objects => Ok(objects.unwrap_or_default()),
    }
}

/// What to remember of an object that Homeward has not changed.
pub fn as_found(live: &Live) -> Option<Box<PriorHealth>> {
    let healthy = !matches!(live.health, Health::Unhealthy(_));
    if healthy && live.evidence.is_none() {
        return None;
    }
    let evidence = live.evidence.as_deref().cloned().unwrap_or_default();
    Some(PriorHealth { healthy, ready: if healthy { 0 } else { live.pods.ready }, evidence }.into())
}

/// Raises what is remembered of an untouched source to what it is now. It is never lowered, so that a bad moment
/// does not excuse a source that fails to come back.
pub fn note_the_best(entry: &mut ObjectRecord, live: &Live) {
    if !entry.has_reached(Aim::Intact) || entry.has_our_content() || live.stamp.is_some() || live.pods.is_stopped() {
        return;
    }
    let now = as_found(live);
    let is_better = match (entry.prior_health.as_deref(), now.as_deref()) {
        (_, None) => true,
        (Some(old), Some(now)) if !old.healthy => now.healthy || now.ready > old.ready,
        (Some(_), Some(now)) => now.healthy && !now.evidence.is_empty(),
        (None, Some(now)) => now.healthy,
    };
    if is_better {
        entry.prior_health = now;
    }
}
