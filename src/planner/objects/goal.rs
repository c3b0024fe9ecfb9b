//! From the claims on an object to its goal.
//!
//! A rollback is not a separate mode. An object that has lost its last claim gets the goal [`Goal::Leave`].

use std::collections::{BTreeMap, HashMap};

use super::{
    state::{Goal, ObjectState},
    weights::{self, PlanWeight},
};
use crate::{
    kinds::Kind,
    object::{Key, Packed, PlanName},
    plan::{Exit, Origin, Want},
    planner::{
        admit::Admission,
        claims::{self, PlanClaim},
        karmada,
    },
    state::{Baseline, ObjectRecord, PlanRecord},
    world::World,
};

/// Every claim on one object.
#[derive(Default)]
struct Claims<'a> {
    current: Vec<PlanClaim<'a>>,
    dropped: Vec<PlanClaim<'a>>,
    /// A dropped one asks for it to be preserved.
    is_to_be_preserved: bool,
    /// A finalized plan has yet to release it.
    is_to_be_released: bool,
    /// The pauses that a finalized plan has left, where the object's record does not say so yet.
    pauses_to_leave: Vec<&'a Packed>,
    has_unsaved_plan: bool,
}

struct Builder<'a> {
    world: &'a World,
    admission: &'a Admission,
    /// The objects of versions that cannot go ahead yet.
    wanted: HashMap<&'a Key, &'a PlanName>,
    weights: HashMap<&'a Key, Vec<PlanWeight<'a>>>,
}

/// In Key order.
pub fn object_states<'a>(world: &'a World, admission: &'a Admission) -> Vec<ObjectState<'a>> {
    let mut wanted = HashMap::new();
    for (plan, version) in admission.candidates() {
        let claims = version.claims.iter().filter(|(_, claim)| claim.origin != Origin::Implied);
        wanted.extend(claims.map(|(key, _)| (key, plan)));
    }
    let builder = Builder { world, admission, wanted, weights: weights::by_object(admission) };
    let by_key = claims_by_key(world, admission).into_iter().enumerate();
    by_key.map(|(index, (key, claims))| builder.state(index, key, claims)).collect()
}

fn claims_by_key<'a>(world: &'a World, admission: &'a Admission) -> BTreeMap<&'a Key, Claims<'a>> {
    let mut by_key: BTreeMap<&Key, Claims<'_>> = BTreeMap::new();
    for (plan, record) in admission.records() {
        let version = &*record.version;
        let is_unsaved = !admission.plans[plan].saved;
        for (key, claim) in &version.claims {
            let claims = by_key.entry(key).or_default();
            claims.current.push(PlanClaim { plan, claim, version });
            claims.has_unsaved_plan |= is_unsaved;
        }
        for (key, dropped) in &record.dropped {
            let claims = by_key.entry(key).or_default();
            claims.dropped.push(PlanClaim { plan, claim: &dropped.claim, version });
            claims.has_unsaved_plan |= is_unsaved;
            claims.is_to_be_preserved |= dropped.preserves;
            if let Some(record) = world.ledger.object_record(key) {
                claims.is_to_be_released |= dropped.is_to_release(record);
                claims.pauses_to_leave.extend(dropped.pauses_to_leave(record));
            }
        }
    }
    by_key
}

impl<'a> Builder<'a> {
    fn state(&self, index: usize, key: &'a Key, claims: Claims<'a>) -> ObjectState<'a> {
        let Claims { current, dropped, is_to_be_preserved, is_to_be_released, pauses_to_leave, has_unsaved_plan } =
            claims;
        let world = self.world;
        let record = world.ledger.object_record(key).map(|record| &**record);

        // A finalized plan's target that is another plan's source is released first, to get a baseline of its own.
        let changes_hands = is_to_be_released && current.iter().all(|one| one.claim.is_source());
        let next_claims = if changes_hands { &current[..] } else { &[] };
        let next_claim = next_claims.first().copied();
        let next_plan_is_suspended = next_claims.iter().any(|one| self.suspends(one, key));

