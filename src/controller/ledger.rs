//! Keeps the ledger in memory and the one on the hub alike: writes changes, and notices what someone else did to it.

use std::time::Duration;

use tokio::sync::watch;

use super::Controller;
use crate::{
    executor::{Lock, Task, store::PAGES_AT_ONCE},
    object::Name,
    state::{Change, Ledger},
    world::Sighting,
};

/// A small write begins all its pages at once, so breaking it off would save nothing. The simulator's writes have few
/// pages, and some must count as large.
const PAGES_OF_A_SMALL_WRITE: usize = if cfg!(test) { 1 } else { PAGES_AT_ONCE };

/// The object or plan for which nothing else may be done while the change is being written.
fn lock_of(change: &Change) -> Option<Lock> {
    match change {
        Change::Object(key, _) | Change::LeftBehind(key, _) => Some(Lock::Key(key.clone())),
        Change::Plan(plan, _) => Some(Lock::Migration(plan.clone())),
        Change::Custody(key, _) | Change::IdleClaim(key, _) => Some(Lock::Custody(key.clone())),
        Change::GiveUpPage(_) => None,
    }
}

impl Controller {
    pub fn set_ledger(&mut self, mut ledger: Ledger) {
        self.repairs.extend(ledger.recover_from(&self.world.ledger));
        self.world.ledger = ledger;
        self.ledger_is_current = true;
        self.replan_everything();
    }

    pub(super) fn see_ledger_secret(&mut self, secret: Name, revision: u64) {
        let latest = self.ledger_sightings.entry(secret).or_default();
        *latest = revision.max(*latest);
    }

    pub(super) fn see_ledger_listed(&mut self, revision: u64, found: Vec<Sighting>) {
        let is_found =
            |name: &str| found.iter().any(|seen| matches!(seen, Sighting::Ledger(secret, _) if **secret == *name));
        let absent: Vec<Name> =
            self.world.ledger.secrets().filter(|(name, _)| !is_found(name)).map(|(name, _)| name.into()).collect();
        absent.into_iter().for_each(|secret| self.see_ledger_secret(secret, revision));
        found.into_iter().for_each(|sighting| self.see(sighting));
    }

    /// Whether the watch has shown a change to the ledger's Secrets that none of our own writes explains.
    fn was_changed_by_another(&mut self) -> bool {
        let ledger = &self.world.ledger;
        std::mem::take(&mut self.ledger_sightings).into_iter().any(|(secret, revision)| {
            match ledger.secrets().find(|(name, _)| *name == &*secret) {
                Some((_, known)) => revision > known,
                // The ledger has no such Secret. Either we deleted it, or a page is lost and this may be its backup.
                None => !ledger.damage().is_empty(),
            }
        })
    }

    /// Reads the ledger or repairs it, if need be. Returns whether it is fit to plan from.
    pub(super) fn reload_or_repair_the_ledger(&mut self) -> bool {
        // What a watch has shown may be the write that is in flight.
        if self.queue.is_busy(&Lock::Ledger) {
            return self.ledger_is_current && !self.world.ledger.needs_repair();
        }
        if self.ledger_is_current && self.was_changed_by_another() {
            self.ledger_is_current = false;
        }
        let ledger = &self.world.ledger;
        if !self.ledger_is_current {
            self.queue.start_shared(Lock::Ledger, Vec::new(), || Task::Reload);
        } else if ledger.needs_repair() {
            let repair = || Task::Store { revision: ledger.revise([], self.world.now), is_wanted: None };
            self.queue.start_shared(Lock::Ledger, Vec::new(), repair);
        }
        self.ledger_is_current && !ledger.needs_repair()
    }

    /// The changes of the plans that have the right of way go first, in a write that the backlog has no part in.
    pub(super) fn store(&mut self, mut changes: Vec<Change>, now: Duration) {
        let overtakes = |change: &Change| {
            lock_of(change).is_some_and(|lock| self.has_right_of_way(&lock) && !self.queue.is_busy(&lock))
        };
        // If the hub keeps refusing the page of a plan that goes first, no other would get a turn. So while writes
        // fail, all go together.
        if changes.iter().any(overtakes) && !self.ledger_is_failing {
            let first = changes.extract_if(.., |change| overtakes(change) || is_pressing(change)).collect();
            self.break_off_a_large_write();
            self.store_together(first, now);
        }
        self.store_together(changes, now);
    }

    /// One write to the ledger at a time. Whatever comes up meanwhile goes into the next, as one batch.
    fn store_together(&mut self, mut changes: Vec<Change>, now: Duration) {
        changes.retain(|change| lock_of(change).is_none_or(|lock| !self.queue.is_busy(&lock)));
        if changes.is_empty() {
            return;
        }
        let locks: Vec<Lock> = changes.iter().filter_map(lock_of).collect();
        let can_wait = self.can_wait(&locks) && !changes.iter().any(is_pressing);
        if can_wait && self.queue.has_backlog() && self.deferred_records.is_gathering(now) {
            // The dispatcher must not write to an object before a record that covers the write is stored.
            let covering = changes.iter().filter(|change| !self.world.ledger.is_only_progress(change));
            self.queue.reserve(covering.filter_map(lock_of));
            self.deferred_records.gather(locks);
        } else {
            let ledger = &self.world.ledger;
            self.deferred_records.start_again(now, ledger.size());
            self.queue.start_shared(Lock::Ledger, locks, || {
                let revision = ledger.revise(changes, self.world.now);
                let may_be_broken_off = can_wait && revision.pages.len() > PAGES_OF_A_SMALL_WRITE;
                let (sender, is_wanted) = may_be_broken_off.then(|| watch::channel(())).unzip();
                self.large_write_is_wanted = sender;
                Task::Store { revision, is_wanted }
            });
        }
    }

    /// Whether a write of many pages is under way that could be broken off.
    pub(super) fn is_making_a_large_write(&self) -> bool {
        self.large_write_is_wanted.as_ref().is_some_and(|sender| !sender.is_closed())
    }

    /// The changes that it leaves out are planned again.
    pub(super) fn break_off_a_large_write(&mut self) {
        self.large_write_is_wanted = None;
    }
}

/// A workload is down for its handover, traffic is being moved, or a Job has ended and may soon be deleted.
fn is_pressing(change: &Change) -> bool {
    match change {
        Change::Object(_, None) | Change::Plan(_, None) => false,
        Change::Object(_, Some(record)) => record.finished.is_some(),
        Change::Plan(_, Some(record)) => record.passage.is_some(),
        Change::LeftBehind(..) | Change::Custody(..) | Change::IdleClaim(..) | Change::GiveUpPage(_) => true,
    }
}
