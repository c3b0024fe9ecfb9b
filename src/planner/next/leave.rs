//! An object that no plan claims any more: let go of its Work, put it as its baseline and policy say, and forget it.

use std::sync::Arc;

use super::{
    Flow, Move, Next, Witness, dependents, first_entry, health, let_go, neighbours, schedule,
    source::{is_the_home, rank, restore_rank},
    stateful_set, store, unusual_work_name,
};
use crate::{
    git,
    kinds::{Stop, neighbour::STATEFUL_SET},
    plan::{Exit, Origin},
    planner::{
        reason::{Hold, Wait, Why},
        slot::{self, Board, Goal, Slot},
        step::{Action, Edit, Effect, Op},
    },
    state::{Aim, Baseline, ObjectRecord, Removal},
    work,
    world::{Live, Purpose, Seen},
};

pub fn leave(slot: &Slot<'_>, board: &Board<'_>) -> Move {
    let mut planned = descend(slot, board);
    // Giving up on a source is not yet consent to lose the targets too. Its entry may go first, so no UID is bound.
    if slot.abandoned && slot.is_home() && slot.exit() != Exit::Finalize {
        let hold = Hold::on_object(Why::SourceGone(slot.key.clone()), slot.key, None);
        planned.witness = board.unless_approved(hold).map_or(Witness::None, Witness::Gone);
    }
    planned
}

fn descend(slot: &Slot<'_>, board: &Board<'_>) -> Move {
    // It may have been out of reach for as long as it was a source.
    let comes_back = slot.is_source() && slot.exit() != Exit::Finalize;
    if let Some(entry) = slot.entry.filter(|entry| comes_back && entry.aim == Aim::Run && !entry.is_home())
        && is_the_home(slot, board, entry)
    {
        return Move {
            witness: Witness::Coming,
            ..Next::Store(Some(ObjectRecord { side: true.into(), ..entry.clone() })).into()
        };
    }
    let ours = slot.live().filter(|live| live.is_ours_to_let_go());
    let stored = match (slot.entry, ours) {
        (Some(entry), _) => entry.clone(),
        (None, Some(live)) => first_entry(slot, live, Aim::Leave),
        (None, None) if slot.works.is_empty() => return without_an_entry(slot, board),
        (None, None) => ObjectRecord::new(Baseline::Lost, Aim::Leave, slot.api_version()),
    };
    let untouched = stored.baseline == Baseline::Intact && slot.works.is_empty() && ours.is_none();
    let gone_for_good = slot.abandoned && matches!(slot.seen, Seen::Unknown(_));
    if untouched || gone_for_good {
        let forget = schedule::before_forgetting(slot, board).unwrap_or(Next::Store(None));
        let next = slot.work().map_or(forget, |work| let_go(slot, work));
        return Move { next, flow: Flow::Last, witness: witness(slot, board), ..Move::default() };
    }
    if let Some(wait) = Wait::to_know(slot.seen) {
        let goes_down = !stored.is_home() && slot.exit() == Exit::Revert;
        let flow = if goes_down { Flow::Down { rank: rank(slot) } } else { Flow::Aside };
        return Move { next: Next::Wait(wait), flow, witness: witness(slot, board), ..Move::default() };
    }

    let mut entry = stored.aiming_at(Aim::Leave);
    if !slot.works.is_empty() {
        entry.work_name = unusual_work_name(slot, board);
    }
    let mut planned = match slot.live() {
        Some(live) => present(slot, board, &mut entry, live),
        None => absent(slot, board, &mut entry),
    };
    let settled = matches!(planned.next, Next::Done);
    if matches!(planned.witness, Witness::None) {
        planned.witness = if settled {
            witness(slot, board)
        } else if is_witness(slot) {
            Witness::Coming
        } else {
            Witness::None
        };
    }
    if planned.flow.is_down() {
        planned.next = removal_hold(slot, board, &entry).map_or(planned.next, Next::Hold);
    } else if let Some(hold) = maybe_moved(slot, board) {
        planned.next = Next::Hold(hold);
    }
    // What is not known yet may turn out to be a hold.
    match &planned.next {
        Next::Hold(_) => return planned,
        Next::Wait(wait) if wait.is_loading() => return planned,
        Next::Wait(Wait::Unreachable(_)) if planned.flow.is_down() => return planned,
        _ => {}
    }
    if let Some(next) = store(slot, &entry).or_else(|| slot.work().map(|work| let_go(slot, work))) {
        planned.next = next;
        planned.checks.clear();
    } else if settled {
        (planned.next, planned.flow) = match &planned.witness {
            Witness::Sick(wait) => (Next::Wait(wait.clone()), Flow::Aside),
            _ if slot.world.confirmed.contains(slot.key) => {
                (Next::Store(None), if entry.is_home() || slot.is_source() { Flow::Last } else { Flow::Aside })
            }
            _ => {
                let work = entry.work_name.unwrap_or_else(|| work::karmada_name(&slot.key.id));
                (Next::Do(Op::Confirm { work }), Flow::Aside)
            }
        };
    }
    planned
}

