//! Which kinds a server has, and at which paths.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::future::join_all;
use sha2::{Digest, Sha256};

use super::{
    address::Address,
    error::{Cause, Error, Result},
    resource::{Resource, Silent, escape, root},
    server::Server,
};
use crate::{
    kinds::Kind,
    object::{GroupKind, Json},
    world::Place,
};

/// Discovery is cheap, and the first call that a cluster gets. This is how long a silent one is waited for.
const DEADLINE: Duration = Duration::from_secs(10);

/// These show the objects of other groups a second time: Ingresses until Kubernetes 1.21, and RBAC on OpenShift.
const MIRROR_GROUPS: [&str; 2] = ["extensions", "authorization.openshift.io"];

/// How discovery says in which version a kind is stored. Reading its CRD instead would need more rights.
fn storage_version_hash(api_version: &str, kind: &str) -> String {
    BASE64_STANDARD.encode(&Sha256::digest(format!("{api_version}/{kind}"))[..8])
}

/// Whether the kind is namespaced, or not, as `at` assumes.
fn check_scope(at: &Address, resource: Resource) -> Result<Resource> {
    let has_namespace = !at.id.namespace.is_empty();
    if resource.namespaced != has_namespace && (has_namespace || !at.id.is_every()) {
        let is = if resource.namespaced { "namespaced" } else { "cluster-scoped" };
        let cause = Cause::WrongScope { namespaced: resource.namespaced };
        return Err(Error::new(
            cause,
            format!("{} is {is} there, and not on the plan's other clusters", at.id.kind.kind),
        ));
    }
    Ok(resource)
}

impl Server {
    /// The API versions of each group, the preferred one first.
    pub(super) async fn groups(&self) -> Result<Vec<Vec<String>>> {
        let answer = self.get("/apis", DEADLINE).await.map_err(|error| self.routing(error))?;
        if answer.text("/kind") != "APIGroupList" {
            return Err(Error::unreadable());
        }
        let versions = answer.items("/groups").iter().map(|group| {
            let all = [group.at("/preferredVersion")].into_iter().chain(group.items("/versions"));
            all.map(|version| version.text("/groupVersion").to_owned()).filter(|version| !version.is_empty()).collect()
        });
        Ok([vec!["v1".to_owned()]].into_iter().chain(versions).collect())
    }

    async fn versions_of(&self, kind: &GroupKind) -> Result<Vec<String>> {
        let in_group = |version: &String| GroupKind::from_api_version(version, "").group == kind.group;
        Ok(self.groups().await?.concat().into_iter().filter(in_group).collect())
    }

    async fn resources_in(&self, api_version: &str) -> Result<Vec<Resource>> {
        Ok(self.resources_and_storage_in(api_version).await?.into_iter().map(|(resource, _)| resource).collect())
    }

    /// Each with whether its objects are stored in this version.
    async fn resources_and_storage_in(&self, api_version: &str) -> Result<Vec<(Resource, bool)>> {
        let answer = self.get(&root(api_version), DEADLINE).await?;
        if answer.text("/kind") != "APIResourceList" {
            return Err(Error::unreadable());
        }
        let can = |resource: &serde_json::Value, verb: &str| resource.items("/verbs").iter().any(|known| known == verb);
        let listable = answer
            .items("/resources")
            .iter()
            .filter(|resource| !resource.text("/name").contains('/') && can(resource, "list"));
        let subresource = |resource: &serde_json::Value, suffix: &str| {
            let mut all = answer.items("/resources").iter();
            all.find(|other| other.text("/name").strip_suffix(suffix) == Some(resource.text("/name")))
        };
        let describe = |resource: &serde_json::Value| Resource {
            api_version: api_version.into(),
            kind: GroupKind::from_api_version(api_version, resource.text("/kind")),
            also_in: Vec::new(),
            plural: escape(resource.text("/name")).to_string(),
            aliases: resource
                .items("/shortNames")
                .iter()
                .chain([resource.at("/singularName")])
                .map(|name| name.text("").into())
                .collect(),
            namespaced: resource.flag("/namespaced"),
            stored: can(resource, "delete"),
            status_apart: subresource(resource, "/status").is_some(),
            scales: subresource(resource, "/scale").is_some(),
            evicted_in: subresource(resource, "/eviction").map(|found| format!("policy/{}", found.text("/version"))),
        };
        let is_storage = |resource: &serde_json::Value| {
            resource.text("/storageVersionHash") == storage_version_hash(api_version, resource.text("/kind"))
        };
        Ok(listable.map(|resource| (describe(resource), is_storage(resource))).collect())
    }

