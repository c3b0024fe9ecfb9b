//! A plan as people write it. The doc comments here become the descriptions in the JSON Schema.

mod check;
mod check_cutover;
mod check_tools;
mod clusters;
mod cutover;
mod scalar;
mod select;
mod tools;
mod volumes;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    clusters::{CLUSTER_KIND, ClusterAffinity, ClusterDocument, Toleration},
    cutover::{Approval, Check, CheckService, Cutover, Hook, HookDirection, HookPoint, Scheme, Step, Traffic, Weight},
    scalar::Scalar,
    tools::{Chart, Mode, ObjectReference, Pause},
    volumes::{OnRevert, Verify, VolumeCopy},
};
use crate::{
    kinds::KindRule,
    object::{Cluster, PlanName, is_dns_label, is_dns_subdomain},
};

pub const GROUP: &str = "homeward.dev";
pub const API_VERSION: &str = "homeward.dev/v1alpha1";
pub const KIND: &str = "MigrationPlan";

/// Moves a set of objects onto target clusters. Removing the plan moves them back.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MigrationPlan {
    #[schemars(extend("const" = API_VERSION))]
    pub api_version: String,
    #[schemars(extend("const" = KIND))]
    pub kind: String,
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    /// Unique in the repository: at most 63 lower-case letters, digits, dashes and dots.
    pub name: PlanName,
    /// For people and other tools.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// For people and other tools.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Spec {
    /// Files or folders of manifests, relative to this file and inside the repository.
    #[serde(default)]
    pub resources: Vec<String>,
    /// Helm charts, rendered as `helm template` does. A plan needs these, or resources, or both.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub charts: Vec<Chart>,
    /// The namespace of namespaced objects that name none. Without it, they go to `default`.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// Where the workload runs today.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// When a custom kind is healthy, and how it is stopped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kind_rules: Vec<KindRule>,
    /// Where the workload is to run.
    #[schemars(length(min = 1))]
    pub targets: Vec<Target>,
    /// What to do when an object already exists on a target.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conflict_resolution: ConflictResolution,
    /// Leave objects running on the targets when the plan stops declaring them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserve_resources_on_deletion: bool,
    /// Copy the ConfigMaps, Secrets, ServiceAccounts and volume claims that the objects name from the source.
    #[serde(default, skip_serializing_if = "is_default")]
    pub propagate_deps: bool,
    /// Stop writing to clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspension: Option<SuspensionSpec>,
    /// What happens between "up and healthy" and "goes down", in both directions: checks, and the move of the traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cutover: Option<Cutover>,
    /// Jobs to run at four points of a move or of its revert. Those at one point run in this order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
    /// When changes may start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<Window>,
    /// Plans whose targets must be healthy before this one's start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<PlanName>,
    /// How long a version that has never been Ready may be unhealthy before it is Failed. The default is 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_timeout: Option<Scalar>,
    /// What to do with a version that is Failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    /// The move is final: deleting the plan leaves everything as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finalized: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Source {
    pub cluster: Cluster,
    /// What happens to the source's copy once every target is healthy.
    pub retire: Retire,
    /// What becomes of the data. Retiring a workload that mounts a volume claim is held until this is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_data: Option<VolumeData>,
    /// How it is copied, with `volumeData: Copy`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_copy: Option<VolumeCopy>,
    /// Drain the source pod by pod. Without it, workloads are scaled down or deleted at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eviction: Option<Eviction>,
    /// The tools that would undo the retiring. They are paused in this order before anything stops, and resumed in
    /// reverse once it has woken.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pause: Vec<Pause>,
    /// The Helm releases in the plan's namespace whose history and Secrets `propagateDeps` copies too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub helm_releases: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Eviction {
    /// The label `koordinator.sh/evict-policy` on a pod overrides this.
    pub eviction_policy: EvictionPolicy,
    /// Pods a second, for the whole plan. The default is 10.
    #[serde(rename = "evictQPS")]
    pub evict_qps: Option<Scalar>,
    /// Pods at once, before `evictQPS` applies. The default is 1.
    pub evict_burst: Option<u32>,
    /// Pods of one workload that may be going or unready at a time: a count or a percentage. The default is 1.
    pub max_unavailable: Option<Scalar>,
    /// Also evict pods that have an emptyDir or hostPath volume.
    pub evict_local_storage_pods: bool,
    /// Do not evict pods that mount a volume claim.
    pub ignore_pvc_pods: bool,
    pub namespaces: Namespaces,
    /// How long one pod may take. The default is 5m.
    pub timeout: Option<Scalar>,
    pub on_timeout: OnTimeout,
}

