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
        for (index, tree) in git.0.iter().enumerate() {
            let is_lasting = |plan: &&Plan| !plan.invalid && (plan.preserve || plan.finalized);
            let Some(plan) = tree.get(name).filter(is_lasting) else { continue };
            // Its policy also holds for what it drops from the versions before it, and from a later one that fails
            // and is rolled back to it. A plan that takes over its objects under another name falls back to it too.
            let (so_far, later) = git.0.split_at(index + 1);
            let succeeds = |(other, later): &(&&str, &Plan)| {
                **other == name || later.objects.keys().any(|object| plan.objects.contains_key(object))
            };
            let successors = later.iter().flatten().filter(succeeds).map(|(_, later)| later);
            let own = so_far.iter().filter_map(|tree| tree.get(name));
            for version in own.chain(successors.filter(|later| later.rollout.rollback)).filter(|plan| !plan.invalid) {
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
