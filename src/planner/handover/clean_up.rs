//! Removes a volume's helper pods, whenever no copy is about to be made.

use std::collections::BTreeSet;

use super::one_volume::OneVolume;
use crate::{
    object::Cluster,
    planner::{
        gate::Handover,
        reason::Wait,
        step::{CleanUp, VolumeTask},
    },
    state::{
        Custody, IdleClaim,
        TransferStep::{Copied, Copying, Inspecting, Stopping},
    },
    world::CopyResult,
};

pub fn after_the_copy(volume: &OneVolume<'_>, handover: &mut Handover) {
    let Some(custody) = volume.custody.filter(|custody| !custody.helpers.is_empty()) else { return };
    let are_needed = matches!(custody.step(), Some(Inspecting | Copying | Copied | Stopping));
    if are_needed || volume.is_being_stored(handover) {
        return;
    }
    if volume.writers().any(|writer| writer.suspended) {
        return volume.waits(handover, Wait::Suspended);
    }
    let clusters: Vec<&Cluster> = custody.helpers.iter().filter(|cluster| !volume.is_abandoned(cluster)).collect();
    if let Some(wait) = clusters.iter().find_map(|cluster| volume.wait_to_know(cluster)) {
        return volume.waits(handover, wait);
    }
    let half_written = clusters.iter().copied().find(|cluster| volume.is_half_written_on(cluster));
    let task = VolumeTask::CleanUp(CleanUp {
        claims: clusters.iter().map(|cluster| volume.on(cluster)).collect(),
        half_written: half_written.map(|cluster| volume.on(cluster)),
    });

    let answer = volume.world.copies.clean_ups.get(&volume.key).filter(|answer| answer.of == task.digest());
    let mut words = format!("removing the helper pods of {}", volume.key.id);
    match answer.map(|answer| &answer.result) {
        Some(CopyResult::Done(fingerprint)) => {
            // A fingerprint is never replaced here. If the files differ from it, someone else has written.
            if let Some(cluster) = half_written
                && let Some(idle) = volume.idle_on(cluster).filter(|idle| idle.fingerprint.is_none())
            {
                volume.notes_idle(handover, cluster, Some(IdleClaim { fingerprint: *fingerprint, ..idle.clone() }));
            }
            return volume.stores(handover, Some(Custody { helpers: BTreeSet::new(), ..custody.clone() }));
        }
        Some(CopyResult::Failed(why) | CopyResult::Refused(why)) => words += &format!(", again after a failure: {why}"),
        Some(CopyResult::NotEmpty) | None => {}
    }
    handover.tasks.push((volume.key.clone(), task));
    volume.waits(handover, Wait::Handover(words));
}
