//! What changed between two versions of a plan, in a line for its history.

use std::collections::BTreeMap;

use super::version::{Exit, Origin, Version, Want};

impl Version {
    pub fn summarise_change_from(&self, old: &Self) -> String {
        let new = self;
        let objects = |version: &'_ Version| -> BTreeMap<_, _> {
            let declared = version.claims.iter().filter(|(_, claim)| claim.origin == Origin::Declared);
            declared
                .filter_map(
                    |(key, claim)| {
                        if let Want::Run(digest) = claim.want { Some((key.id.clone(), digest)) } else { None }
                    },
                )
                .collect()
        };
        let route = |version: &Version| {
            let targets = version.targets.keys().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            match &version.source {
                Some(source) => format!("from {} ({:?}) to {targets}", source.cluster, source.retire),
                None => format!("to {targets}"),
            }
        };
        let (before, after) = (objects(old), objects(new));
        if after.is_empty() {
            return "plan removed".into();
        }
        let count = |n: usize| if n == 1 { "1 object".to_owned() } else { format!("{n} objects") };
        if before.is_empty() {
            return format!("plan added: {} {}", count(after.len()), route(new));
        }
        let groups = [
            ("added", after.keys().filter(|id| !before.contains_key(*id)).collect::<Vec<_>>()),
            (
                "changed",
                after
                    .iter()
                    .filter(|(id, new)| before.get(*id).is_some_and(|old| old != *new))
                    .map(|(id, _)| id)
                    .collect(),
            ),
            ("removed", before.keys().filter(|id| !after.contains_key(*id)).collect()),
        ];
        let named = groups.iter().filter_map(|(verb, ids)| match ids[..] {
            [] => None,
            [id] => Some(format!("{id} {verb}")),
            _ => Some(format!("{} {verb}", count(ids.len()))),
        });
        let mut parts: Vec<String> = named.collect();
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
