//! The promises about the data in volumes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::verdict::{Verdict, require};
use crate::{
    object::{Json, Key, ObjectId},
    simulator::{
        disks::{Copied, claims_of, is_a_helper},
        fake::Servers,
        history::Git,
    },
};

pub const ONE_WRITER: &str = "the two sides of a volume never have writers at once";
pub const ONLY_COPY_OF_A_WRITE: &str = "no volume with the only copy of a write is overwritten unapproved";
pub const WHOLE: &str = "nothing starts on a half-written volume, and nothing is copied from one";
pub const NO_WRITE_LOST: &str = "a workload starts on all that it has written, unless that is discarded";
pub const NO_HELPERS: &str = "helper pods are cleaned up";

#[derive(Default)]
pub struct Volumes {
    /// For each claim, the writes that a pod which starts on it has to find.
    acknowledged: BTreeMap<ObjectId, BTreeSet<u64>>,
    /// The claims whose handover has failed. Their old side may start once without the new side's writes.
    given_back: BTreeSet<ObjectId>,
    /// The reasons of the holds that a person has approved.
    approved: BTreeSet<String>,
}

/// What a person answers `VolumeWrites` with, to go on without the writes.
pub const DISCARDED: &str = "discarded";

/// A plan that does not copy has its own rules: a person moves the data, and both sides may run.
fn every_plan_copies(git: &Git) -> bool {
    git.plans().all(|plan| plan.copy.is_some())
}

impl Volumes {
    pub fn note_write(&mut self, claim: &Key, write: u64) {
        self.acknowledged.entry(claim.id.clone()).or_default().insert(write);
    }

    pub fn note_approval(&mut self, reason: &str) {
        self.approved.insert(reason.into());
    }

    /// `page` is a page of the ledger, as JSON.
    pub fn note_page(&mut self, page: &Value) {
        let failed = page.fields("/volumes").filter(|(_, custody)| custody.has("/failure"));
        self.given_back.extend(failed.map(|(key, _)| key.parse::<Key>().unwrap().id));
    }

    pub fn judge_a_new_pod(&mut self, servers: &Servers, git: &Git, key: &Key, pod: &Value) -> Verdict {
        for claim in claims_of(pod).into_iter().filter(|_| !is_a_helper(pod)).map(|claim| claim.on(&key.cluster)) {
            let disk = servers.disks.of(&claim);
            require(!disk.is_torn || self.approved.contains("VolumeHalfWritten"), WHOLE, || {
                format!("{key} starts on a half-written {claim}")
            })?;
            if !every_plan_copies(git) {
                continue;
            }
            let rival = servers.writers().into_iter().find(|(other, _)| other.id == claim.id && *other != claim);
            require(rival.is_none(), ONE_WRITER, || {
                format!("{key} starts while {:?} is mounted", rival.map(|(claim, _)| claim.to_string()))
            })?;

            let acknowledged = self.acknowledged.entry(claim.id.clone()).or_default();
            if !acknowledged.is_subset(&disk.writes) {
                let is_discarded =
                    self.approved.contains(DISCARDED) || git.plans().any(|plan| plan.copy == Some("Discard"));
                require(self.given_back.remove(&claim.id) || is_discarded, NO_WRITE_LOST, || {
                    format!(
                        "{key} starts without the writes {:?}",
                        acknowledged.difference(&disk.writes).take(5).collect::<Vec<_>>()
                    )
                })?;
                *acknowledged = disk.writes;
            }
        }
        Ok(())
    }

    pub fn judge_a_copy(&self, servers: &Servers, Copied { from, to, sent, overwritten }: &Copied) -> Verdict {
        let is_mended = self.approved.contains("VolumeHalfWritten");
        require(!sent.is_torn || is_mended, WHOLE, || format!("the half-written {from} is copied"))?;
        let is_in_use = servers.writers().iter().any(|(claim, _)| claim == to);
        require(!is_in_use, ONE_WRITER, || format!("{to} is copied into while a pod mounts it"))?;
        let is_nowhere = |write: &&u64| servers.disks.by_claim.values().all(|disk| !disk.writes.contains(write));
        let lost = overwritten.writes.difference(&sent.writes).find(is_nowhere);
        require(lost.is_none() || self.approved.contains("VolumeNotEmpty"), ONLY_COPY_OF_A_WRITE, || {
            format!("{to} had the only copy of the write {lost:?}")
        })
    }
}

pub fn judge_the_helpers(servers: &Servers) -> Verdict {
    let left = servers.objects.values().flatten().find(|(_, object)| is_a_helper(object));
    require(left.is_none(), NO_HELPERS, || format!("{:?} is left", left.map(|(id, _)| id.to_string())))
}
