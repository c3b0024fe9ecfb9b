//! A check that the executor is to make. It writes nothing, and runs beside the steps.

use jiff::Timestamp;

use crate::{object::Digest, plan::procedure::Check, world::CheckId};

#[derive(Clone, Debug)]
pub struct CheckTask {
    pub id: CheckId,
    pub check: Check,
    /// The attempt that it is made for.
    pub of: Digest,
    pub asked_at: Timestamp,
}