/// It was never changed, unless its entry was on a page that has been given up. Then only a look at it can tell.
fn without_an_entry(slot: &Slot<'_>, board: &Board<'_>) -> Move {
    let may_be_ours = !slot.abandoned && slot.plans().any(|plan| board.record(plan).lost_object_records);
    let next = Wait::to_know(slot.seen).filter(|_| may_be_ours).map_or(Next::Done, Next::Wait);
    Move { next, witness: witness(slot, board), ..Move::default() }
}

/// Whether it is to be left as it is, and not as it was.
fn is_released(slot: &Slot<'_>, board: &Board<'_>, entry: &ObjectRecord) -> bool {
    let by_policy = match slot.exit() {
        Exit::Revert => false,
        Exit::Preserve => !(entry.is_home() && slot.is_source()),
        Exit::Finalize => true,
    };
    let adopted = slot.claim().origin == Origin::Copied && slot.live().is_some_and(|live| !live.owners.is_empty());
    by_policy || adopted || entry.baseline == Baseline::Lost || is_given_up(slot, board)
}

pub fn is_given_up(slot: &Slot<'_>, board: &Board<'_>) -> bool {
    [Why::Refused, Why::Stuck].into_iter().any(|why| board.hold(slot, why(slot.key.clone(), String::new())).is_none())
}

fn write(action: Action, flow: Flow, op: Op) -> Move {
    Move { next: Next::Do(op.clone()), flow, action: Some((action, Effect::Write(op))), ..Move::default() }
}

/// Restoring a source brings it up. Restoring a target takes down what the plan ran there.
fn restore(slot: &Slot<'_>, board: &Board<'_>, entry: &ObjectRecord, op: Op) -> Move {
    let flow = if entry.is_home() { Flow::Up { applied: false } } else { Flow::Down { rank: restore_rank(slot) } };
    Move { refused: refusal(slot, board), ..write(Action::Restore, flow, op) }
}

pub fn refusal(slot: &Slot<'_>, board: &Board<'_>) -> Option<Hold> {
    let failure = slot.world.failures.get(slot.key).filter(|failure| failure.refused)?;
    board.hold(slot, Why::Refused(slot.key.clone(), failure.message.clone()))
}

fn absent(slot: &Slot<'_>, board: &Board<'_>, entry: &mut ObjectRecord) -> Move {
    let comes_back = slot.exit() == Exit::Revert || (slot.exit() == Exit::Preserve && slot.is_source());
    let recreation = neighbours::recreate(entry, entry.is_home() && slot.kind.stop == Some(Stop::Schedule));
    if is_given_up(slot, board) {
        return Move::default();
    }
    let Some((prepared, op)) = recreation.filter(|_| comes_back) else {
        let Some(wait) = dependents::pods_left(slot, entry) else { return Move::default() };
        return Move { flow: Flow::Down { rank: rank(slot) }, ..Next::Wait(wait).into() };
    };
    *entry = prepared;
    restore(slot, board, entry, op)
}

