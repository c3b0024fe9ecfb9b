//! Starts the checks of what moves need on their targets, and keeps the answers while those moves are under way.

use std::{collections::BTreeMap, time::Duration};

use super::{Controller, backoff::BackoffPolicy, queue::LockRequest};
use crate::{
    executor::{Lock, Preflights, Task},
    object::{Cluster, PlanName},
    planner::Plans,
    state::Finding,
    words::gather,
    world::{Preflight, PreflightRequest},
};

impl Controller {
    /// One task for each target at a time, so that its lists are made once for all the plans that are waiting.
    pub(super) fn make_preflights(&mut self, looked_at: &Plans, moving: BTreeMap<PlanName, Vec<PreflightRequest>>) {
        self.world.preflights.retain(|plan, _| !looked_at.contains(plan) || moving.contains_key(plan));
        for (target, requests) in gather(moving.into_values().flatten().map(|one| (one.target.clone(), one))) {
            let request = LockRequest::new(Lock::Preflight(target), "check", BackoffPolicy::Secondary);
            self.awaiting_preflights.extend(requests.iter().map(|one| one.plan.clone()));
            if self.queue.may_start(&request, 0) {
                self.queue.start(vec![request], Task::Preflight(Preflights { requests, plans: self.world.versions() }));
            }
        }
    }

    pub(super) fn take_in_preflights(&mut self, answers: Vec<(PlanName, Cluster, Preflight)>, now: Duration) {
        if answers.is_empty() {
            return;
        }
        let at = self.world.now + now.saturating_sub(self.last_pass);
        for (plan, target, answer) in answers {
            let of_the_plan = self.world.preflights.entry(plan.clone()).or_default();
            let known = of_the_plan.get(&target).map_or(&[][..], |earlier| &earlier.found.findings);
            let is_new = |new: &&Finding| !known.iter().any(|old| (old.check, old.key()) == (new.check, new.key()));
            self.new_findings.push((plan.clone(), answer.found.findings.iter().filter(is_new).cloned().collect()));
            of_the_plan.insert(target, Preflight { at, ..answer }.into());
            self.awaiting_preflights.insert(plan);
        }
        self.new_findings.retain(|(_, findings)| !findings.is_empty());
        for plan in std::mem::take(&mut self.awaiting_preflights) {
            self.agenda.add_lock(&Lock::Migration(plan));
        }
    }
}