/// Where pods may be evicted. Set one of the two at most.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Namespaces {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EvictionPolicy {
    /// Use the Eviction API, which respects disruption budgets.
    #[default]
    Eviction,
    /// Only mark the pod. Your own operator deletes it when it is ready to.
    SoftEviction,
    /// Delete the pod.
    Delete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnTimeout {
    /// Wait for the pod, or for `homeward approve`.
    #[default]
    Hold,
    /// Take the pod down anyway.
    ScaleDown,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Window {
    #[serde(default)]
    pub kind: WindowKind,
    /// When it opens: five-field cron, as in a CronJob.
    pub schedule: String,
    /// How long it stays open, such as 3h.
    pub duration: Scalar,
    /// A name such as Europe/Berlin. The default is UTC.
    pub time_zone: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WindowKind {
    /// If a plan has any of these, a change starts only inside one.
    #[default]
    Allow,
    /// Nothing starts inside it, not even a rollback.
    Deny,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    /// Go no further, unless it heals.
    #[default]
    Hold,
    /// Return to the last Ready version, or to the baselines, until the plan changes in Git.
    Rollback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Retire {
    /// Leave it running.
    Keep,
    /// Stop whatever runs pods.
    ScaleToZero,
    /// Delete the listed objects, except those that hold data.
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VolumeData {
    /// It has been copied to the targets.
    Migrated,
    /// It is not needed.
    Disposable,
    /// Homeward copies it, and the workloads that mount it are down during the last copy.
    Copy,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Target {
    /// Set either this or `clusterAffinity`.
    #[serde(default = "unnamed", skip_serializing_if = "is_unnamed")]
    pub cluster: Cluster,
    /// Selects among the `Cluster` documents. A cluster that another target names, or an earlier one selects, is left
    /// to that one. The source is never selected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_affinity: Option<ClusterAffinity>,
    /// The taints that do not keep a cluster from being selected.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_tolerations: Vec<Toleration>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Mode,
    /// Lower waves are healthy before higher ones start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wave: u32,
    /// Overrides the plan's, on this cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub conflict_resolution: Option<ConflictResolution>,
    /// Overrides the plan's, on this cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub preserve_resources_on_deletion: Option<bool>,
    /// Changes to the objects on this cluster only, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
    /// Its place in the list as that is written. All the clusters that one entry selects have the same.
    #[serde(skip)]
    pub position: usize,
}

impl Target {
    pub fn named(cluster: Cluster) -> Self {
        Self {
            cluster,
            cluster_affinity: None,
            cluster_tolerations: Vec::new(),
            mode: Mode::Apply,
            wave: 0,
            conflict_resolution: None,
            preserve_resources_on_deletion: None,
            patches: Vec::new(),
            position: 0,
        }
    }

    fn is_named(&self) -> bool {
        !is_unnamed(&self.cluster)
    }
}

fn unnamed() -> Cluster {
    "".into()
}

fn is_unnamed(cluster: &Cluster) -> bool {
    cluster.as_str().is_empty()
}

/// As in a kustomization. It is an error if it matches nothing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    /// The objects to patch. A strategic merge patch that has a kind and a name needs none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Selector>,
    /// A strategic merge patch, or a list of JSON 6902 operations.
    pub patch: Option<String>,
    /// A file that holds the patch, relative to this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

/// All that is set must match. The first five are regular expressions for the whole value.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Selector {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
    pub namespace: String,
    pub label_selector: String,
    pub annotation_selector: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConflictResolution {
    /// Block the plan before its first write.
    #[default]
    Abort,
    /// Store the object, and take it over in place.
    Overwrite,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SuspensionSpec {
    /// Suspend every cluster of the plan, the source too.
    #[serde(default)]
    pub dispatching: bool,
    /// Suspend only these clusters.
    pub dispatching_on_clusters: Option<SuspendedClusters>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SuspendedClusters {
    #[serde(default)]
    pub cluster_names: Vec<Cluster>,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub const CLUSTER_NAME_RULE: &str = "a cluster's name is at most 52 lower-case letters, digits and dashes; \
    give a kubeconfig context such a name with `kubectl config rename-context`";

/// It must fit in a label.
pub fn is_plan_name(name: &str) -> bool {
    name.len() <= 63 && is_dns_subdomain(name)
}

/// `karmada-es-<name>` must be a valid namespace.
pub fn is_cluster_name(name: &str) -> bool {
    name.len() <= 52 && is_dns_label(name)
}
