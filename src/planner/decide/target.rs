//! A target: store the baseline, write the Work, and wait until the member's object is applied and healthy.

mod baseline;
mod shape;

use std::{sync::Arc, time::Duration};

use super::{
    cronjob, health,
    record::{about, store},
    stateful_set,
};
use crate::{
    dispatcher,
    kinds::{Health, Stop, Tier},
    object::{
        Json, Key,
        json::{ANNOTATIONS, LABELS},
    },
    plan::{Manifest, Origin, spec::ConflictResolution},
    planner::{
        claims,
        decision::{Begins, Decision, Direction, Next, Readiness},
        karmada,
        objects::{ObjectState, Objects},
        reason::{Block, HoldReason, Wait},
        step::{Action, Edit, Effect, Intent, Op, Recheck},
    },
    state::{Aim, Baseline, Finished, ObjectRecord},
    words::some,
    work::{Own, Shape},
    world::{Live, Owner},
};

/// How soon a member that refused a takeover is asked again.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(15);

struct Target<'a> {
    object: &'a ObjectState<'a>,
    objects: &'a Objects<'a>,
    manifest: &'a Manifest,
    /// What has to be stored before the Work may exist.
    record: ObjectRecord,
    /// What the Work is to say.
    shape: Shape,
}

pub fn decide(object: &ObjectState<'_>, objects: &Objects<'_>, manifest: &Manifest) -> Decision {
    let decision = without_a_work(object, manifest).unwrap_or_else(|| {
        let record = baseline::record_to_store(object, objects, manifest);
        match shape::wanted(object, objects, manifest, &record) {
            Ok(shape) => Target { object, objects, manifest, record, shape }.decide(),
            Err(wait) => rising(Next::Wait(wait)),
        }
    });
    let readiness = match decision.next {
        Next::Done if is_parked_while_suspended(object, manifest) => Readiness::Sick(Wait::Suspended),
        Next::Done => Readiness::Up,
        _ => Readiness::Coming,
    };
    decision.with_readiness(readiness)
}

fn rising(next: Next) -> Decision {
    Decision::new(next).going(Direction::RISING)
}

/// Such a CronJob could not be started once the other side had stopped.
fn is_parked_while_suspended(object: &ObjectState<'_>, manifest: &Manifest) -> bool {
    object.suspended
        && object.is_cron_job()
        && !manifest.stopped
        && object.live().is_some_and(|live| live.pods.is_stopped())
}

/// The cases in which no Work may be written yet, or none is needed.
fn without_a_work(object: &ObjectState<'_>, manifest: &Manifest) -> Option<Decision> {
    if let Some(wait) = Wait::to_know(object.seen) {
        return Some(rising(Next::Wait(wait)));
    }
    if let Some(live) = object.live() {
        if live.terminating {
            return Some(Decision::wait(Wait::to_go(live)).going(Direction::up_after_deletion_of(live)));
        }
        let is_used_as_it_is =
            object.claim().origin == Origin::Templated && live.owner == Owner::Nobody && object.record.is_none();
        if is_used_as_it_is || (object.key.id.is_namespace() && namespace_will_do(object, manifest, live)) {
            return Some(Decision::done().going(Direction::APPLIED));
        }
    }
    let claims = || object.claims.iter().map(|one| one.claim);
    let all_overwrite = claims().all(|claim| !claim.is_applied() || claim.conflict == ConflictResolution::Overwrite);
    let policy = if all_overwrite { ConflictResolution::Overwrite } else { ConflictResolution::Abort };
    let is_a_source = claims().any(|claim| claim.is_source());
    let block = claims::conflict(object.world, object.key, object.claim(), policy, is_a_source)?;
    Some(rising(Next::Block(block)))
}

