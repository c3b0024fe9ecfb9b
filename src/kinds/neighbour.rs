//! Kinds that the planner looks at beside the objects of a plan, with an API version that every cluster serves.

use crate::object::GroupKind;

#[derive(Clone, Copy)]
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
pub const CLUSTER_ROLE_BINDING: Neighbour = Neighbour { kind: "ClusterRoleBinding", ..ROLE_BINDING };
