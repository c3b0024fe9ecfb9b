//! Prepare is over when the first wave has its Namespaces, its CRDs and what its pods need, and when the volumes
//! that are copied have had their first copy.

use super::{
    definition::Stage,
    outline::{NAMED, Outline},
};
use crate::{
    kinds::Tier,
    plan::{rollout::show_duration, spec::WindowKind},
    planner::{
        claims::PlanClaim,
        decision::Direction,
        gate::{Proposal, preflight, tiers, turn, whole_plan, writing},
        passage::routes,
    },
    words::some,
};

pub const STAGE: Stage = Stage {
    name: "Prepare",
    has_step: |_, step| comes_before_any_workload(step) && !step.sets_weights(),
    plan_gates: &[],
    step_gates: &[
        whole_plan::plan_may_go_on,
        writing::version_is_stored,
        writing::plan_has_no_conflict,
        preflight::findings_have_been_shown,
        routes::others_are_set_before_a_takeover,
        turn::its_turn_has_come,
        tiers::earlier_tiers_are_applied,
    ],
    waits_for: |step| comes_before_any_workload(step) && step.decision.direction == Direction::RISING,
    describe,
};

fn comes_before_any_workload(Proposal { object, decision, .. }: Proposal<'_>) -> bool {
    if !decision.direction.is_up() || object.kind.tier >= Tier::Workload {
        return false;
    }
    let PlanClaim { claim, version, .. } = object.claims[0];
    claim.sync_wave == 0 && (claim.wave == 0 || claim.wave == version.first_wave())
}

/// What the plan waits for before it begins. Start's lines count this stage's objects with their wave.
fn describe(outline: &Outline<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    if !outline.record.rollout_state.going_back {
        lines.extend(windows(outline, WindowKind::Allow).map(|windows| format!("Wait for a window: {windows}.")));
    }
    lines.extend(windows(outline, WindowKind::Deny).map(|windows| format!("Start nothing during: {windows}.")));

    let dependencies = &outline.record.version.rollout.depends_on;
    if !dependencies.is_empty() && outline.tries_a_new_version() && !outline.incoming().is_empty() {
        lines.push(format!("Wait until the targets of {} are healthy.", some(dependencies, NAMED)));
    }
    lines
}

fn windows(outline: &Outline<'_>, kind: WindowKind) -> Option<String> {
    let all = outline.record.version.rollout.windows.iter().map(|window| &window.written);
    let in_words: Vec<String> = all
        .filter(|window| window.kind == kind)
        .map(|window| format!("{} from `{}` {}", show_duration(window.duration), window.schedule, window.zone))
        .collect();
    (!in_words.is_empty()).then(|| some(in_words, 3))
}
