//! What the plans of one commit come to together, with no cluster to ask.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    claims::{PlanClaim, agree},
    reason::Block,
};
use crate::{
    kinds::{Kind, weights::WeightField},
    object::{Key, PlanName},
    plan::{Exit, Manifest, Version, Weight, spec::ConflictResolution},
    state::passage::Passage,
    work::Shape,
};

#[derive(Default)]
pub struct Agreement<'a> {
    /// Each object on each target.
    pub works: BTreeMap<&'a Key, Agreed<'a>>,
    pub disputes: Vec<Dispute<'a>>,
}

impl Agreement<'_> {
    pub fn disputed(&self) -> BTreeSet<&PlanName> {
        self.disputes.iter().flat_map(|dispute| &dispute.plans).collect()
    }
}

/// Plans that disagree on an object.
pub struct Dispute<'a> {
    pub key: &'a Key,
    pub plans: Vec<PlanName>,
}

impl Dispute<'_> {
    pub fn message(&self) -> String {
        Block::Disagreement(self.key.clone(), self.plans.clone()).to_string()
    }
}

pub struct Agreed<'a> {
    pub manifest: &'a Manifest,
    pub claims: Vec<PlanClaim<'a>>,
}

impl Agreed<'_> {
    /// Its Work, as far as Git alone decides that.
    pub fn shape(&self, key: &Key) -> Shape {
        let claims = || self.claims.iter().map(|one| one.claim).filter(|claim| claim.is_applied());
        let holds_data = Kind::of(&key.id.kind).holds_data;
        Shape {
            plan: self.claims[0].plan.clone(),
            declared: self.manifest.digest,
            overwrite: claims().all(|claim| claim.conflict == ConflictResolution::Overwrite),
            preserve: claims().any(|claim| claim.exit != Exit::Revert || (holds_data && !claim.disposable)),
            suspended: self.claims.iter().any(|one| one.version.suspension.covers(&key.cluster)),
            retain_replicas: claims().any(|claim| claim.is_autoscaled()),
            replicas: None,
            parked: false,
            weights: self.weights_in_the_end().into(),
            hidden_fields: self.claims[0].claim.hidden_fields.clone(),
            members_fields: self.claims[0].claim.ignored_fields.clone(),
        }
    }

    /// As they are once the traffic has moved.
    fn weights_in_the_end(&self) -> Vec<(WeightField, u8)> {
        let mut weights = BTreeMap::new();
        for PlanClaim { claim, version, .. } in self.claims.iter().filter(|one| !one.claim.weights.is_empty()) {
            let shares = Passage::arrived(version.digest, version).shares();
            let share = |weight: &Weight| (weight.field.clone(), shares.get(&weight.side).copied().unwrap_or(0));
            weights.extend(claim.weights.iter().map(share));
        }
        weights.into_iter().collect()
    }
}

pub fn reconcile_offline<'a>(versions: impl Iterator<Item = (&'a PlanName, &'a Arc<Version>)>) -> Agreement<'a> {
    let mut by_key: BTreeMap<&Key, Vec<PlanClaim<'_>>> = BTreeMap::new();
    for (plan, version) in versions {
        for (key, claim) in &version.claims {
            by_key.entry(key).or_default().push(PlanClaim { plan, claim, version });
        }
    }
    let mut agreement = Agreement::default();
    for (key, mut claims) in by_key {
        let Some(chosen) = agree(&claims, |_| false) else {
            agreement.disputes.push(Dispute { key, plans: claims.iter().map(|one| one.plan.clone()).collect() });
            continue;
        };
        claims.swap(0, chosen);
        if let Some(manifest) = claims[0].version.manifest(claims[0].claim) {
            agreement.works.insert(key, Agreed { manifest, claims });
        }
    }
    agreement
}
