//! Makes the version of a valid plan: one claim for each object on each of its clusters.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    digest,
    manifests::Declared,
    rollout::Rollout,
    spec::{Retire, Spec},
    version::{Claim, Exit, Manifest, Origin, Policy, Source, Suspension, Version, Want},
};
use crate::{
    kinds::{self, Kind},
    object::{Cluster, Json, ObjectId, marks},
};

/// Each object as it is to be applied, and as its file declares it.
pub type Objects = BTreeMap<ObjectId, (Manifest, Declared)>;

/// `patched` has the objects of the targets that have patches, by each target's index in `spec.targets`.
pub fn version(spec: &Spec, rollout: Rollout, objects: &Objects, patched: &BTreeMap<usize, Objects>) -> Version {
    let mut version = without_claims(spec, rollout);
    claim_implied_namespaces(&mut version, spec, objects);
    for (index, target) in spec.targets.iter().enumerate() {
        claim_on_target(&mut version, spec, &target.cluster, patched.get(&index).unwrap_or(objects));
    }
    if let Some(source) = &spec.source {
        claim_on_source(&mut version, &source.cluster, source.retire, objects);
    }
    version.digest = digest::of(&version);
    version
}

fn without_claims(spec: &Spec, rollout: Rollout) -> Version {
    let policy = Policy { conflict: spec.conflict_resolution, exit: exit(spec, spec.preserve_resources_on_deletion) };
    let mut targets = BTreeMap::new();
    for target in &spec.targets {
        let conflict = target.conflict_resolution.unwrap_or(policy.conflict);
        let exit = target.preserve_resources_on_deletion.map_or(policy.exit, |preserve| exit(spec, preserve));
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
        ..Version::default()
    }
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
        for target in &spec.targets {
            version.run(&target.cluster, &manifest, Origin::Implied);
        }
        if let Some(source) = &spec.source {
            let claim = Claim::new(Want::Intact, Origin::Implied, "v1", version.policy);
            version.claims.insert(manifest.id.on(&source.cluster), claim);
        }
    }
}

/// An object's own annotations override the target's policy.
fn claim_on_target(version: &mut Version, spec: &Spec, cluster: &Cluster, objects: &Objects) {
    let autoscaled: BTreeSet<_> =
        objects.values().filter_map(|(_, declared)| kinds::scale_target(&declared.object)).collect();
    for (id, (manifest, Declared { object, instructions, .. })) in objects {
        let claim = version.run(cluster, manifest, Origin::Declared);
        claim.conflict = instructions.conflict.unwrap_or(claim.conflict);
        claim.exit = instructions.preserve.map_or(claim.exit, |preserve| exit(spec, preserve));
        claim.disposable = instructions.preserve == Some(false);
        claim.ignore_health = instructions.ignore_health;
        claim.ignored_fields.clone_from(&instructions.ignored_fields);
        claim.autoscaled = autoscaled.contains(id) || object.label(marks::RETAIN_REPLICAS) == Some("true");
    }
}

/// What cannot be stopped, or holds data and so must not be deleted, stays as it is.
fn claim_on_source(version: &mut Version, cluster: &Cluster, retire: Retire, objects: &Objects) {
    for (id, (manifest, declared)) in objects {
        let kind = Kind::of(&id.kind);
        let want = match retire {
            Retire::ScaleToZero if kind.stop.is_some() => Want::Stopped,
            Retire::Delete if !kind.holds_data => Want::Absent,
            _ => Want::Intact,
        };
        let mut claim = Claim::new(want, Origin::Declared, &manifest.api_version, version.policy);
        claim.ignore_health = declared.instructions.ignore_health;
        version.claims.insert(id.on(cluster), claim);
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
