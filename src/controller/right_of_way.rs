//! Lets a few plans overtake a backlog. A revert must not wait behind thousands of other writes.
//!
//! For a moment, only those plans are looked at. So the others start no new task, and the servers soon have nothing
//! else to do. A large write to the ledger is broken off, since the ledger takes one at a time. After that moment the
//! few have a lane of their own for as long as they move, and nothing of theirs is deferred.

use std::time::Duration;

use super::{Controller, backoff::BackoffPolicy, lane::Lane, queue::LockRequest};
use crate::{
    executor::Lock,
    object::{Key, PlanName},
    planner::Plans,
};

/// How long the others stand still. That is never extended, so a stream of commits cannot stop them.
const STANDSTILL: Duration = Duration::from_secs(1);
/// More plans than this are a backlog themselves.
const MOST_PLANS: usize = 20;

impl Controller {
    /// Someone has pushed, and Git is being read.
    pub fn expect_a_commit(&mut self, now: Duration) {
        self.right_of_way.awaits_a_commit = true;
        self.begin_a_standstill(now);
    }

    /// Git has been read, or has failed. The push may have been to another branch.
    pub fn stop_expecting_a_commit(&mut self) {
        self.right_of_way.awaits_a_commit = false;
    }

    /// For the plans that a commit has changed, or that have just failed.
    pub(super) fn give_way_to(&mut self, plans: Plans, now: Duration) {
        if plans.is_empty() || plans.len() > MOST_PLANS || !self.is_under_load() {
            return;
        }
        // They may have stood in a line.
        plans.iter().for_each(|plan| self.agenda.add_lock(&Lock::Migration(plan.clone())));
        self.right_of_way.plans.extend(plans);
        self.begin_a_standstill(now);
    }

    fn begin_a_standstill(&mut self, now: Duration) {
        if !self.is_standing_still() && self.is_under_load() {
            self.queue.standstill_ends = Some(now + STANDSTILL);
        }
        self.break_off_a_large_write();
    }

    /// A standstill counts too: it may have broken off a large write, whose changes are still to be stored.
    fn is_under_load(&self) -> bool {
        self.queue.has_backlog() || self.is_making_a_large_write() || self.is_standing_still()
    }

    pub fn is_standing_still(&self) -> bool {
        self.queue.standstill_ends.is_some()
    }

    /// Takes it from the plans that have got as far as they can, and ends the standstill when that is due.
    pub(super) fn review_the_right_of_way(&mut self, now: Duration) {
        let is_moving = |plan: &PlanName| {
            let publishes = self.outdated_statuses.contains(&Lock::Migration(plan.clone()));
            let goes_on = self.plans.get(plan).is_some_and(|report| report.activity.goes_on_by_itself());
            goes_on || publishes || self.agenda.has_plan(plan)
        };
        let way = &mut self.right_of_way;
        way.plans.retain(is_moving);
        let is_needless = way.plans.is_empty() && !way.awaits_a_commit;
        // An orphan is found only by a pass over everything, and no other pass is made while there is one.
        self.queue.standstill_ends.take_if(|end| now >= *end || is_needless || self.whole_passes);
    }

    pub(super) fn has_right_of_way(&self, lock: &Lock) -> bool {
        let plans = &self.right_of_way.plans;
        match lock {
            _ if plans.is_empty() => false,
            Lock::Key(key) | Lock::Custody(key) => self.agenda.index.watching(&key.id).any(|plan| plans.contains(plan)),
            Lock::Migration(plan) => plans.contains(plan),
            _ => false,
        }
    }

    /// For a task on one object. `lane` is the one that it takes unless it has the right of way.
    pub(super) fn request(&self, key: &Key, verb: &'static str, policy: BackoffPolicy, lane: Lane) -> LockRequest {
        let lock = Lock::Key(key.clone());
        let lane = if self.has_right_of_way(&lock) { Lane::Overtaking(key.cluster.clone()) } else { lane };
        LockRequest::new(lock, verb, policy).in_lane(lane)
    }
}
