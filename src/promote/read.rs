//! Reads the objects that are to be promoted.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use serde_json::Value;

use super::{
    helm,
    request::{Choice, Request},
};
use crate::{
    api::{Address, Api, Cause, Resource},
    estate::{Versions, without_generated_endpoints},
    kinds::neighbour::SECRET,
    object::{Json, ObjectId},
    plan::hooks,
    words::some,
    world::Place,
};

pub struct Read {
    pub objects: Vec<Value>,
    /// The Helm releases that are among them whole.
    pub releases: BTreeSet<String>,
}

pub async fn read(
    api: &impl Api,
    request: &Request<'_>,
    choice: &Choice,
    versions: &Versions,
    warnings: &mut Vec<String>,
) -> Result<Read> {
    let mut read = match choice {
        Choice::Named(names) => {
            Read { objects: read_named(api, request, &versions.resources, names).await?, releases: BTreeSet::new() }
        }
        Choice::Labelled(selector) => {
            let objects = without_generated_endpoints(read_labelled(api, request, versions, selector, warnings).await?);
            if selector.is_empty() {
                with_its_releases(api, request, versions, objects, warnings).await?
            } else {
                Read { objects, releases: BTreeSet::new() }
            }
        }
        Choice::Release(name) => {
            let release = read_release(api, request, name).await?;
            with_members(api, request, versions, release, Vec::new(), warnings).await?
        }
    };
    read.objects.iter_mut().for_each(|object| versions.convert(object));
    Ok(read)
}

/// `objects` are all that a namespace has, so its releases' Secrets are among them.
pub async fn with_its_releases(
    api: &impl Api,
    request: &Request<'_>,
    versions: &Versions,
    objects: Vec<Value>,
    warnings: &mut Vec<String>,
) -> Result<Read> {
    with_members(api, request, versions, helm::releases_among(&objects), objects, warnings).await
}

async fn read_release(api: &impl Api, request: &Request<'_>, name: &str) -> Result<BTreeMap<String, Value>> {
    let (cluster, namespace) = (&request.route.cluster, &request.namespace);
    let at = Address::member(&ObjectId::every(SECRET.kind(), namespace).on(cluster), SECRET.api_version);
    let secrets = api.list(&at, "owner=helm").await.with_context(|| format!("reading {cluster}"))?.items;
    let mut releases = helm::releases_among(&secrets);
    let names = if releases.is_empty() { "none".into() } else { some(releases.keys(), 10) };
    releases.retain(|known, _| known == name);
    ensure!(!releases.is_empty(), "{cluster} has no Helm release named {name} in {namespace}; it has {names}");
    Ok(releases)
}

async fn with_members(
    api: &impl Api,
    request: &Request<'_>,
    versions: &Versions,
    releases: BTreeMap<String, Value>,
    mut objects: Vec<Value>,
    warnings: &mut Vec<String>,
) -> Result<Read> {
    for (name, secret) in &releases {
        let members = helm::members(secret).with_context(|| {
            format!(
                "the Secret {} cannot be read as a Helm release; check it with `helm get manifest {name}`",
                secret.text("/metadata/name")
            )
        })?;
        add_members(api, request, &versions.resources, &members, &mut objects, warnings).await?;
    }
    Ok(Read { objects, releases: releases.into_keys().collect() })
}

/// Adds those of a release's objects that have not been read. Some may be in other namespaces, or in none.
async fn add_members(
    api: &impl Api,
    request: &Request<'_>,
    resources: &[Resource],
    members: &[Value],
    objects: &mut Vec<Value>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let mut known: BTreeSet<ObjectId> = objects.iter().map(ObjectId::of).collect();
    for member in members {
        let id = ObjectId::of(member);
        let Some(resource) = resources.iter().find(|resource| resource.kind == id.kind) else { continue };
        let mut at = address(request, resource, &id.name);
        if resource.namespaced && !id.namespace.is_empty() {
            at.id.namespace = id.namespace;
        }
        if at.id.is_every() || !known.insert(at.id.clone()) {
            continue;
        }
        match api.get(&at).await.with_context(|| format!("reading {} on {}", at.id, request.route.cluster))? {
            Some(object) => objects.push(object),
            None if hooks::is_a_hook(member) => {}
            None => warnings.push(format!("{} is in its release, and no longer on {}", at.id, request.route.cluster)),
        }
    }
    Ok(())
}

async fn read_named(
    api: &impl Api,
    request: &Request<'_>,
    resources: &[Resource],
    names: &[String],
) -> Result<Vec<Value>> {
    let cluster = &request.route.cluster;
    let mut objects = Vec::new();
    for text in names {
        let Some((kind, name)) = text.split_once('/').filter(|(_, name)| !name.is_empty()) else {
            bail!("{text}: write KIND/NAME");
        };
        let Some(resource) = resources.iter().find(|resource| answers_to(resource, kind)) else {
            bail!("{text}: {cluster} has no kind named {kind}");
        };
        let at = address(request, resource, name);
        let object = api.get(&at).await?;
        objects.push(object.with_context(|| format!("{} is not on {cluster}; check the name and -n", at.id))?);
    }
    Ok(objects)
}

async fn read_labelled(
    api: &impl Api,
    request: &Request<'_>,
    versions: &Versions,
    selector: &str,
    warnings: &mut Vec<String>,
) -> Result<Vec<Value>> {
    let kinds = versions.of_a_namespace();
    let addresses: Vec<Address> = kinds.map(|resource| address(request, resource, "")).collect();
    let listings = join_all(addresses.iter().map(|at| api.list(at, selector))).await;
    let mut objects = Vec::new();
    for (at, listing) in addresses.iter().zip(listings) {
        let kind = &at.id.kind.kind;
        match listing {
            Ok(listing) => objects.extend(listing.items),
            Err(error) if error.cause == Cause::Forbidden => warnings.push(format!("{kind} is left out: {error}")),
            Err(error) => bail!("listing {kind} on {}: {error}", request.route.cluster),
        }
    }
    Ok(objects)
}

fn address(request: &Request<'_>, resource: &Resource, name: &str) -> Address {
    let namespace = if resource.namespaced { request.namespace.as_str() } else { "" };
    Address {
        place: Place::Member(request.route.cluster.clone()),
        api_version: resource.api_version.as_str().into(),
        id: ObjectId::new(resource.kind.clone(), namespace, name),
    }
}

/// As kubectl takes it: a kind, plural, singular or short name, with or without its group.
fn answers_to(resource: &Resource, text: &str) -> bool {
    let (name, group) = text.split_once('.').map_or((text, None), |(name, group)| (name, Some(group)));
    let names = [&*resource.kind.kind, &resource.plural].into_iter().chain(resource.aliases.iter().map(String::as_str));
    let version_and_group = resource.api_version.split('/').rev().collect::<Vec<_>>().join(".");
    group.is_none_or(|group| group == &*resource.kind.group || group == version_and_group)
        && names.into_iter().any(|known| !known.is_empty() && known.eq_ignore_ascii_case(name))
}
