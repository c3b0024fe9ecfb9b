//! What Karmada's webhook takes out of a custom resource in a Work.
//!
//! The webhook chooses by the kind's name and ignores its group. So Volcano's Job is pruned as if it were a batch
//! Job, and a Work that holds the whole manifest never reads back as it was written.

use serde_json::Value;

use super::{fields::is_token, table::Kind};
use crate::object::{
    GroupKind, Json,
    json::{ANNOTATIONS, child},
};

/// Edits a pruned manifest as the webhook would. One of a built-in kind is left alone, since `prune` has already
/// removed all of this.
pub fn as_karmada_stores(object: &mut Value) {
    let kind = GroupKind::of(object);
    if !Kind::of(&kind).is_custom() {
        return;
    }
    match &*kind.kind {
        "Deployment" => {
            let notes = ["deployment.kubernetes.io/revision", "deployment.kubernetes.io/revision-history"];
            object.unset_keys(ANNOTATIONS, &notes);
        }
        "Job" => prune_job(object),
        "Secret" if is_token(object) => {
            object.unset_keys(ANNOTATIONS, &["kubernetes.io/service-account.uid"]);
            // The webhook writes a null here, even if there was no data.
            object.set("/data", Value::Null);
        }
        "ServiceAccount" => {
            let prefix = format!("{}-token-", object.text("/metadata/name"));
            if let Some(secrets) = object.at_mut("/secrets").and_then(Value::as_array_mut) {
                secrets.retain(|secret| !secret.text("/name").starts_with(&prefix));
            }
        }
        "Service" if object.at("/spec/clusterIP").as_str().is_some_and(|address| address != "None") => {
            object.unset("/spec/clusterIP");
            object.unset("/spec/clusterIPs");
        }
        "PersistentVolumeClaim" if object.annotation(SELECTED_NODE).is_some_and(|node| !node.is_empty()) => {
            object.unset_keys(ANNOTATIONS, &[SELECTED_NODE]);
        }
        _ => {}
    }
}

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// A map of labels that this empties stays in place, as it does in the webhook.
fn prune_job(job: &mut Value) {
    job.unset("/spec/ttlSecondsAfterFinished");
    if job.flag("/spec/manualSelector") {
        return;
    }
    for label in ["controller-uid", "batch.kubernetes.io/controller-uid"] {
        job.unset(&child("/spec/selector/matchLabels", label));
        job.unset(&child("/spec/template/metadata/labels", label));
    }
    for label in ["job-name", "batch.kubernetes.io/job-name"] {
        job.unset(&child("/spec/template/metadata/labels", label));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stored_spec(api_version: &str, kind: &str, spec: &Value) -> Value {
        let mut object = json!({"apiVersion": api_version, "kind": kind, "spec": spec});
        as_karmada_stores(&mut object);
        object["spec"].take()
    }

    #[test]
    fn a_custom_kind_is_pruned_like_the_built_in_one_of_its_name() {
        let job = json!({"ttlSecondsAfterFinished": 60, "template": {"metadata": {"labels": {"job-name": "a"}}}});
        assert_eq!(stored_spec("example.com/v1", "Job", &job), json!({"template": {"metadata": {"labels": {}}}}));
        assert_eq!(stored_spec("example.com/v1", "Task", &job), job);
        assert_eq!(stored_spec("batch/v1", "Job", &job), job);

        assert_eq!(stored_spec("example.com/v1", "Service", &json!({"clusterIP": "10.0.0.1"})), json!({}));
        for kept in [json!({"clusterIP": "None"}), json!({"clusterIPs": ["10.0.0.1"]})] {
            assert_eq!(stored_spec("example.com/v1", "Service", &kept), kept);
        }
    }
}
