//! The Migration object: one for each plan, for `kubectl get migrations` and `kubectl wait`.

use std::{fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use super::object_status::{ObjectProgress, ObjectState};
use super::{
    finding::Finding,
    format::FORMAT,
    history::Event,
    passage_status::{CheckProgress, HookProgress, TrafficProgress},
};
use crate::{
    object::{Cluster, Json, PlanName},
    plan::rollout::show_duration,
    words,
};

pub const API_VERSION: &str = crate::plan::spec::API_VERSION;
pub const KIND: &str = "Migration";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Migration {
    #[schemars(skip)]
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Controls,
    pub status: Option<Status>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: PlanName,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    #[serde(default)]
    pub generation: i64,
    /// Labels, annotations and the like, which an update must keep.
    #[serde(flatten)]
    pub rest: serde_json::Map<String, Value>,
}

/// What people have decided about a plan, outside Git.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Controls {
    /// Set by `homeward suspend`, and cleared by `homeward resume`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,
    /// The held steps that `homeward approve` has released, and the failures that `homeward retry` has answered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approved: Vec<String>,
    /// Clusters that are gone for good.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub abandoned: Vec<Cluster>,
}

impl Controls {
    /// What `homeward approve --discard-writes` puts into `approved`, in place of the step's own name.
    pub fn discarding(step: &str) -> String {
        format!("{step}/discard-writes")
    }

    /// What `homeward retry` puts there.
    pub fn retrying(failure: &str) -> String {
        format!("{failure}/retry")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Status {
    /// The version of this stored format.
    pub format: i32,
    pub observed_generation: i64,
    #[serde(flatten)]
    pub progress: Progress,
    pub columns: Columns,
    pub conditions: Vec<Condition>,
    /// The plan's versions, oldest first.
    pub history: Vec<Event>,
}

/// For `kubectl get`, whose columns cannot be worked out from other fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Columns {
    pub source: String,
    pub targets: String,
    pub done: String,
    pub commit: String,
}

/// Where a plan stands. The planner derives it afresh each time, and never reads it back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    pub phase: Phase,
    /// The stage that its move, or its way back, has got to. None if it is not moving.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// The commit at which the version in force was accepted.
    pub commit: String,
    /// What the plan waits for, and what would release it.
    pub message: String,
    pub clusters: Vec<ClusterProgress>,
    pub holds: Vec<Held>,
    /// The objects that are not done, the gravest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<ObjectProgress>,
    /// How many more of them there are than fit into that list.
    #[serde(skip_serializing_if = "is_zero")]
    pub unlisted_objects: i64,
    /// What will break on the targets, or may. They are listed while the move is under way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// When the window or the delay that it waits for lets it go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_until: Option<String>,
    /// The volume claims that are being copied now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<VolumeProgress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic: Option<TrafficProgress>,
    /// They are listed until the outgoing side goes down.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckProgress>,
    /// Those of the present move, or of the way back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<HookProgress>,
    /// Each names one failure. `homeward retry` copies them into the spec.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retries: Vec<String>,
    /// Whether removing the plan leaves its targets running.
    pub preserve_resources_on_deletion: bool,
    pub finalized: bool,
}

fn is_zero(count: &i64) -> bool {
    *count == 0
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Progressing,
    Ready,
    Suspended,
    Waiting,
    Held,
    Blocked,
    Failed,
    RolledBack,
    Reverting,
    Invalid,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterProgress {
    pub name: Cluster,
    pub role: Role,
    pub state: ClusterState,
    /// How many of the plan's objects on this cluster are as they should be.
    pub done: i64,
    pub total: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VolumeProgress {
    pub namespace: String,
    pub name: String,
    pub from: Cluster,
    pub to: Cluster,
    /// Whether this is the last copy, during which the workloads are down.
    pub last: bool,
    pub bytes: i64,
    /// What there is to copy, if that is known. A copy that only sends what has changed does not know.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total_bytes: Option<i64>,
    pub bytes_per_second: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds_left: Option<i64>,
}

impl VolumeProgress {
    /// Such as "1.2 GB of 4.0 GB at 110 MB/s, 26s left".
    pub fn figures(&self) -> String {
        let size = |bytes: i64| words::bytes(bytes.unsigned_abs());
        let total = self.total_bytes.map_or_else(String::new, |total| format!(" of {}", size(total)));
        let left = |seconds: i64| format!(", {} left", show_duration(Duration::from_secs(seconds.unsigned_abs())));
        let left = self.seconds_left.map_or_else(String::new, left);
        format!("{}{total} at {}/s{left}", size(self.bytes), size(self.bytes_per_second))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    Source,
    Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ClusterState {
    Progressing,
    Healthy,
    Running,
    Retired,
    Reverting,
    Reverted,
    Suspended,
    Unknown,
    Waiting,
    Draining,
}

/// Steps that wait for a person, all for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Held {
    pub reason: String,
    pub message: String,
    /// Each names one step on one incarnation of an object. `homeward approve` copies them into the spec.
    pub steps: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: String,
    pub observed_generation: i64,
}

macro_rules! display_as_named {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&format!("{self:?}"))
            }
        }
    )*};
}
display_as_named!(Phase, Role, ClusterState, ObjectState);

impl ClusterProgress {
    /// Such as "progressing 3/5". A source that only waits to be retired has no count, which would read as an outage.
    pub fn in_words(&self) -> String {
        let state = self.state.to_string().to_lowercase();
        if self.done == self.total || self.state == ClusterState::Running {
            state
        } else {
            format!("{state} {}/{}", self.done, self.total)
        }
    }
}

impl Progress {
    pub fn clusters_in(&self, role: Role) -> impl Iterator<Item = &ClusterProgress> {
        self.clusters.iter().filter(move |cluster| cluster.role == role)
    }

