//! Reads a plan, its manifests and its patches, and turns them into a version or a list of problems.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;

use super::{
    catalog::{Invalid, Plan},
    claims::{self, Scopes},
    discover::Draft,
    hook_jobs, hooks,
    inputs::Inputs,
    inventory::Inventory,
    manifests::{Declared, Manifests, Objects, Unparsed},
    patch::Patch,
    problem::Problem,
    secrets::WithoutAKey,
    spec::{HookDirection, HookPoint, MigrationPlan, Mode, Retire, Spec},
    types::Fault,
    version::{Manifest, Suspension},
    volumes,
};
use crate::{
    git::Files,
    kinds::{self, Kind},
    object::{GroupKind, Json, ObjectId},
};

/// etcd takes 1.5 MiB, and the Work around a manifest needs some of that.
const MAX_MANIFEST_BYTES: usize = 1_500_000;

/// `drafts` are the documents that have this plan's name. There should be one, and `inputs` are its.
/// `parsed` is from its manifest files.
pub fn render(
    drafts: &[Draft],
    inputs: &Inputs,
    parsed: Manifests,
    files: &Files<'_>,
    scopes: &Scopes,
) -> Result<Plan> {
    let draft = &drafts[0];
    let mut manifests = parsed.with_what_is_built(inputs, files)?;
    let hook_jobs = hook_jobs::read(draft, inputs, files, &mut manifests)?;
    let Manifests { objects, mut problems, mut warnings, mut words, not_run, unread, .. } = manifests;
    let incomplete = !unread.is_empty();
    problems.extend(inputs.problems.iter().cloned());
    for twin in &drafts[1..] {
        problems.push(
            twin.problem("/metadata/name", format!("{} has a plan of the same name; rename one", draft.file.path)),
        );
    }
    let objects = identify(objects, draft.namespace(), scopes, &mut problems);
    let inventory = draft.inventory.clone().unwrap_or_default();
    let clusters: Vec<_> = inventory.members.values().map(|member| &member.document).collect();
    let (plan, found) = MigrationPlan::parse(&draft.document(), inventory.problems.is_empty().then_some(&clusters));
    // While a manifest is broken, a patch may only seem to match nothing.
    let manifests_are_sound = problems.is_empty();
    problems.extend(found);
    problems.extend(inventory.problems.iter().cloned());
    let mut patched = BTreeMap::new();
    let targets = plan.iter().flat_map(|(plan, _)| &plan.spec.targets);
    for (index, target) in BTreeMap::from_iter(targets.map(|target| (target.position, target))) {
        let mut patches = Vec::new();
        for (number, patch) in target.patches.iter().enumerate() {
            let read = Patch::read(patch, &format!("/spec/targets/{index}/patches/{number}"), draft, inputs, files)?;
            match read {
                Ok(read) => patches.extend(read),
                Err(problem) => problems.push(problem),
            }
        }
        if manifests_are_sound && !patches.is_empty() {
            patched.insert(index, apply_patches(&patches, &objects, !incomplete, draft, &mut problems, &mut warnings));
        }
    }
    if objects.is_empty() && problems.is_empty() && !incomplete {
        let list = if inputs.charts.is_empty() { "/spec/resources" } else { "/spec/charts" };
        problems.push(draft.problem(list, "these hold no objects; add a manifest, or delete the plan to roll it back"));
    }
    if let Some((plan, _)) = plan.as_ref().filter(|_| manifests_are_sound && !incomplete) {
        let on_the_target = plan.spec.targets.first().and_then(|target| patched.get(&target.position));
        problems.extend(volumes::problems(&plan.spec, on_the_target.unwrap_or(&objects), draft));
    }
    let version = match plan {
        Some((plan, rollout)) if problems.is_empty() => {
            warnings.extend(suspensions_of_unused_clusters(draft, &plan.spec));
            warnings.extend(unknown_clusters(draft, &plan.spec, &inventory));
            warnings.extend(unused_rules(draft, &plan.spec, &objects));
            warnings.extend(hooks_that_wait_for_a_retirement(draft, &plan.spec));
            warnings.extend(hooks_in(&plan.spec, &objects, &patched));
            Ok(Arc::new(claims::version(&plan.spec, rollout, &objects, &patched, &hook_jobs, scopes)))
        }
        _ => {
            problems.sort();
            problems.dedup();
            words.insert(draft.namespace().unwrap_or("default").into());
            Err(Invalid { problems, objects: objects.into_keys().collect(), words, not_run })
        }
    };
    let place = |(index, name)| (name, draft.problem(&format!("/spec/dependsOn/{index}"), ""));
    let dependencies = draft.dependencies().enumerate().map(place).collect();
    let values_files = inputs.charts.iter().flat_map(|chart| chart.values_beside_the_plan(draft)).collect();
    Ok(Plan {
        file: draft.file.path.clone(),
        inputs: inputs.paths.iter().chain(inventory.members.values().map(|member| &member.file)).cloned().collect(),
        values_files,
        selects_clusters: draft.inventory.is_some(),
        unread,
        version,
        warnings,
        dependencies,
    })
}

