//! Why a step does not go. Time or health ends a [`Wait`], a person ends a [`Hold`], and a change to Git or to a
//! cluster ends a [`Block`]. Each message ends with what would release it.

use std::{fmt, sync::Arc};

use jiff::Timestamp;

use crate::{
    object::{Cluster, Digest, Key, ObjectId, PlanName, Uid},
    plan::{Problem, window::Opening},
    world::{Outage, Seen},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    Loading,
    Unreachable(Arc<Outage>),
    /// For a write of ours or of the dispatcher. If one has failed, this says how.
    Applying(Option<String>),
    Unhealthy(String),
    Draining,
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
    Terminating,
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
            Self::Unhealthy(_) | Self::Pod(..) => 3,
            Self::Draining | Self::Terminating | Self::Handshake => 2,
            Self::Window(_) | Self::Delay(_) | Self::Dependency(_) | Self::Dependent(_) => 2,
            Self::Loading | Self::Applying(None) => 1,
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
            Self::Applying(None) | Self::Saving | Self::Turn => format!("working on {key}"),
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
            Self::Terminating => format!("waiting for {key} to be deleted; if this lasts, look at its finalizers"),
            Self::Handshake => format!("waiting for Karmada to stop dispatching {key}"),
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

/// A step that waits for `homeward approve`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub why: Why,
    /// What an approval is bound to: the reason, and the incarnation of the object or the version of the plan.
    /// No commit of the head is part of it, so an unrelated commit does not void an approval.
    pub token: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Why {
    VolumeData(Key),
    /// With the replicas that are to be left, or None if the object is to be deleted.
    DeletesVolumes(Key, Option<i64>),
    NothingReplaces(Key),
    SourceGone(Key),
    OnlyCopy(Key),
    Replaced(Key),
    Refused(Key, String),
    DoubleRun(Key, Cluster),
    /// With the other plan's name, or its place.
    MaybeMoved(Key, String),
    EnMasse(Key),
    Hidden(Problem),
    Moved(String),
    NotInHistory(String),
    RemovedWhileSuspended,
    NotRetired(Key),
    /// With the clusters on which something is to go down.
    Cutover(String),
    /// With the pod.
    DrainTimedOut(Key, String),
    /// With the pod, and what forbids it.
    Unevictable(Key, String, &'static str),
}

impl Hold {
    pub fn on_object(why: Why, key: &Key, uid: Option<&Uid>) -> Self {
        let extent = if let Why::DeletesVolumes(_, Some(left)) = why { left.to_string() } else { String::new() };
        Self::new(why, &format!("{} {} {extent}", String::from(key.clone()), uid.map_or("", Uid::as_str)))
    }

    pub fn on_plan(why: Why, plan: &PlanName, accepted_at: &str) -> Self {
        Self::new(why, &format!("{plan} {accepted_at}"))
    }

    fn new(why: Why, subject: &str) -> Self {
        Self { token: Digest::of_bytes(format!("{} {subject}", why.reason()).as_bytes()).short(), why }
    }
}

impl Why {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::VolumeData(_) => "VolumeData",
            Self::DeletesVolumes(..) => "DeletesVolumes",
            Self::NothingReplaces(_) => "NothingReplaces",
            Self::SourceGone(_) => "SourceGone",
            Self::OnlyCopy(_) => "OnlyCopy",
            Self::Replaced(_) => "Replaced",
            Self::Refused(..) => "RestoreRefused",
            Self::DoubleRun(..) => "DoubleRun",
            Self::MaybeMoved(..) => "MaybeMoved",
            Self::EnMasse(_) => "TooManyRemovals",
            Self::Hidden(_) | Self::Moved(_) | Self::NotInHistory(_) => "UnprovenRemoval",
            Self::RemovedWhileSuspended => "RemovedWhileSuspended",
            Self::NotRetired(_) => "NotRetired",
            Self::Cutover(_) => "Cutover",
            Self::DrainTimedOut(..) => "DrainTimedOut",
            Self::Unevictable(..) => "Unevictable",
        }
    }

    /// The cause, and what would release it besides an approval.
    pub fn describe(&self, plan: &PlanName) -> String {
        let (cause, approval) = match self {
            Self::Cutover(clusters) => {
                return format!(
                    "the new side is healthy, and the cutover is manual; move traffic off {clusters}, and then run \
                     `homeward approve {plan}`"
                );
            }
            Self::DrainTimedOut(key, pod) => (
                format!("the pod {pod} of {key} did not go in time; look at its operator or its disruption budget"),
                "take down each of that workload's pods that times out",
            ),
            Self::Unevictable(key, pod, why) => (
                format!("the pod {pod} of {key} may not be evicted, since {why}"),
                "retire the workload without a drain",
            ),
            Self::VolumeData(key) => (
                format!(
                    "{key} keeps data in a volume, which does not move with it; set source.volumeData to Migrated or Disposable"
                ),
                "retire it anyway",
            ),
            Self::DeletesVolumes(key, _) => (
                format!(
                    "this change to {key} would delete volume claims with it; remove their owner or the retention policy"
                ),
                "let them go",
            ),
            Self::NothingReplaces(key) => (
                format!("{key} is running, and its copies on the targets run nothing; give them replicas or nodes"),
                "take it down anyway",
            ),
            Self::SourceGone(key) => {
                (format!("the source's {key} is gone or runs nothing; bring it back"), "take the targets down anyway")
            }
            Self::OnlyCopy(key) => (
                format!(
                    "{key} was the source, but Homeward put it there, so going back leaves no copy; put the plan back"
                ),
                "go back anyway",
            ),
            Self::Replaced(key) => (
                format!("{key} has been replaced since its baseline was stored; delete it to get the old one"),
                "restore over it",
            ),
            Self::Refused(key, answer) => (
                format!("{key} cannot be restored: {answer}; mend that, or delete the object to have it created again"),
                "give up its baseline",
            ),
            Self::DoubleRun(key, other) => {
                (format!("{key} would run beside its copy on {other}; suspend or delete that one"), "run both")
            }
            Self::MaybeMoved(key, other) => (
                format!("{key} may have moved to the plan {other}, which is invalid; mend that plan"),
                "take it as removed",
            ),
            Self::EnMasse(_) => {
                ("more plans vanished at once than --max-removals allows; put them back".into(), "roll this one back")
            }
            Self::Hidden(problem) => {
                (format!("the plan has vanished, but may be in a broken file: {problem}"), "take it as removed")
            }
            Self::Moved(file) => {
                (format!("the plan has moved to {file}, outside --path; move it back"), "take it as removed")
            }
            Self::NotInHistory(commit) => (
                format!(
                    "the plan has vanished, but history shows no removal since {commit}; check --repo, --ref and --path"
                ),
                "take it as removed",
            ),
            Self::RemovedWhileSuspended => {
                ("the plan was removed while suspended; put it back or resume it".into(), "take it as removed")
            }
            Self::NotRetired(key) => (
                format!("the plan was finalized and removed, but {key} is not retired; put the plan back"),
                "leave it running",
            ),
        };
        format!("{cause}, or run `homeward approve {plan}` to {approval}")
    }
}
