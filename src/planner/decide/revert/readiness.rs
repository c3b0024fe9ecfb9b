//! On the way back the sources are the incoming side. This says whether one is up, so that its targets may go.

use super::holds;
use crate::{
    kinds::Stop,
    plan::Exit,
    planner::{
        decide::health,
        decision::{Decision, Next, Readiness},
        objects::{ObjectState, Objects},
        reason::{HoldReason, Wait},
    },
    world::Seen,
};

fn is_needed(object: &ObjectState<'_>) -> bool {
    object.is_home() && object.exit() != Exit::Finalize && !object.abandoned && !object.is_only_borrowed()
}

/// Completes a decision that has not said whether the object is up.
pub fn add(object: &ObjectState<'_>, objects: &Objects<'_>, decision: Decision) -> Decision {
    match (&decision.readiness, &decision.next) {
        (Readiness::NotNeeded, Next::Done) => decision.with_readiness(as_it_is(object, objects)),
        (Readiness::NotNeeded, _) if is_needed(object) => decision.with_readiness(Readiness::Coming),
        _ => decision,
    }
}

/// For an object that Homeward has nothing more to write to.
pub fn as_it_is(object: &ObjectState<'_>, objects: &Objects<'_>) -> Readiness {
    let gone = |reason| objects.hold(object, reason).map_or(Readiness::NotNeeded, Readiness::Gone);
    let stays_deleted = matches!(object.seen, Seen::Absent) && object.exit() != Exit::Finalize;
    if stays_deleted && object.record.is_some_and(|record| holds::leaves_no_copy(object, objects, record)) {
        return gone(HoldReason::OnlyCopy(object.key.clone()));
    }
    if !is_needed(object) {
        return Readiness::NotNeeded;
    }
    if let Some(wait) = Wait::to_know(object.seen) {
        return Readiness::Sick(wait);
    }

    let source_gone = || gone(HoldReason::SourceGone(object.key.clone()));
    // A Job is meant to end, and may delete itself.
    let is_a_job = object.kind.stop == Some(Stop::Suspend);
    let was_running = object.record.is_some_and(|record| record.was_running());
    match object.live() {
        None if object.record.is_none() || is_a_job => Readiness::NotNeeded,
        None => source_gone(),
        Some(live) if live.pods.is_finished() => Readiness::NotNeeded,
        Some(live) if live.terminating && objects.is_given_up(object) => source_gone(),
        Some(live) if live.terminating => Readiness::Sick(Wait::to_go(live)),
        Some(live) if live.pods.is_stopped() && was_running => source_gone(),
        Some(live) if live.pods.is_stopped() && is_a_job => Readiness::NotNeeded,
        Some(live) => health::sickness(object, objects, live).map_or(Readiness::Up, Readiness::Sick),
    }
}
