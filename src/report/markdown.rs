//! A review as a comment on a pull request.
//!
//! Whatever came from a file or a server is set as code, unless it is a plain word. So it cannot become markup, a
//! link or a mention.

use std::collections::BTreeSet;

use super::{
    danger::Danger,
    diff::{Alike, Diff},
    style::plain,
};
use crate::{
    state::finding,
    words::{count, gather, some},
};

/// GitHub takes 65,536 characters. The rest is room for a marker and a footer.
pub const LIMIT: usize = 64_000;
const FOR_DANGERS: usize = 40_000;
pub(super) const FOR_A_LIST: usize = 6_000;
const FOR_ONE_DIFF: usize = 8_000;
/// For the lines that say what was left out.
const RESERVE: usize = 1_500;
const LONGEST_MESSAGE: usize = 1_500;

fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn code(text: &str) -> String {
    let fence = fence(text, 1);
    let pad = if text.contains('`') { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// One line of text. What is in backticks stays code.
pub(super) fn prose(text: &str) -> String {
    let cut = text.floor_char_boundary(LONGEST_MESSAGE);
    let text = plain(&text[..cut]) + if cut < text.len() { " ..." } else { "" };
    let mut words = text.split_whitespace();
    let mut out = Vec::new();
    while let Some(word) = words.next() {
        let mut word = word.to_owned();
        if word.starts_with('`') && word.matches('`').count() == 1 {
            let rest = words.clone().position(|word| word.contains('`')).map_or(0, |last| last + 1);
            words.by_ref().take(rest).for_each(|next| word += &format!(" {next}"));
        }
        let core = word.trim_start_matches('(').trim_end_matches([',', ';', ':', '.', ')']);
        let (before, after) = word.split_at(word.len() - word.trim_start_matches('(').len());
        let quoted =
            core.strip_prefix('`').and_then(|core| core.strip_suffix('`')).filter(|inner| !inner.trim().is_empty());
        // GitHub links what looks like `gh-1` to an issue.
        let simple = core.chars().all(|c| c.is_ascii_alphanumeric() || c == '\'');
        out.push(if simple {
            word.clone()
        } else {
            format!("{before}{}{}", code(quoted.unwrap_or(core)), &after[core.len()..])
        });
    }
    out.join(" ")
}

/// For inside `<summary>`, where Markdown is not read.
fn html(text: &str) -> String {
    maud::html! { (plain(text).replace(['\n', '\t'], " ")) }.into_string()
}

pub(super) struct Page {
    pub text: String,
    /// The command that prints what does not fit.
    pub command: &'static str,
}

impl Page {
    /// Adds as many of `items` as fit in `room`, and says how many do not.
    pub fn section(&mut self, heading: &str, items: Vec<String>, room: usize, noun: &str) {
        if items.is_empty() {
            return;
        }
        self.text += heading;
        let end = (self.text.len().saturating_add(room)).min(LIMIT - RESERVE);
        let mut left_out = 0;
        for item in items {
            if self.text.len() + item.len() <= end { self.text += &item } else { left_out += 1 }
        }
        if left_out > 0 {
            self.text += &format!("\n_{} not shown. `{}` prints them all._\n", count(left_out, noun), self.command);
        }
    }

    pub fn findings(&mut self, findings: &[finding::Alike<'_>], room: usize) {
        let line = |alike: &finding::Alike<'_>| format!("- **{}**: {}\n", alike.label(), prose(&alike.sentence()));
        self.section("\n#### Findings\n\n", findings.iter().map(line).collect(), room, "finding");
    }
}

impl Diff {
    pub fn markdown(&self) -> String {
        let mut page = Page { text: format!("### {}\n", prose(&self.verdict)), command: "homeward diff" };
        page.section("\n#### Dangers\n\n", dangers(&self.dangers), FOR_DANGERS, "danger");
        let obstacles = self.obstacles().map(|(label, text)| format!("- **{label}** {}\n", prose(&text)));
        page.section("\n#### In the way\n\n", obstacles.collect(), FOR_A_LIST, "problem");
        page.findings(&self.like_findings(), FOR_A_LIST);

        let actions: BTreeSet<_> = self.changes.iter().map(|change| change.action).collect();
        let header: String = actions.iter().map(|action| format!(" {} |", action.verb())).collect();
        let header =
            format!("\n#### Changes\n\n| plan | cluster |{header}\n|---|---|{}\n", "--:|".repeat(actions.len()));
        let rows = self.rows().into_iter().map(|row| {
            let cell = |action| row.counts.get(action).map_or(" |".into(), |number| format!(" {number} |"));
            let cells: String = actions.iter().map(cell).collect();
            format!("| {} | {} |{cells}\n", prose(row.plan.as_str()), prose(&some(&row.clusters, 3)))
        });
        page.section(&header, rows.collect(), FOR_A_LIST, "row");

        let sequences = self.sequences().into_iter().map(|(steps, plans)| {
            let steps: String =
                steps.iter().zip(1..).map(|(step, number)| format!("{number}. {}\n", prose(step))).collect();
            format!("\nFor {}:\n\n{steps}", prose(&some(plans, 4)))
        });
        page.section("\n#### Order\n", sequences.collect(), FOR_A_LIST, "sequence");
        let list = |lines: &[String]| lines.iter().map(|line| format!("- {}\n", prose(line))).collect();
        page.section("\n#### Warnings\n\n", list(&self.folded_warnings()), FOR_A_LIST, "warning");
        page.section("\n#### Not known without a cluster\n\n", list(&self.unknowns), FOR_A_LIST, "line");
        if !self.is_a_summary {
            page.section("\n#### Diffs\n", self.alike().iter().map(folded).collect(), LIMIT, "diff");
        }
        page.text
    }
}

/// A line for each. If those are too many, a line for each kind, which names as many plans as there is room for.
fn dangers(dangers: &[Danger]) -> Vec<String> {
    let line = |danger: &Danger| {
        format!("- **{}** ({}): {}\n", danger.kind.title(), prose(danger.plan.as_str()), prose(&danger.message))
    };
    let kinds = gather(dangers.iter().map(|danger| (danger.kind, danger)));
    let mut kinds: Vec<(Vec<String>, String)> = kinds
        .into_iter()
        .map(|(kind, dangers)| {
            let plans = gather(dangers.iter().map(|danger| (&danger.plan, ())));
            let names: Vec<String> = plans.iter().take(60).map(|(plan, _)| prose(plan.as_str())).collect();
            let more = if plans.len() > names.len() {
                format!(" and {} more", plans.len() - names.len())
            } else {
                String::new()
            };
            let short =
                format!("- **{}** in {}: {}{more}\n", kind.title(), count(plans.len(), "plan"), names.join(", "));
            (dangers.into_iter().map(line).collect(), short)
        })
        .collect();
    let size = |lines: &[String]| lines.iter().map(String::len).sum::<usize>();
    while kinds.iter().map(|(lines, _)| size(lines)).sum::<usize>() > FOR_DANGERS {
        let Some((lines, short)) =
            kinds.iter_mut().filter(|(_, short)| !short.is_empty()).max_by_key(|(lines, _)| size(lines))
        else {
            break;
        };
        *lines = vec![std::mem::take(short)];
    }
    kinds.into_iter().flat_map(|(lines, _)| lines).collect()
}

fn folded(Alike { change, clusters }: &Alike<'_>) -> String {
    let diff = plain(&change.diff);
    let cut = diff.floor_char_boundary(FOR_ONE_DIFF);
    let shown =
        if cut < diff.len() { format!("{}\n@@ {} more bytes @@\n", &diff[..cut], diff.len() - cut) } else { diff };
    let fence = fence(&shown, 3);
    let body = if shown.is_empty() {
        "Its content does not change.\n".into()
    } else {
        format!("{fence}diff\n{shown}{fence}\n")
    };
    let note = change.note.as_ref().map(|note| format!(" ({})", html(note))).unwrap_or_default();
    let object = html(&change.id.to_string());
    let place = html(&some(clusters, 3));
    format!(
        "\n<details><summary><b>{:?}</b> <code>{object}</code> on <code>{place}</code>, plan <code>{}</code>{note}</summary>\n\n{body}\n</details>\n",
        change.action,
        html(change.plan.as_str())
    )
}
