//! How many tasks of one sort may run at a time. The rest wait, and are planned again from what is known then.

use std::collections::BTreeSet;

use crate::{
    executor::Lock,
    object::{Cluster, Name},
};

/// A little more than one server gets at a time, so that it is never idle and an urgent step has little ahead of it.
pub const STEPS_PER_CLUSTER: usize = 24;
const REPORTS: usize = 32;
/// All of the volumes' data passes through the API servers.
const COPIES: usize = 4;
/// A task has several copies of its object in memory, so it takes a further place for each this many bytes.
const BYTES_PER_PLACE: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Cluster(Cluster),
    /// For the plans that have the right of way.
    Overtaking(Cluster),
    /// What the built-in dispatcher writes to the hub about objects that it has applied.
    Works,
    /// Writes of Migrations.
    Reports,
    Copies,
}

impl Lane {
    /// Steps on members are what a person waits for, so Works get no place while `steps_come_first`.
    pub fn width(&self, steps_come_first: bool) -> usize {
        match self {
            Self::Works if steps_come_first => 0,
            Self::Cluster(_) | Self::Overtaking(_) | Self::Works => STEPS_PER_CLUSTER,
            Self::Reports => REPORTS,
            Self::Copies => COPIES,
        }
    }
}

pub fn places_for(bytes: usize) -> usize {
    1 + bytes / BYTES_PER_PLACE
}

/// Who waits for a lane. The objects of one application stand together, so it is finished before the next is begun,
/// and its plan is looked at once for all of them.
#[derive(Default)]
pub struct Line(BTreeSet<(Option<(Name, Name)>, Lock)>);

impl Line {
    pub fn join(&mut self, lock: Lock) {
        let application = match &lock {
            Lock::Key(key) => Some((key.id.namespace.clone(), key.id.name.clone())),
            _ => None,
        };
        self.0.insert((application, lock));
    }

    pub fn take_the_first(&mut self) -> Option<Lock> {
        self.0.pop_first().map(|(_, lock)| lock)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
