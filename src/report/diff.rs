//! The diff as data, and as text. Its JSON form is a promise to scripts.

use std::{collections::BTreeMap, fmt::Write, time::Duration};

use anstyle::Style;
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use super::{BOLD, CYAN, DIM, GREEN, RED, YELLOW, count, mask, paint, plain};
use crate::{
    object::{Cluster, Key, ObjectId, PlanName},
    planner::Action,
};

#[derive(Debug, Default, Serialize)]
pub struct Diff {
    pub changes: Vec<Change>,
    pub blocked: Vec<Blocked>,
    pub warnings: Vec<String>,
    /// What could not be read. The changes may be incomplete.
    pub errors: Vec<String>,
    /// Plans that were removed without being finalized.
    pub rollbacks: Vec<PlanName>,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub plan: PlanName,
    pub cluster: Cluster,
    pub action: Action,
    group: String,
    kind: String,
    namespace: String,
    name: String,
    /// A unified diff of the object as YAML, without file headers.
    pub diff: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip)]
    pub id: ObjectId,
}

#[derive(Debug, Serialize)]
pub struct Blocked {
    pub plan: PlanName,
    pub reason: &'static str,
    pub message: String,
}

impl Change {
    /// `before` and `after` are null where there is no object.
    pub fn new(plan: &PlanName, key: &Key, action: Action, before: Value, after: Value) -> Self {
        let shown = |object: Value| if object.is_null() { object } else { mask::for_display(object) };
        let (mut before, mut after) = (shown(before), shown(after));
        mask::pair(&mut before, &mut after);
        let id = key.id.clone();
        Self {
            plan: plan.clone(),
            cluster: key.cluster.clone(),
            action,
            group: id.kind.group.to_string(),
            kind: id.kind.kind.to_string(),
            namespace: id.namespace.to_string(),
            name: id.name.to_string(),
            diff: unified(&before, &after),
            note: None,
            id,
        }
    }
}

pub fn unified(before: &Value, after: &Value) -> String {
    let yaml = |object: &Value| {
        if object.is_null() { String::new() } else { serde_yaml::to_string(object).unwrap_or_default() }
    };
    let (before, after) = (yaml(before), yaml(after));
    TextDiff::configure()
        .timeout(Duration::from_secs(2))
        .diff_lines(&before, &after)
        .unified_diff()
        .context_radius(3)
        .to_string()
}

/// An action's sign, its colour, and its verb in the summary.
fn look(action: Action) -> (char, Style, &'static str) {
    match action {
        Action::Create => ('+', GREEN, "create"),
        Action::Update => ('~', YELLOW, "update"),
        Action::TakeOver => ('!', YELLOW, "take over"),
        Action::Retire => ('-', RED, "retire"),
        Action::Restore => ('<', GREEN, "restore"),
        Action::Release => ('=', CYAN, "release"),
        Action::Retain => ('=', CYAN, "retain"),
        Action::Delete => ('-', RED, "delete"),
    }
}

impl Diff {
    pub fn exit_code(&self) -> u8 {
        match self {
            _ if !self.errors.is_empty() || self.blocked.iter().any(|blocked| blocked.reason == "Invalid") => 2,
            _ if !self.blocked.is_empty() => 3,
            _ => u8::from(!self.changes.is_empty()),
        }
    }

    /// With colours, which the output stream drops unless it is a terminal.
    pub fn text(&self) -> String {
        let mut out = String::new();
        if !self.rollbacks.is_empty() {
            let plans = self.rollbacks.iter().map(PlanName::as_str).collect::<Vec<_>>().join(", ");
            writeln!(
                out,
                "{}\n",
                paint(RED.bold(), format!("This is a rollback of {plans}: removed from Git, and not finalized."))
            )
            .ok();
        }
        let mut heading = None;
        for change in &self.changes {
            if heading.replace((&change.plan, &change.cluster)) != Some((&change.plan, &change.cluster)) {
                let gap = if out.is_empty() || out.ends_with("\n\n") { "" } else { "\n" };
                writeln!(out, "{gap}{}", paint(BOLD, format!("plan {}, cluster {}", change.plan, change.cluster))).ok();
            }
            let (sign, style, _) = look(change.action);
            let note = change.note.as_ref().map(|note| paint(DIM, format!(" ({note})"))).unwrap_or_default();
            writeln!(
                out,
                "  {} {}{note}",
                paint(style.bold(), format!("{sign} {:?}", change.action)),
                plain(&change.id.to_string())
            )
            .ok();
            for line in change.diff.lines() {
                let style =
                    [('+', GREEN), ('-', RED), ('@', DIM)].into_iter().find(|(sign, _)| line.starts_with(*sign));
                writeln!(out, "      {}", paint(style.map_or(Style::new(), |(_, style)| style), line)).ok();
            }
        }
        let blocked =
            self.blocked.iter().map(|blocked| (RED, "blocked", format!("{}: {}", blocked.plan, blocked.message)));
        let warnings = self.warnings.iter().map(|warning| (YELLOW, "warning", warning.clone()));
        let errors = self.errors.iter().map(|error| (RED, "error", error.clone()));
        let notices = warnings
            .chain(blocked)
            .chain(errors)
            .map(|(style, label, text)| format!("{}: {}\n", paint(style.bold(), label), plain(&text)));
        for section in [notices.collect(), paint(BOLD, self.summary()) + "\n"]
            .into_iter()
            .filter(|section: &String| !section.is_empty())
        {
            out += if out.is_empty() || out.ends_with("\n\n") { "" } else { "\n" };
            out += &section;
        }
        out
    }

    fn summary(&self) -> String {
        let mut actions: BTreeMap<Action, usize> = BTreeMap::new();
        self.changes.iter().for_each(|change| *actions.entry(change.action).or_default() += 1);
        let mut parts: Vec<String> =
            actions.into_iter().map(|(action, number)| format!("{number} to {}", look(action).2)).collect();
        let mut blocked: Vec<&PlanName> = self.blocked.iter().map(|blocked| &blocked.plan).collect();
        blocked.dedup();
        parts.extend((!blocked.is_empty()).then(|| format!("{} blocked", count(blocked.len(), "plan"))));
        parts.extend(
            (!self.errors.is_empty()).then(|| format!("{}, so there may be more", count(self.errors.len(), "error"))),
        );
        if parts.is_empty() { "No changes.".into() } else { format!("{}.", parts.join(", ")) }
    }
}
