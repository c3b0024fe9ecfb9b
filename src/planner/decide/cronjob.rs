//! A CronJob never runs on both sides of a move. The incoming one is *parked*, which means applied with
//! `suspend: true`, until the outgoing one has stopped.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::nearby;
use crate::{
    plan::Exit,
    planner::{
        decision::{Decision, Next},
        objects::{Goal, ObjectState, Objects},
        reason::{HoldReason, Prerequisite, Wait},
        step::{Edit, Op, Recheck},
    },
    state::{Aim, Baseline},
    world::{Live, Seen},
};

/// Suspended, with no Job left running.
fn is_still(live: &Live) -> bool {
    live.pods.is_stopped() && live.pods.drained
}

fn is_parked(object: &ObjectState<'_>) -> bool {
    object.shape().is_some_and(|shape| shape.parked)
}

fn is_to_be_active(object: &ObjectState<'_>) -> bool {
    matches!(object.goal, Goal::Run(manifest) if !manifest.stopped)
}

/// A CronJob that is deleted in mid-run is gone before its pods are.
fn has_pods_left(copy: &ObjectState<'_>) -> bool {
    copy.record.is_some_and(|record| nearby::pods_left(copy, record).is_some())
}

/// Whether a plan of `object` has `copy` as its source, while another plan has `copy` as an active target.
fn is_a_running_source(copy: &ObjectState<'_>, object: &ObjectState<'_>) -> bool {
    is_to_be_active(copy) && copy.claims.iter().any(|one| one.claim.is_source() && object.is_in(one.plan))
}

/// Whether it stays parked for good, behind a source that another plan keeps running. Where such plans go round in a
/// circle, the copy on the first cluster by name is the one that runs.
fn yields_to_its_source(object: &ObjectState<'_>, objects: &Objects<'_>) -> bool {
    let mut to_visit = vec![object];
    let mut upstream = BTreeSet::new();
    while let Some(next) = to_visit.pop() {
        let sources: Vec<_> = objects.copies(next).filter(|copy| is_a_running_source(copy, next)).collect();
        if sources.is_empty() {
            return !upstream.is_empty();
        }
        to_visit.extend(sources.into_iter().filter(|source| upstream.insert(&source.key.cluster)));
    }
    upstream.first() != Some(&&object.key.cluster)
}

/// Whether a target's CronJob has to be parked, because a copy that it replaces is active or about to be.
pub fn must_be_parked(object: &ObjectState<'_>, objects: &Objects<'_>) -> bool {
    yields_to_its_source(object, objects) || objects.copies(object).any(|copy| keeps_parked(copy, object))
}

fn keeps_parked(copy: &ObjectState<'_>, target: &ObjectState<'_>) -> bool {
    let is_another_target = copy.is_target() && !is_a_running_source(copy, target);
    let is_an_old_target = copy.is_leaving() && !copy.is_home();
    let is_left_running = is_an_old_target && (copy.exit() != Exit::Revert || copy.record.is_none());
    if copy.abandoned || is_another_target || is_left_running {
        return false;
    }
    if matches!(copy.goal, Goal::Intact) && copy.record.is_some_and(|record| !record.has_reached(Aim::Intact)) {
        // The copy is being woken.
        return true;
    }
    let has_not_started = target.shape().is_none_or(|shape| shape.parked);
    match copy.seen {
        // While the copy cannot be read, the target stays as it is.
        Seen::Loading | Seen::Unknown(_) => {
            let is_retired =
                copy.record.is_some_and(|record| record.has_reached(Aim::Stopped) || record.has_reached(Aim::Absent));
            has_not_started && !is_retired
        }
        Seen::Absent => !copy.works.is_empty() || (has_not_started && has_pods_left(copy)),
        Seen::Present(live) if is_an_old_target => live.is_marked() && !is_still(live),
        Seen::Present(live) => !is_still(live),
    }
}

/// Whether a parked CronJob is due to start: every copy that it waits for is being stopped, deleted or let go of.
pub fn other_side_will_stop(object: &ObjectState<'_>, objects: &Objects<'_>) -> bool {
    let will_stop = |copy: &ObjectState<'_>| match (copy.goal, copy.live()) {
        (Goal::Run(_) | Goal::Observe | Goal::Stopped | Goal::Absent | Goal::Leave, _) => true,
        (_, Some(live)) => is_still(live) && (live.stamp.is_none() || copy.exit() == Exit::Finalize),
        (_, None) => copy.record.is_none_or(|record| record.baseline == Baseline::Intact),
    };
    !yields_to_its_source(object, objects) && objects.copies(object).all(will_stop)
}

