//! Gathers what is known of each Key, and reduces the claims on it to one goal.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, LazyLock},
};

use super::{
    admit::{Admission, Issue, Standing},
    clusters,
    reason::{Block, Hold, Why},
};
use crate::{
    kinds::Kind,
    object::{Cluster, Key, ObjectId, PlanName},
    plan::{Claim, Exit, Manifest, Origin, Version, Want, spec::ConflictResolution},
    state::{Aim, Baseline, ObjectRecord, PlanRecord},
    work::{self, Own, Work},
    world::{Live, Owner, Seen, World},
};

/// One plan's claim on a Key.
#[derive(Clone, Copy, Debug)]
pub struct Holder<'a> {
    pub plan: &'a PlanName,
    pub claim: &'a Claim,
    pub version: &'a Version,
}

impl Holder<'_> {
    fn source(&self) -> Option<&Cluster> {
        self.version.source.as_ref().map(|source| &source.cluster)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Goal<'a> {
    Run(&'a Manifest),
    Intact,
    Stopped,
    Absent,
    /// No plan claims it any more.
    Leave,
    /// The versions in force disagree, which a crash between accepting two of them can cause.
    Disputed,
    /// No version in force claims it, but this plan's blocked one does. None if Git cannot be read to say which.
    Wanted(Option<&'a PlanName>),
}

pub struct Slot<'a> {
    pub world: &'a World,
    pub key: &'a Key,
    pub kind: Kind,
    pub goal: Goal<'a>,
    /// The claims on it, or the outgoing ones if there are none. Never empty. The first is the one that counts.
    pub holders: Vec<Holder<'a>>,
    /// A plan that shared it is letting go with `preserve`.
    pub bequeathed: bool,
    /// The plan that has it as its source once a finalized one has released it.
    pub heir: Option<Holder<'a>>,
    pub entry: Option<&'a ObjectRecord>,
    pub seen: &'a Seen,
    /// Ours. There is at most one, unless a race made two.
    pub works: Vec<(&'a Arc<Work>, &'a Own)>,
    pub suspended: bool,
    pub abandoned: bool,
}

/// Every Key that any plan claims or is letting go of.
pub struct Board<'a> {
    pub world: &'a World,
    pub admission: &'a Admission,
    /// In Key order. Other modules refer to a slot by its index.
    pub slots: Vec<Slot<'a>>,
    pub by_plan: BTreeMap<&'a PlanName, Vec<usize>>,
    by_id: HashMap<&'a ObjectId, Vec<usize>>,
    /// The objects that a blocked plan wants a copy of.
    pub awaited: HashMap<&'a ObjectId, &'a PlanName>,
    approved: HashSet<&'a str>,
    pub invalid: Vec<(&'a PlanName, &'a Standing)>,
    /// Some two names lead to one cluster.
    pub has_aliases: bool,
    names: OnceCell<BTreeMap<&'a Key, String>>,
}

impl<'a> Board<'a> {
    pub fn new(world: &'a World, admission: &'a Admission) -> Self {
        #[derive(Default)]
        struct Claims<'a> {
            current: Vec<Holder<'a>>,
            outgoing: Vec<Holder<'a>>,
            bequeathed: bool,
            to_release: bool,
        }
        let mut keys: BTreeMap<&Key, Claims<'_>> = BTreeMap::new();
        for (plan, record) in admission.records() {
            let version = &*record.version;
            for (key, claim) in &version.claims {
                keys.entry(key).or_default().current.push(Holder { plan, claim, version });
            }
            for (key, outgoing) in &record.dropped {
                let claims = keys.entry(key).or_default();
                claims.outgoing.push(Holder { plan, claim: &outgoing.claim, version });
                claims.bequeathed |= outgoing.preserves;
                claims.to_release |= world.ledger.object_record(key).is_some_and(|entry| outgoing.is_to_release(entry));
            }
        }
        let candidates =
            admission.plans.iter().filter_map(|(plan, standing)| Some((plan, standing.candidate.as_ref()?)));
        let mut awaited = HashMap::new();
        for (plan, version) in candidates.clone() {
            for (key, _) in
                version.claims.iter().filter(|(_, claim)| !claim.is_source() && claim.origin != Origin::Implied)
            {
                awaited.entry(&key.id).or_insert(plan);
            }
        }
        let wanted: HashMap<&Key, &PlanName> = candidates
            .flat_map(|(plan, version)| {
                version.claims.iter().filter(|(_, c)| c.origin != Origin::Implied).map(move |(key, _)| (key, plan))
            })
            .collect();

