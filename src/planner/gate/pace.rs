//! The gates that a plan asks for: waves, `dependsOn`, windows and the cutover.
//!
//! An object that plans share takes its turn as soon as it has come in one of them, or plans could wait for each
//! other. Every one of them has its own cutover and windows before it goes down.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{is_going, is_step};
use crate::{
    kinds::{Health, Stop, Tier},
    object::{Cluster, PlanName},
    plan::window::{Opening, next_opening},
    planner::{
        course::{self, Courses},
        next::{Move, Next, Start, Witness},
        reason::{Hold, Wait, Why},
        slot::{Board, Goal, Holder, Slot},
    },
    state::Checkpoint,
};

/// Where one plan stands, as far as other steps wait for it.
#[derive(Default)]
struct Standing<'a> {
    /// The lowest wave that is not healthy.
    unhealthy: Option<u32>,
    /// Some of its source is still coming back.
    waking: bool,
    /// The clusters that are still to be taken down, each with the last wave that any version had it in.
    leaving: HashMap<&'a Cluster, u32>,
}

pub struct Pace<'a, 'b> {
    board: &'b Board<'a>,
    courses: &'b mut Courses<'a>,
    plans: HashMap<&'a PlanName, Standing<'a>>,
    /// The plans that depend on each.
    dependents: HashMap<&'a PlanName, BTreeSet<&'a PlanName>>,
    openings: HashMap<(&'a PlanName, bool), Opening>,
}

/// Whether traffic may have to be moved before this copy goes down: it serves, and another takes its place.
pub fn cuts_over(slot: &Slot<'_>, board: &Board<'_>) -> bool {
    let serves = slot.live().is_some_and(|live| {
        let healthy = live.health == Health::Healthy && !live.pods.is_stopped();
        let runs = slot.kind.tier == Tier::Workload || slot.kind.is_custom() || live.takes_traffic();
        // A target that never came up has had no traffic. A source is given the benefit of the doubt.
        let up = live.pods.is_serving() || healthy || (slot.is_source() && !live.pods.is_stopped());
        runs && up && !(slot.kind.stop == Some(Stop::Suspend) && live.pods.is_finished())
    });
    let stays = |copy: &Slot<'_>| {
        matches!(copy.goal, Goal::Run(_)) || (copy.is_home() && matches!(copy.goal, Goal::Leave | Goal::Intact))
    };
    serves && board.copies(slot).any(|(_, copy)| stays(copy))
}

/// Whether it has a Down step that earlier waves and dependencies wait for. A Namespace waits for them instead.
fn holds_up_others(slot: &Slot<'_>, planned: &Move) -> bool {
    planned.flow.is_down() && !slot.key.id.is_namespace()
}

