//! How long a new version has been unhealthy. At `healthTimeout` it has failed, or at once if a rule says so.
//!
//! The clock starts again for each wave. It stands still while a cluster is suspended or cannot be read, since that is
//! no fault of the version.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    kinds::Health,
    object::PlanName,
    plan::rollout::show_duration,
    planner::{
        decision::Next,
        gate::{Pass, Proposal},
        reason::Wait,
    },
    state::{RolloutState, rollout_state::Clock},
};

#[derive(Default)]
pub struct Reading {
    /// When to look at the clock again.
    pub alarms: Vec<Timestamp>,
    /// Why the version has failed, if it has.
    pub timed_out: Option<String>,
}

pub fn run(pass: &Pass<'_>, plan: &PlanName, state: &mut RolloutState) -> Reading {
    let record = pass.plan_record(plan);
    let now = pass.objects.world.now;
    if pass.of_plan(plan).any(|step| step.object.is_loading() || matches!(step.next(), Next::Wait(Wait::Loading))) {
        return Reading::default();
    }
    let incoming = || pass.of_plan(plan).filter(|step| step.decision.direction.is_up());
    let wave = |step: &Proposal<'_>| record.version.rollout.wave(&step.object.key.cluster);

    let stands_still = incoming().any(|step| step.object.suspended && !step.is_done())
        || pass.of_plan(plan).any(|step| matches!(step.next(), Next::Wait(Wait::Unreachable(_))));
    let sick = if stands_still { None } else { incoming().filter(|step| symptom(*step).is_some()).min_by_key(wave) };
    // Between two sightings of a sick object there are steps, which would stop and start the clock for nothing.
    let is_working =
        incoming().any(|step| step.next().is_step() || matches!(step.next(), Next::Wait(Wait::Applying(_))));

    let old = state.clock;
    state.clock = match &sick {
        Some(step) if wave(step) > old.wave => Clock { wave: wave(step), spent: Duration::ZERO, since: Some(now) },
        Some(_) => Clock { since: old.since.or(Some(now)), ..old },
        None if is_working && !stands_still => old,
        None => old.stopped(now),
    };

    let timeout = record.version.rollout.health_timeout;
    let alarms = [record.explains_after(), timeout].into_iter().filter_map(|time| state.clock.reaches(time));
    let mut reading = Reading { alarms: alarms.filter(|time| *time > now).collect(), timed_out: None };
    let has_failed = |step: &Proposal<'_>| {
        symptom(*step).is_some() && step.object.live().is_some_and(|live| matches!(live.health, Health::Failed(_)))
    };
    if let Some(step) = incoming().find(has_failed).filter(|_| !stands_still) {
        reading.timed_out = Some(format!("{} has failed: {}", step.object.key, symptom(step).unwrap_or_default()));
    } else if let Some(step) = sick
        && state.clock.reading(now) >= timeout
    {
        let symptom = symptom(step).unwrap_or_default();
        reading.timed_out =
            Some(format!("{} was unhealthy for {}: {symptom}", step.object.key, show_duration(timeout)));
    }
    reading
}

/// Why the object is unhealthy, or why its member refuses it.
fn symptom(step: Proposal<'_>) -> Option<&str> {
    match step.next() {
        Next::Wait(Wait::Unhealthy(symptom) | Wait::Applying(Some(symptom))) => Some(symptom),
        Next::Do(_) => step.object.failure().filter(|failure| failure.refused).map(|failure| &*failure.message),
        _ => None,
    }
}
