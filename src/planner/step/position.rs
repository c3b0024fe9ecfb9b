//! Where a change comes among those of its plan.

use std::cmp::Reverse;

use crate::{kinds::Tier, object::Cluster};

/// A diff lists its changes in this order: all that comes up, the routes, the managers, and then all that goes down.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position {
    Incoming { wave: u32, cluster: Cluster, sync_wave: u32, tier: Tier },
    Shifted,
    Resumed { order: Reverse<u32> },
    Paused { order: u32 },
    Outgoing { wave: Reverse<u32>, cluster: Cluster, place: Teardown },
}

/// The order in which a plan's objects go down on one cluster. It is the reverse of the order in which they came up.
/// Objects that are restored in place fit in between.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Teardown {
    /// Storing baselines and letting go of Works. Deleting one object can delete others, so this comes first.
    Preparations,
    /// Ingresses, autoscalers, webhooks, custom resources, and whatever needs an operator to take a finalizer off.
    Dependents,
    Workloads,
    /// The old settings come back before the old workloads that read them.
    RestoredSettings,
    RestoredWorkloads,
    /// What only the workloads that have gone needed.
    Support,
    Crds,
    Namespaces,
}
