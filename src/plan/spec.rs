//! A plan as people write it. The doc comments here become the descriptions in the JSON Schema.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_path_to_error::Segment;

use super::{Problem, problem::nearest, yaml::Document};
use crate::object::{Cluster, PlanName, is_dns_label, is_dns_subdomain, json::child};

pub const GROUP: &str = "homeward.dev";
pub const API_VERSION: &str = "homeward.dev/v1alpha1";
pub const KIND: &str = "MigrationPlan";

/// Fields of this API version that this build cannot honour. A plan that uses one is refused, never half applied.
const NOT_BUILT: [&str; 8] = [
    "spec.cutover",
    "spec.dependsOn",
    "spec.healthTimeout",
    "spec.onFailure",
    "spec.source.eviction",
    "spec.targets.patches",
    "spec.targets.wave",
    "spec.windows",
];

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
    #[schemars(length(min = 1))]
    pub resources: Vec<String>,
    /// The namespace of namespaced objects that name none. Without it, they go to `default`.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// Where the workload runs today.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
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
    /// The move is final: deleting the plan leaves everything as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finalized: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Source {
    pub cluster: Cluster,
    /// What happens to the source's copy once every target is healthy.
    pub retire: Retire,
    /// What became of the data. Retiring a workload that mounts a volume claim is held until this is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_data: Option<VolumeData>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Retire {
    /// Leave it running.
    #[serde(alias = "keep")]
    Keep,
    /// Stop whatever runs pods.
    #[serde(alias = "scaleToZero", alias = "scaletozero")]
    ScaleToZero,
    /// Delete the listed objects, except those that hold data.
    #[serde(alias = "delete")]
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VolumeData {
    /// It has been copied to the targets.
    #[serde(alias = "migrated")]
    Migrated,
    /// It is not needed.
    #[serde(alias = "disposable")]
    Disposable,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Target {
    pub cluster: Cluster,
    /// Overrides the plan's, on this cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub conflict_resolution: Option<ConflictResolution>,
    /// Overrides the plan's, on this cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub preserve_resources_on_deletion: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConflictResolution {
    /// Block the plan before its first write.
    #[default]
    #[serde(alias = "abort")]
    Abort,
    /// Store the object, and take it over in place.
    #[serde(alias = "overwrite")]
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

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl MigrationPlan {
    pub(super) fn parse(document: &Document) -> Result<Self, Vec<Problem>> {
        let mut value = without_nulls(document.value.clone());
        let mut problems = Vec::new();
        // serde stops at the first error. An unknown field is taken out and the rest read again, to report them all.
        loop {
            let error = match serde_path_to_error::deserialize::<_, Self>(&value) {
                Ok(plan) => {
                    problems.extend(plan.check(document));
                    return if problems.is_empty() { Ok(plan) } else { Err(problems) };
                }
                Err(error) => error,
            };
            let pointer = error.path().iter().fold(String::new(), |pointer, segment| match segment {
                Segment::Seq { index } => format!("{pointer}/{index}"),
                Segment::Map { key } => child(&pointer, key),
                Segment::Enum { .. } | Segment::Unknown => pointer,
            });
            let cause = error.inner().to_string();
            let field = error.path().to_string();
            let misspelt = cause.starts_with("missing field") && !problems.is_empty();
            if !misspelt {
                problems.push(document.problem(&pointer, explain(&field, &cause)));
            }
            let unknown = cause.starts_with("unknown field") && problems.len() < 20;
            if !unknown || crate::object::Json::unset(&mut value, &pointer).is_none() {
                return Err(problems);
            }
        }
    }

    /// The rules that the types cannot express.
    fn check(&self, document: &Document) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut require = |holds: bool, pointer: &str, message: &str| {
            if !holds {
                problems.push(document.problem(pointer, format!("{}: {message}", pointer[1..].replace('/', "."))));
            }
        };
        let spec = &self.spec;
        require(self.api_version == API_VERSION, "/apiVersion", &format!("unknown version; use {API_VERSION}"));
        require(self.kind == KIND, "/kind", &format!("unknown kind; did you mean {KIND}?"));
        require(
            is_plan_name(self.metadata.name.as_str()),
            "/metadata/name",
            "use at most 63 lower-case letters, digits, dashes and dots",
        );
        require(!spec.resources.is_empty(), "/spec/resources", "list at least one file or folder");
        require(
            spec.namespace.as_deref().is_none_or(is_dns_label),
            "/spec/namespace",
            "this is not a valid namespace name",
        );
        require(!spec.targets.is_empty(), "/spec/targets", "list at least one cluster");
        let source = spec.source.iter().map(|source| ("/spec/source/cluster".to_owned(), &source.cluster));
        let targets =
            spec.targets.iter().enumerate().map(|(i, target)| (format!("/spec/targets/{i}/cluster"), &target.cluster));
        let mut named = BTreeSet::new();
        for (pointer, cluster) in source.chain(targets) {
            require(is_cluster_name(cluster.as_str()), &pointer, CLUSTER_NAME_RULE);
            require(
                named.insert(cluster),
                &pointer,
                "this cluster is named twice; a cluster is the source or one target",
            );
        }
        require(
            !spec.propagate_deps || spec.source.is_some(),
            "/spec/propagateDeps",
            "there is no source to copy from; add spec.source, or remove this",
        );
        require(
            spec.suspension.as_ref().is_none_or(|s| !s.dispatching || s.dispatching_on_clusters.is_none()),
            "/spec/suspension",
            "set either dispatching or dispatchingOnClusters",
        );
        problems
    }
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

/// A key with nothing after it means the same as no key.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        scalar => scalar,
    }
}

/// Rewrites one of serde's messages in the words of a plan.
fn explain(field: &str, cause: &str) -> String {
    let quoted: Vec<&str> = cause.split('`').skip(1).step_by(2).collect();
    let (found, expected) = quoted.split_first().map_or(("", &[][..]), |(found, expected)| (*found, expected));
    let unindexed: String = field.chars().filter(|c| !matches!(c, '[' | ']' | '0'..='9')).collect();
    let message = if cause.starts_with("unknown field") {
        match nearest(found, expected.iter().copied()) {
            _ if NOT_BUILT.contains(&unindexed.as_str()) => {
                "this version of Homeward does not support it yet; remove it".into()
            }
            Some(near) => format!("unknown field; did you mean {near}?"),
            None => format!("unknown field; the fields here are {}", expected.join(", ")),
        }
    } else if cause.starts_with("unknown variant") {
        let values = expected.iter().copied().filter(|value| value.starts_with(char::is_uppercase));
        format!("unknown value {found:?}; use one of {}", values.collect::<Vec<_>>().join(", "))
    } else if cause.starts_with("missing field") {
        format!("{found} is required; add it")
    } else {
        match cause.rsplit_once(", expected ").map(|(_, expected)| expected) {
            Some("a string") => "this must be text; put it in quotes".into(),
            Some("a sequence") => "this must be a list".into(),
            Some("a boolean") => "this must be true or false, without quotes".into(),
            Some(expected) if expected.starts_with("struct") => "this must be a mapping of fields".into(),
            Some("string or map") => "this must be one of the documented values".into(),
            _ => cause.into(),
        }
    };
    if field == "." { message } else { format!("{field}: {message}") }
}
