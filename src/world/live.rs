//! A member's object, with the facts that the planner asks about worked out once.

use serde_json::Value;

use super::Pod;
use crate::{
    kinds::{self, Health, Kind, Reference, Stop},
    object::{
        Digest, GroupKind, Json, ObjectId, Packed, Uid,
        json::{ANNOTATIONS, LABELS},
        marks::{self, Stamp},
    },
};

/// Whose marks an object carries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Nobody,
    Us,
    /// We created it, and left it because it may hold data.
    Retained,
    Foreign(String),
}

#[derive(Debug)]
pub struct Live {
    pub object: Packed,
    pub api_version: String,
    pub uid: Uid,
    pub terminating: bool,
    pub health: Health,
    pub owner: Owner,
    /// Ours, if it has one.
    pub stamp: Option<Stamp>,
    /// The manifest that a dispatcher last applied.
    pub applied: Option<Digest>,
    /// Of [`Self::original`].
    pub original_digest: Digest,
    /// Of all that a dispatcher answers for. It stays the same until someone else edits the object.
    pub fingerprint: Digest,
    /// Of [`kinds::portable`], if the object could be copied as a dependency.
    pub portable: Option<Digest>,
    pub references: Vec<Reference>,
    pub pods: Pods,
    /// If it is a Pod itself.
    pub pod: Option<Box<Pod>>,
    /// An Ingress or a LoadBalancer.
    pub takes_traffic: bool,
    pub owners: Vec<Uid>,
    /// Who last wrote it, or set the field that stops it.
    pub writer: Option<String>,
    /// A tool that may put the object back as it wants it.
    pub tracker: Option<&'static str>,
    /// A HorizontalPodAutoscaler's workload, and the most replicas that it allows.
    pub scales: Option<(ObjectId, i64)>,
    /// The ServiceAccounts that a binding names.
    pub subjects: Vec<ObjectId>,
    /// A StorageClass that binds on first use.
    pub binds_late: bool,
    /// Its status without lists, for a Work to show.
    pub summary: Option<Packed>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pods {
    pub replicas: Option<i64>,
    /// Its spec says to run none.
    pub stopped: bool,
    pub drained: bool,
    /// Some of them are ready.
    pub serving: bool,
    /// Its controller has seen its replica count, and runs no more than that.
    pub trimmed: bool,
    /// The ordinal of a StatefulSet's first pod.
    pub first_ordinal: i64,
    /// A Job that has completed or failed.
    pub finished: bool,
    pub mount_volumes: bool,
    pub shed_volumes: bool,
    pub delete_volumes: bool,
}

impl Live {
    pub fn new(mut object: Value, installation: &str) -> Self {
        let group_kind = GroupKind::of(&object);
        let kind = Kind::of(&group_kind);
        let writer = writer(&object.unset("/metadata/managedFields").unwrap_or_default(), kind.stop);
        let stamp =
            Stamp::of(&object).filter(|stamp| stamp.installation == installation && stamp.format <= Stamp::FORMAT);
        let mut answered_for = kinds::clean(object.clone());
        if object.label(marks::RETAIN_REPLICAS) == Some("true") {
            answered_for.unset("/spec/replicas");
        }
        let dependency = group_kind.group.is_empty()
            && ["ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim"].contains(&&*group_kind.kind)
            && !kinds::is_token(&object);
        let subjects = object.items("/subjects").iter().filter(|subject| subject.text("/kind") == "ServiceAccount");
        let subjects = subjects.map(|subject| {
            let namespace = subject.at("/namespace").as_str().unwrap_or(object.text("/metadata/namespace"));
            ObjectId::new(GroupKind::new("", "ServiceAccount"), namespace, subject.text("/name"))
        });
        let scalars = object.fields("/status").filter(|(_, value)| !value.is_array());
        let summary: serde_json::Map<_, _> = scalars.map(|(field, value)| (field.clone(), value.clone())).collect();
        Self {
            api_version: object.text("/apiVersion").into(),
            uid: object.text("/metadata/uid").into(),
            terminating: object.has("/metadata/deletionTimestamp"),
            health: kind.health(&object),
            owner: owner(&object, stamp.is_some(), installation),
            applied: object.annotation(marks::DIGEST).and_then(Digest::parse),
            original_digest: original(object.clone(), stamp.as_ref()).digest(),
            fingerprint: Packed::new(answered_for).digest(),
            portable: dependency.then(|| Packed::new(kinds::portable(object.clone())).digest()),
            references: if dependency { kinds::references(&object) } else { Vec::new() },
            pods: pods(&object, kind.stop),
            pod: group_kind.is("", "Pod").then(|| Pod::new(&object, installation).into()),
            takes_traffic: kinds::takes_traffic(&object),
            owners: object.items("/metadata/ownerReferences").iter().map(|owner| owner.text("/uid").into()).collect(),
            tracker: tracker(&object),
            scales: kinds::scale_target(&object).zip(object.int("/spec/maxReplicas")),
            subjects: subjects.collect(),
            binds_late: object.text("/volumeBindingMode") == "WaitForFirstConsumer",
            summary: (!summary.is_empty()).then(|| Packed::new(summary.into())),
            writer,
            stamp,
            object: Packed::new(object),
        }
    }

