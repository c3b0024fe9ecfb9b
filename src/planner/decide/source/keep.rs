//! A source that is to stay. If an earlier version of its plan retired it, that is undone.

use crate::{
    planner::{
        decide::{
            health,
            record::{about, store, store_before},
            wake,
        },
        decision::{Decision, Direction, Next, Readiness},
        objects::{ObjectState, Objects},
        reason::Wait,
        step::{Action, Intent},
    },
    state::{Aim, Baseline, ObjectRecord},
};

pub fn as_it_was(object: &ObjectState<'_>, objects: &Objects<'_>, stored: &ObjectRecord) -> Decision {
    if stored.has_reached(Aim::Intact) && object.live().is_none_or(|live| live.stamp.is_none()) {
        return Decision::done();
    }
    let record = stored.aiming_at(Aim::Intact);
    let Some(live) = object.live() else {
        // A CronJob comes back suspended, and wakes once the other side has stopped.
        return match recreate(object, &record, object.is_cron_job()) {
            Some(decision) => decision.with_readiness(Readiness::Coming),
            None => Decision::new(Next::store(ObjectRecord { pod_owners: [].into(), ..record.reached() })),
        };
    };
    if live.terminating {
        let direction = Direction::up_after_deletion_of(live);
        return Decision::wait(Wait::to_go(live)).going(direction).with_readiness(Readiness::Coming);
    }
    if let Some(stamp) = &live.stamp {
        let waking = wake::wake(object, objects, live, stamp);
        return match store(object, &record) {
            Some(next) => Decision { next, ..waking },
            None => waking,
        };
    }

    // The baseline of a source that has been stopped or deleted is kept until it is healthy again.
    let was_brought_back = matches!(record.baseline, Baseline::Fields(_)) || record.uid.is_none();
    if was_brought_back
        && !live.pods.is_finished()
        && let Some(wait) = health::sickness(object, objects, live)
    {
        let next = store_before(object, &record, Next::Wait(wait));
        return Decision::new(next).going(Direction::APPLIED).with_readiness(Readiness::Coming);
    }
    let mut record = about(record.up_again(), live);
    if record.is_home() && !record.has_our_content() && record.baseline != Baseline::Lost {
        record.baseline = Baseline::Intact;
    }
    Decision::new(Next::store(record))
}

/// An earlier version deleted it, and this one wants it stopped.
pub fn recreate_stopped(object: &ObjectState<'_>, stored: &ObjectRecord) -> Decision {
    let record = stored.aiming_at(Aim::Stopped);
    let was_deleted_by_us = !record.is_reached() && (stored.aim == Aim::Absent || stored.uid.is_none());
    if !was_deleted_by_us {
        return Decision::done();
    }
    recreate(object, &record, true).unwrap_or_else(Decision::done)
}

fn recreate(object: &ObjectState<'_>, record: &ObjectRecord, stopped: bool) -> Option<Decision> {
    let (record, op) = wake::recreate(record, object.stop().filter(|_| stopped))?;
    Some(Decision {
        next: store_before(object, &record, Next::Do(op.clone())),
        direction: Direction::RISING,
        intent: Some(Intent::write(Action::Restore, op)),
        ..Decision::default()
    })
}
