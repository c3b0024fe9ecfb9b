//! Makes the records that put new versions in force.
//!
//! A removal is a version with no claims. The claims that a version drops stay in the record until their objects have
//! been put back, and that is all there is to a rollback.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    admission::{Admission, PlanRecords, trace},
    fallback,
    others::Others,
    removal::Removed,
};
use crate::{
    head::{Head, Trace},
    object::{Cluster, Key, PlanName},
    plan::{Claim, Exit, Suspension, Version},
    state::{DroppedClaim, PlanRecord, Removal},
};

pub fn candidates_and_removals(head: &Head, stored: &PlanRecords, removed: &Removed, admission: &mut Admission) {
    let others = Others::new(head, stored);
    let never_accepted = PlanRecord::default();
    for (name, plan) in &mut admission.plans {
        let old = stored.get(name).map_or(&never_accepted, |old| &**old);
        let removal = removed.get(name).copied();
        let succession = Succession { head, name, old, trace: trace(head, name, old), others: &others };
        if removal.is_some() {
            plan.record = Some(succession.record(succession.version_after_removal(), removal).into());
        } else if plan.issue.is_none()
            && let Some(version) = plan.candidate.take()
        {
            plan.record = Some(succession.record(version, None).into());
        }
        if let Some(record) = &mut plan.record {
            follow_git(head, name, record);
        }
    }
}

/// What a record takes from the head even if the version there is not accepted.
fn follow_git(head: &Head, name: &PlanName, record: &mut Arc<PlanRecord>) {
    let Some(plan) = head.catalog.plans.get(name) else { return };
    let Ok(declared) = &plan.version else { return };
    if record.suspension != declared.suspension {
        Arc::make_mut(record).suspension = declared.suspension.clone();
    }
    // A removal is proved from the record's file and commit, so those have to follow a rebase or a `git mv`.
    let rebased = trace(head, name, record).is_some_and(|trace| !trace.continuous) && record.commit != head.commit.id;
    if record.removal.is_none() && (rebased || record.file != plan.file) {
        let record = Arc::make_mut(record);
        record.file = plan.file.clone();
        record.commit = head.commit.id.clone();
    }
}

/// One plan's change from the version in force to another.
struct Succession<'a> {
    head: &'a Head,
    name: &'a PlanName,
    old: &'a PlanRecord,
    trace: Option<&'a Trace>,
    others: &'a Others<'a>,
}

