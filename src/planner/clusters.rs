//! Which cluster each name stands for. A baseline is true only of the cluster that it was read from.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    admit::Admission,
    reason::{Block, Hold, Why},
};
use crate::{
    object::{Cluster, Key, PlanName, Uid},
    state::{Aim, Baseline, ObjectRecord, PlanRecord},
    world::World,
};

/// Finds two names for one cluster. Retiring on the one would take down what was just brought up on the other.
pub fn same_cluster<'a>(world: &World, names: impl IntoIterator<Item = &'a Cluster>) -> Option<Block> {
    let mut named: HashMap<&Uid, &Cluster> = HashMap::new();
    for name in names.into_iter().collect::<BTreeSet<_>>() {
        if let Some(other) = world.identities.get(name).and_then(|identity| named.insert(identity, name)) {
            return Some(Block::SameCluster(other.clone(), name.clone()));
        }
    }
    None
}

/// The hold on a name that has come to lead to another cluster. None once every plan that knew the old one approves.
fn hold(world: &World, cluster: &Cluster) -> Option<Hold> {
    let identity = world.identities.get(cluster)?;
    let hold =
        |to_approve| Hold::on_cluster(Why::ClusterChanged { cluster: cluster.clone(), to_approve }, cluster, identity);
    let token = hold(Vec::new()).token;
    let has_to_approve = |(plan, record): &(PlanName, Arc<PlanRecord>)| {
        record.clusters.get(cluster).is_some_and(|known| known != identity)
            && !world.decisions(plan).approved.contains(&token)
    };
    let to_approve: Vec<PlanName> =
        world.ledger.plan_records().into_iter().filter(has_to_approve).map(|(plan, _)| plan).collect();
    (!to_approve.is_empty()).then(|| hold(to_approve))
}

/// What is kept of an entry when its cluster is taken as a new one. A source is remembered as one that should be
/// there, so that a revert does not take the targets down with nothing in their place.
pub fn entry_for_a_new_cluster(entry: &ObjectRecord) -> Option<ObjectRecord> {
    entry.is_home().then(|| ObjectRecord {
        side: true.into(),
        progress: true.into(),
        found_as: entry.found_as,
        taken: entry.taken,
        ..ObjectRecord::new(Baseline::Intact, Aim::Intact, &entry.api_version)
    })
}

/// Notes in each record the identities of its clusters, and finds those that have changed.
pub fn identify(world: &World, admission: &mut Admission) {
    admission.replaced = world.members.replaced().map(|cluster| (cluster.clone(), hold(world, cluster))).collect();
    admission.whole_passes |= !admission.replaced.is_empty();
    let is_cleared = |key: &Key| {
        world.works.holding(key).all(|work| work.own.is_none())
            && world
                .ledger
                .object_record(key)
                .is_none_or(|entry| entry_for_a_new_cluster(entry).as_ref() == Some(entry))
    };
    // The new identity is stored last, so that no baseline of the old cluster can be taken for one of the new.
    let not_yet = |(cluster, hold): &(&Cluster, &Option<Hold>)| {
        let mut keys = admission.records().flat_map(|(_, record)| record.claims()).map(|(key, _)| key);
        hold.is_some() || keys.any(|key| key.cluster == **cluster && !is_cleared(key))
    };
    let distrusted: BTreeSet<Cluster> =
        admission.replaced.iter().filter(not_yet).map(|(name, _)| name.clone()).collect();

    for record in admission.plans.values_mut().filter_map(|standing| standing.record.as_mut()) {
        let mut names: Vec<&Cluster> = record.claims().map(|(key, _)| &key.cluster).collect();
        names.dedup();
        let identity = |name: &Cluster| {
            let now = world.identities.get(name).filter(|_| !distrusted.contains(name));
            // A plan may be taking over entries from another, under a new name for one, so it inherits what that knew.
            let inherited = || {
                let mut known = world.ledger.identities().filter(|(cluster, _)| cluster == name).map(|(_, uid)| uid);
                known.find(|uid| world.identities.get(name) != Some(*uid))
            };
            Some((name.clone(), now.or(record.clusters.get(name)).or_else(inherited)?.clone()))
        };
        let clusters: BTreeMap<Cluster, Uid> = names.into_iter().filter_map(identity).collect();
        if clusters != record.clusters {
            Arc::make_mut(record).clusters = clusters;
        }
    }
}
