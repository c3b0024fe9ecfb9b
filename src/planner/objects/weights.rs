//! What the plans' passages want of the weights of one object.

use std::collections::HashMap;

use crate::{
    kinds::weights::WeightField,
    object::{Cluster, Key, PlanName},
    planner::admit::Admission,
    state::passage::{Milestone, Passage, Way},
};

/// One plan's use of one weight.
#[derive(Clone, Copy)]
pub struct PlanWeight<'a> {
    pub plan: &'a PlanName,
    pub passage: &'a Passage,
    pub side: &'a Cluster,
    pub field: &'a WeightField,
    /// The version in force lists it, as opposed to an earlier one.
    pub is_listed: bool,
}

/// What a weight is to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Percent(u8),
    /// It is home's, and has all the traffic again: its old value, or 100 if that gave it no share.
    Home,
    /// It is another side's, and has none: its old value, or 0 if that gave it a share.
    Away,
}

impl Setting {
    pub fn percent(self) -> u8 {
        match self {
            Self::Percent(percent) => percent,
            Self::Home => 100,
            Self::Away => 0,
        }
    }
}

impl PlanWeight<'_> {
    pub fn setting(&self) -> Setting {
        self.setting_at(self.passage.traffic.percent)
    }

    pub fn setting_at(&self, percent: u8) -> Setting {
        if !self.passage.is_as_found_at(percent) {
            Setting::Percent(self.passage.shares_at(percent).get(self.side).copied().unwrap_or(0))
        } else if self.passage.home.as_ref() == Some(self.side) {
            Setting::Home
        } else {
            Setting::Away
        }
    }

    pub fn is_going_back(&self) -> bool {
        self.passage.way == Way::Revert
    }

    /// Whether its plan has gone all the way back, so that the weight is only waiting to be let go of.
    pub fn is_back(&self) -> bool {
        self.is_going_back() && self.passage.milestone == Milestone::Retired
    }
}

pub fn by_object(admission: &Admission) -> HashMap<&Key, Vec<PlanWeight<'_>>> {
    let mut by_object: HashMap<&Key, Vec<PlanWeight<'_>>> = HashMap::new();
    for (plan, record) in admission.records() {
        let Some(passage) = record.passage.as_deref() else { continue };
        for (key, weights) in &passage.traffic.weights {
            for weight in weights {
                let is_listed = record.version.claims.get(key).is_some_and(|claim| claim.weights.contains(weight));
                let used = PlanWeight { plan, passage, side: &weight.side, field: &weight.field, is_listed };
                by_object.entry(key).or_default().push(used);
            }
        }
    }
    by_object
}

/// The use that counts for each field. Of the plans that share one, those that still list it come first, and among
/// them the one that has got least far. So a side gets traffic only once all of them are ready for it.
pub fn leading<'a>(all: &[PlanWeight<'a>]) -> Vec<PlanWeight<'a>> {
    let mut leading = all.to_vec();
    leading.sort_by_key(|weight| (weight.field, !weight.is_listed, weight.passage.traffic.percent));
    leading.dedup_by_key(|weight| weight.field);
    leading
}
