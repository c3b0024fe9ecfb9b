//! `diff`, `sync` and `run`.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use tokio::time::sleep;

use super::{
    CHANGES_REMAIN, ERROR, OK,
    args::{Common, Limits},
    complain, print, print_diff, print_json,
    progress::Progress,
    stopped, warn,
};
use crate::{
    api::Kube,
    engine::{Engine, Mode, install::install, lease::Lease},
    head::Source,
    object::PlanName,
    planner::Report,
    report::{self, diff::Diff, status},
    state::migration::Phase,
    world::{Settings, World},
};

/// How long writes that are in flight get to end before the Lease is given up.
const GRACE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(500);

async fn engine(api: &Arc<Kube>, common: &Common, limits: &Limits, source: Source, mode: Mode) -> Result<Engine> {
    let installation = common.state_namespace.clone();
    let settings = Settings { installation, karmada: api.is_karmada(), max_removals: limits.max_removals };
    Engine::new(api.clone(), settings, source, mode).await
}

/// The hub holds the only copy of the baselines, so it should outlast every source.
async fn hub_as_source(api: &Kube, world: &World) -> Vec<String> {
    let mut warnings = Vec::new();
    for (plan, version) in world.head.iter().flat_map(|head| head.catalog.versions()) {
        if let Some(source) = &version.source
            && api.is_hub(&source.cluster).await
        {
            warnings.push(format!(
                "{plan}: the source {} is also the hub; finalize the plan before that cluster goes",
                source.cluster
            ));
        }
    }
    warnings
}

pub async fn review(common: &Common, limits: &Limits) -> Result<Diff> {
    let api = Arc::new(Kube::connect(&common.access()).await?);
    let mut engine = engine(&api, common, limits, common.source(true)?, Mode::Review).await?;
    let outcome = engine.review().await?;
    let mut diff = report::review(&*api, engine.world(), &outcome).await;
    diff.warnings.extend(hub_as_source(&api, engine.world()).await);
    Ok(diff)
}

pub async fn diff(common: &Common, limits: &Limits) -> Result<u8> {
    let output = common.output_of_diff()?;
    let diff = review(common, limits).await?;
    print_diff(&diff, output)?;
    Ok(diff.exit_code())
}

pub async fn sync(common: &Common, limits: &Limits, timeout: Duration) -> Result<u8> {
    let json = common.wants_json()?;
    let mut source = common.source(false)?;
    source.reference = source.checkout()?.revision().map(|revision| revision.describe().id);
    let api = Arc::new(Kube::connect(&common.access()).await?);
    install(&api, &common.state_namespace).await?;
    let lease = Lease::acquire(&api, &common.state_namespace).await?;
    let mut lease = lease.map_err(|holder| {
        anyhow!(
            "another writer, {holder}, holds the Lease in {}; leave the commit to it, or stop it first",
            common.state_namespace
        )
    })?;
    let mut plans = BTreeMap::new();
    let settle = async {
        let mut engine = engine(&api, common, limits, source, Mode::Once).await?;
        let (mut progress, mut deadline, mut stopped) = (Progress::new(true), pin!(sleep(timeout)), pin!(stopped()?));
        let settled = loop {
            let pass = tokio::select! {
                pass = engine.turn() => pass?,
                () = &mut deadline => break false,
                () = &mut stopped => break false,
                () = lease.lost() => bail!("the Lease could not be renewed, so writing has stopped; run sync again"),
            };
            if pass.planned {
                progress.show(&pass.plans);
                plans = pass.plans;
            }
            if pass.settled {
                break true;
            }
        };
        engine.drain(GRACE).await;
        Ok((engine, settled))
    };
    let result = settle.await;
    lease.release().await;
    let (engine, settled) = result?;
    let world = engine.world();
    let catalog = &world.head.as_ref().context("Git could not be read in time; raise --timeout")?.catalog;
    let warnings = crate::planner::warnings(world).into_iter().chain(hub_as_source(&api, world).await);
    warnings.chain(catalog.warnings().map(ToString::to_string)).for_each(warn);
    catalog.problems().into_iter().for_each(complain);
    let rows: Vec<_> = plans.iter().map(|(name, report)| (name, &report.progress)).collect();
    if json {
        print_json(&status::json(&rows))?
    } else {
        print(status::text(&rows))
    }
    Ok(exit_code(&plans, settled, !catalog.problems().is_empty()))
}

fn exit_code(plans: &BTreeMap<PlanName, Report>, settled: bool, problems: bool) -> u8 {
    if problems || plans.values().any(|report| report.progress.phase == Phase::Invalid) {
        ERROR
    } else if !settled || plans.values().any(|report| report.pending || report.progress.phase == Phase::RolledBack) {
        CHANGES_REMAIN
    } else {
        OK
    }
}

pub async fn run(common: &Common, limits: &Limits, interval: Duration) -> Result<u8> {
    let (source, namespace, mut stopped) = (common.source(false)?, &common.state_namespace, pin!(stopped()?));
    let api = Arc::new(Kube::connect(&common.access()).await?);
    install(&api, namespace).await?;
    let dispatcher = if api.is_karmada() { "Karmada" } else { "the built-in dispatcher" };
    tracing::info!("running as the installation {namespace}, with {dispatcher}");
    loop {
        let (mut lease, mut engine) = tokio::select! {
            () = &mut stopped => return Ok(OK),
            leading = lead(&api, common, limits, &source, interval) => leading,
        };
        let (mut progress, mut warned) = (Progress::new(false), None);
        let ended = loop {
            tokio::select! {
                pass = engine.turn() => match pass {
                    Ok(pass) if pass.planned => progress.show(&pass.plans),
                    Ok(_) => {}
                    Err(error) => break Some(Err(error)),
                },
                () = &mut stopped => break Some(Ok(OK)),
                () = lease.lost() => break None,
            }
            let head = engine.world().head.as_ref().map(|head| &head.commit.id);
            if head != warned.as_ref() {
                warned = head.cloned();
                hub_as_source(&api, engine.world()).await.iter().for_each(|warning| tracing::warn!("{warning}"));
            }
        };
        let Some(ended) = ended else {
            tracing::warn!("the Lease could not be renewed, so writing has stopped");
            continue;
        };
        engine.drain(GRACE).await;
        lease.release().await;
        return ended;
    }
}

/// Waits until this process is the writer. Whatever it knew before is dropped, since another may have written.
async fn lead(
    api: &Arc<Kube>,
    common: &Common,
    limits: &Limits,
    source: &Source,
    interval: Duration,
) -> (Lease, Engine) {
    let mut last = String::new();
    loop {
        let attempt = async {
            api.lift_fence();
            install(api, &common.state_namespace).await?;
            let lease = Lease::acquire(api, &common.state_namespace)
                .await?
                .map_err(|holder| anyhow!("{holder} holds the Lease"))?;
            anyhow::Ok((lease, engine(api, common, limits, source.clone(), Mode::Forever(interval)).await?))
        };
        match attempt.await {
            Ok(leading) => return leading,
            Err(error) => {
                if std::mem::replace(&mut last, format!("{error:#}")) != last {
                    tracing::info!("standing by: {last}");
                }
                sleep(RETRY).await;
            }
        }
    }
}
