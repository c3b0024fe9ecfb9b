//! Slows down a step that keeps failing, or that keeps being undone. Any other step for the same object goes at once.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{executor::Lock, object::PlanName, plan::rollout::Rate};

const FIRST: Duration = Duration::from_millis(250);
/// How long a step must not have been needed for its past to be forgotten.
const MEMORY: Duration = Duration::from_secs(10);
/// Repeats that are free, since a conflict or a repair now and then is normal.
const FREE_REPEATS: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Step,
    /// Repeats once for each pod. A disruption budget may refuse it for a long time, and then allow it at any moment.
    Drain,
    /// Repeats as a matter of course, so it is spaced out evenly.
    Status,
    /// Everything waits for it, so it backs off only when it fails, and not for long.
    Ledger,
    /// Rides along with another lock's task.
    Passenger,
}

#[derive(Default)]
struct Past {
    repeats: u32,
    failures: u32,
    until: Duration,
}

#[derive(Default)]
pub struct Backoff {
    past: BTreeMap<(Lock, &'static str), Past>,
    now: Duration,
    reserved: BTreeSet<Lock>,
    wake_at: Option<Duration>,
    /// When each plan's bucket of evictions is full again.
    buckets: BTreeMap<PlanName, Duration>,
}

impl Backoff {
    pub fn begin(&mut self, now: Duration) {
        self.past.retain(|_, past| now < past.until + MEMORY);
        (self.now, self.wake_at) = (now, None);
        self.reserved.clear();
        self.buckets.retain(|_, full| *full > now);
    }

    pub fn forgive(&mut self) {
        self.past.clear();
    }

    pub fn wake(&mut self, at: Duration) {
        self.wake_at = self.wake_at.into_iter().chain([at]).min();
    }

    pub fn take_token(&mut self, plan: &PlanName, Rate { interval, burst }: Rate) -> bool {
        let full = self.buckets.get(plan).copied().unwrap_or(self.now);
        let next = full.saturating_sub(interval.saturating_mul(burst.saturating_sub(1)));
        match next <= self.now {
            true => drop(self.buckets.insert(plan.clone(), full + interval)),
            false => self.wake(next),
        }
        next <= self.now
    }

    /// Keeps other work off these for the rest of the pass.
    pub fn reserve(&mut self, locks: impl Iterator<Item = Lock>) {
        self.reserved.extend(locks.filter(|lock| matches!(lock, Lock::Key(_))));
    }

    pub fn allows(&mut self, lock: &Lock, verb: &'static str) -> bool {
        let until = self.past.get(&(lock.clone(), verb)).map(|past| past.until).filter(|until| *until > self.now);
        self.wake_at = self.wake_at.into_iter().chain(until).min();
        until.is_none() && !self.reserved.contains(lock)
    }

    /// The earliest time at which something that was refused in this pass is allowed.
    pub fn wake_at(&self) -> Option<Duration> {
        self.wake_at
    }

    pub fn record(&mut self, lock: Lock, verb: &'static str, pace: Pace, failed: bool, now: Duration) {
        if pace == Pace::Passenger {
            return;
        }
        let past = self.past.entry((lock, verb)).or_default();
        past.repeats = past.repeats.saturating_add(1);
        past.failures = if failed { past.failures.saturating_add(1) } else { 0 };
        let doubled =
            |times: u32, most: u32| if times == 0 { Duration::ZERO } else { FIRST * (1 << (times - 1).min(most)) };
        past.until = now
            + match pace {
                Pace::Step if failed => doubled(past.failures, 6),
                Pace::Step => doubled(past.repeats.saturating_sub(FREE_REPEATS), 4),
                Pace::Drain => doubled(past.failures, 3),
                Pace::Status => doubled(past.failures + 1, 6),
                Pace::Ledger | Pace::Passenger => doubled(past.failures, 4),
            };
    }
}
