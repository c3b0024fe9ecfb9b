//! The clusters that all stories share, and a small blocking client for them.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
    sync::{OnceLock, mpsc},
    thread::JoinHandle,
};

use http::Method;
use kube::config::{KubeConfigOptions, Kubeconfig};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use serde_json::{Value, json};

use super::{BLUE, GREEN, HUB, RED, homeward, text};

pub struct Clusters {
    pub kubeconfig: PathBuf,
    pub karmada: bool,
    clients: BTreeMap<&'static str, kube::Client>,
    runtime: tokio::runtime::Runtime,
}

/// The developer's own `HOMEWARD_*` settings must not reach a story.
pub fn free_of_settings(mut command: Command) -> Command {
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("HOMEWARD_") && name != "HOMEWARD_BIN_DIR") {
        command.env_remove(name);
    }
    command
}

#[expect(unsafe_code, reason = "there is no safe way to run code between fork and exec")]
pub fn ends_with_this_thread(command: &mut Command) {
    // SAFETY: the closure makes one system call.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
}

struct Sandbox {
    kubeconfig: PathBuf,
    process: Pid,
    /// It returns once the sandbox has ended.
    thread: JoinHandle<()>,
}

/// Clusters that end when this is dropped.
pub struct Unshared {
    pub clusters: &'static Clusters,
    sandbox: Option<Sandbox>,
}

impl Drop for Unshared {
    fn drop(&mut self) {
        if let Some(Sandbox { process, thread, .. }) = self.sandbox.take() {
            kill_process(process, Signal::TERM).ok();
            thread.join().ok();
        }
    }
}

/// Starts a sandbox, which ends with this process at the latest.
fn sandbox(members: &'static str, old: Option<String>) -> Sandbox {
    let (sender, ready) = mpsc::channel();
    let thread = std::thread::spawn(move || {
        let mut command = homeward();
        command.args(["sandbox", "--clusters", members]).args(old.map(|old| format!("--old={old}")));
        ends_with_this_thread(command.stdout(Stdio::piped()));
        let mut child = command.spawn().unwrap();
        sender.send((Pid::from_child(&child), BufReader::new(child.stdout.take().unwrap()).lines().next())).unwrap();
        child.wait().unwrap();
    });
    let (process, line) = ready.recv().unwrap();
    let line = line.expect("the sandbox did not start").unwrap();
    Sandbox { kubeconfig: line.split('\'').nth(1).unwrap().into(), process, thread }
}

/// A kind's API version and plural, and whether it is namespaced.
pub(super) fn resource(kind: &str) -> (String, String, bool) {
    // A story's own custom kinds are written as `Kind.group` in v1, and as `Kind.version.group` in any version.
    let custom_version = |rest: &str| match rest.split_once('.') {
        Some((version, group)) if version.starts_with("v1") || version.starts_with("v2") => {
            format!("{group}/{version}")
        }
        _ => format!("{rest}/v1"),
    };
    let (kind, custom) = kind.split_once('.').map_or((kind, None), |(kind, rest)| (kind, Some(custom_version(rest))));
    let api_version = match kind {
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => "apps/v1",
        "Job" | "CronJob" => "batch/v1",
        "HorizontalPodAutoscaler" => "autoscaling/v2",
        "Ingress" | "IngressClass" => "networking.k8s.io/v1",
        "Role" | "RoleBinding" | "ClusterRole" | "ClusterRoleBinding" => "rbac.authorization.k8s.io/v1",
        "StorageClass" => "storage.k8s.io/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "ValidatingAdmissionPolicy" | "ValidatingAdmissionPolicyBinding" => "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration" => "admissionregistration.k8s.io/v1",
        "PriorityClass" => "scheduling.k8s.io/v1",
        "RuntimeClass" => "node.k8s.io/v1",
        "PodDisruptionBudget" => "policy/v1",
        "Lease" => "coordination.k8s.io/v1",
        "Work" => "work.karmada.io/v1alpha1",
        "Migration" => "homeward.dev/v1alpha1",
        _ => "v1",
    };
    let plural = match kind.to_lowercase() {
        name if name == "endpoints" => name,
        name if name.ends_with('s') => name + "es",
        name if name.ends_with('y') && !name.ends_with("ay") => name.trim_end_matches('y').to_owned() + "ies",
        name => name + "s",
    };
    let global = [
        "Namespace",
        "ClusterRole",
        "IngressClass",
        "GatewayClass",
        "StorageClass",
        "PriorityClass",
        "RuntimeClass",
        "Node",
        "CustomResource",
        "Validating",
        "Mutating",
        "Global",
    ]
    .iter()
    .any(|start| kind.starts_with(start));
    (custom.unwrap_or(api_version.into()), plural, !global)
}

