//! Reads YAML and JSON as kubectl does: YAML 1.1 scalars, merge keys, any Unicode encoding, and many documents.

use std::sync::Arc;

use serde_json::Value;
use serde_saphyr::{
    Error,
    budget::BudgetBreach,
    granit_parser::{Event, Parser},
};

use super::Problem;
use crate::object::json::child;

/// Deep enough for any CRD, and shallow enough that a Work around it stays within serde_json's limit of 128.
const MAX_DEPTH: usize = 100;
/// Per document, after aliases are expanded. An object that fits in etcd has far fewer.
const MAX_NODES: usize = 1_000_000;

/// One document, with its text so that an error can say where a field is.
#[derive(Clone, Debug)]
pub struct Document {
    pub value: Value,
    file: Arc<str>,
    text: Arc<str>,
    lines_before: usize,
}

impl Document {
    /// A problem at the field that `pointer` names, or as near to it as the document goes.
    pub fn problem(&self, pointer: &str, message: impl Into<String>) -> Problem {
        if self.text.is_empty() {
            return Problem::in_file(&self.file, message);
        }
        let (line, column) = locate(&self.text, pointer);
        Problem::at(&self.file, (line + self.lines_before, column), message)
    }

    /// For a program's output, whose lines are in no file.
    pub fn without_lines(self) -> Self {
        Self { text: "".into(), ..self }
    }

    pub fn has_lines(&self) -> bool {
        !self.text.is_empty()
    }
}

/// The text of a file in UTF-8 or UTF-16, with Unix line ends.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, []) = bytes.as_chunks() else { return None };
        String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes {
        [0xFF, 0xFE, ..] | [1..=127, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=127, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).ok()?,
    };
    if !text.bytes().any(|byte| matches!(byte, b'\r' | 0xEF)) {
        return Some(text);
    }
    // Files that were joined with `cat` have a byte order mark at the start of each part.
    Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n"))
}

pub fn not_unicode(file: &str, bytes: &[u8]) -> Problem {
    let valid = std::str::from_utf8(bytes).map_or_else(|error| error.valid_up_to(), str::len);
    let line = 1 + bytes[..valid].iter().filter(|byte| **byte == b'\n').count();
    Problem::at(file, (line, 1), "this is not UTF-8 or UTF-16 text; save the file as UTF-8")
}

/// Every document that is not empty. One that is broken does not hide those after it.
pub fn parse(file: &str, text: &str) -> Vec<Result<Document, Problem>> {
    let file: Arc<str> = file.into();
    let mut documents = Vec::new();
    for (lines_before, text) in split(text) {
        match values(text) {
            Ok(values) => {
                let text: Arc<str> = text.into();
                documents.extend(values.into_iter().filter(|value| !value.is_null()).map(|mut value| {
                    make_whole_numbers_integers(&mut value);
                    Ok(Document { value, file: file.clone(), text: text.clone(), lines_before })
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
    let (mut start, mut end, mut lines_before) = (0, 0, 0);
    let mut after_directive = false;
    for (number, line) in text.split_inclusive('\n').enumerate() {
        let separator =
            line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        if separator && !after_directive {
            parts.push((lines_before, &text[start..end]));
            (start, lines_before) = (end, number);
        }
        after_directive = line.starts_with("%YAML") || line.starts_with("%TAG");
        end += line.len();
    }
    parts.push((lines_before, &text[start..]));
    parts
}

fn values(text: &str) -> Result<Vec<Value>, Box<Error>> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_str_multiple_with_options(text, options).or_else(|error| {
        // JSON objects one after another, as `jq` writes them, are not YAML.
        let syntax = !matches!(error, Error::DuplicateMappingKey { .. } | Error::Budget { .. });
        let stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        let stream = (syntax && text.trim_start().starts_with('{')).then(|| stream.collect::<Result<Vec<_>, _>>());
        stream.and_then(Result::ok).ok_or_else(|| Box::new(error))
    })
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
            if let Some(whole) = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 9e18) {
                *value = (whole as i64).into();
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
