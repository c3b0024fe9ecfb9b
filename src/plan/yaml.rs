//! Reads YAML and JSON as kubectl does: YAML 1.1 scalars, merge keys, UTF-8 or UTF-16, and many documents.

use std::sync::Arc;

use serde_json::Value;
use serde_saphyr::{
    DuplicateKeyPolicy, Error,
    budget::BudgetBreach,
    granit_parser::{Event, Parser},
};

use super::{problem::Problem, stowed::Stowed};
use crate::object::{Json, json::child};

/// Deep enough for any CRD, and shallow enough that a Work around it stays within serde_json's limit of 128.
const MAX_DEPTH: usize = 100;
/// Per document, after aliases are expanded. An object that fits in etcd has far fewer.
const MAX_NODES: usize = 1_000_000;

#[derive(Clone, Debug)]
pub struct Document {
    pub value: Value,
    pub lines: Arc<Lines>,
}

/// A document's text, so that an error can say where a field is.
#[derive(Debug)]
pub struct Lines {
    file: Arc<str>,
    /// None for a program's output, whose lines are in no file.
    text: Option<Stowed>,
    pub bytes: usize,
    lines_before: usize,
}

impl Document {
    pub fn problem(&self, pointer: &str, message: impl Into<String>) -> Problem {
        self.lines.problem(pointer, message)
    }

    /// For a program's output.
    pub fn without_lines(self) -> Self {
        Self { lines: Lines { file: self.lines.file.clone(), text: None, ..*self.lines }.into(), ..self }
    }
}

impl Lines {
    /// A problem at the field that `pointer` names, or as near to it as the document goes.
    pub fn problem(&self, pointer: &str, message: impl Into<String>) -> Problem {
        let Some(text) = &self.text else { return Problem::in_file(&self.file, message) };
        let (line, column) = locate(text.get().text(""), pointer);
        Problem::at(&self.file, (line + self.lines_before, column), message)
    }

    pub fn are_in_a_file(&self) -> bool {
        self.text.is_some()
    }
}

/// The text of a file, with Unix line ends. As for kubectl, it is UTF-8 unless a byte order mark says UTF-16.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // YAML and JSON allow no NUL, and the parser would take one for the end of the file.
    if is_malformed || text.contains('\0') {
        return None;
    }
    if !text.contains('\r') && !text.contains('\u{feff}') {
        return Some(text.into_owned());
    }
    // Files that were joined with `cat` have a byte order mark at the start of each part.
    Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n"))
}

/// The problem with a file that [`decode`] refuses, at the first line that is not text.
pub fn not_unicode(file: &str, bytes: &[u8]) -> Problem {
    let valid = &bytes[..encoding_rs::Encoding::utf8_valid_up_to(bytes)];
    let line = 1 + valid.iter().take_while(|byte| **byte != 0).filter(|byte| **byte == b'\n').count();
    Problem::at(file, (line, 1), "this is not UTF-8 text, nor UTF-16 with a byte order mark; save the file as UTF-8")
}

/// Every document that is not empty. One that is broken does not hide those after it.
pub fn parse(file: &str, text: &str) -> Vec<Result<Document, Problem>> {
    parse_with(file, text, DuplicateKeyPolicy::Error)
}

/// Many charts give a key twice, and Helm takes the last.
pub fn parse_chart_output(file: &str, text: &str) -> Vec<Result<Document, Problem>> {
    parse_with(file, text, DuplicateKeyPolicy::LastWins)
}

fn parse_with(file: &str, text: &str, duplicate_keys: DuplicateKeyPolicy) -> Vec<Result<Document, Problem>> {
    let file: Arc<str> = file.into();
    let mut documents = Vec::new();
    for (lines_before, text) in split(text) {
        match values(text, duplicate_keys) {
            Ok(values) => {
                let bytes = text.len();
                let text = Some(Stowed::new(text.into(), bytes));
                let lines = Arc::new(Lines { file: file.clone(), text, bytes, lines_before });
                documents.extend(values.into_iter().filter(|value| !value.is_null()).map(|mut value| {
                    make_whole_numbers_integers(&mut value);
                    Ok(Document { value, lines: lines.clone() })
                }));
            }
            Err(error) => {
                let (line, column) = error.location().map_or((1, 1), |at| (at.line() as usize, at.column() as usize));
                documents.push(Err(Problem::at(&file, (line + lines_before, column), explain(&error))));
            }
        }
    }
    documents
}

/// Splits before each `---` line, as kubectl does. Each part comes with the number of lines before it.
fn split(text: &str) -> Vec<(usize, &str)> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut end = 0;
    let mut lines_before = 0;
    let mut after_directive = false;
    for (number, line) in text.split_inclusive('\n').enumerate() {
        let separator =
            line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        if separator && !after_directive {
            parts.push((lines_before, &text[start..end]));
            start = end;
            lines_before = number;
        }
        after_directive = line.starts_with("%YAML") || line.starts_with("%TAG");
        end += line.len();
    }
    parts.push((lines_before, &text[start..]));
    parts
}

