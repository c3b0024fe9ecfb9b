//! What a stage is made of.

use super::outline::Outline;
use crate::planner::gate::{PlanGate, Proposal, StepGate};

pub struct Stage {
    /// As `status` shows it.
    pub name: &'static str,
    /// Whether a step belongs to this stage. The first stage that says so has it.
    pub has_step: fn(Proposal<'_>) -> bool,
    /// While one of these is closed, the plan is in this stage. That stops its steps in this stage and in all
    /// later ones.
    pub plan_gates: &'static [PlanGate],
    /// What each of this stage's steps has to pass, in order. Every stage with steps lists `plan_may_go_on` here, which is
    /// how the plan's gates reach them.
    pub step_gates: &'static [StepGate],
    /// Whether the stage is not over because of this object.
    pub waits_for: fn(Proposal<'_>) -> bool,
    /// Its lines in the diff's order.
    pub describe: fn(&Outline<'_>) -> Vec<String>,
}
