//! Fields that an API server never lets change. A dry run finds them all; these are for when none can be made.

use serde_json::Value;

use crate::object::{GroupKind, Json};

/// The first such field that both objects set, and set differently.
pub fn immutable_change(before: &Value, after: &Value) -> Option<String> {
    let kind = GroupKind::of(before);
    let fields: &[&str] = match (&*kind.group, &*kind.kind) {
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet") => &["/spec/selector"],
        ("apps", "StatefulSet") => &["/spec/selector", "/spec/serviceName", "/spec/podManagementPolicy"],
        ("", "ConfigMap") if before.flag("/immutable") => &["/data", "/binaryData"],
        ("", "Secret") if before.flag("/immutable") => &["/type", "/data"],
        ("", "Secret") => &["/type"],
        ("", "PersistentVolumeClaim") => &["/spec/storageClassName", "/spec/accessModes", "/spec/volumeMode"],
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => &["/roleRef/kind", "/roleRef/name"],
        ("scheduling.k8s.io", "PriorityClass") => &["/value"],
        ("storage.k8s.io", "StorageClass") => &["/provisioner", "/parameters", "/reclaimPolicy", "/volumeBindingMode"],
        _ => &[],
    };
    let changed =
        fields.iter().find(|field| before.has(field) && after.has(field) && before.at(field) != after.at(field))?;
    Some(format!("{}: field is immutable", changed[1..].replace('/', ".")))
}
