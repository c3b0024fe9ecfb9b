//! The steps of the downtime: from when the writers are told to stop, until they are healthy on either side.

use super::{
    copying,
    course::{self, Course},
    one_volume::OneVolume,
    tasks::{self, Reply},
};
use crate::{
    kinds::{Health, Stop},
    object::{Cluster, Digest},
    plan::rollout::show_duration,
    planner::{
        decision::{Next, Readiness},
        gate::{Handover, Note, Proposal},
        reason::Wait,
        step::CopyPurpose,
    },
    state::{
        Custody, HandoverFailure, IdleClaim, IdleContents, Transfer,
        TransferStep::{self, Recalling, Resuming, Starting, Stopping},
        rollout_state::Downtime,
    },
};

/// Asks for the last copy once the writers have stopped. [`hand_over`] acts on the answer.
pub fn while_stopping(volume: &OneVolume<'_>, custody: &Custody, transfer: &Transfer, handover: &mut Handover) {
    let tasks_before = handover.tasks.len();
    let wait = match last_copy(volume, transfer, handover) {
        Ok(Reply::Refused(why)) => {
            let cause = format!("the last copy of {} has failed: {why}", volume.on(&custody.holder));
            return call_off(volume, custody, Some(cause), handover);
        }
        Ok(_) => return,
        Err(wait) => wait,
    };
    let deadline = volume.deadline(transfer);
    if volume.world.now >= deadline && !wait.is_loading() {
        handover.tasks.truncate(tasks_before);
        let what = wait.describe(&volume.on(&custody.holder), volume.plan);
        let cause = format!("the handover took more than {}: {what}", show_duration(volume.record.patience()));
        return call_off(volume, custody, Some(cause), handover);
    }
    // A crash may have come after the claim was noted as whole, and before the holder was changed.
    if handover.tasks.len() > tasks_before && !volume.is_half_written_on(&transfer.other) {
        handover.tasks.truncate(tasks_before);
        copying::note_half_written(volume, transfer, handover);
    }
    volume.wakes_at(handover, deadline);
    volume.waits(handover, wait);
}

fn last_copy(volume: &OneVolume<'_>, transfer: &Transfer, handover: &mut Handover) -> Result<Reply, Wait> {
    if let Some(wait) = volume.wait_to_know(volume.holder()).or_else(|| volume.wait_until_vacant(volume.holder())) {
        return Err(wait);
    }
    let verify = volume.wanted.with_settings().map(|(_, copy)| copy.verify).unwrap_or_default();
    tasks::ask(volume, transfer, CopyPurpose::Last(verify), handover)
}

