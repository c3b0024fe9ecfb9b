//! The engine as `diff` turns it: it reads, plans once, and writes nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use anyhow::Result;
use futures::future::join_all;

use super::Engine;
use crate::{
    executor::{self, Preflights, Task},
    object::Cluster,
    planner::{self, Outcome, Scope},
    words::gather,
    world::{PreflightRequest, Seen, Subject, Survey},
};

impl Engine {
    /// Reads until everything is known or known to be unreachable, and plans once.
    pub async fn review(&mut self) -> Result<Outcome> {
        let mut checked = BTreeSet::new();
        loop {
            self.take_in_events().await?;
            self.wake_at = None;
            self.controller.world.apply_the_ledger();
            // A new head, or an object that has been read, may name more objects to read.
            if std::mem::take(&mut self.git.has_new_head) || !self.is_loading() {
                let (index, world) = self.controller.index();
                index.refresh_all(world);
            }
            self.update_watches();
            let knows_git = self.git.was_tried && self.git.is_idle();
            if !knows_git || !self.world().knows_the_hub() || self.is_loading() {
                continue;
            }
            let mut outcome = planner::plan(self.world(), &Scope::Everything);
            if outcome.stale_head {
                self.git.note_stale_head();
                continue;
            }
            if outcome.loading {
                continue;
            }
            // A writer would ask again about a blocker after a while. A review asks once.
            let mut preflights: Vec<_> = std::mem::take(&mut outcome.preflights).into_values().flatten().collect();
            preflights.retain(|one| checked.insert((one.plan.clone(), one.target.clone(), one.incoming.moment)));
            if outcome.unsurveyed.is_empty() && preflights.is_empty() {
                return Ok(outcome);
            }
            self.preflight(preflights).await;
            self.survey(outcome.unsurveyed).await;
            self.wake_at = Some(Instant::now());
        }
    }

    /// Whether some watched object is still being read for the first time.
    fn is_loading(&mut self) -> bool {
        let (index, world) = self.controller.index();
        index.watched.objects.keys().any(|key| matches!(world.members.seen(key), Seen::Loading))
    }

    async fn preflight(&mut self, requests: Vec<PreflightRequest>) {
        let world = &mut self.controller.world;
        let run = |(_, requests)| {
            let task = Task::Preflight(Preflights { requests, plans: world.versions() });
            executor::run(task, &*self.api, &world.settings, world.now)
        };
        let by_target = gather(requests.into_iter().map(|request| (request.target.clone(), request)));
        let results = join_all(by_target.into_iter().map(run)).await;
        for (plan, target, answer) in results.into_iter().flat_map(|done| done.preflights) {
            world.preflights.entry(plan).or_default().insert(target, answer.into());
        }
    }

    /// A survey that fails is kept as one that could look at nothing, so that the diff says so.
    async fn survey(&mut self, subjects: Vec<Subject>) {
        let mut by_cluster: BTreeMap<Cluster, Vec<Subject>> = BTreeMap::new();
        for subject in subjects {
            by_cluster.entry(subject.key.cluster.clone()).or_default().push(subject);
        }
        let world = &mut self.controller.world;
        let run = |subjects: &Vec<Subject>| {
            executor::run(Task::Survey(subjects.clone()), &*self.api, &world.settings, world.now)
        };
        let results = join_all(by_cluster.values().map(run)).await;
        for (subjects, done) in by_cluster.values().zip(results) {
            let unchecked = Vec::from_iter(done.failures.first().map(|(_, error)| error.to_string()));
            for subject in subjects {
                let nothing = Survey { unchecked: unchecked.clone(), ..Survey::of(subject, world.now) };
                world.surveys.insert(subject.key.clone(), nothing);
            }
            world.surveys.extend(done.surveys);
        }
    }
}
