//! Starts the planner's steps, and the built-in dispatcher's writes, as far as there is room for them.

use std::time::Duration;

use super::{
    Controller, Settling,
    backoff::BackoffPolicy,
    queue::{LockRequest, STEPS_PER_CLUSTER},
};
use crate::{
    dispatcher,
    executor::{Lock, Task},
    object::Key,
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
        for step in std::mem::take(&mut batch.steps) {
            let policy = if step.op.drains() { BackoffPolicy::Drain } else { BackoffPolicy::Step };
            let request = LockRequest { lock: Lock::Key(step.key.clone()), verb: step.op.verb(), policy };
            if self.may_start_step(&step, &request, requests.len()) {
                // The step may change the object, so an earlier fresh read of it no longer counts.
                self.world.confirmed.remove(&step.key);
                requests.push(request);
                batch.steps.push(step);
            }
        }
        if !requests.is_empty() {
            self.queue.start(requests, Task::Steps(batch));
        }
    }

    /// `starting_too` is how many other steps of its batch have been let through already.
    fn may_start_step(&mut self, step: &Step, request: &LockRequest, starting_too: usize) -> bool {
        // A cluster's first Work may have to create `karmada-es-<cluster>`, so it starts only when nothing else is in
        // flight for that cluster. We get that by pretending that all places but one are taken.
        let is_first_work = matches!(step.op, Op::PutWork { .. }) && !self.world.works.has_any(&step.key.cluster);
        let places_taken = if is_first_work { STEPS_PER_CLUSTER - 1 } else { starting_too };
        if !self.queue.may_start(request, places_taken) {
            return false;
        }
        match &step.op {
            Op::Evict { plan, rate, .. } => self.queue.backoff.allows_eviction(&request.lock, plan, *rate),
            _ => true,
        }
    }

    /// Starts whatever the built-in dispatcher has to do for one object: apply its Work, or update the Work's status.
    pub(super) fn dispatch(&mut self, key: Key, may_apply: bool, now: Duration) {
        let lock = Lock::Key(key.clone());
        self.outdated_statuses.remove(&lock);
        if self.queue.is_busy(&lock) {
            return;
        }
        let settling = self.settling.get(&key).copied();
        let unreported = settling.map(|settling| settling.applied);
        let next = |work| dispatcher::next(&self.world, &key, work, may_apply, unreported);
        let Some(dispatch) = self.world.works.holding(&key).find_map(next) else {
            self.settling.remove(&key);
            return;
        };
        if !dispatch.apply {
            self.outdated_statuses.insert(lock.clone());
        }
        if let Some(Settling { until, .. }) = settling
            && dispatch.may_wait()
        {
            // While Homeward has a backlog, so have the members' controllers, and health takes longer to come.
            if self.queue.has_backlog() && now < self.progress_flush_at {
                self.deferred.insert(lock);
                return;
            }
            if until > now {
                self.queue.backoff.set_alarm(&lock, until);
                return;
            }
        }
        let request = if dispatch.apply {
            LockRequest { lock, verb: "apply", policy: BackoffPolicy::Step }
        } else {
            LockRequest { lock, verb: "report on", policy: BackoffPolicy::Status }
        };
        if self.queue.may_start(&request, 0) {
            self.world.confirmed.remove(&key);
            self.queue.start(vec![request], Task::Dispatch(dispatch));
        }
    }
}
