//! What the planner needs to have watched.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::course;
use crate::{
    kinds::{
        Kind, Stop,
        neighbour::{
            AUTOSCALER, CLUSTER_ROLE_BINDING, Neighbour, POD, ROLE_BINDING, STATEFUL_SET, STORAGE_CLASS, VOLUME_CLAIM,
        },
    },
    object::{Key, ObjectId},
    plan::{Claim, Manifest, Version, Want},
    state::Aim,
    world::World,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    /// Each with the API version in which to read it. A Key may stand for every object of its kind.
    pub objects: BTreeMap<Key, Arc<str>>,
    /// Custom kinds that a Karmada hub must serve, by API version and kind.
    pub hub_kinds: BTreeSet<(Arc<str>, Arc<str>)>,
}

/// `reviewing` adds what only warnings need.
pub fn interest(world: &World, reviewing: bool) -> Interest {
    let mut interest = Interest::default();
    let records = world.ledger.records();
    // Later sources win, so an object is read in the version that the newest plan writes.
    for (key, entry) in world.ledger.entries() {
        interest.objects.insert(key.clone(), entry.api_version.as_str().into());
        if entry.drain.is_some() {
            interest.every(POD, &key.id.namespace, key);
        }
    }
    for (key, _, own) in world.works.own() {
        interest.objects.insert(key, own.api_version.as_str().into());
    }
    for (key, outgoing) in records.values().flat_map(|record| &record.outgoing) {
        interest.claim(world, key, &outgoing.claim, true);
    }
    let head = world.head.as_deref();
    for (key, claim) in head.iter().flat_map(|head| head.ghosts.values()).flat_map(|ghost| &ghost.claims) {
        interest.objects.insert(key.clone(), claim.api_version.clone());
    }
    let skipped = head.iter().flat_map(|head| head.traces.values()).flat_map(|trace| &trace.skipped);
    for (key, claim) in skipped.flat_map(|version| &version.claims).filter(|(_, claim)| claim.is_source()) {
        interest.objects.insert(key.clone(), claim.api_version.clone());
    }
    for (name, record) in &records {
        let at_head = head.and_then(|head| head.catalog.version(name));
        for (key, claim) in &record.version.claims {
            interest.claim(world, key, claim, at_head.is_none_or(|version| !version.claims.contains_key(key)));
        }
        interest.drains(world, &record.version);
        let troubled = record.version.claims.iter().filter(|_| course::wants_pods(record, world.now));
        for (key, _) in troubled.filter(|(key, claim)| !claim.is_source() && Kind::of(&key.id.kind).pod.is_some()) {
            interest.every(POD, &key.id.namespace, key);
        }
    }
    let manifests = records.values().flat_map(|record| record.version.manifests.values());
    let copied: BTreeMap<&ObjectId, &Manifest> =
        manifests.filter(|manifest| manifest.id.kind.is("", "ServiceAccount")).map(|m| (&m.id, m)).collect();
    for (_, version) in head.iter().flat_map(|head| head.catalog.versions()) {
        version.claims.iter().for_each(|(key, claim)| interest.claim(world, key, claim, false));
        interest.drains(world, version);
        interest.dependencies(world, version, &copied, reviewing);
    }
    interest
}

impl Interest {
    fn every(&mut self, neighbour: Neighbour, namespace: &str, beside: &Key) {
        let every = ObjectId::every(neighbour.kind(), namespace).on(&beside.cluster);
        self.objects.entry(every).or_insert_with(|| neighbour.api_version.into());
    }

    fn claim(&mut self, world: &World, key: &Key, claim: &Claim, leaving: bool) {
        self.objects.insert(key.clone(), claim.api_version.clone());
        let kind = Kind::of(&key.id.kind);
        if kind.stop == Some(Stop::Replicas) {
            self.every(AUTOSCALER, &key.id.namespace, key);
        }
        if key.id.kind == VOLUME_CLAIM.kind() {
            self.every(STORAGE_CLASS, "", key);
        }
        let deletable = !kind.guarded || claim.disposable;
        if let Some(namespace) =
            kind.owned_volumes_scope(&key.id).filter(|_| deletable && (leaving || claim.want == Want::Absent))
        {
            self.every(VOLUME_CLAIM, namespace, key);
            if kind.is_custom() {
                self.every(STATEFUL_SET, namespace, key);
            }
        }
        if world.settings.karmada && kind.is_custom() && !claim.is_source() && !leaving {
            self.hub_kinds.insert((claim.api_version.clone(), key.id.kind.kind.clone()));
        }
    }

    /// Pods are watched only for as long as their workload is still to be drained.
    fn drains(&mut self, world: &World, version: &Version) {
        for (key, claim) in version.claims.iter().filter(|_| version.rollout.eviction.is_some()) {
            let aim = if claim.want == Want::Stopped { Aim::Stop } else { Aim::Delete };
            let retiring = matches!(claim.want, Want::Stopped | Want::Absent)
                && Kind::of(&key.id.kind).stop == Some(Stop::Replicas);
            if retiring && world.ledger.entry(key).is_none_or(|entry| !entry.has_reached(aim)) {
                self.every(POD, &key.id.namespace, key);
            }
        }
    }

    fn dependencies(
        &mut self,
        world: &World,
        version: &Version,
        copied: &BTreeMap<&ObjectId, &Manifest>,
        reviewing: bool,
    ) {
        let Some(source) = version.source.as_ref().map(|source| &source.cluster) else { return };
        let clusters = || version.targets.keys().chain([source]);
        let needs =
            version.manifests.values().filter(|_| version.propagate_deps).flat_map(|manifest| &manifest.references);
        let mut needs: BTreeSet<ObjectId> = needs.map(|need| need.id.clone()).collect();
        // A ServiceAccount names pull secrets in turn, on whichever cluster it is found, and as it was copied.
        let accounts =
            needs.iter().flat_map(|id| clusters().filter_map(|cluster| world.members.seen(&id.on(cluster)).live()));
        let stored = needs.iter().filter_map(|id| copied.get(id)).flat_map(|manifest| &manifest.references);
        let further: Vec<ObjectId> =
            accounts.flat_map(|live| &live.references).chain(stored).map(|need| need.id.clone()).collect();
        needs.extend(further);
        for key in needs.iter().flat_map(|id| clusters().map(|cluster| id.on(cluster))) {
            if key.id.kind == VOLUME_CLAIM.kind() {
                self.every(STORAGE_CLASS, "", &key);
            }
            self.objects.entry(key).or_insert_with(|| "v1".into());
        }
        let declared = version.manifests.values().map(|manifest| &manifest.id);
        for account in needs.iter().chain(declared).filter(|id| reviewing && id.kind.is("", "ServiceAccount")) {
            for key in clusters().map(|cluster| account.on(cluster)) {
                self.every(ROLE_BINDING, &account.namespace, &key);
                self.every(CLUSTER_ROLE_BINDING, "", &key);
            }
        }
    }
}
