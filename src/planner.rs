//! Decides what to do next. It is pure: no IO, no clock, no async. `diff`, `sync` and `run` all call [`plan`].
//!
//! ```text
//! admit   which version of each plan supplies the claims
//! slot    for each Key: its claims, entry, Work and live object, and from them its goal
//! next    for each Key alone: the next step towards that goal
//! volumes holds what would wake on old data
//! stall   holds a rollback that does not end
//! gate    across Keys: which of those steps may go now
//! course  for each plan: what has been Ready, and for how long it has been unhealthy
//! report  for each plan: its phase, derived from all of the above
//! ```
//!
//! There is no code for rolling back. An object that loses its last claim gets the goal [`slot::Goal::Leave`].
//! Only the next step is planned, from what is observed, so a crash between any two writes needs no recovery.

mod admit;
mod clusters;
mod copies;
mod course;
mod damage;
mod gate;
mod interest;
mod next;
mod offline;
mod others;
mod reason;
mod removal;
mod report;
mod scope;
mod slot;
mod stall;
mod step;
mod ties;
mod volumes;
mod warn;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use self::{course::Courses, next::Next};
pub use self::{
    offline::{Agreement, Dispute, reconcile_offline},
    report::{Activity, ReplanAfter, Report},
    scope::{Index, Plans, Scope},
    step::{Action, Batch, Edit, Effect, Op, Planned, Step, as_manifest, resurrect},
    warn::{copies_that_follow, unknown_fields},
};
use crate::{
    object::{Key, ObjectId, PlanName},
    state::{Baseline, Change, ObjectRecord, PlanRecord},
    world::{Subject, World},
};

#[derive(Debug, Default)]
pub struct Outcome {
    /// Writes to the ledger that may go now.
    pub ledger: Vec<Change>,
    /// Other steps that may go now.
    pub batches: Vec<Batch>,
    /// What is to happen to each object, now or later.
    pub changes: Vec<Planned>,
    pub plans: BTreeMap<PlanName, Report>,
    /// The objects that have a Work, and whether the built-in dispatcher may apply it.
    pub works: Vec<(Key, bool)>,
    /// Something that matters is being read for the first time.
    pub loading: bool,
    /// The head was traced against records that have changed since, and must be read again.
    pub stale_head: bool,
    /// Something is amiss that no single plan answers for, so the next pass must look at them all.
    pub whole_passes: bool,
    /// The objects whose members are to be surveyed now.
    pub surveys: Vec<Subject>,
    /// All that are to be stopped or deleted, now or later, and have not been surveyed.
    pub unsurveyed: Vec<Subject>,
    /// Namespaces for which there is something to do. Only a pass over all of their plans may do it.
    pub namespaces: BTreeSet<ObjectId>,
    /// The record of each plan, as it is to be.
    pub records: BTreeMap<PlanName, Arc<PlanRecord>>,
}

