//! Keeps each plan's [`RolloutState`]: how a new version starts out, its health clock, and rolling it back.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{
    next::{Flow, Move, Next},
    others::Others,
    reason::Wait,
    slot::{Board, Slot},
    stall,
};
use crate::{
    head::Head,
    object::{ObjectId, PlanName},
    plan::{Claim, Exit, Version, rollout::show_duration, spec::OnFailure},
    state::{
        Baseline, Change, Checkpoint, DroppedClaim, PlanRecord, RolloutState,
        rollout_state::{Clock, Failure},
    },
    world::{Seen, World},
};

/// After this long, the pods and Events of an unhealthy workload are watched, to say why.
const EXPLAIN_AFTER: Duration = Duration::from_secs(10);
const COMMITS_KEPT: usize = 20;

/// The course with which `new` takes over from `old`.
pub fn succeed(head: &Head, name: &PlanName, old: &PlanRecord, new: &PlanRecord, others: &Others<'_>) -> RolloutState {
    let (before, after) = (&old.version, &new.version);
    let returns = !old.rollout_state.ready && old.last_ready().is_some_and(|ready| ready.digest == after.digest);
    let wakes_its_source = before.source.as_ref().is_some_and(|source| {
        let still_retired = after.retires() && after.source.as_ref().is_some_and(|now| now.cluster == source.cluster);
        let nowhere_new =
            after.targets.keys().all(|target| *target == source.cluster || before.targets.contains_key(target));
        let retired = old.rollout_state.ready || !old.awaits(Checkpoint::BeforeCutover);
        before.retires() && retired && !still_retired && nowhere_new && before.policy.exit != Exit::Finalize
    });
    let drops = before.claims.keys().any(|key| !after.claims.contains_key(key)) || wakes_its_source;
    let mut commits = if old.rollout_state.ready && old.rollout_state.failure.is_none() {
        Vec::new()
    } else {
        old.rollout_state.commits.clone()
    };
    commits.extend(head.changes.get(name).into_iter().flatten().cloned());
    RolloutState {
        fallback: inherit(name, old.last_ready().cloned(), after, others),
        commits: commits.split_off(commits.len().saturating_sub(COMMITS_KEPT)),
        going_back: new.removal.is_some() || returns || wakes_its_source,
        cutover: if drops { after.rollout.cutover.stricter(before.rollout.cutover) } else { after.rollout.cutover },
        ..RolloutState::default()
    }
}

/// Adds to `fallback` what `version` takes over from other plans, as those last had it Ready. A plan that is renamed
/// and broken in one commit must not be rolled back to nothing.
fn inherit(
    name: &PlanName,
    mut fallback: Option<Arc<Version>>,
    version: &Version,
    others: &Others<'_>,
) -> Option<Arc<Version>> {
    for (key, (_, ready)) in
        version.claims.keys().filter_map(|key| Some((key, others.giver(key).filter(|(other, _)| *other != name)?)))
    {
        let empty = || Arc::new(Version { claims: [].into(), manifests: [].into(), ..ready.clone() });
        let fallback = Arc::make_mut(fallback.get_or_insert_with(empty));
        // Every copy comes along, or a source could be kept down with nothing in its place.
        let clusters = ready.targets.keys().chain(ready.source.iter().map(|source| &source.cluster));
        let copies = clusters.map(|cluster| key.id.on(cluster)).filter(|copy| others.giver(copy).is_some());
        for key in copies.flat_map(|copy| [ObjectId::namespace(&copy.id.namespace).on(&copy.cluster), copy]) {
            let Some(claim) = ready.claims.get(&key) else { continue };
            fallback.manifests.extend(ready.manifest(claim).map(|manifest| (manifest.digest, manifest.clone())));
            fallback.claims.entry(key).or_insert_with(|| claim.clone());
        }
    }
    fallback
}

/// Whether the version in force can still fail.
pub fn is_on_trial(record: &PlanRecord) -> bool {
    !record.rollout_state.ready
        && !record.is_returning()
        && record.rollout_state.failure.is_none()
        && record.removal.is_none()
}

