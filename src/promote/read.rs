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
    api::{Address, Api, Cause, Resource, Silent},
    kinds::{Kind, neighbour::SECRET},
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

pub async fn read(api: &impl Api, request: &Request, warnings: &mut Vec<String>) -> Result<Read> {
    let cluster = &request.cluster;
    let place = Place::Member(cluster.clone());
    let (resources, silent) = api.resources(&place).await.with_context(|| format!("reading {cluster}"))?;
    for Silent { api_version, .. } in silent {
        warnings.push(format!("{cluster} does not answer for {api_version}, so its objects are left out"));
    }
    let mut objects = match &request.choice {
        Choice::Named(names) => read_named(api, request, &resources, names).await?,
        Choice::Labelled(selector) => read_labelled(api, request, &resources, selector, warnings).await?,
        Choice::Release(_) => Vec::new(),
    };
    let releases = match &request.choice {
        Choice::Labelled(selector) if selector.is_empty() => helm::releases_among(&objects),
        Choice::Release(name) => {
            let at = Address {
                place,
                api_version: SECRET.api_version.into(),
                id: ObjectId::every(SECRET.kind(), &request.namespace),
            };
            let secrets = api.list(&at, "owner=helm").await.with_context(|| format!("reading {cluster}"))?.items;
            let mut releases = helm::releases_among(&secrets);
            let names = if releases.is_empty() { "none".into() } else { some(releases.keys(), 10) };
            releases.retain(|known, _| known == name);
            ensure!(
                !releases.is_empty(),
                "{cluster} has no Helm release named {name} in {}; it has {names}",
                request.namespace
            );
            releases
        }
        _ => BTreeMap::new(),
    };
    for (name, secret) in &releases {
        let members = helm::members(secret).with_context(|| {
            format!(
                "the Secret {} cannot be read as a Helm release; check it with `helm get manifest {name}`",
                secret.text("/metadata/name")
            )
        })?;
        add_members(api, request, &resources, &members, &mut objects, warnings).await?;
    }
    Ok(Read { objects, releases: releases.into_keys().collect() })
}

/// Adds those of a release's objects that have not been read. Some may be in other namespaces, or in none.
async fn add_members(
    api: &impl Api,
    request: &Request,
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
        match api.get(&at).await.with_context(|| format!("reading {} on {}", at.id, request.cluster))? {
            Some(object) => objects.push(object),
            None if hooks::is_a_hook(member) => {}
            None => warnings.push(format!("{} is in its release, and no longer on {}", at.id, request.cluster)),
        }
    }
    Ok(())
}

async fn read_named(api: &impl Api, request: &Request, resources: &[Resource], names: &[String]) -> Result<Vec<Value>> {
    let cluster = &request.cluster;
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
    request: &Request,
    resources: &[Resource],
    selector: &str,
    warnings: &mut Vec<String>,
) -> Result<Vec<Value>> {
    let kinds = resources.iter().filter(|resource| resource.namespaced && resource.stored && !is_transient(resource));
    let addresses: Vec<Address> = kinds.map(|resource| address(request, resource, "")).collect();
    let listings = join_all(addresses.iter().map(|at| api.list(at, selector))).await;
    let mut objects = Vec::new();
    for (at, listing) in addresses.iter().zip(listings) {
        let kind = &at.id.kind.kind;
        match listing {
            Ok(listing) => objects.extend(listing.items),
            Err(error) if error.cause == Cause::Forbidden => warnings.push(format!("{kind} is left out: {error}")),
            Err(error) => bail!("listing {kind} on {}: {error}", request.cluster),
        }
    }
    Ok(objects)
}

/// Whether its objects are only the running state of other things.
fn is_transient(resource: &Resource) -> bool {
    match &*resource.kind.kind {
        "Event" => true,
        "Lease" | "ControllerRevision" => !Kind::of(&resource.kind).is_custom(),
        _ => false,
    }
}

fn address(request: &Request, resource: &Resource, name: &str) -> Address {
    let namespace = if resource.namespaced { request.namespace.as_str() } else { "" };
    Address {
        place: Place::Member(request.cluster.clone()),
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
