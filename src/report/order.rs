//! The order in which a plan's changes will happen, in words.

use serde::Serialize;

use super::{change::Change, diff::tally, some};
use crate::{
    object::PlanName,
    plan::{
        rollout::show_duration,
        spec::{OnFailure, WindowKind},
    },
    planner::{Action, Outcome},
    state::{Checkpoint, PlanRecord},
    words::gather,
};

#[derive(Debug, Serialize)]
pub struct Order {
    pub plan: PlanName,
    pub steps: Vec<String>,
}

pub fn of(changes: &[Change], outcome: &Outcome) -> Vec<Order> {
    let dependents = gather(outcome.records.iter().flat_map(|(name, record)| {
        let going_down =
            changes.iter().filter(|_| !record.version.rollout.depends_on.is_empty()).any(|c| c.plan == *name && c.down);
        record.version.rollout.depends_on.iter().filter(move |_| going_down).map(move |other| (other, name))
    }));
    let order = |(plan, changes): (&PlanName, Vec<&Change>)| {
        let first = dependents.iter().find(|(other, _)| *other == plan).map_or(&[][..], |(_, first)| first);
        let steps = steps(&changes, outcome.records.get(plan)?, first);
        (!steps.is_empty()).then(|| Order { plan: plan.clone(), steps })
    };
    gather(changes.iter().map(|change| (&change.plan, change))).into_iter().filter_map(order).collect()
}

fn steps(changes: &[&Change], record: &PlanRecord, dependents: &[&PlanName]) -> Vec<String> {
    let (rollout, course) = (&record.version.rollout, &record.rollout_state);
    let (down, up): (Vec<&Change>, Vec<&Change>) =
        changes.iter().filter(|change| !change.work_only).partition(|change| change.down);
    let mut steps = Vec::new();
    let suspended = changes.iter().map(|change| &change.cluster).filter(|cluster| record.suspension.covers(cluster));
    let suspended = some(gather(suspended.map(|cluster| (cluster, ()))).into_iter().map(|(cluster, _)| cluster), 4);
    steps.extend((!suspended.is_empty()).then(|| format!("Write nothing to {suspended} until the suspension ends.")));
    if up.is_empty() && down.is_empty() {
        return steps;
    }
    for (kind, words) in [(WindowKind::Allow, "Wait for a window"), (WindowKind::Deny, "Start nothing during")] {
        let windows = rollout.windows.iter().map(|window| &window.written).filter(|window| window.kind == kind);
        let windows = windows.filter(|_| kind == WindowKind::Deny || !course.going_back);
        let windows =
            some(windows.map(|w| format!("{} from `{}` {}", show_duration(w.duration), w.schedule, w.zone)), 3);
        steps.extend((!windows.is_empty()).then(|| format!("{words}: {windows}.")));
    }
    if !up.is_empty() && !rollout.depends_on.is_empty() && record.removal.is_none() && !record.is_returning() {
        steps.push(format!("Wait until the targets of {} are healthy.", some(&rollout.depends_on, 4)));
    }
    let waves = gather(up.iter().map(|change| (if record.is_returning() { 0 } else { change.wave }, *change)));
    for (_, changes) in &waves {
        steps.extend(work(changes, record));
        let rises = |change: &&Change| {
            change.action != Action::Release && (!down.is_empty() || !record.suspension.covers(&change.cluster))
        };
        let failing = rollout.on_failure == OnFailure::Rollback && record.removal.is_none() && !record.is_returning();
        let or_else = if failing {
            format!(", or roll back after {}", show_duration(rollout.health_timeout))
        } else {
            String::new()
        };
        steps.extend(changes.iter().any(rises).then(|| format!("Wait until that is healthy{or_else}.")));
    }
    if down.is_empty() {
        return steps;
    }
    steps.extend(
        (up.is_empty() && down.iter().any(|change| change.cuts_over))
            .then(|| "Check that the other side is healthy.".into()),
    );
    if down.iter().any(|change| change.cuts_over) && record.awaits(Checkpoint::Cutover) {
        steps.extend(course.cutover.manual.then(|| "Hold until someone has moved traffic and approves.".into()));
        let delay = course.cutover.delay;
        steps.extend((!delay.is_zero()).then(|| format!("Pause for {}, for traffic to move.", show_duration(delay))));
    }
    steps.extend((!dependents.is_empty()).then(|| format!("Wait for {} to go down first.", some(dependents, 4))));
    steps.extend(
        gather(down.iter().map(|change| (change.wave, *change))).iter().flat_map(|(_, changes)| work(changes, record)),
    );
    steps
}

/// A line for each set of clusters that have the same done to them.
fn work(changes: &[&Change], record: &PlanRecord) -> Vec<String> {
    let clusters = gather(changes.iter().map(|change| (&change.cluster, *change)));
    let alike = gather(clusters.into_iter().map(|(cluster, changes)| (tally(changes), cluster)));
    let line = |(counts, clusters): (std::collections::BTreeMap<Action, usize>, Vec<_>)| {
        let actions: Vec<String> =
            counts.iter().map(|(action, number)| format!("{} {number}", action.verb())).collect();
        let drain = record.version.rollout.eviction.as_ref().filter(|_| counts.contains_key(&Action::Retire));
        let how = drain.map(|eviction| format!(", pod by pod ({:?})", eviction.policy)).unwrap_or_default();
        format!("On {}: {}{how}.", some(clusters, 4), actions.join(", "))
    };
    alike.into_iter().map(line).collect()
}
