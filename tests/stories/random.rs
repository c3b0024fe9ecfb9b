//! Seeded random histories, on real API servers and in real Git. Whatever happens, each workload always has a pod that
//! serves, and removing every plan gives the start.
//!
//! `RANDOM_FIRST_SEED` and `RANDOM_HISTORIES` choose the batch. A seed fixes the events, but not how far the daemon has
//! got at each, so a failure may need a few runs to show again.

use std::{
    fs,
    time::{Duration, Instant},
};

use fastrand::Rng;
use git2::Oid;
use serde_json::json;

use crate::harness::*;

const EVENTS: usize = 12;
const RETIRES: [&str; 3] = ["Keep", "ScaleToZero", "Delete"];

/// Approving these takes down nothing that is not replaced. `Replaced` is among them because only Homeward creates
/// objects here: one that was taken over and is then deleted by hand comes back with a new UID.
const HARMLESS_HOLDS: [&str; 3] = ["Cutover", "VolumeWrites", "Replaced"];

/// Each has a folder in Git, and at most one plan.
#[derive(Clone, Copy, Debug)]
enum App {
    /// A Deployment with its Service, ConfigMap and Secret, and a CronJob.
    Shop,
    /// A StatefulSet with its volume claim, and a custom resource.
    Store,
}

const APPS: [App; 2] = [App::Shop, App::Store];

impl App {
    fn name(self) -> &'static str {
        match self {
            Self::Shop => "shop",
            Self::Store => "store",
        }
    }

    fn workload_name(self) -> &'static str {
        match self {
            Self::Shop => "web",
            Self::Store => "db",
        }
    }

    fn plan_path(self) -> String {
        format!("{}/plan.yaml", self.name())
    }

    fn workload(self, image: &str) -> File {
        let (kind, mount) = match self {
            Self::Shop => ("Deployment", MOUNTS_SETTINGS),
            Self::Store => ("StatefulSet", MOUNTS_DATA),
        };
        let content = workload(kind, self.workload_name(), image, "replicas: 2", mount);
        File { path: format!("{}/manifests/workload.yaml", self.name()), content }
    }

    /// Its other objects. Some of them have `value` in them.
    fn others(self, value: &str) -> File {
        let content = match self {
            Self::Shop => join(&[&settings(value), &secret("key", &format!("a: {value}")), &service(""), &cron_job()]),
            Self::Store => join(&[&claim("data"), &widget(&format!("theme: {value}"))]),
        };
        File { path: format!("{}/manifests/others.yaml", self.name()), content }
    }
}

struct File {
    path: String,
    content: String,
}

