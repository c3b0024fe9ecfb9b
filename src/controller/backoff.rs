//! Says what has to wait, and remembers it until it may go.
//!
//! A step that keeps failing, or that keeps being undone, is slowed down. Any other step for the same object goes
//! at once.

use std::{collections::BTreeMap, time::Duration};

use crate::{executor::Lock, object::PlanName, plan::rollout::Rate};

const FIRST_DELAY: Duration = Duration::from_millis(250);
/// How long a step must not have been needed for its past to be forgotten.
const MEMORY: Duration = Duration::from_secs(10);
/// Repeats that are free, since a conflict or a repair now and then is normal.
const FREE_REPEATS: u32 = 8;

/// How soon the same thing may be done again for the same object or plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackoffPolicy {
    /// At once, unless it has failed or has been repeated many times.
    Step,
    /// Repeats once for each pod. A disruption budget may refuse it for a long time, and then allow it at any moment.
    Drain,
    /// A status is written over and over, so there is a short pause after every write.
    Status,
    /// Everything waits for it, so it backs off only when it fails, and not for long.
    Ledger,
    /// Never backs off. This is for the objects and plans that a task on the ledger, the archive or a survey also
    /// locks, since the task's main lock backs off for them. It is for checks too, which have an interval.
    Secondary,
}

/// How one verb on one lock has gone lately.
#[derive(Default)]
struct Attempts {
    repeats: u32,
    failures: u32,
    /// It is not done again before this time.
    until: Duration,
}

/// A token bucket. It is stored as the time at which it will be full again, so it needs no refilling.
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
    attempts: BTreeMap<(Lock, &'static str), Attempts>,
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
        if now > self.swept + FIRST_DELAY {
            self.attempts.retain(|_, attempts| now < attempts.until + MEMORY);
            self.evictions.retain(|_, bucket| bucket.0 > now);
            self.swept = now;
        }
        self.alarms.extract_if(.., |_, at| *at <= now).map(|(lock, _)| lock).collect()
    }

    pub fn reset(&mut self) {
        self.attempts.clear();
    }

    pub fn set_alarm(&mut self, lock: &Lock, at: Duration) {
        self.alarms.entry(lock.clone()).and_modify(|alarm| *alarm = at.min(*alarm)).or_insert(at);
    }

    pub fn next_alarm(&self) -> Option<Duration> {
        self.alarms.values().min().copied()
    }

    /// If the answer is no, an alarm is set for when it will be yes.
    pub fn allows(&mut self, lock: &Lock, verb: &'static str) -> bool {
        let Some(&Attempts { until, .. }) = self.attempts.get(&(lock.clone(), verb)) else { return true };
        if until <= self.now {
            return true;
        }
        self.set_alarm(lock, until);
        false
    }

    pub fn allows_eviction(&mut self, lock: &Lock, plan: &PlanName, rate: Rate) -> bool {
        let bucket = self.evictions.entry(plan.clone()).or_default();
        let allowed = bucket.take(rate, self.now);
        if !allowed {
            let next = bucket.next(rate);
            self.set_alarm(lock, next);
        }
        allowed
    }

    pub fn record(&mut self, lock: Lock, verb: &'static str, policy: BackoffPolicy, failed: bool, now: Duration) {
        if policy == BackoffPolicy::Secondary {
            return;
        }
        let attempts = self.attempts.entry((lock, verb)).or_default();
        attempts.repeats = attempts.repeats.saturating_add(1);
        attempts.failures = if failed { attempts.failures.saturating_add(1) } else { 0 };
        let delay = match policy {
            BackoffPolicy::Step if failed => doubling_delay(attempts.failures, 6),
            BackoffPolicy::Step => doubling_delay(attempts.repeats.saturating_sub(FREE_REPEATS), 4),
            BackoffPolicy::Drain => doubling_delay(attempts.failures, 3),
            BackoffPolicy::Status => doubling_delay(attempts.failures + 1, 6),
            BackoffPolicy::Ledger | BackoffPolicy::Secondary => doubling_delay(attempts.failures, 4),
        };
        attempts.until = now + delay;
    }
}

/// No delay for a count of 0, [`FIRST_DELAY`] for 1, and twice as long for each further one.
fn doubling_delay(count: u32, most_doublings: u32) -> Duration {
    if count == 0 { Duration::ZERO } else { FIRST_DELAY * (1 << (count - 1).min(most_doublings)) }
}
