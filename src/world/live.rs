//! A member's object, with the facts that the planner asks about worked out once.

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use serde_json::Value;
use thin_vec::ThinVec;

use super::{
    detail::{Autoscaler, Detail, Refusal, Revisions},
    pod::Pod,
    workload::Pods,
};
use crate::{
    kinds::{self, Evidence, Health, Kind, Reference, Rule, tools::Deployers},
    object::{Digest, FieldManagers, GroupKind, Json, Name, ObjectId, Packed, Uid, borrowed::Stamp, marks},
};

/// Which rule a custom resource has been judged by. A watch does not know the plans, so it uses the built-in one.
#[derive(Clone, Debug, Default)]
struct Judgement {
    rule: Option<Arc<Rule>>,
    health_is_assumed: bool,
    /// The same object, as another rule has judged it. That may have a further one in turn.
    next: OnceLock<Arc<Live>>,
}

impl Judgement {
    fn afresh(&self) -> Self {
        Self { next: OnceLock::new(), ..self.clone() }
    }

    fn assuming_health(&self) -> Self {
        Self { health_is_assumed: true, ..self.afresh() }
    }
}

/// Whose marks an object carries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Nobody,
    Us,
    /// We created it, and left it because it may hold data.
    Retained,
    Foreign(String),
}

/// How an object is known to be ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KnownBy {
    ItsMarks,
    /// A webhook strips our marks from it, so the ledger's record of its UID stands in for them.
    TheLedger,
}

#[derive(Clone, Debug)]
struct Original {
    object: Packed,
    digest: Digest,
}

const KARMADA: &str = "Karmada";

#[derive(Clone, Debug)]
pub struct Live {
    pub object: Packed,
    pub api_version: Name,
    pub uid: Uid,
    pub terminating: bool,
    pub finalizers: ThinVec<String>,
    pub created: Option<Timestamp>,
    /// Judged by its own status alone. For a custom resource whose status says too little, see [`Self::evidence`].
    pub health: Health,
    /// What a custom resource's status shows of its controller. None for a built-in kind.
    pub evidence: Option<Box<Evidence>>,
    pub owner: Owner,
    /// Ours, if it has one.
    pub stamp: Option<Box<Stamp>>,
    /// Where `owner` and `stamp` come from.
    pub known_by: KnownBy,
    /// The manifest that a dispatcher last applied.
    pub applied: Option<Digest>,
    /// This and `portable` are worked out when they are first asked for, which for most objects is never.
    original: OnceLock<Box<Original>>,
    /// A digest of all the content that a dispatcher writes. It stays the same until someone else edits the object.
    pub fingerprint: Digest,
    /// None unless the object could be copied as a dependency.
    portable: Option<OnceLock<Digest>>,
    pub references: ThinVec<Reference>,
    pub pods: Pods,
    detail: Option<Box<Detail>>,
    pub owners: ThinVec<Uid>,
    pub managers: FieldManagers,
    pub deployers: Option<Box<Deployers>>,
    /// What the fields held that we have borrowed to pause it.
    pub pause_stamp: Option<Box<Stamp>>,
    judgement: Judgement,
    /// Its status without lists, for a Work to show.
    pub summary: Option<Packed>,
    /// See [`Self::dropped_from`].
    pub dropped: OnceLock<ThinVec<String>>,
}

