//! Runs a passage's hooks, each once, whatever crashes.
//!
//! A run is stored, with the name of its Job, before that Job is created. So a second attempt to create it finds the
//! first. Once the Job has been seen it is never created again, and once it has ended that is stored too.

use serde_json::Value;

use super::{one_passage::OnePassage, trial};
use crate::{
    kinds::{Tier, neighbour::JOB},
    object::{Cluster, Digest, Json, Key, ObjectId, Packed, marks},
    plan::{
        procedure::Hook,
        spec::{HookPoint, OnFailure},
    },
    planner::{
        decision::{Direction, Next},
        gate::{Pass, Proposal, Verdict, incoming_side, turn, writing},
        reason::{Hold, HoldReason, Prerequisite, Wait},
        step::Op,
    },
    state::{
        migration::Controls,
        passage::{HookRun, Milestone, RunState, Way},
    },
    world::Live,
};

/// A Job's name has to fit in a label of its pods, with the digest after it.
const LONGEST_PREFIX: usize = 50;

/// Open once the hooks at `point` have run, one after another. Each runs on all the clusters of a wave at once.
pub fn run(passage: &OnePassage<'_>, point: HookPoint) -> Verdict {
    if passage.stored.milestone >= Milestone::after(point) {
        return Verdict::Go;
    }
    for turn in
        in_order(passage, point).chunk_by(|one, next| (one.wave, &one.hook.name) == (next.wave, &next.hook.name))
    {
        match incoming_side::gravest(turn.iter().map(|one| on_one_cluster(passage, one))) {
            Verdict::Go => {}
            closed => return closed,
        }
    }
    passage.reach(Milestone::after(point));
    Verdict::Go
}

/// One hook on one cluster.
struct Placed<'a> {
    wave: u32,
    hook: &'a Hook,
    cluster: &'a Cluster,
}

fn in_order<'a>(passage: &OnePassage<'a>, point: HookPoint) -> Vec<Placed<'a>> {
    let mut all = Vec::new();
    for hook in passage.stored.hooks_at(point) {
        let place = |cluster| Placed { wave: wave_of(passage, cluster), hook, cluster };
        all.extend(passage.stored.clusters_of(hook).into_iter().map(place));
    }
    all.sort_by_key(|one| one.wave);
    all
}

/// A cluster that is no target counts as one of the first wave. The way back has only one.
fn wave_of(passage: &OnePassage<'_>, cluster: &Cluster) -> u32 {
    let version = &passage.record.version;
    match passage.stored.way {
        Way::Move => version.rollout.wave(cluster).max(version.first_wave()),
        Way::Revert => 0,
    }
}

/// A workload waits for the `BeforeStart` hooks of its own wave, and of those before it.
pub fn workload_may_start(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let object = step.object;
    let starts = matches!(step.next(), Next::Do(op) if !matches!(op, Op::DryRun { .. }));
    if !starts || step.decision.is_upkeep || object.kind.tier < Tier::Workload {
        return Verdict::Go;
    }
    let passages = object.plans().filter_map(|plan| OnePassage::of(pass, plan));
    let awaited = passages.filter(|passage| passage.stored.milestone == Milestone::Begun).find_map(|passage| {
        let has_run = |one: &Placed<'_>| {
            let run = passage.stored.run_of(one.hook, one.cluster);
            run.is_some_and(|run| matches!(run.state, RunState::Succeeded | RunState::Skipped))
        };
        let wave = wave_of(&passage, &object.key.cluster);
        in_order(&passage, HookPoint::BeforeStart).into_iter().find(|one| one.wave <= wave && !has_run(one))
    });
    Verdict::unless(awaited.map(|one| Wait::For(Prerequisite::Hook(one.hook.name.clone()))))
}

/// A `BeforeStart` hook waits for all that the workloads of its wave would: their turn, and what their pods need.
fn wait_to_start(passage: &OnePassage<'_>, wave: u32) -> Option<Wait> {
    let OnePassage { pass, plan, .. } = *passage;
    let in_the_wave = pass
        .of_plan(plan)
        .filter(|step| step.decision.direction.is_up() && wave_of(passage, &step.object.key.cluster) == wave);
    let (workloads, support): (Vec<_>, Vec<_>) = in_the_wave.partition(|step| step.object.kind.tier >= Tier::Workload);
    // What is in a later sync wave than some workload waits for that, and so for the hook.
    let first_sync_wave = workloads.iter().map(|step| step.object.claim().sync_wave).min().unwrap_or(u32::MAX);
    let is_missing = |step: &&Proposal<'_>| {
        step.decision.direction == Direction::RISING && step.object.claim().sync_wave <= first_sync_wave
    };
    let missing = support.iter().find(is_missing).map(|step| Prerequisite::Applied(step.object.key.clone()));
    let conflict = writing::conflicts(pass).get(plan).cloned().map(Prerequisite::NoConflict);
    let its_turn = match passage.stored.way {
        Way::Move => turn::before_a_target(pass, plan, wave),
        Way::Revert => turn::before_waking(pass, plan),
    };
    its_turn.or(conflict.or(missing).map(Wait::For))
}

fn on_one_cluster(passage: &OnePassage<'_>, placed: &Placed<'_>) -> Verdict {
    let hook = placed.hook;
    let Some(run) = passage.stored.run_of(hook, placed.cluster) else { return begin(passage, placed) };
    let next_state = match &run.state {
        RunState::Succeeded | RunState::Skipped => return Verdict::Go,
        _ if !passage.is_saved() => return Verdict::Wait(Wait::Saving),
        RunState::Failed(why) => return after_a_failure(passage, run, why),
        RunState::Due | RunState::Running => follow_its_job(passage, hook, run),
    };
    match next_state {
        Ok(state) => set_state(passage, run, state),
        Err(wait) => Verdict::Wait(Wait::Behind(run.job.clone(), wait.into())),
    }
}

