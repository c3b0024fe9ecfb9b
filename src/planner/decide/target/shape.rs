//! What a target's Work is to say.

use crate::{
    plan::{Exit, Manifest},
    planner::{
        decide::{autoscale, cronjob},
        objects::{ObjectState, Objects},
        reason::Wait,
    },
    state::{Baseline, ObjectRecord},
    work::Shape,
};

pub fn wanted(
    object: &ObjectState<'_>,
    objects: &Objects<'_>,
    manifest: &Manifest,
    record: &ObjectRecord,
) -> Result<Shape, Wait> {
    let shape = Shape {
        plan: object.plan().clone(),
        declared: manifest.digest,
        // Whatever the plan's policy, a dispatcher may overwrite only what has been stored.
        overwrite: record.baseline.is_whole(),
        preserve: record.baseline != Baseline::Absent || object.exit() != Exit::Revert || object.has_data_to_keep(),
        // A finished Job must not be created again if it is deleted.
        suspended: object.suspended || record.finished.is_some(),
        retain_replicas: false,
        replicas: None,
        parked: object.is_cron_job() && cronjob::must_be_parked(object, objects),
    };
    if !autoscale::is_autoscaled(object)? {
        return Ok(shape);
    }

    // An autoscaled workload starts at the count that it takes over from. That is chosen once, for its first Work.
    let running = object.live().and_then(|live| live.pods.replicas);
    let replicas = match object.shape() {
        Some(old) => old.replicas,
        None => autoscale::outgoing_replicas(object, objects).max(running).filter(|count| *count > 0),
    };
    // An autoscaler leaves a workload at zero alone. So the count is set once, and only then left to the autoscaler.
    let runs_enough = running.is_none_or(|running| running >= replicas.or(manifest.replicas).unwrap_or(1));
    let retain_replicas = record.is_reached() || runs_enough || object.shape().is_some_and(|old| old.retain_replicas);
    Ok(Shape { replicas, retain_replicas, ..shape })
}
