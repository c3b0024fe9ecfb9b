//! Gathers work that costs about the same for one object as for a thousand, while the servers are busy anyway.
//!
//! A write to the ledger replaces whole pages, and a survey lists whole clusters. With no backlog, nothing waits here.

use std::{collections::BTreeSet, time::Duration};

use super::agenda::Agenda;
use crate::executor::Lock;

/// How long work is gathered at most. A larger ledger takes longer to write, so it is written less often.
const GATHER_FOR: Duration = Duration::from_secs(5);
const AND_FOR_EACH_RECORD: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Deferral {
    locks: BTreeSet<Lock>,
    /// Until when more may be gathered.
    until: Duration,
}

impl Deferral {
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

    /// Call this when such work is started. Work that has overtaken what is gathered does not put that off.
    pub fn start_again(&mut self, now: Duration, records: usize) {
        if self.locks.is_empty() {
            self.until = now + GATHER_FOR + AND_FOR_EACH_RECORD * records as u32;
        }
    }

    /// When to call [`Self::release`] at the latest.
    pub fn due(&self) -> Option<Duration> {
        (!self.locks.is_empty()).then_some(self.until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_gathered_goes_in_time_however_often_other_work_overtakes_it() {
        let mut deferral = Deferral::default();
        let mut agenda = Agenda::default();
        deferral.start_again(Duration::ZERO, 0);
        deferral.gather([Lock::Migration("shop".into())]);
        for now in (1..GATHER_FOR.as_secs()).map(Duration::from_secs) {
            deferral.release(true, now, &mut agenda);
            deferral.start_again(now, 0);
        }
        assert!(agenda.is_empty());
        deferral.release(true, GATHER_FOR, &mut agenda);
        assert!(agenda.has_plan(&"shop".into()));
    }
}
