//! API servers in memory, with resource versions, preconditions and finalizers.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, VecDeque},
    task::Poll,
    time::Duration,
};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{
    disks::{Disks, claims_of, is_a_helper},
    objects::{CLUSTERS, NAMESPACE, api_version_and_kind, is_terminating, key, names, place, serves},
};
use crate::{
    api::Deleted,
    api::{
        Address, Api, Cause, CopyMethod, Error, Files, Listing, Look, Meter, Page, Resource, Result, ServicePort,
        Silent, Write,
    },
    kinds::neighbour::POD,
    object::{Cluster, GroupKind, Json, Key, ObjectId},
    world::Place,
};

/// The Namespace whose UID tells one cluster from another.
pub const SYSTEM_NAMESPACE: &str = "kube-system";
/// How long a slow pod takes to end: time enough for Homeward to store and report that it is done, were it so hasty.
const GRACE_PERIOD: SignedDuration = SignedDuration::from_secs(2);

/// A change to one object. `before` and `after` are null where there is none.
#[derive(Clone)]
pub struct Change {
    pub place: Place,
    pub id: ObjectId,
    pub revision: u64,
    pub before: Value,
    pub after: Value,
}

#[derive(Default)]
pub struct Servers {
    pub objects: BTreeMap<Place, BTreeMap<ObjectId, Value>>,
    pub revision: u64,
    pub now: Timestamp,
    /// What has changed since the simulation last looked.
    pub changes: VecDeque<Change>,
    pub down: BTreeSet<Place>,
    pub flaky: bool,
    pub random: Rng,
    /// One call may go ahead.
    pub permit: bool,
    /// Deployments have pods.
    pub pods: bool,
    /// A pod that is deleted stays for its grace period.
    pub slow_pods: bool,
    /// Pods mount their volume claims, and write to them.
    pub volumes: bool,
    pub disks: Disks,
    /// The clusters on which the application is ready and answers 500, and those on which it has ever answered 200.
    pub answer_with_errors: BTreeSet<String>,
    pub have_answered: BTreeSet<String>,
    pub jobs_fail: bool,
    /// A pod that a scale-down took while it was waiting for its owner.
    pub killed: Option<ObjectId>,
    /// What has been read past the watches.
    pub reads: BTreeSet<ObjectId>,
}

impl Servers {
    pub fn get(&self, place: &Place, id: &ObjectId) -> Option<&Value> {
        self.objects.get(place)?.get(id)
    }

    /// Null if there is none.
    pub fn member(&self, key: &Key) -> &Value {
        self.get(&Place::Member(key.cluster.clone()), &key.id).unwrap_or(&Value::Null)
    }

    pub fn identity(&self, cluster: &Cluster) -> &str {
        self.member(&ObjectId::namespace(SYSTEM_NAMESPACE).on(cluster)).text("/metadata/uid")
    }

    /// The workloads' pods on every cluster, each once for each claim that it mounts.
    pub fn writers(&self) -> Vec<(Key, &Value)> {
        let every = ObjectId::every(POD.kind(), NAMESPACE);
        let mut writers = Vec::new();
        for cluster in CLUSTERS {
            for pod in self.all(&place(cluster), &every).filter(|pod| !is_a_helper(pod)) {
                writers.extend(claims_of(pod).into_iter().map(|claim| (claim.on(&cluster.into()), pod)));
            }
        }
        writers
    }

    pub fn answers_well(&self, cluster: &str) -> bool {
        serves(self.member(&key(cluster, "web"))) && !self.answer_with_errors.contains(cluster)
    }

    /// The claim that a helper pod mounts, if that pod is running.
    fn claim_of_helper(&self, helper: &Key) -> Result<Key> {
        let pod = self.member(helper);
        let claim = claims_of(pod).pop().filter(|_| pod.text("/status/phase") == "Running" && !is_terminating(pod));
        claim.map(|claim| claim.on(&helper.cluster)).ok_or_else(|| Error::new(Cause::Unreachable, "the pod is gone"))
    }

    /// What is in the Namespace `namespace`. Nothing, if that is another kind of object.
    pub fn contents(&self, place: &Place, namespace: &ObjectId) -> Vec<ObjectId> {
        if !namespace.is_namespace() {
            return Vec::new();
        }
        let ids = self.objects.get(place).into_iter().flat_map(BTreeMap::keys);
        ids.filter(|id| id.namespace == namespace.name).cloned().collect()
    }

    pub fn all(&self, place: &Place, wanted: &ObjectId) -> impl Iterator<Item = &Value> {
        let objects = self.objects.get(place).into_iter().flat_map(|objects| objects.range(wanted.clone()..));
        objects.take_while(|(id, _)| wanted.covers(id)).map(|(_, object)| object)
    }

