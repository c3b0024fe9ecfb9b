//! A survey as one file of HTML. It has no script and loads nothing, so it can be mailed or attached to a ticket.

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    picture::{picture, tone},
    summary::{STATES, Summary, volumes},
};
use crate::{
    report::style::plain,
    state::finding::{self, Alike},
    survey::{Row, Survey},
    words::{count, some},
};

/// A finding names this many objects, and folds the others away.
const NAMED: usize = 8;

pub fn html(survey: &Survey, now: Timestamp) -> String {
    let summary = Summary::of(survey);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Survey of " (summary.route()) }
                style { (PreEscaped(include_str!("../page.css"))) (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { "Survey of " (summary.route()) }
                    p.quiet { (now.strftime("%Y-%m-%d %H:%M UTC")) }
                }
                main {
                    (progress(&summary))
                    @for warning in &survey.warnings { p.trouble role="alert" { (plain(warning)) } }
                    @if !survey.findings.is_empty() {
                        section #findings {
                            h2 { "Findings" }
                            table { tbody { @for alike in finding::alike(&survey.findings) { (findings(&alike)) } } }
                        }
                    }
                    @if !survey.namespaces.is_empty() {
                        section #calls { h2 { "Who calls whom" } (picture(&summary)) }
                        (namespaces(&summary))
                    }
                }
            }
        }
    };
    page.into_string()
}

fn progress(summary: &Summary<'_>) -> Markup {
    let rows = &summary.survey.namespaces;
    let states = STATES.map(|(state, words)| (tone(state), summary.in_state(state), words));
    let workloads = count(rows.iter().map(|row| row.workloads).sum(), "workload");
    let volumes = count(rows.iter().map(|row| row.volumes).sum(), "volume");
    html! {
        section #progress {
            h2 { (states[0].1) " of " (count(rows.len(), "namespace")) " moved" }
            div.bar aria-hidden="true" {
                @for (tone, number, _) in states { @if number > 0 { span.(tone) style={ "flex:" (number) } {} } }
            }
            p { @for (tone, number, words) in states { span.phase.(tone) { (number) " " (words) } " " } }
            p { (workloads) " and " (volumes) ". " b { (summary.verdict()) } }
        }
    }
}

fn findings(alike: &Alike<'_>) -> Markup {
    let (named, others) = alike.objects.split_at(alike.objects.len().min(NAMED));
    html! {
        tr {
            td { span.phase.(if alike.first.is_a_blocker() { "bad" } else { "paused" }) { (alike.label()) } }
            td {
                @for object in named { div { b { (plain(&object.to_string())) } } }
                @if !others.is_empty() {
                    details {
                        summary { (others.len()) " more" }
                        @for object in others { div { (plain(&object.to_string())) } }
                    }
                }
            }
            td { (plain(&alike.first.message)) }
        }
    }
}

/// In the order of the moves.
fn namespaces(summary: &Summary<'_>) -> Markup {
    let survey = summary.survey;
    let row =
        |name| survey.namespaces.binary_search_by_key(&name, |row| &row.name).ok().map(|at| &survey.namespaces[at]);
    html! {
        section #namespaces {
            h2 { "Namespaces, in the order of their moves" }
            table {
                thead { tr {
                    th { "Step" } th { "Namespace" } th { "State" } th { "Workloads" } th { "Volumes" }
                    th { "Managed by" } th { "Findings" } th { "Calls" }
                } }
                tbody {
                    @for group in &survey.order {
                        @for row in group.namespaces.iter().filter_map(row) {
                            tr id={ "ns-" (row.name) } {
                                td { (group.step) }
                                td {
                                    b { (row.name) }
                                    @if group.namespaces.len() > 1 {
                                        div.quiet { "with " (some(group.namespaces.iter().filter(|name| **name != row.name), 4)) }
                                    }
                                }
                                (facts(summary, row))
                            }
                        }
                    }
                }
            }
        }
    }
}

fn facts(summary: &Summary<'_>, row: &Row) -> Markup {
    let findings = summary.findings_in(&row.name);
    let state = STATES.iter().find(|(state, _)| *state == row.state).map(|(_, words)| *words).unwrap_or_default();
    html! {
        td { span.phase.(tone(row.state)) title=(some(&row.plans, 10)) { (state) } }
        td { (row.workloads) }
        td.nowrap { (volumes(row)) }
        td { (plain(&some(&row.managed_by, usize::MAX))) }
        td.tone.(if findings.blockers > 0 { "bad" } else { "paused" }) { (findings.in_words()) }
        td { (row.calls.join(", ")) }
    }
}
