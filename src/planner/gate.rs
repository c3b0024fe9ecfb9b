//! Decides which steps may go now. This is where nothing goes down until what replaces it is up.

mod pace;
mod survey;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use self::pace::Pace;
pub use self::pace::cuts_over;
use super::{
    admit::Issue,
    course::Courses,
    next::{Flow, Move, NAMESPACE_RANK, Next, Witness},
    reason::{Wait, Why},
    slot::{Board, Goal, Slot},
    step::{Action, Op},
};
use crate::{
    kinds::{self, Stop, Tier},
    object::{Cluster, PlanName},
    world::Seen,
};

/// For each plan with Down steps, the slots that must be up for them.
pub type Witnesses<'a> = BTreeMap<&'a PlanName, BTreeSet<usize>>;

pub fn apply<'a>(board: &Board<'a>, moves: &mut [Move], courses: &mut Courses<'a>) -> Witnesses<'a> {
    hold_back_writes(board, moves);
    let mut pace = Pace::new(board, moves, courses);
    pace.order_starts(moves);
    order_tiers(board, moves);
    arm_webhooks_last(board, moves);

    let mut witnesses = Witnesses::new();
    let mut closed: BTreeMap<&PlanName, Next> = BTreeMap::new();
    for (plan, own) in board.by_plan.iter().filter(|(_, own)| own.iter().any(|index| moves[*index].flow.is_down())) {
        let needed = needed(board, own, moves);
        let obstacle = own_obstacle(board, plan, own, moves).or_else(|| missing_copy(board, own, &needed, moves));
        closed.extend(pace.cut_over(plan, obstacle, moves).map(|next| (*plan, next)));
        witnesses.insert(plan, needed);
    }
    pace.order_downs(moves);
    order_ranks(board, moves);
    // A step that plans share shows only one of their waits.
    for (plan, next) in &closed {
        if let Next::Wait(wait) = next {
            wait.until().into_iter().for_each(|time| courses.wake(plan, time));
        }
    }
    let needed: HashSet<usize> = witnesses.values().flatten().copied().collect();
    // An object that is still being read may turn out to have a Down step.
    let is_unread = |slot: &Slot<'_>| matches!(slot.seen, Seen::Loading);
    let unread: HashSet<&PlanName> = board.slots.iter().filter(|slot| is_unread(slot)).flat_map(Slot::plans).collect();
    let may_be_needed = |slot: &Slot<'_>| {
        let copies = || board.copies(slot).filter(|_| has_replacements(slot));
        slot.plans().any(|plan| unread.contains(plan)) || copies().any(|(_, copy)| is_unread(copy))
    };
    for (index, (slot, planned)) in board.slots.iter().zip(&mut *moves).enumerate() {
        match (planned.flow, slot.plans().find_map(|plan| closed.get(plan))) {
            (Flow::Down { .. }, Some(obstacle)) if is_going(planned) || is_waited_for_in_turn(planned, obstacle) => {
                (planned.next, planned.refused) = (obstacle.clone(), None);
            }
            (Flow::Last, _) if planned.upkeep => {}
            (Flow::Last, _) if may_be_needed(slot) => planned.next = Next::Wait(Wait::Loading),
            (Flow::Last, _) if needed.contains(&index) => planned.next = Next::Wait(Wait::Turn),
            _ => {}
        }
    }
    survey::await_surveys(board, moves);
    witnesses
}

fn is_step(next: &Next) -> bool {
    matches!(next, Next::Store(_) | Next::Do(_))
}

/// Nothing of its own keeps it from changing something.
fn is_going(planned: &Move) -> bool {
    !planned.upkeep
        && (is_step(&planned.next) || matches!(planned.next, Next::Wait(Wait::Turn | Wait::Saving | Wait::Wave)))
}

/// The step waits for a dependent plan, which waits for a source of this one that is gone. So that hold has to show.
fn is_waited_for_in_turn(planned: &Move, obstacle: &Next) -> bool {
    matches!(planned.next, Next::Wait(Wait::Dependent(_)))
        && matches!(obstacle, Next::Hold(hold) if matches!(hold.why, Why::SourceGone(_) | Why::OnlyCopy(_)))
}

