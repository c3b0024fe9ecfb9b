//! Keeps our marks on our objects, since every other step relies on them.
//!
//! Someone may take them off once, as `kubectl replace` does, and they are put back. A webhook may take them off on
//! every write. The record then says [`Marks::Stripped`], the plan is blocked, and a revert goes by UID.

use crate::{
    dispatcher,
    object::{Json, marks},
    planner::{
        decision::{Decision, Next, Readiness},
        objects::{Goal, ObjectState, Objects},
        reason::Block,
        step::{Edit, Op},
    },
    state::{Aim, Baseline, Content, Marks, ObjectRecord},
    world::{Live, Owner},
};

/// The step that has to come before any other, if there is one.
pub fn upkeep(object: &ObjectState<'_>, objects: &Objects<'_>) -> Option<Next> {
    let record = object.record?;
    let live = object.live().filter(|live| !live.terminating && !live.is_stripped())?;
    if object.world.works.holding(object.key).any(|work| work.own.is_none()) {
        return None;
    }
    // The webhook has been mended.
    if record.loses_its_marks() && (live.is_marked() || live.stamp.is_some()) {
        return Some(Next::store(ObjectRecord { marks: Marks::Stay, ..record.clone() }));
    }
    // The dispatcher's write has arrived without its marks.
    if record.aim == Aim::Run && live.could_be_marked() && was_written_from_our_work(object, live) {
        let uid = Some(live.uid.clone());
        return Some(Next::store(ObjectRecord {
            uid,
            content: Content::Ours,
            marks: Marks::Stripped,
            ..record.clone()
        }));
    }
    let edit = missing_mark(object, objects, record, live)?;
    if last_write_was_stripped(object) && !record.loses_its_marks() {
        return Some(Next::store(ObjectRecord { marks: Marks::Stripped, ..record.clone() }));
    }
    Some(Next::Do(Op::Edit(live.clone(), edit)))
}

pub fn is_stamping(step: &Next) -> bool {
    matches!(step, Next::Do(Op::Edit(_, Edit::Stamp(_))))
}

/// The edit that puts back a label or a stamp which someone has taken off.
fn missing_mark(object: &ObjectState<'_>, objects: &Objects<'_>, record: &ObjectRecord, live: &Live) -> Option<Edit> {
    if !record.is_about(&live.uid) || live.owner != Owner::Nobody {
        return None;
    }
    if record.has_our_content() && record.aim != Aim::Leave {
        return Some(Edit::Mark { work: objects.work_name(object) });
    }
    let Baseline::Fields(stamp) = &record.baseline else { return None };
    let lacks_its_stamp = record.has_reached(Aim::Stopped) && live.pods.is_stopped() && live.stamp.is_none();
    lacks_its_stamp.then(|| Edit::Stamp(Some((**stamp).clone())))
}

fn last_write_was_stripped(object: &ObjectState<'_>) -> bool {
    object.failure().is_some_and(|failure| failure.stripped)
}

/// Going by what is left of its marks, or else by its content.
fn was_written_from_our_work(object: &ObjectState<'_>, live: &Live) -> bool {
    let Some((work, own)) = object.work() else { return false };
    let content = live.object.unpack();
    let names_the_work = content.annotation(marks::WORK_NAME) == Some(&work.name)
        && content.annotation(marks::GENERATION) == Some("1")
        && content.annotation(marks::MANAGED_LABELS).is_some_and(|keys| keys.contains(marks::INSTALLATION));
    names_the_work
        || (live.applied.is_some() && live.applied == own.digest)
        || own.status.applied == Some(dispatcher::applied(own, live))
}

/// A target or a stopped source that is known by its UID alone does nothing but try to get its marks back.
pub fn while_stripped(object: &ObjectState<'_>, objects: &Objects<'_>, decision: Decision) -> Decision {
    let Some(live) = object.live().filter(|live| live.is_stripped()) else { return decision };
    let edit = match (object.goal, &live.stamp) {
        (Goal::Run(_), _) if live.is_marked() => Edit::Mark { work: objects.work_name(object) },
        (Goal::Stopped, Some(stamp)) => Edit::Stamp(Some((**stamp).clone())),
        _ => return decision,
    };
    let op = Op::Edit(live.clone(), edit);
    let stopped =
        Decision { readiness: Readiness::Coming, begins: None, intent: None, rechecks: Vec::new(), ..decision };
    if !last_write_was_stripped(object) {
        return Decision { next: Next::Do(op), ..stopped }.into_upkeep();
    }
    // It goes on trying, to find out when the webhook has been mended.
    let probe = if object.suspended { None } else { Some(op) };
    Decision { next: Next::Block(Block::Stripped(object.key.clone())), probe, ..stopped }
}
