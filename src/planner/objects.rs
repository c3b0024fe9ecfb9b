//! Gathers what is known of each object that a plan claims or has dropped, and reduces the claims on it to one goal.

mod goal;
mod state;
mod volumes;
mod weights;

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap, HashSet},
    sync::LazyLock,
};

use jiff::Timestamp;

pub use self::{
    state::{Goal, ObjectState, WriterRole},
    volumes::{Volume, Wanted, is_asleep, is_still},
    weights::{PlanWeight, Setting},
};
use super::{
    admit::{self, Admission, AdmittedPlan, Issue},
    reason::{Hold, HoldReason},
};
use crate::{
    object::{Digest, Key, ObjectId, PlanName},
    plan::Origin,
    state::{Aim, PlanRecord, migration::Controls},
    work,
    world::World,
};

/// All the objects of one pass, and the ways to get from one to another.
pub struct Objects<'a> {
    pub world: &'a World,
    pub admission: &'a Admission,
    /// In Key order.
    all: Vec<ObjectState<'a>>,
    by_plan: BTreeMap<&'a PlanName, Vec<usize>>,
    by_id: HashMap<&'a ObjectId, Vec<usize>>,
    /// The objects that a plan which cannot go ahead wants a copy of, each with the first such plan.
    pub awaited: HashMap<&'a ObjectId, &'a PlanName>,
    pub invalid_plans: Vec<(&'a PlanName, &'a AdmittedPlan)>,
    /// The volume claims that plans copy.
    pub volumes: Vec<Volume<'a>>,
    /// Some two names lead to one cluster.
    pub has_aliases: bool,
    approved: HashSet<&'a str>,
    /// The plans that have begun to retire their source.
    retiring: HashSet<&'a PlanName>,
    /// Of each plan that has any.
    pause_digests: HashMap<&'a PlanName, Digest>,
    pause_times: OnceCell<HashMap<PlanName, Timestamp>>,
    unusual_work_names: OnceCell<HashMap<Key, String>>,
}

impl<'a> Objects<'a> {
    pub fn new(world: &'a World, admission: &'a Admission) -> Self {
        let mut all = goal::object_states(world, admission);
        let volumes = volumes::govern(world, &mut all);
        let mut by_plan: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        let mut by_id: HashMap<_, Vec<usize>> = HashMap::new();
        for object in &all {
            by_id.entry(&object.key.id).or_default().push(object.index);
            for plan in object.plans() {
                by_plan.entry(plan).or_default().push(object.index);
            }
        }
        let pause_digests = pause_digests(&all);
        let retiring = all.iter().filter(|object| object.is_retiring()).flat_map(ObjectState::plans).collect();
        let approved = admission.plans.keys().flat_map(|plan| &world.controls(plan).approved);
        let invalid = admission.plans.iter().filter(|(_, plan)| matches!(plan.issue, Some(Issue::Invalid(_))));
        Self {
            world,
            admission,
            all,
            by_plan,
            by_id,
            retiring,
            pause_digests,
            volumes,
            awaited: awaited_by_candidates(admission),
            invalid_plans: invalid.collect(),
            has_aliases: admit::same_cluster(world, world.identities.keys()).is_some(),
            approved: approved.map(String::as_str).collect(),
            pause_times: OnceCell::new(),
            unusual_work_names: OnceCell::new(),
        }
    }

    pub fn all(&self) -> &[ObjectState<'a>] {
        &self.all
    }

