//! A volume that has no transfer: taking custody of it, beginning a transfer, and forgetting it.

use super::{
    course::{self, Course},
    one_volume::OneVolume,
};
use crate::{
    kinds::volumes,
    object::{Cluster, ObjectId},
    plan::spec::VolumeCopy,
    planner::{
        gate::Handover,
        objects::{ObjectState, Wanted, is_asleep},
        reason::{Hold, VolumeHold, Wait},
    },
    state::{Aim, Custody, TransferStep},
};

/// Whether the target runs and the source is retired, though no custody says so. The plan has then moved without
/// copying, or the claim is a later addition, or the hub's state was lost. In each case the target has the data.
pub fn has_arrived_unrecorded(volume: &OneVolume<'_>) -> bool {
    let Some(target) = volume.destination().filter(|_| volume.custody.is_none()) else { return false };
    let runs = |writer: &ObjectState<'_>| writer.live().is_some_and(|live| live.is_marked() && live.stamp.is_none());
    volume.writers_on(target).any(runs) && volume.writers_on(volume.holder()).all(is_retired)
}

fn is_retired(writer: &ObjectState<'_>) -> bool {
    match writer.live() {
        Some(live) => live.stamp.is_some() && live.pods.is_stopped(),
        None if writer.seen.is_known() => true,
        None => writer.record.is_some_and(|record| record.has_reached(Aim::Stopped) || record.has_reached(Aim::Absent)),
    }
}

pub fn take_custody(volume: &OneVolume<'_>, handover: &mut Handover) {
    let Some(target) = volume.destination() else { return };
    let source = volume.holder();
    let holder = if has_arrived_unrecorded(volume) { target } else { source };
    if let Some(wait) = volume.wait_to_know(target).or_else(|| volume.wait_to_know(holder)) {
        return volume.waits(handover, wait);
    }
    let Some(claim) = volume.claim_on(holder) else { return await_the_claim(volume, holder, handover) };
    if holder == source {
        if volume.is_half_written_on(source) {
            let why = "it holds a copy that was not finished; move from the cluster that has the whole data";
            return volume.is_blocked(handover, why.into());
        }
        // Both sides have run. Custody would stop the target and wake the source, so a person has to agree first.
        let has_run = volume
            .writers_on(target)
            .find(|writer| writer.runs() || writer.live().is_some_and(|live| live.is_marked()));
        if let Some(writer) = has_run
            && let Some(hold) = volume.hold_to_overwrite(target, VolumeHold::InUse(writer.key.clone()))
        {
            return volume.is_held(handover, hold);
        }
    }
    let writers = volume.writers().map(|writer| writer.key.id.on(source)).collect();
    let custody = Custody::new(holder.clone(), claim.uid.clone(), [source.clone(), target.clone()].into(), writers);
    volume.stores(handover, Some(Custody { round: u32::from(holder == target), ..custody }));
}

fn await_the_claim(volume: &OneVolume<'_>, cluster: &Cluster, handover: &mut Handover) {
    if let Some(wait) = volume.wait_until_prepared(cluster) {
        return volume.waits(handover, wait);
    }
    let fix = match volume.wanted {
        Wanted::Back(..) => "create an empty one there, and it is copied into",
        _ => "create it there, add it to the plan, or set propagateDeps: true",
    };
    volume.is_blocked(handover, format!("{cluster} has no such claim; {fix}"));
}

pub fn at_rest(volume: &OneVolume<'_>, custody: &Custody, course: Course<'_>, handover: &mut Handover) {
    if volume.world.ledger.index.idle_claims.contains_key(&volume.on(&custody.holder)) {
        return volume.notes_idle(handover, &custody.holder, None);
    }
    if !custody.helpers.is_empty() {
        return;
    }
    if custody.failure.is_some() && course::failure_in_force(volume).is_none() {
        return volume.stores(handover, Some(Custody { failure: None, ..custody.clone() }));
    }
    if let Course::Copy(to) = course {
        return begin_a_transfer(volume, custody, to, handover);
    }
    // Custody is what wakes the holder's writers, and what lets them wake without a hold.
    let is_needed = !matches!(volume.wanted, Wanted::WhereItIs | Wanted::Misplaced)
        || volume.writers_on(&custody.holder).any(has_yet_to_wake);
    if !is_needed {
        volume.stores(handover, None);
    }
}

