//! Starts the planner's steps, as far as there is room for them.

use super::{Controller, backoff::BackoffPolicy, lane::Lane, queue::LockRequest};
use crate::{
    executor::{Lock, Task},
    planner::{Batch, Op, Step},
};

impl Controller {
    /// Starts those steps of the batch that may go now, as one task. The others are planned again later.
    pub(super) fn start_steps(&mut self, mut batch: Batch) {
        // The executor reads each copy in `rechecks` again before it takes anything down. If one of our own tasks is
        // writing to such a copy, that read could come just before the change. So the batch waits, and its objects
        // are kept from the dispatcher meanwhile.
        if batch.rechecks.iter().any(|(key, _)| self.queue.is_busy(&Lock::Key(key.clone()))) {
            self.queue.reserve(batch.steps.iter().map(|step| Lock::Key(step.key.clone())));
            return;
        }
        let mut requests = Vec::new();
        let mut places_taken = 0;
        for step in std::mem::take(&mut batch.steps) {
            let policy = if step.op.drains() { BackoffPolicy::Drain } else { BackoffPolicy::Step };
            let lane = Lane::Cluster(step.key.cluster.clone());
            let request = self.request(&step.key, step.op.verb(), policy, lane).with_bytes(self.bytes_of(&step));
            if self.may_start_step(&step, &request, places_taken) {
                // The step may change the object, so an earlier fresh read of it no longer counts.
                self.world.confirmed.remove(&step.key);
                places_taken += request.places();
                requests.push(request);
                batch.steps.push(step);
            }
        }
        if !requests.is_empty() {
            self.queue.start(requests, Task::Steps(batch));
        }
    }

    /// Nearly every step reads or writes the member's object, whatever else it carries.
    fn bytes_of(&self, step: &Step) -> usize {
        step.op.bytes().max(self.world.members.seen(&step.key).live().map_or(0, |live| live.object.size()))
    }

    /// `places_taken` is by the other steps of its batch that have been let through already.
    fn may_start_step(&mut self, step: &Step, request: &LockRequest, places_taken: usize) -> bool {
        if !self.queue.may_start(request, places_taken) {
            return false;
        }
        match &step.op {
            Op::Evict { plan, rate, .. } => self.queue.backoff.allows_eviction(&request.lock, plan, *rate),
            _ => true,
        }
    }
}
