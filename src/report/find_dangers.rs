//! Looks through a diff for what a reviewer must not miss.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    change::Change,
    danger::{Danger, Kind},
    diff::Diff,
};
use crate::{
    object::{Key, PlanName},
    plan::{
        Claim, Exit, Origin, Rollout, Version,
        rollout::Eviction,
        spec::{ConflictResolution, OnFailure, OnRevert, OnTimeout, WindowKind},
    },
    planner,
    planner::{Action, DataOnMove, Outcome, VolumeMove},
    state::{Checkpoint, PlanRecord, migration::Phase},
    words::{gather, some},
    world::World,
};

/// A message names this many objects or clusters, and counts the rest.
const NAMED: usize = 6;

pub fn find(diff: &Diff, world: &World, outcome: &Outcome) -> Vec<Danger> {
    let mut dangers = BTreeSet::new();
    for (plan, changes) in gather(diff.changes.iter().map(|change| (&change.plan, change))) {
        dangers.extend(of_actions(plan, &changes));
        if diff.rollbacks.contains(plan) {
            dangers.extend(undone_move(plan, &changes));
        }
        if let Some(record) = outcome.records.get(plan) {
            dangers.extend(of_the_cutover(plan, record, &changes, diff, world));
        }
    }
    // Blockers have lines of their own.
    for held in diff.blocked.iter().filter(|blocked| blocked.phase == Phase::Held && blocked.reason != "Blocker") {
        dangers.insert(Danger { kind: Kind::Hold, plan: held.plan.clone(), message: held.message.clone() });
    }
    dangers.extend(outcome.volume_moves.iter().flat_map(|(plan, moves)| of_the_handover(plan, moves)));
    let unpaused = planner::unpaused_applications(outcome).into_iter();
    dangers.extend(unpaused.map(|(plan, message)| Danger { kind: Kind::NotPaused, plan, message }));
    dangers.extend(weakened(world, outcome));
    dangers.into_iter().collect()
}

/// What is deleted, retired, taken over or left behind, and what the garbage collector takes with it.
fn of_actions(plan: &PlanName, changes: &[&Change]) -> Vec<Danger> {
    let mut dangers = Vec::new();
    let kinds = [
        (Action::Delete, Kind::Deletion),
        (Action::Retire, Kind::Retirement),
        (Action::TakeOver, Kind::Takeover),
        (Action::Retain, Kind::Retained),
    ];
    for (action, kind) in kinds {
        for message in places(changes.iter().copied().filter(|change| change.action == action)) {
            dangers.push(Danger { kind, plan: plan.clone(), message });
        }
    }
    for change in changes.iter().filter(|change| !change.goes_with.is_empty()) {
        let owned = some(&change.goes_with, NAMED);
        let back = if change.action == Action::Retire { "; a revert brings that back, except volumes" } else { "" };
        let message = format!("{owned} on {}, with its owner {}{back}", change.cluster, change.id);
        dangers.push(Danger { kind: Kind::Deletion, plan: plan.clone(), message });
    }
    dangers
}

fn of_the_handover(plan: &PlanName, moves: &[VolumeMove]) -> Vec<Danger> {
    let mut dangers = Vec::new();
    for ((from, to, data), claims) in gather(moves.iter().map(|one| ((&one.from, &one.to, one.data), &one.claim))) {
        let claims = some(claims, NAMED);
        let message = format!("what mounts {claims} stops on {from} before it starts on {to}");
        dangers.push(Danger { kind: Kind::Downtime, plan: plan.clone(), message });
        if data == DataOnMove::Discarded {
            let message = format!("{to} wakes without what was written to {claims} on {from}");
            dangers.push(Danger { kind: Kind::DiscardedWrites, plan: plan.clone(), message });
        }
    }
    dangers
}

/// A rollback that wakes a retired source. Whoever removed the plan may only have meant to tidy up.
fn undone_move(plan: &PlanName, changes: &[&Change]) -> Option<Danger> {
    let woken = changes.iter().find(|change| change.action == Action::Restore && !change.down)?;
    let fix = "to finish the move instead, set finalized: true first";
    let message = format!("the plan was never finalized, so the retired {} comes back; {fix}", woken.cluster);
    Some(Danger { kind: Kind::FinishedMoveUndone, plan: plan.clone(), message })
}

