//! The facts that only one kind of object has.

use serde_json::Value;

use super::{pod::Pod, workload::Pods};
use crate::{
    kinds,
    object::{GroupKind, Json, ObjectId, Uid},
    words::one_line,
};

#[derive(Clone, Debug)]
pub enum Detail {
    Pod(Pod),
    Autoscaler(Autoscaler),
    /// KEDA's, with the workload that it scales.
    ScaledObject(ObjectId),
    /// A StatefulSet that updates its pods by itself, and whose controller has seen its spec.
    RollingStatefulSet(Revisions),
    /// A RoleBinding or a ClusterRoleBinding, with the ServiceAccounts that it names.
    Binding(Vec<ObjectId>),
    /// An Ingress, a route or a LoadBalancer.
    Entrance,
    /// A StorageClass whose claims are bound on first use.
    LateBindingClass,
    RefusalEvent(Refusal),
}

#[derive(Clone, Debug)]
pub struct Autoscaler {
    pub workload: ObjectId,
    pub max_replicas: i64,
}

#[derive(Clone, Debug)]
pub struct Revisions {
    /// The last one that all of its pods had.
    pub current: String,
    /// The one that its spec describes.
    pub update: String,
    /// Pods with a lower ordinal are not updated.
    pub partition: i64,
}

/// What a controller says in an Event when it cannot create a pod.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub workload: Uid,
    pub reason: String,
}

impl Detail {
    pub fn of(object: &Value, kind: &GroupKind, pods: &Pods, installation: &str) -> Option<Self> {
        match (&*kind.group, &*kind.kind) {
            ("", "Pod") => Some(Self::Pod(Pod::new(object, installation))),
            ("", "Event") => refusal(object).map(Self::RefusalEvent),
            ("apps", "StatefulSet") if pods.is_observed() => revisions(object).map(Self::RollingStatefulSet),
            ("autoscaling", "HorizontalPodAutoscaler") => autoscaler(object).map(Self::Autoscaler),
            ("keda.sh", "ScaledObject") => kinds::tools::scaled_by(object).map(Self::ScaledObject),
            ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => {
                Some(Self::Binding(accounts(object)))
            }
            _ if kinds::takes_traffic(object) => Some(Self::Entrance),
            _ if object.text("/volumeBindingMode") == "WaitForFirstConsumer" => Some(Self::LateBindingClass),
            _ => None,
        }
    }
}

fn autoscaler(object: &Value) -> Option<Autoscaler> {
    Some(Autoscaler { workload: kinds::scale_target(object)?, max_replicas: object.int("/spec/maxReplicas")? })
}

fn revisions(set: &Value) -> Option<Revisions> {
    if !set.has("/status/updateRevision") || set.text("/spec/updateStrategy/type") == "OnDelete" {
        return None;
    }
    Some(Revisions {
        current: set.text("/status/currentRevision").into(),
        update: set.text("/status/updateRevision").into(),
        partition: set.int("/spec/updateStrategy/rollingUpdate/partition").unwrap_or(0),
    })
}

fn accounts(binding: &Value) -> Vec<ObjectId> {
    let id = |subject: &Value| {
        let namespace = subject.at("/namespace").as_str().unwrap_or(binding.text("/metadata/namespace"));
        ObjectId::new(GroupKind::new("", "ServiceAccount"), namespace, subject.text("/name"))
    };
    binding.items("/subjects").iter().filter(|subject| subject.text("/kind") == "ServiceAccount").map(id).collect()
}

pub fn is_a_refusal(event: &Value) -> bool {
    event.text("/reason") == "FailedCreate"
}

fn refusal(event: &Value) -> Option<Refusal> {
    if !is_a_refusal(event) {
        return None;
    }
    Some(Refusal { workload: event.text("/involvedObject/uid").into(), reason: one_line(event.text("/message")) })
}
