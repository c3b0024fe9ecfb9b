//! What the ledger stores about one object on one cluster: its baseline, and how far Homeward has got with it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use thin_vec::ThinVec;

use super::{
    baseline::{Baseline, Owned, PriorHealth},
    flags::{AimProgress, Content, FoundAs, Marks, OnRemoval, Side, Volumes, is_default},
};
use crate::{
    kinds::weights::WeightStamp,
    object::{Digest, FieldManagers, Name, Packed, Uid, borrowed::Stamp},
};

/// It is stored before the object is first changed, and deleted after the last change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRecord {
    pub baseline: Baseline,
    /// When the baseline was stored.
    pub taken: Timestamp,
    /// The API version in which to read the object, in case no plan is left to say.
    pub api_version: Name,
    /// It is stored before any step towards it. So a process whose knowledge is out of date fails on that write to
    /// the hub, before it can touch a member.
    pub aim: Aim,
    #[serde(rename = "reached")]
    pub progress: AimProgress,
    /// The UID of the object that the aim is about. An object with another UID is someone's replacement.
    pub uid: Option<Uid>,
    #[serde(rename = "touched")]
    pub content: Content,
    #[serde(rename = "home")]
    pub side: Side,
    #[serde(rename = "wasRunning")]
    pub found_as: FoundAs,
    #[serde(rename = "preserved")]
    pub on_removal: OnRemoval,
    pub finished: Option<Finished>,
    /// Set while the workload is being drained. Its pods may then carry our marks.
    pub drain: Option<Drain>,
    pub matched: Option<Matched>,
    /// The best that was seen of it before Homeward changed it. None means healthy, with no controller's report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prior_health: Option<Box<PriorHealth>>,
    /// The object is being stopped or deleted, and that is not over while any of these UIDs owns a pod. They outlast
    /// a change of aim, since a plan that is reverted twice in a moment still has those pods to wait for.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub pod_owners: BTreeSet<Uid>,
    /// What the garbage collector takes when the object is deleted, owners before what they own. Last comes the
    /// object itself, if it has owners to be linked to again.
    #[serde(default, skip_serializing_if = "ThinVec::is_empty")]
    pub owned: ThinVec<Owned>,
    #[serde(rename = "stripped", default, skip_serializing_if = "is_default")]
    pub marks: Marks,
    #[serde(rename = "dataMoved", default, skip_serializing_if = "is_default")]
    pub volumes: Volumes,
    /// The name of its Work, if that is not the one that Karmada would give it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work_name: Option<String>,
    /// Who is to have the fields that Homeward has written, once it lets go. They are the object's managers from before
    /// that, or for an object that Homeward created, those that apply the source's copy.
    #[serde(default, skip_serializing_if = "FieldManagers::is_empty")]
    pub managers: FieldManagers,
    /// It is stored before the object is paused, whatever its aim, and goes once the object is resumed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused: Option<Box<Paused>>,
    /// The digest of its plan's pauses when it was retired or paused. If someone has undone that, it is done again
    /// once those have changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub under_pauses: Option<Digest>,
    /// Set once a tool's late write has made Homeward retire or pause the object a second time. It is the time of the
    /// plan's last pause, so that each pause allows only one such repeat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redone_for: Option<Timestamp>,
    /// Every field that a plan has ever filled from an encrypted file. Its baseline may hold the same secret there.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub hidden_fields: BTreeSet<String>,
    /// The baseline of the traffic weights that are borrowed, whatever its aim. It holds for any object of this name,
    /// since a route that its owner creates again is the same route.
    #[serde(default, skip_serializing_if = "WeightStamp::is_empty")]
    pub weights: WeightStamp,
}

/// The fields that are borrowed to pause a manager.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Paused {
    /// Their baseline. The stamp on the object is only a copy, since whatever manages the manager may take that off.
    pub stamp: Stamp,
    pub uid: Uid,
    pub order: u32,
    /// Those of every plan that pauses the object.
    pub patches: Vec<Packed>,
    /// Those of them that a finalized plan has left. They are never undone.
    pub for_good: Vec<Packed>,
    pub progress: AimProgress,
    pub since: Timestamp,
}

/// The goal that Homeward has set out for, as it is stored. It stays until the object's next record, even if the plans
/// come to want something else in between.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Aim {
    /// Run a manifest there.
    Run,
    /// Leave it as it was, or put it back so.
    Intact,
    #[serde(rename = "Stop")]
    Stopped,
    #[serde(rename = "Delete")]
    Absent,
    /// Let go of it, since no plan claims it any more.
    Leave,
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

impl ObjectRecord {
    pub fn new(baseline: Baseline, aim: Aim, api_version: &str) -> Self {
        Self {
            baseline,
            taken: Timestamp::UNIX_EPOCH,
            api_version: api_version.into(),
            aim,
            progress: AimProgress::UnderWay,
            uid: None,
            content: Content::AsFound,
            side: Side::Away,
            found_as: FoundAs::NotRunning,
            on_removal: OnRemoval::AsThePlanSays,
            finished: None,
            drain: None,
            matched: None,
            prior_health: None,
            pod_owners: BTreeSet::new(),
            owned: ThinVec::new(),
            marks: Marks::Stay,
            volumes: Volumes::Current,
            work_name: None,
            managers: FieldManagers::default(),
            paused: None,
            under_pauses: None,
            redone_for: None,
            hidden_fields: BTreeSet::new(),
            weights: WeightStamp::default(),
        }
    }

    pub fn is_reached(&self) -> bool {
        self.progress == AimProgress::Reached
    }

    pub fn has_reached(&self, aim: Aim) -> bool {
        self.aim == aim && self.is_reached()
    }

    /// Whether it is about the object with this UID, and not about one that had the name before.
    pub fn is_about(&self, uid: &Uid) -> bool {
        self.uid.as_ref() == Some(uid)
    }

    /// Whether it is about an object, and one with another UID has taken that object's name since.
    pub fn was_replaced_by(&self, uid: &Uid) -> bool {
        self.uid.is_some() && !self.is_about(uid)
    }

    pub fn has_our_content(&self) -> bool {
        self.content == Content::Ours
    }

    pub fn is_home(&self) -> bool {
        self.side == Side::Home
    }

    pub fn was_running(&self) -> bool {
        self.found_as == FoundAs::Running
    }

    pub fn is_preserved(&self) -> bool {
        self.on_removal == OnRemoval::Preserve
    }

    pub fn loses_its_marks(&self) -> bool {
        self.marks == Marks::Stripped
    }

    pub fn has_old_data(&self) -> bool {
        self.volumes == Volumes::Outdated
    }

    /// The record with `aim`. If that is a new aim, it has not been reached yet.
    pub fn aiming_at(&self, aim: Aim) -> Self {
        if self.aim == aim { self.clone() } else { Self { aim, progress: AimProgress::UnderWay, ..self.clone() } }
    }

    pub fn reached(self) -> Self {
        Self { progress: AimProgress::Reached, ..self }
    }

    /// The record once the object is up again. Its old pods and its old data then no longer matter.
    pub fn up_again(self) -> Self {
        Self { volumes: Volumes::Current, pod_owners: BTreeSet::new(), ..self.reached() }
    }

    /// Notes that an object is to be linked to its owners again, unless more is known of it already.
    pub fn add_link(&mut self, link: Owned) {
        let id = link.id();
        if self.owned.iter().all(|owned| owned.id() != id) {
            self.owned.push(link);
        }
    }
}
