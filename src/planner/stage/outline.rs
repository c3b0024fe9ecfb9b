//! One plan's changes, as the stages see them when they write the diff's order.

use std::collections::BTreeMap;

use crate::{
    object::{Cluster, PlanName},
    plan::{procedure::Hook, rollout::Cutover, spec::HookPoint},
    planner::{
        gate::{VolumeMove, cutover},
        step::Action,
    },
    state::{
        PlanRecord,
        passage::{Milestone, Passage},
    },
    words::{gather, some},
};

/// How many clusters or plans a line names.
pub const NAMED: usize = 4;

pub struct Outline<'a> {
    pub record: &'a PlanRecord,
    pub changes: Vec<OutlinedChange<'a>>,
    /// The plans that depend on this one, and take something down as well.
    pub dependents: Vec<&'a PlanName>,
    pub volumes: &'a [VolumeMove],
}

pub struct OutlinedChange<'a> {
    pub cluster: &'a Cluster,
    pub action: Action,
    pub wave: u32,
    pub sync_wave: u32,
    pub down: bool,
    pub cuts_over: bool,
    /// Only its Work changes, and the object stays as it is.
    pub work_only: bool,
}

impl<'a> Outline<'a> {
    pub(super) fn changes_an_object(&self) -> bool {
        self.changes.iter().any(|change| !change.work_only)
    }

    pub(super) fn incoming(&self) -> Vec<&OutlinedChange<'a>> {
        self.changes
            .iter()
            .filter(|change| !change.work_only && !change.down && change.action != Action::Shift)
            .collect()
    }

    pub(super) fn outgoing(&self) -> Vec<&OutlinedChange<'a>> {
        self.changes.iter().filter(|change| !change.work_only && change.down).collect()
    }

    pub(super) fn has_traffic(&self) -> bool {
        self.record.shifts_traffic() || self.outgoing().iter().any(|change| change.cuts_over)
    }

    /// The plan's passage, if that has yet to reach `milestone`.
    pub(super) fn passage_before(&self, milestone: Milestone) -> Option<&'a Passage> {
        self.record.passage_ahead().filter(|passage| passage.milestone < milestone)
    }

    /// A line for each hook that has yet to run at `point`.
    pub(super) fn hooks(&self, point: HookPoint) -> Vec<String> {
        let Some(passage) = self.passage_before(Milestone::after(point)) else { return Vec::new() };
        let when = if point == HookPoint::BeforeStart { "Before any workload starts, run" } else { "Run" };
        let line = |hook: &Hook| {
            let mut clusters = passage.clusters_of(hook);
            clusters.retain(|cluster| passage.run_of(hook, cluster).is_none());
            (!clusters.is_empty()).then(|| format!("{when} the hook {} on {}.", hook.name, some(clusters, NAMED)))
        };
        passage.hooks_at(point).filter_map(line).collect()
    }

    pub(super) fn pause(&self) -> Cutover {
        cutover::pause_ahead(self.record, || self.has_traffic())
    }

    /// Whether it tries a version out, as opposed to going back to one that has been Ready, or to none.
    pub(super) fn tries_a_new_version(&self) -> bool {
        self.record.removal.is_none() && !self.record.is_returning()
    }

    pub(super) fn suspension(&self) -> Option<String> {
        let suspended =
            self.changes.iter().map(|change| change.cluster).filter(|cluster| self.record.suspension.covers(cluster));
        let clusters: Vec<_> =
            gather(suspended.map(|cluster| (cluster, ()))).into_iter().map(|(cluster, _)| cluster).collect();
        (!clusters.is_empty()).then(|| format!("Write nothing to {} until the suspension ends.", some(clusters, NAMED)))
    }

    /// A line for each set of clusters that have the same done to them.
    pub(super) fn work(&self, changes: &[&OutlinedChange<'_>]) -> Vec<String> {
        let by_cluster = gather(changes.iter().map(|change| (change.cluster, change.action)));
        let alike = gather(by_cluster.into_iter().map(|(cluster, actions)| (count(actions), cluster)));
        alike
            .into_iter()
            .map(|(counts, clusters)| format!("On {}: {}.", some(clusters, NAMED), self.in_words(&counts)))
            .collect()
    }

    fn in_words(&self, counts: &BTreeMap<Action, usize>) -> String {
        let mut parts: Vec<String> =
            counts.iter().map(|(action, number)| format!("{} {number}", action.verb())).collect();
        if let Some(eviction) = &self.record.version.rollout.eviction
            && (counts.contains_key(&Action::Retire)
                || (counts.contains_key(&Action::Delete) && self.record.rollout_state.going_back))
        {
            parts.push(format!("pod by pod ({:?})", eviction.policy));
        }
        parts.join(", ")
    }
}

fn count(actions: Vec<Action>) -> BTreeMap<Action, usize> {
    let mut counts = BTreeMap::new();
    for action in actions {
        *counts.entry(action).or_default() += 1;
    }
    counts
}
