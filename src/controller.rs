//! The one writer's bookkeeping: what is known, what is in flight, and what is backing off.
//!
//! It is synchronous and does no IO. [`Controller::pass`] turns the planner's steps into tasks, and the results
//! come back through [`Controller::finish`]. No two tasks for one Key ever run at once.

mod backoff;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use self::backoff::{Backoff, Pace};
use crate::{
    api::{Cause, Error},
    dispatcher,
    executor::{Close, Done, Lock, Publish, Task},
    head::Head,
    object::{Cluster, Key, PlanName},
    planner::{self, Batch, Op, Outcome, Report},
    state::{
        Change, Ledger,
        migration::{ClusterState, Decisions},
    },
    world::{Failure, World},
};

/// Steps in flight for one cluster. The rest are planned again later, from what is known then.
const STEPS_PER_CLUSTER: usize = 256;

/// The wall clock may jump, so a time on it is looked at again this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

/// A task, and what it holds until it is finished.
#[derive(Debug)]
pub struct Job {
    pub task: Task,
    pub ticket: Ticket,
}

#[derive(Debug)]
pub struct Ticket(Vec<(Lock, &'static str, Pace)>);

/// What one pass found.
#[derive(Debug, Default)]
pub struct Pass {
    pub jobs: Vec<Job>,
    /// Enough was known to plan. If not, `plans` is empty.
    pub planned: bool,
    pub plans: BTreeMap<PlanName, Report>,
    pub loading: bool,
    pub stale_head: bool,
    /// Nothing is in flight, and nothing more will happen without a commit or a person.
    pub settled: bool,
    /// When a step that is backing off may go again.
    pub wake_at: Option<Duration>,
}

pub struct Controller {
    pub world: World,
    /// The ledger in `world` is what the hub has.
    ledger_is_current: bool,
    busy: BTreeSet<Lock>,
    load: BTreeMap<Cluster, usize>,
    backoff: Backoff,
}

impl Controller {
    /// The first pass reads the ledger.
    pub fn new(world: World) -> Self {
        Self {
            world,
            ledger_is_current: false,
            busy: BTreeSet::new(),
            load: BTreeMap::new(),
            backoff: Backoff::default(),
        }
    }

    pub fn knows_the_ledger(&self) -> bool {
        self.ledger_is_current
    }

    pub fn set_ledger(&mut self, ledger: Ledger) {
        (self.world.ledger, self.ledger_is_current) = (ledger, true);
    }

    /// A new commit takes over at once, whatever was backing off.
    pub fn set_head(&mut self, head: Head) {
        self.world.head = Some(Arc::new(head));
        self.backoff.forgive();
        self.world.rehearsals.clear();
    }

    /// `now` is any monotonic time. Unless `git_was_tried`, only the ledger is read: the head may suspend a cluster.
    pub fn pass(&mut self, now: Duration, git_was_tried: bool) -> Pass {
        let mut pass = Pass::default();
        self.backoff.begin(now);
        if !self.ledger_is_current {
            self.start(&mut pass, vec![(Lock::Ledger, "read", Pace::Ledger)], || Task::Reload);
        } else if self.world.knows_the_hub() && git_was_tried {
            let Outcome { ledger, batches, plans, dispatchable, loading, stale_head, wake_at, .. } =
                planner::plan(&self.world);
            if let Some(time) = wake_at {
                let delay = Duration::try_from(time.duration_since(self.world.now)).unwrap_or_default();
                self.backoff.wake(now + delay.min(LONGEST_SLEEP));
            }
            self.store(&mut pass, ledger);
            batches.into_iter().for_each(|batch| self.steps(&mut pass, batch));
            let mut reporting = false;
            if !self.world.settings.karmada {
                reporting |= self.dispatch(&mut pass, &dispatchable);
            }
            reporting |= self.publish(&mut pass, &plans);
            let waiting =
                loading || stale_head || reporting || plans.values().any(|report| report.moving || report.finished);
            pass =
                Pass { planned: true, settled: !waiting && self.busy.is_empty(), plans, loading, stale_head, ..pass };
        }
        Pass { wake_at: self.backoff.wake_at(), ..pass }
    }

    fn is_free(&mut self, lock: &Lock, verb: &'static str) -> bool {
        !self.busy.contains(lock) && self.backoff.allows(lock, verb)
    }

    fn has_room(&self, cluster: &Cluster) -> usize {
        STEPS_PER_CLUSTER.saturating_sub(self.load.get(cluster).copied().unwrap_or(0))
    }

    fn start(&mut self, pass: &mut Pass, locks: Vec<(Lock, &'static str, Pace)>, task: impl FnOnce() -> Task) {
        if !locks.iter().all(|(lock, verb, _)| self.is_free(lock, verb)) {
            return;
        }
        for (lock, _, pace) in &locks {
            if let (Lock::Key(key), Pace::Step | Pace::Drain | Pace::Status) = (lock, pace) {
                self.world.confirmed.remove(key);
                *self.load.entry(key.cluster.clone()).or_default() += 1;
            }
            self.busy.insert(lock.clone());
        }
        pass.jobs.push(Job { task: task(), ticket: Ticket(locks) });
    }

    /// One write to the ledger at a time. Whatever comes up meanwhile goes into the next, as one batch.
    fn store(&mut self, pass: &mut Pass, mut changes: Vec<Change>) {
        let lock = |change: &Change| match change {
            Change::Entry(key, _) => Lock::Key(key.clone()),
            Change::Record(plan, _) => Lock::Migration(plan.clone()),
        };
        changes.retain(|change| !self.busy.contains(&lock(change)));
        let locks: Vec<_> = changes.iter().map(|change| (lock(change), "store", Pace::Passenger)).collect();
        if self.is_free(&Lock::Ledger, "store") && !changes.is_empty() {
            let pages = self.world.ledger.revise(changes);
            self.start(pass, [(Lock::Ledger, "store", Pace::Ledger)].into_iter().chain(locks).collect(), || {
                Task::Store(pages)
            });
        } else {
            // These objects wait for their entries, and the dispatcher must not get ahead of those.
            self.backoff.reserve(locks.into_iter().map(|(lock, ..)| lock));
        }
    }

    fn steps(&mut self, pass: &mut Pass, mut batch: Batch) {
        batch.steps.retain(|step| {
            self.is_free(&Lock::Key(step.key.clone()), step.op.verb()) && self.has_room(&step.key.cluster) > 0
        });
        batch.steps.truncate(STEPS_PER_CLUSTER);
        // A witness that is being written to may be about to change, which a fresh read would not show yet.
        let unsteady = batch.checks.iter().any(|(key, _)| self.busy.contains(&Lock::Key(key.clone())));
        if unsteady {
            self.backoff.reserve(batch.steps.iter().map(|step| Lock::Key(step.key.clone())));
            return;
        }
        batch.steps.retain(|step| match &step.op {
            Op::Evict { plan, rate, .. } => self.backoff.take_token(plan, *rate),
            _ => true,
        });
        if !batch.steps.is_empty() {
            let pace = |op: &Op| if op.drains() { Pace::Drain } else { Pace::Step };
            let locks =
                batch.steps.iter().map(|step| (Lock::Key(step.key.clone()), step.op.verb(), pace(&step.op))).collect();
            self.start(pass, locks, || Task::Steps(batch));
        }
    }

    /// Returns whether a Work's status is out of date.
    fn dispatch(&mut self, pass: &mut Pass, allowed: &BTreeSet<Key>) -> bool {
        let world = &self.world;
        let due = world.works.own().filter_map(|(key, work, _)| {
            dispatcher::next(&key, work, world.members.seen(&key), allowed.contains(&key))
        });
        let due: Vec<_> = due.collect();
        let reporting = due.iter().any(|dispatch| !dispatch.apply);
        for dispatch in due {
            let (verb, pace) = if dispatch.apply { ("apply", Pace::Step) } else { ("report on", Pace::Status) };
            if self.has_room(&dispatch.key.cluster) > 0 {
                self.start(pass, vec![(Lock::Key(dispatch.key.clone()), verb, pace)], || Task::Dispatch(dispatch));
            }
        }
        reporting
    }

    /// Returns whether a Migration is out of date.
    fn publish(&mut self, pass: &mut Pass, plans: &BTreeMap<PlanName, Report>) -> bool {
        let mut outdated = false;
        // A restart must not make a plan that is Ready look otherwise while its watches start.
        for (plan, report) in plans.iter().filter(|(_, report)| !report.finished && !report.loading) {
            let existing = self.world.migrations.get(plan).cloned();
            let decisions = remaining(self.world.decisions(plan), report);
            let current = existing.as_ref().is_some_and(|migration| {
                migration.spec == decisions
                    && migration.status == Some(migration.status_for(&report.progress, report.event.as_ref(), ""))
            });
            if !current {
                outdated = true;
                let publish = Publish {
                    plan: plan.clone(),
                    existing,
                    decisions,
                    progress: report.progress.clone(),
                    event: report.event.clone(),
                };
                // Progress is reported at a pace. Where a plan ends up is reported at once.
                let (verb, pace) = if report.moving { ("report on", Pace::Status) } else { ("update", Pace::Step) };
                self.start(pass, vec![(Lock::Migration(plan.clone()), verb, pace)], || Task::Publish(publish.into()));
            }
        }
        // A Migration with no plan at all is left from one that was never accepted.
        let readable = self.world.head.as_ref().is_some_and(|head| head.catalog.nameless_problems().next().is_none());
        let over = self
            .world
            .migrations
            .iter()
            .filter(|(plan, _)| plans.get(*plan).map_or(readable, |report| report.finished));
        let close = |(plan, migration): (&PlanName, &Arc<_>)| Close {
            migration: Arc::clone(migration),
            event: plans.get(plan).and_then(|report| report.event.clone()),
        };
        let over: Vec<Close> = over.map(close).collect();
        if !over.is_empty() {
            outdated = true;
            let locks = over
                .iter()
                .map(|close| (Lock::Migration(close.migration.metadata.name.clone()), "archive", Pace::Passenger));
            self.start(pass, locks.chain([(Lock::Archive, "update", Pace::Ledger)]).collect(), || Task::Close(over));
        }
        outdated
    }

    /// Returns the failures that a person should hear of.
    pub fn finish(&mut self, Ticket(locks): Ticket, done: Done, now: Duration) -> Vec<(Lock, Error)> {
        done.sightings.into_iter().for_each(|sighting| self.world.see(sighting));
        done.pages.into_iter().for_each(|page| self.world.ledger.replace(page));
        self.world.confirmed.extend(done.confirmed);
        self.world.rehearsals.extend(done.rehearsals);
        if let Some(ledger) = done.ledger {
            self.set_ledger(ledger);
        }
        let mut failures: BTreeMap<_, _> = done.failures.into_iter().collect();
        self.ledger_is_current &= !failures.contains_key(&Lock::Ledger);
        for (lock, verb, pace) in locks {
            self.busy.remove(&lock);
            let failure = failures.get(&lock).filter(|error| error.cause != Cause::Stale);
            if let Lock::Key(key) = &lock {
                match failure {
                    Some(error) => drop(
                        self.world
                            .failures
                            .insert(key.clone(), Failure { message: error.to_string(), refused: error.is_refusal() }),
                    ),
                    None if pace == Pace::Status || failures.contains_key(&lock) => {}
                    None => drop(self.world.failures.remove(key)),
                }
                match pace {
                    Pace::Passenger => drop(self.world.confirmed.remove(key)),
                    _ => *self.load.entry(key.cluster.clone()).or_insert(1) -= 1,
                }
            }
            self.backoff.record(lock, verb, pace, failure.is_some(), now);
        }
        failures.retain(|_, error| error.cause != Cause::Stale);
        failures.into_iter().collect()
    }
}

/// Approvals end when the plan comes to rest, so that a later step cannot use them.
fn remaining(decisions: &Decisions, report: &Report) -> Decisions {
    let mut decisions = decisions.clone();
    if !report.pending {
        decisions.approved.clear();
        let clusters = &report.progress.clusters;
        decisions.abandoned.retain(|name| {
            clusters.iter().any(|cluster| cluster.name == *name && cluster.state == ClusterState::Unknown)
        });
    }
    decisions
}