    pub fn get(&self, key: &Key) -> Option<&ObjectState<'a>> {
        self.all.binary_search_by(|object| object.key.cmp(key)).ok().map(|index| &self.all[index])
    }

    /// The object `id` on the same cluster as `object`.
    pub fn beside(&self, object: &ObjectState<'_>, id: &ObjectId) -> Option<&ObjectState<'a>> {
        self.get(&id.on(&object.key.cluster))
    }

    /// The same object on the other clusters.
    pub fn copies(&self, of: &ObjectState<'_>) -> impl Iterator<Item = &ObjectState<'a>> + use<'_, 'a> {
        let itself = of.index;
        let indexes = self.by_id.get(&of.key.id).into_iter().flatten();
        indexes.filter(move |index| **index != itself).map(|index| &self.all[*index])
    }

    /// The plans that have any objects.
    pub fn plans(&self) -> impl Iterator<Item = &'a PlanName> {
        self.by_plan.keys().copied()
    }

    pub fn of_plan(&self, plan: &PlanName) -> impl Iterator<Item = &ObjectState<'a>> + Clone + use<'_, 'a> {
        let indexes = self.by_plan.get(plan).map_or(&[][..], Vec::as_slice);
        indexes.iter().map(|index| &self.all[*index])
    }

    /// The objects of all the plans that have `object`, itself included.
    pub fn in_the_plans_of<'s>(&'s self, object: &'s ObjectState<'_>) -> impl Iterator<Item = &'s ObjectState<'a>> {
        object.plans().flat_map(|plan| self.of_plan(plan))
    }

    /// The plan's record as it is to be. It is empty for a plan that has never been accepted.
    pub fn plan_record(&self, plan: &PlanName) -> &'a PlanRecord {
        static EMPTY: LazyLock<PlanRecord> = LazyLock::new(PlanRecord::default);
        self.admission.plans.get(plan).and_then(|plan| plan.record.as_deref()).unwrap_or(&EMPTY)
    }

    /// Whether it is a copied dependency that has become the target's own, so that a change to it stands. It has once its
    /// original is no longer followed. A revert does not end that, since the target serves until the source is back.
    pub fn is_left_to_the_target(&self, object: &ObjectState<'_>) -> bool {
        if object.claim().origin != Origin::Copied || object.live().is_none() {
            return false;
        }
        match object.goal {
            Goal::Run(manifest) => {
                object.record.is_some_and(|record| record.has_reached(Aim::Run))
                    && object.shape().is_some_and(|shape| shape.declared == manifest.digest)
                    && object.live().is_some_and(|live| {
                        live.applied.is_none() || live.applied == object.work().and_then(|(_, own)| own.digest)
                    })
                    && object.plans().all(|plan| self.retiring.contains(plan))
            }
            _ => object.is_leaving(),
        }
    }

    /// Those that the object is a writer of.
    pub fn volumes_of(&self, object: &ObjectState<'_>) -> impl Iterator<Item = &Volume<'a>> + use<'_, 'a> {
        let index = object.index;
        self.volumes.iter().filter(move |volume| volume.writers.contains(&index))
    }

    /// It changes whenever a pause of the object's plan does.
    pub fn pause_digest(&self, object: &ObjectState<'_>) -> Option<Digest> {
        self.pause_digests.get(object.plan()).copied()
    }

    /// When the object's plan last set out to pause a manager.
    pub fn last_paused(&self, object: &ObjectState<'_>) -> Option<Timestamp> {
        let times = self.pause_times.get_or_init(|| {
            let paused_since = |object: &ObjectState<'_>| Some(object.record?.paused.as_ref()?.since);
            self.plans()
                .filter_map(|plan| Some((plan.clone(), self.of_plan(plan).filter_map(paused_since).max()?)))
                .collect()
        });
        times.get(object.plan()).copied()
    }

    /// The hold on this incarnation of the object. None if a person has approved it.
    pub fn hold(&self, object: &ObjectState<'_>, reason: HoldReason) -> Option<Hold> {
        let uid = object.live().map(|live| &live.uid).or(object.record.and_then(|record| record.uid.as_ref()));
        self.unless_approved(Hold::on_object(reason, object.key, uid))
    }

    /// The same, for an approval that has to last while the object is deleted or created again.
    pub fn hold_for_any_uid(&self, key: &Key, reason: HoldReason) -> Option<Hold> {
        self.unless_approved(Hold::on_object(reason, key, None))
    }

    /// Those of `reasons` that have not been approved.
    pub fn holds(&self, object: &ObjectState<'_>, reasons: Vec<HoldReason>) -> Vec<Hold> {
        reasons.into_iter().filter_map(|reason| self.hold(object, reason)).collect()
    }

    pub fn unless_approved(&self, hold: Hold) -> Option<Hold> {
        (!self.approved.contains(hold.token.as_str())).then_some(hold)
    }

    /// Whether a person has answered the hold with `approve --discard-writes`.
    pub fn discards_writes(&self, hold: &Hold) -> bool {
        self.approved.contains(Controls::discarding(&hold.token).as_str())
    }

    /// Whether a person has agreed to leave the object as it is, and to lose its baseline.
    pub fn is_given_up(&self, object: &ObjectState<'_>) -> bool {
        self.is_approved(object, HoldReason::Refused) || self.is_approved(object, HoldReason::Stuck)
    }

    /// For a hold that has a message. An approval is bound to the kind of hold, so the message does not matter here.
    pub fn is_approved(&self, object: &ObjectState<'_>, kind: fn(Key, String) -> HoldReason) -> bool {
        self.hold(object, kind(object.key.clone(), String::new())).is_none()
    }

    /// The name that the object's Work has, or is to get.
    pub fn work_name(&self, object: &ObjectState<'_>) -> String {
        match object.work() {
            Some((work, _)) => work.name.to_string(),
            None => self.unusual_work_name(object).unwrap_or_else(|| work::karmada_name(&object.key.id)),
        }
    }

    /// That name, unless it is the one that Karmada would give.
    pub fn unusual_work_name(&self, object: &ObjectState<'_>) -> Option<String> {
        if let Some((work, _)) = object.work() {
            return (*work.name != work::karmada_name(&object.key.id)).then(|| work.name.to_string());
        }
        let names = self.unusual_work_names.get_or_init(|| {
            let unnamed = self.all.iter().filter(|other| other.is_to_run() && other.works.is_empty());
            let is_taken = |cluster: &_, name: &_| self.world.works.is_taken(cluster, name);
            let names = work::unusual_names(unnamed.map(|other| other.key), is_taken);
            names.into_iter().map(|(key, name)| (key.clone(), name)).collect()
        });
        names.get(object.key).cloned()
    }
}

fn pause_digests<'a>(all: &[ObjectState<'a>]) -> HashMap<&'a PlanName, Digest> {
    let mut pauses: HashMap<&PlanName, Vec<_>> = HashMap::new();
    for object in all {
        for one in object.claims.iter().filter(|one| !one.claim.pauses.is_empty()) {
            pauses.entry(one.plan).or_default().push((object.key, &one.claim.pauses));
        }
    }
    pauses.into_iter().map(|(plan, pauses)| (plan, Digest::of(&serde_json::json!(pauses)))).collect()
}

fn awaited_by_candidates(admission: &Admission) -> HashMap<&ObjectId, &PlanName> {
    let mut awaited = HashMap::new();
    for (plan, version) in admission.candidates() {
        for (key, claim) in &version.claims {
            if !claim.is_source() && claim.origin != Origin::Implied {
                awaited.entry(&key.id).or_insert(plan);
            }
        }
    }
    awaited
}
