//! What a reviewer should know about a plan, though it stops nothing.

use std::collections::{BTreeSet, HashMap};

use super::{
    Action, Outcome,
    next::neighbours::is_autoscaled,
    slot::{Board, Goal, Slot},
};
use crate::{
    kinds::{
        Stop,
        neighbour::{CLUSTER_ROLE_BINDING, ROLE_BINDING},
    },
    object::{Key, ObjectId, PlanName},
    plan::{Exit, Origin, spec::Retire},
    state::{Aim, Baseline},
    words::some,
    world::Purpose,
};

pub fn warnings(board: &Board<'_>) -> Vec<String> {
    let warnings = board.slots.iter().flat_map(|slot| {
        let found = [
            tracked(slot),
            left_running(slot),
            not_there(slot),
            job(slot, board),
            autoscaled(slot),
            fixed_count(slot, board),
            unbound(slot, board),
            was_unhealthy(slot),
            unchecked(slot),
        ];
        found.into_iter().flatten().map(|warning| format!("{}: {warning}", slot.plan()))
    });
    warnings.collect::<BTreeSet<_>>().into_iter().collect()
}

/// A copy follows its original, so a change to that by another plan reaches further than the diff can show.
pub fn copies_that_follow(outcome: &Outcome) -> Vec<String> {
    let writes = |action| matches!(action, Action::Create | Action::TakeOver | Action::Update | Action::Restore);
    let changes = outcome.changes.iter().filter(|change| writes(change.action));
    let changed_by: HashMap<&Key, &PlanName> = changes.map(|change| (&change.key, &change.plan)).collect();
    let mut warnings = Vec::new();
    for (plan, record) in outcome.records.iter().filter(|(_, record)| record.version.propagate_deps) {
        let Some(source) = record.version.source.as_ref().map(|source| &source.cluster) else { continue };
        let claims = record.version.claims.iter();
        for (copy, _) in claims.filter(|(_, claim)| claim.origin == Origin::Copied && !claim.is_source()) {
            let Some(other) = changed_by.get(&copy.id.on(source)).filter(|other| **other != plan) else { continue };
            warnings.push(format!("{plan}: {copy} is copied from {source}, and may follow what {other} changes there"));
        }
    }
    warnings
}

pub fn unknown_fields(key: &Key, fields: &[String]) -> String {
    let Key { cluster, id } = key;
    format!("{cluster} drops {} from {id}; check the spelling, and that the cluster is new enough", some(fields, 10))
}

fn was_unhealthy(slot: &Slot<'_>) -> Option<String> {
    let prior = slot.entry.filter(|entry| entry.is_home() && slot.exit() != Exit::Finalize)?.prior_health.as_ref()?;
    let goes_back = matches!(slot.goal, Goal::Leave) && slot.kind.stop != Some(Stop::Suspend);
    (goes_back && !prior.healthy)
        .then(|| format!("{} was not healthy before the move, so going back does not wait for it to be", slot.key))
}

/// What a survey could not look at. On a source, kinds that cannot be listed are a hold.
fn unchecked(slot: &Slot<'_>) -> Option<String> {
    let survey = slot.world.surveys.get(slot.key)?;
    let unlisted = (survey.of.1 == Purpose::Remove && !survey.unlisted.is_empty())
        .then(|| format!("{} may not be listed", some(&survey.unlisted, 5)));
    let gaps = some(survey.unchecked.iter().chain(&unlisted), 10);
    (!gaps.is_empty())
        .then(|| format!("not all that depends on the objects on {} could be looked for: {gaps}", slot.key.cluster))
}

fn retire(slot: &Slot<'_>) -> Option<Retire> {
    slot.holders[0].version.source.as_ref().map(|source| source.retire)
}

fn tracked(slot: &Slot<'_>) -> Option<String> {
    let changed = matches!(slot.goal, Goal::Run(_) | Goal::Stopped | Goal::Absent) && !slot.key.id.is_namespace();
    let tool = slot.live().filter(|live| changed && !live.is_marked())?.tracker?;
    Some(format!("{tool} tracks {}, and may undo changes to it; stop it from managing the object first", slot.key))
}

