//! What is in flight, and what is waiting for its turn. Whatever has to wait is put back on the agenda later.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    agenda::Agenda,
    backoff::{Backoff, BackoffPolicy, Bucket},
    lane::{Lane, Line, places_for},
};
use crate::{
    executor::{Lock, Task},
    object::PlanName,
    plan::rollout::Rate,
};

/// A cluster that has had no success for this long does not keep the Works of the others waiting.
const STALLED_AFTER: Duration = Duration::from_secs(1);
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
    lane: Option<Lane>,
    /// How much of its lane it takes.
    places: usize,
}

impl LockRequest {
    /// A task on one object gets its lane from `Controller::request`.
    pub fn new(lock: Lock, verb: &'static str, policy: BackoffPolicy) -> Self {
        let lane = match &lock {
            Lock::Migration(_) if policy != BackoffPolicy::Secondary => Some(Lane::Reports),
            Lock::Copy(_) => Some(Lane::Copies),
            _ => None,
        };
        Self { lock, verb, policy, lane, places: 1 }
    }

    pub fn in_lane(self, lane: Lane) -> Self {
        Self { lane: Some(lane), ..self }
    }

    /// For a task that handles an object of this size.
    pub fn with_bytes(self, bytes: usize) -> Self {
        Self { places: places_for(bytes), ..self }
    }

    pub fn places(&self) -> usize {
        self.places
    }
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

#[derive(Default)]
pub struct Queue {
    pub backoff: Backoff,
    pub jobs: Vec<Job>,
    /// Set while only the plans that have the right of way are looked at. The other lines do not move meanwhile.
    pub standstill_ends: Option<Duration>,
    busy: BTreeSet<Lock>,
    /// Kept free of other work for the rest of this pass.
    reserved: BTreeSet<Lock>,
    /// How many places are taken in each lane.
    load: BTreeMap<Lane, usize>,
    /// What was turned away because its lane was full.
    lines: BTreeMap<Lane, Line>,
    /// Who waits for the ledger, the archive or a cluster's survey. Each takes all of them in its next task.
    sharing: BTreeMap<Lock, BTreeSet<Lock>>,
    /// When a step last succeeded on each cluster.
    last_success: BTreeMap<Lane, Duration>,
    /// Set while some cluster has a line, and is getting on with it: when that no longer counts without another success.
    steps_come_first_until: Option<Duration>,
    progress: Bucket,
    /// The plans whose progress waits for a token from `progress`.
    progress_waiting: BTreeSet<PlanName>,
    now: Duration,
}

impl Queue {
    pub fn is_idle(&self) -> bool {
        self.busy.is_empty() && self.lines.values().all(Line::is_empty)
    }

    /// Copies take as long as they take, and leave the servers room for other work.
    pub fn has_backlog(&self) -> bool {
        self.lines.iter().any(|(lane, line)| *lane != Lane::Copies && !line.is_empty())
    }

    pub fn is_busy(&self, lock: &Lock) -> bool {
        self.busy.contains(lock)
    }

    /// Puts on the agenda whatever may now have its turn.
    pub fn begin(&mut self, now: Duration, agenda: &mut Agenda) {
        self.now = now;
        self.reserved.clear();
        self.backoff.begin(now).iter().for_each(|lock| agenda.add_lock(lock));
        let with_a_line =
            self.last_success.iter().filter(|(lane, _)| self.lines.get(lane).is_some_and(|line| !line.is_empty()));
        self.steps_come_first_until = with_a_line.map(|(_, at)| *at + STALLED_AFTER).max().filter(|until| *until > now);
        let moves = |lane: &Lane| self.standstill_ends.is_none() || matches!(lane, Lane::Overtaking(_));
        for (lane, line) in self.lines.iter_mut().filter(|(lane, _)| moves(lane)) {
            let room = lane
                .width(self.steps_come_first_until.is_some())
                .saturating_sub(self.load.get(lane).copied().unwrap_or(0));
            std::iter::from_fn(|| line.take_the_first()).take(room).for_each(|lock| agenda.add_lock(&lock));
        }
        let is_free = |shared: &Lock, _: &mut _| !self.busy.contains(shared) && self.backoff.allows(shared, "update");
        self.sharing.extract_if(.., is_free).flat_map(|(_, locks)| locks).for_each(|lock| agenda.add_lock(&lock));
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
        let is_stranded =
            |(lane, line): &(&Lane, &Line)| !line.is_empty() && self.load.get(*lane).is_none_or(|load| *load == 0);
        let opens = |(lane, _): (&Lane, &Line)| {
            let not_before = match lane {
                Lane::Overtaking(_) => None,
                Lane::Works => self.standstill_ends.or(self.steps_come_first_until),
                _ => self.standstill_ends,
            };
            not_before.unwrap_or(self.now)
        };
        let for_a_lane = self.lines.iter().filter(is_stranded).map(opens).min();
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
        if let Some(lane) = &request.lane
            && self.load.get(lane).copied().unwrap_or(0) + places_taken
                >= lane.width(self.steps_come_first_until.is_some())
        {
            self.lines.entry(lane.clone()).or_default().join(lock.clone(), self.now);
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
        let main = LockRequest::new(shared, "update", BackoffPolicy::Ledger);
        if self.may_start(&main, 0) {
            let request = |lock| LockRequest::new(lock, "store", BackoffPolicy::Secondary);
            self.start([main].into_iter().chain(secondary.into_iter().map(request)).collect(), task());
        } else {
            // These objects wait for their records, and the dispatcher must not write to them before those are stored.
            self.reserve(secondary.iter().cloned());
            self.sharing.entry(main.lock).or_default().extend(secondary);
        }
    }

    pub fn start(&mut self, requests: Vec<LockRequest>, task: Task) {
        for request in &requests {
            self.busy.insert(request.lock.clone());
            if let Some(lane) = &request.lane {
                *self.load.entry(lane.clone()).or_default() += request.places;
            }
        }
        self.jobs.push(Job { task, ticket: Ticket(requests) });
    }

    pub fn release(&mut self, request: LockRequest, failed: bool, now: Duration) {
        self.busy.remove(&request.lock);
        if let Some(lane) = request.lane {
            self.load.entry(lane.clone()).and_modify(|load| *load -= request.places);
            if matches!(lane, Lane::Cluster(_)) && !failed {
                self.last_success.insert(lane, now);
            }
        }
        self.backoff.record(request.lock, request.verb, request.policy, failed, now);
    }
}
