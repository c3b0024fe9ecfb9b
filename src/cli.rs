//! The command line. Results go to standard output, and progress and logs to standard error.

mod args;
mod baselines;
mod clusters;
#[cfg(feature = "sandbox")]
mod demo;
mod exit;
mod hub;
mod offline;
mod output;
mod progress;
mod promote;
mod reconcile;
mod run;
mod survey;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use self::{
    args::{Cli, Command, LogFormat, Logging},
    exit::{ERROR, OK},
    output::{complain, print},
};
use crate::threads::STACK_BYTES;

/// Runs Homeward with the process's arguments.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let json_log = log(&command);
    run::end_on_any_panic();
    let fail = |error: anyhow::Error| {
        if json_log {
            tracing::error!("{error:#}")
        } else {
            complain(format!("{error:#}"))
        }
        ExitCode::from(ERROR)
    };
    let _scratch = match command.reading().map(|common| common.git.access().install()).transpose() {
        Ok(scratch) => scratch,
        Err(error) => return fail(error),
    };
    let run = move || {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
        let code = runtime.block_on(execute(command));
        // Its threads end with the process. To drop it would wait for work that blocks, and `shutdown_background`
        // detaches them just as they end, which can crash: see `crate::threads`.
        std::mem::forget(runtime);
        code
    };
    // The sandbox's children die with the thread that started them, so every command runs on this one.
    let outcome = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run).map(|thread| thread.join());
    outcome
        .map_err(anyhow::Error::from)
        .and_then(|joined| joined.unwrap_or(Ok(ERROR)))
        .map_or_else(fail, ExitCode::from)
}

async fn execute(command: Command) -> Result<u8> {
    match command {
        Command::Survey { common, cluster, to, namespaces } => survey::survey(&common, cluster, to, &namespaces).await,
        Command::Validate { common } => offline::validate(&common),
        Command::Render { common, show_secrets } => offline::render(&common, show_secrets),
        Command::Diff { common, limits, summary, base: Some(base) } if !base.is_empty() => {
            offline::diff(&common, &limits, &base, summary)
        }
        Command::Diff { common, limits, summary, .. } => reconcile::diff(&common, &limits, summary).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "homeward", &mut script);
            print(String::from_utf8_lossy(&script));
            Ok(OK)
        }
        Command::Sync { common, limits, writer, timeout } => reconcile::sync(&common, &limits, &writer, timeout).await,
        Command::Run { common, limits, writer, serving } => run::run(&common, &limits, &writer, serving).await,
        Command::Status { common, plan, watch: true, .. } => watch::watch(&common, plan).await,
        Command::Status { common, plan, objects, .. } => hub::status(&common, plan, objects).await,
        Command::History { common, plan } => hub::history(&common, &plan).await,
        Command::Baselines { common, plan, cluster, show_secrets } => {
            baselines::baselines(&common, &plan, cluster.as_ref(), show_secrets).await
        }
        Command::Approve { common, plan, abandon, discard_writes, .. } => {
            hub::approve(&common, plan, &abandon, discard_writes).await
        }
        Command::Retry { common, plan } => hub::retry(&common, &plan).await,
        Command::Suspend { common, plan } => hub::suspend(&common, &plan, true).await,
        Command::Resume { common, plan } => hub::suspend(&common, &plan, false).await,
        Command::Clusters { common, out } => clusters::clusters(&common, out.as_deref()).await,
        Command::Promote { common, promotion } => promote::promote(&common, promotion).await,
        #[cfg(feature = "sandbox")]
        Command::Sandbox { programs, dir, clusters } => demo::sandbox(&programs, dir, &clusters).await,
        #[cfg(feature = "sandbox")]
        Command::Demo { programs } => demo::demo(&programs).await,
    }
}

/// Only this crate logs. kube would log whole responses that it cannot decode, Secrets included.
/// Returns whether the log is JSON.
fn log(command: &Command) -> bool {
    let Logging { log_format, log_level } = command.reading().map(|common| common.log.clone()).unwrap_or_default();
    let json = log_format == LogFormat::Json;
    let daemon = matches!(command, Command::Run { .. });
    let syncs = match command {
        #[cfg(feature = "sandbox")]
        Command::Demo { .. } => true,
        other => matches!(other, Command::Sync { .. }),
    };
    let logs = daemon || (syncs && (json || !progress::is_live()));
    let level = log_level.unwrap_or(if logs { Level::INFO } else { Level::ERROR });
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let lines = lines.with_ansi(progress::is_live() && std::env::var_os("NO_COLOR").is_none());
    let lines = if json {
        lines.json().flatten_event(true).boxed()
    } else if daemon {
        lines.boxed()
    } else {
        lines.without_time().with_level(false).boxed()
    };
    tracing_subscriber::registry().with(lines.with_filter(Targets::new().with_target("homeward", level))).init();
    json
}
