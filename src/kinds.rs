//! Everything that differs by kind, in one table.

mod backends;
mod by_products;
mod defaults;
mod dropped;
mod evidence;
mod fields;
mod health;
mod immutable;
mod karmada;
mod quantity;
mod references;
pub mod schema;
mod status;
mod stop;

use serde_json::Value;

pub use self::{
    backends::{CALLERS, backends, selects},
    by_products::{has_run, is_report},
    defaults::remove_defaults,
    dropped::{dropped_fields, unknown_fields},
    evidence::Evidence,
    fields::{clean, inherit_class, is_token, merge, portable, prune, unallocated, unplaced, without_server_fields},
    health::Health,
    immutable::immutable_change,
    karmada::as_karmada_stores,
    quantity::{is_quantity, respell_quantities},
    references::{
        Reference, can_be_named_by_a_pod, deletes_volumes, mounts_volume, references, scale_target, takes_traffic,
    },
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
    pub guarded: bool,
    pub stop: Option<Stop>,
    /// Where its pod spec is.
    pub pod: Option<&'static str>,
    health: fn(&Value) -> Health,
    /// Removes what a cluster generates and no manifest may carry.
    generated: Edit,
    /// Removes what a cluster allocates when a manifest does not say.
    allocated: Edit,
    /// Copies what the member owns from its object (second) into a replacement (first).
    owned: fn(&mut Value, &Value),
}

const CUSTOM: Kind = Kind {
    namespaced: None,
    tier: Tier::Dependent,
    guarded: false,
    stop: None,
    pod: None,
    health: health::conventional,
    generated: |_| {},
    allocated: |_| {},
    owned: |_, _| {},
};
const NAMESPACED: Kind = Kind { namespaced: Some(true), tier: Tier::Support, health: health::present, ..CUSTOM };
const GLOBAL: Kind = Kind { namespaced: Some(false), ..NAMESPACED };
const WORKLOAD: Kind = Kind { tier: Tier::Workload, pod: Some("/spec/template/spec"), ..NAMESPACED };
const REPLICATED: Kind = Kind { stop: Some(Stop::Replicas), ..WORKLOAD };
const FOUNDATION: Kind = Kind { tier: Tier::Foundation, guarded: true, ..GLOBAL };
const WEBHOOK: Kind = Kind { tier: Tier::Dependent, owned: fields::keep_ca_bundles, ..GLOBAL };

