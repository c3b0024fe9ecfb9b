//! Objects that a cluster or a controller makes by itself, and that neither a move nor a revert makes again.

use serde_json::Value;

use super::{
    fields::{is_generated_pull_secret, is_token},
    table::Kind,
};
use crate::object::{GroupKind, Json, ObjectId};

/// Kyverno and Trivy keep a report beside each object that they have looked at, and make that object its owner.
const REPORT_GROUPS: [&str; 4] = ["wgpolicyk8s.io", "openreports.io", "reports.kyverno.io", "aquasecurity.github.io"];

/// The fields of a status in which operators say when a one-off run ended.
const END_TIMES: [&str; 5] = ["completedAt", "completionTime", "completionTimestamp", "finishedAt", "stoppedAt"];

/// Whether it is a scanner's finding about its owner, which the scanner makes again.
pub fn is_report(kind: &GroupKind) -> bool {
    REPORT_GROUPS.contains(&&*kind.group) && kind.kind.ends_with("Report")
}

/// Whether it stands for one run, such as a Job or a backup, that has ended. Created again, it would run again.
pub fn has_run(object: &Value) -> bool {
    let kind = GroupKind::of(object);
    if kind.is("batch", "Job") {
        return ["Complete", "Failed"].into_iter().any(|end| object.condition_is(end) == Some(true));
    }
    if kind.is("", "Pod") {
        return matches!(object.text("/status/phase"), "Succeeded" | "Failed");
    }
    Kind::of(&kind).is_custom() && END_TIMES.iter().any(|field| !object.text(&format!("/status/{field}")).is_empty())
}

/// The certificates that Kubernetes, Istio and OpenShift put into every namespace.
pub(super) const IN_EVERY_NAMESPACE: [&str; 4] =
    ["kube-root-ca.crt", "istio-ca-root-cert", "istio-ca-crl", "openshift-service-ca.crt"];

/// Whether the cluster put the object there by itself.
pub fn is_generated(object: &Value) -> bool {
    let id = ObjectId::of(object);
    let pull_secrets = object.items("/imagePullSecrets");
    let is_an_untouched_account = || {
        pull_secrets.iter().all(|secret| is_generated_pull_secret(secret, &id.name))
            && !object.has("/automountServiceAccountToken")
    };
    match (&*id.kind.group, &*id.kind.kind, &*id.name) {
        ("" | "events.k8s.io", "Event", _) => true,
        ("", "ConfigMap", name) => IN_EVERY_NAMESPACE.contains(&name),
        ("", "ServiceAccount", "default") => is_an_untouched_account(),
        // Elsewhere than on OpenShift, these names are free for people to use.
        ("", "ServiceAccount", "builder" | "deployer") => !pull_secrets.is_empty() && is_an_untouched_account(),
        ("rbac.authorization.k8s.io", "RoleBinding", name) => {
            ["system:image-pullers", "system:image-builders", "system:deployers"].contains(&name)
        }
        ("", "Secret", name) => {
            let is_for_the_registry = object.text("/type") == "kubernetes.io/dockercfg" && name.contains("-dockercfg-");
            is_for_the_registry || (is_token(object) && name.starts_with("default-token-"))
        }
        ("", "Endpoints", _) => {
            let subsets = object.items("/subsets").iter();
            let mut addresses =
                subsets.flat_map(|one| one.items("/addresses").iter().chain(one.items("/notReadyAddresses")));
            object.label("endpoints.kubernetes.io/managed-by").is_some()
                || object.annotation("endpoints.kubernetes.io/last-change-trigger-time").is_some()
                || addresses.all(|address| address.text("/targetRef/kind") == "Pod")
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_good_phase_alone_is_not_the_end_of_a_run() {
        let backup = |status: Value| json!({"apiVersion": "example.com/v1", "kind": "Backup", "status": status});
        assert!(has_run(&backup(json!({"phase": "completed", "stoppedAt": "2026-01-01T00:00:00Z"}))));
        assert!(!has_run(&backup(json!({"phase": "Succeeded", "stoppedAt": null}))));
    }
}