impl Live {
    pub fn new(mut object: Value, installation: &str) -> Self {
        let group_kind = GroupKind::of(&object);
        let kind = Kind::of(&group_kind);
        let managers =
            if is_only_looked_at(&object, &group_kind) { FieldManagers::default() } else { FieldManagers::of(&object) };
        object.unset("/metadata/managedFields");
        let is_ours = |stamp: &Stamp| stamp.installation == installation && stamp.format <= Stamp::FORMAT;
        let stamp = Stamp::of(&object).filter(is_ours).map(Box::new);
        let pause_stamp = Stamp::of_pause(&object).filter(is_ours).map(Box::new);
        let mut answered_for = kinds::clean(object.clone());
        if object.label(marks::RETAIN_REPLICAS) == Some("true") {
            answered_for.unset("/spec/replicas");
        }
        let fingerprint = Digest::of(&answered_for);
        let dependency = kinds::can_be_named_by_a_pod(&group_kind) && !kinds::is_token(&object);
        let scalars = object.fields("/status").filter(|(_, value)| !value.is_array());
        let summary: serde_json::Map<_, _> = scalars.map(|(field, value)| (field.clone(), value.clone())).collect();
        let health = kind.health(&object);
        let pods = Pods::of(&object, kind.stop);
        let mut live = Self {
            api_version: object.text("/apiVersion").into(),
            uid: object.text("/metadata/uid").into(),
            terminating: object.has("/metadata/deletionTimestamp"),
            finalizers: object.items("/metadata/finalizers").iter().map(|name| name.text("").into()).collect(),
            created: object.text("/metadata/creationTimestamp").parse().ok(),
            evidence: kind.is_custom().then(|| evidence(&object, &health).into()),
            health,
            known_by: KnownBy::ItsMarks,
            dropped: OnceLock::new(),
            owner: owner(&object, stamp.is_some(), installation),
            applied: object.annotation(marks::DIGEST).and_then(Digest::parse),
            original: OnceLock::new(),
            fingerprint,
            portable: dependency.then(OnceLock::new),
            references: if dependency { kinds::references(&object).into() } else { ThinVec::new() },
            detail: Detail::of(&object, &group_kind, &pods, installation).map(Box::new),
            pods,
            owners: object.items("/metadata/ownerReferences").iter().map(|owner| owner.text("/uid").into()).collect(),
            deployers: Deployers::of(&object, &managers).map(Box::new),
            pause_stamp,
            judgement: Judgement::default(),
            summary: (!summary.is_empty()).then(|| Packed::new(summary.into())),
            managers,
            stamp,
            object: Packed::of(&object),
        };
        if kind.is_custom()
            && let Some(rule) = Rule::built_in(&group_kind)
        {
            live.judge(rule, &object);
        }
        live
    }

    fn judge(&mut self, rule: Arc<Rule>, object: &Value) {
        if !self.judgement.health_is_assumed {
            self.health = rule.health(object);
        }
        self.evidence = (!rule.has_the_last_word).then(|| evidence(object, &self.health).into());
        self.pods = self.pods.by_rule(&rule, object);
        self.judgement = Judgement { rule: Some(rule), ..self.judgement.afresh() };
    }

