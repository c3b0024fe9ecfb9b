//! A whole cluster as it is today: its namespaces, what is in each, and which call which.
//!
//! `survey` and `promote -A` both start from this. Each kind is listed once, however many namespaces there are.

mod calls;
mod listing;
mod namespace;
mod portable;
mod progress;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub use self::{
    calls::{Calls, Group},
    listing::list,
    namespace::Namespace,
    portable::{Skipped, manifest_of, reason_to_skip, without_generated_endpoints},
    progress::{OnTheTarget, Plans, State},
    versions::Versions,
};
use crate::{
    api::{Address, Api, Cause},
    kinds::{
        calls::Services,
        neighbour::{NAMESPACE, SECRET, SERVICE, WORKLOADS},
        platform,
    },
    object::{Cluster, GroupKind, Json, Name, ObjectId},
};

/// What to read.
pub struct Scope<'a> {
    pub cluster: &'a Cluster,
    pub targets: &'a [Cluster],
    /// If there are none: all that are not the cluster's own.
    pub namespaces: &'a [String],
    /// Homeward's own, which is never among those.
    pub state_namespace: &'a str,
    pub reads_secrets: bool,
}

pub struct Estate {
    pub versions: Versions,
    pub namespaces: BTreeMap<Name, Namespace>,
    pub calls: Calls,
}

impl Estate {
    /// What `target` has of the kinds that these namespaces have, in `within` or else in all its namespaces.
    pub async fn read_a_target(
        &self,
        api: &impl Api,
        target: &Cluster,
        within: &[String],
        warnings: &mut Vec<String>,
    ) -> Result<OnTheTarget> {
        let objects = self.namespaces.values().flat_map(|namespace| &namespace.objects);
        let mut wanted = BTreeSet::from_iter(objects.map(GroupKind::of).chain(WORKLOADS.map(|kind| kind.kind())));
        wanted.remove(&SECRET.kind());
        let kinds = self.versions.resources.iter().filter(|resource| wanted.contains(&resource.kind));
        let mut objects = list(api, target, kinds, within, warnings).await?;
        // If these cannot be listed, the checks that need them say so.
        objects.extend(api.list(&Address::every(target, NAMESPACE), "").await.unwrap_or_default().items);
        Ok(OnTheTarget::new(objects))
    }
}

pub async fn read(api: &impl Api, scope: &Scope<'_>, warnings: &mut Vec<String>) -> Result<Estate> {
    let versions = Versions::agree(api, scope.cluster, scope.targets, warnings).await?;
    let mut namespaces = read_namespaces(api, scope).await?;
    let kinds = versions.of_a_namespace().filter(|kind| scope.reads_secrets || kind.kind != SECRET.kind());
    let objects = list(api, scope.cluster, kinds, scope.namespaces, warnings).await?;
    let mut services: Vec<ObjectId> = objects.iter().map(ObjectId::of).filter(|id| id.kind == SERVICE.kind()).collect();
    if !scope.namespaces.is_empty() {
        match api.list_as(&Address::every(scope.cluster, SERVICE), |service| ObjectId::of(&service)).await {
            Ok(everywhere) => services = everywhere,
            Err(error) => warnings.push(format!("calls to other namespaces may be missed: {error}")),
        }
    }
    for mut object in without_generated_endpoints(objects) {
        if let Some(namespace) = namespaces.get_mut(&Name::from(object.text("/metadata/namespace"))) {
            versions.convert(&mut object);
            namespace.objects.push(object);
        }
    }
    // Every cluster has `default`, so it counts only if people have put something there.
    let is_in_use = |namespace: &Namespace| namespace.objects.iter().any(|object| reason_to_skip(object).is_none());
    namespaces.retain(|name, namespace| &**name != "default" || !scope.namespaces.is_empty() || is_in_use(namespace));
    let calls = Calls::among(&namespaces, &Services::from_iter(services));
    Ok(Estate { versions, namespaces, calls })
}

async fn read_namespaces(api: &impl Api, scope: &Scope<'_>) -> Result<BTreeMap<Name, Namespace>> {
    let cluster = scope.cluster;
    let empty = |itself: Value| (itself.text("/metadata/name").into(), Namespace { itself, objects: Vec::new() });
    if scope.namespaces.is_empty() {
        let all = api.list(&Address::every(cluster, NAMESPACE), "").await;
        let all = all.with_context(|| format!("listing the namespaces of {cluster}"))?.items;
        let is_peoples = |namespace: &Value| {
            let name = namespace.text("/metadata/name");
            let is_the_clusters_own = platform::has_the_namespace(name) || platform::has_made(namespace);
            !is_the_clusters_own && name != scope.state_namespace && !namespace.has("/metadata/deletionTimestamp")
        };
        return Ok(all.into_iter().filter(is_peoples).map(empty).collect());
    }
    let mut namespaces = BTreeMap::new();
    for name in scope.namespaces {
        let found = read_namespace(api, cluster, name).await?;
        ensure!(found.is_some(), "{cluster} has no namespace named {name}; check -n");
        namespaces.extend(found.map(empty));
    }
    Ok(namespaces)
}

/// Someone whose rights end at a namespace may not read the Namespace itself. It then has only its name.
pub async fn read_namespace(api: &impl Api, cluster: &Cluster, name: &str) -> Result<Option<Value>> {
    match api.get(&Address::member(&ObjectId::namespace(name).on(cluster), NAMESPACE.api_version)).await {
        Err(error) if error.cause == Cause::Forbidden => {
            Ok(Some(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})))
        }
        found => found.with_context(|| format!("reading the namespace {name} on {cluster}")),
    }
}
