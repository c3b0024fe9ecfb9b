//! `propagateDeps`: adds claims for what a plan's objects name and Git does not hold.
//!
//! A copy's content is stored in the plan's record. So it outlasts the source, and the rest of the planner
//! treats it as any other claim.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    admit::Records,
    reason::{Block, Wait},
};
use crate::{
    head::Head,
    kinds::{self, Reference},
    object::{Cluster, Key, ObjectId, PlanName},
    plan::{Claim, Manifest, Origin, Version, Want},
    state::{Aim, Baseline, PlanRecord},
    world::{Live, World},
};

pub enum Obstacle {
    Unknown(Key, Box<Wait>),
    Missing(Vec<Block>),
}

pub struct Copier<'a> {
    world: &'a World,
    /// What is in force for each Key that could be a dependency, in whichever plan: a rename keeps its copies.
    running: BTreeMap<&'a Key, (Origin, Manifest)>,
    /// The Keys that some plan at the head holds in Git.
    declared: BTreeSet<&'a Key>,
}

impl<'a> Copier<'a> {
    pub fn new(world: &'a World, head: &'a Head, stored: &'a Records) -> Self {
        let mut copier = Self { world, running: BTreeMap::new(), declared: BTreeSet::new() };
        let copies = |record: &Arc<PlanRecord>| {
            record.version.propagate_deps || record.claims().any(|(_, claim)| claim.origin == Origin::Copied)
        };
        if !head.catalog.versions().any(|(_, version)| version.propagate_deps) && !stored.values().any(copies) {
            return copier;
        }
        // The old name may have let go before the new one could go ahead. Its Work then has the only content.
        let outgoing = stored.values().flat_map(|record| &record.dropped);
        for (key, _) in outgoing.filter(|(_, outgoing)| outgoing.claim.origin == Origin::Copied) {
            let Some(own) = world.works.holding(key).find_map(|work| work.own.as_ref()) else { continue };
            copier.running.insert(key, (Origin::Copied, Manifest::new(kinds::portable(own.manifest()))));
        }
        let core = |key: &Key| key.id.kind.group.is_empty();
        for version in stored.values().map(|record| &record.version) {
            for (key, claim) in version.claims.iter().filter(|(key, _)| core(key)) {
                copier.running.extend(version.manifest(claim).map(|manifest| (key, (claim.origin, manifest.clone()))));
            }
        }
        let claims = head.catalog.versions().flat_map(|(_, version)| &version.claims);
        copier.declared = claims.filter(|(key, claim)| core(key) && !claim.is_source()).map(|(key, _)| key).collect();
        copier
    }

