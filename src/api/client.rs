//! The real hub and its members, through kube.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use http::Method;
use serde_json::{Value, json};

use super::{
    address::Address,
    calls::{Api, Deleted, Listing, Write},
    config::{self, Access, Loaded},
    error::{Cause, Error, Result},
    exec::Script,
    files::{CopyMethod, Files, Look, Meter},
    listing,
    proxy::{self, Page, ServicePort},
    read::ListOptions,
    resource::{Resource, Silent, escape},
    rsync,
    server::{Call, Server, parse},
    traffic::{Shared, Traffic, lock},
};
use crate::{
    object::{Cluster, Json, Key, ObjectId, Uid, marks},
    plan::spec::is_cluster_name,
    world::Place,
};

/// How often the kubeconfig files are checked for changes.
const LOOK_AT_FILES: Duration = Duration::from_secs(2);

/// One server's connection, once it is made. Each has a lock of its own, so that one cluster's slow credential plugin
/// delays no other.
type Connection = Arc<tokio::sync::Mutex<Option<Arc<Server>>>>;

pub struct Kube {
    access: Access,
    loaded: Mutex<Arc<Loaded>>,
    karmada: bool,
    large_pages: bool,
    connections: Mutex<BTreeMap<Place, Connection>>,
    shared: Arc<Shared>,
}

fn holds_a_secret(object: &Value) -> bool {
    object.items("/spec/workload/manifests").iter().chain([object]).any(marks::holds_a_secret)
}

fn eviction_of(pod: &Value, pods: &Resource) -> Value {
    json!({
        "apiVersion": pods.evicted_in.as_deref().unwrap_or("policy/v1"),
        "kind": "Eviction",
        "metadata": {"name": pod.at("/metadata/name"), "namespace": pod.at("/metadata/namespace")},
        "deleteOptions": {"preconditions": {"uid": pod.at("/metadata/uid")}},
    })
}

impl Kube {
    pub async fn connect(access: &Access) -> anyhow::Result<Self> {
        let loaded = Mutex::new(access.load()?.into());
        let mut kube = Self {
            access: access.clone(),
            loaded,
            karmada: false,
            large_pages: false,
            connections: Mutex::default(),
            shared: Arc::default(),
        };
        let hub = kube.server(&Place::Hub).await.map_err(|error| anyhow!("{error}"))?;
        let groups = hub.groups().await.with_context(|| format!("the hub at {} cannot be read", hub.url))?;
        kube.karmada = groups.concat().iter().any(|version| version.starts_with("cluster.karmada.io/"));
        Ok(kube)
    }

    /// For a command that reads a whole cluster into memory anyway, and so gains nothing from small pages.
    pub fn with_large_pages(self) -> Self {
        Self { large_pages: true, ..self }
    }

    pub fn is_karmada(&self) -> bool {
        self.karmada
    }

    fn uses_the_proxy(&self) -> bool {
        self.karmada && self.access.members.is_none()
    }

    pub fn is_hub(&self, cluster: &Cluster) -> bool {
        !self.uses_the_proxy() && lock(&self.loaded).is_hub(cluster, self.access.context.as_deref())
    }

    /// Karmada's clusters, or else an object with just the name of each context in the members' kubeconfig.
    pub async fn describe_members(&self) -> Result<Vec<Value>> {
        if self.uses_the_proxy() {
            return Ok(self.list(&Address::hub("cluster.karmada.io/v1alpha1", "Cluster", "", ""), "").await?.items);
        }
        Ok(lock(&self.loaded).member_names().iter().map(|name| json!({"metadata": {"name": name}})).collect())
    }

    pub async fn members(&self) -> Vec<Cluster> {
        let members = self.describe_members().await.unwrap_or_default();
        let names = members.iter().map(|cluster| cluster.text("/metadata/name"));
        names.filter(|name| is_cluster_name(name)).map(Cluster::from).collect()
    }

    pub fn traffic(&self) -> Traffic {
        lock(&self.shared.traffic).clone()
    }

    pub async fn serves(&self, at: &Address) -> Result<bool> {
        Ok(self.served_version(at).await?.as_deref() == Some(&at.api_version))
    }

    /// No write starts after `deadline`. The holder of the Lease moves it on with each renewal.
    pub fn write_until(&self, deadline: Instant) {
        *lock(&self.shared.fence) = Some(deadline);
    }

    /// Takes the deadline for writes away. Call it only once every task from the last term as leader has ended, since
    /// such a task could otherwise write without the Lease.
    pub fn lift_fence(&self) {
        *lock(&self.shared.fence) = None;
    }

