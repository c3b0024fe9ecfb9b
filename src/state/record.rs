//! The durable state of one plan.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Aim, Course, Entry, Stage};
use crate::{
    git::Commit,
    object::{Cluster, Key, Uid},
    plan::{Claim, Exit, Suspension, Version},
};

/// The version of a plan that supplies its claims. It is kept whole, so that work goes on while Git is
/// unreachable or the plan is invalid.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub file: String,
    /// The head at which this version was accepted. A removal counts only if it descends from this.
    pub commit: String,
    /// The commit that made the change, and what the change was, for `history`.
    pub change: Commit,
    pub summary: String,
    /// It has no claims once the plan is removed.
    pub version: Arc<Version>,
    /// From the newest valid version, even one that is blocked.
    pub suspension: Suspension,
    pub removal: Option<Removal>,
    /// Claims that earlier versions had. They stay until all of them have been dealt with, because a source
    /// that is back must still be healthy when the last target goes.
    pub outgoing: BTreeMap<Key, Outgoing>,
    /// A plan that is blocked, broken or not stored yet may want some of those. Only Git can say, so they wait
    /// while it is down.
    pub contested: bool,
    pub course: Course,
    /// The identity of each cluster that its claims are on. Nothing is written to one before it is here.
    #[serde(default)]
    pub clusters: BTreeMap<Cluster, Uid>,
    /// A page with some of its entries was given up. So an object with no entry may have been changed all the same,
    /// and is not let go of unseen.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lost_entries: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Removal {
    Alone,
    /// It vanished with more plans than `--max-removals` allows.
    EnMasse,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outgoing {
    /// With the policy that is to be followed.
    pub claim: Claim,
    /// The object is to be preserved whoever claims it next: another plan held it beside this one, or its source
    /// has been let go of for good.
    pub bequeaths: bool,
}

impl Outgoing {
    /// A finalized plan's target that is to be released before any plan may have it as its source. It then is
    /// that plan's home, with a baseline of its own.
    pub fn is_to_release(&self, entry: &Entry) -> bool {
        self.claim.exit == Exit::Finalize && !self.claim.is_source() && matches!(entry.aim, Aim::Run | Aim::Leave)
    }
}

impl Record {
    pub fn last_ready(&self) -> Option<&Arc<Version>> {
        if self.course.ready { Some(&self.version) } else { self.course.fallback.as_ref() }
    }

    /// The version in force has been Ready before, so it is not tried wave by wave and cannot fail.
    pub fn is_returning(&self) -> bool {
        self.course.fallback.as_ref() == Some(&self.version)
    }

    /// Whether a window or a cutover may still stop it.
    pub fn awaits(&self, stage: Stage) -> bool {
        let pauses = stage >= Stage::Idle && self.course.cutover.pauses();
        self.course.stage < Some(stage) && (pauses || !self.version.rollout.windows.is_empty())
    }

    pub fn claims(&self) -> impl Iterator<Item = (&Key, &Claim)> {
        self.version.claims.iter().chain(self.outgoing.iter().map(|(key, outgoing)| (key, &outgoing.claim)))
    }
}
