//! The diff of two revisions, with no cluster.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{
    change::{Change, Sides},
    danger::{Danger, Kind},
    diff::Diff,
};
use crate::{
    assume,
    head::Comparison,
    kinds,
    object::PlanName,
    plan::{Version, spec::ConflictResolution},
    planner::{self, Action, Effect, Op, Outcome, Planned, Scope},
    state::{PlanRecord, migration::Phase},
    words::some,
    world::{Settings, World},
};

pub fn preview(
    Comparison { base, invalid, invalid_and_gone, unread, head, plans }: Comparison,
    settings: Settings,
) -> Diff {
    let missing = head.catalog.plans.values().flat_map(|plan| plan.missing_dependencies(|name| plans.contains(name)));
    let missing: Vec<String> = missing.map(|problem| problem.to_string()).collect();
    let world = assume::world(&base, head, settings);
    let began = std::time::Instant::now();
    let outcome = planner::plan(&world, &Scope::Everything);
    tracing::debug!(changes = outcome.changes.len(), seconds = began.elapsed().as_secs_f64(), "planned");
    let mut diff = Diff::begin(&world, &outcome);
    // Whether a manual cutover is due already depends on health. It is among the dangers either way.
    diff.blocked.retain(|blocked| blocked.reason != "Cutover");
    // A JSON 6902 pause cannot be tried without the object that it is for.
    diff.blocked.retain(|blocked| blocked.reason != "CannotPause");
    for blocked in diff.blocked.iter_mut().filter(|blocked| blocked.phase == Phase::Blocked) {
        blocked.phase = Phase::Invalid;
    }
    diff.errors
        .extend(missing.into_iter().filter(|error| diff.blocked.iter().all(|blocked| blocked.message != *error)));
    for planned in &outcome.changes {
        let mut sides = Sides::of(planned, &world.settings);
        if planned.action == Action::TakeOver {
            sides.before = Value::Null;
        }
        if let Some(field) = kinds::immutable_change(&sides.before, &sides.after) {
            diff.warnings.push(format!("{}: {} will be refused: {field}", planned.plan, planned.key));
        }
        sides.ignore_defaults();
        let mut change = Change::new(planned, sides);
        if let Some(note) = caveat(planned, &outcome) {
            change.add_note(note);
        }
        diff.changes.push(change);
    }
    diff.dangers.extend(released_retirements(&world, &outcome));
    diff.dangers.extend(invalid_and_gone.iter().map(|plan| {
        let message = "whatever an earlier version of this invalid plan has created; the live diff lists that".into();
        Danger { kind: Kind::Deletion, plan: plan.clone(), message }
    }));
    diff.unseen = invalid_and_gone;
    diff.unknowns = unknowns(&diff, &invalid, &world, &outcome);
    let untried = outcome.records.iter().filter(|(plan, record)| {
        has_operations(&record.version) && base.get(*plan).is_none_or(|old| old.version.digest != record.version.digest)
    });
    diff.unknowns.extend(untried.map(|(plan, _)| format!("What the JSON 6902 pauses of {plan} change.")));
    diff.unknowns
        .extend(unread.iter().map(|file| format!("All that the change to {file} does, since it is encrypted.")));
    diff.unread = unread.len();
    diff.conclude(&world, &outcome)
}

fn has_operations(version: &Version) -> bool {
    version.claims.values().flat_map(|claim| &claim.pauses).any(|pause| pause.patch.unpack().is_array())
}

