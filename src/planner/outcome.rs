//! Collects what a pass has found, for the controller to act on and for a diff to show.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    decide,
    decision::{Direction, Next},
    gate::{Pass, Proposal, VolumeMove, cutover, incoming_side, preflight, survey},
    links::Dependents,
    objects::ObjectState,
    passage::{OnePassage, routes},
    rollout::{self, Advances},
    status::{self, Report},
    step::{Action, Batch, CheckTask, Intent, Op, Planned, Position, Step, VolumeTask},
};
use crate::{
    kinds::neighbour::JOB,
    object::{Key, ObjectId, PlanName},
    state::{Baseline, Change, ObjectRecord, PlanRecord},
    world::{PreflightRequest, Purpose, Subject},
};

#[derive(Debug, Default)]
pub struct Outcome {
    /// Writes to the ledger that may go now.
    pub ledger: Vec<Change>,
    /// Other steps that may go now.
    pub batches: Vec<Batch>,
    /// For each copied volume, by the Key of its custody, the task that is to be running. Any other is broken off.
    pub volume_tasks: BTreeMap<Key, Option<VolumeTask>>,
    /// The checks to make now.
    pub checks: Vec<CheckTask>,
    /// The volumes that each plan has yet to hand over.
    pub volume_moves: BTreeMap<PlanName, Vec<VolumeMove>>,
    /// What is to happen to each object, now or later.
    pub changes: Vec<Planned>,
    pub plans: BTreeMap<PlanName, Report>,
    /// The objects that have a Work or are about to, and whether the built-in dispatcher may apply it.
    pub works: BTreeMap<Key, bool>,
    /// Something that matters is being read for the first time.
    pub loading: bool,
    /// The head was read against records that have changed since, and must be read again.
    pub stale_head: bool,
    /// Something is amiss that no single plan answers for, so the next pass must look at them all.
    pub whole_passes: bool,
    /// For each plan whose move is under way, the preflights to make now.
    pub preflights: BTreeMap<PlanName, Vec<PreflightRequest>>,
    /// The objects whose clusters are to be surveyed now.
    pub surveys: Vec<Subject>,
    /// All that are to be stopped or deleted, now or later, and have not been surveyed.
    pub unsurveyed: Vec<Subject>,
    /// Namespaces for which there is something to do. Only a pass over all of their plans may do it.
    pub namespaces: BTreeSet<ObjectId>,
    /// The record of each plan, as it is to be.
    pub records: BTreeMap<PlanName, Arc<PlanRecord>>,
    pub dependents: Dependents,
}

/// The steps that take something down, by the plans that have the object. Those plans' rechecks are made once for all.
type DownSteps<'a> = BTreeMap<Vec<&'a PlanName>, Vec<Step>>;

impl Outcome {
    /// `notes` are further writes to the ledger that deciding has asked for.
    pub(super) fn new(pass: &Pass<'_>, advances: &Advances<'_>, notes: Vec<Change>) -> Self {
        let admission = pass.objects.admission;
        let mut outcome = Self {
            ledger: [admission.changes(pass.objects.world), rollout::changes(pass, advances), notes].concat(),
            plans: status::reports(pass, advances),
            loading: admission.loading,
            stale_head: admission.stale_head,
            whole_passes: admission.whole_passes,
            records: admission.records().map(|(name, record)| (name.clone(), record.clone())).collect(),
            dependents: pass.dependents.clone(),
            ..Self::default()
        };
        let mut down = DownSteps::new();
        for proposal in pass.all() {
            let object = proposal.object;
            if !object.works.is_empty() || matches!(proposal.next(), Next::Do(Op::PutWork { .. })) {
                let may_apply = object.is_dispatchable() && !pass.objects.is_left_to_the_target(object);
                outcome.works.insert(object.key.clone(), may_apply);
            }
            if object.key.id.is_namespace() && !proposal.is_done() {
                outcome.namespaces.insert(object.key.id.clone());
            }
            outcome.add_survey(pass, proposal);
            outcome.add_look(pass, object);
            outcome.add_changes(pass, proposal);
            outcome.add_step(pass, proposal, &mut down);
        }
        for (plan, _) in admission.records().filter(|(_, record)| preflight::applies_to(record)) {
            outcome.preflights.insert(plan.clone(), preflight::requests(pass, plan));
        }
        outcome.add_handovers(pass);
        OnePassage::all(pass).for_each(|passage| outcome.add_passage(&passage));
        for (plans, steps) in down {
            outcome.batches.push(Batch { rechecks: incoming_side::rechecks_for(pass, &plans), steps });
        }
        outcome
    }

