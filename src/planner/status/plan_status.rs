//! Works out one plan's [`Report`].

use jiff::Timestamp;

use super::{
    clusters, message, objects, passage,
    report::{Activity, Obstacle, ReplanAfter, Report},
    tally::Tally,
};
use crate::{
    object::PlanName,
    plan::{Exit, Suspension},
    planner::{
        admit::{AdmittedPlan, Issue},
        decide,
        decision::Next,
        gate::{Handover, Pass, Proposal, preflight},
        passage::{OnePassage, routes},
        reason::{HoldReason, Importance, VolumeHold, Wait},
        rollout::Advance,
        stage,
    },
    state::{
        Finding, PlanRecord,
        history::Event,
        migration::{Held, Phase, Progress},
        rollout_state::Failure,
    },
};

/// A Migration has to fit into etcd, with a message for each of these.
const MOST_OBJECTS: usize = 500;

pub struct PlanStatus<'a> {
    pass: &'a Pass<'a>,
    name: &'a PlanName,
    admitted: &'a AdmittedPlan,
    record: &'a PlanRecord,
    advance: &'a Advance,
    steps: Vec<Proposal<'a>>,
    tally: Tally<'a>,
    /// In the order in which they decide the phase: errors, blocks, a failed handover and then holds.
    obstacles: Vec<Obstacle>,
    holds: Vec<Held>,
}

impl<'a> PlanStatus<'a> {
    pub fn new(pass: &'a Pass<'a>, name: &'a PlanName, admitted: &'a AdmittedPlan, advance: &'a Advance) -> Self {
        let steps: Vec<_> = pass.of_plan(name).collect();
        let tally = Tally::new(pass, name, admitted, &steps);
        let mut obstacles = Vec::new();
        if let Some(Issue::Invalid(problems)) = &admitted.issue {
            for problem in problems {
                obstacles.push(Obstacle { phase: Phase::Invalid, reason: "Invalid", message: problem.to_string() });
            }
        }
        for block in &tally.blocks {
            obstacles.push(Obstacle { phase: Phase::Blocked, reason: block.reason(), message: block.to_string() });
        }
        let mut holds = Vec::new();
        for (reason, alike) in tally.holds_by_reason() {
            let steps = alike.iter().map(|hold| hold.token.clone()).collect();
            let held = Held { reason: reason.into(), message: message::held(name, &alike), steps };
            let has_failed = matches!(alike[0].reason, HoldReason::Volume(VolumeHold::Failed(..)));
            let phase = if has_failed { Phase::Failed } else { Phase::Held };
            obstacles.push(Obstacle { phase, reason, message: held.message.clone() });
            holds.push(held);
        }
        obstacles.sort_by_key(|obstacle| obstacle.phase == Phase::Held);
        Self { pass, name, admitted, record: pass.plan_record(name), advance, steps, tally, obstacles, holds }
    }

    pub fn report(self) -> Report {
        let phase = self.phase();
        let remarks = self.steps.iter().filter_map(|step| step.decision.remark.clone());
        let mut remarks: Vec<String> = remarks.take(message::LISTED).collect();
        if phase == Phase::Suspended && self.handover().is_some_and(Handover::is_down) {
            remarks.push("its volumes are being handed over, so their workloads may be down on both sides".into());
        }
        let step_alarms = self.steps.iter().filter_map(|step| step.decision.wake_at);
        let findings = preflight::findings(self.pass, self.name);
        Report {
            progress: self.progress(phase, &remarks, &findings),
            findings,
            event: self.event(phase),
            remarks,
            unreachable: self.tally.unreachable(),
            query_results: self.passage().as_ref().map(passage::query_results).unwrap_or_default(),
            activity: self.activity(),
            routine: self.is_routine(phase),
            rollback: self.is_a_rollback(),
            proven: self.record.rollout_state.ready && self.record.rollout_state.failure.is_none(),
            committed: self.record.change.time,
            down_until: self.handover().and_then(|handover| handover.down_until),
            replan_after: self.replan_after(),
            wake_at: step_alarms.chain(self.waits_until()).chain(self.advance.wake_at).min(),
            preflight_at: preflight::next_look(self.pass, self.name),
            obstacles: self.obstacles,
        }
    }

