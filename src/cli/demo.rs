//! `sandbox` and `demo`.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anstyle::Style;
use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    args::{self, Common, Limits, Output},
    exit::{ERROR, OK, stopped},
    output::{print, tell},
    reconcile,
};
use crate::{
    api::{Address, Api, Kube, Write},
    executor::store,
    git::Scratch,
    kinds::{self, is_generated},
    object::{Cluster, Json, Key, ObjectId},
    plan::yaml,
    report::{BOLD, DIM, GREEN, paint, table},
    sandbox::{Programs, Sandbox},
    state::migration,
    work,
    world::Place,
};

const PLAN: &str = include_str!("../../examples/shop/plan.yaml");
const SETTINGS: &str = include_str!("../../examples/shop/manifests/settings.yaml");
const WEB: &str = include_str!("../../examples/shop/manifests/web.yaml");
const OLD_SETTINGS: &str = include_str!("../../examples/start/green.yaml");
const ROUTE: &str = include_str!("../../examples/start/route.yaml");
const ROUTE_DEFINITION: &str = include_str!("../../examples/start/route.crd.yaml");
const NAMESPACE: &str = "shop";
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(200);

async fn start(programs: &args::Programs, folder: Option<PathBuf>, members: &[Cluster]) -> Result<Sandbox> {
    let args::Programs { bin_dir, old } = programs.clone();
    if let Some((stranger, _)) = old.iter().find(|(cluster, _)| !members.contains(cluster)) {
        bail!("--old names {stranger}, which is not among the members; add it to --clusters");
    }
    let programs = tokio::task::spawn_blocking(move || Programs::find(bin_dir.as_deref(), &old)).await??;
    let names: Vec<&str> = members.iter().map(Cluster::as_str).collect();
    tell(format!("Starting etcd, a hub, and the members {}...", names.join(", ")));
    Sandbox::start(&programs, folder, members).await
}

/// Runs `work` unless the process is asked to end first. Either way, a sandbox in it is dropped in good order.
async fn interruptible(work: impl Future<Output = Result<u8>>, interrupted: u8) -> Result<u8> {
    let stopped = stopped()?;
    let mut hangup = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
    tokio::select! {
        biased;
        () = stopped => Ok(interrupted),
        _ = hangup.recv() => Ok(interrupted),
        code = work => code,
    }
}

pub async fn sandbox(programs: &args::Programs, folder: Option<PathBuf>, members: &[Cluster]) -> Result<u8> {
    let serve = async {
        let mut sandbox = start(programs, folder, members).await?;
        print(format!("export KUBECONFIG='{}'\n", sandbox.kubeconfig().display().to_string().replace('\'', r"'\''")));
        tell("Ready. Each cluster is a context, and the hub's is current. Ctrl-C ends it all.");
        sandbox.watch().await.map(|()| OK)
    };
    interruptible(serve, OK).await
}

pub async fn demo(programs: &args::Programs) -> Result<u8> {
    let story = async {
        let members = ["blue", "green"].map(Cluster::from);
        let sandbox = start(programs, None, &members).await?;
        let folder = sandbox.folder().join("plans");
        let common = Common {
            repo: folder.display().to_string(),
            reference: None,
            path: None,
            kubeconfig: Some(sandbox.kubeconfig()),
            context: None,
            members: None,
            state_namespace: "homeward-system".into(),
            output: Output::Text,
            git: Default::default(),
            log: Default::default(),
        };
        let demo = Demo { api: Kube::connect(&common.access()).await?, repo: Scratch::init(&folder)?, common, members };
        demo.tell_the_story().await.map(|()| OK)
    };
    interruptible(story, ERROR).await
}

struct Demo {
    api: Kube,
    repo: Scratch,
    common: Common,
    members: [Cluster; 2],
}

type Snapshot = BTreeMap<Key, Value>;

fn chapter(title: &str) {
    print(format!("\n{}\n\n", paint(BOLD.underline(), title)));
}

fn command(line: &str) {
    print(format!("{} {}\n", paint(DIM, "$"), paint(BOLD, line)));
}

fn in_the_shop(cluster: &Cluster, api_version: &str, kind: &str) -> Address {
    Address { place: Place::Member(cluster.clone()), ..Address::hub(api_version, kind, NAMESPACE, "") }
}

fn weights(route: &Value) -> String {
    let backends = route.items("/spec/rules/0/backendRefs").iter();
    backends
        .map(|backend| format!("{}: {}", backend.text("/name"), backend.at("/weight")))
        .collect::<Vec<_>>()
        .join(", ")
}

