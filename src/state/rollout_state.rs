//! How far the version in force has got.
//!
//! A plan's phase and stage are derived afresh from the clusters. This holds only what they cannot show: how long
//! something has lasted, and what has happened before.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    object::{Digest, Key, Uid},
    plan::{Version, rollout::Cutover},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutState {
    /// The version has been Ready.
    pub ready: bool,
    /// Until then, what a rollback returns to. None means the baselines.
    pub fallback: Option<Arc<Version>>,
    /// The commits that changed the plan since it was last Ready, oldest first.
    pub commits: Vec<String>,
    /// It undoes something, so it waits for no Allow window.
    pub going_back: bool,
    /// The version's own, or that of the version whose claims it drops if that is stricter.
    pub cutover: Cutover,
    /// The furthest checkpoint that the plan has been let through. A window that shuts later does not stop it there
    /// again, so what has started is finished.
    #[serde(rename = "stage")]
    pub passed: Option<Checkpoint>,
    /// When the cutover's delay began.
    pub pause_began: Option<Timestamp>,
    pub clock: Clock,
    /// The version at the head has been rolled back, and the one in force is what it fell back to.
    pub failure: Option<Failure>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stall: Option<Stall>,
    /// Of the last handover of its volumes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub downtime: Option<Downtime>,
    /// How often the containers of each incoming pod had restarted when the cutover began. Those with none are left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restarts: Option<BTreeMap<Uid, u32>>,
}

/// From when the writers were told to stop, until they were healthy again on either side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Downtime {
    pub from: Timestamp,
    pub until: Timestamp,
}

/// Going back has been waiting for this object since then.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stall {
    pub key: Key,
    pub since: Timestamp,
}

impl Stall {
    pub fn age(&self, now: Timestamp) -> Duration {
        Duration::try_from(now.duration_since(self.since)).unwrap_or_default()
    }
}

/// The points in a move at which a window or a cutover can stop it, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Checkpoint {
    /// The start of a wave of targets.
    Wave(u32),
    /// Taking down copies that serve no traffic. The cutover's pause is still to come, should a copy turn out to serve.
    #[serde(rename = "Idle")]
    BeforeCutover,
    /// Taking down the outgoing side.
    #[serde(rename = "Down")]
    Cutover,
}

/// How long a wave has been seen unhealthy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    pub wave: u32,
    /// The unhealthy time that was counted before the clock last started.
    pub spent: Duration,
    /// None while it is stopped.
    pub since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub version: Digest,
    pub cause: String,
    /// It tells one failure of a version from the next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
}

impl Failure {
    /// What `homeward retry` names, to have the version tried again.
    pub fn retry_token(&self) -> String {
        Digest::of(&serde_json::json!([self.version, self.at])).short()
    }
}

impl Clock {
    pub fn reading(&self, now: Timestamp) -> Duration {
        let running = self.since.and_then(|since| Duration::try_from(now.duration_since(since)).ok());
        self.spent.saturating_add(running.unwrap_or_default())
    }

    pub fn stopped(self, now: Timestamp) -> Self {
        Self { spent: self.reading(now), since: None, ..self }
    }

    /// When it will read `time`, if it is running.
    pub fn reaches(&self, time: Duration) -> Option<Timestamp> {
        self.since?.checked_add(time.saturating_sub(self.spent)).ok()
    }
}
