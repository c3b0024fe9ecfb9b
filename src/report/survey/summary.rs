//! The counts and phrases that every form of a survey shows.

use std::collections::BTreeMap;

use crate::{
    estate::{Group, State},
    kinds::pods,
    state::Finding,
    survey::{Row, Survey},
    words::{count, gather, some},
};

/// In the order in which a progress bar fills.
pub const STATES: [(State, &str); 4] = [
    (State::Moved, "moved"),
    (State::Moving, "moving"),
    (State::Planned, "planned"),
    (State::NotPlanned, "not planned"),
];

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub blockers: usize,
    pub warnings: usize,
}

impl Tally {
    fn add(&mut self, finding: &Finding) {
        if finding.is_a_blocker() { self.blockers += 1 } else { self.warnings += 1 }
    }

    /// Empty if there are none.
    pub fn in_words(self) -> String {
        let parts = [(self.blockers, "blocker"), (self.warnings, "warning")].into_iter();
        Vec::from_iter(parts.filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun))).join(", ")
    }
}

pub struct Summary<'a> {
    pub survey: &'a Survey,
    all: Tally,
    by_namespace: BTreeMap<&'a str, Tally>,
}

impl<'a> Summary<'a> {
    pub fn of(survey: &'a Survey) -> Self {
        let mut summary = Self { survey, all: Tally::default(), by_namespace: BTreeMap::new() };
        for finding in &survey.findings {
            let namespace = if finding.kind == "Namespace" { &finding.name } else { &finding.namespace };
            summary.by_namespace.entry(namespace).or_default().add(finding);
            summary.all.add(finding);
        }
        summary
    }

    pub fn blockers(&self) -> usize {
        self.all.blockers
    }

    pub fn findings_in(&self, namespace: &str) -> Tally {
        self.by_namespace.get(namespace).copied().unwrap_or_default()
    }

    pub fn in_state(&self, state: State) -> usize {
        self.survey.namespaces.iter().filter(|row| row.state == state).count()
    }

    /// Such as "blue to green".
    pub fn route(&self) -> String {
        let Survey { cluster, to, .. } = self.survey;
        to.as_ref().map_or(cluster.to_string(), |to| format!("{cluster} to {to}"))
    }

    pub fn headline(&self) -> String {
        if self.survey.namespaces.is_empty() {
            return format!("{} has only its own namespaces.", self.survey.cluster);
        }
        let states =
            STATES.iter().map(|(state, words)| (self.in_state(*state), words)).filter(|(number, _)| *number > 0);
        let states = some(states.map(|(number, words)| format!("{number} {words}")), STATES.len());
        let namespaces = count(self.survey.namespaces.len(), "namespace");
        format!("{}: {namespaces}, {states}. {}", self.route(), self.verdict())
    }

    pub fn verdict(&self) -> String {
        let findings = if self.survey.findings.is_empty() { "No findings".into() } else { self.all.in_words() };
        let hint = if self.survey.to.is_some() { "" } else { "; add --to to check a target" };
        format!("{findings}{hint}.")
    }

    pub fn steps(&self) -> Vec<(usize, Vec<&'a Group>)> {
        gather(self.survey.order.iter().map(|group| (group.step, group)))
    }

    pub fn cells(&self, row: &Row) -> [String; 7] {
        let cells = [
            row.name.to_string(),
            format!("{:?}", row.state),
            row.workloads.to_string(),
            volumes(row),
            Vec::from_iter(row.managed_by.iter().map(String::as_str)).join(", "),
            self.findings_in(&row.name).in_words(),
            some(&row.calls, 6),
        ];
        cells.map(|cell| if cell.is_empty() { "-".into() } else { cell })
    }
}

/// Such as "2 (15Gi)". Empty if there are none.
pub fn volumes(row: &Row) -> String {
    let size = pods::show(i128::from(row.volume_bytes) * 1_000_000_000);
    if row.volumes == 0 { String::new() } else { format!("{} ({size})", row.volumes) }
}

/// Such as "db, (cart and stock together)".
pub fn in_words(groups: &[&Group]) -> String {
    let one = |group: &&Group| match &group.namespaces[..] {
        [only] => only.to_string(),
        circle => format!("({} together)", some(circle, usize::MAX)),
    };
    Vec::from_iter(groups.iter().map(one)).join(", ")
}
