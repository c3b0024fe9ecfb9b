//! What goes with a step that stops or deletes an object: what it owns, what it serves, its finalizers and its pods.

use std::collections::BTreeSet;

use super::{Move, Next, in_use, neighbours};
use crate::{
    kinds::{self, Kind},
    object::{Json, Key, ObjectId, Packed, Uid, marks},
    plan::Exit,
    planner::{
        reason::{Wait, Why},
        slot::{Board, Goal, Slot},
        step::{Action, Edit, Effect, Op},
    },
    state::{Aim, Baseline, ObjectRecord, Owned},
    words::some,
    world::{Dependent, Live, Purpose, Seen, Survey},
};

/// How many objects a message names.
const NAMED: usize = 20;

/// What the object's member has to be surveyed for, if anything.
pub fn purpose(planned: &Move) -> Option<Purpose> {
    match planned.action.as_ref()? {
        (Action::Retire, Effect::Write(Op::Edit(live, Edit::Borrow(_)))) if !live.pods.is_stopped() => {
            Some(Purpose::Stop)
        }
        (Action::Retire, Effect::Write(Op::Delete(_))) => Some(Purpose::Retire),
        (Action::Delete, Effect::Write(Op::Delete(_))) => Some(Purpose::Remove),
        _ => None,
    }
}

pub fn survey<'a>(slot: &Slot<'a>, purpose: Purpose) -> Option<&'a Survey> {
    let live = slot.live()?;
    slot.world.surveys.get(slot.key).filter(|survey| survey.of.0 == live.uid && survey.of.1 == purpose)
}

pub fn is_unsurveyed(slot: &Slot<'_>, planned: &Move) -> bool {
    purpose(planned).is_some_and(|purpose| survey(slot, purpose).is_none())
}

pub fn is_to_be_deleted(slot: &Slot<'_>) -> bool {
    match slot.goal {
        Goal::Absent => true,
        Goal::Leave => {
            let created = slot.entry.is_some_and(|entry| entry.baseline == Baseline::Absent);
            created && slot.exit() == Exit::Revert && !slot.is_guarded()
        }
        _ => false,
    }
}

/// Adds to `entry` what has to be known once the object is down: whose pods to wait for, and what to bring back.
pub fn take_stock(entry: &mut ObjectRecord, slot: &Slot<'_>, live: &Live, purpose: Purpose) {
    if slot.kind.pod.is_some() && live.pod().is_none() {
        entry.pod_owners.insert(live.uid.clone());
    }
    for dependent in survey(slot, purpose).iter().flat_map(|survey| &survey.dependents) {
        let kind = Kind::of(&dependent.id.kind);
        if kind.pod.is_some() && !dependent.may_survive {
            let is_a_pod = dependent.id.kind.is("", "Pod");
            entry.pod_owners.insert(if is_a_pod { dependent.owner.clone() } else { dependent.uid.clone() });
        }
        // No baseline can hold a volume's data. Letting those go takes an approval.
        let Some(object) = dependent.object.as_ref().filter(|_| !kind.guarded) else { continue };
        // Even if a plan deletes it too, since that plan may be behind this one, or may change its mind.
        let runs_for_a_plan = object.unpack().label(marks::INSTALLATION).is_some();
        add(entry, if runs_for_a_plan { Owned::link(object, &dependent.uid) } else { in_full(object, &dependent.uid) });
    }
    if purpose != Purpose::Retire {
        return;
    }
    // No survey finds what a plan has deleted already, and that may come back while this object is still away.
    slot.world.ledger.links_to(slot.key).for_each(|link| entry.add_link(link.clone()));
    // It may be owned itself, and its owners may have new UIDs by the time that it comes back.
    if !live.owners.is_empty() {
        add(entry, Owned::link(&live.object, &live.uid));
    }
}

fn add(entry: &mut ObjectRecord, owned: Owned) {
    let id = owned.id();
    match entry.owned.iter_mut().find(|earlier| earlier.id() == id) {
        Some(earlier) => *earlier = with_owners_of(earlier, owned),
        None => entry.owned.push(owned),
    }
}