/// An existing Namespace is left alone if it has all that is declared, or if someone else manages it.
fn namespace_will_do(object: &ObjectState<'_>, manifest: &Manifest, live: &Live) -> bool {
    if claims::foreign_owner(object.world, object.key).is_some() {
        return true;
    }
    let is_ours = live.owner != Owner::Nobody
        || object.record.is_some_and(|record| record.has_our_content() && record.is_about(&live.uid));
    let is_being_taken_over = object.record.is_some_and(|record| record.baseline.is_whole() && record.aim == Aim::Run);
    let has_all_that_is_declared = || {
        let wanted = manifest.object.unpack();
        let there = live.object.unpack();
        let has_all = |map: &str| wanted.fields(map).all(|(key, value)| there.at(map).get(key) == Some(value));
        has_all(LABELS) && has_all(ANNOTATIONS)
    };
    !is_ours && !is_being_taken_over && (object.claim().origin == Origin::Implied || has_all_that_is_declared())
}

impl Target<'_> {
    fn decide(&self) -> Decision {
        let applied = self.applied();
        let intent = self.intent(applied.is_some());
        if let Some(stopped) = self.shrinking_hold().or_else(|| self.dry_run(intent.as_ref())) {
            return Decision { intent, ..stopped };
        }
        let decision = match (self.next_write(), applied) {
            (Some(write), _) => write,
            (None, None) => self.await_the_dispatcher(),
            (None, Some(live)) => self.await_health(live),
        };
        let decision = if decision.next.is_step() { decision } else { self.in_a_fight().unwrap_or(decision) };
        let is_new = self.object.shape().is_none_or(|old| old.declared != self.shape.declared);
        Decision { intent, begins: is_new.then_some(Begins::Target), ..decision }
    }

    /// It is right and wrong by turns, and its plan's status would change with it. This says one thing throughout.
    fn in_a_fight(&self) -> Option<Decision> {
        let object = self.object;
        let fight = object.world.fights.over(object.key, object.world.now)?;
        let is_repaired = !object.suspended && !self.objects.is_left_to_the_target(object);
        let wait = Decision::wait(Wait::Fight(fight.rival.clone().into())).going(Direction::APPLIED);
        is_repaired.then_some(Decision { wake_at: Some(fight.ends), ..wait })
    }

    /// Whether the Work has the object as it is to be. Its policies may differ.
    fn work_has_the_content(&self) -> bool {
        self.object.shape().is_some_and(|old| old.has_the_content_of(&self.shape))
    }

    fn replicas(&self) -> Option<i64> {
        self.shape.replicas.or(self.manifest.replicas).or(Some(1))
    }

    /// The member's object, if it has the content that it is to have. A Work's status has no generation, so it cannot say.
    fn applied(&self) -> Option<&Arc<Live>> {
        let live = self.object.live()?;
        let (_, own) = self.object.work()?;
        if self.objects.is_left_to_the_target(self.object) {
            return Some(live);
        }
        let has_drifted = || own.status.applied.is_some_and(|last| dispatcher::has_drifted(last, own, live));
        // A workload that was scaled down by hand is healthy by every other measure, and replaces nothing.
        let runs_as_declared = match self.object.kind.stop {
            Some(Stop::Replicas) => self.shape.retain_replicas || live.pods.replicas >= self.replicas(),
            Some(stop) if self.shape.members_fields.iter().any(|field| field == stop.field()) => true,
            Some(_) => live.pods.is_stopped() == (self.manifest.stopped || self.shape.parked),
            None => true,
        };
        let has_the_digest = self.work_has_the_content() && live.is_marked() && live.applied == own.digest;
        (has_the_digest && runs_as_declared && !has_drifted()).then_some(live)
    }

    fn intent(&self, is_applied: bool) -> Option<Intent> {
        let old = self.object.shape();
        let apply = |action, shape| {
            Some(Intent { action, effect: Effect::Apply { manifest: self.manifest.clone(), shape, old: old.cloned() } })
        };
        // A plan's new name changes a label of the Work, which is not worth a line in a diff.
        let work_stays = old.is_some_and(|old| Shape { plan: self.shape.plan.clone(), ..old.clone() } == self.shape);
        let action = match self.object.live() {
            None if self.record.finished.is_some() => None,
            None => Some(Action::Create),
            Some(live) if !live.is_marked() && !self.record.has_our_content() => Some(Action::TakeOver),
            Some(_) if is_applied && work_stays => None,
            Some(_) => Some(Action::Update),
        };
        if let Some(action) = action {
            return apply(action, self.shape.clone());
        }
        if self.shape.parked && !self.manifest.stopped && cronjob::other_side_will_stop(self.object, self.objects) {
            return apply(Action::Update, Shape { parked: false, ..self.shape.clone() });
        }
        None
    }

    /// Fewer replicas would make a StatefulSet with `whenScaled: Delete` delete volume claims.
    fn shrinking_hold(&self) -> Option<Decision> {
        let shrinks = !self.shape.retain_replicas && self.replicas() < self.object.live()?.pods.replicas;
        if !shrinks || !self.manifest.sheds_volumes || self.work_has_the_content() {
            return None;
        }
        let hold =
            self.objects.hold(self.object, HoldReason::DeletesVolumes(self.object.key.clone(), self.replicas()))?;
        Some(rising(Next::Hold(hold)))
    }

    /// Asks the member whether it would accept a takeover, so that a refusal comes before the plan's first write.
    /// None once it has said that it would.
    fn dry_run(&self, intent: Option<&Intent>) -> Option<Decision> {
        let Self { object, manifest, .. } = *self;
        if intent?.action != Action::TakeOver || !object.works.is_empty() {
            return None;
        }
        let live = object.live()?;
        let ask = || Op::DryRun { manifest: manifest.clone(), shape: self.shape.clone(), live: live.clone() };
        let answer = object
            .world
            .dry_runs
            .get(object.key)
            .filter(|answer| answer.of == (manifest.digest, live.original_digest()));
        let Some(answer) = answer else { return Some(rising(Next::Do(ask()))) };

        let blocked = rising(Next::Block(Block::Refused(object.key.clone(), answer.refusal.clone()?)));
        Some(match answer.at.checked_add(ASK_AGAIN_AFTER) {
            Ok(again) if again > object.world.now => Decision { wake_at: Some(again), ..blocked },
            _ => Decision { probe: Some(ask()), ..blocked },
        })
    }

    /// The next write on the way to a Work that says what it should. None once it does.
    fn next_write(&self) -> Option<Decision> {
        let Self { object, objects, .. } = *self;
        let reapply = || {
            let (work, own) = object.work()?;
            karmada::reapply_deleted(object.world, object.key, work, own, &self.record)
        };
        if let Some(step) = store(object, &self.record).or_else(|| self.adopt_retained()).or_else(reapply) {
            return Some(rising(step));
        }
        if object.shape() == Some(&self.shape) {
            return None;
        }
        let put = Op::PutWork {
            name: objects.work_name(object),
            manifest: self.manifest.clone(),
            shape: self.shape.clone(),
            existing: object.work().map(|(work, _)| work.clone()),
            live: object.live().cloned(),
        };
        Some(Decision { rechecks: self.rechecks_before_the_work(), ..rising(Next::Do(put)) })
    }

    /// An object that an earlier revert retained gets our marks back, or the dispatcher would see a conflict.
    fn adopt_retained(&self) -> Option<Next> {
        let live = self.object.live()?;
        if live.owner != Owner::Retained || self.record.baseline != Baseline::Absent || self.object.suspended {
            return None;
        }
        Some(Next::Do(Op::Edit(live.clone(), Edit::Mark { work: self.objects.work_name(self.object) })))
    }

    fn rechecks_before_the_work(&self) -> Vec<Recheck> {
        let Self { object, objects, .. } = *self;
        let mut rechecks = Vec::new();
        if self.shape.suspended {
            return rechecks;
        }
        // A takeover overwrites the object, so the baseline must be what is there at this moment.
        if object.live().is_some_and(|live| karmada::takeover_is_unguarded(object.world, live)) {
            rechecks.extend(object.recheck());
        }
        if object.is_cron_job() && !self.shape.parked && !self.work_has_the_content() {
            rechecks.extend(cronjob::stopped_copies(object, objects));
        }
        rechecks
    }

    /// The Work is right, and the member does not have its content.
    fn await_the_dispatcher(&self) -> Decision {
        let object = self.object;
        // A Job that has run may have deleted itself.
        if let (None, Some(Finished { complete, .. })) = (object.live(), self.record.finished) {
            let failed = Wait::Unhealthy("it failed, and is not run again until its manifest changes".into());
            return if complete { Decision::done() } else { Decision::wait(failed) }.going(Direction::APPLIED);
        }
        if object.suspended {
            return rising(Next::Wait(Wait::Suspended));
        }
        let failure = object.work().and_then(|(_, own)| {
            karmada::failure_without_secrets(object.world, object.key, own).or_else(|| overruled(own, object.live()?))
        });
        rising(Next::Wait(Wait::Applying(failure)))
    }

    fn await_health(&self, live: &Arc<Live>) -> Decision {
        let Self { object, objects, .. } = *self;
        // It was a source that had been stopped, and the Work has woken it.
        if let Some(stamp) = &live.stamp {
            // A dispatcher keeps the member's annotations, so one that stopped the object has to be given back here.
            let mut stamp = stamp.clone();
            stamp
                .fields
                .retain(|field, _| field.starts_with("/metadata/") && !self.manifest.object.unpack().has(field));
            let edit = if stamp.fields.is_empty() {
                Edit::Stamp(None)
            } else {
                Edit::GiveBack { stamp: *stamp, replicas: None }
            };
            return rising(Next::Do(Op::Edit(live.clone(), edit)));
        }
        let is_healthy = live.health == Health::Healthy;
        // A custom resource cannot be created until its CRD is established.
        let direction = Direction::Up { applied: object.kind.tier != Tier::Foundation || is_healthy };
        let finished =
            live.pods.is_finished().then_some(Finished { manifest: self.manifest.digest, complete: is_healthy });
        let reached = about(ObjectRecord { finished, ..self.record.clone().up_again() }, live);
        if let Some(step) = store(object, &reached) {
            return Decision::new(step).going(direction);
        }
        let decision = stateful_set::delete_stuck_pod(object, live)
            .or_else(|| health::sickness(object, objects, live).map(Decision::wait))
            .or_else(|| self.await_the_hub().map(Decision::wait))
            .unwrap_or_else(Decision::done);
        Decision { direction, remark: self.dropped_fields(live), ..decision }
    }

    /// Later tiers go on while its Work is a draft. But it replaces nothing until the hub has that.
    fn await_the_hub(&self) -> Option<Wait> {
        self.object.work().filter(|(_, own)| own.is_a_draft)?;
        let failure = self.object.failure().map(|failure| Wait::Applying(Some(failure.message.clone())));
        Some(failure.unwrap_or(Wait::Step("write a Work for")))
    }

    /// A member silently drops a field that its schema lacks, be that a misspelling or a field that it is too old for.
    fn dropped_fields(&self, live: &Live) -> Option<String> {
        let (_, own) = self.object.work()?;
        let is_comparable = *live.api_version == self.manifest.api_version;
        let dropped = if is_comparable { live.dropped_from(&self.manifest.object) } else { &own.status.dropped };
        (!dropped.is_empty()).then(|| unknown_fields(self.object.key, dropped))
    }
}

pub fn unknown_fields(Key { cluster, id }: &Key, fields: &[String]) -> String {
    format!("{cluster} drops {} from {id}; check the spelling, and that the cluster is new enough", some(fields, 10))
}

/// Why an object is not as its Work says, though it is just as the built-in dispatcher's write left it.
fn overruled(own: &Own, live: &Live) -> Option<String> {
    if own.status.applied != Some(dispatcher::applied(own, live)) || !live.is_marked() {
        return None;
    }
    let what =
        if live.applied == own.digest { "changes how many pods it runs" } else { "removes Homeward's marks from it" };
    Some(format!("something {what} on every write; look at the admission webhooks and policies there"))
}