impl Kind {
    pub fn of(kind: &GroupKind) -> Self {
        use {fields as f, health as h};
        match (&*kind.group, &*kind.kind) {
            ("", "Namespace") => Self { generated: f::drop_namespace_defaults, ..FOUNDATION },
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                Self { health: h::crd, owned: f::keep_ca_bundles, ..FOUNDATION }
            }

            ("", "PersistentVolumeClaim") => Self {
                guarded: true,
                health: h::claim,
                generated: f::drop_binding_notes,
                allocated: f::drop_volume_name,
                owned: f::keep_binding,
                ..NAMESPACED
            },
            ("", "PersistentVolume") => Self { guarded: true, owned: f::keep_claim_ref, ..GLOBAL },
            ("", "Secret") => Self { generated: f::drop_token, owned: f::keep_token, ..NAMESPACED },
            ("", "ServiceAccount") => {
                Self { generated: f::drop_token_references, owned: f::keep_account_secrets, ..NAMESPACED }
            }
            ("", "Service") => Self {
                health: h::service,
                generated: f::drop_cluster_ips,
                allocated: f::drop_node_ports,
                owned: f::keep_addresses,
                ..NAMESPACED
            },
            ("rbac.authorization.k8s.io", "ClusterRole") => Self { owned: f::keep_aggregated_rules, ..GLOBAL },

            ("apps", "Deployment") => Self { health: h::deployment, generated: f::drop_revision, ..REPLICATED },
            ("apps", "StatefulSet") => Self { health: h::stateful_set, ..REPLICATED },
            ("apps", "ReplicaSet") => Self { health: h::replica_set, ..REPLICATED },
            ("apps", "DaemonSet") => {
                Self { health: h::daemon_set, generated: f::drop_revision, stop: Some(Stop::NodeSelector), ..WORKLOAD }
            }
            ("batch", "Job") => Self {
                health: h::job,
                stop: Some(Stop::Suspend),
                generated: f::drop_job_selector,
                owned: f::keep_job_selector,
                ..WORKLOAD
            },
            ("batch", "CronJob") => {
                Self { stop: Some(Stop::Schedule), pod: Some("/spec/jobTemplate/spec/template/spec"), ..WORKLOAD }
            }
            ("", "ReplicationController") => Self { health: h::replica_set, ..REPLICATED },
            ("", "Pod") => Self {
                health: h::pod,
                pod: Some("/spec"),
                generated: f::drop_eviction_mark,
                allocated: f::drop_placement,
                owned: f::keep_placement,
                ..WORKLOAD
            },

            ("networking.k8s.io", "Ingress") => Self { tier: Tier::Dependent, health: h::address, ..NAMESPACED },
            ("autoscaling", "HorizontalPodAutoscaler") => {
                Self { tier: Tier::Dependent, generated: f::drop_autoscaler_status, ..NAMESPACED }
            }
            ("admissionregistration.k8s.io", _) => WEBHOOK,
            ("apiregistration.k8s.io", "APIService") => Self { health: h::conventional, ..WEBHOOK },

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

            // Custom kinds whose controller always answers, so that silence means that there is none.
            ("gateway.networking.k8s.io", "Gateway") => Self { health: h::gateway, ..CUSTOM },
            ("gateway.networking.k8s.io", "GatewayClass") => Self { health: h::gateway_class, ..CUSTOM },
            ("gateway.networking.k8s.io", "HTTPRoute" | "GRPCRoute" | "TCPRoute" | "TLSRoute" | "UDPRoute") => {
                Self { health: h::gateway_route, ..CUSTOM }
            }
            ("route.openshift.io", "Route") => Self { health: h::openshift_route, ..CUSTOM },
            ("argoproj.io", "Rollout") => Self { health: h::argo_rollout, ..CUSTOM },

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
            // Few things own a claim from outside its namespace, and watching for that is costly.
            _ if self.namespaced == Some(false) || self.guarded => None,
            _ => Some(&id.namespace),
        }
    }

    pub fn health(&self, object: &Value) -> Health {
        (self.health)(object)
    }
}

/// Kinds that the planner looks at beside the objects of a plan, with an API version that every cluster serves.
pub mod neighbour {
    use crate::object::GroupKind;

    #[derive(Clone, Copy)]
    pub struct Neighbour {
        pub api_version: &'static str,
        kind: &'static str,
    }

    impl Neighbour {
        pub fn kind(self) -> GroupKind {
            GroupKind::from_api_version(self.api_version, self.kind)
        }
    }

    pub const AUTOSCALER: Neighbour = Neighbour { api_version: "autoscaling/v2", kind: "HorizontalPodAutoscaler" };
    pub const EVENT: Neighbour = Neighbour { api_version: "v1", kind: "Event" };
    pub const POD: Neighbour = Neighbour { api_version: "v1", kind: "Pod" };
    pub const VOLUME_CLAIM: Neighbour = Neighbour { api_version: "v1", kind: "PersistentVolumeClaim" };
    pub const STATEFUL_SET: Neighbour = Neighbour { api_version: "apps/v1", kind: "StatefulSet" };
    pub const STORAGE_CLASS: Neighbour = Neighbour { api_version: "storage.k8s.io/v1", kind: "StorageClass" };
    pub const ROLE_BINDING: Neighbour = Neighbour { api_version: "rbac.authorization.k8s.io/v1", kind: "RoleBinding" };
    pub const CLUSTER_ROLE_BINDING: Neighbour = Neighbour { kind: "ClusterRoleBinding", ..ROLE_BINDING };
}
