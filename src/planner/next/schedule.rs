//! A CronJob never runs on both sides of a move: the incoming one is parked until the outgoing one has stopped.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;

use super::{Move, Next, dependents};
use crate::{
    kinds::Stop,
    plan::Exit,
    planner::{
        reason::{Wait, Why},
        slot::{Board, Goal, Slot},
        step::{Edit, Op},
    },
    state::{Aim, Baseline},
    world::{Live, Seen},
};

fn is_still(live: &Live) -> bool {
    live.pods.is_stopped() && live.pods.drained
}

/// A CronJob that is deleted in mid-run is gone before its pods are.
fn has_pods_left(copy: &Slot<'_>) -> bool {
    copy.entry.is_some_and(|entry| dependents::pods_left(copy, entry).is_some())
}

/// Whether one of the plans of `slot` has `copy` as its source, while another has it as a target that is to run.
fn is_a_running_source(copy: &Slot<'_>, slot: &Slot<'_>) -> bool {
    let sources = copy.holders.iter().filter(|holder| holder.claim.is_source());
    matches!(copy.goal, Goal::Run(manifest) if !manifest.stopped)
        && sources.into_iter().any(|holder| slot.plans().any(|plan| plan == holder.plan))
}

/// Whether it stays parked for good, behind a source that another plan keeps running. Where plans go round in a
/// circle, the first cluster by name has the run.
fn yields(slot: &Slot<'_>, board: &Board<'_>) -> bool {
    let (mut ahead, mut upstream) = (vec![slot], BTreeSet::new());
    while let Some(next) = ahead.pop() {
        let sources = board.copies(next).map(|(_, copy)| copy).filter(|copy| is_a_running_source(copy, next));
        let sources: Vec<_> = sources.collect();
        if sources.is_empty() {
            return !upstream.is_empty();
        }
        ahead.extend(sources.into_iter().filter(|source| upstream.insert(&source.key.cluster)));
    }
    upstream.first() != Some(&&slot.key.cluster)
}

/// Whether a target's CronJob must stay suspended, because the side that it replaces is active or about to be.
/// While that side cannot be read, it stays as it is.
pub fn must_stay_parked(slot: &Slot<'_>, board: &Board<'_>, parked: bool) -> bool {
    yields(slot, board)
        || board.copies(slot).filter(|(_, copy)| !copy.abandoned).any(|(_, copy)| {
            let retired =
                copy.entry.is_some_and(|entry| entry.has_reached(Aim::Stop) || entry.has_reached(Aim::Delete));
            let waking =
                matches!(copy.goal, Goal::Intact) && copy.entry.is_some_and(|entry| !entry.has_reached(Aim::Intact));
            match (copy.goal, copy.seen) {
                (Goal::Run(_), _) if !is_a_running_source(copy, slot) => false,
                (Goal::Leave, _) if !copy.is_home() && (copy.exit() != Exit::Revert || copy.entry.is_none()) => false,
                _ if waking => true,
                (_, Seen::Loading | Seen::Unknown(_)) => parked && !retired,
                (_, Seen::Absent) => !copy.works.is_empty() || (parked && has_pods_left(copy)),
                (Goal::Leave, Seen::Present(live)) if !copy.is_home() => live.is_marked() && !is_still(live),
                (_, Seen::Present(live)) => !is_still(live),
            }
        })
}

/// Whether a parked CronJob is due to start: every copy that it waits for is being stopped, deleted or let go of.
pub fn rivals_will_stop(slot: &Slot<'_>, board: &Board<'_>) -> bool {
    let will_stop = |copy: &Slot<'_>| match copy.goal {
        Goal::Run(_) | Goal::Stopped | Goal::Absent | Goal::Leave => true,
        _ => {
            copy.live().is_none_or(|live| is_still(live) && (live.stamp.is_none() || copy.exit() == Exit::Finalize))
                && copy.entry.is_none_or(|entry| copy.live().is_some() || entry.baseline == Baseline::Intact)
        }
    };
    !yields(slot, board) && board.copies(slot).all(|(_, copy)| will_stop(copy))
}

