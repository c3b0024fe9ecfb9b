//! What runs on a member besides Homeward: Kubernetes' own controllers, the kubelet and an operator.
//!
//! Each looks at its cluster and says which [`Chore`]s are due. The scheduler then does one of them.

mod chore;
mod collector;
mod operator;
mod pods;
mod stateful_sets;
mod traffic;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use self::chore::{Chore, Member};
use super::{
    fake::{SYSTEM_NAMESPACE, Servers},
    objects::{CLUSTERS, OWNED, has_broken_image, id, is_terminating, key, names, object, owner_reference, place},
};
use crate::object::{Json, Key, ObjectId};

/// Fills an empty cluster with these versions of these objects.
pub fn populate(servers: &mut Servers, cluster: &str, versions: &BTreeMap<&str, &str>, owners: &[&str]) {
    servers.put(&place(cluster), &id(SYSTEM_NAMESPACE), object(SYSTEM_NAMESPACE, ""));
    // What is owned comes last, so its owners have their UIDs by then.
    for name in names() {
        let Some(version) = versions.get(name) else { continue };
        let mut new = object(name, version);
        if OWNED.contains(&name) {
            let present = owners.iter().map(|owner| servers.member(&key(cluster, owner)));
            let references: Vec<Value> = present.filter(|owner| !owner.is_null()).map(owner_reference).collect();
            new.set("/metadata/ownerReferences", references);
            new.unset_if_empty("/metadata/ownerReferences");
        }
        servers.put(&place(cluster), &id(name), new);
    }
}

/// Does one chore, picked by `choice`. Returns false if none is due.
pub fn tend(servers: &mut Servers, sick: &BTreeSet<&str>, choice: usize) -> bool {
    let mut statuses = Vec::new();
    let mut others = Vec::new();
    for cluster in CLUSTERS {
        let Some(objects) = servers.objects.get(&place(cluster)) else { continue };
        let member = Member {
            objects,
            sick: sick.contains(cluster),
            now: servers.now,
            revision: servers.revision,
            volumes: servers.volumes,
        };
        statuses.extend(status_chores(&member).into_iter().map(|chore| (cluster, chore)));

        let mut chores = collector::chores(&member);
        chores.extend(operator::chore(&member));
        chores.extend(stateful_sets::chores(&member));
        chores.extend(pods::chores(&member));
        chores.extend(traffic::chores(&member, servers.jobs_fail));
        if servers.pods {
            chores.extend(pods::deployment_chores(&member));
        }
        others.extend(chores.into_iter().map(|chore| (cluster, chore)));
    }
    // Statuses get half of the turns, however many pods there are.
    let takes_a_status = others.is_empty() || (!statuses.is_empty() && choice.is_multiple_of(2));
    let mut due = if takes_a_status { statuses } else { others };
    if due.is_empty() {
        return false;
    }
    let (cluster, chore) = due.swap_remove(choice / 2 % due.len());
    chore.perform(servers, &place(cluster));
    true
}

/// Some of the pods that are ready write to their volumes, those that are ending too. Returns the writes.
pub fn write_to_volumes(servers: &mut Servers) -> Vec<(Key, u64)> {
    let ready = servers.writers().into_iter().filter(|(_, pod)| pod.condition_is("Ready") == Some(true));
    let mut claims: Vec<Key> = ready.map(|(claim, _)| claim).collect();
    claims.retain(|_| servers.random.u8(..3) == 0);
    claims.into_iter().map(|claim| (claim.clone(), servers.disks.write(&claim))).collect()
}

/// Does every chore that is due, and those that follow from them.
pub fn catch_up(servers: &mut Servers, sick: &BTreeSet<&str>) {
    while tend(servers, sick, 0) {}
}

/// Whether a chore will come due by time alone.
pub fn has_ending_pods(servers: &Servers) -> bool {
    let mut objects = servers.objects.values().flatten();
    objects.any(|(id, object)| id.kind.is("", "Pod") && is_terminating(object))
}

fn status_chores(member: &Member<'_>) -> Vec<Chore> {
    let chore = |(id, object): (&ObjectId, &Value)| match &*id.kind.kind {
        "PersistentVolumeClaim" => Chore::set_status(object, json!({"phase": "Bound"})),
        "Deployment" => Chore::set_status(object, deployment_status(object, member.sick)),
        _ => None,
    };
    member.objects.iter().filter_map(chore).collect()
}

/// `serving` is what the oracle goes by: pods that answer, old ones too while a rollout is stuck.
fn deployment_status(deployment: &Value, sick: bool) -> Value {
    let wanted = deployment.int("/spec/replicas").unwrap_or(0);
    let starts = !sick && !has_broken_image(deployment.at("/spec/template"));
    let serving = wanted > 0 && !sick && (starts || deployment.flag("/status/serving"));
    json!({
        "observedGeneration": deployment.at("/metadata/generation"),
        "replicas": wanted + i64::from(serving && !starts),
        "updatedReplicas": wanted,
        "availableReplicas": if serving { wanted } else { 0 },
        "serving": serving,
    })
}
