//! Plans that are not at the head: whether they were really removed, and when they are done with.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use super::{
    admit::{Admission, Issue, Records, trace},
    reason::{Block, Hold, Wait, Why},
};
use crate::{
    git,
    head::{Doubt, Head, Trace},
    object::{Key, ObjectId, PlanName},
    plan::{Claim, Exit, Invalid, Origin, Policy, Suspension, Want, spec::is_plan_name},
    state::{Aim, DroppedClaim, PlanRecord, Removal},
    world::{Seen, World},
};

pub type Removed = BTreeMap<PlanName, Removal>;

/// The plan under which objects are let go of when nothing says whose they were.
pub const NAMELESS: &str = "recovered";

/// The vanished plans whose removal is accepted now. The others get an issue, and stay in force.
pub fn judge(world: &World, head: &Head, stored: &Records, admission: &mut Admission) -> Removed {
    lift_suspensions(world, head, admission);
    let vanished =
        stored.iter().filter(|(name, record)| record.removal.is_none() && !head.catalog.plans.contains_key(*name));
    let vanished: Vec<_> = vanished.collect();
    if vanished.is_empty() {
        return Removed::new();
    }
    let wanted: BTreeSet<&Key> = head.catalog.versions().flat_map(|(_, version)| version.claims.keys()).collect();
    let renamed = |record: &PlanRecord| {
        record.version.claims.iter().all(|(key, claim)| claim.origin == Origin::Copied || wanted.contains(key))
    };
    // Those that an earlier pass accepted count too, or a crash could let them through a few at a time.
    let all = world.ledger.plan_records();
    let earlier = all.values().filter(|record| record.removal.is_some() && record.commit == head.commit.id);
    let earlier =
        earlier.map(|record| if record.removal == Some(Removal::EnMasse) { world.settings.max_removals } else { 1 });
    let count = vanished
        .iter()
        .filter(|(_, record)| !renamed(record))
        .count()
        .saturating_add(earlier.fold(0, usize::saturating_add));

    let mut removed = Removed::new();
    for (name, record) in vanished {
        let issue = match trace(head, name, record) {
            None => {
                admission.stale_head = true;
                Some(Issue::Waiting(None, Wait::Loading))
            }
            Some(trace) => objection(world, name, record, trace, renamed(record)),
        };
        if issue.is_none() {
            let en_masse = count > world.settings.max_removals && !renamed(record);
            removed.insert(name.clone(), if en_masse { Removal::EnMasse } else { Removal::Alone });
        }
        admission.plans.entry(name.clone()).or_default().issue = issue;
    }
    keep_dependencies(head, admission, &mut removed);
    removed
}

/// A plan that is being rolled back can come back suspended, and go again without ever having been accepted.
fn lift_suspensions(world: &World, head: &Head, admission: &mut Admission) {
    for (name, standing) in admission.plans.iter_mut().filter(|(name, _)| !head.catalog.plans.contains_key(*name)) {
        let is_stuck = |record: &&mut Arc<PlanRecord>| {
            record.removal.is_some() && record.suspension != Suspension::None && !record.dropped.is_empty()
        };
        let Some(record) = standing.record.as_mut().filter(is_stuck) else { continue };
        let hold = Hold::on_plan(Why::RemovedWhileSuspended, name, &record.commit);
        match world.decisions(name).approved.contains(&hold.token) {
            true => Arc::make_mut(record).suspension = Suspension::None,
            false => standing.issue = Some(Issue::Held(hold)),
        }
    }
}

/// A plan that a live plan depends on is not removed. It is then live itself, so this repeats.
fn keep_dependencies(head: &Head, admission: &mut Admission, removed: &mut Removed) {
    loop {
        let mut needed = BTreeMap::new();
        for (name, standing) in admission.plans.iter().filter(|(name, _)| !removed.contains_key(*name)) {
            let replaced = standing.candidate.is_some() && standing.issue.is_none();
            let in_force = standing.record.iter().filter(|record| record.removal.is_none() && !replaced);
            let versions = in_force.map(|record| &record.version).chain(head.catalog.version(name));
            let others = versions.flat_map(|version| &version.rollout.depends_on);
            needed
                .extend(others.filter(|other| removed.contains_key(*other)).map(|other| (other.clone(), name.clone())));
        }
        if needed.is_empty() {
            return;
        }
        for (name, dependent) in needed {
            removed.remove(&name);
            admission.plans.entry(name).or_default().issue = Some(Issue::Blocked(vec![Block::DependedOn(dependent)]));
        }
    }
}

