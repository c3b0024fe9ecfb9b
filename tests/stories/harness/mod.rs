//! What a story is told with. `NS` in any YAML stands for the story's own namespace.

mod binaries;
mod cluster_wide;
mod clusters;
mod endpoint;
pub mod gateway;
mod git_server;
mod ledger;
mod managers;
mod nodes;
mod outcomes;
pub mod postgres;
mod programs;
mod relay;
mod repo;
mod routes;
mod running;
pub mod stand_ins;
mod tls;
mod webhook;
mod yaml;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::{self, File},
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{Command, ExitStatus},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

pub use self::{
    binaries::{release, under_test},
    clusters::{Clusters, Unshared, ends_with_this_thread, free_of_settings},
    endpoint::{Endpoint, Request, call},
    git_server::{https, listen},
    ledger::Page,
    nodes::{OnNodes, lab},
    outcomes::assert_same,
    relay::{Relay, pipe},
    repo::Repo,
    routes::*,
    running::Running,
    yaml::*,
};

pub const BLUE: &str = "blue";
pub const GREEN: &str = "green";
pub const RED: &str = "red";
pub const HUB: &str = "hub";

const PATIENCE: Duration = Duration::from_secs(90);
const KINDS: [&str; 14] = [
    "ConfigMap",
    "CronJob",
    "DaemonSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "Ingress",
    "Job",
    "PersistentVolumeClaim",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
    "StatefulSet",
];

#[track_caller]
pub fn eventually(what: &str, mut check: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !check() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// For what must not happen. It gives a faulty dispatcher time to do it.
#[track_caller]
pub fn for_a_while(what: &str, mut check: impl FnMut() -> bool) {
    for _ in 0..15 {
        assert!(check(), "it stopped being true that {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

pub fn homeward() -> Command {
    free_of_settings(Command::new(under_test()))
}

/// The exit code as a shell gives it, so that a crash names its signal: 139 is 128 and SIGSEGV.
fn code_of(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap())
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: code_of(output.status), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}{}", self.err, self.out);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.out.contains(text) || self.err.contains(text), "{text:?} is not in:\n{}{}", self.err, self.out);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON:\n{}{}", self.err, self.out))
    }
}

/// Each object's UID and content, by cluster, kind and name.
pub type Snapshot = BTreeMap<String, Value>;

pub struct Story {
    pub ns: String,
    pub state: String,
    pub repo: Repo,
    pub clusters: &'static Clusters,
    /// Added to every command.
    pub flags: Vec<String>,
    pub variables: BTreeMap<&'static str, String>,
    pub scratch: tempfile::TempDir,
    /// The build of Homeward that its commands run.
    pub binary: PathBuf,
    installed: RefCell<Vec<cluster_wide::Installed>>,
    unshared: Option<Unshared>,
}

impl Story {
    pub fn new() -> Self {
        Self::on(Clusters::shared())
    }

    /// On clusters of its own, which end with it.
    pub fn apart() -> Self {
        let unshared = Clusters::unshared();
        let mut story = Self::on(unshared.clusters);
        story.unshared = Some(unshared);
        story
    }

    pub fn on(clusters: &'static Clusters) -> Self {
        let ns = format!("story-{:08x}", fastrand::u32(..));
        let scratch = tempfile::tempdir().unwrap();
        let repo = Repo::new(&scratch.path().join("plans"), &ns);
        let binary = under_test();
        let installed = RefCell::default();
        Self {
            state: format!("{ns}-state"),
            ns,
            repo,
            clusters,
            flags: Vec::new(),
            variables: BTreeMap::new(),
            scratch,
            binary,
            installed,
            unshared: None,
        }
    }

    /// The shop runs on blue, and its manifests are in Git. Green has the namespace, and nothing in it.
    pub fn shop() -> Self {
        Self::new().with_the_shop()
    }

    pub fn with_the_shop(self) -> Self {
        let story = self;
        story.create(BLUE, &shop());
        story.create(GREEN, "");
        story.repo.commit(&[
            ("shop/manifests/settings.yaml", &settings("dark")),
            ("shop/manifests/web.yaml", &web("app:1", 2)),
        ]);
        story.await_pods(BLUE, "web", 2);
        story
    }

    /// The shop has moved to green. Also returns the clusters as they were.
    pub fn moved(more: &str) -> (Self, Snapshot) {
        let story = Self::shop();
        let start = story.snapshot();
        story.repo.commit(&[(PLAN, &moving(more))]);
        story.sync().exits(0);
        (story, start)
    }

