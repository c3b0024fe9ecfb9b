//! API servers in memory, with resource versions, preconditions and watches that run late.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, VecDeque},
    task::Poll,
};

use fastrand::Rng;
use serde_json::Value;

use super::history::{NAMESPACE, names, object};
use crate::{
    api::{Address, Api, Cause, Error, Listing, Resource, Result, Write},
    object::{GroupKind, Json, ObjectId},
    world::Place,
};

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
    /// What has changed since the simulation last looked.
    pub changes: VecDeque<Change>,
    pub down: BTreeSet<Place>,
    pub flaky: bool,
    pub random: Rng,
    /// One call may go ahead.
    pub permit: bool,
    /// Deployments have pods.
    pub pods: bool,
    /// A pod that a scale-down took while it was waiting for its owner.
    pub killed: Option<ObjectId>,
}

impl Servers {
    pub fn get(&self, place: &Place, id: &ObjectId) -> Option<&Value> {
        self.objects.get(place)?.get(id)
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

    pub fn write(&mut self, place: &Place, how: Write, object: &Value) -> Result<Value> {
        let id = ObjectId::of(object);
        let stale = || Err(Error::new(Cause::Stale, "conflict"));
        let mut new = object.clone();
        match (how, self.get(place, &id)) {
            _ if id.kind.is("", "Event") => return Ok(new),
            (Write::Create, Some(_)) => return stale(),
            (Write::DryRun, Some(old)) if old.revision() == object.revision() => return Ok(new),
            (Write::Evict, Some(_)) => return Ok(self.put(place, &id, Value::Null)),
            (Write::Create, None) => {
                if *place != Place::Hub
                    && !id.is_namespace()
                    && self.get(place, &ObjectId::namespace(NAMESPACE)).is_none()
                {
                    return Err(Error::new(Cause::NotFound, "no such namespace"));
                }
                new.unset("/status");
            }
            (_, Some(old)) if old.revision() == object.revision() => {
                let status =
                    if how == Write::ReplaceStatus { std::mem::replace(&mut new, old.clone()) } else { old.clone() }
                        .unset("/status");
                new.set("/status", status);
                new.unset_if_empty("/status");
                new.set("/metadata/generation", old.at("/metadata/generation").clone());
            }
            _ => return stale(),
        }
        Ok(self.put(place, &id, new))
    }

    fn delete(&mut self, place: &Place, object: &Value) -> Result<()> {
        let id = ObjectId::of(object);
        if self.get(place, &id).is_some_and(|old| old.revision() != object.revision()) {
            return Err(Error::new(Cause::Stale, "conflict"));
        }
        let contents = self
            .objects
            .get(place)
            .into_iter()
            .flat_map(BTreeMap::keys)
            .filter(|inside| id.is_namespace() && inside.namespace == id.name);
        for id in contents.cloned().chain([id.clone()]).collect::<Vec<_>>() {
            self.put(place, &id, Value::Null);
        }
        Ok(())
    }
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
        let (fault, failure) = (
            if servers.flaky { servers.random.u8(..16) } else { u8::MAX },
            Error::new(Cause::Unreachable, "no answer"),
        );
        if servers.down.contains(place) || fault == 0 {
            return Err(failure);
        }
        effect(servers).and_then(|answer| if fault == 1 { Err(failure) } else { Ok(answer) })
    }
}

impl Api for Fake {
    async fn list(&self, at: &Address, _labels: &str) -> Result<Listing> {
        self.call(&at.place, |servers| {
            Ok(Listing { revision: servers.revision, items: servers.all(&at.place, &at.id).cloned().collect() })
        })
        .await
    }

    async fn write(&self, place: &Place, how: Write, object: &Value) -> Result<Value> {
        self.call(place, |servers| servers.write(place, how, object)).await
    }

    async fn delete(&self, place: &Place, object: &Value) -> Result<()> {
        self.call(place, |servers| servers.delete(place, object)).await
    }

    async fn resources(&self, place: &Place) -> Result<(Vec<Resource>, Vec<String>)> {
        let resource = |name: &str| {
            let object = object(name, "");
            let (api_version, kind) = (object.text("/apiVersion").into(), GroupKind::of(&object));
            Resource {
                api_version,
                kind,
                plural: String::new(),
                aliases: Vec::new(),
                namespaced: name != NAMESPACE,
                stored: true,
                status_apart: true,
            }
        };
        self.call(place, |_| Ok((names().filter(|name| *name != "api").map(resource).collect(), Vec::new()))).await
    }
}
