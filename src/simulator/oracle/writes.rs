//! The promises that hold for each write, judged at the moment when it is made.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    BASELINE, CUTOVER, EXPLAINED, GIVEN_BACK, LAST_COPY, LOST_PAGE, Oracle, READY_RESOURCE, REPLACED, SUSPENDED,
    Verdict, WAVES, approvals::MAY_LEAVE_NO_COPY, content, lasting::lasting_keys, require, volumes::DISCARDED,
};
use crate::{
    object::{Json, Key, borrowed::Stamp, marks},
    simulator::{
        fake::{Change, Servers},
        history::{Git, Plan},
        objects::{
            self, BROKEN, CLUSTERS, STORE, UPLOADS, WIDGET, has_broken_image, is_deleted, is_marked,
            is_marked_or_stamped, runs, serves,
        },
    },
    state::{Aim, Baseline, ObjectRecord},
};

fn is_pod(key: &Key) -> bool {
    key.id.kind.is("", "Pod")
}

/// The object on every cluster.
fn copies(key: &Key) -> [Key; 3] {
    CLUSTERS.map(|cluster| key.id.on(&cluster.into()))
}

/// Whether it is a workload whose volumes some plan has copied.
pub(super) fn is_copied(git: &Git, key: &Key) -> bool {
    [STORE, UPLOADS].contains(&&*key.id.name) && git.plans().any(|plan| plan.copy.is_some())
}

fn is_ready(widget: &Value) -> bool {
    !is_deleted(widget) && widget.condition_is("Ready") == Some(true)
}

impl Oracle {
    /// Whether Homeward may write there at all.
    pub(super) fn judge_permission(
        &self,
        servers: &Servers,
        key: &Key,
        change: &Change,
        suspended: &BTreeSet<Key>,
    ) -> Verdict {
        let foreign = self.replacements.foreign_record(servers, &key.cluster);
        require(foreign.is_none(), REPLACED, || {
            format!("{key} was written, and the record of {foreign:?} is about another cluster")
        })?;
        let mut subject = key.clone();
        if is_pod(key) {
            subject.id = objects::id(change.before.text("/metadata/ownerReferences/0/name"));
        }
        require(!suspended.contains(&subject), SUSPENDED, || format!("{key} was written"))
    }

    /// Of Homeward's or of Karmada's.
    pub(super) fn judge_write(&self, servers: &Servers, git: &Git, key: &Key, change: &Change) -> Verdict {
        if is_pod(key) || key.id.kind.is("batch", "Job") {
            return Ok(());
        }
        self.judge_the_traffic(servers, git, key, change)?;
        self.judge_the_waves(git, key, &change.after)?;
        self.judge_the_cutover(git, key, change)?;
        self.judge_the_baseline(key, change)?;
        // A handover is the one exception. `judge_what_runs` sees that it ends with a side that runs.
        if !is_copied(git, key) {
            self.judge_the_last_copy(servers, key, change)?;
        }
        self.judge_the_ready_resource(servers, key, change)
    }

    /// Any plan that has been committed may be in force, so one that allows the write is enough.
    fn judge_the_waves(&self, git: &Git, key: &Key, after: &Value) -> Verdict {
        let is_broken = has_broken_image(after.at("/spec/template")) || after.text("/spec/version") == BROKEN;
        if !is_marked(after) || !is_broken {
            return Ok(());
        }
        let allows = |plan: &Plan| {
            let position = plan.targets.iter().position(|target| *target == key.cluster.as_str());
            // With no source that reports, nothing says that a silent widget lacks an answer.
            let source_reports =
                plan.source.is_some_and(|(source, _)| is_ready(&self.start[&key.id.on(&source.into())]));
            let has_to_wait = plan.rollout.waves && (&*key.id.name != WIDGET || source_reports);
            plan.objects.get(&*key.id.name) == Some(&BROKEN) && position.is_some_and(|index| index == 0 || !has_to_wait)
        };
        require(git.plans().any(allows), WAVES, || format!("{} reached {}", key.id, key.cluster))
    }

    /// Whether the write carries out `retire: Delete`.
    fn deletes_a_source(&self, key: &Key, change: &Change) -> bool {
        is_deleted(&change.after) && self.pages.object_record(key).is_some_and(|record| record.aim == Aim::Absent)
    }

    fn judge_the_cutover(&self, git: &Git, key: &Key, change: &Change) -> Verdict {
        let stops = !runs(&change.after) && Stamp::of(&change.after).is_some();
        if !serves(&change.before) || !(stops || self.deletes_a_source(key, change)) {
            return Ok(());
        }
        // A handover also stops a target, to go back.
        let stops_it = |plan: &Plan| plan.retires(key.cluster.as_str(), &key.id.name) || is_copied(git, key);
        let automatic = git.plans().any(|plan| stops_it(plan) && !plan.rollout.manual);
        require(automatic || self.approvals.covers(&["Cutover", "VolumeNotEmpty", DISCARDED], key), CUTOVER, || {
            format!("{key} was retired")
        })
    }