    /// Commits `manifests` with a plan of this `spec`.
    pub fn declare(&self, spec: &str, manifests: &str) {
        self.repo.commit(&[(PLAN, &plan("shop", spec)), (MANIFESTS, manifests)]);
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = free_of_settings(Command::new(&self.binary));
        command.args(line.replace("NS", &self.ns).split_whitespace()).args(&self.flags).current_dir(&self.repo.folder);
        command.env("KUBECONFIG", &self.clusters.kubeconfig).env("HOMEWARD_STATE_NAMESPACE", &self.state);
        command.env("XDG_CACHE_HOME", self.scratch.path()).env("HOMEWARD_TIMEOUT", "90s");
        command.env("HOMEWARD_LISTEN", "127.0.0.1:0").envs(&self.variables);
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    pub fn sync(&self) -> Ran {
        self.run("sync")
    }

    /// Syncs until the plan's message says `waiting`, and checks that it does not get further by itself.
    #[track_caller]
    pub fn sync_stalls(&self, waiting: &str) -> Ran {
        let mut sync = self.spawn("sync");
        self.await_message(waiting);
        for_a_while("sync is waiting", || sync.is_running());
        sync.stop().exits(3)
    }

    /// Writes a file in the scratch folder at once, as a kubelet updates a mounted Secret, and returns its path.
    pub fn file(&self, name: &str, content: &str) -> String {
        let path = self.scratch.path().join(name);
        let new = self.scratch.path().join("new");
        fs::write(&new, content).and_then(|()| fs::rename(new, &path)).unwrap();
        path.display().to_string()
    }

    /// The clusters' kubeconfig, for a story to change.
    pub fn kubeconfig(&self) -> Value {
        documents(&fs::read_to_string(&self.clusters.kubeconfig).unwrap()).remove(0)
    }

    pub fn daemon(&self) -> Running {
        self.spawn("run --interval 200ms")
    }

    pub fn spawn(&self, line: &str) -> Running {
        self.start(&mut self.command(line))
    }

    /// Starts any program. Its output stays in the scratch folder.
    pub fn start(&self, command: &mut Command) -> Running {
        let log = self.scratch.path().join(format!("{:08x}.log", fastrand::u32(..)));
        let file = File::create(&log).unwrap();
        ends_with_this_thread(command.stdout(file.try_clone().unwrap()).stderr(file));
        Running { child: command.spawn().unwrap(), log }
    }

    /// The diff's changes as `Action cluster Kind/name`, sorted.
    #[track_caller]
    pub fn actions(&self, code: i32) -> Vec<String> {
        let diff = self.run("diff -o json").exits(code).json();
        let line = |c: &Value| {
            format!("{} {} {}/{}", text(&c["action"]), text(&c["cluster"]), text(&c["kind"]), text(&c["name"]))
        };
        let mut actions: Vec<String> =
            diff["changes"].as_array().unwrap().iter().map(|c| line(c).replace(&self.ns, "NS")).collect();
        actions.sort();
        actions
    }

    pub fn status(&self, plan: &str) -> Value {
        let migration = self.clusters.get(HUB, "Migration", &self.state, plan);
        migration.map_or(Value::Null, |migration| migration["status"].clone())
    }

    #[track_caller]
    pub fn await_phase(&self, phase: &str) {
        eventually(&format!("the plan is {phase}"), || self.status("shop")["phase"] == phase);
    }

    #[track_caller]
    pub fn await_message(&self, part: &str) {
        let part = part.replace("NS", &self.ns);
        let says = |migration: &Value| text(&migration["status"]["message"]).contains(&part);
        eventually(&format!("a plan says {part:?}"), || {
            self.clusters.list(HUB, "Migration", &self.state).iter().any(says)
        });
    }

    #[track_caller]
    pub fn await_pods(&self, cluster: &str, deployment: &str, ready: i64) {
        eventually(&format!("{deployment} has {ready} pods on {cluster}"), || {
            let status = &self.get(cluster, &format!("Deployment/{deployment}"))["status"];
            status["availableReplicas"] == ready && status["replicas"] == ready && status["updatedReplicas"] == ready
        });
    }

    /// Creates the story's namespace if need be, and these objects in it.
    pub fn create(&self, cluster: &str, yaml: &str) {
        if self.clusters.get(cluster, "Namespace", "", &self.ns).is_none() {
            self.clusters.create(cluster, "", &json!({"kind": "Namespace", "metadata": {"name": self.ns}}));
        }
        documents(&yaml.replace("NS", &self.ns))
            .iter()
            .for_each(|object| self.clusters.create(cluster, &self.ns, object));
    }

    fn split(&self, object: &str) -> (String, String) {
        let (kind, name) = object.split_once('/').unwrap();
        (kind.replace("NS", &self.ns), name.replace("NS", &self.ns))
    }

    /// `object` is `Kind/name`. Null if it does not exist.
    pub fn get(&self, cluster: &str, object: &str) -> Value {
        let (kind, name) = self.split(object);
        self.clusters.get(cluster, &kind, &self.ns, &name).unwrap_or_default()
    }

    pub fn has(&self, cluster: &str, object: &str) -> bool {
        !self.get(cluster, object).is_null()
    }

    pub fn replicas(&self, cluster: &str) -> Value {
        self.get(cluster, "Deployment/web")["spec"]["replicas"].clone()
    }

    pub fn theme(&self, cluster: &str) -> Value {
        self.get(cluster, "ConfigMap/settings")["data"]["theme"].clone()
    }

    /// A merge patch, in YAML.
    pub fn patch(&self, cluster: &str, object: &str, patch: &str) {
        let (kind, name) = self.split(object);
        self.clusters.patch(cluster, &kind, &self.ns, &name, &documents(patch)[0]);
    }

    pub fn delete(&self, cluster: &str, object: &str) {
        let (kind, name) = self.split(object);
        self.clusters.delete(cluster, &kind, &self.ns, &name);
    }

    pub fn pods(&self, cluster: &str) -> Vec<Value> {
        self.clusters.list(cluster, "Pod", &self.ns).iter().map(|pod| pod["metadata"]["uid"].clone()).collect()
    }

    pub fn works(&self) -> Vec<Value> {
        let ours = |work: &Value| work["metadata"]["labels"]["homeward.dev/installation"] == self.state;
        self.clusters.list(HUB, "Work", "").into_iter().filter(ours).collect()
    }

    pub fn work(&self, kind: &str) -> Value {
        self.works()
            .into_iter()
            .find(|work| work["spec"]["workload"]["manifests"][0]["kind"] == kind)
            .unwrap_or_default()
    }

    fn objects(&self) -> impl Iterator<Item = (String, Value)> {
        let generated = |object: &Value| ["default", "kube-root-ca.crt"].contains(&text(&object["metadata"]["name"]));
        [BLUE, GREEN].into_iter().flat_map(move |cluster| {
            let namespace =
                self.clusters.get(cluster, "Namespace", "", &self.ns).filter(|ns| ns["status"]["phase"] == "Active");
            let inside = KINDS.iter().flat_map(move |kind| self.clusters.list(cluster, kind, &self.ns));
            let named = move |object: Value| {
                (format!("{cluster} {}/{}", text(&object["kind"]), text(&object["metadata"]["name"])), object)
            };
            namespace.into_iter().chain(inside).filter(move |object| !generated(object)).map(named)
        })
    }

    pub fn snapshot(&self) -> Snapshot {
        let essence = |(name, mut object): (String, Value)| {
            object.as_object_mut().unwrap().remove("status");
            let metadata = object["metadata"].as_object_mut().unwrap();
            for field in ["resourceVersion", "generation", "managedFields", "creationTimestamp"] {
                metadata.remove(field);
            }
            // Controllers count revisions in these.
            if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
                annotations
                    .retain(|key, _| key != "deployment.kubernetes.io/revision" && !key.starts_with("deprecated."));
            }
            metadata.retain(|_, value| *value != json!({}));
            (name, object)
        };
        self.objects().map(essence).collect()
    }