/// The start of a problem at each object that the plan declares. Finding a line costs a second parse, so
/// [`render`] keeps none.
pub fn places(draft: &Draft, files: &Files<'_>, scopes: &Scopes) -> Result<BTreeMap<ObjectId, Problem>> {
    let inputs = Inputs::of(draft, files)?;
    let declared = Unparsed::read(&inputs.manifests, files, WithoutAKey::Warn)?
        .parse()
        .with_what_is_built(&inputs, files)?
        .objects;
    let objects = identify(declared, draft.namespace(), scopes, &mut Vec::new());
    Ok(objects.into_iter().map(|(id, (_, declared))| (id, declared.problem("", ""))).collect())
}

/// The objects as one target is to have them. Unless they `are_all` of the plan's, a patch may only seem to match none.
fn apply_patches(
    patches: &[Patch],
    objects: &Objects,
    are_all: bool,
    draft: &Draft,
    problems: &mut Vec<Problem>,
    warnings: &mut Vec<Problem>,
) -> Objects {
    let mut matched = vec![false; patches.len()];
    let mut result = Objects::new();
    for (id, (manifest, declared)) in objects {
        let mut object = Some(declared.as_written());
        let mut last = None;
        for (patch, matched) in patches.iter().zip(&mut matched) {
            let Some(before) = object.take_if(|object| patch.matches(id, object)) else { continue };
            *matched = true;
            last = Some(patch);
            object = patch.apply(before.clone()).unwrap_or_else(|why| {
                problems.push(draft.problem(&patch.pointer, format!("on {id}: {why}")));
                Some(before)
            });
        }
        // A patch may have deleted the object.
        let Some(object) = object else { continue };
        let Some(last) = last else {
            result.insert(id.clone(), (manifest.clone(), declared.clone()));
            continue;
        };
        // Flaws that the object had before it was patched have been reported already.
        let (_, known) = declared.rewritten(declared.as_written());
        let (declared, flaws) = declared.rewritten(object);
        for flaw in flaws.into_iter().filter(|flaw| !known.contains(flaw)) {
            let list = if flaw.fault == Fault::Unknown { &mut *warnings } else { &mut *problems };
            list.push(draft.problem(&last.pointer, format!("once {id} is patched, {}", flaw.message)));
        }
        result.insert(id.clone(), (manifest_of(&declared, problems), declared));
    }
    for (patch, _) in patches.iter().zip(matched).filter(|(_, matched)| !matched && are_all) {
        problems
            .push(draft.problem(&patch.pointer, "this patch matches no object of the plan; check its kind and name"));
    }
    result
}

fn manifest_of(declared: &Declared, problems: &mut Vec<Problem>) -> Manifest {
    let manifest = Manifest::new(kinds::prune(declared.object().into_owned()));
    if manifest.object.size() > MAX_MANIFEST_BYTES {
        let message =
            format!("{} is larger than the limit of {MAX_MANIFEST_BYTES} bytes as JSON; split it", manifest.id);
        problems.push(declared.problem("", message));
    }
    manifest
}

/// Gives each object its namespace, and with that its identity.
fn identify(declared: Vec<Declared>, namespace: Option<&str>, scopes: &Scopes, problems: &mut Vec<Problem>) -> Objects {
    let defined: Scopes = declared
        .iter()
        .map(Declared::object)
        .filter(|crd| GroupKind::of(crd).is("apiextensions.k8s.io", "CustomResourceDefinition"))
        .map(|crd| {
            (
                GroupKind::new(crd.text("/spec/group"), crd.text("/spec/names/kind")),
                crd.text("/spec/scope") != "Cluster",
            )
        })
        .collect();
    let mut objects = Objects::new();
    for mut declared in declared {
        let mut object = declared.object().into_owned();
        let kind = GroupKind::of(&object);
        let named = !object.text("/metadata/namespace").is_empty();
        // A guess is corrected, and the plan rendered again, as soon as a cluster says otherwise.
        let known = Kind::of(&kind).namespaced.or_else(|| scopes.get(&kind).or(defined.get(&kind)).copied());
        if !known.unwrap_or(named || namespace.is_some()) {
            object.unset("/metadata/namespace");
        } else if !named {
            object.set("/metadata/namespace", namespace.unwrap_or("default"));
        }
        declared.set_object(object);
        let manifest = manifest_of(&declared, problems);
        let id = manifest.id.clone();
        match objects.get(&id) {
            Some((_, first)) if first.object() == declared.object() && first.instructions == declared.instructions => {}
            Some((_, first)) => {
                let message = format!("{id} is also declared at {}; remove one", first.problem("", "").place());
                problems.push(declared.problem("", message));
            }
            None => drop(objects.insert(id, (manifest, declared))),
        }
    }
    objects
}

