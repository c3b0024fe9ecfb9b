//! The durable state of one object: its baseline, and how far Homeward has got with it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::object::{Digest, Packed, Uid, marks::Stamp};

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
        }
    }

    pub fn has_reached(&self, aim: Aim) -> bool {
        self.aim == aim && self.reached
    }

    pub fn aiming_at(&self, aim: Aim) -> Self {
        Self { aim, reached: self.has_reached(aim), ..self.clone() }
    }
}
