//! A source: note that it is there, and then leave it, stop it or delete it.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Flow, Move, Next, Witness, about, dependents, drain::drain, first_entry, health, let_go, neighbours, store, whole,
};
use crate::{
    kinds::{Health, Stop, Tier},
    plan::Origin,
    planner::{
        reason::{Block, Hold, Wait, Why},
        slot::{self, Board, Goal, Slot},
        step::{Action, Edit, Effect, Op},
        volumes,
    },
    state::{Aim, Baseline, Finished, ObjectRecord},
    world::{Live, Purpose, Seen},
};

pub fn source(slot: &Slot<'_>, board: &Board<'_>) -> Move {
    let aim = match slot.goal {
        Goal::Stopped => Aim::Stop,
        Goal::Absent => Aim::Delete,
        _ => Aim::Intact,
    };
    let drop_work = || slot.work().map(|work| let_go(slot, work));
    if let Some(wait) = Wait::to_know(slot.seen) {
        // A source that has nothing more to do is not missed: the old cluster may well be switched off by now.
        let finished =
            slot.entry.map_or(aim == Aim::Intact, |entry| entry.has_reached(aim) && entry.pod_owners.is_empty())
                && slot.works.is_empty();
        return match slot.seen {
            Seen::Unknown(_) if slot.abandoned => drop_work().unwrap_or_default().into(),
            Seen::Unknown(_) if finished => Move::default(),
            _ => Next::Wait(wait).into(),
        };
    }
    if let Some(block) = slot::conflict(slot.world, slot.key, slot.claim(), slot.claim().conflict, true) {
        return Next::Block(block).into();
    }
    let entry = match (slot.entry, slot.live()) {
        // It was restored or released, and is claimed again before its entry has gone.
        (Some(entry), Some(live)) if entry.aim == Aim::Leave && !live.is_marked() => {
            ObjectRecord { content: false.into(), ..entry.clone() }
        }
        (Some(entry), _) => entry.clone(),
        (None, None) => return drop_work().unwrap_or_default().into(),
        (None, Some(live)) if live.stamp.is_some() => first_entry(slot, live, Aim::Stop),
        (None, Some(live)) => ObjectRecord { progress: true.into(), ..first_entry(slot, live, Aim::Intact) },
    };
    let mut entry = ObjectRecord { side: (entry.is_home() || is_the_home(slot, board, &entry)).into(), ..entry };
    if let Some(live) = slot.live() {
        health::note_the_best(&mut entry, live);
    }
    let mut planned = match (aim, slot.live()) {
        (Aim::Intact, _) => intact(slot, board, &entry),
        (Aim::Stop, Some(live)) => stop(slot, board, &entry, live),
        (Aim::Stop, None) => stop_absent(slot, &entry),
        (_, Some(live)) => delete(slot, board, &entry, live),
        (_, None) if entry.aim == Aim::Delete => {
            see_its_pods_out(slot, ObjectRecord { progress: true.into(), drain: None, ..entry.clone() })
        }
        (_, None) => see_its_pods_out(slot, entry.clone()),
    };
    // Neither of these waits for the targets. The first is what tells a revert that there was a source.
    let was_a_target = (entry.aim == Aim::Run || !slot.works.is_empty()).then(|| {
        let entry = slot.live().map_or(entry.clone(), |live| ObjectRecord {
            content: (entry.has_our_content() || live.is_marked()).into(),
            ..entry.clone()
        });
        drop_work().or_else(|| store(slot, &entry.aiming_at(Aim::Intact)))
    });
    if let Some(next) = store(slot, &entry).or(was_a_target.flatten()) {
        planned = Move { flow: Flow::Aside, ..planned.after(next) };
    }
    planned
}

/// If nothing else is to come back, what a source had before a takeover is, and the targets must wait for it.
pub fn is_the_home(slot: &Slot<'_>, board: &Board<'_>, entry: &ObjectRecord) -> bool {
    matches!(entry.baseline, Baseline::Whole { .. })
        && slot.claim().origin != Origin::Copied
        && !board.copies(slot).any(|(_, copy)| copy.entry.is_some_and(|entry| entry.is_home()))
}

/// For a source that is stopped or deleted. It is retired only once its pods are gone.
fn see_its_pods_out(slot: &Slot<'_>, mut entry: ObjectRecord) -> Move {
    let draining = slot.live().is_some_and(|live| !live.pods.drained).then_some(Wait::Draining);
    let wait = dependents::pods_left(slot, &entry).or(draining);
    if wait.is_none() {
        entry.pod_owners.clear();
    }
    match (store(slot, &entry), wait) {
        // It is down already, so storing that needs no healthy target. What comes after it still has to wait.
        (Some(next), Some(_)) => Move { flow: Flow::Down { rank: rank(slot) }, upkeep: true, ..next.into() },
        (Some(next), None) => next.into(),
        (None, Some(wait)) => Move { flow: Flow::Down { rank: rank(slot) }, ..Next::Wait(wait).into() },
        (None, None) => Move::default(),
    }
}