/// The object's kind, as [`resource`] takes it.
pub(super) fn kind_of(object: &Value) -> String {
    match text(&object["apiVersion"]).split_once('/') {
        Some((group, version)) if group.contains('.') => format!("{}.{version}.{group}", text(&object["kind"])),
        _ => text(&object["kind"]).to_owned(),
    }
}

pub(super) fn path(kind: &str, namespace: &str) -> String {
    let (api_version, plural, namespaced) = resource(kind);
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope = if namespaced && !namespace.is_empty() { format!("/namespaces/{namespace}") } else { String::new() };
    format!("/{root}/{api_version}{scope}/{plural}")
}

impl Clusters {
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Clusters> = OnceLock::new();
        SHARED.get_or_init(|| {
            let start = || sandbox("blue,green,red", std::env::var("HOMEWARD_TEST_OLD").ok()).kubeconfig;
            Self::connect(std::env::var_os("HOMEWARD_TEST_KUBECONFIG").map_or_else(start, PathBuf::from))
        })
    }

    /// A plain hub with blue and green, for a story that breaks what the others need.
    pub fn unshared() -> Unshared {
        let sandbox = sandbox("blue,green", None);
        Unshared { clusters: Box::leak(Box::new(Self::connect(sandbox.kubeconfig.clone()))), sandbox: Some(sandbox) }
    }

    /// A plain hub, with Kubernetes 1.21 on blue, 1.25 on red, and the current one on green.
    pub fn old() -> &'static Self {
        static OLD: OnceLock<Clusters> = OnceLock::new();
        OLD.get_or_init(|| Self::connect(sandbox("blue,green,red", Some("blue=1.21,red=1.25".into())).kubeconfig))
    }

    pub fn connect(kubeconfig: PathBuf) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let client = |name: &'static str| {
            let options = KubeConfigOptions { context: (name != HUB).then(|| name.into()), ..Default::default() };
            let config = kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(&kubeconfig).unwrap(), &options);
            (name, runtime.block_on(async { kube::Client::try_from(config.await.unwrap()).unwrap() }))
        };
        let contexts = Kubeconfig::read_from(&kubeconfig).unwrap().contexts;
        let known = [BLUE, GREEN, RED].into_iter().filter(|name| contexts.iter().any(|context| context.name == *name));
        let clients = known.chain([HUB]).map(client).collect();
        let mut clusters =
            Self { kubeconfig: std::path::absolute(&kubeconfig).unwrap(), karmada: false, clients, runtime };
        clusters.karmada = clusters.call(HUB, Method::GET, "/apis/cluster.karmada.io", None).is_ok();
        clusters
    }

    /// Runs a task with a cluster's client, until the handle is aborted.
    pub fn spawn<F>(&self, cluster: &str, task: impl FnOnce(kube::Client) -> F) -> tokio::task::JoinHandle<()>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.runtime.spawn(task(self.clients[cluster].clone()))
    }

    pub fn is_up(&self, cluster: &str) -> bool {
        self.runtime
            .block_on(self.clients[cluster].request_text(http::Request::get("/readyz").body(Vec::new()).unwrap()))
            .is_ok()
    }

    pub fn call(
        &self,
        cluster: &str,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, (u16, String)> {
        let content = match method {
            Method::PATCH if path.contains("force=") => "application/apply-patch+yaml",
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("Content-Type", content)
            .header("User-Agent", "a-colleague");
        let request = request.body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default()).unwrap();
        self.runtime.block_on(self.clients[cluster].request(request)).map_err(|error| match error {
            kube::Error::Api(status) => (status.code, status.message),
            error => panic!("{cluster}{path}: {error}"),
        })
    }

    fn read(&self, cluster: &str, path: &str) -> Option<Value> {
        match self.call(cluster, Method::GET, path, None) {
            Err((404, _)) => None,
            result => Some(result.unwrap()),
        }
    }

    pub fn get(&self, cluster: &str, kind: &str, namespace: &str, name: &str) -> Option<Value> {
        self.read(cluster, &format!("{}/{name}", path(kind, namespace)))
    }

    /// Whether the cluster's discovery has this kind in this version.
    pub fn serves(&self, cluster: &str, api_version: &str, kind: &str) -> bool {
        let Ok(listed) = self.call(cluster, Method::GET, &format!("/apis/{api_version}"), None) else { return false };
        listed["resources"].as_array().into_iter().flatten().any(|resource| resource["kind"] == kind)
    }

    pub fn list(&self, cluster: &str, kind: &str, namespace: &str) -> Vec<Value> {
        let mut items = self
            .read(cluster, &path(kind, namespace))
            .map_or(Vec::new(), |list| list["items"].as_array().unwrap().clone());
        items.iter_mut().for_each(|item| item["kind"] = json!(kind));
        items
    }

    pub fn try_create(&self, cluster: &str, namespace: &str, object: &Value) -> Result<Value, (u16, String)> {
        self.post(cluster, namespace, object, "")
    }

    /// Asks admission about an object, and creates nothing.
    pub fn dry_create(&self, cluster: &str, namespace: &str, object: &Value) -> Result<Value, (u16, String)> {
        self.post(cluster, namespace, object, "?dryRun=All")
    }

    fn post(&self, cluster: &str, namespace: &str, object: &Value, query: &str) -> Result<Value, (u16, String)> {
        let kind = kind_of(object);
        let mut object = object.clone();
        object["apiVersion"] = json!(resource(&kind).0);
        self.call(cluster, Method::POST, &(path(&kind, namespace) + query), Some(&object))
    }

    pub fn create(&self, cluster: &str, namespace: &str, object: &Value) {
        self.try_create(cluster, namespace, object).unwrap();
    }

    pub fn replace(&self, cluster: &str, object: &Value) {
        let kind = text(&object["kind"]);
        let metadata = &object["metadata"];
        let path = format!("{}/{}", path(kind, text(&metadata["namespace"])), text(&metadata["name"]));
        self.call(cluster, Method::PUT, &path, Some(object)).unwrap();
    }

    pub fn patch(&self, cluster: &str, kind: &str, namespace: &str, name: &str, patch: &Value) {
        self.try_patch(cluster, kind, namespace, name, patch).unwrap();
    }

    pub fn try_patch(
        &self,
        cluster: &str,
        kind: &str,
        namespace: &str,
        name: &str,
        patch: &Value,
    ) -> Result<Value, (u16, String)> {
        self.call(cluster, Method::PATCH, &format!("{}/{name}", path(kind, namespace)), Some(patch))
    }

    pub fn delete(&self, cluster: &str, kind: &str, namespace: &str, name: &str) {
        self.try_delete(cluster, kind, namespace, name).unwrap();
    }

    pub fn try_delete(&self, cluster: &str, kind: &str, namespace: &str, name: &str) -> Result<Value, (u16, String)> {
        let options = json!({"propagationPolicy": "Background"});
        self.call(cluster, Method::DELETE, &format!("{}/{name}", path(kind, namespace)), Some(&options))
    }
}
