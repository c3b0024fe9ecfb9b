//! The labels and annotations that Homeward and Karmada put on objects. They are part of the stored format.

use serde_json::Value;

use super::{
    id::ObjectId,
    json::{ANNOTATIONS, Json, LABELS},
};

/// Label: the state namespace of the installation that manages this Work or object.
pub const INSTALLATION: &str = "homeward.dev/installation";
/// Annotation: the digest of the manifest that was applied. It shows which version a member has.
pub const DIGEST: &str = "homeward.dev/digest";
/// Annotations: the old values of the fields that Homeward has borrowed, to stop a workload, to pause a manager or to
/// move traffic.
pub const STAMP: &str = "homeward.dev/stamp";
pub const PAUSED: &str = "homeward.dev/paused";
pub const WEIGHTS: &str = "homeward.dev/weights";
/// Annotation: the fields that came from a decrypted value. Whatever is said of the object leaves them out.
pub const DECRYPTED: &str = "homeward.dev/decrypted";
/// Annotation: the installation that created this object, and left it because it may hold data.
pub const RETAINED: &str = "homeward.dev/retained";

/// Label: the installation whose helper pod this is.
pub const VOLUME_HELPER: &str = "homeward.dev/volume-helper";
/// Label: the first plan that claims a Work's object, or the plan of a hook's Job.
pub const PLAN: &str = "homeward.dev/plan";
/// Label: the name of the hook whose Job this is.
pub const HOOK_NAME: &str = "homeward.dev/hook-name";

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
pub const HOOK: &str = "homeward.dev/hook";
pub const IGNORE_FIELDS: &str = "homeward.dev/ignore-fields";

/// On a pod, as Koordinator has them: the request to its owner to delete it, and the label that picks a policy.
pub const SOFT_EVICTION: &str = "scheduling.koordinator.sh/soft-eviction";
pub const EVICT_POLICY: &str = "koordinator.sh/evict-policy";
/// On a pod, as Koordinator has it: the lowest is evicted first, and the highest that there is never.
pub const EVICTION_COST: &str = "scheduling.koordinator.sh/eviction-cost";
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// Annotation: the deletion cost that a pod had before a drain raised it. Empty if it had none.
pub const OWN_DELETION_COST: &str = "homeward.dev/own-deletion-cost";

/// The `initiator` in our soft-eviction marks.
pub fn initiator(installation: &str) -> String {
    format!("homeward/{installation}")
}

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Whether a server's answer to a write of the object may quote a secret.
pub fn holds_a_secret(object: &Value) -> bool {
    ObjectId::of(object).is_secret() || object.annotation(DECRYPTED).is_some()
}

/// The items of an annotation that lists them with commas.
pub fn list(annotation: Option<&str>) -> Vec<String> {
    annotation.unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()
}

/// Removes every label and annotation of Homeward's or Karmada's making.
pub fn strip(object: &mut Value) {
    object.unset_keys(LABELS, &[INSTALLATION, MANAGED, PERMANENT_ID, RETAIN_REPLICAS]);
    object.unset_keys(
        ANNOTATIONS,
        &[
            DIGEST,
            STAMP,
            PAUSED,
            WEIGHTS,
            DECRYPTED,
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
