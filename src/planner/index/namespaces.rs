//! Which plans come along with a Namespace.
//!
//! Nearly all plans share some Namespace, so following those links would make every pass a full one. Only the few plans
//! that decide its goal come along. The rest are brought in if there turns out to be anything to do for it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::{
    object::{Key, PlanName},
    plan::{Claim, Origin},
    planner::links::Plans,
    world::World,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    /// The plan has its manifest. Every such plan counts.
    Declares,
    /// The plan only has objects in it. Plans that agree in these respects are alike, so one stands for them all.
    Implies { as_source: bool, dropped: bool, suspended: bool },
}

#[derive(Default)]
pub struct NamespaceUsers {
    of_plan: HashMap<PlanName, Vec<(Key, Use)>>,
    by_namespace: HashMap<Key, BTreeMap<Use, Plans>>,
}

impl NamespaceUsers {
    pub fn refresh(&mut self, world: &World, plan: &PlanName) {
        let new = uses(world, plan);
        let old = BTreeSet::from_iter(self.of_plan.remove(plan).unwrap_or_default());
        for (key, how) in old.difference(&new) {
            let Some(users) = self.by_namespace.get_mut(key) else { continue };
            users.entry(*how).or_default().remove(plan);
            if users.values().all(Plans::is_empty) {
                self.by_namespace.remove(key);
            }
        }
        for (key, how) in new.difference(&old) {
            self.by_namespace.entry(key.clone()).or_default().entry(*how).or_default().insert(plan.clone());
        }
        if !new.is_empty() {
            self.of_plan.insert(plan.clone(), Vec::from_iter(new));
        }
    }

    /// Enough of the Namespace's plans to get its goal right.
    pub fn that_decide(&self, namespace: &Key) -> impl Iterator<Item = &PlanName> {
        let users = self.by_namespace.get(namespace).into_iter().flatten();
        users.flat_map(|(how, plans)| plans.iter().take(if *how == Use::Declares { usize::MAX } else { 1 }))
    }
}

fn uses(world: &World, plan: &PlanName) -> BTreeSet<(Key, Use)> {
    let record = world.ledger.plan_record(plan);
    let at_head = world.head.as_ref().and_then(|head| head.catalog.version(plan));
    let suspension = at_head.map(|version| &version.suspension).or(record.map(|record| &record.suspension));

    let mut uses = BTreeSet::new();
    let mut add = |key: &Key, claim: &Claim, dropped: bool| {
        if !key.id.is_namespace() {
            return;
        }
        let suspended = world.controls(plan).suspended || suspension.is_some_and(|in_git| in_git.covers(&key.cluster));
        let implies = Use::Implies { as_source: claim.is_source(), dropped, suspended };
        uses.insert((key.clone(), if claim.origin == Origin::Implied { implies } else { Use::Declares }));
    };
    if let Some(record) = record {
        record.version.claims.iter().for_each(|(key, claim)| add(key, claim, false));
        record.dropped.iter().for_each(|(key, dropped)| add(key, &dropped.claim, true));
    }
    let declared =
        at_head.iter().flat_map(|version| &version.claims).filter(|(_, claim)| claim.origin != Origin::Implied);
    declared.for_each(|(key, claim)| add(key, claim, false));
    uses
}
