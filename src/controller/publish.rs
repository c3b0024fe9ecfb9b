//! Keeps each plan's Migration in step with its report.

use super::{Controller, backoff::BackoffPolicy, queue::LockRequest};
use crate::{
    executor::{Close, Lock, Publish, Task},
    object::PlanName,
    planner::{Activity, Plans, Report},
    state::migration::{ClusterState, Controls, Phase},
};

impl Controller {
    pub(super) fn publish(&mut self, plans: &Plans) {
        let mut closing = Vec::new();
        for plan in plans {
            let lock = Lock::Migration(plan.clone());
            self.outdated_statuses.remove(&lock);
            self.queue.cancel_progress(plan);
            if let Some(migration) = self.world.migrations.get(plan)
                && self.is_over(plan)
            {
                if !self.queue.is_busy(&lock) {
                    let event = self.plans.get(plan).and_then(|report| report.event.clone());
                    closing.push(Close { migration: migration.clone(), event });
                }
                self.outdated_statuses.insert(lock);
            } else {
                self.update_migration(plan, lock);
            }
        }
        if !closing.is_empty() {
            let locks = closing.iter().map(|close| Lock::Migration(close.migration.metadata.name.clone())).collect();
            self.queue.start_shared(Lock::Archive, locks, || Task::Close(closing));
        }
    }

    /// Whether the plan's Migration is to be archived and deleted.
    fn is_over(&self, plan: &PlanName) -> bool {
        match self.plans.get(plan) {
            Some(report) => report.activity == Activity::Finished,
            // The Migration is left from a plan that was never accepted, and that has gone from Git. That is certain
            // only if Git has been read, and has no plan whose name cannot be read.
            None => self.world.head.as_ref().is_some_and(|head| head.catalog.nameless.is_empty()),
        }
    }

    /// Starts a write of the plan's Migration, unless that shows the plan's report already.
    fn update_migration(&mut self, plan: &PlanName, lock: Lock) {
        let Some(report) = self.plans.get(plan) else { return };
        // After a restart every plan is loading. Writing that would make one that is Ready look otherwise.
        if matches!(report.activity, Activity::Finished | Activity::Loading) {
            return;
        }
        let existing = self.world.migrations.get(plan);
        let controls = remaining_controls(self.world.controls(plan), report);
        let is_up_to_date = existing.is_some_and(|migration| {
            migration.spec == controls && migration.shows(&report.progress, report.event.as_ref())
        });
        if is_up_to_date {
            return;
        }
        self.outdated_statuses.insert(lock.clone());

        // A change of phase, and where a plan comes to rest, are written at once. Mere progress is rate-limited. So is
        // the news that work has begun, while there is a backlog: a plan that ends before its turn needs one write.
        let stored = existing.and_then(|migration| migration.status.as_ref());
        let has_begun =
            matches!(report.progress.phase, Phase::Progressing | Phase::Reverting) && self.may_defer([&lock]);
        let is_only_progress = report.activity == Activity::Moving
            && (has_begun || stored.is_none_or(|stored| stored.progress.phase == report.progress.phase));
        let request = if is_only_progress {
            LockRequest::new(lock, "report on", BackoffPolicy::Status)
        } else {
            LockRequest::new(lock, "update", BackoffPolicy::Step)
        };
        if self.queue.may_start(&request, 0) && (!is_only_progress || self.queue.allows_progress(plan)) {
            let publish = Publish {
                plan: plan.clone(),
                existing: existing.cloned(),
                controls,
                progress: report.progress.clone(),
                event: report.event.clone(),
            };
            self.queue.start(vec![request], Task::Publish(publish.into()));
        }
    }
}

/// Approvals end when the plan comes to rest, so that a later step cannot use them.
fn remaining_controls(controls: &Controls, report: &Report) -> Controls {
    let mut controls = controls.clone();
    if !report.activity.has_work_left() {
        controls.approved.clear();
        let clusters = &report.progress.clusters;
        controls.abandoned.retain(|name| {
            clusters.iter().any(|cluster| cluster.name == *name && cluster.state == ClusterState::Unknown)
        });
    }
    controls
}