/// Whether an earlier version may yet be put back in force.
pub fn may_roll_back(record: &PlanRecord) -> bool {
    is_on_trial(record)
        && record.rollout_state.fallback.is_some()
        && record.version.rollout.on_failure == OnFailure::Rollback
}

pub fn explains_after(record: &PlanRecord) -> Duration {
    EXPLAIN_AFTER.min(stall::patience(record))
}

/// Every rollout is unhealthy for a moment, and that needs no explaining.
pub fn wants_explanations(record: &PlanRecord, now: Timestamp) -> bool {
    let stalled_for = record.rollout_state.stall.as_ref().map(|stall| stall.age(now)).unwrap_or_default();
    record.rollout_state.ready || record.rollout_state.clock.reading(now).max(stalled_for) >= explains_after(record)
}

/// What a pass has found out about each plan's course.
#[derive(Default)]
pub struct Courses<'a> {
    changed: BTreeMap<&'a PlanName, RolloutState>,
    /// The plans that are Failed, and why.
    pub failed: BTreeMap<&'a PlanName, String>,
    pub wake_at: BTreeMap<&'a PlanName, Timestamp>,
}

impl<'a> Courses<'a> {
    pub fn of(&mut self, plan: &'a PlanName, board: &Board<'_>) -> &mut RolloutState {
        self.changed.entry(plan).or_insert_with(|| board.record(plan).rollout_state.clone())
    }

    pub fn wake(&mut self, plan: &'a PlanName, time: Timestamp) {
        self.wake_at.entry(plan).and_modify(|at| *at = time.min(*at)).or_insert(time);
    }

    pub fn is_changing(&self, plan: &PlanName, board: &Board<'_>) -> bool {
        self.changed.get(plan).is_some_and(|course| *course != board.record(plan).rollout_state)
    }

    /// Notes the versions that have become Ready, and runs the clocks of those that have not.
    pub fn advance(&mut self, board: &Board<'a>, moves: &[Move]) {
        for (plan, standing) in board.admission.plans.iter().filter(|(_, standing)| standing.saved) {
            let (record, own) = (board.record(plan), board.of(plan));
            stall::run_clock(plan, board, moves, self);
            if record.rollout_state.ready || standing.record.is_none() || record.version.claims.is_empty() {
                continue;
            }
            let let_go = record.dropped.is_empty() || own.iter().any(|index| moves[*index].lingers);
            if let_go && own.iter().all(|index| matches!(moves[*index].next, Next::Done)) {
                let course = self.of(plan, board);
                let (failure, commits) = (course.failure.take(), std::mem::take(&mut course.commits));
                let commits = if failure.is_some() { commits } else { Vec::new() };
                // With no copy to cut over from so far, the pause is kept for any that turns up.
                let is_to_pause = course.cutover.pauses() && course.passed < Some(Checkpoint::Cutover);
                let (stage, cutover) = if is_to_pause {
                    (Checkpoint::BeforeCutover, course.cutover)
                } else {
                    (Checkpoint::Cutover, Default::default())
                };
                *course = RolloutState {
                    ready: true,
                    passed: Some(stage),
                    cutover,
                    failure,
                    commits,
                    ..RolloutState::default()
                };
            } else if is_on_trial(record) {
                self.run_clock(plan, board, moves);
            }
        }
    }

