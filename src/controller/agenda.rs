//! Which plans the next pass has to look at.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::{
    executor::Lock,
    head::Head,
    object::{ObjectId, PlanName},
    planner::{self, Index, Outcome, Plans, Report, Scope},
    world::{CheckId, Sighting, World},
};

/// A run of the planner takes a few kilobytes for each object, so many plans get several runs. The simulator has few
/// plans, and has to get there too.
const PLANS_PER_SLICE: usize = if cfg!(test) { 1 } else { 50 };

const LATER_PLANS_PER_PASS: usize = 50;

/// Far more than the lanes have room for. The steps of further plans would only take memory, so they are planned again
/// later.
const BATCHES_PER_PASS: usize = if cfg!(test) { 3 } else { 2000 };

#[derive(Default)]
pub struct Agenda {
    pub index: Index,
    plans: Plans,
    /// Objects that have changed. Their plans are looked up once in each pass, and not once for each event.
    objects: BTreeSet<ObjectId>,
    everything: bool,
    /// Plans that most likely have nothing new to do. Each pass takes a few, so that no pass keeps the servers waiting.
    later: Plans,
    /// They take turns, starting after this one.
    last_taken: Option<PlanName>,
}

/// Those with a record, and those at the head.
pub fn known_plans(world: &World) -> Plans {
    let at_the_head = world.head.iter().flat_map(|head| head.catalog.plans.keys().cloned());
    world.ledger.plan_records().into_keys().chain(at_the_head).collect()
}

impl Agenda {
    pub fn is_empty(&self) -> bool {
        !self.everything && self.plans.is_empty() && self.objects.is_empty() && self.later.is_empty()
    }

    pub fn add_everything(&mut self) {
        self.everything = true;
    }

    pub fn add_for_later(&mut self, plans: impl IntoIterator<Item = PlanName>) {
        self.later.extend(plans);
    }

    pub fn add_object(&mut self, id: &ObjectId) {
        self.objects.insert(id.clone());
    }

    pub fn add_plan(&mut self, world: &World, plan: &PlanName) {
        // The plans that shared objects with it, or depended on it, may have been waiting for it. They are added
        // before the index is refreshed, since the change may have cut those links.
        self.plans.extend(self.index.neighbours(plan).cloned().chain([plan.clone()]));
        self.index.refresh(world, plan);
    }

    pub fn add_lock(&mut self, lock: &Lock) {
        match lock {
            Lock::Key(key) | Lock::Custody(key) | Lock::Copy(key) => self.add_object(&key.id),
            Lock::Migration(plan) | Lock::Check(CheckId { plan, .. }) => drop(self.plans.insert(plan.clone())),
            Lock::Ledger | Lock::Archive | Lock::Survey(_) | Lock::Preflight(_) => {}
        }
    }

    /// Call this before the world takes the sighting in.
    pub fn add_sighting(&mut self, world: &World, sighting: &Sighting) {
        match sighting {
            Sighting::Member(key, ..) => {
                self.add_object(&key.id);
                // A removed plan has no record, so the index does not know which objects were its own.
                let mut removed_plans = world.head.iter().flat_map(|head| head.removed_plans.values());
                self.everything |= removed_plans.any(|removed| removed.claims.contains_key(key));
            }
            Sighting::Work(id, _, new) => {
                for work in world.works.by_id.get(id).into_iter().chain(new) {
                    work.objects.iter().for_each(|id| self.add_object(id));
                }
                // One of our Works that no plan claims is an orphan, and only a pass over everything finds those.
                let is_orphan = |key| !self.index.is_held(&key);
                self.everything |= new.iter().any(|work| work.own.is_some() && work.keys().any(is_orphan));
            }
            Sighting::Migration(plan, ..) => drop(self.plans.insert(plan.clone())),
            Sighting::Ledger(..) | Sighting::Push => {}
        }
    }

    /// Call this once the world has the new head. Returns the plans that it changes or removes.
    pub fn add_head(&mut self, world: &World, old: Option<&Head>, reports: &BTreeMap<PlanName, Report>) -> Plans {
        let Some((old, new)) = old.zip(world.head.as_deref()) else {
            self.add_everything();
            return Plans::new();
        };
        let before = &old.catalog;
        let after = &new.catalog;
        self.everything |= !before.nameless.is_empty() || !after.nameless.is_empty() || !new.removed_plans.is_empty();
        let changed = after
            .plans
            .iter()
            .filter(|(name, plan)| before.plans.get(*name).is_none_or(|old| !std::sync::Arc::ptr_eq(old, plan)));
        let gone = before.plans.keys().filter(|name| !after.plans.contains_key(*name));
        let rewritten = new.traces.iter().filter(|(_, trace)| !trace.continuous).map(|(name, _)| name);
        let unfinished = reports.iter().filter(|(_, report)| report.activity.has_work_left()).map(|(name, _)| name);
        let changed: Plans = changed.map(|(name, _)| name).chain(gone).cloned().collect();
        for plan in changed.iter().chain(rewritten) {
            self.add_plan(world, plan);
        }
        self.later.extend(unfinished.cloned());
        changed
    }