/// Without a cluster, the base's source is assumed to be retired already. But a suspension, or a missing `volumeData`,
/// may have kept it running. If the head lifts that, the source goes down with this commit, and the diff must say so.
fn released_retirements(world: &World, outcome: &Outcome) -> Vec<Danger> {
    let danger = |(plan, record): (&PlanName, &Arc<PlanRecord>)| {
        let old = &world.ledger.plan_record(plan)?.version;
        let new = &record.version;
        let (before, source) = old.source.as_ref().zip(new.source.as_ref())?;
        let mut clusters = new.targets.keys().chain([&source.cluster]);
        let resumed = clusters.any(|cluster| old.suspension.covers(cluster) && !new.suspension.covers(cluster));
        let cause = if resumed { "the suspension" } else { "the lack of volumeData" };
        let lifted = resumed || (before.volume_data.is_none() && source.volume_data.is_some());
        (lifted && old.retires() && new.retires() && record.removal.is_none()).then(|| Danger {
            kind: Kind::Retirement,
            plan: plan.clone(),
            message: format!("the source on {}, if {cause} has kept it running until now", source.cluster),
        })
    };
    outcome.records.iter().filter_map(danger).collect()
}

/// What happens instead, if the cluster is not as assumed.
fn caveat(planned: &Planned, outcome: &Outcome) -> Option<&'static str> {
    let overwrote = || {
        let mut claims =
            outcome.records.get(&planned.plan).into_iter().filter_map(|record| record.dropped.get(&planned.key));
        claims.any(|dropped| dropped.claim.conflict == ConflictResolution::Overwrite)
    };
    match (planned.action, &planned.effect) {
        (Action::TakeOver, _) => Some("or created, if it is not there"),
        (_, Effect::Write(Op::Sweep(_))) => Some("only if Homeward created it and it is empty"),
        (Action::Delete | Action::Retain, _) if overwrote() => Some("or restored, if it was taken over"),
        _ => None,
    }
}

fn unknowns(diff: &Diff, invalid: &[PlanName], world: &World, outcome: &Outcome) -> Vec<String> {
    let any = |action: Action| diff.changes.iter().any(|change| change.action == action);
    let source = any(Action::Retire) || any(Action::Restore);
    let general = [
        (!diff.changes.is_empty(), "Whether the base is applied in full and healthy. This assumes that it is."),
        (any(Action::Create), "Whether an object to create already exists. Under Abort, that blocks its plan."),
        (any(Action::TakeOver), "Whether an object to take over exists, and what it holds."),
        (any(Action::Create) || any(Action::TakeOver), "Whether a Namespace is missing, and so is created too."),
        (any(Action::Shift), "What the routes really hold. This assumes that the source had all the traffic."),
        (source, "What the source really runs. This assumes what the manifests say."),
        (
            any(Action::Create) || any(Action::Update) || any(Action::TakeOver),
            "Whether the clusters accept these objects.",
        ),
    ];
    let mut unknowns: Vec<String> =
        general.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()).collect();
    let stored = world.ledger.plan_records();
    for (plan, record) in &outcome.records {
        let before = stored.get(plan).map(|old| dependencies(&old.version)).unwrap_or_default();
        let after = dependencies(&record.version);
        let added = some(after.difference(&before), 6);
        let dropped = some(before.difference(&after), 6);
        if !added.is_empty() {
            unknowns.push(format!("Whether {plan} has to copy {added} from its source."));
        }
        if !dropped.is_empty() && !record.dropped.is_empty() {
            unknowns.push(format!("Whether {plan} copied {dropped}. A copy goes with the last object that names it."));
        }
    }
    unknowns.extend(invalid.iter().map(|plan| {
        format!("Which version of {plan} is in force, since the base's is invalid. This takes it as new.")
    }));
    unknowns
}

/// What `propagateDeps` would look for.
fn dependencies(version: &Version) -> BTreeSet<String> {
    if !version.propagate_deps {
        return BTreeSet::new();
    }
    let manifests = || version.manifests.values();
    let declared: BTreeSet<_> = manifests().map(|manifest| &manifest.id).collect();
    let named = manifests().flat_map(|manifest| &manifest.references).map(|reference| &reference.id);
    let releases =
        version.helm_releases.iter().map(|release| format!("the Secrets of the Helm release {}", release.name));
    named.filter(|id| !declared.contains(id)).map(ToString::to_string).chain(releases).collect()
}
