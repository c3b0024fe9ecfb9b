//! What a reviewer should know about a plan, though it stops nothing.

mod tools;

use std::collections::{BTreeSet, HashMap};

pub use self::tools::unpaused_applications;
use super::{
    admit::{self, Scope},
    decide::{is_autoscaled, survey},
    objects::{Goal, ObjectState, Objects},
    outcome::Outcome,
    step::Action,
};
use crate::{
    kinds::{
        Stop,
        neighbour::{CLUSTER_ROLE_BINDING, ROLE_BINDING},
        tools::deploys_others,
    },
    object::{Cluster, Key, ObjectId, PlanName},
    plan::{Exit, Origin, spec::Retire},
    state::{Aim, Baseline},
    words::some,
    world::{Purpose, World},
};

pub fn warnings(world: &World) -> Vec<String> {
    let admission = admit::admit(world, &Scope::Everything);
    let objects = Objects::new(world, &admission);
    let mut warnings = BTreeSet::new();
    for object in objects.all() {
        let found = [
            tools::fights_over_a_target(object),
            tools::cannot_be_paused(object),
            tools::is_paused_whole(object),
            tools::stays_paused(object),
            tools::runs_twice(object, &objects),
            left_as_it_is(object),
            not_on_the_source(object),
            job_runs_again(object, &objects),
            tools::karmada_replaces_it_whole(object, &objects),
            loses_its_autoscaler(object, &objects),
            account_lacks_its_bindings(object, &objects),
            was_unhealthy(object),
            gaps_in_the_survey(object),
        ];
        warnings.extend(found.into_iter().flatten().map(|warning| format!("{}: {warning}", object.plan())));
    }
    warnings.into_iter().collect()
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

/// A source that its plan's `retire` does not reach.
fn left_as_it_is(object: &ObjectState<'_>) -> Option<String> {
    let live = object.live()?;
    if !matches!(object.goal, Goal::Intact) || object.claim().origin != Origin::Declared {
        return None;
    }
    let key = object.key;
    match object.claims[0].version.source.as_ref()?.retire {
        Retire::ScaleToZero if deploys_others(&key.id.kind) => {
            Some(format!("what {key} has deployed is left running; add those workloads to the plan"))
        }
        Retire::ScaleToZero if survey(object, Purpose::Look).is_some_and(|survey| survey.runs_pods) => {
            Some(format!("{key} is left running, since ScaleToZero cannot stop its kind; give it a stop in kindRules"))
        }
        Retire::ScaleToZero if object.kind.pod.is_some() => {
            Some(format!("{key} is left running, since ScaleToZero cannot stop its kind"))
        }
        Retire::Delete if object.kind.holds_data => Some(format!("{key} is retained, since it may hold data")),
        Retire::Keep if object.is_cron_job() && !live.pods.is_stopped() => {
            Some(format!("{key} stays active, so its copies on the targets stay suspended until it is retired"))
        }
        _ => None,
    }
}

fn not_on_the_source(object: &ObjectState<'_>) -> Option<String> {
    let was_never_there = object.record.is_none() && object.seen.is_known() && object.live().is_none();
    if !object.is_to_retire() || object.kind.pod.is_none() || !was_never_there {
        return None;
    }
    Some(format!("{} is not on the source {}, so a revert leaves no copy of it", object.key.id, object.key.cluster))
}

fn job_runs_again(object: &ObjectState<'_>, objects: &Objects<'_>) -> Option<String> {
    if !object.is_source() || !object.live()?.pods.is_finished() {
        return None;
    }
    let new = objects.copies(object).find(|copy| copy.is_to_run() && copy.record.is_none() && copy.live().is_none())?;
    Some(format!("{} has finished, and would run again on {}", object.key, new.key.cluster))
}

fn loses_its_autoscaler(object: &ObjectState<'_>, objects: &Objects<'_>) -> Option<String> {
    if !object.is_source() || object.live()?.pods.is_stopped() || is_autoscaled(object) != Ok(true) {
        return None;
    }
    let fixed = objects.copies(object).find(|copy| copy.is_to_run() && is_autoscaled(copy) == Ok(false))?;
    Some(format!(
        "{} is autoscaled, and would have a fixed count on {}; add its autoscaler to the plan",
        object.key, fixed.key.cluster
    ))
}

/// A ServiceAccount that is copied without the bindings that give it its rights.
fn account_lacks_its_bindings(object: &ObjectState<'_>, objects: &Objects<'_>) -> Option<String> {
    let Key { cluster: target, id: account } = object.key;
    let is_arriving = object.record.is_none_or(|record| record.baseline == Baseline::Absent && record.aim == Aim::Run);
    if !account.kind.is("", "ServiceAccount") || !object.is_to_run() || !is_arriving {
        return None;
    }
    let source = &object.claims[0].version.source.as_ref()?.cluster;
    let on_the_target = bindings(object.world, account, target);
    let is_missing = |binding: &ObjectId| !on_the_target.contains(binding) && objects.beside(object, binding).is_none();
    let missing: Vec<String> =
        bindings(object.world, account, source).into_iter().filter(is_missing).map(|id| id.to_string()).collect();
    (!missing.is_empty())
        .then(|| format!("{} arrives without {}; add that to the plan", object.key, missing.join(" and ")))
}

fn bindings(world: &World, account: &ObjectId, cluster: &Cluster) -> Vec<ObjectId> {
    let kinds =
        [ObjectId::every(ROLE_BINDING.kind(), &account.namespace), ObjectId::every(CLUSTER_ROLE_BINDING.kind(), "")];
    let scopes = kinds.map(|every| every.on(cluster));
    let all = scopes.iter().flat_map(|every| world.members.all(every));
    all.filter(|(_, live)| live.subjects().contains(account)).map(|(key, _)| key.id.clone()).collect()
}

fn was_unhealthy(object: &ObjectState<'_>) -> Option<String> {
    let record = object.record?;
    let comes_back = object.is_leaving() && record.is_home() && object.exit() != Exit::Finalize;
    let is_a_job = object.kind.stop == Some(Stop::Suspend);
    if !comes_back || is_a_job || record.prior_health.as_ref()?.healthy {
        return None;
    }
    Some(format!("{} was not healthy before the move, so going back does not wait for it to be", object.key))
}

/// What a survey could not look at. On a source, kinds that cannot be listed are a hold instead.
fn gaps_in_the_survey(object: &ObjectState<'_>) -> Option<String> {
    let survey = object.world.surveys.get(object.key)?;
    let mut gaps = survey.unchecked.clone();
    if survey.purpose != Purpose::Retire && !survey.unlisted.is_empty() {
        gaps.push(format!("{} may not be listed", some(&survey.unlisted, 5)));
    }
    if gaps.is_empty() {
        return None;
    }
    Some(format!(
        "not all that depends on the objects on {} could be looked for: {}",
        object.key.cluster,
        some(gaps, 10)
    ))
}