    fn run_clock(&mut self, plan: &'a PlanName, board: &Board<'a>, moves: &[Move]) {
        let (record, now) = (board.record(plan), board.world.now);
        let own = || board.of(plan).iter().map(|index| (&board.slots[*index], &moves[*index]));
        if own().any(|(slot, planned)| {
            matches!(slot.seen, Seen::Loading) || matches!(planned.next, Next::Wait(Wait::Loading))
        }) {
            return;
        }
        let rising = || own().filter(|(_, planned)| matches!(planned.flow, Flow::Up { .. }));
        let wave = |slot: &Slot<'_>| record.version.rollout.wave(&slot.key.cluster);
        let sick = rising()
            .filter_map(|(slot, planned)| Some((slot, sickness(slot, planned)?)))
            .min_by_key(|(slot, _)| wave(slot));
        let stopped = rising().any(|(slot, planned)| slot.suspended && !matches!(planned.next, Next::Done))
            || own().any(|(_, planned)| matches!(planned.next, Next::Wait(Wait::Unreachable(_))));
        // Between two sightings of a sick object there are steps, which would stop and start the clock for nothing.
        let working = rising()
            .any(|(_, planned)| matches!(planned.next, Next::Store(_) | Next::Do(_) | Next::Wait(Wait::Applying(_))));
        let old = record.rollout_state.clock;
        let clock = match &sick {
            Some((slot, _)) if !stopped && wave(slot) > old.wave => {
                Clock { wave: wave(slot), spent: Duration::ZERO, since: Some(now) }
            }
            Some(_) if !stopped => Clock { since: old.since.or(Some(now)), ..old },
            None if working && !stopped => old,
            _ => old.stopped(now),
        };
        if clock != old {
            self.of(plan, board).clock = clock;
        }
        let timeout = record.version.rollout.health_timeout;
        let times = [explains_after(record), timeout].into_iter().filter_map(|time| clock.reaches(time));
        times.filter(|time| *time > now).for_each(|time| self.wake(plan, time));

        let Some((slot, why)) = sick.filter(|_| !stopped && clock.reading(now) >= timeout) else { return };
        let cause = format!("{} was unhealthy for {}: {why}", slot.key, show_duration(timeout));
        if record.version.rollout.on_failure == OnFailure::Rollback {
            self.of(plan, board).failure = Some(Failure { version: record.version.digest, cause: cause.clone() });
        }
        self.failed.insert(plan, cause);
    }

    /// The records to store. One that is being replaced anyway is left to the next pass.
    pub fn changes(&self, board: &Board<'_>) -> Vec<Change> {
        let changed = self
            .changed
            .iter()
            .filter(|(plan, _)| self.is_changing(plan, board) && board.admission.plans[**plan].saved);
        let change = |(plan, course): (&&PlanName, &RolloutState)| {
            let old = board.record(plan);
            let record = PlanRecord { rollout_state: course.clone(), ..old.clone() };
            let fails = course.failure.is_some() && old.rollout_state.failure.is_none();
            Change::Plan((*plan).clone(), Some(if fails { roll_back(board.world, record) } else { record }.into()))
        };
        changed.map(change).collect()
    }
}

fn sickness<'a>(slot: &'a Slot<'_>, planned: &'a Move) -> Option<&'a str> {
    match &planned.next {
        Next::Wait(Wait::Unhealthy(why) | Wait::Applying(Some(why))) => Some(why),
        Next::Do(_) => {
            slot.world.failures.get(slot.key).filter(|failure| failure.refused).map(|failure| &*failure.message)
        }
        _ => None,
    }
}

/// Puts the fallback in force. What was overwritten or retired is restored whatever the policy; `preserve` still
/// keeps what the failed version created.
fn roll_back(world: &World, mut record: PlanRecord) -> PlanRecord {
    let failed = record.version.clone();
    let nothing = || {
        Arc::new(Version { digest: Default::default(), claims: [].into(), manifests: [].into(), ..(*failed).clone() })
    };
    record.version = record.rollout_state.fallback.clone().unwrap_or_else(nothing);
    let version = &record.version;
    record.dropped.retain(|key, outgoing| outgoing.preserves || !version.claims.contains_key(key));
    for (key, claim) in failed.claims.iter().filter(|(key, _)| !version.claims.contains_key(*key)) {
        let created = !claim.is_source()
            && world.ledger.object_record(key).is_some_and(|entry| entry.baseline == Baseline::Absent);
        let exit = claim.exit.min(if created { Exit::Preserve } else { Exit::Revert });
        record
            .dropped
            .entry(key.clone())
            .or_insert(DroppedClaim { claim: Claim { exit, ..claim.clone() }, preserves: false });
    }
    let RolloutState { fallback, commits, failure, cutover, .. } = record.rollout_state;
    let cutover = cutover.stricter(record.version.rollout.cutover);
    PlanRecord {
        rollout_state: RolloutState {
            fallback,
            commits,
            failure,
            cutover,
            going_back: true,
            ..RolloutState::default()
        },
        ..record
    }
}
