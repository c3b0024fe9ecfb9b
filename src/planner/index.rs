//! Which plans a pass has to look at. An event replans the plans that it touches, and those that are linked to them.
//!
//! The index lasts from one pass to the next, and links plans by all that they watch. That is more than they claim: a
//! plan also watches the dependencies that it may have to copy.

mod namespaces;
mod watch_set;

use std::collections::{BTreeSet, HashMap, HashSet};

use self::{namespaces::NamespaceUsers, watch_set::WatchSet};
use super::links::{Links, PlanLinks, Plans, PlansBy};
use crate::{
    object::{Key, ObjectId, PlanName},
    world::World,
};

#[derive(Default)]
pub struct Index {
    /// What each plan watches, in order.
    keys: HashMap<PlanName, Vec<Key>>,
    links: Links,
    /// Who watches what links no plans: a Namespace, or every object of a kind.
    unlinked: PlansBy<ObjectId>,
    namespaces: NamespaceUsers,
    /// What all the plans watch. It only grows, until [`Self::prune`].
    pub watched: WatchSet,
    /// `watched` has changed since this was last cleared.
    pub rewatch: bool,
    /// What only warnings need is watched too.
    pub reviewing: bool,
}

fn links_plans(id: &ObjectId) -> bool {
    !id.is_every() && !id.is_namespace()
}

impl Index {
    /// Takes in what `plan` is like now.
    pub fn refresh(&mut self, world: &World, plan: &PlanName) {
        let watch_set = WatchSet::of_plan(world, plan, self.reviewing);
        self.watch(&watch_set);
        self.namespaces.refresh(world, plan);

        let keys: Vec<Key> = watch_set.objects.into_keys().collect();
        let depends_on = dependencies(world, plan);
        let same_keys = self.keys.get(plan).map_or(keys.is_empty(), |old| *old == keys);
        let same_dependencies =
            self.links.of_plan(plan).map_or(depends_on.is_empty(), |old| old.depends_on == depends_on);
        if same_keys && same_dependencies {
            return;
        }
        let unlinking = |keys: &[Key]| -> BTreeSet<ObjectId> {
            keys.iter().map(|key| &key.id).filter(|id| !links_plans(id)).cloned().collect()
        };
        let old_keys = self.keys.remove(plan).unwrap_or_default();
        self.unlinked.replace(plan, &unlinking(&old_keys), &unlinking(&keys));
        let linking: BTreeSet<&ObjectId> = keys.iter().map(|key| &key.id).filter(|id| links_plans(id)).collect();
        let objects = linking.into_iter().cloned().collect();
        self.links.set(plan, PlanLinks { objects, namespaces: Vec::new(), depends_on });
        if !keys.is_empty() {
            self.keys.insert(plan.clone(), keys);
        }
    }

    pub fn refresh_all(&mut self, world: &World) {
        let at_head = world.head.iter().flat_map(|head| head.catalog.plans.keys());
        let known = self.keys.keys().chain(self.links.plans());
        let plans: Plans = world.ledger.plan_records().into_keys().chain(at_head.chain(known).cloned()).collect();
        for plan in &plans {
            self.refresh(world, plan);
        }
        self.watch(&WatchSet::of_orphans(world, |key| self.watched.objects.contains_key(key)));
    }

    fn watch(&mut self, wanted: &WatchSet) {
        for (key, api_version) in &wanted.objects {
            // Where plans differ on an API version, the one that is watched stays, or they would take turns.
            let is_for_one_plan = || !key.id.is_every() && self.watching(&key.id).nth(1).is_none();
            if self.watched.objects.get(key).is_none_or(|known| known != api_version && is_for_one_plan()) {
                self.watched.objects.insert(key.clone(), api_version.clone());
                self.rewatch = true;
            }
        }
        for kind in &wanted.hub_kinds {
            self.rewatch |= self.watched.hub_kinds.insert(kind.clone());
        }
    }

    /// Stops watching what nothing needs any more.
    pub fn prune(&mut self, world: &World) {
        let before = std::mem::take(&mut self.watched);
        let rewatch = self.rewatch;
        self.refresh_all(world);
        self.rewatch = rewatch || self.watched != before;
    }