fn begin(passage: &OnePassage<'_>, &Placed { wave, hook, cluster }: &Placed<'_>) -> Verdict {
    if hook.at == HookPoint::BeforeStart
        && let Some(wait) = wait_to_start(passage, wave)
    {
        return Verdict::Wait(wait);
    }
    let job = hook.job.unpack();
    let written = job.text("/metadata/name");
    let prefix = written[..written.floor_char_boundary(LONGEST_PREFIX)].trim_end_matches(['-', '.']);
    let unique = Digest::of_bytes(format!("{} {}", passage.retry_token(), hook.name).as_bytes()).short();
    let id = ObjectId::new(JOB.kind(), job.text("/metadata/namespace"), &format!("{prefix}-{unique:.10}"));
    let run = HookRun { hook: hook.name.clone(), at: hook.at, job: id.on(cluster), state: RunState::Due };
    passage.passing().draft.runs.push(run);
    Verdict::Wait(Wait::Saving)
}

fn set_state(passage: &OnePassage<'_>, run: &HookRun, state: RunState) -> Verdict {
    if let Some(draft) = passage.passing().draft.runs.iter_mut().find(|draft| draft.job == run.job) {
        draft.state = state;
    }
    Verdict::Wait(Wait::Saving)
}

/// The run's next state, or what it waits for.
fn follow_its_job(passage: &OnePassage<'_>, hook: &Hook, run: &HookRun) -> Result<RunState, Wait> {
    let seen = passage.world.members.seen(&run.job);
    if let Some(wait) = Wait::to_know(seen) {
        let is_given_up = passage.has_abandoned(&run.job.cluster) && !wait.is_loading();
        return if is_given_up { Ok(RunState::Skipped) } else { Err(wait) };
    }
    match (seen.live(), &run.state) {
        (Some(job), _) if job.pods.is_finished() => outcome(passage, &run.job, job),
        (Some(_), RunState::Due) => Ok(RunState::Running),
        (Some(_), _) => {
            Err(Wait::Passage(format!("waiting for the hook {} to end: {} is running", hook.name, run.job)))
        }
        (None, RunState::Due) => create(passage, hook, &run.job),
        (None, _) => Ok(RunState::Failed("its Job was deleted before it had ended".into())),
    }
}

fn create(passage: &OnePassage<'_>, hook: &Hook, key: &Key) -> Result<RunState, Wait> {
    let failure = passage.world.failures.get(key);
    if let Some(refusal) = failure.filter(|failure| failure.refused) {
        return Ok(RunState::Failed(format!("{} refuses its Job: {}", key.cluster, refusal.message)));
    }
    if passage.is_suspended_on(&key.cluster) {
        return Err(Wait::Suspended);
    }
    passage.passing().steps.push((key.clone(), Op::StartHook(Packed::new(as_created(passage, hook, key)))));
    Err(failure.map_or(Wait::Step("create"), |failure| Wait::Applying(Some(failure.message.clone()))))
}

fn as_created(passage: &OnePassage<'_>, hook: &Hook, key: &Key) -> Value {
    let mut job = hook.job.unpack();
    job.set("/metadata/name", &*key.id.name);
    job.set_label(marks::PLAN, passage.plan.as_str());
    job.set_label(marks::HOOK_NAME, hook.name.as_str());
    // A Job that deleted itself while Homeward was down would look as if it had never run.
    job.unset("/spec/ttlSecondsAfterFinished");
    // One whose image cannot be pulled would otherwise never end.
    if !job.has("/spec/activeDeadlineSeconds") {
        job.set("/spec/activeDeadlineSeconds", passage.record.patience().as_secs().max(1));
    }
    job
}

fn outcome(passage: &OnePassage<'_>, key: &Key, job: &Live) -> Result<RunState, Wait> {
    let content = job.object.unpack();
    let Some(failed) = content.condition("Failed").filter(|_| content.condition_is("Failed") == Some(true)) else {
        return Ok(RunState::Succeeded);
    };
    let Some(log) = passage.world.hook_logs.get(key) else {
        passage.passing().steps.push((key.clone(), Op::ReadLog(job.uid.clone())));
        return Err(Wait::Step("read the log of"));
    };
    let reason = [failed.text("/message"), failed.text("/reason")].into_iter().find(|text| !text.is_empty());
    Ok(RunState::Failed(format!("{}\n{log}", reason.unwrap_or("its Job has failed")).trim_end().into()))
}

fn after_a_failure(passage: &OnePassage<'_>, run: &HookRun, why: &str) -> Verdict {
    let record = passage.record;
    let rolls_back = record.version.rollout.on_failure == OnFailure::Rollback && record.is_on_trial();
    if rolls_back && passage.stored.way == Way::Move {
        trial::fail(passage, format!("the hook {} has failed on {}: {why}", run.hook, run.job.cluster));
        return Verdict::Wait(Wait::Saving);
    }
    let reason = HoldReason::HookFailed { hook: run.hook.clone(), job: run.job.clone(), why: why.into() };
    let hold = Hold::on_object(reason, &run.job, None);
    if hold.is_approved(passage.controls()) {
        return set_state(passage, run, RunState::Skipped);
    }
    if passage.controls().approved.contains(&Controls::retrying(&hold.token)) {
        passage.passing().draft.forget_runs(|other| other.job == run.job);
        return Verdict::Wait(Wait::Saving);
    }
    Verdict::Hold(hold)
}
