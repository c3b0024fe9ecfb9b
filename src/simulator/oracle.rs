//! The promises, judged from what the servers hold and never from the planner's own view.
//!
//! [`writes`] judges each write as it is made, and [`rest`] the state once nothing moves. A promise is excused only
//! for the objects that the cause touches. The other modules keep track of those causes.

mod approvals;
mod hooks;
mod lasting;
mod pages;
mod replacements;
mod rest;
mod sources;
pub mod traffic;
mod verdict;
pub mod volumes;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use serde_json::Value;

pub use self::verdict::{Failure, Verdict, require};
use self::{
    approvals::Approvals, hooks::Hooks, pages::Pages, replacements::Replacements, sources::Sources, volumes::Volumes,
};
use super::{
    fake::{Change, Servers},
    history::Git,
    objects::{every_key, is_terminating},
};
use crate::{
    kinds,
    object::{Cluster, Json, Key, Name},
    state::migration,
    world::Place,
};

pub const BASELINE: &str = "no baseline is lost";
pub const LAST_COPY: &str = "the last healthy copy never goes down unapproved";
pub const SUSPENDED: &str = "nothing is written to a suspended cluster";
pub const REVERTED: &str = "reverting everything gives the start";
pub const IDEMPOTENT: &str = "planning again changes nothing";
pub const SETTLES: &str = "work comes to an end";
pub const DIFF: &str = "what the diff shows is what happens";
pub const INCREMENTAL: &str = "replanning what an event touches gives what replanning everything gives";
pub const SOFT: &str = "no scale-down takes a pod that is waiting for its owner";
pub const WAVES: &str = "a broken version stops at the first wave";
pub const CUTOVER: &str = "a manual cutover waits for a person";
pub const READY: &str = "a plan that is Ready is made so";
pub const OWNED_IS_BACK: &str = "what the garbage collector took comes back, linked to its owners";
pub const READY_RESOURCE: &str = "a custom resource that is Ready is retired only for a copy that is Ready";
pub const PODS_GONE: &str = "a retired source has no pods once its plan is Ready";
pub const TERMINATING: &str = "nothing is left terminating unapproved";
pub const REPLACED: &str = "nothing is written to a replaced cluster unapproved";
pub const LOST_PAGE: &str = "a lost page takes no other baseline with it";
pub const EXPLAINED: &str = "a status says what it waits for";

pub const GIVEN_BACK: &str = "at rest, a workload whose volumes are copied runs on some side";

/// The object without what the member's own controllers change at any time. Owners are judged apart.
pub fn content(object: &Value) -> Value {
    let mut content = kinds::without_server_fields(object.clone());
    content.unset("/metadata/finalizers");
    content.unset("/metadata/ownerReferences");
    content
}

/// A page of the ledger as what it holds, and any other object as it is.
pub fn legible(object: &Value) -> Value {
    let page = BASE64_STANDARD.decode(object.text("/data/page")).unwrap_or_default();
    serde_json::from_reader(GzDecoder::new(&page[..])).unwrap_or_else(|_| object.clone())
}

/// Who made a change.
#[derive(Clone, Copy)]
pub enum Writer<'a> {
    /// With the objects that were suspended when the write was planned.
    Homeward(&'a BTreeSet<Key>),
    Karmada,
    /// A person, or a member's controller.
    Other,
}

#[derive(Default)]
pub struct Oracle {
    /// Each object of the clusters in use, as it was when its cluster was first seen. Null if there was none.
    start: BTreeMap<Key, Value>,
    /// The objects that have been deleted at some time.
    deleted: BTreeSet<Key>,
    /// The objects that have been terminating at some time.
    lingered: BTreeSet<Key>,
    /// The objects that a person has let go of, by giving up a lost page or a write that kept failing.
    given_up: BTreeSet<Key>,
    approvals: Approvals,
    pages: Pages,
    replacements: Replacements,
    sources: Sources,
    pub volumes: Volumes,
    pub hooks: Hooks,
}

impl Oracle {
    pub fn new(servers: &Servers) -> Self {
        let start = every_key().map(|key| (key.clone(), servers.member(&key).clone())).collect();
        Self { start, ..Self::default() }
    }

