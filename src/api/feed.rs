//! Keeps one list-and-watch running for each kind and namespace of interest.
//!
//! kube's watcher hides a list's revision, which is what orders an absence against our own writes.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use tokio::{
    sync::{Notify, mpsc},
    task::{AbortHandle, JoinSet},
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
    kinds::Kind,
    object::{Cluster, GroupKind, Json, Name, ObjectId, Uid},
    world::{Outage, Place, Sighting},
};

/// With more namespaces than this, one watch on the whole cluster is cheaper than one on each.
const NAMESPACES_PER_KIND: usize = 8;
/// With more new objects than this, one list is cheaper than a read of each.
const READS_PER_LIST: usize = 16;
/// Lists in a row that may be put off or expire before what is known no longer counts.
const PATIENCE: u32 = 2;
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub enum Observation {
    Seen(Sighting),
    /// Which cluster a name leads to. It comes before each list of that cluster.
    Identity(Cluster, Uid),
    /// The hub does not serve a kind that is watched there.
    HubLacks(Name),
    /// Those of `ids` that are not among `found` were absent at `revision`.
    Listed {
        place: Place,
        ids: Vec<ObjectId>,
        revision: u64,
        found: Vec<Sighting>,
    },
    Lost {
        place: Place,
        ids: Vec<ObjectId>,
        outage: Arc<Outage>,
    },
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

type Ids = Arc<BTreeSet<ObjectId>>;

struct Running {
    number: u64,
    ids: Ids,
    updates: mpsc::UnboundedSender<Ids>,
    task: AbortHandle,
}

pub struct Feeds {
    api: Arc<Kube>,
    installation: Arc<str>,
    running: BTreeMap<Address, Running>,
    probed: BTreeSet<Address>,
    /// The numbers of the feeds in `running`. What a stopped feed left in the queue is dropped.
    current: BTreeSet<u64>,
    started: u64,
    tasks: JoinSet<()>,
    sender: mpsc::Sender<(u64, Observation)>,
    receiver: mpsc::Receiver<(u64, Observation)>,
    poke: Arc<Notify>,
}

impl Feeds {
    pub fn new(api: Arc<Kube>, installation: &str) -> Self {
        let (sender, receiver) = mpsc::channel(4096);
        let (running, probed, current, tasks, poke) = Default::default();
        Self {
            api,
            installation: installation.into(),
            running,
            probed,
            current,
            started: 0,
            tasks,
            sender,
            receiver,
            poke,
        }
    }

    /// Watches exactly `wanted` from now on.
    pub fn follow(&mut self, wanted: impl IntoIterator<Item = Address>) {
        let mut kinds: BTreeMap<(Place, GroupKind), Vec<Address>> = BTreeMap::new();
        wanted.into_iter().for_each(|at| kinds.entry((at.place.clone(), at.id.kind.clone())).or_default().push(at));
        let mut scopes: BTreeMap<Address, BTreeSet<ObjectId>> = BTreeMap::new();
        for ((place, kind), addresses) in kinds {
            let namespaces: BTreeSet<&str> = addresses.iter().map(|at| &*at.id.namespace).collect();
            let whole = namespaces.len() > NAMESPACES_PER_KIND || namespaces.contains("");
            let Some(model) = addresses.iter().min_by_key(|at| at.id.is_every()) else { continue };
            for at in &addresses {
                let id = ObjectId::every(kind.clone(), if whole { "" } else { &at.id.namespace });
                scopes
                    .entry(Address { place: place.clone(), api_version: model.api_version.clone(), id })
                    .or_default()
                    .insert(at.id.clone());
            }
        }
        for (_, stopped) in self.running.extract_if(.., |scope, _| !scopes.contains_key(scope)) {
            stopped.task.abort();
            self.current.remove(&stopped.number);
        }
        for (scope, ids) in scopes {
            match self.running.get_mut(&scope) {
                Some(running) if *running.ids == ids => {}
                Some(running) => {
                    running.ids = ids.into();
                    running.updates.send(running.ids.clone()).ok();
                }
                None => self.start(scope, ids.into()),
            }
        }
    }

    /// Lists a cluster afresh. What its old feeds left in the queue is dropped.
    pub fn restart(&mut self, place: &Place) {
        let stopped: Vec<_> = self.running.extract_if(.., |scope, _| scope.place == *place).collect();
        for (scope, Running { number, ids, task, .. }) in stopped {
            task.abort();
            self.current.remove(&number);
            self.start(scope, ids);
        }
    }

    fn start(&mut self, scope: Address, ids: Ids) {
        self.started += 1;
        let (updates, changes) = mpsc::unbounded_channel();
        let feed = Feed {
            api: self.api.clone(),
            installation: self.installation.clone(),
            number: self.started,
            scope: scope.clone(),
            ids: ids.clone(),
            changes,
            out: self.sender.clone(),
            poke: self.poke.clone(),
            retry: FIRST_RETRY,
        };
        self.current.insert(self.started);
        self.running.insert(scope, Running { number: self.started, ids, updates, task: self.tasks.spawn(feed.run()) });
    }

    /// Asks whether the hub serves a kind, until it does.
    pub fn probe(&mut self, at: Address) {
        if !self.probed.insert(at.clone()) {
            return;
        }
        self.started += 1;
        self.current.insert(self.started);
        let (api, out, number) = (self.api.clone(), self.sender.clone(), self.started);
        self.tasks.spawn(async move {
            let mut told = None;
            while told != Some(true) {
                let served = api.serves(&at).await.ok().filter(|served| told != Some(*served));
                if let Some(served) = served {
                    let (api_version, kind) = (at.api_version.clone(), at.id.kind.kind.clone());
                    out.send((number, Observation::HubServes { api_version, kind, served })).await.ok();
                    told = Some(served);
                }
                sleep(LAST_RETRY / 2).await;
            }
        });
    }

    /// Has feeds that wait for a kind look again now.
    pub fn poke(&self) {
        self.poke.notify_waiters();
    }

    /// Fails if a feed has died, since what it fed would go stale unnoticed.
    pub async fn next(&mut self) -> anyhow::Result<Observation> {
        loop {
            tokio::select! {
                Some((number, observation)) = self.receiver.recv() => if self.current.contains(&number) {
                    return Ok(observation);
                },
                Some(Err(error)) = self.tasks.join_next() => anyhow::ensure!(error.is_cancelled(), "a watch died: {error}"),
            }
        }
    }

    pub fn ready(&mut self) -> Option<Observation> {
        std::iter::from_fn(|| self.receiver.try_recv().ok())
            .find(|(number, _)| self.current.contains(number))
            .map(|(_, seen)| seen)
    }
}

struct Feed {
    api: Arc<Kube>,
    installation: Arc<str>,
    number: u64,
    scope: Address,
    ids: Ids,
    changes: mpsc::UnboundedReceiver<Ids>,
    out: mpsc::Sender<(u64, Observation)>,
    poke: Arc<Notify>,
    retry: Duration,
}

fn wants(ids: &BTreeSet<ObjectId>, id: &ObjectId) -> bool {
    let every = |namespace: &str| ids.contains(&ObjectId::every(id.kind.clone(), namespace));
    ids.contains(id) || every(&id.namespace) || every("")
}

impl Feed {
    async fn run(mut self) {
        let (mut reported, mut patience) = (None, PATIENCE);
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
                Some(ids) = self.changes.recv() => (self.ids, reported) = (ids, None),
            }
            self.retry = (self.retry * 2).min(LAST_RETRY);
        }
    }

    async fn send(&self, observation: Observation) {
        self.out.send((self.number, observation)).await.ok();
    }

    async fn report(&self, error: &Error, first: bool) {
        let (place, ids): (_, Vec<_>) = (self.scope.place.clone(), self.ids.iter().cloned().collect());
        match error.cause {
            Cause::Unserved => {
                self.listed(ids, Listing::default()).await;
                if place == Place::Hub {
                    self.send(Observation::HubLacks(self.scope.id.kind.kind.clone())).await;
                }
            }
            // The plan is rendered again with the right scope, which ends this feed. If it does not, clusters differ.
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
        let (id, revision) = (ObjectId::of(&object), revision.max(object.revision()));
        Sighting::new(&self.scope.place, &id, revision, present.then_some(object), &self.installation)
    }

    async fn listed(&self, ids: Vec<ObjectId>, Listing { revision, items }: Listing<Option<Sighting>>) {
        let found = items.into_iter().flatten().collect();
        self.send(Observation::Listed { place: self.scope.place.clone(), ids, revision, found }).await;
    }

    /// Finds out afresh which cluster this is, if it is a member, and in which version to read the kind.
    async fn get_bearings(&self, server: &Server) -> Result<(Option<Uid>, Resource)> {
        let mut identity = None;
        if let Place::Member(cluster) = &self.scope.place {
            let uid = identity.insert(server.read_identity().await?);
            self.send(Observation::Identity(cluster.clone(), uid.clone())).await;
        }
        if Kind::of(&self.scope.id.kind).is_custom() {
            server.forget(&self.scope.id.kind);
        }
        let sample = self.ids.iter().find(|id| !id.is_every()).unwrap_or(&self.scope.id).clone();
        Ok((identity, server.stored_resource(&Address { id: sample, ..self.scope.clone() }).await?))
    }

    /// Lists once, and then watches until something fails or a new list is needed.
    async fn follow(&mut self, reported: &mut Option<Error>, patience: &mut u32) -> Result<()> {
        while let Ok(ids) = self.changes.try_recv() {
            (self.ids, *reported) = (ids, None);
        }
        let mut server = self.api.server(&self.scope.place).await?;
        let (identity, resource) = self.get_bearings(&server).await?;
        self.scope.api_version = resource.api_version.as_str().into();
        let keep = |object, at| self.sighting(object, at, true);
        let listing = server.list(&self.scope, ListOptions::default(), |id| wants(&self.ids, id), keep).await?;
        let mut revision = listing.revision;
        self.listed(self.ids.iter().cloned().collect(), listing).await;
        (*reported, *patience) = (None, PATIENCE);
        let mut interrupted = false;
        loop {
            let (opened, current) = (Instant::now(), self.api.server(&self.scope.place).await?);
            // Another address may be another cluster, whose revisions have nothing to do with these.
            if std::mem::replace(&mut server, current).url != server.url {
                return Err(Error::new(Cause::Unreachable, "its address has changed"));
            }
            // A watch that is cut short may resume on another cluster, or after the kind's CRD has changed.
            if interrupted {
                let (identity_now, resource_now) = self.get_bearings(&server).await?;
                if identity_now != identity || resource_now.api_version != resource.api_version {
                    return Ok(());
                }
            }
            let mut retired = server.retired.subscribe();
            // Karmada's proxy may send no headers until the first event, so opening must not block new reads.
            let namespace = self.scope.id.namespace.clone();
            let lines = futures::stream::once(server.watch(&resource, &namespace, revision));
            let mut lines = pin!(futures::TryStreamExt::try_flatten(lines));
            loop {
                tokio::select! {
                    line = lines.next() => {
                        let Some(line) = line else { break };
                        let (object, present) = match Server::event(&line?, &resource, |id| wants(&self.ids, id))? {
                            Watched::Bookmark(reached) => {
                                revision = revision.max(reached);
                                continue;
                            }
                            Watched::Changed(object) => (object, true),
                            Watched::Deleted(object) => (object, false),
                        };
                        revision = revision.max(object.revision());
                        if let Some(sighting) = self.sighting(object, 0, present) {
                            self.send(Observation::Seen(sighting)).await;
                        }
                    }
                    () = async { drop(retired.wait_for(|retired| *retired).await) } => break,
                    Some(ids) = self.changes.recv() => if !self.extend(&server, ids).await? {
                        return Ok(());
                    },
                }
            }
            interrupted = opened.elapsed() < WATCH || !server.is_current();
            match opened.elapsed() < LAST_RETRY {
                true => sleep(FIRST_RETRY).await,
                false => self.retry = FIRST_RETRY,
            }
        }
    }

    /// Reads the objects that are new in `ids`. Returns false if a list would be the better way.
    async fn extend(&mut self, server: &Server, ids: Ids) -> Result<bool> {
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
