//! Connects the controller to Git, to watches and to the clock. `diff`, `sync` and `run` all turn this loop.

pub mod install;
pub mod lease;
mod repair;
mod review;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use tokio::{
    sync::{Notify, oneshot},
    task::JoinSet,
    time::sleep_until,
};

use self::repair::Repairs;
pub use self::repair::StateHealth;
use crate::{
    api::{Address, Api, Feeds, Kube, Observation},
    controller::{Controller, Job, Pass, Ticket},
    executor::{self, Done, Lock, Transition},
    head::{Head, Memory, Question, Source},
    kinds::Kind,
    object::{ObjectId, PlanName},
    plan::Scopes,
    planner::Report,
    state::{PUSH, history::ARCHIVE, migration},
    threads::STACK_BYTES,
    work,
    world::{Place, Settings, Sighting, World},
};

/// Pushes that come closer together than this share a fetch.
const BETWEEN_PUSHES: Duration = Duration::from_millis(500);
const TIDY_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Write nothing.
    Review,
    /// Reconcile one commit. A failure to read Git or the ledger is an error.
    Once,
    /// Poll Git at this interval, and outlast any failure.
    Forever(Duration),
}

pub struct Engine {
    controller: Controller,
    api: Arc<Kube>,
    mode: Mode,
    feeds: Feeds,
    /// The hub has been read whole at least once, so a failure to read it is likely to pass.
    has_planned: bool,
    jobs: JoinSet<(Ticket, Done)>,
    git: Git,
    repairs: Repairs,
    started: Instant,
    wake_at: Option<Instant>,
    /// The next pass waits until then, so that planning never takes more than a third of the time. While much is in
    /// flight it waits longer: the servers are kept busy, and each plan's events come in one pass.
    rest_until: Instant,
    tidy_at: Instant,
    /// Changes of phase that have not been taken yet.
    pub transitions: Vec<Transition>,
    /// Makes it fetch at once.
    pub push: Arc<Notify>,
}

struct Git {
    source: Source,
    memory: Arc<Mutex<Memory>>,
    scopes: Scopes,
    /// The hub had no history when this process started.
    no_archive: bool,
    reading: Option<oneshot::Receiver<Result<Option<Head>>>>,
    due: Option<Instant>,
    /// Read the head again even if it has not moved.
    again: bool,
    tried: bool,
    /// A head has come in that a review has not looked at.
    fresh: bool,
    /// When a push last caused a fetch.
    pushed: Option<Instant>,
    health: GitHealth,
}

#[derive(Clone, Debug, Default)]
pub struct GitHealth {
    pub error: Option<String>,
    pub failures: u64,
    pub last_good: Option<Timestamp>,
}

impl Git {
    fn hurry(&mut self) {
        let now = Instant::now();
        if self.pushed.is_none_or(|pushed| pushed <= now) {
            self.pushed = Some(self.pushed.map_or(now, |pushed| now.max(pushed + BETWEEN_PUSHES)));
            self.due = self.due.into_iter().chain(self.pushed).min();
        }
    }
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}

impl Engine {
    pub async fn new(api: Arc<Kube>, settings: Settings, source: Source, mode: Mode) -> Result<Self> {
        let (namespace, now) = (settings.installation.clone(), Instant::now());
        let git = Git {
            source,
            memory: Arc::default(),
            scopes: Scopes::new(),
            no_archive: false,
            reading: None,
            due: Some(now),
            again: false,
            tried: false,
            fresh: false,
            pushed: None,
            health: GitHealth::default(),
        };
        let mut engine = Self {
            controller: Controller::new(World::new(settings)),
            feeds: Feeds::new(api.clone(), &namespace),
            api,
            mode,
            has_planned: false,
            jobs: JoinSet::new(),
            git,
            repairs: Repairs::default(),
            started: now,
            wake_at: Some(now),
            rest_until: now,
            tidy_at: now + TIDY_INTERVAL,
            transitions: Vec::new(),
            push: Arc::default(),
        };
        // The Works take longest to read, so their list starts first.
        let index = engine.controller.index().0;
        (index.reviewing, index.rewatch) = (mode == Mode::Review, true);
        engine.focus();
        let archive = engine.api.get(&Address::hub("v1", "ConfigMap", &namespace, ARCHIVE)).await;
        engine.git.no_archive = archive.context("reading the hub")?.is_none();
        if mode == Mode::Review {
            engine.controller.set_ledger(executor::store::load(&*engine.api, &namespace).await?.0);
        }
        Ok(engine)
    }

