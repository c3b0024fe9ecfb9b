//! Pausing a manager, and resuming it. This goes on beside the object's goal, since the plan may also retire it.
//!
//! 1. The old values of the fields that the pauses change are stored.
//! 2. One write changes those fields.
//! 3. Once that is seen, the record says so. A later change is then someone else's.
//! 4. When a pause is no longer wanted, one write gives its fields back, and leaves those of the pauses that remain.

mod patches;

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use self::patches::{Unusable, add_new, borrow_for};
use super::{
    hand_back,
    record::{first_record, store, store_before},
    undone::{self, Answer},
};
use crate::{
    kinds::tools,
    object::{
        Json, Packed,
        borrowed::{Borrow, Stamp},
    },
    plan::Pause,
    planner::{
        decision::{Decision, Direction, Next, PauseChange},
        objects::{Goal, ObjectState, Objects},
        reason::{Block, Wait},
        step::{Action, Edit, Intent, Op, PauseEdit, Teardown},
    },
    state::{Aim, AimProgress, ObjectRecord, Paused},
    world::Live,
};

/// How long a manager is given to say that it has paused. One that is not running never will.
const TIME_TO_NOTICE: Duration = Duration::from_secs(20);

pub fn as_its_plans_say(object: &ObjectState<'_>, objects: &Objects<'_>, decision: Decision) -> Decision {
    let wanted = wanted(object);
    let has_a_stamp = object.live().is_some_and(|live| live.pause_stamp.is_some());
    let has_no_pause = wanted.is_empty() && stored(object).is_none() && !has_a_stamp;
    if has_no_pause || matches!(object.goal, Goal::Disputed | Goal::Wanted(_)) || object.is_gone_for_good() {
        return decision;
    }
    let step = match object.live().filter(|live| !live.terminating) {
        Some(live) => Manager::new(object, objects, live, &wanted).next_step(),
        None => without_the_object(object, &wanted),
    };
    let order = wanted.first().map(|pause| pause.order).or(stored(object).map(|paused| paused.order));
    let mut decision = match step {
        Some(step) => step.before(decision, order.unwrap_or_default()),
        None => decision,
    };
    let Some(note) = note_what_is_left_for_good(object) else { return decision };
    if let Some(change) = &mut decision.pause {
        change.is_next = false;
    }
    decision.after(note).going(Direction::Neither).into_upkeep()
}

fn wanted<'a>(object: &ObjectState<'a>) -> Vec<&'a Pause> {
    if object.is_leaving() {
        return Vec::new();
    }
    let mut pauses: Vec<&Pause> = object.claims.iter().flat_map(|one| &one.claim.pauses).collect();
    pauses.sort_by_key(|pause| pause.order);
    pauses
}

fn stored<'a>(object: &ObjectState<'a>) -> Option<&'a Paused> {
    object.record?.paused.as_deref()
}

fn note_what_is_left_for_good(object: &ObjectState<'_>) -> Option<Next> {
    let mut record = object.record.filter(|_| !object.pauses_to_leave.is_empty())?.clone();
    add_new(&mut record.paused.as_mut()?.for_good, object.pauses_to_leave.iter().copied());
    Some(Next::store(record))
}

/// The next step in pausing or resuming.
struct Step {
    pauses: bool,
    next: Next,
    intent: Option<Intent>,
    wake_at: Option<jiff::Timestamp>,
}

impl Step {
    fn to_pause(next: Next) -> Self {
        Self { pauses: true, next, intent: None, wake_at: None }
    }

    fn to_resume(next: Next) -> Self {
        Self { pauses: false, ..Self::to_pause(next) }
    }

    /// An object is paused before it goes down, and resumed after it has come up.
    fn before(self, decision: Decision, order: u32) -> Decision {
        let own_step_comes_first = if self.pauses {
            let has_a_step = decision.next.is_step() || matches!(decision.next, Next::Block(_));
            has_a_step && !decision.direction.is_down()
        } else {
            decision.intent.is_some()
        };
        let change = PauseChange { pauses: self.pauses, order, is_next: !own_step_comes_first, intent: self.intent };
        let decision = Decision { pause: Some(change.into()), ..decision };
        if own_step_comes_first {
            return decision;
        }
        let direction = if self.pauses { Direction::Down(Teardown::Preparations) } else { Direction::Neither };
        Decision { direction, is_upkeep: false, begins: None, wake_at: self.wake_at, ..decision.after(self.next) }
    }
}

