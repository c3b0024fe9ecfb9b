//! One pass of a plan through the stages: how far its traffic, its checks and its hooks have got.
//!
//! A passage outlasts the plan's versions. An edit that leads to the same clusters goes on with it, which is why an
//! update runs no hook and shifts nothing. A revert, or a move to other clusters, begins a new one from where the
//! traffic is then. Only a plan with a [`Procedure`] has one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::passage_status::CheckProgress;
use crate::{
    object::{Cluster, Digest, Key},
    plan::{
        Version, Weight,
        procedure::{Hook, Procedure},
        spec::{HookDirection, HookPoint},
    },
};

/// Each side's percentage of the traffic.
pub type Shares = BTreeMap<Cluster, u8>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Passage {
    /// The names of its hooks' Jobs are made from this.
    pub id: Digest,
    pub way: Way,
    /// Where the traffic was before any plan, and where a revert takes it.
    pub home: Option<Cluster>,
    /// The clusters that it leads to.
    pub to: BTreeSet<Cluster>,
    /// The clusters that an earlier passage has cut over to. No hook runs there by default.
    pub settled: BTreeSet<Cluster>,
    pub made_for: MadeFor,
    pub procedure: Arc<Procedure>,
    pub milestone: Milestone,
    pub traffic: Traffic,
    pub runs: Vec<HookRun>,
    /// The Jobs of runs that no longer count. They are still to be deleted.
    pub old_jobs: BTreeSet<Key>,
    /// It goes up whenever something is tried again, so that no earlier Job or reading is taken for the new one.
    pub attempt: u32,
    pub failure: Option<PassageFailure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Way {
    Move,
    /// It has no steps and no checks.
    Revert,
}

/// The version that a passage was last brought into line with. Both digests are zero for one that has no claims.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MadeFor {
    pub version: Digest,
    /// Of what the version runs on its targets. If that changes, what the checks and hooks have shown no longer counts.
    pub manifests: Digest,
}

/// How far a passage has got, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Milestone {
    Begun,
    /// The `BeforeStart` hooks have run.
    Started,
    /// The `BeforeCutover` hooks have run, and so the checks begin.
    Checking,
    /// Each check has passed.
    Checked,
    /// The cutover is approved, and the weights may move.
    Shifting,
    /// They have arrived.
    Shifted,
    /// The delay is over, and the `AfterCutover` hooks have run. A plan that retires nothing rests here.
    CutOver,
    /// The outgoing side may go down, and so the checks end.
    Retiring,
    /// It is down, and the `AfterRetire` hooks have run.
    Retired,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Traffic {
    /// Those of the version in force, and those of earlier ones until the traffic has left them.
    pub weights: BTreeMap<Key, Vec<Weight>>,
    /// The shares when the passage began. None means all at home, with the weights as they were found.
    pub start: Option<Shares>,
    /// How much of the way from there is to be made. It is stored before any weight is written for it.
    pub percent: u8,
    /// When `percent` was last raised.
    pub since: Option<Timestamp>,
    /// When every route was first seen to have accepted that. The step's pause counts from here.
    pub accepted: Option<Timestamp>,
    /// Since when the sides that await their first traffic have had pods to take it.
    pub routable_since: Option<Timestamp>,
}

/// One hook on one cluster. It is stored before its Job is created.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HookRun {
    pub hook: String,
    pub at: HookPoint,
    pub job: Key,
    pub state: RunState,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunState {
    /// Its Job has not been seen yet.
    Due,
    /// Its Job has been seen, and so is never created again.
    Running,
    Succeeded,
    /// With why, and the end of its log.
    Failed(String),
    /// A person has agreed to go on without it.
    Skipped,
}

/// The incoming side has not stood the test. It is not tried again until the plan changes, or a person asks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassageFailure {
    pub cause: String,
    /// As they stood at that moment.
    pub checks: Vec<CheckProgress>,
}

impl MadeFor {
    pub fn of(version: &Version) -> Self {
        let manifests = Digest::of(&serde_json::json!(Vec::from_iter(version.manifests.keys())));
        if version.claims.is_empty() { Self::default() } else { Self { version: version.digest, manifests } }
    }

    pub fn is(&self, version: &Version) -> bool {
        self.version == if version.claims.is_empty() { Digest::default() } else { version.digest }
    }
}

impl Milestone {
    /// The one that is reached once the hooks at `point` have run.
    pub fn after(point: HookPoint) -> Self {
        match point {
            HookPoint::BeforeStart => Self::Started,
            HookPoint::BeforeCutover => Self::Checking,
            HookPoint::AfterCutover => Self::CutOver,
            HookPoint::AfterRetire => Self::Retired,
        }
    }
}

impl Passage {
    /// The beginning of a move to the version's targets, with all the traffic on its source.
    pub fn new(id: Digest, version: &Version) -> Self {
        let mut passage = Self {
            id,
            way: Way::Move,
            home: version.source.as_ref().map(|source| source.cluster.clone()),
            to: version.targets.keys().cloned().collect(),
            settled: BTreeSet::new(),
            made_for: MadeFor::of(version),
            procedure: version.procedure.clone().unwrap_or_default(),
            milestone: Milestone::Begun,
            traffic: Traffic::default(),
            runs: Vec::new(),
            old_jobs: BTreeSet::new(),
            attempt: 0,
            failure: None,
        };
        passage.traffic.add_weights_of(version);
        passage
    }

