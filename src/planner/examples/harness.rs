//! A world in memory for the examples. It stands in for Git, the executor, the dispatcher and the members.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::manifests;
use crate::{
    dispatcher,
    git::Commit,
    head::{Head, Trace},
    object::{Digest, Json, Key, ObjectId, PlanName},
    plan::{self, Catalog, Plan},
    planner::{
        self, Op, Outcome, Report, Scope, Step, VolumeTask, admit, decide, decision::Next, gate::Pass,
        objects::Objects, stage,
    },
    state::{Finding, migration::Phase},
    world::{Answer, CopyResult, DryRunResult, Found, Live, Members, Place, Settings, Sighting, Survey, World},
};

const INSTALLATION: &str = "homeward-system";
/// No example takes nearly this many passes, so a planner that does has stopped making progress.
const MAX_PASSES: usize = 100;

pub struct Example {
    world: World,
    git: Catalog,
    revision: u64,
    /// Whether the clusters are surveyed when the planner asks for that.
    pub answers_surveys: bool,
    /// What each preflight finds.
    pub findings: Vec<Finding>,
}

// Setting the scene.
impl Example {
    /// The clusters blue, green and red, each with the Namespace `shop` and nothing else. It is midnight, UTC.
    pub fn new() -> Self {
        let settings = Settings { installation: INSTALLATION.into(), max_removals: 10, ..Settings::default() };
        let now: Timestamp = "2027-01-01T00:00:00Z".parse().unwrap();
        let world = World { members: Members::all_known(), now, ..World::new(settings) };
        let mut example =
            Self { world, git: Catalog::default(), revision: 0, answers_surveys: true, findings: Vec::new() };
        for cluster in ["blue", "green", "red"] {
            example.given(cluster, &[manifests::namespace()]);
        }
        example
    }

    /// `objects` run on blue, and the plan `shop` has just been committed with them.
    pub fn moving(spec: &str, objects: &[Value]) -> Self {
        let mut example = Self::new();
        example.given("blue", objects);
        example.commit("shop", spec, objects);
        example
    }

    /// The objects are on the cluster, and healthy.
    pub fn given(&mut self, cluster: &str, objects: &[Value]) {
        for object in objects {
            let key = ObjectId::of(object).on(&cluster.into());
            self.write(&key, object.clone());
            self.set_ready_pods(&key, None);
        }
    }

    /// Commits a plan. `spec` is the inside of a YAML flow mapping.
    pub fn commit(&mut self, name: &str, spec: &str, objects: &[Value]) {
        let spec: Value = serde_yaml::from_str(&format!("{{resources: [manifests], {spec}}}")).unwrap();
        let version = Ok(plan::render_values(spec, objects.to_vec()).into());
        let plan = Plan::of(name, version);
        self.git.plans.insert(name.into(), plan.into());
    }

    /// Reverts the commit that added the plan.
    pub fn revert(&mut self, name: &str) {
        self.git.plans.remove(&PlanName::from(name));
    }

    /// The workload's controller catches up: all the pods that it asks for are ready, and the others have ended.
    pub fn pods_settle(&mut self, cluster: &str, name: &str) {
        self.set_ready_pods(&self.key(cluster, name), None);
    }

    pub fn first_pod_starts(&mut self, cluster: &str, name: &str) {
        self.set_ready_pods(&self.key(cluster, name), Some(1));
    }

    pub fn pods_crash(&mut self, cluster: &str, name: &str) {
        self.set_ready_pods(&self.key(cluster, name), Some(0));
    }

    /// Its first read is under way, until it is [`Self::given`].
    pub fn is_being_read(&mut self, cluster: &str, object: &Value) {
        self.world.members.begin_to_read(ObjectId::of(object).on(&cluster.into()));
    }

    pub fn someone_deletes(&mut self, cluster: &str, name: &str) {
        self.delete(&self.key(cluster, name));
    }

    /// Deletes the object, and creates it again with another UID.
    pub fn someone_replaces(&mut self, cluster: &str, object: Value) {
        self.delete(&ObjectId::of(&object).on(&cluster.into()));
        self.given(cluster, &[object]);
    }

    /// A merge patch, by the field manager of this name.
    pub fn someone_patches(&mut self, cluster: &str, manager: &str, patch: &Value) {
        let key = ObjectId::of(patch).on(&cluster.into());
        let mut object = self.object(&key);
        json_patch::merge(&mut object, patch);
        object.set("/metadata/managedFields", json!([{"manager": manager, "operation": "Apply", "fieldsV1": {}}]));
        self.write(&key, object);
    }

    pub fn seconds_pass(&mut self, seconds: u64) {
        self.world.now += Duration::from_secs(seconds);
    }

