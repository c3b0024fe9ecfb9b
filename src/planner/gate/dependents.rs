//! Going down runs in the reverse order of coming up: dependent plans first, and later waves before earlier ones.

use std::collections::HashMap;

use super::{
    pass::Pass,
    proposal::{Proposal, Verdict},
};
use crate::{
    object::{Cluster, PlanName},
    planner::{claims::PlanClaim, objects::ObjectState, reason::Wait},
};

pub fn dependents_have_gone(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    if !step.is_due() {
        return Verdict::Go;
    }
    Verdict::unless(dependent_that_goes_first(pass, step.object).cloned().map(Wait::Dependent))
}

/// Only targets go down wave by wave. A plan has one source.
pub fn later_waves_have_gone(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let object = step.object;
    let has_a_later_wave = |plan: &PlanName| {
        leaving_waves(pass).get(plan).is_some_and(|waves| waves.values().max() > waves.get(&object.key.cluster))
    };
    if step.is_due() && object.is_leaving() && object.plans().all(has_a_later_wave) {
        return Verdict::Wait(Wait::Wave);
    }
    Verdict::Go
}

/// An object that plans share goes as soon as one of them has no such dependent.
pub fn dependent_that_goes_first<'p>(pass: &'p Pass<'_>, object: &ObjectState<'_>) -> Option<&'p PlanName> {
    let in_plan = |plan: &PlanName| {
        let mut dependents = pass.dependents.get(plan)?.iter();
        dependents
            .find(|dependent| !object.is_in(dependent) && has_yet_to_go(pass, dependent, plan, object.is_leaving()))
    };
    if object.plans().any(|plan| in_plan(plan).is_none()) {
        return None;
    }
    object.plans().filter_map(in_plan).min()
}

/// Whether `dependent` has something to take down on the same side of the move: its `targets`, or else its
/// sources. What it shares with `plan` does not count, or the two would wait for each other.
fn has_yet_to_go(pass: &Pass<'_>, dependent: &PlanName, plan: &PlanName, targets: bool) -> bool {
    let is_pending = |step: Proposal<'_>| {
        let object = step.object;
        let may_turn_out_to = !object.seen.is_known() && !step.is_done() && object.is_source() != targets;
        (holds_up_others(step) || may_turn_out_to) && object.is_leaving() == targets && !object.is_in(plan)
    };
    let candidate = pass.objects.admission.plans.get(dependent).and_then(|admitted| admitted.candidate.as_ref());
    let is_about_to_retire = !targets && candidate.is_some_and(|version| version.retires());
    is_about_to_retire || pass.of_plan(dependent).any(is_pending)
}

/// Nothing waits for a Namespace to go. It waits for everything else.
fn holds_up_others(step: Proposal<'_>) -> bool {
    step.goes_down() && !step.object.key.id.is_namespace()
}

/// For each plan, the clusters that it is still to leave, each with the last wave that any version had it in.
fn leaving_waves<'p>(pass: &'p Pass<'_>) -> &'p HashMap<PlanName, HashMap<Cluster, u32>> {
    pass.memo.leaving_waves.get_or_init(|| {
        let mut plans: HashMap<PlanName, HashMap<Cluster, u32>> = HashMap::new();
        for Proposal { object, .. } in pass.all().filter(|step| holds_up_others(*step) && step.object.is_leaving()) {
            for &PlanClaim { plan, claim, .. } in &object.claims {
                let wave = plans.entry(plan.clone()).or_default().entry(object.key.cluster.clone()).or_default();
                *wave = claim.wave.max(*wave);
            }
        }
        plans
    })
}
