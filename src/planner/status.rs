//! Derives each plan's phase, stage and message from its steps. None of it is ever read back.

mod clusters;
mod message;
mod objects;
mod passage;
mod plan_status;
mod report;
mod tally;

use std::collections::BTreeMap;

use self::plan_status::PlanStatus;
pub use self::report::{Activity, ReplanAfter, Report};
use super::{decision::Next, gate::Pass, links::Plans, reason::Wait, rollout::Advances};
use crate::object::PlanName;

pub fn reports(pass: &Pass<'_>, advances: &Advances<'_>) -> BTreeMap<PlanName, Report> {
    let mut reports = BTreeMap::new();
    for (name, admitted) in &pass.objects.admission.plans {
        reports.insert(name.clone(), PlanStatus::new(pass, name, admitted, &advances[name]).report());
    }
    for name in affected_by_loading(pass, &reports) {
        if let Some(report) = reports.get_mut(&name).filter(|report| report.activity != Activity::Finished) {
            report.activity = Activity::Loading;
        }
    }
    reports
}

/// While one plan is being read, what is said of the plans that are linked to it, or wait for it, means as little.
fn affected_by_loading(pass: &Pass<'_>, reports: &BTreeMap<PlanName, Report>) -> Plans {
    let loading = reports.iter().filter(|(_, report)| report.activity == Activity::Loading);
    let loading: Plans = loading.map(|(name, _)| name.clone()).collect();
    if loading.is_empty() || loading.len() == reports.len() {
        return loading;
    }
    let waiting =
        pass.all().filter(|step| matches!(step.next(), Next::Wait(Wait::Wanted(plan)) if loading.contains(plan)));
    let mut affected: Plans = waiting.flat_map(|step| step.object.plans()).cloned().collect();
    affected.extend(pass.objects.admission.links().connected(loading));
    affected
}
