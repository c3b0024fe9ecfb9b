//! A member's object, with the facts that the planner asks about worked out once.

use std::sync::OnceLock;

use jiff::Timestamp;
use serde_json::Value;

use super::Pod;
use crate::{
    kinds::{self, Evidence, Health, Kind, Reference, Stop},
    object::{
        Digest, GroupKind, Json, ObjectId, Packed, Uid,
        json::{ANNOTATIONS, LABELS},
        marks::{self, Stamp},
    },
    words::one_line,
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

const KARMADA: &str = "Karmada";

#[derive(Clone, Debug)]
pub struct Live {
    pub object: Packed,
    pub api_version: String,
    pub uid: Uid,
    pub terminating: bool,
    pub finalizers: Vec<String>,
    pub created: Option<Timestamp>,
    /// By what it says itself. [`Self::evidence`] is for judging what it leaves unsaid.
    pub health: Health,
    /// If it is a custom resource.
    pub evidence: Option<Box<Evidence>>,
    pub owner: Owner,
    /// Ours, if it has one.
    pub stamp: Option<Stamp>,
    /// `owner` or `stamp` comes from the ledger, since the object itself does not keep them.
    pub stripped: bool,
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
    /// If it is a StatefulSet that updates its pods by itself, and its controller has seen its spec.
    pub revisions: Option<Box<Revisions>>,
    /// If it is an Event in which a controller says why it could not create a pod: the workload, and that reason.
    pub refusal: Option<Box<(Uid, String)>>,
    /// See [`Self::dropped_from`].
    pub dropped: OnceLock<Vec<String>>,
}

#[derive(Clone, Debug)]
pub struct Revisions {
    /// The last one that all of its pods had.
    pub current: String,
    /// The one that its spec describes.
    pub update: String,
    /// Pods with a lower ordinal are not updated.
    pub partition: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pods {
    pub replicas: Option<i64>,
    /// Its spec says to run none.
    pub stopped: bool,
    pub drained: bool,
    /// Some of them are ready.
    pub serving: bool,
    pub ready: i64,
    /// Its controller has been allowed to create some.
    pub admitted: bool,
    /// Its status says why its pods cannot be created.
    pub refused: bool,
    /// Its controller has seen its spec.
    pub observed: bool,
    /// The last scheduled time for which a CronJob started a Job.
    pub last_scheduled: Option<Timestamp>,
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
        let dependency = kinds::can_be_named_by_a_pod(&group_kind) && !kinds::is_token(&object);
        let subjects = object.items("/subjects").iter().filter(|subject| subject.text("/kind") == "ServiceAccount");
        let subjects = subjects.map(|subject| {
            let namespace = subject.at("/namespace").as_str().unwrap_or(object.text("/metadata/namespace"));
            ObjectId::new(GroupKind::new("", "ServiceAccount"), namespace, subject.text("/name"))
        });
        let scalars = object.fields("/status").filter(|(_, value)| !value.is_array());
        let summary: serde_json::Map<_, _> = scalars.map(|(field, value)| (field.clone(), value.clone())).collect();
        let health = kind.health(&object);
        Self {
            api_version: object.text("/apiVersion").into(),
            uid: object.text("/metadata/uid").into(),
            terminating: object.has("/metadata/deletionTimestamp"),
            finalizers: object.items("/metadata/finalizers").iter().map(|name| name.text("").into()).collect(),
            created: object.text("/metadata/creationTimestamp").parse().ok(),
            evidence: kind.is_custom().then(|| evidence(&object, &health).into()),
            health,
            stripped: false,
            revisions: revisions(&object).map(Box::new),
            refusal: refusal(&object).map(Box::new),
            dropped: OnceLock::new(),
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

    /// A drain stamps a workload before it marks any pod, and stops it last.
    pub fn may_be_draining(&self) -> bool {
        self.stamp.is_some() && self.pods.replicas.is_some() && !self.pods.stopped
    }

    /// With no entry to say more, there is something to do for it only if it has our marks and is not going anyway.
    pub fn is_ours_to_let_go(&self) -> bool {
        (self.is_marked() || self.stamp.is_some()) && !self.terminating
    }

    /// It lacks our label, and no other installation has it. Karmada's label alone may be what is left of our marks.
    pub fn could_be_marked(&self) -> bool {
        self.owner == Owner::Nobody || matches!(&self.owner, Owner::Foreign(name) if name == KARMADA)
    }

    /// As it would be with our label, if `labelled`, and with `stamp`.
    pub(super) fn recognised(&self, labelled: bool, stamp: Option<&Stamp>) -> Self {
        let mut live = Self { stripped: true, ..self.clone() };
        if labelled {
            live.owner = Owner::Us;
        }
        if let Some(stamp) = stamp {
            live.stamp = Some(stamp.clone());
            live.original_digest = live.original().digest();
        }
        live
    }

    /// The finalizers that an operator has to take off, as opposed to Kubernetes' own controllers.
    pub fn operator_finalizers(&self) -> impl Iterator<Item = &String> {
        self.finalizers.iter().filter(|name| {
            let domain = name.split('/').next().unwrap_or_default();
            let built_in = ["kubernetes", "orphan", "foregroundDeletion", "kubernetes.io"].contains(&domain);
            !built_in && !domain.ends_with(".kubernetes.io")
        })
    }

    /// The fields of `applied`, the manifest that it was last written with, that the member did not keep.
    pub fn dropped_from(&self, applied: &Packed) -> &[String] {
        self.dropped.get_or_init(|| kinds::dropped_fields(&applied.unpack(), &self.object.unpack()))
    }

    /// Whether a decision that rested on `self` holds for `other` too.
    pub fn is_like(&self, other: &Self) -> bool {
        let facts = |live: &Self| (live.terminating, live.pods.stopped, live.pods.drained, live.pods.last_scheduled);
        let same_content = if other.stripped {
            self.fingerprint == other.fingerprint
        } else {
            self.stamp == other.stamp && self.original_digest == other.original_digest
        };
        let same_health = self.health == other.health && self.evidence == other.evidence;
        self.uid == other.uid && same_content && same_health && facts(self) == facts(other)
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
        None if object.label(marks::MANAGED) == Some("true") => Owner::Foreign(KARMADA.into()),
        None if object.annotation(marks::RETAINED) == Some(installation) => Owner::Retained,
        None => Owner::Nobody,
    }
}

fn pods(object: &Value, stop: Option<Stop>) -> Pods {
    let ended = |condition: &str| object.condition_is(condition) == Some(true);
    let counts = ["/status/readyReplicas", "/status/availableReplicas", "/status/numberReady"];
    let ready = counts.iter().filter_map(|count| object.int(count)).max().unwrap_or(0);
    Pods {
        replicas: object.int("/spec/replicas"),
        stopped: stop.is_some_and(|stop| stop.is_set(object)),
        drained: stop.is_none_or(|stop| stop.has_drained(object)),
        serving: ready > 0,
        ready,
        admitted: object.int("/status/replicas") > Some(0),
        refused: object.condition_is("ReplicaFailure") == Some(true),
        observed: is_observed(object),
        last_scheduled: object.text("/status/lastScheduleTime").parse().ok(),
        trimmed: is_observed(object) && object.int("/status/replicas") <= object.int("/spec/replicas"),
        first_ordinal: object.int("/spec/ordinals/start").unwrap_or(0),
        finished: stop == Some(Stop::Suspend) && (ended("Complete") || ended("Failed")),
        mount_volumes: kinds::mounts_volume(object),
        shed_volumes: kinds::deletes_volumes(object, "whenScaled"),
        delete_volumes: kinds::deletes_volumes(object, "whenDeleted"),
    }
}

fn is_observed(object: &Value) -> bool {
    object.int("/status/observedGeneration") >= object.int("/metadata/generation")
}

fn evidence(object: &Value, health: &Health) -> Evidence {
    let evidence = Evidence::of(object);
    if *health == Health::Healthy { evidence } else { evidence.without_symptoms() }
}

fn revisions(object: &Value) -> Option<Revisions> {
    let rolls = object.has("/status/updateRevision") && object.text("/spec/updateStrategy/type") != "OnDelete";
    if !rolls || !is_observed(object) || !GroupKind::of(object).is("apps", "StatefulSet") {
        return None;
    }
    Some(Revisions {
        current: object.text("/status/currentRevision").into(),
        update: object.text("/status/updateRevision").into(),
        partition: object.int("/spec/updateStrategy/rollingUpdate/partition").unwrap_or(0),
    })
}

fn refusal(event: &Value) -> Option<(Uid, String)> {
    if event.text("/reason") != "FailedCreate" || !GroupKind::of(event).is("", "Event") {
        return None;
    }
    Some((event.text("/involvedObject/uid").into(), one_line(event.text("/message"))))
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
