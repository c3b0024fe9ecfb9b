//! Starts the checks that the planner asks for, and keeps their readings.

use super::{Controller, backoff::BackoffPolicy, queue::LockRequest};
use crate::{
    executor::{Lock, Task},
    planner::{CheckTask, Plans},
    world::{CheckId, Reading},
};

impl Controller {
    pub(super) fn make_checks(&mut self, tasks: Vec<CheckTask>) {
        for task in tasks {
            // Its own interval paces it.
            let request = LockRequest::new(Lock::Check(task.id.clone()), "check", BackoffPolicy::Secondary);
            if self.queue.may_start(&request, 0) {
                self.queue.start(vec![request], Task::Check(task.into()));
            }
        }
    }

    /// The executor knows only of the one reading, so the failures before it are added here.
    pub(super) fn take_in_reading(&mut self, id: CheckId, mut reading: Reading) {
        if let Some(last) = self.world.checks.get(&id).filter(|last| last.of == reading.of && !reading.has_passed()) {
            reading.failures = last.failures.saturating_add(1);
        }
        self.world.checks.insert(id, reading);
    }

    pub(super) fn forget_checks_that_have_ended(&mut self, looked_at: &Plans) {
        let has_checks =
            |id: &CheckId| self.plans.get(&id.plan).is_some_and(|report| !report.progress.checks.is_empty());
        self.world.checks.retain(|id, _| !looked_at.contains(&id.plan) || has_checks(id));
    }
}
