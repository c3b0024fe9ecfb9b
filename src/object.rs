//! Kubernetes objects as the rest of the crate sees them: identities, JSON, and the marks that we put on them.

pub mod borrowed;
mod field_managers;
pub mod field_set;
mod id;
pub mod json;
pub mod marks;
mod packed;
mod shelf;

pub use field_managers::{FieldManager, FieldManagers};
pub use id::{Cluster, GroupKind, Key, Name, ObjectId, PlanName, Uid, is_dns_label, is_dns_subdomain};
pub use json::{Digest, Json};
pub use packed::Packed;