    /// The plans that watch the object itself, on any cluster.
    pub fn watching(&self, id: &ObjectId) -> impl Iterator<Item = &PlanName> + use<'_> {
        self.links.plans_with(id).chain(self.unlinked.get(id))
    }

    /// Whether some plan watches the object on this very cluster.
    pub fn is_held(&self, key: &Key) -> bool {
        self.watching(&key.id).any(|plan| self.keys.get(plan).is_some_and(|keys| keys.binary_search(key).is_ok()))
    }

    /// The plans that watch every object of the kind of one of these.
    pub fn watching_the_kinds_of(&self, ids: &BTreeSet<ObjectId>) -> impl Iterator<Item = &PlanName> {
        let scopes: BTreeSet<_> = ids.iter().flat_map(|id| [(&id.kind, &*id.namespace), (&id.kind, "")]).collect();
        scopes.into_iter().flat_map(|(kind, namespace)| self.watching(&ObjectId::every(kind.clone(), namespace)))
    }

    /// The plans that `plan` shares an object with or depends on, as it was last refreshed.
    pub fn neighbours(&self, plan: &PlanName) -> impl Iterator<Item = &PlanName> + use<'_> {
        let links = self.links.of_plan(plan).into_iter();
        links.flat_map(|links| links.objects.iter().flat_map(|id| self.links.plans_with(id)).chain(&links.depends_on))
    }

    /// `plans`, and all that have to be planned together with them. They are refreshed on the way.
    pub fn close(&mut self, world: &World, plans: Plans) -> Plans {
        for plan in &plans {
            self.refresh(world, plan);
        }
        let mut followed_namespaces = HashSet::new();
        let mut vanished = Some(|| vanished_plans(world));
        let mut invalid = Some(|| invalid_plans(world));
        self.links.connected_with(plans, |plan| {
            let mut more = Vec::new();
            let namespaces = self.keys.get(plan).into_iter().flatten().filter(|key| key.id.is_namespace());
            for namespace in namespaces.filter(|namespace| followed_namespaces.insert(*namespace)) {
                more.extend(self.namespaces.that_decide(namespace).cloned());
            }
            // Plans that vanish together are counted together, for `--max-removals`.
            if has_vanished(world, plan) {
                more.extend(vanished.take().into_iter().flat_map(|all| all()));
            }
            // What a plan lets go of may have moved to one that is invalid.
            if may_let_go(world, plan) {
                more.extend(invalid.take().into_iter().flat_map(|all| all()));
            }
            more
        })
    }
}

/// Of the version in force, and of the one at the head.
fn dependencies(world: &World, plan: &PlanName) -> Plans {
    let in_force = world.ledger.plan_record(plan).map(|record| &record.version);
    let at_head = world.head.as_ref().and_then(|head| head.catalog.version(plan));
    in_force.into_iter().chain(at_head).flat_map(|version| &version.rollout.depends_on).cloned().collect()
}

fn has_vanished(world: &World, plan: &PlanName) -> bool {
    let is_in_force = world.ledger.plan_record(plan).is_some_and(|record| record.removal.is_none());
    is_in_force && world.head.as_ref().is_some_and(|head| !head.catalog.plans.contains_key(plan))
}

fn may_let_go(world: &World, plan: &PlanName) -> bool {
    let Some(record) = world.ledger.plan_record(plan) else { return false };
    let at_head = world.head.as_ref().and_then(|head| head.catalog.version(plan));
    !record.dropped.is_empty() || at_head.is_none_or(|version| version.digest != record.version.digest)
}

fn vanished_plans(world: &World) -> Vec<PlanName> {
    world.ledger.plan_records().into_keys().filter(|plan| has_vanished(world, plan)).collect()
}

fn invalid_plans(world: &World) -> Vec<PlanName> {
    let plans = world.head.iter().flat_map(|head| &head.catalog.plans);
    plans.filter(|(_, plan)| plan.version.is_err()).map(|(name, _)| name.clone()).collect()
}
