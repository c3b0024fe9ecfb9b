//! A plan's windows. They say when a change may start, and do not stop one that has.

use super::pass::{Note, Pass};
use crate::{
    object::PlanName,
    plan::window::{Opening, next_opening},
    planner::reason::Wait,
    state::Checkpoint,
};

/// None if a change of `plan` may start now. Going back waits only for Deny windows.
pub fn wait_for_a_window(pass: &Pass<'_>, plan: &PlanName, going_back: bool) -> Option<Wait> {
    let windows = &pass.plan_record(plan).version.rollout.windows;
    let mut openings = pass.memo.openings.borrow_mut();
    let next = || next_opening(windows, pass.objects.world.now, going_back);
    match *openings.entry((plan.clone(), going_back)).or_insert_with(next) {
        Opening::Now => None,
        later => Some(Wait::Window(later)),
    }
}

/// None once the plan's record says that it has passed `checkpoint`. That is stored before the first step beyond it,
/// so that neither a window that shuts nor a restart stops the plan halfway.
pub fn wait_to_pass(pass: &Pass<'_>, plan: &PlanName, checkpoint: Checkpoint) -> Option<Wait> {
    let record = pass.plan_record(plan);
    if !record.awaits(checkpoint) {
        return None;
    }
    if let Some(wait) = wait_for_a_window(pass, plan, record.rollout_state.going_back) {
        return Some(wait);
    }
    pass.note(plan, Note::Passed(checkpoint));
    Some(Wait::Saving)
}
