//! The schemas of the built-in kinds, as the Kubernetes version that Homeward is built for has them.

use k8s_openapi::{
    Resource, api::*, apiextensions_apiserver::pkg::apis::apiextensions, kube_aggregator::pkg::apis::apiregistration,
};
use schemars::{JsonSchema, Schema, SchemaGenerator};

pub const KUBERNETES: &str = "1.34";

pub struct BuiltIn {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
}

const fn of<T: Resource + JsonSchema>() -> BuiltIn {
    BuiltIn { api_version: T::API_VERSION, kind: T::KIND, schema: SchemaGenerator::subschema_for::<T> }
}

/// The kinds that people write.
pub const BUILT_IN: &[BuiltIn] = &[
    of::<admissionregistration::v1::MutatingWebhookConfiguration>(),
    of::<admissionregistration::v1::ValidatingAdmissionPolicy>(),
    of::<admissionregistration::v1::ValidatingAdmissionPolicyBinding>(),
    of::<admissionregistration::v1::ValidatingWebhookConfiguration>(),
    of::<apiextensions::v1::CustomResourceDefinition>(),
    of::<apiregistration::v1::APIService>(),
    of::<apps::v1::ControllerRevision>(),
    of::<apps::v1::DaemonSet>(),
    of::<apps::v1::Deployment>(),
    of::<apps::v1::ReplicaSet>(),
    of::<apps::v1::StatefulSet>(),
    of::<autoscaling::v1::HorizontalPodAutoscaler>(),
    of::<autoscaling::v2::HorizontalPodAutoscaler>(),
    of::<batch::v1::CronJob>(),
    of::<batch::v1::Job>(),
    of::<coordination::v1::Lease>(),
    of::<core::v1::ConfigMap>(),
    of::<core::v1::Endpoints>(),
    of::<core::v1::LimitRange>(),
    of::<core::v1::Namespace>(),
    of::<core::v1::Node>(),
    of::<core::v1::PersistentVolume>(),
    of::<core::v1::PersistentVolumeClaim>(),
    of::<core::v1::Pod>(),
    of::<core::v1::PodTemplate>(),
    of::<core::v1::ReplicationController>(),
    of::<core::v1::ResourceQuota>(),
    of::<core::v1::Secret>(),
    of::<core::v1::Service>(),
    of::<core::v1::ServiceAccount>(),
    of::<discovery::v1::EndpointSlice>(),
    of::<flowcontrol::v1::FlowSchema>(),
    of::<flowcontrol::v1::PriorityLevelConfiguration>(),
    of::<networking::v1::Ingress>(),
    of::<networking::v1::IngressClass>(),
    of::<networking::v1::NetworkPolicy>(),
    of::<node::v1::RuntimeClass>(),
    of::<policy::v1::PodDisruptionBudget>(),
    of::<rbac::v1::ClusterRole>(),
    of::<rbac::v1::ClusterRoleBinding>(),
    of::<rbac::v1::Role>(),
    of::<rbac::v1::RoleBinding>(),
    of::<resource::v1::DeviceClass>(),
    of::<resource::v1::ResourceClaim>(),
    of::<resource::v1::ResourceClaimTemplate>(),
    of::<scheduling::v1::PriorityClass>(),
    of::<storage::v1::CSIDriver>(),
    of::<storage::v1::StorageClass>(),
    of::<storage::v1::VolumeAttributesClass>(),
];

/// The field by which a strategic merge patch matches the items of the list at `pointer`. Other lists are replaced.
pub fn merge_key(pointer: &str) -> Option<&'static str> {
    let (parent, list) = pointer.rsplit_once('/')?;
    Some(match list {
        "containers"
        | "initContainers"
        | "ephemeralContainers"
        | "env"
        | "volumes"
        | "schedulingGates"
        | "resourceClaims"
        | "webhooks"
        | "matchConditions"
        | "variables"
        | "secrets" => "name",
        // A ServiceAccount's are replaced, and a pod's are merged.
        "imagePullSecrets" if !parent.is_empty() => "name",
        "volumeMounts" => "mountPath",
        "volumeDevices" => "devicePath",
        "hostAliases" => "ip",
        "topologySpreadConstraints" => "topologyKey",
        "ports" if parent == "/spec" => "port",
        "ports" if parent.contains("ontainers/") => "containerPort",
        _ => return None,
    })
}
