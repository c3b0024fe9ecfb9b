//! Lets go of what a passage no longer needs: old Jobs, weights that the traffic has left, and in the end itself.

use super::{one_passage::OnePassage, routes};
use crate::{
    object::Key,
    planner::{reason::Wait, step::Op},
    state::passage::{Milestone, Way},
    work,
};

pub fn up(passage: &OnePassage<'_>) {
    let stored = passage.stored;
    for job in &stored.old_jobs {
        match delete(passage, job) {
            Some(wait) => passage.passing().waits.push((job.clone(), wait)),
            None => drop(passage.passing().draft.old_jobs.remove(job)),
        }
    }
    let version = &passage.record.version;
    let has_left_them =
        stored.milestone >= if stored.way == Way::Move { Milestone::Shifted } else { Milestone::Retired };
    if has_left_them {
        let_go_of_unlisted_weights(passage);
    }
    if stored.is_over(version) && (version.claims.is_empty() || version.procedure.is_none()) {
        let mut passing = passage.passing();
        passing.has_ended = stored.jobs().next().is_none() && stored.traffic.weights.is_empty();
        if !stored.runs.is_empty() {
            passing.draft.forget_runs(|_| true);
        }
    }
}

/// None once the Job is known to be gone.
fn delete(passage: &OnePassage<'_>, job: &Key) -> Option<Wait> {
    let seen = passage.world.members.seen(job);
    let step = match (Wait::to_know(seen), seen.live()) {
        (Some(wait), _) => return (wait.is_loading() || !passage.has_abandoned(&job.cluster)).then_some(wait),
        (None, Some(live)) if live.terminating => return None,
        (None, Some(_)) if passage.is_suspended_on(&job.cluster) => return Some(Wait::Suspended),
        (None, Some(live)) => Op::Delete(live.clone()),
        (None, None) if passage.world.confirmed.contains(job) => return None,
        // The write that creates it may still be on its way.
        (None, None) => Op::Confirm { work: work::karmada_name(&job.id) },
    };
    let failure = passage.world.failures.get(job).map(|failure| Wait::Applying(Some(failure.message.clone())));
    let wait = failure.unwrap_or(Wait::Step(step.verb()));
    passage.passing().steps.push((job.clone(), step));
    Some(wait)
}

fn let_go_of_unlisted_weights(passage: &OnePassage<'_>) {
    let claims = &passage.record.version.claims;
    let is_listed = |key: &Key, weight: &_| claims.get(key).is_some_and(|claim| claim.weights.contains(weight));
    let mut weights = passage.stored.traffic.weights.clone();
    weights.retain(|key, weights| {
        weights.retain(|weight| is_listed(key, weight));
        !weights.is_empty()
    });
    if weights == passage.stored.traffic.weights {
        return;
    }
    match routes::unwritten(passage).filter(|lag| lag.other_plan().is_none()) {
        Some(lag) => passage.passing().waits.push((lag.route, lag.wait)),
        None => passage.passing().draft.traffic.weights = weights,
    }
}
