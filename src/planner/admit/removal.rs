//! Plans that have vanished from Git: whether each was really removed. A failed read is never a removal.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::admission::{Admission, Issue, PlanRecords, trace};
use crate::{
    git,
    head::{Doubt, Head, Trace},
    object::{Key, PlanName},
    plan::{Exit, Suspension, Version, Want},
    planner::{
        claims,
        reason::{Block, Hold, HoldReason, Wait},
    },
    state::{Aim, PlanRecord, Removal},
    world::{Seen, World},
};

pub type Removed = BTreeMap<PlanName, Removal>;

/// A plan that is in force, and is not at the head.
struct Vanished<'a> {
    name: &'a PlanName,
    record: &'a PlanRecord,
    /// Other plans at the head claim all of its objects, so nothing is rolled back.
    renamed: bool,
}

/// Returns the vanished plans whose removal is accepted now. The others get an issue, and stay in force.
pub fn judge(world: &World, head: &Head, stored: &PlanRecords, admission: &mut Admission) -> Removed {
    hold_suspended_rollbacks(world, head, admission);
    let vanished = vanished_plans(head, stored);
    let mut removed = Removed::new();
    if vanished.is_empty() {
        return removed;
    }
    let too_many = removals_in_this_commit(world, head, &vanished) > world.settings.max_removals;
    for plan in vanished {
        let issue = match trace(head, plan.name, plan.record) {
            Some(trace) => objection(world, &plan, trace),
            None => {
                admission.stale_head = true;
                Some(Issue::Waiting(None, Wait::Loading))
            }
        };
        if issue.is_none() {
            removed
                .insert(plan.name.clone(), if too_many && !plan.renamed { Removal::EnMasse } else { Removal::Alone });
        }
        admission.plan(plan.name).issue = issue;
    }
    keep_dependencies(head, admission, &mut removed);
    removed
}

fn vanished_plans<'a>(head: &Head, stored: &'a PlanRecords) -> Vec<Vanished<'a>> {
    let gone =
        stored.iter().filter(|(name, record)| record.removal.is_none() && !head.catalog.plans.contains_key(*name));
    let gone: Vec<_> = gone.collect();
    if gone.is_empty() {
        return Vec::new();
    }
    let at_head: BTreeSet<&Key> = head.catalog.versions().flat_map(|(_, version)| version.claims.keys()).collect();
    let is_renamed = |record: &PlanRecord| {
        record.version.claims.iter().all(|(key, claim)| claim.is_added_by_admission() || at_head.contains(key))
    };
    gone.into_iter().map(|(name, record)| Vanished { name, record, renamed: is_renamed(record) }).collect()
}

