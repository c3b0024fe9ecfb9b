//! The order in which a plan's objects go down on one cluster, which [`Teardown`] lists.

use std::cmp::Reverse;

use super::{
    dependents::{dependents_have_gone, later_waves_have_gone},
    first_pending::FirstPending,
    pass::Pass,
    proposal::{Proposal, Verdict},
    writing::{awaits_the_ledger, cluster_is_not_suspended},
};
use crate::{
    kinds::Tier,
    planner::{
        decision::{Direction, Next},
        objects::ObjectState,
        reason::{Prerequisite, Wait},
        step::{Action, Teardown},
    },
};

const EVERYTHING_WAITS: Teardown = Teardown::Preparations;
const ONLY_NAMESPACES_WAIT: Teardown = Teardown::Crds;

/// An object that plans share waits for its turn in every one of them.
pub fn earlier_objects_have_gone(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let (Direction::Down(place), Next::Do(op)) = (step.decision.direction, &step.decision.next) else {
        return Verdict::Go;
    };
    if !op.writes_to_member() {
        return Verdict::Go;
    }
    let place = with_its_sync_wave(step.object, place);
    let earlier =
        step.object.plans().find_map(|plan| first_to_go_down(pass).before(plan, &step.object.key.cluster, place));
    Verdict::unless(earlier.map(|other| Wait::For(Prerequisite::TakenDown(other.clone()))))
}

/// A source that is not on its way down so far: it cannot be read, its record is not stored, or it still has a Work.
pub fn is_yet_to_be_retired(step: Proposal<'_>) -> bool {
    let is_unread = !step.object.seen.is_known() && matches!(step.next(), Next::Wait(_));
    step.object.is_to_retire() && (is_unread || step.decision.action() == Some(Action::Retire))
}

/// Workloads go down in the reverse order of their sync waves, so that an application stops before its database.
fn with_its_sync_wave(object: &ObjectState<'_>, place: Teardown) -> (Teardown, Reverse<u32>) {
    (place, Reverse(if place == Teardown::Workloads { object.claim().sync_wave } else { 0 }))
}

fn first_to_go_down<'p>(pass: &'p Pass<'_>) -> &'p FirstPending<(Teardown, Reverse<u32>)> {
    let place_of = |step: Proposal<'_>| Some(with_its_sync_wave(step.object, holds_up_what_follows(pass, step)?));
    let pending = || pass.all().filter_map(|step| Some((step.object, place_of(step)?)));
    pass.memo.first_to_go_down.get_or_init(|| FirstPending::new(pending()))
}

/// Objects that come later in the teardown wait for an unfinished one. This gives the place after which they do, which
/// is normally the object's own. None if nothing waits for it.
fn holds_up_what_follows(pass: &Pass<'_>, step: Proposal<'_>) -> Option<Teardown> {
    let object = step.object;
    let Direction::Down(place) = step.decision.direction else {
        if is_yet_to_be_retired(step) {
            return Some(EVERYTHING_WAITS);
        }
        // A Namespace must outlast whatever a dispatcher may still put in it.
        let may_be_dispatched = object.is_leaving() && !object.works.is_empty() && object.kind.tier > Tier::Foundation;
        return may_be_dispatched.then_some(Teardown::Support);
    };
    // What counts is why the step itself cannot go, whether or not one of its plans is stopped as a whole.
    let step = Proposal { stopped_by: None, ..step };
    if cluster_is_not_suspended(pass, step) != Verdict::Go {
        return Some(place);
    }
    // It waits for a dependent plan, which may in turn be waiting for any step here, through an object that they share.
    // If those steps waited for this one, that would be a deadlock.
    if dependents_have_gone(pass, step) != Verdict::Go {
        return (!object.key.id.is_namespace()).then_some(ONLY_NAMESPACES_WAIT);
    }
    // Deleting one object can delete others, so every baseline is stored before the first goes.
    let is_being_stored = matches!(step.decision.next, Next::Store(_)) || awaits_the_ledger(step);
    if is_being_stored && later_waves_have_gone(pass, step) == Verdict::Go && !stays_for_a_stopped_plan(pass, object) {
        return Some(EVERYTHING_WAITS);
    }
    Some(place)
}

/// Whether the object is to go, but a gate of one of its plans is closed. An example is a Namespace that two removed
/// plans share, while one is held at its cutover. The other plan's workloads need not wait for it: its baseline is
/// stored already, and with no owner it is not deleted along with anything.
fn stays_for_a_stopped_plan(pass: &Pass<'_>, object: &ObjectState<'_>) -> bool {
    object.is_leaving()
        && object.live().is_some_and(|live| live.owners.is_empty())
        && *pass.verdict_on_plans_of(object) != Verdict::Go
}
