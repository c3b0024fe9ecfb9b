//! One object in a plan's status.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::object::{Cluster, GroupKind, Key, Name, ObjectId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectProgress {
    pub cluster: Cluster,
    /// Its API group. The core group is empty.
    pub group: Name,
    /// Its kind, such as Deployment.
    pub kind: Name,
    /// Empty for a cluster-scoped object.
    pub namespace: Name,
    /// Its `metadata.name`.
    pub name: Name,
    pub state: ObjectState,
    /// The cause, and what would release it.
    pub message: String,
}

/// The gravest first. A stored status has no object that is `Done`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum ObjectState {
    Blocked,
    Failing,
    Unknown,
    Unhealthy,
    Held,
    Progressing,
    Waiting,
    Done,
}

impl ObjectProgress {
    pub fn new(Key { cluster, id }: &Key, state: ObjectState, mut message: String) -> Self {
        message.shrink_to_fit();
        Self {
            cluster: cluster.clone(),
            group: id.kind.group.clone(),
            kind: id.kind.kind.clone(),
            namespace: id.namespace.clone(),
            name: id.name.clone(),
            state,
            message,
        }
    }

    pub fn key(&self) -> Key {
        ObjectId::new(GroupKind::new(&self.group, &self.kind), &self.namespace, &self.name).on(&self.cluster)
    }
}
