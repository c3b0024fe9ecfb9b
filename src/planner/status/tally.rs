//! Sorts a plan's steps by what stops them.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    object::{Cluster, Key, PlanName},
    planner::{
        admit::{AdmittedPlan, Issue},
        decision::{Next, Readiness},
        gate::{Pass, Proposal, Verdict, preflight},
        passage::{OnePassage, checks},
        reason::{Block, Hold, HoldReason, Wait},
        step::Op,
    },
};

#[derive(Default)]
pub struct Tally<'a> {
    pub blocks: Vec<Block>,
    holds: Vec<&'a Hold>,
    /// Every blocker, once the plan is held for one.
    blockers: Vec<Hold>,
    /// A step that is under way counts as a wait too.
    pub waits: Vec<(&'a Key, Wait)>,
    without_a_route: BTreeSet<&'a Cluster>,
}

impl<'a> Tally<'a> {
    pub fn new(pass: &'a Pass<'a>, plan: &PlanName, admitted: &'a AdmittedPlan, steps: &[Proposal<'a>]) -> Self {
        let mut tally = Self::default();
        match &admitted.issue {
            Some(Issue::Blocked(blocks)) => tally.blocks.clone_from(blocks),
            Some(Issue::Held(hold)) => tally.holds.push(hold),
            Some(Issue::Waiting(Some(key), wait)) => tally.waits.push((key, wait.clone())),
            _ => {}
        }
        for step in steps {
            match held_by_another_plan(pass, plan, *step) {
                Some(other) => tally.waits.push((step.object.key, Wait::SharedWith(other.clone()))),
                None => tally.add(*step),
            }
        }
        for (claim, next) in pass.handovers.get(plan).into_iter().flat_map(|handover| &handover.reasons) {
            match next {
                Next::Wait(wait) => tally.waits.push((claim, wait.clone())),
                Next::Hold(hold) => tally.holds.push(hold),
                Next::Block(block) => tally.blocks.push(block.clone()),
                Next::Done | Next::Store(_) | Next::Do(_) => {}
            }
        }
        tally.add_the_passage(pass, plan);
        if let Some(step) = steps.first().filter(|_| preflight::is_awaited(pass, plan)) {
            tally.waits.push((step.object.key, Wait::Loading));
        }
        if tally.holds.iter().any(|hold| matches!(hold.reason, HoldReason::Blocker(_))) {
            tally.blockers = preflight::holds(pass, plan);
        }
        // A gate names only one copy that is gone. The others are added, so that one approval covers them all.
        let reasons: BTreeSet<&str> = tally.holds.iter().map(|hold| hold.reason.name()).collect();
        for step in steps {
            if let Readiness::Gone(hold) = &step.decision.readiness
                && reasons.contains(hold.reason.name())
            {
                tally.holds.push(hold);
            }
        }
        tally
    }

    /// A plan that takes nothing down has no step to show what its passage waits for.
    fn add_the_passage(&mut self, pass: &'a Pass<'a>, plan: &PlanName) {
        let record = pass.plan_record(plan);
        let Some((key, _)) = record.claims().find(|(key, _)| record.passage.is_some() && !key.id.is_namespace()) else {
            return;
        };
        match pass.plan_stop(plan).filter(|_| record.passage_ahead().is_some()).map(|stop| &stop.verdict) {
            Some(Verdict::Wait(wait)) => self.waits.push((key, wait.clone())),
            Some(Verdict::Hold(hold)) => self.holds.push(hold),
            Some(Verdict::Go) | None => {}
        }
        let Some(passage) = OnePassage::of(pass, plan) else { return };
        let behind = |(other, wait): &(Key, Wait)| (key, Wait::Behind(other.clone(), wait.clone().into()));
        self.waits.extend(passage.passing().waits.iter().map(behind));
        // After a restart, the status would otherwise say for a moment that no check has been made.
        let is_checking = passage.is_saved() && passage.stored.is_on_trial(&record.version);
        if is_checking && checks::all(&passage).iter().any(|check| check.reading.is_none()) {
            self.waits.push((key, Wait::Loading));
        }
    }

    fn add(&mut self, step: Proposal<'a>) {
        let key = step.object.key;
        self.holds.extend(step.decision.hold_ahead.iter().chain(&step.decision.further_holds));
        let failure = step.object.failure().map(|failure| Wait::Applying(Some(failure.message.clone())));
        match (step.next(), &step.decision.refused) {
            (Next::Done, _) => {}
            // A read may yet end in a block or a hold, so the report is not to be relied on until it has been answered.
            (Next::Do(Op::DryRun { .. } | Op::Confirm { .. }) | Next::Wait(Wait::Surveying), _)
                if failure.is_none() =>
            {
                self.waits.push((key, Wait::Loading));
            }
            (Next::Hold(hold), _) | (Next::Do(_), Some(hold)) => self.holds.push(hold),
            (Next::Block(block), _) if self.blocks.contains(block) => {}
            (Next::Block(block), _) => self.blocks.push(block.clone()),
            (Next::Wait(Wait::Unreachable(outage)), _) if outage.no_route => {
                if self.without_a_route.insert(&key.cluster) {
                    self.blocks.push(Block::NoRoute(key.cluster.clone(), outage.clone()));
                }
            }
            (Next::Wait(Wait::Surveying), _) => self.waits.push((key, failure.unwrap_or(Wait::Surveying))),
            (Next::Wait(wait), _) => self.waits.push((key, wait.clone())),
            (Next::Store(_), _) => self.waits.push((key, failure.unwrap_or(Wait::Step("store the state of")))),
            (Next::Do(op), _) => self.waits.push((key, failure.unwrap_or(Wait::Step(op.verb())))),
        }
    }

    /// Each hold once.
    pub fn holds_by_reason(&self) -> BTreeMap<&'static str, Vec<&Hold>> {
        let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut tokens = BTreeSet::new();
        for hold in self.holds.iter().copied().chain(&self.blockers).filter(|hold| tokens.insert(&hold.token)) {
            by_reason.entry(hold.reason.name()).or_default().push(hold);
        }
        by_reason
    }

    pub fn any_wait(&self, test: impl Fn(&Wait) -> bool) -> bool {
        self.waits.iter().any(|(_, wait)| test(wait))
    }

    /// The first of the waits that tell a person most.
    pub fn main_wait(&self) -> Option<&(&'a Key, Wait)> {
        self.waits.iter().rev().max_by_key(|(_, wait)| wait.importance())
    }

    /// The clusters that cannot be read, with the cause.
    pub fn unreachable(&self) -> BTreeMap<Cluster, String> {
        fn outage(key: &Key, wait: &Wait) -> Option<(Cluster, String)> {
            match wait {
                Wait::Unreachable(outage) => Some((key.cluster.clone(), outage.message.clone())),
                Wait::Behind(other, wait) => outage(other, wait),
                _ => None,
            }
        }
        self.waits.iter().filter_map(|(key, wait)| outage(key, wait)).collect()
    }
}

/// A step that plans share is stopped by a hold of any of them, such as a manual cutover. Only the plan that is held
/// can be approved, so the others must not show that hold as theirs.
fn held_by_another_plan<'a>(pass: &Pass<'_>, plan: &PlanName, step: Proposal<'a>) -> Option<&'a PlanName> {
    let Some(Next::Hold(hold)) = step.stopped_by else { return None };
    let is_stopped_by_it = |plan: &PlanName| {
        pass.plan_stop(plan).is_some_and(|stop| matches!(&stop.verdict, Verdict::Hold(its) if its == hold))
    };
    if is_stopped_by_it(plan) { None } else { step.object.plans().find(|other| is_stopped_by_it(other)) }
}
