//! Which plans a pass looks at. An event replans the plans that it touches, and those that these are tied to.
//!
//! Plans are tied by an object that they share, on whichever cluster, and by `dependsOn`. A Namespace would tie
//! nearly all of them. So only the few holders that decide its goal come along, and the rest are brought in if
//! there turns out to be anything to do for it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::interest::{self, WatchSet};
use crate::{
    object::{Key, ObjectId, PlanName},
    plan::Origin,
    world::World,
};

pub type Plans = BTreeSet<PlanName>;

#[derive(Clone, Debug)]
pub enum Scope {
    /// Only then is anything that belongs to no plan looked for.
    Everything,
    Plans(Plans),
}

/// How a plan holds a Namespace. Every holder of the first kind counts, and the first by name of each other kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Grip {
    Declares,
    Implies { source: bool, leaving: bool, suspended: bool },
}

/// All that ties one plan to the world.
#[derive(Default, PartialEq, Eq)]
struct Ties {
    objects: Vec<(Key, Arc<str>)>,
    grips: BTreeSet<(Key, Grip)>,
    dependencies: Plans,
}

#[derive(Default)]
pub struct Index {
    ties: HashMap<PlanName, Ties>,
    by_id: HashMap<ObjectId, Plans>,
    grips: HashMap<Key, BTreeMap<Grip, Plans>>,
    dependents: HashMap<PlanName, Plans>,
    /// It only grows, until [`Self::prune`].
    pub watched: WatchSet,
    /// `watched` has changed since this was last cleared.
    pub rewatch: bool,
    /// What only warnings need is watched too.
    pub reviewing: bool,
}

impl Ties {
    fn of(world: &World, plan: &PlanName, interest: WatchSet) -> Self {
        let mut ties = Self { objects: interest.objects.into_iter().collect(), ..Self::default() };
        let at_head = world.head.as_ref().and_then(|head| head.catalog.version(plan));
        let record = world.ledger.plan_record(plan);
        let suspension = at_head.map(|version| &version.suspension).or(record.map(|record| &record.suspension));
        let suspended = |key: &Key| {
            world.decisions(plan).suspended || suspension.is_some_and(|suspension| suspension.covers(&key.cluster))
        };
        let versions = record.map(|record| &record.version).into_iter().chain(at_head);
        ties.dependencies.extend(versions.flat_map(|version| &version.rollout.depends_on).cloned());

        let in_force = record.iter().flat_map(|record| &record.version.claims).map(|(key, claim)| (key, claim, false));
        let outgoing = record.iter().flat_map(|record| &record.dropped).map(|(key, gone)| (key, &gone.claim, true));
        let declared = at_head.iter().flat_map(|version| &version.claims).filter(|(_, c)| c.origin != Origin::Implied);
        let claims = in_force.chain(outgoing).chain(declared.map(|(key, claim)| (key, claim, false)));
        for (key, claim, leaving) in claims.filter(|(key, ..)| key.id.is_namespace()) {
            let implies = Grip::Implies { source: claim.is_source(), leaving, suspended: suspended(key) };
            ties.grips.insert((key.clone(), if claim.origin == Origin::Implied { implies } else { Grip::Declares }));
        }
        ties
    }
}

impl Index {
    /// Takes in what `plan` is like now.
    pub fn refresh(&mut self, world: &World, plan: &PlanName) {
        let interest = interest::of_plan(world, plan, self.reviewing);
        self.watch(&interest);
        let new = Ties::of(world, plan, interest);
        if self.ties.get(plan).unwrap_or(&Ties::default()) == &new {
            return;
        }
        let old = self.ties.remove(plan).unwrap_or_default();
        for (key, _) in &old.objects {
            if self.by_id.get_mut(&key.id).is_some_and(|plans| plans.remove(plan) && plans.is_empty()) {
                self.by_id.remove(&key.id);
            }
        }
        for (key, grip) in &old.grips {
            self.grips.entry(key.clone()).or_default().entry(*grip).or_default().remove(plan);
        }
        for other in &old.dependencies {
            self.dependents.entry(other.clone()).or_default().remove(plan);
        }
        for (key, _) in &new.objects {
            self.by_id.entry(key.id.clone()).or_default().insert(plan.clone());
        }
        for (key, grip) in &new.grips {
            self.grips.entry(key.clone()).or_default().entry(*grip).or_default().insert(plan.clone());
        }
        for other in &new.dependencies {
            self.dependents.entry(other.clone()).or_default().insert(plan.clone());
        }
        if new != Ties::default() {
            self.ties.insert(plan.clone(), new);
        }
    }

    pub fn refresh_all(&mut self, world: &World) {
        let at_head = world.head.iter().flat_map(|head| head.catalog.plans.keys().cloned());
        let plans: Plans =
            world.ledger.plan_records().into_keys().chain(at_head).chain(self.ties.keys().cloned()).collect();
        plans.iter().for_each(|plan| self.refresh(world, plan));
        self.watch(&interest::of_strays(world, |key| self.watched.objects.contains_key(key)));
    }

