//! What the checks before a move are asked, and what they have found. Answers are kept only in memory.

use std::sync::Arc;

use jiff::Timestamp;

use super::live::Live;
use crate::{
    object::{Cluster, Digest, PlanName},
    plan::Manifest,
    state::Finding,
};

/// The objects that one plan, or one surveyed namespace, brings to one target.
#[derive(Clone, Debug)]
pub struct Incoming {
    /// None if there is none, or if it cannot be read.
    pub source: Option<Cluster>,
    /// The source is to stop serving them.
    pub retires: bool,
    pub objects: Vec<Arrival>,
    pub moment: Moment,
}

#[derive(Clone, Debug)]
pub struct Arrival {
    pub manifest: Manifest,
    pub on_the_source: Option<Arc<Live>>,
    pub on_the_target: Option<Arc<Live>>,
    /// Its pods run on the target as the manifest has them, which proves that they are admitted and that they fit.
    pub is_running: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Moment {
    /// What other plans are to bring counts as there.
    BeforeTheFirstWrite,
    /// Only what is there counts, and what the plan brings itself.
    BeforeTheSourceStops,
}

/// The checks of one version of a plan on one target.
#[derive(Clone, Debug)]
pub struct PreflightRequest {
    pub plan: PlanName,
    pub target: Cluster,
    pub version: Digest,
    /// Something is to go down in favour of the plan's objects, so those that are up already are checked too.
    pub replaces_something: bool,
    pub incoming: Incoming,
}

#[derive(Clone, Debug)]
pub struct Preflight {
    pub version: Digest,
    pub replaces_something: bool,
    pub moment: Moment,
    pub at: Timestamp,
    pub found: Found,
}

#[derive(Clone, Debug, Default)]
pub struct Found {
    pub findings: Vec<Finding>,
    /// It rests on something that is still to come, such as a Namespace or another plan's CRD.
    pub is_provisional: bool,
    /// The target did not answer, so there may be more.
    pub is_incomplete: bool,
}

impl PreflightRequest {
    pub fn answered(&self, found: Found, at: Timestamp) -> Preflight {
        let Self { version, replaces_something, .. } = *self;
        Preflight { version, replaces_something, moment: self.incoming.moment, at, found }
    }
}

impl Found {
    pub fn has_a_blocker(&self) -> bool {
        self.findings.iter().any(Finding::is_a_blocker)
    }
}
