//! Whether a volume's data is to go where it is wanted, and how. Going back asks a person what becomes of the writes.

use super::{one_volume::OneVolume, tasks};
use crate::{
    kinds::volumes::Mount,
    object::{Cluster, Key},
    plan::spec::OnRevert,
    planner::{
        gate::Handover,
        objects::{ObjectState, Wanted},
        reason::{Hold, HoldReason, VolumeHold, WaysBack},
    },
    state::{Aim, Custody, HandoverFailure, TransferStep},
    world::Seen,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Course<'a> {
    Stay,
    Copy(&'a Cluster),
    /// The cluster takes over with the data that it has, when the moment for a downtime has come.
    Discard(&'a Cluster),
    /// The same at once, since nothing serves and nothing has been written.
    Recall(&'a Cluster),
    /// It is held.
    Undecided,
}

pub fn of<'a>(volume: &OneVolume<'a>, all: &[OneVolume<'a>], handover: &mut Handover) -> Course<'a> {
    let Some(to) = volume.destination() else { return Course::Stay };
    let Some(custody) = volume.custody else { return Course::Copy(to) };
    if is_unused_since_the_handover(volume, to) {
        return Course::Recall(to);
    }
    let course = by_the_writes(volume, custody, to, all, handover);
    let failure = all.iter().find_map(failure_in_force).filter(|_| !matches!(course, Course::Discard(_)));
    let Some(failure) = failure else { return course };
    volume.is_held(handover, hold_to_retry(volume, failure));
    if volume.step().is_none() {
        handover.failed = Some(failure.cause.clone());
    }
    Course::Undecided
}

/// A failure of the handover that is wanted now, which nobody has asked to try again.
pub fn failure_in_force<'a>(volume: &OneVolume<'a>) -> Option<&'a HandoverFailure> {
    let failure = volume.custody?.failure.as_ref()?;
    let is_the_same = failure.version == volume.record.version.digest && volume.destination() == Some(&failure.to);
    (is_the_same && volume.pass.objects.unless_approved(hold_to_retry(volume, failure)).is_some()).then_some(failure)
}

fn hold_to_retry(volume: &OneVolume<'_>, failure: &HandoverFailure) -> Hold {
    let reason = VolumeHold::Failed(failure.cause.clone(), volume.holder().clone());
    Hold::on_plan(HoldReason::Volume(reason), volume.plan, &failure.at.to_string())
}

/// Whether the data has just been handed over from `to`, and no writer can have started on it. A writer's record is
/// stored before anything that would start it.
fn is_unused_since_the_handover(volume: &OneVolume<'_>, to: &Cluster) -> bool {
    let cannot_have_run = |writer: &ObjectState<'_>| match writer.record {
        Some(record) if matches!(record.aim, Aim::Stopped | Aim::Absent) => true,
        Some(record) if record.aim == Aim::Run || record.baseline.is_whole() => false,
        _ => matches!(writer.seen, Seen::Absent) && writer.works.is_empty(),
    };
    volume.transfer().is_some_and(|transfer| transfer.step == TransferStep::Starting && transfer.other == *to)
        && volume.writers_on(volume.holder()).all(cannot_have_run)
}

fn by_the_writes<'a>(
    volume: &OneVolume<'a>,
    custody: &Custody,
    to: &'a Cluster,
    all: &[OneVolume<'a>],
    handover: &mut Handover,
) -> Course<'a> {
    let objects = volume.pass.objects;
    let live = volume.claim_on(&custody.holder);
    let is_replaced = custody.round > 0 && live.is_some_and(|live| live.uid != custody.uid);
    let policy = match volume.wanted {
        Wanted::Back(_, copy) => copy.on_revert,
        _ if is_replaced => OnRevert::Hold,
        _ => return Course::Copy(to),
    };
    // The volumes of one application belong together, so the old data of all of them comes back, or that of none.
    let can_discard = matches!(volume.wanted, Wanted::Back(..))
        && all.iter().all(|other| other.destination().is_none_or(|to| has_its_old_data(other, to)));
    let hold = |ways| hold_for_the_writes(volume, custody, to, ways);
    let asked = hold(WaysBack::CopyOrDiscard);
    if can_discard && (policy == OnRevert::Discard || objects.discards_writes(&asked)) {
        return Course::Discard(to);
    }

    let is_unreadable =
        matches!(volume.world.members.seen(&volume.on(&custody.holder)), Seen::Absent | Seen::Unknown(_));
    let copies = (policy == OnRevert::CopyBack && !is_replaced) || objects.unless_approved(asked).is_none();
    if can_discard && (is_unreadable || (copies && tasks::is_refused(volume))) {
        volume.is_held(handover, hold(WaysBack::OnlyDiscard));
    } else if !copies {
        let ways = if can_discard { WaysBack::CopyOrDiscard } else { WaysBack::OnlyCopy };
        volume.is_held(handover, hold(if is_replaced { WaysBack::ClaimReplaced } else { ways }));
    }
    let staying = claims_that_stay_behind(volume, to, all);
    let goes_on = copies && staying.is_empty();
    staying.into_iter().for_each(|hold| volume.is_held(handover, hold));
    if goes_on { Course::Copy(to) } else { Course::Undecided }
}

fn has_its_old_data(volume: &OneVolume<'_>, cluster: &Cluster) -> bool {
    let claim = volume.on(cluster);
    let is_replaced = volume.world.ledger.index.idle_claims.contains_key(&claim) && volume.idle_on(cluster).is_none();
    !matches!(volume.world.members.seen(&claim), Seen::Absent) && !is_replaced && !volume.is_half_written_on(cluster)
}

/// A hold for each claim that the target has gained since the move, as by being scaled up.
fn claims_that_stay_behind(volume: &OneVolume<'_>, to: &Cluster, all: &[OneVolume<'_>]) -> Vec<Hold> {
    let Wanted::Back(_, copy) = volume.wanted else { return Vec::new() };
    let goes_back = |mount: &Mount| all.iter().any(|other| other.key.id == mount.claim && other.is_or_will_be_on(to));
    let mounts = volume.writers_on(volume.holder()).flat_map(ObjectState::mounts);
    let staying = mounts.filter(|mount| !goes_back(mount) && !copy.excludes(mount));
    let hold = |claim: Key| volume.hold(VolumeHold::StaysBehind(claim.clone(), to.clone()), &claim, None);
    staying.filter_map(|mount| volume.pass.objects.unless_approved(hold(mount.claim.on(volume.holder())))).collect()
}

/// Whether a person, and not the plan, has chosen to discard the writes.
pub fn is_discarded_by_a_person(volume: &OneVolume<'_>, to: &Cluster) -> bool {
    let hold = volume.custody.map(|custody| hold_for_the_writes(volume, custody, to, WaysBack::CopyOrDiscard));
    hold.is_some_and(|hold| volume.pass.objects.discards_writes(&hold))
}

fn hold_for_the_writes(volume: &OneVolume<'_>, custody: &Custody, to: &Cluster, ways: WaysBack) -> Hold {
    let claim = volume.on(&custody.holder);
    let uid = volume.claim_on(&custody.holder).map_or(&custody.uid, |live| &live.uid);
    volume.hold(VolumeHold::Writes(claim.clone(), to.clone(), ways), &claim, Some(uid))
}