/// A misspelt name under `exclude` excludes nothing.
fn unknown_clusters(draft: &Draft, spec: &Spec, inventory: &Inventory) -> BTreeSet<Problem> {
    let mut warnings = BTreeSet::new();
    for target in &spec.targets {
        let named = target.cluster_affinity.iter().flat_map(|one| one.cluster_names.iter().chain(&one.exclude));
        for name in named.filter(|name| !inventory.members.contains_key(*name)) {
            let pointer = format!("/spec/targets/{}/clusterAffinity", target.position);
            warnings
                .insert(draft.problem(&pointer, format!("no Cluster document is named {name}; check its spelling")));
        }
    }
    warnings
}

fn unused_rules(draft: &Draft, spec: &Spec, objects: &Objects) -> Vec<Problem> {
    let rules = spec.kind_rules.iter().enumerate();
    let unused = rules.filter(|(_, rule)| objects.keys().all(|id| id.kind != rule.group_kind()));
    let message = "the plan has no object of this kind; check its apiVersion and kind";
    unused.map(|(index, _)| draft.problem(&format!("/spec/kindRules/{index}"), message)).collect()
}

fn hooks_that_wait_for_a_retirement(draft: &Draft, spec: &Spec) -> Vec<Problem> {
    if spec.source.as_ref().is_none_or(|source| source.retire != Retire::Keep) {
        return Vec::new();
    }
    let hooks = spec.hooks.iter().enumerate();
    let waiting =
        hooks.filter(|(_, hook)| hook.at == HookPoint::AfterRetire && hook.direction != HookDirection::Revert);
    let message = "with retire: Keep nothing is retired, so this hook does not run until that changes";
    waiting.map(|(index, _)| draft.problem(&format!("/spec/hooks/{index}/at"), message)).collect()
}

/// What becomes of each hook of another tool on the targets that Homeward writes to.
fn hooks_in(spec: &Spec, objects: &Objects, patched: &BTreeMap<usize, Objects>) -> BTreeSet<Problem> {
    let applied = spec.targets.iter().filter(|target| target.mode == Mode::Apply).map(|target| target.position);
    let sets: BTreeSet<Option<usize>> = applied.map(|index| patched.contains_key(&index).then_some(index)).collect();
    let declared = sets.into_iter().flat_map(|index| index.map_or(objects, |index| &patched[&index]).values());
    declared
        .filter_map(|(_, one)| Some(one.problem("", hooks::remark(&one.object(), one.instructions.runs_hook)?)))
        .collect()
}

/// Suspending a cluster that the plan has just left is how its deletions are held, so it is not an error.
fn suspensions_of_unused_clusters(draft: &Draft, spec: &Spec) -> Vec<Problem> {
    let Suspension::Clusters(suspended) = claims::suspension(spec) else { return Vec::new() };
    let used: Vec<_> = spec.targets.iter().map(|t| &t.cluster).chain(spec.source.iter().map(|s| &s.cluster)).collect();
    let strangers = suspended.iter().filter(|cluster| !used.contains(cluster));
    let message = |cluster| format!("spec.suspension: {cluster} is not the source or a target; check its spelling");
    strangers.map(|cluster| draft.document().problem("/spec/suspension", message(cluster))).collect()
}

/// The version of a valid plan, for tests that have no files. A hook's `job` is taken as the image of its Job.
#[cfg(test)]
pub fn render_values(spec: serde_json::Value, objects: Vec<serde_json::Value>) -> super::version::Version {
    let objects = identify(Manifests::from_values(objects).objects, None, &Scopes::new(), &mut Vec::new());
    let spec: Spec = serde_json::from_value(spec).unwrap();
    let job = |hook: &super::spec::Hook| {
        let template = serde_json::json!({"spec": {"containers": [{"name": "hook", "image": hook.job}]}});
        let metadata = serde_json::json!({"name": hook.name, "namespace": "shop"});
        let job = serde_json::json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata,
            "spec": {"template": template}});
        crate::object::Packed::new(job)
    };
    let hook_jobs = spec.hooks.iter().map(job).enumerate().collect();
    let mut flaws = Vec::new();
    let rollout = super::rollout::Rollout::new(&spec, &mut flaws);
    assert_eq!(flaws, []);
    claims::version(&spec, rollout, &objects, &BTreeMap::new(), &hook_jobs, &Scopes::new())
}
