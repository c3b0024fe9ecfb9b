//! Moves each copied volume on through its [`TransferStep`]s, in whichever direction its data is wanted.
//!
//! ```text
//! Inspecting ─► Copying ─► Copied ─► Stopping ─► Starting ─► (done)
//!     ▲                      │          │           │ timed out, or the writes are discarded
//!     └────── Resting ◄──────┘          │           ▼
//!                           called off  │       Recalling
//!                                       ▼           │
//!                                    Resuming ◄─────┘
//! ```
//!
//! Each step is stored before anything is done for it. The holder changes in just two places: from Stopping, once the
//! last copy has been compared, and from Recalling. In both, the old holder's writers have stopped.

mod begin;
mod clean_up;
mod copying;
mod course;
mod moment;
mod one_volume;
mod switch;
mod tasks;

use std::collections::BTreeMap;

use self::{course::Course, one_volume::OneVolume};
use super::{
    decision::Next,
    gate::{DataOnMove, Handover, Pass, VolumeMove},
    objects::{ObjectState, Wanted},
    reason::{Block, Wait},
};
use crate::{
    object::PlanName,
    state::{
        Custody,
        TransferStep::{self, Copied, Copying, Inspecting, Recalling, Resting, Resuming, Starting, Stopping},
    },
    words::gather,
};

pub fn advance_all(pass: &Pass<'_>) -> BTreeMap<PlanName, Handover> {
    let by_plan = gather(pass.objects.volumes.iter().map(|volume| (volume.plan, OneVolume::new(pass, volume))));
    by_plan.into_iter().map(|(plan, volumes)| (plan.clone(), advance(&volumes))).collect()
}

/// A plan's volumes are handed over together, so that its downtime is one.
fn advance(volumes: &[OneVolume<'_>]) -> Handover {
    let mut handover = Handover::default();
    let courses: Vec<Course<'_>> = volumes.iter().map(|volume| course::of(volume, volumes, &mut handover)).collect();
    let with_courses = || volumes.iter().zip(courses.iter().copied());
    with_courses().for_each(|(volume, course)| describe(volume, course, &mut handover));

    if let Some((volume, wait)) = volumes.iter().find_map(|volume| Some((volume, must_wait(volume)?))) {
        volume.waits(&mut handover, wait);
        return handover;
    }
    for (volume, course) in with_courses() {
        next_step(volume, course, volumes, &mut handover);
    }
    moment::stop_or_rest(volumes, &courses, &mut handover);
    switch::hand_over(volumes, &courses, &mut handover);
    volumes.iter().for_each(|volume| clean_up::after_the_copy(volume, &mut handover));
    handover
}

/// What keeps anything at all from being done.
fn must_wait(volume: &OneVolume<'_>) -> Option<Wait> {
    if volume.writers().any(ObjectState::is_loading) {
        Some(Wait::Loading)
    } else if volume.writers().any(|writer| writer.has_unsaved_plan) {
        Some(Wait::Saving)
    } else if volume.world.ledger.has_lost_object_record(&volume.key) {
        Some(Wait::Applying(Some("the page of the ledger that it belongs on is lost; restore that".into())))
    } else {
        let has_work = volume.step().is_some() || volume.destination().is_some();
        (has_work && volume.writers().any(|writer| writer.suspended)).then_some(Wait::Suspended)
    }
}

fn next_step(volume: &OneVolume<'_>, course: Course<'_>, all: &[OneVolume<'_>], handover: &mut Handover) {
    if let Wanted::Disputed = volume.wanted {
        let why = "plans run the workloads that mount it on more than one cluster; keep only one of those";
        handover.reasons.push((volume.key.clone(), Next::Block(Block::CannotCopy(volume.key.clone(), why.into()))));
    }
    let Some(custody) = volume.custody else { return begin::take_custody(volume, handover) };
    if let Course::Recall(to) = course {
        return switch::recall(volume, custody, to, handover);
    }
    let Some(transfer) = &custody.transfer else { return begin::at_rest(volume, custody, course, handover) };
    match transfer.step {
        Starting => switch::while_starting(volume, custody, transfer, all, handover),
        Recalling => switch::while_recalling(volume, custody, transfer, handover),
        Resuming => switch::while_resuming(volume, custody, transfer, handover),
        _ if !copying::can_go_on(volume, course) => switch::call_off(volume, custody, None, handover),
        Inspecting => copying::while_inspecting(volume, custody, transfer, handover),
        Copying => copying::while_copying(volume, custody, transfer, handover),
        Stopping => switch::while_stopping(volume, custody, transfer, handover),
        // These wait for the plan's other volumes.
        Copied | Resting => {}
    }
}

/// Notes what the gates, the status and a diff need to know of the volume.
fn describe(volume: &OneVolume<'_>, course: Course<'_>, handover: &mut Handover) {
    let step = volume.custody.and_then(Custody::step);
    let is_in = |steps: &[TransferStep]| step.is_some_and(|step| steps.contains(&step));
    handover.stops_writers |= is_in(&[Stopping, Recalling]);
    if is_in(&[Stopping, Starting, Recalling, Resuming]) {
        handover.down_until = handover.down_until.max(volume.transfer().map(|transfer| volume.deadline(transfer)));
    }
    if is_in(&[Stopping, Recalling]) {
        handover.awaited = volume.transfer().map(|transfer| volume.on(&transfer.other));
    }
    if let Wanted::Misplaced = volume.wanted {
        handover.awaited.get_or_insert_with(|| volume.on(volume.holder()));
    }
    let Some(to) = volume.destination() else { return };
    handover.awaited.get_or_insert_with(|| volume.on(to));
    if begin::has_arrived_unrecorded(volume) {
        return;
    }
    let data = match course {
        Course::Discard(_) | Course::Recall(_) => DataOnMove::Discarded,
        Course::Undecided if matches!(volume.wanted, Wanted::Back(..)) => DataOnMove::Undecided,
        _ => DataOnMove::Copied,
    };
    handover.is_preparing |= matches!(course, Course::Copy(_)) && (step.is_none() || is_in(&[Inspecting, Copying]));
    let from = volume.holder().clone();
    handover.moves.push(VolumeMove { claim: volume.key.id.clone(), from, to: to.clone(), data });
}
