//! Makes the version of a valid plan: one claim for each object on each of its clusters.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::{
    digest, hooks,
    manifests::{Declared, Objects},
    procedure::{HookJobs, Procedure},
    rollout::Rollout,
    spec::{Mode, ObjectReference, Retire, Spec, Target},
    version::{Claim, Exit, HelmRelease, Manifest, Origin, Pause, Policy, Source, Suspension, Version, Want, Weight},
    volumes,
};
use crate::{
    kinds::{self, Kind, tools, weights::WeightField},
    object::{Cluster, GroupKind, Json, ObjectId, Packed, marks},
};

/// Whether each custom kind is namespaced, as far as clusters have said.
pub type Scopes = BTreeMap<GroupKind, bool>;

/// `patched` has the objects of the targets that have patches, by each target's `position`.
pub fn version(
    spec: &Spec,
    rollout: Rollout,
    objects: &Objects,
    patched: &BTreeMap<usize, Objects>,
    hook_jobs: &HookJobs,
    scopes: &Scopes,
) -> Version {
    let mut version = without_claims(spec, rollout);
    let mut sides = Vec::new();
    claim_implied_namespaces(&mut version, spec, objects);
    for target in &spec.targets {
        let objects = patched.get(&target.position).unwrap_or(objects);
        claim_on_target(&mut version, spec, target, objects);
        sides.push((&target.cluster, objects));
    }
    if let Some(source) = &spec.source {
        claim_on_source(&mut version, &source.cluster, source.retire, objects);
        sides.push((&source.cluster, objects));
    }
    if let Some((target, objects)) = sides.first() {
        volumes::add_writers(&mut version, spec, target, objects);
    }
    add_rules(&mut version, spec);
    add_pauses(&mut version, spec, scopes);
    add_weights(&mut version, spec, scopes);
    version.procedure = Procedure::new(spec, hook_jobs).map(Arc::new);
    // Format 1 applied every hook, and the same files have to give the same digest. So they are left out after it.
    version.digest = digest::of(&version);
    for (cluster, objects) in sides {
        leave_out_hooks(&mut version, cluster, objects);
        number_sync_waves(&mut version, cluster, objects);
    }
    volumes::put_support_first(&mut version, spec);
    version
}

fn without_claims(spec: &Spec, rollout: Rollout) -> Version {
    let policy = Policy { conflict: spec.conflict_resolution, exit: exit(spec, spec.preserve_resources_on_deletion) };
    let mut targets = BTreeMap::new();
    for target in &spec.targets {
        let conflict = target.conflict_resolution.unwrap_or(policy.conflict);
        let exit = target.preserve_resources_on_deletion.map_or(policy.exit, |preserve| exit(spec, preserve));
        let exit = if target.mode == Mode::Observe { exit.max(Exit::Preserve) } else { exit };
        targets.insert(target.cluster.clone(), Policy { conflict, exit });
    }
    Version {
        source: spec.source.as_ref().map(|source| Source {
            cluster: source.cluster.clone(),
            retire: source.retire,
            volume_data: source.volume_data,
        }),
        rollout,
        targets,
        policy,
        propagate_deps: spec.propagate_deps,
        suspension: suspension(spec),
        helm_releases: helm_releases(spec),
        ..Version::default()
    }
}

fn helm_releases(spec: &Spec) -> Vec<HelmRelease> {
    let release = |namespace: Option<&String>, name: &String, required: bool| HelmRelease {
        namespace: namespace.or(spec.namespace.as_ref()).map_or("default", String::as_str).into(),
        name: name.clone(),
        required,
    };
    let named = spec.source.iter().flat_map(|source| &source.helm_releases).map(|name| release(None, name, true));
    let of_charts = spec.charts.iter().map(|chart| release(chart.namespace.as_ref(), &chart.release_name, false));
    named.chain(of_charts).filter(|_| spec.propagate_deps).collect()
}

fn exit(spec: &Spec, preserve: bool) -> Exit {
    if spec.finalized {
        Exit::Finalize
    } else if preserve {
        Exit::Preserve
    } else {
        Exit::Revert
    }
}

/// Claims the Namespaces that the objects are in, where the plan does not declare those itself.
fn claim_implied_namespaces(version: &mut Version, spec: &Spec, objects: &Objects) {
    let namespaces: BTreeSet<&str> = objects.keys().map(|id| &*id.namespace).filter(|name| !name.is_empty()).collect();
    for manifest in namespaces.into_iter().map(Manifest::namespace) {
        if objects.contains_key(&manifest.id) {
            continue;
        }
        for target in spec.targets.iter().filter(|target| target.mode == Mode::Apply) {
            version.run(&target.cluster, &manifest, Origin::Implied);
        }
        if let Some(source) = &spec.source {
            let claim = Claim::new(Want::Intact, Origin::Implied, "v1", version.policy);
            version.claims.insert(manifest.id.on(&source.cluster), claim);
        }
    }
}

