//! What to promote, and where to.

use crate::object::{Cluster, PlanName};

pub enum Choice {
    /// As `KIND/NAME`.
    Named(Vec<String>),
    /// By a label selector. An empty one takes the whole namespace.
    Labelled(String),
    /// The objects of this Helm release.
    Release(String),
}

pub struct Request {
    pub cluster: Cluster,
    pub namespace: String,
    pub choice: Choice,
    /// Empty for a takeover in place.
    pub targets: Vec<Cluster>,
    pub name: PlanName,
    /// Every member. Argo CD may run on any of them.
    pub members: Vec<Cluster>,
}