    /// The resource version of everything on the members. It changes with any write.
    pub fn versions(&self) -> Snapshot {
        self.objects().map(|(name, object)| (name, object["metadata"]["resourceVersion"].clone())).collect()
    }

    #[track_caller]
    pub fn assert_is(&self, expected: &Snapshot) {
        assert_same(expected, &self.snapshot());
    }

    pub fn hub_is_empty(&self) -> bool {
        self.works().is_empty()
            && ["Secret", "Migration"].iter().all(|kind| self.clusters.list(HUB, kind, &self.state).is_empty())
    }

    /// Both clusters equal `start`, and the hub holds no Work, baseline or Migration.
    #[track_caller]
    pub fn assert_back_at(&self, start: &Snapshot) {
        self.assert_is(start);
        assert!(self.hub_is_empty(), "the hub is not empty");
    }

    #[track_caller]
    pub fn revert_to(&self, start: &Snapshot) {
        self.repo.revert();
        self.sync().exits(0);
        self.assert_back_at(start);
    }

    #[track_caller]
    pub fn assert_unmarked(&self, cluster: &str, object: &str) {
        let metadata = &self.get(cluster, object)["metadata"];
        let marks = format!("{} {}", metadata["labels"], metadata["annotations"]);
        assert!(metadata.is_object() && !marks.contains("homeward") && !marks.contains("karmada"), "{object}: {marks}");
    }

    /// From now on, Homeward reaches the members directly. Karmada's proxy does not pass dry runs on.
    pub fn bypass_the_proxy(&mut self) {
        self.flags.extend(["--members".into(), self.clusters.kubeconfig.display().to_string()]);
    }

    /// From now on, Homeward reaches `cluster` through a relay that the story can cut. It need not exist.
    pub fn relay(&mut self, cluster: &str) -> Relay {
        let (relay, members) = Relay::open(&self.clusters.kubeconfig, cluster);
        let path = self.scratch.path().join("members");
        fs::write(&path, members).unwrap();
        self.flags.extend(["--members".into(), path.display().to_string()]);
        relay
    }
}

impl Drop for Story {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.run("status").out);
        }
        self.uninstall();
        self.clear_away_its_works();
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
