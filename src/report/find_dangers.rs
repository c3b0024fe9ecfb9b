//! Looks through a diff for what a reviewer must not miss.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    change::Change,
    danger::{Danger, Kind},
    diff::Diff,
};
use crate::{
    object::Key,
    plan::{
        Claim, Exit, Origin, Rollout, Version,
        rollout::Eviction,
        spec::{ConflictResolution, OnFailure, OnTimeout, WindowKind},
    },
    planner::{Action, Outcome},
    state::{Checkpoint, migration::Phase},
    words::{gather, some},
    world::World,
};

const NAMED: usize = 6;

pub fn find(diff: &Diff, world: &World, outcome: &Outcome) -> Vec<Danger> {
    let mut dangers = BTreeSet::new();
    for (plan, changes) in gather(diff.changes.iter().map(|change| (&change.plan, change))) {
        let mut add = |kind, message| dangers.insert(Danger { kind, plan: plan.clone(), message });
        let kinds = [
            (Action::Delete, Kind::Deletion),
            (Action::Retire, Kind::Retirement),
            (Action::TakeOver, Kind::Takeover),
            (Action::Retain, Kind::Retained),
        ];
        for (action, kind) in kinds {
            for place in places(changes.iter().copied().filter(|change| change.action == action)) {
                add(kind, place);
            }
        }
        for change in changes.iter().filter(|change| !change.goes_with.is_empty()) {
            let (owned, cluster) = (some(&change.goes_with, NAMED), &change.cluster);
            let back = if change.action == Action::Retire { "; a revert brings that back, except volumes" } else { "" };
            add(Kind::Deletion, format!("{owned} on {cluster}, with its owner {}{back}", change.id));
        }
        let woken = changes.iter().find(|change| change.action == Action::Restore && !change.down);
        if let Some(woken) = woken.filter(|_| diff.rollbacks.contains(plan)) {
            let fix = "to end the move instead, set finalized: true first";
            add(Kind::FinishedMoveUndone, format!("{} was retired, and comes back; {fix}", woken.cluster));
        }
        let cut = || changes.iter().filter(|change| change.down && change.cuts_over);
        let Some(record) = outcome.records.get(plan).filter(|_| cut().next().is_some()) else { continue };
        let held = diff.blocked.iter().any(|blocked| blocked.plan == *plan && blocked.reason == "Cutover");
        if record.rollout_state.cutover.manual && !held && record.awaits(Checkpoint::Cutover) {
            add(Kind::Hold, format!("the cutover is manual, so nothing goes down until `homeward approve {plan}`"));
        }
        let clusters: BTreeSet<_> = cut().map(|change| &change.cluster).collect();
        let entrances = record.claims().filter(|(key, _)| {
            clusters.contains(&key.cluster) && world.members.seen(key).live().is_some_and(|live| live.takes_traffic())
        });
        let entrances = some(entrances.map(|(key, _)| key), NAMED);
        if !entrances.is_empty() && !record.rollout_state.cutover.pauses() {
            add(
                Kind::NoCutoverPause,
                format!("{entrances} stops serving with no time to move traffic; set spec.cutover"),
            );
        }
    }
    let holds = diff.blocked.iter().filter(|blocked| blocked.phase == Phase::Held);
    dangers.extend(holds.map(|held| Danger {
        kind: Kind::Hold,
        plan: held.plan.clone(),
        message: held.message.clone(),
    }));
    dangers.extend(weakened(world, outcome));
    dangers.into_iter().collect()
}

/// The objects, and where. Clusters that have the same objects are named together.
fn places<'a>(changes: impl Iterator<Item = &'a Change>) -> impl Iterator<Item = String> {
    let objects = gather(changes.map(|change| (&change.cluster, &change.id)));
    let clusters = gather(objects.into_iter().map(|(cluster, objects)| (objects, cluster)));
    clusters.into_iter().map(|(objects, clusters)| format!("{} on {}", some(objects, NAMED), some(clusters, NAMED)))
}

/// Versions are compared by the objects that they claim, so a new name hides nothing.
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
        let (mut on_objects, mut earlier) = (BTreeMap::<_, Vec<&Key>>::new(), BTreeMap::new());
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

fn weaker_rollout(before: &Version, after: &Version) -> impl Iterator<Item = &'static str> + use<> {
    let (old, new) = (&before.rollout, &after.rollout);
    let drain = |loosened: fn(&Eviction, &Eviction) -> bool| {
        old.eviction.as_ref().zip(new.eviction.as_ref()).is_some_and(|(old, new)| loosened(old, new))
    };
    let of = |rollout: &Rollout, kind| {
        rollout.windows.iter().filter(|w| w.written.kind == kind).cloned().collect::<Vec<_>>()
    };
    let (allowed, allows) = (of(old, WindowKind::Allow), of(new, WindowKind::Allow));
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
        (merges_waves(before, after), "a target no longer waits for an earlier wave"),
    ];
    checks.into_iter().filter(|(weaker, _)| *weaker).map(|(_, how)| how)
}
