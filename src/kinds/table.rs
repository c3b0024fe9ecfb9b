//! The table of all that differs by kind: its tier, how it is stopped, when it is healthy, and which fields are the
//! cluster's.

use serde_json::Value;

use super::{
    fields,
    health::{self, Health, custom},
    stop::Stop,
};
use crate::object::{GroupKind, ObjectId};

/// The order in which objects are applied. Each tier waits until the one before it is applied, not healthy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Namespaces and CRDs.
    Foundation,
    /// What pods need.
    Support,
    Workload,
    /// What points at workloads or is served by them, and custom resources.
    Dependent,
}

type Edit = fn(&mut Value);

/// How Homeward treats one kind.
#[derive(Clone, Copy)]
pub struct Kind {
    /// None for a kind that is not built in: its CRD or its cluster has to say.
    pub namespaced: Option<bool>,
    pub tier: Tier,
    /// It holds data, so it is retained where another kind would be deleted.
    pub holds_data: bool,
    pub stop: Option<Stop>,
    /// A field that admission may fill in when the object is created, and never again.
    pub admitted: Option<&'static str>,
    /// Where its pod spec is.
    pub pod: Option<&'static str>,
    health: fn(&Value) -> Health,
    /// Removes what a cluster generates and no manifest may carry.
    pub(super) generated: Edit,
    /// Removes what a cluster allocates when a manifest does not say.
    pub(super) allocated: Edit,
    /// Copies what the member owns from its object (second) into a replacement (first).
    pub(super) owned: fn(&mut Value, &Value),
}

const CUSTOM: Kind = Kind {
    namespaced: None,
    tier: Tier::Dependent,
    holds_data: false,
    stop: None,
    admitted: None,
    pod: None,
    health: custom::conventional,
    generated: |_| {},
    allocated: |_| {},
    owned: |_, _| {},
};
const NAMESPACED: Kind = Kind { namespaced: Some(true), tier: Tier::Support, health: health::present, ..CUSTOM };
const GLOBAL: Kind = Kind { namespaced: Some(false), ..NAMESPACED };
const WORKLOAD: Kind = Kind { tier: Tier::Workload, pod: Some("/spec/template/spec"), ..NAMESPACED };
const REPLICATED: Kind = Kind { stop: Some(Stop::Replicas), ..WORKLOAD };
const FOUNDATION: Kind = Kind { tier: Tier::Foundation, holds_data: true, ..GLOBAL };
const WEBHOOK: Kind = Kind { tier: Tier::Dependent, owned: fields::keep_ca_bundles, ..GLOBAL };