pub fn plan(world: &World, scope: &Scope) -> Outcome {
    let admission = admit::admit(world, scope);
    let board = slot::Board::new(world, &admission);
    let mut moves: Vec<_> = board.slots.iter().map(|slot| next::next(slot, &board)).collect();
    let data_notes = volumes::hold_old_data(&board, &mut moves);
    stall::hold_overdue(&board, &mut moves);
    let mut courses = Courses::default();
    let witnesses = gate::apply(&board, &mut moves, &mut courses);
    courses.advance(&board, &moves);

    let mut outcome = Outcome {
        ledger: [admission.changes(world), courses.changes(&board), data_notes].concat(),
        plans: report::plans(&board, &moves, &courses),
        loading: admission.loading,
        stale_head: admission.stale_head,
        whole_passes: admission.whole_passes,
        records: admission.records().map(|(name, record)| (name.clone(), record.clone())).collect(),
        ..Outcome::default()
    };
    let checks_for = |plans: &[&PlanName]| {
        board.checks(plans.iter().flat_map(|plan| witnesses.get(plan)).flatten().copied().collect::<BTreeSet<_>>())
    };
    let mut down: BTreeMap<Vec<&PlanName>, Vec<Step>> = BTreeMap::new();
    for (slot, planned) in board.slots.iter().zip(moves) {
        let (key, goes_down) = (slot.key.clone(), planned.flow.is_down());
        outcome.works.extend(slot.work().map(|_| (key.clone(), slot.is_dispatchable())));
        if key.id.is_namespace() && !matches!(planned.next, Next::Done) {
            outcome.namespaces.insert(key.id.clone());
        }
        if let Some((purpose, live)) = next::dependents::purpose(&planned).zip(slot.live()) {
            let subject = || Subject { key: key.clone(), live: live.clone(), purpose };
            outcome.surveys.extend(planned.wants_survey.then(subject));
            outcome.unsurveyed.extend(next::dependents::is_unsurveyed(slot, &planned).then(subject));
        }
        let change = |plan: &PlanName, (action, effect): (Action, Effect)| Planned {
            plan: plan.clone(),
            key: key.clone(),
            action,
            effect,
            live: slot.live().cloned(),
            down: goes_down || action == Action::Retire,
            wave: slot.claim().wave,
            cuts_over: gate::cuts_over(slot, &board),
            goes_with: planned.goes_with.clone(),
        };
        if let Some((key, pod)) = planned.deletes_pod {
            let deletion = change(slot.plan(), (Action::Delete, Effect::Write(Op::Delete(pod.clone()))));
            outcome.changes.push(Planned { key, live: Some(pod), cuts_over: false, ..deletion });
        }
        outcome.changes.extend(planned.action.map(|action| change(slot.plan(), action)));
        outcome.changes.extend(next::retirement_by_heir(slot).map(|(plan, action)| change(plan, action)));
        let identity = world.identities.get(&key.cluster);
        let step = |op| Step {
            key: slot.key.clone(),
            api_version: slot.api_version().into(),
            identity: identity.cloned(),
            op,
        };
        outcome.batches.extend(planned.probe.map(|op| Batch { checks: Vec::new(), steps: vec![step(op)] }));
        match planned.next {
            Next::Store(entry) => {
                outcome.ledger.push(Change::Object(key, entry.map(|entry| dated(entry, slot).into())))
            }
            // A drain has checks of its own, and their failing must not hold up the plan's other workloads.
            Next::Do(op) if goes_down && op.drains() => {
                let checks = [checks_for(&slot.plans().collect::<Vec<_>>()), planned.pods].concat();
                outcome.batches.push(Batch { checks, steps: vec![step(op)] });
            }
            Next::Do(op) if goes_down && op.writes_to_member() && !planned.upkeep => {
                down.entry(slot.plans().collect()).or_default().push(step(op));
            }
            Next::Do(op) => outcome.batches.push(Batch { checks: board.checks(planned.checks), steps: vec![step(op)] }),
            Next::Wait(wait) => outcome.loading |= wait.is_loading(),
            _ => {}
        }
    }
    outcome.batches.extend(down.into_iter().map(|(plans, steps)| Batch { checks: checks_for(&plans), steps }));
    outcome
}

fn dated(entry: ObjectRecord, slot: &slot::Slot<'_>) -> ObjectRecord {
    let is_the_same = |stored: &ObjectRecord| match (&stored.baseline, &entry.baseline) {
        (Baseline::Whole { digest: old, .. }, Baseline::Whole { digest: new, .. }) => old == new,
        (old, new) => old == new,
    };
    match slot.entry.is_some_and(is_the_same) {
        true => entry,
        false => {
            ObjectRecord { taken: Timestamp::from_second(slot.world.now.as_second()).unwrap_or(entry.taken), ..entry }
        }
    }
}

/// What a reviewer should know, though it stops nothing.
pub fn warnings(world: &World) -> Vec<String> {
    warn::warnings(&slot::Board::new(world, &admit::admit(world, &Scope::Everything)))
}