/// Those that an earlier pass has accepted count too, or a crash could let them through a few at a time.
fn removals_in_this_commit(world: &World, head: &Head, vanished: &[Vanished<'_>]) -> usize {
    let mut count = vanished.iter().filter(|plan| !plan.renamed).count();
    for record in world.ledger.plan_records().values().filter(|record| record.commit == head.commit.id) {
        count = count.saturating_add(match record.removal {
            Some(Removal::EnMasse) => world.settings.max_removals,
            Some(Removal::Alone) => 1,
            None => 0,
        });
    }
    count
}

/// A plan that is being rolled back can come back suspended, and go again without ever having been accepted. Nothing
/// in Git could then end that suspension, so an approval does.
fn hold_suspended_rollbacks(world: &World, head: &Head, admission: &mut Admission) {
    for (name, plan) in admission.plans.iter_mut().filter(|(name, _)| !head.catalog.plans.contains_key(*name)) {
        let Some(record) = &mut plan.record else { continue };
        if record.removal.is_none() || record.suspension == Suspension::None || record.dropped.is_empty() {
            continue;
        }
        let hold = Hold::on_plan(HoldReason::RemovedWhileSuspended, name, &record.commit);
        if hold.is_approved(world.controls(name)) {
            Arc::make_mut(record).suspension = Suspension::None;
        } else {
            plan.issue = Some(Issue::Held(hold));
        }
    }
}

/// A plan is not removed while one that stays depends on it. It then stays itself, so this repeats.
fn keep_dependencies(head: &Head, admission: &mut Admission, removed: &mut Removed) {
    loop {
        let mut needed_by = BTreeMap::new();
        for (name, plan) in admission.plans.iter().filter(|(name, _)| !removed.contains_key(*name)) {
            let stays_in_force = plan.record.iter().filter(|record| record.removal.is_none() && !plan.can_go_ahead());
            let versions = stays_in_force.map(|record| &record.version).chain(head.catalog.version(name));
            for dependency in versions.flat_map(|version| &version.rollout.depends_on) {
                if removed.contains_key(dependency) {
                    needed_by.insert(dependency.clone(), name.clone());
                }
            }
        }
        if needed_by.is_empty() {
            return;
        }
        for (name, dependent) in needed_by {
            removed.remove(&name);
            admission.plan(&name).issue = Some(Issue::Blocked(vec![Block::DependedOn(dependent)]));
        }
    }
}

/// Why the plan is not taken as removed, if it is not.
fn objection(world: &World, plan: &Vanished<'_>, trace: &Trace) -> Option<Issue> {
    let Vanished { name, record, renamed } = *plan;
    let doubt = match &trace.doubt {
        Some(Doubt::Broken(problem)) => return Some(Issue::Invalid(vec![problem.clone()])),
        _ if renamed => None,
        Some(Doubt::Hidden(problem)) => Some(HoldReason::Hidden(problem.clone())),
        Some(Doubt::Moved(file)) => Some(HoldReason::Moved(file.clone())),
        Some(Doubt::Emptied(file)) => Some(HoldReason::Emptied(file.clone())),
        Some(Doubt::ValuesLost(file)) => Some(HoldReason::ValuesLost(file.clone())),
        Some(Doubt::NotInHistory) => Some(HoldReason::NotInHistory(git::short(&record.commit).into())),
        None => None,
    };
    let mut reasons = Vec::from_iter(doubt);
    if was_suspended(world, plan, trace) {
        reasons.push(HoldReason::RemovedWhileSuspended);
    }
    let last_in_git = trace.skipped.as_ref().unwrap_or(&record.version);
    let is_finalized = [last_in_git, &record.version].iter().any(|version| version.policy.exit == Exit::Finalize);
    if is_finalized && !renamed {
        match source_not_retired(world, name, last_in_git) {
            Ok(running) => reasons.extend(running.cloned().map(HoldReason::NotRetired)),
            Err(unread) => return Some(Issue::Waiting(Some(unread.clone()), Wait::Loading)),
        }
    }
    let mut holds = reasons.into_iter().map(|reason| Hold::on_plan(reason, name, &record.commit));
    holds.find(|hold| !hold.is_approved(world.controls(name))).map(Issue::Held)
}

fn was_suspended(world: &World, plan: &Vanished<'_>, trace: &Trace) -> bool {
    let in_git = trace.skipped.as_ref().map_or(&plan.record.suspension, |skipped| &skipped.suspension);
    // A new name carries the suspension on, but not for the objects that the old one was still letting go of.
    let is_carried_on = plan.renamed && plan.record.dropped.is_empty();
    world.controls(plan.name).suspended || (*in_git != Suspension::None && !is_carried_on)
}

/// The first source that `version` retires and that is still there. The error is one that is still being read.
fn source_not_retired<'a>(world: &World, name: &PlanName, version: &'a Version) -> Result<Option<&'a Key>, &'a Key> {
    let abandoned = &world.controls(name).abandoned;
    let mut running = None;
    for (key, claim) in version.claims.iter().filter(|(key, _)| !abandoned.contains(&key.cluster)) {
        let aim = match claims::feasible_want(world, key, claim) {
            Want::Stopped => Aim::Stopped,
            Want::Absent => Aim::Absent,
            Want::Run(_) | Want::Observed | Want::Intact => continue,
        };
        let is_retired = match world.members.seen(key) {
            Seen::Loading => return Err(key),
            Seen::Unknown(_) => world.ledger.object_record(key).is_some_and(|record| record.has_reached(aim)),
            Seen::Absent => true,
            Seen::Present(live) => claims::is_down(world, key, claim, live),
        };
        if !is_retired {
            running.get_or_insert(key);
        }
    }
    Ok(running)
}
