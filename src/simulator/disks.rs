//! What the volumes hold: the numbers of the writes that have reached each.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    api::{Files, Owner},
    object::{Json, Key, ObjectId, marks},
    world::Pod,
};

#[derive(Clone, Default)]
pub struct Disk {
    pub writes: BTreeSet<u64>,
    /// A copy into it was broken off, or was made from a volume in use.
    pub is_torn: bool,
}

/// What a helper pod has done, for the oracle to judge.
pub struct Copied {
    pub from: Key,
    pub to: Key,
    pub sent: Disk,
    pub overwritten: Disk,
}

#[derive(Default)]
pub struct Disks {
    /// No history deletes a volume claim, so its Key will do.
    pub by_claim: BTreeMap<Key, Disk>,
    pub copies: Vec<Copied>,
    last_write: u64,
}

impl Disks {
    pub fn of(&self, claim: &Key) -> Disk {
        self.by_claim.get(claim).cloned().unwrap_or_default()
    }

    pub fn write(&mut self, claim: &Key) -> u64 {
        self.last_write += 1;
        self.by_claim.entry(claim.clone()).or_default().writes.insert(self.last_write);
        self.last_write
    }

    /// An unfinished copy has sent every other write.
    pub fn copy(&mut self, from: &Key, to: &Key, is_finished: bool, is_in_use: bool) {
        let sent = self.of(from);
        let writes = sent.writes.iter().copied().filter(|write| is_finished || write % 2 == 0).collect();
        let disk = Disk { writes, is_torn: !is_finished || is_in_use };
        let overwritten = self.by_claim.insert(to.clone(), disk).unwrap_or_default();
        self.copies.push(Copied { from: from.clone(), to: to.clone(), sent, overwritten });
    }

    pub fn list(&self, claim: &Key) -> Files {
        let mut files = Files::default();
        files.is_writable = true;
        for write in self.of(claim).writes {
            files.add(&write.to_string(), 1, Owner::default());
        }
        files
    }
}

pub fn is_a_helper(pod: &Value) -> bool {
    pod.label(marks::VOLUME_HELPER).is_some()
}

pub fn claims_of(pod: &Value) -> Vec<ObjectId> {
    let mut needs = Pod::new(pod, "").needs;
    needs.retain(|id| id.kind.is("", "PersistentVolumeClaim"));
    needs
}