    /// The same move, once it is over.
    pub fn arrived(id: Digest, version: &Version) -> Self {
        let mut passage = Self::new(id, version);
        passage.milestone = if version.retires() { Milestone::Retired } else { Milestone::CutOver };
        passage.traffic.percent = 100;
        passage
    }

    pub fn reach(&mut self, milestone: Milestone) {
        self.milestone = self.milestone.max(milestone);
    }

    /// Goes back to `milestone`, to try the rest again. A hook that has succeeded is not run again for that.
    pub fn try_again_from(&mut self, milestone: Milestone) {
        self.milestone = self.milestone.min(milestone);
        self.failure = None;
        self.forget_runs(|run| matches!(run.state, RunState::Failed(_)));
    }

    pub fn forget_runs(&mut self, is_forgotten: impl Fn(&HookRun) -> bool) {
        self.old_jobs.extend(self.runs.extract_if(.., |run| is_forgotten(run)).map(|run| run.job));
        self.attempt = self.attempt.wrapping_add(1);
    }

    /// Whether it has nothing left to do for `version`, other than to keep its weights as they are.
    pub fn is_over(&self, version: &Version) -> bool {
        let rests_after_the_cutover = self.way == Way::Move && !version.retires();
        self.milestone >= if rests_after_the_cutover { Milestone::CutOver } else { Milestone::Retired }
    }

    /// Whether its checks are to be made, and a failure sends the traffic back.
    pub fn is_on_trial(&self, version: &Version) -> bool {
        self.way == Way::Move
            && (Milestone::Checking..Milestone::Retiring).contains(&self.milestone)
            && self.failure.is_none()
            && self.made_for.is(version)
            && !self.is_over(version)
    }

    pub fn hooks_at(&self, point: HookPoint) -> impl Iterator<Item = &Hook> {
        let direction = if self.way == Way::Move { HookDirection::Move } else { HookDirection::Revert };
        let hooks = self.procedure.hooks.iter();
        hooks.filter(move |hook| hook.at == point && [direction, HookDirection::Both].contains(&hook.direction))
    }

    pub fn clusters_of<'a>(&'a self, hook: &'a Hook) -> Vec<&'a Cluster> {
        let incoming: Vec<&Cluster> = self.to.difference(&self.settled).collect();
        match &hook.cluster {
            // It only takes a cluster away.
            Some(_) if incoming.is_empty() && !self.to.is_empty() => Vec::new(),
            Some(cluster) => vec![cluster],
            None => incoming,
        }
    }

    pub fn run_of(&self, hook: &Hook, cluster: &Cluster) -> Option<&HookRun> {
        self.runs.iter().find(|run| run.hook == hook.name && run.at == hook.at && run.job.cluster == *cluster)
    }

    /// Every Job that it may have created.
    pub fn jobs(&self) -> impl Iterator<Item = &Key> {
        self.runs.iter().map(|run| &run.job).chain(&self.old_jobs)
    }

    /// The clusters that get the traffic in the end.
    pub fn receivers(&self) -> Vec<&Cluster> {
        self.to.iter().filter(|cluster| self.traffic.sides().any(|side| side == *cluster)).collect()
    }

    /// The shares once `percent` of the way is made. The receivers split theirs evenly, and the sum is always 100.
    pub fn shares_at(&self, percent: u8) -> Shares {
        let at_home = || self.home.iter().map(|home| (home.clone(), 100)).collect();
        let mut shares: Shares = self.traffic.start.clone().unwrap_or_else(at_home);
        let receivers = self.receivers();
        if receivers.is_empty() {
            return shares;
        }
        for share in shares.values_mut() {
            *share = (u32::from(*share) * u32::from(100 - percent.min(100)) / 100) as u8;
        }
        let moved = 100_usize.saturating_sub(shares.values().map(|share| usize::from(*share)).sum());
        for (index, receiver) in receivers.iter().enumerate() {
            let share = moved / receivers.len() + usize::from(index < moved % receivers.len());
            *shares.entry((*receiver).clone()).or_default() += share as u8;
        }
        shares.retain(|_, share| *share > 0);
        shares
    }

    pub fn shares(&self) -> Shares {
        self.shares_at(self.traffic.percent)
    }

    /// The [`Traffic::start`] of a passage that goes on from where this one is.
    pub fn start_of_the_next(&self) -> Option<Shares> {
        (!self.is_as_found_at(self.traffic.percent)).then(|| self.shares())
    }

    /// Whether the weights are then as they were found, and are not set to a percentage.
    pub fn is_as_found_at(&self, percent: u8) -> bool {
        let is_back = self.way == Way::Revert && percent == 100 && self.to.iter().eq(&self.home);
        is_back || (percent == 0 && self.traffic.start.is_none())
    }
}

impl Traffic {
    pub fn sides(&self) -> impl Iterator<Item = &Cluster> {
        self.weights.values().flatten().map(|weight| &weight.side)
    }

    pub fn add_weights_of(&mut self, version: &Version) {
        for (key, claim) in version.claims.iter().filter(|(_, claim)| !claim.weights.is_empty()) {
            let weights = self.weights.entry(key.clone()).or_default();
            weights.retain(|old| claim.weights.iter().all(|new| new.field != old.field));
            weights.extend(claim.weights.iter().cloned());
        }
    }

    pub fn set_percent(&mut self, percent: u8, now: Timestamp) {
        self.percent = percent;
        self.since = (percent > 0).then_some(now);
        self.accepted = None;
        self.routable_since = None;
    }
}
