//! Real API servers, through kube. Every call has a deadline.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Context;
use futures::{AsyncBufReadExt, Stream, StreamExt};
use http::Method;
use kube::{Client, config::Kubeconfig};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::{sync::Semaphore, time::timeout};

use super::{Access, Address, Api, Cause, Error, Listing, Resource, Result, Write, config, discovery::escape};
use crate::{
    object::{Cluster, GroupKind, Json, ObjectId},
    world::Place,
};

const DEADLINE: Duration = Duration::from_secs(20);
/// The server ends a watch after this long, so one that stays silent for longer is dead.
const WATCH: Duration = Duration::from_secs(45);
const CALLS_PER_SERVER: usize = 16;
const PAGE: usize = 500;

pub(super) struct Server {
    client: Client,
    url: String,
    /// The path of Karmada's proxy, or empty.
    pub prefix: String,
    calls: Semaphore,
    pub discovered: Mutex<BTreeMap<(Arc<str>, GroupKind), Resource>>,
}

pub struct Kube {
    hub: Arc<Server>,
    karmada: bool,
    /// None if members are reached through Karmada's proxy.
    contexts: Option<Kubeconfig>,
    members: tokio::sync::Mutex<BTreeMap<Cluster, Arc<Server>>>,
    /// When the Lease runs out, if one is held. No write starts after that.
    fence: Mutex<Option<Instant>>,
}

pub(super) enum Watched {
    Changed(Value),
    Deleted(Value),
    /// The watch has got this far.
    Bookmark(u64),
}

/// An object's identity, read without parsing the rest. Most objects in a list are not ours.
#[derive(Deserialize)]
struct Peek {
    metadata: PeekMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PeekMetadata {
    name: String,
    namespace: String,
    resource_version: String,
    r#continue: String,
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|_| Error::unreadable())
}

/// The object in `raw`, if it is wanted. Items of a list have no kind of their own.
fn open(raw: &RawValue, resource: &Resource, wanted: &impl Fn(&ObjectId) -> bool) -> Result<Option<Value>> {
    let Peek { metadata } = parse(raw.get())?;
    if !wanted(&ObjectId::new(resource.kind.clone(), &metadata.namespace, &metadata.name)) {
        return Ok(None);
    }
    let mut object: Value = parse(raw.get())?;
    object.set("/apiVersion", resource.api_version.as_str());
    object.set("/kind", &*resource.kind.kind);
    Ok(Some(object))
}

fn holds_a_secret(object: &Value) -> bool {
    object.items("/spec/workload/manifests").iter().chain([object]).any(|object| ObjectId::of(object).is_secret())
}

fn eviction_of(pod: &Value) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.at("/metadata/name"), "namespace": pod.at("/metadata/namespace")},
        "deleteOptions": {"preconditions": {"uid": pod.at("/metadata/uid")}},
    })
}

fn silent(deadline: Duration) -> Error {
    Error::new(Cause::Unreachable, format!("no answer within {} s", deadline.as_secs()))
}

impl Server {
    fn new(client: Client, url: String, prefix: String) -> Arc<Self> {
        Arc::new(Self { client, url, prefix, calls: Semaphore::new(CALLS_PER_SERVER), discovered: Mutex::default() })
    }

    fn connect(config: kube::Config) -> anyhow::Result<Arc<Self>> {
        let url = config.cluster_url.to_string();
        Ok(Self::new(Client::try_from(config)?, url, String::new()))
    }

    fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<http::Request<Vec<u8>>> {
        let request = http::Request::builder().method(method).uri(format!("{}{path}", self.prefix));
        let request = request.header("Content-Type", "application/json").header("Accept", "application/json");
        let request = request.header("User-Agent", concat!("homeward/", env!("CARGO_PKG_VERSION")));
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        request.body(body).map_err(|error| Error::new(Cause::Refused, error.to_string()))
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        secret: bool,
        deadline: Duration,
    ) -> Result<String> {
        let answer = timeout(deadline, self.client.request_text(self.request(method, path, body)?)).await;
        answer.map_err(|_| silent(deadline))?.map_err(|error| Error::from_kube(error, secret))
    }

    pub async fn get(&self, path: &str, deadline: Duration) -> Result<Value> {
        parse(&self.call(Method::GET, path, None, false, deadline).await?)
    }

