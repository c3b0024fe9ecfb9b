//! Keeps each plan's Migration in step with its report.

use super::{Controller, backoff::Pace};
use crate::{
    executor::{Close, Lock, Publish, Task},
    planner::{Activity, Plans, Report},
    state::migration::{ClusterState, Decisions},
};

impl Controller {
    pub(super) fn publish(&mut self, plans: &Plans) {
        let readable = self.world.head.as_ref().is_some_and(|head| head.catalog.nameless.is_empty());
        let mut over = Vec::new();
        for plan in plans {
            let (lock, existing, report) =
                (Lock::Migration(plan.clone()), self.world.migrations.get(plan), self.plans.get(plan));
            self.unreported.remove(&lock);
            self.queue.has_shown(plan);
            // A Migration with no plan at all is left from one that was never accepted.
            if let Some(migration) =
                existing.filter(|_| report.map_or(readable, |report| report.activity == Activity::Finished))
            {
                let event = report.and_then(|report| report.event.clone());
                over.extend((!self.queue.is_busy(&lock)).then(|| Close { migration: migration.clone(), event }));
                self.unreported.insert(lock);
                continue;
            }
            // A restart must not make a plan that is Ready look otherwise while its watches start.
            let Some(report) =
                report.filter(|report| !matches!(report.activity, Activity::Finished | Activity::Loading))
            else {
                continue;
            };
            let (decisions, stored) =
                (remaining(self.world.decisions(plan), report), existing.and_then(|m| m.status.as_ref()));
            let current = existing.is_some_and(|migration| {
                migration.spec == decisions && migration.shows(&report.progress, report.event.as_ref())
            });
            if current {
                continue;
            }
            self.unreported.insert(lock.clone());
            // Progress is reported at a pace. Where a plan ends up, and that it has left there, is reported at once.
            let progress = report.activity == Activity::Moving
                && stored.is_none_or(|stored| stored.progress.phase == report.progress.phase);
            let claim = if progress { (lock, "report on", Pace::Status) } else { (lock, "update", Pace::Step) };
            if self.queue.is_free(&claim, 0) && (!progress || self.queue.allows_progress(plan)) {
                let (progress, event) = (report.progress.clone(), report.event.clone());
                let publish = Publish { plan: plan.clone(), existing: existing.cloned(), decisions, progress, event };
                self.queue.start(vec![claim], Task::Publish(publish.into()));
            }
        }
        if !over.is_empty() {
            let locks = over.iter().map(|close| Lock::Migration(close.migration.metadata.name.clone())).collect();
            self.queue.start_shared(Lock::Archive, locks, || Task::Close(over));
        }
    }
}

/// Approvals end when the plan comes to rest, so that a later step cannot use them.
fn remaining(decisions: &Decisions, report: &Report) -> Decisions {
    let mut decisions = decisions.clone();
    if !report.activity.has_work_left() {
        decisions.approved.clear();
        let clusters = &report.progress.clusters;
        decisions.abandoned.retain(|name| {
            clusters.iter().any(|cluster| cluster.name == *name && cluster.state == ClusterState::Unknown)
        });
    }
    decisions
}