/// A change that writes one file anew, and so can be made on any branch.
#[derive(Clone, Copy, Debug)]
enum Edit {
    Plan { retire: &'static str, volume_data: &'static str, approval: &'static str },
    Image(&'static str),
    Value(&'static str),
}

impl Edit {
    fn random_plan(random: &mut Rng) -> Self {
        Self::Plan {
            retire: random.choice(RETIRES).unwrap(),
            volume_data: random.choice(["Migrated", "Disposable"]).unwrap(),
            approval: random.choice(["Automatic", "Automatic", "Manual"]).unwrap(),
        }
    }

    fn random(random: &mut Rng) -> Self {
        match random.u8(..4) {
            0 | 1 => Self::random_plan(random),
            2 => Self::Image(random.choice(["app:1", "app:2", "app:broken"]).unwrap()),
            _ => Self::Value(random.choice(["dark", "light", "neon"]).unwrap()),
        }
    }

    fn file(self, app: App) -> File {
        match self {
            Self::Plan { retire, volume_data, approval } => {
                let source = format!("source: {{cluster: blue, retire: {retire}, volumeData: {volume_data}}}");
                let spec = format!("{source}, {TO_GREEN}, {OVERWRITE}, cutover: {{approval: {approval}}}");
                File { path: app.plan_path(), content: plan(app.name(), &spec) }
            }
            Self::Image(image) => app.workload(image),
            Self::Value(value) => app.others(value),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Commit(App, Edit),
    /// The edit is made on a branch that left main `age` commits ago.
    Merge {
        app: App,
        edit: Edit,
        age: usize,
    },
    /// Reverts the commit or merge of `age` commits ago.
    Revert {
        age: usize,
    },
    RemovePlan(App),
    RenamePlan(App),
    Retire(App, &'static str),
    SwapClusters(App),
    Approve,
    KillDaemon,
    EditOnGreen,
    DeleteOnGreen,
}

impl Event {
    fn random(random: &mut Rng) -> Self {
        let app = random.choice(APPS).unwrap();
        match random.u8(..21) {
            0..3 => Self::Commit(app, Edit::random(random)),
            3..6 => Self::Merge { app, edit: Edit::random(random), age: random.usize(..3) },
            6..9 => Self::Revert { age: random.choice([0, 0, 1, 2]).unwrap() },
            9 => Self::RemovePlan(app),
            10 => Self::RenamePlan(app),
            11 | 12 => Self::Retire(app, random.choice(RETIRES).unwrap()),
            13 | 14 => Self::SwapClusters(app),
            15..18 => Self::Approve,
            18 => Self::KillDaemon,
            19 => Self::EditOnGreen,
            _ => Self::DeleteOnGreen,
        }
    }
}

struct History {
    seed: u64,
    /// What has happened so far, each with the time that the daemon then had.
    told: Vec<(Event, Duration)>,
    /// Main's commits along first parents, from the one that added the manifests.
    commits: Vec<Oid>,
    daemon: Option<Running>,
    story: Story,
}

impl History {
    /// Both apps run on blue, where the Deployment owns a Secret that is in no plan. Green has a Secret to take over.
    fn begin(seed: u64) -> Self {
        let story = Story::new();
        story.define(&widgets());
        for cluster in [BLUE, GREEN] {
            story.install(cluster, &storage_class());
        }
        for file in APPS.into_iter().flat_map(|app| [app.others("dark"), app.workload("app:1")]) {
            story.create(BLUE, &file.content);
            story.repo.write(&file.path, &file.content);
        }
        story.create(BLUE, &with(&story.owned_by(BLUE, "Deployment/web"), &secret("session-key", "a: owned")));
        story.create(GREEN, &secret("key", "a: greens-own"));
        await_blue_alone(&story);
        let commits = vec![story.repo.commit(&[])];
        let daemon = Some(story.daemon());
        Self { seed, told: Vec::new(), commits, daemon, story }
    }

    /// An event that does not apply, such as a merge with conflicts, changes nothing.
    fn tell(&mut self, event: Event, pause: Duration) {
        self.told.push((event, pause));
        match event {
            Event::Approve => self.approve_what_is_harmless(),
            Event::KillDaemon => {
                self.kill_the_daemon();
                self.daemon = Some(self.story.daemon());
            }
            Event::EditOnGreen => {
                let drift = json!({"data": {"theme": "drifted"}});
                self.story.clusters.try_patch(GREEN, "ConfigMap", &self.story.ns, "settings", &drift).ok();
            }
            Event::DeleteOnGreen => {
                self.story.clusters.try_delete(GREEN, "Service", &self.story.ns, "web").ok();
            }
            _ => {
                let commit = self.change_git(event);
                self.commits.extend(commit);
            }
        }
        let deadline = Instant::now() + pause;
        while Instant::now() < deadline {
            self.assert_served();
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn change_git(&self, event: Event) -> Option<Oid> {
        let repo = &self.story.repo;
        let newest = self.commits.len() - 1;
        match event {
            Event::Commit(app, edit) => {
                let file = edit.file(app);
                Some(repo.commit(&[(&file.path, &file.content)]))
            }
            Event::Merge { app, edit, age } => {
                let file = edit.file(app);
                repo.merge(repo.branch(self.commits[newest.saturating_sub(age)], &file.path, &file.content))
            }
            Event::Revert { age } if age < newest => repo.revert_commit(self.commits[newest - age]),
            Event::RemovePlan(app) => self.plan_of(app).map(|_| repo.remove(&app.plan_path()).commit(&[])),
            Event::RenamePlan(app) => self.rewrite_plan(app, |plan| {
                exchange(plan, &format!("{{name: {}}}", app.name()), &format!("{{name: new-{}}}", app.name()))
            }),
            Event::Retire(app, retire) => self.rewrite_plan(app, |plan| {
                RETIRES.into_iter().fold(plan.to_owned(), |plan, old| plan.replace(old, retire))
            }),
            Event::SwapClusters(app) => self.rewrite_plan(app, |plan| exchange(plan, BLUE, GREEN)),
            _ => None,
        }
    }

    fn plan_of(&self, app: App) -> Option<String> {
        fs::read_to_string(self.story.repo.folder.join(app.plan_path())).ok()
    }

    fn rewrite_plan(&self, app: App, rewrite: impl Fn(&str) -> String) -> Option<Oid> {
        let rewritten = rewrite(&self.plan_of(app)?);
        Some(self.story.repo.commit(&[(&app.plan_path(), &rewritten)]))
    }

    fn approve_what_is_harmless(&self) {
        for migration in self.story.clusters.list(HUB, "Migration", &self.story.state) {
            let holds = migration["status"]["holds"].as_array().cloned().unwrap_or_default();
            if !holds.is_empty() && holds.iter().all(|hold| HARMLESS_HOLDS.contains(&text(&hold["reason"]))) {
                // The plan may be gone by now.
                self.story.run(&format!("approve {}", text(&migration["metadata"]["name"])));
            }
        }
    }

    fn kill_the_daemon(&mut self) {
        self.daemon = None;
        // Spares the wait for the dead writer's term. It may have died before it had the Lease.
        self.story.clusters.try_delete(HUB, "Lease", &self.story.state, "homeward").ok();
    }

    fn assert_served(&self) {
        for name in APPS.map(App::workload_name) {
            let serves = |cluster: &str| !self.story.serving(cluster, name).is_empty();
            // Blue is read twice, so that a handover between two reads is not taken for an outage.
            assert!(serves(BLUE) || serves(GREEN) || serves(BLUE), "no pod of {name} serves");
        }
    }

    /// Removes every plan, and lets the daemon finish.
    fn end(&mut self) {
        for app in APPS {
            self.change_git(Event::RemovePlan(app));
        }
        let history = &*self;
        let head = history.story.repo.head().to_string();
        eventually("every plan is reverted", || {
            history.assert_served();
            history.approve_what_is_harmless();
            history.daemon.as_ref().unwrap().log().contains(&format!("the head is {}", &head[..7]))
                && history.story.hub_is_empty()
        });
        self.kill_the_daemon();
        self.story.sync().exits(0);
    }
}

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("This history failed. RANDOM_FIRST_SEED={} RANDOM_HISTORIES=1 tells it again:", self.seed);
            for (event, pause) in &self.told {
                eprintln!("  {event:?}, and then {pause:?}");
            }
        }
    }
}

/// Puts `one` where the text has `other`, and the other way round.
fn exchange(content: &str, one: &str, other: &str) -> String {
    content.split(one).map(|part| part.replace(other, one)).collect::<Vec<_>>().join(other)
}

fn await_blue_alone(story: &Story) {
    for name in APPS.map(App::workload_name) {
        eventually(&format!("{name} runs on blue alone"), || {
            story.serving(BLUE, name) == ["app:1", "app:1"] && story.pods_of(GREEN, name).is_empty()
        });
    }
}

fn contents(story: &Story) -> Snapshot {
    let mut contents = story.contents();
    // A claim may hold data, so a revert retains it.
    contents.remove("green PersistentVolumeClaim/data");
    for cluster in [BLUE, GREEN] {
        let widget = story.get(cluster, WIDGET);
        let metadata = &widget["metadata"];
        contents.insert(
            format!("{cluster} Widget/w"),
            json!([metadata["labels"], metadata["annotations"], widget["spec"]]),
        );
    }
    contents
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn every_workload_always_serves_and_removing_the_plans_gives_the_start() {
    let first = setting("RANDOM_FIRST_SEED", 0);
    for seed in first..first + setting("RANDOM_HISTORIES", 3) {
        let mut history = History::begin(seed);
        let mut random = Rng::with_seed(seed);
        let start = contents(&history.story);
        let mut events = Vec::from(APPS.map(|app| Event::Commit(app, Edit::random_plan(&mut random))));
        events.extend((0..EVENTS).map(|_| Event::random(&mut random)));
        for event in events {
            // Some events land in the middle of the last one's steps, and some after it has settled.
            history.tell(event, Duration::from_millis(random.choice([0, 250, 600, 2000]).unwrap()));
        }

        history.end();
        assert_same(&start, &contents(&history.story));
        await_blue_alone(&history.story);
    }
}
