//! The tables of `status`, `sync` and `history`, and their JSON forms.

use anstyle::Style;
use serde_json::{Value, json};

use super::style::{CYAN, DIM, GREEN, RED, YELLOW, table};
use crate::{
    git,
    object::{Json, PlanName},
    state::{
        finding,
        history::Event,
        migration::{ObjectProgress, ObjectState, Phase, Progress},
        passage_status::HookState,
    },
    words::count,
};

pub type Plans<'a> = [(&'a PlanName, &'a Progress)];

pub fn style(phase: Phase) -> Style {
    match phase {
        Phase::Ready => GREEN,
        Phase::Progressing | Phase::Reverting => CYAN,
        Phase::Suspended | Phase::Waiting | Phase::Held => YELLOW,
        Phase::Blocked | Phase::Invalid | Phase::Failed | Phase::RolledBack => RED,
    }
}

pub fn clusters(progress: &Progress) -> String {
    let clusters = progress.clusters.iter().map(|cluster| format!("{} {}", cluster.name, cluster.in_words()));
    clusters.collect::<Vec<_>>().join(", ")
}

/// A line for the traffic, and one for each check and hook. Hooks that have gone well are left out once the plan is Ready.
fn cutover(progress: &Progress) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(traffic) = &progress.traffic {
        let step = |(percent, number): (&i64, i64)| {
            if number == traffic.step { format!("[{percent}]") } else { percent.to_string() }
        };
        let steps: Vec<String> = traffic.steps.iter().zip(1..).map(step).collect();
        lines.push(format!("traffic: {} (steps {})", traffic.shares_in_words(), steps.join(" ")));
    }
    lines.extend(progress.checks.iter().map(|check| format!("check {}: {}", check.title(), check.in_words())));
    let hooks =
        progress.hooks.iter().filter(|hook| progress.phase != Phase::Ready || hook.state != HookState::Succeeded);
    lines.extend(hooks.map(|hook| format!("hook {}: {}", hook.title(), hook.in_words())));
    lines
}

pub fn text(plans: &Plans<'_>) -> String {
    if plans.is_empty() {
        return "No plans.\n".into();
    }
    let row = |(name, progress): &(&PlanName, &Progress)| {
        let mut message = progress.message.clone();
        // The message tells of only one.
        for volume in progress.volumes.iter().filter(|_| progress.volumes.len() > 1) {
            message += &format!("\n{}/{}: {}", volume.namespace, volume.name, volume.figures());
        }
        message.extend(cutover(progress).iter().map(|line| format!("\n{line}")));
        for held in progress.holds_ahead() {
            message += &format!("\nheld: {}", held.message);
        }
        message.extend(further_findings(progress).iter().map(|alike| format!("\n{alike}")));
        let plain = Style::new();
        vec![
            (plain, name.to_string()),
            (style(progress.phase), progress.phase.to_string()),
            (plain, progress.stage.as_deref().unwrap_or("-").into()),
            (DIM, git::short(&progress.commit).into()),
            (plain, clusters(progress)),
            (plain, message),
        ]
    };
    table(&["PLAN", "PHASE", "STAGE", "COMMIT", "CLUSTERS", "MESSAGE"], &plans.iter().map(row).collect::<Vec<_>>())
}

/// Those that no hold has told of.
pub(super) fn further_findings(progress: &Progress) -> Vec<finding::Alike<'_>> {
    let mut findings = finding::alike(&progress.findings);
    let is_told =
        |alike: &finding::Alike<'_>| progress.holds.iter().any(|held| held.message.contains(&alike.sentence()));
    findings.retain(|alike| !is_told(alike));
    findings
}

/// A row for each of the plan's objects. It is empty if the status lists none.
pub fn objects(progress: &Progress) -> String {
    if progress.objects.is_empty() {
        return String::new();
    }
    let row = |object: &ObjectProgress| {
        let style = match object.state {
            ObjectState::Blocked | ObjectState::Failing | ObjectState::Unhealthy | ObjectState::Unknown => RED,
            ObjectState::Held | ObjectState::Waiting => YELLOW,
            ObjectState::Progressing => CYAN,
            ObjectState::Done => GREEN,
        };
        let plain = Style::new();
        vec![
            (plain, object.cluster.to_string()),
            (plain, object.key().id.to_string()),
            (style, object.state.to_string()),
            (plain, object.message.clone()),
        ]
    };
    let rows: Vec<_> = progress.objects.iter().map(row).collect();
    let unlisted = match usize::try_from(progress.unlisted_objects) {
        Ok(more @ 1..) => format!("Not done either: {}, less grave than these.\n", count(more, "further object")),
        _ => String::new(),
    };
    table(&["CLUSTER", "OBJECT", "STATE", "MESSAGE"], &rows) + &unlisted
}

pub fn json(plans: &Plans<'_>) -> Value {
    let plan = |(name, progress): &(&PlanName, &Progress)| {
        let mut plan = json!(progress);
        plan.set("/name", name.as_str());
        plan.set("/stage", progress.stage.clone());
        plan.set("/objects", json!(progress.objects));
        plan
    };
    json!({"plans": plans.iter().map(plan).collect::<Vec<_>>()})
}

pub fn history(events: &[Event]) -> String {
    let has_downtime = events.iter().any(|event| event.downtime.is_some());
    let row = |event: &Event| {
        let mut cells =
            vec![event.time.clone(), git::short(&event.commit).into(), event.author.clone(), event.outcome.clone()];
        cells.extend(has_downtime.then(|| event.downtime_in_words().unwrap_or("-".into())));
        cells.push(event.summary.clone());
        cells.into_iter().map(|cell| (Style::new(), cell)).collect()
    };
    let mut titles = vec!["TIME", "COMMIT", "AUTHOR", "OUTCOME"];
    titles.extend(has_downtime.then_some("DOWNTIME"));
    titles.push("CHANGE");
    table(&titles, &events.iter().map(row).collect::<Vec<_>>())
}
