//! One object's change, as a diff shows it.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use similar::TextDiff;

use super::mask;
use crate::{
    dispatcher, kinds,
    object::{Cluster, ObjectId, PlanName},
    planner::{self, Action, Edit, Effect, Op, Planned, Position},
    work::Shape,
    world::Settings,
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub plan: PlanName,
    pub cluster: Cluster,
    pub action: Action,
    group: String,
    kind: String,
    namespace: String,
    name: String,
    /// A unified diff of the object as YAML, without file headers.
    pub diff: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// When the baseline that it restores was stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline_time: Option<Timestamp>,
    /// What the garbage collector takes with it.
    #[serde(skip)]
    pub goes_with: Vec<ObjectId>,
    #[serde(skip)]
    pub id: ObjectId,
    #[serde(skip)]
    pub down: bool,
    #[serde(skip)]
    pub wave: u32,
    #[serde(skip)]
    pub position: Position,
    #[serde(skip)]
    pub cuts_over: bool,
    /// The object's content stays as it is.
    #[serde(skip)]
    pub work_only: bool,
}

/// An object before and after its change. Each is null where there is no object.
pub struct Sides {
    pub before: Value,
    pub after: Value,
}

impl Sides {
    /// `after` is what would be sent to the member.
    pub fn of(Planned { key, effect, live, .. }: &Planned, settings: &Settings) -> Self {
        let before = live.as_ref().map(|live| live.object.unpack()).unwrap_or_default();
        let after = match effect {
            Effect::Apply { manifest, shape, .. } => {
                dispatcher::preview(key, manifest, shape, live.as_deref(), settings)
            }
            Effect::Write(Op::Edit(live, edit)) => edit.apply(key, live, &settings.installation),
            Effect::Write(Op::Recreate { baseline, .. }) => planner::as_manifest(baseline),
            Effect::Write(_) => Value::Null,
        };
        Self { before, after }
    }

    /// For when no member says what it would store: takes the known defaults and spellings out of the comparison.
    pub fn ignore_defaults(&mut self) {
        if !self.before.is_null() && !self.after.is_null() {
            for object in [&mut self.before, &mut self.after] {
                kinds::remove_defaults(object);
            }
            kinds::respell_quantities(&mut self.after, &self.before);
        }
    }
}

impl Change {
    pub fn new(planned: &Planned, Sides { before, after }: Sides) -> Self {
        let Planned { plan, key, action, effect, .. } = planned;
        let decrypted = [planned.hidden_fields.clone(), mask::decrypted_fields(&before)].concat();
        let shown = |object: Value| if object.is_null() { object } else { mask::for_display(object) };
        let mut before = shown(before);
        let mut after = shown(after);
        mask::pair(&mut before, &mut after, &decrypted);
        let mut diff = unified(&before, &after);
        let work_only = diff.is_empty() && matches!(effect, Effect::Apply { old: Some(_), .. });
        let note = match (effect, action) {
            (Effect::Apply { shape, old: Some(old), .. }, _) if work_only => {
                diff = unified(&policies(old), &policies(shape));
                Some("only its Work changes")
            }
            (Effect::Apply { shape, .. }, _) if shape.suspended => Some("once the cluster is resumed"),
            (Effect::Apply { shape, .. }, _) if shape.parked => {
                Some("it stays suspended until the other side has stopped")
            }
            (Effect::Write(Op::Edit(_, Edit::Pause(_))), Action::Release) => Some("it stays paused"),
            (Effect::Write(Op::Edit(_, Edit::Weights(..))), Action::Release) => Some("its weights stay as they are"),
            (_, Action::Retain) => Some("it may hold data"),
            (_, Action::TakeOver) if diff.is_empty() => Some("it is already as declared"),
            _ => None,
        };
        let id = key.id.clone();
        Self {
            plan: plan.clone(),
            cluster: key.cluster.clone(),
            action: *action,
            group: id.kind.group.to_string(),
            kind: id.kind.kind.to_string(),
            namespace: id.namespace.to_string(),
            name: id.name.to_string(),
            diff,
            note: note.map(Into::into),
            baseline_time: None,
            goes_with: planned.goes_with.clone(),
            id,
            down: planned.down,
            wave: planned.wave,
            position: planned.position.clone(),
            cuts_over: planned.cuts_over,
            work_only,
        }
    }

    pub fn add_note(&mut self, note: &str) {
        self.note = Some(self.note.iter().map(String::as_str).chain([note]).collect::<Vec<_>>().join("; "));
    }
}

fn policies(shape: &Shape) -> Value {
    json!({"preserveResourcesOnDeletion": shape.preserve, "suspendDispatching": shape.suspended})
}

pub fn unified(before: &Value, after: &Value) -> String {
    let yaml = |object: &Value| {
        if object.is_null() { String::new() } else { serde_yaml::to_string(object).unwrap_or_default() }
    };
    let before = yaml(before);
    let after = yaml(after);
    let mut config = TextDiff::configure();
    config.timeout(Duration::from_secs(2)).diff_lines(&before, &after).unified_diff().context_radius(3).to_string()
}

/// How many of `changes` there are of each action.
pub fn tally<'a>(changes: impl IntoIterator<Item = &'a Change>) -> BTreeMap<Action, usize> {
    let mut counts = BTreeMap::new();
    changes.into_iter().for_each(|change| *counts.entry(change.action).or_default() += 1);
    counts
}
