//! The durable state of one object: its baseline, and how far Homeward has got with it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    kinds::{self, Evidence},
    object::{Digest, GroupKind, Json, ObjectId, Packed, Uid, marks::Stamp},
};

/// Written before the object is first changed, and deleted after the last change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub baseline: Baseline,
    /// When the baseline was stored.
    pub taken: Timestamp,
    /// In which to read the object, should no plan be left to say.
    pub api_version: String,
    /// Recorded before any step towards it. A writer whose state is out of date fails on that write, before it
    /// can touch a member.
    pub aim: Aim,
    /// The aim has been seen to hold. A departure from it is then someone else's doing.
    pub reached: bool,
    /// The object that the aim is about.
    pub uid: Option<Uid>,
    /// That object has been seen with a Work's content. It stays ours if someone strips its marks.
    pub touched: bool,
    /// It was a source when Homeward first met it, or is the only copy from before. Going back brings it up, and waits for it.
    pub home: bool,
    /// It was running pods then.
    pub was_running: bool,
    /// A plan that shared it has let go with `preserve`. That outlasts the plan.
    pub preserved: bool,
    pub finished: Option<Finished>,
    /// Its pods may carry our marks.
    pub drain: Option<Drain>,
    pub matched: Option<Matched>,
    /// The best that was seen of it before Homeward changed it. None means healthy, with no controller's report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prior_health: Option<Box<PriorHealth>>,
    /// It is being stopped or deleted, and that is not over while any of these has a pod. This outlasts a change of
    /// aim, since a plan that is reverted twice in a moment still has those pods to wait for.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub pod_owners: BTreeSet<Uid>,
    /// What the garbage collector takes when it is deleted, owners before what they own. Last comes the object itself,
    /// if it has owners to be linked to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owned: Vec<Owned>,
    /// Its marks do not stay on it, so it is known as ours by its UID alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stripped: bool,
    /// It was retired with `volumeData: Migrated`, so its volumes have missed whatever was written since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub data_moved: bool,
    /// The name of its Work, if that is not the one that Karmada would give it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work_name: Option<String>,
}

/// A source that comes back need be no healthier than this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PriorHealth {
    pub healthy: bool,
    /// How many of its pods were ready, if it was not healthy.
    pub ready: i64,
    pub evidence: Evidence,
}

/// An object that goes with its owner, and that no controller would make again as it was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owned {
    /// With its UID and its owner references.
    pub object: Packed,
    /// Only its metadata is here, to link it again. A plan runs it or has deleted it, so it has a baseline of its own.
    pub listed: bool,
    /// It was one run, which had ended. It is kept for a person to read, and is not created again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_run: bool,
}

impl Owned {
    /// For an object with a baseline of its own: only what is needed to link it to its owners again.
    pub fn link(object: &Packed, uid: &Uid) -> Self {
        let object = object.unpack();
        let mut link = json!({"apiVersion": object.at("/apiVersion"), "kind": object.at("/kind")});
        for field in ["/metadata/name", "/metadata/namespace", "/metadata/ownerReferences"] {
            link.set(field, object.at(field).clone());
        }
        link.set("/metadata/uid", uid.as_str());
        Self { object: Packed::new(link), listed: true, has_run: false }
    }

    /// A reference does not say whether the owner is in the object's namespace or in none, so each is here both ways.
    pub fn owners(&self) -> Vec<ObjectId> {
        let (object, id) = (self.object.unpack(), self.id());
        let owner = |to: &Value| {
            [&*id.namespace, ""].map(|namespace| ObjectId::new(GroupKind::of(to), namespace, to.text("/name")))
        };
        object.items("/metadata/ownerReferences").iter().flat_map(owner).collect()
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::of(&self.object.unpack())
    }

    pub fn to_baseline(&self) -> Baseline {
        let object = Packed::new(kinds::without_server_fields(self.object.unpack()));
        Baseline::Whole { uid: self.uid(), digest: object.digest(), object }
    }

    pub fn uid(&self) -> Uid {
        self.object.unpack().text("/metadata/uid").into()
    }
}

/// The pods that a workload had when its drain began, each with the time since which it has been waited for.
/// Any other pod is a replacement.
pub type Drain = BTreeMap<Uid, Option<Timestamp>>;

/// An autoscaled workload has been seen to run as many replicas as the copy that it replaces. It is not raised to
/// that count again, since its autoscaler has the last word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Matched {
    pub after_the_pause: bool,
    pub replicas: i64,
}

/// A Job has run to its end with this manifest. It is not run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finished {
    pub manifest: Digest,
    pub complete: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Baseline {
    /// There was no such object.
    Absent,
    /// It was there, and Homeward has not changed it.
    Intact,
    /// The fields that stopping it changes.
    Fields(Stamp),
    Whole {
        uid: Uid,
        digest: Digest,
        object: Packed,
    },
    /// It had our marks and no entry, so the hub was lost. It is never deleted.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Aim {
    Run,
    Intact,
    Stop,
    Delete,
    /// No plan claims it any more.
    Leave,
}

impl Entry {
    pub fn new(baseline: Baseline, aim: Aim, api_version: &str) -> Self {
        Self {
            baseline,
            api_version: api_version.into(),
            aim,
            reached: false,
            uid: None,
            touched: false,
            home: false,
            was_running: false,
            preserved: false,
            finished: None,
            taken: Timestamp::UNIX_EPOCH,
            drain: None,
            matched: None,
            prior_health: None,
            pod_owners: BTreeSet::new(),
            owned: Vec::new(),
            stripped: false,
            data_moved: false,
            work_name: None,
        }
    }

    /// Notes that an object is to be linked to its owners again, unless more is known of it already.
    pub fn add_link(&mut self, link: Owned) {
        let id = link.id();
        if self.owned.iter().all(|owned| owned.id() != id) {
            self.owned.push(link);
        }
    }

    pub fn has_reached(&self, aim: Aim) -> bool {
        self.aim == aim && self.reached
    }

    pub fn aiming_at(&self, aim: Aim) -> Self {
        Self { aim, reached: self.has_reached(aim), ..self.clone() }
    }

    /// The entry once the object is up again. What its retiring left to see to is then void.
    pub fn back_up(self) -> Self {
        Self { reached: true, data_moved: false, pod_owners: BTreeSet::new(), ..self }
    }
}
