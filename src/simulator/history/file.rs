//! A history as a file in `tests/histories`: JSON with the defaults left out, and one event on each line.

use std::{collections::BTreeMap, fmt, fs, path::Path};

use serde::Serialize;

use super::History;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/histories");

impl History {
    /// The history's names are slices of the text, so that is never freed.
    pub fn parse(text: String) -> serde_json::Result<Self> {
        let text: &'static str = text.leak();
        serde_json::from_str(text)
    }

    /// Every stored history, by the name of its file.
    pub fn stored() -> BTreeMap<String, Self> {
        let mut histories = BTreeMap::new();
        for file in fs::read_dir(FOLDER).unwrap() {
            let name = file.unwrap().file_name().into_string().unwrap();
            let text = fs::read_to_string(Path::new(FOLDER).join(&name)).unwrap();
            let history = Self::parse(text).unwrap_or_else(|error| panic!("tests/histories/{name}: {error}"));
            histories.insert(name, history);
        }
        histories
    }
}

/// No name in a history has a comma or a colon.
fn one_line(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap().replace(',', ", ").replace(':', ": ")
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { karmada, pods, slow_pods, volumes, owners, start, events } = self;
        writeln!(f, "{{")?;
        for (name, is_set) in [("karmada", karmada), ("pods", pods), ("slow_pods", slow_pods), ("volumes", volumes)] {
            if *is_set {
                writeln!(f, "  \"{name}\": true,")?;
            }
        }
        if !owners.is_empty() {
            writeln!(f, "  \"owners\": {},", one_line(owners))?;
        }
        let clusters = start.iter().map(|(cluster, objects)| format!("    \"{cluster}\": {}", one_line(objects)));
        writeln!(f, "  \"start\": {{\n{}\n  }},", Vec::from_iter(clusters).join(",\n"))?;
        let events = events.iter().map(|event| format!("    {}", one_line(event)));
        writeln!(f, "  \"events\": [\n{}\n  ]\n}}", Vec::from_iter(events).join(",\n"))
    }
}

#[test]
fn a_printed_history_reads_back_the_same() {
    for history in (0..200).map(History::random) {
        assert_eq!(History::parse(history.to_string()).unwrap(), history);
    }
}