        let slot = |(key, Claims { current, outgoing, bequeathed, to_release }): (&'a Key, Claims<'a>)| {
            let entry = world.ledger.object_record(key).map(|entry| &**entry);
            // A Namespace that was taken over goes back to its baseline when only its contents are left to name it.
            let only_implied =
                current.iter().all(|holder| holder.claim.origin == Origin::Implied && !holder.claim.is_source());
            let taken_over = entry.is_some_and(|entry| matches!(entry.baseline, Baseline::Whole { .. }));
            let suspends = |holder: &Holder<'_>| {
                let record = admission.plans[holder.plan].record.as_ref();
                record.is_some_and(|record| record.suspension.covers(&key.cluster))
                    || world.decisions(holder.plan).suspended
            };
            let changes_hands = to_release && current.iter().all(|holder| holder.claim.is_source());
            let heir_is_suspended = changes_hands && current.iter().any(suspends);
            let heir = current.first().copied().filter(|_| changes_hands);
            let (goal, holders) = if current.is_empty() || changes_hands || (only_implied && taken_over) {
                let contested = |holder: &Holder<'_>| {
                    admission.plans[holder.plan].record.as_ref().is_some_and(|record| record.contested)
                };
                let goal = match wanted.get(key) {
                    Some(plan) => Goal::Wanted(Some(plan)),
                    None if world.head.is_none() && outgoing.iter().any(contested) => Goal::Wanted(None),
                    None => Goal::Leave,
                };
                (goal, if outgoing.is_empty() { current } else { outgoing })
            } else {
                let mut holders = current;
                let chosen = agree(&holders, |holder| is_outdated(holder, key, world));
                holders.swap(0, chosen.unwrap_or(0));
                (chosen.map_or(Goal::Disputed, |_| goal(holders[0], entry, key)), holders)
            };
            // One suspended plan must not keep the others from creating a Namespace that they merely share.
            let implied =
                holders.iter().all(|holder| holder.claim.origin == Origin::Implied) && !matches!(goal, Goal::Leave);
            Slot {
                world,
                key,
                kind: Kind::of(&key.id.kind),
                goal,
                bequeathed,
                heir,
                entry,
                seen: world.members.seen(key),
                works: world.works.holding(key).filter_map(|work| Some((work, work.own.as_ref()?))).collect(),
                // Karmada dispatches to whatever a name leads to, unless its Works are suspended.
                suspended: heir_is_suspended
                    || (world.settings.karmada && matches!(admission.replaced.get(&key.cluster), Some(Some(_))))
                    || if implied { holders.iter().all(suspends) } else { holders.iter().any(suspends) },
                abandoned: holders.iter().all(|holder| world.decisions(holder.plan).abandoned.contains(&key.cluster)),
                holders,
            }
        };
        let slots: Vec<Slot<'_>> = keys.into_iter().map(slot).collect();
        let mut by_id: HashMap<_, Vec<usize>> = HashMap::new();
        let mut by_plan: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, slot) in slots.iter().enumerate() {
            slot.plans().for_each(|plan| by_plan.entry(plan).or_default().push(index));
            by_id.entry(&slot.key.id).or_default().push(index);
        }
        let approved =
            admission.plans.keys().flat_map(|plan| &world.decisions(plan).approved).map(String::as_str).collect();
        let invalid =
            admission.plans.iter().filter(|(_, standing)| matches!(standing.issue, Some(Issue::Invalid(_)))).collect();
        let has_aliases = clusters::same_cluster(world, world.identities.keys()).is_some();
        Self {
            world,
            admission,
            slots,
            by_plan,
            by_id,
            awaited,
            approved,
            invalid,
            has_aliases,
            names: OnceCell::new(),
        }
    }

    /// The other copies of a slot's object.
    pub fn copies(&self, of: &Slot<'_>) -> impl Iterator<Item = (usize, &Slot<'a>)> {
        let copies = self.by_id.get(&of.key.id).into_iter().flatten().map(|index| (*index, &self.slots[*index]));
        copies.filter(move |(_, copy)| copy.key.cluster != of.key.cluster)
    }

    /// The record of a plan that holds a slot.
    pub fn record(&self, plan: &PlanName) -> &'a PlanRecord {
        static NONE: LazyLock<PlanRecord> = LazyLock::new(PlanRecord::default);
        self.admission.plans.get(plan).and_then(|standing| standing.record.as_deref()).unwrap_or(&NONE)
    }

    /// The slots that a plan holds.
    pub fn of(&self, plan: &PlanName) -> &[usize] {
        self.by_plan.get(plan).map_or(&[], Vec::as_slice)
    }

    pub fn index_of(&self, key: &Key) -> Option<usize> {
        self.slots.binary_search_by(|slot| slot.key.cmp(key)).ok()
    }

    pub fn slot(&self, key: &Key) -> Option<&Slot<'a>> {
        self.index_of(key).map(|index| &self.slots[index])
    }

    /// None if a person has approved it.
    pub fn hold(&self, slot: &Slot<'_>, why: Why) -> Option<Hold> {
        let uid = slot.live().map(|live| &live.uid).or(slot.entry.and_then(|entry| entry.uid.as_ref()));
        self.unless_approved(Hold::on_object(why, slot.key, uid))
    }

    pub fn unless_approved(&self, hold: Hold) -> Option<Hold> {
        Some(hold).filter(|hold| !self.approved.contains(hold.token.as_str()))
    }

    pub fn work_name(&self, slot: &Slot<'_>) -> String {
        if let Some((work, _)) = slot.work() {
            return work.name.clone();
        }
        let names = self.names.get_or_init(|| {
            let unnamed = self.slots.iter().filter(|slot| matches!(slot.goal, Goal::Run(_)) && slot.works.is_empty());
            work::names(unnamed.map(|slot| slot.key), |cluster, name| self.world.works.is_taken(cluster, name))
        });
        names.get(slot.key).cloned().unwrap_or_else(|| work::karmada_name(&slot.key.id))
    }

    pub fn checks(&self, slots: impl IntoIterator<Item = usize>) -> Vec<(Key, Arc<Live>)> {
        let slots = slots.into_iter().map(|index| &self.slots[index]);
        slots.filter_map(|slot| Some((slot.key.clone(), slot.live()?.clone()))).collect()
    }
}