    /// Waits for a free slot, but not for long: a step that is old should be planned again, not run.
    async fn turn(&self, at: &Address) -> Result<Option<tokio::sync::SemaphorePermit<'_>>> {
        if is_lease(at) {
            return Ok(None);
        }
        let permit = timeout(DEADLINE / 2, self.calls.acquire()).await;
        permit
            .map(Result::ok)
            .map_err(|_| Error::new(Cause::Unreachable, "earlier calls are still waiting for an answer"))
    }

    /// Reads in pages, and keeps only what is wanted, so memory does not grow with other people's objects.
    pub async fn list(&self, at: &Address, labels: &str, wanted: impl Fn(&ObjectId) -> bool) -> Result<Listing> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: PeekMetadata,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let resource = self.resource(at).await?;
        let mut path =
            format!("{}?limit={PAGE}&labelSelector={}", resource.collection(&at.id.namespace), escape(labels));
        if !at.id.is_every() {
            let name = at.id.name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
            path += &format!("&fieldSelector={}", escape(&format!("metadata.name={name}")));
        }
        let (mut listing, mut next) = (Listing::default(), String::new());
        loop {
            let _turn = self.turn(at).await?;
            let text =
                self.call(Method::GET, &format!("{path}&continue={}", escape(&next)), None, false, DEADLINE).await;
            let text = text.inspect_err(|error| self.forget_if_gone(at, error))?;
            let page: Page<'_> = parse(&text)?;
            listing.revision = page.metadata.resource_version.parse().unwrap_or_default();
            for raw in page.items.unwrap_or_default() {
                listing.items.extend(open(raw, &resource, &wanted)?);
            }
            if page.metadata.r#continue.is_empty() {
                return Ok(listing);
            }
            next = page.metadata.r#continue;
        }
    }

    /// A CRD may have been deleted since it was discovered.
    fn forget_if_gone(&self, at: &Address, error: &Error) {
        if let (Cause::NotFound, Ok(mut known)) = (error.cause, self.discovered.lock()) {
            known.remove(&(at.api_version.clone(), at.id.kind.clone()));
        }
    }

    /// The lines of a watch from `revision` on. [`Self::event`] reads them.
    pub async fn watch(
        &self,
        resource: &Resource,
        namespace: &str,
        revision: u64,
    ) -> Result<impl Stream<Item = Result<String>> + use<>> {
        let query = format!(
            "watch=true&allowWatchBookmarks=true&resourceVersion={revision}&timeoutSeconds={}",
            WATCH.as_secs()
        );
        let request = self.request(Method::GET, &format!("{}?{query}", resource.collection(namespace)), None)?;
        let body =
            timeout(WATCH + DEADLINE / 2, self.client.request_stream(request)).await.map_err(|_| silent(WATCH))?;
        let lines = Box::pin(body.map_err(|error| Error::from_kube(error, false))?.lines());
        let deadline = tokio::time::Instant::now() + WATCH + DEADLINE / 2;
        Ok(futures::stream::unfold(lines, move |mut lines| async move {
            match tokio::time::timeout_at(deadline, lines.next()).await {
                Ok(line) => Some((line?.map_err(|error| Error::new(Cause::Unreachable, error.to_string())), lines)),
                Err(_) => Some((Err(silent(WATCH)), lines)),
            }
        }))
    }

    pub fn event(line: &str, resource: &Resource, wanted: impl Fn(&ObjectId) -> bool) -> Result<Watched> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            object: &'a RawValue,
        }
        let event: Event<'_> = parse(line)?;
        if event.r#type == "ERROR" {
            return Err(Error::from_status(&parse(event.object.get())?, false));
        }
        Ok(match (event.r#type, open(event.object, resource, &|id| event.r#type != "BOOKMARK" && wanted(id))?) {
            ("DELETED", Some(object)) => Watched::Deleted(object),
            (_, Some(object)) => Watched::Changed(object),
            (_, None) => Watched::Bookmark(
                parse::<Peek>(event.object.get())?.metadata.resource_version.parse().unwrap_or_default(),
            ),
        })
    }

    async fn path_to_write(&self, at: &Address) -> Result<String> {
        let resource = self.resource(at).await?;
        if *resource.api_version != *at.api_version {
            let message = format!(
                "{} serves {} as {}, not {}; change its apiVersion",
                at.place, at.id.kind.kind, resource.api_version, at.api_version
            );
            return Err(Error::new(Cause::Unserved, message));
        }
        Ok(resource.collection(&at.id.namespace))
    }
}

/// Renewing the Lease must never queue behind other work, or be stopped by its own fence.
fn is_lease(at: &Address) -> bool {
    at.place == Place::Hub && &*at.id.kind.kind == "Lease"
}

impl Kube {
    pub async fn connect(access: &Access) -> anyhow::Result<Self> {
        let (config, contexts) = access.load().await?;
        let hub = Server::connect(config).context("the kubeconfig's entry for the hub cannot be used")?;
        let groups =
            hub.groups().await.map_err(|error| anyhow::anyhow!("the hub at {} cannot be read: {error}", hub.url))?;
        let karmada = groups.concat().iter().any(|version| version.starts_with("cluster.karmada.io/"));
        let contexts = (!karmada || access.members.is_some()).then_some(contexts);
        Ok(Self { hub, karmada, contexts, members: Default::default(), fence: Mutex::default() })
    }

    pub fn is_karmada(&self) -> bool {
        self.karmada
    }

    pub async fn is_hub(&self, cluster: &Cluster) -> bool {
        let member = self.server(&Place::Member(cluster.clone())).await;
        member.is_ok_and(|member| member.prefix.is_empty() && member.url == self.hub.url)
    }