/// It cannot be read, does not exist, or is being deleted.
fn without_the_object(object: &ObjectState<'_>, wanted: &[&Pause]) -> Option<Step> {
    let is_in_effect = |pause: &&Pause| {
        stored(object)
            .is_some_and(|paused| paused.progress == AimProgress::Reached && paused.patches.contains(&pause.patch))
    };
    let unread = Wait::to_know(object.seen).map(Next::Wait);
    if wanted.is_empty() {
        let forget = || Some(Next::store(ObjectRecord { paused: None, ..object.record?.clone() }));
        return stored(object).and(unread.or_else(forget)).map(Step::to_resume);
    }
    if wanted.iter().all(is_in_effect) {
        return None;
    }
    // A name in Git may be misspelt, and the real manager would then undo the retiring.
    let is_named_in_git = object.is_only_borrowed() && wanted.iter().any(|pause| pause.found_for.is_none());
    let missing = || is_named_in_git.then(|| Next::Block(Block::NothingToPause(object.key.clone())));
    unread.or_else(missing).map(Step::to_pause)
}

struct Manager<'a> {
    object: &'a ObjectState<'a>,
    objects: &'a Objects<'a>,
    live: &'a Arc<Live>,
    wanted: &'a [&'a Pause],
    /// The object as it is, and as it was before any pause.
    content: Value,
    original: Value,
    /// What is stored of this incarnation of the object.
    paused: Paused,
}