fn objection(world: &World, name: &PlanName, record: &PlanRecord, trace: &Trace, renamed: bool) -> Option<Issue> {
    let doubt = match &trace.doubt {
        Some(Doubt::Broken(problem)) => return Some(Issue::Invalid(vec![problem.clone()])),
        _ if renamed => None,
        Some(Doubt::Hidden(problem)) => Some(Why::Hidden(problem.clone())),
        Some(Doubt::Moved(file)) => Some(Why::Moved(file.clone())),
        Some(Doubt::Emptied(file)) => Some(Why::Emptied(file.clone())),
        Some(Doubt::NotInHistory) => Some(Why::NotInHistory(git::short(&record.commit).into())),
        None => None,
    };
    let last = trace.skipped.as_ref().unwrap_or(&record.version);
    let in_git = trace.skipped.as_ref().map_or(&record.suspension, |skipped| &skipped.suspension);
    let decisions = world.decisions(name);
    // The new name carries the suspension on, but not for what the old one was still letting go of.
    let carried_on = renamed && record.dropped.is_empty();
    let suspended = decisions.suspended || (*in_git != Suspension::None && !carried_on);

    let finalized = !renamed && [last, &record.version].iter().any(|version| version.policy.exit == Exit::Finalize);
    let to_retire = last.claims.iter().filter(|(key, claim)| {
        finalized && matches!(claim.want, Want::Stopped | Want::Absent) && !decisions.abandoned.contains(&key.cluster)
    });
    let mut running = None;
    for (key, claim) in to_retire {
        let aim = if claim.want == Want::Stopped { Aim::Stop } else { Aim::Delete };
        let retired = match world.members.seen(key) {
            Seen::Loading => return Some(Issue::Waiting(Some(key.clone()), Wait::Loading)),
            Seen::Unknown(_) => world.ledger.object_record(key).is_some_and(|entry| entry.has_reached(aim)),
            Seen::Absent => true,
            Seen::Present(live) => {
                live.terminating || (claim.want == Want::Stopped && (live.pods.is_stopped() || live.pods.is_finished()))
            }
        };
        running = running.or((!retired).then(|| Why::NotRetired(key.clone())));
    }

    let reasons = [doubt, suspended.then_some(Why::RemovedWhileSuspended), running].into_iter().flatten();
    let mut holds = reasons.map(|why| Hold::on_plan(why, name, &record.commit));
    holds.find(|hold| !decisions.approved.contains(&hold.token)).map(Issue::Held)
}

/// Finds what is ours but in no record, because state was lost, and has it let go of. None of it is deleted:
/// without a baseline, an object is woken by its stamp or released.
pub fn adopt_strays(world: &World, head: &Head, admission: &mut Admission) {
    let known = admission.plans.values().flat_map(|standing| {
        let candidate = standing.candidate.iter().flat_map(|version| version.claims.keys());
        standing.record.iter().flat_map(|record| record.claims().map(|(key, _)| key)).chain(candidate)
    });
    let known: HashSet<&Key> = known.collect();
    let mut strays: BTreeMap<Key, (PlanName, Claim)> = BTreeMap::new();
    let preserved = Policy { exit: Exit::Preserve, ..Policy::default() };
    let target =
        |api_version: &str| Claim::new(Want::Run(Default::default()), Origin::Declared, api_version, preserved);
    for (key, entry) in world.ledger.object_records().filter(|(key, _)| !known.contains(key)) {
        let want = if entry.is_home() { Want::Intact } else { Want::Run(Default::default()) };
        strays.insert(key.clone(), (NAMELESS.into(), Claim { want, ..target(&entry.api_version) }));
    }
    for (key, _, own) in world.works.own().filter(|(key, ..)| !known.contains(key)) {
        let plan = own.plan.clone().filter(|plan| is_plan_name(plan.as_str()));
        strays.insert(key, (plan.unwrap_or_else(|| NAMELESS.into()), target(&own.api_version)));
    }
    let mut loading = false;
    for (name, version) in &head.removed_plans {
        for (key, claim) in version.claims.iter().filter(|(key, _)| !known.contains(key)) {
            let seen = world.members.seen(key);
            loading |= matches!(seen, Seen::Loading);
            if seen.live().is_some_and(|live| live.is_ours_to_let_go()) {
                strays.insert(
                    key.clone(),
                    (name.clone(), Claim { exit: claim.exit.max(Exit::Preserve), ..claim.clone() }),
                );
            }
        }
    }
    admission.loading |= loading;
    admission.whole_passes = loading || has_unrecorded_objects(world) || !strays.is_empty();
    // A plan that cannot be read, or whose dependencies are not known yet, may be what they belong to.
    let undecided = admission.plans.values().any(|standing| standing.record.is_none() && standing.issue.is_some());
    if strays.is_empty() || loading || undecided || head.catalog.nameless_problems().next().is_some() {
        return;
    }
    for (key, (plan, claim)) in strays {
        let record = admission.plans.entry(plan).or_default().record.get_or_insert_with(|| {
            let (commit, change) = (head.commit.id.clone(), head.commit.clone());
            let summary = "found without a record, and let go of".into();
            Arc::new(PlanRecord { commit, change, summary, removal: Some(Removal::Alone), ..PlanRecord::default() })
        });
        Arc::make_mut(record).dropped.insert(key, DroppedClaim { claim, preserves: false });
    }
}

