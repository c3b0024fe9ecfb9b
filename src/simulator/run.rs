//! Plays one history.

mod events;
mod review;
mod ties;
mod watches;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::Value;

use super::{
    fake::{Change, Fake},
    history::{Event, Git, History, PLANS, Tree},
    karmada::Karmada,
    members,
    objects::{CLUSTERS, NAMESPACE, STATE, WIDGET, api_version_and_kind, place},
    oracle::{self, IDEMPOTENT, Oracle, REVERTED, SETTLES, SOFT, Verdict, Writer, legible, require},
};
use crate::{
    controller::{Controller, Job, Ticket},
    executor::{self, Done, Task, VolumeWork},
    git::Commit,
    head::{Head, Trace},
    kinds::neighbour::VOLUME_CLAIM,
    object::{Digest, Key, ObjectId, PlanName},
    plan::{self, Invalid},
    planner::{Activity, CopyPurpose, Report, VolumeTask},
    state::{
        migration::Phase,
        passage_status::{CheckProgress, CheckState},
    },
    world::{CopyResult, Place, Reading, Settings, World},
};

/// One hold may hide the next, so the last rollback is approved up to this many times.
const ROUNDS_OF_APPROVAL: usize = 20;

/// Faults that are put into Homeward's side on purpose, to show that the oracle notices.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sabotage {
    None,
    /// The gate is told that every Deployment is healthy, and nothing is read afresh.
    Gate,
    /// Writes to the ledger are reported as done, and not made.
    Baselines,
    /// The last copy of a volume is reported as done, and not made.
    LastCopy,
    /// Every check is reported as passed, and not made.
    Checks,
}

/// What a watch has yet to deliver.
enum WatchEvent {
    Change(Change),
    Lost,
    /// The watch lists again, when this is delivered.
    List,
}

struct Running<'a> {
    future: Pin<Box<dyn Future<Output = Done> + 'a>>,
    ticket: Ticket,
    suspended: BTreeSet<Key>,
}

/// One life of the Homeward process. A crash drops it, with whatever was in flight.
struct Process<'a> {
    controller: Controller,
    jobs: Vec<Running<'a>>,
    watches: BTreeMap<Place, VecDeque<WatchEvent>>,
    watched_jobs: BTreeSet<Key>,
    /// How many commits there were when Git was last read.
    read: Option<usize>,
    /// A plan whose files are the same is the same object, as it is from the real reader.
    rendered: HashMap<(&'static str, super::history::Plan), Arc<plan::Plan>>,
    /// Something has happened since the last pass.
    dirty: bool,
    is_settled: bool,
    wake_at: Option<Duration>,
}

struct Simulation<'a> {
    history: &'a History,
    fake: &'a Fake,
    settings: &'a Settings,
    process: Process<'a>,
    karmada: Option<Karmada>,
    git: Git,
    /// The clusters on which no pod is ready.
    sick: BTreeSet<&'static str>,
    /// The objects of each cluster whose name leads to another one now.
    first_clusters: BTreeMap<&'static str, BTreeMap<ObjectId, Value>>,
    oracle: Oracle,
    sabotage: Sabotage,
    random: Rng,
    now: Duration,
    /// Writes by Homeward, to any server.
    writes: Vec<Change>,
}

/// The wall clock, so long after the start.
fn time_at(now: Duration) -> Timestamp {
    Timestamp::UNIX_EPOCH + Duration::from_secs(1_800_000_000) + now
}

impl Process<'_> {
    fn start(settings: &Settings) -> Self {
        let watches =
            CLUSTERS.into_iter().chain(["hub"]).map(|name| (place(name), [WatchEvent::List].into())).collect();
        let mut world = World::new(settings.clone());
        let (api_version, kind) = api_version_and_kind(WIDGET);
        world.hub_serves.insert((api_version.into(), kind.into()), true);
        let controller = Controller::new(world);
        Self {
            controller,
            jobs: Vec::new(),
            watches,
            watched_jobs: BTreeSet::new(),
            read: None,
            rendered: HashMap::new(),
            dirty: true,
            is_settled: false,
            wake_at: None,
        }
    }
}

pub fn run(history: &History, sabotage: Sabotage) -> Verdict {
    run_on(&Fake::default(), history, sabotage)
}

