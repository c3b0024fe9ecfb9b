//! The checks of what a move needs on its targets. They are made before its first write, so that their findings show
//! by then. A blocker does not stop the target from coming up, but keeps the source from going down.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;

use super::{
    pass::{Examined, Pass},
    proposal::{Proposal, Verdict},
};
use crate::{
    object::{Cluster, PlanName},
    plan::Origin,
    planner::{
        decision::{Begins, Next, Readiness},
        objects::Goal,
        reason::{Hold, HoldReason, Wait},
        step::Action,
    },
    state::{Finding, PlanRecord, passage::Milestone},
    world::{Arrival, Incoming, Moment, Preflight, PreflightRequest},
};

/// How soon a blocker is looked at again, to see whether it has been mended. No watch shows that.
const MENDED_WITHIN: Duration = Duration::from_secs(10);
/// A move may wait days for its cutover, and the target may lose something meanwhile.
const FRESH_FOR: Duration = Duration::from_secs(300);

/// Only a plan's first write to a cluster waits. An update goes at once.
pub fn findings_have_been_shown(pass: &Pass<'_>, step: Proposal<'_>) -> Verdict {
    if step.decision.begins != Some(Begins::Target) || !matches!(step.next(), Next::Do(_)) || step.decision.is_upkeep {
        return Verdict::Go;
    }
    let cluster = &step.object.key.cluster;
    let is_unchecked = |plan: &PlanName| {
        examined(pass, plan).any(|one| one.target == *cluster && one.is_untouched)
            && answer(pass, plan, cluster).is_none()
    };
    Verdict::unless(step.object.plans().any(is_unchecked).then(|| Wait::Preflight(cluster.clone())))
}

pub fn nothing_is_certain_to_fail(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    let is_shifting = pass.plan_record(plan).passage_ahead().is_some_and(|one| one.milestone == Milestone::Shifting);
    if is_shifting || !examined(pass, plan).any(|one| one.replaces_something) {
        return Verdict::Go;
    }
    pass.memo.plans_about_to_retire.borrow_mut().insert(plan.clone());
    let is_final = |target: &Cluster| {
        answer(pass, plan, target)
            .is_some_and(|answer| !needs_a_last_look(pass, plan, answer) && !answer.found.is_incomplete)
    };
    if let Some(unchecked) = examined(pass, plan).find(|one| !is_final(&one.target)) {
        return Verdict::Wait(Wait::Preflight(unchecked.target.clone()));
    }
    holds(pass, plan).into_iter().next().map_or(Verdict::Go, Verdict::Hold)
}

/// One for each blocker that has not been approved.
pub fn holds(pass: &Pass<'_>, plan: &PlanName) -> Vec<Hold> {
    let blockers = findings(pass, plan).into_iter().filter(Finding::is_a_blocker);
    blockers.filter_map(|one| pass.objects.hold_for_any_uid(&one.key(), HoldReason::Blocker(one.into()))).collect()
}

pub fn findings(pass: &Pass<'_>, plan: &PlanName) -> Vec<Finding> {
    let mut findings = Vec::new();
    for one in examined(pass, plan) {
        // An answer may be older than an object's coming up, after which the object is not checked any more.
        let is_left_out = |finding: &&Finding| {
            let object = pass.objects.get(&finding.key()).filter(|object| object.is_to_run() && object.is_in(plan));
            object.is_some_and(|object| object.key.cluster == one.target && !one.objects.contains(&object.index))
        };
        let found = answer(pass, plan, &one.target).into_iter().flat_map(|answer| &answer.found.findings);
        findings.extend(found.filter(|finding| !is_left_out(finding)).cloned());
    }
    findings.sort();
    findings.dedup();
    findings
}

/// Whether the plan has a target whose findings are not known yet.
pub fn is_awaited(pass: &Pass<'_>, plan: &PlanName) -> bool {
    examined(pass, plan).any(|one| is_missing(pass, plan, &one.target))
}

pub fn next_look(pass: &Pass<'_>, plan: &PlanName) -> Option<Timestamp> {
    answers(pass, plan).map(stale_at).filter(|time| *time > pass.objects.world.now).min()
}

/// The checks to make now.
pub fn requests(pass: &Pass<'_>, plan: &PlanName) -> Vec<PreflightRequest> {
    let is_stale = |target| answer(pass, plan, target).is_some_and(|answer| stale_at(answer) <= pass.objects.world.now);
    let due = examined(pass, plan).filter(|one| is_missing(pass, plan, &one.target) || is_stale(&one.target));
    due.map(|one| request(pass, plan, one)).collect()
}

/// A move that is under way. Going back is never checked, so that nothing here can delay it.
pub fn applies_to(record: &PlanRecord) -> bool {
    record.is_on_trial() && !record.rollout_state.going_back
}

fn answer<'p>(pass: &'p Pass<'_>, plan: &PlanName, target: &Cluster) -> Option<&'p Preflight> {
    let answer = pass.objects.world.preflights.get(plan)?.get(target)?;
    // An answer from before the source was read has left out the objects that were up on the target.
    let is_too_narrow = !answer.replaces_something && examined(pass, plan).any(|one| one.replaces_something);
    (answer.version == pass.plan_record(plan).version.digest && !is_too_narrow).then_some(answer)
}