/// Nothing is written for a version that is not stored yet, for a plan that is blocked, or to a suspended cluster.
fn hold_back_writes(board: &Board<'_>, moves: &mut [Move]) {
    let (admission, by_plan) = (board.admission, &board.by_plan);
    let unsaved =
        admission.plans.iter().filter(|(_, standing)| !standing.saved).flat_map(|(_, standing)| &standing.record);
    let unsaved: HashSet<_> = unsaved.flat_map(|record| record.claims().map(|(key, _)| key)).collect();
    let has_conflict = |index: &usize| {
        matches!(moves[*index].next, Next::Block(_) | Next::Do(Op::DryRun { .. }))
            && matches!(board.slots[*index].goal, Goal::Run(_))
    };
    let blocked: HashSet<&PlanName> =
        by_plan.iter().filter(|(_, own)| own.iter().any(has_conflict)).map(|(plan, _)| *plan).collect();
    // A cluster that comes back does so one kind at a time, and a conflict may be among the last.
    let unread =
        board.slots.iter().filter(|s| matches!(s.goal, Goal::Run(_)) && s.entry.is_none() && !s.seen.is_known());
    let unread: HashSet<_> = unread.flat_map(|slot| slot.plans().map(|plan| (plan, &slot.key.cluster))).collect();
    for (slot, planned) in board.slots.iter().zip(moves).filter(|(_, planned)| is_step(&planned.next)) {
        let stopped = |plan: &PlanName| blocked.contains(plan) || unread.contains(&(plan, &slot.key.cluster));
        let reaches_member =
            matches!(&planned.next, Next::Do(op) if op.writes_to_member() || matches!(op, Op::DropWork(_)));
        let is_new = matches!(slot.goal, Goal::Run(_)) && planned.flow == (Flow::Up { applied: false });
        planned.next = Next::Wait(match &planned.next {
            Next::Do(Op::Pause(_)) if slot.suspended => continue,
            Next::Do(Op::DryRun { .. }) => continue,
            _ if unsaved.contains(slot.key) => Wait::Saving,
            Next::Store(_) if planned.upkeep => continue,
            _ if slot.suspended && (reaches_member || planned.flow.is_down()) => Wait::Suspended,
            _ if is_new && slot.plans().all(stopped) => Wait::Turn,
            _ => continue,
        });
    }
}

/// For each plan and cluster, the least of a value over the slots that have one.
struct Least<'a, T>(HashMap<(&'a PlanName, &'a Cluster), T>);

impl<'a, T: Ord + Copy> Least<'a, T> {
    fn new(board: &Board<'a>, moves: &[Move], value: impl Fn(&Slot<'a>, &Move) -> Option<T>) -> Self {
        let mut least = HashMap::new();
        for (slot, planned) in board.slots.iter().zip(moves) {
            let Some(value) = value(slot, planned) else { continue };
            for plan in slot.plans() {
                least
                    .entry((plan, &slot.key.cluster))
                    .and_modify(|least: &mut T| *least = value.min(*least))
                    .or_insert(value);
            }
        }
        Self(least)
    }

    fn is_below(&self, plan: &'a PlanName, slot: &Slot<'a>, value: T) -> bool {
        self.0.get(&(plan, &slot.key.cluster)).is_some_and(|least| *least < value)
    }
}

fn order_tiers(board: &Board<'_>, moves: &mut [Move]) {
    let pending = Least::new(board, moves, |slot, planned| {
        // What a workload needs may come, so that its data can be moved. No other workload starts without it.
        if matches!(&planned.next, Next::Hold(hold) if matches!(hold.why, Why::VolumeWrites(_))) {
            return Some(Tier::Support);
        }
        (planned.flow == Flow::Up { applied: false }).then_some(slot.kind.tier)
    });
    for (slot, planned) in board.slots.iter().zip(moves) {
        let starts = match &planned.next {
            Next::Do(Op::PutWork { shape, .. }) => !shape.suspended,
            Next::Do(op) => op.writes_to_member(),
            _ => false,
        };
        // One plan is enough for an object that they share, since another may depend on that plan.
        let mut holders = slot.holders.iter().filter(|holder| holder.claim.is_source() == slot.claim().is_source());
        if starts
            && matches!(planned.flow, Flow::Up { .. })
            && holders.all(|holder| pending.is_below(holder.plan, slot, slot.kind.tier))
        {
            planned.next = Next::Wait(Wait::Turn);
        }
    }
}

/// A fail-closed webhook that is there before the pods behind it would refuse those very pods.
fn arm_webhooks_last(board: &Board<'_>, moves: &mut [Move]) {
    for (index, slot) in board.slots.iter().enumerate() {
        let configuration = match &moves[index].next {
            _ if !slot.key.id.kind.kind.ends_with("WebhookConfiguration") => continue,
            Next::Do(Op::PutWork { manifest, live: None, .. }) => &manifest.object,
            Next::Do(Op::Recreate { baseline, .. }) => baseline,
            _ => continue,
        };
        let services = kinds::backends(&configuration.unpack());
        let has_no_pods_yet = |other: &usize| {
            let workload = &board.slots[*other];
            let is_beside = workload.key.cluster == slot.key.cluster
                && services.iter().any(|service| service.namespace == workload.key.id.namespace);
            is_beside
                && workload.kind.stop == Some(Stop::Replicas)
                && matches!(moves[*other].witness, Witness::Coming | Witness::Sick(_))
                && workload.live().is_none_or(|live| !live.pods.were_admitted())
        };
        if slot.plans().flat_map(|plan| board.of(plan)).any(has_no_pods_yet) {
            moves[index].next = Next::Wait(Wait::Turn);
        }
    }
}

/// A source with no Down step so far: it cannot be read, its entry is not stored, or it still has a Work.
fn is_yet_to_be_retired(slot: &Slot<'_>, planned: &Move) -> bool {
    let is_unread = !slot.seen.is_known() && matches!(planned.next, Next::Wait(_));
    matches!(slot.goal, Goal::Stopped | Goal::Absent)
        && (is_unread || matches!(planned.action, Some((Action::Retire, _))))
}

