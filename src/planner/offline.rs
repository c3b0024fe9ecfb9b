//! What the plans of one commit come to together, with no cluster to ask.

use std::collections::BTreeMap;

use super::{
    reason::Block,
    slot::{Holder, agree},
};
use crate::{
    object::{Key, PlanName},
    plan::{Catalog, Manifest},
    world::Members,
};

#[derive(Default)]
pub struct Agreement<'a> {
    /// Each object on each target, with the claims on it.
    pub works: BTreeMap<&'a Key, (&'a Manifest, Vec<Holder<'a>>)>,
    /// One of the plans that disagree, and what about.
    pub disputes: Vec<(&'a PlanName, String)>,
}

pub fn reconcile_offline(catalog: &Catalog) -> Agreement<'_> {
    let mut claims: BTreeMap<&Key, Vec<Holder<'_>>> = BTreeMap::new();
    for (plan, version) in catalog.versions() {
        version
            .claims
            .iter()
            .for_each(|(key, claim)| claims.entry(key).or_default().push(Holder { plan, claim, version }));
    }
    let mut agreement = Agreement::default();
    for (key, mut holders) in claims {
        let Some(chosen) = agree(&holders, key, &Members::default()) else {
            let block = Block::Disagreement(key.clone(), holders.iter().map(|holder| holder.plan.clone()).collect());
            agreement.disputes.push((holders[0].plan, block.to_string()));
            continue;
        };
        holders.swap(0, chosen);
        if let Some(manifest) = holders[0].version.manifest(holders[0].claim) {
            agreement.works.insert(key, (manifest, holders));
        }
    }
    agreement
}
