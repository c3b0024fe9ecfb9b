//! The steps of borrowing fields, whichever fields they are. Stopping a source uses them.
//!
//! 1. The old values are stored, as the object's baseline.
//! 2. One write changes the fields, and stamps the object with the old values.
//! 3. Once that is seen, the record says that its aim is reached. A later change is then someone else's.
//! 4. To give the fields back, one write puts the stamp's values in place and takes the stamp off.

use std::sync::Arc;

use super::record::about;
use crate::{
    object::borrowed::{Borrow, Stamp},
    planner::step::{Edit, Op},
    state::{Aim, Baseline, ObjectRecord},
    world::Live,
};

/// How far the borrowing has got. A record is the one to store at that point.
pub enum Progress {
    /// The record has the old values, and has to be stored before the write.
    ToDo(ObjectRecord, Op),
    Done(ObjectRecord),
    /// It was done, and someone has changed the fields again.
    Undone,
}

pub struct Borrowing<'a> {
    pub borrow: Borrow,
    /// What the record is to say that the fields are borrowed for.
    pub aim: Aim,
    pub live: &'a Arc<Live>,
    /// The object has the new values now.
    pub is_set: bool,
    /// The fields are on their way there in several writes, as in a drain. The first one stamps the object.
    pub is_gradual: bool,
}

impl Borrowing<'_> {
    pub fn progress(self, stored: &ObjectRecord, installation: &str) -> Progress {
        let Self { live, .. } = self;
        let mut record = stored.aiming_at(self.aim);
        if self.is_set && (live.stamp.is_some() || record.is_reached() || self.lost_its_stamp(stored)) {
            if let Some(stamp) = &live.stamp {
                set_baseline(&mut record, || Stamp::clone(stamp));
                record = about(record, live);
            }
            return Progress::Done(record.reached());
        }

        let was_written = live.stamp.is_some() && stored.aim == self.aim && !self.is_gradual;
        if record.is_reached() || was_written {
            return Progress::Undone;
        }

        // Any other stamp is left from an earlier move, and its values are no longer the owner's.
        let earlier = if self.is_gradual { live.stamp.as_deref() } else { None };
        set_baseline(&mut record, || self.borrow.stamp(&live.object.unpack(), earlier, installation));
        Progress::ToDo(about(record, live), Op::Edit(live.clone(), Edit::Borrow(self.borrow)))
    }

    /// Whether our write is what set the fields, though a webhook took the stamp off it. The old values are then only in
    /// the record, and must not be replaced by the new ones.
    fn lost_its_stamp(&self, stored: &ObjectRecord) -> bool {
        let Baseline::Fields(stamp) = &stored.baseline else { return false };
        stored.aim == self.aim && stored.is_about(&self.live.uid) && !self.borrow.was_so_before(stamp)
    }
}

/// An object that Homeward has created or overwritten has a baseline already, and that is what a revert goes back to.
fn set_baseline(record: &mut ObjectRecord, stamp: impl FnOnce() -> Stamp) {
    if record.baseline.is_in_place() {
        record.baseline = Baseline::Fields(stamp().into());
    }
}

/// `replicas` is a higher count for an autoscaled workload to wake at.
pub fn give_back(live: &Arc<Live>, stamp: &Stamp, replicas: Option<i64>) -> Op {
    Op::Edit(live.clone(), Edit::GiveBack { stamp: stamp.clone(), replicas })
}