fn order_ranks(board: &Board<'_>, moves: &mut [Move]) {
    let pending = Least::new(board, moves, |slot, planned| match (planned.flow, &planned.next) {
        // It may be waiting for any other step, through a plan that shares it. But nothing waits for a Namespace.
        (_, Next::Wait(Wait::Dependent(_))) => (!slot.key.id.is_namespace()).then_some(NAMESPACE_RANK - 1),
        // Deleting one object can delete others, so every baseline is stored before the first goes.
        (Flow::Down { .. }, Next::Store(_) | Next::Wait(Wait::Saving)) => Some(0),
        (Flow::Down { rank }, _) => Some(rank),
        _ if is_yet_to_be_retired(slot, planned) => Some(0),
        // A Namespace must outlast whatever a dispatcher may still put in it.
        _ => (matches!(slot.goal, Goal::Leave) && !slot.works.is_empty() && slot.kind.tier > Tier::Foundation)
            .then_some(5),
    });
    for (slot, planned) in board.slots.iter().zip(moves) {
        if let (Flow::Down { rank }, Next::Do(op)) = (planned.flow, &planned.next)
            && op.writes_to_member()
            && slot.plans().any(|plan| pending.is_below(plan, slot, rank))
        {
            planned.next = Next::Wait(Wait::Turn);
        }
    }
}

/// Namespaces and CRDs are on every cluster, and are no one's replacement.
fn has_replacements(slot: &Slot<'_>) -> bool {
    slot.kind.tier != Tier::Foundation
}

/// All that the plan brings up, and every wanted copy of what it takes down, in any plan.
///
/// They are needed for each of the plan's Down steps alike. Otherwise a ConfigMap could go as soon as its own
/// copy was up, from under a workload that must keep running.
fn needed(board: &Board<'_>, own: &[usize], moves: &[Move]) -> BTreeSet<usize> {
    let down = own.iter().filter(|index| moves[**index].flow.is_down()).map(|index| &board.slots[*index]);
    let copies = down.filter(|slot| has_replacements(slot)).flat_map(|slot| board.copies(slot)).map(|(index, _)| index);
    own.iter().copied().chain(copies).filter(|index| !matches!(moves[*index].witness, Witness::None)).collect()
}

/// A plan is taken down whole or not at all: with one step held, half an application would be left.
fn own_obstacle(board: &Board<'_>, plan: &PlanName, own: &[usize], moves: &[Move]) -> Option<Next> {
    let issue = board.admission.plans.get(plan).and_then(|standing| standing.issue.as_ref());
    let stuck = |planned: &Move| match planned.next {
        Next::Hold(_) => planned.flow.is_down(),
        Next::Wait(Wait::Loading | Wait::Wanted(_) | Wait::Git) | Next::Block(_) => true,
        _ => planned.ahead.is_some(),
    };
    let stopped =
        issue.is_some_and(|issue| !matches!(issue, Issue::Invalid(_))) || own.iter().any(|index| stuck(&moves[*index]));
    stopped.then_some(Next::Wait(Wait::Turn))
}

fn missing_copy(board: &Board<'_>, own: &[usize], needed: &BTreeSet<usize>, moves: &[Move]) -> Option<Next> {
    let why = |index: &usize| {
        let wait = match (&moves[*index].witness, &moves[*index].next) {
            (Witness::None | Witness::Up, _) => return None,
            (Witness::Gone(hold), _) => return Some(Next::Hold(hold.clone())),
            (Witness::Sick(wait), _) | (Witness::Coming, Next::Wait(wait)) => wait.clone(),
            (Witness::Coming, Next::Hold(_) | Next::Block(_)) => Wait::Turn,
            (Witness::Coming, _) if moves[*index].refused.is_some() => Wait::Turn,
            (Witness::Coming, _) => Wait::Applying(None),
        };
        let slot = &board.slots[*index];
        let stuck_elsewhere = wait == Wait::Turn && !own.contains(index);
        Some(Next::Wait(if stuck_elsewhere {
            Wait::Wanted(slot.plan().clone())
        } else {
            Wait::Behind(slot.key.clone(), wait.into())
        }))
    };
    let weight = |next: &Next| if let Next::Wait(wait) = next { wait.weight() } else { u8::MAX };
    needed.iter().filter_map(why).max_by_key(weight).or_else(|| blocked_copy(board, own, moves))
}

/// A copy that a blocked plan wants is as missing as one that is unhealthy.
fn blocked_copy(board: &Board<'_>, own: &[usize], moves: &[Move]) -> Option<Next> {
    let down = own.iter().filter(|index| moves[**index].flow.is_down()).map(|index| &board.slots[*index]);
    let plan = down.filter(|slot| has_replacements(slot)).filter_map(|slot| board.awaited.get(&slot.key.id)).min()?;
    Some(Next::Wait(Wait::Wanted((*plan).clone())))
}
