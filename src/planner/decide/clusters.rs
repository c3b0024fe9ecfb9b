//! An object on a cluster whose name is in doubt: it has two names, or its name has come to lead elsewhere.

use super::{record::drop_work, upkeep};
use crate::planner::{
    admit,
    decision::{Decision, Direction, Next, Readiness},
    objects::{ObjectState, Objects},
    reason::{Hold, Wait},
    step::Op,
};

/// For an object that is claimed under two names for one cluster. Admission cannot know that while one name is down,
/// or if the names are in different plans. The object is left alone, unless both names let go of it.
pub fn under_two_names(object: &ObjectState<'_>, objects: &Objects<'_>) -> Option<Decision> {
    if !objects.has_aliases || object.key.id.is_namespace() {
        return None;
    }
    let (twin, block) = objects
        .copies(object)
        .find_map(|copy| Some((copy, admit::same_cluster(object.world, [&object.key.cluster, &copy.key.cluster])?)))?;
    if !object.is_leaving() || !twin.is_leaving() {
        return Some(Decision::block(block).with_readiness(Readiness::Coming));
    }
    // It is let go of under the name that has its record.
    (object.record.is_none() && object.works.is_empty()).then(Decision::done)
}

/// Nothing is written to a cluster that has changed. Only what stays on the hub goes ahead.
pub fn held(object: &ObjectState<'_>, decision: Decision, hold: &Hold) -> Decision {
    if object.abandoned && object.is_leaving() {
        return decision;
    }
    let goes_ahead = match decision.next {
        Next::Do(Op::SuspendWork(_)) => true,
        Next::Store(_) => upkeep::note_preserve(object).is_some(),
        _ => false,
    };
    if goes_ahead {
        return Decision { hold_ahead: Some(hold.clone()), ..decision };
    }
    // Forgetting a source has a gate of its own, whose wait would hide the hold.
    let direction = if decision.direction == Direction::ForgetSource { Direction::Neither } else { decision.direction };
    Decision { next: Next::Hold(hold.clone()), is_upkeep: false, direction, ..decision }
}

/// Forgets what was known of the object, because its cluster has been approved as a new one.
pub fn start_afresh(object: &ObjectState<'_>, decision: Decision) -> Decision {
    let record = object.record.and_then(admit::record_for_a_new_cluster);
    let next = match drop_work(object) {
        Some(step) => step,
        None if object.record != record.as_ref() => Next::Store(record.map(Box::new)),
        // Admission stores the new identity once every object has come this far.
        None => Next::Wait(Wait::Saving),
    };
    Decision::new(next).with_readiness(decision.readiness).into_upkeep()
}