    /// The object with its health, and whether it is stopped, as `rule` has them. That is worked out only once.
    pub fn judged_by<'a>(self: &'a Arc<Self>, rule: Option<&Arc<Rule>>) -> &'a Arc<Self> {
        let Some(rule) = rule.filter(|rule| self.rule() != Some(rule)) else { return self };
        let judged = self.judgement.next.get_or_init(|| {
            let mut live = (**self).clone();
            live.judge(rule.clone(), &self.object.unpack());
            live.into()
        });
        judged.judged_by(Some(rule))
    }

    pub fn rule(&self) -> Option<&Arc<Rule>> {
        self.judgement.rule.as_ref()
    }

    /// The object as a baseline: without its status, and as it was before we stopped or paused it.
    pub fn original(&self) -> Packed {
        self.as_it_was().object.clone()
    }

    pub fn original_digest(&self) -> Digest {
        self.as_it_was().digest
    }

    fn as_it_was(&self) -> &Original {
        self.original.get_or_init(|| {
            let mut object = kinds::without_server_fields(self.object.unpack());
            if let Some(stamp) = &self.stamp {
                stamp.give_back(&mut object);
            }
            if let Some(stamp) = &self.pause_stamp {
                stamp.resume(&mut object);
            }
            let object = Packed::new(object);
            Box::new(Original { digest: object.digest(), object })
        })
    }

    /// The digest of [`kinds::portable`], if the object could be copied as a dependency.
    pub fn portable(&self) -> Option<Digest> {
        Some(*self.portable.as_ref()?.get_or_init(|| Digest::of(&kinds::portable(self.object.unpack()))))
    }

    /// Who has set this field, or else who has written last.
    pub fn writer(&self, field: Option<&str>) -> Option<String> {
        self.managers.writer(field, &self.object.unpack()).map(ToString::to_string)
    }

    pub fn is_marked(&self) -> bool {
        self.owner == Owner::Us
    }

    pub fn is_stripped(&self) -> bool {
        self.known_by == KnownBy::TheLedger
    }

    /// The same object, taken to be healthy whatever its status says.
    pub fn assumed_healthy(self) -> Self {
        Self { health: Health::Healthy, judgement: self.judgement.assuming_health(), ..self }
    }

    /// If it is a Pod itself.
    pub fn pod(&self) -> Option<&Pod> {
        let Detail::Pod(pod) = self.detail.as_deref()? else { return None };
        Some(pod)
    }

    pub fn autoscaler(&self) -> Option<&Autoscaler> {
        let Detail::Autoscaler(autoscaler) = self.detail.as_deref()? else { return None };
        Some(autoscaler)
    }

    /// The workload that a KEDA ScaledObject scales.
    pub fn scales(&self) -> Option<&ObjectId> {
        let Detail::ScaledObject(workload) = self.detail.as_deref()? else { return None };
        Some(workload)
    }

    pub fn revisions(&self) -> Option<&Revisions> {
        let Detail::RollingStatefulSet(revisions) = self.detail.as_deref()? else { return None };
        Some(revisions)
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        let Detail::RefusalEvent(refusal) = self.detail.as_deref()? else { return None };
        Some(refusal)
    }

    /// The ServiceAccounts that a binding names.
    pub fn subjects(&self) -> &[ObjectId] {
        let Some(Detail::Binding(accounts)) = self.detail.as_deref() else { return &[] };
        accounts
    }

    pub fn takes_traffic(&self) -> bool {
        matches!(self.detail.as_deref(), Some(Detail::Entrance))
    }

    pub fn binds_late(&self) -> bool {
        matches!(self.detail.as_deref(), Some(Detail::LateBindingClass))
    }

    /// A drain stamps a workload before it marks any pod, and stops it last.
    pub fn may_be_draining(&self) -> bool {
        self.stamp.is_some() && self.pods.replicas.is_some() && !self.pods.is_stopped()
    }

    /// For an object with no record: whether there is anything to let go of. There is if it has our marks, and is not
    /// being deleted anyway.
    pub fn is_ours_to_let_go(&self) -> bool {
        (self.is_marked() || self.stamp.is_some() || self.pause_stamp.is_some()) && !self.terminating
    }

    /// It lacks our label, and no other installation has it. Karmada's label alone may be what is left of our marks.
    pub fn could_be_marked(&self) -> bool {
        self.owner == Owner::Nobody || matches!(&self.owner, Owner::Foreign(name) if name == KARMADA)
    }

    /// The object as it would be if a webhook had not stripped it: with our label if `labelled`, and with `stamp`.
    pub(super) fn recognised(&self, labelled: bool, stamp: Option<&Stamp>) -> Self {
        let mut live = Self { known_by: KnownBy::TheLedger, judgement: self.judgement.afresh(), ..self.clone() };
        if labelled {
            live.owner = Owner::Us;
        }
        if let Some(stamp) = stamp {
            live.stamp = Some(Box::new(stamp.clone()));
            live.original = OnceLock::new();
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
        self.dropped.get_or_init(|| kinds::dropped_fields(&applied.unpack(), &self.object.unpack()).into())
    }

    /// Whether `other` is the same in all that the planner decides by, so that a decision made on `self` still holds.
    pub fn is_like(&self, other: &Self) -> bool {
        let facts =
            |live: &Self| (live.terminating, live.pods.is_stopped(), live.pods.drained, live.pods.last_scheduled);
        let same_content = if other.is_stripped() {
            self.fingerprint == other.fingerprint
        } else {
            self.stamp == other.stamp && self.original_digest() == other.original_digest()
        };
        let same_health = self.health == other.health && self.evidence == other.evidence;
        self.uid == other.uid && same_content && same_health && facts(self) == facts(other)
    }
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

fn evidence(object: &Value, health: &Health) -> Evidence {
    let evidence = Evidence::of(object);
    if *health == Health::Healthy { evidence } else { evidence.without_symptoms() }
}

/// Events and the pods of workloads are many, and who owns their fields never matters.
fn is_only_looked_at(object: &Value, kind: &GroupKind) -> bool {
    kind.is("", "Event") || (kind.is("", "Pod") && object.has("/metadata/ownerReferences"))
}
