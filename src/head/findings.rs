//! What a reading of Git is asked, and what it finds.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    git::Commit,
    object::{Digest, Key, PlanName},
    plan::{Catalog, Claim, Problem, Scopes, Version},
    state::PlanRecord,
};

/// What the hub knows, which decides what to look for.
#[derive(Clone, Debug, Default)]
pub struct Question {
    pub records: BTreeMap<PlanName, Arc<PlanRecord>>,
    pub scopes: Scopes,
    /// The hub has no state at all. It may be new, or it may have been lost.
    pub blank: bool,
    /// The commit that was read last. If the head is still there, it is not read again.
    pub known: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Head {
    pub commit: Commit,
    pub catalog: Catalog,
    /// For each plan that is in force.
    pub traces: BTreeMap<PlanName, Trace>,
    /// For each plan that differs from the one in force: the commit that made the difference.
    pub blame: BTreeMap<PlanName, Commit>,
    /// For the same plans: every commit that changed each since its version in force, oldest first.
    pub changes: BTreeMap<PlanName, Vec<String>>,
    /// Plans that were removed lately, if the hub is blank. Members may still carry their marks.
    pub removed_plans: BTreeMap<PlanName, Arc<Version>>,
}

impl Head {
    /// As if it had only these plans.
    pub fn within(&self, plans: &BTreeSet<PlanName>) -> Self {
        fn pick<T: Clone>(all: &BTreeMap<PlanName, T>, plans: &BTreeSet<PlanName>) -> BTreeMap<PlanName, T> {
            plans.iter().filter_map(|name| Some((name.clone(), all.get(name)?.clone()))).collect()
        }
        let Catalog { plans: all, suspects, nameless } = &self.catalog;
        Self {
            commit: self.commit.clone(),
            catalog: Catalog { plans: pick(all, plans), suspects: suspects.clone(), nameless: nameless.clone() },
            traces: pick(&self.traces, plans),
            blame: pick(&self.blame, plans),
            changes: pick(&self.changes, plans),
            removed_plans: BTreeMap::new(),
        }
    }
}

/// The history of one plan since its version in force.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The commit of that version. A trace is void once the record has moved on.
    pub since: String,
    /// The head descends from that commit.
    pub continuous: bool,
    /// Why a plan that has vanished, or the objects that a plan drops, may not have been removed on purpose.
    pub doubt: Option<Doubt>,
    /// The last valid version before the head, if Homeward never accepted it.
    pub skipped: Option<Arc<Version>>,
    /// For claims that the head drops, the last that history has of them.
    pub last_claims: BTreeMap<Key, Claim>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// Its own file, or that of a `Cluster` which it selected, is still there and is broken.
    Broken(Problem),
    /// A broken file that changed since could be the plan under another name.
    Hidden(Problem),
    /// It is in this file, outside `--path`.
    Moved(String),
    /// This file, the plan's own or one that its objects came from, is still there but holds no document.
    Emptied(String),
    /// This values file of a chart has been emptied or deleted.
    ValuesLost(String),
    NotInHistory,
}

/// Two revisions, with only the plans that a change between them may touch.
pub struct Comparison {
    /// The records that the hub would have if the base were in force.
    pub base: BTreeMap<PlanName, Arc<PlanRecord>>,
    /// The base's plans that are not valid, and that the head still has.
    pub invalid: Vec<PlanName>,
    /// Those that it does not. A plan whose name cannot be read goes by that of its file.
    pub invalid_and_gone: Vec<PlanName>,
    /// The encrypted files that have changed, and for which there is no key.
    pub unread: BTreeSet<String>,
    pub head: Head,
    /// The names of all of the head's plans.
    pub plans: BTreeSet<PlanName>,
}

impl Question {
    /// The records of the plans that have not been removed.
    pub fn in_force(&self) -> impl Iterator<Item = (&PlanName, &Arc<PlanRecord>)> {
        self.records.iter().filter(|(_, record)| record.removal.is_none())
    }

    /// The digest of the plan's version in force. None if the hub has no such plan, or it has been removed.
    pub fn in_force_digest(&self, name: &PlanName) -> Option<Digest> {
        self.records.get(name).filter(|record| record.removal.is_none()).map(|record| record.version.digest)
    }
}
