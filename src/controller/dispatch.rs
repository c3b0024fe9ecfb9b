//! Starts the built-in dispatcher's writes. A new object is written first, and its Work once, behind it.

use std::{collections::BTreeMap, time::Duration};

use super::{Controller, backoff::BackoffPolicy, lane::Lane, queue::LockRequest};
use crate::{
    dispatcher,
    executor::{Lock, Task},
    object::Key,
    planner::{Batch, Op, Step},
    work::Work,
    world::Unreported,
};

impl Controller {
    fn to_apply(&self, key: &Key) -> LockRequest {
        self.request(key, "apply", BackoffPolicy::Step, Lane::Cluster(key.cluster.clone()))
    }

    /// Deals with a batch that only makes or drops a [draft](Work::draft), and so needs no write to the hub. Returns
    /// whether it was one.
    pub(super) fn change_a_draft(&mut self, batch: &Batch, may_apply: &BTreeMap<Key, bool>, now: Duration) -> bool {
        let ([Step { key, op, .. }], []) = (&batch.steps[..], &batch.rechecks[..]) else { return false };
        match op {
            Op::PutWork { name, manifest, shape, existing: None, .. }
                if may_apply.get(key) == Some(&true) && !shape.suspended && self.may_draft(key, name) =>
            {
                if self.queue.may_start(&self.to_apply(key), 0)
                    && let Some(draft) =
                        Work::draft(manifest, shape, &key.cluster, name, &self.world.settings.installation)
                {
                    self.world.works.add_draft(draft);
                    self.dispatch(key.clone(), true, now);
                    self.plan_again_soon(key, now);
                }
                true
            }
            Op::DropWork(work) if work.own.as_ref().is_some_and(|own| own.is_a_draft) => {
                if self.queue.may_start(&self.to_apply(key), 0) {
                    self.world.works.drop_draft(work);
                    self.world.confirmed.remove(key);
                    self.forget_status_if_work_is_gone(key.clone());
                    self.plan_again_soon(key, now);
                }
                true
            }
            _ => false,
        }
    }

    /// The end of a task would see to that, and a change to a draft may have none.
    fn plan_again_soon(&mut self, key: &Key, now: Duration) {
        let lock = Lock::Key(key.clone());
        if !self.queue.is_busy(&lock) {
            self.queue.backoff.set_alarm(&lock, now);
        }
    }

    /// After a failure, the Work goes to the hub first.
    fn may_draft(&self, key: &Key, name: &str) -> bool {
        let world = &self.world;
        !world.settings.karmada && !world.works.is_taken(&key.cluster, name) && !world.failures.contains_key(key)
    }

    /// Starts whatever the built-in dispatcher has to do for one object: apply its Work, or store that with its status.
    pub(super) fn dispatch(&mut self, key: Key, may_apply: bool, now: Duration) {
        let lock = Lock::Key(key.clone());
        self.outdated_statuses.remove(&lock);
        if self.queue.is_busy(&lock) {
            return;
        }
        let next = |work| dispatcher::next(&self.world, &key, work, may_apply);
        let Some(dispatch) = self.world.works.holding(&key).find_map(next) else {
            self.world.unreported.remove(&key);
            return;
        };
        if !dispatch.apply {
            self.outdated_statuses.insert(lock.clone());
        }
        if let Some(&Unreported { until, .. }) = self.world.unreported.get(&key)
            && dispatch.may_wait()
        {
            // While Homeward has a backlog, so have the members' controllers, and health takes longer to come.
            if self.may_defer([&lock]) && self.deferred_records.is_gathering(now) {
                self.deferred_records.gather([lock]);
                return;
            }
            if until > now {
                self.queue.backoff.set_alarm(&lock, until);
                return;
            }
        }
        let request = if dispatch.apply {
            self.to_apply(&key)
        } else if dispatch.work.own.as_ref().is_some_and(|own| own.is_a_draft) {
            self.request(&key, "write a Work for", BackoffPolicy::Step, Lane::Works)
        } else {
            self.request(&key, "report on", BackoffPolicy::Status, Lane::Works)
        };
        let request = request.with_bytes(dispatch.bytes());
        if self.queue.may_start(&request, 0) {
            self.world.confirmed.remove(&key);
            self.queue.start(vec![request], Task::Dispatch(dispatch));
        }
    }
}
