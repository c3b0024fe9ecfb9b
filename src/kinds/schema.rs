//! The schemas of the built-in kinds, as the Kubernetes version that Homeward is built for has them.

use serde::Deserialize;
use serde_json::{Map, Value};

pub const KUBERNETES: &str = "1.34";

#[derive(Deserialize)]
pub struct BuiltIn {
    /// The kinds that people write.
    pub kinds: Vec<KindSchema>,
    /// What each `$ref` in a schema refers to.
    #[serde(rename = "$defs")]
    pub definitions: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KindSchema {
    pub api_version: String,
    pub kind: String,
    pub schema: Value,
}

/// `tests/built_in_schemas.rs` generates the file from k8s-openapi.
pub fn built_in() -> BuiltIn {
    serde_json::from_str(include_str!("../../schemas/built-in.json")).expect("schemas/built-in.json is valid")
}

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
