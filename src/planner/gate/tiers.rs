//! The order in which a plan's objects come up on one cluster.

use super::{
    first_pending::FirstPending,
    pass::Pass,
    proposal::{Proposal, Verdict},
};
use crate::{
    kinds::{self, Tier},
    planner::{
        decision::{Decision, Direction, Next, Readiness},
        objects::ObjectState,
        reason::{HoldReason, Prerequisite, Wait},
        step::Op,
    },
};

/// Namespaces and CRDs come first, then what pods need, then workloads, and then what points at workloads. If the
/// objects have sync waves, that is the order within each, and a wave waits until those before it are healthy.
pub fn earlier_tiers_are_applied(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let object = step.object;
    let reaches_the_member = match &step.decision.next {
        Next::Do(Op::PutWork { shape, .. }) => !shape.suspended,
        Next::Do(op) => op.writes_to_member(),
        _ => false,
    };
    if !reaches_the_member {
        return Verdict::Go;
    }
    // An object that plans share waits only if each of them has an earlier tier unfinished. If one were enough to
    // stop it, a plan and its dependency could wait for each other.
    let mut waits_for = None;
    for one in object.claims.iter().filter(|one| one.claim.is_source() == object.claim().is_source()) {
        let cluster = &object.key.cluster;
        let sync_wave = one.claim.sync_wave;
        let unapplied = first_tiers(pass).before(one.plan, cluster, (sync_wave, object.kind.tier));
        let unhealthy = || first_unhealthy_sync_waves(pass).before(one.plan, cluster, sync_wave);
        let earlier = match unapplied {
            Some(earlier) => Prerequisite::Applied(earlier.clone()),
            None if sync_wave > 0
                && let Some(earlier) = unhealthy() =>
            {
                Prerequisite::SyncWave(earlier.clone())
            }
            None => return Verdict::Go,
        };
        waits_for.get_or_insert(earlier);
    }
    Verdict::unless(waits_for.map(Wait::For))
}

fn first_tiers<'p>(pass: &'p Pass<'_>) -> &'p FirstPending<(u32, Tier)> {
    pass.memo.first_tiers.get_or_init(|| {
        let pending = pass.all().filter_map(|step| Some((step.object, pending_tier(step.object, step.decision)?)));
        FirstPending::by_claim(pending.flat_map(|(object, tier)| {
            object.claims.iter().map(move |one| (object, one.plan, (one.claim.sync_wave, tier)))
        }))
    })
}

fn first_unhealthy_sync_waves<'p>(pass: &'p Pass<'_>) -> &'p FirstPending<u32> {
    pass.memo.first_unhealthy_sync_waves.get_or_init(|| {
        // A weight waits for the workloads of every sync wave, so none of them can wait for it.
        let not_up =
            pass.all().filter(|step| step.decision.readiness.is_awaited() && !step.goes_down() && !step.sets_weights());
        FirstPending::by_claim(not_up.flat_map(|Proposal { object, .. }| {
            object.claims.iter().map(move |one| (object, one.plan, one.claim.sync_wave))
        }))
    })
}

fn pending_tier(object: &ObjectState<'_>, decision: &Decision) -> Option<Tier> {
    match &decision.next {
        // A workload that is held for its data counts as unfinished one tier early. Its volume claims are still applied,
        // so that a person can copy the data in, but all of the plan's workloads on that cluster wait.
        Next::Hold(hold) if matches!(hold.reason, HoldReason::VolumeWrites(_)) => Some(Tier::Support),
        _ if decision.direction == Direction::RISING => Some(object.kind.tier),
        _ => None,
    }
}

/// A fail-closed webhook that is there before the pods behind it would refuse those very pods.
pub fn webhook_has_its_pods(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    let webhook = step.object;
    if !webhook.key.id.kind.kind.ends_with("WebhookConfiguration") {
        return Verdict::Go;
    }
    let configuration = match &step.decision.next {
        Next::Do(Op::PutWork { manifest, live: None, .. }) => &manifest.object,
        Next::Do(Op::Recreate { baseline, .. }) => baseline,
        _ => return Verdict::Go,
    };
    let services = kinds::backends(&configuration.unpack());
    let may_serve_it = |workload: &&ObjectState<'_>| {
        workload.has_replicas()
            && workload.key.cluster == webhook.key.cluster
            // One of a later sync wave waits for the webhook.
            && workload.claim().sync_wave <= webhook.claim().sync_wave
            && services.iter().any(|service| service.namespace == workload.key.id.namespace)
    };
    let has_no_pods_yet = |workload: &&ObjectState<'_>| {
        matches!(pass.of(workload).decision.readiness, Readiness::Coming | Readiness::Sick(_))
            && workload.live().is_none_or(|live| !live.pods.were_admitted())
    };
    let workload = pass.objects.in_the_plans_of(webhook).filter(may_serve_it).find(has_no_pods_yet);
    Verdict::unless(workload.map(|workload| Wait::For(Prerequisite::Pods(workload.key.clone()))))
}
