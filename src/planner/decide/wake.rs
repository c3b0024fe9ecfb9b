//! Bringing a retired source back, whether its plan was removed or has stopped retiring it.

use std::sync::Arc;

use super::{autoscale, borrow, cronjob};
use crate::{
    kinds::Stop,
    object::{
        Json,
        borrowed::{Borrow, Stamp},
    },
    planner::{
        decision::{Decision, Direction, Next, Readiness},
        objects::{ObjectState, Objects},
        reason::Wait,
        step::{Action, Intent, Op},
    },
    state::{Baseline, ObjectRecord, Owned},
    world::Live,
};

/// The record to store, and then the step that creates a deleted object again. None if its baseline is not whole, or
/// if it is a finished Job, which would run again.
pub fn recreate(record: &ObjectRecord, stop: Option<Borrow>) -> Option<(ObjectRecord, Op)> {
    let Baseline::Whole { object, uid, .. } = &record.baseline else { return None };
    if record.finished.is_some() {
        return None;
    }
    // With no UID in the record, whatever appears next is known to be the one that we made, and not a replacement.
    let mut record = ObjectRecord { uid: None, ..record.clone() };
    if object.unpack().has("/metadata/ownerReferences") {
        record.add_link(Owned::link(object, uid));
    }
    Some((record, Op::Recreate { baseline: object.clone(), stop }))
}

/// Starts a stopped source again, by giving back the fields that stopped it.
pub fn wake(object: &ObjectState<'_>, objects: &Objects<'_>, live: &Arc<Live>, stamp: &Stamp) -> Decision {
    let is_autoscaled = autoscale::is_autoscaled(object);
    // The load may have grown since it was stopped.
    let replicas = match stamp.replicas() {
        Some(old) if old > 0 && is_autoscaled == Ok(true) => {
            autoscale::outgoing_replicas(object, objects).filter(|now| *now > old)
        }
        _ => None,
    };
    let op = borrow::give_back(live, stamp, replicas);
    let intent = Some(Intent::write(Action::Restore, op.clone()));
    let next = if is_autoscaled == Err(Wait::Loading) { Next::Wait(Wait::Loading) } else { Next::Do(op) };

    let resumes_a_schedule =
        object.is_cron_job() && live.pods.is_stopped() && !Stop::Schedule.borrow().was_so_before(stamp);
    if resumes_a_schedule {
        // It resumes only after the other side has stopped. So it has to count as up already, or neither would go.
        return Decision {
            next: cronjob::before_waking(object, objects).unwrap_or(next),
            direction: Direction::APPLIED,
            readiness: if object.suspended { Readiness::Sick(Wait::Suspended) } else { Readiness::Up },
            rechecks: cronjob::stopped_copies(object, objects),
            intent,
            ..Decision::default()
        };
    }
    let readiness = if object.is_home() && !object.abandoned { Readiness::Coming } else { Readiness::NotNeeded };
    Decision { next, direction: Direction::RISING, readiness, intent, ..Decision::default() }
}
