//! Decides what to do next. It is pure: no IO, no clock, no async. `diff`, `sync` and `run` all call [`plan`].
//!
//! Only the next step is planned, from what is observed, so a crash between any two writes needs no recovery. The
//! modules are listed in the order of a pass, and none imports from a later one. `examples` is the place to start.

// The words that the rest is written in.
mod reason;

mod step;

mod decision;

// How plans, and the hub's dispatcher, bear on each other.
mod claims;
mod karmada;
mod links;

// One pass.
mod admit;

mod objects;

mod decide;

mod gate;

mod handover;

mod passage;

mod stage;

mod rollout;

mod status;

mod outcome;

// Around the passes: which plans the next one looks at, and what a review adds.
mod index;
mod offline;
mod warnings;

#[cfg(test)]
mod examples;

pub use self::{
    admit::{Scope, needs_one_whole_pass},
    decide::unknown_fields,
    gate::{DataOnMove, VolumeMove},
    index::Index,
    links::Plans,
    offline::{Agreement, Dispute, reconcile_offline},
    outcome::Outcome,
    stage::{Outline, OutlinedChange, describe as describe_order},
    status::{Activity, ReplanAfter, Report},
    step::{
        Action, Batch, CheckTask, CleanUp, CopyPurpose, CopySide, CopyTask, Edit, Effect, MayOverwrite, Op, Planned,
        Position, Step, VolumeTask, as_manifest, resurrect,
    },
    warnings::{copies_that_follow, unpaused_applications, warnings},
};
use self::{gate::Pass, objects::Objects};
use crate::world::World;

pub fn plan(world: &World, scope: &Scope) -> Outcome {
    // Which version of each plan is in force?
    let admission = admit::admit(world, scope);
    // What is each object's goal?
    let objects = Objects::new(world, &admission);
    // What is its next step towards that goal?
    let decided = decide::decide(&objects);
    // Where is the data of each copied volume, and what is its next step?
    let mut pass = Pass::new(&objects, &decided.decisions);
    pass.handovers = handover::advance_all(&pass);
    // Has an incoming side failed its checks, so that its traffic has to go back?
    passage::look_after_all(&pass);
    // Which steps may go now, and may a hook run or the traffic move on?
    stage::run_gates(&mut pass);
    // Has a version become Ready, or been unhealthy for too long?
    let advances = rollout::advance_all(&pass);
    // What is to be written, and what does each plan's status say?
    Outcome::new(&pass, &advances, decided.ledger)
}
