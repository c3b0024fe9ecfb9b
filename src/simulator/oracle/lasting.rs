//! The objects that `preserve` and `finalized` keep from going back to the start.

use std::collections::BTreeSet;

use crate::{
    object::Key,
    simulator::{
        history::{Git, PLANS, Plan},
        objects::{NAMESPACE, key},
    },
};

pub fn lasting_keys(git: &Git) -> BTreeSet<Key> {
    let mut keys = BTreeSet::new();
    for name in PLANS {
        let versions: Vec<&Plan> =
            git.0.iter().filter_map(|tree| tree.get(name)).filter(|plan| !plan.invalid).collect();
        for (index, plan) in versions.iter().enumerate().filter(|(_, plan)| plan.preserve || plan.finalized) {
            // Its policy also holds for what it drops from the versions before it, and from a later one that fails
            // and is rolled back to it.
            let (so_far, later) = versions.split_at(index + 1);
            for version in so_far.iter().chain(later.iter().filter(|later| later.pace.rollback)) {
                keys.extend(version.target_keys());
                // `preserve` wakes a source, unless that is itself a copy which some plan has put there.
                let namespace = version.source.map(|(source, _)| key(source, NAMESPACE));
                let sources = version.source_keys().into_iter().chain(namespace);
                keys.extend(sources.filter(|key| plan.finalized || was_a_target(git, key)));
            }
        }
    }
    keys
}

fn was_a_target(git: &Git, key: &Key) -> bool {
    git.plans().any(|plan| plan.target_keys().contains(key))
}
