//! Random histories, and the small world that they happen in: three clusters and six objects.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    object::{Cluster, Json, Key, ObjectId},
    plan::{self, Version},
};

pub const CLUSTERS: [&str; 3] = ["blue", "green", "red"];
pub const NAMESPACE: &str = "shop";
const PLANS: [&str; 3] = ["a", "b", "c"];
/// What a plan may declare. `web` also mounts the Secret `key`, which no plan does.
const DECLARED: [&str; 5] = ["web", "api", "settings", "report", "data"];

pub fn object(name: &str, version: &str) -> Value {
    let pod = json!({"spec": {"containers": [{"name": "app", "image": format!("app:{version}")}]}});
    let (api_version, kind, mut object) = match name {
        "web" | "api" => ("apps/v1", "Deployment", json!({"spec": {"replicas": 2, "template": pod}})),
        "report" => ("batch/v1", "CronJob", json!({"spec": {"jobTemplate": {"spec": {"template": pod}}}})),
        "settings" => ("v1", "ConfigMap", json!({"data": {"version": version}})),
        "key" => ("v1", "Secret", json!({"data": {"version": if version == "1" { "MQ==" } else { "Mg==" }}})),
        "data" => ("v1", "PersistentVolumeClaim", json!({"spec": {}})),
        _ => return json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}),
    };
    if name == "web" {
        object.set("/spec/template/spec/volumes", json!([{"secret": {"secretName": "key", "optional": true}}]));
    }
    object.set("/apiVersion", api_version);
    object.set("/kind", kind);
    object.set("/metadata", json!({"name": name, "namespace": NAMESPACE}));
    object
}

pub fn names() -> impl Iterator<Item = &'static str> {
    [NAMESPACE, "key"].into_iter().chain(DECLARED)
}