pub fn run_on(fake: &Fake, history: &History, sabotage: Sabotage) -> Verdict {
    let settings =
        Settings { installation: STATE.into(), karmada: history.karmada, max_removals: 2, ..Settings::default() };
    let oracle = {
        let servers = &mut *fake.0.borrow_mut();
        servers.pods = history.pods;
        servers.slow_pods = history.slow_pods;
        servers.volumes = history.volumes;
        for cluster in CLUSTERS {
            let versions = history.start.get(cluster).cloned().unwrap_or_default();
            members::populate(servers, cluster, &versions, &history.owners);
        }
        members::catch_up(servers, &BTreeSet::new());
        servers.changes.clear();
        let mut oracle = Oracle::new(servers);
        for cluster in CLUSTERS.into_iter().filter(|_| history.volumes) {
            let every = ObjectId::every(VOLUME_CLAIM.kind(), NAMESPACE);
            let claims = Vec::from_iter(servers.all(&place(cluster), &every).map(ObjectId::of));
            for claim in claims.into_iter().map(|claim| claim.on(&cluster.into())) {
                let write = servers.disks.write(&claim);
                // What another cluster has is someone else's.
                if cluster == "blue" {
                    oracle.volumes.note_write(&claim, write);
                }
            }
        }
        oracle
    };
    let mut simulation = Simulation {
        history,
        fake,
        settings: &settings,
        process: Process::start(&settings),
        karmada: history.karmada.then(Karmada::default),
        git: Git::default(),
        sick: BTreeSet::new(),
        first_clusters: BTreeMap::new(),
        oracle,
        sabotage,
        random: Rng::with_seed(0),
        now: Duration::ZERO,
        writes: Vec::new(),
    };
    for (event, ticks, seed) in &history.events {
        simulation.seed(*seed);
        simulation.happen(event)?;
        (0..*ticks).try_for_each(|_| simulation.tick().map(drop))?;
    }
    simulation.seed(0);
    simulation.finish()
}