    pub(super) async fn resources(&self) -> Result<(Vec<Resource>, Vec<Silent>)> {
        let mut versions = self.groups().await?.concat();
        versions.dedup();
        versions.retain(|version| !MIRROR_GROUPS.contains(&&*GroupKind::from_api_version(version, "").group));
        let answers = join_all(versions.iter().map(|version| self.resources_in(version))).await;
        let mut resources: Vec<Resource> = Vec::new();
        let mut silent = Vec::new();
        for (version, answer) in versions.into_iter().zip(answers) {
            match answer {
                Ok(found) => {
                    for new in found {
                        match resources.iter_mut().find(|known| known.kind == new.kind) {
                            Some(known) if known.versions().contains(&new.api_version) => {}
                            Some(known) => known.also_in.push(new.api_version),
                            None => resources.push(new),
                        }
                    }
                }
                Err(error) => silent.push(Silent { api_version: version, error }),
            }
        }
        Ok((resources, silent))
    }

    /// The kind in the version asked for, or else in any other: its objects exist in all of them.
    ///
    /// `Unserved` rests on lists that were read, never on a 404, which a proxy may send for other reasons.
    pub(super) async fn resource(&self, at: &Address) -> Result<Resource> {
        let name = (at.api_version.clone(), at.id.kind.clone());
        let known = self.discovered.lock().ok().and_then(|known| known.get(&name).cloned());
        let resource = match known {
            Some(resource) => resource,
            None => self.discover(at).await?,
        };
        if let Ok(mut known) = self.discovered.lock()
            && *resource.api_version == *at.api_version
        {
            known.insert(name, resource.clone());
        }
        check_scope(at, resource)
    }

    /// The kind in the version that shows all of an object. Built-in kinds convert without loss, so for those it is
    /// the preferred one. A custom kind loses what a version's schema lacks, so it is the one that it is stored in.
    pub(super) async fn stored_resource(&self, at: &Address) -> Result<Resource> {
        let kind = &at.id.kind;
        if self.place == Place::Hub || kind.group.is_empty() {
            return self.resource(at).await;
        }
        if let Some(known) = self.stored_as.lock().ok().and_then(|known| known.get(kind).cloned()) {
            return check_scope(at, known);
        }
        let mut chosen = self.resource(at).await?;
        let mut versions = self.versions_of(kind).await?;
        versions.dedup();
        if versions != [chosen.api_version.clone()] {
            let mut served = Vec::new();
            for version in versions {
                let found = self.resources_and_storage_in(&version).await?;
                served.extend(found.into_iter().filter(|(resource, _)| resource.kind == *kind));
            }
            let storage = served.iter().find(|(_, is_storage)| *is_storage && Kind::of(kind).is_custom());
            chosen = storage.or(served.first()).map_or(chosen, |(resource, _)| resource.clone());
        }
        if let Ok(mut known) = self.stored_as.lock() {
            known.insert(kind.clone(), chosen.clone());
        }
        Ok(chosen)
    }

    pub(super) async fn path_to_write(&self, at: &Address) -> Result<String> {
        let resource = self.resource(at).await?;
        if *resource.api_version != *at.api_version {
            let message = format!(
                "{} serves {} as {}, not {}; change its apiVersion",
                at.place, at.id.kind.kind, resource.api_version, at.api_version
            );
            return Err(Error::new(Cause::Unserved, message));
        }
        Ok(resource.collection(&at.id.namespace))
    }

    /// Drops what is known of a kind, so that it is discovered again. Its CRD may have changed.
    pub(super) fn forget(&self, kind: &GroupKind) {
        if let (Ok(mut discovered), Ok(mut stored_as)) = (self.discovered.lock(), self.stored_as.lock()) {
            discovered.retain(|(_, known), _| known != kind);
            stored_as.remove(kind);
        }
    }

    async fn discover(&self, at: &Address) -> Result<Resource> {
        let find = |resources: Vec<Resource>| resources.into_iter().find(|resource| resource.kind == at.id.kind);
        match self.resources_in(&at.api_version).await.map(find) {
            Ok(Some(resource)) => return Ok(resource),
            Err(error) if error.cause != Cause::NotFound => return Err(self.routing(error)),
            _ => {}
        }
        for version in self.versions_of(&at.id.kind).await? {
            if let Some(resource) = find(self.resources_in(&version).await?) {
                return Ok(resource);
            }
        }
        let fix = match at.place {
            Place::Hub => "Homeward installs its CRD again if it may, or apply the one in schemas/",
            Place::Member(_) => "add its CRD to the plan, or install it",
        };
        let message = format!("{} has no kind {} in {}; {fix}", at.place, at.id.kind.kind, at.api_version);
        Err(Error::new(Cause::Unserved, message))
    }

    /// Any member answers discovery, so a refusal of it comes from Karmada's proxy.
    fn routing(&self, error: Error) -> Error {
        let no_proxy = ["API endpoint", "impersonatorSecretRef"].iter().any(|missing| error.message.contains(missing));
        let fix = match error.cause {
            _ if self.prefix.is_empty() => return error,
            Cause::NotFound => "Karmada has no such cluster; join it, or check the name",
            Cause::Forbidden | Cause::Refused => {
                "Karmada's proxy refuses; bind a ClusterRole with clusters/proxy to this user, or pass --members"
            }
            _ if no_proxy => "Karmada has no proxy to it; pass --members",
            _ => return error,
        };
        Error::new(Cause::NoRoute, fix)
    }
}
