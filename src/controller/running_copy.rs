//! A task on a volume, as the controller follows it.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use crate::{api::Meter, object::Digest};

pub struct RunningCopy {
    pub digest: Digest,
    pub is_a_clean_up: bool,
    pub meter: Arc<Meter>,
    pub began: Duration,
    pub next_reading: Duration,
    /// The first reading at which bytes were flowing, and how many had by then. The rate counts from there.
    pub first_bytes: Option<(Duration, u64)>,
    /// Dropping this breaks the task off.
    pub is_wanted: Option<watch::Sender<()>>,
}
