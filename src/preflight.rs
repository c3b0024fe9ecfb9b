//! The checks that say what will break in a move. `survey --to`, the live `diff` and `sync` all call [`check`].
//!
//! The clusters are read once for all the objects that are checked together (`reading.rs`), so the number of lists
//! does not grow with them. Only admission has to be asked about each workload. Nothing is written.
//!
//! A finding is a blocker only if the object is certain to fail. Whatever might yet work is a warning.

mod admission;
mod calls;
mod carried;
mod case;
mod nodes;
mod provided;
mod quota;
mod reading;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, stream};

pub use self::carried::source_health;
use self::{case::Case, reading::Reading};
use crate::{
    api::Api,
    object::Cluster,
    plan::{Manifest, Version},
    world::{Found, Incoming},
};

const DRY_RUNS_AT_ONCE: usize = 16;

/// The checks that need no more than what has been read.
const CHECKS: [fn(&Case<'_>, &mut Found); 10] = [
    provided::kinds_are_served,
    provided::classes_exist,
    provided::node_ports_are_free,
    quota::quotas_have_room,
    nodes::a_node_fits,
    carried::cloud_identities,
    carried::namespace_labels,
    carried::sources_are_healthy,
    calls::callees_are_there,
    calls::callers_come_too,
];

/// One answer for each of `incoming`, in order. `plans` are all that there are, since any may bring what these need.
pub async fn check(api: &impl Api, target: &Cluster, incoming: &[&Incoming], plans: &[Arc<Version>]) -> Vec<Found> {
    let coming = what_is_coming(target, incoming, plans);
    let reading = Reading::new(api, target, incoming, coming).await;
    let answers: Vec<_> = incoming.iter().map(|incoming| check_one(api, &reading, incoming)).collect();
    stream::iter(answers).buffered(DRY_RUNS_AT_ONCE).collect().await
}

async fn check_one(api: &impl Api, reading: &Reading, incoming: &Incoming) -> Found {
    let case = Case::new(reading, incoming);
    let mut found = Found::default();
    for check in CHECKS {
        check(&case, &mut found);
    }
    admission::pods_are_admitted(api, &case, &mut found).await;
    found.findings.sort();
    found.findings.dedup();
    found
}

fn what_is_coming(target: &Cluster, incoming: &[&Incoming], plans: &[Arc<Version>]) -> reading::Coming {
    let mut coming = BTreeMap::new();
    for version in plans {
        for (key, claim) in version.claims.iter().filter(|(key, claim)| key.cluster == *target && !claim.is_source()) {
            coming.insert(key.id.clone(), version.manifest(claim).cloned());
        }
    }
    let manifests = incoming.iter().flat_map(|one| &one.objects).map(|arrival| &arrival.manifest);
    coming.extend(manifests.map(|manifest: &Manifest| (manifest.id.clone(), Some(manifest.clone()))));
    coming
}
