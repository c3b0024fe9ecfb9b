//! A history: what the clusters hold at the start, and the events that follow.
//!
//! Histories are stored in `tests/histories`. So a new field must have a default that changes nothing.

mod file;
mod random;
mod random_traffic;
mod random_volumes;

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::objects::{DNS_WEIGHT, DOOR, EDGE, MOUNTED, NAMESPACE, ROUTE, api_version_and_kind, key, object};
use crate::{
    object::Key,
    plan::{self, Version},
};

pub const PLANS: [&str; 3] = ["a", "b", "c"];

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Plan {
    /// Each object's version.
    #[serde(skip_serializing_if = "is_default")]
    pub objects: BTreeMap<&'static str, &'static str>,
    #[serde(skip_serializing_if = "is_default")]
    pub source: Option<(&'static str, &'static str)>,
    #[serde(skip_serializing_if = "is_default")]
    pub targets: Vec<&'static str>,
    #[serde(skip_serializing_if = "is_default")]
    pub overwrite: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub preserve: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub finalized: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub dependencies: bool,
    /// It says `volumeData: Migrated`.
    #[serde(skip_serializing_if = "is_default")]
    pub migrated: bool,
    /// It says `volumeData: Copy`, with this `onRevert`.
    #[serde(skip_serializing_if = "is_default")]
    pub copy: Option<&'static str>,
    /// It moves traffic by the weights in this object: the route, or each side's door.
    #[serde(skip_serializing_if = "is_default")]
    pub weights: Option<&'static str>,
    /// It has one check, of `web`.
    #[serde(skip_serializing_if = "is_default")]
    pub checks: bool,
    /// It has a hook at each point, in both directions.
    #[serde(skip_serializing_if = "is_default")]
    pub hooks: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub suspended: Option<&'static str>,
    #[serde(skip_serializing_if = "is_default")]
    pub invalid: bool,
    #[serde(rename = "pace", skip_serializing_if = "is_default")]
    pub rollout: RolloutOptions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RolloutOptions {
    /// The second target is a wave of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub waves: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub manual: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub delay: bool,
    /// The kind of a window that is open for a part of every minute.
    #[serde(skip_serializing_if = "is_default")]
    pub window: Option<&'static str>,
    /// On the plan before it in the alphabet.
    #[serde(skip_serializing_if = "is_default")]
    pub depends: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub rollback: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub eviction: Option<&'static str>,
}

pub type Tree = BTreeMap<&'static str, Plan>;

impl Plan {
    pub fn dependency(&self, name: &str) -> Option<&'static str> {
        PLANS.windows(2).find(|pair| self.rollout.depends && pair[1] == name).map(|pair| pair[0])
    }

    /// What it runs on its targets: the objects that it declares, what it may copy, and their Namespace.
    pub fn target_keys(&self) -> Vec<Key> {
        self.targets.iter().flat_map(|target| self.keys_on(target).chain([key(target, NAMESPACE)])).collect()
    }

    pub fn source_keys(&self) -> Vec<Key> {
        self.source.iter().flat_map(|(source, _)| self.keys_on(source)).collect()
    }

    fn keys_on(&self, cluster: &str) -> impl Iterator<Item = Key> {
        let mounted = self.objects.contains_key("web").then_some(MOUNTED);
        self.objects.keys().copied().chain(mounted).map(move |name| key(cluster, name))
    }

    /// Whether it stops or deletes the object called `name` on `cluster`.
    pub fn retires(&self, cluster: &str, name: &str) -> bool {
        self.objects.contains_key(name)
            && self.source.is_some_and(|(source, retire)| source == cluster && retire != "Keep")
    }

    fn traffic(&self) -> Option<Value> {
        let name = self.weights?;
        let (api_version, kind) = api_version_and_kind(name);
        let target = json!({"apiVersion": api_version, "kind": kind, "namespace": NAMESPACE, "name": name});
        let weight = |side: &str| match name {
            DOOR => json!({"for": side, "target": target, "path": format!("/metadata/annotations/{DNS_WEIGHT}")}),
            ROUTE => json!({"for": side, "cluster": EDGE, "target": target, "backend": side}),
            _ => panic!("{name} has no weights"),
        };
        let steps = json!([{"weight": 10, "pause": "2s"}, {"weight": 50}]);
        Some(json!({"weights": [weight("blue"), weight("green")], "steps": steps}))
    }

    fn hooks(&self) -> Vec<Value> {
        let points = [
            ("before-start", "BeforeStart"),
            ("before-cutover", "BeforeCutover"),
            ("after-cutover", "AfterCutover"),
            ("after-retire", "AfterRetire"),
        ];
        let hook = |(name, at)| json!({"name": name, "at": at, "job": "hook", "direction": "Both"});
        points.into_iter().filter(|_| self.hooks).map(hook).collect()
    }

    fn spec(&self, dependency: Option<&str>) -> Value {
        let rollout = &self.rollout;
        let eviction = rollout
            .eviction
            .map(|policy| json!({"evictionPolicy": policy, "maxUnavailable": 1 + u8::from(rollout.waves)}));
        let targets = self
            .targets
            .iter()
            .zip(0..)
            .map(|(cluster, index)| json!({"cluster": cluster, "wave": index * u8::from(rollout.waves)}));
        let volume_data = self.copy.map(|_| "Copy").or(self.migrated.then_some("Migrated"));
        let copy = self.copy.map(|on_revert| json!({"image": "rsync", "onRevert": on_revert}));
        let source = self.source.map(|(cluster, retire)| {
            json!({"cluster": cluster, "retire": retire, "eviction": eviction, "volumeData": volume_data,
                "volumeCopy": copy})
        });
        let service = json!({"namespace": NAMESPACE, "name": "web", "port": 80});
        let check = json!({"name": "home", "service": service, "interval": "2s", "failureLimit": 1});
        let cutover = json!({
            "approval": if rollout.manual { "Manual" } else { "Automatic" },
            "delay": if rollout.delay { "3s" } else { "0" },
            "traffic": self.traffic(),
            "checks": Vec::from_iter(self.checks.then_some(check)),
        });
        json!({
            "resources": ["manifests"],
            "source": source,
            "targets": targets.collect::<Vec<_>>(),
            "cutover": cutover,
            "hooks": self.hooks(),
            "windows": Vec::from_iter(rollout.window.map(|kind| json!({"kind": kind, "schedule": "* * * * *", "duration": "15s"}))),
            "dependsOn": Vec::from_iter(dependency),
            "healthTimeout": if self.copy.is_some() { "20s" } else { "8s" },
            "onFailure": if rollout.rollback { "Rollback" } else { "Hold" },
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// Each of these four is a commit.
    Put(&'static str, Plan),
    Remove(&'static str),
    Rename(&'static str, &'static str),
    Revert,
    /// A commit made at rest. What then happens is compared with the diff.
    Reviewed(Box<Event>),
    Approve,
    /// As `approve --discard-writes`.
    DiscardWrites,
    /// As `homeward retry`, for every plan.
    Retry,
    /// The application on this cluster stays ready and answers 500, or recovers.
    AnswerWithErrors(&'static str, bool),
    /// The Jobs of hooks fail from now on, or succeed again.
    FailJobs(bool),
    /// A container of `web` restarts there, too briefly for its pod to be seen unready.
    RestartContainer(&'static str),
    /// Someone deletes the helper pods on this cluster.
    DeleteHelpers(&'static str),
    Suspend(&'static str, bool),
    /// The cluster, or the hub, stops or starts answering.
    Outage(&'static str, bool),
    /// Its pods fail, or recover.
    Sicken(&'static str, bool),
    /// Calls fail at random, some of them after taking effect.
    Flaky(bool),
    /// Someone edits or deletes an object that a Work manages.
    Drift(&'static str, &'static str, bool),
    /// The cluster's name now leads to another cluster, which has these objects.
    Replace(&'static str, Vec<&'static str>),
    /// The name leads to the first cluster again.
    PointBack(&'static str),
    /// One of the ledger's pages, counted round those that exist, is damaged.
    LosePage(usize, PageLoss),
    Crash,
    /// Faults end, and everything runs until it is at rest.
    Settle,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum PageLoss {
    Deleted,
    Corrupted,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    pub karmada: bool,
    /// Deployments have pods, so that they can be drained. StatefulSets always have.
    pub pods: bool,
    /// A pod that is deleted takes a while to end.
    pub slow_pods: bool,
    /// Pods mount their volume claims and write to them, and every claim has something in it at the start.
    pub volumes: bool,
    /// The objects that own the Secret `token` and the ConfigMap `notes`, on each cluster that starts with them.
    #[serde(borrow)]
    pub owners: Vec<&'static str>,
    /// The version of each object on each cluster.
    pub start: BTreeMap<&'static str, BTreeMap<&'static str, &'static str>>,
    /// Each event, how many ticks follow it, and the seed that schedules those.
    pub events: Vec<(Event, u32, u64)>,
}

/// The commits so far.
#[derive(Default)]
pub struct Git(pub Vec<Tree>);

impl Git {
    pub fn head(&self) -> Tree {
        self.0.last().cloned().unwrap_or_default()
    }

    /// Every version of every plan, oldest first.
    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.0.iter().flat_map(BTreeMap::values)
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