    /// Stores `after` unconditionally, or deletes the object if that is null.
    pub fn put(&mut self, place: &Place, id: &ObjectId, mut after: Value) -> Value {
        let before = self.get(place, id).cloned().unwrap_or_default();
        if before == after {
            return after;
        }
        self.revision += 1;
        let objects = self.objects.entry(place.clone()).or_default();
        if after.is_null() {
            objects.remove(id);
        } else {
            let generation = before.int("/metadata/generation").unwrap_or(0)
                + i64::from(before.is_null() || before.at("/spec") != after.at("/spec"));
            after.set("/metadata/generation", generation);
            after.set(
                "/metadata/uid",
                before.at("/metadata/uid").as_str().map_or(format!("uid-{}", self.revision), Into::into),
            );
            after.set("/metadata/resourceVersion", self.revision.to_string());
            objects.insert(id.clone(), after.clone());
        }
        self.changes.push_back(Change {
            place: place.clone(),
            id: id.clone(),
            revision: self.revision,
            before,
            after: after.clone(),
        });
        after
    }

    /// Deletes an object as an API server does. One that has to wait for something only gets a deletion timestamp.
    pub fn remove(&mut self, place: &Place, id: &ObjectId) {
        let Some(mut object) = self.get(place, id).filter(|object| !is_terminating(object)).cloned() else { return };
        for inside in self.contents(place, id) {
            self.remove(place, &inside);
        }
        if self.slow_pods && id.kind.is("", "Pod") {
            object.set("/metadata/deletionTimestamp", (self.now + GRACE_PERIOD).to_string());
        } else if has_finalizers(&object) || !self.contents(place, id).is_empty() {
            object.set("/metadata/deletionTimestamp", self.now.to_string());
        } else {
            object = Value::Null;
        }
        self.put(place, id, object);
    }

    pub fn write(&mut self, place: &Place, how: Write, object: &Value) -> Result<Value> {
        let id = ObjectId::of(object);
        if id.kind.is("", "Event") {
            return Ok(object.clone());
        }
        let Some(old) = self.get(place, &id).cloned() else {
            return match how {
                Write::Create => self.create(place, &id, object.clone()),
                Write::DryCreate => Ok(object.clone()),
                _ => Err(conflict()),
            };
        };
        match how {
            Write::Create | Write::DryCreate => Err(conflict()),
            _ if has_another_uid(object, &old) => Err(conflict()),
            Write::Evict => {
                self.remove(place, &id);
                Ok(Value::Null)
            }
            _ if old.revision() != object.revision() => Err(conflict()),
            Write::Replace => Ok(self.replace(place, &id, &old, object.clone())),
            Write::ReplaceStatus => {
                let mut new = old;
                copy_field(&mut new, object, "/status");
                Ok(self.put(place, &id, new))
            }
            // A dry run.
            _ => Ok(object.clone()),
        }
    }

    fn create(&mut self, place: &Place, id: &ObjectId, mut new: Value) -> Result<Value> {
        if *place != Place::Hub && !id.is_namespace() {
            let Some(namespace) = self.get(place, &ObjectId::namespace(NAMESPACE)) else {
                return Err(Error::new(Cause::NotFound, "no such namespace"));
            };
            if is_terminating(namespace) {
                return Err(Error::new(Cause::Refused, "the namespace is being terminated"));
            }
        }
        new.unset("/status");
        new.unset("/metadata/deletionTimestamp");
        Ok(self.put(place, id, new))
    }

    fn replace(&mut self, place: &Place, id: &ObjectId, old: &Value, mut new: Value) -> Value {
        for field in ["/status", "/metadata/generation", "/metadata/deletionTimestamp"] {
            copy_field(&mut new, old, field);
        }
        if is_terminating(old) && has_finalizers(old) && !has_finalizers(&new) {
            self.put(place, id, Value::Null);
            return new;
        }
        self.put(place, id, new)
    }

    fn delete(&mut self, place: &Place, object: &Value) -> Result<Deleted> {
        let id = ObjectId::of(object);
        if self.get(place, &id).is_some_and(|old| has_another_uid(object, old) || old.revision() != object.revision()) {
            return Err(conflict());
        }
        let was_there = self.get(place, &id).is_some();
        self.remove(place, &id);
        Ok(if was_there && self.get(place, &id).is_none() { Deleted::Gone } else { Deleted::Unclear })
    }
}

fn conflict() -> Error {
    Error::new(Cause::Stale, "conflict")
}

fn has_finalizers(object: &Value) -> bool {
    !object.items("/metadata/finalizers").is_empty()
}