    pub fn has_plan(&self, plan: &PlanName) -> bool {
        self.plans.contains(plan) || self.later.contains(plan)
    }

    /// Works out what has to be watched, so that the watches can start before there is enough to plan from.
    pub fn look_ahead(&mut self, world: &World) {
        if self.everything {
            self.index.refresh_all(world);
        }
    }

    /// Plans what is on the agenda, but for most of what can wait. With `only`, all other plans wait.
    ///
    /// A pass with no `only` is given up if `is_interrupted`, unless it is over everything. It then returns no plans.
    pub fn plan(&mut self, world: &World, only: Option<&Plans>, is_interrupted: &dyn Fn() -> bool) -> (Scope, Outcome) {
        if self.everything && only.is_none() {
            return (Scope::Everything, self.plan_everything(world));
        }
        let mut plans = std::mem::take(&mut self.plans);
        let objects = std::mem::take(&mut self.objects);
        plans.extend(objects.iter().flat_map(|id| self.index.watching(id)).cloned());
        self.later.extend(self.index.watching_the_kinds_of(&objects).cloned());
        match only {
            Some(only) => {
                self.later.append(&mut plans);
                plans.extend(only.iter().filter(|plan| self.later.remove(*plan) || self.everything).cloned());
            }
            None => plans.extend(self.next_of_the_later()),
        }
        let (planned, outcome) = self.plan_in_slices(world, plans, &|| only.is_none() && is_interrupted());
        (Scope::Plans(planned), outcome)
    }

    fn next_of_the_later(&mut self) -> Vec<PlanName> {
        let is_ahead = |plan: &&PlanName| Some(*plan) > self.last_taken.as_ref();
        let in_turn = self.later.iter().filter(is_ahead).chain(self.later.iter().filter(|plan| !is_ahead(plan)));
        let taken: Vec<PlanName> = in_turn.take(LATER_PLANS_PER_PASS).cloned().collect();
        self.last_taken = taken.last().cloned();
        taken
    }

    fn plan_everything(&mut self, world: &World) -> Outcome {
        *self = Self { index: std::mem::take(&mut self.index), ..Self::default() };
        self.index.refresh_all(world);
        let all = known_plans(world);
        if all.len() <= PLANS_PER_SLICE || planner::needs_one_whole_pass(world) {
            return planner::plan(world, &Scope::Everything);
        }
        self.plan_in_slices(world, all, &|| false).1
    }

    /// Also returns the plans that it has looked at, which may be more.
    fn plan_in_slices(
        &mut self,
        world: &World,
        mut ahead: Plans,
        is_interrupted: &dyn Fn() -> bool,
    ) -> (Plans, Outcome) {
        let mut planned = Plans::new();
        let mut all = Outcome::default();
        let mut with_steps = HashSet::new();
        while !ahead.is_empty() {
            let slice = std::iter::from_fn(|| ahead.pop_first()).take(PLANS_PER_SLICE).collect();
            let (closed, mut outcome) = self.plan_together(world, slice);
            closed.iter().for_each(|plan| _ = self.later.remove(plan));
            if all.batches.len() >= BATCHES_PER_PASS && !outcome.batches.is_empty() {
                // The dispatcher must not get ahead of the steps that are left out.
                outcome.batches.clear();
                outcome.works.clear();
                self.later.extend(closed.iter().cloned());
            }
            // The plans that decide a Namespace's goal are in every slice that uses it.
            outcome.batches.retain(|batch| !batch.steps.iter().any(|step| with_steps.contains(&step.key)));
            with_steps.extend(outcome.batches.iter().flat_map(|batch| &batch.steps).map(|step| step.key.clone()));
            all.add_what_is_to_be_done(outcome);
            for plan in closed {
                ahead.remove(&plan);
                planned.insert(plan);
            }
            if is_interrupted() {
                self.later.extend(planned.into_iter().chain(ahead));
                return Default::default();
            }
        }
        (planned, all)
    }

    /// Plans that are linked are planned together. A Namespace may be shared by plans that have no other link, and a
    /// step on it needs them all. So if the planner names such a Namespace, its plans join, and it plans again.
    fn plan_together(&mut self, world: &World, mut plans: Plans) -> (Plans, Outcome) {
        loop {
            let closed = self.index.close(world, plans);
            let outcome = planner::plan(world, &Scope::Plans(closed.clone()));
            plans = outcome.namespaces.iter().flat_map(|id| self.index.watching(id)).cloned().collect();
            if plans.is_subset(&closed) {
                return (closed, outcome);
            }
            plans.extend(closed);
        }
    }
}
