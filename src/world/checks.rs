//! What this process knows of the checks that it makes. After a restart they are simply made again, and no step goes
//! until each has passed.

use jiff::Timestamp;

use crate::object::{Cluster, Digest, PlanName};

/// One check of one plan, on one cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CheckId {
    pub plan: PlanName,
    pub name: String,
    /// None for a URL.
    pub cluster: Option<Cluster>,
}

/// What a check said the last time.
#[derive(Clone, Debug)]
pub struct Reading {
    /// The attempt that it was made for.
    pub of: Digest,
    pub asked_at: Timestamp,
    /// Such as "HTTP 200" or "0.93, above the max of 0.5".
    pub value: String,
    /// A query's result.
    pub number: Option<f64>,
    /// In a row, this one included. It is 0 if the check has passed.
    pub failures: u32,
}

impl Reading {
    pub fn has_passed(&self) -> bool {
        self.failures == 0
    }
}