impl<'a, 'b> Pace<'a, 'b> {
    pub fn new(board: &'b Board<'a>, moves: &[Move], courses: &'b mut Courses<'a>) -> Self {
        let mut plans: HashMap<&PlanName, Standing<'_>> = HashMap::new();
        for (slot, planned) in board.slots.iter().zip(moves) {
            let coming = matches!(planned.witness, Witness::Coming | Witness::Sick(_) | Witness::Gone(_));
            let leaving = holds_up_others(slot, planned) && matches!(slot.goal, Goal::Leave);
            for Holder { plan, claim, .. } in slot.holders.iter().filter(|_| coming || leaving) {
                let standing = plans.entry(plan).or_default();
                match slot.goal {
                    _ if leaving => {
                        let wave = standing.leaving.entry(&slot.key.cluster).or_default();
                        *wave = claim.wave.max(*wave);
                    }
                    Goal::Run(_) | Goal::Disputed if !claim.is_source() => {
                        standing.unhealthy = standing.unhealthy.into_iter().chain([claim.wave]).min();
                    }
                    Goal::Run(_) | Goal::Disputed => {}
                    _ => standing.waking = true,
                }
            }
        }
        let mut dependents: HashMap<_, BTreeSet<_>> = HashMap::new();
        for (name, standing) in &board.admission.plans {
            let versions = standing.record.iter().map(|record| &record.version).chain(&standing.candidate);
            for other in versions.flat_map(|version| &version.rollout.depends_on) {
                dependents.entry(other).or_default().insert(name);
            }
        }
        // No commit has a cycle, but the versions in force may come from different commits.
        let leads_to = |from: &'a PlanName, goal: &PlanName| {
            let (mut ahead, mut visited) = (vec![from], BTreeSet::new());
            while let Some(plan) = ahead.pop() {
                ahead.extend(dependents.get(plan).into_iter().flatten().filter(|other| visited.insert(**other)));
            }
            visited.contains(goal)
        };
        let acyclic = |(plan, others): (&&'a PlanName, &BTreeSet<&'a PlanName>)| {
            (*plan, others.iter().copied().filter(|other| !leads_to(other, plan)).collect())
        };
        let dependents = dependents.iter().map(acyclic).collect();
        Self { board, courses, plans, dependents, openings: HashMap::new() }
    }

    /// None if a change of `plan` may start now.
    fn window(&mut self, plan: &'a PlanName, going_back: bool) -> Option<Wait> {
        let (windows, now) = (&self.board.record(plan).version.rollout.windows, self.board.world.now);
        let opening =
            *self.openings.entry((plan, going_back)).or_insert_with(|| next_opening(windows, now, going_back));
        (opening != Opening::Now).then_some(Wait::Window(opening))
    }

    /// None once the stage has been let through, and that is stored.
    fn enter(&mut self, plan: &'a PlanName, stage: Checkpoint) -> Option<Wait> {
        let record = self.board.record(plan);
        if !record.awaits(stage) {
            return None;
        }
        self.window(plan, record.rollout_state.going_back).or_else(|| {
            let course = self.courses.of(plan, self.board);
            course.passed = course.passed.max(Some(stage));
            Some(Wait::Saving)
        })
    }

    fn has_healthy_targets(&self, plan: &PlanName) -> bool {
        self.board.admission.plans.get(plan).is_some_and(|standing| {
            let record = self.board.record(plan);
            let in_force = standing.saved && standing.candidate.is_none() && !record.version.claims.is_empty();
            in_force
                && record.rollout_state.failure.is_none()
                && self.plans.get(plan).is_none_or(|plan| plan.unhealthy.is_none())
        })
    }

    fn before_start(&mut self, Holder { plan, claim, version }: Holder<'a>, start: Start) -> Option<Wait> {
        let mut dependencies = version.rollout.depends_on.iter();
        let waiting_for = |other: &PlanName| Wait::Dependency(other.clone());
        match start {
            Start::Wake => {
                let waking = dependencies.find(|other| self.plans.get(other).is_some_and(|other| other.waking));
                waking.map(waiting_for).or_else(|| self.window(plan, true))
            }
            Start::Release => {
                // What has been released is no longer ours, and would block a rollback as a conflict.
                let unproven = course::may_roll_back(self.board.record(plan))
                    && self.plans.get(plan).is_some_and(|plan| plan.unhealthy.is_some());
                unproven.then_some(Wait::Turn).or_else(|| self.enter(plan, Checkpoint::Wave(0)))
            }
            Start::Target if self.board.record(plan).is_returning() => self.enter(plan, Checkpoint::Wave(claim.wave)),
            Start::Target => {
                let earlier = self.plans.get(plan).and_then(|plan| plan.unhealthy).filter(|wave| *wave < claim.wave);
                let dependency = dependencies.find(|other| !self.has_healthy_targets(other)).map(waiting_for);
                dependency.or(earlier.map(|_| Wait::Wave)).or_else(|| self.enter(plan, Checkpoint::Wave(claim.wave)))
            }
        }
    }

    pub fn order_starts(&mut self, moves: &mut [Move]) {
        for (slot, planned) in self.board.slots.iter().zip(moves) {
            let Some(start) = planned.start.filter(|_| is_step(&planned.next) && !planned.upkeep) else { continue };
            let holders = slot.holders.iter().filter(|holder| start != Start::Target || !holder.claim.is_source());
            let waits: Option<Vec<Wait>> = holders.map(|holder| self.before_start(*holder, start)).collect();
            if let Some(wait) = waits.and_then(|waits| waits.into_iter().min_by_key(Wait::weight)) {
                (planned.next, planned.refused) = (Next::Wait(wait), None);
            }
        }
    }

    /// A dependent that has yet to go down in the same way as `slot`, which `plan` holds.
    fn dependent(&self, plan: &PlanName, slot: &Slot<'_>, moves: &[Move]) -> Option<&'a PlanName> {
        let leaving = |slot: &Slot<'_>| matches!(slot.goal, Goal::Leave);
        let first = |other: &&PlanName| {
            let pending = self.board.of(other).iter().any(|index| {
                let theirs = &self.board.slots[*index];
                let unread = !theirs.seen.is_known()
                    && !matches!(moves[*index].next, Next::Done)
                    && theirs.is_source() != leaving(slot);
                let going = holds_up_others(theirs, &moves[*index]) || unread;
                going && leaving(theirs) == leaving(slot) && theirs.plans().all(|holder| holder != plan)
            });
            let candidate = self.board.admission.plans.get(*other).and_then(|standing| standing.candidate.as_ref());
            let coming = !leaving(slot) && candidate.is_some_and(|version| version.retires());
            (pending || coming) && slot.plans().all(|holder| holder != *other)
        };
        self.dependents.get(plan)?.iter().copied().find(first)
    }

    fn goes_first(&self, slot: &Slot<'_>, moves: &[Move]) -> Option<&'a PlanName> {
        slot.plans().map(|plan| self.dependent(plan, slot, moves)).min().flatten()
    }

    /// Dependents go down first, and later waves before earlier ones.
    pub fn order_downs(&self, moves: &mut [Move]) {
        for (index, slot) in self.board.slots.iter().enumerate() {
            if !moves[index].flow.is_down() || !is_going(&moves[index]) {
                continue;
            }
            let dependent = self.goes_first(slot, moves);
            let behind = |holder: &Holder<'_>| {
                self.plans
                    .get(holder.plan)
                    .is_some_and(|plan| plan.leaving.values().max() > plan.leaving.get(&slot.key.cluster))
            };
            if let Some(dependent) = dependent {
                moves[index].next = Next::Wait(Wait::Dependent(dependent.clone()));
            } else if matches!(slot.goal, Goal::Leave) && slot.holders.iter().all(behind) {
                moves[index].next = Next::Wait(Wait::Wave);
            }
        }
    }

    /// What stops all of a plan's Down steps: `obstacle`, or else the pause, or else a window.
    pub fn cut_over(&mut self, plan: &'a PlanName, obstacle: Option<Next>, moves: &[Move]) -> Option<Next> {
        let (board, record) = (self.board, self.board.record(plan));
        if !record.awaits(Checkpoint::Cutover) {
            return obstacle;
        }
        if let Some(obstacle) = obstacle {
            // The delay is time with the new side healthy. Not knowing yet, after a restart, is no reason to begin again.
            if matches!(&obstacle, Next::Wait(wait) if matches!(wait.root(), Wait::Unhealthy(_) | Wait::Unreachable(_)))
            {
                self.courses.of(plan, board).pause_began = None;
            }
            return Some(obstacle);
        }
        let down = board.of(plan).iter().filter(|index| moves[**index].flow.is_down());
        let down: BTreeMap<usize, &Slot<'_>> = down.map(|index| (*index, &board.slots[*index])).collect();
        let unsure = |(index, slot): (&usize, &&Slot<'_>)| {
            !slot.seen.is_known() || matches!(moves[*index].next, Next::Wait(Wait::Saving))
        };
        if down.iter().any(unsure) || !down.keys().any(|index| is_going(&moves[*index])) {
            return Some(Next::Wait(Wait::Turn));
        }
        let cut: BTreeSet<&str> =
            down.values().filter(|slot| cuts_over(slot, board)).map(|slot| slot.key.cluster.as_str()).collect();
        let stage = if cut.is_empty() && record.rollout_state.cutover.pauses() {
            Checkpoint::BeforeCutover
        } else {
            Checkpoint::Cutover
        };
        let cutover = if cut.is_empty() { Default::default() } else { record.rollout_state.cutover };
        if cutover.manual {
            let subject = format!("{} {} {}", record.commit, record.version.digest, record.rollout_state.going_back);
            let hold = Hold::on_plan(Why::Cutover(Vec::from_iter(cut).join(" and ")), plan, &subject);
            if !board.world.decisions(plan).approved.contains(&hold.token) {
                return Some(Next::Hold(hold));
            }
        }
        if !cutover.delay.is_zero() {
            let Some(began) = record.rollout_state.pause_began else {
                self.courses.of(plan, board).pause_began = Some(board.world.now);
                return Some(Next::Wait(Wait::Saving));
            };
            if let Some(end) = began.checked_add(cutover.delay).ok().filter(|end| *end > board.world.now) {
                return Some(Next::Wait(Wait::Delay(end)));
            }
        }
        // The window is for when its own steps can go.
        let dependents: Option<Vec<_>> = down.values().map(|slot| self.goes_first(slot, moves)).collect();
        let wait = dependents.and_then(|plans| Some(Wait::Dependent((*plans.first()?).clone())));
        wait.or_else(|| self.enter(plan, stage)).map(Next::Wait)
    }
}
