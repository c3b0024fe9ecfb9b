//! One feed: it lists a kind on one server, watches it from there, and starts over when that fails.
//!
//! kube's watcher is not used, because it hides a list's revision. Without that, "the list did not have it" could not
//! be ordered against one of our own writes.

use std::{collections::BTreeSet, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep},
};

use super::{
    address::Address,
    calls::Listing,
    client::Kube,
    error::{Cause, Error, Result},
    read::{ListOptions, WATCH, Watched},
    resource::Resource,
    server::Server,
};
use crate::{
    kinds::{Kind, Scale},
    object::{Cluster, GroupKind, Json, Name, ObjectId, Uid},
    world::{Outage, Place, Sighting},
};

/// With more new objects than this, one list is cheaper than a read of each.
const READS_PER_LIST: usize = 16;

/// How many times in a row the server may be busy, or a watch expire, before the objects count as unknown.
const PATIENCE: u32 = 2;

/// The pause after a failure. It doubles with each further one, up to `LAST_RETRY`.
pub(super) const FIRST_RETRY: Duration = Duration::from_millis(200);

pub(super) const LAST_RETRY: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub enum Observation {
    Seen(Sighting),
    /// Which cluster a name leads to. It comes before each list of that cluster.
    Identity(Cluster, Uid),
    /// A custom kind's scale subresource. It comes before each list of that kind.
    Scale(Cluster, GroupKind, Option<Scale>),
    /// The hub does not serve a kind that is watched there.
    HubLacks(Name),
    /// Those of `ids` that are not among `found` were absent at `revision`.
    Listed {
        place: Place,
        ids: Vec<ObjectId>,
        revision: u64,
        found: Vec<Sighting>,
    },
    /// The watch of `ids` has failed, so they are unknown until they are listed again.
    Lost {
        place: Place,
        ids: Vec<ObjectId>,
        outage: Arc<Outage>,
    },
    /// A kind is namespaced, or is not, against what was assumed.
    Scope {
        kind: GroupKind,
        namespaced: bool,
    },
    HubServes {
        api_version: Arc<str>,
        kind: Name,
        served: bool,
    },
}

pub(super) type Ids = Arc<BTreeSet<ObjectId>>;

pub(super) struct Feed {
    pub api: Arc<Kube>,
    pub installation: Arc<str>,
    /// It goes with each observation, so that those of a feed that has been stopped can be dropped.
    pub number: u64,
    /// What is listed and watched.
    pub scope: Address,
    /// The objects in the scope that are wanted. `changes` brings each new set.
    pub ids: Ids,
    pub changes: mpsc::UnboundedReceiver<Ids>,
    pub out: mpsc::Sender<(u64, Observation)>,
    pub poke: Arc<Notify>,
    pub retry: Duration,
    pub may_be_cached: bool,
}

enum WatchEnd {
    /// The server closed it, or the connection is out of date. The next can start where this one ended.
    Resume,
    /// So many more objects are wanted that a new list is cheaper than reading each.
    ListAgain,
}

fn wants(ids: &BTreeSet<ObjectId>, id: &ObjectId) -> bool {
    let every = |namespace: &str| ids.contains(&ObjectId::every(id.kind.clone(), namespace));
    ids.contains(id) || every(&id.namespace) || every("")
}

impl Feed {
    pub async fn run(mut self) {
        let mut reported = None;
        let mut patience = PATIENCE;
        loop {
            let poke = self.poke.clone();
            let poked = poke.notified();
            let error = match self.follow(&mut reported, &mut patience).await {
                Ok(()) => continue,
                // The watch has expired, or the server is busy. Neither means that it cannot be reached.
                Err(error) if matches!(error.cause, Cause::Stale | Cause::Busy) && patience > 0 => {
                    patience -= 1;
                    sleep(self.retry).await;
                    self.retry = (self.retry * 2).min(LAST_RETRY / 2);
                    continue;
                }
                Err(error) => error,
            };
            if reported.as_ref() != Some(&error) {
                self.report(&error, reported.is_none()).await;
            }
            reported = Some(error);
            tokio::select! {
                () = sleep(self.retry) => {}
                () = poked => {}
                Some(ids) = self.changes.recv() => {
                    self.ids = ids;
                    reported = None;
                }
            }
            self.retry = (self.retry * 2).min(LAST_RETRY);
        }
    }

    async fn send(&self, observation: Observation) {
        self.out.send((self.number, observation)).await.ok();
    }

    async fn report(&self, error: &Error, first: bool) {
        let place = self.scope.place.clone();
        let ids: Vec<ObjectId> = self.ids.iter().cloned().collect();
        match error.cause {
            Cause::Unserved => {
                self.listed(ids, Listing::default()).await;
                if place == Place::Hub {
                    self.send(Observation::HubLacks(self.scope.id.kind.kind.clone())).await;
                }
            }
            // The plan is rendered again with the right scope, which ends this feed during the sleep. If the feed is
            // still here afterwards, the clusters disagree about the scope, and that is reported as an outage.
            Cause::WrongScope { namespaced } if first => {
                self.send(Observation::Scope { kind: self.scope.id.kind.clone(), namespaced }).await;
                sleep(LAST_RETRY * 2).await;
                self.send(Observation::Lost {
                    place,
                    ids,
                    outage: Outage { message: error.to_string(), no_route: false }.into(),
                })
                .await;
            }
            cause => {
                let outage = Outage { message: error.to_string(), no_route: cause == Cause::NoRoute };
                self.send(Observation::Lost { place, ids, outage: outage.into() }).await;
            }
        }
    }