impl Succession<'_> {
    /// The last valid version in Git's history, if Homeward never had that in force.
    fn skipped(&self) -> Option<&Version> {
        self.trace?.skipped.as_deref()
    }

    /// It has no claims, and the windows, the cutover and the hooks that the plan last had in Git.
    fn version_after_removal(&self) -> Arc<Version> {
        let last = self.skipped().unwrap_or(&self.old.version);
        let (rollout, procedure) = (last.rollout.clone(), last.procedure.clone());
        Arc::new(Version { claims: [].into(), manifests: [].into(), rollout, procedure, ..(*self.old.version).clone() })
    }

    fn record(&self, version: Arc<Version>, removal: Option<Removal>) -> PlanRecord {
        let Self { head, name, old, .. } = *self;
        let file = head.catalog.plans.get(name).map_or(&old.file, |plan| &plan.file).clone();
        let dropped = self.dropped_claims(&version);
        let mut record = PlanRecord { file, version, dropped, removal, ..old.clone() };

        let only_copies_changed = old.removal.is_none()
            && removal.is_none()
            && old.version.digest == record.version.digest
            && old.rollout_state.failure.is_none();
        if only_copies_changed {
            // Copied dependencies that follow their originals make no new version. They are a change all the same,
            // so a plan that was at rest waits for a window again.
            if old.rollout_state.ready {
                record.rollout_state.passed = None;
            }
            return record;
        }
        record.rollout_state = fallback::first_state(head, name, old, &record, self.others);
        record.commit = head.commit.id.clone();
        record.change = head.blame.get(name).unwrap_or(&head.commit).clone();
        record.summary = record.version.summarise_change_from(&old.version);
        record.suspension = Suspension::None;
        if record.version.rollout.cutover.pauses() {
            record.without_traffic.extend(self.new_targets(&record.version));
        }
        record
    }

    /// The clusters on which neither this plan nor another has run any of the version's objects.
    fn new_targets(&self, version: &Version) -> BTreeSet<Cluster> {
        let applied = version.claims.iter().filter(|(key, claim)| claim.is_applied() && !key.id.is_namespace());
        let mut new: BTreeSet<Cluster> = applied.clone().map(|(key, _)| key.cluster.clone()).collect();
        let of_others = applied.map(|(key, _)| key).filter(|key| self.others.runs_for_another(key, self.name));
        for key in self.old.claims().map(|(key, _)| key).chain(of_others) {
            new.remove(&key.cluster);
        }
        new
    }

    /// The claims that `version` lacks. Each gets the safest policy of the old record, the history between, and
    /// `version`, so that `preserve` can be set and the plan removed in one push.
    fn dropped_claims(&self, version: &Version) -> BTreeMap<Key, DroppedClaim> {
        let mut dropped = self.old.dropped.clone();
        dropped.retain(|key, earlier| earlier.preserves || !version.claims.contains_key(key));
        for (key, earlier) in dropped.iter_mut().filter(|(_, earlier)| !earlier.claim.is_source()) {
            earlier.claim.exit = self.safest_exit(version, key, &earlier.claim);
        }

        for (key, claim) in self.old.version.claims.iter().filter(|(key, _)| !version.claims.contains_key(*key)) {
            let mut claim = claim.clone();
            let last_in_git = self.trace.and_then(|trace| trace.last_claims.get(key));
            // `onRevert` may have been changed in the same push that removes the plan.
            if let Some(writes) = last_in_git.and_then(|last| last.writes.as_ref()).filter(|_| claim.writes.is_some()) {
                claim.writes = Some(writes.clone());
            }
            claim.disposable &= last_in_git.is_none_or(|last| last.disposable);
            claim.exit = self.safest_exit(version, key, &claim).max(last_in_git.map_or(Exit::Revert, |last| last.exit));
            let is_preserved_target = claim.exit != Exit::Revert && claim.is_applied();
            let preserves = (is_preserved_target && self.others.runs_for_another(key, self.name))
                || dropped.get(key).is_some_and(|earlier| earlier.preserves);
            dropped.insert(key.clone(), DroppedClaim { claim, preserves });
        }
        self.preserve_copies_of_finalized_sources(&mut dropped);
        dropped
    }

    fn safest_exit(&self, version: &Version, key: &Key, claim: &Claim) -> Exit {
        let versions = [Some(version), self.skipped()].into_iter().flatten();
        let exits = versions.map(|version| version.policy_on(&key.cluster).exit);
        // An object's `on-removal: delete` overrides its plan's `preserve`, but a finalized plan never deletes.
        exits.filter(|exit| !claim.disposable || *exit == Exit::Finalize).fold(claim.exit, Exit::max)
    }

    /// Once a source is let go of for good there is nothing to go back to, so its copies outlast any later revert.
    fn preserve_copies_of_finalized_sources(&self, dropped: &mut BTreeMap<Key, DroppedClaim>) {
        let Some(source) = &self.old.version.source else { return };
        for (key, claim) in self.old.version.claims.iter().filter(|(_, claim)| claim.is_applied()) {
            let original = key.id.on(&source.cluster);
            let is_finalized = dropped.get(&original).is_some_and(|original| original.claim.exit == Exit::Finalize);
            if is_finalized && !self.others.is_claimed_at_head(&original) {
                let claim = Claim { exit: Exit::Finalize, ..claim.clone() };
                dropped.entry(key.clone()).or_insert(DroppedClaim { claim, preserves: true }).preserves = true;
            }
        }
    }
}