    /// As `homeward approve` does.
    pub fn approve(&mut self, plan: &str) {
        let holds = self.report(plan).progress.holds;
        let approved: Vec<String> = holds.into_iter().flat_map(|hold| hold.steps).collect();
        let metadata = json!({"name": plan, "namespace": INSTALLATION, "uid": "1", "resourceVersion": "1"});
        let migration = json!({"apiVersion": "homeward.dev/v1alpha1", "kind": "Migration", "metadata": metadata,
            "spec": {"approved": approved}});
        self.write_to_hub(migration);
    }
}

// Asking the planner.
impl Example {
    /// Plans and carries out the steps, until none may go. Returns the writes to Works and members, in order.
    pub fn run(&mut self) -> Vec<String> {
        let mut writes = Vec::new();
        for _ in 0..MAX_PASSES {
            let Outcome { ledger, batches, mut surveys, volume_tasks, .. } = self.plan();
            let tasks = Vec::from_iter(volume_tasks.into_iter().filter_map(|(key, task)| Some((key, task?))));
            if !self.answers_surveys {
                surveys.clear();
            }
            if ledger.is_empty() && batches.is_empty() && surveys.is_empty() && tasks.is_empty() {
                return writes;
            }
            writes.extend(tasks.into_iter().filter_map(|(key, task)| self.carry_out_on_a_volume(key, &task)));
            // No two steps of a handover begin at the same moment.
            self.world.now += Duration::from_nanos(1);
            self.world.ledger.assume(ledger);
            for subject in surveys {
                self.world.surveys.insert(subject.key.clone(), Survey::of(&subject, self.world.now));
            }
            for step in batches.into_iter().flat_map(|batch| batch.steps) {
                if !matches!(step.op, Op::Confirm { .. } | Op::DryRun { .. }) {
                    writes.push(format!("{} {} on {}", step.op.verb(), step.key.id.name, step.key.cluster));
                }
                self.carry_out(step);
            }
        }
        panic!("the planner does not come to rest: {writes:#?}");
    }

    /// Stores what the planner asks for in the ledger, and stops just before the first write to anything else.
    pub fn run_until_the_first_write(&mut self) {
        for _ in 0..MAX_PASSES {
            let Outcome { ledger, batches, .. } = self.plan();
            self.world.ledger.assume(ledger);
            if !batches.is_empty() {
                return;
            }
        }
        panic!("the planner writes nothing");
    }

    /// Runs, with pods that start and stop as soon as they are asked to.
    pub fn run_to_the_end(&mut self) -> Vec<String> {
        let mut writes = Vec::new();
        loop {
            let more = self.run();
            if more.is_empty() {
                return writes;
            }
            writes.extend(more);
            for workload in self.workloads() {
                self.set_ready_pods(&workload, None);
            }
        }
    }

    /// One pass, of which nothing is carried out but the preflights.
    pub fn plan(&mut self) -> Outcome {
        loop {
            let outcome = self.plan_before_any_preflight();
            if outcome.preflights.values().all(Vec::is_empty) {
                return outcome;
            }
            for request in outcome.preflights.into_values().flatten() {
                let found = Found { findings: self.findings.clone(), ..Found::default() };
                let answer = request.answered(found, self.world.now);
                self.world.preflights.entry(request.plan).or_default().insert(request.target, answer.into());
            }
        }
    }

    pub fn plan_before_any_preflight(&mut self) -> Outcome {
        self.read_git();
        planner::plan(&self.world, &Scope::Everything)
    }

    /// The plan's phase and stage, as `homeward status` shows them.
    pub fn status(&mut self, plan: &str) -> (Phase, String) {
        let progress = self.report(plan).progress;
        (progress.phase, progress.stage.unwrap_or_default())
    }

    pub fn message(&mut self, plan: &str) -> String {
        self.report(plan).progress.message
    }

    /// The reasons of the plan's holds.
    pub fn holds(&mut self, plan: &str) -> Vec<String> {
        self.report(plan).progress.holds.into_iter().map(|hold| hold.reason).collect()
    }

    /// Why the object's next step does not go: a wait in words, or the name of a hold.
    pub fn why_not(&mut self, cluster: &str, name: &str) -> String {
        self.read_git();
        let admission = admit::admit(&self.world, &Scope::Everything);
        let objects = Objects::new(&self.world, &admission);
        let decided = decide::decide(&objects);
        let mut pass = Pass::new(&objects, &decided.decisions);
        pass.handovers = planner::handover::advance_all(&pass);
        stage::run_gates(&mut pass);
        let is_the_one = |key: &Key| key.cluster.as_str() == cluster && &*key.id.name == name;
        let step = pass.all().find(|step| is_the_one(step.object.key)).expect("no plan has that object");
        match step.next() {
            Next::Wait(wait) => wait.describe(step.object.key, step.object.plan()),
            Next::Hold(hold) => format!("held: {}", hold.reason.name()),
            other => panic!("{} does not wait: {other:?}", step.object.key),
        }
    }

    fn report(&mut self, plan: &str) -> Report {
        self.plan().plans.remove(&PlanName::from(plan)).expect("there is no such plan")
    }
}

