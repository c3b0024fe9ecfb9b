//! Finds each object's next step from its goal, its record, its Work and what is on the cluster. Whether that step may
//! go now is for the gates to say.
//!
//! Each goal is a short list of things that have to be true, and the next step is for the first that is not. Two rules
//! run through all of them:
//!
//! - An object's record is stored before the write that it covers.
//! - Marks say what an object is. Our label means that it has a Work's content, and our stamp that we have borrowed
//!   fields of it.

mod autoscale;
mod borrow;
mod clusters;
mod cronjob;
mod drain;
mod hand_back;
mod health;
mod in_use;
mod marks;
mod nearby;
mod observe;
mod owned;
mod pause;
mod record;
mod revert;
mod side_effects;
mod source;
mod stall;
mod stateful_set;
mod survey;
mod target;
mod teardown;
mod undone;
mod upkeep;
mod volumes;
mod wake;
mod weights;

pub use self::{
    autoscale::is_autoscaled,
    nearby::pods_of,
    side_effects::may_need_any_workload,
    source::retirement_after_release,
    survey::{is_left_running, is_unsurveyed, purpose as survey_purpose, survey},
    target::unknown_fields,
    teardown::place_in_teardown,
};
use super::{
    admit::ChangedCluster,
    decision::{Begins, Decision, Direction, Readiness},
    objects::{Goal, ObjectState, Objects},
    reason::{Block, Wait},
};
use crate::{plan::Want, state::Change, world::Seen};

pub struct Decided {
    /// One for each object, in the same order.
    pub decisions: Vec<Decision>,
    /// Which volumes hold old data from now on.
    pub ledger: Vec<Change>,
}

/// Returns the decision as it is, unless the object needs something else first.
type Precondition = fn(&ObjectState<'_>, &Objects<'_>, Decision) -> Decision;

/// What any goal may need before its own step. If an object needs several, the last in this list comes first.
const PRECONDITIONS: &[Precondition] = &[
    autoscale::match_the_outgoing_side, // It runs as many replicas as the copy that it replaces.
    side_effects::unless_something_depends_on_it, // Nothing else is lost or broken with it.
    cronjob::skip_the_other_sides_runs, // It does not repeat a run that the other side has made.
    owned::restore,                     // What it owned is back.
    hand_back::once_it_is_let_go,       // Its fields are their old owners' again.
    pause::as_its_plans_say,            // It is paused for as long as a source that it manages is retired.
    weights::as_its_passages_say,       // Its traffic weights are what its plans have got to.
    marks::while_stripped,              // Our marks stay on it.
    upkeep::comes_first,                // Its Work and its record are in order.
];

/// A decision is built from the inside out, and is final once this returns. First comes the step towards the goal, and
/// then [`PRECONDITIONS`]. Three holds take precedence over those, in rising order: for a cluster that has changed, for
/// volumes with old data, and for a rollback that has waited too long.
pub fn decide(objects: &Objects<'_>) -> Decided {
    let mut ledger = Vec::new();
    let decide_one = |object| volumes::unless_on_old_data(object, objects, for_object(object, objects), &mut ledger);
    let decisions = objects.all().iter().map(decide_one).collect();
    Decided { decisions: stall::hold_overdue_rollbacks(objects, decisions), ledger }
}

fn for_object(object: &ObjectState<'_>, objects: &Objects<'_>) -> Decision {
    if object.world.ledger.has_lost_object_record(object.key) {
        let cause = "the page of the ledger that it belongs on is lost; restore that";
        return Decision::wait(Wait::Applying(Some(cause.into()))).with_readiness(Readiness::Coming);
    }
    if let Some(decision) = clusters::under_two_names(object, objects) {
        return decision;
    }
    let mut decision = towards_its_goal(object, objects);
    for precondition in PRECONDITIONS {
        decision = precondition(object, objects, decision);
    }
    match objects.admission.changed_clusters.get(&object.key.cluster) {
        None => decision,
        Some(ChangedCluster::Held(hold)) => clusters::held(object, decision, hold),
        Some(ChangedCluster::Approved) => clusters::start_afresh(object, decision),
    }
}

fn towards_its_goal(object: &ObjectState<'_>, objects: &Objects<'_>) -> Decision {
    let decision = match object.goal {
        Goal::Run(manifest) => return target::decide(object, objects, manifest),
        Goal::Observe => return observe::decide(object, objects),
        Goal::Stopped if object.stops_for_a_handover() && matches!(object.seen, Seen::Absent) => {
            return volumes::keep_absent(object);
        }
        Goal::Intact | Goal::Stopped | Goal::Absent => source::decide(object, objects),
        Goal::Leave if is_observed(object, objects) => {
            observe::while_it_is_handed_over(revert::decide(object, objects))
        }
        Goal::Leave => revert::decide(object, objects),
        Goal::Disputed => {
            let block = Block::Disagreement(object.key.clone(), object.plans().cloned().collect());
            return Decision::block(block).with_readiness(Readiness::Coming);
        }
        Goal::Wanted(Some(plan)) => return Decision::wait(Wait::Wanted(plan.clone())),
        Goal::Wanted(None) => return Decision::wait(Wait::Git),
    };
    let begins = match decision.direction {
        _ if decision.intent.is_none() => None,
        Direction::Up { .. } => Some(Begins::Wake),
        Direction::Neither if object.is_leaving() => Some(Begins::Release),
        _ => None,
    };
    Decision { begins, ..decision }
}

fn is_observed(object: &ObjectState<'_>, objects: &Objects<'_>) -> bool {
    object.claim().want == Want::Observed && objects.plan_record(object.plan()).version.claims.contains_key(object.key)
}