impl Simulation<'_> {
    fn seed(&mut self, seed: u64) {
        self.random = Rng::with_seed(seed);
        self.fake.0.borrow_mut().random = self.random.fork();
    }

    fn restart(&mut self) {
        self.process = Process::start(self.settings);
    }

    /// Hands the servers' changes to the watches, and to the oracle.
    fn broadcast(&mut self, writer: Writer<'_>) -> Verdict {
        let changes = std::mem::take(&mut self.fake.0.borrow_mut().changes);
        let copies = std::mem::take(&mut self.fake.0.borrow_mut().disks.copies);
        let servers = self.fake.0.borrow();
        copies.iter().try_for_each(|copy| self.oracle.volumes.judge_a_copy(&servers, copy))?;
        require(servers.killed.is_none(), SOFT, || format!("{:?}", servers.killed))?;
        for change in changes {
            self.oracle.observe(&servers, &self.git, &change, writer)?;
            if !servers.down.contains(&change.place) {
                self.process.watches.entry(change.place.clone()).or_default().push_back(WatchEvent::Change(change));
            }
        }
        Ok(())
    }

    /// Does one small thing. Returns false if there was nothing at all to do.
    fn tick(&mut self) -> Result<bool, oracle::Failure> {
        self.now += Duration::from_millis(40);
        self.fake.0.borrow_mut().now = time_at(self.now);
        if self.history.volumes && self.random.u8(..8) == 0 {
            for (claim, write) in members::write_to_volumes(&mut self.fake.0.borrow_mut()) {
                self.oracle.volumes.note_write(&claim, write);
            }
        }
        let first = self.random.usize(..12);
        for choice in (first..first + 12).map(|choice| choice % 12) {
            let acted = match choice {
                0..4 => self.advance_job()?,
                4..7 => self.deliver(),
                7 | 8 => self.pass()?,
                9 => self.read_git(false),
                10 => members::tend(&mut self.fake.0.borrow_mut(), &self.sick, self.random.usize(..)),
                _ => {
                    let acted = self
                        .karmada
                        .as_mut()
                        .is_some_and(|karmada| karmada.tick(&mut self.fake.0.borrow_mut(), &mut self.random));
                    self.broadcast(Writer::Karmada)?;
                    acted
                }
            };
            self.broadcast(Writer::Other)?;
            if acted {
                return Ok(true);
            }
        }
        if members::has_ending_pods(&self.fake.0.borrow()) {
            return Ok(true);
        }
        let only_repeats = self.looks_again_and_again() || self.only_repeats_its_checks();
        if (self.process.is_settled && only_repeats) || self.only_preflights_again() {
            return Ok(false);
        }
        Ok(self.process.wake_at.inspect(|at| self.now = self.now.max(*at)).is_some())
    }

    /// No watch shows that a claim has been emptied, so Homeward inspects it every minute, and after each restart.
    fn looks_again_and_again(&self) -> bool {
        let controller = &self.process.controller;
        let mut holds = controller.plans.values().flat_map(|plan| &plan.progress.holds);
        controller.world.copies.answers.values().any(|answer| answer.result == CopyResult::NotEmpty)
            && holds.any(|hold| hold.reason == "VolumeNotEmpty")
    }

    /// Checks go on for as long as a cutover is held.
    fn only_repeats_its_checks(&self) -> bool {
        let servers = self.fake.0.borrow();
        let passes = |check: &CheckProgress| {
            check.state == CheckState::Passing && check.cluster.iter().all(|side| servers.answers_well(side.as_str()))
        };
        let checking = self.process.controller.plans.values().filter(|plan| plan.progress.phase != Phase::Failed);
        let mut checks = checking
            .flat_map(|plan| &plan.progress.checks)
            .filter(|check| check.state != CheckState::Pending)
            .peekable();
        checks.peek().is_some() && checks.all(passes)
    }

    /// So do preflights.
    fn only_preflights_again(&self) -> bool {
        let reports = || self.process.controller.plans.values();
        // One that is overdue is in a report that is out of date, as it is while the hub is down.
        let comes_next = |preflight| {
            time_at(self.now) < preflight && self.process.wake_at.is_some_and(|at| preflight <= time_at(at))
        };
        reports().filter_map(|report| report.preflight_at).any(comes_next)
            && reports().all(|report| report.wake_at.is_none())
    }

    fn advance_job(&mut self) -> Result<bool, oracle::Failure> {
        if self.process.jobs.is_empty() {
            return Ok(false);
        }
        let mut job = self.process.jobs.swap_remove(self.random.usize(..self.process.jobs.len()));
        self.fake.0.borrow_mut().permit = true;
        let poll = job.future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        self.writes.extend(self.fake.0.borrow().changes.iter().cloned());
        self.broadcast(Writer::Homeward(&job.suspended))?;
        match poll {
            Poll::Pending => self.process.jobs.push(job),
            Poll::Ready(done) => {
                self.process.controller.finish(job.ticket, done, self.now);
                self.process.dirty = true;
            }
        }
        Ok(true)
    }

    fn read_git(&mut self, again: bool) -> bool {
        let commits = self.git.0.len();
        if (self.process.read == Some(commits) && !again) || !self.process.controller.knows_the_ledger() {
            return false;
        }
        let mut head = Head { commit: Commit { id: commits.to_string(), ..Commit::default() }, ..Head::default() };
        for (name, model) in self.git.head() {
            let version = model.render(name);
            let objects = version.claims.keys().map(|key| key.id.clone()).collect();
            let version = if model.invalid {
                Err(Invalid { objects, problems: vec![plan::Problem::in_file(name, "invalid")], ..Invalid::default() })
            } else {
                Ok(version)
            };
            let key = (name, model.clone());
            let dependencies =
                Vec::from_iter(model.dependency(name).map(|other| (other.into(), plan::Problem::in_file(name, ""))));
            let plan = || plan::Plan { dependencies, ..plan::Plan::of(name, version) }.into();
            head.catalog.plans.insert(name.into(), self.process.rendered.entry(key).or_insert_with(plan).clone());
        }
        for (name, record) in self.process.controller.world.ledger.plan_records() {
            head.traces.insert(name, Trace { since: record.commit.clone(), continuous: true, ..Trace::default() });
        }
        self.process.controller.set_head(head, self.now);
        self.process.read = Some(commits);
        self.process.dirty = true;
        true
    }

    fn tree_that_was_read(&self) -> Option<&Tree> {
        self.git.0.get(self.process.read?.checked_sub(1)?)
    }

    /// What the process has been told is suspended: by the head that it has read, or by a Migration that it has seen.
    fn suspended(&self) -> BTreeSet<Key> {
        let world = &self.process.controller.world;
        let tree = self.tree_that_was_read();
        let mut keys = BTreeSet::new();
        for (name, record) in world.ledger.plan_records() {
            let in_git = tree
                .and_then(|tree| tree.get(name.as_str()))
                .filter(|plan| !plan.invalid)
                .and_then(|plan| plan.suspended);
            let covered = |key: &&Key| {
                !key.id.is_namespace() && (world.controls(&name).suspended || in_git == Some(key.cluster.as_str()))
            };
            keys.extend(record.version.claims.keys().filter(covered).cloned());
        }
        keys
    }

    fn pass(&mut self) -> Result<bool, oracle::Failure> {
        if !std::mem::take(&mut self.process.dirty) && self.process.wake_at.is_none_or(|at| at > self.now) {
            return Ok(false);
        }
        let time = time_at(self.now);
        self.process.controller.world.now = time;
        let drafts = self.drafts();
        // As if a push had come, which may happen to any pass.
        let is_interrupted = self.random.u8(..16) == 0;
        let pass = self.process.controller.pass(self.now, self.process.read.is_some(), &|| is_interrupted);
        if !pass.changed.is_empty() && self.random.u8(..4) == 0 {
            self.audit(&pass, &drafts)?;
        }
        let suspended = if pass.jobs.is_empty() { BTreeSet::new() } else { self.suspended() };
        for Job { mut task, ticket } in pass.jobs {
            let future: Pin<Box<dyn Future<Output = Done>>> = match (self.sabotage, &mut task) {
                (Sabotage::Baselines, Task::Store { revision, .. }) => {
                    let pages = std::mem::take(&mut revision.pages);
                    let index = Some(revision.index.clone());
                    Box::pin(std::future::ready(Done { pages, index, ..Done::default() }))
                }
                (Sabotage::LastCopy, Task::Volume(VolumeWork { task: VolumeTask::Copy(copy), .. }))
                    if matches!(copy.purpose, CopyPurpose::Last(_)) =>
                {
                    let copy = Some(CopyResult::Done(Some(Digest::default())));
                    Box::pin(std::future::ready(Done { copy, ..Done::default() }))
                }
                (Sabotage::Checks, Task::Check(check)) => {
                    let (of, asked_at) = (check.of, check.asked_at);
                    let reading = Reading { of, asked_at, value: String::new(), number: None, failures: 0 };
                    Box::pin(std::future::ready(Done { reading: Some((check.id.clone(), reading)), ..Done::default() }))
                }
                (sabotage, task_now) => {
                    if let (Sabotage::Gate, Task::Steps(batch)) = (sabotage, task_now) {
                        batch.rechecks.clear();
                    }
                    Box::pin(executor::run(task, self.fake, self.settings, time))
                }
            };
            self.process.jobs.push(Running { future, ticket, suspended: suspended.clone() });
        }
        self.watch_new_jobs();
        self.process.wake_at = pass.wake_at;
        self.process.is_settled = pass.settled;
        if pass.stale_head {
            self.read_git(true);
        }
        Ok(true)
    }

    fn settle(&mut self) -> Verdict {
        self.fake.0.borrow_mut().flaky = false;
        CLUSTERS.into_iter().chain(["hub"]).for_each(|name| self.set_down(place(name), false));
        self.run_until_idle()?;
        // No watch keeps findings fresh. Three more looks outlast any backoff, and any steps that a mended one lets go.
        for _ in 0..3 {
            let reports = self.process.controller.plans.values();
            let Some(last) = reports.filter_map(|report| report.preflight_at).max() else { break };
            self.now += Duration::try_from(last.duration_since(time_at(self.now))).unwrap_or_default();
            self.run_until_idle()?;
        }
        self.oracle.note_rest(&self.fake.0.borrow());
        Ok(())
    }

    fn run_until_idle(&mut self) -> Verdict {
        for _ in 0..10_000 {
            if !self.tick()? {
                let is_loading = self.process.controller.plans.values().any(|plan| plan.activity == Activity::Loading);
                return require(!is_loading, SETTLES, || self.describe());
            }
        }
        require(false, SETTLES, || self.describe())
    }

    fn describe(&self) -> String {
        let plan = |(name, report): (&PlanName, &Report)| {
            format!("\n  {name} is {}: {}", report.progress.phase, report.progress.message)
        };
        self.process.controller.plans.iter().map(plan).collect()
    }

    fn settle_and_plan_again(&mut self) -> Verdict {
        self.settle()?;
        for (name, plan) in self.git.head() {
            let servers = self.fake.0.borrow();
            match self.process.controller.plans.get(&name.into()).map(|report| &report.progress) {
                Some(progress) if progress.phase == Phase::Ready => {
                    self.oracle.judge_ready(&servers, &plan, self.settings.karmada)?
                }
                Some(progress) if progress.phase == Phase::Failed && !progress.retries.is_empty() => {
                    self.oracle.judge_a_failed_trial(&servers, &self.git, &plan)?
                }
                _ => {}
            }
        }
        let is_suspended = |plan: &&str| self.process.controller.world.controls(&(*plan).into()).suspended;
        if self.history.volumes && !PLANS.iter().any(is_suspended) {
            self.oracle.judge_what_runs(&self.fake.0.borrow(), &self.git)?;
        }
        self.writes.clear();
        self.restart();
        self.settle()?;
        require(self.writes.is_empty() || self.looks_again_and_again(), IDEMPOTENT, || {
            let Change { id, before, after, .. } = &self.writes[0];
            format!(
                "a restart wrote {id}\n{}{}",
                crate::report::unified(&legible(before), &legible(after)),
                self.describe()
            )
        })
    }

    /// Lets the history play out, and then reverts everything, approving whatever is held.
    fn finish(&mut self) -> Verdict {
        self.settle_and_plan_again()?;
        self.sick.clear();
        self.git.0.push(Default::default());
        PLANS.into_iter().try_for_each(|plan| self.happen(&Event::Suspend(plan, false)))?;
        for _ in 0..ROUNDS_OF_APPROVAL {
            self.settle()?;
            if self.process.controller.plans.is_empty() {
                return self.oracle.judge_the_end(&self.fake.0.borrow(), &self.git);
            }
            self.happen(&Event::Approve)?;
        }
        require(false, REVERTED, || format!("it is stuck:{}", self.describe()))
    }
}