fn coming_up(next: Next, op: Option<Op>) -> Move {
    let action = op.map(|op| (Action::Restore, Effect::Write(op)));
    Move { next, flow: Flow::Up { applied: false }, witness: Witness::Coming, action, ..Move::default() }
}

/// Undoes an earlier version's retiring, if there was any.
fn intact(slot: &Slot<'_>, board: &Board<'_>, stored: &ObjectRecord) -> Move {
    if stored.has_reached(Aim::Intact) && slot.live().is_none_or(|live| live.stamp.is_none()) {
        return Move::default();
    }
    let entry = stored.aiming_at(Aim::Intact);
    let Some(live) = slot.live() else {
        return match neighbours::recreate(&entry, slot.kind.stop == Some(Stop::Schedule)) {
            Some((entry, op)) => coming_up(store(slot, &entry).unwrap_or(Next::Do(op.clone())), Some(op)),
            None => {
                Next::Store(Some(ObjectRecord { progress: true.into(), pod_owners: BTreeSet::new(), ..entry })).into()
            }
        };
    };
    if live.terminating {
        return Move { flow: Flow::behind_a_deletion(live), ..coming_up(Next::Wait(Wait::to_go(live)), None) };
    }
    if let Some(stamp) = &live.stamp {
        let mut planned = neighbours::wake(slot, board, live, stamp);
        planned.next = store(slot, &entry).unwrap_or(planned.next);
        return planned;
    }
    // An entry that has been stopped or deleted is kept until the source is healthy again.
    let woken = matches!(entry.baseline, Baseline::Fields(_)) || entry.uid.is_none();
    if let Some(wait) = health::sickness(slot, board, live).filter(|_| woken && !live.pods.is_finished()) {
        return Move {
            flow: Flow::Up { applied: true },
            ..coming_up(store(slot, &entry).unwrap_or(Next::Wait(wait)), None)
        };
    }
    let mut entry = about(entry.up_again(), live);
    if entry.is_home() && !entry.has_our_content() && entry.baseline != Baseline::Lost {
        entry.baseline = Baseline::Intact;
    }
    Next::Store(Some(entry)).into()
}

fn stop(slot: &Slot<'_>, board: &Board<'_>, stored: &ObjectRecord, live: &Arc<Live>) -> Move {
    let Some(how) = slot.kind.stop.filter(|_| !live.pods.is_finished()) else { return Move::default() };
    if live.terminating {
        return Next::Wait(Wait::to_go(live)).into();
    }
    let mut entry = stored.aiming_at(Aim::Stop);
    // The stamp may have been taken off as it was stopped. What it ran before is then only in the entry.
    let stopped_by_us = stored.aim == Aim::Stop
        && stored.uid.as_ref() == Some(&live.uid)
        && matches!(&stored.baseline, Baseline::Fields(stamp) if !how.borrow().was_so_before(stamp));
    if live.pods.is_stopped() && (live.stamp.is_some() || entry.is_reached() || stopped_by_us) {
        if let (Some(stamp), Baseline::Intact | Baseline::Fields(_)) = (&live.stamp, &entry.baseline) {
            entry = about(ObjectRecord { baseline: Baseline::Fields(stamp.clone()), ..entry }, live);
        }
        let entry = ObjectRecord {
            progress: true.into(),
            drain: None,
            ..if live.stamp.is_some() { about(entry, live) } else { entry }
        };
        return see_its_pods_out(slot, entry);
    }
    let draining = entry.drain.is_some();
    if entry.is_reached() || (live.stamp.is_some() && stored.aim == Aim::Stop && !draining) {
        return Next::Block(Block::BroughtBack(slot.key.clone(), live.writer.clone())).into();
    }
    if matches!(entry.baseline, Baseline::Intact | Baseline::Fields(_)) {
        let stamp = live.stamp.clone().filter(|_| draining);
        entry.baseline = Baseline::Fields(
            stamp.unwrap_or_else(|| how.borrow().stamp(&live.object.unpack(), None, slot.installation())),
        );
    }
    retire(slot, board, about(entry, live), live, Op::Edit(live.clone(), Edit::Borrow(how.borrow())), None)
}