    pub fn world(&self) -> &World {
        &self.controller.world
    }

    pub fn plans(&self) -> &BTreeMap<PlanName, Report> {
        &self.controller.plans
    }

    /// Waits until something happens, and then plans and starts what can go.
    pub async fn turn(&mut self) -> Result<Pass> {
        self.absorb().await?;
        let began = Instant::now();
        let mut pass = self.controller.pass(self.started.elapsed(), self.git.tried);
        let backlog = Duration::from_micros(600) * (self.jobs.len() + pass.jobs.len()).min(128) as u32;
        self.rest_until = Instant::now() + (began.elapsed() * 2).max(backlog) + Duration::from_millis(1);
        self.wake_at = pass.wake_at.map(|at| self.started + at);
        self.has_planned |= self.world().knows_the_hub();
        self.heed(pass.stale_head);
        self.repairs.note_written_back(self.controller.repairs.drain(..));
        pass.settled &= self.git.reading.is_none() && !self.git.again;
        for Job { task, ticket } in pass.jobs.drain(..) {
            let (api, settings) = (self.api.clone(), self.controller.world.settings.clone());
            self.jobs.spawn(async move { (ticket, executor::run(task, &*api, &settings, Timestamp::now()).await) });
        }
        Ok(pass)
    }

    pub fn state_health(&self) -> StateHealth {
        self.repairs.health(&self.world().ledger)
    }

    pub fn git_health(&self) -> &GitHealth {
        &self.git.health
    }

    /// Lets the writes that are in flight end, and starts no more. When this returns, none is running.
    pub async fn drain(&mut self, patience: Duration) {
        let finish = async {
            while let Some(job) = self.jobs.join_next().await {
                self.transitions.extend(job.into_iter().flat_map(|(_, done)| done.transitions));
            }
        };
        tokio::time::timeout(patience, finish).await.ok();
        self.jobs.shutdown().await;
    }

    fn heed(&mut self, stale_head: bool) {
        self.focus();
        // While Git is failing, the next poll is soon enough.
        if stale_head && self.git.reading.is_none() {
            self.git.again = true;
            self.git.due = self.git.due.filter(|_| self.git.health.error.is_some()).or(Some(Instant::now()));
        }
    }