impl Kind {
    pub fn of(kind: &GroupKind) -> Self {
        match (&*kind.group, &*kind.kind) {
            ("", "Namespace") => Self { generated: fields::drop_namespace_defaults, ..FOUNDATION },
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                Self { health: health::crd, owned: fields::keep_ca_bundles, ..FOUNDATION }
            }

            ("", "PersistentVolumeClaim") => Self {
                holds_data: true,
                health: health::volume_claim,
                generated: fields::drop_binding_notes,
                allocated: fields::drop_volume_name,
                owned: fields::keep_binding,
                ..NAMESPACED
            },
            ("", "PersistentVolume") => Self { holds_data: true, owned: fields::keep_claim_ref, ..GLOBAL },
            ("", "Secret") => Self { generated: fields::drop_token, owned: fields::keep_token, ..NAMESPACED },
            ("", "ServiceAccount") => {
                Self { generated: fields::drop_token_references, owned: fields::keep_account_secrets, ..NAMESPACED }
            }
            ("", "Service") => Self {
                health: health::service,
                admitted: Some("/spec/loadBalancerClass"),
                generated: fields::drop_cluster_ips,
                allocated: fields::drop_node_ports,
                owned: fields::keep_addresses,
                ..NAMESPACED
            },
            ("rbac.authorization.k8s.io", "ClusterRole") => Self { owned: fields::keep_aggregated_rules, ..GLOBAL },

            ("apps", "Deployment") => {
                Self { health: health::deployment, generated: fields::drop_revision, ..REPLICATED }
            }
            ("apps", "StatefulSet") => Self { health: health::stateful_set, ..REPLICATED },
            ("apps", "ReplicaSet") => Self { health: health::replica_set, ..REPLICATED },
            ("apps", "DaemonSet") => Self {
                health: health::daemon_set,
                generated: fields::drop_revision,
                stop: Some(Stop::NodeSelector),
                ..WORKLOAD
            },
            ("batch", "Job") => Self {
                health: health::job,
                stop: Some(Stop::Suspend),
                generated: fields::drop_job_selector,
                owned: fields::keep_job_selector,
                ..WORKLOAD
            },
            ("batch", "CronJob") => {
                Self { stop: Some(Stop::Schedule), pod: Some("/spec/jobTemplate/spec/template/spec"), ..WORKLOAD }
            }
            ("", "ReplicationController") => Self { health: health::replica_set, ..REPLICATED },
            ("", "Pod") => Self {
                health: health::pod,
                pod: Some("/spec"),
                generated: fields::drop_eviction_mark,
                allocated: fields::drop_placement,
                owned: fields::keep_placement,
                ..WORKLOAD
            },

            ("networking.k8s.io", "Ingress") => Self {
                tier: Tier::Dependent,
                health: health::address,
                admitted: Some("/spec/ingressClassName"),
                ..NAMESPACED
            },
            ("autoscaling", "HorizontalPodAutoscaler") => {
                Self { tier: Tier::Dependent, generated: fields::drop_autoscaler_status, ..NAMESPACED }
            }
            ("admissionregistration.k8s.io", _) => WEBHOOK,
            ("apiregistration.k8s.io", "APIService") => Self { health: custom::conventional, ..WEBHOOK },

            ("", "ConfigMap" | "Endpoints" | "LimitRange" | "PodTemplate" | "ResourceQuota")
            | ("apps", "ControllerRevision")
            | ("coordination.k8s.io", "Lease")
            | ("discovery.k8s.io", "EndpointSlice")
            | ("networking.k8s.io", "NetworkPolicy")
            | ("policy", "PodDisruptionBudget")
            | ("rbac.authorization.k8s.io", "Role" | "RoleBinding")
            | ("resource.k8s.io", "ResourceClaim" | "ResourceClaimTemplate")
            | ("storage.k8s.io", "CSIStorageCapacity") => NAMESPACED,
            ("", "Node")
            | ("certificates.k8s.io", "CertificateSigningRequest" | "ClusterTrustBundle")
            | ("networking.k8s.io", "IngressClass" | "IPAddress" | "ServiceCIDR")
            | ("rbac.authorization.k8s.io", "ClusterRoleBinding")
            | ("resource.k8s.io", "DeviceClass" | "ResourceSlice")
            | ("flowcontrol.apiserver.k8s.io" | "node.k8s.io" | "storage.k8s.io", _)
            | ("scheduling.k8s.io", "PriorityClass") => GLOBAL,

            ("route.openshift.io", "Route") => Self { health: custom::openshift_route, ..CUSTOM },

            _ => CUSTOM,
        }
    }

    pub fn is_custom(&self) -> bool {
        self.namespaced.is_none()
    }

    /// The namespace in which deleting this object could delete volume claims. Empty means all of them.
    pub fn owned_volumes_scope<'a>(&self, id: &'a ObjectId) -> Option<&'a str> {
        match id {
            _ if id.is_namespace() => Some(&id.name),
            // Few things own a volume claim from outside its namespace, and watching for that is costly.
            _ if self.namespaced == Some(false) || self.holds_data => None,
            _ => Some(&id.namespace),
        }
    }

    /// Whether it runs pods that are not meant to end, as those of a Job are.
    pub fn keeps_pods_running(&self) -> bool {
        self.pod.is_some() && !matches!(self.stop, Some(Stop::Suspend | Stop::Schedule))
    }

    pub fn health(&self, object: &Value) -> Health {
        (self.health)(object)
    }
}
