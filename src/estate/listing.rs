//! Lists many kinds at once, and keeps only what says something about a namespace.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use futures::future::join_all;
use serde_json::Value;

use crate::{
    api::{Address, Api, Cause, Resource},
    kinds::neighbour::{CONFIG_MAP, SERVICE, VOLUME_CLAIM, WORKLOADS},
    object::{Cluster, GroupKind, Json, ObjectId},
};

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
