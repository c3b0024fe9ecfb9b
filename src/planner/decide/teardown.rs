//! Where an object comes in the order in which a plan goes down, and whether anything takes its place.

use super::autoscale;
use crate::{
    kinds::{Health, Stop, Tier},
    planner::{
        decision::Direction,
        objects::{Goal, ObjectState, Objects},
        step::Teardown,
    },
    state::Aim,
    world::Live,
};

/// For an object that is stopped or deleted.
pub fn going_down(object: &ObjectState<'_>) -> Direction {
    Direction::Down(place_in_teardown(object))
}

pub fn place_in_teardown(object: &ObjectState<'_>) -> Teardown {
    // An operator has to be running to take its finalizer off, so such an object goes before any workload.
    let needs_an_operator =
        || object.is_to_be_deleted() && object.live().is_some_and(|live| live.operator_finalizers().next().is_some());
    match object.kind.tier {
        Tier::Workload | Tier::Support if needs_an_operator() => Teardown::Dependents,
        Tier::Dependent => Teardown::Dependents,
        Tier::Workload => Teardown::Workloads,
        Tier::Support => Teardown::Support,
        Tier::Foundation if object.key.id.is_namespace() => Teardown::Namespaces,
        Tier::Foundation => Teardown::Crds,
    }
}

/// For a target that was taken over. Restoring it takes down what the plan ran there.
pub fn restored_in_place(object: &ObjectState<'_>) -> Direction {
    let is_a_setting = object.kind.tier < Tier::Workload;
    Direction::Down(if is_a_setting { Teardown::RestoredSettings } else { Teardown::RestoredWorkloads })
}

/// Whether it runs pods, and no target that is to take its place does. Health does not show that, since a workload
/// with no pods is healthy.
pub fn is_unreplaced(object: &ObjectState<'_>, objects: &Objects<'_>, live: &Live) -> bool {
    let runs = object.stop().is_some() && !live.pods.is_stopped() && !live.pods.is_finished();
    runs && objects.copies(object).all(|copy| will_run_nothing(copy, live))
}

fn will_run_nothing(copy: &ObjectState<'_>, replaced: &Live) -> bool {
    let manifest = match copy.goal {
        Goal::Run(manifest) => manifest,
        Goal::Observe => return copy.live().is_some_and(|live| live.pods.is_stopped()),
        _ => return true,
    };
    let is_applied = copy.record.is_some_and(|record| record.has_reached(Aim::Run));
    match (copy.kind.stop, copy.live()) {
        // An autoscaler leaves a workload at zero alone.
        (Some(Stop::Replicas), Some(live)) => {
            live.pods.is_stopped() && (manifest.stopped || (is_applied && autoscale::is_autoscaled(copy) == Ok(true)))
        }
        // A DaemonSet that fits no node.
        (Some(Stop::NodeSelector), Some(live)) if is_applied && live.health == Health::Healthy => {
            manifest.stopped || (live.pods.drained && !replaced.pods.drained)
        }
        (None, _) => copy.stop().is_some_and(|stop| stop.is_set(&manifest.object.unpack())),
        _ => manifest.stopped,
    }
}