/// Of two copies of one original, one may have stopped following it. While the original cannot be read, the one
/// that the Work was written for is taken to be current.
pub fn is_outdated(holder: &Holder<'_>, key: &Key, world: &World) -> bool {
    let is_current = |source: &Cluster| match world.members.seen(&key.id.on(source)) {
        Seen::Present(original) => original.portable.map(Want::Run) == Some(holder.claim.want),
        Seen::Absent => false,
        Seen::Loading | Seen::Unknown(_) => {
            let mut shapes = world.works.holding(key).filter_map(|work| work.own.as_ref()?.shape.as_ref());
            shapes.any(|shape| shape.plan == *holder.plan)
        }
    };
    holder.claim.origin == Origin::Copied && !holder.source().is_some_and(is_current)
}

/// Which of the claims on one Key counts, or None if they disagree.
pub fn agree(holders: &[Holder<'_>], outdated: impl Fn(&Holder<'_>) -> bool) -> Option<usize> {
    let rank =
        |holder: &Holder<'_>| (holder.claim.is_source(), holder.claim.origin, holders.len() > 1 && outdated(holder));
    let (index, chosen) = holders.iter().enumerate().min_by_key(|(_, holder)| rank(holder))?;
    let accepts = |other: &Holder<'_>| match (chosen.claim.want, other.claim.want) {
        (chosen, other) if chosen == other => true,
        (Want::Run(_), Want::Intact) => true,
        (Want::Run(_), Want::Run(_)) => {
            other.claim.origin > chosen.claim.origin
                || (other.claim.origin == Origin::Copied && other.source() == chosen.source())
        }
        _ => false,
    };
    holders.iter().all(accepts).then_some(index)
}

fn goal<'a>(holder: Holder<'a>, entry: Option<&ObjectRecord>, key: &Key) -> Goal<'a> {
    let lost = entry.is_some_and(|entry| entry.baseline == Baseline::Lost);
    match holder.claim.want {
        Want::Run(_) => holder.version.manifest(holder.claim).map_or(Goal::Disputed, Goal::Run),
        Want::Absent if !lost => Goal::Absent,
        // What has lost its baseline is never deleted, so it is stopped at most.
        Want::Stopped | Want::Absent if Kind::of(&key.id.kind).stop.is_some() => Goal::Stopped,
        Want::Stopped | Want::Absent | Want::Intact => Goal::Intact,
    }
}