    /// Adds the outcome for other plans, without what only a diff needs.
    pub fn add_what_is_to_be_done(&mut self, other: Self) {
        self.ledger.extend(other.ledger);
        self.batches.extend(other.batches);
        self.volume_tasks.extend(other.volume_tasks);
        self.checks.extend(other.checks);
        self.plans.extend(other.plans);
        self.works.extend(other.works);
        self.stale_head |= other.stale_head;
        self.whole_passes |= other.whole_passes;
        self.preflights.extend(other.preflights);
        self.surveys.extend(other.surveys);
    }

    fn add_handovers(&mut self, pass: &Pass<'_>) {
        self.volume_tasks = pass.objects.volumes.iter().map(|volume| (volume.key.clone(), None)).collect();
        for (plan, handover) in &pass.handovers {
            self.ledger.extend(handover.changes.iter().cloned());
            self.volume_tasks.extend(handover.tasks.iter().map(|(key, task)| (key.clone(), Some(task.clone()))));
            self.volume_moves.insert(plan.clone(), handover.moves.clone());
            self.loading |=
                handover.reasons.iter().any(|(_, next)| matches!(next, Next::Wait(wait) if wait.is_loading()));
        }
    }

    fn add_passage(&mut self, passage: &OnePassage<'_>) {
        let mut passing = passage.passing();
        self.checks.append(&mut passing.checks);
        for (key, op) in passing.steps.drain(..) {
            let identity = passage.world.identities.get(&key.cluster).cloned();
            let step = Step { key, api_version: JOB.api_version.into(), identity, op };
            self.batches.push(Batch { rechecks: Vec::new(), steps: vec![step] });
        }
    }

    fn add_survey(&mut self, pass: &Pass<'_>, proposal: Proposal<'_>) {
        let Proposal { object, decision, .. } = proposal;
        let Some((purpose, live)) = decide::survey_purpose(decision).zip(object.live()) else { return };
        let subject = || Subject { key: object.key.clone(), live: live.clone(), purpose };
        if survey::is_wanted(pass, proposal) {
            self.surveys.push(subject());
        }
        if decide::is_unsurveyed(object, decision) {
            self.unsurveyed.push(subject());
        }
    }

    /// A review always looks for the pods that a move leaves running. A writer does only while the move is under way.
    fn add_look(&mut self, pass: &Pass<'_>, object: &ObjectState<'_>) {
        let is_wanted = || decide::is_left_running(object) && decide::survey(object, Purpose::Look).is_none();
        let Some(live) = object.live().filter(|_| is_wanted()) else { return };
        let subject = Subject { key: object.key.clone(), live: live.clone(), purpose: Purpose::Look };
        if !pass.plan_record(object.plan()).rollout_state.ready && object.failure().is_none() {
            self.surveys.push(subject.clone());
        }
        self.unsurveyed.push(subject);
    }