    fn watch(&mut self, interest: &WatchSet) {
        for (key, version) in &interest.objects {
            // Where plans differ on a version, the one that is there stays, or they would take turns.
            let alone = || self.by_id.get(&key.id).is_none_or(|plans| plans.len() == 1) && !key.id.is_every();
            if self.watched.objects.get(key).is_none_or(|known| known != version && alone()) {
                self.watched.objects.insert(key.clone(), version.clone());
                self.rewatch = true;
            }
        }
        for kind in &interest.hub_kinds {
            self.rewatch |= self.watched.hub_kinds.insert(kind.clone());
        }
    }

    /// Stops watching what nothing needs any more.
    pub fn prune(&mut self, world: &World) {
        let before = std::mem::take(&mut self.watched);
        let rewatch = self.rewatch;
        self.refresh_all(world);
        self.rewatch = rewatch || self.watched != before;
        self.grips.retain(|_, grips| grips.values().any(|plans| !plans.is_empty()));
        self.dependents.retain(|_, plans| !plans.is_empty());
    }

    /// The plans that look at the object itself.
    pub fn holders(&self, id: &ObjectId) -> impl Iterator<Item = &PlanName> + use<'_> {
        self.by_id.get(id).into_iter().flatten()
    }

    pub fn is_held(&self, key: &Key) -> bool {
        let holds = |plan: &PlanName| {
            self.ties.get(plan).is_some_and(|ties| ties.objects.binary_search_by(|(held, _)| held.cmp(key)).is_ok())
        };
        self.holders(&key.id).any(holds)
    }

    /// The plans that look at these objects, or at every object of one of their kinds.
    pub fn watchers(&self, ids: &BTreeSet<ObjectId>) -> impl Iterator<Item = &PlanName> {
        let scopes: BTreeSet<_> = ids.iter().flat_map(|id| [(&id.kind, &*id.namespace), (&id.kind, "")]).collect();
        let every =
            scopes.into_iter().flat_map(|(kind, namespace)| self.holders(&ObjectId::every(kind.clone(), namespace)));
        ids.iter().flat_map(|id| self.holders(id)).chain(every)
    }

    /// The plans that `plan` is directly tied to, as it was last refreshed.
    pub fn neighbours(&self, plan: &PlanName) -> impl Iterator<Item = &PlanName> + use<'_> {
        self.ties.get(plan).into_iter().flat_map(|ties| {
            let ids = ties.objects.iter().map(|(key, _)| &key.id).filter(|id| !id.is_every() && !id.is_namespace());
            ids.flat_map(|id| self.holders(id)).chain(&ties.dependencies)
        })
    }

    /// `plans`, and all that they are tied to. They are refreshed on the way.
    pub fn close(&mut self, world: &World, plans: Plans) -> Plans {
        plans.iter().for_each(|plan| self.refresh(world, plan));
        let (mut ahead, mut scope): (Vec<PlanName>, _) = (plans.into_iter().collect(), Plans::new());
        let (mut leaving, mut vanished) = (false, false);
        let catalog = world.head.as_ref().map(|head| &head.catalog);
        let has_vanished = |plan: &PlanName| {
            let in_force = world.ledger.plan_record(plan).is_some_and(|record| record.removal.is_none());
            in_force && catalog.is_some_and(|catalog| !catalog.plans.contains_key(plan))
        };
        let mut followed = std::collections::HashSet::new();
        while let Some(plan) = ahead.pop() {
            if !scope.insert(plan.clone()) {
                continue;
            }
            ahead.extend(self.dependents.get(&plan).into_iter().flatten().cloned());
            let Some(ties) = self.ties.get(&plan) else { continue };
            ahead.extend(ties.dependencies.iter().cloned());
            for (key, _) in ties.objects.iter().filter(|(key, _)| !key.id.is_every()) {
                if !key.id.is_namespace() {
                    ahead.extend(
                        followed.insert((None, &key.id)).then(|| self.holders(&key.id)).into_iter().flatten().cloned(),
                    );
                } else if followed.insert((Some(&key.cluster), &key.id)) {
                    for (grip, plans) in self.grips.get(key).into_iter().flatten() {
                        ahead.extend(plans.iter().take(if *grip == Grip::Declares { usize::MAX } else { 1 }).cloned());
                    }
                }
            }
            // Plans that vanish together are counted together.
            if has_vanished(&plan) && !std::mem::replace(&mut vanished, true) {
                ahead.extend(world.ledger.plan_records().into_keys().filter(has_vanished));
            }
            // What a plan lets go of may have moved to one that is invalid.
            let unsettled = world.ledger.plan_record(&plan).is_some_and(|record| {
                let at_head = catalog.and_then(|catalog| catalog.version(&plan));
                !record.dropped.is_empty() || at_head.is_none_or(|version| version.digest != record.version.digest)
            });
            if unsettled && !std::mem::replace(&mut leaving, true) {
                let plans = catalog.iter().flat_map(|catalog| &catalog.plans);
                ahead.extend(plans.filter(|(_, plan)| plan.version.is_err()).map(|(name, _)| name.clone()));
            }
        }
        scope
    }
}
