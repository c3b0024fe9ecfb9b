//! Real clusters on this machine: one etcd, and an API server and a controller manager for the hub and for each
//! member. Only the node is simulated. Everything listens on loopback.

mod credentials;
mod node;
mod process;
mod programs;

use std::{
    fs,
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use tokio::{task::JoinSet, time::sleep};

pub use self::programs::Programs;
use self::{credentials::Credentials, process::Process};
use crate::object::Cluster;

const HUB: &str = "hub";
const START_UP: Duration = Duration::from_secs(180);
const HUB_CONTROLLERS: &str = "namespace,garbagecollector,clusterrole-aggregation";
const MEMBER_CONTROLLERS: &str = "namespace,garbagecollector,clusterrole-aggregation,serviceaccount,root-ca-cert-publisher,\
    deployment,replicaset,replicationcontroller,statefulset,daemonset,job,cronjob,disruption,pvc-protection,pv-protection";

/// Dropping it ends every process. So does the end of the thread that started it, however that comes.
pub struct Sandbox {
    nodes: JoinSet<()>,
    processes: Vec<Process>,
    folder: PathBuf,
    _temporary: Option<tempfile::TempDir>,
}

/// Ports that are free now. All are held until the last is found, so that none comes up twice.
fn free_ports(count: usize) -> Result<Vec<u16>> {
    let listeners = (0..count).map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<Vec<_>, _>>()?;
    listeners.iter().map(|listener| Ok(listener.local_addr()?.port())).collect()
}

impl Sandbox {
    pub async fn start(programs: &Programs, folder: Option<PathBuf>, members: &[Cluster]) -> Result<Self> {
        let names: Vec<&str> = [HUB].into_iter().chain(members.iter().map(Cluster::as_str)).collect();
        let distinct = names.iter().collect::<std::collections::BTreeSet<_>>().len() == names.len();
        ensure!(distinct && members.len() <= 16, "name at most 16 members, each once, and none of them {HUB}");
        let mut sandbox = Self::prepare(folder)?;
        let ports = free_ports(names.len() + 2)?;
        let servers: Vec<(&str, u16)> = names.iter().copied().zip(ports[2..].iter().copied()).collect();
        let credentials = Credentials::write(&sandbox.folder)?;

        let [etcd, peer] = [ports[0], ports[1]].map(|port| format!("http://127.0.0.1:{port}"));
        // All the clusters share it, so it gets four times the usual room.
        let flags = format!(
            "--data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer} \
             --initial-advertise-peer-urls={peer} --initial-cluster=default={peer} --quota-backend-bytes=8589934592"
        );
        sandbox.spawn("etcd", &programs.etcd, &flags)?;
        for (index, (name, port)) in servers.iter().enumerate() {
            let flags = format!(
                "--etcd-servers={etcd} --etcd-prefix=/{name} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
                 --secure-port={port} --endpoint-reconciler-type=none --tls-cert-file=tls.crt --tls-private-key-file=tls.key \
                 --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-issuer=https://localhost \
                 --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
                 --service-cluster-ip-range=10.{}.0.0/16 --disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
                96 + index
            );
            sandbox.spawn(name, &programs.of(name).api_server, &flags)?;
            fs::write(sandbox.folder.join(format!("kubeconfig.{name}")), credentials.kubeconfig(&servers, name))?;
        }
        for name in &names {
            let client = node::client(&sandbox.folder.join(format!("kubeconfig.{name}"))).await?;
            sandbox.wait_for(name, async || node::is_ready(&client).await).await?;
            let controllers = if *name == HUB { HUB_CONTROLLERS } else { MEMBER_CONTROLLERS };
            let flags = format!(
                "--kubeconfig=kubeconfig.{name} --controllers={controllers} --secure-port=0 --leader-elect=false \
                 --root-ca-file=ca.crt --kube-api-qps=200 --kube-api-burst=400"
            );
            sandbox.spawn(&format!("{name}-controllers"), &programs.of(name).controller_manager, &flags)?;
            if *name != HUB {
                node::register(&client).await.with_context(|| format!("adding a node to {name}"))?;
                sandbox.nodes.spawn(node::run(client));
            }
        }
        // It appears last and at once, so that a script can wait for it.
        fs::copy(sandbox.folder.join("kubeconfig.hub"), sandbox.folder.join("kubeconfig.new"))?;
        fs::rename(sandbox.folder.join("kubeconfig.new"), sandbox.kubeconfig())?;
        Ok(sandbox)
    }

    fn prepare(folder: Option<PathBuf>) -> Result<Self> {
        let mut temporary = None;
        let folder = match folder {
            Some(folder) => folder,
            None => temporary.insert(tempfile::Builder::new().prefix("homeward-").tempdir()?).path().to_owned(),
        };
        fs::create_dir_all(&folder).with_context(|| format!("creating {}", folder.display()))?;
        ensure!(
            fs::read_dir(&folder)?.next().is_none(),
            "{} is not empty; choose a new folder for --dir",
            folder.display()
        );
        // It holds an administrator's token.
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
        Ok(Self {
            nodes: JoinSet::new(),
            processes: Vec::new(),
            folder: std::path::absolute(folder)?,
            _temporary: temporary,
        })
    }

    fn spawn(&mut self, name: &str, program: &Path, flags: &str) -> Result<()> {
        self.processes.push(Process::spawn(name, program, flags.split_whitespace(), &self.folder)?);
        Ok(())
    }

    async fn wait_for(&mut self, name: &str, ready: impl AsyncFn() -> bool) -> Result<()> {
        let deadline = Instant::now() + START_UP;
        while !ready().await {
            self.processes.iter_mut().try_for_each(Process::check)?;
            if Instant::now() > deadline {
                bail!("{name} was not ready within {} s; run with --dir to keep its log", START_UP.as_secs());
            }
            sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }

    /// It has a context for each cluster, and the hub's is current.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns only if etcd has died. An API server may be stopped on purpose, to see what Homeward does then.
    pub async fn watch(&mut self) -> Result<()> {
        loop {
            self.processes[0].check()?;
            sleep(Duration::from_secs(1)).await;
        }
    }
}