    fn progress(&self, phase: Phase, remarks: &[String], findings: &[Finding]) -> Progress {
        let of_its_passage = self.passage();
        let mut objects = objects::not_done(self.name, self.admitted, &self.steps);
        let unlisted_objects = objects.len().saturating_sub(MOST_OBJECTS) as i64;
        objects.truncate(MOST_OBJECTS);
        Progress {
            objects,
            unlisted_objects,
            findings: findings.iter().take(message::LISTED).cloned().collect(),
            traffic: of_its_passage.as_ref().and_then(passage::traffic),
            checks: of_its_passage.as_ref().map(passage::checks).unwrap_or_default(),
            hooks: of_its_passage.as_ref().map(passage::hooks).unwrap_or_default(),
            retries: self.retries(),
            phase,
            stage: stage::current(self.pass, self.name).map(Into::into),
            commit: self.record.commit.clone(),
            message: [&[self.message(phase)], remarks].concat().join("\n"),
            clusters: clusters::progress(self.name, &self.steps),
            holds: self.holds.clone(),
            volumes: self.handover().map(|handover| handover.progress.clone()).unwrap_or_default(),
            waits_until: self.waits_until().map(|time| format!("{time:.0}")),
            preserve_resources_on_deletion: self
                .record
                .version
                .targets
                .values()
                .any(|policy| policy.exit != Exit::Revert),
            finalized: self.is_finalized(),
        }
    }

