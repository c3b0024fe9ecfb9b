//! Start is over when the `BeforeStart` hooks have run, and everything on the incoming side is healthy. It goes wave by wave.

use std::collections::BTreeSet;

use super::{
    definition::Stage,
    outline::{NAMED, Outline, OutlinedChange},
};
use crate::{
    plan::{
        rollout::show_duration,
        spec::{HookPoint, OnFailure},
    },
    planner::{
        gate::{Proposal, preflight, tiers, turn, whole_plan, writing},
        passage::{hooks, routes},
        step::Action,
    },
    words::{gather, some},
};

pub const STAGE: Stage = Stage {
    name: "Start",
    has_step: |_, step| step.decision.direction.is_up() && !step.sets_weights(),
    plan_gates: &[],
    step_gates: &[
        whole_plan::plan_may_go_on,
        writing::version_is_stored,
        writing::plan_has_no_conflict,
        preflight::findings_have_been_shown,
        routes::others_are_set_before_a_takeover,
        turn::its_turn_has_come,
        tiers::earlier_tiers_are_applied,
        tiers::webhook_has_its_pods,
        hooks::workload_may_start,
    ],
    waits_for: is_not_up,
    describe,
};

fn is_not_up(step: Proposal<'_>) -> bool {
    step.decision.readiness.is_awaited() && !step.goes_down()
}

fn describe(outline: &Outline<'_>) -> Vec<String> {
    // A version that has been Ready before comes back on all its clusters at once.
    let wave = |change: &OutlinedChange<'_>| if outline.record.is_returning() { 0 } else { change.wave };
    let something_follows = !outline.outgoing().is_empty();
    let is_waited_for = |change: &&OutlinedChange<'_>| {
        !matches!(change.action, Action::Release | Action::Resume)
            && (something_follows || !outline.record.suspension.covers(change.cluster))
    };
    let mut lines = outline.hooks(HookPoint::BeforeStart);
    for (_, changes) in gather(outline.incoming().into_iter().map(|change| (wave(change), change))) {
        lines.extend(outline.work(&changes));
        let sync_waves = BTreeSet::from_iter(changes.iter().map(|change| change.sync_wave)).len();
        if sync_waves > 1 {
            lines.push(format!("That goes in {sync_waves} sync waves, each once the one before it is healthy."));
        }
        if changes.iter().any(is_waited_for) {
            lines.push(wait_for_health(outline));
        }
    }
    let observed = outline.record.version.observed();
    if something_follows && !observed.is_empty() {
        lines.push(format!("Wait until another tool has deployed it on {}, and it is healthy.", some(observed, NAMED)));
    }
    lines
}

fn wait_for_health(outline: &Outline<'_>) -> String {
    let rollout = &outline.record.version.rollout;
    if rollout.on_failure == OnFailure::Rollback && outline.tries_a_new_version() {
        return format!("Wait until that is healthy, or roll back after {}.", show_duration(rollout.health_timeout));
    }
    "Wait until that is healthy.".into()
}