/// A cutover that will wait for a person, or one that leaves no time to move traffic.
fn of_the_cutover(
    plan: &PlanName,
    record: &PlanRecord,
    changes: &[&Change],
    diff: &Diff,
    world: &World,
) -> Vec<Danger> {
    let mut dangers = Vec::new();
    let going_down: BTreeSet<_> =
        changes.iter().filter(|change| change.down && change.cuts_over).map(|change| &change.cluster).collect();
    if going_down.is_empty() {
        return dangers;
    }
    let is_held_already = diff.blocked.iter().any(|blocked| blocked.plan == *plan && blocked.reason == "Cutover");
    if record.rollout_state.cutover.manual && !is_held_already && record.awaits(Checkpoint::Cutover) {
        let message = format!("the cutover is manual, so nothing goes down until `homeward approve {plan}`");
        dangers.push(Danger { kind: Kind::Hold, plan: plan.clone(), message });
    }
    let takes_traffic = |key: &Key| world.members.seen(key).live().is_some_and(|live| live.takes_traffic());
    let keys = record.claims().map(|(key, _)| key);
    let entrances = some(keys.filter(|key| going_down.contains(&key.cluster) && takes_traffic(key)), NAMED);
    let has_weights = record.passage.as_ref().is_some_and(|passage| !passage.traffic.weights.is_empty());
    if !entrances.is_empty() && !record.rollout_state.cutover.pauses() && !has_weights {
        let message = format!("{entrances} stops serving with no time to move traffic; set spec.cutover");
        dangers.push(Danger { kind: Kind::NoCutoverPause, plan: plan.clone(), message });
    }
    dangers
}

/// The objects, and where. Clusters that have the same objects are named together.
fn places<'a>(changes: impl Iterator<Item = &'a Change>) -> impl Iterator<Item = String> {
    let objects = gather(changes.map(|change| (&change.cluster, &change.id)));
    let clusters = gather(objects.into_iter().map(|(cluster, objects)| (objects, cluster)));
    clusters.into_iter().map(|(objects, clusters)| format!("{} on {}", some(objects, NAMED), some(clusters, NAMED)))
}

/// The policies that a new version makes less safe. Versions are compared by the objects that they claim, so renaming
/// the plan hides nothing.
fn weakened(world: &World, outcome: &Outcome) -> Vec<Danger> {
    let stored = world.ledger.plan_records();
    let changed = outcome.records.iter().filter(|(plan, new)| {
        stored.get(*plan).is_none_or(|old| old.version.digest != new.version.digest || new.removal.is_some())
    });
    let changed: Vec<_> = changed.collect();
    let mut before: HashMap<&Key, (&Claim, &Version)> = HashMap::new();
    for old in changed.iter().filter_map(|(plan, _)| stored.get(*plan)) {
        before.extend(old.version.claims.iter().map(|(key, claim)| (key, (claim, &*old.version))));
    }
    let mut dangers = Vec::new();
    for (plan, record) in changed {
        let mut on_objects = BTreeMap::<_, Vec<&Key>>::new();
        let mut earlier = BTreeMap::new();
        let declared =
            record.version.claims.iter().filter(|(_, claim)| claim.origin == Origin::Declared && !claim.is_source());
        for (key, new) in declared {
            let own = stored.get(plan).and_then(|old| Some((old.version.claims.get(key)?, &*old.version)));
            let Some((old, version)) = own.or(before.get(key).copied()).filter(|(old, _)| !old.is_source()) else {
                continue;
            };
            weaker_claim(old, new).for_each(|how| on_objects.entry(how).or_default().push(key));
            earlier.insert(version.digest, version);
        }
        let on_the_plan: BTreeSet<_> = earlier.values().flat_map(|old| weaker_rollout(old, &record.version)).collect();
        let on_objects = on_objects.into_iter().map(|(how, keys)| format!("{how}, for {}", some(keys, 3)));
        let messages = on_objects.chain(on_the_plan.into_iter().map(Into::into));
        dangers.extend(messages.map(|message| Danger { kind: Kind::WeakerPolicy, plan: plan.clone(), message }));
    }
    dangers
}

