//! What a stage is made of.

use super::outline::Outline;
use crate::planner::gate::{Pass, PlanGate, Proposal, StepGate};

pub struct Stage {
    /// As `status` shows it.
    pub name: &'static str,
    /// Whether a step belongs to this stage. The first stage that says so has it.
    pub has_step: fn(&Pass<'_>, Proposal<'_>) -> bool,
    /// While one of these is closed, the plan is in this stage. That stops its steps in this stage and in all
    /// later ones.
    pub plan_gates: &'static [PlanGate],
    /// What each of this stage's steps has to pass, in order. Listing `plan_may_go_on` here is how the plan's
    /// gates reach them.
    pub step_gates: &'static [StepGate],
    /// Whether the stage is not over because of this object.
    pub waits_for: fn(Proposal<'_>) -> bool,
    /// Its lines in the diff's order.
    pub describe: fn(&Outline<'_>) -> Vec<String>,
}
