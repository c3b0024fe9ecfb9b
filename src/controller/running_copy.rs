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
    /// Dropping this breaks the task off.
    pub is_wanted: Option<watch::Sender<()>>,
}
