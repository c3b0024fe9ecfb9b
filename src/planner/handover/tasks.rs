//! Asks the executor to inspect or copy a volume, and reads its answer.

use std::time::Duration;

use super::one_volume::OneVolume;
use crate::{
    kinds::volumes,
    object::{Cluster, Digest},
    planner::{
        gate::Handover,
        reason::Wait,
        step::{CopyPurpose, CopySide, CopyTask, VolumeTask},
    },
    state::{Transfer, migration::VolumeProgress},
    world::{Answer, CopyProgress, CopyResult},
};

/// How soon a volume that could not be copied is looked at again. Each look starts two pods.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(60);

/// An answer that settles the matter for now.
pub enum Reply {
    /// With the fingerprint of the receiving claim, if the task has taken it.
    Done(Option<Digest>),
    NotEmpty,
    Refused(String),
}

/// The answer, or else what to say while the task is under way.
pub fn ask(
    volume: &OneVolume<'_>,
    transfer: &Transfer,
    purpose: CopyPurpose,
    handover: &mut Handover,
) -> Result<Reply, Wait> {
    let task = VolumeTask::Copy(task(volume, transfer, purpose)?.into());
    let answer = volume.world.copies.answers.get(&volume.key).filter(|answer| answer.of == task.digest());
    let reply = match answer.map(|answer| &answer.result) {
        Some(CopyResult::Done(fingerprint)) => return Ok(Reply::Done(*fingerprint)),
        Some(CopyResult::NotEmpty) => Reply::NotEmpty,
        Some(CopyResult::Refused(why)) => Reply::Refused(why.clone()),
        Some(CopyResult::Failed(_)) | None => {
            handover.tasks.push((volume.key.clone(), task));
            return Err(Wait::Copy(describe(volume, transfer, purpose, answer, handover)));
        }
    };
    // No watch shows that someone has mended it.
    match answer.and_then(|answer| answer.at.checked_add(ASK_AGAIN_AFTER).ok()) {
        Some(again) if again > volume.world.now => volume.wakes_at(handover, again),
        _ => handover.tasks.push((volume.key.clone(), task)),
    }
    Ok(reply)
}

/// Whether the last look at the volume has found that it cannot be copied.
pub fn is_refused(volume: &OneVolume<'_>) -> bool {
    let answer = volume.world.copies.answers.get(&volume.key);
    volume.step().is_some() && answer.is_some_and(|answer| matches!(answer.result, CopyResult::Refused(_)))
}

fn task(volume: &OneVolume<'_>, transfer: &Transfer, purpose: CopyPurpose) -> Result<CopyTask, Wait> {
    let from = volume.holder();
    let to = &transfer.other;
    if let Some(wait) = volume.wait_to_know(from).or_else(|| volume.wait_to_know(to)) {
        return Err(wait);
    }
    if let Some(wait) = volume.wait_until_vacant(to) {
        return Err(wait);
    }
    let gone = || Wait::Handover(format!("{} is gone, or no workload mounts it", volume.key.id));
    let last = volume.world.copies.answers.get(&volume.key);
    Ok(CopyTask {
        purpose,
        since: transfer.since,
        from: side(volume, from).ok_or_else(gone)?,
        to: side(volume, to).ok_or_else(gone)?,
        image: volume.wanted.with_settings().ok_or_else(gone)?.1.image.clone(),
        writers: volume.writers_on(from).map(|writer| writer.key.id.clone()).collect(),
        reuses_helpers: last.is_some_and(|answer| matches!(answer.result, CopyResult::Done(_))),
    })
}

fn side(volume: &OneVolume<'_>, cluster: &Cluster) -> Option<CopySide> {
    let claim = volume.claim_on(cluster)?;
    // A source may have only the claim, and the workload be new.
    let (workload, mount) = volume.writers_on(cluster).chain(volume.writers()).find_map(|writer| {
        Some((writer.as_it_runs()?, writer.mounts().into_iter().find(|mount| mount.claim == volume.key.id)?))
    })?;
    Some(CopySide {
        claim: volume.on(cluster),
        uid: claim.uid.clone(),
        identity: volume.world.identities.get(cluster).cloned(),
        capacity: volumes::capacity(&claim.object.unpack()),
        workload,
        mount,
    })
}

fn describe(
    volume: &OneVolume<'_>,
    transfer: &Transfer,
    purpose: CopyPurpose,
    answer: Option<&Answer>,
    handover: &mut Handover,
) -> String {
    let route = format!("{} from {} to {}", volume.key.id, volume.holder(), transfer.other);
    let mut words = match purpose {
        CopyPurpose::Inspect(_) => format!("starting helper pods, to copy {route}"),
        CopyPurpose::WhileServing => format!("copying {route}"),
        CopyPurpose::Last(_) => format!("making the last copy of {route}"),
    };
    if let Some(so_far) = volume.world.copies.under_way.get(&volume.key) {
        let progress = progress(volume, transfer, purpose, so_far);
        words += &format!(": {}", progress.figures());
        handover.progress.push(progress);
    } else if let Some(Answer { result: CopyResult::Failed(why), .. }) = answer {
        words += &format!(", again after a failure: {why}");
    }
    words
}

fn progress(
    volume: &OneVolume<'_>,
    transfer: &Transfer,
    purpose: CopyPurpose,
    so_far: &CopyProgress,
) -> VolumeProgress {
    let rate = so_far.bytes_per_second;
    // Files that change while they are copied are sent twice, so the total can be passed.
    let total = so_far.total.filter(|total| *total >= so_far.bytes);
    let signed = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
    VolumeProgress {
        namespace: volume.key.id.namespace.to_string(),
        name: volume.key.id.name.to_string(),
        from: volume.holder().clone(),
        to: transfer.other.clone(),
        last: matches!(purpose, CopyPurpose::Last(_)),
        bytes: signed(so_far.bytes),
        total_bytes: total.map(signed),
        bytes_per_second: signed(rate),
        seconds_left: total.filter(|_| rate > 0).map(|total| signed((total - so_far.bytes).div_ceil(rate))),
    }
}
