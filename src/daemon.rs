//! What `run` has around its loop: probes, metrics, the status page, and webhooks in and out.

mod http;
mod metrics;
mod notify;
mod push;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use tokio::{net::TcpListener, sync::Notify, task::JoinSet, time::sleep};

use self::metrics::Metrics;
pub use self::{http::listen, notify::Notifier};
use crate::{
    api::{Address, Api, Kube},
    executor::store,
    state::{Migration, migration},
};

/// The main loop's task beats this often. It has hung if it is silent for [`HUNG`].
const BEAT: Duration = Duration::from_secs(5);
const HUNG: Duration = Duration::from_secs(120);
/// However many people look at the page, the hub is asked no more often than this.
const PAGE_AGE: Duration = Duration::from_secs(1);

/// What the main loop and the HTTP server share.
pub struct Daemon {
    api: Arc<Kube>,
    namespace: String,
    webhook_secret: Option<PathBuf>,
    /// A push that is still to be passed on.
    pushed: Notify,
    vitals: Mutex<Vitals>,
    plans: tokio::sync::Mutex<Option<(Instant, Plans)>>,
}

type Plans = Result<Arc<Shown>, String>;

/// What the status page is made of.
struct Shown {
    migrations: Vec<Migration>,
    repairs: Vec<String>,
}

pub struct Vitals {
    beat: Instant,
    /// It leads, or has seen that another replica does.
    pub ready: bool,
    /// While it leads, this makes it fetch.
    pub leader: Option<Arc<Notify>>,
    pub metrics: Metrics,
}

impl Daemon {
    pub fn new(api: Arc<Kube>, namespace: &str, webhook_secret: Option<PathBuf>) -> Result<Arc<Self>> {
        webhook_secret.as_deref().map(push::secret).transpose()?;
        let vitals = Vitals { beat: Instant::now(), ready: false, leader: None, metrics: Metrics::new() };
        let (pushed, plans) = Default::default();
        Ok(Arc::new(Self {
            api,
            namespace: namespace.into(),
            webhook_secret,
            pushed,
            vitals: Mutex::new(vitals),
            plans,
        }))
    }

    pub fn vitals(&self) -> MutexGuard<'_, Vitals> {
        self.vitals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs the background tasks, and returns only when one has died. Poll it in the same task as the main loop.
    pub async fn serve(self: &Arc<Self>, listener: TcpListener) -> anyhow::Error {
        let mut tasks = JoinSet::new();
        tasks.spawn(http::serve(self.clone(), listener));
        tasks.spawn(push::pass_on(self.clone()));
        let api = self.api.clone();
        tasks.spawn(async move { api.follow_the_files().await });
        loop {
            self.vitals().beat = Instant::now();
            tokio::select! {
                () = sleep(BEAT) => {}
                _ = tasks.join_next() => return anyhow!("a background task has died"),
            }
        }
    }

    fn is_alive(&self) -> bool {
        self.vitals().beat.elapsed() < HUNG
    }

    /// From the hub, so that every replica shows the same.
    async fn plans(&self) -> Plans {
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
