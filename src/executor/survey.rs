//! Reads a member for what depends on the objects that are about to be stopped or deleted.
//!
//! Any object of any kind can name an owner, so nothing short of a list of every kind can tell what the garbage
//! collector would take. That is too much to watch. It is listed once for all that are waiting on a cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::Executor;
use crate::{
    api::{Address, Api, Cause, Error, Result},
    kinds::{self, Kind},
    object::{GroupKind, Json, ObjectId, Packed, Uid},
    world::{Dependent, Place, Purpose, Subject, Survey},
};

const LISTS_AT_ONCE: usize = 8;
/// With more namespaces than this, one list of the whole cluster is cheaper than one of each.
const NAMESPACES_PER_KIND: usize = 8;

/// The metadata of every object that has an owner, by the owner's UID.
#[derive(Default)]
struct Ownership {
    owned_by: HashMap<Uid, Vec<Value>>,
    unlisted: BTreeSet<String>,
    unchecked: Vec<String>,
}

/// The Services that the API server calls, each with what makes it call them.
#[derive(Default)]
struct Backends {
    services: Vec<(Value, BTreeSet<ObjectId>)>,
    unchecked: Vec<String>,
}

impl<A: Api> Executor<'_, A> {
    /// `subjects` are all on one cluster.
    pub(super) async fn survey(&self, subjects: &[Subject]) -> Result<()> {
        let Some(first) = subjects.first() else { return Ok(()) };
        let member = Place::Member(first.key.cluster.clone());
        let namespaces = |wanted: fn(&Subject) -> bool| -> BTreeSet<&str> {
            subjects.iter().filter(|subject| wanted(subject)).map(|subject| &*subject.key.id.namespace).collect()
        };
        let (ownership, backends) = futures::try_join!(
            self.ownership(&member, namespaces(is_deleted)),
            self.backends(&member, namespaces(may_serve)),
        )?;
        for subject in subjects {
            let mut survey = Survey::of(subject, self.now);
            if is_deleted(subject) {
                survey.dependents = self.dependents(&member, subject, &ownership).await?;
                survey.unlisted.extend(ownership.unlisted.iter().cloned());
                survey.unchecked.extend(ownership.unchecked.iter().cloned());
            }
            if may_serve(subject) {
                survey.serves = backends.served_by(subject);
                survey.unchecked.extend(backends.unchecked.iter().cloned());
            }
            self.note(|done| done.surveys.push((subject.key.clone(), survey)));
        }
        Ok(())
    }

    /// An empty name among `namespaces` stands for a cluster-scoped owner, whose dependents may be anywhere.
    async fn ownership(&self, member: &Place, mut namespaces: BTreeSet<&str>) -> Result<Ownership> {
        let mut ownership = Ownership::default();
        if namespaces.is_empty() {
            return Ok(ownership);
        }
        let has_global_owner = namespaces.contains("");
        if has_global_owner || namespaces.len() > NAMESPACES_PER_KIND {
            namespaces = [""].into();
        }
        let (resources, silent) = self.api.resources(member).await?;
        ownership.unchecked.extend(silent.iter().map(|version| format!("{version} does not answer")));
        let mut lists = Vec::new();
        for resource in resources.iter().filter(|resource| resource.stored && &*resource.kind.kind != "Event") {
            for namespace in namespaces.iter().filter(|_| resource.namespaced || has_global_owner) {
                let id = ObjectId::every(resource.kind.clone(), namespace);
                let at = Address { place: member.clone(), api_version: resource.api_version.as_str().into(), id };
                lists.push(async move { (self.api.list_metadata(&at).await, at.id.kind) });
            }
        }
        let mut lists = stream::iter(lists).buffered(LISTS_AT_ONCE);
        while let Some((listing, kind)) = lists.next().await {
            match listing {
                Ok(listing) => listing.items.into_iter().for_each(|object| ownership.add(object)),
                // Its CRD has just been deleted.
                Err(error) if error.cause == Cause::NotFound => {}
                Err(error) if concerns_one_kind(&error) => drop(ownership.unlisted.insert(kind.kind.to_string())),
                Err(error) => return Err(error),
            }
        }
        Ok(ownership)
    }

    async fn dependents(&self, member: &Place, subject: &Subject, ownership: &Ownership) -> Result<Vec<Dependent>> {
        let mut dependents: Vec<Dependent> = Vec::new();
        let mut found = BTreeSet::from([subject.live.uid.clone()]);
        let mut owners = VecDeque::from([(subject.live.uid.clone(), subject.key.id.kind.clone())]);
        while let Some((owner, owner_kind)) = owners.pop_front() {
            for metadata in ownership.owned_by.get(&owner).into_iter().flatten() {
                let (id, uid) = (ObjectId::of(metadata), Uid::from(metadata.text("/metadata/uid")));
                if !found.insert(uid.clone()) {
                    continue;
                }
                let mut references = metadata.items("/metadata/ownerReferences").iter();
                let controlled = references.any(|to| to.text("/uid") == owner.as_str() && to.flag("/controller"));
                let derived = controlled && is_derived(&id.kind, &owner_kind);
                // What a pod owns lasts no longer than the pod, however that ends.
                if !(derived && id.kind.is("", "Pod")) {
                    owners.push_back((uid.clone(), id.kind.clone()));
                }
                let created = metadata.text("/metadata/creationTimestamp").parse().ok();
                let older = created.is_some() && created < subject.live.created;
                dependents.push(Dependent { id, uid, owner: owner.clone(), controlled, older, derived, object: None });
                if let Some(dependent) =
                    dependents.last_mut().filter(|_| subject.purpose == Purpose::Retire && !derived)
                {
                    dependent.object =
                        self.read_as_stored(&Address::of(member, metadata)).await?.items.pop().map(Packed::new);
                }
            }
        }
        Ok(dependents)
    }

    async fn backends(&self, member: &Place, namespaces: BTreeSet<&str>) -> Result<Backends> {
        let mut backends = Backends::default();
        let mut callers: BTreeMap<ObjectId, BTreeSet<ObjectId>> = BTreeMap::new();
        for (api_version, kind) in kinds::CALLERS.into_iter().filter(|_| !namespaces.is_empty()) {
            let at = Address { place: member.clone(), ..Address::hub(api_version, kind, "", "") };
            let objects = match self.api.list(&at, "").await {
                Ok(listing) => listing.items,
                Err(error) if error.is_refusal() => {
                    backends.unchecked.push(format!("{kind}s may not be listed"));
                    continue;
                }
                Err(error) => return Err(error),
            };
            for object in &objects {
                for service in kinds::backends(object).into_iter().filter(|id| namespaces.contains(&*id.namespace)) {
                    callers.entry(service).or_default().insert(ObjectId::of(object));
                }
            }
        }
        let read = async |(id, callers): (ObjectId, BTreeSet<ObjectId>)| {
            let service = self.api.get(&Address { place: member.clone(), api_version: "v1".into(), id }).await?;
            Ok::<_, Error>(service.map(|service| (service, callers)))
        };
        let reads: Vec<_> = callers.into_iter().map(read).collect();
        let services: Vec<_> = stream::iter(reads).buffered(LISTS_AT_ONCE).try_collect().await?;
        backends.services = services.into_iter().flatten().collect();
        Ok(backends)
    }
}

