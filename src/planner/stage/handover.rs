//! Handover is over when the writers on the outgoing side have stopped, and the last copy of their volumes has been
//! made and compared. Only a plan with `volumeData: Copy` has it. It is the one stage that takes something down first.

use super::{
    definition::Stage,
    outline::{NAMED, Outline},
};
use crate::{
    plan::rollout::show_duration,
    planner::gate::{DataOnMove, handover, managers, survey, writing},
    words::{gather, some},
};

pub const STAGE: Stage = Stage {
    name: "Handover",
    has_step: handover::is_part_of_it,
    plan_gates: &[handover::every_volume_has_arrived],
    // These steps are what opens the plan's gate, so they do not wait for it. The volume's custody has let them go.
    step_gates: &[
        writing::version_is_stored,
        managers::earlier_pauses_are_in_effect,
        survey::cluster_has_been_surveyed,
    ],
    waits_for: |_| false,
    describe,
};

fn describe(outline: &Outline<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    let alike = gather(outline.volumes.iter().map(|one| ((&one.from, &one.to, one.data), &one.claim)));
    for ((from, to, data), claims) in &alike {
        let claims = some(claims, NAMED);
        lines.push(match data {
            DataOnMove::Copied => format!("Copy {claims} from {from} to {to}, while {from} serves."),
            DataOnMove::Undecided => format!(
                "Hold, with {from} serving, until someone has {claims} copied back to {to} or discards the new writes."
            ),
            DataOnMove::Discarded => {
                format!("Leave what was written to {claims} on {from}, and do not copy it to {to}.")
            }
        });
    }
    let Some(((from, to, _), _)) = alike.first() else { return lines };
    if outline.record.rollout_state.cutover.manual {
        lines.push("Hold until someone approves the downtime.".into());
    }
    let copies = outline.volumes.iter().any(|one| one.data != DataOnMove::Discarded);
    let last_copy = if copies { ", make the last copy and compare it" } else { "" };
    lines.push(format!("The downtime begins: stop the workloads that mount those claims on {from}{last_copy}."));
    if copies {
        let timeout = show_duration(outline.record.patience());
        lines.push(format!("If that or the start on {to} takes more than {timeout}, start {from} again."));
    }
    lines
}
