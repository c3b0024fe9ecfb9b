//! The changes that Homeward makes to a member's object directly, and not through a Work.

use serde_json::Value;

use crate::{
    kinds::{self, Kind, weights::WeightStamp},
    object::{
        FieldManagers, Json, Key, Packed,
        borrowed::{Borrow, Stamp},
        field_set::FieldSet,
        json::{ANNOTATIONS, LABELS},
        marks,
    },
    work,
    world::Live,
};

#[derive(Clone, Debug)]
pub enum Edit {
    /// Puts our marks on, so that the dispatcher treats the object as its own.
    Mark {
        work: String,
    },
    /// Puts a stamp on, or takes it off, and changes no other field.
    Stamp(Option<Stamp>),
    /// Changes a few fields, and stamps the object with their old values. This is how a workload is stopped.
    Borrow(Borrow),
    /// Puts the old values back. `replicas` is a higher count for an autoscaled workload to wake at.
    GiveBack {
        stamp: Stamp,
        replicas: Option<i64>,
    },
    /// Pauses a manager, or resumes it.
    Pause(Box<PauseEdit>),
    /// Sets traffic weights. The stamp has the old values of those that are borrowed from then on.
    Weights(Borrow, WeightStamp),
    Resize(i64),
    /// Replaces the whole object with its baseline.
    Restore {
        baseline: Packed,
        stopped: bool,
    },
    /// Takes our marks off, and leaves the object as it is.
    Release,
    /// Releases an object that we created and do not delete, since it may hold data.
    Retain,
    /// Gives the fields that Homeward owns to these managers, and changes no value.
    HandBack(FieldManagers),
}

/// Takes an object from one set of pauses to another, which may be empty.
#[derive(Clone, Debug)]
pub struct PauseEdit {
    /// These old values are put back first.
    pub undo: Stamp,
    /// What the pauses change from now on.
    pub borrow: Borrow,
    /// None if no plan is left to resume it.
    pub stamp: Option<Stamp>,
}

impl Edit {
    /// The replacement for `live`.
    pub fn apply(&self, key: &Key, live: &Live, installation: &str) -> Value {
        let mut object = live.object.unpack();
        match self {
            Self::Mark { work } => {
                // Without the digest the dispatcher applies the Work again. If a webhook strips our marks, that would
                // never end, so the digest stays.
                if !live.is_stripped() {
                    object.unset_keys(ANNOTATIONS, &[marks::RETAINED, marks::DIGEST]);
                }
                work::mark(&mut object, &key.cluster, work, installation);
            }
            Self::Stamp(Some(stamp)) => stamp.put(&mut object),
            Self::Stamp(None) => object.unset_keys(ANNOTATIONS, &[marks::STAMP]),
            Self::Borrow(borrow) => borrow.apply(&mut object, live.stamp.as_deref(), installation),
            Self::Pause(pause) => {
                pause.undo.resume(&mut object);
                pause.borrow.set(&mut object);
                if let Some(stamp) = &pause.stamp {
                    stamp.put_as_pause(&mut object);
                }
            }
            Self::Weights(weights, stamp) => {
                weights.set(&mut object);
                object.unset_if_empty(LABELS);
                stamp.put(&mut object);
            }
            Self::Resize(replicas) => object.set("/spec/replicas", *replicas),
            Self::GiveBack { stamp, replicas } => {
                stamp.give_back(&mut object);
                if let Some(replicas) = replicas {
                    object.set("/spec/replicas", *replicas);
                }
            }
            Self::Restore { baseline, stopped } => {
                let baseline = kinds::clean(baseline.unpack());
                // Takes our labels and annotations off first, so that the baseline's own survive.
                let mut unmarked = kinds::merge(serde_json::json!({}), &object);
                marks::strip(&mut unmarked);
                object.set("/metadata", unmarked.at("/metadata").clone());
                object = kinds::merge(baseline, &object);
                if let Some(stop) = Kind::of(&key.id.kind).stop.filter(|_| *stopped) {
                    stop.borrow().apply(&mut object, None, installation);
                }
            }
            Self::Release => marks::strip(&mut object),
            Self::Retain => {
                marks::strip(&mut object);
                object.set_annotation(marks::RETAINED, installation);
            }
            Self::HandBack(former) => live.managers.handed_back(former, &live.api_version).put(&mut object),
        }
        // Karmada's fields are known as ours by the marks among them. So as the marks come off, they become Homeward's own.
        if live.is_marked() && object.label(marks::INSTALLATION).is_none() && live.managers.include_us() {
            live.managers.with_ours(&live.api_version, FieldSet::default(), |_, _| true).put(&mut object);
        }
        object
    }
}

/// A baseline without what tied it to the cluster as it was then, such as the node of a Pod.
pub fn as_manifest(baseline: &Packed) -> Value {
    let mut object = kinds::clean(baseline.unpack());
    kinds::unplaced(&mut object);
    object
}

/// A deleted object, as it is to be created again. It asks for the addresses that it had.
///
/// It has no owners. They may have new UIDs by now, and then the garbage collector would take it again.
pub fn resurrect(baseline: &Packed, stop: Option<&Borrow>, installation: &str) -> Value {
    let mut object = as_manifest(baseline);
    let baseline = baseline.unpack();
    for field in ["/spec/clusterIP", "/spec/clusterIPs", "/metadata/finalizers"] {
        if baseline.has(field) {
            object.set(field, baseline.at(field).clone());
        }
    }
    if let Some(stop) = stop {
        stop.apply(&mut object, None, installation);
    }
    object
}