/// An object that goes again before it has been linked to all of its owners still belongs to them.
fn with_owners_of(earlier: &Owned, owned: Owned) -> Owned {
    const OWNERS: &str = "/metadata/ownerReferences";
    let (earlier, mut object) = (earlier.object.unpack(), owned.object.unpack());
    let mut owners = object.items(OWNERS).to_vec();
    for owner in earlier.items(OWNERS) {
        if !owners.iter().any(|other| other["kind"] == owner["kind"] && other["name"] == owner["name"]) {
            owners.push(owner.clone());
        }
    }
    object.set(OWNERS, owners);
    Owned { object: Packed::new(object), ..owned }
}

/// Without what changes by itself, so that a second survey does not make the entry differ.
fn in_full(object: &Packed, uid: &Uid) -> Owned {
    let has_run = kinds::has_run(&object.unpack());
    let mut object = kinds::without_server_fields(object.unpack());
    object.set("/metadata/uid", uid.as_str());
    Owned { object: Packed::new(object), link_only: false, has_run }
}

/// None once the pods that `entry` waits for are gone. A pod that is still ending can still write.
pub fn pods_left(slot: &Slot<'_>, entry: &ObjectRecord) -> Option<Wait> {
    if entry.pod_owners.is_empty() {
        return None;
    }
    let pods = match neighbours::pods_beside(slot) {
        Ok(pods) => pods,
        Err(wait) => return Some(wait),
    };
    let mut left = pods.iter().filter_map(|(_, live)| live.pod()).filter(|pod| !pod.ended);
    let left = left.find(|pod| pod.is_of(&slot.key.id, &entry.pod_owners));
    left.map(|pod| Wait::PodLeft(pod.name.clone()))
}

/// Holds the step if something would be lost or broken by it, and notes for the diff what goes with it.
pub fn consider(slot: &Slot<'_>, board: &Board<'_>, planned: &mut Move) {
    let Some((purpose, live)) = purpose(planned).zip(slot.live()) else { return };
    let mut reasons = Vec::new();
    if let Some(survey) = survey(slot, purpose) {
        reasons.extend(losses(slot, board, survey));
        reasons.extend(api_outage(slot, board, survey));
        planned.goes_with = unplanned(slot, board, survey).map(|dependent| dependent.id.clone()).collect();
    }
    if purpose != Purpose::Stop {
        reasons.extend(no_operator(slot, board, live));
        match in_use::judge(slot, board, &planned.goes_with) {
            in_use::Verdict::Unused => {}
            in_use::Verdict::Wait(wait) if wait.is_loading() || matches!(planned.next, Next::Do(Op::Delete(_))) => {
                if planned.flow.is_down() && !matches!(planned.next, Next::Hold(_)) {
                    planned.next = Next::Wait(wait);
                }
            }
            in_use::Verdict::Wait(_) => {}
            in_use::Verdict::Hold(why) => reasons.push(why),
            in_use::Verdict::Keep(pod) => {
                let remark = format!("{} is kept while the pod {pod} names it", slot.key);
                *planned = Move { lingers: true, remark: Some(remark), ..Move::default() };
                return;
            }
        }
    }
    for hold in reasons.into_iter().filter_map(|why| board.hold(slot, why)) {
        if planned.flow.is_down() && matches!(planned.next, Next::Store(_) | Next::Do(_)) {
            planned.next = Next::Hold(hold);
        } else if !matches!(&planned.next, Next::Hold(other) if other.token == hold.token) {
            planned.ahead.get_or_insert(hold);
        }
    }
}

/// Whether a plan deletes the object `id` beside `slot`, or has done so since the survey that found it.
fn goes_anyway(id: &ObjectId, slot: &Slot<'_>, board: &Board<'_>) -> bool {
    let other = board.slot(&id.on(&slot.key.cluster));
    other.is_some_and(|other| is_to_be_deleted(other) || matches!(other.seen, Seen::Absent))
}

/// What the garbage collector would take that no plan deletes, and that no controller derives.
fn unplanned<'a>(slot: &Slot<'_>, board: &Board<'_>, survey: &'a Survey) -> impl Iterator<Item = &'a Dependent> {
    survey.dependents.iter().filter(move |dependent| !dependent.derived && !goes_anyway(&dependent.id, slot, board))
}