impl Demo {
    async fn tell_the_story(&self) -> Result<()> {
        let [blue, green] = &self.members;
        chapter("1. The shop runs on blue, behind a route. Green has an older copy of its settings.");
        self.define_routes(blue).await?;
        self.create(blue, &[SETTINGS, WEB, ROUTE]).await?;
        self.create(green, &[OLD_SETTINGS]).await?;
        self.repo.commit(
            &[("shop/manifests/settings.yaml", SETTINGS), ("shop/manifests/web.yaml", WEB)],
            "Add the shop's manifests",
        )?;
        let start = self.show_when(blue, 3).await?;

        chapter("2. One commit moves it to green, and then its traffic, step by step.");
        command("git add shop/plan.yaml && git commit");
        let commit = self.repo.commit(&[("shop/plan.yaml", PLAN)], "Move the shop to green")?;
        print(format!("[{}] {}\n\n{PLAN}\n", commit.short(), commit.subject));
        self.reconcile().await?;
        let moved = self.show_when(green, 3).await?;
        ensure!(
            moved.iter().any(|(key, web)| key.cluster == *blue && web.int("/spec/replicas") == Some(0)),
            "blue was not stopped"
        );

        chapter("3. git revert moves it back. The traffic returns at once, as soon as blue is up.");
        command("git revert HEAD");
        let commit = self.repo.revert()?;
        print(format!("[{}] {}\n\n", commit.short(), commit.subject));
        self.reconcile().await?;
        let end = self.show_when(blue, 3).await?;

        chapter("4. The end equals the start.");
        let essence = |snapshot: Snapshot| -> Vec<_> {
            let objects = snapshot
                .into_iter()
                .map(|(key, object)| (key, object.at("/metadata/uid").clone(), kinds::without_server_fields(object)));
            objects.collect()
        };
        let start = essence(start);
        let end = essence(end);
        ensure!(
            start == end,
            "the clusters differ from the start:\n{}",
            crate::report::unified(&json!(start), &json!(end))
        );
        print(format!(
            "{} All {} objects on blue and green have the content and the UID that they had.\n",
            paint(GREEN, "✓"),
            start.len()
        ));
        let state = &self.common.state_namespace;
        let works = self.api.list(&Address::hub(work::API_VERSION, work::KIND, "", ""), "").await?;
        let migrations = self.api.list(&Address::hub(migration::API_VERSION, migration::KIND, state, ""), "").await?;
        let (ledger, _) = store::load(&self.api, state).await?;
        ensure!(
            works.items.is_empty() && migrations.items.is_empty() && ledger.object_records().next().is_none(),
            "the hub is not empty"
        );
        print(format!("{} The hub holds no Work, baseline or Migration.\n", paint(GREEN, "✓")));
        Ok(())
    }

    async fn define_routes(&self, cluster: &Cluster) -> Result<()> {
        for definition in yaml::parse("", ROUTE_DEFINITION).into_iter().flatten() {
            self.api.write(&Place::Member(cluster.clone()), Write::Create, &definition.value).await?;
        }
        let served = async {
            while self.api.list(&self.routes(), "").await.is_err() {
                tokio::time::sleep(POLL).await;
            }
        };
        Ok(tokio::time::timeout(PATIENCE, served).await?)
    }

    fn routes(&self) -> Address {
        in_the_shop(&self.members[0], "gateway.networking.k8s.io/v1", "HTTPRoute")
    }

    async fn create(&self, cluster: &Cluster, files: &[&str]) -> Result<()> {
        let place = Place::Member(cluster.clone());
        self.api
            .write(
                &place,
                Write::Create,
                &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}),
            )
            .await?;
        for mut document in files.iter().flat_map(|text| yaml::parse("", text)).flatten() {
            document.value.set("/metadata/namespace", NAMESPACE);
            self.api.write(&place, Write::Create, &document.value).await?;
        }
        Ok(())
    }

    async fn reconcile(&self) -> Result<()> {
        let limits = Limits { max_removals: 10, allow_check_url: Vec::new() };
        command("homeward diff");
        print(reconcile::review(&self.common, &limits).await?.text() + "\n");
        command("homeward sync");
        ensure!(
            reconcile::sync(&self.common, &limits, &Default::default(), PATIENCE).await? == OK,
            "the sync did not converge"
        );
        print("\n");
        Ok(())
    }

    async fn snapshot(&self) -> Result<Snapshot> {
        let mut snapshot = Snapshot::new();
        let routes = self.api.list(&self.routes(), "").await?.items;
        snapshot.extend(routes.into_iter().map(|route| (ObjectId::of(&route).on(&self.members[0]), route)));
        for cluster in &self.members {
            for (api_version, kind) in [("v1", "ConfigMap"), ("apps/v1", "Deployment"), ("v1", "Service")] {
                let at = in_the_shop(cluster, api_version, kind);
                let objects = self.api.list(&at, "").await?.items.into_iter().filter(|object| !is_generated(object));
                snapshot.extend(objects.map(|object| (ObjectId::of(&object).on(cluster), object)));
            }
        }
        Ok(snapshot)
    }

    /// Prints both clusters, once `cluster` has this many pods ready.
    async fn show_when(&self, cluster: &Cluster, ready: i64) -> Result<Snapshot> {
        let wait = async {
            loop {
                let snapshot = self.snapshot().await?;
                if snapshot
                    .iter()
                    .any(|(key, object)| key.cluster == *cluster && object.int("/status/readyReplicas") == Some(ready))
                {
                    return anyhow::Ok(snapshot);
                }
                tokio::time::sleep(POLL).await;
            }
        };
        let snapshot = tokio::time::timeout(PATIENCE, wait).await??;
        let row = |(key, object): (&Key, &Value)| {
            let state = match &*key.id.kind.kind {
                "Deployment" => format!(
                    "{}/{} pods ready",
                    object.int("/status/readyReplicas").unwrap_or(0),
                    object.at("/spec/replicas")
                ),
                "HTTPRoute" => weights(object),
                "Service" => object.text("/spec/clusterIP").into(),
                _ => format!("theme: {}", object.text("/data/theme")),
            };
            let cells = [
                key.cluster.to_string(),
                key.id.to_string(),
                object.text("/metadata/uid").chars().take(8).collect(),
                state,
            ];
            cells.map(|cell| (Style::new(), cell)).to_vec()
        };
        print(table(&["CLUSTER", "OBJECT", "UID", "STATE"], &snapshot.iter().map(row).collect::<Vec<_>>()));
        Ok(snapshot)
    }
}