/// The way down, for either way of retiring. `entry` is stored first, and `op` comes last.
fn retire(
    slot: &Slot<'_>,
    board: &Board<'_>,
    mut entry: ObjectRecord,
    live: &Arc<Live>,
    op: Op,
    volumes: Option<Why>,
) -> Move {
    let purpose = if let Op::Delete(_) = op { Purpose::Retire } else { Purpose::Stop };
    dependents::take_stock(&mut entry, slot, live, purpose);
    entry.volumes = (entry.has_old_data() || (volumes::is_migrated(slot) && volumes::had_data(slot, &entry))).into();
    let entry = &entry;
    let scales = matches!(op, Op::Edit(..)) || super::drain::settings(slot).is_some();
    let sheds = scales && live.pods.lose_volumes_when_scaled() && !live.pods.is_stopped();
    let volumes = volumes.or_else(|| sheds.then(|| Why::DeletesVolumes(slot.key.clone(), Some(0))));
    let planned = match retiring_hold(slot, board, live, volumes) {
        Some(hold) => Next::Hold(hold).into(),
        // A stamp on a running workload is left from an earlier life. With the new aim it would read as a rebellion.
        None if scales && live.stamp.is_some() && entry.drain.is_none() && !live.pods.is_stopped() => {
            // If a drain was called off, the stamp alone has the count that it began with.
            let shrunk = live.stamp.clone().filter(|stamp| stamp.replicas() > live.pods.replicas && !live.is_marked());
            let edit = shrunk.map_or(Edit::Stamp(None), |stamp| Edit::GiveBack { stamp, replicas: None });
            Next::Do(Op::Edit(live.clone(), edit)).into()
        }
        None => {
            drain(slot, board, entry, live).unwrap_or_else(|| store(slot, entry).unwrap_or(Next::Do(op.clone())).into())
        }
    };
    Move { flow: Flow::Down { rank: rank(slot) }, action: Some((Action::Retire, Effect::Write(op))), ..planned }
}

/// An earlier version deleted it, and this one wants it stopped.
fn stop_absent(slot: &Slot<'_>, stored: &ObjectRecord) -> Move {
    let entry = stored.aiming_at(Aim::Stop);
    let ours_to_bring = !entry.is_reached() && (stored.aim == Aim::Delete || stored.uid.is_none());
    let Some((entry, op)) = neighbours::recreate(&entry, true).filter(|_| ours_to_bring) else {
        return Move::default();
    };
    let next = store(slot, &entry).unwrap_or(Next::Do(op.clone()));
    Move { witness: Witness::None, ..coming_up(next, Some(op)) }
}

fn delete(slot: &Slot<'_>, board: &Board<'_>, stored: &ObjectRecord, live: &Arc<Live>) -> Move {
    let flow = Flow::Down { rank: rank(slot) };
    if live.terminating {
        return Move { flow, ..Next::Wait(Wait::to_go(live)).into() };
    }
    if stored.aim == Aim::Delete && stored.uid.as_ref() != Some(&live.uid) {
        return Next::Block(Block::BroughtBack(slot.key.clone(), live.writer.clone())).into();
    }
    let mut entry = about(stored.aiming_at(Aim::Delete), live);
    let as_we_found_it = match entry.baseline {
        Baseline::Intact | Baseline::Fields(_) => true,
        Baseline::Whole { .. } => !entry.has_our_content() && (entry.is_home() || stored.uid == entry.uid),
        // Someone has put an object of their own where ours was.
        Baseline::Absent => !entry.has_our_content() && live.stamp.is_none(),
        Baseline::Lost => false,
    };
    if as_we_found_it {
        entry.side = (entry.is_home() || (entry.baseline == Baseline::Absent)).into();
        entry.baseline = whole(slot, live);
        let complete = live.health == Health::Healthy;
        entry.finished = live.pods.is_finished().then_some(Finished { manifest: live.original_digest, complete });
    }
    let op = Op::Delete(live.clone());
    match neighbours::owns_volumes(slot, live) {
        Ok(owns) => retire(slot, board, entry, live, op, owns.then(|| Why::DeletesVolumes(slot.key.clone(), None))),
        Err(wait) => Move { flow, action: Some((Action::Retire, Effect::Write(op))), ..Next::Wait(wait).into() },
    }
}

fn retiring_hold(slot: &Slot<'_>, board: &Board<'_>, live: &Live, volumes: Option<Why>) -> Option<Hold> {
    let key = || slot.key.clone();
    let stated = slot
        .holders
        .iter()
        .all(|holder| holder.version.source.as_ref().is_some_and(|source| source.volume_data.is_some()));
    // An empty database is healthy.
    let data = (live.pods.mount_volumes() && !stated).then(|| Why::VolumeData(key()));
    let unreplaced = neighbours::is_unreplaced(slot, board, live).then(|| Why::NothingReplaces(key()));
    [data, volumes, unreplaced].into_iter().flatten().find_map(|why| board.hold(slot, why))
}

pub const NAMESPACE_RANK: u8 = 7;

/// Things go down in the reverse of the order in which they came up. Restores in place fit in between: old
/// settings before the old workloads that read them, and both before what only the new workloads needed.
pub fn rank(slot: &Slot<'_>) -> u8 {
    // An operator has to be running to take its finalizer off, so such an object goes before any workload.
    let needs_an_operator = slot.live().is_some_and(|live| live.operator_finalizers().next().is_some());
    match slot.kind.tier {
        Tier::Workload | Tier::Support if needs_an_operator && dependents::is_to_be_deleted(slot) => 1,
        Tier::Dependent => 1,
        Tier::Workload => 2,
        Tier::Support => 5,
        Tier::Foundation if slot.key.id.is_namespace() => NAMESPACE_RANK,
        Tier::Foundation => 6,
    }
}

pub fn restore_rank(slot: &Slot<'_>) -> u8 {
    if slot.kind.tier < Tier::Workload { 3 } else { 4 }
}