    async fn absorb(&mut self) -> Result<()> {
        let can_ask = self.git.reading.is_none() && self.controller.knows_the_ledger();
        let reading = async {
            match &mut self.git.reading {
                Some(reading) => reading.await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            observation = self.feeds.next() => self.observe(observation?)?,
            Some(job) = self.jobs.join_next() => self.finish(job.context("a step died")?)?,
            answer = reading => self.take_head(answer.context("the Git reader died")?)?,
            Some(kind) = self.repairs.installed() => self.repairs.note_installed(&kind?),
            () = until(self.git.due.filter(|_| can_ask)) => self.ask_git()?,
            () = self.push.notified() => self.git.hurry(),
            () = until(self.wake_at) => {}
        }
        sleep_until(self.rest_until.into()).await;
        while let Some(job) = self.jobs.try_join_next() {
            self.finish(job.context("a step died")?)?;
        }
        for _ in 0..10_000 {
            let Some(observation) = self.feeds.ready() else { break };
            self.observe(observation)?;
        }
        self.controller.world.now = Timestamp::now();
        if Instant::now() > self.tidy_at {
            self.tidy_at = Instant::now() + TIDY_INTERVAL;
            self.tidy();
        }
        Ok(())
    }

    fn observe(&mut self, observation: Observation) -> Result<()> {
        match observation {
            Observation::Seen(Sighting::Push) => self.git.hurry(),
            Observation::Listed { place: Place::Hub, ids, .. } | Observation::Lost { place: Place::Hub, ids, .. }
                if ids.iter().any(|id| &*id.name == PUSH) => {}
            Observation::Identity(cluster, identity) => {
                if self.controller.identify(&cluster, identity) {
                    tracing::warn!("{cluster} now leads to another cluster");
                    self.feeds.restart(&Place::Member(cluster));
                }
            }
            // On a hub that has never been written to, a review finds nothing, and that is right.
            Observation::HubLacks(_) if self.mode == Mode::Review => {}
            Observation::HubLacks(kind) => {
                self.repairs.install(kind, &self.api, &self.controller.world.settings.installation)
            }
            Observation::Seen(sighting) => {
                if matches!(&sighting, Sighting::Member(key, ..) if &*key.id.kind.kind == "CustomResourceDefinition") {
                    self.feeds.poke();
                }
                self.controller.see(sighting);
            }
            Observation::Listed { place, ids, revision, found } => {
                self.controller.listed(&place, &ids, revision, found)
            }
            Observation::Lost { place: Place::Hub, outage, .. }
                if self.mode == Mode::Review || (self.mode == Mode::Once && !self.has_planned) =>
            {
                return Err(anyhow!("reading the hub: {}", outage.message));
            }
            Observation::Lost { place, ids, outage } => {
                if place == Place::Hub && !ids.iter().any(ObjectId::is_secret) {
                    tracing::warn!("the hub cannot be read: {}", outage.message);
                }
                self.controller.lose(&place, &ids, &outage);
            }
            Observation::Scope { kind, namespaced } => {
                if let std::collections::btree_map::Entry::Vacant(unknown) = self.git.scopes.entry(kind) {
                    unknown.insert(namespaced);
                    (self.git.again, self.git.due) = (true, Some(Instant::now()));
                }
            }
            Observation::HubServes { api_version, kind, served } => {
                self.controller.world.hub_serves.insert((api_version, kind), served);
                self.controller.replan_everything();
            }
        }
        Ok(())
    }

    fn is_daemon(&self) -> bool {
        matches!(self.mode, Mode::Forever(_))
    }

    fn finish(&mut self, (ticket, mut done): (Ticket, Done)) -> Result<()> {
        self.transitions.append(&mut done.transitions);
        for (lock, error) in self.controller.finish(ticket, done, self.started.elapsed()) {
            let subject = match &lock {
                Lock::Key(key) => key.to_string(),
                Lock::Ledger => "the state on the hub".into(),
                Lock::Migration(plan) => format!("the Migration {plan}"),
                Lock::Archive => "the history on the hub".into(),
                // Each object that waits for it has the same failure.
                Lock::Survey(_) => continue,
            };
            if self.mode == Mode::Once && error.is_refusal() && !matches!(lock, Lock::Key(_)) {
                return Err(anyhow!("{subject}: {error}"));
            }
            tracing::warn!("{subject}: {error}");
        }
        Ok(())
    }

    fn ask_git(&mut self) -> Result<()> {
        let world = &self.controller.world;
        // An entry exists only for an object that a cluster has answered for, so its scope is right.
        let custom = world
            .ledger
            .object_records()
            .take_while(|_| world.head.is_none())
            .map(|(key, _)| &key.id)
            .filter(|id| Kind::of(&id.kind).is_custom());
        for id in custom {
            self.git.scopes.entry(id.kind.clone()).or_insert(!id.namespace.is_empty());
        }
        let records = world.ledger.plan_records();
        let known = world.head.as_ref().filter(|_| !self.git.again).map(|head| head.commit.id.clone());
        let had_removed_plans =
            world.head.as_ref().map_or(records.is_empty(), |head| !head.removed_plans.is_empty() && self.git.again);
        let question = Question {
            blank: self.git.no_archive && had_removed_plans,
            records,
            scopes: self.git.scopes.clone(),
            known,
        };
        let (source, memory, (answer, reading)) =
            (self.git.source.clone(), self.git.memory.clone(), oneshot::channel());
        let read = move || source.read(&question, &mut memory.lock().unwrap_or_else(PoisonError::into_inner));
        // A thread of its own, not tokio's pool: a silent Git server must not keep the process from ending.
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || drop(answer.send(read())))?;
        (self.git.reading, self.git.due, self.git.again) = (Some(reading), None, false);
        Ok(())
    }