fn left_running(slot: &Slot<'_>) -> Option<String> {
    let live = slot.live().filter(|_| matches!(slot.goal, Goal::Intact) && slot.claim().origin == Origin::Declared)?;
    let key = slot.key;
    match retire(slot)? {
        Retire::ScaleToZero if slot.kind.is_custom() || slot.kind.pod.is_some() => {
            Some(format!("{key} is left running, since ScaleToZero cannot stop its kind"))
        }
        Retire::Delete if slot.kind.guarded => Some(format!("{key} is retained, since it may hold data")),
        Retire::Keep if slot.kind.stop == Some(Stop::Schedule) && !live.pods.is_stopped() => {
            Some(format!("{key} stays active, so its copies on the targets stay suspended until it is retired"))
        }
        _ => None,
    }
}

fn not_there(slot: &Slot<'_>) -> Option<String> {
    let workload = matches!(slot.goal, Goal::Stopped | Goal::Absent) && slot.kind.pod.is_some();
    (workload && slot.entry.is_none() && slot.seen.is_known() && slot.live().is_none())
        .then(|| format!("{} is not on the source {}, so a revert leaves no copy of it", slot.key.id, slot.key.cluster))
}

fn job(slot: &Slot<'_>, board: &Board<'_>) -> Option<String> {
    slot.live().filter(|live| live.pods.is_finished() && slot.is_source())?;
    let new = |copy: &Slot<'_>| matches!(copy.goal, Goal::Run(_)) && copy.entry.is_none() && copy.live().is_none();
    let (_, copy) = board.copies(slot).find(|(_, copy)| new(copy))?;
    Some(format!("{} has finished, and would run again on {}", slot.key, copy.key.cluster))
}

fn autoscaled(slot: &Slot<'_>) -> Option<String> {
    let fought = slot.world.settings.karmada && slot.claim().autoscaled && !slot.key.id.kind.is("apps", "Deployment");
    fought.then(|| {
        format!("Karmada leaves replicas to an autoscaler only for Deployments, and will reset those of {}", slot.key)
    })
}

fn fixed_count(slot: &Slot<'_>, board: &Board<'_>) -> Option<String> {
    let scaled =
        slot.is_source() && slot.live().is_some_and(|live| !live.pods.is_stopped()) && is_autoscaled(slot) == Ok(true);
    let fixed = |copy: &Slot<'_>| scaled && matches!(copy.goal, Goal::Run(_)) && is_autoscaled(copy) == Ok(false);
    let (_, copy) = board.copies(slot).find(|(_, copy)| fixed(copy))?;
    Some(format!(
        "{} is autoscaled, and would have a fixed count on {}; add its autoscaler to the plan",
        slot.key, copy.key.cluster
    ))
}

/// A ServiceAccount that is copied without the bindings that give it its rights.
fn unbound(slot: &Slot<'_>, board: &Board<'_>) -> Option<String> {
    let arriving = slot.entry.is_none_or(|entry| entry.baseline == Baseline::Absent && entry.aim == Aim::Run);
    let account = slot.key.id.kind.is("", "ServiceAccount") && matches!(slot.goal, Goal::Run(_)) && arriving;
    let source = &slot.holders[0].version.source.as_ref().filter(|_| account)?.cluster;
    let members = &slot.world.members;
    let scopes = [
        ObjectId::every(ROLE_BINDING.kind(), &slot.key.id.namespace),
        ObjectId::every(CLUSTER_ROLE_BINDING.kind(), ""),
    ];
    let bindings = |cluster| -> Vec<Key> {
        let every = scopes.clone().map(|scope| scope.on(cluster));
        let all = every.iter().flat_map(|every| members.all(every));
        all.filter(|(_, live)| live.subjects().contains(&slot.key.id))
            .map(|(key, _)| key.id.on(&slot.key.cluster))
            .collect()
    };
    let there = bindings(&slot.key.cluster);
    let missing = bindings(source).into_iter().filter(|key| !there.contains(key) && board.index_of(key).is_none());
    let missing: Vec<String> = missing.map(|key| key.id.to_string()).collect();
    (!missing.is_empty())
        .then(|| format!("{} arrives without {}; add that to the plan", slot.key, missing.join(" and ")))
}
