//! The status page. It is made of Migrations alone, so it cannot show a manifest. maud escapes every value.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{status::further_findings, style::plain};
use crate::{
    git,
    state::{
        Migration,
        finding::Alike,
        migration::{ClusterProgress, ClusterState, ObjectState, Phase, Progress, Role, Status, VolumeProgress},
        passage_status::{CheckProgress, CheckState, HookProgress, HookState, TrafficProgress},
    },
    words::count,
};

/// The plans that need attention come first, so those past this many are the least interesting.
const SHOWN: usize = 500;
/// For each plan, the gravest first.
const OBJECTS_SHOWN: usize = 50;

fn tone(phase: Phase) -> &'static str {
    match phase {
        Phase::Blocked | Phase::Invalid | Phase::Failed | Phase::RolledBack => "bad",
        Phase::Held | Phase::Suspended | Phase::Waiting => "paused",
        Phase::Progressing | Phase::Reverting => "moving",
        Phase::Ready => "good",
    }
}

/// `plans` is None if they could not be read.
pub fn render(installation: &str, plans: Option<&[Migration]>, troubles: &[String]) -> String {
    let blank = Status::default();
    let mut shown: Vec<_> =
        plans.into_iter().flatten().map(|plan| (&plan.metadata.name, plan.status.as_ref().unwrap_or(&blank))).collect();
    shown.sort_by_key(|(name, status)| {
        (!status.progress.phase.is_stalled(), status.progress.phase == Phase::Ready, *name)
    });
    let in_phase = |phase: Phase| shown.iter().filter(|(_, status)| status.progress.phase == phase).count();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="refresh" content="10";
                title { "Homeward: " (installation) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { "Homeward " small { (installation) } }
                    p {
                        @for phase in Phase::ALL.into_iter().filter(|phase| in_phase(*phase) > 0) {
                            span.phase.(tone(phase)) { (in_phase(phase)) " " (phase) } " "
                        }
                    }
                }
                main {
                    @for trouble in troubles { p.trouble role="alert" { (plain(trouble)) } }
                    @if plans.is_some_and(<[_]>::is_empty) { p.quiet { "No plans. Commit one, and it shows here." } }
                    @for (name, status) in shown.iter().take(SHOWN) { (plan(name.as_str(), status)) }
                    @if shown.len() > SHOWN {
                        p.quiet { (count(shown.len() - SHOWN, "more plan")) ". " code { "homeward status" } " lists them all." }
                    }
                }
            }
        }
    };
    page.into_string()
}