    /// Connects afresh whenever a kubeconfig changes. One that cannot be read leaves things as they are.
    pub async fn follow_the_files(&self) {
        let mut complained = String::new();
        loop {
            tokio::time::sleep(LOOK_AT_FILES).await;
            let loaded = match self.access.load() {
                Ok(loaded) => loaded,
                Err(error) => {
                    if complained != error.to_string() {
                        complained = error.to_string();
                        tracing::warn!("{error}; the last good one stays in use");
                    }
                    continue;
                }
            };
            complained.clear();
            if loaded.digest != lock(&self.loaded).digest {
                tracing::info!("a kubeconfig has changed");
                *lock(&self.loaded) = loaded.into();
                let connections: Vec<Connection> = lock(&self.connections).values().cloned().collect();
                for connection in connections {
                    if let Some(server) = &*connection.lock().await {
                        server.retired.send_replace(true);
                    }
                }
            }
        }
    }

    pub(super) async fn server(&self, place: &Place) -> Result<Arc<Server>> {
        let connection = lock(&self.connections).entry(place.clone()).or_default().clone();
        let mut connection = connection.lock().await;
        if let Some(server) = connection.as_ref().filter(|server| server.is_current()) {
            return Ok(server.clone());
        }
        let loaded = lock(&self.loaded).clone();
        let (config, prefix) = match place {
            Place::Member(cluster) if !self.uses_the_proxy() => (loaded.member(cluster).await, String::new()),
            Place::Member(cluster) => {
                let proxy = format!("/apis/cluster.karmada.io/v1alpha1/clusters/{}/proxy", escape(cluster.as_str()));
                (loaded.hub(self.access.context.as_deref()).await, proxy)
            }
            Place::Hub => (loaded.hub(self.access.context.as_deref()).await, String::new()),
        };
        let config = config.map_err(|error| Error::new(Cause::NoRoute, error.to_string()))?;
        let url = config.cluster_url.to_string();
        let client = config::client(config).await.inspect_err(|_| self.shared.count(place, "log in", false))?;
        Ok(connection.insert(Server::new(place, client, url, prefix, &self.shared)).clone())
    }
}

impl Kube {
    async fn run_script(&self, pod: &Key, script: &str) -> Result<Script> {
        Script::start(self.server(&Place::Member(pod.cluster.clone())).await?, &pod.id, script).await
    }

    async fn list_with<T>(
        &self,
        at: &Address,
        options: ListOptions<'_>,
        keep: impl Fn(Value) -> T,
    ) -> Result<Listing<T>> {
        let options = ListOptions { large_pages: self.large_pages, ..options };
        match self.server(&at.place).await?.list(at, options, |_| true, |object, _| keep(object)).await {
            Err(error) if error.cause == Cause::Unserved => Ok(Listing { revision: 0, items: Vec::new() }),
            result => result,
        }
    }

    /// `validation` is what the server is to do about fields that it does not know.
    async fn write_with(&self, place: &Place, how: Write, object: &Value, validation: &str) -> Result<Value> {
        let server = self.server(place).await?;
        let at = Address::of(place, object);
        let collection = server.path_to_write(&at).await?;
        let name = escape(&at.id.name).to_string();
        let eviction = match how {
            Write::Evict => Some(eviction_of(object, &server.resource(&at).await?)),
            _ => None,
        };
        let (method, path) = match how {
            Write::Create => (Method::POST, collection),
            Write::Replace => (Method::PUT, format!("{collection}/{name}")),
            Write::ReplaceStatus if server.resource(&at).await?.status_apart => {
                (Method::PUT, format!("{collection}/{name}/status"))
            }
            Write::ReplaceStatus => (Method::PUT, format!("{collection}/{name}")),
            Write::Evict => (Method::POST, format!("{collection}/{name}/eviction")),
            _ if !server.prefix.is_empty() => {
                return Err(Error::new(Cause::NoRoute, "Karmada's proxy does not pass dry runs on; pass --members"));
            }
            Write::DryRun => (Method::PUT, format!("{collection}/{name}?dryRun=All")),
            Write::DryCreate => (Method::POST, format!("{collection}?dryRun=All")),
            Write::DryDelete => (Method::DELETE, format!("{collection}/{name}?dryRun=All")),
        };
        let path = format!("{path}{}fieldValidation={validation}", if path.contains('?') { '&' } else { '?' });
        // If a DELETE has a body, the server takes its options from there and ignores the query. The dry run would
        // then be a real deletion, so it must have no body.
        let body = (how != Write::DryDelete).then(|| eviction.as_ref().unwrap_or(object));
        match server.call(&Call { body, secret: holds_a_secret(object), ..Call::new(method, path, &at) }).await {
            Err(error) if error.cause == Cause::NotFound && !matches!(how, Write::Create | Write::DryCreate) => {
                Err(Error { cause: Cause::Stale, ..error })
            }
            result => parse(&result?),
        }
    }
}

