//! Plays one history.

mod pods;
mod review;
mod surroundings;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use fastrand::Rng;
use flate2::read::GzDecoder;
use jiff::Timestamp;
use serde_json::{Value, json};

pub use self::pods::is_marked as is_marked_pod;
use self::surroundings::Karmada;
use super::{
    fake::{Change, Fake},
    history::{CLUSTERS, Event, Git, History, NAMESPACE, key, names, object},
    oracle::{self, IDEMPOTENT, Oracle, REVERTED, SETTLES, SOFT, Verdict, require},
};
use crate::{
    api::Address,
    controller::{Controller, Job, Ticket},
    executor::{self, Done, Task},
    git::Commit,
    head::{Head, Trace},
    kinds::neighbour::{AUTOSCALER, POD, STORAGE_CLASS, VOLUME_CLAIM},
    object::{Json, Key, ObjectId, PlanName},
    plan::{self, Invalid},
    planner::Report,
    state::migration::{self, Phase},
    work,
    world::{Outage, Place, Settings, Sighting, World},
};

pub const STATE: &str = "state";

/// Faults that are put into Homeward's side on purpose, to show that the oracle notices.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sabotage {
    None,
    /// The gate is told that every Deployment is healthy, and nothing is read afresh.
    Gate,
    /// Writes to the ledger are reported as done, and not made.
    Baselines,
}

enum Late {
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
    watches: BTreeMap<Place, VecDeque<Late>>,
    /// How many commits there were when Git was last read.
    read: Option<usize>,
    /// A plan whose files are the same is the same object, as it is from the real reader.
    rendered: HashMap<(&'static str, super::history::Plan), Arc<plan::Plan>>,
    /// Something has happened since the last pass.
    dirty: bool,
    wake_at: Option<Duration>,
}

struct Simulation<'a> {
    fake: &'a Fake,
    settings: &'a Settings,
    process: Process<'a>,
    karmada: Option<Karmada>,
    git: Git,
    oracle: Oracle,
    sabotage: Sabotage,
    random: Rng,
    now: Duration,
    /// Writes by Homeward, to any server.
    writes: Vec<Change>,
}

fn place(name: &str) -> Place {
    if name == "hub" { Place::Hub } else { Place::Member(name.into()) }
}

/// A page of the ledger as what it holds, and any other object as it is.
fn legible(object: &Value) -> Value {
    let page = BASE64_STANDARD.decode(object.text("/data/page")).unwrap_or_default();
    serde_json::from_reader(GzDecoder::new(&page[..])).unwrap_or_else(|_| object.clone())
}

/// What is watched on a server, in groups that are listed together.
fn watched(place: &Place) -> Vec<Vec<ObjectId>> {
    if *place == Place::Hub {
        let every = |api_version, kind| vec![Address::hub(api_version, kind, "", "").id];
        return vec![every(work::API_VERSION, work::KIND), every(migration::API_VERSION, migration::KIND)];
    }
    let neighbours = [(AUTOSCALER, NAMESPACE), (POD, NAMESPACE), (VOLUME_CLAIM, NAMESPACE), (STORAGE_CLASS, "")];
    vec![
        neighbours
            .into_iter()
            .map(|(kind, namespace)| ObjectId::every(kind.kind(), namespace))
            .chain(names().map(|name| key("", name).id))
            .collect(),
    ]
}

impl Process<'_> {
    fn start(settings: &Settings) -> Self {
        let watches = CLUSTERS.into_iter().chain(["hub"]).map(|name| (place(name), [Late::List].into())).collect();
        let controller = Controller::new(World::new(settings.clone()));
        Self { controller, jobs: Vec::new(), watches, read: None, rendered: HashMap::new(), dirty: true, wake_at: None }
    }
}