impl<'a> Manager<'a> {
    fn new(
        object: &'a ObjectState<'a>,
        objects: &'a Objects<'a>,
        live: &'a Arc<Live>,
        wanted: &'a [&'a Pause],
    ) -> Self {
        let afresh = || Paused {
            // With no record, a stamp on the object means that the hub was lost.
            stamp: live.pause_stamp.as_deref().cloned().unwrap_or_else(|| Stamp::blank(object.installation())),
            uid: live.uid.clone(),
            order: 0,
            patches: Vec::new(),
            for_good: Vec::new(),
            progress: AimProgress::UnderWay,
            since: object.world.now,
        };
        let mut paused = stored(object).filter(|paused| paused.uid == live.uid).cloned().unwrap_or_else(afresh);
        add_new(&mut paused.for_good, object.pauses_to_leave.iter().copied());
        let content = live.object.unpack();
        let mut original = content.clone();
        paused.stamp.resume(&mut original);
        Self { object, objects, live, wanted, content, original, paused }
    }

    fn next_step(&self) -> Option<Step> {
        let is_new = |pause: &&Pause| !self.paused.patches.contains(&pause.patch);
        let is_under_way = self.paused.progress == AimProgress::UnderWay && !self.wanted.is_empty();
        let is_still_wanted = |patch: &&Packed| {
            self.wanted.iter().any(|pause| pause.patch == **patch)
                || self.object.lingering_pauses.contains(patch)
                || self.paused.for_good.contains(patch)
        };
        let kept: Vec<Packed> = self.paused.patches.iter().filter(is_still_wanted).cloned().collect();
        let is_all_over = self.wanted.is_empty() && kept.len() == self.paused.for_good.len();
        let step = if is_under_way || self.wanted.iter().any(is_new) {
            self.pause().map(Some)
        } else if is_all_over || kept != self.paused.patches {
            self.resume(kept, is_all_over).map(Some)
        } else {
            self.see_that_it_lasts()
        };
        step.unwrap_or_else(|unusable| Some(Step::to_pause(Next::Block(unusable.into_block(self.object)))))
    }

    fn record_with(&self, paused: Option<Paused>) -> ObjectRecord {
        let record =
            self.object.record.cloned().unwrap_or_else(|| first_record(self.object, self.live, Aim::Intact).reached());
        ObjectRecord { paused: paused.map(Box::new), ..record }
    }

    fn write(&self, undo: Stamp, borrow: Borrow, stamp: Option<Stamp>) -> Op {
        Op::Edit(self.live.clone(), Edit::Pause(PauseEdit { undo, borrow, stamp }.into()))
    }

    fn pause(&self) -> Result<Step, Unusable> {
        let mut paused = self.paused.clone();
        add_new(&mut paused.patches, self.wanted.iter().map(|pause| &pause.patch));
        patches::require_agreement(self.object, &self.original)?;
        // A patch that was replaced before it could be written is forgotten.
        if paused.progress == AimProgress::UnderWay {
            let is_usable = |patch: &Packed| borrow_for("", std::slice::from_ref(patch), &self.original).is_ok();
            paused.patches.retain(|patch| is_usable(patch) || self.wanted.iter().any(|pause| pause.patch == *patch));
        }
        let borrow = borrow_for("pause", &paused.patches, &self.original)?;
        paused.stamp = borrow.stamp(&self.original, Some(&paused.stamp), self.object.installation());
        paused.order = self.wanted.first().map_or(0, |pause| pause.order);
        paused.progress = AimProgress::UnderWay;
        if borrow.is_set(&self.content) {
            return Ok(self.await_the_manager(paused));
        }
        let write = self.write(paused.stamp.clone(), borrow, Some(paused.stamp.clone()));
        let mut record = self.record_with(Some(paused));
        hand_back::remember(&mut record, self.live);
        let next = if tools::is_too_busy_to_pause(&self.content) {
            Next::Wait(Wait::Manager("to finish its sync before it is paused; terminate that if it is stuck"))
        } else {
            store_before(self.object, &record, Next::Do(write.clone()))
        };
        Ok(Step { intent: Some(Intent::write(Action::Pause, write)), ..Step::to_pause(next) })
    }

    fn await_the_manager(&self, paused: Paused) -> Step {
        let deadline = paused.since.checked_add(TIME_TO_NOTICE).ok().filter(|end| *end > self.object.world.now);
        if deadline.is_some() && tools::has_yet_to_notice_its_pause(&self.content) {
            let wait = Next::Wait(Wait::Manager("to say that it has paused"));
            return Step {
                wake_at: deadline,
                ..Step::to_pause(store_before(self.object, &self.record_with(Some(paused)), wait))
            };
        }
        let record = self.record_with(Some(Paused { progress: AimProgress::Reached, ..paused }));
        Step::to_pause(Next::store(ObjectRecord { under_pauses: self.objects.pause_digest(self.object), ..record }))
    }

    /// Goes from the stored patches to `kept`. If it `is_all_over`, no plan wants any of those, and they stay for good.
    fn resume(&self, kept: Vec<Packed>, is_all_over: bool) -> Result<Step, Unusable> {
        let stays_as_it_is = is_all_over && !kept.is_empty() && kept == self.paused.patches;
        let undo = if stays_as_it_is { Stamp::blank(self.object.installation()) } else { self.paused.stamp.clone() };
        let (action, borrow) = if stays_as_it_is {
            (Action::Release, borrow_for("leave paused", &[], &self.original)?)
        } else {
            (Action::Resume, borrow_for("resume", &kept, &self.original)?)
        };
        let stamp = (!is_all_over).then(|| borrow.stamp(&self.original, None, self.object.installation()));
        let mut resumed = self.content.clone();
        undo.resume(&mut resumed);
        borrow.set(&mut resumed);
        let mut unstamped = self.content.clone();
        Stamp::blank("").resume(&mut unstamped);

        // A controller may leave out a `false` that it was given back.
        let matters = |(field, value): (&String, &Value)| *value != false || unstamped.has(field);
        let has_a_write = Borrow::between("", &unstamped, &resumed).fields.iter().any(matters)
            || (is_all_over && self.live.pause_stamp.is_some());
        if has_a_write && !self.objects.is_given_up(self.object) {
            let write = self.write(undo, borrow, stamp);
            return Ok(Step { intent: Some(Intent::write(action, write.clone())), ..Step::to_resume(Next::Do(write)) });
        }
        let record = self.record_with(stamp.map(|stamp| Paused { stamp, patches: kept, ..self.paused.clone() }));
        Ok(Step::to_resume(store(self.object, &record).unwrap_or(Next::Done)))
    }

    fn see_that_it_lasts(&self) -> Result<Option<Step>, Unusable> {
        let borrow = borrow_for("pause", &self.paused.patches, &self.original)?;
        let Some(field) = borrow.first_unset(&self.content) else { return Ok(None) };
        let again = self.record_with(Some(Paused { progress: AimProgress::UnderWay, ..self.paused.clone() }));
        let next = match undone::answer(self.object, self.objects, self.live, Some(field), again) {
            Answer::StartOver(record) => Next::store(*record),
            Answer::GiveWay(writer) => Next::Block(Block::PauseUndone(self.object.key.clone(), writer)),
        };
        Ok(Some(Step::to_pause(next)))
    }
}
