//! `propagateDeps`: adds claims for the ConfigMaps, Secrets and the like that a plan's objects name and Git lacks.
//!
//! A copy's content is stored in the plan's record. So it outlasts the source, and the rest of the planner
//! treats it as any other claim.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{admission::PlanRecords, releases};
use crate::{
    head::Head,
    kinds::{self, Kind, Reference, helm},
    object::{Cluster, Key, ObjectId, PlanName},
    plan::{Claim, HelmRelease, Manifest, Origin, Version, Want},
    planner::reason::{Block, Wait},
    state::{Aim, Baseline, PlanRecord},
    world::{Live, Seen, World},
};

pub enum Obstacle {
    /// This object has to be read first.
    Unknown(Key, Box<Wait>),
    Missing(Vec<Block>),
}

pub struct Copier<'a> {
    world: &'a World,
    /// The content in force for each object that could be a dependency, in whichever plan. A renamed plan thus keeps
    /// its copies.
    running: BTreeMap<&'a Key, (Origin, Manifest)>,
    /// The objects that some plan at the head has in Git.
    declared: BTreeSet<&'a Key>,
}

/// Where a plan's copies come from.
struct Source<'a> {
    cluster: &'a Cluster,
    /// Its retiring has begun, so the copies no longer follow their originals.
    is_retiring: bool,
    is_abandoned: bool,
}

enum Found {
    Copy(Manifest),
    /// The target has its own.
    LeftAlone,
    /// It is neither on this source nor on the target.
    Nowhere(Cluster),
}

impl<'a> Copier<'a> {
    pub fn new(world: &'a World, head: &'a Head, stored: &'a PlanRecords) -> Self {
        let mut copier = Self { world, running: BTreeMap::new(), declared: BTreeSet::new() };
        let has_copies = |record: &Arc<PlanRecord>| {
            record.version.propagate_deps || record.claims().any(|(_, claim)| claim.origin == Origin::Copied)
        };
        if !head.catalog.versions().any(|(_, version)| version.propagate_deps) && !stored.values().any(has_copies) {
            return copier;
        }
        // A renamed plan's old name may have let go before the new one could go ahead. The Work then has the only content.
        let dropped = stored.values().flat_map(|record| &record.dropped);
        for (key, _) in dropped.filter(|(_, dropped)| dropped.claim.origin == Origin::Copied) {
            let Some(own) = world.works.holding(key).find_map(|work| work.own.as_ref()) else { continue };
            copier.running.insert(key, (Origin::Copied, Manifest::new(kinds::prune(own.manifest()))));
        }
        // All that a pod can name is in the core API group.
        let is_core = |key: &Key| key.id.kind.group.is_empty();
        for version in stored.values().map(|record| &record.version) {
            for (key, claim) in version.claims.iter().filter(|(key, _)| is_core(key)) {
                copier.running.extend(version.manifest(claim).map(|manifest| (key, (claim.origin, manifest.clone()))));
            }
        }
        let claims = head.catalog.versions().flat_map(|(_, version)| &version.claims);
        copier.declared =
            claims.filter(|(key, claim)| is_core(key) && !claim.is_source()).map(|(key, _)| key).collect();
        copier
    }

    /// `declared` with its copies. `in_force` is the same version as it was last completed, to share memory with.
    pub fn complete(
        &self,
        plan: &PlanName,
        declared: &Arc<Version>,
        in_force: Option<&Arc<Version>>,
    ) -> Result<Arc<Version>, Obstacle> {
        let ours_on_the_source = self.ours_on_the_source(declared);
        let has_copies =
            in_force.is_some_and(|version| version.claims.values().any(|claim| claim.origin == Origin::Copied));
        if self.running.is_empty() && !declared.propagate_deps && !has_copies && ours_on_the_source.is_empty() {
            return Ok(in_force.unwrap_or(declared).clone());
        }

        // A version keeps the claims with which it was accepted, even if an earlier release made those.
        let declared = &in_force.map_or_else(|| (**declared).clone(), |in_force| without_copies(in_force, declared));
        let source = self.source(plan, declared);
        let observed = declared.observed();
        let mut version = declared.clone();
        let mut missing = Vec::new();
        for target in declared.targets.keys().filter(|target| !observed.contains(target)) {
            missing.extend(self.add_copies(declared, target, source.as_ref(), &mut version)?);
        }
        if !missing.is_empty() {
            return Err(Obstacle::Missing(missing));
        }
        for key in ours_on_the_source {
            version
                .claims
                .entry(key)
                .or_insert_with(|| Claim::new(Want::Intact, Origin::Copied, "v1", declared.policy));
        }
        match in_force {
            Some(old) if **old == version => Ok(old.clone()),
            _ => Ok(version.into()),
        }
    }

