//! What admission comes to: for each plan, the record that it is to have and what keeps Git's version out.

use std::{cell::OnceCell, collections::BTreeMap, sync::Arc};

use crate::{
    head::{Head, Trace},
    object::{Cluster, Key, PlanName},
    plan::{Claim, Origin, Problem, Version},
    planner::{
        links::{Dependents, Links, PlanLinks},
        reason::{Block, Hold, Wait},
    },
    state::{Change, PlanRecord},
    world::World,
};

pub type PlanRecords = BTreeMap<PlanName, Arc<PlanRecord>>;

/// Why what Git says of a plan is not in force.
#[derive(Clone, Debug)]
pub enum Issue {
    Invalid(Vec<Problem>),
    Blocked(Vec<Block>),
    /// The plan, or a part of it, has vanished. It is kept in force until a person says that this was meant.
    Held(Hold),
    /// With the object that the wait is about, if it is about one.
    Waiting(Option<Key>, Wait),
}

#[derive(Clone, Debug, Default)]
pub struct AdmittedPlan {
    /// As it is to be. None for a plan that has never been accepted.
    pub record: Option<Arc<PlanRecord>>,
    /// The ledger has this record.
    pub saved: bool,
    pub issue: Option<Issue>,
    /// The valid version at the head, if that is not in force. What it wants is not let go of meanwhile.
    pub candidate: Option<Arc<Version>>,
}

/// A cluster's name that leads to another cluster than before.
#[derive(Clone, Debug)]
pub enum ChangedCluster {
    Held(Hold),
    /// Every plan that knew the old cluster has agreed to take this as a new one.
    Approved,
}

#[derive(Debug, Default)]
pub struct Admission {
    pub plans: BTreeMap<PlanName, AdmittedPlan>,
    /// Something that admission needs is being read for the first time.
    pub loading: bool,
    /// The head was read against records that have changed since.
    pub stale_head: bool,
    /// Something is amiss that no single plan answers for, such as an orphan. Until it has been taken care of, every
    /// pass must look at every plan.
    pub whole_passes: bool,
    pub changed_clusters: BTreeMap<Cluster, ChangedCluster>,
    /// What giving up a lost page has to write.
    pub repairs: Vec<Change>,
    links: OnceCell<Links>,
}

/// What Git's history says has become of a plan since `record`. None if the record has changed since Git was read.
pub fn trace<'a>(head: &'a Head, name: &PlanName, record: &PlanRecord) -> Option<&'a Trace> {
    head.traces.get(name).filter(|trace| trace.since == record.commit)
}

impl AdmittedPlan {
    pub fn can_go_ahead(&self) -> bool {
        self.candidate.is_some() && self.issue.is_none()
    }

    pub fn is_loading(&self) -> bool {
        matches!(self.issue, Some(Issue::Waiting(_, Wait::Loading)))
    }

    /// Removed, with nothing left to do.
    pub fn is_finished(&self) -> bool {
        let is_done = |record: &Arc<PlanRecord>| {
            record.removal.is_some() && record.dropped.is_empty() && record.passage.is_none()
        };
        self.saved && self.issue.is_none() && self.record.as_ref().is_some_and(is_done)
    }

    /// Those of its record, and those of its candidate.
    pub fn claims(&self) -> impl Iterator<Item = (&Key, &Claim)> {
        let wanted = self.candidate.iter().flat_map(|version| &version.claims);
        self.record.iter().flat_map(|record| record.claims()).chain(wanted)
    }

    fn depends_on(&self) -> impl Iterator<Item = &PlanName> {
        let versions = self.record.iter().map(|record| &record.version).chain(&self.candidate);
        versions.flat_map(|version| &version.rollout.depends_on)
    }

    fn links(&self) -> PlanLinks {
        let mut links = PlanLinks { depends_on: self.depends_on().cloned().collect(), ..PlanLinks::default() };
        for (key, claim) in self.claims() {
            if !key.id.is_namespace() {
                links.objects.push(key.id.clone());
            } else if claim.origin != Origin::Implied {
                links.namespaces.push(key.clone());
            }
        }
        links
    }
}

impl Admission {
    pub(super) fn as_stored(stored: &PlanRecords) -> Self {
        let mut admission = Self::default();
        for (name, record) in stored {
            admission.plan(name).record = Some(record.clone());
        }
        admission
    }

    pub(super) fn plan(&mut self, name: &PlanName) -> &mut AdmittedPlan {
        self.plans.entry(name.clone()).or_default()
    }

    pub fn records(&self) -> impl Iterator<Item = (&PlanName, &Arc<PlanRecord>)> {
        self.plans.iter().filter_map(|(name, plan)| Some((name, plan.record.as_ref()?)))
    }

    pub fn candidates(&self) -> impl Iterator<Item = (&PlanName, &Arc<Version>)> {
        self.plans.iter().filter_map(|(name, plan)| Some((name, plan.candidate.as_ref()?)))
    }

    /// The hold on a cluster whose name has come to lead elsewhere.
    pub fn hold_on(&self, cluster: &Cluster) -> Option<&Hold> {
        match self.changed_clusters.get(cluster)? {
            ChangedCluster::Held(hold) => Some(hold),
            ChangedCluster::Approved => None,
        }
    }

    /// The links between the admitted plans. The gates, the status and the diff all read these. Most passes need
    /// none, so they are worked out on first use.
    pub fn links(&self) -> &Links {
        self.links.get_or_init(|| self.links_so_far())
    }

    /// For a step of admission, whose plans are still to change.
    pub(super) fn links_so_far(&self) -> Links {
        let mut links = Links::default();
        for (name, plan) in &self.plans {
            links.set(name, plan.links());
        }
        links
    }

    pub fn dependents(&self) -> Dependents {
        if self.plans.values().all(|plan| plan.depends_on().next().is_none()) {
            return Dependents::new();
        }
        self.links().dependents()
    }

    /// What has to be written to the ledger.
    pub fn changes(&self, world: &World) -> Vec<Change> {
        let unsaved = self.plans.iter().filter(|(_, plan)| !plan.saved);
        let to_store = unsaved.map(|(name, plan)| Change::Plan(name.clone(), plan.record.clone()));
        // A finished plan's record goes last, after its Migration has been archived and deleted.
        let finished =
            self.plans.iter().filter(|(name, plan)| plan.is_finished() && world.migrations.get(name).is_none());
        let to_delete = finished.map(|(name, _)| Change::Plan(name.clone(), None));
        to_store.chain(to_delete).chain(self.repairs.iter().cloned()).collect()
    }
}