/// Who else manages the object, if anyone does.
pub fn foreign_owner(world: &World, key: &Key) -> Option<String> {
    let work = world.works.holding(key).find(|work| work.own.is_none());
    let by_work = work.map(|work| format!("the Work {}/{}", work::namespace(&work.cluster), work.name));
    by_work.or_else(|| match &world.members.seen(key).live()?.owner {
        Owner::Foreign(owner) => Some(owner.clone()),
        _ => None,
    })
}

/// Whether the object may not be claimed so. `is_source` says that some plan has it as its source.
pub fn conflict(world: &World, key: &Key, claim: &Claim, policy: ConflictResolution, is_source: bool) -> Option<Block> {
    if key.id.is_namespace() {
        return None;
    }
    if let Some(owner) = foreign_owner(world, key) {
        return Some(Block::Foreign(key.clone(), owner));
    }
    let live = world.members.seen(key).live().filter(|live| !live.terminating && !claim.is_source())?;
    let ours = live.owner != Owner::Nobody
        || live.stamp.is_some()
        || world.ledger.object_record(key).is_some_and(|entry| {
            // A source that becomes a target is already ours.
            (entry.is_home() && !is_source)
                || (entry.has_our_content() && entry.aim != Aim::Leave && entry.uid.as_ref() == Some(&live.uid))
        });
    (!ours && policy == ConflictResolution::Abort).then(|| Block::Conflict(key.clone()))
}

impl<'a> Slot<'a> {
    pub fn claim(&self) -> &'a Claim {
        self.holders[0].claim
    }

    pub fn plan(&self) -> &'a PlanName {
        self.holders[0].plan
    }

    pub fn plans(&self) -> impl Iterator<Item = &'a PlanName> {
        self.holders.iter().map(|holder| holder.plan)
    }

    pub fn live(&self) -> Option<&'a Arc<Live>> {
        self.seen.live()
    }

    pub fn work(&self) -> Option<(&'a Arc<Work>, &'a Own)> {
        self.works.first().copied()
    }

    pub fn api_version(&self) -> &'a str {
        self.live().map_or(&self.claim().api_version, |live| &live.api_version)
    }

    pub fn installation(&self) -> &'a str {
        &self.world.settings.installation
    }

    pub fn is_source(&self) -> bool {
        self.holders.iter().all(|holder| holder.claim.is_source())
    }

    /// Whether going back brings it up, as opposed to taking it down.
    pub fn is_home(&self) -> bool {
        self.entry.map_or(self.is_source(), |entry| entry.is_home())
    }

    /// The safest of its holders' policies: for a source that is to come back, and for a target to stay.
    pub fn exit(&self) -> Exit {
        let exits = self.holders.iter().map(|holder| holder.claim.exit);
        let finalized = exits.clone().all(|exit| exit == Exit::Finalize);
        let preserved = self.bequeathed || self.entry.is_some_and(|entry| entry.is_preserved());
        match exits.max().unwrap_or_default() {
            Exit::Finalize if self.is_source() && !finalized => Exit::Preserve,
            Exit::Revert if preserved => Exit::Preserve,
            exit => exit,
        }
    }

    pub fn is_guarded(&self) -> bool {
        self.kind.guarded && !self.holders.iter().all(|holder| holder.claim.disposable)
    }

    pub fn ignores_health(&self) -> bool {
        self.holders.iter().all(|holder| holder.claim.ignore_health)
    }

    /// The built-in dispatcher shares the planner's knowledge, so it stops before a Work can say so.
    pub fn is_dispatchable(&self) -> bool {
        let running = self.entry.is_some_and(|entry| entry.aim == Aim::Run && entry.finished.is_none());
        // The Work may say to overwrite, but only the object whose baseline was stored.
        let is_a_stranger = |live: &Arc<Live>| {
            !live.is_marked() && self.entry.is_none_or(|entry| entry.uid.as_ref() != Some(&live.uid))
        };
        running
            && !self.live().is_some_and(is_a_stranger)
            && !self.works.is_empty()
            && !self.suspended
            && foreign_owner(self.world, self.key).is_none()
    }
}