    fn sighting(&self, object: serde_json::Value, revision: u64, present: bool) -> Option<Sighting> {
        let id = ObjectId::of(&object);
        let revision = revision.max(object.revision());
        Sighting::new(&self.scope.place, &id, revision, present.then_some(object), &self.installation)
    }

    async fn listed(&self, ids: Vec<ObjectId>, Listing { revision, items }: Listing<Option<Sighting>>) {
        let found = items.into_iter().flatten().collect();
        self.send(Observation::Listed { place: self.scope.place.clone(), ids, revision, found }).await;
    }

    /// Finds out afresh which cluster this is, if it is a member, and how it serves the kind.
    async fn read_identity_and_version(&self, server: &Server) -> Result<(Option<Uid>, Resource)> {
        let mut identity = None;
        if let Place::Member(cluster) = &self.scope.place {
            let uid = identity.insert(server.read_identity().await?);
            self.send(Observation::Identity(cluster.clone(), uid.clone())).await;
        }
        let is_custom = Kind::of(&self.scope.id.kind).is_custom();
        if is_custom {
            server.forget(&self.scope.id.kind);
        }
        let sample = self.ids.iter().find(|id| !id.is_every()).unwrap_or(&self.scope.id).clone();
        let resource = server.stored_resource(&Address { id: sample, ..self.scope.clone() }).await?;
        if let Place::Member(cluster) = &self.scope.place
            && is_custom
        {
            self.send(Observation::Scale(cluster.clone(), resource.kind.clone(), server.scale(&resource).await?)).await;
        }
        Ok((identity, resource))
    }

    /// Lists once, and then watches until something fails or a new list is needed.
    async fn follow(&mut self, reported: &mut Option<Error>, patience: &mut u32) -> Result<()> {
        while let Ok(ids) = self.changes.try_recv() {
            self.ids = ids;
            *reported = None;
        }
        let mut server = self.api.server(&self.scope.place).await?;
        let (identity, resource) = self.read_identity_and_version(&server).await?;
        self.scope.api_version = resource.api_version.as_str().into();
        let keep = |object, at| self.sighting(object, at, true);
        let options = ListOptions { may_be_cached: self.may_be_cached, ..ListOptions::default() };
        let listing = server.list(&self.scope, options, |id| wants(&self.ids, id), keep).await?;
        let mut revision = listing.revision;
        self.listed(self.ids.iter().cloned().collect(), listing).await;
        *reported = None;
        *patience = PATIENCE;
        let mut interrupted = false;
        loop {
            let opened = Instant::now();
            let current = self.api.server(&self.scope.place).await?;
            // Another address may be another cluster, whose revisions have nothing to do with these.
            if current.url != server.url {
                return Err(Error::new(Cause::Unreachable, "its address has changed"));
            }
            server = current;
            // A watch that is cut short may resume on another cluster, or after the kind's CRD has changed.
            if interrupted {
                let (identity_now, resource_now) = self.read_identity_and_version(&server).await?;
                if identity_now != identity || resource_now.api_version != resource.api_version {
                    return Ok(());
                }
            }
            if let WatchEnd::ListAgain = self.watch(&server, &resource, &mut revision).await? {
                return Ok(());
            }
            interrupted = opened.elapsed() < WATCH || !server.is_current();
            if opened.elapsed() < LAST_RETRY {
                sleep(FIRST_RETRY).await;
            } else {
                self.retry = FIRST_RETRY;
            }
        }
    }

    /// Runs one watch from `revision`, and moves that on with each event.
    async fn watch(&mut self, server: &Server, resource: &Resource, revision: &mut u64) -> Result<WatchEnd> {
        let mut retired = server.retired.subscribe();
        // Karmada's proxy may send no headers until the first event, so opening must not block new reads.
        let namespace = self.scope.id.namespace.clone();
        let lines = futures::stream::once(server.watch(resource, &namespace, *revision));
        let mut lines = pin!(futures::TryStreamExt::try_flatten(lines));
        loop {
            tokio::select! {
                line = lines.next() => {
                    let Some(line) = line else { return Ok(WatchEnd::Resume) };
                    let (object, present) = match Server::event(&line?, resource, |id| wants(&self.ids, id))? {
                        Watched::Bookmark(reached) => {
                            *revision = (*revision).max(reached);
                            continue;
                        }
                        Watched::Changed(object) => (object, true),
                        Watched::Deleted(object) => (object, false),
                    };
                    *revision = (*revision).max(object.revision());
                    if let Some(sighting) = self.sighting(object, 0, present) {
                        self.send(Observation::Seen(sighting)).await;
                    }
                }
                () = async { drop(retired.wait_for(|retired| *retired).await) } => return Ok(WatchEnd::Resume),
                Some(ids) = self.changes.recv() => if !self.read_new_objects(server, ids).await? {
                    return Ok(WatchEnd::ListAgain);
                },
            }
        }
    }

    /// Reads the objects that are new in `ids`. Returns false if a list would be the better way.
    async fn read_new_objects(&mut self, server: &Server, ids: Ids) -> Result<bool> {
        let new: Vec<ObjectId> = ids.difference(&self.ids).cloned().collect();
        self.ids = ids;
        if new.len() > READS_PER_LIST {
            return Ok(false);
        }
        for id in new {
            let listing = server
                .list(
                    &Address { id: id.clone(), ..self.scope.clone() },
                    ListOptions::default(),
                    |_| true,
                    |object, at| self.sighting(object, at, true),
                )
                .await?;
            self.listed(vec![id], listing).await;
        }
        Ok(true)
    }
}