impl Api for Kube {
    async fn list(&self, at: &Address, labels: &str) -> Result<Listing> {
        self.list_with(at, ListOptions { labels, ..ListOptions::default() }, |object| object).await
    }

    async fn list_metadata_as<T>(&self, at: &Address, keep: impl Fn(Value) -> T) -> Result<Vec<T>> {
        Ok(self.list_with(at, ListOptions { metadata_only: true, ..ListOptions::default() }, keep).await?.items)
    }

    async fn list_as<T>(&self, at: &Address, keep: impl Fn(Value) -> T) -> Result<Vec<T>> {
        Ok(self.list_with(at, ListOptions::default(), keep).await?.items)
    }

    async fn served_version(&self, at: &Address) -> Result<Option<String>> {
        let every = Address { id: ObjectId::every(at.id.kind.clone(), ""), ..at.clone() };
        match self.server(&at.place).await?.resource(&every).await {
            Err(error) if error.cause == Cause::Unserved => Ok(None),
            resource => Ok(Some(resource?.api_version)),
        }
    }

    async fn write(&self, place: &Place, how: Write, object: &Value) -> Result<Value> {
        // By default the server looks for unknown fields, only to name them in a header that nobody reads.
        self.write_with(place, how, object, "Ignore").await
    }

    async fn write_strictly(&self, place: &Place, how: Write, object: &Value) -> Result<Value> {
        self.write_with(place, how, object, "Strict").await
    }

    async fn stored_version(&self, at: &Address) -> Result<Arc<str>> {
        match self.server(&at.place).await?.stored_resource(at).await {
            Err(error) if error.cause == Cause::Unserved => Ok(at.api_version.clone()),
            resource => Ok(resource?.api_version.into()),
        }
    }

    async fn identity(&self, cluster: &Cluster) -> Result<Uid> {
        self.server(&Place::Member(cluster.clone())).await?.identity().await
    }

    async fn delete(&self, place: &Place, object: &Value) -> Result<Deleted> {
        let server = self.server(place).await?;
        let at = Address::of(place, object);
        let path = format!("{}/{}", server.path_to_write(&at).await?, escape(&at.id.name));
        // A Job's default is to orphan its pods.
        let options = json!({
            "propagationPolicy": "Background",
            "preconditions": {"uid": object.at("/metadata/uid"), "resourceVersion": object.at("/metadata/resourceVersion")},
        });
        let call =
            Call { body: Some(&options), secret: holds_a_secret(object), ..Call::new(Method::DELETE, path, &at) };
        match server.call(&call).await {
            Err(error) if error.cause != Cause::NotFound => Err(error),
            Err(_) => Ok(Deleted::Unclear),
            // An object that stays for now is sent back. Some kinds are also sent back when they have gone.
            Ok(answer) => {
                let answer: Value = parse(&answer).unwrap_or_default();
                let is_gone = answer.text("/kind") == "Status" && answer.text("/status") == "Success";
                Ok(if is_gone { Deleted::Gone } else { Deleted::Unclear })
            }
        }
    }

    async fn list_files(&self, helper: &Key, look: Look) -> Result<Files> {
        listing::read(&self.run_script(helper, &listing::script(look)).await?).await
    }

    async fn copy_files(&self, from: &Key, to: &Key, method: CopyMethod, meter: &Meter) -> Result<()> {
        let client = self.run_script(from, &rsync::client_script(method)).await?;
        let (script, first_words) = rsync::server_script(&client, meter).await?;
        let server = self.run_script(to, &script).await?;
        server.write(&first_words).await?;
        rsync::join(&client, &server, method, meter).await
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    async fn get_from_service(
        &self,
        cluster: &Cluster,
        to: ServicePort<'_>,
        path: &str,
        deadline: Duration,
    ) -> Result<Page> {
        self.server(&Place::Member(cluster.clone())).await?.get_from_service(to, path, deadline).await
    }

    async fn get_from_url(&self, url: &str, deadline: Duration) -> Result<Page> {
        proxy::get_from_url(url, deadline).await
    }

    async fn log(&self, pod: &Key, container: &str, lines: usize) -> Result<String> {
        self.server(&Place::Member(pod.cluster.clone())).await?.log(&pod.id, container, lines).await
    }

    async fn resources(&self, place: &Place) -> Result<(Vec<Resource>, Vec<Silent>)> {
        self.server(place).await?.resources().await
    }
}
