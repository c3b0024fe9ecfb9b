//! The engine as `diff` turns it: it reads, plans once, and writes nothing.

use std::{collections::BTreeMap, time::Instant};

use anyhow::Result;
use futures::future::join_all;

use super::Engine;
use crate::{
    executor::{self, Task},
    object::Cluster,
    planner::{self, Outcome, Scope},
    world::{Seen, Subject, Survey, World},
};

impl Engine {
    /// Reads until everything is known or known to be unreachable, and plans once.
    pub async fn review(&mut self) -> Result<Outcome> {
        loop {
            self.absorb().await?;
            self.wake_at = None;
            self.controller.world.apply_the_ledger();
            let is_loading = |(index, world): (&mut planner::Index, &mut World)| {
                index.watched.objects.keys().any(|key| matches!(world.members.seen(key), Seen::Loading))
            };
            // What has been read may name more to read.
            if std::mem::take(&mut self.git.fresh) || !is_loading(self.controller.index()) {
                let (index, world) = self.controller.index();
                index.refresh_all(world);
            }
            self.heed(false);
            let reading = !self.git.tried || self.git.again || self.git.reading.is_some();
            if !reading && self.world().knows_the_hub() && !is_loading(self.controller.index()) {
                let outcome = planner::plan(self.world(), &Scope::Everything);
                self.heed(outcome.stale_head);
                if !outcome.loading && !outcome.stale_head {
                    if outcome.unsurveyed.is_empty() {
                        return Ok(outcome);
                    }
                    self.survey(outcome.unsurveyed).await;
                    self.wake_at = Some(Instant::now());
                }
            }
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
