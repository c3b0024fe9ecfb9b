//! Keeps our marks on our objects, since every other step relies on them.
//!
//! Someone may take them off once, as `kubectl replace` does, and they are put back. A webhook may take them off on
//! every write. The entry then says [`ObjectRecord::stripped`], the plan is blocked, and a revert goes by UID.

use std::sync::Arc;

use super::{Move, Next, Witness};
use crate::{
    dispatcher,
    object::{Json, marks},
    planner::{
        reason::Block,
        slot::{Board, Goal, Slot},
        step::{Edit, Op},
    },
    state::{Aim, Baseline, ObjectRecord},
    world::{Live, Owner},
};

/// The step that has to come before any other, if there is one.
pub fn upkeep(slot: &Slot<'_>, board: &Board<'_>) -> Option<Next> {
    let (entry, live) = slot.entry.zip(slot.live()).filter(|(_, live)| !live.terminating && !live.is_stripped())?;
    if slot.world.works.holding(slot.key).any(|work| work.own.is_none()) {
        return None;
    }
    let store = |entry: ObjectRecord| Some(Next::Store(Some(entry)));
    let known = entry.uid.as_ref() == Some(&live.uid);
    if entry.loses_its_marks() && (live.is_marked() || live.stamp.is_some()) {
        return store(ObjectRecord { marks: false.into(), ..entry.clone() });
    }
    if entry.aim == Aim::Run && live.could_be_marked() && has_our_content(slot, live) {
        return store(ObjectRecord {
            uid: Some(live.uid.clone()),
            content: true.into(),
            marks: true.into(),
            ..entry.clone()
        });
    }
    let edit = match &entry.baseline {
        _ if !known || live.owner != Owner::Nobody => return None,
        _ if entry.has_our_content() && entry.aim != Aim::Leave => Edit::Mark { work: board.work_name(slot) },
        Baseline::Fields(stamp) if entry.has_reached(Aim::Stop) && live.pods.is_stopped() && live.stamp.is_none() => {
            Edit::Stamp(Some(stamp.clone()))
        }
        _ => return None,
    };
    if do_not_stay(slot) && !entry.loses_its_marks() {
        return store(ObjectRecord { marks: true.into(), ..entry.clone() });
    }
    Some(Next::Do(Op::Edit(live.clone(), edit)))
}

fn do_not_stay(slot: &Slot<'_>) -> bool {
    slot.world.failures.get(slot.key).is_some_and(|failure| failure.stripped)
}

/// Whether a dispatcher wrote it from our Work, going by what is left of its marks or else by its content.
fn has_our_content(slot: &Slot<'_>, live: &Live) -> bool {
    slot.work().is_some_and(|(work, own)| {
        let object = live.object.unpack();
        let names_the_work = object.annotation(marks::WORK_NAME) == Some(&work.name)
            && object.annotation(marks::GENERATION) == Some("1")
            && object.annotation(marks::MANAGED_LABELS).is_some_and(|keys| keys.contains(marks::INSTALLATION));
        names_the_work
            || (live.applied.is_some() && live.applied == own.digest)
            || own.status.applied == Some(dispatcher::applied(own, live))
    })
}

/// Stands in for the next step of a target or a stopped source that is known by its UID alone.
pub fn while_stripped(slot: &Slot<'_>, board: &Board<'_>, live: &Arc<Live>, planned: &mut Move) {
    let edit = match (slot.goal, &live.stamp) {
        (Goal::Run(_), _) if live.is_marked() => Edit::Mark { work: board.work_name(slot) },
        (Goal::Stopped, Some(stamp)) => Edit::Stamp(Some(stamp.clone())),
        _ => return,
    };
    let op = Op::Edit(live.clone(), edit);
    (planned.witness, planned.start, planned.action) = (Witness::Coming, None, None);
    planned.checks.clear();
    if do_not_stay(slot) {
        // It goes on trying, to find out when the webhook has been mended.
        planned.probe = Some(op).filter(|_| !slot.suspended);
        planned.next = Next::Block(Block::Stripped(slot.key.clone()));
    } else {
        (planned.next, planned.upkeep) = (Next::Do(op), true);
    }
}
