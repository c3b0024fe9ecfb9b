//! Whether an object is up, judged from the member's own copy.

mod custom;

use serde_json::Value;

pub use self::custom::{argo_rollout, conventional, gateway, gateway_class, gateway_route, openshift_route};
use crate::object::Json;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    /// Not up, and why.
    Unhealthy(String),
    /// A claim that no pod has asked for yet. It is healthy if this storage class binds on first use.
    Unbound {
        class: String,
    },
}

use Health::{Healthy, Unhealthy};

const NOT_SEEN: &str = "its controller has not seen this version yet";
/// Pod Security lists every rule that each container breaks, which can fill a screen.
const MAX_REFUSAL_CHARS: usize = 400;

pub fn present(_: &Value) -> Health {
    Healthy
}

/// The first check that fails, after the controller has seen this generation at all.
fn rollout(object: &Value, checks: &[(bool, String)]) -> Health {
    if object.int("/status/observedGeneration").unwrap_or(0) < object.int("/metadata/generation").unwrap_or(1) {
        return Unhealthy(NOT_SEEN.into());
    }
    checks.iter().find(|(passes, _)| !passes).map_or(Healthy, |(_, why)| Unhealthy(why.clone()))
}

/// Adds the API server's reason for refusing the pods, such as a quota. There is then no pod that could show it.
fn with_replica_failure(object: &Value, health: Health) -> Health {
    let Unhealthy(why) = &health else { return health };
    let failure = object.condition("ReplicaFailure").filter(|condition| condition.text("/status") == "True");
    let message = failure.map_or("", |condition| condition.text("/message"));
    let words: Vec<&str> =
        message.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() {
        return health;
    }
    let line = words.join(" ");
    match line.char_indices().nth(MAX_REFUSAL_CHARS) {
        Some((end, _)) => Unhealthy(format!("{why}: {}...", &line[..end])),
        None => Unhealthy(format!("{why}: {line}")),
    }
}

fn count(object: &Value, field: &str) -> i64 {
    object.at("/status").get(field).and_then(Value::as_i64).unwrap_or(0)
}

fn replicas(object: &Value) -> i64 {
    object.int("/spec/replicas").unwrap_or(1)
}

/// As `kubectl rollout status`. Counting available replicas alone would pass a one-replica
/// Deployment whose new pod never starts, because the old pod still serves.
pub fn deployment(object: &Value) -> Health {
    let (wanted, updated) = (replicas(object), count(object, "updatedReplicas"));
    let (total, available) = (count(object, "replicas"), count(object, "availableReplicas"));
    let stalled = object.condition("Progressing").is_some_and(|c| c.text("/reason") == "ProgressDeadlineExceeded");
    let health = rollout(
        object,
        &[
            (!stalled, "it exceeded its progress deadline".into()),
            (updated >= wanted, format!("{updated} of {wanted} replicas are updated")),
            (total <= updated, format!("{} old replicas are still running", total.saturating_sub(updated))),
            (available >= updated, format!("{available} of {updated} replicas are available")),
        ],
    );
    with_replica_failure(object, health)
}

pub fn stateful_set(object: &Value) -> Health {
    let (wanted, ready, updated) = (replicas(object), count(object, "readyReplicas"), count(object, "updatedReplicas"));
    let rolled_out = match object.int("/spec/updateStrategy/rollingUpdate/partition") {
        _ if object.text("/spec/updateStrategy/type") == "OnDelete" => true,
        Some(partition) => updated >= wanted.saturating_sub(partition),
        None => object.text("/status/updateRevision") == object.text("/status/currentRevision"),
    };
    rollout(
        object,
        &[
            (ready >= wanted, format!("{ready} of {wanted} replicas are ready")),
            (rolled_out, format!("{updated} of {wanted} replicas are updated")),
        ],
    )
}

