//! A ConfigMap, a Secret, an account or a claim is not deleted from under a pod. The pod could not start again.

use super::{dependents, neighbours};
use crate::{
    kinds,
    object::{GroupKind, ObjectId},
    plan::Exit,
    planner::{
        reason::{Wait, Why},
        slot::{Board, Goal, Slot},
    },
    world::{Live, Pod},
};

/// Each with the name of the pod that it is about.
pub enum Verdict {
    Unused,
    /// The pod is on its way out.
    Wait(Wait),
    /// The plan goes on there, so the object can simply stay for as long as the pod does.
    Keep(String),
    Hold(Why),
}

enum Fate {
    /// It goes with an earlier step of the same plan.
    GoesFirst,
    Going,
    Stays,
}

/// Judges the object, and what the garbage collector would take with it.
pub fn judge(slot: &Slot<'_>, board: &Board<'_>, goes_with: &[ObjectId]) -> Verdict {
    let may_be_named = |id: &&ObjectId| kinds::can_be_named_by_a_pod(&id.kind) && id.namespace == slot.key.id.namespace;
    let going: Vec<&ObjectId> = [&slot.key.id].into_iter().chain(goes_with).filter(may_be_named).collect();
    if going.is_empty() {
        return Verdict::Unused;
    }
    let pods = match neighbours::pods_beside(slot) {
        Ok(pods) => pods,
        // The pods may not be watched until the record is stored, and nothing is deleted before that.
        Err(Wait::Loading) if slot.plans().any(|plan| !board.admission.plans[plan].saved) => return Verdict::Unused,
        Err(wait) => return Verdict::Wait(wait),
    };
    let mut verdict = Verdict::Unused;
    for (_, live) in pods {
        let Some(pod) = live.pod().filter(|pod| !pod.ended) else { continue };
        for &named in going.iter().filter(|id| pod.needs.contains(id)) {
            // An owner may be running something, so it is not left there without a person's word.
            let can_be_kept = *named == slot.key.id && the_plan_goes_on_there(slot, board);
            match fate(slot, board, named, live, pod) {
                Fate::GoesFirst => {}
                Fate::Going => verdict = Verdict::Wait(Wait::PodLeft(pod.name.clone())),
                Fate::Stays if can_be_kept => return Verdict::Keep(pod.name.clone()),
                // It may yet turn out to be a pod of something that the plan deletes.
                Fate::Stays if !slot.world.surveys.contains_key(slot.key) => {}
                Fate::Stays => return Verdict::Hold(Why::InUse(named.on(&slot.key.cluster), pod.name.clone())),
            }
        }
    }
    verdict
}

fn the_plan_goes_on_there(slot: &Slot<'_>, board: &Board<'_>) -> bool {
    let mut claims = slot.plans().flat_map(|plan| &board.record(plan).version.claims);
    matches!(slot.goal, Goal::Leave)
        && claims.any(|(key, claim)| {
            !claim.is_source() && key.cluster == slot.key.cluster && key.id.namespace == slot.key.id.namespace
        })
}

/// What becomes of a pod that names `named`, which is `needed` itself or goes with it.
fn fate(needed: &Slot<'_>, board: &Board<'_>, named: &ObjectId, live: &Live, pod: &Pod) -> Fate {
    let namespace = &needed.key.id.namespace;
    let itself = ObjectId::new(GroupKind::new("", "Pod"), namespace, &pod.name);
    let workload = board.slot(&pod.workload.as_ref().unwrap_or(&itself).on(&needed.key.cluster));
    let own = || needed.plans().flat_map(|plan| board.of(plan)).map(|index| &board.slots[*index]);
    let Some(workload) = workload else {
        let mut doomed = own().filter(|other| other.key.cluster == needed.key.cluster).flat_map(dependents::doomed);
        return match doomed.any(|uid| *uid == live.uid || pod.controller.as_ref() == Some(uid)) {
            true => Fate::GoesFirst,
            false if live.terminating => Fate::Going,
            false => Fate::Stays,
        };
    };
    let is_ours = workload.plans().any(|plan| needed.plans().any(|other| other == plan));
    let template_names_it = || {
        let references = workload.live().map(|live| kinds::references(&live.object.unpack())).unwrap_or_default();
        references.iter().any(|reference| reference.id == *named)
    };
    let goes = matches!(workload.goal, Goal::Stopped) || dependents::is_to_be_deleted(workload);
    match workload.goal {
        _ if goes && is_ours => Fate::GoesFirst,
        _ if goes || live.terminating => Fate::Going,
        Goal::Run(manifest) => {
            let work = workload.work().map(|(_, own)| own);
            let is_current =
                work.and_then(|own| own.shape.as_ref()).is_some_and(|shape| shape.declared == manifest.digest);
            let rolled_out = is_current
                && workload.live().is_some_and(|live| {
                    live.applied == work.and_then(|own| own.digest) && live.health == kinds::Health::Healthy
                });
            // A Deployment replaces every pod, so one that is still seen after its rollout is about to go.
            let replaces_all = workload.key.id.kind.is("apps", "Deployment") && !template_names_it();
            if rolled_out && !replaces_all { Fate::Stays } else { Fate::Going }
        }
        // It was taken over, and is restored first. If it then still names the object, that is how it was found.
        Goal::Leave if is_ours && !workload.is_home() && workload.exit() == Exit::Revert => {
            if template_names_it() {
                Fate::GoesFirst
            } else {
                Fate::Going
            }
        }
        _ => Fate::Stays,
    }
}
