//! A review for a terminal. The output stream drops the colours anywhere else.

use anstyle::Style;

use super::{
    diff::{Alike, Diff},
    style::{BOLD, CYAN, DIM, GREEN, RED, YELLOW, finding_lines, notice, paint, plain, table},
};
use crate::{
    planner::Action,
    words::{gather, some},
};

fn look(action: Action) -> (char, Style) {
    match action {
        Action::Create => ('+', GREEN),
        Action::Update | Action::Shift | Action::Pause | Action::Resume => ('~', YELLOW),
        Action::TakeOver => ('!', YELLOW),
        Action::Retire | Action::Delete => ('-', RED),
        Action::Restore => ('<', GREEN),
        Action::Release | Action::Retain => ('=', CYAN),
    }
}

impl Diff {
    pub fn text(&self) -> String {
        let calm =
            self.rollbacks.is_empty() && self.blocked.is_empty() && self.errors.is_empty() && self.blockers() == 0;
        let dangers = self.dangers.iter().map(|danger| {
            format!(
                "{} {}\n",
                paint(RED.bold(), format!("! {}", danger.kind.title())),
                plain(&format!("({}): {}", danger.plan, danger.message))
            )
        });
        let mut sections = vec![
            paint(if calm { BOLD } else { RED.bold() }, &self.verdict) + "\n",
            self.obstacles().map(|(label, text)| notice(RED, label, &text)).collect(),
            dangers.collect(),
            finding_lines(&self.like_findings()),
            self.text_table(),
        ];
        sections.extend(self.sequences().into_iter().map(|(steps, plans)| {
            let steps = steps.iter().zip(1..).map(|(step, number)| format!("  {number}. {}\n", plain(step)));
            format!("{}\n{}", paint(BOLD, format!("order for {}", some(plans, 4))), steps.collect::<String>())
        }));
        let alike = self.alike();
        for ((plan, clusters), changes) in
            gather(alike.iter().map(|alike| ((&alike.change.plan, &alike.clusters), alike)))
        {
            let heading =
                format!("plan {plan}, cluster{} {}", if clusters.len() > 1 { "s" } else { "" }, some(clusters, 6));
            sections.push(format!("{}\n{}", paint(BOLD, heading), changes.into_iter().map(change).collect::<String>()));
        }
        let warnings = self.folded_warnings().into_iter().map(|warning| notice(YELLOW, "warning", &warning));
        sections.push(warnings.chain(self.unknowns.iter().map(|unknown| notice(CYAN, "unknown", unknown))).collect());
        // On a terminal, the verdict has scrolled away by now.
        if !self.changes.is_empty() {
            sections.push(paint(BOLD, self.summary()) + "\n");
        }
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }

    fn text_table(&self) -> String {
        let rows = self.rows().into_iter().map(|row| {
            let counts: Vec<String> =
                row.counts.iter().map(|(action, number)| format!("{number} to {}", action.verb())).collect();
            [row.plan.to_string(), some(row.clusters, 3), counts.join(", ")].map(|cell| (Style::new(), cell)).into()
        });
        if self.changes.is_empty() {
            String::new()
        } else {
            table(&["PLAN", "CLUSTER", "CHANGES"], &rows.collect::<Vec<_>>())
        }
    }
}

fn change(Alike { change, .. }: &Alike<'_>) -> String {
    let (sign, style) = look(change.action);
    let note = change.note.as_ref().map(|note| paint(DIM, format!(" ({note})"))).unwrap_or_default();
    let title = format!(
        "  {} {}{note}\n",
        paint(style.bold(), format!("{sign} {:?}", change.action)),
        plain(&change.id.to_string())
    );
    change.diff.lines().fold(title, |text, line| {
        let style = [('+', GREEN), ('-', RED), ('@', DIM)].into_iter().find(|(sign, _)| line.starts_with(*sign));
        text + &format!("      {}\n", paint(style.map_or(Style::new(), |(_, style)| style), line))
    })
}
