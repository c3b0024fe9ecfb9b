//! The Work's schema, as far as Homeward uses it. It gives the CRD for a hub that is not Karmada.
//!
//! It is made to cost the hub little. The status has one writer, so it has no schema and is no subresource. That lets
//! one write create a Work with its status. Both parts are atomic, which keeps `managedFields` short.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::object::{Digest, Name, Packed};

/// One object that is to be on the cluster that this namespace is named after.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub struct Resource {
    spec: Spec,
    /// As in Karmada: conditions, and manifestStatuses.
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    status: Option<AnyObject>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
#[expect(dead_code, reason = "only its schema is used")]
struct Spec {
    workload: Workload,
    /// Write nothing to the cluster. Status is still collected.
    suspend_dispatching: Option<bool>,
    /// A rollback would not delete the object. Deleting the Work itself never does.
    preserve_resources_on_deletion: Option<bool>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Workload {
    manifests: Vec<AnyObject>,
}

#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
struct AnyObject {}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub conditions: Vec<Condition>,
    pub manifest_statuses: Vec<ManifestStatus>,
    /// Only the built-in dispatcher writes this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
    /// The manifest's fields that the member did not keep. The built-in dispatcher notes them if the object is read in
    /// another API version than it is written in, since nobody else then sees the two alike.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: Name,
    pub status: Name,
    pub reason: Name,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    pub last_transition_time: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ManifestStatus {
    pub identifier: Identifier,
    /// Healthy, Unhealthy or Unknown.
    #[serde(default)]
    pub health: Name,
    /// The object's status, without its lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Packed>,
}

/// Which of the Work's manifests a status is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identifier {
    pub ordinal: u32,
    pub group: Name,
    pub version: Name,
    pub kind: Name,
    pub namespace: Name,
    pub name: Name,
}

/// What the member made of a manifest, with its defaults and its webhooks' changes. Any other content may be drift.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    pub manifest: Digest,
    pub fingerprint: Digest,
    /// The fingerprint is of the object in another API version than the manifest's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub converted: bool,
}

impl Applied {
    /// Whether the object has changed since `self`, given what it is `now`. A fingerprint that was taken in the
    /// manifest's version, as format 1 did, says nothing about the object in another.
    pub fn is_outdated_by(self, now: Self) -> bool {
        self.manifest == now.manifest && self.converted == now.converted && self.fingerprint != now.fingerprint
    }
}

impl Status {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| &*condition.r#type == kind)
    }

    /// The dispatcher has seen `suspendDispatching`, and will write no more.
    pub fn has_stopped(&self) -> bool {
        self.condition("Dispatching").is_some_and(|condition| &*condition.status == "False")
    }

    pub fn failure(&self) -> Option<&str> {
        self.condition("Applied").filter(|condition| &*condition.status == "False").map(|condition| &*condition.message)
    }
}
