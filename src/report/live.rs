//! The live diff. Members are asked, by dry runs, what they would store and whether they would refuse it.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    change::{Change, Sides},
    diff::{Blocked, Diff},
};
use crate::{
    api::{Address, Api, Cause, Error, Write},
    executor::namespace,
    kinds,
    object::Key,
    planner::{self, Action, Effect, Op, Outcome, Planned},
    state::{Owned, migration::Phase},
    words::{count, some},
    world::{Live, Place, World},
};

const DRY_RUNS_AT_ONCE: usize = 16;

pub async fn review(api: &impl Api, world: &World, outcome: &Outcome) -> Diff {
    let mut diff = Diff::begin(world, outcome);
    let described: Vec<_> = outcome.changes.iter().map(|change| describe(api, world, outcome, change)).collect();
    let described: Vec<_> = stream::iter(described).buffered(DRY_RUNS_AT_ONCE).collect().await;
    let mut unchecked = BTreeMap::new();
    for Described { change, failure, unknown_fields } in described {
        let (plan, cluster) = (change.plan.clone(), change.cluster.clone());
        if !unknown_fields.is_empty() {
            diff.warnings
                .push(format!("{plan}: {}", planner::unknown_fields(&change.id.on(&cluster), &unknown_fields)));
        }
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
    // With nothing to change, "No changes" would be all that is said of a plan that is not where it should be.
    let changing: BTreeSet<_> = outcome.changes.iter().map(|change| &change.plan).collect();
    let waiting = outcome.plans.iter().filter(|(plan, report)| match report.progress.phase {
        Phase::Failed | Phase::RolledBack => true,
        Phase::Progressing | Phase::Reverting => {
            !report.routine && report.unreachable.is_empty() && !changing.contains(plan)
        }
        _ => false,
    });
    diff.warnings.extend(waiting.map(|(plan, report)| format!("{plan}: {}", report.progress.message)));
    let timed = outcome.plans.iter().filter_map(|(plan, report)| Some((plan, report.progress.waits_until.as_ref()?)));
    diff.warnings.extend(timed.map(|(plan, time)| format!("{plan}: it waits until {time}")));
    diff.conclude(world, outcome)
}

struct Described {
    change: Change,
    /// Why its dry run failed, if it did.
    failure: Option<Error>,
    /// The manifest's fields that the member would drop.
    unknown_fields: Vec<String>,
}

async fn describe(api: &impl Api, world: &World, outcome: &Outcome, planned: &Planned) -> Described {
    let (key, member) = (&planned.key, Place::Member(planned.key.cluster.clone()));
    let converted = in_the_manifests_version(api, world, planned).await;
    let mut sides = Sides::of(converted.as_ref().unwrap_or(planned), &world.settings.installation);
    let mut unknown_fields = Vec::new();
    if matches!(planned.effect, Effect::Write(Op::Sweep(_))) && !would_be_empty(api, outcome, key).await {
        sides.after = sides.before.clone();
        let change = Change::new(&Planned { action: Action::Retain, ..planned.clone() }, sides);
        return Described { change, failure: None, unknown_fields };
    }
    // A server reads an object before it looks for its Namespace, so this finds them even where that is still to come.
    let mut dry_run = async |how: Write, object: &Value| {
        if matches!(planned.effect, Effect::Apply { .. }) {
            match api.write_strictly(&member, how, object).await {
                Err(error) if error.cause == Cause::UnknownFields => {
                    unknown_fields = kinds::unknown_fields(&error.message)
                }
                result => return result,
            }
        }
        api.write(&member, how, object).await
    };
    let answer = match (sides.before.is_null(), sides.after.is_null()) {
        // Admission looks up a Pod's account and the like, which may be still to come. So may the old addresses
        // of an object that is created again.
        (true, _) if key.id.kind.is("", "Pod") || planned.action == Action::Restore => Ok(()),
        (true, _) => dry_run(Write::DryCreate, &sides.after).await.map(drop),
        (_, true) => api.write(&member, Write::DryDelete, &sides.before).await.map(drop),
        _ => dry_run(Write::DryRun, &sides.after).await.map(|stored| sides.after = stored),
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
        world.ledger.object_record(key).filter(|_| change.action == Action::Restore).map(|entry| entry.taken);
    if let Some(taken) = change.baseline_time {
        change.add_note(&format!("from its baseline of {taken}, {} old", age(taken, world.now)));
    }
    if !planned.goes_with.is_empty() {
        change.add_note(&format!("it owns {}", some(&planned.goes_with, usize::MAX)));
    }
    let owned = world.ledger.stored_only_with(key).filter(|_| change.action == Action::Restore);
    let owned = some(owned.map(Owned::id), usize::MAX);
    if !owned.is_empty() {
        change.add_note(&format!("with {owned}, which it owned"));
    }
    Described { change, failure, unknown_fields }
}

/// An object is read in the version that it is stored in. To be compared with a manifest, it has to be in that one's.
async fn in_the_manifests_version(api: &impl Api, world: &World, planned: &Planned) -> Option<Planned> {
    let Effect::Apply { manifest, .. } = &planned.effect else { return None };
    planned.live.as_ref().filter(|live| live.api_version != manifest.api_version)?;
    let object = api.get(&Address::member(&planned.key, &manifest.api_version)).await.ok()??;
    Some(Planned { live: Some(Live::new(object, &world.settings.installation).into()), ..planned.clone() })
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