/// Forgetting a source that is active, or may be, would start the copy that was parked for it.
pub fn before_forgetting(object: &ObjectState<'_>, objects: &Objects<'_>) -> Option<Next> {
    let would_start =
        |copy: &&ObjectState<'_>| is_parked(copy) && is_to_be_active(copy) && other_side_will_stop(copy, objects);
    let copy = objects.copies(object).find(would_start)?;
    match object.live() {
        Some(live) if live.pods.is_stopped() => None,
        Some(_) => double_run(object, objects, copy),
        None if object.abandoned => None,
        None => Wait::to_know(object.seen).map(Next::Wait),
    }
}

fn double_run(object: &ObjectState<'_>, objects: &Objects<'_>, copy: &ObjectState<'_>) -> Option<Next> {
    objects.hold(object, HoldReason::DoubleRun(object.key.clone(), copy.key.cluster.clone())).map(Next::Hold)
}

/// The copies that have to be still suspended at the moment when this CronJob starts.
pub fn stopped_copies(object: &ObjectState<'_>, objects: &Objects<'_>) -> Vec<Recheck> {
    objects.copies(object).filter_map(ObjectState::recheck).filter(|(_, live)| live.pods.is_stopped()).collect()
}

/// What keeps a source's CronJob from waking, if anything.
pub fn before_waking(object: &ObjectState<'_>, objects: &Objects<'_>) -> Option<Next> {
    objects.copies(object).filter(|copy| !copy.abandoned).find_map(|copy| keeps_asleep(copy, object, objects))
}

fn keeps_asleep(copy: &ObjectState<'_>, source: &ObjectState<'_>, objects: &Objects<'_>) -> Option<Next> {
    let is_active = copy.live().is_some_and(|live| !is_still(live));
    let may_be_started = !copy.works.is_empty() && !is_parked(copy);
    match copy.goal {
        Goal::Leave if copy.is_home() => None,
        Goal::Intact | Goal::Stopped | Goal::Absent => None,
        Goal::Run(manifest) if manifest.stopped && !is_active => None,
        // Another plan keeps the copy running.
        Goal::Run(_) if source.is_leaving() => double_run(source, objects, copy),
        _ if !copy.seen.is_known() => {
            Wait::to_know(copy.seen).map(|wait| Next::Wait(Wait::Behind(copy.key.clone(), wait.into())))
        }
        // Homeward cannot suspend what another tool deploys.
        Goal::Observe if is_active => double_run(source, objects, copy),
        // `preserve` leaves the copy running.
        Goal::Leave if copy.exit() != Exit::Revert && is_active => double_run(source, objects, copy),
        // The copy is no longer ours.
        Goal::Leave if !copy.live().is_some_and(|live| live.is_marked()) && copy.works.is_empty() => None,
        _ if is_active || may_be_started || (copy.live().is_none() && has_pods_left(copy)) => {
            Some(Next::Wait(Wait::For(Prerequisite::OtherSchedule(copy.key.clone()))))
        }
        _ => None,
    }
}

/// When a CronJob is resumed, Kubernetes makes up the last run that it missed. The other side has made that run, so
/// the CronJob's status is first told of it. A time that passed while neither side was active is still made up, once.
pub fn skip_the_other_sides_runs(object: &ObjectState<'_>, objects: &Objects<'_>, decision: Decision) -> Decision {
    let Some(cron_job) = object.live().filter(|live| object.is_cron_job() && live.pods.is_stopped()) else {
        return decision;
    };
    let waited_for_the_other_side = match &decision.next {
        Next::Do(Op::Edit(_, Edit::GiveBack { .. })) => true,
        Next::Do(Op::PutWork { manifest, shape, .. }) if !manifest.stopped && !shape.parked && !shape.suspended => {
            is_parked(object)
        }
        _ => return decision,
    };
    // A copy that is gone may have run at any time until now. Schedules go by whole minutes.
    let now = object.world.now.as_second();
    let if_gone = if waited_for_the_other_side { Timestamp::from_second(now - now % 60).ok() } else { None };
    let other_side = objects.copies(object).filter(|copy| !(object.is_to_run() && copy.is_to_run()));
    let last_runs = other_side.map(|copy| copy.live().map_or(if_gone, |live| live.pods.last_scheduled));
    match last_runs.max().unwrap_or(if_gone) {
        Some(until) if Some(until) > cron_job.pods.last_scheduled => {
            Decision { next: Next::Do(Op::SkipRuns { cron_job: cron_job.clone(), until }), ..decision }
        }
        _ => decision,
    }
}
