//! `onFailure: Rollback`: puts the last Ready version back in force, with no commit.

use std::sync::Arc;

use crate::{
    plan::{Claim, Exit, Version},
    state::{Baseline, DroppedClaim, PlanRecord, RolloutState},
    world::World,
};

/// What the failed version overwrote or retired is restored, whatever its policy. `preserve` still keeps what it created.
pub fn to_the_fallback(world: &World, mut record: PlanRecord) -> PlanRecord {
    let failed = record.version.clone();
    let nothing =
        || Version { digest: Default::default(), claims: [].into(), manifests: [].into(), ..(*failed).clone() };
    let version = record.rollout_state.fallback.clone().unwrap_or_else(|| Arc::new(nothing()));

    record.dropped.retain(|key, dropped| dropped.preserves || !version.claims.contains_key(key));
    for (key, claim) in failed.claims.iter().filter(|(key, _)| !version.claims.contains_key(*key)) {
        let was_absent = world.ledger.object_record(key).is_some_and(|object| object.baseline == Baseline::Absent);
        let exit = claim.exit.min(if was_absent && !claim.is_source() { Exit::Preserve } else { Exit::Revert });
        let dropped = DroppedClaim { claim: Claim { exit, ..claim.clone() }, preserves: false };
        record.dropped.entry(key.clone()).or_insert(dropped);
    }

    let RolloutState { fallback, commits, failure, cutover, downtime, .. } = record.rollout_state;
    let cutover = cutover.stricter(version.rollout.cutover);
    let rollout_state =
        RolloutState { fallback, commits, failure, cutover, downtime, going_back: true, ..RolloutState::default() };
    PlanRecord { version, rollout_state, ..record }
}
