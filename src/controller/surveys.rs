//! Starts the surveys that the planner asks for, and keeps their answers for as long as those hold.

use std::{collections::BTreeMap, time::Duration};

use super::Controller;
use crate::{
    executor::{Lock, Task},
    object::{Cluster, Key},
    world::{Subject, Survey},
};

impl Controller {
    /// One survey of a cluster at a time. Whatever comes up meanwhile goes into the next.
    pub(super) fn survey(&mut self, subjects: Vec<Subject>, now: Duration) {
        let mut by_cluster: BTreeMap<Cluster, Vec<Subject>> = BTreeMap::new();
        for subject in subjects.into_iter().filter(|subject| !self.queue.is_busy(&Lock::Key(subject.key.clone()))) {
            by_cluster.entry(subject.key.cluster.clone()).or_default().push(subject);
        }
        let is_gathering = self.deferred_surveys.is_gathering(now);
        for (cluster, subjects) in by_cluster {
            let locks: Vec<Lock> = subjects.iter().map(|subject| Lock::Key(subject.key.clone())).collect();
            if is_gathering && self.may_defer(&locks) {
                self.deferred_surveys.gather(locks);
                continue;
            }
            self.deferred_surveys.start_again(now, self.world.ledger.size());
            self.queue.start_shared(Lock::Survey(cluster), locks, || Task::Survey(subjects));
        }
    }

    /// Keeps the answers of a survey, unless they were outdated while it ran. `locks` are those of the finished task.
    pub(super) fn take_in_surveys<'a>(
        &mut self,
        mut locks: impl Iterator<Item = &'a Lock>,
        surveys: Vec<(Key, Survey)>,
        now: Duration,
    ) {
        if locks.any(|lock| matches!(lock, Lock::Survey(cluster) if self.outdated_surveys.remove(cluster))) {
            return;
        }
        // A survey of a large cluster may take longer than it stays fresh, so its age counts from now.
        let at = self.world.now + now.saturating_sub(self.last_pass);
        self.world.surveys.extend(surveys.into_iter().map(|(key, survey)| (key, Survey { at, ..survey })));
    }

    /// Homeward has linked objects on this cluster to their owners again. Deleting an owner would now take more with it
    /// than any earlier survey found, so those have to be made again.
    pub(super) fn forget_surveys(&mut self, cluster: &Cluster) {
        for (key, _) in self.world.surveys.extract_if(.., |key, _| key.cluster == *cluster) {
            self.agenda.add_object(&key.id);
        }
        if self.queue.is_busy(&Lock::Survey(cluster.clone())) {
            self.outdated_surveys.insert(cluster.clone());
        }
    }
}
