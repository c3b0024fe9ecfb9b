//! Clusters with real nodes, which `tests/nodes/lab.py` starts in a network namespace of their own.

use std::{
    env,
    fs::{self, File},
    io::{BufRead, BufReader},
    ops::{Deref, DerefMut},
    os::fd::AsFd,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Mutex, MutexGuard, OnceLock, PoisonError, mpsc},
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::Value;

use super::{BLUE, Clusters, GREEN, Ran, Story, ends_with_this_thread, eventually, text};

const LAB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nodes/lab.py");

/// A story on real nodes. While it lasts, its thread and all that it starts are on the lab's network.
pub struct OnNodes {
    story: Story,
    _network: Network,
    /// One runs at a time. They need a machine's cores, and some look for the only rsync that is running.
    _turn: MutexGuard<'static, ()>,
}

/// Takes the thread back to the network that it came from.
struct Network(File);

/// The lab's folder. It is started from a thread that lasts as long as the process.
pub fn lab() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| env::var_os("HOMEWARD_TEST_NODES").map_or_else(start_the_lab, PathBuf::from))
}

fn start_the_lab() -> PathBuf {
    let folder = tempfile::Builder::new().prefix("homeward-").tempdir().unwrap().keep();
    let mut command = Command::new("python3");
    command.args([LAB, "up"]).arg(&folder).stdout(Stdio::piped());
    let (sender, ready) = mpsc::channel();
    std::thread::spawn(move || {
        ends_with_this_thread(&mut command);
        let mut child = command.spawn().unwrap();
        sender.send(BufReader::new(child.stdout.take().unwrap()).lines().next()).unwrap();
        child.wait().unwrap();
    });
    ready.recv().unwrap().expect("the lab did not start; docs/testing.md says what it needs").unwrap();
    folder
}

fn join(network: &File) {
    move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
}

impl OnNodes {
    pub fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        static CLUSTERS: OnceLock<Clusters> = OnceLock::new();
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let pid = fs::read_to_string(lab().join("pid")).unwrap();
        let network = Network(File::open("/proc/thread-self/ns/net").unwrap());
        join(&File::open(format!("/proc/{}/ns/net", pid.trim())).unwrap());
        let story = Story::on(CLUSTERS.get_or_init(|| Clusters::connect(lab().join("kubeconfig"))));
        Self { story, _network: network, _turn: turn }
    }

    /// Makes an image of one of this machine's programs, which is its entry point.
    pub fn load_image(&self, name: &str, program: &Path) {
        let mut command = Command::new("python3");
        command.args([LAB, "image"]).arg(lab()).arg(name).arg(program);
        Ran::of(command.arg("--entrypoint").arg(program.file_name().unwrap())).exits(0);
    }

    pub fn kubectl(&self, cluster: &str) -> Command {
        let mut command = Command::new("kubectl");
        command.env("KUBECONFIG", &self.clusters.kubeconfig).args(["--context", cluster, "--namespace", &self.ns]);
        command
    }

    /// What a shell script prints in a pod. `pod` is as `kubectl exec` takes it.
    #[track_caller]
    pub fn exec(&self, cluster: &str, pod: &str, script: &str) -> String {
        Ran::of(self.kubectl(cluster).args(["exec", pod, "--", "sh", "-ec", script])).exits(0).out
    }

    #[track_caller]
    pub fn await_serving(&self, cluster: &str, workload: &str, pods: usize) {
        eventually(&format!("{workload} serves on {cluster}"), || self.serving(cluster, workload).len() == pods);
    }

    pub fn helpers(&self, cluster: &str) -> Vec<Value> {
        let mut pods = self.clusters.list(cluster, "Pod", &self.ns);
        pods.retain(|pod| text(&pod["metadata"]["name"]).starts_with("homeward-copy-"));
        pods
    }

    #[track_caller]
    pub fn await_no_helpers(&self) {
        eventually("the helper pods are gone", || [BLUE, GREEN].iter().all(|cluster| self.helpers(cluster).is_empty()));
    }
}

impl Deref for OnNodes {
    type Target = Story;

    fn deref(&self) -> &Story {
        &self.story
    }
}

impl DerefMut for OnNodes {
    fn deref_mut(&mut self) -> &mut Story {
        &mut self.story
    }
}

/// Real pods cost memory and time, so they do not stay as those of other stories do.
impl Drop for OnNodes {
    fn drop(&mut self) {
        for work in self.works() {
            let metadata = &work["metadata"];
            self.clusters.try_delete(super::HUB, "Work", text(&metadata["namespace"]), text(&metadata["name"])).ok();
        }
        for cluster in [BLUE, GREEN] {
            self.clusters.try_delete(cluster, "Namespace", "", &self.ns).ok();
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        join(&self.0);
    }
}
