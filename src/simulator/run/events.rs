//! What each event of a history does.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Simulation, WatchEvent};
use crate::{
    api::Address,
    kinds::neighbour::POD,
    object::{Json, Key, ObjectId, marks},
    simulator::{
        disks::is_a_helper,
        history::{Event, PageLoss},
        members,
        objects::{NAMESPACE, STATE, key, place},
        oracle::{Verdict, Writer, volumes::DISCARDED},
    },
    state::{INDEX, LedgerIndex, migration, migration::Controls},
    world::Place,
};

/// Every Migration, if `plan` is empty.
fn migration_id(plan: &str) -> ObjectId {
    Address::hub(migration::API_VERSION, migration::KIND, STATE, plan).id
}

impl Simulation<'_> {
    pub(super) fn happen(&mut self, event: &Event) -> Verdict {
        self.git.apply(event);
        match *event {
            Event::Put(..) | Event::Remove(_) | Event::Rename(..) | Event::Revert => {}
            Event::Reviewed(ref commit) => self.review(commit)?,
            Event::Approve => self.approve(false),
            Event::DiscardWrites => self.approve(true),
            Event::Retry => self.retry(),
            Event::AnswerWithErrors(cluster, errs) => self.answer_with_errors(cluster, errs),
            Event::FailJobs(fail) => self.fake.0.borrow_mut().jobs_fail = fail,
            Event::RestartContainer(cluster) => self.restart_a_container(cluster),
            Event::DeleteHelpers(cluster) => self.delete_helpers(cluster),
            Event::Suspend(plan, suspended) => self.suspend(plan, suspended),
            Event::Outage(name, down) => self.set_down(place(name), down),
            Event::Sicken(cluster, sick) => self.sicken(cluster, sick)?,
            Event::Flaky(flaky) => self.fake.0.borrow_mut().flaky = flaky,
            Event::Drift(cluster, name, delete) => self.drift(&key(cluster, name), delete),
            Event::Replace(cluster, ref objects) => self.replace(cluster, objects)?,
            Event::PointBack(cluster) => self.point_back(cluster)?,
            Event::LosePage(choice, loss) => self.lose_page(choice, loss),
            Event::Crash => self.restart(),
            Event::Settle => self.settle_and_plan_again()?,
        }
        self.broadcast(Writer::Other)
    }

    /// As `approve --all` does.
    fn approve(&mut self, discards_writes: bool) {
        let servers = &mut *self.fake.0.borrow_mut();
        let migrations: Vec<Value> = servers.all(&Place::Hub, &migration_id("")).cloned().collect();
        for mut migration in migrations {
            let id = ObjectId::of(&migration);
            let mut steps = Vec::new();
            for held in migration.items("/status/holds") {
                let reason = held.text("/reason");
                if !discards_writes {
                    self.oracle.note_approval(&self.git, &id.name, reason);
                    self.oracle.note_writes_given_up(held.text("/message"));
                    steps.extend_from_slice(held.items("/steps"));
                } else if reason == "VolumeWrites" {
                    self.oracle.note_approval(&self.git, &id.name, DISCARDED);
                    steps.extend(held.items("/steps").iter().map(|step| Controls::discarding(step.text("")).into()));
                }
            }
            steps.extend_from_slice(migration.items("/spec/approved"));
            migration.set("/spec/approved", steps);
            servers.put(&Place::Hub, &id, migration);
        }
    }

    fn retry(&mut self) {
        let servers = &mut *self.fake.0.borrow_mut();
        for mut migration in Vec::from_iter(servers.all(&Place::Hub, &migration_id("")).cloned()) {
            let answers =
                migration.items("/status/retries").iter().map(|failure| Controls::retrying(failure.text("")).into());
            let approved: Vec<Value> = answers.chain(migration.items("/spec/approved").iter().cloned()).collect();
            self.oracle.hooks.retries += migration.items("/status/retries").len();
            migration.set("/spec/approved", approved);
            servers.put(&Place::Hub, &ObjectId::of(&migration), migration);
        }
    }

    fn answer_with_errors(&self, cluster: &str, errs: bool) {
        let clusters = &mut self.fake.0.borrow_mut().answer_with_errors;
        clusters.retain(|other| other != cluster);
        clusters.extend(errs.then(|| cluster.to_owned()));
    }

    fn restart_a_container(&self, cluster: &str) {
        let servers = &mut *self.fake.0.borrow_mut();
        let every_pod = ObjectId::every(POD.kind(), NAMESPACE);
        let Some(mut pod) = servers.all(&place(cluster), &every_pod).next().cloned() else { return };
        let restarts = pod.int("/status/containerStatuses/0/restartCount").unwrap_or(0);
        pod.set("/status/containerStatuses", json!([{"restartCount": restarts + 1}]));
        servers.put(&place(cluster), &ObjectId::of(&pod), pod);
    }

    fn delete_helpers(&self, cluster: &str) {
        let servers = &mut *self.fake.0.borrow_mut();
        let objects = servers.objects.get(&place(cluster)).into_iter().flatten();
        for helper in Vec::from_iter(objects.filter(|(_, pod)| is_a_helper(pod)).map(|(id, _)| id.clone())) {
            servers.remove(&place(cluster), &helper);
        }
    }

    fn suspend(&self, plan: &str, suspended: bool) {
        let servers = &mut *self.fake.0.borrow_mut();
        let id = migration_id(plan);
        if let Some(mut migration) = servers.get(&Place::Hub, &id).cloned() {
            migration.set("/spec/suspended", suspended);
            servers.put(&Place::Hub, &id, migration);
        }
    }

    pub(super) fn set_down(&mut self, place: Place, down: bool) {
        let servers = &mut *self.fake.0.borrow_mut();
        let changed = if down { servers.down.insert(place.clone()) } else { servers.down.remove(&place) };
        if changed {
            self.process.watches.entry(place).or_default().push_back(if down {
                WatchEvent::Lost
            } else {
                WatchEvent::List
            });
        }
    }

    /// No controller can know of what happens between its last read and its write, so some events wait for this.
    fn let_jobs_end(&mut self) -> Verdict {
        while self.advance_job()? {}
        Ok(())
    }

    fn let_members_catch_up(&mut self) -> Verdict {
        members::catch_up(&mut self.fake.0.borrow_mut(), &self.sick);
        self.broadcast(Writer::Other)
    }

    fn sicken(&mut self, cluster: &'static str, sick: bool) -> Verdict {
        self.let_jobs_end()?;
        if sick {
            self.sick.insert(cluster);
        } else {
            self.sick.remove(cluster);
        }
        self.let_members_catch_up()
    }

    /// Only what a Work's content is on. A change to anything else is the person's to keep.
    fn drift(&self, key: &Key, delete: bool) {
        let servers = &mut *self.fake.0.borrow_mut();
        let mut object = servers.member(key).clone();
        if object.annotation(marks::DIGEST).is_some() {
            object.set("/data/drift", "eA==");
            servers.put(&Place::Member(key.cluster.clone()), &key.id, if delete { Value::Null } else { object });
        }
    }

    fn replace(&mut self, cluster: &'static str, objects: &[&str]) -> Verdict {
        if self.first_clusters.contains_key(cluster) {
            return Ok(());
        }
        self.let_jobs_end()?;
        self.let_members_catch_up()?;
        let first = self.fake.0.borrow_mut().objects.remove(&place(cluster)).unwrap_or_default();
        self.first_clusters.insert(cluster, first);
        let versions: BTreeMap<&str, &str> = objects.iter().map(|name| (*name, "other")).collect();
        members::populate(&mut self.fake.0.borrow_mut(), cluster, &versions, &self.history.owners);
        self.reconnect(cluster)
    }

    fn point_back(&mut self, cluster: &'static str) -> Verdict {
        let Some(first) = self.first_clusters.remove(cluster) else { return Ok(()) };
        self.let_jobs_end()?;
        self.fake.0.borrow_mut().objects.insert(place(cluster), first);
        self.reconnect(cluster)
    }

    /// The watches end with their connection, and what they had yet to deliver is dropped.
    fn reconnect(&mut self, cluster: &str) -> Verdict {
        self.let_members_catch_up()?;
        self.oracle.note_switch(&self.fake.0.borrow(), &cluster.into());
        self.lose_watch(&place(cluster));
        self.process.watches.insert(place(cluster), [WatchEvent::List].into());
        Ok(())
    }

    /// Only a page that the index lists. Nothing relies on any other yet, and its loss cannot be told.
    fn lose_page(&mut self, choice: usize, loss: PageLoss) {
        let servers = &mut *self.fake.0.borrow_mut();
        let config_map = servers.get(&Place::Hub, &Address::hub("v1", "ConfigMap", STATE, INDEX).id);
        let index = config_map.and_then(|config_map| LedgerIndex::decode(config_map).unwrap()).unwrap_or_default();
        let Some(number) = index.pages.iter().cycle().nth(choice) else { return };
        let id = Address::hub("v1", "Secret", STATE, &format!("ledger-{number:02}")).id;
        let Some(mut secret) = servers.get(&Place::Hub, &id).cloned() else { return };
        match loss {
            PageLoss::Deleted => secret = Value::Null,
            PageLoss::Corrupted => secret.set("/data", json!({"page": "eA=="})),
        }
        servers.put(&Place::Hub, &id, secret);
        self.oracle.note_lost_page(&id.name);
    }
}
