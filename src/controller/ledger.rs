//! Keeps the ledger in memory and the one on the hub alike: writes changes, and notices what someone else did to it.

use std::time::Duration;

use super::Controller;
use crate::{
    executor::{Lock, Task},
    object::Name,
    state::{Change, Ledger},
    world::Sighting,
};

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
            self.queue.start_shared(Lock::Ledger, Vec::new(), || Task::Store(ledger.revise([], self.world.now)));
        }
        self.ledger_is_current && !ledger.needs_repair()
    }

    /// One write to the ledger at a time. Whatever comes up meanwhile goes into the next, as one batch.
    pub(super) fn store(&mut self, mut changes: Vec<Change>, now: Duration) {
        changes.retain(|change| lock_of(change).is_none_or(|lock| !self.queue.is_busy(&lock)));
        if changes.is_empty() {
            return;
        }
        let locks: Vec<Lock> = changes.iter().filter_map(lock_of).collect();
        if self.may_defer(&locks) && self.deferred_records.is_gathering(now) && !changes.iter().any(is_pressing) {
            // The dispatcher must not write to an object before a record that covers the write is stored.
            let covering = changes.iter().filter(|change| !self.world.ledger.is_only_progress(change));
            self.queue.reserve(covering.filter_map(lock_of));
            self.deferred_records.gather(locks);
        } else {
            let ledger = &self.world.ledger;
            self.deferred_records.start_again(now, ledger.size());
            self.queue.start_shared(Lock::Ledger, locks, || Task::Store(ledger.revise(changes, self.world.now)));
        }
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
