//! Whether a copy is healthy. Its own status is only a part of that: the other copies say what it should report, and
//! a source's past says how much can be asked of it.

use super::nearby::{self, Listed};
use crate::{
    kinds::{
        Evidence, Health,
        neighbour::{EVENT, STORAGE_CLASS},
    },
    planner::{
        objects::{ObjectState, Objects},
        reason::{HoldReason, Wait},
    },
    state::{Aim, Baseline, ObjectRecord, PriorHealth},
    world::Live,
};

/// The wait for it to be healthy. None if it is, or if a person has agreed to go on without it.
pub fn sickness(object: &ObjectState<'_>, objects: &Objects<'_>, live: &Live) -> Option<Wait> {
    if object.ignores_health() || is_no_worse_than_before(object, live) {
        return None;
    }
    match symptom(object, objects, live) {
        Ok(None) => None,
        Ok(Some(_)) if objects.is_approved(object, HoldReason::SourceUnhealthy) => None,
        Ok(Some(symptom)) => Some(Wait::Unhealthy(symptom)),
        Err(wait) => Some(wait),
    }
}

fn symptom(object: &ObjectState<'_>, objects: &Objects<'_>, live: &Live) -> Result<Option<String>, Wait> {
    match &live.health {
        Health::Healthy if has_yet_to_start_again(object, live) => {
            Ok(Some("its status still says that it is stopped".into()))
        }
        Health::Healthy => Ok(missing_report(object, objects, live)),
        Health::Failed(symptom) => Ok(Some(symptom.clone())),
        Health::Unhealthy(symptom) => Ok(Some(format!("{symptom}{}", cause_in_its_pods(object, live)?))),
        // Under such a class a volume claim is bound only once a pod uses it, and that pod comes in a later tier.
        Health::Unbound { class } => {
            let classes = nearby::list(object, STORAGE_CLASS, "")?;
            let binds_late = classes.iter().any(|(key, live)| *key.id.name == **class && live.binds_late());
            Ok((!binds_late).then(|| "it is not bound".into()))
        }
    }
}

/// A custom resource's status may go on saying that all is well while it is stopped, as a hibernated database's does.
fn has_yet_to_start_again(object: &ObjectState<'_>, live: &Live) -> bool {
    let was_stopped =
        object.record.is_some_and(|record| record.was_running() && matches!(record.baseline, Baseline::Fields(_)));
    let says_so = || object.rule.as_ref().and_then(|rule| rule.has_stopped(&live.object.unpack()));
    was_stopped && !live.pods.is_stopped() && says_so() == Some(true)
}

/// How a source was before the move. A target has to be healthy, whatever was there before it.
fn prior<'a>(object: &ObjectState<'a>) -> Option<&'a PriorHealth> {
    if object.is_target() {
        return None;
    }
    object.record?.prior_health.as_deref()
}

fn is_no_worse_than_before(object: &ObjectState<'_>, live: &Live) -> bool {
    let Some(prior) = prior(object) else { return false };
    !prior.healthy && live.pods.ready >= prior.ready.min(live.pods.replicas.unwrap_or(i64::MAX))
}

/// A custom resource that no controller has looked at has nothing wrong in its status. So it must also report what
/// the copy that it replaces does, or what it did itself before it was retired.
fn missing_report(object: &ObjectState<'_>, objects: &Objects<'_>, live: &Live) -> Option<String> {
    let evidence = live.evidence.as_deref()?;
    if let Some(prior) = prior(object) {
        return evidence.lacking(&prior.evidence);
    }
    // A source that was left alone, with no past of its own on record, is not compared with anything.
    if !object.is_target() && object.record.is_none_or(|record| record.baseline == Baseline::Intact) {
        return None;
    }
    let replaced = objects.copies(object).filter(|copy| !(object.is_target() && copy.is_target()));
    replaced.filter_map(evidence_of).find_map(|expected| evidence.lacking(expected))
}

fn evidence_of<'a>(copy: &ObjectState<'a>) -> Option<&'a Evidence> {
    // What a stopped copy reports is not asked of one that runs.
    let now = copy
        .live()
        .filter(|live| live.stamp.is_none())
        .and_then(|live| live.evidence.as_deref())
        .filter(|evidence| !evidence.is_empty());
    now.or(prior(copy).map(|prior| &prior.evidence))
}

/// What to add to a workload's symptom: why a pod of it is not running, or why none could be created.
fn cause_in_its_pods(object: &ObjectState<'_>, live: &Live) -> Result<String, Wait> {
    let mut plans = object.plans().filter_map(|plan| object.world.ledger.plan_record(plan));
    if object.kind.pod.is_none() || !plans.any(|plan| plan.wants_explanations(object.world.now)) {
        return Ok(String::new());
    }
    let pods = if_readable(nearby::pods_of(object))?;
    let waiting =
        pods.iter().filter_map(|(_, live)| live.pod()).filter_map(|pod| Some((pod.waiting.as_ref()?, &pod.name)));
    if let Some((reason, pod)) = waiting.min_by_key(|(reason, _)| *reason == "ContainerCreating") {
        return Ok(format!(", and its pod {pod} is in {reason}"));
    }

    let events = if_readable(nearby::list(object, EVENT, &object.key.id.namespace))?;
    let refusals = events.iter().filter_map(|(_, event)| Some((event.created, event.refusal()?)));
    let latest = refusals.filter(|(_, refusal)| refusal.workload == live.uid).max_by_key(|(created, _)| *created);
    // An Event outlasts its cause, so it counts only while pods are missing. A Deployment's status has the reason already.
    let lacks_pods = (pods.len() as i64) < live.pods.replicas.unwrap_or(i64::MAX) && !live.pods.are_refused();
    match latest {
        Some((_, refusal)) if lacks_pods => Ok(format!(": {}", refusal.reason)),
        _ => Ok(String::new()),
    }
}

/// An explanation is worth waiting for. If RBAC forbids reading it, the symptom goes without.
fn if_readable(listed: Listed<'_>) -> Listed<'_> {
    match listed {
        Err(Wait::Loading) => Err(Wait::Loading),
        listed => Ok(listed.unwrap_or_default()),
    }
}

/// What to remember of an object that Homeward has not changed.
pub fn as_found(live: &Live) -> Option<Box<PriorHealth>> {
    let healthy = !matches!(live.health, Health::Unhealthy(_) | Health::Failed(_));
    if healthy && live.evidence.is_none() {
        return None;
    }
    let evidence = live.evidence.as_deref().cloned().unwrap_or_default();
    Some(PriorHealth { healthy, ready: if healthy { 0 } else { live.pods.ready }, evidence }.into())
}

/// Raises what is remembered of an untouched source to what it is now. It is never lowered, so that a bad moment
/// does not excuse a source that fails to come back.
pub fn note_the_best(record: &mut ObjectRecord, live: &Live) {
    if !record.has_reached(Aim::Intact) || record.has_our_content() || live.stamp.is_some() || live.pods.is_stopped() {
        return;
    }
    let now = as_found(live);
    let is_better = match (record.prior_health.as_deref(), now.as_deref()) {
        (_, None) => true,
        (Some(old), Some(now)) if !old.healthy => now.healthy || now.ready > old.ready,
        (Some(_), Some(now)) => now.healthy && !now.evidence.is_empty(),
        (None, Some(now)) => now.healthy,
    };
    if is_better {
        record.prior_health = now;
    }
}
