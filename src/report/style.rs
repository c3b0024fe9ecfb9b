//! Colours, tables and safe text for a terminal.

use anstyle::{AnsiColor, Style};

use crate::state::finding::Alike;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Text from a file or a server, with nothing that could move a terminal's cursor or reorder what a reader sees.
pub fn plain(text: &str) -> String {
    let unsafe_char = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().map(|c| if unsafe_char(c) { '\u{fffd}' } else { c }).collect()
}

pub fn paint(style: Style, text: impl std::fmt::Display) -> String {
    format!("{style}{}{style:#}", plain(&text.to_string()))
}

pub fn notice(style: Style, label: &str, text: &str) -> String {
    format!("{}: {}\n", paint(style.bold(), label), plain(text))
}

pub fn finding_lines(findings: &[Alike<'_>]) -> String {
    let line = |alike: &Alike<'_>| {
        notice(if alike.first.is_a_blocker() { RED } else { YELLOW }, &alike.label(), &alike.sentence())
    };
    findings.iter().map(line).collect()
}

/// Aligned columns under a header. The last column is not padded, and may have several lines.
pub fn table(header: &[&str], rows: &[Vec<(Style, String)>]) -> String {
    let header: Vec<(Style, String)> = header.iter().map(|title| (DIM, (*title).to_owned())).collect();
    let all = || [&header].into_iter().chain(rows);
    let width = |column: usize| all().map(|row| row[column].1.chars().count()).max().unwrap_or(0) + 2;
    let widths: Vec<usize> = (0..header.len() - 1).map(width).collect();
    let indent = format!("\n{}", " ".repeat(widths.iter().sum()));
    let line = |row: &Vec<(Style, String)>| {
        let cells = row.iter().enumerate().map(|(column, (style, text))| match widths.get(column) {
            Some(width) => paint(*style, format!("{text:width$}")),
            None => paint(*style, text.replace('\n', &indent)),
        });
        cells.collect::<String>() + "\n"
    };
    all().map(line).collect()
}
