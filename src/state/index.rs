//! The ConfigMap beside the ledger's Secrets. It says which pages exist, so that a deleted one is not taken for empty.
//!
//! A page is added here after it has been created, and taken out before it is deleted. So a writer that is killed
//! never leaves a page listed that is not there.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    custody::{IdleClaim, IdleContents},
    format::{FORMAT, Unusable},
    page::header,
};
use crate::object::{Json, Key};

pub const INDEX: &str = "ledger";
/// A ConfigMap holds 1 MiB, and a Key at most some 600 bytes. The oldest make room.
const LEFT_BEHIND_KEPT: usize = 1500;
/// One takes some 300 bytes.
const IDLE_CLAIMS_KEPT: usize = 2000;
/// How long `status` tells of a repair.
const REPAIR_SHOWN: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LedgerIndex {
    pub pages: BTreeSet<usize>,
    /// The Secrets that a writer has written back from its memory, and when.
    pub repaired: BTreeMap<String, Timestamp>,
    /// Workloads whose volumes a revert has left behind with old data. This outlasts their plan.
    pub left_behind: BTreeMap<Key, Timestamp>,
    /// The volume claims that Homeward has copied into or out of, and that are not in use. It outlasts their plan.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub idle_claims: BTreeMap<Key, IdleClaim>,
    /// The metadata of the ConfigMap, if it exists.
    #[serde(skip)]
    pub stored: Option<Value>,
}

impl LedgerIndex {
    /// None if it cannot be read. The pages can tell most of what it held.
    pub fn decode(config_map: &Value) -> Result<Option<Self>, Unusable> {
        if let Ok(format) = config_map.text("/data/format").parse::<u64>()
            && format > FORMAT.into()
        {
            return Err(Unusable::Newer(format!("ConfigMap {INDEX}"), format));
        }
        let index: Option<Self> = serde_json::from_str(config_map.text("/data/index")).ok();
        Ok(index.map(|index| Self { stored: Some(header(config_map)), ..index }))
    }

    pub fn encode(&self, namespace: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": INDEX, "namespace": namespace},
            "data": {"format": FORMAT.to_string(), "index": json!(self).to_string()},
        })
    }

    pub fn leave_behind(&mut self, key: Key, time: Timestamp) {
        if self.left_behind.len() >= LEFT_BEHIND_KEPT {
            let oldest = self.left_behind.iter().min_by_key(|(_, time)| **time).map(|(key, _)| key.clone());
            self.left_behind.retain(|key, _| Some(key) != oldest.as_ref());
        }
        self.left_behind.insert(key, time);
    }

    pub fn note_idle(&mut self, key: Key, claim: IdleClaim) {
        if self.idle_claims.len() >= IDLE_CLAIMS_KEPT && !self.idle_claims.contains_key(&key) {
            // Forgetting a whole one only costs an approval, so those make room first.
            let rank = |claim: &IdleClaim| (claim.contents == IdleContents::HalfWritten, claim.since);
            let first = self.idle_claims.iter().min_by_key(|(_, claim)| rank(claim)).map(|(key, _)| key.clone());
            self.idle_claims.retain(|key, _| Some(key) != first.as_ref());
        }
        self.idle_claims.insert(key, claim);
    }

    /// A line for each recent repair.
    pub fn warnings(&self, now: Timestamp) -> Vec<String> {
        let recent = self.repaired.iter().filter(|(_, time)| now.duration_since(**time) < REPAIR_SHOWN);
        let warning = |(name, time)| {
            format!(
                "the Secret {name} was damaged or deleted, and was written back from memory at {time:.0}; \
                 find out what changed it"
            )
        };
        recent.map(warning).collect()
    }
}