fn weaker_claim(old: &Claim, new: &Claim) -> impl Iterator<Item = &'static str> {
    let discards =
        |claim: &Claim| claim.writes.as_ref().is_some_and(|writes| writes.copy.on_revert == OnRevert::Discard);
    let checks = [
        (
            old.exit == Exit::Finalize && new.exit < old.exit,
            "finalized is taken back, so removing the plan is a rollback again",
        ),
        (old.exit == Exit::Preserve && new.exit < old.exit, "preserveResourcesOnDeletion is turned off"),
        (
            old.conflict == ConflictResolution::Abort && new.conflict != old.conflict,
            "conflictResolution becomes Overwrite",
        ),
        (!old.disposable && new.disposable, "on-removal becomes delete, even of data"),
        (!old.ignore_health && new.ignore_health, "health is ignored"),
        (!discards(old) && discards(new), "onRevert becomes Discard, so going back loses the target's writes"),
    ];
    checks.into_iter().filter(|(weaker, _)| *weaker).map(|(_, how)| how)
}

/// Whether some target no longer waits for another.
fn merges_waves(old: &Version, new: &Version) -> bool {
    let kept = || old.targets.keys().filter(|cluster| new.targets.contains_key(*cluster));
    let waits = |version: &Version, later, earlier| version.rollout.wave(later) > version.rollout.wave(earlier);
    old.rollout.waves != new.rollout.waves
        && kept().any(|later| kept().any(|earlier| waits(old, later, earlier) && !waits(new, later, earlier)))
}

fn check_names(version: &Version) -> BTreeSet<&String> {
    version.procedure.iter().flat_map(|procedure| &procedure.checks).map(|check| &check.name).collect()
}

fn weaker_rollout(before: &Version, after: &Version) -> impl Iterator<Item = &'static str> + use<> {
    let old = &before.rollout;
    let new = &after.rollout;
    let drain = |loosened: fn(&Eviction, &Eviction) -> bool| {
        old.eviction.as_ref().zip(new.eviction.as_ref()).is_some_and(|(old, new)| loosened(old, new))
    };
    let of = |rollout: &Rollout, kind| {
        rollout.windows.iter().filter(|w| w.written.kind == kind).cloned().collect::<Vec<_>>()
    };
    let allowed = of(old, WindowKind::Allow);
    let allows = of(new, WindowKind::Allow);
    let wider = !allowed.is_empty() && (allows.is_empty() || allows.iter().any(|window| !allowed.contains(window)));
    let drains = |rollout: &Rollout| rollout.eviction.as_ref().map(|eviction| eviction.policy);
    let checks = [
        (old.cutover.manual && !new.cutover.manual, "the cutover needs no approval any more"),
        (new.cutover.delay < old.cutover.delay, "the cutover's delay is shorter"),
        (
            of(old, WindowKind::Deny).iter().any(|window| !new.windows.contains(window)),
            "a Deny window is removed or changed",
        ),
        (wider, "changes may start outside the old Allow windows"),
        (
            old.on_failure == OnFailure::Rollback && new.on_failure != old.on_failure,
            "a failure is no longer rolled back",
        ),
        (!old.depends_on.is_subset(&new.depends_on), "a plan is taken out of dependsOn"),
        (drains(old).is_some() && drains(old) != drains(new), "the source's eviction policy is removed or changed"),
        (
            drain(|old, new| old.on_timeout == OnTimeout::Hold && new.on_timeout != old.on_timeout),
            "a pod whose eviction times out is taken down anyway",
        ),
        (
            drain(|old, new| {
                (new.local_storage_pods && !old.local_storage_pods) || (new.volume_claim_pods && !old.volume_claim_pods)
            }),
            "pods with storage may be evicted",
        ),
        (drain(|old, new| new.max_unavailable.of(100) > old.max_unavailable.of(100)), "maxUnavailable is raised"),
        (before.moves_traffic() && !after.moves_traffic(), "traffic is no longer moved, nor moved back by a revert"),
        (!check_names(before).is_subset(&check_names(after)), "a check is removed"),
        (merges_waves(before, after), "a target no longer waits for an earlier wave"),
    ];
    checks.into_iter().filter(|(weaker, _)| *weaker).map(|(_, how)| how)
}
