//! Turns a plan and its manifests into claims.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;

use super::{
    Claim, Exit, Invalid, Manifest, Origin, Plan, Policy, Problem, Suspension, Version, Want,
    discover::Draft,
    manifests::{Declared, Manifests},
    spec::{MigrationPlan, Retire, Spec},
};
use crate::{
    git::Files,
    kinds::{self, Kind},
    object::{Digest, GroupKind, Json, ObjectId, marks},
};

/// etcd takes 1.5 MiB, and the Work around a manifest needs some of that.
const MAX_MANIFEST_BYTES: usize = 1_500_000;

/// Whether each custom kind is namespaced, as far as clusters have said.
pub type Scopes = BTreeMap<GroupKind, bool>;

type Objects = BTreeMap<ObjectId, (Manifest, Declared)>;

/// `drafts` are the documents that have this plan's name. There should be one.
pub fn render(drafts: &[Draft], files: &Files<'_>, scopes: &Scopes) -> Result<Plan> {
    let draft = &drafts[0];
    let Manifests { objects, inputs, mut problems, mut words } = Manifests::read(draft, files)?;
    for twin in &drafts[1..] {
        let message = format!("metadata.name: {} has a plan of the same name; rename one", draft.file.path);
        problems.push(twin.document.problem("/metadata/name", message));
    }
    let namespace = draft.document.value.at("/spec/namespace").as_str();
    let objects = identify(objects, namespace, scopes, &mut problems);
    let plan = MigrationPlan::parse(&draft.document).map_err(|found| problems.extend(found));
    if objects.is_empty() && problems.is_empty() {
        let message = "spec.resources: these hold no objects; add a manifest, or delete the plan to roll it back";
        problems.push(draft.document.problem("/spec/resources", message));
    }
    let (version, warnings) = match plan {
        Ok(plan) if problems.is_empty() => (Ok(Arc::new(claim(&plan.spec, &objects))), warnings(draft, &plan.spec)),
        _ => {
            problems.sort();
            words.insert(namespace.unwrap_or("default").into());
            (Err(Invalid { problems, objects: objects.into_keys().collect(), words }), Vec::new())
        }
    };
    Ok(Plan { file: draft.file.path.clone(), inputs, version, warnings })
}

/// Gives each object its namespace, and with that its identity.
fn identify(declared: Vec<Declared>, namespace: Option<&str>, scopes: &Scopes, problems: &mut Vec<Problem>) -> Objects {
    let defined: Scopes = declared
        .iter()
        .filter(|crd| GroupKind::of(&crd.object).is("apiextensions.k8s.io", "CustomResourceDefinition"))
        .map(|Declared { object: crd, .. }| {
            (
                GroupKind::new(crd.text("/spec/group"), crd.text("/spec/names/kind")),
                crd.text("/spec/scope") != "Cluster",
            )
        })
        .collect();
    let mut objects = Objects::new();
    for mut declared in declared {
        let kind = GroupKind::of(&declared.object);
        let named = !declared.object.text("/metadata/namespace").is_empty();
        // A guess is corrected, and the plan rendered again, as soon as a cluster says otherwise.
        let known = Kind::of(&kind).namespaced.or_else(|| scopes.get(&kind).or(defined.get(&kind)).copied());
        if !known.unwrap_or(named || namespace.is_some()) {
            declared.object.unset("/metadata/namespace");
        } else if !named {
            declared.object.set("/metadata/namespace", namespace.unwrap_or("default"));
        }
        let manifest = Manifest::new(kinds::prune(declared.object.clone()));
        let id = manifest.id.clone();
        if manifest.object.size() > MAX_MANIFEST_BYTES {
            let message = format!("{id} is larger than the limit of {MAX_MANIFEST_BYTES} bytes as JSON; split it");
            problems.push(declared.problem("", message));
        }
        match objects.get(&id) {
            Some((_, first)) if first.object == declared.object && first.instructions() == declared.instructions() => {}
            Some((_, first)) => {
                let message = format!("{id} is also declared at {}; remove one", first.problem("", "").place());
                problems.push(declared.problem("", message));
            }
            None => drop(objects.insert(id, (manifest, declared))),
        }
    }
    objects
}

