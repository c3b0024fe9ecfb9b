//! The objects that hold a passage's weights: when one may be written, and whether all have what they should.

use std::collections::BTreeSet;

use super::{one_passage::OnePassage, sides};
use crate::{
    kinds::Health,
    object::{Cluster, Key, PlanName},
    planner::{
        decision::{Next, Readiness},
        gate::{Pass, Proposal, Verdict, incoming_side},
        objects::{ObjectState, PlanWeight},
        reason::{Block, Prerequisite, Wait},
        step::Recheck,
    },
    state::passage::Way,
};

fn gains<'a>(step: Proposal<'a>) -> &'a [Cluster] {
    step.decision.weights.as_ref().map_or(&[], |change| &change.gains)
}

/// The passages that use a weight of this object for `side`.
fn passages_for<'a>(pass: &'a Pass<'_>, object: &'a ObjectState<'_>, side: &'a Cluster) -> Vec<OnePassage<'a>> {
    let leading = object.leading_weights();
    let is_for_the_side = |field| leading.iter().any(|weight| weight.field == field && weight.side == side);
    let users = object.weights.iter().filter(|weight| is_for_the_side(weight.field));
    // One that is going back does not count while another keeps the weight.
    let counts = users.filter(|weight| weight.is_listed || leading.iter().any(|first| first.plan == weight.plan));
    counts.filter_map(|weight| OnePassage::of(pass, weight.plan)).collect()
}

/// A passage is stored before any weight is written for it.
pub fn passages_are_stored(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let is_unsaved = step.object.weights.iter().any(|weight| !pass.objects.admission.plans[weight.plan].saved);
    Verdict::unless(is_unsaved.then_some(Wait::Saving))
}

/// No weight points at a side that is not up. It was when the share was stored, but that may be a crash ago.
pub fn gaining_sides_are_up(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let verdicts = gains(step).iter().flat_map(|side| {
        passages_for(pass, step.object, side).into_iter().map(move |passage| match sharer_going_back(&passage) {
            // Its failure is yet to be stored.
            Some(_) => Verdict::Wait(Wait::Saving),
            None => sides::can_take_traffic(&passage, side),
        })
    });
    incoming_side::gravest(verdicts)
}

/// Where each side has an object of its own, as DNS records do, one is raised before the other is lowered. They are then
/// never both at 0.
pub fn gains_come_first(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let passages = step.object.weights.iter().filter_map(|weight| OnePassage::of(pass, weight.plan));
    let mut others =
        passages.flat_map(|passage| routes(&passage)).filter(|other| other.object.index != step.object.index);
    let first = others.find(|other| gains(step).is_empty() && (!gains(*other).is_empty() || may_have_to_gain(*other)));
    Verdict::unless(first.map(|other| Wait::For(Prerequisite::Raised(other.object.key.clone()))))
}

/// Nor is a weight lowered while no side that is to have a share is up. The one that loses it may be all that serves.
pub fn some_side_takes_over(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    if !step.decision.weights.as_ref().is_some_and(|change| change.only_lowers) {
        return Verdict::Go;
    }
    let passages = step.object.leading_weights().into_iter().filter_map(|weight| OnePassage::of(pass, weight.plan));
    incoming_side::gravest(passages.map(|passage| {
        let verdicts =
            Vec::from_iter(passage.stored.shares().keys().map(|side| sides::can_take_traffic(&passage, side)));
        if verdicts.contains(&Verdict::Go) { Verdict::Go } else { incoming_side::gravest(verdicts.into_iter()) }
    }))
}

/// To take a route over sets its weights, and so may take from a target the only share that leads anywhere. So the other
/// routes are read first, and the outgoing side is given the share that it is to start with.
pub fn others_are_set_before_a_takeover(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let object = step.object;
    if !object.is_to_run() || object.live().is_none_or(|live| live.is_marked()) {
        return Verdict::Go;
    }
    let mut passages = object.weights.iter().filter_map(|weight| OnePassage::of(pass, weight.plan));
    Verdict::unless(passages.find_map(|passage| {
        let mut others = routes(&passage).into_iter().filter(|route| !passage.has_abandoned(&route.object.key.cluster));
        others.find_map(|route| {
            let key = || route.object.key.clone();
            let raises_the_outgoing_side = gains(route).iter().any(|side| !passage.stored.to.contains(side));
            match Wait::to_know(route.object.seen) {
                Some(wait) => Some(Wait::Behind(key(), wait.into())),
                None => raises_the_outgoing_side.then(|| Wait::For(Prerequisite::Raised(key()))),
            }
        })
    }))
}

/// It holds the weight of a side that is to have traffic, and cannot be read, is yet to be created, or does not fit.
fn may_have_to_gain(route: Proposal<'_>) -> bool {
    let object = route.object;
    let is_missing = !object.seen.is_known() || (object.live().is_none() && !route.is_done());
    let has_moved = object.record.is_some_and(|record| !record.weights.is_empty()) || !object.works.is_empty();
    let is_in_doubt = (is_missing && has_moved) || matches!(route.decision.next, Next::Block(Block::CannotShift(..)));
    let is_to_gain = |weight: &PlanWeight<'_>| {
        let percent = weight.setting().percent();
        percent == 100 || (percent > 0 && weight.passage.to.contains(weight.side))
    };
    is_in_doubt && !object.is_gone_for_good() && object.leading_weights().iter().any(is_to_gain)
}

/// What to read afresh just before the step.
pub fn rechecks(pass: &Pass<'_>, step: Proposal<'_>) -> Vec<Recheck> {
    let of_side =
        |side| passages_for(pass, step.object, side).into_iter().flat_map(move |one| sides::rechecks(&one, side));
    gains(step).iter().flat_map(of_side).collect()
}

