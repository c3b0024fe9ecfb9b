//! The world as it would be if a revision had been applied in full, for a planner that has no cluster to look at.
//!
//! Where Git cannot say, the more dangerous case is assumed: under `Overwrite` an object is there to be taken over,
//! and one that is let go of was created, and so is deleted.

mod traffic;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use serde_json::{Value, json};

use crate::{
    dispatcher,
    head::Head,
    kinds::{Kind, Rule, Stop, helm, neighbour::SECRET, weights::WeightField},
    object::{
        Json, Key, ObjectId, PlanName,
        borrowed::{Borrow, Stamp},
    },
    plan::{Claim, Origin, Version, Want, spec::ConflictResolution},
    planner,
    state::{
        Aim, AimProgress, Baseline, Change, Content, Custody, FoundAs, ObjectRecord, Paused, PlanRecord, Side,
        passage::Passage,
    },
    words::gather,
    work::{self, Shape},
    world::{Live, Members, Place, Settings, Sighting, World},
};

struct Builder {
    world: World,
    ledger: Vec<Change>,
    routes: BTreeMap<Key, BTreeMap<WeightField, u8>>,
}

pub fn world(base: &BTreeMap<PlanName, Arc<PlanRecord>>, head: Head, settings: Settings) -> World {
    let versions =
        base.values().map(|record| &record.version).chain(head.catalog.versions().map(|(_, version)| version));
    let routes = traffic::weights_as_found(versions.map(|version| &**version));
    let world = World { members: Members::all_known(), ..World::new(settings) };
    let mut builder = Builder { world, ledger: Vec::new(), routes };
    let agreement = planner::reconcile_offline(base.iter().map(|(name, record)| (name, &record.version)));
    let names = work::names(agreement.works.keys().copied());
    for (key, offline) in agreement.works.iter().filter(|(_, work)| work.claims[0].claim.origin != Origin::Implied) {
        let kept = |version: &Version| version.source.is_some() && !version.retires();
        let schedule = Kind::of(&key.id.kind).stop == Some(Stop::Schedule) && !offline.manifest.stopped;
        let parked = schedule && offline.claims.iter().any(|claim| kept(claim.version));
        let shape = Shape { overwrite: false, parked, ..offline.shape(key) };
        builder.add_target(
            key,
            shape.build(shape.content(offline.manifest), &key.cluster, &names[key], builder.installation()),
        );
    }
    for (name, record) in base {
        builder.add_existing_objects(&record.version, true);
        builder.add_volumes(&record.version, true);
        let version = &record.version;
        let passage = version.procedure.as_ref().map(|_| Passage::arrived(version.digest, version).into());
        builder.ledger.push(Change::Plan(name.clone(), Some(PlanRecord { passage, ..(**record).clone() }.into())));
    }
    for (_, version) in head.catalog.versions() {
        builder.add_existing_objects(version, false);
        builder.add_volumes(version, false);
    }
    builder.world.ledger.assume(std::mem::take(&mut builder.ledger));
    builder.shift_the_traffic();
    World { head: Some(head.into()), ..builder.world }
}

impl Builder {
    fn installation(&self) -> &str {
        &self.world.settings.installation
    }

    fn put(&mut self, key: &Key, mut object: Value) -> Arc<Live> {
        object.set("/metadata/uid", String::from(key.clone()));
        let live = Arc::new(Live::new(object, self.installation()).assumed_healthy());
        self.world.see(Sighting::Member(key.clone(), 1, Some(live.clone())));
        live
    }

    fn add_target(&mut self, key: &Key, work: Value) {
        let live = self.put(key, dispatcher::replacement(work.at("/spec/workload/manifests/0").clone(), &[], None));
        let record = ObjectRecord::new(Baseline::Absent, Aim::Run, &live.api_version);
        let record = ObjectRecord {
            progress: AimProgress::Reached,
            content: Content::Ours,
            uid: Some(live.uid.clone()),
            ..record
        };
        self.ledger.push(Change::Object(key.clone(), Some(record.into())));
        let sighting = Sighting::new(&Place::Hub, &ObjectId::of(&work), 1, Some(work), self.installation());
        sighting.into_iter().for_each(|sighting| self.world.see(sighting));
    }

    /// Adds what a version finds on its clusters. If it is `applied`, its source has been retired.
    fn add_existing_objects(&mut self, version: &Version, applied: bool) {
        let manifests: HashMap<_, _> = version.manifests.values().map(|manifest| (&manifest.id, manifest)).collect();
        for (key, claim) in version.claims.iter().filter(|(key, _)| !self.world.members.has(key)).collect::<Vec<_>>() {
            let object =
                version.manifest(claim).or(manifests.get(&key.id).copied()).map(|manifest| manifest.object.unpack());
            let object = object.filter(|_| claim.origin != Origin::Borrowed || claim.weights.is_empty());
            let object = object.unwrap_or_else(|| self.unseen(key, &claim.api_version));
            if claim.want == Want::Observed {
                self.put(key, object);
            } else if claim.is_source() && applied {
                self.retire(key, claim, object);
            } else if claim.is_source() || claim.origin == Origin::Implied {
                self.put(key, object);
            } else if claim.conflict == ConflictResolution::Overwrite
                && !key.id.is_namespace()
                && claim.origin != Origin::Templated
            {
                self.put(key, bare(&key.id, &claim.api_version));
            }
        }
        // A Helm release is assumed to be on the source.
        for (release, source) in
            version.helm_releases.iter().flat_map(|release| Some(release).zip(version.source.as_ref()))
        {
            let id = ObjectId::new(SECRET.kind(), &release.namespace, &helm::secret_name(&release.name, 1));
            for cluster in version.targets.keys().chain([&source.cluster]) {
                self.put(&id.on(cluster), bare(&id, "v1"));
            }
        }
        if applied || !version.propagate_deps {
            return;
        }
        // Each dependency is assumed to be on the targets already, where the planner leaves it alone.
        let named = manifests.values().flat_map(|manifest| &manifest.references);
        for key in named.flat_map(|reference| version.targets.keys().map(|target| reference.id.on(target))) {
            if !version.claims.contains_key(&key) && !self.world.members.has(&key) {
                self.put(&key, bare(&key.id, "v1"));
            }
        }
    }

