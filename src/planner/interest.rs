//! What the planner needs to have watched.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::course;
use crate::{
    kinds::{
        self, Health, Kind, Stop,
        neighbour::{
            AUTOSCALER, CLUSTER_ROLE_BINDING, EVENT, Neighbour, POD, ROLE_BINDING, STATEFUL_SET, STORAGE_CLASS,
            VOLUME_CLAIM,
        },
    },
    object::{Key, Name, ObjectId, PlanName},
    plan::{Claim, Manifest, Version, Want},
    state::{Aim, Baseline},
    world::World,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WatchSet {
    /// Each with the API version in which to read it. A Key may stand for every object of its kind.
    pub objects: BTreeMap<Key, Arc<str>>,
    /// Custom kinds that a Karmada hub must serve, by API version and kind.
    pub hub_kinds: BTreeSet<(Arc<str>, Name)>,
}

/// `reviewing` adds what only warnings need.
pub fn of_plan(world: &World, name: &PlanName, reviewing: bool) -> WatchSet {
    let (mut interest, head) = (WatchSet::default(), world.head.as_deref());
    let (record, at_head) = (world.ledger.plan_record(name), head.and_then(|head| head.catalog.version(name)));
    // Later sources win, so an object is read in the version that the newest plan writes.
    let skipped = head.and_then(|head| head.traces.get(name)?.skipped.as_ref());
    for (key, claim) in skipped.iter().flat_map(|version| &version.claims).filter(|(_, claim)| claim.is_source()) {
        interest.objects.insert(key.clone(), claim.api_version.clone());
    }
    if let Some(record) = record {
        record.dropped.iter().for_each(|(key, outgoing)| interest.claim(world, key, &outgoing.claim, true));
        for (key, claim) in &record.version.claims {
            interest.claim(world, key, claim, at_head.is_none_or(|version| !version.claims.contains_key(key)));
        }
        let explains = course::wants_explanations(record, world.now);
        for (key, _) in record.claims().filter(|(key, _)| Kind::of(&key.id.kind).pod.is_some()) {
            if explains && is_unhealthy(world, key) {
                interest.every(POD, &key.id.namespace, key);
                interest.every(EVENT, &key.id.namespace, key);
            }
        }
        interest.drains(world, &record.version);
    }
    if let Some(version) = at_head {
        if record.is_none_or(|record| record.removal.is_some() || record.version.digest != version.digest) {
            version.claims.iter().for_each(|(key, claim)| interest.claim(world, key, claim, false));
            interest.drains(world, version);
        }
        let copied = record.iter().flat_map(|record| record.version.manifests.values());
        interest.dependencies(world, version, copied, reviewing);
    }
    interest
}

/// What may be ours, and is not `known` to belong to a plan.
pub fn of_strays(world: &World, known: impl Fn(&Key) -> bool) -> WatchSet {
    let entries = world.ledger.object_records().map(|(key, entry)| (key.clone(), &*entry.api_version));
    let works = world.works.own().map(|(key, _, own)| (key, &*own.api_version));
    let removed_plans =
        world.head.iter().flat_map(|head| head.removed_plans.values()).flat_map(|removed| &removed.claims);
    let all = entries.chain(works).chain(removed_plans.map(|(key, claim)| (key.clone(), &*claim.api_version)));
    let objects = all.filter(|(key, _)| !known(key)).map(|(key, version)| (key, version.into())).collect();
    WatchSet { objects, ..WatchSet::default() }
}

fn is_unhealthy(world: &World, key: &Key) -> bool {
    world.members.seen(key).live().is_some_and(|live| live.health != Health::Healthy)
}

/// Whether a step for the object depends on the pods beside it.
fn needs_pods(world: &World, key: &Key, claim: &Claim, leaving: bool) -> bool {
    let entry = world.ledger.object_record(key);
    let going_down = entry.is_some_and(|entry| entry.drain.is_some() || !entry.pod_owners.is_empty());
    let created = entry.is_some_and(|entry| entry.baseline == Baseline::Absent);
    let may_be_deleted = claim.want == Want::Absent || (leaving && created);
    let may_have_a_stuck_pod = key.id.kind == STATEFUL_SET.kind() && is_unhealthy(world, key);
    // A pod may name the object, or something that it owns.
    let may_be_in_use = may_be_deleted && !key.id.namespace.is_empty();
    let may_be_draining = world.members.seen(key).live().is_some_and(|live| live.may_be_draining());
    going_down || may_be_draining || may_have_a_stuck_pod || may_be_in_use
}

impl WatchSet {
    fn every(&mut self, neighbour: Neighbour, namespace: &str, beside: &Key) {
        let every = ObjectId::every(neighbour.kind(), namespace).on(&beside.cluster);
        self.objects.entry(every).or_insert_with(|| neighbour.api_version.into());
    }

    fn claim(&mut self, world: &World, key: &Key, claim: &Claim, leaving: bool) {
        self.objects.insert(key.clone(), claim.api_version.clone());
        self.owned_in_other_plans(world, key);
        let kind = Kind::of(&key.id.kind);
        if kind.stop == Some(Stop::Replicas) {
            self.every(AUTOSCALER, &key.id.namespace, key);
        }
        if needs_pods(world, key, claim, leaving) {
            self.every(POD, &key.id.namespace, key);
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

    /// Restoring an owner writes to what it owned, so it is tied to the plans that have those objects.
    fn owned_in_other_plans(&mut self, world: &World, owner: &Key) {
        for owned in world.ledger.object_record(owner).into_iter().flat_map(|entry| &entry.owned) {
            let key = owned.id().on(&owner.cluster);
            let Some(entry) = world.ledger.object_record(&key) else { continue };
            self.objects.entry(key).or_insert_with(|| entry.api_version.as_str().into());
        }
    }

    /// Pods are watched only for as long as their workload is still to be drained.
    fn drains(&mut self, world: &World, version: &Version) {
        for (key, claim) in version.claims.iter().filter(|_| version.rollout.eviction.is_some()) {
            let aim = if claim.want == Want::Stopped { Aim::Stop } else { Aim::Delete };
            let retiring = matches!(claim.want, Want::Stopped | Want::Absent)
                && Kind::of(&key.id.kind).stop == Some(Stop::Replicas);
            if retiring && world.ledger.object_record(key).is_none_or(|entry| !entry.has_reached(aim)) {
                self.every(POD, &key.id.namespace, key);
            }
        }
    }

    fn dependencies<'a>(
        &mut self,
        world: &World,
        version: &Version,
        stored: impl Iterator<Item = &'a Manifest>,
        reviewing: bool,
    ) {
        // Even a plan that copies nothing keeps the copies that it finds, so it is tied to the plans that made them.
        let named = version.manifests.values().flat_map(|manifest| &manifest.references).map(|need| need.id.clone());
        let mut needs: BTreeSet<ObjectId> = named.collect();
        let source = version.source.as_ref().map(|source| &source.cluster);
        let clusters = || version.targets.keys().chain(source);
        if !version.propagate_deps {
            needs.retain(|id| clusters().any(|cluster| world.ledger.object_record(&id.on(cluster)).is_some()));
        }
        // A ServiceAccount names pull secrets in turn, on whichever cluster it is found, and as it was copied.
        let mut further = Vec::new();
        for key in
            needs.iter().filter(|id| id.kind.is("", "ServiceAccount")).flat_map(|id| clusters().map(|c| id.on(c)))
        {
            further.extend(
                world.members.seen(&key).live().iter().flat_map(|live| &live.references).map(|need| need.id.clone()),
            );
            let copies = world.works.holding(&key).filter_map(|work| work.own.as_ref());
            further.extend(copies.flat_map(|own| kinds::references(&own.manifest())).map(|need| need.id));
        }
        let stored = stored.filter(|manifest| version.propagate_deps && needs.contains(&manifest.id));
        further.extend(stored.flat_map(|manifest| &manifest.references).map(|need| need.id.clone()));
        needs.extend(further);
        for key in needs.iter().flat_map(|id| clusters().map(|cluster| id.on(cluster))) {
            if key.id.kind == VOLUME_CLAIM.kind() {
                self.every(STORAGE_CLASS, "", &key);
            }
            self.objects.entry(key).or_insert_with(|| "v1".into());
        }
        let declared = version.manifests.values().map(|manifest| &manifest.id);
        for account in
            needs.iter().chain(declared).filter(|id| reviewing && source.is_some() && id.kind.is("", "ServiceAccount"))
        {
            for key in clusters().map(|cluster| account.on(cluster)) {
                self.every(ROLE_BINDING, &account.namespace, &key);
                self.every(CLUSTER_ROLE_BINDING, "", &key);
            }
        }
    }
}
