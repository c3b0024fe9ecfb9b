//! Turns the planner's changes into a diff. Members are asked, by dry runs, what they would store, so that their
//! defaults do not show as changes.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::diff::{Blocked, Change, Diff, unified};
use crate::{
    api::{Api, Cause, Error, Write},
    dispatcher,
    executor::namespace,
    kinds::{self, Kind},
    object::{Json, Key},
    planner::{self, Action, Effect, Op, Outcome, Planned},
    work::Shape,
    world::{Place, World},
};

const DRY_RUNS_AT_ONCE: usize = 32;

pub async fn review(api: &impl Api, world: &World, outcome: &Outcome) -> Diff {
    let mut diff = Diff { warnings: planner::warnings(world), ..Diff::default() };
    if let Some(head) = &world.head {
        diff.warnings.extend(head.catalog.warnings().map(ToString::to_string));
        diff.errors.extend(head.catalog.nameless_problems().map(ToString::to_string));
    }
    for (plan, report) in &outcome.plans {
        let blocked = report.obstacles.iter().map(|o| Blocked {
            plan: plan.clone(),
            reason: o.reason,
            message: o.message.clone(),
        });
        diff.blocked.extend(blocked);
        diff.errors
            .extend(report.unreachable.iter().map(|(cluster, why)| format!("{plan}: {cluster} cannot be read: {why}")));
        diff.rollbacks.extend(report.rollback.then(|| plan.clone()));
    }

    // In the order in which things will happen: what comes up, then what goes down.
    let mut planned: Vec<&Planned> = outcome.changes.iter().collect();
    let down =
        planned.iter().filter(|change| matches!(change.action, Action::Retire | Action::Delete | Action::Retain));
    let down: BTreeSet<_> = down.map(|change| (&change.plan, &change.key.cluster)).collect();
    planned.sort_by_cached_key(|change| {
        let later = down.contains(&(&change.plan, &change.key.cluster));
        let tier = Kind::of(&change.key.id.kind).tier as i8;
        (change.plan.clone(), later, change.key.cluster.clone(), if later { -tier } else { tier })
    });
    let described: Vec<_> = planned.into_iter().map(|change| describe(api, world, outcome, change)).collect();
    let described: Vec<_> = stream::iter(described).buffered(DRY_RUNS_AT_ONCE).collect().await;
    let mut unchecked = BTreeMap::new();
    for (change, failure) in described {
        let (plan, cluster) = (change.plan.clone(), change.cluster.clone());
        match failure {
            Some(error) if error.cause == Cause::Refused => {
                let message = format!("{cluster} would refuse {}: {error}", change.id);
                diff.blocked.push(Blocked { plan, reason: "Refused", message });
            }
            Some(error) if error.cause != Cause::Stale => drop(unchecked.insert(cluster, error)),
            _ => {}
        }
        diff.changes.push(change);
    }
    let unchecked = unchecked
        .iter()
        .map(|(cluster, why)| format!("{cluster} could not be asked whether it accepts these changes: {why}"));
    diff.warnings.extend(unchecked);
    diff.blocked.sort_by(|a, b| a.plan.cmp(&b.plan));
    diff
}

/// The change, and why its dry run failed, if it did.
async fn describe(api: &impl Api, world: &World, outcome: &Outcome, planned: &Planned) -> (Change, Option<Error>) {
    let Planned { plan, key, effect, live, .. } = planned;
    let installation = &world.settings.installation;
    let mut before = live.as_ref().map(|live| live.object.unpack()).unwrap_or_default();
    let (mut action, mut note, mut failure) = (planned.action, None, None);
    let mut after = match effect {
        Effect::Apply { manifest, shape, .. } => {
            let work = shape.build(shape.content(manifest), &key.cluster, "", installation);
            note = shape.suspended.then(|| format!("{} is suspended", key.cluster));
            note = note.or(shape.parked.then(|| "it stays suspended until the other side has stopped".into()));
            dispatcher::replacement(work.at("/spec/workload/manifests/0").clone(), live.as_deref())
        }
        Effect::Write(Op::Edit(live, edit)) => edit.apply(key, live, installation),
        Effect::Write(Op::Recreate { baseline, .. }) => baseline.unpack(),
        Effect::Write(Op::Sweep(_)) if !would_be_empty(api, outcome, key).await => {
            action = Action::Retain;
            before.clone()
        }
        Effect::Write(_) => Value::Null,
    };
    if !before.is_null() && matches!(action, Action::Update | Action::TakeOver | Action::Restore) {
        match api.write(&Place::Member(key.cluster.clone()), Write::DryRun, &after).await {
            Ok(stored) => after = stored,
            Err(error) => {
                // Without the member's answer, the defaults that are known are left out of both sides.
                for object in [&mut before, &mut after] {
                    kinds::remove_defaults(object);
                    *object = kinds::unallocated(object.take());
                }
                failure = Some(error);
            }
        }
    }
    let mut change = Change::new(plan, key, action, before, after);
    if let Effect::Apply { shape, old: Some(old), .. } = effect
        && change.diff.is_empty()
    {
        change.diff = unified(&policies(old), &policies(shape));
        note = note.or(Some("only its Work changes".into()));
    }
    note = note.or((action == Action::Retain).then(|| "it may hold data".into()));
    note = note.or((action == Action::TakeOver && change.diff.is_empty()).then(|| "it is already as declared".into()));
    change.note = note;
    (change, failure)
}

fn policies(shape: &Shape) -> Value {
    json!({"preserveResourcesOnDeletion": shape.preserve, "suspendDispatching": shape.suspended})
}

/// Whether a Namespace holds only what is to be deleted before it.
async fn would_be_empty(api: &impl Api, outcome: &Outcome, key: &Key) -> bool {
    let deleted =
        outcome.changes.iter().filter(|change| change.action == Action::Delete && change.key.cluster == key.cluster);
    let deleted: BTreeSet<_> = deleted.map(|change| &change.key.id).collect();
    let residents = namespace::residents(api, key).await;
    residents.is_ok_and(|residents| residents.is_some_and(|residents| residents.iter().all(|id| deleted.contains(id))))
}
