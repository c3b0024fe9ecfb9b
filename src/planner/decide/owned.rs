//! Brings back what the garbage collector took with a deleted source.
//!
//! 1. The owned objects are created, with no owner. If the owner came first, its operator could make them anew with
//!    other content.
//! 2. The owner comes back by its own steps, with a new UID.
//! 3. The owned objects are linked to it, and its record forgets them.

use crate::{
    object::Uid,
    plan::Exit,
    planner::{
        decision::{Decision, Direction, Next},
        objects::{Goal, ObjectState, Objects},
        reason::{HoldReason, Prerequisite, Wait},
        step::Op,
    },
    state::{Aim, ObjectRecord, Owned},
    world::Receipt,
};

struct Owner<'a> {
    object: &'a ObjectState<'a>,
    objects: &'a Objects<'a>,
    record: &'a ObjectRecord,
}

pub fn restore(object: &ObjectState<'_>, objects: &Objects<'_>, decision: Decision) -> Decision {
    let Some(record) = object.record.filter(|record| !record.owned.is_empty() && record.aim != Aim::Absent) else {
        return decision;
    };
    let own_step_comes_first = matches!(decision.next, Next::Store(Some(_)) | Next::Hold(_) | Next::Block(_));
    if stays_retired(object) || own_step_comes_first || !object.seen.is_known() {
        return decision;
    }
    let owner = Owner { object, objects, record };
    match object.live() {
        None => owner.create_them(decision),
        Some(live) if live.terminating => decision,
        Some(live) => owner.link_them(&live.uid, decision),
    }
}

impl Owner<'_> {
    fn create_them(&self, decision: Decision) -> Decision {
        let owned = self.to_write();
        if owned.iter().all(|owned| owned.link_only) {
            return decision;
        }
        if self.objects.is_given_up(self.object) {
            return self.forget_them(decision);
        }
        if self.was_written(None) {
            return decision;
        }
        Decision { is_upkeep: false, ..self.write(owned, None, decision) }
    }

    fn link_them(&self, uid: &Uid, decision: Decision) -> Decision {
        if self.was_written(Some(uid)) || self.objects.is_given_up(self.object) {
            return self.forget_them(decision);
        }
        match self.wait_before_linking() {
            // Linking starts nothing, so it waits for no window.
            None => self.write(self.to_write(), Some(uid), decision).into_upkeep(),
            // The owner's other steps go ahead. Only its record has to stay, since the links are in it.
            Some(wait) if matches!(decision.next, Next::Store(None)) => {
                decision.after(Next::Wait(wait)).going(Direction::Neither)
            }
            Some(_) => decision,
        }
    }

    fn forget_them(&self, decision: Decision) -> Decision {
        decision.after(Next::store(ObjectRecord { owned: Default::default(), ..self.record.clone() })).into_upkeep()
    }

    fn was_written(&self, uid: Option<&Uid>) -> bool {
        self.object.world.receipts.get(self.object.key) == Some(&Receipt::OwnedRestored(uid.cloned()))
    }

    fn write(&self, owned: Vec<Owned>, uid: Option<&Uid>, decision: Decision) -> Decision {
        let key = self.object.key;
        let refusal = self.object.failure().filter(|failure| failure.refused);
        let answer = refusal.map(|failure| failure.message.clone()).unwrap_or_default();
        let hold = self.objects.hold_for_any_uid(key, HoldReason::OwnedRefused(key.clone(), answer));
        let op = Op::RestoreOwned { owned, uid: uid.cloned(), skip_refused: hold.is_none() };
        let direction =
            if decision.direction == Direction::ForgetSource { Direction::Neither } else { decision.direction };
        Decision { direction, refused: refusal.and(hold), ..decision.after(Next::Do(op)) }
    }

    /// An owned object that is in another plan, which is suspended. The owner comes back all the same.
    fn suspended_elsewhere(&self, owned: &Owned) -> Option<&ObjectState<'_>> {
        self.objects.beside(self.object, &owned.id()).filter(|other| other.suspended && !self.object.suspended)
    }

    fn to_write(&self) -> Vec<Owned> {
        let writable = self.record.owned.iter().filter(|owned| self.suspended_elsewhere(owned).is_none());
        writable.map(|owned| self.as_it_is_to_be_restored(owned)).collect()
    }

    /// One that a plan deletes by itself is only linked, since its own steps create it again when that is due.
    fn as_it_is_to_be_restored(&self, owned: &Owned) -> Owned {
        let world = self.object.world;
        let key = owned.id().on(&self.object.key.cluster);
        // If it still seems to be there, its own steps may take it as untouched just as the garbage collector takes it.
        let is_deleted = world.members.seen(&key).live().is_none()
            || world.ledger.object_record(&key).is_some_and(|record| record.aim == Aim::Absent);
        if is_deleted && world.ledger.has_whole_baseline(&key) {
            Owned::link(&owned.object, &owned.uid())
        } else {
            owned.clone()
        }
    }

    fn wait_before_linking(&self) -> Option<Wait> {
        let owned = &self.record.owned;
        if let Some(other) = owned.iter().find_map(|owned| self.suspended_elsewhere(owned)) {
            return Some(Wait::Behind(other.key.clone(), Wait::Suspended.into()));
        }
        let both_ends = owned.iter().flat_map(|owned| owned.owners().into_iter().chain([owned.id()]));
        let missing =
            both_ends.filter_map(|id| self.objects.beside(self.object, &id)).find(|end| is_still_to_come(end))?;
        Some(Wait::For(Prerequisite::Recreated(missing.key.clone())))
    }
}

/// Whether its own steps have yet to create it again.
fn is_still_to_come(object: &ObjectState<'_>) -> bool {
    let comes_back = |record: &ObjectRecord| {
        record.baseline.is_whole() && record.finished.is_none() && !record.has_reached(Aim::Intact)
    };
    !stays_retired(object) && object.record.is_some_and(comes_back) && object.live().is_none_or(|live| live.terminating)
}

fn stays_retired(object: &ObjectState<'_>) -> bool {
    match object.goal {
        Goal::Absent | Goal::Disputed | Goal::Wanted(_) => true,
        Goal::Leave => object.exit() == Exit::Finalize,
        Goal::Run(_) | Goal::Observe | Goal::Intact | Goal::Stopped => false,
    }
}
