//! Connects the controller to Git, to watches and to the clock. `diff`, `sync` and `run` all turn this loop.

mod git_reader;
pub mod install;
pub mod lease;
mod repair;
mod review;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use jiff::Timestamp;
use tokio::{sync::Notify, task::JoinSet, time::sleep_until};

pub use self::{git_reader::GitHealth, repair::StateHealth};
use self::{git_reader::GitReader, repair::Repairs};
use crate::{
    api::{Address, Api, Feeds, Kube, Observation},
    controller::{Controller, Job, PassResult, Ticket},
    executor::{self, Done, Lock, Transition},
    head::{Head, Source},
    object::{ObjectId, PlanName},
    planner::Report,
    state::{PUSH, finding, history::ARCHIVE, migration},
    work,
    world::{Place, Settings, Sighting, World},
};

const TIDY_INTERVAL: Duration = Duration::from_secs(60);
const SHORTEST_REST: Duration = Duration::from_millis(1);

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
    git: GitReader,
    repairs: Repairs,
    started: Instant,
    wake_at: Option<Instant>,
    /// The next pass does not start before this. See [`rest_after_a_pass`].
    rest_until: Instant,
    tidy_at: Instant,
    /// Changes of phase, for the caller to take and announce.
    pub transitions: Vec<Transition>,
    /// Notifying this makes the engine fetch at once.
    pub push: Arc<Notify>,
}

/// Twice as long as the pass took, so that planning leaves most of the time to the servers, but not so long that they
/// run out of work. While many tasks are in flight it is longer: the servers are busy anyway, and more of each plan's
/// events then come in one pass.
fn rest_after_a_pass(pass_took: Duration, tasks_in_flight: usize) -> Duration {
    let for_the_backlog = Duration::from_micros(600) * tasks_in_flight.min(128) as u32;
    (pass_took * 2).min(Duration::from_millis(50)).max(for_the_backlog) + SHORTEST_REST
}

/// Never completes if there is no deadline.
async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}

/// Only looks: the notice is still there afterwards.
fn is_notified(notify: &Notify) -> bool {
    notify.notified().now_or_never().inspect(|()| notify.notify_one()).is_some()
}