    fn add_changes(&mut self, pass: &Pass<'_>, proposal: Proposal<'_>) {
        let Proposal { object, decision, .. } = proposal;
        let planned = |plan: &PlanName, Intent { action, effect }: Intent| Planned {
            plan: plan.clone(),
            key: object.key.clone(),
            action,
            effect,
            live: object.live().cloned(),
            down: proposal.goes_down() || action == Action::Retire,
            wave: object.claim().wave,
            position: position(proposal, action),
            cuts_over: cutover::cuts_over(object, pass.objects),
            goes_with: decision.goes_with.clone(),
            hidden_fields: Vec::from_iter(object.hidden_fields()),
        };
        if let Some((key, pod)) = decision.deletes_pod.clone() {
            let deletion = planned(object.plan(), Intent::write(Action::Delete, Op::Delete(pod.clone())));
            self.changes.push(Planned { key, live: Some(pod), cuts_over: false, ..deletion });
        }
        if let Some(intent) = &decision.intent {
            self.changes.push(planned(object.plan(), intent.clone()));
        }
        if let Some(change) = &decision.pause
            && let Some(intent) = &change.intent
        {
            let order = change.order;
            let position =
                if change.pauses { Position::Paused { order } } else { Position::Resumed { order: Reverse(order) } };
            let planned = planned(object.plan(), intent.clone());
            self.changes.push(Planned {
                position,
                down: change.pauses,
                cuts_over: false,
                goes_with: Vec::new(),
                ..planned
            });
        }
        if let Some(intent) = decision.weights_in_the_end.as_deref() {
            let planned = planned(object.weights.first().map_or(object.plan(), |weight| weight.plan), intent.clone());
            self.changes.push(Planned {
                position: Position::Shifted,
                down: false,
                cuts_over: false,
                goes_with: Vec::new(),
                ..planned
            });
        }
        if let Some((plan, intent)) = decide::retirement_after_release(object) {
            self.changes.push(planned(plan, intent));
        }
    }

    fn add_step<'a>(&mut self, pass: &Pass<'_>, proposal: Proposal<'a>, down: &mut DownSteps<'a>) {
        let Proposal { object, decision, .. } = proposal;
        let step = |op: &Op| Step {
            key: object.key.clone(),
            api_version: object.api_version().into(),
            identity: object.world.identities.get(&object.key.cluster).cloned(),
            op: op.clone(),
        };
        if let Some(probe) = &decision.probe {
            self.batches.push(Batch { rechecks: Vec::new(), steps: vec![step(probe)] });
        }
        match proposal.next() {
            Next::Store(record) => {
                let record = record.clone().map(|record| dated(*record, object).into());
                self.ledger.push(Change::Object(object.key.clone(), record));
            }
            Next::Do(op) if proposal.sets_weights() => {
                self.batches.push(Batch { rechecks: routes::rechecks(pass, proposal), steps: vec![step(op)] });
            }
            // A drain has rechecks of its own, and their failing must not hold up the plan's other workloads.
            Next::Do(op) if proposal.goes_down() && op.drains() => {
                let mut rechecks = incoming_side::rechecks_for(pass, &Vec::from_iter(object.plans()));
                rechecks.extend(decision.rechecks.iter().cloned());
                self.batches.push(Batch { rechecks, steps: vec![step(op)] });
            }
            Next::Do(op) if proposal.goes_down() && op.writes_to_member() && !decision.is_upkeep => {
                down.entry(object.plans().collect()).or_default().push(step(op));
            }
            Next::Do(op) => self.batches.push(Batch { rechecks: decision.rechecks.clone(), steps: vec![step(op)] }),
            Next::Wait(wait) => self.loading |= wait.is_loading(),
            Next::Done | Next::Hold(_) | Next::Block(_) => {}
        }
    }
}

fn position(Proposal { object, decision, .. }: Proposal<'_>, action: Action) -> Position {
    let wave = object.claim().wave;
    let cluster = object.key.cluster.clone();
    let place = match decision.direction {
        Direction::Down(place) if decision.to_be_paused().is_none() => place,
        // A source is not on its way down until its record is stored, and a diff is made before that.
        _ if action == Action::Retire => decide::place_in_teardown(object),
        _ => return Position::Incoming { wave, cluster, sync_wave: object.claim().sync_wave, tier: object.kind.tier },
    };
    Position::Outgoing { wave: Reverse(wave), cluster, place }
}

/// Gives a new baseline its time. Deciding leaves that out, so that it can compare a record with the stored one.
fn dated(record: ObjectRecord, object: &ObjectState<'_>) -> ObjectRecord {
    let is_the_same = |stored: &ObjectRecord| match (&stored.baseline, &record.baseline) {
        (Baseline::Whole { digest: old, .. }, Baseline::Whole { digest: new, .. }) => old == new,
        (old, new) => old == new,
    };
    if object.record.is_some_and(is_the_same) {
        return record;
    }
    ObjectRecord { taken: Timestamp::from_second(object.world.now.as_second()).unwrap_or(record.taken), ..record }
}
