//! What the ledger stores about one plan.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    flags::AimProgress,
    object_record::{Aim, ObjectRecord},
    passage::{Milestone, Passage, Way},
    rollout_state::{Checkpoint, RolloutState},
};
use crate::{
    git::Commit,
    object::{Cluster, Key, Packed, Uid},
    plan::{Claim, Exit, Suspension, Version, rollout::DEFAULT_HEALTH_TIMEOUT, spec::OnFailure},
};

/// The version of a plan that is in force, which means that it supplies the plan's claims. It is kept whole, so that
/// work goes on while Git is unreachable or the plan is invalid.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanRecord {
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
    /// The claims that earlier versions had and this one lacks. None is forgotten until all have been dealt with,
    /// because a source that is back must still be healthy when the last target goes.
    #[serde(rename = "outgoing")]
    pub dropped: BTreeMap<Key, DroppedClaim>,
    /// A plan that is blocked, broken or not stored yet may want some of the dropped objects. Only Git can say
    /// whether it still does, so they wait while Git cannot be read.
    pub contested: bool,
    #[serde(rename = "course")]
    pub rollout_state: RolloutState,
    /// The identity of each cluster that its claims are on. Nothing is written to one before it is here.
    #[serde(default)]
    pub clusters: BTreeMap<Cluster, Uid>,
    /// A page with some of its objects' records was given up. So an object with no record may have been changed all
    /// the same, and has to be read before it is let go of.
    #[serde(rename = "lostEntries", default, skip_serializing_if = "std::ops::Not::not")]
    pub lost_object_records: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passage: Option<Arc<Passage>>,
    /// The new targets that cannot have had any traffic so far: their weights have never been raised, or they have none
    /// and have never been wholly up. Going back takes them down with no cutover.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub without_traffic: BTreeSet<Cluster>,
}

/// How the plan went from Git.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Removal {
    Alone,
    /// It vanished with more plans than `--max-removals` allows.
    EnMasse,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DroppedClaim {
    /// With the policy that is to be followed.
    pub claim: Claim,
    /// The object is to be preserved whoever claims it next: another plan held it beside this one, or its source
    /// has been let go of for good.
    #[serde(rename = "bequeaths")]
    pub preserves: bool,
}

impl DroppedClaim {
    /// Whether it is a finalized plan's target that has yet to be released. That has to happen before another plan
    /// has the object as its source, so that the object gets a fresh baseline there.
    pub fn is_to_release(&self, record: &ObjectRecord) -> bool {
        self.claim.exit == Exit::Finalize && self.claim.is_applied() && matches!(record.aim, Aim::Run | Aim::Leave)
    }

    /// The pauses of a finalized plan that the object's record does not yet say are for good.
    pub fn pauses_to_leave<'a>(&'a self, record: &'a ObjectRecord) -> impl Iterator<Item = &'a Packed> {
        let paused = record.paused.as_deref().filter(|paused| paused.progress == AimProgress::Reached);
        let is_left = move |patch: &&Packed| {
            self.claim.exit == Exit::Finalize
                && paused.is_some_and(|paused| paused.patches.contains(patch) && !paused.for_good.contains(patch))
        };
        self.claim.pauses.iter().map(|pause| &pause.patch).filter(is_left)
    }
}

impl PlanRecord {
    /// Those of the version in force, and the dropped ones.
    pub fn claims(&self) -> impl Iterator<Item = (&Key, &Claim)> {
        self.version.claims.iter().chain(self.dropped.iter().map(|(key, dropped)| (key, &dropped.claim)))
    }

    pub fn last_ready(&self) -> Option<&Arc<Version>> {
        if self.rollout_state.ready { Some(&self.version) } else { self.rollout_state.fallback.as_ref() }
    }

    /// The version in force has been Ready before, so it is not tried wave by wave and cannot fail.
    pub fn is_returning(&self) -> bool {
        self.rollout_state.fallback.as_ref() == Some(&self.version)
    }

    /// Whether the version in force is new, and can still fail.
    pub fn is_on_trial(&self) -> bool {
        let state = &self.rollout_state;
        !state.ready && !self.is_returning() && state.failure.is_none() && self.removal.is_none()
    }

    /// Whether an earlier version may yet be put back in force.
    pub fn may_roll_back(&self) -> bool {
        self.is_on_trial()
            && self.rollout_state.fallback.is_some()
            && self.version.rollout.on_failure == OnFailure::Rollback
    }

    /// Whether it has yet to pass `checkpoint`, and has a window or a cutover that may stop it there.
    pub fn awaits(&self, checkpoint: Checkpoint) -> bool {
        let pauses = checkpoint >= Checkpoint::BeforeCutover && self.rollout_state.cutover.pauses();
        let has_windows = !self.version.rollout.windows.is_empty();
        self.rollout_state.passed < Some(checkpoint) && (pauses || has_windows)
    }

    /// Its passage, if that has anything left to do.
    pub fn passage_ahead(&self) -> Option<&Passage> {
        self.passage.as_deref().filter(|passage| !passage.is_over(&self.version) || !passage.made_for.is(&self.version))
    }

    /// Whether Homeward itself has yet to move its traffic to the targets, or to see that it may stay there.
    pub fn shifts_traffic(&self) -> bool {
        let is_ahead = |passage: &Passage| passage.way == Way::Move && passage.milestone < Milestone::Retiring;
        self.version.moves_traffic() && self.passage_ahead().is_some_and(is_ahead)
    }

    /// Whether a container that restarts would start its delay again, or fail its trial.
    pub fn watches_for_restarts(&self) -> bool {
        let state = &self.rollout_state;
        let has_a_delay_ahead = !state.ready && self.awaits(Checkpoint::Cutover) && !state.cutover.delay.is_zero();
        let has_a_trial_ahead = |passage: &Passage| {
            passage.way == Way::Move && passage.procedure.is_a_trial() && passage.milestone < Milestone::Retiring
        };
        has_a_delay_ahead || self.passage_ahead().is_some_and(has_a_trial_ahead)
    }

    /// How long going back waits for one object before it asks a person.
    pub fn patience(&self) -> Duration {
        let timeout = self.version.rollout.health_timeout;
        // A record that was made for orphans has no settings.
        if timeout.is_zero() { DEFAULT_HEALTH_TIMEOUT } else { timeout }
    }

    /// How long a workload has to be unhealthy before its pods and Events are watched, to say why.
    pub fn explains_after(&self) -> Duration {
        Duration::from_secs(10).min(self.patience())
    }

    /// Every rollout is unhealthy for a moment, and that needs no explaining.
    pub fn wants_explanations(&self, now: jiff::Timestamp) -> bool {
        let state = &self.rollout_state;
        let stalled_for = state.stall.as_ref().map(|stall| stall.age(now)).unwrap_or_default();
        state.ready || state.clock.reading(now).max(stalled_for) >= self.explains_after()
    }
}
