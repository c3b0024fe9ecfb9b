//! Watches the incoming side from its first check until the outgoing side goes down, and sends the traffic back if it
//! fails. No gate has a say in that.

use super::{checks, one_passage::OnePassage, restarts, routes, sides};
use crate::{
    object::Cluster,
    planner::{
        decide::is_autoscaled,
        decision::Next,
        gate::{Note, Proposal, Verdict},
        reason::Wait,
    },
    state::{
        migration::Controls,
        passage::{Milestone, PassageFailure, Way},
    },
};

pub fn watch(passage: &OnePassage<'_>) {
    let stored = passage.stored;
    if stored.failure.is_some() && passage.controls().approved.contains(&Controls::retrying(&passage.retry_token())) {
        passage.passing().draft.try_again_from(Milestone::Checking);
    }
    if has_to_wait_for_its_data_again(passage) {
        let draft = &mut passage.passing().draft;
        draft.forget_runs(|_| true);
        draft.try_again_from(Milestone::Begun);
    }
    if stored.is_on_trial(&passage.record.version) {
        match checks::failure(passage).or_else(|| sickness(passage)).or_else(|| revert_of_a_sharer(passage)) {
            Some(cause) => fail(passage, cause),
            None => checks::repeat(passage),
        }
    }
    send_the_traffic_back(passage);
    fall_back_on_the_source(passage);
}

/// A handover that is tried again copies over whatever the hooks have done to the data.
fn has_to_wait_for_its_data_again(passage: &OnePassage<'_>) -> bool {
    let stored = passage.stored;
    let has_begun =
        stored.milestone == Milestone::Started || (stored.milestone == Milestone::Begun && !stored.runs.is_empty());
    has_begun && passage.pass.handovers.get(passage.plan).is_some_and(|handover| handover.awaited.is_some())
}

pub fn fail(passage: &OnePassage<'_>, cause: String) {
    let checks = checks::all(passage).iter().map(checks::OneCheck::progress).collect();
    let draft = &mut passage.passing().draft;
    draft.failure = Some(PassageFailure { cause, checks });
    if draft.milestone < Milestone::Retiring {
        draft.milestone = draft.milestone.min(Milestone::Checking);
        passage.pass.note(passage.plan, Note::CutoverIsCalledOff);
    }
}

fn revert_of_a_sharer(passage: &OnePassage<'_>) -> Option<String> {
    routes::sharer_going_back(passage).map(|other| format!("the plan {other}, which shares its weights, is going back"))
}

/// It counts once the side has been up and approved. In a plan that has only hooks it merely starts the delay again.
fn sickness(passage: &OnePassage<'_>) -> Option<String> {
    if passage.record.rollout_state.restarts.is_none() || !passage.stored.procedure.is_a_trial() {
        return None;
    }
    passage.pass.of_plan(passage.plan).find_map(symptom).or_else(|| restarts::since_then(passage.pass, passage.plan))
}

fn symptom(Proposal { object, decision, .. }: Proposal<'_>) -> Option<String> {
    let Next::Wait(Wait::Unhealthy(why)) = &decision.next else { return None };
    // A route is unhealthy for a moment after each step. So is a workload that grows to meet its new traffic.
    let is_growing = is_autoscaled(object) == Ok(true) && object.live().is_some_and(|live| live.pods.is_serving());
    (object.is_target() && object.weights.is_empty() && !is_growing)
        .then(|| format!("{} has become unhealthy: {why}", object.key))
}

/// For a passage that has failed, or has to begin again. If where the traffic came from is no longer up, it stays.
fn send_the_traffic_back(passage: &OnePassage<'_>) {
    let stored = passage.stored;
    let is_before_the_shift = passage.passing().draft.milestone < Milestone::Shifting;
    if stored.way == Way::Revert || stored.traffic.percent == 0 || !is_before_the_shift {
        return;
    }
    if stored.shares_at(0).keys().all(|side| is_up_for_every_sharer(passage, side)) {
        passage.passing().draft.traffic.set_percent(0, passage.now());
    }
}

/// A move that undoes a revert may have begun with all the traffic on its targets. To send that back to where it was
/// would leave it on the side that has failed.
fn fall_back_on_the_source(passage: &OnePassage<'_>) {
    let stored = passage.stored;
    let has_failed_in_time = stored.failure.is_some() && stored.milestone < Milestone::Shifting;
    let began_on_the_targets = stored.traffic.start.as_ref() == Some(&stored.shares_at(100));
    let Some(source) = passage.record.version.source.as_ref().map(|source| &source.cluster) else { return };
    if stored.way == Way::Revert || !has_failed_in_time || !began_on_the_targets || stored.traffic.percent > 0 {
        return;
    }
    if stored.traffic.sides().any(|side| side == source) && is_up_for_every_sharer(passage, source) {
        let is_home = stored.home.as_ref() == Some(source);
        passage.passing().draft.traffic.start = (!is_home).then(|| [(source.clone(), 100)].into());
    }
}

fn is_up_for_every_sharer(passage: &OnePassage<'_>, side: &Cluster) -> bool {
    routes::sharing(passage).iter().all(|one| sides::can_take_traffic(one, side) == Verdict::Go)
}