    /// Takes in a change that has just been made, and judges it if it is Homeward's or a dispatcher's.
    pub fn observe(&mut self, servers: &Servers, git: &Git, change: &Change, writer: Writer<'_>) -> Verdict {
        let Place::Member(cluster) = &change.place else {
            return match (writer, &*change.id.kind.kind) {
                (Writer::Homeward(_), "Secret") => self.observe_page(servers, git, change),
                (Writer::Homeward(_), migration::KIND) => self.judge_status(servers, git, change),
                _ => Ok(()),
            };
        };
        let key = change.id.on(cluster);
        if change.after.is_null() {
            self.deleted.insert(key.clone());
        } else if is_terminating(&change.after) {
            self.lingered.insert(key.clone());
        }
        self.sources.note_change(&key, &change.after);
        self.hooks.observe_a_job(git, change)?;
        if servers.volumes && change.before.is_null() && key.id.kind.is("", "Pod") {
            self.volumes.judge_a_new_pod(servers, git, &key, &change.after)?;
        }
        match writer {
            Writer::Homeward(suspended) => {
                self.sources.note_write(&key, change);
                self.judge_permission(servers, &key, change, suspended)?;
                self.judge_write(servers, git, &key, change)
            }
            // Karmada knows nothing of identities or of the ledger, and goes on applying the Works that it has.
            Writer::Karmada if self.replacements.has_foreign_work(&key) => {
                self.replacements.note_overwritten(key);
                Ok(())
            }
            Writer::Karmada if self.given_up.contains(&key) && self.pages.object_record(&key).is_none() => Ok(()),
            Writer::Karmada => self.judge_write(servers, git, &key, change),
            Writer::Other => Ok(()),
        }
    }

    fn observe_page(&mut self, servers: &Servers, git: &Git, change: &Change) -> Verdict {
        if servers.volumes {
            self.volumes.note_page(&legible(&change.after));
        }
        let is_damaged = self.pages.has_lost_one();
        let rewrite = self.pages.write(&change.id.name, &change.after);
        for key in rewrite.added {
            self.sources.note_new_record(&key, servers.member(&key));
            self.replacements.note_new_record(servers, key);
        }
        for (key, record) in rewrite.dropped {
            self.sources.forget(&key);
            self.replacements.forget_record(&key);
            self.replacements.forget_source_if_no_copy_runs(servers, &key);
            if is_damaged {
                self.judge_dropped_record(servers, git, &key, &record)?;
            }
        }
        self.replacements.forget_unclaimed_sources(&self.pages);
        Ok(())
    }

    /// A person has approved what `plan` was held for.
    pub fn note_approval(&mut self, git: &Git, plan: &str, reason: &str) {
        let claims = self.pages.claims(plan).with(git.head().get(plan));
        if reason == "ClusterChanged" {
            claims.keys().for_each(|key| self.replacements.forget_record(key));
            // Baselines are taken anew, and with them what Homeward knows of a source's health.
            self.sources.forget_all();
        }
        if reason == "StateDamaged" {
            self.given_up.extend(self.pages.preserved_of(&claims));
            self.given_up.extend(self.pages.give_up_lost());
            self.given_up.iter().for_each(|key| self.sources.forget(key));
        }
        self.approvals.add(reason, claims.keys());
        self.volumes.note_approval(reason);
    }

    /// `message` is that of an approved hold, which may have named objects to leave as they are.
    pub fn note_writes_given_up(&mut self, message: &str) {
        let Some((_, stuck)) = message.split_once("stuck for healthTimeout: ") else { return };
        let (_, others) = stuck.split_once("approving also covers ").unwrap_or_default();
        let is_named =
            |key: &&Key| stuck.starts_with(&format!("{key} cannot be written")) || others.contains(&key.to_string());
        self.given_up.extend(self.start.keys().filter(is_named).cloned());
    }

    pub fn note_lost_page(&mut self, secret: &Name) {
        self.pages.lose(secret);
    }

    /// The name `cluster` leads to another cluster than it did a moment ago: a new one, or the first one again.
    pub fn note_switch(&mut self, servers: &Servers, cluster: &Cluster) {
        self.replacements.switch(servers, cluster, &mut self.start, &self.pages, &self.approvals);
        self.sources.note_switch(cluster);
    }

    /// Nothing moves, so Homeward has seen all that there is.
    pub fn note_rest(&mut self, servers: &Servers) {
        self.sources.note_rest(servers, &self.pages);
    }
}
