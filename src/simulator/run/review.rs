//! Compares a diff with what then happens.

use serde_json::Value;

use super::Simulation;
use crate::{
    kinds,
    object::{
        Json,
        marks::{self, Stamp},
    },
    planner::{self, Action},
    simulator::{
        history::Event,
        oracle::{DIFF, Verdict, every_key, member, require},
    },
    state::migration::Phase,
};

/// The actions that could have made `after` of `before`. None if nothing happened.
fn explanations(before: &Value, after: &Value) -> Option<&'static [Action]> {
    let marked = |object: &Value| object.label(marks::INSTALLATION).is_some();
    let content = |object: &Value| kinds::without_server_fields(object.clone());
    Some(match () {
        () if content(before) == content(after) => return None,
        () if before.is_null() && marked(after) => &[Action::Create],
        () if before.is_null() => &[Action::Restore],
        () if after.is_null() => &[Action::Delete, Action::Retire],
        () if Stamp::of(after).is_some() => &[Action::Retire],
        () if marked(after) && !marked(before) => &[Action::TakeOver],
        () if marked(after) => &[Action::Update, Action::Restore],
        // Whether a Namespace is empty is for the live diff to find out.
        () if after.annotation(marks::RETAINED).is_some() => &[Action::Retain, Action::Delete],
        () => &[Action::Restore, Action::Release],
    })
}

impl Simulation<'_> {
    pub(super) fn review(&mut self, commit: &Event) -> Verdict {
        self.settle()?;
        let snapshot = |simulation: &Self| {
            let servers = simulation.fake.0.borrow();
            every_key().map(|key| (member(&servers, &key).clone(), key)).collect::<Vec<_>>()
        };
        let before = snapshot(self);
        self.git.apply(commit);
        self.read_git(true);
        let outcome = planner::plan(&self.process.controller.world);
        self.settle()?;
        let complete = self.process.plans.values().all(|report| report.progress.phase == Phase::Ready);
        let foreseeable = outcome.plans.values().all(|report| report.obstacles.is_empty())
            && self.process.plans.values().all(|report| !report.progress.message.contains(" back to "));
        for ((before, key), (after, _)) in before.into_iter().zip(snapshot(self)).filter(|_| foreseeable) {
            let shown: Vec<Action> =
                outcome.changes.iter().filter(|change| change.key == key).map(|change| change.action).collect();
            let agrees = match explanations(&before, &after) {
                Some(actions) => shown.iter().any(|action| actions.contains(action) || !complete),
                // An update may be of the Work alone.
                None => !complete || shown.iter().all(|action| *action == Action::Update),
            };
            require(agrees, DIFF, || format!("it shows {shown:?} for {key}, which was\n{before}\nand is\n{after}"))?;
        }
        Ok(())
    }
}