fn present(slot: &Slot<'_>, board: &Board<'_>, entry: &mut ObjectRecord, live: &Arc<Live>) -> Move {
    let edit = |edit: Edit| Op::Edit(live.clone(), edit);
    let ours = live.is_marked() || live.stamp.is_some();
    let released = is_released(slot, board, entry);
    if live.terminating {
        let matters = !released && (ours || matches!(entry.baseline, Baseline::Whole { .. }));
        let flow = if entry.is_home() { Flow::behind_a_deletion(live) } else { Flow::Down { rank: rank(slot) } };
        return if matters { Move { flow, ..Next::Wait(Wait::to_go(live)).into() } } else { Move::default() };
    }
    let wake = |stamp| Move { refused: refusal(slot, board), ..neighbours::wake(slot, board, live, stamp) };
    let replaced = || board.hold(slot, Why::Replaced(slot.key.clone())).map(|hold| Move::from(Next::Hold(hold)));
    let foreign = slot::foreign_owner(slot.world, slot.key).is_some();
    match (&entry.baseline, &live.stamp) {
        // Another manager has taken it, and would undo whatever we did. Only our baseline is at stake.
        (Baseline::Whole { .. }, _) if foreign && !released && !ours => replaced().unwrap_or_default(),
        (_, Some(stamp)) if (released || foreign) && slot.exit() != Exit::Finalize && !is_given_up(slot, board) => {
            wake(stamp)
        }
        _ if released || foreign => {
            if ours {
                write(Action::Release, Flow::Aside, edit(Edit::Release))
            } else {
                Move::default()
            }
        }

        (Baseline::Absent, _) if ours => remove(slot, board, entry, live),

        (Baseline::Whole { uid, digest, object }, _)
            if live.is_marked() || entry.uid.as_ref().is_some_and(|uid| *uid != live.uid && !ours) =>
        {
            let stopped = entry.is_home() && slot.kind.stop == Some(Stop::Schedule) && live.pods.is_stopped();
            let mut planned = restore(slot, board, entry, edit(Edit::Restore { baseline: object.clone(), stopped }));
            if *uid != live.uid || !live.is_marked() {
                if let Some(held) = replaced() {
                    planned.next = held.next;
                } else if !live.is_marked() {
                    // Marks are how a restore that is due is told from one that is done.
                    planned.next = Next::Do(edit(Edit::Mark { work: board.work_name(slot) }));
                } else {
                    entry.baseline = Baseline::Whole { uid: live.uid.clone(), digest: *digest, object: object.clone() };
                }
            }
            if live.is_marked() {
                entry.uid = Some(live.uid.clone());
            }
            planned
        }
        (_, Some(stamp)) => wake(stamp),
        (Baseline::Fields(stamp), None)
            if entry.was_running() && live.pods.is_stopped() && entry.uid.as_ref() != Some(&live.uid) =>
        {
            let planned = wake(stamp);
            replaced().map_or(planned.clone(), |held| Move { next: held.next, ..planned })
        }
        _ if live.is_marked() => write(Action::Release, Flow::Aside, edit(Edit::Release)),
        (Baseline::Whole { .. }, None) if entry.has_our_content() && slot.key.id.kind == STATEFUL_SET.kind() => {
            see_it_roll_back(slot, live)
        }
        _ => Move::default(),
    }
}

/// A StatefulSet that has been restored in place may still have a broken pod of ours.
fn see_it_roll_back(slot: &Slot<'_>, live: &Live) -> Move {
    let mut planned = Move::default();
    planned.next = if live.pods.is_observed() {
        stateful_set::unstick(slot, live, &mut planned).unwrap_or_default()
    } else {
        Next::Wait(Wait::Controller)
    };
    planned
}

/// It was created by us.
fn remove(slot: &Slot<'_>, board: &Board<'_>, entry: &mut ObjectRecord, live: &Arc<Live>) -> Move {
    let flow = Flow::Down { rank: rank(slot) };
    if slot.is_guarded() {
        return match slot.key.id.is_namespace() {
            true => write(Action::Delete, flow, Op::Sweep(live.clone())),
            false => write(Action::Retain, flow, Op::Edit(live.clone(), Edit::Retain)),
        };
    }
    dependents::take_stock(entry, slot, live, Purpose::Remove);
    let mut planned = write(Action::Delete, flow, Op::Delete(live.clone()));
    match neighbours::owns_volumes(slot, live) {
        Err(wait) => planned.next = Next::Wait(wait),
        Ok(true) => {
            planned.next =
                board.hold(slot, Why::DeletesVolumes(slot.key.clone(), None)).map_or(planned.next, Next::Hold)
        }
        Ok(false) => {}
    }
    planned
}

/// The holds on a Down step that come from how its claim went.
fn removal_hold(slot: &Slot<'_>, board: &Board<'_>, entry: &ObjectRecord) -> Option<Hold> {
    let key = || slot.key.clone();
    let en_masse = slot.plans().any(|plan| board.record(plan).removal == Some(Removal::EnMasse));
    let shrinks = |live: &Arc<Live>| match &entry.baseline {
        Baseline::Whole { object, .. } if slot.kind.stop == Some(Stop::Replicas) && live.is_marked() => {
            let baseline = crate::plan::Manifest::from(object.clone());
            (baseline.sheds_volumes && baseline.replicas < live.pods.replicas).then_some(baseline.replicas.or(Some(1)))
        }
        _ => None,
    };
    let reasons = [
        en_masse.then(|| Why::EnMasse(key())),
        leaves_no_copy(slot, board, entry).then(|| Why::OnlyCopy(key())),
        gives_way_to_nothing(slot, board, entry).then(|| Why::NothingReplaces(key())),
        slot.live().and_then(shrinks).map(|left| Why::DeletesVolumes(key(), left)),
    ];
    maybe_moved(slot, board).or_else(|| reasons.into_iter().flatten().find_map(|why| board.hold(slot, why)))
}

