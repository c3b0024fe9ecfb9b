//! `Cluster` documents, and the fields of a target that select among them. They are shaped as Karmada's are.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::object::Cluster;

pub const CLUSTER_KIND: &str = "Cluster";

/// One member cluster, for plans to select by `clusterAffinity`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterDocument {
    #[schemars(extend("const" = "homeward.dev/v1alpha1"))]
    pub api_version: String,
    #[schemars(extend("const" = CLUSTER_KIND))]
    pub kind: String,
    pub metadata: ClusterMetadata,
    #[serde(default)]
    pub spec: ClusterSpec,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClusterMetadata {
    /// Its name in Karmada, or that of its context in the members' kubeconfig.
    pub name: Cluster,
    /// For a `labelSelector`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// For people and other tools.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterSpec {
    /// This and the next two are for a `fieldSelector`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub zones: Vec<String>,
    /// A selector passes over this cluster, unless it tolerates each of these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    pub effect: TaintEffect,
}

/// A selection depends on Git alone, so both also take the cluster out of a plan that runs there already.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub enum TaintEffect {
    NoSchedule,
    NoExecute,
}

/// All that is set must match. An empty one matches every cluster.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterAffinity {
    pub label_selector: LabelSelector,
    pub field_selector: FieldSelector,
    /// Only these.
    pub cluster_names: Vec<Cluster>,
    /// Never these.
    pub exclude: Vec<Cluster>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct LabelSelector {
    pub match_labels: BTreeMap<String, String>,
    pub match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct FieldSelector {
    /// The keys are `provider`, `region` and `zone`.
    pub match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expression {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Toleration {
    /// With `operator: Exists`, leaving it out tolerates every taint.
    pub key: String,
    pub operator: TolerationOperator,
    pub value: String,
    /// Without it, both effects are tolerated.
    pub effect: Option<TaintEffect>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TolerationOperator {
    #[default]
    Equal,
    Exists,
}