pub fn routes<'a>(passage: &OnePassage<'a>) -> Vec<Proposal<'a>> {
    let pass = passage.pass;
    passage.stored.traffic.weights.keys().filter_map(|key| pass.objects.get(key)).map(|route| pass.of(route)).collect()
}

/// Every plan's use of the weights that this passage uses, its own included.
fn uses_of_its_weights<'a>(passage: &OnePassage<'a>) -> Vec<&'a PlanWeight<'a>> {
    let mut uses = Vec::new();
    for route in routes(passage) {
        let weights = &route.object.weights;
        let is_its_own = |field| weights.iter().any(|own| own.plan == passage.plan && own.field == field);
        uses.extend(weights.iter().filter(|weight| is_its_own(weight.field)));
    }
    uses
}

/// The passages that use any of this one's weights, itself included.
pub(super) fn sharing<'a>(passage: &OnePassage<'a>) -> Vec<OnePassage<'a>> {
    let listed = uses_of_its_weights(passage).into_iter().filter(|weight| weight.is_listed);
    let plans: BTreeSet<&PlanName> = listed.map(|weight| weight.plan).chain([passage.plan]).collect();
    plans.into_iter().filter_map(|plan| OnePassage::of(passage.pass, plan)).collect()
}

/// A plan that shares a weight with this one, and is on its way back. To go on would send traffic to what it takes down.
pub fn sharer_going_back<'a>(passage: &OnePassage<'a>) -> Option<&'a PlanName> {
    if !passage.stored.is_on_trial(&passage.record.version) {
        return None;
    }
    let mut uses = uses_of_its_weights(passage).into_iter();
    uses.find(|weight| weight.is_going_back() && !weight.is_back()).map(|weight| weight.plan)
}

/// Why a route does not divide the traffic as its passage has stored.
pub struct Lag {
    pub route: Key,
    pub wait: Wait,
}

impl Lag {
    pub fn into_wait(self) -> Wait {
        Wait::Behind(self.route, self.wait.into())
    }

    pub fn into_verdict(self) -> Verdict {
        Verdict::Wait(self.into_wait())
    }

    /// The plan that keeps a weight of the route elsewhere, if that is the cause.
    pub fn other_plan(&self) -> Option<&PlanName> {
        if let Wait::For(Prerequisite::SharedWeight(plan)) = &self.wait { Some(plan) } else { None }
    }
}

/// None once every route has the passage's weights.
pub fn unwritten(passage: &OnePassage<'_>) -> Option<Lag> {
    first_lag(passage, |route| why_unwritten(passage, route))
}

/// None once their controllers have taken them in, too.
pub fn unaccepted(passage: &OnePassage<'_>) -> Option<Lag> {
    unwritten(passage).or_else(|| first_lag(passage, |route| why_unaccepted(passage, route.object)))
}

fn first_lag(passage: &OnePassage<'_>, why: impl Fn(Proposal<'_>) -> Option<Wait>) -> Option<Lag> {
    let counts = |route: &Proposal<'_>| {
        let object = route.object;
        let was_never_written = object.works.is_empty() && object.record.is_none_or(|record| record.weights.is_empty());
        let is_left_alone = passage.stored.is_as_found_at(passage.stored.traffic.percent) && was_never_written;
        let is_given_up = !object.seen.is_known() && (passage.has_abandoned(&object.key.cluster) || is_left_alone);
        !is_given_up && !passage.pass.objects.is_given_up(object)
    };
    let mut routes = routes(passage).into_iter().filter(counts);
    routes.find_map(|route| Some(Lag { wait: why(route)?, route: route.object.key.clone() }))
}

fn why_unwritten(passage: &OnePassage<'_>, route: Proposal<'_>) -> Option<Wait> {
    let object = route.object;
    let leading = object.leading_weights();
    for own in object.weights.iter().filter(|weight| weight.plan == passage.plan) {
        let first = leading.iter().find(|first| first.field == own.field)?;
        if first.setting().percent() != own.setting().percent() {
            return Some(Wait::For(Prerequisite::SharedWeight(first.plan.clone())));
        }
    }
    if let Some(wait) = Wait::to_know(object.seen) {
        return Some(wait);
    }
    let is_yet_to_be_applied =
        object.is_target() && !object.live().is_some_and(|live| live.is_marked() || !object.is_to_run());
    let is_yet_to_return = object.live().is_none() && matches!(route.decision.readiness, Readiness::Coming);
    if route.decision.weights.is_none() && !is_yet_to_be_applied && !is_yet_to_return {
        return None;
    }
    // A write that has failed is not tried again while its side is down, so its error may be long out of date.
    let failure = object.failure().filter(|_| gaining_sides_are_up(passage.pass, route) == Verdict::Go);
    Some(match (failure, &route.decision.next) {
        _ if object.suspended => Wait::Suspended,
        (Some(failure), _) => Wait::Applying(Some(failure.message.clone())),
        (_, Next::Wait(wait)) => wait.clone(),
        _ => Wait::For(Prerequisite::Weights),
    })
}

/// Going back puts the route as it was, and its controller may well have objected to that all along. So there it only
/// has to have seen it.
fn why_unaccepted(passage: &OnePassage<'_>, route: &ObjectState<'_>) -> Option<Wait> {
    let health = &route.live().filter(|_| route.kind.is_custom())?.health;
    let (Health::Unhealthy(why) | Health::Failed(why)) = health else { return None };
    let counts = passage.stored.way == Way::Move || health.is_outdated();
    counts.then(|| Wait::Passage(format!("waiting for the controller of {} to accept its weights: {why}", route.key)))
}
