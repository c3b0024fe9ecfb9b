//! What the main loop and the HTTP server share.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio::sync::Notify;

use super::metrics::Metrics;
use crate::{
    api::{Address, Api, Kube},
    executor::store,
    state::{Migration, migration},
};

/// The main loop has hung if it has not reported for this long.
const HUNG: Duration = Duration::from_secs(120);

/// However many people look at the page, the hub is asked no more often than this.
const PAGE_AGE: Duration = Duration::from_secs(1);

/// What the main loop and the HTTP server share.
pub struct Daemon {
    pub(super) api: Arc<Kube>,
    pub(super) namespace: String,
    pub(super) webhook_secret: Option<PathBuf>,
    /// A push that this replica has received while standing by, and has yet to pass on to the leader.
    pub(super) pushed: Notify,
    pub(super) vitals: Mutex<Vitals>,
    pub(super) plans: tokio::sync::Mutex<Option<(Instant, Plans)>>,
}

pub(super) type Plans = Result<Arc<Shown>, String>;

/// What the status page is made of.
pub(super) struct Shown {
    pub(super) migrations: Vec<Migration>,
    pub(super) repairs: Vec<String>,
}

pub struct Vitals {
    pub(super) beat: Instant,
    /// It leads, or has seen that another replica does.
    pub ready: bool,
    /// While it leads, this makes it fetch.
    pub leader: Option<Arc<Notify>>,
    pub metrics: Metrics,
}

impl Daemon {
    pub fn vitals(&self) -> MutexGuard<'_, Vitals> {
        self.vitals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_alive(&self) -> bool {
        self.vitals().beat.elapsed() < HUNG
    }

    /// From the hub, so that every replica shows the same.
    pub(super) async fn plans(&self) -> Plans {
        let mut cached = self.plans.lock().await;
        if let Some((_, plans)) = cached.as_ref().filter(|(read, _)| read.elapsed() < PAGE_AGE) {
            return plans.clone();
        }
        let listing =
            self.api.list(&Address::hub(migration::API_VERSION, migration::KIND, &self.namespace, ""), "").await;
        let plans = match listing {
            Ok(listing) => {
                let migrations = listing.items.iter().filter_map(Migration::parse).collect();
                Ok(Arc::new(Shown { migrations, repairs: store::recent_repairs(&*self.api, &self.namespace).await }))
            }
            Err(error) => Err(error),
        };
        cached.insert((Instant::now(), plans.map_err(|error| error.message))).1.clone()
    }
}
