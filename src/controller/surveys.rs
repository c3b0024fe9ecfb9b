//! Starts the surveys that the planner asks for, and keeps their answers for as long as those hold.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::Controller;
use crate::{
    executor::{Lock, Task},
    object::{Cluster, Key},
    world::{Purpose, Subject, Survey},
};

fn locks_of(subjects: &[Subject]) -> Vec<Lock> {
    subjects.iter().map(|subject| Lock::Key(subject.key.clone())).collect()
}

impl Controller {
    /// One survey of a cluster at a time. Whatever comes up meanwhile goes into the next.
    pub(super) fn survey(&mut self, subjects: Vec<Subject>, now: Duration) {
        let mut by_cluster: BTreeMap<Cluster, Vec<Subject>> = BTreeMap::new();
        for subject in subjects.into_iter().filter(|subject| !self.queue.is_busy(&Lock::Key(subject.key.clone()))) {
            by_cluster.entry(subject.key.cluster.clone()).or_default().push(subject);
        }
        let is_gathering = self.deferred_surveys.is_gathering(now);
        for (cluster, mut subjects) in by_cluster {
            if is_gathering && self.may_defer(&locks_of(&subjects)) {
                self.deferred_surveys.gather(locks_of(&subjects));
                continue;
            }
            self.deferred_surveys.start_again(now, self.world.ledger.size());
            let lock = Lock::Survey(cluster);
            if !self.queue.is_busy(&lock) && !self.is_standing_still() {
                self.add_those_that_will_need_one(&mut subjects);
            }
            self.queue.start_shared(lock, locks_of(&subjects), || Task::Survey(subjects));
        }
    }

    /// In a large revert, objects wait for their turn until their survey is stale. Each would then ask for its own, so
    /// they are renewed with any that lists their namespace anyway.
    fn add_those_that_will_need_one(&self, subjects: &mut Vec<Subject>) {
        let removed = subjects.iter().filter(|subject| subject.purpose == Purpose::Remove);
        let listed: BTreeSet<_> = removed.map(|Subject { key, .. }| (&key.cluster, &key.id.namespace)).collect();
        let asked: BTreeSet<&Key> = subjects.iter().map(|subject| &subject.key).collect();
        let renewal = |(key, survey): (&Key, &Survey)| {
            let live = self.world.members.seen(key).live().filter(|live| !live.terminating)?;
            let is_free = !asked.contains(key) && !self.queue.is_busy(&Lock::Key(key.clone()));
            (survey.purpose == Purpose::Remove && is_free && listed.contains(&(&key.cluster, &key.id.namespace)))
                .then(|| Subject { key: key.clone(), live: live.clone(), purpose: survey.purpose })
        };
        let more: Vec<Subject> = self.world.surveys.iter().filter_map(renewal).collect();
        subjects.extend(more);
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
