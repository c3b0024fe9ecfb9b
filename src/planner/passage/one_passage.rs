//! One plan's passage, with all that a pass knows around it.

use std::cell::{RefCell, RefMut};

use jiff::Timestamp;

use crate::{
    object::{Cluster, PlanName},
    plan::Suspension,
    planner::gate::{Pass, Passing, Proposal, Verdict},
    state::{
        PlanRecord,
        migration::Controls,
        passage::{Milestone, Passage},
    },
    world::World,
};

#[derive(Clone, Copy)]
pub struct OnePassage<'a> {
    pub pass: &'a Pass<'a>,
    pub world: &'a World,
    pub plan: &'a PlanName,
    pub record: &'a PlanRecord,
    /// As the plan's record has it. Only this may be acted on.
    pub stored: &'a Passage,
    passing: &'a RefCell<Passing>,
}

impl<'a> OnePassage<'a> {
    pub fn of(pass: &'a Pass<'_>, plan: &PlanName) -> Option<Self> {
        let (plan, passing) = pass.passages.get_key_value(plan)?;
        let record = pass.plan_record(plan);
        Some(Self { pass, world: pass.objects.world, plan, record, stored: record.passage.as_deref()?, passing })
    }

    pub fn all(pass: &'a Pass<'_>) -> impl Iterator<Item = Self> {
        pass.passages.keys().filter_map(|plan| Self::of(pass, plan))
    }

    /// A gate that is open for a plan with no passage.
    pub fn gate(pass: &'a Pass<'_>, plan: &PlanName, gate: impl FnOnce(&Self) -> Verdict) -> Verdict {
        Self::of(pass, plan).map_or(Verdict::Go, |passage| gate(&passage))
    }

    pub fn passing(&self) -> RefMut<'a, Passing> {
        self.passing.borrow_mut()
    }

    pub fn reach(&self, milestone: Milestone) {
        self.passing().draft.reach(milestone);
    }

    pub fn now(&self) -> Timestamp {
        self.world.now
    }

    pub fn is_saved(&self) -> bool {
        self.pass.objects.admission.plans[self.plan].saved
    }

    /// Every object that the plan claims or has dropped, even if other plans now have the say over it.
    pub fn objects(&self) -> impl Iterator<Item = Proposal<'a>> + use<'a> {
        let pass = self.pass;
        self.record.claims().filter_map(|(key, _)| pass.objects.get(key)).map(|object| pass.of(object))
    }

    pub fn is_suspended(&self) -> bool {
        self.controls().suspended || self.record.suspension != Suspension::None
    }

    pub fn is_suspended_on(&self, cluster: &Cluster) -> bool {
        self.controls().suspended || self.record.suspension.covers(cluster)
    }

    pub fn has_abandoned(&self, cluster: &Cluster) -> bool {
        self.controls().abandoned.contains(cluster)
    }

    pub fn controls(&self) -> &'a Controls {
        self.world.controls(self.plan)
    }

    /// What `homeward retry` names, to have a failure of this attempt tried again.
    pub fn retry_token(&self) -> String {
        format!("{}-{}", self.stored.id.short(), self.stored.attempt)
    }
}
