//! What the planner needs to have watched. Pods and Events are costly to watch, so they are only while a step needs them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    kinds::{
        self, Health, Kind, Stop,
        neighbour::{
            AUTOSCALER, CLUSTER_ROLE_BINDING, EVENT, JOB, Neighbour, POD, ROLE_BINDING, SECRET, STATEFUL_SET,
            STORAGE_CLASS, VOLUME_CLAIM,
        },
    },
    object::{Cluster, Key, Name, ObjectId, PlanName},
    plan::{Claim, HelmRelease, Origin, Version, Want},
    planner::{admit, karmada},
    state::{Aim, Baseline, PlanRecord},
    world::World,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WatchSet {
    /// Each with the API version in which to read it. A Key may stand for every object of its kind.
    pub objects: BTreeMap<Key, Arc<str>>,
    /// Custom kinds that a Karmada hub must serve, by API version and kind.
    pub hub_kinds: BTreeSet<(Arc<str>, Name)>,
}

impl WatchSet {
    /// `reviewing` adds what only warnings need.
    pub(super) fn of_plan(world: &World, name: &PlanName, reviewing: bool) -> Self {
        let head = world.head.as_deref();
        let record = world.ledger.plan_record(name).map(|record| &**record);
        let at_head = head.and_then(|head| head.catalog.version(name)).map(|version| &**version);

        // Each of these replaces the API versions of those before, so an object is read as the newest plan writes it.
        let mut set = Self::default();
        let skipped = head.and_then(|head| head.traces.get(name)?.skipped.as_ref());
        for (key, claim) in skipped.iter().flat_map(|version| &version.claims).filter(|(_, claim)| claim.is_source()) {
            set.objects.insert(key.clone(), claim.api_version.clone());
        }
        if let Some(record) = record {
            set.add_record(world, record, at_head);
        }
        let Some(version) = at_head else { return set };
        // A removal keeps the digest of the version that it removes, and has none of its claims.
        let in_force = record.filter(|record| record.removal.is_none() && record.version.digest == version.digest);
        if in_force.is_none() {
            for (key, claim) in &version.claims {
                set.add_claim(world, key, claim, false);
            }
            set.add_drains(world, version);
        }
        for (key, api_version) in admit::managers_to_read(world, in_force.map_or(version, |record| &record.version)) {
            set.objects.entry(key).or_insert_with(|| api_version.into());
        }
        let dependencies = dependencies(world, version, record);
        set.add_dependencies(version, &dependencies);
        for (release, source) in releases(version) {
            set.add_every(SECRET, &release.namespace, source);
        }
        if reviewing && version.source.is_some() {
            set.add_bindings(version, &dependencies);
        }
        set
    }

    /// What may be ours, and is not `known` to belong to a plan.
    pub(super) fn of_orphans(world: &World, known: impl Fn(&Key) -> bool) -> Self {
        let recorded = world.ledger.object_records().map(|(key, record)| (key.clone(), &*record.api_version));
        let with_works = world.works.own().map(|(key, _, own)| (key, &*own.api_version));
        let removed_plans = world.head.iter().flat_map(|head| head.removed_plans.values());
        let of_removed_plans =
            removed_plans.flat_map(|version| &version.claims).map(|(key, claim)| (key.clone(), &*claim.api_version));
        let unknown = recorded.chain(with_works).chain(of_removed_plans).filter(|(key, _)| !known(key));
        Self { objects: unknown.map(|(key, api_version)| (key, api_version.into())).collect(), ..Self::default() }
    }

    fn add_every(&mut self, kind: Neighbour, namespace: &str, cluster: &Cluster) {
        self.objects
            .entry(ObjectId::every(kind.kind(), namespace).on(cluster))
            .or_insert_with(|| kind.api_version.into());
    }

    fn add_record(&mut self, world: &World, record: &PlanRecord, at_head: Option<&Version>) {
        for (key, dropped) in &record.dropped {
            self.add_claim(world, key, &dropped.claim, true);
        }
        for (key, claim) in &record.version.claims {
            self.add_claim(world, key, claim, at_head.is_none_or(|version| !version.claims.contains_key(key)));
        }
        if record.wants_explanations(world.now) {
            for (key, _) in
                record.claims().filter(|(key, _)| Kind::of(&key.id.kind).pod.is_some() && is_unhealthy(world, key))
            {
                self.add_every(POD, &key.id.namespace, &key.cluster);
                self.add_every(EVENT, &key.id.namespace, &key.cluster);
            }
        }
        if record.watches_for_restarts() {
            for (key, _) in record.claims().filter(|(key, _)| Kind::of(&key.id.kind).keeps_pods_running()) {
                self.add_every(POD, &key.id.namespace, &key.cluster);
            }
        }
        for job in record.passage.iter().flat_map(|passage| passage.jobs()) {
            self.objects.insert(job.clone(), JOB.api_version.into());
        }
        self.add_drains(world, &record.version);
    }

