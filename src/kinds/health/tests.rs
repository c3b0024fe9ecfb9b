use serde_json::json;

use super::{custom::conventional, *};

fn workload(spec: Value, mut status: Value) -> Value {
    status["observedGeneration"] = json!(2);
    json!({"metadata": {"generation": 2}, "spec": spec, "status": status})
}

#[test]
fn a_one_replica_deployment_whose_new_pod_never_starts_is_unhealthy() {
    let stuck = workload(json!({"replicas": 1}), json!({"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1}));
    assert_eq!(deployment(&stuck), Unhealthy("1 old replicas are still running".into()));
}

#[test]
fn pods_that_are_refused_show_the_servers_reason_in_one_short_line() {
    let refused = |message: &str| {
        let failure = json!({"type": "ReplicaFailure", "status": "True", "message": message});
        workload(json!({}), json!({"conditions": [failure]}))
    };
    let expected = "0 of 1 replicas are updated: exceeded quota: pods";
    assert_eq!(deployment(&refused("exceeded quota:\n  pods")), Unhealthy(expected.into()));
    let expected = format!("0 of 1 replicas are available: {}...", "é".repeat(MAX_REFUSAL_CHARS));
    assert_eq!(replica_set(&refused(&"é".repeat(1000))), Unhealthy(expected));
}

#[test]
fn a_status_for_an_older_generation_does_not_count() {
    let mut object = workload(json!({}), json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}));
    assert_eq!(deployment(&object), Healthy);
    object["metadata"]["generation"] = json!(3);
    for judge in [deployment, stateful_set, replica_set, daemon_set, conventional] {
        assert_eq!(judge(&object), Unhealthy("its controller has not seen this version yet".into()));
    }
}

#[test]
fn a_stateful_set_is_rolled_out_up_to_its_partition() {
    let status = json!({"readyReplicas": 3, "updatedReplicas": 1, "currentRevision": "a", "updateRevision": "b"});
    let with = |strategy| stateful_set(&workload(json!({"replicas": 3, "updateStrategy": strategy}), status.clone()));
    assert_eq!(with(json!({"rollingUpdate": {"partition": 2}})), Healthy);
    assert_eq!(with(json!({"type": "OnDelete"})), Healthy);
    assert_ne!(with(json!({"rollingUpdate": {"partition": 0}})), Healthy);
    assert_ne!(with(json!({"type": "RollingUpdate"})), Healthy);
}

#[test]
fn a_daemon_set_needs_an_available_pod_on_every_node() {
    let with = |available: i64| {
        let status = json!({"desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": available});
        daemon_set(&workload(json!({}), status))
    };
    assert_eq!((with(2), with(1)), (Healthy, Unhealthy("1 of 2 pods are available".into())));
}

#[test]
fn only_a_load_balancer_needs_an_address() {
    let mut object = json!({"spec": {"type": "ClusterIP"}});
    assert_eq!(service(&object), Healthy);
    object.set("/spec/type", "LoadBalancer");
    assert_ne!(service(&object), Healthy);
    object.set("/status/loadBalancer/ingress", json!([{"hostname": "lb.example"}]));
    assert_eq!(service(&object), Healthy);
}

#[test]
fn a_claim_that_a_pod_has_asked_for_must_be_bound() {
    let mut object = json!({"spec": {"storageClassName": "local"}, "status": {"phase": "Pending"}});
    assert_eq!(volume_claim(&object), Health::Unbound { class: "local".into() });
    object.set_annotation("volume.kubernetes.io/selected-node", "node");
    assert_eq!(volume_claim(&object), Unhealthy("it is not bound".into()));
}

#[test]
fn jobs_and_custom_resources_are_judged_by_their_conditions() {
    let with = |kind: &str, status: &str| json!({"status": {"conditions": [{"type": kind, "status": status}]}});
    assert_eq!(job(&with("Complete", "True")), Healthy);
    assert_eq!(job(&with("Failed", "True")), Unhealthy("Failed is True".into()));
    assert_eq!(conventional(&json!({})), Healthy);
    assert_eq!(conventional(&with("Ready", "True")), Healthy);
    assert_eq!(conventional(&with("Ready", "Unknown")), Unhealthy("Ready is Unknown".into()));
    assert_eq!(conventional(&with("Stalled", "True")), Unhealthy("Stalled is True".into()));
}