    fn judge_the_baseline(&self, key: &Key, Change { before, after, .. }: &Change) -> Verdict {
        let Some(record) = self.pages.object_record(key) else {
            let creates_or_links = before.is_null() || content(before) == content(after);
            let restores_what_was_owned = creates_or_links && self.pages.is_stored_with_an_owner(key);
            return require(restores_what_was_owned, BASELINE, || format!("{key} was written with no record"));
        };
        let was_ours = is_marked(before) || before.annotation(marks::RETAINED).is_some();
        let loses_content = is_deleted(after) || is_marked(after);
        if before.is_null() || was_ours || !loses_content {
            return Ok(());
        }
        let mut original = content(before);
        if let Some(stamp) = Stamp::of(before) {
            stamp.give_back(&mut original);
        }
        let stored =
            matches!(&record.baseline, Baseline::Whole { object, .. } if content(&object.unpack()) == original);
        require(stored, BASELINE, || {
            format!("{key} was overwritten or deleted, and its baseline is {:?}", record.baseline)
        })
    }

    fn judge_the_last_copy(&self, servers: &Servers, key: &Key, Change { before, after, .. }: &Change) -> Verdict {
        let drains = Stamp::of(after).is_some() && after.int("/spec/replicas") < before.int("/spec/replicas");
        let goes_down = serves(before) && (!runs(after) || drains);
        if !goes_down || self.approvals.covers_a_copy(&MAY_LEAVE_NO_COPY, &key.id) {
            return Ok(());
        }
        // A revert rightly takes down all of a workload that only a plan had brought.
        let copies = copies(key);
        if !copies.iter().any(|copy| self.ran_at_the_start(copy)) {
            return Ok(());
        }
        let remains = copies.iter().filter(|copy| *copy != key).any(|copy| {
            let object = servers.member(copy);
            serves(object) || (runs(object) && !self.has_to_serve(copy))
        });
        require(remains, LAST_COPY, || format!("{key} went down"))
    }

    /// At rest. A suspension stops a handover wherever it is.
    pub fn judge_what_runs(&self, servers: &Servers, git: &Git) -> Verdict {
        for writer in [STORE, UPLOADS].map(|name| objects::key("blue", name)).iter().filter(|key| is_copied(git, key)) {
            let is_excused = !runs(&self.start[writer]) || self.approvals.covers_a_copy(&MAY_LEAVE_NO_COPY, &writer.id);
            let some_side_runs = copies(writer).iter().any(|copy| runs(servers.member(copy)));
            require(some_side_runs || is_excused, GIVEN_BACK, || format!("{} runs nowhere", writer.id))?;
        }
        Ok(())
    }

    fn ran_at_the_start(&self, key: &Key) -> bool {
        self.replacements.is_a_vanished_source(key) || (runs(&self.start[key]) && !self.replacements.is_abandoned(key))
    }

    /// A copy that no plan counts on may fail by itself, and that is not Homeward's to notice. A source that comes
    /// back has to serve only if it did before.
    pub(super) fn has_to_serve(&self, copy: &Key) -> bool {
        let is_home = self.pages.object_record(copy).is_some_and(|record| record.is_home());
        self.pages.plan_records().any(|record| {
            let is_target = record.version.claims.get(copy).is_some_and(|claim| !claim.is_source());
            let comes_back = record.dropped.get(copy).is_some_and(|dropped| dropped.claim.is_source() || is_home);
            is_target || (comes_back && self.sources.was_seen_serving(copy))
        })
    }

    fn judge_the_ready_resource(&self, servers: &Servers, key: &Key, change: &Change) -> Verdict {
        if &*key.id.name != WIDGET || !is_ready(&change.before) || !self.deletes_a_source(key, change) {
            return Ok(());
        }
        let remains = copies(key).iter().any(|copy| is_ready(servers.member(copy)));
        let approved = self.approvals.covers_a_copy(&MAY_LEAVE_NO_COPY, &key.id);
        require(remains || approved, READY_RESOURCE, || format!("{key} was deleted"))
    }

    /// While a page is lost, a record may still go only once its object needs it no more.
    pub(super) fn judge_dropped_record(
        &self,
        servers: &Servers,
        git: &Git,
        key: &Key,
        record: &ObjectRecord,
    ) -> Verdict {
        let object = servers.member(key);
        let is_missing = object.is_null() && matches!(record.baseline, Baseline::Whole { .. });
        if !is_missing && !is_marked_or_stamped(object) {
            return Ok(());
        }
        let excused = self.was_left_to_end(key) || (is_missing && lasting_keys(git).contains(key));
        require(excused, LOST_PAGE, || format!("the record of {key} was dropped"))
    }

    /// Of a Migration.
    pub(super) fn judge_status(
        &self,
        servers: &Servers,
        git: &Git,
        Change { id, before, after, .. }: &Change,
    ) -> Verdict {
        for part in after.items("/status/holds").iter().chain([after.at("/status")]) {
            let message = part.text("/message");
            require(!message.contains("working on"), EXPLAINED, || format!("{id} says: {message}"))?;
        }
        // Waiting for rest would miss a plan that says Ready too early, since the pods have ended by then.
        if after.text("/status/phase") != "Ready" || before.text("/status/phase") == "Ready" {
            return Ok(());
        }
        // A commit's id is its number, counted from one.
        let commit: usize = after.text("/status/commit").parse().unwrap_or(0);
        match commit.checked_sub(1).and_then(|index| git.0.get(index)?.get(&*id.name)) {
            Some(plan) => self.judge_the_pods(servers, plan),
            None => Ok(()),
        }
    }
}
