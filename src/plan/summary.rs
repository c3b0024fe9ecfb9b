//! What changed between two versions of a plan, in a line for its history.

use std::collections::BTreeMap;

use super::version::{Exit, Origin, Version, Want};
use crate::{
    object::{Digest, ObjectId},
    words::count,
};

impl Version {
    pub fn summarise_change_from(&self, old: &Self) -> String {
        let new = self;
        let before = declared_manifests(old);
        let after = declared_manifests(new);
        if after.is_empty() {
            return "plan removed".into();
        }
        if before.is_empty() {
            return format!("plan added: {} {}", count(after.len(), "object"), route(new));
        }
        let added = after.keys().filter(|id| !before.contains_key(*id));
        let changed = after.keys().filter(|id| before.get(*id).is_some_and(|old| *old != after[*id]));
        let removed = before.keys().filter(|id| !after.contains_key(*id));
        let mut parts = Vec::new();
        parts.extend(describe(added.collect(), "added"));
        parts.extend(describe(changed.collect(), "changed"));
        parts.extend(describe(removed.collect(), "removed"));
        if route(old) != route(new) {
            parts.push(format!("now {}", route(new)));
        }
        if old.suspension != new.suspension {
            parts.push("suspension changed".to_owned());
        }
        if old.policy.exit != Exit::Finalize && new.policy.exit == Exit::Finalize {
            parts.push("finalized".to_owned());
        }
        if parts.is_empty() { "policies changed".into() } else { parts.join("; ") }
    }
}

fn declared_manifests(version: &Version) -> BTreeMap<ObjectId, Digest> {
    let mut manifests = BTreeMap::new();
    for (key, claim) in &version.claims {
        if claim.origin == Origin::Declared
            && let Want::Run(digest) = claim.want
        {
            manifests.insert(key.id.clone(), digest);
        }
    }
    let observed = version.observed();
    for manifest in version.manifests.values() {
        if observed.iter().any(|target| version.claims.contains_key(&manifest.id.on(target))) {
            manifests.entry(manifest.id.clone()).or_insert(manifest.digest);
        }
    }
    manifests
}

/// Such as "from blue (ScaleToZero) to green".
fn route(version: &Version) -> String {
    let targets = version.targets.keys().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match &version.source {
        Some(source) => format!("from {} ({:?}) to {targets}", source.cluster, source.retire),
        None => format!("to {targets}"),
    }
}

/// One object is named, and several are counted.
fn describe(ids: Vec<&ObjectId>, verb: &str) -> Option<String> {
    match ids[..] {
        [] => None,
        [id] => Some(format!("{id} {verb}")),
        _ => Some(format!("{} {verb}", count(ids.len(), "object"))),
    }
}
