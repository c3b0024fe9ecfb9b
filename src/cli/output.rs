//! Printing. Results go to standard output, and everything else to standard error.

use std::io::Write;

use anyhow::Result;

use super::args::Output;
use crate::report::{RED, YELLOW, diff::Diff, paint, plain};

/// A closed pipe is not an error: the reader has what it wanted.
pub fn print(text: impl AsRef<str>) {
    try_print(text);
}

pub fn try_print(text: impl AsRef<str>) -> bool {
    anstream::stdout().write_all(text.as_ref().as_bytes()).is_ok()
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n");
    Ok(())
}

pub fn print_diff(diff: &mut Diff, output: Output, summary: bool) -> Result<()> {
    if summary {
        diff.leave_out_the_diffs();
    }
    match output {
        Output::Json => print_json(diff)?,
        Output::Markdown => print(diff.markdown()),
        Output::Text | Output::Yaml | Output::Html => print(diff.text()),
    }
    Ok(())
}

pub fn tell(text: impl std::fmt::Display) {
    writeln!(anstream::stderr(), "{text}").ok();
}

pub fn complain(message: impl std::fmt::Display) {
    tell(format!("{}: {}", paint(RED.bold(), "error"), plain(&message.to_string())));
}

pub fn warn(message: impl std::fmt::Display) {
    tell(format!("{}: {}", paint(YELLOW.bold(), "warning"), plain(&message.to_string())));
}
