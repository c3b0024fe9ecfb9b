//! Making and storing an object's record.

use super::health;
use crate::{
    object::borrowed::Borrow,
    plan::Origin,
    planner::{
        decision::Next,
        karmada,
        objects::{ObjectState, Objects},
    },
    state::{Aim, Baseline, Content, FoundAs, ObjectRecord, Side},
    world::{Live, Owner},
};

/// The step that stores `record`. None if the ledger has it.
pub fn store(object: &ObjectState<'_>, record: &ObjectRecord) -> Option<Next> {
    (object.record != Some(record)).then(|| Next::store(record.clone()))
}

/// `step`, once `record` is stored.
pub fn store_before(object: &ObjectState<'_>, record: &ObjectRecord, step: Next) -> Next {
    store(object, record).unwrap_or(step)
}

/// The next step in getting rid of the object's Work. None if it has none.
pub fn drop_work(object: &ObjectState<'_>) -> Option<Next> {
    let (work, own) = object.work()?;
    Some(karmada::drop_work(object.world, work, own, object.abandoned))
}

/// All of `live` as a baseline. The stored one is reused if the object has not changed.
pub fn whole_baseline(object: &ObjectState<'_>, live: &Live) -> Baseline {
    match object.record.map(|record| &record.baseline) {
        Some(stored @ Baseline::Whole { uid, digest, .. }) if *uid == live.uid && *digest == live.original_digest() => {
            stored.clone()
        }
        _ => Baseline::Whole { uid: live.uid.clone(), digest: live.original_digest(), object: live.original() },
    }
}

/// The record for an object that has none.
///
/// If the object has our marks, the hub has been lost. It then gets no new baseline, since what it holds now is ours
/// and not what was there before.
pub fn first_record(object: &ObjectState<'_>, live: &Live, aim: Aim) -> ObjectRecord {
    let baseline = match &live.stamp {
        _ if live.is_marked() => Baseline::Lost,
        Some(stamp) => Baseline::Fields(stamp.clone()),
        None if live.owner == Owner::Retained && !object.is_source() => Baseline::Absent,
        None => Baseline::Intact,
    };
    let is_untouched = !live.is_marked() && live.stamp.is_none();
    ObjectRecord {
        uid: Some(live.uid.clone()),
        prior_health: if is_untouched { health::as_found(live) } else { None },
        content: if live.is_marked() { Content::Ours } else { Content::AsFound },
        side: if object.is_source() || live.stamp.is_some() { Side::Home } else { Side::Away },
        found_as: object.stop().map_or(FoundAs::NotRunning, |stop| found_as(&stop, live)),
        ..ObjectRecord::new(baseline, aim, &live.api_version)
    }
}

fn found_as(stop: &Borrow, live: &Live) -> FoundAs {
    let was_stopped = match &live.stamp {
        Some(stamp) => stop.was_so_before(stamp),
        None => live.pods.is_stopped(),
    };
    if was_stopped { FoundAs::NotRunning } else { FoundAs::Running }
}

/// `record`, with `live` as the object that it is about.
pub fn about(record: ObjectRecord, live: &Live) -> ObjectRecord {
    let is_ours = live.is_marked() || (record.has_our_content() && record.is_about(&live.uid));
    let content = if is_ours { Content::Ours } else { Content::AsFound };
    ObjectRecord { uid: Some(live.uid.clone()), content, ..record }
}

/// Whether a source that Homeward once took over is the only copy from before any plan. Its baseline is then what a
/// revert brings up, and the targets have to wait for it.
pub fn is_the_only_original(object: &ObjectState<'_>, objects: &Objects<'_>, record: &ObjectRecord) -> bool {
    record.baseline.is_whole()
        && object.claim().origin != Origin::Copied
        && !objects.copies(object).any(|copy| copy.record.is_some_and(ObjectRecord::is_home))
}