    /// The object, and its neighbours that a step for it may depend on. `leaving` says that the claim has been dropped,
    /// or is about to be.
    fn add_claim(&mut self, world: &World, key: &Key, claim: &Claim, leaving: bool) {
        let Key { cluster, id } = key;
        let kind = Kind::of(&id.kind);
        self.objects.insert(key.clone(), claim.api_version.clone());
        self.add_owned_in_other_plans(world, key);
        if kind.pod.is_some() {
            self.add_volumes(world, key, claim);
        }
        if kind.stop == Some(Stop::Replicas) || world.scale(key).is_some() {
            self.add_every(AUTOSCALER, &id.namespace, cluster);
        }
        if needs_pods(world, key, claim, leaving) {
            self.add_every(POD, &id.namespace, cluster);
        }
        if id.kind == VOLUME_CLAIM.kind() {
            self.add_every(STORAGE_CLASS, "", cluster);
        }
        let is_only_borrowed = claim.origin == Origin::Borrowed;
        let may_be_deleted =
            !is_only_borrowed && (leaving || claim.want == Want::Absent) && (!kind.holds_data || claim.disposable);
        if may_be_deleted && let Some(namespace) = kind.owned_volumes_scope(id) {
            self.add_every(VOLUME_CLAIM, namespace, cluster);
            if kind.is_custom() {
                self.add_every(STATEFUL_SET, namespace, cluster);
            }
        }
        if !leaving {
            self.hub_kinds.extend(karmada::kind_that_the_hub_needs(world, key, claim));
        }
    }

    /// The volume claims that are copied for a workload, and during a transfer the pods that could mount them.
    fn add_volumes(&mut self, world: &World, key: &Key, claim: &Claim) {
        let mut claims: Vec<Key> = claim.volumes(&key.id).map(|id| id.on(&key.cluster)).collect();
        for (volume, custody) in world.ledger.custodies_of_writer(key) {
            claims.extend(custody.clusters.iter().map(|cluster| volume.id.on(cluster)));
            for cluster in custody.transfer.iter().flat_map(|transfer| [&custody.holder, &transfer.other]) {
                self.add_every(POD, &key.id.namespace, cluster);
            }
        }
        // A workload that no plan copies for must not start on one of these either.
        let first = ObjectId::every(VOLUME_CLAIM.kind(), &key.id.namespace).on(&key.cluster);
        let idle = world.ledger.index.idle_claims.range(&first..).map(|(claim, _)| claim);
        claims.extend(idle.take_while(|claim| claim.cluster == key.cluster && first.id.covers(&claim.id)).cloned());
        for claim in claims {
            self.objects.entry(claim).or_insert_with(|| VOLUME_CLAIM.api_version.into());
        }
    }

    /// Restoring an owner writes to what it owned, so it is linked to the plans that have those objects.
    fn add_owned_in_other_plans(&mut self, world: &World, owner: &Key) {
        for owned in world.ledger.object_record(owner).into_iter().flat_map(|record| &record.owned) {
            let key = owned.id().on(&owner.cluster);
            let Some(record) = world.ledger.object_record(&key) else { continue };
            self.objects.entry(key).or_insert_with(|| record.api_version.as_str().into());
        }
    }

    /// The pods of the workloads that are still to be drained.
    fn add_drains(&mut self, world: &World, version: &Version) {
        if version.rollout.eviction.is_none() {
            return;
        }
        for (key, claim) in version.claims.iter().filter(|(key, _)| Kind::of(&key.id.kind).stop == Some(Stop::Replicas))
        {
            let aim = match claim.want {
                Want::Stopped => Aim::Stopped,
                Want::Absent => Aim::Absent,
                Want::Run(_) | Want::Observed | Want::Intact => continue,
            };
            if world.ledger.object_record(key).is_none_or(|record| !record.has_reached(aim)) {
                self.add_every(POD, &key.id.namespace, &key.cluster);
            }
        }
    }

