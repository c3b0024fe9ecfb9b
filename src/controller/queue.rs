//! What is in flight, and what is waiting for its turn. Whatever has to wait is put back on the agenda later.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    agenda::Agenda,
    backoff::{Backoff, BackoffPolicy, Bucket},
};
use crate::{
    executor::{Lock, Task},
    object::{Cluster, PlanName},
    plan::rollout::Rate,
};

/// Steps in flight for one cluster. The rest are planned again later, from what is known then.
pub const STEPS_PER_CLUSTER: usize = 64;
/// How many Migrations are written at a time.
const REPORTS: usize = 32;
/// How many volumes are copied at a time. All of their data passes through the API servers.
const COPIES: usize = 4;
/// The rate of Migration updates that only say how far a plan has got. With many plans, most such updates would be out
/// of date by the time they were written.
const PROGRESS: Rate = Rate { interval: Duration::from_millis(500), burst: 20 };

/// A lock that a task needs, and what it needs it for.
#[derive(Debug)]
pub struct LockRequest {
    pub lock: Lock,
    /// Each verb backs off by itself, so a failing "apply" does not delay a "delete" of the same object.
    pub verb: &'static str,
    pub policy: BackoffPolicy,
}

/// A task, and what it holds until it is finished.
#[derive(Debug)]
pub struct Job {
    pub task: Task,
    pub ticket: Ticket,
}

/// The locks that a running task holds. Handing it to `Controller::finish` frees them.
#[derive(Debug)]
pub struct Ticket(pub(super) Vec<LockRequest>);

/// A group of tasks of which only so many may run at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Cluster(Cluster),
    Reports,
    Copies,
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
    /// How many locks are held in each lane.
    load: BTreeMap<Lane, usize>,
    /// What was turned away because its lane was full.
    waiting: BTreeMap<Lane, BTreeSet<Lock>>,
    progress: Bucket,
    /// The plans whose progress waits for a token from `progress`.
    progress_waiting: BTreeSet<PlanName>,
    now: Duration,
}

impl Lane {
    fn of(request: &LockRequest) -> Option<Self> {
        if request.policy == BackoffPolicy::Secondary {
            return None;
        }
        match &request.lock {
            Lock::Key(key) => Some(Self::Cluster(key.cluster.clone())),
            Lock::Migration(_) => Some(Self::Reports),
            Lock::Copy(_) => Some(Self::Copies),
            Lock::Ledger | Lock::Archive | Lock::Custody(_) => None,
            Lock::Survey(_) | Lock::Preflight(_) | Lock::Check(_) => None,
        }
    }

    fn width(&self) -> usize {
        match self {
            Self::Reports => REPORTS,
            Self::Copies => COPIES,
            Self::Cluster(_) | Self::Shared(_) => STEPS_PER_CLUSTER,
        }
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
        if self.progress.next(PROGRESS) <= now
            && let Some(plan) = self.progress_waiting.pop_first()
        {
            agenda.add_lock(&Lock::Migration(plan));
        }
    }

    /// When there is something to do even if nothing happens.
    pub fn wake_at(&self) -> Option<Duration> {
        // Those that wait for a lane are woken when one of its tasks ends. If the ones that were woken last started no
        // task, the lane is idle and nothing will end. So the rest are woken now.
        let is_stranded = |(lane, locks): (&Lane, &BTreeSet<Lock>)| {
            !locks.is_empty() && !matches!(lane, Lane::Shared(_)) && self.load.get(lane).is_none_or(|load| *load == 0)
        };
        let for_a_lane = self.waiting.iter().any(is_stranded).then_some(self.now);
        let for_progress = (!self.progress_waiting.is_empty()).then(|| self.progress.next(PROGRESS));
        [self.backoff.next_alarm(), for_progress, for_a_lane].into_iter().flatten().min()
    }

    pub fn reserve(&mut self, locks: impl Iterator<Item = Lock>) {
        self.reserved.extend(locks.filter(|lock| matches!(lock, Lock::Key(_))));
    }

    /// Whether the lock can be had now. If not, it comes back on the agenda when that may have changed.
    /// `places_taken` counts the places in its lane that are about to be taken, beside those that are.
    pub fn may_start(&mut self, request: &LockRequest, places_taken: usize) -> bool {
        let lock = &request.lock;
        if self.busy.contains(lock) || self.reserved.contains(lock) || !self.backoff.allows(lock, request.verb) {
            return false;
        }
        if let Some(lane) = Lane::of(request)
            && self.load.get(&lane).copied().unwrap_or(0) + places_taken >= lane.width()
        {
            self.waiting.entry(lane).or_default().insert(lock.clone());
            return false;
        }
        true
    }

    pub fn allows_progress(&mut self, plan: &PlanName) -> bool {
        let allowed = self.progress.take(PROGRESS, self.now);
        if !allowed {
            self.progress_waiting.insert(plan.clone());
        }
        allowed
    }

    pub fn cancel_progress(&mut self, plan: &PlanName) {
        self.progress_waiting.remove(plan);
    }

    /// Starts a task on the ledger, the archive or a survey, which also locks the objects and plans in `secondary`.
    /// If `shared` is not free, they wait for it.
    pub fn start_shared(&mut self, shared: Lock, secondary: Vec<Lock>, task: impl FnOnce() -> Task) {
        let main = LockRequest { lock: shared, verb: "update", policy: BackoffPolicy::Ledger };
        if self.may_start(&main, 0) {
            let request = |lock| LockRequest { lock, verb: "store", policy: BackoffPolicy::Secondary };
            self.start([main].into_iter().chain(secondary.into_iter().map(request)).collect(), task());
        } else {
            // These objects wait for their records, and the dispatcher must not write to them before those are stored.
            self.reserve(secondary.iter().cloned());
            self.waiting.entry(Lane::Shared(main.lock)).or_default().extend(secondary);
        }
    }

    pub fn start(&mut self, requests: Vec<LockRequest>, task: Task) {
        for request in &requests {
            self.busy.insert(request.lock.clone());
            if let Some(lane) = Lane::of(request) {
                *self.load.entry(lane).or_default() += 1;
            }
        }
        self.jobs.push(Job { task, ticket: Ticket(requests) });
    }

    pub fn release(&mut self, request: LockRequest, failed: bool, now: Duration) {
        self.busy.remove(&request.lock);
        if let Some(lane) = Lane::of(&request) {
            *self.load.entry(lane).or_insert(1) -= 1;
        }
        self.backoff.record(request.lock, request.verb, request.policy, failed, now);
    }
}