/// Changes the holder, once all of the plan's volumes have had their last copy.
pub fn hand_over(volumes: &[OneVolume<'_>], courses: &[Course<'_>], handover: &mut Handover) {
    let mut copied: Vec<(&OneVolume<'_>, Digest)> = Vec::new();
    for (volume, course) in volumes.iter().zip(courses) {
        let Some(transfer) = volume.transfer().filter(|transfer| transfer.step == Stopping) else { continue };
        let goes_on = copying::can_go_on(volume, *course) && !volume.is_being_stored(handover);
        match last_copy(volume, transfer, &mut Handover::default()) {
            Ok(Reply::Done(Some(fingerprint))) if goes_on => copied.push((volume, fingerprint)),
            _ => return,
        }
    }
    for (volume, fingerprint) in copied {
        let Some((custody, transfer)) = volume.custody.zip(volume.transfer()) else { continue };
        // The new holder's is for the case that its writers do not start, and it is copied into again.
        for cluster in [&custody.holder, &transfer.other] {
            let whole = volume.claim_on(cluster).map(|claim| IdleClaim {
                uid: claim.uid.clone(),
                contents: IdleContents::Whole,
                fingerprint: Some(fingerprint),
                since: volume.world.now,
            });
            volume.notes_idle(handover, cluster, whole);
        }
        volume.stores(handover, Some(with_the_sides_swapped(volume, custody, transfer, Starting)));
    }
}

fn with_the_sides_swapped(
    volume: &OneVolume<'_>,
    custody: &Custody,
    transfer: &Transfer,
    step: TransferStep,
) -> Custody {
    let holder = transfer.other.clone();
    let swapped = Custody {
        uid: volume.claim_on(&holder).map_or(&custody.uid, |claim| &claim.uid).clone(),
        holder,
        round: custody.round.wrapping_add(1),
        transfer: Some(Transfer { other: custody.holder.clone(), ..transfer.clone() }),
        ..custody.clone()
    };
    volume.at_step(&swapped, step)
}

/// Ends a transfer before the holder has changed. `failure` is its cause, unless it is simply no longer wanted.
pub fn call_off(volume: &OneVolume<'_>, custody: &Custody, failure: Option<String>, handover: &mut Handover) {
    let mut after = match custody.step() {
        Some(Stopping) => volume.at_step(custody, Resuming),
        _ => Custody { transfer: None, ..custody.clone() },
    };
    if let Some((cause, transfer)) = failure.zip(custody.transfer.as_ref()) {
        after.failure = Some(failure_to(volume, &transfer.other, cause));
    }
    volume.stores(handover, Some(after));
}

fn failure_to(volume: &OneVolume<'_>, to: &Cluster, cause: String) -> HandoverFailure {
    HandoverFailure { version: volume.record.version.digest, to: to.clone(), at: volume.world.now, cause }
}

pub fn while_starting(
    volume: &OneVolume<'_>,
    custody: &Custody,
    transfer: &Transfer,
    all: &[OneVolume<'_>],
    handover: &mut Handover,
) {
    // A side that cannot be read may be serving well, and one that cannot be read cannot be started.
    if let Some(wait) = volume.wait_to_know(&custody.holder) {
        return volume.waits(handover, wait);
    }
    let is_handed_over = |other: &&OneVolume<'_>| other.step() == Some(Starting) && *other.holder() == custody.holder;
    let writers = all.iter().filter(is_handed_over).flat_map(|other| other.writers_on(&custody.holder));
    let writers: Vec<Proposal<'_>> = writers.map(|writer| volume.pass.of(writer)).collect();
    let mut not_up = writers.iter().copied().filter(|step| !is_up(*step));
    let Some(first) = not_up.clone().find(|step| symptom(*step).is_some()).or_else(|| not_up.next()) else {
        return finish(volume, custody, transfer, handover);
    };

    let deadline = volume.deadline(transfer);
    let failed_already = all.iter().find_map(course::failure_in_force).cloned();
    let is_loading = matches!(first.decision.next, Next::Wait(Wait::Loading));
    if (volume.world.now < deadline && failed_already.is_none()) || is_loading {
        volume.wakes_at(handover, deadline);
        return volume.waits(handover, Wait::Handover(format!("waiting for {} to start", first.object.key)));
    }
    if let Some(wait) = volume.wait_to_know(&transfer.other).filter(|_| !volume.is_abandoned(&transfer.other)) {
        return volume.waits(handover, wait);
    }
    // A pod that is ready may have acknowledged writes, which only a person or `onRevert` may give up. The plan then
    // fails as any other does.
    let has_served = writers.iter().any(|step| step.object.live().is_some_and(|live| live.pods.is_serving()));
    if (has_served && failed_already.is_none()) || volume.claim_on(&transfer.other).is_none() {
        return volume.stores(handover, Some(Custody { transfer: None, ..custody.clone() }));
    }
    let failure = failed_already.unwrap_or_else(|| {
        let timeout = show_duration(volume.record.patience());
        let why = symptom(first).map_or_else(String::new, |symptom| format!(": {symptom}"));
        failure_to(volume, &custody.holder, format!("{} did not start within {timeout}{why}", first.object.key))
    });
    volume.stores(handover, Some(Custody { failure: Some(failure), ..volume.at_step(custody, Recalling) }));
}

fn is_up(Proposal { object: writer, decision, .. }: Proposal<'_>) -> bool {
    match (&decision.readiness, writer.live()) {
        (Readiness::Up, _) => true,
        // Its plan has been reverted since, so nothing else judges it.
        (Readiness::NotNeeded, Some(live)) => {
            live.pods.is_finished() || (live.health == Health::Healthy && live.stamp.is_none())
        }
        // A Job may have deleted itself.
        (Readiness::NotNeeded, None) => writer.kind.stop == Some(Stop::Suspend) || writer.is_back_home(),
        (Readiness::Coming | Readiness::Sick(_) | Readiness::Gone(_), _) => false,
    }
}

fn symptom<'a>(step: Proposal<'a>) -> Option<&'a str> {
    match (&step.decision.next, &step.decision.readiness) {
        (Next::Wait(Wait::Unhealthy(why) | Wait::Applying(Some(why))), _)
        | (_, Readiness::Sick(Wait::Unhealthy(why))) => Some(why),
        _ => step.object.failure().map(|failure| &*failure.message),
    }
}

