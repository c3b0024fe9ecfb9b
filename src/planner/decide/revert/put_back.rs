//! The write that puts an object as its baseline and its policy say. `docs/safety.md` has the table.

use std::sync::Arc;

use crate::{
    kinds::neighbour::STATEFUL_SET,
    object::borrowed::Stamp,
    plan::{Exit, Origin},
    planner::{
        claims,
        decide::{
            drain, nearby, stateful_set, survey,
            teardown::{going_down, restored_in_place},
            wake,
        },
        decision::{Decision, Direction, Next},
        objects::{ObjectState, Objects},
        reason::{Hold, HoldReason, Wait},
        step::{Action, Edit, Op},
    },
    state::{Baseline, ObjectRecord},
    world::{Live, Purpose},
};

/// Adds to `record` what has to be stored before that write.
pub fn decide(object: &ObjectState<'_>, objects: &Objects<'_>, record: &mut ObjectRecord) -> Decision {
    let mut put_back = PutBack { object, objects, record };
    match object.live() {
        None => put_back.absent(),
        Some(live) if live.terminating => put_back.terminating(live),
        Some(live) if put_back.is_released() || put_back.is_foreign() => put_back.leave_in_place(live),
        Some(live) => put_back.return_to_baseline(live),
    }
}

struct PutBack<'a> {
    object: &'a ObjectState<'a>,
    objects: &'a Objects<'a>,
    record: &'a mut ObjectRecord,
}

fn has_our_marks(live: &Live) -> bool {
    live.is_marked() || live.stamp.is_some()
}

fn release(live: &Arc<Live>) -> Decision {
    Decision::write(Action::Release, Op::Edit(live.clone(), Edit::Release))
}

fn unless_held(decision: Decision, hold: Option<Hold>) -> Decision {
    match hold {
        Some(hold) => Decision { next: Next::Hold(hold), ..decision },
        None => decision,
    }
}