        // If other plans go on pausing the object, one that is going back keeps its own pause until it is over.
        let going_back = dropped.iter().filter(|one| !current.is_empty() && one.claim.exit != Exit::Finalize);
        let lingering_pauses = going_back.flat_map(|one| &one.claim.pauses).map(|pause| &pause.patch).collect();
        let (goal, claims) = if current.is_empty() || changes_hands || is_undeclared_takeover(&current, record) {
            (self.goal_without_claims(key, &dropped), if dropped.is_empty() { current } else { dropped })
        } else {
            self.goal_of_claims(key, current, record)
        };
        let rule = claims::rule(world, key, claims.iter().find_map(|one| one.claim.rule.as_deref()));
        let seen = world.members.seen(key);
        ObjectState {
            live: seen.live().map(|live| live.judged_by(rule.as_ref())),
            rule,
            pauses_to_leave,
            lingering_pauses,
            weights: self.weights.get(key).cloned().unwrap_or_default(),
            world,
            index,
            key,
            kind: Kind::of(&key.id.kind),
            role: None,
            goal,
            is_to_be_preserved,
            has_unsaved_plan,
            next_claim,
            record,
            seen,
            works: world.works.holding(key).filter_map(|work| Some((work, work.own.as_ref()?))).collect(),
            suspended: next_plan_is_suspended || self.is_suspended(key, goal, &claims),
            abandoned: claims.iter().all(|one| world.controls(one.plan).abandoned.contains(&key.cluster)),
            claims,
        }
    }

    fn plan_record(&self, claim: &PlanClaim<'_>) -> Option<&'a PlanRecord> {
        self.admission.plans[claim.plan].record.as_deref()
    }

    fn goal_without_claims(&self, key: &Key, dropped: &[PlanClaim<'_>]) -> Goal<'a> {
        if let Some(plan) = self.wanted.get(key) {
            return Goal::Wanted(Some(plan));
        }
        let is_contested = dropped.iter().any(|one| self.plan_record(one).is_some_and(|record| record.contested));
        if is_contested && self.world.head.is_none() { Goal::Wanted(None) } else { Goal::Leave }
    }

    /// Also returns the claims, with the one that counts first.
    fn goal_of_claims(
        &self,
        key: &Key,
        mut claims: Vec<PlanClaim<'a>>,
        record: Option<&ObjectRecord>,
    ) -> (Goal<'a>, Vec<PlanClaim<'a>>) {
        let Some(chosen) = claims::agree(&claims, |one| one.is_outdated(key, self.world)) else {
            return (Goal::Disputed, claims);
        };
        claims.swap(0, chosen);
        let PlanClaim { claim, version, .. } = claims[0];
        let has_lost_its_baseline = record.is_some_and(|record| record.baseline == Baseline::Lost);
        let goal = match claims::feasible_want(self.world, key, claim) {
            Want::Run(_) => version.manifest(claim).map_or(Goal::Disputed, Goal::Run),
            Want::Observed if self.is_ours_to_hand_over(key, &claims, record) => Goal::Leave,
            Want::Observed => Goal::Observe,
            Want::Stopped => Goal::Stopped,
            Want::Absent if !has_lost_its_baseline => Goal::Absent,
            // What could not be created again is never deleted, so it is stopped at most.
            Want::Absent if Kind::of(&key.id.kind).stop.is_some() => Goal::Stopped,
            Want::Absent | Want::Intact => Goal::Intact,
        };
        (goal, claims)
    }

    /// Whether Homeward has written to an object that another tool is to deploy from now on. It first lets go of that.
    fn is_ours_to_hand_over(&self, key: &Key, claims: &[PlanClaim<'_>], record: Option<&ObjectRecord>) -> bool {
        let is_only_observed = claims.iter().all(|one| one.claim.want == Want::Observed && !one.claim.borrows_fields());
        is_only_observed && (record.is_some() || self.world.works.holding(key).any(|work| work.own.is_some()))
    }

    fn suspends(&self, claim: &PlanClaim<'_>, key: &Key) -> bool {
        let in_git = self.plan_record(claim).is_some_and(|record| record.suspension.covers(&key.cluster));
        in_git || self.world.controls(claim.plan).suspended
    }

    fn is_suspended(&self, key: &Key, goal: Goal<'_>, claims: &[PlanClaim<'_>]) -> bool {
        if karmada::follows_a_changed_cluster(self.world) && self.admission.hold_on(&key.cluster).is_some() {
            return true;
        }
        // One suspended plan must not keep the others from creating a Namespace that they merely share.
        if claims.iter().all(|one| one.claim.origin == Origin::Implied) && !matches!(goal, Goal::Leave) {
            return claims.iter().all(|one| self.suspends(one, key));
        }
        claims.iter().any(|one| self.suspends(one, key))
    }
}

/// A Namespace that was taken over goes back to its baseline once no plan declares it, though plans still have objects
/// in it.
fn is_undeclared_takeover(current: &[PlanClaim<'_>], record: Option<&ObjectRecord>) -> bool {
    current.iter().all(|one| one.claim.origin == Origin::Implied && !one.claim.is_source())
        && record.is_some_and(|record| record.baseline.is_whole())
}
