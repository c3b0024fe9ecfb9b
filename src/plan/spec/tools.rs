//! The fields of a plan that are about other tools.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::scalar::Scalar;
use crate::{
    object::{Cluster, GroupKind, ObjectId, borrowed::Borrow, is_dns_label, is_dns_subdomain},
    plan::{types::Flaw, yaml},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    /// Homeward writes the objects.
    #[default]
    Apply,
    /// Another tool deploys them. Homeward only waits until they exist and are healthy.
    Observe,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pause {
    /// The default is the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Cluster>,
    pub target: ObjectReference,
    /// A merge patch, or a list of JSON 6902 operations.
    pub patch: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ObjectReference {
    pub api_version: String,
    pub kind: String,
    /// The default is the plan's, unless the kind has no namespaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Chart {
    /// A folder or a .tgz in the repository, with its dependencies. It is relative to this file.
    pub path: String,
    pub release_name: String,
    /// The default is the plan's.
    pub namespace: Option<String>,
    /// Each is looked for beside this file, and then in the chart. A later one wins. SOPS may have encrypted them.
    #[serde(default, deserialize_with = "or_empty")]
    pub values_files: Vec<String>,
    /// These win over the files.
    pub values: Option<Map<String, Value>>,
    /// What the chart sees as `.Capabilities.KubeVersion`. The default is 1.34.
    pub kube_version: Option<Scalar>,
    /// What the chart sees in `.Capabilities.APIVersions`, besides the built-in ones.
    #[serde(default, deserialize_with = "or_empty")]
    pub api_versions: Vec<String>,
}

/// A chart is read with its nulls, since in `values` those remove a default.
fn or_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

pub(super) const RELEASE_NAME_RULE: &str = "a release's name is at most 53 lower-case letters, digits, dashes and dots";
pub(super) const NAMESPACE_RULE: &str = "use at most 63 lower-case letters, digits and dashes";

pub(super) fn is_release_name(name: &str) -> bool {
    name.len() <= 53 && is_dns_subdomain(name)
}

impl Chart {
    pub fn flaws(&self, pointer: &str) -> Vec<Flaw> {
        let rules = [
            ("releaseName", is_release_name(&self.release_name), RELEASE_NAME_RULE),
            ("namespace", self.namespace.as_deref().is_none_or(is_dns_label), NAMESPACE_RULE),
            ("path", !self.path.contains("://"), "nothing is fetched; commit the chart, as `helm pull` writes it"),
        ];
        let broken = rules.into_iter().filter(|(_, holds, _)| !holds);
        broken.map(|(field, _, rule)| Flaw::new(&format!("{pointer}/{field}"), rule)).collect()
    }
}

impl Pause {
    /// The error says what is wrong with it.
    pub fn parsed_patch(&self) -> Result<Value, String> {
        let patch = match &yaml::parse("", &self.patch)[..] {
            [Ok(document)] => document.value.clone(),
            [Err(problem)] => return Err(format!("in its line {}: {}", problem.line.unwrap_or(1), problem.message)),
            _ => return Err("write one patch here".into()),
        };
        let fields: Vec<String> = match json_patch::Patch::deserialize(&patch) {
            _ if patch.is_object() => Borrow::of_merge_patch("", &patch).fields.into_keys().collect(),
            Ok(operations) => operations.iter().map(|operation| operation.path().to_string()).collect(),
            Err(_) => {
                return Err("write a mapping to merge, or a list of operations that each have an op and a path".into());
            }
        };
        check_borrowed(&fields).map(|()| patch)
    }
}

impl ObjectReference {
    pub fn id(&self, namespace: &str) -> ObjectId {
        ObjectId::new(GroupKind::from_api_version(&self.api_version, &self.kind), namespace, &self.name)
    }
}

/// Whether these are fields that Homeward could change and put back.
pub(super) fn check_borrowed(fields: &[String]) -> Result<(), String> {
    let cannot_be_borrowed = |field: &&String| match field.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["metadata", "labels" | "annotations", ..] => false,
        [] | ["apiVersion" | "kind" | "metadata" | "status", ..] => true,
        _ => false,
    };
    match fields.iter().find(cannot_be_borrowed) {
        Some(field) => Err(format!("{field} cannot be patched; change labels, annotations or the spec")),
        None if fields.is_empty() => Err("this changes nothing; give a patch such as {spec: {paused: true}}".into()),
        None => Ok(()),
    }
}
