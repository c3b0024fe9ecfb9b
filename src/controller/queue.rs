//! What is in flight, and what is waiting for its turn. Nothing is turned away here without being remembered.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    agenda::Agenda,
    backoff::{Backoff, Bucket, Pace},
};
use crate::{
    executor::{Lock, Task},
    object::{Cluster, PlanName},
    plan::rollout::Rate,
};

/// Steps in flight for one cluster. The rest are planned again later, from what is known then.
pub const STEPS_PER_CLUSTER: usize = 64;
/// Migrations that are written at a time.
const REPORTS: usize = 32;
/// For reports that only say how far a plan has got. With many plans, most are overtaken before their turn.
const PROGRESS: Rate = Rate { interval: Duration::from_millis(500), burst: 20 };

pub type Claim = (Lock, &'static str, Pace);

/// A task, and what it holds until it is finished.
#[derive(Debug)]
pub struct Job {
    pub task: Task,
    pub ticket: Ticket,
}

#[derive(Debug)]
pub struct Ticket(pub(super) Vec<Claim>);

/// Where only so many may be at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Cluster(Cluster),
    Reports,
    /// The ledger, the archive or a cluster's survey, each of which takes everything that is waiting in one task.
    Shared(Lock),
}

#[derive(Default)]
pub struct Queue {
    pub backoff: Backoff,
    pub jobs: Vec<Job>,
    busy: BTreeSet<Lock>,
    /// Kept free of other work for the rest of this pass.
    reserved: BTreeSet<Lock>,
    load: BTreeMap<Lane, usize>,
    waiting: BTreeMap<Lane, BTreeSet<Lock>>,
    progress: Bucket,
    unshown: BTreeSet<PlanName>,
    now: Duration,
}

impl Lane {
    fn of((lock, _, pace): &Claim) -> Option<Self> {
        match lock {
            _ if *pace == Pace::Passenger => None,
            Lock::Key(key) => Some(Self::Cluster(key.cluster.clone())),
            Lock::Migration(_) => Some(Self::Reports),
            Lock::Ledger | Lock::Archive | Lock::Survey(_) => None,
        }
    }

    fn width(&self) -> usize {
        if *self == Self::Reports { REPORTS } else { STEPS_PER_CLUSTER }
    }
}

impl Queue {
    pub fn is_idle(&self) -> bool {
        self.busy.is_empty()
            && self.waiting.iter().all(|(lane, locks)| locks.is_empty() || matches!(lane, Lane::Shared(_)))
    }

    pub fn has_backlog(&self) -> bool {
        self.load.values().sum::<usize>() >= STEPS_PER_CLUSTER / 2
    }

    pub fn is_busy(&self, lock: &Lock) -> bool {
        self.busy.contains(lock)
    }

    /// Puts on the agenda whatever may now have its turn.
    pub fn begin(&mut self, now: Duration, agenda: &mut Agenda) {
        self.now = now;
        self.reserved.clear();
        self.backoff.begin(now).iter().for_each(|lock| agenda.add_lock(lock));
        for (lane, locks) in self.waiting.iter_mut().filter(|(_, locks)| !locks.is_empty()) {
            let room = match lane {
                Lane::Shared(lock) if self.busy.contains(lock) || !self.backoff.allows(lock, "update") => 0,
                Lane::Shared(_) => usize::MAX,
                lane => lane.width().saturating_sub(self.load.get(lane).copied().unwrap_or(0)),
            };
            std::iter::from_fn(|| locks.pop_first()).take(room).for_each(|lock| agenda.add_lock(&lock));
        }
        if let Some(plan) = (self.progress.next(PROGRESS) <= now).then(|| self.unshown.pop_first()).flatten() {
            agenda.add_lock(&Lock::Migration(plan));
        }
    }

    /// When there is something to do even if nothing happens.
    pub fn wake_at(&self) -> Option<Duration> {
        // What was let in may have turned out to need nothing, and then no task ends to let in more.
        let stranded = |(lane, locks): (&Lane, &BTreeSet<Lock>)| {
            !locks.is_empty() && !matches!(lane, Lane::Shared(_)) && self.load.get(lane).is_none_or(|load| *load == 0)
        };
        let progress = (!self.unshown.is_empty()).then(|| self.progress.next(PROGRESS));
        [self.backoff.next_alarm(), progress, self.waiting.iter().any(stranded).then_some(self.now)]
            .into_iter()
            .flatten()
            .min()
    }

    pub fn reserve(&mut self, locks: impl Iterator<Item = Lock>) {
        self.reserved.extend(locks.filter(|lock| matches!(lock, Lock::Key(_))));
    }

    /// If it is not, it comes back on the agenda when that may have changed. `ahead` others are to start with it.
    pub fn is_free(&mut self, claim @ (lock, verb, _): &Claim, ahead: usize) -> bool {
        if self.busy.contains(lock) || self.reserved.contains(lock) || !self.backoff.allows(lock, verb) {
            return false;
        }
        let full = Lane::of(claim).filter(|lane| self.load.get(lane).copied().unwrap_or(0) + ahead >= lane.width());
        full.map(|lane| self.waiting.entry(lane).or_default().insert(lock.clone())).is_none()
    }

    pub fn allows_progress(&mut self, plan: &PlanName) -> bool {
        let allowed = self.progress.take(PROGRESS, self.now);
        self.unshown.extend((!allowed).then(|| plan.clone()));
        allowed
    }

    pub fn has_shown(&mut self, plan: &PlanName) {
        self.unshown.remove(plan);
    }

    /// Starts a task on the ledger, the archive or a survey that holds `passengers` too, or else has them wait for it.
    pub fn start_shared(&mut self, shared: Lock, passengers: Vec<Lock>, task: impl FnOnce() -> Task) {
        let claim = (shared.clone(), "update", Pace::Ledger);
        if self.is_free(&claim, 0) {
            let passengers = passengers.into_iter().map(|lock| (lock, "store", Pace::Passenger));
            self.start([claim].into_iter().chain(passengers).collect(), task());
        } else {
            // These objects wait for their entries, and the dispatcher must not get ahead of those.
            self.reserve(passengers.iter().cloned());
            self.waiting.entry(Lane::Shared(shared)).or_default().extend(passengers);
        }
    }

    pub fn start(&mut self, claims: Vec<Claim>, task: Task) {
        for claim in &claims {
            self.busy.insert(claim.0.clone());
            Lane::of(claim).into_iter().for_each(|lane| *self.load.entry(lane).or_default() += 1);
        }
        self.jobs.push(Job { task, ticket: Ticket(claims) });
    }

    pub fn release(&mut self, claim: Claim, failed: bool, now: Duration) {
        self.busy.remove(&claim.0);
        Lane::of(&claim).into_iter().for_each(|lane| *self.load.entry(lane).or_insert(1) -= 1);
        self.backoff.record(claim.0, claim.1, claim.2, failed, now);
    }
}
