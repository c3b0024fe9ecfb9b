//! Passes what a plan's own gates have said on to each of its steps.

use super::{
    managers,
    pass::Pass,
    proposal::{Proposal, Verdict},
};
use crate::planner::{decision::Next, reason::HoldReason, step::Op};

/// The plan's own gates are open, for this stage and for those before it.
pub fn plan_may_go_on(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    // A dry run writes nothing, and a handover waits for its answer.
    if !step.is_due() || matches!(step.next(), Next::Do(Op::DryRun { .. })) {
        Verdict::Go
    } else if managers::pauses(step) {
        managers::some_plan_is_retiring(pass, step)
    } else {
        pass.verdict_on_plans_of(step.object).clone()
    }
}

/// The part of [`plan_may_go_on`] that has to be asked before a step waits for dependent plans. They may be waiting for
/// the very source that is gone, and then nobody would be asked about it.
pub fn no_source_is_gone(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    match plan_may_go_on(pass, step) {
        Verdict::Hold(hold) if matches!(hold.reason, HoldReason::SourceGone(_) | HoldReason::OnlyCopy(_)) => {
            Verdict::Hold(hold)
        }
        _ => Verdict::Go,
    }
}
