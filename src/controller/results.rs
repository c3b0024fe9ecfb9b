//! Takes in what a finished task has seen and done, and frees its locks.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Controller,
    backoff::BackoffPolicy,
    queue::{LockRequest, Ticket},
};
use crate::{
    api::{Cause, Error},
    executor::{Done, Lock},
    object::Key,
    planner::ReplanAfter,
    state::{LedgerIndex, Page},
    work::Applied,
    world::{Failure, Receipt, Unreported},
};

/// How long a Work's status waits for a newly applied object to turn healthy.
const WAIT_FOR_HEALTH: Duration = Duration::from_secs(3);

impl Controller {
    /// Returns the failures that a person should hear of.
    pub fn finish(&mut self, Ticket(requests): Ticket, done: Done, now: Duration) -> Vec<(Lock, Error)> {
        for sighting in done.sightings {
            self.see(sighting);
        }
        for gone in done.gone {
            self.world.sighting_of(gone).into_iter().for_each(|sighting| self.see(sighting));
        }
        let wrote_the_ledger = !done.pages.is_empty() || done.index.is_some();
        if wrote_the_ledger {
            self.take_in_ledger_write(done.pages, done.index);
        }
        self.take_in_surveys(requests.iter().map(|request| &request.lock), done.surveys, now);
        self.take_in_preflights(done.preflights, now);
        self.take_in_receipts(done.receipts);
        if let [LockRequest { lock: Lock::Copy(key), .. }] = &requests[..] {
            self.take_in_copy(key, done.copy, now);
        }
        self.take_in_applied(done.applied, now);
        self.world.confirmed.extend(done.confirmed);
        self.world.dry_runs.extend(done.dry_runs);
        self.world.hook_logs.extend(done.hook_logs);
        if let Some((id, reading)) = done.reading {
            self.take_in_reading(id, reading);
        }
        if let Some(ledger) = done.ledger {
            self.set_ledger(ledger);
        }

        let mut failures = BTreeMap::from_iter(done.failures);
        if failures.contains_key(&Lock::Ledger) {
            // A write that failed may have happened all the same, so the ledger has to be read again.
            self.ledger_is_current = false;
            self.ledger_is_failing = true;
        } else if wrote_the_ledger {
            self.ledger_is_failing = false;
        }
        if wrote_the_ledger {
            self.replan_after_ledger_write(&requests);
        }
        for request in requests {
            let failure = failures.get(&request.lock);
            self.note_outcome(&request, failure);
            self.agenda.add_lock(&request.lock);
            self.queue.release(request, failure.is_some_and(|error| !is_conflict(error)), now);
        }
        failures.retain(|_, error| !is_conflict(error));
        failures.into_iter().collect()
    }

    fn take_in_ledger_write(&mut self, pages: Vec<Page>, index: Option<LedgerIndex>) {
        for page in pages {
            self.world.ledger.replace(page);
        }
        if let Some(index) = index {
            self.world.ledger.index = index;
        }
        if self.whole_passes {
            self.replan_everything();
        }
    }

    fn take_in_receipts(&mut self, receipts: Vec<(Key, Receipt)>) {
        for (key, receipt) in receipts {
            if matches!(receipt, Receipt::OwnedRestored(_)) {
                self.forget_surveys(&key.cluster);
            }
            self.world.receipts.insert(key, receipt);
        }
    }

    fn take_in_applied(&mut self, applied: Vec<(Key, Option<Applied>)>, now: Duration) {
        for (key, applied) in applied {
            match applied {
                Some(applied) => {
                    self.world.unreported.insert(key, Unreported { applied, until: now + WAIT_FOR_HEALTH })
                }
                None => self.world.unreported.remove(&key),
            };
        }
    }

    /// Puts on the agenda the plans whose records were written, and those that wait for someone else's record.
    fn replan_after_ledger_write(&mut self, requests: &[LockRequest]) {
        let mut wrote_a_plan_record = false;
        for request in requests {
            if let Lock::Migration(plan) = &request.lock {
                self.agenda.add_plan(&self.world, plan);
                wrote_a_plan_record = true;
            }
        }
        for (plan, report) in &self.plans {
            let is_affected = match report.replan_after {
                ReplanAfter::OnlyItsOwn => false,
                ReplanAfter::AnyPlanRecord => wrote_a_plan_record,
                ReplanAfter::AnyRecord => true,
            };
            if is_affected {
                self.agenda.add_lock(&Lock::Migration(plan.clone()));
            }
        }
    }

    /// Keeps an object's last failure for the planner to show, until a later task for that object succeeds.
    fn note_outcome(&mut self, request: &LockRequest, failure: Option<&Error>) {
        let Lock::Key(key) = &request.lock else { return };
        match failure {
            Some(error) if is_conflict(error) => {}
            Some(error) => {
                let failure = Failure {
                    message: error.to_string(),
                    refused: error.is_refusal(),
                    stripped: error.cause == Cause::Stripped,
                };
                self.world.failures.insert(key.clone(), failure);
            }
            // Writing a Work's status says nothing about whether the object itself can be written.
            None if request.policy == BackoffPolicy::Status => {}
            None => {
                self.world.failures.remove(key);
                // Its record has been written, or it has been surveyed. A fresh read has to come after that.
                if request.policy == BackoffPolicy::Secondary {
                    self.world.confirmed.remove(key);
                }
            }
        }
    }
}

/// Someone changed the object after it was read. That is normal: the next pass plans from its new state.
fn is_conflict(error: &Error) -> bool {
    error.cause == Cause::Stale
}
