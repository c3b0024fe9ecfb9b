//! The reasons that end with nobody's help, or at least with no approval.

use std::sync::Arc;

use jiff::Timestamp;

use super::prerequisite::Prerequisite;
use crate::{
    object::{Cluster, Key, PlanName},
    plan::window::Opening,
    words::some,
    world::Rival,
    world::{Live, Outage, Seen},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// For the first read of the object.
    Loading,
    Unreachable(Arc<Outage>),
    /// For a write of ours or of the dispatcher. If one has failed, this says how.
    Applying(Option<String>),
    /// For the object's own step, which is under way. The verb completes "about to".
    Step(&'static str),
    /// For the object's cluster to be read for what depends on it.
    Surveying,
    /// For this target to be checked for what the plan needs there.
    Preflight(Cluster),
    Unhealthy(String),
    /// For the workload's controller to see that it has been restored.
    Controller,
    /// For a manager that is being paused, and for what.
    Manager(&'static str),
    /// For the workload's status to count no pods.
    Draining,
    /// For this pod, which has to be gone before the step is over or can begin.
    PodLeft(String),
    /// For this pod of a workload that is being drained, and for what.
    Pod(String, &'static str),
    /// For a volume to be inspected or copied. This says how far that is.
    Copy(String),
    /// For another part of a volume's handover, in words.
    Handover(String),
    /// For a hook, a check or a route's controller, in words.
    Passage(String),
    /// For the pause of the step at which the incoming side has this percentage of the traffic.
    Pause(u8, Timestamp),
    /// For the clusters of an earlier wave, or of a later one on the way down.
    Wave,
    Window(Opening),
    /// For the cutover's delay to end.
    Delay(Timestamp),
    /// For a plan that it depends on to be up.
    Dependency(PlanName),
    /// For a plan that depends on it to go down first.
    Dependent(PlanName),
    /// For the object to be deleted. It has these finalizers.
    Terminating(Vec<String>),
    /// For Karmada to confirm that it has stopped dispatching.
    Handshake,
    /// For another controller to stop undoing what is applied.
    Fight(Box<Rival>),
    /// For the plan's record to be stored.
    Saving,
    Suspended,
    /// For another step of the move.
    For(Prerequisite),
    /// For a plan that is to take the object over, and is blocked.
    Wanted(PlanName),
    /// For Git, to say whether such a plan is still there.
    Git,
    /// For a plan that has the object too, and is held.
    SharedWith(PlanName),
    /// For this other copy to be up. That copy is waiting too, for this.
    Behind(Key, Box<Wait>),
}

/// How much a wait tells a person, least first. A plan's status shows its most important wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Importance {
    /// It only keeps the order. The step ahead of it has more to say.
    Order,
    /// Work is under way.
    Routine,
    /// It is meant to take a while.
    Expected,
    /// Pods are not as they should be.
    Health,
    /// Someone has stopped the plan, or another plan is in its way.
    Stopped,
    Failure,
}

impl Wait {
    /// The wait to find out whether an object exists. None if that is known.
    pub fn to_know(seen: &Seen) -> Option<Self> {
        match seen {
            Seen::Loading => Some(Self::Loading),
            Seen::Unknown(outage) => Some(Self::Unreachable(outage.clone())),
            Seen::Absent | Seen::Present(_) => None,
        }
    }

    /// The wait for an object that is being deleted.
    pub fn to_go(live: &Live) -> Self {
        Self::Terminating(live.finalizers.to_vec())
    }

    /// The wait at the end of a chain of copies that wait for each other.
    pub fn root(&self) -> &Self {
        if let Self::Behind(_, wait) = self { wait.root() } else { self }
    }

    /// Whether the plan itself asks for it.
    pub fn is_planned(&self) -> bool {
        matches!(
            self.root(),
            Self::Window(_) | Self::Delay(_) | Self::Pause(..) | Self::Dependency(_) | Self::Dependent(_)
        )
    }

    pub fn until(&self) -> Option<Timestamp> {
        match self.root() {
            Self::Window(Opening::At(time)) | Self::Delay(time) | Self::Pause(_, time) => Some(*time),
            _ => None,
        }
    }

    pub fn is_loading(&self) -> bool {
        *self.root() == Self::Loading
    }

    /// Whether `sync` should stay for it. A wait for another step does not count, since that step speaks for itself.
    pub fn ends_by_itself(&self) -> bool {
        match self.root() {
            Self::Unreachable(outage) => !outage.no_route,
            Self::Suspended | Self::For(_) | Self::Wanted(_) | Self::SharedWith(_) | Self::Wave => false,
            Self::Window(_) | Self::Dependency(_) | Self::Dependent(_) => false,
            _ => true,
        }
    }

    pub fn importance(&self) -> Importance {
        match self {
            Self::Behind(_, wait) => wait.importance(),
            Self::Unreachable(_) | Self::Applying(Some(_)) | Self::Fight(_) => Importance::Failure,
            Self::Suspended | Self::Wanted(_) | Self::Git | Self::SharedWith(_) => Importance::Stopped,
            Self::Unhealthy(_) | Self::Pod(..) | Self::PodLeft(_) | Self::Copy(_) => Importance::Health,
            Self::Draining | Self::Terminating(_) | Self::Handshake | Self::Controller | Self::Manager(_) => {
                Importance::Expected
            }
            Self::Window(_) | Self::Delay(_) | Self::Dependency(_) | Self::Dependent(_) => Importance::Expected,
            Self::Handover(_) | Self::Passage(_) | Self::Pause(..) => Importance::Expected,
            Self::Loading | Self::Applying(None) | Self::Step(_) => Importance::Routine,
            Self::Surveying | Self::Preflight(_) => Importance::Routine,
            Self::Saving | Self::For(_) | Self::Wave => Importance::Order,
        }
    }

    /// `key` is the object that waits, and `plan` is whose status this is for.
    pub fn describe(&self, key: &Key, plan: &PlanName) -> String {
        let cluster = &key.cluster;
        match self {
            Self::Loading => format!("reading {cluster}"),
            Self::Unreachable(outage) => format!(
                "{cluster} cannot be read: {}; if it is gone for good, run `homeward approve {plan} --abandon {cluster}`, \
                 and see that it is not among the targets",
                outage.message
            ),
            Self::Applying(None) => format!("waiting for {key} to be applied; if this lasts, look at its Work"),
            Self::Step(verb) => format!("about to {verb} {key}"),
            Self::Surveying => format!("reading {cluster} for what depends on {}", key.id),
            Self::Preflight(target) => format!("checking that {target} has what the plan needs"),
            Self::Saving => format!("storing the plan's state, before the next step for {key}"),
            Self::For(prerequisite) => prerequisite.describe(key),
            Self::Controller => format!("waiting for the controller of {key} to see that it has been restored"),
            Self::PodLeft(pod) => format!(
                "waiting for the pod {pod} to end, before {key} is done with; if its node is gone, force its deletion"
            ),
            Self::Applying(Some(failure)) => format!("{key} cannot be written: {failure}"),
            Self::Fight(rival) => match &rival.name_and_field {
                Some((name, field)) => format!(
                    "{name} changes {field} of {key} again each time that it is repaired; stop that controller, or \
                     list the field in the annotation homeward.dev/ignore-fields"
                ),
                None => format!(
                    "something takes a field out of {key} again each time that it is repaired; the audit log of \
                     {cluster} shows what"
                ),
            },
            Self::Unhealthy(why) => format!("waiting for {key} to be healthy: {why}"),
            Self::Manager(what) => format!("waiting for {key} {what}"),
            Self::Draining => format!("waiting for the pods of {key} to stop"),
            Self::Pod(pod, what) => format!("draining {key}: waiting for the pod {pod} {what}"),
            Self::Copy(words) | Self::Handover(words) | Self::Passage(words) => words.clone(),
            Self::Pause(percent, time) => format!("the new side has {percent}% of the traffic until {time:.0}"),
            Self::Wave => format!("{key} waits for another wave"),
            Self::Window(Opening::At(time)) => format!("waiting for a window; the next opens at {time}"),
            Self::Window(_) => {
                "waiting for a window, and a Deny window covers all in sight; change spec.windows".into()
            }
            Self::Delay(time) => format!("the new side is healthy, and the cutover's delay ends at {time:.0}"),
            Self::Dependency(other) => {
                format!("waiting for the plan {other}, which this one depends on, to be healthy")
            }
            Self::Dependent(other) => format!("waiting for the plan {other}, which depends on this one, to go first"),
            Self::Terminating(finalizers) if finalizers.is_empty() => format!("waiting for {key} to be deleted"),
            Self::Terminating(finalizers) => format!(
                "waiting for {key} to be deleted; if this lasts, see to what should take off its finalizer {}",
                some(finalizers, 5)
            ),
            Self::Handshake => {
                format!("waiting for Karmada to stop dispatching {key}; if this lasts, look at its controller manager")
            }
            Self::Suspended => format!("{key} waits until {cluster} is resumed"),
            Self::Wanted(other) => format!("{key} stays until the plan {other}, which takes its place, can go ahead"),
            Self::Git => format!("{key} stays until Git can be read, since another plan may be taking its place"),
            Self::SharedWith(other) => {
                format!("{key} waits for the plan {other}, which has it too and is held; see `homeward status {other}`")
            }
            Self::Behind(other, wait) => wait.describe(other, plan),
        }
    }
}
