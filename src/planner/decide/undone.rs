//! Someone has undone a pause or a retiring. Homeward does not fight them, and starts over in only two cases:
//!
//! - The plan's pauses have changed since, as they do when a person adds the one that was missing.
//! - It was the last write of a tool that has just been paused. A pause keeps a controller from beginning a reconcile,
//!   but one that is under way runs to its end, and applies with force what it had set out to apply.

use std::time::Duration;

use super::volumes;
use crate::{
    kinds::tools,
    object::Json,
    planner::objects::{ObjectState, Objects},
    state::ObjectRecord,
    world::Live,
};

/// For how long after a pause a tool's write is put down to a reconcile that was under way.
const TIME_TO_FINISH: Duration = Duration::from_secs(60);

pub enum Answer {
    /// This record has to be stored first.
    StartOver(Box<ObjectRecord>),
    /// It names the field manager that undid it, if that is known.
    GiveWay(Option<String>),
}

/// `field` is one that was undone. `again` is the object's record as it has to be for a fresh start.
pub fn answer(
    object: &ObjectState<'_>,
    objects: &Objects<'_>,
    live: &Live,
    field: Option<&str>,
    again: ObjectRecord,
) -> Answer {
    if again.under_pauses != objects.pause_digest(object) {
        return Answer::StartOver(again.into());
    }
    let writer = live.writer(field);
    // An API server keeps no note of who has removed a field, so that may have been a person.
    let is_certain = again.was_replaced_by(&live.uid) || field.is_some_and(|field| live.object.unpack().has(field));
    let is_by_a_tool = is_certain && writer.as_deref().is_some_and(tools::is_a_reconciler);
    let paused_at = objects.last_paused(object);
    let is_in_time = paused_at.is_some_and(|at| object.world.now.duration_since(at).unsigned_abs() < TIME_TO_FINISH);
    let is_the_first = again.redone_for != paused_at;
    // A source that has run again may have written data that the target lacks, so a person has to look.
    let may_have_written = object.is_to_retire() && (live.pods.mount_volumes() || volumes::is_migrated(object));
    if is_by_a_tool && is_in_time && is_the_first && !may_have_written {
        return Answer::StartOver(ObjectRecord { redone_for: paused_at, ..again }.into());
    }
    Answer::GiveWay(writer)
}
