//! How the handover of a plan's volumes bears on its steps. `planner/handover.rs` works out where that stands.

use super::{
    managers,
    pass::Pass,
    proposal::{Proposal, Verdict},
};
use crate::{
    object::PlanName,
    planner::{
        decision::Next,
        objects::WriterRole,
        reason::{Prerequisite, Wait},
        step::Op,
    },
};

/// The two sides never write at once.
pub fn its_volumes_have_the_data(_: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let Some(WriterRole::Awaits(claim)) = &step.object.role else { return Verdict::Go };
    let starts =
        step.decision.direction.is_up() && step.is_due() && !matches!(step.next(), Next::Do(Op::DryRun { .. }));
    Verdict::unless(starts.then(|| Wait::For(Prerequisite::Data(claim.clone()))))
}

pub fn every_volume_has_arrived(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    let awaited = pass.handovers.get(plan).and_then(|handover| handover.awaited.clone());
    Verdict::unless(awaited.map(|claim| Wait::For(Prerequisite::Data(claim))))
}

/// Whether the step stops a writer, pauses what would start that again, or gives a writer back.
pub fn is_part_of_it(pass: &Pass<'_>, step: Proposal<'_>) -> bool {
    if managers::pauses(step) {
        let stops_writers = |plan| pass.handovers.get(plan).is_some_and(|handover| handover.stops_writers);
        return step.object.plans().any(stops_writers);
    }
    match step.object.role {
        Some(WriterRole::Stops) => step.goes_down(),
        Some(WriterRole::Resumes) => step.decision.direction.is_up(),
        Some(WriterRole::Awaits(_)) | None => false,
    }
}