// Standing in for everything around the planner.
impl Example {
    fn read_git(&mut self) {
        let commit = Commit { id: "head".into(), ..Commit::default() };
        let mut head = Head { commit, catalog: self.git.clone(), ..Head::default() };
        for (name, record) in self.world.ledger.plan_records() {
            head.traces.insert(name, Trace { since: record.commit.clone(), continuous: true, ..Trace::default() });
        }
        self.world.head = Some(head.into());
    }

    fn carry_out(&mut self, Step { key, op, .. }: Step) {
        self.world.confirmed.remove(&key);
        match op {
            Op::PutWork { name, manifest, shape, live, .. } => {
                let work = shape.build(shape.content(&manifest), &key.cluster, &name, INSTALLATION);
                if !shape.suspended {
                    let content = work.at("/spec/workload/manifests/0").clone();
                    self.write(&key, dispatcher::replacement(content, &shape.members_fields, live.as_deref()));
                }
                self.write_to_hub(work);
            }
            Op::DropWork(work) => {
                self.revision += 1;
                let id = ObjectId::of(&work.own.as_ref().unwrap().object.unpack());
                self.world.see(Sighting::Work(id, self.revision, None));
            }
            Op::Edit(live, edit) => self.write(&key, edit.apply(&key, &live, INSTALLATION)),
            Op::Recreate { baseline, stop } => {
                self.write(&key, planner::resurrect(&baseline, stop.as_ref(), INSTALLATION));
            }
            Op::Delete(_) => self.delete(&key),
            Op::DryRun { manifest, live, .. } => {
                let of = (manifest.digest, live.original_digest());
                self.world.dry_runs.insert(key, DryRunResult { of, refusal: None, at: self.world.now });
            }
            Op::Confirm { .. } => _ = self.world.confirmed.insert(key),
            other => panic!("no example has needed to {} an object so far", other.verb()),
        }
    }

    /// Every claim is empty, and every copy succeeds. Returns what a copy is called in the log.
    fn carry_out_on_a_volume(&mut self, key: Key, task: &VolumeTask) -> Option<String> {
        let answer =
            Answer { of: task.digest(), at: self.world.now, result: CopyResult::Done(Some(Digest::default())) };
        let VolumeTask::Copy(copy) = task else {
            self.world.copies.clean_ups.insert(key, answer);
            return None;
        };
        self.world.copies.answers.insert(key, answer);
        Some(format!("{} {} to {}", task.verb(), copy.to.claim.id.name, copy.to.claim.cluster))
    }

    /// As an API server does, it keeps the UID and the status, and counts a change of `spec` as a new generation.
    fn write(&mut self, key: &Key, mut object: Value) {
        let old = self.object(key);
        let generation = old.int("/metadata/generation").unwrap_or(0) + i64::from(old["spec"] != object["spec"]);
        let uid = if old.is_null() { json!(format!("uid-{}", self.revision)) } else { old["metadata"]["uid"].clone() };
        object.set("/metadata/generation", generation);
        object.set("/metadata/uid", uid);
        if old.has("/status") {
            object.set("/status", old["status"].clone());
        }
        self.see(key, Some(object));
    }

    /// `ready` is None if every pod is.
    fn set_ready_pods(&mut self, key: &Key, ready: Option<i64>) {
        let mut workload = self.object(key);
        let Some(replicas) = workload.int("/spec/replicas") else { return };
        let ready = ready.unwrap_or(replicas);
        let status = json!({
            "observedGeneration": workload["metadata"]["generation"],
            "replicas": replicas,
            "updatedReplicas": replicas,
            "readyReplicas": ready,
            "availableReplicas": ready,
        });
        workload.set("/status", status);
        self.see(key, Some(workload));
    }

    fn delete(&mut self, key: &Key) {
        self.see(key, None);
    }

    fn see(&mut self, key: &Key, object: Option<Value>) {
        self.revision += 1;
        let live = object.map(|object| Arc::new(Live::new(object, INSTALLATION)));
        self.world.see(Sighting::Member(key.clone(), self.revision, live));
    }

    fn write_to_hub(&mut self, object: Value) {
        self.revision += 1;
        let sighting = Sighting::new(&Place::Hub, &ObjectId::of(&object), self.revision, Some(object), INSTALLATION);
        self.world.see(sighting.unwrap());
    }

    fn object(&self, key: &Key) -> Value {
        self.world.members.seen(key).live().map_or(Value::Null, |live| live.object.unpack())
    }

    fn key(&self, cluster: &str, workload: &str) -> Key {
        ObjectId::of(&manifests::deployment(workload)).on(&cluster.into())
    }

    fn workloads(&self) -> Vec<Key> {
        let every = ObjectId::every(self.key("blue", "any").id.kind, "shop");
        let on = |cluster: &str| {
            Vec::from_iter(self.world.members.all(&every.on(&cluster.into())).map(|(key, _)| key.clone()))
        };
        ["blue", "green", "red"].into_iter().flat_map(on).collect()
    }
}