pub fn run(history: &History, sabotage: Sabotage) -> Verdict {
    let (fake, settings) =
        (Fake::default(), Settings { installation: STATE.into(), karmada: history.karmada, max_removals: 2 });
    let oracle = {
        let servers = &mut *fake.0.borrow_mut();
        servers.pods = history.pods;
        for (cluster, name, version) in &history.start {
            servers.put(&place(cluster), &key(cluster, name).id, object(name, version));
        }
        while surroundings::tend_a_member(servers, &BTreeSet::new(), 0) {}
        servers.changes.clear();
        Oracle::new(servers)
    };
    let mut simulation = Simulation {
        fake: &fake,
        settings: &settings,
        process: Process::start(&settings),
        karmada: history.karmada.then(Karmada::default),
        git: Git::default(),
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

    fn happen(&mut self, event: &Event) -> Verdict {
        self.git.apply(event);
        match *event {
            Event::Reviewed(ref commit) => self.review(commit)?,
            Event::Approve => self.approve(),
            Event::Suspend(plan, suspended) => {
                self.decide(&plan.into(), |migration| migration.set("/spec/suspended", suspended))
            }
            Event::Outage(name, down) => self.set_down(place(name), down),
            Event::Sicken(cluster, sick) => {
                // No controller can know of a failure that comes between its last read and its write.
                while !self.process.jobs.is_empty() {
                    self.advance_job()?;
                }
                if sick {
                    self.oracle.sick.insert(cluster)
                } else {
                    self.oracle.sick.remove(cluster)
                };
                while surroundings::tend_a_member(&mut self.fake.0.borrow_mut(), &self.oracle.sick, 0) {}
            }
            Event::Flaky(flaky) => self.fake.0.borrow_mut().flaky = flaky,
            Event::Drift(cluster, name, delete) => {
                surroundings::drift(&mut self.fake.0.borrow_mut(), &key(cluster, name), delete)
            }
            Event::Crash => self.restart(),
            Event::Settle => self.settle_and_plan_again()?,
            _ => {}
        }
        self.broadcast(None)
    }

    fn restart(&mut self) {
        self.process = Process::start(self.settings);
    }

    fn set_down(&mut self, place: Place, down: bool) {
        let servers = &mut *self.fake.0.borrow_mut();
        if if down { servers.down.insert(place.clone()) } else { servers.down.remove(&place) } {
            self.process.watches.entry(place).or_default().push_back(if down { Late::Lost } else { Late::List });
        }
    }

    fn decide(&mut self, plan: &PlanName, change: impl FnOnce(&mut Value)) {
        let (servers, id) = (
            &mut *self.fake.0.borrow_mut(),
            Address::hub(migration::API_VERSION, migration::KIND, STATE, plan.as_str()).id,
        );
        if let Some(mut migration) = servers.get(&Place::Hub, &id).cloned() {
            change(&mut migration);
            servers.put(&Place::Hub, &id, migration);
        }
    }

    /// As `approve --all` does.
    fn approve(&mut self) {
        self.oracle.has_approved = true;
        for plan in ["a", "b", "c", "recovered"] {
            let mut risky = false;
            self.decide(&plan.into(), |migration| {
                let holds = migration.items("/status/holds");
                risky = holds
                    .iter()
                    .any(|held| ["SourceGone", "OnlyCopy", "NothingReplaces"].contains(&held.text("/reason")));
                let steps: Vec<&Value> = holds
                    .iter()
                    .flat_map(|held| held.items("/steps"))
                    .chain(migration.items("/spec/approved"))
                    .collect();
                let steps = json!(steps);
                migration.set("/spec/approved", steps);
            });
            self.oracle.approved.extend(names().filter(|_| risky).map(|name| key("", name).id));
        }
    }

    /// Hands the servers' changes to the watches, and to the oracle if a writer made them.
    fn broadcast(&mut self, writer: Option<&BTreeSet<Key>>) -> Verdict {
        let changes = std::mem::take(&mut self.fake.0.borrow_mut().changes);
        let servers = self.fake.0.borrow();
        require(servers.killed.is_none(), SOFT, || format!("{:?}", servers.killed))?;
        for change in changes {
            self.oracle.note(&change);
            writer.map_or(Ok(()), |suspended| self.oracle.judge(&servers, &self.git, &change, suspended))?;
            if !servers.down.contains(&change.place) {
                self.process.watches.entry(change.place.clone()).or_default().push_back(Late::Change(change));
            }
        }
        Ok(())
    }

    /// Does one small thing. Returns false if there was nothing at all to do.
    fn tick(&mut self) -> Result<bool, oracle::Failure> {
        self.now += Duration::from_millis(40);
        let first = self.random.usize(..12);
        for choice in (first..first + 12).map(|choice| choice % 12) {
            let acted = match choice {
                0..4 => self.advance_job()?,
                4..7 => self.deliver(),
                7 | 8 => self.pass()?,
                9 => self.read_git(false),
                10 => {
                    surroundings::tend_a_member(&mut self.fake.0.borrow_mut(), &self.oracle.sick, self.random.usize(..))
                }
                _ => {
                    let acted = self
                        .karmada
                        .as_mut()
                        .is_some_and(|karmada| karmada.tick(&mut self.fake.0.borrow_mut(), &mut self.random));
                    self.broadcast(Some(&BTreeSet::new()))?;
                    acted
                }
            };
            self.broadcast(None)?;
            if acted {
                return Ok(true);
            }
        }
        Ok(self.process.wake_at.inspect(|at| self.now = self.now.max(*at)).is_some())
    }

    fn advance_job(&mut self) -> Result<bool, oracle::Failure> {
        if self.process.jobs.is_empty() {
            return Ok(false);
        }
        let mut job = self.process.jobs.swap_remove(self.random.usize(..self.process.jobs.len()));
        self.fake.0.borrow_mut().permit = true;
        let poll = job.future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        self.writes.extend(self.fake.0.borrow().changes.iter().cloned());
        self.broadcast(Some(&job.suspended))?;
        match poll {
            Poll::Pending => self.process.jobs.push(job),
            Poll::Ready(done) => {
                self.process.controller.finish(job.ticket, done, self.now);
                self.process.dirty = true;
            }
        }
        Ok(true)
    }

    fn deliver(&mut self) -> bool {
        let waiting: Vec<Place> =
            self.process.watches.iter().filter(|(_, late)| !late.is_empty()).map(|(place, _)| place.clone()).collect();
        let Some(place) = self.random.choice(waiting) else { return false };
        let (world, servers) = (&mut self.process.controller, self.fake.0.borrow());
        let sighting = |id: &ObjectId, revision: u64, mut object: Value| {
            if self.sabotage == Sabotage::Gate && object.text("/kind") == "Deployment" {
                let replicas = object.at("/spec/replicas").clone();
                object.set("/status", json!({"observedGeneration": 99, "replicas": replicas, "updatedReplicas": replicas, "availableReplicas": replicas}));
            }
            Sighting::new(&place, id, revision, Some(object).filter(|object| !object.is_null()), STATE)
        };
        match self.process.watches.get_mut(&place).and_then(VecDeque::pop_front) {
            Some(Late::Change(change)) => {
                sighting(&change.id, change.revision, change.after).into_iter().for_each(|seen| world.see(seen))
            }
            Some(Late::List) if !servers.down.contains(&place) => {
                for ids in watched(&place) {
                    let objects = ids.iter().flat_map(|id| servers.all(&place, id));
                    let found = objects
                        .filter_map(|object| sighting(&ObjectId::of(object), servers.revision, object.clone()))
                        .collect();
                    world.listed(&place, &ids, servers.revision, found);
                }
                // A new watch starts from its list.
                let later = |late: &Late| !matches!(late, Late::Change(_));
                self.process.watches.entry(place.clone()).or_default().retain(later);
            }
            _ => watched(&place)
                .iter()
                .for_each(|ids| world.lose(&place, ids, &Arc::new(Outage { message: "down".into(), no_route: false }))),
        }
        self.process.dirty = true;
        true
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
            let plan = || {
                plan::Plan { file: name.into(), inputs: Vec::new(), version, warnings: Vec::new(), dependencies }.into()
            };
            head.catalog.plans.insert(name.into(), self.process.rendered.entry(key).or_insert_with(plan).clone());
        }
        for (name, record) in self.process.controller.world.ledger.records() {
            head.traces.insert(name, Trace { since: record.commit.clone(), continuous: true, ..Trace::default() });
        }
        self.process.controller.set_head(head);
        (self.process.read, self.process.dirty) = (Some(commits), true);
        true
    }

    /// What the process has been told is suspended: by the head that it has read, or by a Migration that it has seen.
    fn suspended(&self) -> BTreeSet<Key> {
        let world = &self.process.controller.world;
        let tree = self.process.read.and_then(|commits| self.git.0.get(commits.checked_sub(1)?));
        let mut keys = BTreeSet::new();
        for (name, record) in world.ledger.records() {
            let in_git = tree
                .and_then(|tree| tree.get(name.as_str()))
                .filter(|plan| !plan.invalid)
                .and_then(|plan| plan.suspended);
            let covered = |key: &&Key| {
                !key.id.is_namespace() && (world.decisions(&name).suspended || in_git == Some(key.cluster.as_str()))
            };
            keys.extend(record.version.claims.keys().filter(covered).cloned());
        }
        keys
    }

    fn pass(&mut self) -> Result<bool, oracle::Failure> {
        if !std::mem::take(&mut self.process.dirty) && self.process.wake_at.is_none_or(|at| at > self.now) {
            return Ok(false);
        }
        let time = Timestamp::UNIX_EPOCH + Duration::from_secs(1_800_000_000) + self.now;
        self.process.controller.world.now = time;
        let pass = self.process.controller.pass(self.now, self.process.read.is_some());
        if !pass.changed.is_empty() && self.random.u8(..4) == 0 {
            self.audit(&pass)?;
        }
        let suspended = if pass.jobs.is_empty() { BTreeSet::new() } else { self.suspended() };
        for Job { mut task, ticket } in pass.jobs {
            let future: Pin<Box<dyn Future<Output = Done>>> = match (self.sabotage, &mut task) {
                (Sabotage::Baselines, Task::Store(pages)) => {
                    Box::pin(std::future::ready(Done { pages: std::mem::take(pages), ..Done::default() }))
                }
                (sabotage, task_now) => {
                    if let (Sabotage::Gate, Task::Steps(batch)) = (sabotage, task_now) {
                        batch.checks.clear();
                    }
                    Box::pin(executor::run(task, self.fake, self.settings, time))
                }
            };
            self.process.jobs.push(Running { future, ticket, suspended: suspended.clone() });
        }
        self.process.wake_at = pass.wake_at;
        if pass.stale_head {
            self.read_git(true);
        }
        Ok(true)
    }

    fn settle(&mut self) -> Verdict {
        self.fake.0.borrow_mut().flaky = false;
        CLUSTERS.into_iter().chain(["hub"]).for_each(|name| self.set_down(place(name), false));
        for _ in 0..10_000 {
            if !self.tick()? {
                return Ok(());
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
            if self
                .process
                .controller
                .plans
                .get(&name.into())
                .is_some_and(|report| report.progress.phase == Phase::Ready)
            {
                self.oracle.judge_ready(&self.fake.0.borrow(), &plan, self.settings.karmada)?;
            }
        }
        self.writes.clear();
        self.restart();
        self.settle()?;
        require(self.writes.is_empty(), IDEMPOTENT, || {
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
        self.oracle.sick.clear();
        self.git.0.push(Default::default());
        ["a", "b", "c"].into_iter().try_for_each(|plan| self.happen(&Event::Suspend(plan, false)))?;
        for _ in 0..12 {
            self.settle()?;
            if self.process.controller.plans.is_empty() {
                return self.oracle.judge_the_end(&self.fake.0.borrow(), &self.git);
            }
            self.happen(&Event::Approve)?;
        }
        // A broken version that was preserved is a source that never comes up. Waiting for it is right.
        let waits_rightly =
            self.git.0.iter().flat_map(|tree| tree.values()).any(|plan| plan.preserve || plan.finalized);
        require(waits_rightly && self.describe().contains("to be healthy"), REVERTED, || {
            format!("it is stuck:{}", self.describe())
        })
    }
}