    fn passage(&self) -> Option<OnePassage<'a>> {
        OnePassage::of(self.pass, self.name)
    }

    /// A failed hook, a failed trial, or a version that has been rolled back.
    fn retries(&self) -> Vec<String> {
        let hooks = self.holds.iter().filter(|held| held.reason == "HookFailed").flat_map(|held| held.steps.clone());
        let trial =
            self.passage().filter(|passage| passage.stored.failure.is_some()).map(|passage| passage.retry_token());
        hooks.chain(trial).chain(self.record.rollout_state.failure.as_ref().map(Failure::retry_token)).collect()
    }

    fn is_loading(&self) -> bool {
        self.tally.any_wait(Wait::is_loading) || self.steps.iter().any(|step| step.object.is_loading())
    }

    /// The plan's own record is about to be written.
    fn is_being_stored(&self) -> bool {
        !self.admitted.saved
            || self.advance.new_record.is_some()
            || matches!(self.admitted.issue, Some(Issue::Waiting(None, _)))
    }

    /// Something is happening now, as opposed to at a time that the plan has set.
    fn is_working(&self) -> bool {
        self.is_being_stored()
            || self.is_loading()
            || self.tally.any_wait(|wait| self.is_worth_staying_for(wait) && !wait.is_planned())
    }

    /// Something needs only time. A version that has failed may heal, but `sync` stays only until its traffic is back.
    fn is_moving(&self) -> bool {
        if self.advance.failed.is_some() {
            let is_on_its_way_back = |route: &Proposal<'_>| match route.next() {
                Next::Wait(wait) => matches!(wait, Wait::Applying(_) | Wait::Handshake) || wait.is_loading(),
                next => next.is_step(),
            };
            let mut routes = self.passage().into_iter().flat_map(|passage| routes::routes(&passage));
            return self.is_being_stored() || routes.any(|route| is_on_its_way_back(&route));
        }
        self.is_working() || self.tally.any_wait(|wait| self.is_worth_staying_for(wait))
    }

    /// Until its volumes have arrived, it does not help the plan if some other workload becomes healthy.
    fn is_worth_staying_for(&self, wait: &Wait) -> bool {
        let awaits_volumes = self.handover().is_some_and(|handover| handover.awaited.is_some());
        wait.ends_by_itself() && !(awaits_volumes && matches!(wait.root(), Wait::Unhealthy(_)))
    }

    fn handover(&self) -> Option<&Handover> {
        self.pass.handovers.get(self.name)
    }

    fn has_work_left(&self) -> bool {
        let is_letting_go = !self.record.dropped.is_empty() && !self.steps.iter().any(|step| step.decision.lingers);
        self.is_moving() || !self.tally.waits.is_empty() || !self.obstacles.is_empty() || is_letting_go
    }

    fn activity(&self) -> Activity {
        if self.admitted.is_finished() {
            Activity::Finished
        } else if self.is_loading() {
            Activity::Loading
        } else if self.is_moving() {
            Activity::Moving
        } else if self.has_work_left() {
            Activity::Stopped
        } else {
            Activity::AtRest
        }
    }

    fn is_suspended_by_hand(&self) -> bool {
        self.pass.objects.world.controls(self.name).suspended
    }

    fn phase(&self) -> Phase {
        if let Some(Obstacle { phase, .. }) = self.obstacles.first() {
            // A hold on a step becomes the phase only once there is nothing else to wait for.
            if *phase != Phase::Held || self.admitted.issue.is_some() || !self.is_moving() {
                return *phase;
            }
        }
        if self.is_suspended_by_hand() || self.record.suspension != Suspension::None {
            Phase::Suspended
        } else if self.advance.failed.is_some() {
            Phase::Failed
        } else if !self.is_working() && self.tally.any_wait(Wait::is_planned) {
            Phase::Waiting
        } else if self.record.rollout_state.failure.is_some() {
            Phase::RolledBack
        } else if self.record.removal.is_some() {
            Phase::Reverting
        } else if self.has_work_left() {
            Phase::Progressing
        } else {
            Phase::Ready
        }
    }

    fn message(&self, phase: Phase) -> String {
        let name = self.name;
        let now = match phase {
            Phase::Invalid | Phase::Blocked | Phase::Held => message::obstacles(&self.obstacles, phase),
            Phase::Suspended if self.is_suspended_by_hand() => {
                format!("suspended by hand; run `homeward resume {name}` to go on")
            }
            Phase::Suspended => "suspended in Git; remove spec.suspension to go on".into(),
            Phase::Failed if self.advance.failed.is_none() => message::obstacles(&self.obstacles, phase),
            Phase::Ready => message::ready(self.record),
            Phase::Failed
                if let Some(passage) = self.passage().filter(|passage| passage.passing().draft.failure.is_some()) =>
            {
                let shares = passage::traffic(&passage).map(|traffic| traffic.shares_in_words());
                message::failed_its_trial(name, self.record, self.advance.failed.as_deref().unwrap_or_default(), shares)
            }
            Phase::Failed => message::failed(self.record, self.advance.failed.as_deref().unwrap_or_default()),
            Phase::RolledBack if !self.has_work_left() => String::new(),
            _ => match self.tally.main_wait() {
                Some((key, wait)) => wait.describe(key, name),
                None => "storing the plan's state".into(),
            },
        };
        let Some(failure) = &self.record.rollout_state.failure else { return now };
        format!("{}\n{now}", message::rolled_back(self.record, failure, self.has_work_left())).trim_end().to_owned()
    }

    fn is_routine(&self, phase: Phase) -> bool {
        matches!(phase, Phase::Progressing | Phase::Reverting)
            && !self.tally.any_wait(|wait| wait.importance() > Importance::Routine)
    }

    fn waits_until(&self) -> Option<Timestamp> {
        self.tally.waits.iter().filter_map(|(_, wait)| wait.until()).min()
    }

    fn is_finalized(&self) -> bool {
        self.record.version.policy.exit == Exit::Finalize
            || self.record.claims().any(|(_, claim)| claim.exit == Exit::Finalize)
    }

    fn is_a_rollback(&self) -> bool {
        let is_reverting =
            self.record.removal.is_some() && self.steps.iter().any(|step| step.decision.intent.is_some());
        let awaits_approval =
            matches!(&self.admitted.issue, Some(Issue::Held(hold)) if hold.reason == HoldReason::RemovedWhileSuspended);
        (is_reverting || awaits_approval) && !self.is_finalized()
    }

    fn replan_after(&self) -> ReplanAfter {
        if self.steps.iter().any(|step| decide::may_need_any_workload(step.object)) {
            ReplanAfter::AnyRecord
        } else if self.record.dropped.is_empty() {
            ReplanAfter::OnlyItsOwn
        } else {
            ReplanAfter::AnyPlanRecord
        }
    }

    /// The line in the plan's history. None while it is not known whether the head's version will be accepted.
    fn event(&self, phase: Phase) -> Option<Event> {
        let at_head = self.pass.objects.world.head.as_ref().and_then(|head| head.blame.get(self.name));
        let (commit, summary) = match (&self.admitted.issue, at_head) {
            (Some(Issue::Waiting(..)), _) => return None,
            (Some(_), Some(commit)) => (commit, "not accepted"),
            _ => self.admitted.record.as_ref().map(|record| (&record.change, &*record.summary))?,
        };
        let outcome = if !self.admitted.is_finished() {
            phase.to_string()
        } else if self.is_finalized() {
            "Finished".into()
        } else {
            "Removed".into()
        };
        let downtime = self.record.rollout_state.downtime.filter(|_| commit.id == self.record.change.id);
        Some(Event {
            time: String::new(),
            commit: commit.id.clone(),
            author: commit.author.clone(),
            subject: commit.subject.clone(),
            summary: summary.into(),
            outcome,
            downtime: downtime.map(|down| down.until.as_millisecond().saturating_sub(down.from.as_millisecond())),
        })
    }
}
