//! The labels and annotations that Homeward and Karmada put on objects. They are part of the stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Json,
    json::{ANNOTATIONS, LABELS},
};

/// Label: the state namespace of the installation that manages this Work or object.
pub const INSTALLATION: &str = "homeward.dev/installation";
/// Annotation: the digest of the manifest that was applied. It shows which version a member has.
pub const DIGEST: &str = "homeward.dev/digest";
/// Annotation: a [`Stamp`].
pub const STAMP: &str = "homeward.dev/stamp";
/// Annotation: the installation that created this object, and left it because it may hold data.
pub const RETAINED: &str = "homeward.dev/retained";

pub const MANAGED: &str = "karmada.io/managed";
pub const PERMANENT_ID: &str = "work.karmada.io/permanent-id";
pub const RETAIN_REPLICAS: &str = "resourcetemplate.karmada.io/retain-replicas";
pub const WORK_NAME: &str = "work.karmada.io/name";
pub const WORK_NAMESPACE: &str = "work.karmada.io/namespace";
pub const CONFLICT_RESOLUTION: &str = "work.karmada.io/conflict-resolution";
pub const GENERATION: &str = "resourcetemplate.karmada.io/generation";
pub const MANAGED_LABELS: &str = "resourcetemplate.karmada.io/managed-labels";
pub const MANAGED_ANNOTATIONS: &str = "resourcetemplate.karmada.io/managed-annotations";

/// Annotations with which a manifest instructs Homeward. They never reach a cluster.
pub const ON_REMOVAL: &str = "homeward.dev/on-removal";
pub const HEALTH: &str = "homeward.dev/health";
pub const CIPHERTEXT: &str = "homeward.dev/ciphertext";

/// On a pod, as Koordinator has them: the request to its owner to delete it, and the label that picks a policy.
pub const SOFT_EVICTION: &str = "scheduling.koordinator.sh/soft-eviction";
pub const EVICT_POLICY: &str = "koordinator.sh/evict-policy";
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// Annotation: the deletion cost that a pod had before a drain raised it. Empty if it had none.
pub const OWN_DELETION_COST: &str = "homeward.dev/own-deletion-cost";

/// The `initiator` in our soft-eviction marks.
pub fn initiator(installation: &str) -> String {
    format!("homeward/{installation}")
}

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Removes every label and annotation of Homeward's or Karmada's making.
pub fn strip(object: &mut Value) {
    object.unset_keys(LABELS, &[INSTALLATION, MANAGED, PERMANENT_ID, RETAIN_REPLICAS]);
    object.unset_keys(
        ANNOTATIONS,
        &[
            DIGEST,
            STAMP,
            RETAINED,
            WORK_NAME,
            WORK_NAMESPACE,
            CONFLICT_RESOLUTION,
            GENERATION,
            MANAGED_LABELS,
            MANAGED_ANNOTATIONS,
        ],
    );
}

/// What a stopped workload's fields were. It is written onto the workload with the stop, so it outlives the hub.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub format: u32,
    pub installation: String,
    /// Old values by JSON pointer. Null means that the field was not set.
    pub fields: BTreeMap<String, Value>,
}

impl Stamp {
    pub const FORMAT: u32 = 1;

    pub fn of(object: &Value) -> Option<Self> {
        serde_json::from_str(object.annotation(STAMP)?).ok()
    }

    pub fn put(&self, object: &mut Value) {
        object.set_annotation(STAMP, serde_json::to_string(self).unwrap_or_default());
    }

    /// The count that it had, if it was stopped by its replicas.
    pub fn replicas(&self) -> Option<i64> {
        self.fields.get("/spec/replicas")?.as_i64()
    }

    /// Puts the old values back, and takes the stamp off.
    pub fn undo(&self, object: &mut Value) {
        for (field, old) in &self.fields {
            if old.is_null() {
                object.unset(field);
                object.unset_if_empty(field.rsplit_once('/').map_or("", |(parent, _)| parent));
            } else {
                object.set(field, old.clone());
            }
        }
        object.unset_keys(ANNOTATIONS, &[STAMP]);
    }
}
