//! The StatefulSet controller, with its default policy `OrderedReady`.
//!
//! It does nothing while a pod is not ready, not even replace that pod. So a broken revision stays after it has been
//! reverted, until someone deletes its pod.

use serde_json::{Value, json};

use super::{
    chore::{Chore, Member},
    pods::{new_pod, pod_status},
};
use crate::{
    kinds::volumes::{self, Mount},
    object::{Digest, Json, ObjectId},
    simulator::objects::{has_broken_image, is_terminating},
};

const REVISION_LABEL: &str = "controller-revision-hash";

pub(super) fn chores(member: &Member<'_>) -> Vec<Chore> {
    let mut chores = Vec::new();
    for set in member.all("StatefulSet") {
        let revision = format!("{}-{}", set.text("/metadata/name"), Digest::of(set.at("/spec/template")).short());
        let pods = member.pods_of(set);
        // The controller writes the status in the pass that acts, so it never acts on a spec that it has not reported.
        match Chore::set_status(set, status(set, &pods, &revision)) {
            Some(report) => chores.push(report),
            None => chores.extend(next_step(member, set, &pods, &revision)),
        }
        for pod in pods.into_iter().filter(|pod| !is_terminating(pod)) {
            chores.extend(Chore::set_status(pod, pod_status(!member.sick && !has_broken_image(pod))));
        }
    }
    chores
}

fn replicas(set: &Value) -> usize {
    set.int("/spec/replicas").unwrap_or(0) as usize
}

fn is_ready(pod: &Value) -> bool {
    pod.condition_is("Ready") == Some(true) && !is_terminating(pod)
}

fn has_revision(pod: &Value, revision: &str) -> bool {
    pod.label(REVISION_LABEL) == Some(revision)
}

/// `pods` are in the order of their ordinals.
fn next_step(member: &Member<'_>, set: &Value, pods: &[&Value], revision: &str) -> Option<Chore> {
    for ordinal in 0..replicas(set) {
        let name = format!("{}-{ordinal}", set.text("/metadata/name"));
        let Some(pod) = member.named(&name) else {
            let mut pod = new_pod(set, &name, false);
            pod.set_label(REVISION_LABEL, revision);
            let is_its_own = |mount: &Mount| mount.made_from.as_ref().is_some_and(|(_, of)| *of == ordinal as i64);
            for mount in volumes::mounts(set).into_iter().filter(|mount| member.volumes && is_its_own(mount)) {
                if !member.objects.contains_key(&mount.claim) {
                    return volumes::claim_from_template(set, &mount).map(Chore::Put);
                }
                pod.set("/spec/volumes", json!([{"persistentVolumeClaim": {"claimName": mount.claim.name}}]));
            }
            return Some(Chore::Put(pod));
        };
        // A pod of an earlier StatefulSet of this name has to be collected first.
        if !is_ready(pod) || !pods.contains(&pod) {
            return None;
        }
    }
    let surplus = if pods.len() > replicas(set) { pods.last() } else { None };
    let pod = surplus.or_else(|| pods.iter().rfind(|pod| !has_revision(pod, revision)))?;
    (!is_terminating(pod)).then(|| Chore::Delete(ObjectId::of(pod)))
}

fn status(set: &Value, pods: &[&Value], revision: &str) -> Value {
    let ready = pods.iter().filter(|pod| is_ready(pod)).count();
    let updated = pods.iter().filter(|pod| has_revision(pod, revision) && !is_terminating(pod)).count();
    let is_rolled_out = [ready, updated, pods.len()] == [replicas(set); 3];
    let current = if is_rolled_out { revision } else { set.at("/status/currentRevision").as_str().unwrap_or(revision) };
    json!({
        "observedGeneration": set.at("/metadata/generation"),
        "replicas": pods.len(),
        "readyReplicas": ready,
        "availableReplicas": ready,
        "updatedReplicas": updated,
        "currentRevision": current,
        "updateRevision": revision,
        "serving": ready > 0,
    })
}
