//! Says what has to wait, and remembers it until it may go.
//!
//! A step that keeps failing, or that keeps being undone, is slowed down. Any other step for the same object goes at once.

use std::{collections::BTreeMap, time::Duration};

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

/// A token bucket, as the time at which it is full again.
#[derive(Clone, Copy, Default)]
pub struct Bucket(Duration);

impl Bucket {
    /// When it next has a token.
    pub fn next(self, Rate { interval, burst }: Rate) -> Duration {
        self.0.saturating_sub(interval.saturating_mul(burst.saturating_sub(1)))
    }

    pub fn take(&mut self, rate: Rate, now: Duration) -> bool {
        let has_one = self.next(rate) <= now;
        if has_one {
            self.0 = self.0.max(now) + rate.interval;
        }
        has_one
    }
}

#[derive(Default)]
pub struct Backoff {
    past: BTreeMap<(Lock, &'static str), Past>,
    evictions: BTreeMap<PlanName, Bucket>,
    now: Duration,
    swept: Duration,
    /// When each lock is to be looked at again.
    alarms: BTreeMap<Lock, Duration>,
}

impl Backoff {
    /// Returns the locks whose time has come.
    pub fn begin(&mut self, now: Duration) -> Vec<Lock> {
        self.now = now;
        if now > self.swept + FIRST {
            self.past.retain(|_, past| now < past.until + MEMORY);
            self.evictions.retain(|_, bucket| bucket.0 > now);
            self.swept = now;
        }
        self.alarms.extract_if(.., |_, at| *at <= now).map(|(lock, _)| lock).collect()
    }

    pub fn forgive(&mut self) {
        self.past.clear();
    }

    pub fn set_alarm(&mut self, lock: &Lock, at: Duration) {
        self.alarms.entry(lock.clone()).and_modify(|alarm| *alarm = at.min(*alarm)).or_insert(at);
    }

    pub fn next_alarm(&self) -> Option<Duration> {
        self.alarms.values().min().copied()
    }

    pub fn allows(&mut self, lock: &Lock, verb: &'static str) -> bool {
        let until = self.past.get(&(lock.clone(), verb)).map(|past| past.until).filter(|until| *until > self.now);
        until.inspect(|until| self.set_alarm(lock, *until)).is_none()
    }

    pub fn allows_eviction(&mut self, lock: &Lock, plan: &PlanName, rate: Rate) -> bool {
        let bucket = self.evictions.entry(plan.clone()).or_default();
        let (allowed, next) = (bucket.take(rate, self.now), bucket.next(rate));
        if !allowed {
            self.set_alarm(lock, next);
        }
        allowed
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
