//! Setting the weights of a route to what its plans' passages have stored. This goes on beside the object's goal, since
//! the plan may also run it, retire it or delete it.
//!
//! An object that Homeward runs gets its weights in its Work. Of any other they are borrowed:
//!
//! 1. Their old values are stored.
//! 2. One write sets the weights of every side that the object has, and stamps it with the old values.
//! 3. Once the traffic is home again, one write puts those back and takes the stamp off.
//!
//! Unlike a pause, a weight that someone changes is set again, since it may point at a side that has been stopped.

mod change;

use std::sync::Arc;

use serde_json::Value;

use self::change::Change;
use super::{
    hand_back,
    record::{drop_work, first_record, store},
};
use crate::{
    kinds::weights::{OldWeight, WeightField, WeightStamp},
    object::{Packed, borrowed::Borrow},
    planner::{
        decision::{Decision, Direction, Next},
        objects::{Goal, ObjectState, Objects, PlanWeight, Setting},
        reason::{Block, Prerequisite, Wait},
        step::{Action, Edit, Intent, Op},
    },
    state::{Aim, ObjectRecord, passage::Milestone},
    world::Live,
};

pub fn as_its_passages_say(object: &ObjectState<'_>, objects: &Objects<'_>, decision: Decision) -> Decision {
    let has_none = object.weights.is_empty() && stored(object).is_none();
    if has_none || matches!(object.goal, Goal::Disputed | Goal::Wanted(_)) || object.is_gone_for_good() {
        return decision;
    }
    if let Some(block) = obstacle(object) {
        return Decision { next: Next::Block(block), weights: Some(Box::default()), ..decision };
    }
    if object.is_to_run() {
        return in_its_work(object, decision);
    }
    let decision = keep_them_through_a_restore(object, decision);
    match object.live().filter(|live| !live.terminating) {
        Some(live) => Route { object, objects, live, content: live.object.unpack() }.decide(decision),
        None => match Wait::to_know(object.seen) {
            Some(wait) if stored(object).is_some() && is_being_let_go(object, &decision) => {
                decision.after(Next::Wait(wait)).going(Direction::Neither)
            }
            _ => decision,
        },
    }
}

/// The weights that its Work is to have.
pub fn for_its_work(object: &ObjectState<'_>) -> Vec<(WeightField, u8)> {
    object.leading_weights().iter().map(|weight| (weight.field.clone(), weight.setting().percent())).collect()
}

fn stored<'a>(object: &ObjectState<'a>) -> Option<&'a WeightStamp> {
    Some(&object.record?.weights).filter(|stamp| !stamp.is_empty())
}

/// The weights from before Homeward set any. Only the stamp in `content` has them if the hub was lost, or if `content` is
/// a baseline that was taken in mid-shift.
fn old_weights(object: &ObjectState<'_>, content: &Value) -> Option<WeightStamp> {
    stored(object).cloned().or_else(|| WeightStamp::of(content))
}

/// Whether its own steps would release or forget it, with no regard to where the traffic is.
fn is_being_let_go(object: &ObjectState<'_>, decision: &Decision) -> bool {
    object.is_leaving() && !decision.direction.is_up() && !decision.direction.is_down()
}