/// Forgetting a source that is active, or may be, would start the copy that was parked for it.
pub fn before_forgetting(slot: &Slot<'_>, board: &Board<'_>) -> Option<Next> {
    let starts = |copy: &Slot<'_>| {
        let parked = copy.work().and_then(|(_, own)| own.shape.as_ref()).is_some_and(|shape| shape.parked);
        parked && matches!(copy.goal, Goal::Run(manifest) if !manifest.stopped) && rivals_will_stop(copy, board)
    };
    let (_, copy) = board.copies(slot).find(|(_, copy)| starts(copy))?;
    match slot.live() {
        Some(live) if live.pods.is_stopped() => None,
        Some(_) => board.hold(slot, Why::DoubleRun(slot.key.clone(), copy.key.cluster.clone())).map(Next::Hold),
        None => Wait::to_know(slot.seen).filter(|_| !slot.abandoned).map(Next::Wait),
    }
}

/// The copies whose stillness lets this CronJob start.
pub fn stopped_copies<'a>(slot: &'a Slot<'_>, board: &'a Board<'_>) -> impl Iterator<Item = usize> + 'a {
    board
        .copies(slot)
        .filter(|(_, copy)| copy.live().is_some_and(|live| live.pods.is_stopped()))
        .map(|(index, _)| index)
}

/// What `copy` means for a source's CronJob that is to wake.
pub fn rivalry(slot: &Slot<'_>, board: &Board<'_>, copy: &Slot<'_>) -> Option<Next> {
    let both = || board.hold(slot, Why::DoubleRun(slot.key.clone(), copy.key.cluster.clone())).map(Next::Hold);
    let parked = copy.work().is_none_or(|(_, own)| own.shape.as_ref().is_some_and(|shape| shape.parked));
    let active = copy.live().is_some_and(|live| !is_still(live));
    match copy.goal {
        Goal::Leave if copy.is_home() => None,
        Goal::Intact | Goal::Stopped | Goal::Absent => None,
        Goal::Run(manifest) if manifest.stopped && !active => None,
        Goal::Run(_) if matches!(slot.goal, Goal::Leave) => both(),
        _ if !copy.seen.is_known() => {
            Wait::to_know(copy.seen).map(|wait| Next::Wait(Wait::Behind(copy.key.clone(), wait.into())))
        }
        Goal::Leave if copy.exit() != Exit::Revert && active => both(),
        Goal::Leave if !copy.live().is_some_and(|live| live.is_marked()) && copy.works.is_empty() => None,
        _ if active || !parked || (copy.live().is_none() && has_pods_left(copy)) => Some(Next::Wait(Wait::Turn)),
        _ => None,
    }
}

/// A CronJob that is resumed makes up the last run that it missed, which the other side has made. So its status is
/// first told of that run. A time that passed while neither side was active is still made up, once.
pub fn skip_the_other_sides_runs(slot: &Slot<'_>, board: &Board<'_>, planned: &mut Move) {
    let is_suspended = |live: &&Arc<Live>| slot.kind.stop == Some(Stop::Schedule) && live.pods.is_stopped();
    let Some(cron_job) = slot.live().filter(is_suspended) else { return };
    let was_parked = slot.work().and_then(|(_, own)| own.shape.as_ref()).is_some_and(|shape| shape.parked);
    let waited_for_the_other_side = match &planned.next {
        Next::Do(Op::Edit(_, Edit::GiveBack { .. })) => true,
        Next::Do(Op::PutWork { manifest, shape, .. }) if !manifest.stopped && !shape.parked && !shape.suspended => {
            was_parked
        }
        _ => return,
    };
    // A copy that is gone may have run at any time until now. Schedules go by whole minutes.
    let now = slot.world.now.as_second();
    let unknown = Timestamp::from_second(now - now % 60).ok().filter(|_| waited_for_the_other_side);
    let others = board.copies(slot).map(|(_, copy)| copy);
    let others = others.filter(|copy| !matches!((slot.goal, copy.goal), (Goal::Run(_), Goal::Run(_))));
    let last_run =
        others.map(|copy| copy.live().map_or(unknown, |live| live.pods.last_scheduled)).max().unwrap_or(unknown);
    if let Some(until) = last_run.filter(|time| Some(*time) > cron_job.pods.last_scheduled) {
        planned.next = Next::Do(Op::SkipRuns { cron_job: cron_job.clone(), until });
    }
}