fn plan(name: &str, Status { progress, history, .. }: &Status) -> Markup {
    let has_source = progress.clusters_in(Role::Source).next().is_some();
    let holds = progress.holds_ahead().map(|held| &*held.message);
    html! {
        article.(tone(progress.phase)) id=(name) {
            h2 {
                (name) " " span.phase.(tone(progress.phase)) { (progress.phase) } " "
                @if let Some(stage) = &progress.stage { span.quiet { "stage " (plain(stage)) } " " }
                code.quiet { (git::short(&progress.commit)) }
            }
            div.route {
                @if has_source { ul { @for source in progress.clusters_in(Role::Source) { (cluster(source)) } } }
                @if !progress.clusters.is_empty() { span.arrow { "→" } }
                ul { @for target in progress.clusters_in(Role::Target) { (cluster(target)) } }
            }
            @for line in progress.message.lines().chain(holds) { p { (with_commands(line)) } }
            @if !progress.volumes.is_empty() { ul.volumes { @for copy in &progress.volumes { (volume(copy)) } } }
            @if let Some(shift) = &progress.traffic { (traffic(shift)) }
            @if !progress.checks.is_empty() || !progress.hooks.is_empty() {
                ul.trials {
                    @for one in &progress.checks { (check(one)) }
                    @for one in &progress.hooks { (hook(one)) }
                }
            }
            (findings(&further_findings(progress)))
            @if !progress.objects.is_empty() { (objects(name, progress)) }
            @if !history.is_empty() {
                // The page reloads itself, which would fold a list that someone had opened.
                table {
                    thead { tr { th { "Time" } th { "Commit" } th { "Author" } th { "Change" } th { "Outcome" } } }
                    tbody {
                        @for event in history.iter().rev().take(5) {
                            tr {
                                td { (event.time.replace('T', " ").replace('Z', " UTC")) }
                                td { code title=(event.subject) { (git::short(&event.commit)) } }
                                td { (plain(&event.author)) }
                                td { (plain(&event.summary)) }
                                td {
                                    (event.outcome)
                                    @if let Some(downtime) = event.downtime_in_words() { ", down for " (downtime) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// A source that is still whole has no bar. A part-filled one would read as an outage.
fn cluster(cluster @ ClusterProgress { name, state, done, total, .. }: &ClusterProgress) -> Markup {
    html! {
        li {
            b { (name) } " " span.quiet { (cluster.in_words()) }
            @if *state != ClusterState::Running {
                progress value=(done) max=((*total).max(1)) aria-label={ "Objects done on " (name) } {}
            }
        }
    }
}

pub(super) fn findings(findings: &[Alike<'_>]) -> Markup {
    html! {
        @for alike in findings {
            p.finding {
                span.phase.(if alike.first.is_a_blocker() { "bad" } else { "paused" }) { (alike.label()) } " "
                (with_commands(&alike.sentence()))
            }
        }
    }
}

fn objects(plan: &str, progress: &Progress) -> Markup {
    let tone = |state| match state {
        ObjectState::Blocked | ObjectState::Failing | ObjectState::Unhealthy | ObjectState::Unknown => "bad",
        ObjectState::Held | ObjectState::Waiting => "paused",
        ObjectState::Progressing | ObjectState::Done => "moving",
    };
    let unlisted = usize::try_from(progress.unlisted_objects).unwrap_or(0);
    let not_shown = progress.objects.len().saturating_sub(OBJECTS_SHOWN).saturating_add(unlisted);
    html! {
        table.objects {
            thead { tr { th { "Cluster" } th { "Not done" } th { "State" } th { "Why" } } }
            tbody {
                @for object in progress.objects.iter().take(OBJECTS_SHOWN) {
                    tr.(tone(object.state)) {
                        td { (object.cluster) }
                        td { (plain(&object.key().id.to_string())) }
                        td.tone { (object.state) }
                        td { (with_commands(&object.message)) }
                    }
                }
            }
        }
        @if not_shown > 0 { p.quiet { (count(not_shown, "more object")) ". See " code { "homeward status " (plan) } "." } }
    }
}

/// One bar, divided among the sides, and the steps below it.
fn traffic(traffic: &TrafficProgress) -> Markup {
    let outgoing = traffic.shares.first().map_or(0, |share| share.percent);
    html! {
        div.traffic {
            b { "Traffic" } " " (plain(&traffic.shares_in_words()))
            progress value=(100_i64.saturating_sub(outgoing)) max="100" aria-label="Share of the incoming side" {}
            ol.steps aria-label="Steps" {
                @for (percent, number) in traffic.steps.iter().zip(1..) {
                    li.quiet[number > traffic.step] aria-current=[(number == traffic.step).then_some("step")] { (percent) "%" }
                }
            }
        }
    }
}

fn check(check: &CheckProgress) -> Markup {
    let tone = match check.state {
        CheckState::Pending => "quiet",
        CheckState::Passing => "good",
        CheckState::Failing => "bad",
    };
    html! { li.(tone) { "Check " b { (plain(&check.title())) } span.state { (plain(&check.in_words())) } } }
}

fn hook(hook: &HookProgress) -> Markup {
    let tone = match hook.state {
        HookState::Pending | HookState::Skipped => "quiet",
        HookState::Running => "moving",
        HookState::Succeeded => "good",
        HookState::Failed => "bad",
    };
    html! { li.(tone) { "Hook " b { (plain(&hook.title())) } span.state { (hook.in_words()) } } }
}

/// With no total, the bar only shows that something is happening.
fn volume(copy: &VolumeProgress) -> Markup {
    let done = copy.total_bytes.map(|_| copy.bytes);
    let name = plain(&format!("{}/{}", copy.namespace, copy.name));
    html! {
        li {
            b { (name) } " " span.quiet { (copy.from) " → " (copy.to) ", " (copy.figures()) }
            progress value=[done] max=[copy.total_bytes] aria-label={ "Copy of " (name) } {}
        }
    }
}

/// Messages put the commands that they suggest in backticks.
fn with_commands(message: &str) -> Markup {
    html! { @for (index, part) in plain(message).split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}
