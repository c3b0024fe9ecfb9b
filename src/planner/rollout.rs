//! Moves each plan's [`RolloutState`] on: what the gates have let through, whether the version has become Ready, and
//! for how long it has been unhealthy or stuck.

mod health_clock;
mod roll_back;
mod stall_clock;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use jiff::Timestamp;

use super::gate::{Handover, Note, Pass, Verdict};
use crate::{
    object::{Cluster, PlanName},
    plan::spec::OnFailure,
    state::{
        Change, Checkpoint, PlanRecord, RolloutState,
        passage::Passage,
        rollout_state::{Clock, Failure},
    },
};

/// What one pass has found out about one plan.
#[derive(Default)]
pub struct Advance {
    /// The record to store, if it differs from the plan's.
    pub new_record: Option<PlanRecord>,
    /// Why the plan is Failed, if it is.
    pub failed: Option<String>,
    /// When something changes for it by time alone.
    pub wake_at: Option<Timestamp>,
}

pub type Advances<'a> = BTreeMap<&'a PlanName, Advance>;

pub fn advance_all<'a>(pass: &Pass<'a>) -> Advances<'a> {
    let mut notes: BTreeMap<PlanName, Vec<Note>> = BTreeMap::new();
    for (plan, note) in pass.notes() {
        notes.entry(plan).or_default().push(note);
    }
    let plans = pass.objects.admission.plans.iter();
    plans
        .map(|(plan, admitted)| (plan, advance(pass, plan, admitted.saved, notes.remove(plan).unwrap_or_default())))
        .collect()
}

fn advance(pass: &Pass<'_>, plan: &PlanName, is_saved: bool, notes: Vec<Note>) -> Advance {
    let record = pass.plan_record(plan);
    let now = pass.objects.world.now;
    let mut state = record.rollout_state.clone();
    let mut failed = None;
    let mut alarms = Vec::new();

    for note in notes {
        match note {
            Note::Passed(checkpoint) => state.passed = state.passed.max(Some(checkpoint)),
            Note::DelayBegins => state.pause_began = Some(now),
            Note::DelayIsInterrupted => state.pause_began = None,
            Note::CutoverIsCalledOff => {
                state.passed = state.passed.min(Some(Checkpoint::BeforeCutover));
                state.pause_began = None;
                state.restarts = None;
            }
            Note::Restarts(counts) => state.restarts = Some(counts),
            Note::Downtime(downtime) => state.downtime = Some(downtime),
        }
    }
    // A step that plans share shows the wait of only one of them, so each plan's own is taken from here.
    if let Some(Verdict::Wait(wait)) = pass.plan_stop(plan).map(|stop| &stop.verdict) {
        alarms.extend(wait.until());
    }

    alarms.extend(pass.handovers.get(plan).and_then(|handover| handover.wake_at));
    let passing = pass.passages.get(plan).map(RefCell::borrow);
    alarms.extend(passing.as_ref().and_then(|passing| passing.wake_at));

    if is_saved {
        alarms.extend(stall_clock::run(pass, plan, &mut state));
        let is_still_to_be_ready = !record.rollout_state.ready && !record.version.claims.is_empty();
        if is_still_to_be_ready && has_arrived(pass, plan) {
            state = ready(state);
        } else if is_still_to_be_ready && record.is_on_trial() {
            // A handover keeps its own time, and gives the source back before the version counts as failed.
            let handover = pass.handovers.get(plan);
            if let Some(handover) = handover.filter(|handover| handover.awaited.is_some()) {
                state.clock = Clock::default();
                failed = handover.failed.clone().filter(|_| record.version.rollout.on_failure == OnFailure::Rollback);
            } else {
                let reading = health_clock::run(pass, plan, &mut state);
                alarms.extend(reading.alarms);
                failed = reading.timed_out.filter(|_| !handover.is_some_and(Handover::is_down));
            }
        }
    }
    let passage = match &passing {
        Some(passing) if passing.has_ended => None,
        Some(passing) if record.passage.as_deref() != Some(&passing.draft) => Some(passing.draft.clone().into()),
        _ => record.passage.clone(),
    };
    failed = passage.as_ref().and_then(|passage| Some(passage.failure.as_ref()?.cause.clone())).or(failed);
    if let Some(cause) = &failed
        && record.version.rollout.on_failure == OnFailure::Rollback
        && record.is_on_trial()
    {
        state.failure = Some(Failure { version: record.version.digest, cause: cause.clone(), at: Some(now) });
    }
    let without_traffic = still_without_traffic(pass, plan, passage.as_deref(), &state);
    let has_changed =
        state != record.rollout_state || passage != record.passage || without_traffic != record.without_traffic;
    let new_record =
        has_changed.then(|| PlanRecord { rollout_state: state, passage, without_traffic, ..record.clone() });
    Advance { new_record, failed, wake_at: alarms.into_iter().min() }
}

/// A target may have traffic once its weight is raised. If it has none, a person may send it some once it is wholly up.
fn still_without_traffic(
    pass: &Pass<'_>,
    plan: &PlanName,
    passage: Option<&Passage>,
    state: &RolloutState,
) -> BTreeSet<Cluster> {
    let record = pass.plan_record(plan);
    let may_have_some =
        |cluster: &Cluster| match passage.filter(|passage| passage.traffic.sides().any(|side| side == cluster)) {
            Some(passage) => passage.shares().contains_key(cluster),
            None => {
                let mut there = pass.of_plan(plan).filter(|step| step.object.key.cluster == *cluster);
                record.version.targets.contains_key(cluster) && there.all(|step| !step.decision.readiness.is_awaited())
            }
        };
    record.without_traffic.iter().filter(|cluster| !state.ready && !may_have_some(cluster)).cloned().collect()
}

fn has_arrived(pass: &Pass<'_>, plan: &PlanName) -> bool {
    let has_let_go = pass.plan_record(plan).dropped.is_empty() || pass.of_plan(plan).any(|step| step.decision.lingers);
    has_let_go
        && pass.plan_record(plan).passage_ahead().is_none()
        && pass.handovers.get(plan).is_none_or(Handover::is_over)
        && pass.of_plan(plan).all(|step| step.is_done())
}

/// The state of a version that has become Ready. Its clocks and its fallback are no longer needed.
fn ready(state: RolloutState) -> RolloutState {
    let mut ready = RolloutState {
        ready: true,
        passed: Some(Checkpoint::Cutover),
        downtime: state.downtime,
        ..RolloutState::default()
    };
    // With no copy to cut over from so far, the pause is kept for any that turns up.
    if state.cutover.pauses() && state.passed < Some(Checkpoint::Cutover) {
        ready.passed = Some(Checkpoint::BeforeCutover);
        ready.cutover = state.cutover;
    }
    // After an automatic rollback, the status goes on naming the commits to revert.
    if state.failure.is_some() {
        ready.failure = state.failure;
        ready.commits = state.commits;
    }
    ready
}

/// The records to store. A plan whose record is being replaced anyway is left to the next pass.
pub fn changes(pass: &Pass<'_>, advances: &Advances<'_>) -> Vec<Change> {
    let mut changes = Vec::new();
    for (plan, advance) in advances.iter().filter(|(plan, _)| pass.objects.admission.plans[**plan].saved) {
        let Some(mut record) = advance.new_record.clone() else { continue };
        if record.rollout_state.failure.is_some() && pass.plan_record(plan).rollout_state.failure.is_none() {
            record = roll_back::to_the_fallback(pass.objects.world, record);
        }
        changes.push(Change::Plan((*plan).clone(), Some(record.into())));
    }
    changes
}