/// The plan's record gets the downtime first, since the custody may go next.
fn finish(volume: &OneVolume<'_>, custody: &Custody, transfer: &Transfer, handover: &mut Handover) {
    let noted = volume.record.rollout_state.downtime;
    match transfer.down_since {
        Some(from) if noted.is_none_or(|downtime| downtime.until < transfer.since) => {
            volume
                .pass
                .note(volume.plan, Note::Downtime(Downtime { from, until: volume.world.now.max(transfer.since) }));
            volume.waits(handover, Wait::Saving);
        }
        _ => volume.stores(handover, Some(Custody { transfer: None, ..custody.clone() })),
    }
}

/// Has the holder's writers stop, so that `to` can take over with the data that it has.
pub fn recall(volume: &OneVolume<'_>, custody: &Custody, to: &Cluster, handover: &mut Handover) {
    let down_since = custody.transfer.as_ref().and_then(|transfer| transfer.down_since).or(Some(volume.world.now));
    let mut recalling = volume.with_transfer(custody, to, Recalling);
    recalling.transfer.iter_mut().for_each(|transfer| transfer.down_since = down_since);
    volume.stores(handover, Some(Custody { failure: None, ..recalling }));
}

pub fn while_recalling(volume: &OneVolume<'_>, custody: &Custody, transfer: &Transfer, handover: &mut Handover) {
    let is_still_wanted = custody.failure.is_some() || volume.destination() == Some(&transfer.other);
    if !is_still_wanted {
        return volume.stores(handover, Some(volume.at_step(custody, Resuming)));
    }
    let holder = &custody.holder;
    match volume.wait_to_know(holder).or_else(|| volume.wait_until_vacant(holder)) {
        Some(wait) if !volume.is_abandoned(holder) => volume.waits(handover, wait),
        _ => volume.stores(handover, Some(with_the_sides_swapped(volume, custody, transfer, Resuming))),
    }
}

/// There is nothing else to fall back on, so after `healthTimeout` the writers are left to their own steps.
pub fn while_resuming(volume: &OneVolume<'_>, custody: &Custody, transfer: &Transfer, handover: &mut Handover) {
    let mut writers = volume.writers_on(&custody.holder).map(|writer| volume.pass.of(writer));
    let Some(writer) = writers.find(|step| !step.object.seen.is_known() || !is_up(*step)) else {
        return finish(volume, custody, transfer, handover);
    };
    let deadline = volume.deadline(transfer);
    if volume.world.now >= deadline {
        return volume.stores(handover, Some(Custody { transfer: None, ..custody.clone() }));
    }
    volume.wakes_at(handover, deadline);
    volume.waits(handover, Wait::Handover(format!("waiting for {} to start again", writer.object.key)));
}