/// A request that names no UID has no such precondition.
fn has_another_uid(request: &Value, stored: &Value) -> bool {
    request.has("/metadata/uid") && request.at("/metadata/uid") != stored.at("/metadata/uid")
}

fn copy_field(to: &mut Value, from: &Value, field: &str) {
    to.set(field, from.at(field).clone());
    to.unset_if_empty(field);
}

#[derive(Default)]
pub struct Fake(pub RefCell<Servers>);

impl Fake {
    /// Waits for the scheduler. A failure may come before the call takes effect, or after.
    async fn call<T>(&self, place: &Place, effect: impl FnOnce(&mut Servers) -> Result<T>) -> Result<T> {
        let turn = |context: &mut std::task::Context<'_>| {
            let servers = &mut *self.0.borrow_mut();
            // Declining now and then lets a call that is polled later go first.
            if servers.permit && servers.random.u8(..4) > 0 {
                servers.permit = false;
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        };
        std::future::poll_fn(turn).await;
        let servers = &mut *self.0.borrow_mut();
        let fault = if servers.flaky { servers.random.u8(..16) } else { u8::MAX };
        let failure = Error::new(Cause::Unreachable, "no answer");
        if servers.down.contains(place) || fault == 0 {
            return Err(failure);
        }
        effect(servers).and_then(|answer| if fault == 1 { Err(failure) } else { Ok(answer) })
    }
}

impl Api for Fake {
    async fn list(&self, at: &Address, _labels: &str) -> Result<Listing> {
        self.call(&at.place, |servers| {
            servers.reads.insert(at.id.clone());
            Ok(Listing { revision: servers.revision, items: servers.all(&at.place, &at.id).cloned().collect() })
        })
        .await
    }

    async fn write(&self, place: &Place, how: Write, object: &Value) -> Result<Value> {
        self.call(place, |servers| servers.write(place, how, object)).await
    }

    async fn delete(&self, place: &Place, object: &Value) -> Result<Deleted> {
        self.call(place, |servers| servers.delete(place, object)).await
    }

    async fn list_files(&self, helper: &Key, _: Look) -> Result<Files> {
        let place = Place::Member(helper.cluster.clone());
        self.call(&place, |servers| Ok(servers.disks.list(&servers.claim_of_helper(helper)?))).await
    }

    /// It takes several turns, so that anything can happen halfway.
    async fn copy_files(&self, from: &Key, to: &Key, _: CopyMethod, _: &Meter) -> Result<()> {
        for is_finished in [false, false, true] {
            self.call(&Place::Member(from.cluster.clone()), |_| Ok(())).await?;
            self.call(&Place::Member(to.cluster.clone()), |servers| {
                let from = servers.claim_of_helper(from)?;
                let to = servers.claim_of_helper(to)?;
                let is_in_use = servers.writers().iter().any(|(claim, _)| *claim == from);
                servers.disks.copy(&from, &to, is_finished, is_in_use);
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    async fn sleep(&self, _: Duration) {
        self.call(&Place::Hub, |_| Ok(())).await.ok();
    }

    async fn get_from_service(&self, cluster: &Cluster, _: ServicePort<'_>, _: &str, _: Duration) -> Result<Page> {
        self.call(&Place::Member(cluster.clone()), |servers| {
            let is_well = servers.answers_well(cluster.as_str());
            servers.have_answered.extend(is_well.then(|| cluster.to_string()));
            Ok(Page { status: if is_well { 200 } else { 500 }, body: Vec::new(), is_cut_short: false })
        })
        .await
    }

    async fn get_from_url(&self, _: &str, _: Duration) -> Result<Page> {
        Err(Error::new(Cause::Unreachable, "there is nothing outside the clusters"))
    }

    async fn log(&self, _: &Key, _: &str, _: usize) -> Result<String> {
        Err(Error::new(Cause::NotFound, "a Job has no pods here"))
    }

    async fn resources(&self, place: &Place) -> Result<(Vec<Resource>, Vec<Silent>)> {
        let kinds: BTreeSet<_> = names().map(api_version_and_kind).chain([("v1", "Pod")]).collect();
        let resource = |(api_version, kind): (&str, &str)| Resource {
            api_version: api_version.into(),
            kind: GroupKind::from_api_version(api_version, kind),
            also_in: Vec::new(),
            evicted_in: None,
            plural: format!("{}s", kind.to_lowercase()),
            aliases: Vec::new(),
            namespaced: kind != "Namespace",
            stored: true,
            status_apart: true,
            scales: false,
        };
        let resources: Vec<Resource> = kinds.into_iter().map(resource).collect();
        self.call(place, |_| Ok((resources, Vec::new()))).await
    }
}
