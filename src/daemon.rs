//! What `run` has around its loop: probes, metrics, the status page, and webhooks in and out.

mod http;
mod metrics;
mod notify;
mod push;
mod shared;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use tokio::{net::TcpListener, sync::Notify, task::JoinSet, time::sleep};

pub use self::{http::listen, notify::Notifier, shared::Daemon};
use self::{metrics::Metrics, shared::Vitals};
use crate::api::Kube;

/// How often the main loop's task reports that it is alive.
const BEAT: Duration = Duration::from_secs(5);

impl Daemon {
    pub fn new(api: Arc<Kube>, namespace: &str, webhook_secret: Option<PathBuf>) -> Result<Arc<Self>> {
        // A secret that cannot be read should fail the start, and not the first push.
        if let Some(file) = &webhook_secret {
            push::secret(file)?;
        }
        let vitals = Vitals { beat: Instant::now(), ready: false, leader: None, metrics: Metrics::new() };

        Ok(Arc::new(Self {
            api,
            namespace: namespace.into(),
            webhook_secret,
            pushed: Notify::new(),
            vitals: Mutex::new(vitals),
            plans: Default::default(),
        }))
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
}