impl Engine {
    pub async fn new(api: Arc<Kube>, settings: Settings, source: Source, mode: Mode) -> Result<Self> {
        let namespace = settings.installation.clone();
        let git = GitReader::new(source);
        let now = Instant::now();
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
        let (index, _) = engine.controller.index();
        index.reviewing = mode == Mode::Review;
        index.rewatch = true;
        engine.feeds.is_for_a_review = mode == Mode::Review;
        engine.update_watches();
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

    /// Ends the watches, and frees all that only served the next pass.
    pub fn into_results(self) -> (World, BTreeMap<PlanName, Report>) {
        (self.controller.world, self.controller.plans)
    }

    /// Waits until something happens, and then plans and starts what can go.
    pub async fn turn(&mut self) -> Result<PassResult> {
        self.take_in_events().await?;
        let began = Instant::now();
        // A push may bring a revert, which must not wait for this pass or for the tasks that it would start.
        let is_interrupted = || self.git.would_fetch_at_once() && is_notified(&self.push);
        let mut pass = self.controller.pass(self.started.elapsed(), self.git.was_tried, &is_interrupted);
        self.rest_until = Instant::now() + rest_after_a_pass(began.elapsed(), self.jobs.len() + pass.jobs.len());
        self.wake_at = pass.wake_at.map(|at| self.started + at);
        self.has_planned |= self.world().knows_the_hub();
        self.update_watches();
        if pass.stale_head {
            self.git.note_stale_head();
        }
        self.repairs.note_written_back(self.controller.repairs.drain(..));
        pass.settled &= self.git.is_idle();
        for Job { task, ticket } in pass.jobs.drain(..) {
            let api = self.api.clone();
            let settings = self.controller.world.settings.clone();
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
        self.controller.break_off_copies();
        let finish = async {
            while let Some(job) = self.jobs.join_next().await {
                self.transitions.extend(job.into_iter().flat_map(|(_, done)| done.transitions));
            }
        };
        tokio::time::timeout(patience, finish).await.ok();
        self.jobs.shutdown().await;
    }

    /// Waits for one event, rests, and then takes in all that has come meanwhile, so that one pass covers a burst.
    async fn take_in_events(&mut self) -> Result<()> {
        // What to look for in Git depends on the plan records.
        let read_git_at = if self.controller.knows_the_ledger() { self.git.next_start() } else { None };
        tokio::select! {
            // Watches and tasks are taken in below anyway, so their flood must not keep a commit waiting here.
            biased;
            answer = self.git.answer() => self.take_head(answer?)?,
            () = until(read_git_at) => self.read_git()?,
            () = self.push.notified() => self.take_a_push()?,
            Some(kind) = self.repairs.installed() => self.repairs.note_installed(&kind?),
            observation = self.feeds.next() => self.observe(observation?)?,
            Some(job) = self.jobs.join_next() => self.finish(job.context("a step died")?)?,
            () = until(self.wake_at) => {}
        }
        self.rest().await?;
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

    /// A push or a commit ends the rest. Otherwise it would wait, and the next pass would fill the lanes ahead of it.
    async fn rest(&mut self) -> Result<()> {
        // Someone waits for the few plans that have the right of way, and a pass over those is short.
        let rest_until =
            if self.controller.is_standing_still() { Instant::now() + SHORTEST_REST } else { self.rest_until };
        tokio::select! {
            biased;
            answer = self.git.answer() => self.take_head(answer?),
            () = self.push.notified() => self.take_a_push(),
            () = sleep_until(rest_until.into()) => Ok(()),
        }
    }

    fn take_a_push(&mut self) -> Result<()> {
        self.git.note_push();
        let is_due = self.git.next_start().is_some_and(|start| start <= Instant::now());
        if is_due && self.controller.knows_the_ledger() { self.read_git() } else { Ok(()) }
    }

    fn read_git(&mut self) -> Result<()> {
        if self.git.is_for_a_push() {
            self.controller.expect_a_commit(self.started.elapsed());
        }
        self.git.start(&self.controller.world)
    }

    fn observe(&mut self, observation: Observation) -> Result<()> {
        match observation {
            Observation::Seen(Sighting::Push) => self.git.note_push(),
            // Only a change to the push ConfigMap means anything. Whether it exists or can be read does not.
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
            Observation::Scale(cluster, kind, scale) => self.controller.set_scale(cluster, kind, scale),
            Observation::Scope { kind, namespaced } => self.git.note_scope(kind, namespaced),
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
                Lock::Custody(key) | Lock::Copy(key) => key.id.to_string(),
                Lock::Ledger => "the state on the hub".into(),
                Lock::Migration(plan) => format!("the Migration {plan}"),
                Lock::Check(check) => format!("the check {} of {}", check.name, check.plan),
                Lock::Archive => "the history on the hub".into(),
                Lock::Preflight(cluster) => format!("the checks on {cluster}"),
                // Each object that waits for it has the same failure.
                Lock::Survey(_) => continue,
            };
            if self.mode == Mode::Once && error.is_refusal() && !matches!(lock, Lock::Key(_)) {
                return Err(anyhow!("{subject}: {error}"));
            }
            tracing::warn!("{subject}: {error}");
        }
        for (plan, findings) in self.controller.new_findings.drain(..) {
            finding::alike(&findings).iter().for_each(|alike| tracing::warn!("{plan}: {alike}"));
        }
        Ok(())
    }

    fn take_head(&mut self, answer: Result<Option<Head>>) -> Result<()> {
        self.controller.stop_expecting_a_commit();
        if let Mode::Forever(interval) = self.mode {
            self.git.poll_in(interval);
        }
        let head = match answer {
            Ok(head) => head,
            Err(error) if self.is_daemon() => {
                self.git.health.note_failure(&error);
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        self.git.health.note_success();
        let Some(head) = head else { return Ok(()) };
        if self.is_daemon() && self.world().head.as_ref().is_none_or(|old| old.commit != head.commit) {
            tracing::info!("the head is {} {}", head.commit.short(), head.commit.subject);
            for problem in head.catalog.nameless_problems().chain(head.catalog.warnings()) {
                tracing::warn!("{problem}");
            }
        }
        self.controller.set_head(head, self.started.elapsed());
        self.git.has_new_head = true;
        Ok(())
    }

    /// Points the watches at what the planner needs now.
    fn update_watches(&mut self) {
        let is_daemon = self.is_daemon();
        let (index, world) = self.controller.index();
        if !std::mem::take(&mut index.rewatch) {
            return;
        }
        let namespace = &world.settings.installation;
        let mut hub = vec![
            Address::hub(work::API_VERSION, work::KIND, "", ""),
            Address::hub(migration::API_VERSION, migration::KIND, namespace, ""),
        ];
        if is_daemon {
            hub.push(Address::hub("v1", "ConfigMap", namespace, PUSH));
            hub.push(Address::hub("v1", "Secret", namespace, ""));
        }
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
        let is_watched = |key: &_| index.watched.objects.contains_key(key);
        world.hook_logs.retain(|job, _| is_watched(job));
        world.members.retain(|key, seen| {
            let every = |namespace: &str| ObjectId::every(key.id.kind.clone(), namespace).on(&key.cluster);
            is_watched(key)
                || (seen.live().is_some() && (is_watched(&every(&key.id.namespace)) || is_watched(&every(""))))
        });
        self.controller.look_at_every_plan_again();
    }
}
