//! A whole cluster as it is today: its namespaces, what is in each, and which call which.
//!
//! `survey` and `promote -A` both start from this. Each kind is listed once, however many namespaces there are.

mod calls;
mod namespace;
mod portable;
mod progress;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use serde_json::{Value, json};

pub use self::{
    calls::{Calls, Group},
    namespace::Namespace,
    portable::{Skipped, manifest_of, reason_to_skip, without_generated_endpoints},
    progress::{Plans, State, running},
    versions::Versions,
};
use crate::{
    api::{Address, Api, Cause, Resource},
    kinds::{
        calls::Services,
        neighbour::{CONFIG_MAP, NAMESPACE, SECRET, SERVICE, VOLUME_CLAIM, WORKLOADS},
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

/// The objects of these kinds in `namespaces`, or in all if that is empty. A kind that may not be listed is a warning.
pub async fn list<'a>(
    api: &impl Api,
    cluster: &Cluster,
    kinds: impl Iterator<Item = &'a Resource>,
    namespaces: &[String],
    warnings: &mut Vec<String>,
) -> Result<Vec<Value>> {
    let mut scopes: BTreeSet<&str> = namespaces.iter().map(String::as_str).collect();
    scopes.extend(namespaces.is_empty().then_some(""));
    let mut addresses = Vec::new();
    for kind in kinds {
        let every = |namespace: &&str| ObjectId::every(kind.kind.clone(), namespace).on(cluster);
        addresses.extend(scopes.iter().map(|namespace| Address::member(&every(namespace), &kind.api_version)));
    }
    let keep = |object: Value| (!object.has("/metadata/ownerReferences") || tells_something(&object)).then_some(object);
    let listings = join_all(addresses.iter().map(|at| api.list_as(at, keep))).await;
    let mut objects = Vec::new();
    for (at, listing) in addresses.iter().zip(listings) {
        let kind = &at.id.kind.kind;
        match listing {
            Ok(listed) => objects.extend(listed.into_iter().flatten()),
            Err(error) if error.cause == Cause::Forbidden => warnings.push(format!("{kind} is left out: {error}")),
            Err(error) => bail!("listing {kind} on {cluster}: {error}"),
        }
    }
    Ok(objects)
}

/// Whether an object that its owner has made shows what runs, what it stores or whom it calls.
fn tells_something(object: &Value) -> bool {
    let kind = GroupKind::of(object);
    WORKLOADS.into_iter().chain([VOLUME_CLAIM, SERVICE, CONFIG_MAP]).any(|known| known.kind() == kind)
}