/// An object's own annotations override the target's policy.
fn claim_on_target(version: &mut Version, spec: &Spec, target: &Target, objects: &Objects) {
    let named_by = |name: fn(&Value) -> Option<ObjectId>| -> BTreeSet<ObjectId> {
        objects.values().filter_map(|(_, declared)| name(&declared.object())).collect()
    };
    let autoscaled = named_by(kinds::scale_target);
    let scaled_by_keda = named_by(tools::scaled_by);
    for (id, (manifest, declared @ Declared { instructions, hidden_fields, .. })) in objects {
        let object = &*declared.object();
        let claim = version.run(&target.cluster, manifest, Origin::Declared);
        claim.ignore_health = instructions.ignore_health;
        claim.runs_hook = instructions.runs_hook;
        claim.hidden_fields = hidden_fields[..].into();
        if target.mode == Mode::Observe {
            claim.want = Want::Observed;
            continue;
        }
        claim.conflict = instructions.conflict.unwrap_or(claim.conflict);
        claim.exit = instructions.preserve.map_or(claim.exit, |preserve| exit(spec, preserve));
        claim.disposable = instructions.preserve == Some(false);
        claim.ignored_fields = instructions.ignored_fields[..].into();
        claim.autoscaled = autoscaled.contains(id) || object.label(marks::RETAIN_REPLICAS) == Some("true");
        claim.scaled_by_keda = scaled_by_keda.contains(id);
    }
}

/// What cannot be stopped, or holds data and so must not be deleted, stays as it is. Whether a custom resource can be
/// stopped is for the planner to say, since that may depend on its CRD.
fn claim_on_source(version: &mut Version, cluster: &Cluster, retire: Retire, objects: &Objects) {
    for (id, (manifest, declared)) in objects {
        let kind = Kind::of(&id.kind);
        let want = match retire {
            Retire::ScaleToZero if kind.stop.is_some() || kind.is_custom() => Want::Stopped,
            Retire::Delete if !kind.holds_data => Want::Absent,
            _ => Want::Intact,
        };
        let mut claim = Claim::new(want, Origin::Declared, &manifest.api_version, version.policy);
        claim.ignore_health = declared.instructions.ignore_health;
        claim.hidden_fields = declared.hidden_fields[..].into();
        version.claims.insert(id.on(cluster), claim);
    }
}

fn add_rules(version: &mut Version, spec: &Spec) {
    for rule in &spec.kind_rules {
        let kind = rule.group_kind();
        let rule = Arc::new(rule.clone());
        for (_, claim) in version.claims.iter_mut().filter(|(key, _)| key.id.kind == kind) {
            claim.rule = Some(rule.clone());
        }
    }
}

/// A source that is kept never stops, so nothing is paused for it.
fn add_pauses(version: &mut Version, spec: &Spec, scopes: &Scopes) {
    let Some(source) = spec.source.as_ref().filter(|source| source.retire != Retire::Keep) else { return };
    for (order, pause) in (0..).zip(&source.pause) {
        let Ok(patch) = pause.parsed_patch() else { continue };
        let key = identify(&pause.target, spec, scopes).on(pause.cluster.as_ref().unwrap_or(&source.cluster));
        let claim = version.borrow_from(key, &pause.target.api_version);
        claim.pauses.push(Pause { order, patch: Packed::new(patch), found_for: None });
    }
}

fn add_weights(version: &mut Version, spec: &Spec, scopes: &Scopes) {
    let traffic = spec.cutover.iter().flat_map(|cutover| &cutover.traffic);
    for weight in traffic.flat_map(|traffic| &traffic.weights) {
        let backend = weight.backend.clone().map(WeightField::Backend);
        let Some(field) = backend.or_else(|| weight.path.clone().map(WeightField::Path)) else { continue };
        let key = identify(&weight.target, spec, scopes).on(weight.cluster.as_ref().unwrap_or(&weight.side));
        version.borrow_from(key, &weight.target.api_version).weights.push(Weight { side: weight.side.clone(), field });
    }
}

fn identify(reference: &ObjectReference, spec: &Spec, scopes: &Scopes) -> ObjectId {
    let kind = reference.id("").kind;
    let namespaced = Kind::of(&kind).namespaced.or(scopes.get(&kind).copied()).unwrap_or(true);
    let namespace = reference.namespace.as_deref().or(spec.namespace.as_deref()).unwrap_or("default");
    reference.id(if namespaced { namespace } else { "" })
}

fn leave_out_hooks(version: &mut Version, cluster: &Cluster, objects: &Objects) {
    for (id, (manifest, declared)) in objects {
        if hooks::is_left_out(&declared.object(), declared.instructions.runs_hook) {
            version.claims.remove(&id.on(cluster));
            // A patch may have asked for it on another target.
            if version.targets.keys().all(|target| !version.claims.contains_key(&id.on(target))) {
                version.manifests.remove(&manifest.digest);
            }
        }
    }
}

fn number_sync_waves(version: &mut Version, cluster: &Cluster, objects: &Objects) {
    let waves =
        objects.iter().filter_map(|(id, (_, declared))| Some((id.on(cluster), hooks::sync_wave(&declared.object())?)));
    let waves: Vec<_> = waves.filter(|(key, _)| version.claims.contains_key(key)).collect();
    let in_order = Vec::from_iter(BTreeSet::from_iter(waves.iter().map(|(_, wave)| *wave)));
    for (key, wave) in waves {
        let place = in_order.binary_search(&wave).unwrap_or_default() as u32;
        version.claims.entry(key).and_modify(|claim| claim.sync_wave = place);
    }
}

pub fn suspension(spec: &Spec) -> Suspension {
    let Some(suspension) = &spec.suspension else { return Suspension::None };
    match &suspension.dispatching_on_clusters {
        _ if suspension.dispatching => Suspension::All,
        Some(on) if !on.cluster_names.is_empty() => Suspension::Clusters(on.cluster_names.iter().cloned().collect()),
        _ => Suspension::None,
    }
}
