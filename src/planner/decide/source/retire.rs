//! A source that is to be stopped or deleted. Its baseline is stored first, and it is retired once its pods are gone.

use std::sync::Arc;

use crate::{
    kinds::{Health, neighbour::JOB},
    object::Json,
    planner::{
        decide::{
            borrow::{self, Borrowing, Progress},
            drain, hand_back, nearby,
            record::{about, store, store_before, whole_baseline},
            survey,
            teardown::{going_down, is_unreplaced},
            undone::{self, Answer},
            volumes,
        },
        decision::{Decision, Next},
        objects::{ObjectState, Objects},
        reason::{Block, HoldReason, Wait},
        step::{Action, Edit, Intent, Op},
    },
    state::{Aim, Baseline, Finished, ObjectRecord, Side, Volumes},
    world::{Live, Purpose},
};

pub fn stop(object: &ObjectState<'_>, objects: &Objects<'_>, stored: &ObjectRecord, live: &Arc<Live>) -> Decision {
    let Some(stop) = object.stop() else { return Decision::done() };
    if live.pods.is_finished() {
        return Decision::done();
    }
    if live.terminating {
        return Decision::wait(Wait::to_go(live));
    }
    let borrowing = Borrowing {
        borrow: stop,
        aim: Aim::Stopped,
        live,
        is_set: live.pods.is_stopped(),
        is_gradual: stored.drain.is_some(),
    };
    match borrowing.progress(stored, object.installation()) {
        Progress::ToDo(record, op) => Retirement { object, objects, live, op, deletes_volumes: false }.decide(record),
        Progress::Done(record) => await_its_pods(object, ObjectRecord { drain: None, ..record }),
        Progress::Undone if cannot_be_suspended(object, live) => {
            Decision::block(Block::CannotSuspend(object.key.clone()))
        }
        Progress::Undone => brought_back(object, objects, stored, live),
    }
}

/// A server that knows the field gives it a default.
fn cannot_be_suspended(object: &ObjectState<'_>, live: &Live) -> bool {
    object.key.id.kind == JOB.kind() && !live.object.unpack().has("/spec/suspend")
}

pub fn delete(object: &ObjectState<'_>, objects: &Objects<'_>, stored: &ObjectRecord, live: &Arc<Live>) -> Decision {
    if live.terminating {
        return Decision::wait(Wait::to_go(live)).going(going_down(object));
    }
    if stored.aim == Aim::Absent && !stored.is_about(&live.uid) {
        return brought_back(object, objects, stored, live);
    }
    let op = Op::Delete(live.clone());
    match nearby::owns_volumes(object, live) {
        Ok(deletes_volumes) => Retirement { object, objects, live, op, deletes_volumes }
            .decide(record_before_deleting(object, stored, live)),
        Err(wait) => Decision::write(Action::Retire, op).going(going_down(object)).after(Next::Wait(wait)),
    }
}

/// For a source that is to be deleted, and is not there.
pub fn deleted(object: &ObjectState<'_>, stored: &ObjectRecord) -> Decision {
    if stored.aim == Aim::Absent {
        return await_its_pods(object, ObjectRecord { drain: None, ..stored.clone().reached() });
    }
    await_its_pods(object, stored.clone())
}

fn brought_back(object: &ObjectState<'_>, objects: &Objects<'_>, stored: &ObjectRecord, live: &Live) -> Decision {
    let stop = object.stop();
    let field = stop.as_ref().and_then(|stop| stop.first_unset(&live.object.unpack()));
    match undone::answer(object, objects, live, field, stored.aiming_at(Aim::Intact)) {
        Answer::StartOver(record) => Decision::new(Next::store(*record)),
        Answer::GiveWay(writer) => Decision::block(Block::BroughtBack(object.key.clone(), writer)),
    }
}

fn record_before_deleting(object: &ObjectState<'_>, stored: &ObjectRecord, live: &Live) -> ObjectRecord {
    let mut record = about(stored.aiming_at(Aim::Absent), live);
    let is_as_we_found_it = match record.baseline {
        Baseline::Intact | Baseline::Fields(_) => true,
        Baseline::Whole { .. } => !record.has_our_content() && (record.is_home() || stored.uid == record.uid),
        // Someone has put an object of their own where ours was.
        Baseline::Absent => !record.has_our_content() && live.stamp.is_none(),
        Baseline::Lost => false,
    };
    if is_as_we_found_it {
        if record.baseline == Baseline::Absent {
            record.side = Side::Home;
        }
        record.baseline = whole_baseline(object, live);
        let complete = live.health == Health::Healthy;
        record.finished = live.pods.is_finished().then_some(Finished { manifest: live.original_digest(), complete });
    }
    record
}

