//! A ConfigMap, a Secret, a ServiceAccount or a volume claim is not deleted from under a pod, since the pod could not
//! start again.

use super::nearby;
use crate::{
    kinds::{self, Health},
    object::{GroupKind, ObjectId, Uid},
    plan::{Exit, Manifest},
    planner::{
        objects::{Goal, ObjectState, Objects},
        reason::{HoldReason, Wait},
    },
    world::{Live, Pod},
};

pub enum Usage {
    Unused,
    /// A pod that uses it is on its way out, or the pods have not been read.
    Ending(Wait),
    /// This pod stays. The plan goes on in that namespace, so the object can simply stay for as long as the pod does.
    KeptFor(String),
    Held(HoldReason),
}

/// What becomes of a pod.
enum Fate {
    /// It goes with an earlier step of the same plan.
    GoesFirst,
    Going,
    Stays,
}

/// Of the object, and of what the garbage collector would take with it.
pub fn usage(object: &ObjectState<'_>, objects: &Objects<'_>, goes_with: &[ObjectId]) -> Usage {
    let own_id = &object.key.id;
    let may_be_named = |id: &&ObjectId| kinds::can_be_named_by_a_pod(&id.kind) && id.namespace == own_id.namespace;
    let going: Vec<&ObjectId> = [own_id].into_iter().chain(goes_with).filter(may_be_named).collect();
    if going.is_empty() {
        return Usage::Unused;
    }
    let pods = match nearby::pods_beside(object) {
        Ok(pods) => pods,
        // The pods may not be watched until the plan's record is stored, and nothing is deleted before that.
        Err(Wait::Loading) if object.plans().any(|plan| !objects.admission.plans[plan].saved) => return Usage::Unused,
        Err(wait) => return Usage::Ending(wait),
    };
    let mut usage = Usage::Unused;
    for (_, live) in pods {
        let Some(pod) = live.pod().filter(|pod| !pod.ended) else { continue };
        for &named in going.iter().filter(|id| pod.needs.contains(id)) {
            match fate(object, objects, named, live, pod) {
                Fate::GoesFirst => {}
                Fate::Going => usage = Usage::Ending(Wait::PodLeft(pod.name.clone())),
                // The owner of what the pod names is not kept unasked, since it may be running something.
                Fate::Stays if named == own_id && its_plan_goes_on_there(object, objects) => {
                    return Usage::KeptFor(pod.name.clone());
                }
                // The survey may yet show that the pod belongs to something that the plan deletes.
                Fate::Stays if !object.world.surveys.contains_key(object.key) => {}
                Fate::Stays => return Usage::Held(HoldReason::InUse(named.on(&object.key.cluster), pod.name.clone())),
            }
        }
    }
    usage
}

fn its_plan_goes_on_there(object: &ObjectState<'_>, objects: &Objects<'_>) -> bool {
    let mut claims = object.plans().flat_map(|plan| &objects.plan_record(plan).version.claims);
    object.is_leaving()
        && claims.any(|(key, claim)| {
            !claim.is_source() && key.cluster == object.key.cluster && key.id.namespace == object.key.id.namespace
        })
}

/// For a pod that names `named`, which is `object` itself or goes with it.
fn fate(object: &ObjectState<'_>, objects: &Objects<'_>, named: &ObjectId, live: &Live, pod: &Pod) -> Fate {
    let bare_pod = ObjectId::new(GroupKind::new("", "Pod"), &object.key.id.namespace, &pod.name);
    let Some(workload) = objects.beside(object, pod.workload.as_ref().unwrap_or(&bare_pod)) else {
        return fate_outside_plans(object, objects, live, pod);
    };
    let is_in_the_same_plan = workload.plans().any(|plan| object.is_in(plan));
    let goes_down = matches!(workload.goal, Goal::Stopped) || workload.is_to_be_deleted();
    match workload.goal {
        _ if goes_down && is_in_the_same_plan => Fate::GoesFirst,
        _ if goes_down || live.terminating => Fate::Going,
        Goal::Run(manifest) => {
            // A Deployment replaces every pod, so an old one that is still seen after its rollout is about to go.
            let is_replaced = || workload.key.id.kind.is("apps", "Deployment") && !template_names(workload, named);
            if has_rolled_out(workload, manifest) && !is_replaced() { Fate::Stays } else { Fate::Going }
        }
        // It was taken over, and is restored first. If it then still names the object, that is how it was found.
        Goal::Leave if is_in_the_same_plan && !workload.is_home() && workload.exit() == Exit::Revert => {
            if template_names(workload, named) {
                Fate::GoesFirst
            } else {
                Fate::Going
            }
        }
        _ => Fate::Stays,
    }
}

/// No plan has the pod's workload. It may still be owned by something that a plan deletes, such as a custom resource.
fn fate_outside_plans(object: &ObjectState<'_>, objects: &Objects<'_>, live: &Live, pod: &Pod) -> Fate {
    let beside = objects.in_the_plans_of(object).filter(|other| other.key.cluster == object.key.cluster);
    if beside.flat_map(uids_that_go_with).any(|uid| *uid == live.uid || pod.controller.as_ref() == Some(uid)) {
        Fate::GoesFirst
    } else if live.terminating {
        Fate::Going
    } else {
        Fate::Stays
    }
}

fn uids_that_go_with<'a>(object: &ObjectState<'a>) -> Vec<&'a Uid> {
    let mut uids = Vec::new();
    if object.is_to_be_deleted() {
        let dependents = object.world.surveys.get(object.key).into_iter().flat_map(|survey| &survey.dependents);
        uids.extend(dependents.map(|dependent| &dependent.uid));
    }
    if object.is_to_be_deleted() || matches!(object.goal, Goal::Stopped) {
        uids.extend(object.record.into_iter().flat_map(|record| &record.pod_owners));
    }
    uids
}

fn template_names(workload: &ObjectState<'_>, named: &ObjectId) -> bool {
    let Some(live) = workload.live() else { return false };
    kinds::references(&live.object.unpack()).iter().any(|reference| reference.id == *named)
}

fn has_rolled_out(workload: &ObjectState<'_>, manifest: &Manifest) -> bool {
    let Some((live, (_, own))) = workload.live().zip(workload.work()) else { return false };
    workload.shape().is_some_and(|shape| shape.declared == manifest.digest)
        && live.applied == own.digest
        && live.health == Health::Healthy
}
