//! How many tasks of one sort may run at a time. The rest wait, and are planned again from what is known then.

use std::{collections::BTreeSet, time::Duration};

use crate::{
    executor::Lock,
    object::{Cluster, Name},
    planner::Plans,
};

/// A little more than one server gets at a time, so that it is never idle and an urgent step has little ahead of it.
const STEPS_PER_CLUSTER: usize = 24;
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

/// Who may use [`Lane::Overtaking`]. `right_of_way.rs` gives that, and takes it back.
#[derive(Default)]
pub struct RightOfWay {
    pub plans: Plans,
    /// Git is being read, and it is not known yet whom the standstill is for.
    pub awaits_a_commit: bool,
}

pub fn places_for(bytes: usize) -> usize {
    1 + bytes / BYTES_PER_PLACE
}

/// Who waits for a lane, first come, first served. Of those that come in one pass, an application's objects stand
/// together, so that its plan is looked at once for all of them.
#[derive(Default)]
pub struct Line {
    in_order: BTreeSet<(Duration, Option<Application>, Lock)>,
    waiting: BTreeSet<Lock>,
}

/// A namespace and a name.
type Application = (Name, Name);

impl Line {
    /// One that is in it already keeps its place.
    pub fn join(&mut self, lock: Lock, now: Duration) {
        let application = match &lock {
            Lock::Key(key) => Some((key.id.namespace.clone(), key.id.name.clone())),
            _ => None,
        };
        if self.waiting.insert(lock.clone()) {
            self.in_order.insert((now, application, lock));
        }
    }

    pub fn take_the_first(&mut self) -> Option<Lock> {
        let (.., lock) = self.in_order.pop_first()?;
        self.waiting.take(&lock)
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }
}