    /// The holds that `message` does not speak of, since the plan is not Held yet. They can be approved ahead.
    pub fn holds_ahead(&self) -> impl Iterator<Item = &Held> {
        self.holds.iter().filter(|held| self.phase != Phase::Held && !self.message.contains(&held.message))
    }

    fn as_the_first_release_had_it(&self) -> Self {
        Self {
            phase: self.phase,
            commit: self.commit.clone(),
            message: self.message.clone(),
            clusters: self.clusters.clone(),
            holds: self.holds.clone(),
            waits_until: self.waits_until.clone(),
            preserve_resources_on_deletion: self.preserve_resources_on_deletion,
            finalized: self.finalized,
            ..Self::default()
        }
    }

    fn columns(&self) -> Columns {
        let names = |role| {
            let names: Vec<&str> = self.clusters_in(role).map(|cluster| cluster.name.as_str()).collect();
            if names.len() > 3 { format!("{},+{}", names[..2].join(","), names.len() - 2) } else { names.join(",") }
        };
        let sum = |count: fn(&ClusterProgress) -> i64| self.clusters.iter().map(count).sum::<i64>();
        Columns {
            source: names(Role::Source),
            targets: names(Role::Target),
            done: format!("{}/{}", sum(|cluster| cluster.done), sum(|cluster| cluster.total)),
            commit: crate::git::short(&self.commit).into(),
        }
    }
}

impl Phase {
    pub const ALL: [Self; 10] = [
        Self::Progressing,
        Self::Ready,
        Self::Suspended,
        Self::Waiting,
        Self::Held,
        Self::Blocked,
        Self::Failed,
        Self::RolledBack,
        Self::Reverting,
        Self::Invalid,
    ];

    /// It needs a person.
    pub fn is_stalled(self) -> bool {
        matches!(self, Self::Held | Self::Blocked | Self::Invalid | Self::Failed | Self::RolledBack)
    }
}

impl Migration {
    pub fn blank(name: &PlanName, namespace: &str) -> Value {
        json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name, "namespace": namespace}, "spec": {}})
    }

    /// A status that cannot be read counts as none. It is derived, so the next pass writes it again.
    pub fn parse(object: &Value) -> Option<Self> {
        let mut metadata: Metadata = Deserialize::deserialize(object.at("/metadata")).ok()?;
        metadata.rest.remove("managedFields");
        let spec = Controls::deserialize(object.at("/spec")).unwrap_or_default();
        Some(Self { metadata, spec, status: Status::deserialize(object.at("/status")).ok() })
    }

    pub fn to_object(&self) -> Value {
        json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": self.metadata, "spec": self.spec, "status": self.status})
    }

    /// Whether its status says all this already.
    pub fn shows(&self, progress: &Progress, version: Option<&Event>) -> bool {
        let Some(stored) = &self.status else { return false };
        let mut wanted = self.status_for(progress, version, "");
        // A hub whose CRD is from an earlier release drops these fields, so writing them again would never end. One that
        // has kept any of them keeps them all.
        let kept = &stored.progress;
        if *kept == kept.as_the_first_release_had_it() {
            wanted.progress = wanted.progress.as_the_first_release_had_it();
            if let Some((stored, wanted)) = stored.history.last().zip(wanted.history.last_mut()) {
                wanted.downtime = stored.downtime;
            }
        }
        *stored == wanted
    }

    /// The status that shows `progress`, with the kstatus conditions. `version` is the one in force.
    pub fn status_for(&self, progress: &Progress, version: Option<&Event>, now: &str) -> Status {
        let old = self.status.clone().unwrap_or_default();
        let phase = progress.phase;
        let generation = self.metadata.generation;
        let reconciling = matches!(phase, Phase::Progressing | Phase::Reverting | Phase::Waiting);
        let conditions =
            [("Ready", phase == Phase::Ready), ("Reconciling", reconciling), ("Stalled", phase.is_stalled())];
        let conditions = conditions.into_iter().map(|(kind, holds)| {
            let status = if holds { "True" } else { "False" };
            let unchanged = old.conditions.iter().find(|old| old.r#type == kind && old.status == status);
            Condition {
                r#type: kind.into(),
                status: status.into(),
                reason: phase.to_string(),
                message: if holds || kind == "Ready" { progress.message.clone() } else { String::new() },
                last_transition_time: unchanged.map_or(now, |old| &old.last_transition_time).into(),
                observed_generation: generation,
            }
        });
        Status {
            format: FORMAT as i32,
            observed_generation: generation,
            progress: progress.clone(),
            columns: progress.columns(),
            conditions: conditions.collect(),
            history: super::history::extend(old.history.clone(), version, now),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_stage(stage: Option<&str>) -> Progress {
        Progress { stage: stage.map(str::to_owned), ..Progress::default() }
    }

    fn showing(progress: &Progress) -> Migration {
        let metadata = json!({"name": "shop", "namespace": "state", "uid": "1", "resourceVersion": "1"});
        let migration = Migration::parse(&json!({"metadata": metadata})).unwrap();
        Migration { status: Some(migration.status_for(progress, None, "2026-01-01T00:00:00Z")), ..migration }
    }

    #[test]
    fn a_stage_that_has_changed_or_ended_is_written() {
        let migration = showing(&in_stage(Some("Start")));
        assert!(migration.shows(&in_stage(Some("Start")), None));
        assert!(!migration.shows(&in_stage(Some("Retire")), None));
        assert!(!migration.shows(&in_stage(None), None));
    }

    #[test]
    fn a_stage_that_an_earlier_crd_drops_is_not_written_again_and_again() {
        assert!(showing(&in_stage(None)).shows(&in_stage(Some("Start")), None));
    }
}
