//! An autoscaled workload comes up at the count that the outgoing side runs, before that side goes down.

use super::nearby;
use crate::{
    kinds::neighbour::AUTOSCALER,
    plan::Exit,
    planner::{
        decision::{Begins, Decision, Direction, Next, Readiness},
        objects::{Goal, ObjectState, Objects},
        reason::Wait,
        step::{Edit, Op},
    },
    state::{Checkpoint, Matched, ObjectRecord},
};

/// By an autoscaler in the plan, or by one that only the member has.
pub fn is_autoscaled(object: &ObjectState<'_>) -> Result<bool, Wait> {
    if object.claims.iter().any(|one| one.claim.is_autoscaled()) {
        return Ok(true);
    }
    Ok((object.has_replicas() || object.scale().is_some()) && max_replicas(object)?.is_some())
}

/// The most replicas that its autoscaler on the member allows, if it has one.
fn max_replicas(object: &ObjectState<'_>) -> Result<Option<i64>, Wait> {
    let listed = nearby::list(object, AUTOSCALER, &object.key.id.namespace)?;
    let own = listed.iter().filter_map(|(_, live)| live.autoscaler()).filter(|scaler| scaler.workload == object.key.id);
    Ok(own.map(|scaler| scaler.max_replicas).min())
}

/// The most replicas that a copy on the other side of the move runs now.
pub fn outgoing_replicas(object: &ObjectState<'_>, objects: &Objects<'_>) -> Option<i64> {
    let is_on_the_other_side = |copy: &&ObjectState<'_>| {
        if object.is_to_run() { !copy.is_to_run() } else { copy.is_to_run() || !copy.is_home() }
    };
    objects.copies(object).filter(is_on_the_other_side).filter_map(|copy| copy.live()?.pods.replicas).max()
}

/// Raises the count of a copy that is otherwise up.
///
/// The counts are matched before the cutover's pause, in which traffic moves. They are matched again after it, since
/// the autoscaler may have shrunk the new side while that had no traffic.
pub fn match_the_outgoing_side(object: &ObjectState<'_>, objects: &Objects<'_>, decision: Decision) -> Decision {
    let Some((record, live)) = object.record.zip(object.live()) else { return decision };
    if !object.has_replicas() || !matches!(decision.readiness, Readiness::Up) || live.pods.is_stopped() {
        return decision;
    }
    let note = |matched| Next::store(ObjectRecord { matched, ..record.clone() });
    let Some(needed) = objects.copies(object).filter_map(|copy| count_to_match(copy, objects)).max() else {
        // The other side has gone, so a later move matches afresh.
        let is_over = matches!(decision.next, Next::Done) && objects.copies(object).all(|copy| copy.seen.is_known());
        return if is_over && record.matched.is_some() { decision.after(note(None)) } else { decision };
    };
    if record.matched >= Some(needed) || is_autoscaled(object) == Ok(false) {
        return decision;
    }

    let coming = decision.going(Direction::APPLIED).with_readiness(Readiness::Coming);
    let replicas = match max_replicas(object) {
        // The autoscaler would undo any count above its maximum, again and again.
        Ok(most) => needed.replicas.min(most.unwrap_or(i64::MAX)),
        Err(wait) => return Decision { next: Next::Wait(wait), ..coming },
    };
    if live.pods.replicas >= Some(replicas) {
        return Decision { next: note(Some(needed)), ..coming };
    }
    let begins = if object.is_source() { Begins::Wake } else { Begins::Target };
    Decision { next: Next::Do(Op::Edit(live.clone(), Edit::Resize(replicas))), begins: Some(begins), ..coming }
}

/// What `copy` runs, if it is to go down.
fn count_to_match(copy: &ObjectState<'_>, objects: &Objects<'_>) -> Option<Matched> {
    let live = copy.live().filter(|live| !live.pods.is_stopped() && !live.terminating)?;
    let goes_down = match copy.goal {
        Goal::Stopped | Goal::Absent => true,
        Goal::Leave => !copy.is_home() && copy.exit() == Exit::Revert && live.is_marked(),
        _ => false,
    };
    if !goes_down {
        return None;
    }
    let after_the_pause = !copy.plans().any(|plan| objects.plan_record(plan).awaits(Checkpoint::Cutover));
    Some(Matched { after_the_pause, replicas: live.pods.replicas? })
}
