//! The scale subresource of a custom kind. Its CRD says which fields that stands for.

use serde_json::Value;

use crate::object::{Json, json::child};

/// JSON pointers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scale {
    /// How many replicas are asked for. An autoscaler writes here.
    pub wanted: String,
    /// How many there are.
    pub counted: String,
}

impl Scale {
    pub fn of(crd: &Value, api_version: &str) -> Option<Self> {
        let name = api_version.rsplit('/').next()?;
        let version = crd.items("/spec/versions").iter().find(|version| version.text("/name") == name)?;
        let pointer = |field: &str| {
            let dotted = version.at("/subresources/scale").get(field)?.as_str()?;
            Some(dotted.split('.').skip(1).fold(String::new(), |pointer, name| child(&pointer, name)))
        };
        Some(Self { wanted: pointer("specReplicasPath")?, counted: pointer("statusReplicasPath")? })
    }
}