pub fn key(cluster: &str, name: &str) -> Key {
    ObjectId::of(&object(name, "")).on(&Cluster::from(cluster))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Plan {
    /// Each object's version.
    pub objects: BTreeMap<&'static str, &'static str>,
    pub source: Option<(&'static str, &'static str)>,
    pub targets: Vec<&'static str>,
    pub overwrite: bool,
    pub preserve: bool,
    pub finalized: bool,
    pub dependencies: bool,
    pub suspended: Option<&'static str>,
    pub invalid: bool,
    pub pace: Pace,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pace {
    /// The second target is a wave of its own.
    pub waves: bool,
    pub manual: bool,
    pub delay: bool,
    /// The kind of a window that is open for a part of every minute.
    pub window: Option<&'static str>,
    /// On the plan before it in the alphabet.
    pub depends: bool,
    pub rollback: bool,
    pub eviction: Option<&'static str>,
}

pub type Tree = BTreeMap<&'static str, Plan>;

impl Plan {
    pub fn dependency(&self, name: &str) -> Option<&'static str> {
        PLANS.windows(2).find(|pair| self.pace.depends && pair[1] == name).map(|pair| pair[0])
    }

    fn spec(&self, dependency: Option<&str>) -> Value {
        let pace = &self.pace;
        let eviction =
            pace.eviction.map(|policy| json!({"evictionPolicy": policy, "maxUnavailable": 1 + u8::from(pace.waves)}));
        let targets = self
            .targets
            .iter()
            .zip(0..)
            .map(|(cluster, index)| json!({"cluster": cluster, "wave": index * u8::from(pace.waves)}));
        json!({
            "resources": ["manifests"],
            "source": self.source.map(|(cluster, retire)| json!({"cluster": cluster, "retire": retire, "eviction": eviction})),
            "targets": targets.collect::<Vec<_>>(),
            "cutover": {"approval": if pace.manual { "Manual" } else { "Automatic" }, "delay": if pace.delay { "3s" } else { "0" }},
            "windows": Vec::from_iter(pace.window.map(|kind| json!({"kind": kind, "schedule": "* * * * *", "duration": "15s"}))),
            "dependsOn": Vec::from_iter(dependency),
            "healthTimeout": "8s",
            "onFailure": if pace.rollback { "Rollback" } else { "Hold" },
            "conflictResolution": if self.overwrite { "Overwrite" } else { "Abort" },
            "preserveResourcesOnDeletion": self.preserve,
            "finalized": self.finalized,
            "propagateDeps": self.dependencies && self.source.is_some(),
            "suspension": self.suspended.map(|cluster| json!({"dispatchingOnClusters": {"clusterNames": [cluster]}})),
        })
    }

    pub fn render(&self, name: &str) -> Arc<Version> {
        type Rendered = HashMap<(Plan, Option<&'static str>), Arc<Version>>;
        thread_local!(static RENDERED: RefCell<Rendered> = RefCell::default());
        RENDERED.with_borrow_mut(|rendered| {
            if rendered.len() > 1000 {
                rendered.clear();
            }
            let objects = || self.objects.iter().map(|(name, version)| object(name, version)).collect();
            let render = || plan::render_values(self.spec(self.dependency(name)), objects()).into();
            rendered.entry((self.clone(), self.dependency(name))).or_insert_with(render).clone()
        })
    }
}

#[derive(Clone, Debug)]
pub enum Event {
    /// Each of these four is a commit.
    Put(&'static str, Plan),
    Remove(&'static str),
    Rename(&'static str, &'static str),
    Revert,
    /// A commit made at rest. What then happens is compared with the diff.
    Reviewed(Box<Event>),
    Approve,
    Suspend(&'static str, bool),
    /// The cluster, or the hub, stops or starts answering.
    Outage(&'static str, bool),
    /// Its pods fail, or recover.
    Sicken(&'static str, bool),
    /// Calls fail at random, some of them after taking effect.
    Flaky(bool),
    /// Someone edits or deletes an object that a Work manages.
    Drift(&'static str, &'static str, bool),
    Crash,
    /// Faults end, and everything runs until it is at rest.
    Settle,
}

#[derive(Clone)]
pub struct History {
    pub karmada: bool,
    /// Deployments have pods, so that they can be drained.
    pub pods: bool,
    /// Cluster, object and version.
    pub start: Vec<(&'static str, &'static str, &'static str)>,
    /// Each event, how many ticks follow it, and the seed that schedules those.
    pub events: Vec<(Event, u32, u64)>,
}

struct Dice {
    random: Rng,
    /// How likely each of the gates is, in percent.
    paced: u32,
    pods: bool,
}

impl Dice {
    fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, from: &[T]) -> T {
        from[self.random.usize(..from.len())]
    }

    fn route(&mut self, plan: &mut Plan) {
        let source = if self.chance(70) { "blue" } else { self.pick(&CLUSTERS) };
        let others: Vec<_> = CLUSTERS.into_iter().filter(|cluster| *cluster != source).collect();
        plan.targets = if self.chance(20 + self.paced / 2) { others } else { vec![self.pick(&others)] };
        plan.source = self.chance(85).then(|| (source, self.pick(&["Keep", "ScaleToZero", "ScaleToZero", "Delete"])));
    }

    fn pace(&mut self) -> Pace {
        let paced = self.paced;
        Pace {
            waves: self.chance(2 * paced),
            manual: self.chance(paced),
            delay: self.chance(paced),
            window: self.chance(paced).then(|| self.pick(&["Allow", "Deny"])),
            depends: self.chance(2 * paced),
            rollback: self.chance(2 * paced),
            eviction: (self.pods && self.chance(85))
                .then(|| self.pick(&["Eviction", "SoftEviction", "SoftEviction", "Delete"])),
        }
    }

    fn new_plan(&mut self) -> Plan {
        let mut plan =
            Plan { overwrite: self.chance(75), dependencies: self.chance(30), pace: self.pace(), ..Plan::default() };
        plan.objects = (0..self.random.usize(1..6))
            .map(|_| (self.pick(&DECLARED), if self.chance(8) { "broken" } else { "1" }))
            .collect();
        self.route(&mut plan);
        plan
    }

    /// `lasting` allows the policies under which a revert does not give the start.
    fn edit(&mut self, mut plan: Plan, lasting: bool) -> Plan {
        plan.invalid = false;
        match (self.random.u32(..if lasting { 13 } else { 10 }), plan.source) {
            (0 | 1, _) => drop(plan.objects.insert(self.pick(&DECLARED), self.pick(&["1", "2", "broken"]))),
            (2, _) if plan.objects.len() > 1 => drop(plan.objects.remove(self.pick(&DECLARED))),
            (3, Some((source, retire))) => {
                (plan.source, plan.targets) = (Some((plan.targets[0], retire)), vec![source])
            }
            (4 | 5, Some((source, _))) => plan.source = Some((source, self.pick(&["Keep", "ScaleToZero", "Delete"]))),
            (6, _) => plan.suspended = self.chance(70).then(|| self.pick(&CLUSTERS)),
            (7, _) => plan.invalid = true,
            (8, _) => (plan.overwrite, plan.dependencies, plan.pace) = (self.chance(60), self.chance(50), self.pace()),
            (10, _) => plan.preserve = !plan.preserve,
            (11 | 12, _) => plan.finalized = !plan.finalized,
            _ => self.route(&mut plan),
        }
        plan
    }
}

impl History {
    pub fn random(seed: u64) -> Self {
        let mut dice = Dice { random: Rng::with_seed(seed), paced: 0, pods: false };
        (dice.paced, dice.pods) = (dice.pick(&[0, 25]), dice.chance(25));
        let mut start = Vec::new();
        for cluster in CLUSTERS {
            if cluster == "blue" || dice.chance(60) {
                let (percent, version) = if cluster == "blue" { (90, "1") } else { (20, "old") };
                start.extend(
                    names()
                        .filter(|name| *name == NAMESPACE || dice.chance(percent))
                        .map(|name| (cluster, name, version)),
                );
            }
        }
        let (lasting, mut git, mut events) = (dice.chance(25), Git::default(), Vec::new());
        for _ in 0..dice.random.usize(2..14) {
            let tree = git.head();
            let existing: Vec<&str> = tree.keys().copied().collect();
            let some = if existing.is_empty() { None } else { Some(dice.pick(&existing)) };
            let event = match (dice.random.u32(..100), some) {
                (_, None) | (0..8, _) => Event::Put(dice.pick(&PLANS), dice.new_plan()),
                (8..36, Some(name)) => Event::Put(name, dice.edit(tree[name].clone(), lasting)),
                (36..42, Some(name)) => Event::Remove(name),
                (42..47, Some(name)) => Event::Rename(name, dice.pick(&PLANS)),
                (47..57, _) => Event::Revert,
                (57..60, _) => Event::Approve,
                (60..64, Some(name)) => Event::Suspend(name, dice.chance(60)),
                (64..70, _) => Event::Outage(dice.pick(&["hub", "blue", "blue", "green", "red"]), dice.chance(65)),
                (70..75, _) => Event::Sicken(dice.pick(&CLUSTERS), dice.chance(70)),
                (75..81, _) => Event::Flaky(dice.chance(80)),
                (81..85, _) => Event::Drift(dice.pick(&CLUSTERS), dice.pick(&["settings", "key"]), dice.chance(40)),
                (85..95, _) => Event::Crash,
                _ => Event::Settle,
            };
            let is_commit = matches!(event, Event::Put(..) | Event::Remove(_) | Event::Rename(..) | Event::Revert);
            git.apply(&event);
            let event = if is_commit && dice.chance(12) { Event::Reviewed(event.into()) } else { event };
            let most = dice.pick(&[10, 60, 150, 400]);
            events.push((event, dice.random.u32(..most), dice.random.u64(..)));
        }
        Self { karmada: dice.chance(40), pods: dice.pods, start, events }
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "hub: {}\nstart: {:?}", if self.karmada { "Karmada" } else { "plain" }, self.start)?;
        self.events.iter().try_for_each(|(event, ticks, _)| writeln!(f, "  {event:?}, then {ticks} ticks"))
    }
}

/// The commits so far.
#[derive(Default)]
pub struct Git(pub Vec<Tree>);

impl Git {
    pub fn head(&self) -> Tree {
        self.0.last().cloned().unwrap_or_default()
    }

    /// Commits, if the event is a commit.
    pub fn apply(&mut self, event: &Event) {
        let mut tree = self.head();
        match event {
            Event::Put(name, plan) => drop(tree.insert(name, plan.clone())),
            Event::Remove(name) => drop(tree.remove(name)),
            Event::Rename(old, new) => drop(tree.remove(old).map(|plan| tree.insert(new, plan))),
            Event::Revert => tree = self.0.iter().rev().nth(1).cloned().unwrap_or_default(),
            _ => return,
        }
        self.0.push(tree);
    }
}
