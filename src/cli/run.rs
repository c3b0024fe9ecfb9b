//! `run`: stand by, lead, and hand over.

use std::{collections::BTreeSet, pin::pin, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::time::sleep;

use super::{
    args::{Common, Limits, Serving, Writer},
    exit::{ERROR, OK, stopped},
    progress::Progress,
    reconcile::{self, GRACE, hub_as_source},
};
use crate::{
    api::Kube,
    daemon::{self, Daemon, Notifier},
    engine::{Engine, Mode, install::install, lease::Lease},
    head::Source,
};

const RETRY: Duration = Duration::from_millis(500);

struct Replica<'a> {
    common: &'a Common,
    limits: &'a Limits,
    source: Source,
    interval: Duration,
    api: Arc<Kube>,
    daemon: Arc<Daemon>,
    notifier: Option<Notifier>,
}

/// Makes a panic on any thread end the process. Otherwise that thread's work would stop, and the daemon would look
/// healthy.
pub fn end_on_any_panic() {
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("{panic}");
        std::process::exit(ERROR.into());
    }));
}

pub async fn run(common: &Common, limits: &Limits, writer: &Writer, serving: Serving) -> Result<u8> {
    let namespace = &common.state_namespace;
    let stopped = stopped()?;
    let source = Source { signers: writer.allowed_signers.clone(), ..common.source(false)? };
    let notifier =
        serving.notify_url.filter(|url| !url.is_empty()).map(|url| Notifier::start(&url, namespace)).transpose()?;
    let listener = daemon::listen(serving.listen).await?;
    let api = Arc::new(Kube::connect(&common.access()).await?);
    let daemon = Daemon::new(api.clone(), namespace, serving.webhook_secret_file)?;
    install(&api, namespace).await?;
    let dispatcher = if api.is_karmada() { "Karmada" } else { "the built-in dispatcher" };
    tracing::info!("running as the installation {namespace}, with {dispatcher}, at http://{}", listener.local_addr()?);

    let replica = Replica { common, limits, source, interval: serving.interval, api, daemon, notifier };
    let ended = tokio::select! {
        ended = replica.take_turns(stopped) => ended,
        error = replica.daemon.serve(listener) => Err(error),
    };
    if let Some(notifier) = replica.notifier {
        notifier.finish(GRACE).await;
    }
    ended.map(|()| OK)
}

impl Replica<'_> {
    async fn take_turns(&self, stopped: impl Future<Output = ()>) -> Result<()> {
        let mut stopped = pin!(stopped);
        loop {
            let (mut lease, mut engine) = tokio::select! {
                () = &mut stopped => return Ok(()),
                leading = self.stand_by() => leading,
            };
            tracing::info!("leading");
            let ended = tokio::select! {
                biased;
                () = lease.lost() => None,
                () = &mut stopped => Some(Ok(())),
                ended = self.lead(&mut engine) => Some(ended),
            };
            engine.drain(if ended.is_some() { GRACE } else { Duration::ZERO }).await;
            self.announce(&mut engine);
            match ended {
                Some(ended) => {
                    lease.release().await;
                    return ended;
                }
                None => tracing::warn!("the Lease could not be renewed, so writing has stopped"),
            }
        }
    }

    /// Waits until this process is the writer. Whatever it knew before is dropped, since another may have written.
    async fn stand_by(&self) -> (Lease, Engine) {
        let namespace = &self.common.state_namespace;
        let mut last = String::new();
        self.daemon.vitals().leader = None;
        self.daemon.vitals().metrics.stand_by();
        loop {
            let attempt = async {
                self.api.lift_fence();
                let lease = match Lease::acquire(&self.api, namespace).await {
                    Ok(Ok(lease)) => lease,
                    Ok(Err(holder)) => return Ok(Err(holder)),
                    // The state namespace may have been deleted.
                    Err(error) => return install(&self.api, namespace).await.and(Err(error)),
                };
                install(&self.api, namespace).await?;
                let mode = Mode::Forever(self.interval);
                Ok(Ok((
                    lease,
                    reconcile::engine(&self.api, self.common, self.limits, self.source.clone(), mode).await?,
                )))
            };
            let attempt = attempt.await;
            self.daemon.vitals().ready = attempt.is_ok();
            let why = match attempt {
                Ok(Ok(leading)) => return leading,
                Ok(Err(holder)) => format!("{holder} holds the Lease"),
                Err(error) => format!("{error:#}"),
            };
            if why != last {
                tracing::info!("standing by: {why}");
                last = why;
            }
            sleep(RETRY).await;
        }
    }

    /// Returns only with an error.
    async fn lead(&self, engine: &mut Engine) -> Result<()> {
        self.daemon.vitals().leader = Some(engine.push.clone());
        let mut progress = Progress::new(false);
        let mut head = None;
        let mut warned = BTreeSet::new();
        loop {
            let pass = engine.turn().await?;
            self.announce(engine);
            let mut vitals = self.daemon.vitals();
            vitals.metrics.git.clone_from(engine.git_health());
            vitals.metrics.state = engine.state_health();
            for plan in &pass.changed {
                vitals.metrics.observe(plan, engine.plans().get(plan));
            }
            drop(vitals);
            progress.show(engine.plans(), &pass.changed);
            let commit = engine.world().head.as_ref().map(|head| &head.commit.id);
            if commit != head.as_ref() {
                head = commit.cloned();
                let new = hub_as_source(&self.api, engine.world())
                    .into_iter()
                    .filter(|warning| warned.insert(warning.clone()));
                new.for_each(|warning| tracing::warn!("{warning}"));
            }
        }
    }

    fn announce(&self, engine: &mut Engine) {
        for transition in engine.transitions.drain(..) {
            self.notifier.iter().for_each(|notifier| notifier.send(&transition));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{env, process::Command};

    use super::*;

    /// The test runs itself again, as the process that is to end.
    #[tokio::test(flavor = "multi_thread")]
    async fn a_background_task_that_dies_ends_the_process() {
        const CHILD: &str = "HOMEWARD_TEST_DYING";
        if env::var_os(CHILD).is_some() {
            tracing_subscriber::fmt().init();
            end_on_any_panic();
            tokio::spawn(async { panic!("the task has died") }).await.ok();
            return;
        }
        let name = "cli::run::tests::a_background_task_that_dies_ends_the_process";
        let ended = Command::new(env::current_exe().unwrap()).args(["--exact", name]).env(CHILD, "").output().unwrap();
        assert_eq!(ended.status.code(), Some(ERROR.into()));
        assert!(String::from_utf8_lossy(&ended.stdout).contains("the task has died"), "{ended:?}");
    }
}