    /// `declared` with its copies. `in_force` is the same version as it was last completed, to share memory with.
    pub fn complete(
        &self,
        plan: &PlanName,
        declared: &Arc<Version>,
        in_force: Option<&Arc<Version>>,
    ) -> Result<Arc<Version>, Obstacle> {
        // After a swap, the source may run on objects of ours. They are never retired.
        let needs = |source| declared.manifests.values().flat_map(needs_of).map(move |(_, need)| need.id.on(source));
        let mut on_source: Vec<Key> = declared.source.iter().flat_map(|source| needs(&source.cluster)).collect();
        let is_ours = |key: &Key| {
            let entry = self.world.ledger.object_record(key).filter(|_| !declared.claims.contains_key(key));
            entry.is_some_and(|entry| entry.baseline != Baseline::Intact && !entry.is_home())
        };
        let has_copies = in_force.is_some_and(|version| version.claims.len() != declared.claims.len());
        if self.running.is_empty() && !declared.propagate_deps && !has_copies && !on_source.iter().any(is_ours) {
            return Ok(in_force.unwrap_or(declared).clone());
        }
        let source = declared.source.as_ref().map(|source| &source.cluster).filter(|_| declared.propagate_deps);
        let retiring = declared
            .claims
            .iter()
            .filter(|(_, claim)| matches!(claim.want, Want::Stopped | Want::Absent))
            .any(|(key, _)| {
                self.world.ledger.object_record(key).is_some_and(|entry| matches!(entry.aim, Aim::Stop | Aim::Delete))
            });
        let abandoned = source.is_some_and(|source| self.world.decisions(plan).abandoned.contains(source));
        let mut version = (**declared).clone();
        let mut missing = Vec::new();
        for target in declared.targets.keys() {
            let users = declared.manifests.values();
            let mut needs: Vec<(ObjectId, Reference)> = users.flat_map(needs_of).collect();
            while let Some((user, need)) = needs.pop() {
                let key = need.id.on(target);
                if version.claims.contains_key(&key) {
                    continue;
                }
                match self.copy(&key, source, retiring, abandoned)? {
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
        }
        if !missing.is_empty() {
            return Err(Obstacle::Missing(missing));
        }
        while let Some(key) = on_source.pop() {
            if is_ours(&key) && !version.claims.contains_key(&key) {
                let further = self.world.members.seen(&key).live().into_iter().flat_map(|live| &live.references);
                on_source.extend(further.map(|need| need.id.on(&key.cluster)));
                version.claims.insert(key, Claim::new(Want::Intact, Origin::Copied, "v1", declared.policy));
            }
        }
        Ok(in_force.filter(|old| ***old == version).cloned().unwrap_or_else(|| version.into()))
    }

    /// `source` is None if the plan does not propagate. Copies that it has then stay, but no new ones are made.
    fn copy(&self, key: &Key, source: Option<&Cluster>, retiring: bool, abandoned: bool) -> Result<Found, Obstacle> {
        let kept = self.running.get(key).filter(|(origin, _)| source.is_some() || *origin == Origin::Copied);
        let kept = kept.map(|(_, manifest)| manifest.clone());
        let Some(source) = source else { return Ok(kept.map_or(Found::LeftAlone, Found::Copy)) };
        let (original, there) = (key.id.on(source), self.world.members.seen(key));
        let seen = self.world.members.seen(&original);
        for (key, seen) in [(&original, seen), (key, there)] {
            match Wait::to_know(seen) {
                Some(Wait::Loading) => return Err(Obstacle::Unknown(key.clone(), Wait::Loading.into())),
                Some(wait) if *key == original && kept.is_none() && !abandoned => {
                    return Err(Obstacle::Unknown(key.clone(), wait.into()));
                }
                _ => {}
            }
        }
        if there.live().is_some_and(|live| !live.owners.is_empty()) {
            return Ok(Found::LeftAlone);
        }
        let original = seen.live().filter(|live| live.portable.is_some() && !live.terminating);
        let ours = self.world.ledger.object_record(key).is_some_and(|entry| entry.aim == Aim::Run)
            || there.live().is_some_and(|live| live.is_marked());
        let as_manifest = |live: &Arc<Live>| Manifest::new(kinds::portable(live.object.unpack()));
        Ok(match (original, kept, there.live()) {
            (Some(original), _, Some(there)) if !ours && there.portable == original.portable => Found::LeftAlone,
            (None, _, Some(_)) if !ours => Found::LeftAlone,
            (Some(original), Some(kept), _) if retiring || original.portable == Some(kept.digest) => Found::Copy(kept),
            (Some(original), ..) => Found::Copy(as_manifest(original)),
            (None, Some(kept), _) => Found::Copy(kept),
            // Ours, though no record says so: the hub was lost, or the plan is back before its copies have gone.
            (None, None, Some(there)) => Found::Copy(as_manifest(there)),
            (None, None, None) if there.is_known() => Found::Nowhere(source.clone()),
            (None, None, None) => Found::LeftAlone,
        })
    }
}

enum Found {
    Copy(Manifest),
    LeftAlone,
    /// Neither on this source nor on the target.
    Nowhere(Cluster),
}

fn needs_of(manifest: &Manifest) -> impl Iterator<Item = (ObjectId, Reference)> + use<> {
    let user = manifest.id.clone();
    manifest.references.clone().into_iter().map(move |need| (user.clone(), need))
}