/// What only Git knows turns into a stray if its plan changes before it has a record again.
fn has_unrecorded_objects(world: &World) -> bool {
    let records = world.ledger.plan_records();
    let recorded: HashSet<&Key> = records.values().flat_map(|record| record.claims().map(|(key, _)| key)).collect();
    world.ledger.object_records().any(|(key, _)| !recorded.contains(key))
        || world.works.own().any(|(key, ..)| !recorded.contains(&key))
}

/// Drops a plan's outgoing claims once each has been let go of, or is durably another plan's.
pub fn prune(world: &World, stored: &Records, admission: &mut Admission) {
    let leaving: Vec<&PlanName> =
        stored.iter().filter(|(_, record)| !record.dropped.is_empty()).map(|(name, _)| name).collect();
    if leaving.is_empty() {
        return;
    }
    let settled =
        |name: &PlanName| admission.plans.get(name).and_then(|standing| standing.record.as_ref()) == stored.get(name);
    let claims = || stored.iter().filter(|(name, _)| settled(name)).flat_map(|(_, record)| &record.version.claims);
    let claimed: HashSet<&Key> = claims().map(|(key, _)| key).collect();
    let targeted: HashSet<&Key> = claims().filter(|(_, claim)| !claim.is_source()).map(|(key, _)| key).collect();
    let is_done = |plan: &PlanName, key: &Key, outgoing: &DroppedClaim| match world.ledger.object_record(key) {
        Some(entry) if outgoing.is_to_release(entry) && !targeted.contains(key) => false,
        Some(entry) => claimed.contains(key) && (entry.is_preserved() || !outgoing.preserves),
        None if claimed.contains(key) => true,
        // Karmada may have written to the new cluster. That shows only once it has been approved.
        None if world.members.replaced().any(|name| *name == key.cluster) => {
            world.decisions(plan).abandoned.contains(&key.cluster)
        }
        None => {
            let may_be_ours = match world.members.seen(key) {
                Seen::Loading => true,
                Seen::Unknown(_) => {
                    stored[plan].lost_object_records && !world.decisions(plan).abandoned.contains(&key.cluster)
                }
                Seen::Absent => false,
                Seen::Present(live) => live.is_ours_to_let_go(),
            };
            !may_be_ours && !world.works.holding(key).any(|work| work.own.is_some())
        }
    };
    let done: Vec<&PlanName> = leaving
        .into_iter()
        .filter(|name| {
            settled(name) && stored[*name].dropped.iter().all(|(key, outgoing)| is_done(name, key, outgoing))
        })
        .collect();
    for name in done {
        let mut record = (*stored[name]).clone();
        record.dropped.clear();
        admission.plans.entry(name.clone()).or_default().record = Some(record.into());
    }
}

/// Stores whether a plan that cannot go ahead, or is not stored yet, may want what a record is letting go of.
pub fn note_contests(head: &Head, stored: &Records, admission: &mut Admission) {
    if admission.records().all(|(_, record)| record.dropped.is_empty() && !record.contested) {
        return;
    }
    let candidates: Vec<_> = admission.plans.values().filter_map(|standing| standing.candidate.clone()).collect();
    let wanted: HashSet<&ObjectId> =
        candidates.iter().flat_map(|version| version.claims.keys()).map(|key| &key.id).collect();
    let loading =
        admission.plans.values().filter(|standing| matches!(standing.issue, Some(Issue::Waiting(_, Wait::Loading))));
    let loading = loading.flat_map(|standing| &standing.candidate).flat_map(|version| version.claims.keys());
    let loading: HashSet<ObjectId> = loading.map(|key| key.id.clone()).collect();
    // Records are on different pages, so a crash can store the one that lets go without the one that takes over.
    let accepted =
        admission.records().filter(|(name, record)| stored.get(*name).is_none_or(|old| old.version != record.version));
    let accepted: Vec<_> = accepted.map(|(name, record)| (name.clone(), record.version.clone())).collect();
    let mut takers: HashMap<&ObjectId, BTreeSet<&PlanName>> = HashMap::new();
    for (name, version) in &accepted {
        version.claims.keys().for_each(|key| _ = takers.entry(&key.id).or_default().insert(name));
    }
    let invalid = head.catalog.plans.values().filter_map(|plan| plan.version.as_ref().err());
    let broken: Vec<&Invalid> = invalid.chain(head.catalog.nameless.iter().map(|(_, invalid)| invalid)).collect();
    for (name, standing) in &mut admission.plans {
        let Some(record) = &mut standing.record else { continue };
        let contested = record.dropped.keys().filter(|key| !key.id.is_namespace()).any(|key| {
            wanted.contains(&key.id)
                || takers.get(&key.id).is_some_and(|plans| plans.iter().any(|taker| *taker != name))
                || broken.iter().any(|invalid| invalid.may_declare(&key.id))
        });
        // While clusters are first being read, plans wait that will turn out to be in force already.
        let unsure = record.dropped.keys().any(|key| loading.contains(&key.id));
        let undecided = unsure && stored.get(name) == Some(record);
        if contested != record.contested && !undecided {
            Arc::make_mut(record).contested = contested;
        }
    }
}
