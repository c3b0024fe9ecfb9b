//! When the downtime begins: once all of a plan's volumes are ready, and nothing is known that would keep the other
//! side from starting.

use jiff::SignedDuration;

use super::{
    copying::MOST_PASSES,
    course::{self, Course},
    one_volume::OneVolume,
    switch,
};
use crate::{
    planner::{
        decision::Next,
        gate::{Handover, Verdict, cutover, incoming_side, preflight, turn, window},
        objects::{ObjectState, Wanted},
        reason::{HoldReason, Prerequisite, VolumeHold, Wait},
        step::Op,
    },
    state::{
        Custody, Transfer,
        TransferStep::{Copied, Copying, Inspecting, Recalling, Resting, Stopping},
    },
};

/// A volume that has waited longer than this for the plan's others is copied once more before the writers stop.
const FRESH_FOR: SignedDuration = SignedDuration::from_secs(60);

pub fn stop_or_rest(volumes: &[OneVolume<'_>], courses: &[Course<'_>], handover: &mut Handover) {
    let moving: Vec<(&OneVolume<'_>, Course<'_>)> =
        volumes.iter().zip(courses.iter().copied()).filter(|(_, course)| *course != Course::Stay).collect();
    let is_ready = |(volume, course): &(&OneVolume<'_>, Course<'_>)| match course {
        _ if volume.is_being_stored(handover) => false,
        Course::Copy(_) => matches!(volume.step(), Some(Copied | Resting)),
        Course::Discard(_) => volume.step() != Some(Recalling),
        _ => false,
    };
    let ready: Vec<_> = moving.iter().copied().filter(is_ready).collect();
    let Some(&(first, course)) = ready.first() else { return };
    // A crash may have let only some of them go on.
    let has_gone_on = |(volume, _): &&(&OneVolume<'_>, _)| matches!(volume.step(), Some(Stopping | Recalling));
    let all_are_ready = ready.len() + moving.iter().filter(has_gone_on).count() == moving.len();

    let verdict = verdict(first, course);
    let needs_a_person = |next: &Next| matches!(next, Next::Hold(_) | Next::Block(_));
    let may_last = handover.reasons.iter().any(|(_, next)| needs_a_person(next))
        || matches!(&verdict, Verdict::Hold(_))
        || matches!(&verdict, Verdict::Wait(wait) if !wait.ends_by_itself());
    match verdict {
        Verdict::Hold(hold) if all_are_ready => first.is_held(handover, hold),
        Verdict::Wait(wait) => first.waits(handover, wait),
        Verdict::Go if all_are_ready => return go_on(&ready, handover),
        Verdict::Go if !may_last => wake_those_at_rest(&ready, handover),
        Verdict::Go | Verdict::Hold(_) => {}
    }
    for (volume, _) in ready.iter().filter(|(volume, _)| may_last && volume.step() == Some(Copied)) {
        volume.stores(handover, volume.custody.map(|custody| volume.at_step(custody, Resting)));
    }
}

fn verdict(volume: &OneVolume<'_>, course: Course<'_>) -> Verdict {
    let OneVolume { pass, record, .. } = *volume;
    let plan = volume.plan;
    let Some(to) = volume.destination() else { return Verdict::Go };
    let is_unanswered = |next: &Next| matches!(next, Next::Do(Op::DryRun { .. }) | Next::Wait(Wait::Loading));
    if pass.of_plan(plan).any(|step| is_unanswered(&step.decision.next)) {
        return Verdict::Wait(Wait::Loading);
    }
    if let Some(wait) = volume.wait_to_know(to).or_else(|| volume.wait_until_prepared(to)) {
        return Verdict::Wait(wait);
    }
    let whole_plan = incoming_side::no_step_is_stopped(pass, plan);
    if whole_plan != Verdict::Go {
        return whole_plan;
    }
    if let Some(suspended) = pass.objects.of_plan(plan).find(|object| object.suspended) {
        return Verdict::Wait(Wait::For(Prerequisite::WholePlan(suspended.key.clone())));
    }
    // Suspending a CronJob does not end a run, so the others would be down for as long as that takes.
    if let Some(cron_job) = pass.objects.of_plan(plan).find(|object| is_a_writer_in_mid_run(object, volume)) {
        return Verdict::Wait(Wait::Handover(format!("waiting for the run of {} to end", cron_job.key)));
    }
    let is_onward = matches!(volume.wanted, Wanted::Onward(..));
    if is_onward && let Some(wait) = turn::wait_for_dependencies(pass, &record.version) {
        return Verdict::Wait(wait);
    }
    let preflight = preflight::nothing_is_certain_to_fail(pass, plan);
    if preflight != Verdict::Go {
        return preflight;
    }
    // Whoever discards the writes has picked the moment by that.
    let is_picked = course == Course::Discard(to) && course::is_discarded_by_a_person(volume, to);
    let reason = HoldReason::Volume(VolumeHold::Downtime(volume.holder().clone()));
    if record.rollout_state.cutover.manual
        && !is_picked
        && let Some(hold) = cutover::hold(pass, plan, reason)
    {
        return Verdict::Hold(hold);
    }
    Verdict::unless(window::wait_for_a_window(pass, plan, record.rollout_state.going_back || !is_onward))
}

/// Brings every copy up to date, and then stops the writers.
fn go_on(ready: &[(&OneVolume<'_>, Course<'_>)], handover: &mut Handover) {
    let is_stale = |volume: &OneVolume<'_>| {
        volume.transfer().is_some_and(|transfer| {
            let age = volume.world.now.duration_since(transfer.since);
            transfer.step == Copied && age > FRESH_FOR && transfer.passes < MOST_PASSES
        })
    };
    if ready.iter().any(|(volume, _)| volume.step() == Some(Resting) || is_stale(volume)) {
        wake_those_at_rest(ready, handover);
        for (volume, _) in ready.iter().filter(|(volume, _)| is_stale(volume)) {
            volume.stores(handover, volume.custody.map(|custody| volume.at_step(custody, Copying)));
        }
        return;
    }
    for &(volume, course) in ready {
        let Some(custody) = volume.custody else { continue };
        match course {
            Course::Discard(to) => switch::recall(volume, custody, to, handover),
            _ => {
                let mut custody = volume.at_step(custody, Stopping);
                custody.transfer.iter_mut().for_each(|transfer| transfer.down_since = Some(volume.world.now));
                volume.stores(handover, Some(custody));
            }
        }
    }
}

/// Someone may have used the receiving claim meanwhile, so it is inspected again.
fn wake_those_at_rest(ready: &[(&OneVolume<'_>, Course<'_>)], handover: &mut Handover) {
    for (volume, _) in ready {
        let Some((custody, transfer)) = volume.custody.zip(volume.transfer()) else { continue };
        if transfer.step == Resting && custody.helpers.is_empty() {
            let helpers = [custody.holder.clone(), transfer.other.clone()].into();
            let custody =
                Custody { helpers, transfer: Some(Transfer { passes: 0, ..transfer.clone() }), ..custody.clone() };
            volume.stores(handover, Some(volume.at_step(&custody, Inspecting)));
        }
    }
}

fn is_a_writer_in_mid_run(object: &ObjectState<'_>, volume: &OneVolume<'_>) -> bool {
    object.is_cron_job()
        && object.key.cluster == *volume.holder()
        && object.live().is_some_and(|live| !live.pods.drained)
        && volume.pass.objects.volumes_of(object).next().is_some()
}