/// A target that is dropped for others which run nothing, with no source to come back.
fn gives_way_to_nothing(slot: &Slot<'_>, board: &Board<'_>, entry: &ObjectRecord) -> bool {
    let copies = || board.copies(slot).map(|(_, copy)| copy);
    entry.baseline == Baseline::Absent
        && copies().any(|copy| matches!(copy.goal, Goal::Run(_)))
        && !copies().any(|copy| copy.is_home() && matches!(copy.goal, Goal::Leave | Goal::Intact))
        && slot.live().is_some_and(|live| neighbours::is_unreplaced(slot, board, live))
}

/// A source that we put there goes with the plan, as its targets do.
fn leaves_no_copy(slot: &Slot<'_>, board: &Board<'_>, entry: &ObjectRecord) -> bool {
    let stays = |copy: &Slot<'_>| !matches!(copy.goal, Goal::Leave) || copy.is_home() || copy.exit() != Exit::Revert;
    slot.is_source()
        && slot.kind.pod.is_some()
        && entry.baseline == Baseline::Absent
        && !board.copies(slot).any(|(_, copy)| stays(copy))
}

/// An object that was moved to a plan which does not parse looks just like one that was removed.
fn maybe_moved(slot: &Slot<'_>, board: &Board<'_>) -> Option<Hold> {
    let catalog = &slot.world.head.as_ref().filter(|_| slot.claim().origin == Origin::Declared)?.catalog;
    let named = board.invalid.iter().find(|(name, standing)| {
        let had_it = standing.record.as_ref().is_some_and(|record| record.claims().any(|(key, _)| key == slot.key));
        let invalid = catalog.plans.get(*name).and_then(|plan| plan.version.as_ref().err());
        invalid.is_some_and(|invalid| invalid.may_declare(&slot.key.id)) && !had_it
    });
    // A plan that was removed may have left its own manifests beside a file that has been broken all along.
    let record = board.record(slot.plan());
    let nameless = catalog.nameless.iter().find(|(file, invalid)| {
        invalid.may_declare(&slot.key.id)
            && !(record.removal.is_some() && git::is_under(&record.file, git::parent(file)))
    });
    let other = named.map(|(name, _)| name.to_string()).or(nameless.map(|(file, _)| format!("in {file}")))?;
    board.hold(slot, Why::MaybeMoved(slot.key.clone(), other))
}

fn is_witness(slot: &Slot<'_>) -> bool {
    slot.is_home() && slot.exit() != Exit::Finalize && !slot.abandoned
}

/// Whether a source that needs no more from us is up.
fn witness(slot: &Slot<'_>, board: &Board<'_>) -> Witness {
    let deleted = slot.entry.filter(|_| matches!(slot.seen, Seen::Absent) && slot.exit() != Exit::Finalize);
    if deleted.is_some_and(|entry| leaves_no_copy(slot, board, entry)) {
        return board.hold(slot, Why::OnlyCopy(slot.key.clone())).map_or(Witness::None, Witness::Gone);
    }
    if !is_witness(slot) {
        return Witness::None;
    }
    if let Some(wait) = Wait::to_know(slot.seen) {
        return Witness::Sick(wait);
    }
    // A Job is meant to end, and may delete itself.
    let job = slot.kind.stop == Some(Stop::Suspend);
    let gone = || board.hold(slot, Why::SourceGone(slot.key.clone())).map_or(Witness::None, Witness::Gone);
    match slot.live() {
        None if slot.entry.is_none() || job => Witness::None,
        None => gone(),
        Some(live) if live.pods.is_finished() => Witness::None,
        Some(live) if live.terminating && is_given_up(slot, board) => gone(),
        Some(live) if live.terminating => Witness::Sick(Wait::to_go(live)),
        Some(live) if live.pods.is_stopped() && slot.entry.is_some_and(|entry| entry.was_running()) => gone(),
        Some(live) if job && live.pods.is_stopped() => Witness::None,
        Some(live) => health::sickness(slot, board, live).map_or(Witness::Up, Witness::Sick),
    }
}
