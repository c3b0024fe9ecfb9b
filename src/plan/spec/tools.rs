//! The fields of a plan that are about other tools.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Spec;
use crate::{
    kinds::{Kind, KindRule},
    object::{Cluster, GroupKind, Json, ObjectId, borrowed::Borrow, is_dns_label, is_dns_subdomain},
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

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pause {
    /// The default is the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Cluster>,
    pub target: PauseTarget,
    /// A merge patch, or a list of JSON 6902 operations.
    pub patch: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PauseTarget {
    pub api_version: String,
    pub kind: String,
    /// The default is the plan's, unless the kind has no namespaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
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

impl PauseTarget {
    pub fn id(&self, namespace: &str) -> ObjectId {
        ObjectId::new(GroupKind::from_api_version(&self.api_version, &self.kind), namespace, &self.name)
    }
}

/// Whether these are fields that Homeward could change and put back.
fn check_borrowed(fields: &[String]) -> Result<(), String> {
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

pub(super) fn check(spec: &Spec, flaws: &mut Vec<Flaw>) {
    for (index, pause) in spec.source.iter().flat_map(|source| source.pause.iter().enumerate()) {
        check_pause(pause, &format!("/spec/source/pause/{index}"), flaws);
    }
    for (index, rule) in spec.kind_rules.iter().enumerate() {
        let pointer = format!("/spec/kindRules/{index}");
        if spec.kind_rules[..index].iter().any(|earlier| earlier.group_kind() == rule.group_kind()) {
            flaws.push(Flaw::new(&pointer, "this kind has a rule already; merge the two"));
        }
        check_rule(rule, &pointer, flaws);
    }
    for (index, target) in spec.targets.iter().enumerate().filter(|(_, target)| target.mode == Mode::Observe) {
        if target.conflict_resolution.is_some() || target.preserve_resources_on_deletion.is_some() {
            let message = "nothing is written there, so remove conflictResolution and preserveResourcesOnDeletion";
            flaws.push(Flaw::new(&format!("/spec/targets/{index}/mode"), message));
        }
    }
}

fn check_pause(pause: &Pause, pointer: &str, flaws: &mut Vec<Flaw>) {
    let mut require = |holds: bool, field: &str, message: &str| {
        flaws.extend((!holds).then(|| Flaw::new(&format!("{pointer}/{field}"), message)));
    };
    let PauseTarget { api_version, kind, namespace, name } = &pause.target;
    require(
        pause.cluster.as_ref().is_none_or(|name| super::is_cluster_name(name.as_str())),
        "cluster",
        super::CLUSTER_NAME_RULE,
    );
    let is_a_version = api_version.split('/').count() <= 2 && api_version.split('/').all(is_dns_subdomain);
    require(is_a_version, "target/apiVersion", "write it as group/version in lower case, such as argoproj.io/v1alpha1");
    require(is_dns_label(&kind.to_lowercase()), "target/kind", "use only letters and digits");
    require(
        namespace.as_deref().is_none_or(is_dns_label),
        "target/namespace",
        "use at most 63 lower-case letters, digits and dashes",
    );
    require(!name.is_empty() && !name.contains(['/', '%']), "target/name", "give the name of one object");
    if let Err(why) = pause.parsed_patch() {
        require(false, "patch", &why);
    }
}

fn check_rule(rule: &KindRule, pointer: &str, flaws: &mut Vec<Flaw>) {
    let mut refuse = |field: &str, message: &str| flaws.push(Flaw::new(&format!("{pointer}{field}"), message));
    let kind = rule.group_kind();
    if !kind.group.contains('.') || !Kind::of(&kind).is_custom() {
        refuse("/apiVersion", "rules are for custom kinds; give the group and version, such as example.com/v1");
    }
    for (field, why) in rule.broken_expressions() {
        refuse(&format!("/{field}"), &why);
    }
    if let Some(stop) = &rule.stop
        && let Err(why) = check_borrowed(&Vec::from_iter(Borrow::of_merge_patch("", stop).fields.into_keys()))
    {
        refuse("/stop", &why);
    }
    if *rule == (KindRule { api_version: rule.api_version.clone(), kind: rule.kind.clone(), ..KindRule::default() }) {
        refuse("", "this says nothing; add current or stop");
    }
}
