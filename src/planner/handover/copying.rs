//! The steps in which the holder still serves: inspecting both claims, and copying.

use jiff::SignedDuration;

use super::{
    course::Course,
    one_volume::OneVolume,
    tasks::{self, Reply},
};
use crate::{
    planner::{
        gate::Handover,
        reason::VolumeHold,
        step::{CopyPurpose, MayOverwrite},
    },
    state::{Custody, IdleClaim, IdleContents, Transfer, TransferStep},
};

/// What has changed during a longer copy than this is copied again first, and not in the downtime.
const SHORT_ENOUGH: SignedDuration = SignedDuration::from_secs(30);
/// A volume may change as fast as it is copied.
pub const MOST_PASSES: u8 = 3;

/// Whether the transfer still leads where the data is wanted, and between the claims that it began with.
pub fn can_go_on(volume: &OneVolume<'_>, course: Course<'_>) -> bool {
    let Some((custody, transfer)) = volume.custody.zip(volume.transfer()) else { return false };
    // A claim that is being deleted would wait for our helper pod for ever.
    let is_there = |cluster| match volume.claim_on(cluster) {
        Some(claim) => !claim.terminating,
        None => volume.wait_to_know(cluster).is_some(),
    };
    let has_the_data = volume.claim_on(&custody.holder).is_none_or(|claim| claim.uid == custody.uid);
    let was_inspected = transfer.step == TransferStep::Inspecting || volume.idle_on(&transfer.other).is_some();
    let is_wanted = course == Course::Copy(&transfer.other);
    is_wanted && has_the_data && was_inspected && is_there(&custody.holder) && is_there(&transfer.other)
}

pub fn while_inspecting(volume: &OneVolume<'_>, custody: &Custody, transfer: &Transfer, handover: &mut Handover) {
    let to = &transfer.other;
    let hold = volume.hold_to_overwrite(to, VolumeHold::NotEmpty(volume.on(to)));
    let may_overwrite = match volume.idle_on(to) {
        _ if hold.is_none() => MayOverwrite::Anything,
        Some(IdleClaim { fingerprint: Some(fingerprint), .. }) => MayOverwrite::Only(*fingerprint),
        // This transfer was writing to it, and its helper pod went before the fingerprint could be taken.
        Some(IdleClaim { since, .. }) if *since >= transfer.began => MayOverwrite::Anything,
        _ => MayOverwrite::Nothing,
    };
    match tasks::ask(volume, transfer, CopyPurpose::Inspect(may_overwrite), handover) {
        Err(wait) => volume.waits(handover, wait),
        Ok(Reply::Refused(why)) => volume.is_blocked(handover, why),
        Ok(Reply::NotEmpty) => hold.into_iter().for_each(|hold| volume.is_held(handover, hold)),
        Ok(Reply::Done(_)) => {
            note_half_written(volume, transfer, handover);
            volume.stores(handover, Some(volume.at_step(custody, TransferStep::Copying)));
        }
    }
}

pub fn while_copying(volume: &OneVolume<'_>, custody: &Custody, transfer: &Transfer, handover: &mut Handover) {
    match tasks::ask(volume, transfer, CopyPurpose::WhileServing, handover) {
        Err(wait) => volume.waits(handover, wait),
        Ok(Reply::Refused(why)) => volume.is_blocked(handover, why),
        Ok(Reply::Done(_) | Reply::NotEmpty) => {
            let passes = transfer.passes.saturating_add(1);
            let took_long = volume.world.now.duration_since(transfer.since) > SHORT_ENOUGH;
            let step = if took_long && passes < MOST_PASSES { TransferStep::Copying } else { TransferStep::Copied };
            let custody = Custody { transfer: Some(Transfer { passes, ..transfer.clone() }), ..custody.clone() };
            volume.stores(handover, Some(volume.at_step(&custody, step)));
        }
    }
}

/// This is stored before the first byte is written, and outlasts whatever happens to the plan.
pub fn note_half_written(volume: &OneVolume<'_>, transfer: &Transfer, handover: &mut Handover) {
    let Some(claim) = volume.claim_on(&transfer.other) else { return };
    let contents = IdleContents::HalfWritten;
    let idle = IdleClaim { uid: claim.uid.clone(), contents, fingerprint: None, since: volume.world.now };
    volume.notes_idle(handover, &transfer.other, Some(idle));
}
