//! Shows plans as they move: live lines on a terminal, and a log line for each change anywhere else.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::IsTerminal,
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::output::tell;
use crate::{
    object::PlanName,
    planner::{Plans, Report},
    report::{plain, status},
    state::{finding, migration::Phase},
};

/// More lines than this would scroll off a terminal.
const LIVE_LINES: usize = 12;

pub fn is_live() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

pub struct Progress {
    live: Option<MultiProgress>,
    bars: BTreeMap<PlanName, ProgressBar>,
    shown: BTreeMap<PlanName, (Phase, String)>,
    /// How each plan's traffic was last said to be divided.
    shares: BTreeMap<PlanName, String>,
    /// The lines that have been printed for findings.
    findings: BTreeSet<String>,
}

impl Progress {
    pub fn new(may_be_live: bool) -> Self {
        Self {
            live: (may_be_live && is_live()).then(MultiProgress::new),
            bars: BTreeMap::new(),
            shown: BTreeMap::new(),
            shares: BTreeMap::new(),
            findings: BTreeSet::new(),
        }
    }

    pub fn show(&mut self, plans: &BTreeMap<PlanName, Report>, changed: &Plans) {
        self.log_the_traffic(plans, changed);
        self.print_new_findings(plans, changed);
        match self.live.clone() {
            Some(live) if !changed.is_empty() => self.draw(&live, plans),
            Some(_) => {}
            None => self.log(plans, changed),
        }
    }

    /// Anywhere but on a terminal, the engine's log has them.
    fn print_new_findings(&mut self, plans: &BTreeMap<PlanName, Report>, changed: &Plans) {
        let Some(live) = &self.live else { return };
        for (name, report) in changed.iter().filter_map(|name| plans.get_key_value(name)) {
            let lines = finding::alike(&report.findings).into_iter().map(|alike| format!("{name}: {alike}"));
            for line in lines.filter(|line| self.findings.insert(line.clone())) {
                live.suspend(|| tell(plain(&line)));
            }
        }
    }

    /// On a terminal too, each step leaves a line behind.
    fn log_the_traffic(&mut self, plans: &BTreeMap<PlanName, Report>, changed: &Plans) {
        for name in changed {
            let Some(traffic) = plans.get(name).and_then(|report| report.progress.traffic.as_ref()) else {
                self.shares.remove(name);
                continue;
            };
            let shares = traffic.shares_in_words();
            if self.shares.insert(name.clone(), shares.clone()).is_none_or(|before| before == shares) {
                continue;
            }
            let line = format!("{name}: the traffic is now {shares}");
            match &self.live {
                Some(live) => live.suspend(|| tell(line)),
                None => tracing::info!("{line}"),
            }
        }
    }

    fn log(&mut self, plans: &BTreeMap<PlanName, Report>, changed: &Plans) {
        for name in changed {
            let Some(report) = plans.get(name) else {
                if self.shown.remove(name).is_some() {
                    tracing::info!("{name}: removed, with nothing left to do");
                }
                continue;
            };
            // Each write is logged by itself, so the messages that only say "working" would repeat those.
            let message = if report.routine { "" } else { &report.progress.message };
            let phase = report.progress.phase;
            let shown = self.shown.get(name);
            if shown.is_none_or(|(old_phase, old)| *old_phase != phase || (!report.routine && old != message)) {
                tracing::info!(
                    "{name}: {phase}{}{}",
                    if report.routine { "" } else { ": " },
                    plain(message).replace('\n', "; ")
                );
                self.shown.insert(name.clone(), (phase, message.into()));
            }
        }
    }

    fn draw(&mut self, live: &MultiProgress, plans: &BTreeMap<PlanName, Report>) {
        self.bars
            .extract_if(.., |name, _| !plans.get(name).is_some_and(|report| report.activity.goes_on_by_itself()))
            .for_each(|(_, bar)| live.remove(&bar));
        for (name, Report { progress, .. }) in plans.iter().filter(|(_, report)| report.activity.goes_on_by_itself()) {
            if self.bars.len() == LIVE_LINES && !self.bars.contains_key(name) {
                continue;
            }
            let bar = self.bars.entry(name.clone()).or_insert_with(|| {
                let style = ProgressStyle::with_template("{spinner:.cyan} {prefix:.bold} {bar:16.cyan/dim} {wide_msg}");
                let bar = live.add(ProgressBar::new(1).with_prefix(name.to_string()));
                bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
                bar.enable_steady_tick(Duration::from_millis(120));
                bar
            });
            bar.set_length(progress.clusters.iter().map(|cluster| cluster.total as u64).sum::<u64>().max(1));
            bar.set_position(progress.clusters.iter().map(|cluster| cluster.done as u64).sum());
            bar.set_message(
                plain(&format!("{} ({})", progress.message, status::clusters(progress))).replace('\n', "; "),
            );
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bars.values().for_each(ProgressBar::finish_and_clear);
    }
}
