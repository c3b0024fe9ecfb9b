//! The calls that Homeward makes to API servers. The real client and the simulator both implement them.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    address::Address,
    error::Result,
    files::{CopyMethod, Files, Look, Meter},
    identity,
    proxy::{Page, ServicePort},
    resource::{Resource, Silent},
};
use crate::{
    object::{Cluster, Key, Uid},
    world::Place,
};

/// The answer to a consistent read. Even an empty one has a revision, which says *when* there was nothing.
#[derive(Debug, Default)]
pub struct Listing<T = Value> {
    pub revision: u64,
    pub items: Vec<T>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    Create,
    /// Guarded by the object's resource version.
    Replace,
    /// The same, for its status.
    ReplaceStatus,
    /// Asks what `Replace` would store.
    DryRun,
    DryCreate,
    DryDelete,
    /// Of a Pod, guarded by its UID.
    Evict,
}

/// What a server's answer to a deletion shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deleted {
    /// This call has removed it.
    Gone,
    /// It waits for a finalizer or its pods, or was not there.
    Unclear,
}

pub trait Api {
    /// A kind that the server does not serve in any version has no objects.
    async fn list(&self, at: &Address, labels: &str) -> Result<Listing>;
    async fn write(&self, place: &Place, how: Write, object: &Value) -> Result<Value>;
    /// Guarded by the UID and resource version of `object`. One that is gone already counts as deleted.
    async fn delete(&self, place: &Place, object: &Value) -> Result<Deleted>;
    /// Every kind that can be listed, and the groups that did not answer.
    async fn resources(&self, place: &Place) -> Result<(Vec<Resource>, Vec<Silent>)>;

    /// `helper` is a pod that mounts a volume claim.
    async fn list_files(&self, helper: &Key, look: Look) -> Result<Files>;
    /// Makes the files of one helper pod's volume the same as another's.
    async fn copy_files(&self, from: &Key, to: &Key, method: CopyMethod, meter: &Meter) -> Result<()>;
    async fn sleep(&self, duration: Duration);

    /// Through the cluster's service proxy. `path` may have a query string.
    async fn get_from_service(
        &self,
        cluster: &Cluster,
        to: ServicePort<'_>,
        path: &str,
        deadline: Duration,
    ) -> Result<Page>;
    async fn get_from_url(&self, url: &str, deadline: Duration) -> Result<Page>;
    /// The last lines of a container's log.
    async fn log(&self, pod: &Key, container: &str, lines: usize) -> Result<String>;

    async fn get(&self, at: &Address) -> Result<Option<Value>> {
        Ok(self.list(at, "").await?.items.pop())
    }

    /// As [`Self::list_as`], for when only the objects' metadata is needed.
    async fn list_metadata_as<T>(&self, at: &Address, keep: impl Fn(Value) -> T) -> Result<Vec<T>> {
        self.list_as(at, keep).await
    }

    /// As [`Self::list`], but only what `keep` makes of each object stays in memory.
    async fn list_as<T>(&self, at: &Address, keep: impl Fn(Value) -> T) -> Result<Vec<T>> {
        Ok(self.list(at, "").await?.items.into_iter().map(keep).collect())
    }

    /// The API version that is asked for, if the server has the kind in it. Otherwise any other in which it does.
    async fn served_version(&self, at: &Address) -> Result<Option<String>> {
        Ok(Some(at.api_version.to_string()))
    }

    /// As [`Self::write`], but a field that the server does not know is an error, and is not dropped.
    async fn write_strictly(&self, place: &Place, how: Write, object: &Value) -> Result<Value> {
        self.write(place, how, object).await
    }

    /// The API version in which a member's objects of this kind show all that is stored of them. Homeward reads them
    /// in no other, whatever a plan says, since another version may lack some fields.
    async fn stored_version(&self, at: &Address) -> Result<Arc<str>> {
        Ok(at.api_version.clone())
    }

    /// Which cluster the name leads to now.
    async fn identity(&self, cluster: &Cluster) -> Result<Uid> {
        identity::of(self.get(&identity::address(&Place::Member(cluster.clone()))).await?.as_ref())
    }
}