impl PutBack<'_> {
    /// Whether it is to be left as it is, and not as it was.
    fn is_released(&self) -> bool {
        let object = self.object;
        let by_policy = match object.exit() {
            Exit::Revert => false,
            Exit::Preserve => !(self.record.is_home() && object.is_source()),
            Exit::Finalize => true,
        };
        // A controller on the target has made a copied dependency its own.
        let is_adopted =
            object.claim().origin == Origin::Copied && object.live().is_some_and(|live| !live.owners.is_empty());
        by_policy || is_adopted || self.record.baseline == Baseline::Lost || self.objects.is_given_up(object)
    }

    /// Another manager has taken it, and would undo whatever we did.
    fn is_foreign(&self) -> bool {
        claims::foreign_owner(self.object.world, self.object.key).is_some()
    }

    fn replaced_hold(&self) -> Option<Hold> {
        self.objects.hold(self.object, HoldReason::Replaced(self.object.key.clone()))
    }

    /// The hold that lets a person give up a baseline which the member keeps refusing.
    fn refusal(&self) -> Option<Hold> {
        let failure = self.object.failure().filter(|failure| failure.refused)?;
        self.objects.hold(self.object, HoldReason::Refused(self.object.key.clone(), failure.message.clone()))
    }

    fn wake(&self, live: &Arc<Live>, stamp: &Stamp) -> Decision {
        Decision { refused: self.refusal(), ..wake::wake(self.object, self.objects, live, stamp) }
    }

    fn restore(&self, op: Op) -> Decision {
        let direction = if self.record.is_home() { Direction::RISING } else { restored_in_place(self.object) };
        Decision { direction, refused: self.refusal(), ..Decision::write(Action::Restore, op) }
    }

    /// A source's CronJob comes back suspended, and wakes once the other side has stopped.
    fn comes_back_suspended(&self) -> bool {
        self.record.is_home() && self.object.is_cron_job()
    }

    fn absent(&mut self) -> Decision {
        let object = self.object;
        if self.objects.is_given_up(object) {
            return Decision::done();
        }
        let comes_back = object.exit() == Exit::Revert || (object.exit() == Exit::Preserve && object.is_source());
        if comes_back
            && let Some((record, op)) =
                wake::recreate(self.record, object.stop().filter(|_| self.comes_back_suspended()))
        {
            *self.record = record;
            return self.restore(op);
        }
        match nearby::pods_left(object, self.record) {
            Some(wait) => Decision::wait(wait).going(going_down(object)),
            None => Decision::done(),
        }
    }

    fn terminating(&self, live: &Live) -> Decision {
        if self.is_released() || !(has_our_marks(live) || self.record.baseline.is_whole()) {
            return Decision::done();
        }
        let direction =
            if self.record.is_home() { Direction::up_after_deletion_of(live) } else { going_down(self.object) };
        Decision::wait(Wait::to_go(live)).going(direction)
    }

    /// Its content stays. Only our marks come off, and a source that is not retired for good is woken.
    fn leave_in_place(&self, live: &Arc<Live>) -> Decision {
        if !has_our_marks(live) {
            // There is nothing to write, but going on drops a baseline that was meant to be restored.
            let loses_a_baseline = self.record.baseline.is_whole() && !self.is_released();
            return if loses_a_baseline {
                unless_held(Decision::done(), self.replaced_hold())
            } else {
                Decision::done()
            };
        }
        match &live.stamp {
            Some(stamp) if self.object.exit() != Exit::Finalize && !self.objects.is_given_up(self.object) => {
                self.wake(live, stamp)
            }
            _ => release(live),
        }
    }

    fn return_to_baseline(&mut self, live: &Arc<Live>) -> Decision {
        let record = &*self.record;
        let is_someone_elses = record.was_replaced_by(&live.uid) && !has_our_marks(live);
        match (&record.baseline, &live.stamp) {
            (Baseline::Absent, _) if has_our_marks(live) => self.remove(live),
            (Baseline::Whole { .. }, _) if live.is_marked() || is_someone_elses => self.restore_in_place(live),
            (_, Some(stamp)) => self.wake(live, stamp),
            // The stopped source has been created again, stopped and without its stamp.
            (Baseline::Fields(stamp), None)
                if record.was_running() && live.pods.is_stopped() && !record.is_about(&live.uid) =>
            {
                unless_held(self.wake(live, stamp), self.replaced_hold())
            }
            _ if live.is_marked() => release(live),
            (Baseline::Whole { .. }, None)
                if record.has_our_content() && self.object.key.id.kind == STATEFUL_SET.kind() =>
            {
                self.see_the_stateful_set_roll_back(live)
            }
            _ => Decision::done(),
        }
    }

    /// It was taken over, or has been replaced by someone else's object.
    fn restore_in_place(&mut self, live: &Arc<Live>) -> Decision {
        let Baseline::Whole { uid, digest, object: baseline } = self.record.baseline.clone() else {
            return Decision::done();
        };
        let stopped = self.comes_back_suspended() && live.pods.is_stopped();
        let restore = self.restore(Op::Edit(live.clone(), Edit::Restore { baseline: baseline.clone(), stopped }));
        if live.is_marked() {
            self.record.uid = Some(live.uid.clone());
            if uid == live.uid {
                return restore;
            }
        }
        if let Some(hold) = self.replaced_hold() {
            return unless_held(restore, Some(hold));
        }
        if !live.is_marked() {
            // Restoring takes our marks off, and that is how the next pass knows that it has been done.
            let mark = Edit::Mark { work: self.objects.work_name(self.object) };
            return restore.after(Next::Do(Op::Edit(live.clone(), mark)));
        }
        // The approval is used up: from now on the baseline is this object's.
        self.record.baseline = Baseline::Whole { uid: live.uid.clone(), digest, object: baseline };
        restore
    }

    /// A StatefulSet that has been restored in place may still have a broken pod of ours.
    fn see_the_stateful_set_roll_back(&self, live: &Live) -> Decision {
        if !live.pods.is_observed() {
            return Decision::wait(Wait::Controller);
        }
        stateful_set::delete_stuck_pod(self.object, live).unwrap_or_else(Decision::done)
    }

    /// Homeward created it.
    fn remove(&mut self, live: &Arc<Live>) -> Decision {
        let object = self.object;
        let write = |action, op| Decision::write(action, op).going(going_down(object));
        if object.has_data_to_keep() && object.key.id.is_namespace() {
            return write(Action::Delete, Op::Sweep(live.clone()));
        }
        if object.has_data_to_keep() {
            return write(Action::Retain, Op::Edit(live.clone(), Edit::Retain));
        }
        survey::take_stock(self.record, object, live, Purpose::Remove);
        let delete = write(Action::Delete, Op::Delete(live.clone()));
        let loses_volumes = match nearby::owns_volumes(object, live) {
            Ok(true) => Some(None),
            Ok(false) => (drain::settings(object).is_some() && live.pods.lose_volumes_when_scaled()).then_some(Some(0)),
            Err(wait) => return delete.after(Next::Wait(wait)),
        };
        let hold = loses_volumes
            .and_then(|left| self.objects.hold(object, HoldReason::DeletesVolumes(object.key.clone(), left)));
        if hold.is_some() {
            return unless_held(delete, hold);
        }
        match drain::next_step(object, self.objects, self.record, live) {
            Some(draining) => Decision { direction: delete.direction, intent: delete.intent, ..draining },
            None => delete,
        }
    }
}
