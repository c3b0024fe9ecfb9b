//! Which cluster each name stands for. A baseline is true only of the cluster that it was read from.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::admission::{Admission, ChangedCluster};
use crate::{
    object::{Cluster, Key, PlanName, Uid},
    planner::reason::{Block, Hold, HoldReason},
    state::{Aim, Baseline, ObjectRecord, PlanRecord, Side},
    world::World,
};

/// Finds two names for one cluster. Retiring on the one would take down what was just brought up on the other.
pub fn same_cluster<'a>(world: &World, names: impl IntoIterator<Item = &'a Cluster>) -> Option<Block> {
    let mut named: HashMap<&Uid, &Cluster> = HashMap::new();
    for name in names.into_iter().collect::<BTreeSet<_>>() {
        let Some(identity) = world.identities.get(name) else { continue };
        if let Some(other) = named.insert(identity, name) {
            return Some(Block::SameCluster(other.clone(), name.clone()));
        }
    }
    None
}

/// What is kept of an object's record when its cluster is taken as a new one. A source is remembered as one that should
/// be there, so that a revert does not take the targets down with nothing in their place.
pub fn record_for_a_new_cluster(old: &ObjectRecord) -> Option<ObjectRecord> {
    if !old.is_home() {
        return None;
    }
    let untouched = ObjectRecord::new(Baseline::Intact, Aim::Intact, &old.api_version).reached();
    Some(ObjectRecord { side: Side::Home, found_as: old.found_as, taken: old.taken, ..untouched })
}

/// Finds the names that lead to another cluster than before, and notes in each record the identities of its clusters.
pub fn identify(world: &World, admission: &mut Admission) {
    admission.changed_clusters = world.members.replaced().map(|name| (name.clone(), judge(world, name))).collect();
    admission.whole_passes |= !admission.changed_clusters.is_empty();

    let changed = admission.changed_clusters.keys();
    let keep_old: BTreeSet<Cluster> =
        changed.filter(|name| !is_ready_for_new_identity(world, admission, name)).cloned().collect();
    for record in admission.plans.values_mut().filter_map(|plan| plan.record.as_mut()) {
        let clusters = identities(world, record, &keep_old);
        if clusters != record.clusters {
            Arc::make_mut(record).clusters = clusters;
        }
    }
}

/// A changed cluster is held until every plan that knew the old one approves.
fn judge(world: &World, cluster: &Cluster) -> ChangedCluster {
    let Some(identity) = world.identities.get(cluster) else { return ChangedCluster::Approved };
    let hold = |to_approve: Vec<PlanName>| {
        Hold::on_cluster(HoldReason::ClusterChanged { cluster: cluster.clone(), to_approve }, cluster, identity)
    };
    let for_anyone = hold(Vec::new());
    let mut to_approve = Vec::new();
    for (plan, record) in world.ledger.plan_records() {
        let knew_the_old_one = record.clusters.get(cluster).is_some_and(|known| known != identity);
        if knew_the_old_one && !for_anyone.is_approved(world.controls(&plan)) {
            to_approve.push(plan);
        }
    }
    if to_approve.is_empty() { ChangedCluster::Approved } else { ChangedCluster::Held(hold(to_approve)) }
}

/// The new identity is stored only after the old cluster's Works and baselines have gone. Otherwise a crash could
/// leave one of those baselines to be restored on the new cluster.
fn is_ready_for_new_identity(world: &World, admission: &Admission, cluster: &Cluster) -> bool {
    let is_cleared = |key: &Key| {
        let record = world.ledger.object_record(key);
        world.works.holding(key).all(|work| work.own.is_none())
            && record.is_none_or(|record| record_for_a_new_cluster(record).as_ref() == Some(record))
    };
    let keys = admission.records().flat_map(|(_, record)| record.claims()).map(|(key, _)| key);
    admission.hold_on(cluster).is_none() && keys.filter(|key| key.cluster == *cluster).all(is_cleared)
}

fn identities(world: &World, record: &PlanRecord, keep_old: &BTreeSet<Cluster>) -> BTreeMap<Cluster, Uid> {
    let identity = |name: &Cluster| {
        let now = world.identities.get(name);
        if now.is_some() && !keep_old.contains(name) {
            return now;
        }
        // A renamed plan takes over the baselines of its old name, and with them the cluster that they are from.
        let mut known_to_others = world.ledger.identities().filter(|(cluster, _)| cluster == name).map(|(_, uid)| uid);
        record.clusters.get(name).or_else(|| known_to_others.find(|uid| now != Some(*uid)))
    };
    let mut names: Vec<&Cluster> = record.claims().map(|(key, _)| &key.cluster).collect();
    names.dedup();
    names.into_iter().filter_map(|name| Some((name.clone(), identity(name)?.clone()))).collect()
}
