//! Keeps one list-and-watch running for each kind and namespace of interest.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::{
    sync::{Notify, mpsc},
    task::{AbortHandle, JoinSet},
    time::sleep,
};

use super::{
    address::Address,
    client::Kube,
    feed::{FIRST_RETRY, Feed, Ids, LAST_RETRY, Observation},
};
use crate::{
    object::{GroupKind, ObjectId},
    work,
    world::Place,
};

/// With more namespaces than this, one watch on the whole cluster is cheaper than one on each.
const NAMESPACES_PER_KIND: usize = 8;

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
    /// Nothing will be written, so the Works may come from the hub's cache. Their watch then brings what that lacked.
    pub is_for_a_review: bool,
}

impl Feeds {
    pub fn new(api: Arc<Kube>, installation: &str) -> Self {
        let (sender, receiver) = mpsc::channel(4096);
        Self {
            api,
            installation: installation.into(),
            running: BTreeMap::new(),
            probed: BTreeSet::new(),
            current: BTreeSet::new(),
            started: 0,
            tasks: JoinSet::new(),
            sender,
            receiver,
            poke: Arc::default(),
            is_for_a_review: false,
        }
    }

    /// Watches exactly `wanted` from now on.
    pub fn follow(&mut self, wanted: impl IntoIterator<Item = Address>) {
        let scopes = group_into_scopes(wanted);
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
            may_be_cached: self.is_for_a_review && scope.place == Place::Hub && &*scope.id.kind.kind == work::KIND,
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
        let api = self.api.clone();
        let out = self.sender.clone();
        let number = self.started;
        self.tasks.spawn(async move {
            let mut told = None;
            while told != Some(true) {
                let served = api.serves(&at).await.ok().filter(|served| told != Some(*served));
                if let Some(served) = served {
                    let api_version = at.api_version.clone();
                    let kind = at.id.kind.kind.clone();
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

    /// An observation that is waiting already, if there is one.
    pub fn ready(&mut self) -> Option<Observation> {
        std::iter::from_fn(|| self.receiver.try_recv().ok())
            .find(|(number, _)| self.current.contains(number))
            .map(|(_, seen)| seen)
    }
}

/// What each feed is to list, and the objects that are wanted from it. A kind gets one feed for each namespace, or one
/// for the whole cluster if that is cheaper.
fn group_into_scopes(wanted: impl IntoIterator<Item = Address>) -> BTreeMap<Address, BTreeSet<ObjectId>> {
    let mut kinds: BTreeMap<(Place, GroupKind), Vec<Address>> = BTreeMap::new();
    for at in wanted {
        kinds.entry((at.place.clone(), at.id.kind.clone())).or_default().push(at);
    }
    let mut scopes: BTreeMap<Address, BTreeSet<ObjectId>> = BTreeMap::new();
    for ((place, kind), addresses) in kinds {
        let namespaces: BTreeSet<&str> = addresses.iter().map(|at| &*at.id.namespace).collect();
        let whole_cluster = namespaces.len() > NAMESPACES_PER_KIND || namespaces.contains("");
        // The API version is that of a named object, if there is one.
        let Some(model) = addresses.iter().min_by_key(|at| at.id.is_every()) else { continue };
        for at in &addresses {
            let id = ObjectId::every(kind.clone(), if whole_cluster { "" } else { &at.id.namespace });
            let scope = Address { place: place.clone(), api_version: model.api_version.clone(), id };
            scopes.entry(scope).or_default().insert(at.id.clone());
        }
    }
    scopes
}