fn claim(spec: &Spec, objects: &Objects) -> Version {
    let exit = |preserve: bool| match preserve {
        _ if spec.finalized => Exit::Finalize,
        true => Exit::Preserve,
        false => Exit::Revert,
    };
    let policy = Policy { conflict: spec.conflict_resolution, exit: exit(spec.preserve_resources_on_deletion) };
    let targets = spec.targets.iter().map(|target| {
        let conflict = target.conflict_resolution.unwrap_or(policy.conflict);
        (
            target.cluster.clone(),
            Policy { conflict, exit: target.preserve_resources_on_deletion.map_or(policy.exit, exit) },
        )
    });
    let mut version = Version {
        source: spec.source.clone(),
        targets: targets.collect(),
        policy,
        propagate_deps: spec.propagate_deps,
        suspension: suspension(spec),
        ..Version::default()
    };

    let namespaces: BTreeSet<&str> = objects.keys().map(|id| &*id.namespace).filter(|name| !name.is_empty()).collect();
    for manifest in namespaces.into_iter().map(Manifest::namespace).filter(|implied| !objects.contains_key(&implied.id))
    {
        for target in &spec.targets {
            version.run(&target.cluster, &manifest, Origin::Implied);
        }
        if let Some(source) = &spec.source {
            version
                .claims
                .insert(manifest.id.on(&source.cluster), Claim::new(Want::Intact, Origin::Implied, "v1", policy));
        }
    }

    let autoscaled: BTreeSet<ObjectId> = objects.values().filter_map(|(_, d)| kinds::scale_target(&d.object)).collect();
    for (id, (manifest, declared)) in objects {
        for target in &spec.targets {
            let claim = version.run(&target.cluster, manifest, Origin::Declared);
            claim.conflict = declared.conflict.unwrap_or(claim.conflict);
            claim.exit = declared.preserve.map_or(claim.exit, exit);
            claim.disposable = declared.preserve == Some(false);
            claim.ignore_health = declared.ignore_health;
            claim.autoscaled = autoscaled.contains(id) || declared.object.label(marks::RETAIN_REPLICAS) == Some("true");
        }
        if let Some(source) = &spec.source {
            let kind = Kind::of(&id.kind);
            let want = match source.retire {
                Retire::ScaleToZero if kind.stop.is_some() => Want::Stopped,
                Retire::Delete if !kind.guarded => Want::Absent,
                _ => Want::Intact,
            };
            let mut claim = Claim::new(want, Origin::Declared, &manifest.api_version, policy);
            claim.ignore_health = declared.ignore_health;
            version.claims.insert(id.on(&source.cluster), claim);
        }
    }
    version.digest = Digest::of_bytes(&serde_json::to_vec(&version).unwrap_or_default());
    version
}

fn suspension(spec: &Spec) -> Suspension {
    let Some(suspension) = &spec.suspension else { return Suspension::None };
    match &suspension.dispatching_on_clusters {
        _ if suspension.dispatching => Suspension::All,
        Some(on) if !on.cluster_names.is_empty() => Suspension::Clusters(on.cluster_names.iter().cloned().collect()),
        _ => Suspension::None,
    }
}

/// Suspending a cluster that the plan has just left is how its deletions are held, so it is not an error.
fn warnings(draft: &Draft, spec: &Spec) -> Vec<Problem> {
    let Suspension::Clusters(suspended) = suspension(spec) else { return Vec::new() };
    let used: Vec<_> = spec.targets.iter().map(|t| &t.cluster).chain(spec.source.iter().map(|s| &s.cluster)).collect();
    let strangers = suspended.iter().filter(|cluster| !used.contains(cluster));
    let message = |cluster| format!("spec.suspension: {cluster} is not the source or a target; check its spelling");
    strangers.map(|cluster| draft.document.problem("/spec/suspension", message(cluster))).collect()
}

/// The version of a valid plan, for tests that have no files.
#[cfg(test)]
pub fn render_values(spec: serde_json::Value, objects: Vec<serde_json::Value>) -> Version {
    let objects = identify(Manifests::from_values(objects).objects, None, &Scopes::new(), &mut Vec::new());
    claim(&serde_json::from_value(spec).unwrap(), &objects)
}
