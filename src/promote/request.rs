//! What to promote, and where to.

use crate::{
    object::{Cluster, PlanName},
    plan::spec::Retire,
};

pub enum Choice {
    /// As `KIND/NAME`.
    Named(Vec<String>),
    /// By a label selector. An empty one takes the whole namespace.
    Labelled(String),
    /// The objects of this Helm release.
    Release(String),
}

/// What all the plans of one `promote` have in common.
pub struct Route {
    pub cluster: Cluster,
    /// Empty for a takeover in place.
    pub targets: Vec<Cluster>,
    pub retire: Retire,
    /// Every member. Argo CD may run on any of them.
    pub members: Vec<Cluster>,
    pub hub_is_karmada: bool,
}

impl Route {
    pub fn is_a_move(&self) -> bool {
        !self.targets.is_empty()
    }
}

/// One plan.
pub struct Request<'a> {
    pub route: &'a Route,
    pub namespace: String,
    pub name: PlanName,
}
