//! What a reviewer should know about a plan, though it stops nothing.

use std::collections::{BTreeSet, HashMap};

use super::{
    admit::{self, Scope},
    decide::is_autoscaled,
    karmada,
    objects::{Goal, ObjectState, Objects},
    outcome::Outcome,
    step::Action,
};
use crate::{
    dispatcher, kinds,
    kinds::{
        Stop,
        neighbour::{CLUSTER_ROLE_BINDING, ROLE_BINDING},
    },
    object::{Cluster, Json, Key, ObjectId, PlanName, marks},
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
            tracked_by_another_tool(object),
            left_as_it_is(object),
            not_on_the_source(object),
            job_runs_again(object, &objects),
            karmada_replaces_it_whole(object, &objects),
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

fn tracked_by_another_tool(object: &ObjectState<'_>) -> Option<String> {
    let live = object.live()?;
    let is_to_change = (object.is_to_run() || object.is_to_retire()) && !object.key.id.is_namespace();
    if !is_to_change || live.is_marked() {
        return None;
    }
    Some(format!(
        "{} tracks {}, and may undo changes to it; stop it from managing the object first",
        live.tracker?, object.key
    ))
}

/// A source that its plan's `retire` does not reach.
fn left_as_it_is(object: &ObjectState<'_>) -> Option<String> {
    let live = object.live()?;
    if !matches!(object.goal, Goal::Intact) || object.claim().origin != Origin::Declared {
        return None;
    }
    let key = object.key;
    match object.claims[0].version.source.as_ref()?.retire {
        Retire::ScaleToZero if object.kind.is_custom() || object.kind.pod.is_some() => {
            Some(format!("{key} is left running, since ScaleToZero cannot stop its kind"))
        }
        Retire::Delete if object.kind.holds_data => Some(format!("{key} is retained, since it may hold data")),
        Retire::Keep if object.is_cron_job() && !live.pods.is_stopped() => {
            Some(format!("{key} stays active, so its copies on the targets stay suspended until it is retired"))
        }
        _ => None,
    }
}

/// What Karmada cannot leave to the member. The source's copy shows what is likely to be added on a target.
fn karmada_replaces_it_whole(object: &ObjectState<'_>, objects: &Objects<'_>) -> Option<String> {
    let Goal::Run(manifest) = object.goal else { return None };
    if !object.world.settings.karmada || object.claim().origin != Origin::Declared {
        return None;
    }
    let key = object.key;
    let ignored = &object.claim().ignored_fields;
    let mut declared = manifest.object.unpack();
    let mut found = BTreeSet::new();
    for live in objects.copies(object).chain([object]).filter_map(ObjectState::live) {
        let content = live.object.unpack();
        kinds::carry_over(&mut declared, &content, ignored);
        // Karmada keeps some fields by itself, such as a claim's volume.
        let kept = kinds::merge(declared.clone(), &content);
        let additions = dispatcher::additions(&declared, live).into_iter();
        found.extend(additions.filter(|field| !kept.has(field) && field != "/spec/replicas"));
    }
    if !found.is_empty() {
        return Some(format!(
            "Karmada replaces whole objects, so on {key} it will undo what others write to {}; list that in the \
 annotation {}",
            some(found, 3),
            marks::IGNORE_FIELDS
        ));
    }
    let rests = ignored.iter().any(|field| field != "/spec/replicas" || !karmada::retains_replicas(key));
    (rests && object.record.is_none()).then(|| {
        format!(
            "Karmada cannot ignore fields, so the Work of {key} is kept suspended between changes, and its drift is \
 repaired only while Homeward runs"
        )
    })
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
    if survey.purpose == Purpose::Remove && !survey.unlisted.is_empty() {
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
