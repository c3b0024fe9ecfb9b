//! Whether an object is up, judged from the member's own copy.

pub mod custom;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::object::Json;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    /// Not up, and why.
    Unhealthy(String),
    /// Not up, and its plan's rule says that it never will be.
    Failed(String),
    /// A volume claim that no pod has asked for yet. It is healthy if this storage class binds on first use.
    Unbound {
        class: String,
    },
}

use Health::{Healthy, Unhealthy};

const NOT_SEEN: &str = "its controller has not seen this version yet";
/// Pod Security lists every rule that each container breaks, which can fill a screen.
const MAX_REFUSAL_CHARS: usize = 400;

impl Health {
    /// Whether its controller has answered for an earlier version of the object, and not yet for this one.
    pub fn is_outdated(&self) -> bool {
        matches!(self, Unhealthy(why) if why == NOT_SEEN)
    }
}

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
    let wanted = replicas(object);
    let updated = count(object, "updatedReplicas");
    let total = count(object, "replicas");
    let available = count(object, "availableReplicas");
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
    let wanted = replicas(object);
    let ready = count(object, "readyReplicas");
    let updated = count(object, "updatedReplicas");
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
    let wanted = replicas(object);
    let available = count(object, "availableReplicas");
    let health = rollout(object, &[(available >= wanted, format!("{available} of {wanted} replicas are available"))]);
    with_replica_failure(object, health)
}

pub fn daemon_set(object: &Value) -> Health {
    let wanted = count(object, "desiredNumberScheduled");
    let updated = count(object, "updatedNumberScheduled");
    let available = count(object, "numberAvailable");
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

pub fn volume_claim(object: &Value) -> Health {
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
    let kind = condition.text("/type");
    let status = condition.text("/status");
    // The reason is a short token. The message is free text, which a controller may fill from a Secret.
    match condition.text("/reason") {
        "" => format!("{kind} is {status}"),
        reason => format!("{kind} is {status} ({reason})"),
    }
}
