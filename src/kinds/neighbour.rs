//! Kinds that Homeward looks at beside the objects of a plan, with an API version that every cluster serves.

use crate::object::GroupKind;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Neighbour {
    pub api_version: &'static str,
    kind: &'static str,
}

impl Neighbour {
    pub const fn new(api_version: &'static str, kind: &'static str) -> Self {
        Self { api_version, kind }
    }

    pub fn kind(self) -> GroupKind {
        GroupKind::from_api_version(self.api_version, self.kind)
    }
}

pub const AUTOSCALER: Neighbour = Neighbour { api_version: "autoscaling/v2", kind: "HorizontalPodAutoscaler" };
pub const EVENT: Neighbour = Neighbour { api_version: "v1", kind: "Event" };
pub const JOB: Neighbour = Neighbour { api_version: "batch/v1", kind: "Job" };
pub const SECRET: Neighbour = Neighbour { api_version: "v1", kind: "Secret" };
pub const POD: Neighbour = Neighbour { api_version: "v1", kind: "Pod" };
pub const VOLUME_CLAIM: Neighbour = Neighbour { api_version: "v1", kind: "PersistentVolumeClaim" };
pub const STATEFUL_SET: Neighbour = Neighbour { api_version: "apps/v1", kind: "StatefulSet" };
pub const STORAGE_CLASS: Neighbour = Neighbour { api_version: "storage.k8s.io/v1", kind: "StorageClass" };
pub const ROLE_BINDING: Neighbour = Neighbour { api_version: "rbac.authorization.k8s.io/v1", kind: "RoleBinding" };
pub const ROLE: Neighbour = Neighbour { kind: "Role", ..ROLE_BINDING };
pub const CLUSTER_ROLE_BINDING: Neighbour = Neighbour { kind: "ClusterRoleBinding", ..ROLE_BINDING };
pub const CLUSTER_ROLE: Neighbour = Neighbour { kind: "ClusterRole", ..ROLE_BINDING };
pub const CONFIG_MAP: Neighbour = Neighbour::new("v1", "ConfigMap");
pub const CRD: Neighbour = Neighbour::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub const GATEWAY: Neighbour = Neighbour::new("gateway.networking.k8s.io/v1", "Gateway");
pub const GATEWAY_CLASS: Neighbour = Neighbour { kind: "GatewayClass", ..GATEWAY };
pub const INGRESS_CLASS: Neighbour = Neighbour::new("networking.k8s.io/v1", "IngressClass");
pub const NAMESPACE: Neighbour = Neighbour::new("v1", "Namespace");
pub const NODE: Neighbour = Neighbour::new("v1", "Node");
pub const PERSISTENT_VOLUME: Neighbour = Neighbour::new("v1", "PersistentVolume");
pub const PRIORITY_CLASS: Neighbour = Neighbour::new("scheduling.k8s.io/v1", "PriorityClass");
pub const QUOTA: Neighbour = Neighbour::new("v1", "ResourceQuota");
pub const RUNTIME_CLASS: Neighbour = Neighbour::new("node.k8s.io/v1", "RuntimeClass");
pub const SERVICE: Neighbour = Neighbour::new("v1", "Service");
/// The kinds that people run their pods with, and that last.
pub const WORKLOADS: [Neighbour; 4] = [
    Neighbour::new("apps/v1", "Deployment"),
    STATEFUL_SET,
    Neighbour::new("apps/v1", "DaemonSet"),
    Neighbour::new("batch/v1", "CronJob"),
];
