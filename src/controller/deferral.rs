//! Gathers work that costs about the same for one object as for a thousand, while the servers are busy anyway.
//!
//! A write to the ledger replaces whole pages, and a survey lists whole clusters. With no backlog, nothing waits here.

use std::{collections::BTreeSet, time::Duration};

use super::agenda::Agenda;
use crate::executor::Lock;

pub struct Deferral {
    locks: BTreeSet<Lock>,
    /// Until when more may be gathered.
    until: Duration,
    shortest: Duration,
    /// A larger ledger takes longer to write, so it is written less often.
    per_record: Duration,
}

impl Deferral {
    /// For records that a step waits for, and for surveys.
    pub fn before_steps() -> Self {
        Self::new(Duration::from_millis(500), Duration::from_micros(250))
    }

    /// For what only says how far an object or a plan has got.
    pub fn of_progress() -> Self {
        Self::new(Duration::from_secs(2), Duration::from_millis(1))
    }

    fn new(shortest: Duration, per_record: Duration) -> Self {
        Self { locks: BTreeSet::new(), until: Duration::ZERO, shortest, per_record }
    }

    pub fn is_gathering(&self, now: Duration) -> bool {
        now < self.until
    }

    pub fn gather(&mut self, locks: impl IntoIterator<Item = Lock>) {
        self.locks.extend(locks);
    }

    /// Puts what it has gathered on the agenda, if the time is up or the backlog has gone.
    pub fn release(&mut self, has_backlog: bool, now: Duration, agenda: &mut Agenda) {
        if !has_backlog || !self.is_gathering(now) {
            std::mem::take(&mut self.locks).iter().for_each(|lock| agenda.add_lock(lock));
        }
    }

    /// Call this when the work is started.
    pub fn start_again(&mut self, now: Duration, records: usize) {
        self.until = now + self.shortest + self.per_record * records as u32;
    }

    /// When to call [`Self::release`] at the latest.
    pub fn due(&self) -> Option<Duration> {
        (!self.locks.is_empty()).then_some(self.until)
    }
}
