//! Runs the tasks that the planner asks for on volumes, and breaks off any that it no longer does.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::sync::watch;

use super::{
    Controller,
    backoff::BackoffPolicy,
    queue::LockRequest,
    running_copy::{Readings, RunningCopy},
};
use crate::{
    api::Meter,
    executor::{Lock, Task, VolumeWork},
    object::Key,
    planner::VolumeTask,
    world::{Answer, CopyResult},
};

/// A copy's progress is read after a tenth of the time that it has run, within these bounds. Each reading is a line in
/// the log and a write to the hub.
const SOONEST_READING: Duration = Duration::from_secs(1);
const LATEST_READING: Duration = Duration::from_secs(10);

impl Controller {
    pub(super) fn run_volume_tasks(&mut self, tasks: BTreeMap<Key, Option<VolumeTask>>, now: Duration) {
        for (key, task) in tasks {
            if let Some(running) = self.copies.get_mut(&key) {
                if task.is_none_or(|task| task.digest() != running.digest) {
                    running.is_wanted = None;
                }
            } else if let Some(task) = task {
                self.start_volume_task(key, task, now);
            }
        }
    }

    fn start_volume_task(&mut self, key: Key, task: VolumeTask, now: Duration) {
        let request = LockRequest::new(Lock::Copy(key.clone()), task.verb(), BackoffPolicy::Step);
        // The task was planned from the custody as it was, and the one that is being stored may have another holder.
        if self.queue.is_busy(&Lock::Custody(key.clone())) || !self.queue.may_start(&request, 0) {
            return;
        }
        let is_a_clean_up = matches!(task, VolumeTask::CleanUp(_));
        // Whatever was done before may be undone now. A refusal stays in sight until there is another answer.
        let copies = &mut self.world.copies;
        copies.answers.retain(|of, answer| *of != key || !matches!(answer.result, CopyResult::Done(_)));
        if !is_a_clean_up {
            copies.clean_ups.remove(&key);
        }

        let (sender, is_wanted) = watch::channel(());
        let meter = Arc::<Meter>::default();
        let next_reading = now + SOONEST_READING;
        self.queue.backoff.set_alarm(&request.lock, next_reading);
        let running = RunningCopy {
            digest: task.digest(),
            is_a_clean_up,
            readings: Readings::of(meter.clone()),
            began: now,
            next_reading,
            is_wanted: Some(sender),
        };
        self.copies.insert(key.clone(), running);
        self.queue.start(vec![request], Task::Volume(VolumeWork { key, task, meter, is_wanted }));
    }

    pub(super) fn read_meters(&mut self, now: Duration) {
        for (key, running) in self.copies.iter_mut().filter(|(_, running)| running.next_reading <= now) {
            let elapsed = now.saturating_sub(running.began);
            if let Some(progress) = running.readings.take(now) {
                self.world.copies.under_way.insert(key.clone(), progress);
            }
            running.next_reading = now + (elapsed / 10).clamp(SOONEST_READING, LATEST_READING);
            self.queue.backoff.set_alarm(&Lock::Copy(key.clone()), running.next_reading);
        }
    }

    pub(super) fn take_in_copy(&mut self, key: &Key, result: Option<CopyResult>, now: Duration) {
        let copies = &mut self.world.copies;
        copies.under_way.remove(key);
        let Some((running, result)) = self.copies.remove(key).zip(result) else { return };
        let answers = if running.is_a_clean_up { &mut copies.clean_ups } else { &mut copies.answers };
        let at = self.world.now + now.saturating_sub(self.last_pass);
        answers.insert(key.clone(), Answer { of: running.digest, at, result });
    }

    /// For a process that is about to end. The next one takes each copy up again.
    pub fn break_off_copies(&mut self) {
        self.copies.values_mut().filter(|running| !running.is_a_clean_up).for_each(|running| running.is_wanted = None);
    }
}
