//! Decides what to do next. It is pure: no IO, no clock, no async. `diff`, `sync` and `run` all call [`plan`].
//!
//! ```text
//! admit   which version of each plan supplies the claims
//! slot    for each Key: its claims, entry, Work and live object, and from them its goal
//! next    for each Key alone: the next step towards that goal
//! gate    across Keys: which of those steps may go now
//! report  for each plan: its phase, derived from all of the above
//! ```
//!
//! There is no code for rolling back. An object that loses its last claim gets the goal [`slot::Goal::Leave`].
//! Only the next step is planned, from what is observed, so a crash between any two writes needs no recovery.

mod admit;
mod copies;
mod gate;
mod interest;
mod next;
mod offline;
mod reason;
mod removal;
mod report;
mod slot;
mod step;
mod warn;

use std::collections::{BTreeMap, BTreeSet};

use self::next::Next;
pub use self::{
    interest::{Interest, interest},
    offline::{Agreement, reconcile_offline},
    report::Report,
    step::{Action, Batch, Edit, Effect, Op, Planned, Step, resurrect},
};
use crate::{
    object::{Key, PlanName},
    state::Change,
    world::World,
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
    /// Works that the built-in dispatcher may apply.
    pub dispatchable: BTreeSet<Key>,
    /// Something that matters is being read for the first time.
    pub loading: bool,
    /// The head was traced against records that have changed since, and must be read again.
    pub stale_head: bool,
}

pub fn plan(world: &World) -> Outcome {
    let admission = admit::admit(world);
    let board = slot::Board::new(world, &admission);
    let mut moves: Vec<_> = board.slots.iter().map(|slot| next::next(slot, &board)).collect();
    let witnesses = gate::apply(&board, &admission, &mut moves);

    let mut outcome = Outcome {
        ledger: admission.changes(world),
        plans: report::plans(&board, &admission, &moves),
        loading: admission.loading,
        stale_head: admission.stale_head,
        ..Outcome::default()
    };
    let mut down: BTreeMap<Vec<&PlanName>, Vec<Step>> = BTreeMap::new();
    for (slot, planned) in board.slots.iter().zip(moves) {
        let key = slot.key.clone();
        if slot.is_dispatchable() {
            outcome.dispatchable.insert(key.clone());
        }
        if let Some((action, effect)) = planned.action {
            outcome.changes.push(Planned {
                plan: slot.plan().clone(),
                key: key.clone(),
                action,
                effect,
                live: slot.live().cloned(),
            });
        }
        let step = |op| Step { key: slot.key.clone(), api_version: slot.api_version().into(), op };
        match planned.next {
            Next::Store(entry) => outcome.ledger.push(Change::Entry(key, entry.map(Into::into))),
            Next::Do(op) if planned.flow.is_down() && op.writes_to_member() => {
                down.entry(slot.plans().collect()).or_default().push(step(op));
            }
            Next::Do(op) => outcome.batches.push(Batch { checks: board.checks(planned.checks), steps: vec![step(op)] }),
            Next::Wait(wait) => outcome.loading |= wait.is_loading(),
            _ => {}
        }
    }
    for (plans, steps) in down {
        let checks: BTreeSet<usize> = plans.iter().flat_map(|plan| witnesses.get(plan)).flatten().copied().collect();
        outcome.batches.push(Batch { checks: board.checks(checks), steps });
    }
    outcome
}

/// What a reviewer should know, though it stops nothing.
pub fn warnings(world: &World) -> Vec<String> {
    warn::warnings(&slot::Board::new(world, &admit::admit(world)))
}
