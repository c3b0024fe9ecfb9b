//! When each check of a passage is made, and what their readings come to.

use jiff::Timestamp;

use super::one_passage::OnePassage;
use crate::{
    object::{Cluster, Digest, PlanName},
    plan::procedure::{Check, Endpoint},
    planner::{
        gate::{Pass, Verdict},
        reason::Wait,
        step::CheckTask,
    },
    state::{
        passage::{Milestone, Way},
        passage_status::{CheckProgress, CheckState},
    },
    world::{CheckId, Reading},
};

/// One check on one cluster.
pub struct OneCheck<'a> {
    pub id: CheckId,
    pub check: &'a Check,
    /// None until it has been made in this attempt, and by this process.
    pub reading: Option<&'a Reading>,
}

fn attempt(passage: &OnePassage<'_>) -> Digest {
    Digest::of_bytes(passage.retry_token().as_bytes())
}

pub fn all<'a>(passage: &OnePassage<'a>) -> Vec<OneCheck<'a>> {
    let mut all = Vec::new();
    for check in passage.stored.procedure.checks.iter().filter(|_| passage.stored.way == Way::Move) {
        let clusters: Vec<Option<&Cluster>> = match &check.endpoint {
            Endpoint::Service(service) if service.cluster.is_none() => passage.stored.to.iter().map(Some).collect(),
            Endpoint::Service(service) => vec![service.cluster.as_ref()],
            Endpoint::Url(_) => vec![None],
        };
        for cluster in clusters {
            let id = CheckId { plan: passage.plan.clone(), name: check.name.clone(), cluster: cluster.cloned() };
            let reading = passage.world.checks.get(&id).filter(|reading| reading.of == attempt(passage));
            all.push(OneCheck { id, check, reading });
        }
    }
    all
}

impl OneCheck<'_> {
    pub fn progress(&self) -> CheckProgress {
        CheckProgress {
            name: self.id.name.clone(),
            cluster: self.id.cluster.clone(),
            state: match self.reading {
                None => CheckState::Pending,
                Some(reading) if reading.has_passed() => CheckState::Passing,
                Some(_) => CheckState::Failing,
            },
            value: self.reading.map(|reading| reading.value.clone()).unwrap_or_default(),
            failures: self.reading.map_or(0, |reading| reading.failures.into()),
        }
    }

    fn ask(&self, passage: &OnePassage<'_>) {
        let task =
            CheckTask { id: self.id.clone(), check: self.check.clone(), of: attempt(passage), asked_at: passage.now() };
        passage.passing().checks.push(task);
    }
}

/// Asks for each check whose interval is over.
pub(super) fn repeat(passage: &OnePassage<'_>) {
    for one in all(passage) {
        match one.reading.and_then(|reading| reading.asked_at.checked_add(one.check.interval).ok()) {
            Some(next) if next > passage.now() => passage.passing().wakes_at(next),
            _ => one.ask(passage),
        }
    }
}

/// The first check that is past its `failureLimit`, in words.
pub(super) fn failure(passage: &OnePassage<'_>) -> Option<String> {
    let is_past_its_limit =
        |one: &OneCheck<'_>| one.reading.is_some_and(|reading| reading.failures > one.check.failure_limit);
    let progress = all(passage).into_iter().find(is_past_its_limit)?.progress();
    let times = if progress.failures > 1 { format!(" {} times in a row", progress.failures) } else { String::new() };
    Some(format!("the check {} has failed{times}: {}", progress.title(), progress.value))
}

pub fn each_has_passed_once(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    OnePassage::gate(pass, plan, |passage| {
        if passage.stored.milestone >= Milestone::Checked {
            return Verdict::Go;
        }
        let verdict = have_passed_since(passage, Timestamp::MIN);
        if verdict == Verdict::Go {
            passage.reach(Milestone::Checked);
        }
        verdict
    })
}

/// Nothing goes down on the word of a check from before the end of the delay.
pub fn still_pass(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    OnePassage::gate(pass, plan, |passage| {
        if passage.stored.milestone >= Milestone::Retiring || passage.stored.is_over(&passage.record.version) {
            return Verdict::Go;
        }
        let state = &passage.record.rollout_state;
        let end_of_the_delay = state.pause_began.and_then(|began| began.checked_add(state.cutover.delay).ok());
        have_passed_since(passage, end_of_the_delay.unwrap_or(Timestamp::MIN).min(passage.now()))
    })
}

/// Open once the last reading of each check is a pass, and no older than `time`. An older pass is made again at once.
pub(super) fn have_passed_since(passage: &OnePassage<'_>, time: Timestamp) -> Verdict {
    let checks = all(passage);
    let is_on_trial = passage.is_saved() && passage.stored.is_on_trial(&passage.record.version);
    if !checks.is_empty() && !is_on_trial {
        return Verdict::Wait(Wait::Saving);
    }
    let mut verdict = Verdict::Go;
    for one in checks {
        match one.reading {
            Some(reading) if !reading.has_passed() => {
                let (title, value) = (one.progress().title(), &reading.value);
                return Verdict::Wait(Wait::Passage(format!("waiting for the check {title} to pass: {value}")));
            }
            Some(reading) if reading.asked_at >= time => continue,
            _ => one.ask(passage),
        }
        verdict = Verdict::Wait(Wait::Step("make the checks, before the next step for"));
    }
    verdict
}
