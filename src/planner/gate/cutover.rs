//! Whether a plan's outgoing side serves traffic. Only then does the cutover's pause apply.

use std::collections::BTreeSet;

use super::{pass::Pass, proposal::Proposal};
use crate::{
    kinds::{Health, Tier},
    object::{Cluster, PlanName},
    plan::rollout::Cutover,
    planner::{
        objects::{ObjectState, Objects},
        reason::{Hold, HoldReason},
    },
    state::{Checkpoint, PlanRecord},
};

/// Whether traffic may have to be moved before this copy goes down: it serves, and another takes its place.
pub fn cuts_over(object: &ObjectState<'_>, objects: &Objects<'_>) -> bool {
    serves(object)
        && !has_had_no_traffic(object, objects)
        && objects.copies(object).any(|copy| copy.is_target() || copy.is_back_home())
}

/// A target that was taken over may have had traffic before any plan.
fn has_had_no_traffic(object: &ObjectState<'_>, objects: &Objects<'_>) -> bool {
    let is_untried = |plan| objects.plan_record(plan).without_traffic.contains(&object.key.cluster);
    object.is_leaving() && object.is_to_be_deleted() && object.plans().all(is_untried)
}

fn serves(object: &ObjectState<'_>) -> bool {
    let Some(live) = object.live() else { return false };
    let could_serve = object.kind.tier == Tier::Workload || object.kind.is_custom() || live.takes_traffic();
    // A target that never came up has had no traffic. A source is given the benefit of the doubt.
    let looks_up = (live.health == Health::Healthy || object.is_source()) && !live.pods.is_stopped();
    could_serve && (live.pods.is_serving() || looks_up) && !live.pods.is_finished()
}

/// The clusters that traffic has to be moved off.
pub fn clusters_with_traffic<'p>(pass: &'p Pass<'_>, plan: &PlanName) -> BTreeSet<&'p Cluster> {
    let going_down = pass.of_plan(plan).filter(Proposal::goes_down).map(|step| step.object);
    let serving = going_down.filter(|object| cuts_over(object, pass.objects)).map(|object| &object.key.cluster);
    // A source that is kept loses its traffic too.
    let record = pass.plan_record(plan);
    let source = record.version.source.iter().filter(|_| record.shifts_traffic());
    serving.chain(source.map(|source| &source.cluster)).collect()
}

/// The hold of a manual cutover. None once it is approved, which is for one version and for one direction.
pub fn hold(pass: &Pass<'_>, plan: &PlanName, reason: HoldReason) -> Option<Hold> {
    let record = pass.plan_record(plan);
    let subject = format!("{} {} {}", record.commit, record.version.digest, record.rollout_state.going_back);
    Some(Hold::on_plan(reason, plan, &subject)).filter(|hold| !hold.is_approved(pass.objects.world.controls(plan)))
}

/// The pause that the plan has yet to make. The gates and the diff's order both go by this.
pub fn pause_ahead(record: &PlanRecord, has_traffic: impl FnOnce() -> bool) -> Cutover {
    if record.awaits(Checkpoint::Cutover) && has_traffic() { record.rollout_state.cutover } else { Cutover::default() }
}
