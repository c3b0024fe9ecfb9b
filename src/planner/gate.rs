//! The gates. Each is a function that looks at a decided step, or at a whole plan, and says Go, Wait or Hold.
//!
//! A gate changes no decision, and a step that one gate has stopped is not shown to the next. So the reason that a
//! person sees is that of the first closed gate. The stages say which gates a step has to pass, and in which order.
//!
//! A gate that needs something remembered, such as when a delay began, leaves a [`Note`]. `rollout` stores it.

pub mod cutover;
pub mod dependents;
mod first_pending;
pub mod handover;
mod handover_state;
pub mod incoming_side;
pub mod managers;
mod pass;
mod passage_state;
pub mod preflight;
mod proposal;
pub mod survey;
pub mod teardown;
pub mod tiers;
pub mod turn;
pub mod whole_plan;
pub mod window;
pub mod writing;

pub use self::{
    handover_state::{DataOnMove, Handover, VolumeMove},
    pass::{Note, Pass, PlanGate, StepGate},
    passage_state::Passing,
    proposal::{Proposal, Verdict},
};
