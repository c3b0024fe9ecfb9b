//! A survey for a terminal, for an issue or a pull request, and as a page to plan from.

mod page;
mod picture;
mod summary;

use anstyle::Style;

pub use self::page::html;
use self::summary::{Summary, in_words};
use super::{
    markdown::{FOR_A_LIST, Page, prose},
    style::{BOLD, CYAN, GREEN, RED, YELLOW, finding_lines, notice, paint, plain, table},
};
use crate::{estate::State, state::finding, survey::Survey};

const COLUMNS: [&str; 7] = ["namespace", "state", "workloads", "volumes", "managed by", "findings", "calls"];

pub fn text(survey: &Survey) -> String {
    let summary = Summary::of(survey);
    let rows = survey.namespaces.iter().map(|row| {
        let mut cells: Vec<_> = summary.cells(row).into_iter().map(|cell| (Style::new(), cell)).collect();
        cells[1].0 = match row.state {
            State::NotPlanned => Style::new(),
            State::Planned => YELLOW,
            State::Moving => CYAN,
            State::Moved => GREEN,
        };
        cells
    });
    let header = COLUMNS.map(str::to_uppercase);
    let steps = summary.steps().into_iter().map(|(step, groups)| format!("  {step}. {}\n", plain(&in_words(&groups))));
    let headline = paint(if summary.blockers() > 0 { RED.bold() } else { BOLD }, summary.headline()) + "\n";
    let mut sections = vec![headline.clone()];
    if !survey.namespaces.is_empty() {
        sections.push(table(&header.each_ref().map(String::as_str), &Vec::from_iter(rows)));
        sections.push(format!("{}\n{}", paint(BOLD, "order of moves"), String::from_iter(steps)));
    }
    sections.push(finding_lines(&finding::alike(&survey.findings)));
    sections.push(survey.warnings.iter().map(|warning| notice(YELLOW, "warning", warning)).collect());
    // On a terminal, the first line has scrolled away by now.
    sections.extend((survey.namespaces.len() > 20).then_some(headline));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

pub fn markdown(survey: &Survey) -> String {
    let summary = Summary::of(survey);
    let mut page = Page { text: format!("### {}\n", prose(&summary.headline())), command: "homeward survey" };
    page.findings(&finding::alike(&survey.findings), 4 * FOR_A_LIST);
    let warnings = survey.warnings.iter().map(|warning| format!("- {}\n", prose(warning)));
    page.section("\n#### Not read\n\n", warnings.collect(), FOR_A_LIST, "line");
    // A step may have hundreds of namespaces, and `prose` cuts a long line short.
    let steps = summary.steps().into_iter().map(|(step, groups)| {
        let groups: Vec<String> = groups.iter().map(|group| prose(&in_words(&[group]))).collect();
        format!("{step}. {}\n", groups.join(", "))
    });
    page.section("\n#### Order of moves\n\n", steps.collect(), 2 * FOR_A_LIST, "step");
    let header = format!("\n#### Namespaces\n\n| {} |\n|{}\n", COLUMNS.join(" | "), "---|".repeat(COLUMNS.len()));
    let rows = survey.namespaces.iter().map(|row| {
        let cells = summary.cells(row).map(|cell| if cell == "-" { cell } else { prose(&cell).replace('|', "\\|") });
        format!("| {} |\n", cells.join(" | "))
    });
    page.section(&header, rows.collect(), usize::MAX, "namespace");
    page.text
}
