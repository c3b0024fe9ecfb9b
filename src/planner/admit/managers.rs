//! Adds the pauses that Homeward can find by itself: for what Flux has deployed, and for what KEDA scales.
//!
//! They are stored in the plan's record like those in Git, since a source that has been deleted no longer shows who
//! managed it.

use std::{cell::OnceCell, collections::HashMap, sync::Arc};

use serde_json::Value;

use super::admission::PlanRecords;
use crate::{
    kinds::{
        Kind, Stop,
        neighbour::Neighbour,
        tools::{self, HELM_RELEASE, KUSTOMIZATION, SCALED_OBJECT},
    },
    object::{Key, ObjectId, Packed},
    plan::{Claim, Origin, Pause, Version, Want},
    planner::claims,
    state::Aim,
    world::{Seen, World},
};

/// Those in Git come first, since they may be for what manages Flux or KEDA. KEDA is last, as Flux may manage it.
const FLUX_ORDER: u32 = 1_000_000;
const KEDA_ORDER: u32 = FLUX_ORDER + 1;

/// A pause, with the object that it is applied to.
#[derive(Clone, PartialEq)]
struct Found {
    manager: Key,
    api_version: Arc<str>,
    pause: Pause,
}

pub struct ManagerFinder<'a> {
    world: &'a World,
    stored: &'a PlanRecords,
    /// What any stored plan has found for each source. A renamed plan thus keeps its pauses.
    earlier: OnceCell<HashMap<Key, Vec<Found>>>,
}

/// Whether a source has yet to go down, or has come back. Only then is it looked at for its managers.
fn is_still_to_retire(world: &World, key: &Key, claim: &Claim) -> bool {
    let Some(live) = world.members.seen(key).live() else { return false };
    let has_begun =
        world.ledger.object_record(key).is_some_and(|record| matches!(record.aim, Aim::Stopped | Aim::Absent));
    !has_begun || !claims::is_down(world, key, claim, live)
}

fn is_to_retire(world: &World, key: &Key, claim: &Claim) -> bool {
    matches!(claim.want, Want::Stopped | Want::Absent) && claims::feasible_want(world, key, claim) != Want::Intact
}

/// What has to be read to find the managers of `version`'s sources, each with its API version.
pub fn to_read(world: &World, version: &Version) -> Vec<(Key, &'static str)> {
    let sources = version
        .claims
        .iter()
        .filter(|(key, claim)| is_to_retire(world, key, claim) && is_still_to_retire(world, key, claim));
    let with_version = |(kind, key): (Neighbour, Key)| (key, kind.api_version);
    sources
        .flat_map(|(key, claim)| flux_to_suspend(world, key, claim).into_iter().chain(scaled_objects(world, key)))
        .map(with_version)
        .collect()
}

/// A HelmRelease cannot leave one object alone. A Kustomization can, but not one that has been deleted.
fn flux_to_suspend(world: &World, key: &Key, claim: &Claim) -> Vec<(Neighbour, Key)> {
    let Some(deployers) = world.members.seen(key).live().and_then(|live| live.deployers.as_deref()) else {
        return Vec::new();
    };
    let kustomization = deployers.kustomization.as_ref().filter(|_| claim.want == Want::Absent);
    let both = [(KUSTOMIZATION, kustomization), (HELM_RELEASE, deployers.helm_release.as_ref())];
    both.into_iter().filter_map(|(kind, id)| Some((kind, id?.on(&key.cluster)))).collect()
}

/// The Key for every ScaledObject that could aim at the object.
fn scaled_objects(world: &World, key: &Key) -> Option<(Neighbour, Key)> {
    let scales = Kind::of(&key.id.kind).stop == Some(Stop::Replicas) || world.scale(key).is_some();
    scales.then(|| (SCALED_OBJECT, ObjectId::every(SCALED_OBJECT.kind(), &key.id.namespace).on(&key.cluster)))
}

fn found_in<'a>(claims: impl Iterator<Item = (&'a Key, &'a Claim)>) -> impl Iterator<Item = Found> {
    claims.flat_map(|(key, claim)| {
        let pauses = claim.pauses.iter().filter(|pause| pause.found_for.is_some());
        pauses.map(|pause| Found { manager: key.clone(), api_version: claim.api_version.clone(), pause: pause.clone() })
    })
}