/// Why the traffic could not move. It matters only until it has.
fn obstacle(object: &ObjectState<'_>) -> Option<Block> {
    let is_ahead = |weight: &&PlanWeight<'_>| {
        weight.is_listed && !weight.is_going_back() && weight.passage.milestone < Milestone::Retiring
    };
    let ahead: Vec<&PlanWeight<'_>> = object.weights.iter().filter(is_ahead).collect();
    let cannot_shift = |why: String| Some(Block::CannotShift(object.key.clone(), why));
    let content = match (object.goal, object.live()) {
        _ if ahead.is_empty() => return None,
        (Goal::Run(manifest), _) => manifest.object.unpack(),
        (_, Some(live)) => live.object.unpack(),
        // It is still to be deployed or read, or an earlier move has deleted it.
        _ if object.is_target() || !object.seen.is_known() || stored(object).is_some() => return None,
        _ => return cannot_shift("it is not there; correct its cluster, namespace or name in the plan".into()),
    };
    for weight in &ahead {
        let disputes = |other: &&&PlanWeight<'_>| other.field == weight.field && other.side != weight.side;
        if let Some(other) = ahead.iter().find(disputes) {
            return Some(Block::Disagreement(object.key.clone(), vec![weight.plan.clone(), other.plan.clone()]));
        }
        if let Some(why) = misfit(weight, &ahead, &content) {
            return cannot_shift(why);
        }
    }
    None
}

fn misfit(weight: &PlanWeight<'_>, all: &[&PlanWeight<'_>], route: &Value) -> Option<String> {
    let PlanWeight { field, passage, .. } = *weight;
    let receivers = all.iter().filter(|other| other.plan == weight.plan && passage.to.contains(other.side));
    let receivers: Vec<&WeightField> = receivers.map(|other| other.field).collect();
    if !passage.to.contains(weight.side)
        && let Some(rule) = field.stranded_rule(&receivers, route)
    {
        return Some(format!(
            "its rule {rule} has {field} and no backend of a target; the rule needs one, with weight 0, and the plan \
             an entry in weights for it on this cluster"
        ));
    }
    match field {
        _ if field.is_in(route) => None,
        WeightField::Backend(_) => Some(format!("no rule has {field} beside another; add it, or correct the plan")),
        WeightField::Path(_) => Some(format!("it has no place for a weight in {field}; correct that path in the plan")),
    }
}

/// The decision has the write already. This only says that it moves traffic, so that it passes the gates for that.
fn in_its_work(object: &ObjectState<'_>, decision: Decision) -> Decision {
    let Some(live) = object.live().filter(|live| live.is_marked()) else { return decision };
    let content = live.object.unpack();
    let change = Change::to_percentages(&object.leading_weights(), &content);
    if change.values.is_empty() {
        return decision;
    }
    let only_moves_weights = match (&decision.next, object.shape()) {
        (Next::Do(Op::PutWork { shape, .. }), Some(old)) => shape.declared == old.declared,
        _ => false,
    };
    // A weight is raised only once the workloads of its side are up. So they must not wait for it in turn, as they do for
    // a Service that is yet to be applied.
    let direction = if only_moves_weights { Direction::APPLIED } else { decision.direction };
    Decision { weights: Some(change.for_the_gates(only_moves_weights)), direction, ..decision }
}

/// A whole baseline has the weights of the moment at which it was stored, and the traffic may have moved since.
fn keep_them_through_a_restore(object: &ObjectState<'_>, mut decision: Decision) -> Decision {
    let Next::Do(Op::Recreate { baseline, .. } | Op::Edit(_, Edit::Restore { baseline, .. })) = &mut decision.next
    else {
        return decision;
    };
    let mut content = baseline.unpack();
    let stamp = old_weights(object, &content).unwrap_or_else(|| weights_that_return_later(object, &content));
    if stamp.is_empty() {
        return decision;
    }
    let change = Change::of_borrowed(object, &stamp, &content, |weight| weight.setting());
    Borrow { verb: "", fields: change.values }.set(&mut content);
    stamp.put(&mut content);
    *baseline = Packed::new(content);
    decision
}

/// For an object that was taken over whole, so that no weight of it is borrowed. It is restored before its side is up.
fn weights_that_return_later(object: &ObjectState<'_>, baseline: &Value) -> WeightStamp {
    let is_yet_to_gain = |weight: &PlanWeight<'_>| {
        weight.is_going_back() && weight.setting() != Setting::Home && weight.setting_at(100) == Setting::Home
    };
    let weights = object.leading_weights().into_iter().filter(is_yet_to_gain);
    WeightStamp(weights.map(|weight| OldWeight::of(weight.field, baseline)).collect())
}

