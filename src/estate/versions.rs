//! In which API version to read each kind from an old cluster, so that the targets take what was read.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::future::{join, join_all};
use serde_json::Value;

use crate::{
    api::{Api, Resource, Silent},
    kinds::Kind,
    object::{Cluster, GroupKind, Json},
    world::Place,
};

/// Kinds that got a new version with the same fields, and the two versions.
const RENAMED: [(&str, &str, &str); 2] =
    [("HorizontalPodAutoscaler", "autoscaling/v2beta2", "autoscaling/v2"), ("CronJob", "batch/v1beta1", "batch/v1")];

/// The versions of each kind that a cluster serves, the preferred one first.
type Served = BTreeMap<GroupKind, Vec<String>>;

pub struct Versions {
    /// The source's kinds, each in the version to read it in.
    pub resources: Vec<Resource>,
    /// Only those that could be read.
    targets: BTreeMap<Cluster, Served>,
}

impl Versions {
    pub async fn agree(
        api: &impl Api,
        source: &Cluster,
        targets: &[Cluster],
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let discover = async |cluster: &Cluster| api.resources(&Place::Member(cluster.clone())).await;
        let (on_the_source, on_the_targets) = join(discover(source), join_all(targets.iter().map(discover))).await;
        let (resources, silent) = on_the_source.with_context(|| format!("reading {source}"))?;
        for Silent { api_version, .. } in silent {
            warnings.push(format!("{source} does not answer for {api_version}, so its objects are left out"));
        }
        let served = |resources: &[Resource]| resources.iter().map(|one| (one.kind.clone(), one.versions())).collect();
        let mut versions = Self { resources: Vec::new(), targets: BTreeMap::new() };
        for (target, answer) in targets.iter().zip(on_the_targets) {
            match answer {
                Ok((resources, _)) => drop(versions.targets.insert(target.clone(), served(&resources))),
                Err(error) => warnings.push(format!("{target} cannot be read, so what it lacks is not known: {error}")),
            }
        }
        // Objects that are taken over stay where they are.
        if targets.is_empty() {
            versions.targets.insert(source.clone(), served(&resources));
        }
        versions.resources = resources.into_iter().map(|resource| versions.to_read(resource)).collect();
        Ok(versions)
    }

    fn to_read(&self, resource: Resource) -> Resource {
        let on_the_source = resource.versions();
        // An old cluster prefers autoscaling/v1, which has room for only one metric.
        let to_rename = RENAMED.iter().find(|(kind, old, new)| {
            let has = |version: &str| on_the_source.iter().any(|known| known == version);
            *kind == &*resource.kind.kind && has(old) && !has(new) && self.all_serve(&resource.kind, new)
        });
        let in_common = on_the_source.iter().find(|version| self.all_serve(&resource.kind, version));
        let chosen = to_rename.map(|(_, old, _)| *old).or(in_common.map(String::as_str));
        Resource { api_version: chosen.unwrap_or(&resource.api_version).into(), ..resource.clone() }
    }

    fn all_serve(&self, kind: &GroupKind, version: &str) -> bool {
        let serves = |served: &Served| served.get(kind).is_some_and(|all| all.iter().any(|known| known == version));
        self.targets.values().all(serves)
    }

    /// Gives an object the new name of its version, if the targets have that.
    pub fn convert(&self, object: &mut Value) {
        for (kind, old, new) in RENAMED {
            let is_old = object.text("/kind") == kind && object.text("/apiVersion") == old;
            if is_old && self.all_serve(&GroupKind::of(object), new) {
                object.set("/apiVersion", new);
            }
        }
    }

    pub fn knows(&self, target: &Cluster) -> bool {
        self.targets.contains_key(target)
    }

    /// The versions in which a target serves a kind. None if it could not be read.
    pub fn on(&self, target: &Cluster, kind: &GroupKind) -> Option<&[String]> {
        Some(self.targets.get(target)?.get(kind).map_or(&[], Vec::as_slice))
    }

    pub fn resource(&self, kind: &GroupKind) -> Option<&Resource> {
        self.resources.iter().find(|resource| resource.kind == *kind)
    }

    /// The kinds whose objects people keep in a namespace.
    pub fn of_a_namespace(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(|resource| resource.namespaced && resource.stored && !is_transient(resource))
    }
}

/// Whether its objects are only the running state of other things.
fn is_transient(resource: &Resource) -> bool {
    match &*resource.kind.kind {
        "Event" => true,
        "Lease" | "ControllerRevision" => !Kind::of(&resource.kind).is_custom(),
        _ => false,
    }
}