    fn take_head(&mut self, answer: Result<Option<Head>>) -> Result<()> {
        (self.git.reading, self.git.tried) = (None, true);
        if let Mode::Forever(interval) = self.mode {
            self.git.due = self.git.due.or(Instant::now().checked_add(interval));
        }
        let head = match answer {
            Err(error) if !self.is_daemon() => return Err(error),
            Err(error) => {
                let message = format!("{error:#}");
                self.git.health.failures += 1;
                if self.git.health.error.replace(message.clone()) != Some(message) {
                    tracing::warn!("{error:#}; the plans stay as they are");
                }
                return Ok(());
            }
            Ok(head) => head,
        };
        self.git.health.last_good = Some(Timestamp::now());
        if self.git.health.error.take().is_some() {
            tracing::info!("Git can be read again");
        }
        if let Some(head) = head {
            if self.is_daemon() && self.world().head.as_ref().is_none_or(|old| old.commit != head.commit) {
                tracing::info!("the head is {} {}", head.commit.short(), head.commit.subject);
                head.catalog
                    .nameless_problems()
                    .chain(head.catalog.warnings())
                    .for_each(|problem| tracing::warn!("{problem}"));
            }
            self.controller.set_head(head);
            self.git.fresh = true;
        }
        Ok(())
    }

    /// Points the watches at what the planner needs now.
    fn focus(&mut self) {
        let (daemon, (index, world)) = (self.is_daemon(), self.controller.index());
        if !std::mem::take(&mut index.rewatch) {
            return;
        }
        let namespace = &world.settings.installation;
        let hub = [
            Address::hub(work::API_VERSION, work::KIND, "", ""),
            Address::hub(migration::API_VERSION, migration::KIND, namespace, ""),
        ];
        let for_a_daemon =
            [Address::hub("v1", "ConfigMap", namespace, PUSH), Address::hub("v1", "Secret", namespace, "")];
        let hub = hub.into_iter().chain(for_a_daemon.into_iter().filter(|_| daemon));
        self.feeds.follow(index.watched.objects.iter().map(|(key, version)| Address::member(key, version)).chain(hub));
        for (api_version, kind) in &index.watched.hub_kinds {
            self.feeds.probe(Address::hub(api_version, kind, "", ""));
        }
    }

    /// Stops watching what is no longer needed, and forgets it, since it would go stale.
    fn tidy(&mut self) {
        let (index, world) = self.controller.index();
        world.works.by_id.forget_absences();
        world.migrations.forget_absences();
        world.surveys.retain(|key, _| world.members.seen(key).live().is_some_and(|live| !live.pods.is_stopped()));
        index.prune(world);
        let has = |key: &_| index.watched.objects.contains_key(key);
        world.members.retain(|key, seen| {
            let every = |namespace: &str| ObjectId::every(key.id.kind.clone(), namespace).on(&key.cluster);
            has(key) || (seen.live().is_some() && (has(&every(&key.id.namespace)) || has(&every(""))))
        });
        // A net under the bookkeeping of what each event touches.
        self.controller.replan_everything();
    }
}
