//! The live diff. Members are asked, by dry runs, what they would store and whether they would refuse it.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::{
    change::{Change, Sides},
    count,
    diff::{Blocked, Diff},
};
use crate::{
    api::{Api, Cause, Error, Write},
    executor::namespace,
    kinds,
    object::Key,
    planner::{Action, Effect, Op, Outcome, Planned},
    state::migration::Phase,
    world::{Place, World},
};

const DRY_RUNS_AT_ONCE: usize = 16;

pub async fn review(api: &impl Api, world: &World, outcome: &Outcome) -> Diff {
    let mut diff = Diff::begin(world, outcome);
    let described: Vec<_> = outcome.changes.iter().map(|change| describe(api, world, outcome, change)).collect();
    let described: Vec<_> = stream::iter(described).buffered(DRY_RUNS_AT_ONCE).collect().await;
    let mut unchecked = BTreeMap::new();
    for (change, failure) in described {
        let (plan, cluster) = (change.plan.clone(), change.cluster.clone());
        match failure {
            Some(error) if error.cause == Cause::Refused => {
                let message =
                    format!("{cluster} would refuse {}: {error}; change the manifest, or what refuses it", change.id);
                diff.blocked.push(Blocked { plan, reason: "Refused", message, phase: Phase::Blocked });
            }
            // Its Namespace or its CRD is still to be created, or it has changed since it was read.
            Some(error) if matches!(error.cause, Cause::Stale | Cause::NotFound | Cause::Unserved) => {}
            Some(error) => drop(unchecked.insert(cluster, error)),
            None => {}
        }
        diff.changes.push(change);
    }
    let unchecked = unchecked
        .iter()
        .map(|(cluster, why)| format!("{cluster} could not be asked whether it accepts these changes: {why}"));
    diff.warnings.extend(unchecked);
    let waiting =
        outcome.plans.iter().filter(|(_, report)| matches!(report.progress.phase, Phase::Failed | Phase::RolledBack));
    diff.warnings.extend(waiting.map(|(plan, report)| format!("{plan}: {}", report.progress.message)));
    let timed = outcome.plans.iter().filter_map(|(plan, report)| Some((plan, report.progress.waits_until.as_ref()?)));
    diff.warnings.extend(timed.map(|(plan, time)| format!("{plan}: it waits until {time}")));
    diff.conclude(world, outcome)
}

/// The change, and why its dry run failed, if it did.
async fn describe(api: &impl Api, world: &World, outcome: &Outcome, planned: &Planned) -> (Change, Option<Error>) {
    let (key, member) = (&planned.key, Place::Member(planned.key.cluster.clone()));
    let mut sides = Sides::of(planned, &world.settings.installation);
    if matches!(planned.effect, Effect::Write(Op::Sweep(_))) && !would_be_empty(api, outcome, key).await {
        sides.after = sides.before.clone();
        return (Change::new(&Planned { action: Action::Retain, ..planned.clone() }, sides), None);
    }
    let answer = match (sides.before.is_null(), sides.after.is_null()) {
        // Admission looks up a Pod's account and the like, which may be still to come. So may the old addresses
        // of an object that is created again.
        (true, _) if key.id.kind.is("", "Pod") || planned.action == Action::Restore => Ok(()),
        (true, _) => api.write(&member, Write::DryCreate, &sides.after).await.map(drop),
        (_, true) => api.write(&member, Write::DryDelete, &sides.before).await.map(drop),
        _ => api.write(&member, Write::DryRun, &sides.after).await.map(|stored| sides.after = stored),
    };
    let mut failure = answer.err();
    if failure.is_some() && !sides.before.is_null() && !sides.after.is_null() {
        let immutable =
            kinds::immutable_change(&sides.before, &sides.after).map(|field| Error::new(Cause::Refused, field));
        failure = failure.clone().filter(|error| error.cause == Cause::Refused).or(immutable).or(failure);
        sides = Sides { before: kinds::unallocated(sides.before), after: kinds::unallocated(sides.after) };
        sides.level();
    }
    let mut change = Change::new(planned, sides);
    change.baseline_time =
        world.ledger.entry(key).filter(|_| change.action == Action::Restore).map(|entry| entry.taken);
    if let Some(taken) = change.baseline_time {
        change.add_note(&format!("from its baseline of {taken}, {} old", age(taken, world.now)));
    }
    (change, failure)
}

fn age(then: Timestamp, now: Timestamp) -> String {
    let seconds = usize::try_from(now.duration_since(then).as_secs()).unwrap_or(0);
    let units = [(24 * 3600, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, "second"));
    count(seconds / length, unit)
}

/// Whether a Namespace holds only what is to be deleted before it.
async fn would_be_empty(api: &impl Api, outcome: &Outcome, key: &Key) -> bool {
    let deleted =
        outcome.changes.iter().filter(|change| change.action == Action::Delete && change.key.cluster == key.cluster);
    let deleted: BTreeSet<_> = deleted.map(|change| &change.key.id).collect();
    let residents = namespace::residents(api, key).await;
    residents.is_ok_and(|residents| residents.is_some_and(|residents| residents.iter().all(|id| deleted.contains(id))))
}