fn answers<'p>(pass: &'p Pass<'_>, plan: &'p PlanName) -> impl Iterator<Item = &'p Preflight> {
    examined(pass, plan).filter_map(move |one| answer(pass, plan, &one.target))
}

fn moment(pass: &Pass<'_>, plan: &PlanName) -> Moment {
    let is_about_to_retire = pass.memo.plans_about_to_retire.borrow().contains(plan);
    if is_about_to_retire { Moment::BeforeTheSourceStops } else { Moment::BeforeTheFirstWrite }
}

fn is_missing(pass: &Pass<'_>, plan: &PlanName, target: &Cluster) -> bool {
    answer(pass, plan, target).is_none_or(|answer| needs_a_last_look(pass, plan, answer))
}

/// An early answer does for the whole move, if it found nothing and took nothing on trust. A handover stops the source
/// before any pod has shown that it is admitted, so it always looks again.
fn needs_a_last_look(pass: &Pass<'_>, plan: &PlanName, answer: &Preflight) -> bool {
    let copies_volumes = || pass.objects.of_plan(plan).any(|object| object.claim().writes.is_some());
    answer.moment < moment(pass, plan)
        && (answer.found.is_provisional || answer.found.has_a_blocker() || copies_volumes())
}

fn stale_at(answer: &Preflight) -> Timestamp {
    let lasts = if answer.found.has_a_blocker() || answer.found.is_incomplete { MENDED_WITHIN } else { FRESH_FOR };
    answer.at.checked_add(lasts).unwrap_or(Timestamp::MAX)
}

fn examined<'p>(pass: &'p Pass<'_>, plan: &PlanName) -> std::slice::Iter<'p, Examined> {
    let all: &HashMap<_, _> = pass.memo.examined.get_or_init(|| {
        let moving = pass.objects.admission.records().filter(|(_, record)| applies_to(record));
        moving.map(|(plan, record)| (plan.clone(), to_examine(pass, plan, record))).collect()
    });
    all.get(plan).map_or(&[][..], Vec::as_slice).iter()
}

/// Before anything is replaced, all of the plan's objects are checked. In an update only those that change are.
fn to_examine(pass: &Pass<'_>, plan: &PlanName, record: &PlanRecord) -> Vec<Examined> {
    let targets = &record.version.targets;
    let is_replaced = |step: Proposal<'_>| {
        let is_an_old_target =
            step.goes_down() && !step.object.is_source() && !targets.contains_key(&step.object.key.cluster);
        step.decision.action() == Some(Action::Retire) || is_an_old_target
    };
    let replaces_something = record.shifts_traffic() || pass.of_plan(plan).any(is_replaced);
    let on = |target: &Cluster| {
        let there = || pass.of_plan(plan).filter(|step| step.object.key.cluster == *target && step.object.is_to_run());
        // The target's own wait says more than a check that could not be run.
        if there().any(|step| !step.object.seen.is_known() || step.object.suspended) {
            return None;
        }
        let is_wanted = |step: &Proposal<'_>| replaces_something || !matches!(step.decision.readiness, Readiness::Up);
        if !there().any(|step| is_wanted(&step)) {
            return None;
        }
        let contents = || there().filter(|step| !step.object.key.id.is_namespace());
        let is_untouched = !contents().any(|step| step.object.live().is_some_and(|live| live.is_marked()));
        let objects = there().filter(|step| is_wanted(step) || step.object.key.id.is_namespace());
        let objects = objects.map(|step| step.object.index).collect();
        Some(Examined { target: target.clone(), objects, is_untouched, replaces_something })
    };
    targets.keys().filter_map(on).collect()
}

fn request(pass: &Pass<'_>, plan: &PlanName, examined: &Examined) -> PreflightRequest {
    let version = &pass.plan_record(plan).version;
    let can_be_read = |cluster: &&Cluster| {
        pass.objects.of_plan(plan).all(|object| {
            object.key.cluster != **cluster || Wait::to_know(object.seen).is_none_or(|wait| wait.is_loading())
        })
    };
    let source = version.source.as_ref().map(|source| &source.cluster).filter(can_be_read);
    let arrival = |index: &usize| {
        let Proposal { object, decision, .. } = pass.at(*index);
        let Goal::Run(manifest) = object.goal else { return None };
        let original = source.and_then(|source| pass.objects.get(&object.key.id.on(source)));
        // What is copied with the objects has no claim on the source, but is watched there all the same.
        let copied =
            || source.filter(|_| object.claim().origin == Origin::Copied).map(|source| object.key.id.on(source));
        let on_the_source = match original {
            Some(original) => original.live().cloned(),
            None => copied().and_then(|key| object.world.members.seen(&key).live().cloned()),
        };
        let has_pods = object.kind.pod.is_some() && !object.is_cron_job() && !manifest.stopped;
        Some(Arrival {
            manifest: manifest.clone(),
            on_the_source,
            on_the_target: object.live().cloned(),
            is_running: has_pods && matches!(decision.readiness, Readiness::Up) && !object.ignores_health(),
        })
    };
    let incoming = Incoming {
        source: source.cloned(),
        retires: version.retires() && examined.replaces_something,
        objects: examined.objects.iter().filter_map(arrival).collect(),
        moment: moment(pass, plan),
    };
    PreflightRequest {
        plan: plan.clone(),
        target: examined.target.clone(),
        version: version.digest,
        replaces_something: examined.replaces_something,
        incoming,
    }
}