/// An object that exists, and that Homeward does not run.
struct Route<'a> {
    object: &'a ObjectState<'a>,
    objects: &'a Objects<'a>,
    live: &'a Arc<Live>,
    content: Value,
}

impl Route<'_> {
    fn decide(&self, decision: Decision) -> Decision {
        let decision = Decision { weights_in_the_end: self.intent().map(Box::new), ..decision };
        let own_step_comes_first = decision.next.is_step()
            && (decision.direction.is_up() || !(decision.direction.is_down() || self.object.is_leaving()));
        let change = self.change(|weight| weight.setting());
        let write = self.write(&change);
        let pending = |is_next: bool| Some(change.for_the_gates(is_next));
        if own_step_comes_first {
            return Decision { weights: write.and_then(|_| pending(false)), ..decision };
        }
        match (write, self.store(&change.stamp_after)) {
            (Some(write), _) => {
                let step =
                    self.store(&change.stamp_before).or_else(|| drop_work(self.object)).unwrap_or(Next::Do(write));
                Decision { weights: pending(true), begins: None, ..decision.after(step).going(Direction::Neither) }
            }
            (None, Some(note)) => decision.after(note).going(Direction::Neither).into_upkeep(),
            (None, None) if self.is_still_needed(&change) && is_being_let_go(self.object, &decision) => {
                decision.after(Next::Wait(Wait::For(Prerequisite::Traffic))).going(Direction::Neither)
            }
            (None, None) => decision,
        }
    }

    /// Whether a weight of it is still borrowed, or has yet to be set for the last time.
    fn is_still_needed(&self, change: &Change) -> bool {
        let is_to_move = |weight: &PlanWeight<'_>| weight.passage.traffic.percent < 100;
        !change.stamp_after.is_empty() || (self.live.is_marked() && self.object.weights.iter().any(is_to_move))
    }

    fn change(&self, setting: impl Fn(&PlanWeight<'_>) -> Setting) -> Change {
        let stamp = old_weights(self.object, &self.content).unwrap_or_default();
        if self.objects.is_given_up(self.object) {
            return Change::default();
        }
        Change::of_borrowed(self.object, &stamp, &self.content, setting)
    }

    fn write(&self, change: &Change) -> Option<Op> {
        let stamp = &change.stamp_after;
        let has_an_outdated_stamp = WeightStamp::of(&self.content).is_some_and(|there| there != *stamp);
        if (change.values.is_empty() && !has_an_outdated_stamp) || self.objects.is_given_up(self.object) {
            return None;
        }
        let verb = if change.values.is_empty() { "let go of the weights of" } else { "set the weights of" };
        let edit = Edit::Weights(Borrow { verb, fields: change.values.clone() }, stamp.clone());
        Some(Op::Edit(self.live.clone(), edit))
    }

    /// For a diff. What Homeward has put there itself goes with the plan, so its weights are not worth a line.
    fn intent(&self) -> Option<Intent> {
        let change = self.change(|weight| weight.setting_at(100));
        let action = if change.values.is_empty() { Action::Release } else { Action::Shift };
        self.write(&change).filter(|_| !self.live.is_marked()).map(|write| Intent::write(action, write))
    }

    /// The step that stores `stamp` as the baseline of its weights. None if the ledger has that.
    fn store(&self, stamp: &WeightStamp) -> Option<Next> {
        let Self { object, live, .. } = *self;
        if stored(object).map_or(stamp.is_empty(), |stored| stored == stamp) {
            return None;
        }
        let mut record = object.record.cloned().unwrap_or_else(|| first_record(object, live, Aim::Intact).reached());
        hand_back::remember(&mut record, live);
        store(object, &ObjectRecord { weights: stamp.clone(), ..record })
    }
}
