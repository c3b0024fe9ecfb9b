//! The fields of a plan that say how its volumes are copied.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VolumeCopy {
    /// The image of the helper pods: any that has sh and rsync, and that both clusters can pull.
    pub image: String,
    /// How the last copy tells that a file has changed.
    #[serde(default)]
    pub verify: Verify,
    /// What going back does with what the target has written.
    #[serde(default)]
    pub on_revert: OnRevert,
    /// The claims that start empty on the target. The name of a StatefulSet's template stands for all of its claims.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Verify {
    /// Read every file on both sides. The downtime grows with the size of the volume.
    #[default]
    Checksum,
    /// Go by each file's size and time of change. The downtime grows only with what has changed.
    SizeAndTime,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnRevert {
    /// Keep the target serving until a person decides.
    #[default]
    Hold,
    /// Copy it back before the source wakes.
    CopyBack,
    /// Wake the source on its old data. The target's claims are retained.
    Discard,
}
