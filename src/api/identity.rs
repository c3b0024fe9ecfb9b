//! Which cluster a server belongs to. A name or an address can come to lead to another one at any time.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Instant,
};

use tokio::sync::Mutex;

use super::{
    Address, Cause, Error, Result,
    server::{ListOptions, Server},
};
use crate::{
    object::{Json, ObjectId, Uid},
    world::Place,
};

/// Every cluster has this Namespace, and none can delete it. So its UID is the cluster's identity.
pub(super) fn address(place: &Place) -> Address {
    Address { place: place.clone(), api_version: "v1".into(), id: ObjectId::namespace("kube-system") }
}

pub(super) fn of(namespace: Option<&serde_json::Value>) -> Result<Uid> {
    let missing =
        || Error::new(Cause::Unreachable, "it has no Namespace kube-system to be known by; check its address");
    Ok(namespace.ok_or_else(missing)?.text("/metadata/uid").into())
}

#[derive(Default)]
pub(super) struct Identity {
    /// The last answer, and when it came. The lock is held while asking, so that many callers share one request.
    answer: Mutex<Option<(Instant, Result<Uid>)>>,
    /// A call has failed since, so the next connection may reach another cluster.
    in_doubt: AtomicBool,
}

impl Identity {
    pub fn doubt(&self) {
        self.in_doubt.store(true, Ordering::Relaxed);
    }
}

impl Server {
    /// The identity as last read, unless a connection has broken since.
    pub(super) async fn identity(&self) -> Result<Uid> {
        if let Some((_, Ok(uid))) = &*self.identity.answer.lock().await
            && !self.identity.in_doubt.load(Ordering::Relaxed)
        {
            return Ok(uid.clone());
        }
        self.read_identity().await
    }

    pub(super) async fn read_identity(&self) -> Result<Uid> {
        let asked = Instant::now();
        let mut answer = self.identity.answer.lock().await;
        if let Some((_, shared)) = answer.as_ref().filter(|(came, _)| *came > asked) {
            return shared.clone();
        }
        self.identity.in_doubt.store(false, Ordering::Relaxed);
        let at = address(&self.place);
        let uid = match self.list(&at, ListOptions::default(), |_| true, |object, _| object).await {
            Ok(listing) => of(listing.items.first()),
            // A feed would take this to mean that its own kind has no objects.
            Err(error) if error.cause == Cause::Unserved => of(None),
            Err(error) => Err(error),
        };
        answer.insert((Instant::now(), uid)).1.clone()
    }
}