    /// The object as a baseline: without its status, and as it was before we stopped it.
    pub fn original(&self) -> Packed {
        original(self.object.unpack(), self.stamp.as_ref())
    }

    pub fn is_marked(&self) -> bool {
        self.owner == Owner::Us
    }

    /// Whether a decision that rested on `self` holds for `other` too.
    pub fn is_like(&self, other: &Self) -> bool {
        let facts = |live: &Self| (live.terminating, live.original_digest, live.pods.stopped, live.pods.drained);
        self.uid == other.uid && self.health == other.health && self.stamp == other.stamp && facts(self) == facts(other)
    }
}

fn original(object: Value, stamp: Option<&Stamp>) -> Packed {
    let mut object = kinds::without_server_fields(object);
    if let Some(stamp) = stamp {
        stamp.undo(&mut object);
    }
    Packed::new(object)
}

fn owner(object: &Value, stamped_by_us: bool, installation: &str) -> Owner {
    let another = |name: &str| Owner::Foreign(format!("the Homeward installation {name}"));
    match object.label(marks::INSTALLATION) {
        _ if !stamped_by_us && object.annotation(marks::STAMP).is_some() => {
            another(&Stamp::of(object).map_or("that stamped it".into(), |stamp| stamp.installation))
        }
        Some(name) if name == installation => Owner::Us,
        Some(name) => another(name),
        None if object.label(marks::MANAGED) == Some("true") => Owner::Foreign("Karmada".into()),
        None if object.annotation(marks::RETAINED) == Some(installation) => Owner::Retained,
        None => Owner::Nobody,
    }
}

fn pods(object: &Value, stop: Option<Stop>) -> Pods {
    let ended = |condition: &str| object.condition_is(condition) == Some(true);
    Pods {
        replicas: object.int("/spec/replicas"),
        stopped: stop.is_some_and(|stop| stop.is_set(object)),
        drained: stop.is_none_or(|stop| stop.has_drained(object)),
        serving: ["/status/readyReplicas", "/status/availableReplicas", "/status/numberReady"]
            .iter()
            .any(|count| object.int(count) > Some(0)),
        trimmed: object.int("/status/observedGeneration") >= object.int("/metadata/generation")
            && object.int("/status/replicas") <= object.int("/spec/replicas"),
        first_ordinal: object.int("/spec/ordinals/start").unwrap_or(0),
        finished: stop == Some(Stop::Suspend) && (ended("Complete") || ended("Failed")),
        mount_volumes: kinds::mounts_volume(object),
        shed_volumes: kinds::deletes_volumes(object, "whenScaled"),
        delete_volumes: kinds::deletes_volumes(object, "whenDeleted"),
    }
}

fn writer(managed_fields: &Value, stop: Option<Stop>) -> Option<String> {
    let field = stop.map(|stop| format!("/fieldsV1{}", stop.field().replace('/', "/f:")));
    let writers = managed_fields.items("").iter().filter(|entry| entry.text("/subresource") != "status");
    let last = writers.max_by_key(|entry| (field.as_ref().is_some_and(|field| entry.has(field)), entry.text("/time")));
    last.map(|entry| entry.text("/manager").to_owned())
}

fn tracker(object: &Value) -> Option<&'static str> {
    let marks = [("argocd.argoproj.io/", "Argo CD"), ("toolkit.fluxcd.io/", "Flux"), ("meta.helm.sh/", "Helm")];
    let has = |mark: &str| object.fields(LABELS).chain(object.fields(ANNOTATIONS)).any(|(key, _)| key.contains(mark));
    marks.into_iter().find(|(mark, _)| has(mark)).map(|(_, tool)| tool)
}
