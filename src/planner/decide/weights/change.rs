//! From what an object's weights are to be to the values that have to be written.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    kinds::weights::{OldWeight, WeightStamp},
    object::{Cluster, Json},
    planner::{
        decision::WeightChange,
        objects::{ObjectState, PlanWeight, Setting},
    },
};

#[derive(Default)]
pub struct Change {
    /// By JSON pointer, and only those that differ.
    pub values: BTreeMap<String, Value>,
    /// The sides that get more of the traffic by it.
    pub gains: Vec<Cluster>,
    /// A side that is done with gets back the share that it had before the plan, whether it is up or not.
    returns_a_share: bool,
    /// The old values that have to be stored before the write, and those that are still borrowed after it.
    pub stamp_before: WeightStamp,
    pub stamp_after: WeightStamp,
}

impl Change {
    /// For an object whose content is Homeward's own, so that there are no old values to keep.
    pub fn to_percentages(weights: &[PlanWeight<'_>], content: &Value) -> Self {
        let mut change = Self::default();
        weights.iter().for_each(|weight| change.set_percent(weight, weight.setting().percent(), content));
        change
    }

    /// `stamp` has the weights that are borrowed so far. One that no plan uses any more stays as it is.
    pub fn of_borrowed(
        object: &ObjectState<'_>,
        stamp: &WeightStamp,
        content: &Value,
        setting_of: impl Fn(&PlanWeight<'_>) -> Setting,
    ) -> Self {
        let is_ours = object.live().is_some_and(|live| live.is_marked());
        let mut change = Self { stamp_before: stamp.clone(), ..Self::default() };
        for weight in object.leading_weights() {
            let setting = setting_of(&weight);
            let old = match (stamp.get(weight.field), setting) {
                (Some(old), _) => old.clone(),
                _ if is_ours => {
                    change.set_percent(&weight, setting.percent(), content);
                    continue;
                }
                (None, Setting::Home | Setting::Away) if weight.is_going_back() => continue,
                _ if !weight.field.is_in(content) => continue,
                _ => {
                    change.stamp_before.0.push(OldWeight::of(weight.field, content));
                    OldWeight::of(weight.field, content)
                }
            };
            match setting {
                Setting::Home if old.had_a_share(content) => {
                    change.add(old.restored_in(content), Some(&weight), content)
                }
                Setting::Away if !old.had_a_share(content) || may_have_its_old_share(object, &weight) => {
                    change.returns_a_share |= old.had_a_share(content);
                    change.add(old.restored_in(content), None, content);
                }
                _ => {
                    change.set_percent(&weight, setting.percent(), content);
                    change.stamp_after.0.push(old);
                }
            }
        }
        change
    }

    pub fn for_the_gates(&self, is_next: bool) -> Box<WeightChange> {
        let only_lowers = self.gains.is_empty() && !self.returns_a_share && !self.values.is_empty();
        WeightChange { is_next, gains: self.gains.clone(), only_lowers }.into()
    }

    fn set_percent(&mut self, weight: &PlanWeight<'_>, percent: u8, content: &Value) {
        // Weights are relative, so one that is to have everything gains even if its number falls.
        let gains = percent == 100 || weight.field.read(content).iter().any(|now| *now < percent.into());
        self.add(weight.field.at(percent, content), gains.then_some(weight), content);
    }

    fn add(&mut self, mut values: Vec<(String, Value)>, gaining: Option<&PlanWeight<'_>>, content: &Value) {
        values.retain(|(pointer, value)| content.at(pointer) != value);
        if !values.is_empty() {
            self.gains.extend(gaining.map(|weight| weight.side.clone()));
        }
        self.values.extend(values);
    }
}

/// A side that had a share before the plan gets that back last of all, when Homeward has nothing more to take down there.
/// It does not if home had none, since home would then go on sharing its traffic with a side that has gone.
fn may_have_its_old_share(object: &ObjectState<'_>, away: &PlanWeight<'_>) -> bool {
    let passage = away.passage;
    let home_is_still_borrowed = passage.traffic.weights.iter().any(|(key, weights)| {
        let stamp = object.world.ledger.object_record(key).map(|record| &record.weights);
        let mut homes = weights.iter().filter(|weight| passage.home.as_ref() == Some(&weight.side));
        homes.any(|weight| stamp.is_some_and(|stamp| stamp.get(&weight.field).is_some()))
    });
    away.is_back() && !home_is_still_borrowed
}