fn values(text: &str, duplicate_keys: DuplicateKeyPolicy) -> Result<Vec<Value>, Box<Error>> {
    let options = serde_saphyr::options! {
            legacy_octal_numbers: true,
            with_snippet: false,
    duplicate_keys: duplicate_keys,
            budget: serde_saphyr::budget! {
                max_depth: MAX_DEPTH,
                max_nodes: MAX_NODES,
                max_events: 2 * MAX_NODES,
                enforce_alias_anchor_ratio: false,
            },
        };
    let error = match serde_saphyr::from_str_multiple_with_options(text, options) {
        Ok(values) => return Ok(values),
        Err(error) => error,
    };
    // JSON objects one after another, as `jq` writes them, are not YAML, but kubectl reads them.
    let is_syntax_error = !matches!(error, Error::DuplicateMappingKey { .. } | Error::Budget { .. });
    if is_syntax_error
        && text.trim_start().starts_with('{')
        && let Ok(values) = serde_json::Deserializer::from_str(text).into_iter().collect()
    {
        return Ok(values);
    }
    Err(Box::new(error))
}

/// The parser's own messages quote the text, which may be a Secret's, so only known ones are passed on.
fn explain(error: &Error) -> String {
    match error.without_snippet() {
        Error::AliasError { error, .. } => explain(error),
        Error::DuplicateMappingKey { key: Some(key), .. } => format!("the key {key:?} is given twice; remove one"),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            format!("this is nested deeper than the limit of {MAX_DEPTH} levels; flatten it")
        }
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => {
            format!("this document expands past the limit of {MAX_NODES} values; split it, or use fewer aliases")
        }
        Error::UnknownAnchor { .. } => {
            "this alias has no anchor; quote the value if it is meant to start with *".into()
        }
        Error::NonFiniteFloat { .. } => "this number is not finite; quote it if it is meant as text".into(),
        Error::MergeValueNotMapOrSeqOfMaps { .. } => "<< needs a mapping, or a list of mappings".into(),
        Error::ExternalMessage { msg, .. } => {
            let words = msg.split(['`', '"', '\n']).next().unwrap_or_default().trim_end_matches([' ', ':']);
            format!("invalid YAML: {words}; check the indentation and quotes here")
        }
        _ => "invalid YAML; check the indentation and quotes here, and that no template is left unrendered".into(),
    }
}

/// Kubernetes stores `1.0` as `1`, and serde_json holds them unequal.
fn make_whole_numbers_integers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(float) = number.as_f64()
                && float.fract() == 0.0
                && float.abs() < 9e18
            {
                *value = (float as i64).into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(make_whole_numbers_integers),
        Value::Object(fields) => fields.values_mut().for_each(make_whole_numbers_integers),
        _ => {}
    }
}

/// The line and column of the deepest node on the way to `wanted`.
fn locate(text: &str, wanted: &str) -> (usize, usize) {
    enum Next {
        Key,
        Value(String),
        Index(usize),
    }
    let mut open: Vec<(String, Next)> = Vec::new();
    let mut best = None;
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if matches!(event, Event::MappingEnd | Event::SequenceEnd) {
            open.pop();
        }
        if !event.is_node() {
            continue;
        }
        let (pointer, starts_here) = match open.last_mut() {
            None => (String::new(), true),
            Some((parent, next)) => match std::mem::replace(next, Next::Key) {
                Next::Key => {
                    let pointer = child(parent, event.scalar().map_or("", |(key, _)| key));
                    *next = Next::Value(pointer.clone());
                    (pointer, true)
                }
                Next::Value(pointer) => (pointer, false),
                Next::Index(index) => {
                    *next = Next::Index(index + 1);
                    (format!("{parent}/{index}"), true)
                }
            },
        };
        if starts_here && wanted.strip_prefix(&pointer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
            best = Some((span.start.line(), span.start.col() + 1));
        }
        match event {
            Event::MappingStart(..) => open.push((pointer, Next::Key)),
            Event::SequenceStart(..) => open.push((pointer, Next::Index(0))),
            _ => {}
        }
    }
    best.unwrap_or((1, 1))
}

/// YAML that kubectl reads back as `value`. serde_yaml would write the string `yes` bare, as a boolean.
pub fn write(value: &impl serde::Serialize) -> anyhow::Result<String> {
    let mut expected = serde_json::to_value(value)?;
    make_whole_numbers_integers(&mut expected);
    let text = serde_saphyr::to_string(value)?;
    let read = parse("", &decode(text.as_bytes()).unwrap_or_default());
    // JSON is YAML too, and says any string exactly.
    match &read[..] {
        [Ok(document)] if document.value == expected => Ok(text),
        _ => Ok(serde_json::to_string_pretty(value)? + "\n"),
    }
}
