//! All that gates can see, and the record of their answers.

use std::{
    cell::{OnceCell, RefCell},
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use super::{
    first_pending::FirstPending,
    handover_state::Handover,
    passage_state::Passing,
    proposal::{Proposal, Verdict},
};
use crate::{
    kinds::Tier,
    object::{Cluster, Key, PlanName, Uid},
    plan::window::Opening,
    planner::{
        decision::{Decision, Next},
        links::Dependents,
        objects::{ObjectState, Objects},
        step::Teardown,
    },
    state::{Checkpoint, PlanRecord, rollout_state::Downtime},
};

/// A gate for one object's step.
pub type StepGate = fn(&Pass<'_>, Proposal<'_>) -> Verdict;

/// A gate for all of a plan's steps in a stage and in the stages after it.
pub type PlanGate = fn(&Pass<'_>, &PlanName) -> Verdict;

/// Something that a gate has found, and that the plan's record has to remember.
#[derive(Clone, Debug)]
pub enum Note {
    Passed(Checkpoint),
    DelayBegins,
    DelayIsInterrupted,
    /// The incoming side has failed, so the whole cutover is to be made again.
    CutoverIsCalledOff,
    Restarts(BTreeMap<Uid, u32>),
    Downtime(Downtime),
}

/// Where a plan has been stopped as a whole.
pub struct PlanStop {
    pub stage: &'static str,
    pub verdict: Verdict,
}

pub struct Pass<'a> {
    pub objects: &'a Objects<'a>,
    pub dependents: Dependents,
    /// Of the plans that copy volumes. They are worked out before any gate is asked.
    pub handovers: BTreeMap<PlanName, Handover>,
    /// Of the plans that have a passage for their version. A gate may add to one, as it may leave a note.
    pub passages: BTreeMap<PlanName, RefCell<Passing>>,
    decisions: &'a [Decision],
    /// One for each decision.
    stops: Vec<Option<Next>>,
    plan_stops: BTreeMap<PlanName, PlanStop>,
    notes: RefCell<Vec<(PlanName, Note)>>,
    pub(super) memo: Memo,
}

/// What a gate needs for each of many steps is worked out once, when it is first needed. The function of the same name
/// says what each is.
#[derive(Default)]
pub(super) struct Memo {
    pub conflicts: OnceCell<HashMap<PlanName, Key>>,
    pub unread_targets: OnceCell<FirstPending<()>>,
    pub first_unhealthy_waves: OnceCell<HashMap<PlanName, u32>>,
    pub waking_plans: OnceCell<HashSet<PlanName>>,
    pub openings: RefCell<HashMap<(PlanName, bool), Opening>>,
    pub first_tiers: OnceCell<FirstPending<(u32, Tier)>>,
    pub first_unhealthy_sync_waves: OnceCell<FirstPending<u32>>,
    pub first_to_pause: OnceCell<HashMap<PlanName, (u32, Key)>>,
    pub needed_copies: OnceCell<HashMap<PlanName, BTreeSet<usize>>>,
    pub needed_by_any_plan: OnceCell<HashSet<usize>>,
    pub loading_plans: OnceCell<HashSet<PlanName>>,
    pub leaving_waves: OnceCell<HashMap<PlanName, HashMap<Cluster, u32>>>,
    pub first_to_go_down: OnceCell<FirstPending<(Teardown, Reverse<u32>)>>,
    pub plans_awaiting_surveys: OnceCell<HashSet<PlanName>>,
    pub examined: OnceCell<HashMap<PlanName, Vec<Examined>>>,
    /// Those that have been shown to the preflight's last gate.
    pub plans_about_to_retire: RefCell<HashSet<PlanName>>,
}

/// What the preflight checks of one plan on one target.
pub(super) struct Examined {
    pub target: Cluster,
    pub objects: Vec<usize>,
    /// The plan has put nothing there yet.
    pub is_untouched: bool,
    /// Something is to go down, or to lose its traffic, in favour of these.
    pub replaces_something: bool,
}

impl<'a> Pass<'a> {
    pub fn new(objects: &'a Objects<'a>, decisions: &'a [Decision]) -> Self {
        let passing = |(plan, record): (&PlanName, &Arc<PlanRecord>)| {
            let passage = record.passage.as_ref().filter(|passage| passage.made_for.is(&record.version))?;
            Some((plan.clone(), Passing::new(passage).into()))
        };
        Self {
            passages: objects.admission.records().filter_map(passing).collect(),
            objects,
            dependents: objects.admission.dependents(),
            handovers: BTreeMap::new(),
            decisions,
            stops: decisions.iter().map(|_| None).collect(),
            plan_stops: BTreeMap::new(),
            notes: RefCell::default(),
            memo: Memo::default(),
        }
    }

    pub fn of(&self, object: &ObjectState<'_>) -> Proposal<'_> {
        self.at(object.index)
    }

    pub fn at(&self, index: usize) -> Proposal<'_> {
        Proposal {
            object: &self.objects.all()[index],
            decision: &self.decisions[index],
            stopped_by: self.stops[index].as_ref(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = Proposal<'_>> {
        (0..self.decisions.len()).map(|index| self.at(index))
    }

    pub fn of_plan<'s>(&'s self, plan: &PlanName) -> impl Iterator<Item = Proposal<'s>> + Clone + use<'s, 'a> {
        self.objects.of_plan(plan).map(|object| self.of(object))
    }

    pub fn plan_record(&self, plan: &PlanName) -> &'a PlanRecord {
        self.objects.plan_record(plan)
    }

    /// Shows each of the steps to the gates, one gate after another, until one stops it.
    pub fn ask(&mut self, gates: &[StepGate], steps: &[usize]) {
        for gate in gates {
            let open = steps.iter().filter(|index| self.stops[**index].is_none());
            let answers = open.filter_map(|index| Some((*index, gate(self, self.at(*index)).in_place_of_the_step()?)));
            for (index, stop) in Vec::from_iter(answers) {
                self.stops[index] = Some(stop);
            }
        }
    }

    /// Shows the plan to the gates of `stage`, unless an earlier stage has stopped it.
    pub fn ask_for_plan(&mut self, stage: &'static str, gates: &[PlanGate], plan: &PlanName) {
        if self.plan_stops.contains_key(plan) {
            return;
        }
        if let Some(verdict) = gates.iter().map(|gate| gate(self, plan)).find(|verdict| *verdict != Verdict::Go) {
            self.plan_stops.insert(plan.clone(), PlanStop { stage, verdict });
        }
    }

    pub fn plan_stop(&self, plan: &PlanName) -> Option<&PlanStop> {
        self.plan_stops.get(plan)
    }

    /// What has stopped the first of the object's plans that is stopped as a whole.
    pub fn verdict_on_plans_of(&self, object: &ObjectState<'_>) -> &Verdict {
        object.plans().find_map(|plan| self.plan_stop(plan)).map_or(&Verdict::Go, |stop| &stop.verdict)
    }

    pub fn note(&self, plan: &PlanName, note: Note) {
        self.notes.borrow_mut().push((plan.clone(), note));
    }

    pub fn notes(&self) -> Vec<(PlanName, Note)> {
        self.notes.borrow().clone()
    }
}