fn has_yet_to_wake(writer: &ObjectState<'_>) -> bool {
    !writer.is_gone_for_good() && (is_asleep(writer) || writer.live().is_some_and(|live| live.stamp.is_some()))
}

fn begin_a_transfer(volume: &OneVolume<'_>, custody: &Custody, to: &Cluster, handover: &mut Handover) {
    let from = &custody.holder;
    if let Some(wait) = volume.wait_to_know(from).or_else(|| volume.wait_to_know(to)) {
        return volume.waits(handover, wait);
    }
    let Some(source) = volume.claim_on(from) else {
        return volume.is_blocked(handover, "it has been deleted; restore it from a backup, or revert".into());
    };
    if let Some(why) = obstacle(volume, from, to) {
        return volume.is_blocked(handover, why);
    }
    let Some(receiver) = volume.claim_on(to) else { return await_the_claim(volume, to, handover) };
    if let Some(wait) = volume.wait_until_prepared(to) {
        return volume.waits(handover, wait);
    }
    if receiver.terminating {
        return volume.waits(handover, Wait::Behind(volume.on(to), Wait::to_go(receiver).into()));
    }
    if let Some(writer) = volume.writers_on(to).find(|writer| writer.runs())
        && let Some(hold) = volume.hold_to_overwrite(to, VolumeHold::InUse(writer.key.clone()))
    {
        return volume.is_held(handover, hold);
    }
    if let Some(hold) = job_that_would_run_again(volume, from, to) {
        return volume.is_held(handover, hold);
    }
    let custody = Custody { uid: source.uid.clone(), helpers: [from.clone(), to.clone()].into(), ..custody.clone() };
    volume.stores(handover, Some(volume.with_transfer(&custody, to, TransferStep::Inspecting)));
}

/// A Job that has filled the volume once, or changed its schema, would do so again on the target.
fn job_that_would_run_again(volume: &OneVolume<'_>, from: &Cluster, to: &Cluster) -> Option<Hold> {
    let is_finished = |job: &ObjectState<'_>| job.live().is_some_and(|live| live.pods.is_finished());
    let has_run = |id: &ObjectId| volume.writers_on(from).any(|job| job.key.id == *id && is_finished(job));
    let mut again = volume.writers_on(to).filter(|job| job.is_to_run() && !is_finished(job) && has_run(&job.key.id));
    again.find_map(|job| {
        let reason = VolumeHold::JobRunsAgain(job.key.clone(), volume.key.id.clone());
        volume.pass.objects.unless_approved(volume.hold(reason, job.key, None))
    })
}

/// What Git could not show, since it is so only on the clusters.
fn obstacle(volume: &OneVolume<'_>, from: &Cluster, to: &Cluster) -> Option<String> {
    let is_a_block_device = |cluster: &&Cluster| {
        volume.claim_on(cluster).is_some_and(|claim| volumes::is_a_block_device(&claim.object.unpack()))
    };
    if let Some(cluster) = [from, to].into_iter().find(is_a_block_device) {
        return Some(format!("it is a block device on {cluster}, and only files are copied; exclude it"));
    }
    if let Some(writer) =
        volume.writers_on(from).find(|one| one.live().is_some_and(|live| live.pods.lose_volumes_when_scaled()))
    {
        return Some(format!("stopping {} would delete its claims; set whenScaled: Retain there", writer.key));
    }
    let Wanted::Onward(_, copy) = volume.wanted else { return None };
    volume.writers_on(from).find_map(|writer| claim_left_behind(writer, copy))
}

/// A source may have more replicas or more volumes than Git says.
fn claim_left_behind(writer: &ObjectState<'_>, copy: &VolumeCopy) -> Option<String> {
    let copied: Vec<_> = writer.claims.iter().flat_map(|one| one.claim.volumes(&writer.key.id)).collect();
    let left = writer.mounts().into_iter().find(|mount| !copied.contains(&mount.claim) && !copy.excludes(mount))?;
    Some(format!(
        "{} also mounts {}, which would be left behind; give the manifest the replicas and volumes that it has there, \
         or exclude that claim",
        writer.key, left.claim.name
    ))
}