fn losses(slot: &Slot<'_>, board: &Board<'_>, survey: &Survey) -> Vec<Why> {
    let key = || slot.key.clone();
    let (data, others): (Vec<&Dependent>, Vec<_>) =
        unplanned(slot, board, survey).partition(|dependent| Kind::of(&dependent.id.kind).guarded);
    let mut reasons = Vec::new();
    if !data.is_empty() {
        reasons.push(Why::DeletesVolumes(key(), None));
    }
    // On a source they are stored. On a target nothing comes back, so only what a controller made for it may go.
    let lost: Vec<_> = others.iter().filter(|other| other.older || !other.controlled).map(|other| &other.id).collect();
    match survey.of.1 {
        Purpose::Remove if !lost.is_empty() => reasons.push(Why::DeletesOwned(key(), some(lost, NAMED))),
        Purpose::Retire if !survey.unlisted.is_empty() => {
            reasons.push(Why::MayDeleteOwned(key(), some(&survey.unlisted, 5)))
        }
        _ => {}
    }
    reasons
}

/// A webhook that a plan deletes is no obstacle, since it goes before the workload and comes back after it.
fn api_outage(slot: &Slot<'_>, board: &Board<'_>, survey: &Survey) -> Option<Why> {
    let callers: BTreeSet<_> = survey.serves.iter().filter(|id| !goes_anyway(id, slot, board)).collect();
    (!callers.is_empty()).then(|| Why::ServesTheApi(slot.key.clone(), some(callers, NAMED)))
}

/// Whether a workload that any plan retires may be its operator.
pub fn may_need_any_workload(slot: &Slot<'_>) -> bool {
    let has_finalizers = slot.live().is_some_and(|live| live.operator_finalizers().next().is_some());
    has_finalizers && slot.kind.is_custom() && matches!(slot.goal, Goal::Absent)
}

/// Nothing says which workload takes a finalizer off. So any that Homeward has stopped there may be the one: in the
/// same plan, or for a source's custom resource in any plan.
fn no_operator(slot: &Slot<'_>, board: &Board<'_>, live: &Live) -> Option<Why> {
    live.operator_finalizers().next()?;
    let was_retired = |key: &Key, entry: &ObjectRecord| {
        let beside = key.cluster == slot.key.cluster && key != slot.key;
        let is_a_server = Kind::of(&key.id.kind).stop.is_some() && &*key.id.kind.group != "batch";
        beside && is_a_server && entry.was_running() && matches!(entry.aim, Aim::Stop | Aim::Delete)
    };
    let mut own = slot.plans().flat_map(|plan| board.of(plan)).map(|index| &board.slots[*index]);
    let in_the_plan = own.find(|other| {
        other.entry.is_some_and(|entry| was_retired(other.key, entry))
            && other.live().is_none_or(|live| live.pods.is_stopped())
    });
    let elsewhere = || {
        let entries =
            slot.world.ledger.object_records().filter(|(key, entry)| entry.is_reached() && was_retired(key, entry));
        entries.map(|(key, _)| key).min()
    };
    let stopped = match in_the_plan {
        Some(other) => other.key,
        None if may_need_any_workload(slot) => elsewhere()?,
        None => return None,
    };
    let finalizers = some(live.operator_finalizers(), NAMED);
    Some(Why::Finalizers { key: slot.key.clone(), finalizers, stopped: stopped.id.clone() })
}

/// The UIDs of all that goes, or has gone, with the object.
pub fn doomed<'a>(slot: &Slot<'a>) -> impl Iterator<Item = &'a Uid> + use<'a> {
    let surveyed = slot.world.surveys.get(slot.key).filter(|_| is_to_be_deleted(slot));
    let dependents = surveyed.into_iter().flat_map(|survey| &survey.dependents).map(|dependent| &dependent.uid);
    let going_down = slot.entry.filter(|_| is_to_be_deleted(slot) || matches!(slot.goal, Goal::Stopped));
    dependents.chain(going_down.into_iter().flat_map(|entry| &entry.pod_owners))
}
