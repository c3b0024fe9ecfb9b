//! `volumeData: Copy`: which of a plan's workloads write to which volume claims.

use std::sync::Arc;

use super::{
    discover::Draft,
    manifests::Objects,
    problem::Problem,
    spec::{Spec, VolumeCopy},
    version::{Manifest, Origin, Version, Writes},
};
use crate::{
    kinds::{
        self, Kind, Tier,
        volumes::{self, MOST_REPLICAS, Mount},
    },
    object::{Cluster, Json},
};

fn settings(spec: &Spec) -> Option<&VolumeCopy> {
    spec.source.as_ref()?.volume_copy.as_ref()
}

fn copied(manifest: &Manifest, copy: &VolumeCopy) -> Vec<Mount> {
    let mut mounts = volumes::mounts(&manifest.object.unpack());
    mounts.retain(|mount| !copy.excludes(mount));
    mounts
}

impl VolumeCopy {
    pub fn excludes(&self, mount: &Mount) -> bool {
        self.exclude.iter().any(|name| mount.is_called(name))
    }
}

/// Tells the claims on each workload what that writes to. `objects` are as `target` is to have them.
pub fn add_writers(version: &mut Version, spec: &Spec, target: &Cluster, objects: &Objects) {
    let Some((source, copy)) = spec.source.as_ref().zip(settings(spec)) else { return };
    for (id, (manifest, _)) in objects.iter().filter(|(_, (_, declared))| kinds::mounts_volume(&declared.object())) {
        let mounts = copied(manifest, copy);
        // There has to be something to copy into before the StatefulSet, which would make these, may exist.
        let set = manifest.object.unpack();
        for claim in mounts.iter().filter_map(|mount| volumes::claim_from_template(&set, mount)).map(Manifest::new) {
            if !objects.contains_key(&claim.id) {
                version.run(target, &claim, Origin::Templated);
            }
        }
        let claims = mounts.iter().map(|mount| mount.claim.name.to_string()).collect();
        let writes = Arc::new(Writes { claims, copy: copy.clone() });
        for cluster in [&source.cluster, target] {
            version.claims.entry(id.on(cluster)).and_modify(|claim| claim.writes = Some(writes.clone()));
        }
    }
}

/// No workload starts before the data has arrived, and helper pods need the claims before that. So what pods need
/// cannot wait for a sync wave.
pub fn put_support_first(version: &mut Version, spec: &Spec) {
    if settings(spec).is_none() {
        return;
    }
    for (_, claim) in version.claims.iter_mut().filter(|(key, _)| Kind::of(&key.id.kind).tier < Tier::Workload) {
        claim.sync_wave = 0;
    }
}

/// What cannot be copied. `objects` are as the target is to have them.
pub fn problems(spec: &Spec, objects: &Objects, draft: &Draft) -> Vec<Problem> {
    let Some(copy) = settings(spec) else { return Vec::new() };
    let mut problems = Vec::new();
    for (id, (manifest, declared)) in objects {
        let mounts = copied(manifest, copy);
        let mut refuse = |why: String| problems.push(declared.problem("", format!("{id} {why}")));
        if let Some(mount) = mounts.first()
            && Kind::of(&id.kind).stop.is_none()
        {
            let claim = &mount.claim.name;
            refuse(format!("mounts {claim}, and cannot be stopped for the last copy; run it as a StatefulSet"));
        }
        let has_templates = mounts.iter().any(|mount| mount.made_from.is_some());
        if has_templates && manifest.sheds_volumes {
            refuse("would delete its claims when it is stopped for the last copy; set whenScaled: Retain".into());
        }
        if has_templates && declared.object().int("/spec/replicas") > Some(MOST_REPLICAS) {
            refuse(format!(
                "has more than {MOST_REPLICAS} replicas, which is the limit for copying; exclude its claims"
            ));
        }
        let is_a_block_device = |mount: &&Mount| {
            let in_git = objects.get(&mount.claim).map(|(_, claim)| claim.object().into_owned());
            let claim = in_git.or_else(|| volumes::claim_from_template(&declared.object(), mount));
            claim.is_some_and(|claim| volumes::is_a_block_device(&claim))
        };
        if let Some(Mount { claim, .. }) = mounts.iter().find(is_a_block_device) {
            let claim = &claim.name;
            refuse(format!("mounts {claim} as a block device, and only files are copied; exclude that claim"));
        }
    }

    let all: Vec<Mount> = objects.values().flat_map(|(_, declared)| volumes::mounts(&declared.object())).collect();
    for (index, name) in copy.exclude.iter().enumerate() {
        if !all.iter().any(|mount| mount.is_called(name)) {
            let message = "no workload of the plan mounts a claim, or has a template, of this name; check its spelling";
            problems.push(draft.problem(&format!("/spec/source/volumeCopy/exclude/{index}"), message));
        }
    }
    problems
}