    /// After source and target are swapped, the source may run on dependencies that Homeward copied there. They have to
    /// stay claimed, or they would be deleted from under it.
    fn ours_on_the_source(&self, declared: &Version) -> BTreeSet<Key> {
        let mut ours = BTreeSet::new();
        let Some(source) = &declared.source else { return ours };
        let needs = declared.manifests.values().flat_map(|manifest| &manifest.references);
        let mut to_visit: Vec<Key> = needs.map(|need| need.id.on(&source.cluster)).collect();
        while let Some(key) = to_visit.pop() {
            let record = self.world.ledger.object_record(&key);
            let was_put_there = record.is_some_and(|record| record.baseline != Baseline::Intact && !record.is_home());
            if was_put_there && !declared.claims.contains_key(&key) && !ours.contains(&key) {
                let further = self.world.members.seen(&key).live().into_iter().flat_map(|live| &live.references);
                to_visit.extend(further.map(|need| need.id.on(&source.cluster)));
                ours.insert(key);
            }
        }
        ours
    }

    /// None if the plan does not propagate. Copies that it has then stay, but no new ones are made.
    fn source<'v>(&self, plan: &PlanName, declared: &'v Version) -> Option<Source<'v>> {
        if !declared.propagate_deps {
            return None;
        }
        let cluster = &declared.source.as_ref()?.cluster;
        let to_retire = declared.claims.iter().filter(|(_, claim)| matches!(claim.want, Want::Stopped | Want::Absent));
        let mut records = to_retire.filter_map(|(key, _)| self.world.ledger.object_record(key));
        Some(Source {
            cluster,
            is_retiring: records.any(|record| matches!(record.aim, Aim::Stopped | Aim::Absent)),
            is_abandoned: self.world.controls(plan).abandoned.contains(cluster),
        })
    }

    /// Adds to `version` the copies that `target` needs. Returns a block for each that cannot be found.
    fn add_copies(
        &self,
        declared: &Version,
        target: &Cluster,
        source: Option<&Source<'_>>,
        version: &mut Version,
    ) -> Result<Vec<Block>, Obstacle> {
        let mut missing = Vec::new();
        let mut needs: Vec<(ObjectId, Reference)> = declared.manifests.values().flat_map(needs_of).collect();
        for release in &declared.helm_releases {
            let secrets = self.secrets_of(release, target, source)?;
            if let Some(source) =
                source.filter(|_| release.required && !secrets.iter().any(|id| releases::is_a_revision(id, release)))
            {
                missing.push(Block::NoRelease(source.cluster.clone(), release.name.clone()));
            }
            needs.extend(secrets.into_iter().map(|id| (id.clone(), Reference { id, optional: true })));
        }
        while let Some((user, need)) = needs.pop() {
            let key = need.id.on(target);
            if version.claims.contains_key(&key) {
                continue;
            }
            match self.find(&key, declared, source)? {
                Found::Copy(manifest) => {
                    version.run(target, &manifest, Origin::Copied);
                    needs.extend(needs_of(&manifest));
                }
                Found::Nowhere(source) if !need.optional && !self.declared.contains(&key) => {
                    missing.push(Block::MissingDependency { missing: key, source, user });
                }
                Found::Nowhere(_) | Found::LeftAlone => {}
            }
        }
        Ok(missing)
    }

    /// The Secrets of a Helm release that `target` is to have. They follow the source's until that is being retired.
    fn secrets_of(
        &self,
        release: &HelmRelease,
        target: &Cluster,
        source: Option<&Source<'_>>,
    ) -> Result<Vec<ObjectId>, Obstacle> {
        let is_copied = |key: &Key, origin: Origin| key.cluster == *target && origin == Origin::Copied;
        let copies = self
            .running
            .iter()
            .filter(|(key, (origin, copy))| is_copied(key, *origin) && releases::is_a_copy_from(release, copy));
        let kept: Vec<ObjectId> = copies.map(|(key, _)| key.id.clone()).collect();
        let Some(source) = source.filter(|source| !source.is_retiring || kept.is_empty()) else { return Ok(kept) };
        let all = releases::all_secrets(release, source.cluster);
        match Wait::to_know(self.world.members.seen(&all)) {
            None => Ok(releases::secrets_on(self.world, release, source.cluster)),
            Some(wait) if wait != Wait::Loading && (!kept.is_empty() || source.is_abandoned) => Ok(kept),
            Some(wait) => Err(Obstacle::Unknown(all, wait.into())),
        }
    }

    /// Whether the plan brings the custom resource that owns `original` to the target, where its copy would be `key`.
    fn has_its_owner_in(&self, declared: &Version, original: &Live, key: &Key, source: &Cluster) -> bool {
        let owns_it = |owner: &Key| {
            let on_source = self.world.members.seen(&owner.id.on(source));
            owner.cluster == key.cluster
                && Kind::of(&owner.id.kind).is_custom()
                && on_source.live().is_some_and(|live| original.owners.contains(&live.uid))
        };
        !original.owners.is_empty() && declared.claims.keys().any(owns_it)
    }

    /// What the dependency `key` on a target is to hold.
    fn find(&self, key: &Key, declared: &Version, source: Option<&Source<'_>>) -> Result<Found, Obstacle> {
        let kept = self.running.get(key).filter(|(origin, _)| source.is_some() || *origin == Origin::Copied);
        let kept = kept.map(|(_, manifest)| manifest.clone());
        let Some(source) = source else { return Ok(kept.map_or(Found::LeftAlone, Found::Copy)) };

        let original_key = key.id.on(source.cluster);
        let on_source = self.world.members.seen(&original_key);
        let on_target = self.world.members.seen(key);
        if let Some(wait) = Wait::to_know(on_source) {
            let can_do_without = wait != Wait::Loading && (kept.is_some() || source.is_abandoned);
            if !can_do_without {
                return Err(Obstacle::Unknown(original_key, wait.into()));
            }
        }
        if let Seen::Loading = on_target {
            return Err(Obstacle::Unknown(key.clone(), Wait::Loading.into()));
        }
        // A controller on the target makes it, as cert-manager does a certificate's Secret.
        if on_target.live().is_some_and(|live| !live.owners.is_empty()) {
            return Ok(Found::LeftAlone);
        }

        let original = on_source.live().filter(|live| live.portable().is_some() && !live.terminating);
        // An operator refuses an object that it did not make, so one that its resource owns is left to it.
        if kept.is_none() && original.is_some_and(|live| self.has_its_owner_in(declared, live, key, source.cluster)) {
            return Ok(Found::LeftAlone);
        }
        let is_ours = self.world.ledger.object_record(key).is_some_and(|record| record.aim == Aim::Run)
            || on_target.live().is_some_and(|live| live.is_marked());
        let copy_of = |live: &Live| {
            let moves_with_its_release = declared.helm_releases.iter().any(|release| releases::has_made(release, live));
            let portable = if moves_with_its_release { helm::portable_with_its_marks } else { kinds::portable };
            Found::Copy(Manifest::new(portable(live.object.unpack())))
        };
        Ok(match (original, kept, on_target.live()) {
            (Some(original), _, Some(there)) if !is_ours && there.portable() == original.portable() => Found::LeftAlone,
            (None, _, Some(_)) if !is_ours => Found::LeftAlone,
            (Some(original), Some(kept), _) if source.is_retiring || original.portable() == Some(kept.digest) => {
                Found::Copy(kept)
            }
            (Some(original), ..) => copy_of(original),
            (None, Some(kept), _) => Found::Copy(kept),
            // Ours, though no record says so: the hub was lost, or the plan is back before its copies have gone.
            (None, None, Some(there)) => copy_of(there),
            (None, None, None) if on_target.is_known() => Found::Nowhere(source.cluster.clone()),
            (None, None, None) => Found::LeftAlone,
        })
    }
}

fn without_copies(in_force: &Version, in_git: &Version) -> Version {
    let mut version = in_force.clone();
    for (_, copy) in version.claims.extract_if(.., |_, claim| claim.origin == Origin::Copied) {
        if let Want::Run(digest) = copy.want
            && !in_git.manifests.contains_key(&digest)
        {
            version.manifests.remove(&digest);
        }
    }
    version
}

/// What the manifest names, each with the manifest's own identity for an error to show.
fn needs_of(manifest: &Manifest) -> impl Iterator<Item = (ObjectId, Reference)> + use<> {
    let user = manifest.id.clone();
    manifest.references.clone().into_iter().map(move |need| (user.clone(), need))
}