    pub async fn serves(&self, at: &Address) -> Result<bool> {
        match self
            .server(&at.place)
            .await?
            .path_to_write(&Address { id: ObjectId::every(at.id.kind.clone(), ""), ..at.clone() })
            .await
        {
            Err(error) if error.cause == Cause::Unserved => Ok(false),
            result => result.map(|_| true),
        }
    }

    pub fn write_until(&self, deadline: Instant) {
        if let Ok(mut fence) = self.fence.lock() {
            *fence = Some(deadline);
        }
    }

    /// For when no step of an earlier term is left that could slip through.
    pub fn lift_fence(&self) {
        if let Ok(mut fence) = self.fence.lock() {
            *fence = None;
        }
    }

    fn check_fence(&self, at: &Address) -> Result<()> {
        let open = self.fence.lock().is_ok_and(|fence| fence.is_none_or(|deadline| Instant::now() < deadline));
        if open || is_lease(at) {
            Ok(())
        } else {
            Err(Error::new(Cause::Unreachable, "this process no longer holds the Lease"))
        }
    }

    pub(super) async fn server(&self, place: &Place) -> Result<Arc<Server>> {
        let Place::Member(cluster) = place else { return Ok(self.hub.clone()) };
        let mut members = self.members.lock().await;
        if let Some(server) = members.get(cluster) {
            return Ok(server.clone());
        }
        let no_route = |message: String| Error::new(Cause::NoRoute, message);
        let server = match &self.contexts {
            None => {
                let proxy = format!("/apis/cluster.karmada.io/v1alpha1/clusters/{}/proxy", escape(cluster.as_str()));
                Server::new(self.hub.client.clone(), self.hub.url.clone(), proxy)
            }
            Some(contexts) if contexts.contexts.iter().any(|context| context.name == cluster.as_str()) => {
                let config = config::context(contexts, Some(cluster.as_str())).await;
                config.and_then(Server::connect).map_err(|error| no_route(error.to_string()))?
            }
            Some(_) => {
                return Err(no_route(format!(
                    "the kubeconfig has no context named {cluster}; add one, or pass --members"
                )));
            }
        };
        Ok(members.entry(cluster.clone()).or_insert(server).clone())
    }
}

impl Api for Kube {
    async fn list(&self, at: &Address, labels: &str) -> Result<Listing> {
        match self.server(&at.place).await?.list(at, labels, |_| true).await {
            Err(error) if error.cause == Cause::Unserved => Ok(Listing::default()),
            result => result,
        }
    }

    async fn write(&self, place: &Place, how: Write, object: &Value) -> Result<Value> {
        let (server, at) = (self.server(place).await?, Address::of(place, object));
        let (collection, name) = (server.path_to_write(&at).await?, escape(&at.id.name).to_string());
        let eviction;
        let mut body = object;
        let (method, path) = match how {
            Write::Create => (Method::POST, collection),
            Write::Replace => (Method::PUT, format!("{collection}/{name}")),
            Write::ReplaceStatus => (Method::PUT, format!("{collection}/{name}/status")),
            Write::Evict => {
                eviction = eviction_of(object);
                body = &eviction;
                (Method::POST, format!("{collection}/{name}/eviction"))
            }
            _ if !server.prefix.is_empty() => {
                return Err(Error::new(Cause::NoRoute, "Karmada's proxy does not pass dry runs on; pass --members"));
            }
            Write::DryRun => (Method::PUT, format!("{collection}/{name}?dryRun=All")),
            Write::DryCreate => (Method::POST, format!("{collection}?dryRun=All")),
            // A body would take the place of the query, and with it of the dry run.
            Write::DryDelete => (Method::DELETE, format!("{collection}/{name}?dryRun=All")),
        };
        let _turn = server.turn(&at).await?;
        self.check_fence(&at)?;
        let body = (how != Write::DryDelete).then_some(body);
        match server.call(method, &path, body, holds_a_secret(object), DEADLINE).await {
            Err(error) if error.cause == Cause::NotFound && !matches!(how, Write::Create | Write::DryCreate) => {
                Err(Error { cause: Cause::Stale, ..error })
            }
            result => parse(&result?),
        }
    }

    async fn delete(&self, place: &Place, object: &Value) -> Result<()> {
        let (server, at) = (self.server(place).await?, Address::of(place, object));
        let path = format!("{}/{}", server.path_to_write(&at).await?, escape(&at.id.name));
        // A Job's default is to orphan its pods.
        let options = json!({
            "propagationPolicy": "Background",
            "preconditions": {"uid": object.at("/metadata/uid"), "resourceVersion": object.at("/metadata/resourceVersion")},
        });
        let _turn = server.turn(&at).await?;
        self.check_fence(&at)?;
        match server.call(Method::DELETE, &path, Some(&options), holds_a_secret(object), DEADLINE).await {
            Err(error) if error.cause != Cause::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    async fn resources(&self, place: &Place) -> Result<(Vec<Resource>, Vec<String>)> {
        self.server(place).await?.resources().await
    }
}
