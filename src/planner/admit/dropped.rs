//! Keeps the books on the claims that plans have dropped.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use super::admission::{Admission, PlanRecords};
use crate::{
    head::Head,
    object::{Key, ObjectId, PlanName},
    plan::Invalid,
    state::{Custody, DroppedClaim, PlanRecord},
    world::{Seen, World},
};

/// Forgets a plan's dropped claims once each object has been let go of, or is in another plan's stored record.
pub fn forget_if_dealt_with(world: &World, stored: &PlanRecords, admission: &mut Admission) {
    if stored.values().all(|record| record.dropped.is_empty()) {
        return;
    }
    // A record that this pass replaces says nothing about what will be claimed.
    let is_unchanged =
        |name: &PlanName| admission.plans.get(name).and_then(|plan| plan.record.as_ref()) == stored.get(name);
    let unchanged: Vec<(&PlanName, &Arc<PlanRecord>)> = stored.iter().filter(|(name, _)| is_unchanged(name)).collect();
    let claims = || unchanged.iter().flat_map(|(_, record)| &record.version.claims);
    let in_force = InForce {
        claimed: claims().map(|(key, _)| key).collect(),
        copied: claims().flat_map(|(key, claim)| claim.volumes(&key.id)).collect(),
        targets: claims().filter(|(_, claim)| !claim.is_source()).map(|(key, _)| key).collect(),
    };
    for &(name, record) in unchanged.iter().filter(|(_, record)| !record.dropped.is_empty()) {
        // Its way back needs them, to find the routes and to see that the source is up.
        let is_going_back = record.version.claims.is_empty() && record.passage.is_some();
        if !is_going_back
            && record.dropped.iter().all(|(key, dropped)| in_force.has_dealt_with(world, name, record, key, dropped))
        {
            admission.plan(name).record = Some(PlanRecord { dropped: [].into(), ..(**record).clone() }.into());
        }
    }
}

/// The objects that the stored versions claim.
struct InForce<'a> {
    claimed: HashSet<&'a Key>,
    targets: HashSet<&'a Key>,
    /// The volume claims that they copy.
    copied: HashSet<ObjectId>,
}

impl InForce<'_> {
    fn has_dealt_with(
        &self,
        world: &World,
        name: &PlanName,
        plan: &PlanRecord,
        key: &Key,
        dropped: &DroppedClaim,
    ) -> bool {
        // The custody of a volume is looked after only for as long as some record has its writers.
        let is_settled = |(volume, custody): (&Key, &Arc<Custody>)| {
            custody.transfer.is_none() && custody.helpers.is_empty() && self.copied.contains(&volume.id)
        };
        if !self.claimed.contains(key) && !world.ledger.custodies_of_writer(key).all(is_settled) {
            return false;
        }
        if let Some(record) = world.ledger.object_record(key) {
            let is_yet_to_be_released = dropped.is_to_release(record) && !self.targets.contains(key);
            let preserve_is_noted = record.is_preserved() || !dropped.preserves;
            let pauses_are_noted = dropped.pauses_to_leave(record).next().is_none();
            return self.claimed.contains(key) && preserve_is_noted && pauses_are_noted && !is_yet_to_be_released;
        }
        if self.claimed.contains(key) {
            return true;
        }
        let is_abandoned = world.controls(name).abandoned.contains(&key.cluster);
        // Karmada may have written to the new cluster. That shows only once the change of cluster has been approved.
        if world.members.replaced().any(|cluster| *cluster == key.cluster) {
            return is_abandoned;
        }
        let may_be_ours = match world.members.seen(key) {
            Seen::Loading => true,
            Seen::Unknown(_) => plan.lost_object_records && !is_abandoned,
            Seen::Absent => false,
            Seen::Present(live) => live.is_ours_to_let_go(),
        };
        !may_be_ours && !world.works.holding(key).any(|work| work.own.is_some())
    }
}

/// Sets [`PlanRecord::contested`]: whether a plan that cannot go ahead, or is not stored yet, may want an object that
/// this plan has dropped.
pub fn note_if_contested(head: &Head, stored: &PlanRecords, admission: &mut Admission) {
    if admission.records().all(|(_, record)| record.dropped.is_empty() && !record.contested) {
        return;
    }
    let rivals = Rivals::new(head, stored, admission);
    let mut changed = Vec::new();
    for (name, record) in admission.records() {
        let dropped = || record.dropped.keys().map(|key| &key.id);
        // While clusters are first being read, plans wait that will turn out to be in force already.
        let is_too_early = dropped().any(|id| rivals.still_being_read.contains(id)) && stored.get(name) == Some(record);
        let is_contested = dropped().any(|id| !id.is_namespace() && rivals.may_want(id, name));
        if is_contested != record.contested && !is_too_early {
            changed.push((name.clone(), PlanRecord { contested: is_contested, ..(**record).clone() }));
        }
    }
    for (name, record) in changed {
        admission.plan(&name).record = Some(record.into());
    }
}

/// Who may want an object, with no stored record to say so.
struct Rivals<'a> {
    wanted_by_candidates: HashSet<&'a ObjectId>,
    still_being_read: HashSet<&'a ObjectId>,
    /// Records are on different pages, so a crash can store the one that lets go without the one that takes over.
    accepted_in_this_pass: HashMap<&'a ObjectId, BTreeSet<&'a PlanName>>,
    invalid_plans: Vec<&'a Invalid>,
}

impl<'a> Rivals<'a> {
    fn new(head: &'a Head, stored: &PlanRecords, admission: &'a Admission) -> Self {
        let invalid = head.catalog.plans.values().filter_map(|plan| plan.version.as_ref().err());
        let mut rivals = Self {
            wanted_by_candidates: HashSet::new(),
            still_being_read: HashSet::new(),
            accepted_in_this_pass: HashMap::new(),
            invalid_plans: invalid.chain(head.catalog.nameless.iter().map(|(_, invalid)| invalid)).collect(),
        };
        for (name, candidate) in admission.candidates() {
            let ids = || candidate.claims.keys().map(|key| &key.id);
            rivals.wanted_by_candidates.extend(ids());
            if admission.plans[name].is_loading() {
                rivals.still_being_read.extend(ids());
            }
        }
        for (name, record) in admission.records() {
            if stored.get(name).is_none_or(|old| old.version != record.version) {
                for key in record.version.claims.keys() {
                    rivals.accepted_in_this_pass.entry(&key.id).or_default().insert(name);
                }
            }
        }
        rivals
    }

    fn may_want(&self, id: &ObjectId, dropped_by: &PlanName) -> bool {
        self.wanted_by_candidates.contains(id)
            || self.accepted_in_this_pass.get(id).is_some_and(|plans| plans.iter().any(|plan| *plan != dropped_by))
            || self.invalid_plans.iter().any(|invalid| invalid.may_declare(id))
    }
}