/// For a source that has been stopped or deleted.
fn await_its_pods(object: &ObjectState<'_>, mut record: ObjectRecord) -> Decision {
    let still_counts_pods = object.live().is_some_and(|live| !live.pods.drained);
    let Some(wait) = nearby::pods_left(object, &record).or(still_counts_pods.then_some(Wait::Draining)) else {
        record.pod_owners.clear();
        return Decision::new(store_before(object, &record, Next::Done));
    };
    let decision = match store(object, &record) {
        // It is down already, so storing that needs no healthy target. What goes after it still has to wait.
        Some(step) => Decision::new(step).into_upkeep(),
        None => Decision::wait(wait),
    };
    decision.going(going_down(object))
}

/// The way down, which is the same for stopping and deleting but for the last write.
struct Retirement<'a> {
    object: &'a ObjectState<'a>,
    objects: &'a Objects<'a>,
    live: &'a Arc<Live>,
    op: Op,
    /// That write would take volume claims with the object.
    deletes_volumes: bool,
}

impl Retirement<'_> {
    fn decide(self, mut record: ObjectRecord) -> Decision {
        let Self { object, objects, live, .. } = self;
        survey::take_stock(&mut record, object, live, self.purpose());
        hand_back::remember(&mut record, live);
        record.under_pauses = objects.pause_digest(object);
        if volumes::is_migrated(object) && volumes::had_data(object, &record) {
            record.volumes = Volumes::Outdated;
        }
        let holds = objects.holds(object, self.reasons_to_hold());
        let decision = if !holds.is_empty() {
            Decision::default().held_by(holds)
        } else if let Some(op) = self.clear_an_old_stamp(&record) {
            Decision::new(Next::Do(op))
        } else if let Some(draining) = drain::next_step(object, objects, &record, live) {
            draining
        } else {
            Decision::new(store_before(object, &record, Next::Do(self.op.clone())))
        };
        Decision { direction: going_down(object), intent: Some(Intent::write(Action::Retire, self.op)), ..decision }
    }

    fn purpose(&self) -> Purpose {
        if let Op::Delete(_) = self.op { Purpose::Retire } else { Purpose::Stop }
    }

    /// Whether a running workload is scaled down, at once or by a drain, and is not simply deleted.
    fn scales_down(&self) -> bool {
        (matches!(self.op, Op::Edit(..)) || drain::settings(self.object).is_some()) && !self.live.pods.is_stopped()
    }

    fn reasons_to_hold(&self) -> Vec<HoldReason> {
        let Self { object, objects, live, .. } = *self;
        let key = || object.key.clone();
        let mut reasons = Vec::new();
        // An empty database on the target is healthy too, so the plan has to say what becomes of the data.
        let owns_such_pods = survey::survey(object, self.purpose()).is_some_and(|survey| survey.mounts_volumes);
        if (live.pods.mount_volumes() || owns_such_pods) && !volumes::are_provided_for(object) {
            reasons.push(HoldReason::VolumeData(key()));
        }
        if self.deletes_volumes {
            reasons.push(HoldReason::DeletesVolumes(key(), None));
        } else if self.scales_down() && live.pods.lose_volumes_when_scaled() {
            reasons.push(HoldReason::DeletesVolumes(key(), Some(0)));
        }
        if is_unreplaced(object, objects, live) && !object.stops_for_a_handover() {
            reasons.push(HoldReason::NothingReplaces(key()));
        }
        reasons
    }

    /// A running workload may still have a stamp from an earlier move. That comes off before the aim to stop is stored.
    /// Otherwise the next pass would conclude that we had stopped the workload, and someone had started it again.
    fn clear_an_old_stamp(&self, record: &ObjectRecord) -> Option<Op> {
        let live = self.live;
        let stamp = live.stamp.as_ref()?;
        if !self.scales_down() || record.drain.is_some() {
            return None;
        }
        // A stamp with more replicas than are set means that a drain was called off halfway. They are put back first.
        if stamp.replicas() > live.pods.replicas && !live.is_marked() {
            return Some(borrow::give_back(live, stamp, None));
        }
        Some(Op::Edit(live.clone(), Edit::Stamp(None)))
    }
}
