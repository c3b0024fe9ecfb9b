//! Something that stands in the way of a move, or may. `survey`, `diff` and a plan's status all show these.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    object::{Cluster, GroupKind, Key, ObjectId},
    words::{gather, some},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub severity: Severity,
    pub check: Check,
    pub cluster: Cluster,
    /// This and the next three name the object. They are empty if the finding says that a check was not run.
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// The cause, and what to do. It does not repeat the object's name, so that like findings can share a line.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Severity {
    Blocker,
    Warning,
}

/// `docs/findings.md` says what each looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "")]
pub enum Check {
    CustomResourceDefinition,
    ApiVersion,
    StorageClass,
    IngressClass,
    Gateway,
    PriorityClass,
    RuntimeClass,
    Admission,
    Quota,
    Nodes,
    NodePort,
    CloudIdentity,
    NamespaceLabels,
    Call,
    Caller,
    SourceHealth,
}

impl Finding {
    pub fn new(severity: Severity, check: Check, Key { cluster, id }: Key, message: impl Into<String>) -> Self {
        Self {
            severity,
            check,
            cluster,
            group: id.kind.group.to_string(),
            kind: id.kind.kind.to_string(),
            namespace: id.namespace.to_string(),
            name: id.name.to_string(),
            message: message.into(),
        }
    }

    pub fn not_run(check: Check, cluster: &Cluster, why: impl fmt::Display) -> Self {
        let nothing = ObjectId::every(GroupKind::new("", ""), "").on(cluster);
        Self::new(Severity::Warning, check, nothing, format!("this check was not run on {cluster}: {why}"))
    }

    pub fn key(&self) -> Key {
        ObjectId::new(GroupKind::new(&self.group, &self.kind), &self.namespace, &self.name).on(&self.cluster)
    }

    pub fn is_a_blocker(&self) -> bool {
        self.severity == Severity::Blocker
    }
}

/// Findings that differ only in their object.
pub struct Alike<'a> {
    pub first: &'a Finding,
    pub objects: Vec<ObjectId>,
}

/// The blockers come first.
pub fn alike<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Alike<'a>> {
    let mut findings = Vec::from_iter(findings);
    findings.sort();
    findings.dedup();
    let groups = gather(findings.into_iter().map(|one| ((one.severity, one.check, &one.cluster, &one.message), one)));
    let group = |all: Vec<&'a Finding>| {
        let objects = all.iter().filter(|one| !one.kind.is_empty()).map(|one| one.key().id).collect();
        Alike { first: all[0], objects }
    };
    groups.into_iter().map(|(_, all)| group(all)).collect()
}

impl Alike<'_> {
    /// Such as "blocker (StorageClass)".
    pub fn label(&self) -> String {
        let severity = if self.first.is_a_blocker() { "blocker" } else { "warning" };
        format!("{severity} ({:?})", self.first.check)
    }

    pub fn sentence(&self) -> String {
        let message = &self.first.message;
        if self.objects.is_empty() { message.clone() } else { format!("{}: {message}", some(&self.objects, 5)) }
    }
}

impl fmt::Display for Alike<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.label(), self.sentence())
    }
}
