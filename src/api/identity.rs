//! Which cluster a server belongs to. A name or an address can come to lead to another one at any time.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Instant,
};

use tokio::sync::Mutex;

use super::{
    address::Address,
    error::{Cause, Error, Result},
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

/// What one connection has last been told of its cluster's identity.
#[derive(Default)]
pub(super) struct Identity {
    /// The last answer, and when it came. The lock is held while asking, so that many callers share one request.
    pub answer: Mutex<Option<(Instant, Result<Uid>)>>,
    /// A call has failed since, so the next connection may reach another cluster.
    pub in_doubt: AtomicBool,
}

impl Identity {
    pub fn doubt(&self) {
        self.in_doubt.store(true, Ordering::Relaxed);
    }
}
