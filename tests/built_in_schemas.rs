//! Checks `schemas/built-in.json` against k8s-openapi, or rewrites it:
//!
//! ```sh
//! UPDATE_GOLDEN=1 cargo test --features check-schemas --test built_in_schemas
//! ```
//!
//! It needs a feature because k8s-openapi's schemas are slow to compile. The file spares every other build that.

use std::{env, fs};

use k8s_openapi::{
    Resource, api::*, apiextensions_apiserver::pkg::apis::apiextensions, kube_aggregator::pkg::apis::apiregistration,
};
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/schemas/built-in.json");

fn kind<T: Resource + JsonSchema>(generator: &mut SchemaGenerator) -> Value {
    json!({"apiVersion": T::API_VERSION, "kind": T::KIND, "schema": generator.subschema_for::<T>()})
}

/// The kinds that people write. Of two versions of a kind, the later one is suggested to them.
const KINDS: &[fn(&mut SchemaGenerator) -> Value] = &[
    kind::<admissionregistration::v1::MutatingWebhookConfiguration>,
    kind::<admissionregistration::v1::ValidatingAdmissionPolicy>,
    kind::<admissionregistration::v1::ValidatingAdmissionPolicyBinding>,
    kind::<admissionregistration::v1::ValidatingWebhookConfiguration>,
    kind::<apiextensions::v1::CustomResourceDefinition>,
    kind::<apiregistration::v1::APIService>,
    kind::<apps::v1::ControllerRevision>,
    kind::<apps::v1::DaemonSet>,
    kind::<apps::v1::Deployment>,
    kind::<apps::v1::ReplicaSet>,
    kind::<apps::v1::StatefulSet>,
    kind::<autoscaling::v1::HorizontalPodAutoscaler>,
    kind::<autoscaling::v2::HorizontalPodAutoscaler>,
    kind::<batch::v1::CronJob>,
    kind::<batch::v1::Job>,
    kind::<coordination::v1::Lease>,
    kind::<core::v1::ConfigMap>,
    kind::<core::v1::Endpoints>,
    kind::<core::v1::LimitRange>,
    kind::<core::v1::Namespace>,
    kind::<core::v1::Node>,
    kind::<core::v1::PersistentVolume>,
    kind::<core::v1::PersistentVolumeClaim>,
    kind::<core::v1::Pod>,
    kind::<core::v1::PodTemplate>,
    kind::<core::v1::ReplicationController>,
    kind::<core::v1::ResourceQuota>,
    kind::<core::v1::Secret>,
    kind::<core::v1::Service>,
    kind::<core::v1::ServiceAccount>,
    kind::<discovery::v1::EndpointSlice>,
    kind::<flowcontrol::v1::FlowSchema>,
    kind::<flowcontrol::v1::PriorityLevelConfiguration>,
    kind::<networking::v1::Ingress>,
    kind::<networking::v1::IngressClass>,
    kind::<networking::v1::NetworkPolicy>,
    kind::<node::v1::RuntimeClass>,
    kind::<policy::v1::PodDisruptionBudget>,
    kind::<rbac::v1::ClusterRole>,
    kind::<rbac::v1::ClusterRoleBinding>,
    kind::<rbac::v1::Role>,
    kind::<rbac::v1::RoleBinding>,
    kind::<resource::v1::DeviceClass>,
    kind::<resource::v1::ResourceClaim>,
    kind::<resource::v1::ResourceClaimTemplate>,
    kind::<scheduling::v1::PriorityClass>,
    kind::<storage::v1::CSIDriver>,
    kind::<storage::v1::StorageClass>,
    kind::<storage::v1::VolumeAttributesClass>,
];

/// Each kind and each definition has a line of its own, so that a diff shows which ones changed.
fn generate() -> String {
    // Descriptions are most of the text, and no check reads them.
    let drop_description = RecursiveTransform(|schema: &mut Schema| _ = schema.remove("description"));
    let mut generator = SchemaSettings::default().with_transform(drop_description).into_generator();
    let kinds: Vec<String> = KINDS.iter().map(|kind| kind(&mut generator).to_string()).collect();
    let definitions: Vec<String> =
        generator.take_definitions(true).iter().map(|(name, schema)| format!("\"{name}\": {schema}")).collect();
    format!("{{\"kinds\": [\n{}\n],\n\"$defs\": {{\n{}\n}}}}\n", kinds.join(",\n"), definitions.join(",\n"))
}

#[test]
fn the_built_in_schemas_are_those_of_k8s_openapi() {
    let generated = generate();
    if env::var_os("UPDATE_GOLDEN").is_some() {
        fs::write(FILE, &generated).unwrap();
    }
    let stored = fs::read_to_string(FILE).unwrap();
    let diff = similar::TextDiff::from_lines(&stored, &generated).unified_diff().to_string();
    assert!(stored == generated, "{FILE} is stale; the top of {} says how to rewrite it\n{diff}", file!());
}