pub fn replica_set(object: &Value) -> Health {
    let (wanted, available) = (replicas(object), count(object, "availableReplicas"));
    let health = rollout(object, &[(available >= wanted, format!("{available} of {wanted} replicas are available"))]);
    with_replica_failure(object, health)
}

pub fn daemon_set(object: &Value) -> Health {
    let wanted = count(object, "desiredNumberScheduled");
    let (updated, available) = (count(object, "updatedNumberScheduled"), count(object, "numberAvailable"));
    let on_delete = object.text("/spec/updateStrategy/type") == "OnDelete";
    rollout(
        object,
        &[
            (on_delete || updated >= wanted, format!("{updated} of {wanted} pods are updated")),
            (available >= wanted, format!("{available} of {wanted} pods are available")),
        ],
    )
}

pub fn job(object: &Value) -> Health {
    if object.condition_is("Complete") == Some(true) {
        Healthy
    } else if object.condition_is("Failed") == Some(true) {
        explain(object, "Failed")
    } else {
        Unhealthy("it has not completed".into())
    }
}

pub fn pod(object: &Value) -> Health {
    if object.text("/status/phase") == "Succeeded" || object.condition_is("Ready") == Some(true) {
        Healthy
    } else {
        Unhealthy("it is not ready".into())
    }
}

pub fn service(object: &Value) -> Health {
    if object.text("/spec/type") == "LoadBalancer" { address(object) } else { Healthy }
}

pub fn address(object: &Value) -> Health {
    if object.items("/status/loadBalancer/ingress").is_empty() {
        Unhealthy("it has no address".into())
    } else {
        Healthy
    }
}

pub fn claim(object: &Value) -> Health {
    let consumed = object.annotation("volume.kubernetes.io/selected-node").is_some() || object.has("/spec/volumeName");
    match (object.text("/status/phase"), object.text("/spec/storageClassName")) {
        ("Bound", _) => Healthy,
        ("Pending", class) if !class.is_empty() && !consumed => Health::Unbound { class: class.into() },
        _ => Unhealthy("it is not bound".into()),
    }
}

pub fn crd(object: &Value) -> Health {
    if object.condition_is("Established") == Some(true) { Healthy } else { Unhealthy("it is not established".into()) }
}

fn explain(object: &Value, kind: &str) -> Health {
    Unhealthy(describe(object.condition(kind).unwrap_or(&Value::Null)))
}

fn describe(condition: &Value) -> String {
    let (kind, status) = (condition.text("/type"), condition.text("/status"));
    // The reason is a short token. The message is free text, which a controller may fill from a Secret.
    match condition.text("/reason") {
        "" => format!("{kind} is {status}"),
        reason => format!("{kind} is {status} ({reason})"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn workload(spec: Value, mut status: Value) -> Value {
        status["observedGeneration"] = json!(2);
        json!({"metadata": {"generation": 2}, "spec": spec, "status": status})
    }

    #[test]
    fn a_one_replica_deployment_whose_new_pod_never_starts_is_unhealthy() {
        let stuck =
            workload(json!({"replicas": 1}), json!({"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1}));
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
        let with =
            |strategy| stateful_set(&workload(json!({"replicas": 3, "updateStrategy": strategy}), status.clone()));
        assert_eq!(with(json!({"rollingUpdate": {"partition": 2}})), Healthy);
        assert_eq!(with(json!({"type": "OnDelete"})), Healthy);
        assert_ne!(with(json!({"rollingUpdate": {"partition": 0}})), Healthy);
        assert_ne!(with(json!({"type": "RollingUpdate"})), Healthy);
    }

    #[test]
    fn a_daemon_set_needs_an_available_pod_on_every_node() {
        let with = |available: i64| {
            let status =
                json!({"desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": available});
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
        assert_eq!(claim(&object), Health::Unbound { class: "local".into() });
        object.set_annotation("volume.kubernetes.io/selected-node", "node");
        assert_eq!(claim(&object), Unhealthy("it is not bound".into()));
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
}
