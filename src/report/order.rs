//! The order in which each plan's changes will happen. The planner's stages put it in words.

use std::collections::BTreeSet;

use serde::Serialize;

use super::change::Change;
use crate::{
    object::PlanName,
    planner::{self, Outcome, Outline, OutlinedChange, Position},
    words::gather,
};

#[derive(Debug, Serialize)]
pub struct Order {
    pub plan: PlanName,
    pub steps: Vec<String>,
}

pub fn of(changes: &[Change], outcome: &Outcome) -> Vec<Order> {
    let going_down: BTreeSet<&PlanName> =
        changes.iter().filter(|change| change.down).map(|change| &change.plan).collect();
    let mut orders = Vec::new();
    for (plan, changes) in gather(changes.iter().map(|change| (&change.plan, outlined(change)))) {
        let Some(record) = outcome.records.get(plan) else { continue };
        let dependents = outcome.dependents.get(plan).into_iter().flatten();
        let dependents = dependents.filter(|dependent| going_down.contains(dependent)).collect();
        let volumes = outcome.volume_moves.get(plan).map_or(&[][..], Vec::as_slice);
        let steps = planner::describe_order(&Outline { record, changes, dependents, volumes });
        if !steps.is_empty() {
            orders.push(Order { plan: plan.clone(), steps });
        }
    }
    orders
}

fn outlined(change: &Change) -> OutlinedChange<'_> {
    let &Change { ref cluster, action, wave, down, cuts_over, work_only, .. } = change;
    let sync_wave = if let Position::Incoming { sync_wave, .. } = change.position { sync_wave } else { 0 };
    OutlinedChange { cluster, action, wave, sync_wave, down, cuts_over, work_only }
}