    /// An object that Git does not declare.
    fn unseen(&self, key: &Key, api_version: &str) -> Value {
        let mut object = bare(&key.id, api_version);
        self.routes.get(key).into_iter().for_each(|weights| traffic::add_weights(&mut object, weights));
        object
    }

    /// Borrows the weights of the base's plans. What Homeward runs has them from its Work.
    fn shift_the_traffic(&mut self) {
        let mut records: BTreeMap<Key, ObjectRecord> = BTreeMap::new();
        for passage in self.world.ledger.plan_records().values().filter_map(|record| record.passage.as_ref()) {
            for key in passage.traffic.weights.keys() {
                let Some(live) = self.world.members.seen(key).live().filter(|live| !live.is_marked()) else { continue };
                let stored = self.world.ledger.object_record(key).map(|record| (**record).clone());
                let untouched = || ObjectRecord::new(Baseline::Intact, Aim::Intact, &live.api_version).reached();
                let record = records.entry(key.clone()).or_insert_with(|| stored.unwrap_or_else(untouched));
                let mut route = live.object.unpack();
                traffic::shift(&mut route, key, passage, &mut record.weights);
                self.put(key, route);
            }
        }
        self.world.ledger.assume(records.into_iter().map(|(key, record)| Change::Object(key, Some(record.into()))));
    }

    /// Every claim that a version copies is assumed to be there. If it is `applied`, the target has the data.
    fn add_volumes(&mut self, version: &Version, applied: bool) {
        let Some((source, target)) = version.source.as_ref().zip(version.targets.keys().next()) else { return };
        let sources = version.claims.iter().filter(|(_, claim)| claim.is_source());
        for (id, writers) in gather(sources.flat_map(|(key, claim)| claim.volumes(&key.id).map(move |id| (id, key)))) {
            for key in [id.on(&source.cluster), id.on(target)] {
                let is_created = !applied && version.claims.get(&key).is_some_and(Claim::is_applied);
                if !is_created && !self.world.members.has(&key) {
                    self.put(&key, bare(&id, "v1"));
                }
            }
            let Some(claim) = self.world.members.seen(&id.on(target)).live().filter(|_| applied) else { continue };
            let clusters = [source.cluster.clone(), target.clone()].into();
            let custody =
                Custody::new(target.clone(), claim.uid.clone(), clusters, writers.into_iter().cloned().collect());
            self.ledger.push(Change::Custody(id.on(&source.cluster), Some(custody.into())));
        }
    }

    /// Only a merge patch can be applied to an object that is assumed.
    fn pause(&mut self, key: &Key, claim: &Claim, live: &Live, object: &mut Value) -> Option<Box<Paused>> {
        let order = claim.pauses.first()?.order;
        let patches: Vec<_> = claim.pauses.iter().map(|pause| pause.patch.clone()).collect();
        let mut stamp = Stamp::blank(self.installation());
        for patch in &patches {
            let borrow = Borrow::of_merge_patch("pause", &patch.unpack());
            stamp = borrow.stamp(object, Some(&stamp), self.installation());
            borrow.set(object);
        }
        stamp.put_as_pause(object);
        self.put(key, object.clone());
        let uid = live.uid.clone();
        Some(
            Paused {
                stamp,
                uid,
                order,
                patches,
                for_good: Vec::new(),
                progress: AimProgress::Reached,
                since: self.world.now,
            }
            .into(),
        )
    }

    fn retire(&mut self, key: &Key, claim: &Claim, mut object: Value) {
        let live = self.put(key, object.clone());
        let by_rule = || Rule::of(&key.id.kind, claim.rule.as_deref(), None)?.stop.clone();
        let stop = Kind::of(&key.id.kind).stop.map(Stop::borrow).or_else(by_rule);
        let paused = self.pause(key, claim, &live, &mut object);
        let (baseline, aim) = match (claim.want, &stop) {
            (Want::Stopped, Some(stop)) => {
                let stamp = stop.stamp(&object, None, self.installation());
                stop.apply(&mut object, None, self.installation());
                self.put(key, object);
                (Baseline::Fields(stamp.into()), Aim::Stopped)
            }
            (Want::Absent, _) => {
                self.world.see(Sighting::Member(key.clone(), 1, None));
                (
                    Baseline::Whole { uid: live.uid.clone(), digest: live.original_digest(), object: live.original() },
                    Aim::Absent,
                )
            }
            _ => (Baseline::Intact, Aim::Intact),
        };
        let found_as = if stop.is_some() && !live.pods.is_stopped() { FoundAs::Running } else { FoundAs::NotRunning };
        let record = ObjectRecord::new(baseline, aim, &live.api_version);
        let record = ObjectRecord {
            progress: AimProgress::Reached,
            side: Side::Home,
            found_as,
            paused,
            uid: Some(live.uid.clone()),
            ..record
        };
        self.ledger.push(Change::Object(key.clone(), Some(record.into())));
    }
}

fn bare(id: &ObjectId, api_version: &str) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": id.kind.kind, "metadata": {"name": id.name}});
    if !id.namespace.is_empty() {
        object.set("/metadata/namespace", &*id.namespace);
    }
    object
}
