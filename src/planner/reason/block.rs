//! The reasons that no approval can release. Someone has to change Git or a cluster.

use std::{fmt, sync::Arc};

use crate::{
    object::{Cluster, Key, ObjectId, PlanName},
    world::Outage,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Block {
    /// The object exists, is not ours, and the plan does not say `Overwrite`.
    Conflict(Key),
    /// Another Work or installation manages the object. This says which.
    Foreign(Key, String),
    /// These plans want different things of the object.
    Disagreement(Key, Vec<PlanName>),
    /// A retired source is running again. This says who last wrote it.
    BroughtBack(Key, Option<String>),
    /// The source has dropped a Job's `suspend`.
    CannotSuspend(Key),
    /// The source has no Helm release of this name.
    NoRelease(Cluster, String),
    /// A pause in Git names an object that does not exist.
    NothingToPause(Key),
    /// With why its patch cannot be applied.
    PauseFails(Key, String),
    /// A manager that was paused no longer is. This says who last wrote it.
    PauseUndone(Key, Option<String>),
    NoRoute(Cluster, Arc<Outage>),
    /// The hub lacks the CRD of this kind.
    UnknownToKarmada(ObjectId),
    MissingDependency {
        missing: Key,
        source: Cluster,
        user: ObjectId,
    },
    /// With the member's answer to a dry run of a takeover.
    Refused(Key, String),
    /// The plan has been removed, and this one depends on it.
    DependedOn(PlanName),
    /// Two names lead to one cluster.
    SameCluster(Cluster, Cluster),
    /// Our marks do not stay on the object.
    Stripped(Key),
    /// With why this volume claim cannot be copied, and what to do.
    CannotCopy(Key, String),
    /// With why the weights of this object cannot be set, and what to do.
    CannotShift(Key, String),
    /// No `--allow-check-url` covers the URL of this check.
    UrlNotAllowed {
        check: String,
        url: String,
    },
}

impl Block {
    /// None if it is about a whole plan or cluster.
    pub fn object(&self) -> Option<&Key> {
        match self {
            Self::Conflict(key)
            | Self::Foreign(key, _)
            | Self::Disagreement(key, _)
            | Self::BroughtBack(key, _)
            | Self::CannotSuspend(key)
            | Self::NothingToPause(key)
            | Self::PauseFails(key, _)
            | Self::PauseUndone(key, _)
            | Self::MissingDependency { missing: key, .. }
            | Self::Refused(key, _)
            | Self::Stripped(key)
            | Self::CannotCopy(key, _)
            | Self::CannotShift(key, _) => Some(key),
            Self::NoRelease(..)
            | Self::NoRoute(..)
            | Self::UnknownToKarmada(_)
            | Self::DependedOn(_)
            | Self::SameCluster(..)
            | Self::UrlNotAllowed { .. } => None,
        }
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Self::Conflict(_) | Self::Foreign(..) => "Conflict",
            Self::Disagreement(..) => "Disagreement",
            Self::BroughtBack(..) => "BroughtBack",
            Self::CannotSuspend(_) => "CannotSuspend",
            Self::NothingToPause(_) | Self::PauseFails(..) => "CannotPause",
            Self::PauseUndone(..) => "PauseUndone",
            Self::NoRoute(..) => "UnknownCluster",
            Self::UnknownToKarmada(_) => "UnknownKind",
            Self::MissingDependency { .. } | Self::NoRelease(..) => "MissingDependency",
            Self::Refused(..) => "Refused",
            Self::DependedOn(_) => "DependedOn",
            Self::SameCluster(..) => "SameCluster",
            Self::Stripped(_) => "MarksRemoved",
            Self::CannotCopy(..) => "CannotCopy",
            Self::CannotShift(..) => "CannotShift",
            Self::UrlNotAllowed { .. } => "UrlNotAllowed",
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
                "{key} was retired, and {} brought it back; add that tool to source.pause, retire it by hand, set \
                 retire: Keep, or revert the plan",
                who.as_deref().unwrap_or("someone")
            ),
            Self::CannotSuspend(key) => write!(
                f,
                "{key} cannot be suspended, which takes Kubernetes 1.22; let it finish, delete it, or set retire: Delete"
            ),
            Self::NothingToPause(Key { cluster, id }) => write!(
                f,
                "{id} is to be paused, and is not on {cluster}; correct its cluster, namespace or name in source.pause"
            ),
            Self::NoRelease(source, name) => write!(
                f,
                "{source} has no Helm release named {name} in the plan's namespace; correct source.helmReleases"
            ),
            Self::PauseFails(key, why) => {
                write!(f, "the pause of {key} does not fit it: {why}; correct its patch in source.pause")
            }
            Self::PauseUndone(key, who) => write!(
                f,
                "{key} was paused, and {} undid that; add what manages it to source.pause, before it, or pause it by hand",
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
            Self::CannotCopy(claim, why) => write!(f, "{claim} cannot be copied: {why}"),
            Self::CannotShift(route, why) => write!(f, "traffic cannot be moved in {route}: {why}"),
            Self::UrlNotAllowed { check, url } => write!(
                f,
                "the check {check} asks for {url}, which is not allowed; use a service, or give a prefix of it to \
                 --allow-check-url"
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
