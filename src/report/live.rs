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
        let plan = change.plan.clone();
        let cluster = change.cluster.clone();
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
    diff.warnings.extend(waiting_plans(outcome));
    diff.conclude(world, outcome)
}

/// Warnings about plans that are not where they should be. If such a plan has nothing to change, "No changes" would
/// otherwise be all that is said of it.
fn waiting_plans(outcome: &Outcome) -> Vec<String> {
    let changing: BTreeSet<_> = outcome.changes.iter().map(|change| &change.plan).collect();
    let mut warnings = Vec::new();
    for (plan, report) in &outcome.plans {
        let is_stuck = match report.progress.phase {
            Phase::Failed | Phase::RolledBack => true,
            Phase::Progressing | Phase::Reverting => {
                !report.routine && report.unreachable.is_empty() && !changing.contains(plan)
            }
            _ => false,
        };
        if is_stuck {
            warnings.push(format!("{plan}: {}", report.progress.message));
        }
    }
    for (plan, report) in &outcome.plans {
        if let Some(time) = &report.progress.waits_until {
            warnings.push(format!("{plan}: it waits until {time}"));
        }
    }
    warnings
}

struct Described {
    change: Change,
    /// Why its dry run failed, if it did.
    failure: Option<Error>,
    /// The manifest's fields that the member would drop.
    unknown_fields: Vec<String>,
}

/// One change as the diff shows it, with what its member says to a dry run of it.
async fn describe(api: &impl Api, world: &World, outcome: &Outcome, planned: &Planned) -> Described {
    let converted = in_the_manifests_version(api, world, planned).await;
    let mut sides = Sides::of(converted.as_ref().unwrap_or(planned), &world.settings);
    let mut unknown_fields = Vec::new();

    // The executor retains a Namespace that holds anything else, so the diff must not show it as deleted.
    if matches!(planned.effect, Effect::Write(Op::Sweep(_))) && !would_be_empty(api, outcome, &planned.key).await {
        sides.after = sides.before.clone();
        let change = Change::new(&Planned { action: Action::Retain, ..planned.clone() }, sides);
        return Described { change, failure: None, unknown_fields };
    }

    let mut failure = dry_run(api, planned, &mut sides, &mut unknown_fields).await.err();
    let is_an_update = !sides.before.is_null() && !sides.after.is_null();
    if is_an_update && let Some(error) = &failure {
        // The member has not said what it would store, so this goes by what Homeward knows of the kind.
        if error.cause != Cause::Refused
            && let Some(field) = kinds::immutable_change(&sides.before, &sides.after)
        {
            failure = Some(Error::new(Cause::Refused, field));
        }
        sides = Sides { before: kinds::unallocated(sides.before), after: kinds::unallocated(sides.after) };
        sides.ignore_defaults();
    }
    let mut change = Change::new(planned, sides);
    add_notes(&mut change, planned, world);
    Described { change, failure, unknown_fields }
}

/// Asks the member whether it would accept the change. For an update, `sides.after` becomes what it would store.
async fn dry_run(
    api: &impl Api,
    planned: &Planned,
    sides: &mut Sides,
    unknown_fields: &mut Vec<String>,
) -> Result<(), Error> {
    let member = Place::Member(planned.key.cluster.clone());
    // A manifest is first sent strictly, to learn which of its fields the member does not know. A server checks those
    // before it looks for the Namespace, so this works even if the Namespace is still to be created.
    let mut send = async |how: Write, object: &Value| {
        if matches!(planned.effect, Effect::Apply { .. }) {
            match api.write_strictly(&member, how, object).await {
                Err(error) if error.cause == Cause::UnknownFields => {
                    *unknown_fields = kinds::unknown_fields(&error.message);
                }
                result => return result,
            }
        }
        api.write(&member, how, object).await
    };
    if sides.before.is_null() {
        // Two creations could be refused now and still succeed when their turn comes. Admission looks up a Pod's
        // ServiceAccount and the like, which may not exist yet. A restored object asks for its old addresses.
        let cannot_be_tried = planned.key.id.kind.is("", "Pod") || planned.action == Action::Restore;
        if !cannot_be_tried {
            send(Write::DryCreate, &sides.after).await?;
        }
    } else if sides.after.is_null() {
        api.write(&member, Write::DryDelete, &sides.before).await?;
    } else {
        sides.after = send(Write::DryRun, &sides.after).await?;
    }
    Ok(())
}

/// Says how old a restored baseline is, and what goes or comes back together with the object.
fn add_notes(change: &mut Change, planned: &Planned, world: &World) {
    let is_restored = change.action == Action::Restore;
    if is_restored && let Some(record) = world.ledger.object_record(&planned.key) {
        change.baseline_time = Some(record.taken);
        change.add_note(&format!("from its baseline of {}, {} old", record.taken, age(record.taken, world.now)));
    }
    if !planned.goes_with.is_empty() {
        change.add_note(&format!("it owns {}", some(&planned.goes_with, usize::MAX)));
    }
    if is_restored {
        let owned = some(world.ledger.stored_only_with(&planned.key).map(Owned::id), usize::MAX);
        if !owned.is_empty() {
            change.add_note(&format!("with {owned}, which it owned"));
        }
    }
}

/// Objects are watched in the API version that they are stored in. If the manifest has another, this reads the object
/// again in that one, so that the two can be compared.
async fn in_the_manifests_version(api: &impl Api, world: &World, planned: &Planned) -> Option<Planned> {
    let Effect::Apply { manifest, .. } = &planned.effect else { return None };
    if *planned.live.as_ref()?.api_version == manifest.api_version {
        return None;
    }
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
