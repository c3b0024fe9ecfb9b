//! The promises about the Jobs of hooks.

use std::collections::{BTreeMap, BTreeSet};

use super::verdict::{Verdict, require};
use crate::{
    object::{Json, ObjectId, marks},
    simulator::{
        fake::{Change, Servers},
        history::Git,
    },
};

pub const HOOK_RUNS_ONCE: &str = "a hook runs once for each commit or retry at most";
pub const NO_JOBS: &str = "the Jobs of hooks go with their plan";

#[derive(Default)]
pub struct Hooks {
    /// Every Job that has been created, by the name of its hook.
    jobs: BTreeMap<String, Vec<ObjectId>>,
    succeeded: BTreeSet<String>,
    pub retries: usize,
}

impl Hooks {
    /// Of any change to a member, whoever has made it.
    pub fn observe_a_job(&mut self, git: &Git, Change { id, before, after, .. }: &Change) -> Verdict {
        let Some(hook) = after.label(marks::HOOK_NAME) else { return Ok(()) };
        if after.condition_is("Complete") == Some(true) {
            self.succeeded.insert(hook.into());
        }
        if !before.is_null() {
            return Ok(());
        }
        let jobs = self.jobs.entry(hook.into()).or_default();
        jobs.push(id.clone());
        // A commit that fails and is rolled back makes a second pass.
        let passes_each = 1 + usize::from(git.plans().any(|plan| plan.rollout.rollback));
        require(jobs.len() <= passes_each * (git.0.len() + self.retries), HOOK_RUNS_ONCE, || format!("{jobs:?}"))
    }

    pub fn has_succeeded(&self, hook: &str) -> bool {
        self.succeeded.contains(hook)
    }
}

pub fn judge_the_jobs(servers: &Servers) -> Verdict {
    let left = servers.objects.values().flatten().find(|(id, _)| id.kind.is("batch", "Job"));
    require(left.is_none(), NO_JOBS, || format!("{:?} is left", left.map(|(id, _)| id.to_string())))
}
