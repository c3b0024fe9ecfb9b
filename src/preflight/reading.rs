//! What the checks know of the clusters. Only the kinds that the incoming objects give a reason for are listed.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join, join_all, join3};
use serde_json::Value;

use crate::{
    api::{Address, Api, Result},
    kinds::{
        self, Kind,
        calls::Services,
        classes,
        neighbour::{
            CONFIG_MAP, NAMESPACE, NODE, Neighbour, PERSISTENT_VOLUME, POD, QUOTA, SERVICE, STORAGE_CLASS,
            VOLUME_CLAIM, WORKLOADS,
        },
    },
    object::{Cluster, GroupKind, Json, ObjectId},
    plan::Manifest,
    world::Incoming,
};

/// What any plan is to put on the target. An object that another tool deploys there has no manifest.
pub type Coming = BTreeMap<ObjectId, Option<Manifest>>;
pub type Listed = BTreeMap<ObjectId, Value>;
/// For each Service, the workloads that name it and that no plan moves.
pub type Callers = BTreeMap<ObjectId, BTreeSet<ObjectId>>;

pub struct Reading {
    pub target: Cluster,
    pub coming: Coming,
    pub lists: BTreeMap<GroupKind, Result<Listed>>,
    /// For each API version and kind that is asked for: the version in which the target has that kind, if any.
    pub served: BTreeMap<(String, GroupKind), Result<Option<String>>>,
    pub sources: BTreeMap<Cluster, Source>,
}

pub struct Source {
    pub services: Result<Services>,
    /// The Services that some plan brings, or that an operator will make from what some plan brings.
    pub leaving: BTreeSet<ObjectId>,
    pub callers: Result<Callers>,
}

impl Reading {
    pub async fn new(api: &impl Api, target: &Cluster, incoming: &[&Incoming], coming: Coming) -> Self {
        let manifests = || incoming.iter().flat_map(|one| &one.objects).map(|arrival| &arrival.manifest);
        let mut versions = BTreeSet::from_iter(manifests().map(|one| (one.api_version.clone(), one.id.kind.clone())));
        // Or else each of the first dry runs would look this up for itself.
        versions.insert((POD.api_version.into(), POD.kind()));
        let sources = BTreeSet::from_iter(incoming.iter().filter_map(|one| one.source.as_ref()));
        let kinds = kinds_to_list(manifests());
        let (lists, served, sources) = join3(
            join_all(kinds.into_iter().map(|kind| list(api, target, kind))),
            join_all(versions.into_iter().map(|version| served(api, target, version))),
            join_all(sources.into_iter().map(|source| read_source(api, source, incoming, &coming))),
        )
        .await;
        Self {
            target: target.clone(),
            coming,
            lists: lists.into_iter().collect(),
            served: served.into_iter().collect(),
            sources: sources.into_iter().collect(),
        }
    }
}

fn kinds_to_list<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> BTreeSet<Neighbour> {
    let mut kinds = BTreeSet::from([NAMESPACE, QUOTA, SERVICE]);
    for manifest in manifests.filter(|manifest| !manifest.id.is_secret() && manifest.id.kind != CONFIG_MAP.kind()) {
        let object = manifest.object.unpack();
        for named in classes::named_by(&object) {
            kinds.extend(classes::ALL.into_iter().filter(|class| class.kind() == named.kind));
        }
        if !classes::claims(&object).is_empty() {
            kinds.extend([STORAGE_CLASS, PERSISTENT_VOLUME, VOLUME_CLAIM]);
        }
        kinds.extend(Kind::of(&manifest.id.kind).pod.map(|_| NODE));
    }
    kinds
}

async fn list(api: &impl Api, cluster: &Cluster, kind: Neighbour) -> (GroupKind, Result<Listed>) {
    let listed = api.list_as(&Address::every(cluster, kind), without_bulk).await;
    (kind.kind(), listed.map(Listed::from_iter))
}

/// A large cluster has thousands of nodes, each with a list of its images.
fn without_bulk(mut object: Value) -> (ObjectId, Value) {
    object.unset("/metadata/managedFields");
    object.unset("/status/images");
    (ObjectId::of(&object), object)
}

async fn served(
    api: &impl Api,
    cluster: &Cluster,
    (api_version, kind): (String, GroupKind),
) -> ((String, GroupKind), Result<Option<String>>) {
    let at = Address::member(&ObjectId::every(kind.clone(), "").on(cluster), &api_version);
    ((api_version, kind), api.served_version(&at).await)
}

async fn read_source(api: &impl Api, source: &Cluster, incoming: &[&Incoming], coming: &Coming) -> (Cluster, Source) {
    let describe = |service: Value| (ObjectId::of(&service), is_coming(&service, coming));
    let listed = api.list_as(&Address::every(source, SERVICE), describe).await;
    let leaving = listed.iter().flatten().filter(|(_, is_coming)| *is_coming).map(|(id, _)| id.clone()).collect();
    let services = listed.map(|all| all.into_iter().map(|(id, _)| id).collect());
    let takes_a_service_away = |one: &&Incoming| {
        let has_a_service = one.objects.iter().any(|arrival| arrival.manifest.id.kind == SERVICE.kind());
        one.retires && one.source.as_ref() == Some(source) && has_a_service
    };
    let callers = match &services {
        Ok(services) if incoming.iter().any(takes_a_service_away) => callers(api, source, services, coming).await,
        Ok(_) => Ok(Callers::new()),
        Err(error) => Err(error.clone()),
    };
    (source.clone(), Source { services, leaving, callers })
}

fn is_coming(object: &Value, coming: &Coming) -> bool {
    let id = ObjectId::of(object);
    let owner = |reference: &Value| ObjectId::new(GroupKind::of(reference), &id.namespace, reference.text("/name"));
    coming.contains_key(&id)
        || object.items("/metadata/ownerReferences").iter().any(|one| coming.contains_key(&owner(one)))
}

/// A running workload that no plan moves.
struct Staying {
    id: ObjectId,
    calls: BTreeSet<ObjectId>,
    names: Vec<kinds::Reference>,
}

async fn callers(api: &impl Api, source: &Cluster, services: &Services, coming: &Coming) -> Result<Callers> {
    let staying = |workload: Value| {
        let id = ObjectId::of(&workload);
        let stays = !kinds::pods::is_stopped(&workload) && !is_coming(&workload, coming);
        stays.then(|| Staying { id, calls: services.called_by(&workload), names: kinds::references(&workload) })
    };
    let addresses = WORKLOADS.map(|kind| Address::every(source, kind));
    let config_maps = Address::every(source, CONFIG_MAP);
    let (workloads, settings) = join(
        join_all(addresses.iter().map(|at| api.list_as(at, &staying))),
        api.list_as(&config_maps, |map| (ObjectId::of(&map), services.called_by(&map))),
    )
    .await;
    let settings = BTreeMap::from_iter(settings?);
    let mut callers = Callers::new();
    for Staying { id, calls, names } in
        workloads.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().flatten()
    {
        let through_settings = names.iter().filter_map(|named| settings.get(&named.id)).flatten();
        for service in calls.iter().chain(through_settings) {
            callers.entry(service.clone()).or_default().insert(id.clone());
        }
    }
    Ok(callers)
}
