//! `diff` and `sync`.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use tokio::time::sleep;

use super::{
    args::{Common, Limits, LogFormat, Writer},
    exit::{CHANGES_REMAIN, ERROR, OK, stopped},
    output::{complain, print, print_diff, print_json, warn},
    progress::Progress,
};
use crate::{
    api::Kube,
    engine::{Engine, Mode, install::install, lease::Lease},
    head::Source,
    object::PlanName,
    planner::Report,
    report::{self, diff::Diff, status},
    state::{migration::Phase, page::Loss},
    words::some,
    world::{Settings, World},
};

/// How long writes that are in flight get to end before the Lease is given up.
pub const GRACE: Duration = Duration::from_secs(5);

pub async fn engine(api: &Arc<Kube>, common: &Common, limits: &Limits, source: Source, mode: Mode) -> Result<Engine> {
    let installation = common.state_namespace.clone();
    let settings = Settings {
        installation,
        karmada: api.is_karmada(),
        max_removals: limits.max_removals,
        check_urls: limits.allow_check_url.clone(),
    };
    Engine::new(api.clone(), settings, source, mode).await
}

/// The hub holds the only copy of the baselines, so it should outlast every source.
pub fn hub_as_source(api: &Kube, world: &World) -> Vec<String> {
    let versions = world.head.iter().flat_map(|head| head.catalog.versions());
    let sources = versions.filter_map(|(plan, version)| Some((plan, &version.source.as_ref()?.cluster)));
    let warning = |(plan, cluster)| {
        format!("{plan}: the source {cluster} is also the hub; finalize the plan before that cluster goes")
    };
    sources.filter(|(_, cluster)| api.is_hub(cluster)).map(warning).collect()
}

pub async fn review(common: &Common, limits: &Limits) -> Result<Diff> {
    let api = Arc::new(Kube::connect(&common.access()).await?);
    let mut engine = engine(&api, common, limits, common.source(true)?, Mode::Review).await?;
    let outcome = engine.review().await?;
    let mut diff = report::review(&*api, engine.world(), &outcome).await;
    diff.warnings.extend(hub_as_source(&api, engine.world()));
    Ok(diff)
}

pub async fn diff(common: &Common, limits: &Limits, summary: bool) -> Result<u8> {
    let output = common.output_of_diff()?;
    let mut diff = review(common, limits).await?;
    print_diff(&mut diff, output, summary)?;
    Ok(diff.exit_code())
}

pub async fn sync(common: &Common, limits: &Limits, writer: &Writer, timeout: Duration) -> Result<u8> {
    let json = common.wants_json()?;
    let mut source = Source { signers: writer.allowed_signers.clone(), ..common.source(false)? };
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
    let settle = async {
        let mut engine = engine(&api, common, limits, source, Mode::Once).await?;
        let mut progress = Progress::new(common.log.log_format == LogFormat::Text);
        let mut deadline = pin!(sleep(timeout));
        let mut stopped = pin!(stopped()?);
        let settled = loop {
            let may_time_out = !is_in_a_downtime(engine.plans());
            let pass = tokio::select! {
                pass = engine.turn() => pass?,
                () = &mut deadline, if may_time_out => break false,
                () = &mut stopped => break false,
                () = lease.lost() => bail!("the Lease could not be renewed, so writing has stopped; run sync again"),
            };
            engine.transitions.clear();
            progress.show(engine.plans(), &pass.changed);
            if pass.settled {
                break true;
            }
        };
        engine.drain(GRACE).await;
        Ok((engine.into_results(), settled))
    };
    let result = settle.await;
    lease.release().await;
    let ((world, plans), settled) = result?;
    for ((place, verb), count) in api.traffic().requests {
        tracing::debug!(%place, verb, count, "requests");
    }
    for (plan, _) in plans.iter().filter(|(_, report)| report.down_until.is_some()) {
        tracing::warn!("{plan}: its volumes are being handed over, so their workloads may be down; run sync again");
    }
    let has_errors = report_problems(common, &api, &world)?;
    let rows: Vec<_> = plans.iter().map(|(name, report)| (name, &report.progress)).collect();
    if json {
        print_json(&status::json(&rows))?
    } else {
        print(status::text(&rows))
    }
    Ok(exit_code(&plans, settled, has_errors))
}

/// Leaving then would leave a workload stopped on both sides. Each step of a handover has a deadline of its own, and
/// a moment after that it has gone on to the next, unless a cluster cannot be read.
fn is_in_a_downtime(plans: &BTreeMap<PlanName, Report>) -> bool {
    let a_moment_ago = Timestamp::now() - GRACE;
    plans.values().any(|report| report.down_until > Some(a_moment_ago))
}

/// Prints the warnings and errors about the plans and the ledger. Returns whether there were errors.
fn report_problems(common: &Common, api: &Kube, world: &World) -> Result<bool> {
    let catalog = &world.head.as_ref().context("Git could not be read in time; raise --timeout")?.catalog;
    let warnings = crate::planner::warnings(world).into_iter().chain(hub_as_source(api, world));
    let warnings = warnings.chain(catalog.warnings().map(ToString::to_string)).chain(uncommitted(common));
    let unreadable = world.ledger.damage().into_iter().filter(|damage| damage.loss != Loss::Missing);
    let errors: Vec<String> =
        catalog.problems().iter().map(ToString::to_string).chain(unreadable.map(|damage| damage.to_string())).collect();
    if common.log.log_format == LogFormat::Json {
        warnings.for_each(|warning| tracing::warn!("{warning}"));
        errors.iter().for_each(|error| tracing::error!("{error}"));
    } else {
        warnings.for_each(warn);
        errors.iter().for_each(complain);
    }
    Ok(!errors.is_empty())
}

/// `diff` reads the files on disk, so it is easy to expect that `sync` does too. It is only a hint, so it never fails.
fn uncommitted(common: &Common) -> Option<String> {
    let plans = some(common.source(true).ok()?.uncommitted_plans().ok()?, 5);
    (!plans.is_empty())
        .then(|| format!("sync applies only commits, and the changes to {plans} are not committed; commit them"))
}

fn exit_code(plans: &BTreeMap<PlanName, Report>, settled: bool, problems: bool) -> u8 {
    if problems || plans.values().any(|report| report.progress.phase == Phase::Invalid) {
        ERROR
    } else if !settled
        || plans.values().any(|report| report.activity.has_work_left() || report.progress.phase == Phase::RolledBack)
    {
        CHANGES_REMAIN
    } else {
        OK
    }
}
