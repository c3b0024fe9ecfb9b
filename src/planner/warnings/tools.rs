//! Warnings about the other tools that manage a plan's objects. They name the tool and not the object, so that a tool
//! with many objects is warned of once.

use std::collections::BTreeSet;

use serde_json::json;

use crate::{
    dispatcher,
    kinds::{
        self,
        tools::{self, APPLICATION, KUSTOMIZATION, SCALED_OBJECT},
    },
    object::{Json, Key, ObjectId, PlanName, marks},
    plan::{Claim, Exit, Origin, Version},
    planner::{
        karmada,
        objects::{Goal, ObjectState, Objects},
        outcome::Outcome,
        step::Action,
    },
    words::some,
    world::Seen,
};

/// Whether the version pauses an object of this kind and name, on whichever cluster.
fn pauses(version: &Version, manager: &ObjectId) -> bool {
    let paused = version.claims.iter().filter(|(_, claim)| !claim.pauses.is_empty());
    paused.map(|(key, _)| &key.id).any(|id| id.kind == manager.kind && id.name == manager.name)
}

pub fn fights_over_a_target(object: &ObjectState<'_>) -> Option<String> {
    let live = object.live().filter(|live| object.is_to_run() && !live.is_marked() && !object.key.id.is_namespace())?;
    Some(format!(
        "{} manages objects that are taken over on {}, and may undo that; stop it from managing them, or leave the \
         target to it with mode: Observe",
        live.deployers.as_ref()?.describe(),
        object.key.cluster
    ))
}

/// A manager of a source that Homeward has no way to pause by itself. For Argo CD that is a danger instead.
pub fn cannot_be_paused(object: &ObjectState<'_>) -> Option<String> {
    let live = object.live().filter(|_| object.is_to_retire() && !object.is_retiring())?;
    let Key { cluster, id } = object.key;
    let seen = |id: &ObjectId| object.world.members.seen(&id.on(cluster));
    if let Seen::Unknown(outage) = seen(&ObjectId::every(SCALED_OBJECT.kind(), &id.namespace)) {
        return Some(format!(
            "KEDA's ScaledObjects on {cluster} cannot be read, so none is paused: {}",
            outage.message
        ));
    }
    let deployers = live.deployers.as_ref()?;
    let kustomization = deployers.kustomization.as_ref().filter(|_| matches!(object.goal, Goal::Absent));
    let is_elsewhere = |flux: &&ObjectId| matches!(seen(flux), Seen::Absent) && !pauses(object.claims[0].version, flux);
    if let Some(flux) = deployers.helm_release.iter().chain(kustomization).find(is_elsewhere) {
        return Some(format!(
            "Flux's {flux} manages the source, and is not on {cluster}; add it to source.pause, with its cluster and \
             the patch {{spec: {{suspend: true}}}}"
        ));
    }
    let release = deployers.release.as_ref().filter(|_| deployers.helm_release.is_none())?;
    Some(format!(
        "a `helm upgrade` of {release} on {cluster} would bring the retired source back; stop whatever runs that"
    ))
}

pub fn is_paused_whole(object: &ObjectState<'_>) -> Option<String> {
    let is_found = object.claim().is_added_by_admission() && object.key.id.kind == KUSTOMIZATION.kind();
    (is_found && !object.is_leaving()).then(|| {
        format!(
            "{} is suspended as a whole, or it would create the deleted objects again; with ScaleToZero it would go on",
            object.key
        )
    })
}

pub fn stays_paused(object: &ObjectState<'_>) -> Option<String> {
    let is_for_good = |claim: &Claim| claim.exit == Exit::Finalize && !claim.pauses.is_empty();
    let stays = object.record?.paused.is_some() && object.claims.iter().any(|one| is_for_good(one.claim));
    let what =
        if object.is_to_retire() { "Flux's hold on the source".into() } else { format!("the pause of {}", object.key) };
    stays
        .then(|| format!("{what} stays when the plan is finished; take the source out of that tool before you undo it"))
}

/// Homeward cannot keep a CronJob suspended that another tool deploys.
pub fn runs_twice(object: &ObjectState<'_>, objects: &Objects<'_>) -> Option<String> {
    if !object.is_cron_job() || !object.is_source() || object.live()?.pods.is_stopped() {
        return None;
    }
    let observed = objects.copies(object).find(|copy| matches!(copy.goal, Goal::Observe))?;
    Some(format!(
        "{} runs beside its copy on {} until it is retired; have the other tool keep that suspended until then",
        object.key, observed.key.cluster
    ))
}

/// For each Argo CD Application that would bring a retired source back, the pause to paste.
pub fn unpaused_applications(outcome: &Outcome) -> BTreeSet<(PlanName, String)> {
    let retired = outcome.changes.iter().filter(|change| change.action == Action::Retire);
    let tracked: BTreeSet<_> = retired
        .filter_map(|change| {
            Some((&change.plan, &change.key.cluster, change.live.as_ref()?.deployers.as_ref()?.application.as_ref()?))
        })
        .collect();
    let mut messages = BTreeSet::new();
    for (plan, cluster, application) in tracked {
        if outcome.records.get(plan).is_some_and(|record| pauses(&record.version, application)) {
            continue;
        }
        let target = json!({"apiVersion": APPLICATION.api_version, "kind": application.kind.kind, "namespace": application.namespace, "name": application.name});
        let message = format!(
            "Argo CD's Application {} would bring the source back; add this to spec.source, with the cluster that Argo \
             CD runs on: pause: [{{cluster: {cluster}, target: {target}, patch: '{}'}}]",
            application.name,
            tools::pause_application()
        );
        messages.insert((plan.clone(), message));
    }
    messages
}

/// What Karmada cannot leave to the member. The source's copy shows what is likely to be added on a target.
pub fn karmada_replaces_it_whole(object: &ObjectState<'_>, objects: &Objects<'_>) -> Option<String> {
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
