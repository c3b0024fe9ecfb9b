//! Removes fields that only repeat the API server's defaults. The server fills each in again with the same value,
//! so applying the result changes no pod template.

use serde_json::{Value, json};

use super::table::Kind;
use crate::object::{GroupKind, Json, json::items_mut};

fn drop_if(object: &mut Value, defaults: &[(&str, Value)]) {
    for (field, default) in defaults {
        if object.pointer(field) == Some(default) {
            object.unset(field);
        }
    }
}

pub fn remove_defaults(object: &mut Value) {
    let kind = GroupKind::of(object);
    if let Some(pod) = Kind::of(&kind).pod {
        if let Some(template) = pod.strip_suffix("/spec").filter(|template| !template.is_empty()) {
            object.unset(&format!("{template}/metadata/creationTimestamp"));
            object.unset_if_empty(&format!("{template}/metadata"));
        }
        object.pointer_mut(pod).into_iter().for_each(in_pod);
    }
    let history = ("/spec/revisionHistoryLimit", json!(10));
    let rolling = |update: Value| json!({"type": "RollingUpdate", "rollingUpdate": update});
    match (&*kind.group, &*kind.kind) {
        ("apps", "Deployment") => {
            let strategy = rolling(json!({"maxSurge": "25%", "maxUnavailable": "25%"}));
            drop_if(object, &[history, ("/spec/progressDeadlineSeconds", json!(600)), ("/spec/strategy", strategy)]);
        }
        ("apps", "DaemonSet") => {
            drop_if(object, &[history, ("/spec/updateStrategy", rolling(json!({"maxSurge": 0, "maxUnavailable": 1})))]);
        }
        ("apps", "StatefulSet") => {
            let retention = (
                "/spec/persistentVolumeClaimRetentionPolicy",
                json!({"whenDeleted": "Retain", "whenScaled": "Retain"}),
            );
            let strategy = ("/spec/updateStrategy", rolling(json!({"partition": 0})));
            drop_if(object, &[history, retention, strategy, ("/spec/podManagementPolicy", json!("OrderedReady"))]);
            for claim in items_mut(object, "/spec/volumeClaimTemplates") {
                claim.unset("/metadata/creationTimestamp");
                drop_if(claim, &[("/status", json!({"phase": "Pending"})), ("/spec/volumeMode", json!("Filesystem"))]);
            }
        }
        ("batch", "CronJob") => {
            object.unset("/spec/jobTemplate/metadata/creationTimestamp");
            object.unset_if_empty("/spec/jobTemplate/metadata");
            let limits = [("/spec/successfulJobsHistoryLimit", json!(3)), ("/spec/failedJobsHistoryLimit", json!(1))];
            drop_if(object, &limits);
            drop_if(object, &[("/spec/concurrencyPolicy", json!("Allow")), ("/spec/suspend", json!(false))]);
        }
        ("batch", "Job") => drop_if(object, &[("/spec/suspend", json!(false)), ("/spec/manualSelector", json!(false))]),
        ("", "PersistentVolumeClaim") => drop_if(object, &[("/spec/volumeMode", json!("Filesystem"))]),
        ("", "Service") => {
            let policies =
                [("/spec/internalTrafficPolicy", json!("Cluster")), ("/spec/externalTrafficPolicy", json!("Cluster"))];
            drop_if(object, &policies);
            drop_if(object, &[("/spec/type", json!("ClusterIP")), ("/spec/sessionAffinity", json!("None"))]);
            if object.has("/spec/selector") {
                drop_if(object, &[("/spec/ipFamilyPolicy", json!("SingleStack"))]);
            }
            for port in items_mut(object, "/spec/ports") {
                let same = ("/targetPort", port.at("/port").clone());
                drop_if(port, &[("/protocol", json!("TCP")), same]);
            }
        }
        _ => {}
    }
}

fn in_pod(pod: &mut Value) {
    let alias = ("/serviceAccount", pod.at("/serviceAccountName").clone());
    drop_if(pod, &[alias, ("/dnsPolicy", json!("ClusterFirst")), ("/restartPolicy", json!("Always"))]);
    drop_if(pod, &[("/schedulerName", json!("default-scheduler")), ("/securityContext", json!({}))]);
    drop_if(pod, &[("/terminationGracePeriodSeconds", json!(30))]);
    for volume in items_mut(pod, "/volumes") {
        drop_if(
            volume,
            &["/configMap/defaultMode", "/secret/defaultMode", "/projected/defaultMode"]
                .map(|mode| (mode, json!(0o644))),
        );
    }
    for list in ["/containers", "/initContainers"] {
        items_mut(pod, list).for_each(in_container);
    }
}

fn in_container(container: &mut Value) {
    let name = container.text("/image").rsplit('/').next().unwrap_or_default();
    let latest = name.split('@').next().is_some_and(|name| name.ends_with(":latest")) || !name.contains(':');
    let pull = ("/imagePullPolicy", json!(if latest { "Always" } else { "IfNotPresent" }));
    drop_if(container, &[pull, ("/resources", json!({}))]);
    drop_if(
        container,
        &[("/terminationMessagePath", json!("/dev/termination-log")), ("/terminationMessagePolicy", json!("File"))],
    );
    items_mut(container, "/ports").for_each(|port| drop_if(port, &[("/protocol", json!("TCP"))]));
    for probe in ["/livenessProbe", "/readinessProbe", "/startupProbe"] {
        if let Some(probe) = container.pointer_mut(probe) {
            drop_if(
                probe,
                &[("/timeoutSeconds", json!(1)), ("/periodSeconds", json!(10)), ("/httpGet/scheme", json!("HTTP"))],
            );
            drop_if(probe, &[("/successThreshold", json!(1)), ("/failureThreshold", json!(3))]);
        }
    }
}
