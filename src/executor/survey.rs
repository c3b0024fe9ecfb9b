//! Reads a member for what depends on the objects that are about to be stopped or deleted.
//!
//! Any object of any kind can name an owner, so nothing short of a list of every kind can tell what the garbage
//! collector would take. That is too much to watch. It is listed once for all that are waiting on a cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::Value;

use super::Executor;
use crate::{
    api::{Address, Api, Cause, Error, Result, Silent},
    kinds::{self, Kind, neighbour::POD},
    object::{GroupKind, Json, Name, ObjectId, Packed, Uid},
    world::{Dependent, Place, Purpose, Subject, Survey},
};

/// Each may have two pages in memory.
const LISTS_AT_ONCE: usize = 4;
/// With more namespaces than this, one list of the whole cluster is cheaper than one of each.
const NAMESPACES_PER_KIND: usize = 8;

/// Every object that has an owner, by the owner's UID.
#[derive(Default)]
struct Ownership {
    owned_by: HashMap<Uid, Vec<Child>>,
    unlisted: BTreeSet<String>,
}

/// What a survey needs of an object that has an owner.
#[derive(Clone)]
struct Child {
    id: ObjectId,
    api_version: Name,
    uid: Uid,
    created: Option<Timestamp>,
    owners: Vec<Uid>,
    /// Those of its owners that control it.
    controllers: Vec<Uid>,
}