    fn add_dependencies(&mut self, version: &Version, dependencies: &BTreeSet<ObjectId>) {
        for key in dependencies.iter().flat_map(|id| clusters(version).map(|cluster| id.on(cluster))) {
            if key.id.kind == VOLUME_CLAIM.kind() {
                self.add_every(STORAGE_CLASS, "", &key.cluster);
            }
            self.objects.entry(key).or_insert_with(|| "v1".into());
        }
    }

    /// To warn of a ServiceAccount that arrives without its rights.
    fn add_bindings(&mut self, version: &Version, dependencies: &BTreeSet<ObjectId>) {
        let declared = version.manifests.values().map(|manifest| &manifest.id);
        for account in dependencies.iter().chain(declared).filter(|id| is_an_account(id)) {
            for cluster in clusters(version) {
                self.add_every(ROLE_BINDING, &account.namespace, cluster);
                self.add_every(CLUSTER_ROLE_BINDING, "", cluster);
            }
        }
    }
}

fn clusters(version: &Version) -> impl Iterator<Item = &Cluster> {
    version.targets.keys().chain(version.source.as_ref().map(|source| &source.cluster))
}

/// The Helm releases that are copied, each with the cluster that it is on.
fn releases(version: &Version) -> impl Iterator<Item = (&HelmRelease, &Cluster)> {
    version.source.iter().flat_map(|source| version.helm_releases.iter().map(|release| (release, &source.cluster)))
}

fn is_an_account(id: &ObjectId) -> bool {
    id.kind.is("", "ServiceAccount")
}

fn is_unhealthy(world: &World, key: &Key) -> bool {
    world.members.seen(key).live().is_some_and(|live| live.health != Health::Healthy)
}

/// Whether a step for the object depends on the pods beside it.
fn needs_pods(world: &World, key: &Key, claim: &Claim, leaving: bool) -> bool {
    let record = world.ledger.object_record(key);
    let is_going_down = record.is_some_and(|record| record.drain.is_some() || !record.pod_owners.is_empty());
    let may_be_draining = world.members.seen(key).live().is_some_and(|live| live.may_be_draining());
    let may_have_a_stuck_pod = key.id.kind == STATEFUL_SET.kind() && is_unhealthy(world, key);
    // A pod may name the object, or something that it owns.
    let was_created = record.is_some_and(|record| record.baseline == Baseline::Absent);
    let may_be_in_use = (claim.want == Want::Absent || (leaving && was_created)) && !key.id.namespace.is_empty();
    is_going_down || may_be_draining || may_have_a_stuck_pod || may_be_in_use
}

/// What the version's objects name, and it may have to copy.
fn dependencies(world: &World, version: &Version, in_force: Option<&PlanRecord>) -> BTreeSet<ObjectId> {
    let named = version.manifests.values().flat_map(|manifest| &manifest.references);
    let mut needs: BTreeSet<ObjectId> = named.map(|need| need.id.clone()).collect();
    // Even a plan that copies nothing keeps the copies that it finds, so it is linked to the plans that made them.
    if !version.propagate_deps {
        needs.retain(|id| clusters(version).any(|cluster| world.ledger.object_record(&id.on(cluster)).is_some()));
    }

    // A ServiceAccount names pull secrets in turn, on whichever cluster it is found, and as it was copied.
    let mut further = Vec::new();
    for key in
        needs.iter().filter(|id| is_an_account(id)).flat_map(|id| clusters(version).map(|cluster| id.on(cluster)))
    {
        further.extend(world.members.seen(&key).live().iter().flat_map(|live| live.references.iter().cloned()));
        let works = world.works.holding(&key).filter_map(|work| work.own.as_ref());
        further.extend(works.flat_map(|own| kinds::references(&own.manifest())));
    }
    if version.propagate_deps {
        let stored = in_force.iter().flat_map(|record| record.version.manifests.values());
        further.extend(stored.filter(|copy| needs.contains(&copy.id)).flat_map(|copy| copy.references.iter().cloned()));
    }
    needs.extend(further.into_iter().map(|need| need.id));
    for (release, source) in releases(version) {
        needs.extend(admit::releases::secrets_on(world, release, source));
        let stored = in_force.iter().flat_map(|record| record.version.manifests.values());
        needs.extend(stored.filter(|copy| admit::releases::is_a_copy_from(release, copy)).map(|copy| copy.id.clone()));
    }
    needs
}
