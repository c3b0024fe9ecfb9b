//! Why a step does not go. Time or health ends a [`Wait`], a person ends a [`Hold`], and a change to Git or to a
//! cluster ends a [`Block`]. Each message ends with what would release it.

mod hold;

use std::{fmt, sync::Arc};

use jiff::Timestamp;

pub use self::hold::{Hold, Why};
use crate::{
    object::{Cluster, Key, ObjectId, PlanName},
    plan::window::Opening,
    words::some,
    world::{Live, Outage, Seen},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    Loading,
    Unreachable(Arc<Outage>),
    /// For a write of ours or of the dispatcher. If one has failed, this says how.
    Applying(Option<String>),
    /// For a step of its own that is under way. It completes "about to".
    Step(&'static str),
    /// For its member to be read for what depends on it.
    Surveying,
    Unhealthy(String),
    /// For its controller to see that it has been restored.
    Controller,
    Draining,
    /// For this pod, which has to be gone before the step is over or can begin.
    PodLeft(String),
    /// For this pod of a workload that is being drained, and for what.
    Pod(String, &'static str),
    /// For the clusters of an earlier wave, or of a later one on the way down.
    Wave,
    Window(Opening),
    /// For the cutover's delay to end.
    Delay(Timestamp),
    /// For a plan that it depends on to be up.
    Dependency(PlanName),
    /// For a plan that depends on it to go down first.
    Dependent(PlanName),
    /// With its finalizers.
    Terminating(Vec<String>),
    /// For Karmada to confirm that it has stopped dispatching.
    Handshake,
    /// For its plan's new version to be stored.
    Saving,
    Suspended,
    /// For another step, which has a reason of its own.
    Turn,
    /// For a plan that is to take it over, and is blocked.
    Wanted(PlanName),
    /// For Git, to say whether such a plan is still there.
    Git,
    /// It may not go down while this other copy is not up.
    Behind(Key, Box<Wait>),
}

impl Wait {
    /// None if the object is known.
    pub fn to_know(seen: &Seen) -> Option<Self> {
        match seen {
            Seen::Loading => Some(Self::Loading),
            Seen::Unknown(outage) => Some(Self::Unreachable(outage.clone())),
            Seen::Absent | Seen::Present(_) => None,
        }
    }

    pub fn to_go(live: &Live) -> Self {
        Self::Terminating(live.finalizers.clone())
    }

    /// What it comes down to.
    pub fn root(&self) -> &Self {
        if let Self::Behind(_, wait) = self { wait.root() } else { self }
    }

    /// Whether the plan itself asks for it.
    pub fn is_planned(&self) -> bool {
        matches!(self.root(), Self::Window(_) | Self::Delay(_) | Self::Dependency(_) | Self::Dependent(_))
    }

    pub fn until(&self) -> Option<Timestamp> {
        match self.root() {
            Self::Window(Opening::At(time)) | Self::Delay(time) => Some(*time),
            _ => None,
        }
    }

    pub fn is_loading(&self) -> bool {
        *self.root() == Self::Loading
    }

    /// Whether it can end with nobody's help.
    pub fn ends_by_itself(&self) -> bool {
        match self {
            Self::Behind(_, wait) => wait.ends_by_itself(),
            Self::Unreachable(outage) => !outage.no_route,
            Self::Suspended | Self::Turn | Self::Wanted(_) | Self::Wave => false,
            Self::Window(_) | Self::Dependency(_) | Self::Dependent(_) => false,
            _ => true,
        }
    }

    /// How much it tells a person. A status shows the wait that tells most.
    pub fn weight(&self) -> u8 {
        match self {
            Self::Behind(_, wait) => wait.weight(),
            Self::Unreachable(_) | Self::Applying(Some(_)) => 5,
            Self::Suspended | Self::Wanted(_) | Self::Git => 4,
            Self::Unhealthy(_) | Self::Pod(..) | Self::PodLeft(_) => 3,
            Self::Draining | Self::Terminating(_) | Self::Handshake | Self::Controller => 2,
            Self::Window(_) | Self::Delay(_) | Self::Dependency(_) | Self::Dependent(_) => 2,
            Self::Loading | Self::Applying(None) | Self::Step(_) | Self::Surveying => 1,
            Self::Saving | Self::Turn | Self::Wave => 0,
        }
    }

    pub fn describe(&self, key: &Key) -> String {
        let cluster = &key.cluster;
        match self {
            Self::Loading => format!("reading {cluster}"),
            Self::Unreachable(outage) => format!(
                "{cluster} cannot be read: {}; if it is gone for good, run `homeward approve PLAN --abandon {cluster}`, \
                 and see that it is not among the targets",
                outage.message
            ),
            Self::Applying(None) => format!("waiting for {key} to be applied; if this lasts, look at its Work"),
            Self::Step(verb) => format!("about to {verb} {key}"),
            Self::Surveying => format!("reading {cluster} for what depends on {}", key.id),
            Self::Saving => format!("storing the plan's state, before the next step for {key}"),
            Self::Turn => format!("{key} waits for the steps that come before it; `homeward diff` shows their order"),
            Self::Controller => format!("waiting for the controller of {key} to see that it has been restored"),
            Self::PodLeft(pod) => format!(
                "waiting for the pod {pod} to end, before {key} is done with; if its node is gone, force its deletion"
            ),
            Self::Applying(Some(failure)) => format!("{key} cannot be written: {failure}"),
            Self::Unhealthy(why) => format!("waiting for {key} to be healthy: {why}"),
            Self::Draining => format!("waiting for the pods of {key} to stop"),
            Self::Pod(pod, what) => format!("draining {key}: waiting for the pod {pod} {what}"),
            Self::Wave => format!("{key} waits for another wave"),
            Self::Window(Opening::At(time)) => format!("waiting for a window; the next opens at {time}"),
            Self::Window(_) => {
                "waiting for a window, and a Deny window covers all in sight; change spec.windows".into()
            }
            Self::Delay(time) => format!("the new side is healthy, and the cutover's delay ends at {time:.0}"),
            Self::Dependency(plan) => format!("waiting for the plan {plan}, which this one depends on, to be healthy"),
            Self::Dependent(plan) => format!("waiting for the plan {plan}, which depends on this one, to go first"),
            Self::Terminating(finalizers) if finalizers.is_empty() => format!("waiting for {key} to be deleted"),
            Self::Terminating(finalizers) => format!(
                "waiting for {key} to be deleted; if this lasts, see to what should take off its finalizer {}",
                some(finalizers, 5)
            ),
            Self::Handshake => {
                format!("waiting for Karmada to stop dispatching {key}; if this lasts, look at its controller manager")
            }
            Self::Suspended => format!("{key} waits until {cluster} is resumed"),
            Self::Wanted(plan) => format!("{key} stays until the plan {plan}, which takes its place, can go ahead"),
            Self::Git => format!("{key} stays until Git can be read, since another plan may be taking its place"),
            Self::Behind(other, wait) => wait.describe(other),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Block {
    Conflict(Key),
    Foreign(Key, String),
    Disagreement(Key, Vec<PlanName>),
    BroughtBack(Key, Option<String>),
    NoRoute(Cluster, Arc<Outage>),
    UnknownToKarmada(ObjectId),
    MissingDependency {
        missing: Key,
        source: Cluster,
        user: ObjectId,
    },
    /// The member's answer to a dry run of a takeover.
    Refused(Key, String),
    /// The plan has been removed, and this one depends on it.
    DependedOn(PlanName),
    SameCluster(Cluster, Cluster),
    /// Our marks do not stay on it.
    Stripped(Key),
}

impl Block {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Conflict(_) | Self::Foreign(..) => "Conflict",
            Self::Disagreement(..) => "Disagreement",
            Self::BroughtBack(..) => "BroughtBack",
            Self::NoRoute(..) => "UnknownCluster",
            Self::UnknownToKarmada(_) => "UnknownKind",
            Self::MissingDependency { .. } => "MissingDependency",
            Self::Refused(..) => "Refused",
            Self::DependedOn(_) => "DependedOn",
            Self::SameCluster(..) => "SameCluster",
            Self::Stripped(_) => "MarksRemoved",
        }
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict(Key { cluster, id }) => {
                write!(
                    f,
                    "{id} already exists on {cluster}; set conflictResolution: Overwrite to take it over, or delete it"
                )
            }
            Self::Foreign(key, owner) => {
                write!(
                    f,
                    "{key} is managed by {owner}; have it let go of the object, or take the object out of the plan"
                )
            }
            Self::Disagreement(key, plans) => {
                let plans: Vec<&str> = plans.iter().map(PlanName::as_str).collect();
                write!(
                    f,
                    "the plans {} disagree on {key}; declare it alike in each, or in only one",
                    plans.join(" and ")
                )
            }
            Self::BroughtBack(key, who) => write!(
                f,
                "{key} was retired, and {} brought it back; retire it by hand, set retire: Keep, or revert the plan",
                who.as_deref().unwrap_or("someone")
            ),
            Self::Refused(Key { cluster, id }, answer) => {
                write!(f, "{cluster} would refuse {id}: {answer}; change the manifest, or what refuses it")
            }
            Self::DependedOn(plan) => {
                write!(
                    f,
                    "it is not removed while the plan {plan} depends on it; remove that too, or change its dependsOn"
                )
            }
            Self::SameCluster(one, other) => write!(
                f,
                "{one} and {other} are the same cluster; correct the kubeconfig, or call the cluster by one name"
            ),
            Self::Stripped(key) => write!(
                f,
                "something removes Homeward's marks from {key}; have that admission webhook or policy leave the \
                 labels and annotations of homeward.dev and karmada.io alone, or revert the plan"
            ),
            Self::NoRoute(cluster, outage) => write!(f, "there is no way to reach {cluster}: {}", outage.message),
            Self::UnknownToKarmada(id) => write!(
                f,
                "Karmada cannot dispatch a {} until the hub knows the kind; apply the CRD for {}.{} to the hub too",
                id.kind.kind, id.kind.kind, id.kind.group
            ),
            Self::MissingDependency { missing, source, user } => write!(
                f,
                "{user} needs {}, which cannot be copied from {source} and is not on {}; create it on either, or add it to Git",
                missing.id, missing.cluster
            ),
        }
    }
}