/// The Services that the API server itself calls, each with the webhooks, APIServices and CRDs that make it do so.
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
        let deleted: BTreeSet<Uid> =
            subjects.iter().filter(|subject| is_deleted(subject)).map(|subject| subject.live.uid.clone()).collect();
        let owners = subjects.iter().filter(|subject| is_deleted(subject) || is_custom(subject));
        let ownership = self.ownership(&member, owners.map(namespace).collect()).await?;

        let mut surveys = Vec::new();
        for subject in subjects {
            let mut survey = Survey::of(subject, self.now);
            if is_deleted(subject) || is_custom(subject) {
                survey.dependents = self.dependents(&member, subject, &ownership).await?;
                survey.unlisted.extend(ownership.unlisted.iter().cloned());
            }
            if is_deleted(subject) {
                note_survivors(&mut survey.dependents, &deleted, &ownership);
            }
            if is_custom(subject) {
                self.look_at_its_pods(&member, &mut survey).await?;
            }
            surveys.push((subject, survey));
        }

        let namespaces = surveys.iter().flat_map(|(subject, survey)| namespaces_served_in(subject, survey)).collect();
        let backends = self.backends(&member, namespaces).await?;
        for (subject, mut survey) in surveys {
            if !namespaces_served_in(subject, &survey).is_empty() {
                survey.serves = backends.served_by(subject, &survey.dependents);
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
        silent.into_iter().try_for_each(|silent| ownership.add_silent(silent))?;
        let mut lists = Vec::new();
        for resource in resources.iter().filter(|resource| resource.stored && &*resource.kind.kind != "Event") {
            // Only a cluster-scoped owner can own a cluster-scoped object.
            if !resource.namespaced && !has_global_owner {
                continue;
            }
            for namespace in &namespaces {
                let id = ObjectId::every(resource.kind.clone(), namespace);
                let at = Address { place: member.clone(), api_version: resource.api_version.as_str().into(), id };
                lists.push(async move { (self.api.list_metadata_as(&at, if_it_has_an_owner).await, at.id.kind) });
            }
        }
        let mut lists = stream::iter(lists).buffered(LISTS_AT_ONCE);
        while let Some((listing, kind)) = lists.next().await {
            match listing {
                Ok(owned) => owned.into_iter().flatten().for_each(|child| ownership.add(&child)),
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
            for child in ownership.owned_by.get(&owner).into_iter().flatten() {
                let Child { id, uid, created, .. } = child.clone();
                if !found.insert(uid.clone()) {
                    continue;
                }
                let controlled = child.controllers.contains(&owner);
                let derived = (controlled && is_derived(&id.kind, &owner_kind)) || kinds::is_report(&id.kind);
                // What a pod owns lasts no longer than the pod, however that ends.
                if !(derived && id.kind.is("", "Pod")) {
                    owners.push_back((uid.clone(), id.kind.clone()));
                }
                let older = created.is_some() && created < subject.live.created;
                let mut object = None;
                if subject.purpose == Purpose::Retire && !derived {
                    let at = Address {
                        place: member.clone(),
                        api_version: child.api_version.as_str().into(),
                        id: id.clone(),
                    };
                    object = self.read_as_stored(&at).await?.items.pop().map(Packed::new);
                }
                let owner = owner.clone();
                dependents.push(Dependent { id, uid, owner, controlled, older, derived, may_survive: false, object });
            }
        }
        Ok(dependents)
    }

    /// Nothing in a custom resource itself says whether it runs pods, or whether those keep data.
    async fn look_at_its_pods(&self, member: &Place, survey: &mut Survey) -> Result<()> {
        let pods = || survey.dependents.iter().filter(|dependent| dependent.id.kind == POD.kind());
        let uids: BTreeSet<&str> = pods().map(|pod| pod.uid.as_str()).collect();
        for namespace in BTreeSet::from_iter(pods().map(|pod| &*pod.id.namespace)) {
            let at = Address {
                place: member.clone(),
                api_version: POD.api_version.into(),
                id: ObjectId::every(POD.kind(), namespace),
            };
            let listed = self.api.list(&at, "").await?.items;
            for pod in listed.iter().filter(|pod| uids.contains(pod.text("/metadata/uid")) && !kinds::has_run(pod)) {
                survey.runs_pods = true;
                survey.mounts_volumes |= kinds::mounts_volume(pod);
            }
        }
        Ok(())
    }

    async fn backends(&self, member: &Place, namespaces: BTreeSet<&str>) -> Result<Backends> {
        let mut backends = Backends::default();
        if namespaces.is_empty() {
            return Ok(backends);
        }
        let mut callers: BTreeMap<ObjectId, BTreeSet<ObjectId>> = BTreeMap::new();
        for (api_version, kind) in kinds::CALLERS {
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
    /// An API version did not say which kinds it has, so objects that would go with their owner may be hidden there.
    fn add_silent(&mut self, Silent { api_version, error }: Silent) -> Result<()> {
        let group = GroupKind::from_api_version(&api_version, "").group;
        // The API server itself serves `v1`, `apps/v1` and the like, so asking again will help.
        if !group.contains('.') {
            return Err(error);
        }
        let has_just_been_deleted = error.cause == Cause::NotFound;
        // Metrics are computed, and have no owners.
        if !has_just_been_deleted && !group.ends_with("metrics.k8s.io") {
            self.unlisted.insert(format!("those of {api_version}"));
        }
        Ok(())
    }

    fn add(&mut self, child: &Child) {
        for owner in &child.owners {
            self.owned_by.entry(owner.clone()).or_insert_with(|| Vec::with_capacity(1)).push(child.clone());
        }
    }
}

/// One that is being deleted goes whatever becomes of its owner.
fn if_it_has_an_owner(object: Value) -> Option<Child> {
    let references = object.items("/metadata/ownerReferences");
    let uid_of = |reference: &Value| Uid::from(reference.text("/uid"));
    (!references.is_empty() && !object.has("/metadata/deletionTimestamp")).then(|| Child {
        id: ObjectId::of(&object),
        api_version: object.text("/apiVersion").into(),
        uid: object.text("/metadata/uid").into(),
        created: object.text("/metadata/creationTimestamp").parse().ok(),
        owners: references.iter().map(uid_of).collect(),
        controllers: references.iter().filter(|reference| reference.flag("/controller")).map(uid_of).collect(),
    })
}

impl Backends {
    fn served_by(&self, subject: &Subject, dependents: &[Dependent]) -> Vec<ObjectId> {
        let goes = |id: &ObjectId| *id == subject.key.id || dependents.iter().any(|dependent| dependent.id == *id);
        let is_served = |service: &Value| {
            let id = ObjectId::of(service);
            let beside = id.namespace == subject.key.id.namespace && !subject.live.pods.is_stopped();
            goes(&id) || (beside && kinds::selects(service, &subject.live.object.unpack()))
        };
        self.services
            .iter()
            .filter(|(service, _)| is_served(service))
            .flat_map(|(_, callers)| callers)
            .filter(|caller| !is_deleted(subject) || !goes(caller))
            .cloned()
            .collect()
    }
}

fn is_deleted(subject: &Subject) -> bool {
    subject.purpose.deletes()
}

/// Its pods can be found only through what it owns.
fn is_custom(subject: &Subject) -> bool {
    Kind::of(&subject.key.id.kind).is_custom()
}

fn namespace(subject: &Subject) -> &str {
    &subject.key.id.namespace
}

/// Where a Service would be left without pods, or be deleted, by the step.
fn namespaces_served_in<'a>(subject: &'a Subject, survey: &'a Survey) -> Vec<&'a str> {
    let owned = survey.dependents.iter().map(|dependent| &dependent.id);
    let services = owned.chain([&subject.key.id]).filter(|id| id.kind.is("", "Service"));
    let runs_pods = Kind::of(&subject.key.id.kind).pod.is_some() && !subject.live.pods.is_stopped();
    services.map(|id| &*id.namespace).chain(runs_pods.then(|| namespace(subject))).collect()
}

/// The garbage collector takes an object only once all of its owners have gone.
fn note_survivors(dependents: &mut [Dependent], deleted: &BTreeSet<Uid>, ownership: &Ownership) {
    let all: BTreeSet<Uid> = dependents.iter().map(|dependent| dependent.uid.clone()).collect();
    let mut surviving = BTreeSet::new();
    // Owners come before what they own, so one pass is enough.
    for dependent in dependents {
        let siblings = ownership.owned_by.get(&dependent.owner).into_iter().flatten();
        let mut owners = siblings.filter(|child| child.uid == dependent.uid).flat_map(|itself| &itself.owners);
        let goes = |owner: &Uid| (deleted.contains(owner) || all.contains(owner)) && !surviving.contains(owner);
        dependent.may_survive = !owners.all(goes);
        if dependent.may_survive {
            surviving.insert(dependent.uid.clone());
        }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn unlisted(api_version: &str, cause: Cause) -> Result<Vec<String>> {
        let mut ownership = Ownership::default();
        ownership.add_silent(Silent { api_version: api_version.into(), error: Error::new(cause, "no answer") })?;
        Ok(ownership.unlisted.into_iter().collect())
    }

    #[test]
    fn a_version_that_does_not_answer_is_never_taken_for_one_with_no_objects() {
        assert!(unlisted("v1", Cause::Unreachable).is_err() && unlisted("apps/v1", Cause::NotFound).is_err());
        assert_eq!(unlisted("cert-manager.io/v1", Cause::Busy).unwrap(), ["those of cert-manager.io/v1"]);
    }

    #[test]
    fn metrics_and_deleted_kinds_hide_nothing() {
        assert!(unlisted("custom.metrics.k8s.io/v1beta1", Cause::Unreachable).unwrap().is_empty());
        assert!(unlisted("cert-manager.io/v1", Cause::NotFound).unwrap().is_empty());
    }
}