impl Ownership {
    fn add(&mut self, mut object: Value) {
        if object.has("/metadata/deletionTimestamp") {
            return;
        }
        ["/metadata/managedFields", "/metadata/annotations"].into_iter().for_each(|bulk| drop(object.unset(bulk)));
        for owner in object.items("/metadata/ownerReferences") {
            self.owned_by.entry(owner.text("/uid").into()).or_default().push(object.clone());
        }
    }
}

impl Backends {
    fn served_by(&self, subject: &Subject) -> Vec<ObjectId> {
        let is_served = |service: &Value| {
            let id = ObjectId::of(service);
            let beside = id.namespace == subject.key.id.namespace;
            id == subject.key.id || (beside && kinds::selects(service, &subject.live.object.unpack()))
        };
        self.services
            .iter()
            .filter(|(service, _)| is_served(service))
            .flat_map(|(_, callers)| callers)
            .cloned()
            .collect()
    }
}

fn is_deleted(subject: &Subject) -> bool {
    subject.purpose != Purpose::Stop
}

fn may_serve(subject: &Subject) -> bool {
    let kind = &subject.key.id.kind;
    kind.is("", "Service") || (Kind::of(kind).pod.is_some() && !subject.live.pods.stopped)
}

/// RBAC forbids the kind, or its CRD is broken. Asking again would hold up every other kind for nothing.
fn concerns_one_kind(error: &Error) -> bool {
    error.is_refusal() || error.cause == Cause::Busy || error.message.contains("conversion")
}

/// Whether the controller of an `owner` makes an object of `kind` from the owner alone. An operator's Secrets and
/// ConfigMaps do not count, since it may make them with other content, such as a new password.
fn is_derived(kind: &GroupKind, owner: &GroupKind) -> bool {
    let owner_has_a_controller =
        Kind::of(owner).pod.is_some() || Kind::of(owner).is_custom() || owner.is("", "Service");
    let bookkeeping = ["ControllerRevision", "EndpointSlice", "Endpoints", "Lease"].contains(&&*kind.kind);
    owner_has_a_controller && (Kind::of(kind).pod.is_some() || bookkeeping)
}