impl<'a> ManagerFinder<'a> {
    pub fn new(world: &'a World, stored: &'a PlanRecords) -> Self {
        Self { world, stored, earlier: OnceCell::new() }
    }

    /// `version` with a pause for each manager of its sources. The error is an object that is still being read.
    pub fn complete(&self, version: Arc<Version>) -> Result<Arc<Version>, Key> {
        let mut found = Vec::new();
        for (key, claim) in version.claims.iter().filter(|(key, claim)| is_to_retire(self.world, key, claim)) {
            if is_still_to_retire(self.world, key, claim) {
                found.extend(self.look_for_managers(key, claim)?);
            } else {
                found.extend(self.found_earlier(key).cloned());
            }
        }
        // A ScaledObject that the plan deletes goes before its workload does.
        found.retain(|one| {
            one.pause.order != KEDA_ORDER
                || version.claims.get(&one.manager).is_none_or(|claim| claim.want != Want::Absent)
        });
        found.sort_by(|a, b| a.manager.cmp(&b.manager));
        let essence = |one: Found| (one.manager, one.pause);
        if found_in(version.claims.iter()).map(essence).eq(found.iter().cloned().map(essence)) {
            return Ok(version);
        }
        let mut version = Arc::unwrap_or_clone(version);
        version.claims.retain(|_, claim| {
            claim.pauses.retain(|pause| pause.found_for.is_none());
            claim.origin != Origin::Borrowed || claim.borrows_fields()
        });
        found.into_iter().for_each(|one| version.borrow_from(one.manager, &one.api_version).pauses.push(one.pause));
        Ok(version.into())
    }

    fn found_earlier(&self, source: &Key) -> impl Iterator<Item = &Found> {
        let earlier = self.earlier.get_or_init(|| {
            let mut earlier: HashMap<Key, Vec<Found>> = HashMap::new();
            for one in found_in(self.stored.values().flat_map(|record| record.claims())) {
                let Some(source) = one.pause.found_for.clone() else { continue };
                let known = earlier.entry(source).or_default();
                if known.iter().all(|other| other.manager != one.manager || other.pause != one.pause) {
                    known.push(one);
                }
            }
            earlier
        });
        earlier.get(source).into_iter().flatten()
    }

    fn look_for_managers(&self, source: &Key, claim: &Claim) -> Result<Vec<Found>, Key> {
        let world = self.world;
        let pause = |manager: &Key, api_version: &str, order: u32, patch: Value| Found {
            manager: manager.clone(),
            api_version: api_version.into(),
            pause: Pause { order, patch: Packed::new(patch), found_for: Some(source.clone()) },
        };
        let mut found = Vec::new();
        let deployers = world.members.seen(source).live().and_then(|live| live.deployers.as_deref());
        if claim.want == Want::Stopped && deployers.is_some_and(|deployers| deployers.kustomization.is_some()) {
            found.push(pause(source, &claim.api_version, FLUX_ORDER, tools::hold_from_flux()));
        }
        for (kind, manager) in flux_to_suspend(world, source, claim) {
            match world.members.seen(&manager) {
                Seen::Loading => return Err(manager),
                // Flux may run on another cluster. A warning says so.
                Seen::Absent => {}
                Seen::Present(_) | Seen::Unknown(_) => {
                    found.push(pause(&manager, kind.api_version, FLUX_ORDER, tools::suspend_flux()))
                }
            }
        }
        let Some((kind, every)) = scaled_objects(world, source) else { return Ok(found) };
        match world.members.seen(&every) {
            Seen::Loading => return Err(every),
            Seen::Unknown(_) => {
                found.extend(self.found_earlier(source).filter(|one| one.pause.order == KEDA_ORDER).cloned())
            }
            Seen::Absent | Seen::Present(_) => {
                let aiming = world.members.all(&every).filter(|(_, live)| live.scales() == Some(&source.id));
                found.extend(
                    aiming.map(|(manager, _)| pause(manager, kind.api_version, KEDA_ORDER, tools::freeze_keda())),
                );
            }
        }
        Ok(found)
    }
}
