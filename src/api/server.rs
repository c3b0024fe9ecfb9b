//! One API server. Every call has a deadline.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::{AsyncBufReadExt, Stream, StreamExt};
use http::Method;
use kube::Client;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    Address, Cause, Error, Listing, Resource, Result, client::Shared, discovery::escape, identity::Identity,
    limiter::Limiter,
};
use crate::{
    object::{GroupKind, Json, ObjectId},
    world::Place,
};

const DEADLINE: Duration = Duration::from_secs(20);
/// The server ends a watch after this long, so one that stays silent for longer is dead.
pub(super) const WATCH: Duration = Duration::from_secs(45);
const PAGE: usize = 250;
const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
/// A credential that is refused is looked up again, but not more often than this.
const LOG_IN_AGAIN: Duration = Duration::from_secs(2);

pub(super) struct Server {
    pub client: Client,
    pub url: String,
    /// The path of Karmada's proxy, or empty.
    pub prefix: String,
    pub discovered: Mutex<BTreeMap<(Arc<str>, GroupKind), Resource>>,
    /// Each kind in the version that it is read in.
    pub stored_as: Mutex<BTreeMap<GroupKind, Resource>>,
    pub identity: Identity,
    /// Its credential or its kubeconfig is out of date, so it is to be connected to afresh.
    pub retired: watch::Sender<bool>,
    pub place: Place,
    shared: Arc<Shared>,
    limiter: Limiter,
    since: Instant,
}

pub(super) struct Call<'a> {
    pub method: Method,
    pub path: String,
    pub body: Option<&'a Value>,
    /// The answer may quote a Secret.
    pub secret: bool,
    pub deadline: Duration,
    /// Renewing the Lease must never queue behind other work, or be stopped by its own fence.
    pub lease: bool,
    pub accept: &'static str,
}

/// What to ask of a list.
#[derive(Clone, Copy, Default)]
pub(super) struct ListOptions<'a> {
    pub labels: &'a str,
    pub metadata_only: bool,
}

impl Call<'_> {
    pub fn new(method: Method, path: String, at: &Address) -> Self {
        let lease = at.place == Place::Hub && &*at.id.kind.kind == "Lease";
        Self { method, path, body: None, secret: false, deadline: DEADLINE, lease, accept: JSON }
    }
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

pub(super) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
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

fn silent(deadline: Duration) -> Error {
    Error::new(Cause::Unreachable, format!("no answer within {} s", deadline.as_secs()))
}

impl Server {
    pub fn new(place: &Place, client: Client, url: String, prefix: String, shared: &Arc<Shared>) -> Arc<Self> {
        let (place, shared, since) = (place.clone(), shared.clone(), Instant::now());
        let (discovered, stored_as, identity) = Default::default();
        let (retired, limiter) = (watch::Sender::new(false), Limiter::new());
        Arc::new(Self { client, url, prefix, discovered, stored_as, identity, retired, place, shared, limiter, since })
    }

    pub fn is_current(&self) -> bool {
        !*self.retired.borrow() && self.client.valid_until().is_none_or(|expiry| jiff::Timestamp::now() < expiry)
    }

    fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        accept: &str,
    ) -> Result<http::Request<Vec<u8>>> {
        let request = http::Request::builder().method(method).uri(format!("{}{path}", self.prefix));
        let request = request.header("Content-Type", JSON).header("Accept", accept);
        let request = request.header("User-Agent", concat!("homeward/", env!("CARGO_PKG_VERSION")));
        let body = body.map(serde_json::to_vec).transpose().unwrap_or_default().unwrap_or_default();
        request.body(body).map_err(|error| Error::new(Cause::Refused, error.to_string()))
    }

    fn failure(&self, error: kube::Error, secret: bool) -> Error {
        if matches!(&error, kube::Error::Api(status) if status.code == 401) && self.since.elapsed() > LOG_IN_AGAIN {
            self.retired.send_replace(true);
        }
        if !matches!(error, kube::Error::Api(_)) {
            self.identity.doubt();
        }
        Error::from_kube(error, secret)
    }

    /// A call that the server is too busy for is made again when it says, for as long as half the deadline.
    pub async fn call(&self, call: &Call<'_>) -> Result<String> {
        let started = Instant::now();
        let result = loop {
            match self.attempt(call).await? {
                Err(kube::Error::Api(status)) if is_busy(&status) && started.elapsed() < call.deadline / 2 => {
                    let asked = status.details.map_or(0, |details| details.retry_after_seconds).clamp(1, 5);
                    sleep(Duration::from_secs(asked.into()).mul_f32(1.0 + fastrand::f32() / 4.0)).await;
                }
                answer => break answer.map_err(|error| self.failure(error, call.secret)),
            }
        };
        let expected = |error: &Error| matches!(error.cause, Cause::Stale | Cause::NotFound);
        self.shared.count(&self.place, verb(&call.method), result.as_ref().err().is_none_or(expected));
        result
    }

    async fn attempt(&self, call: &Call<'_>) -> Result<Result<String, kube::Error>> {
        // A step that has waited long should be planned again, not run.
        let queued = || Error::new(Cause::Unreachable, "earlier calls are still waiting for an answer");
        let turn = match call.lease {
            true => None,
            false => Some(timeout(DEADLINE / 2, self.limiter.turn()).await.map_err(|_| queued())?),
        };
        let request = self.request(call.method.clone(), &call.path, call.body, call.accept)?;
        if call.method != Method::GET && !call.lease {
            self.shared.check_fence()?;
        }
        let Ok(answer) = timeout(call.deadline, self.client.request_text(request)).await else {
            self.shared.count(&self.place, verb(&call.method), false);
            self.identity.doubt();
            return Err(silent(call.deadline));
        };
        turn.into_iter().for_each(|turn| turn.end(matches!(&answer, Err(kube::Error::Api(status)) if is_busy(status))));
        Ok(answer)
    }

    pub async fn get(&self, path: &str, deadline: Duration) -> Result<Value> {
        let call = Call {
            method: Method::GET,
            path: path.into(),
            body: None,
            secret: false,
            deadline,
            lease: false,
            accept: JSON,
        };
        parse(&self.call(&call).await?)
    }

    /// Reads in pages, and keeps only what is wanted, so memory does not grow with other people's objects.
    /// Each object goes through `keep` as it comes, with the list's revision.
    pub async fn list<T>(
        &self,
        at: &Address,
        ListOptions { labels, metadata_only }: ListOptions<'_>,
        wanted: impl Fn(&ObjectId) -> bool,
        keep: impl Fn(Value, u64) -> T,
    ) -> Result<Listing<T>> {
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
        let fetch = async |next: &str| {
            let call = Call::new(Method::GET, format!("{path}&continue={}", escape(next)), at);
            let text = self.call(&Call { accept: if metadata_only { METADATA } else { JSON }, ..call }).await;
            text.inspect_err(|error| self.forget_if_gone(at, error))
        };
        let (mut items, mut text) = (Vec::new(), fetch("").await?);
        loop {
            let Page { metadata, items: raw } = parse(&text)?;
            let (revision, next) = (metadata.resource_version.parse().unwrap_or_default(), metadata.r#continue);
            // The server prepares the next page while this one is read.
            let more = async { if next.is_empty() { Ok(None) } else { fetch(&next).await.map(Some) } };
            let read = async {
                for (index, raw) in raw.into_iter().flatten().enumerate() {
                    items.extend(open(raw, &resource, &wanted)?.map(|object| keep(object, revision)));
                    if index % 16 == 15 {
                        tokio::task::yield_now().await;
                    }
                }
                Ok(())
            };
            match futures::future::try_join(more, read).await? {
                (Some(more), ()) => text = more,
                (None, ()) => return Ok(Listing { revision, items }),
            }
        }
    }

    /// A CRD may have been deleted since it was discovered.
    fn forget_if_gone(&self, at: &Address, error: &Error) {
        if error.cause == Cause::NotFound {
            self.forget(&at.id.kind);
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
        let request = self.request(Method::GET, &format!("{}?{query}", resource.collection(namespace)), None, JSON)?;
        self.shared.count(&self.place, "watch", true);
        let body =
            timeout(WATCH + DEADLINE / 2, self.client.request_stream(request)).await.map_err(|_| silent(WATCH))?;
        let lines = Box::pin(body.map_err(|error| self.failure(error, false))?.lines());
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

    pub async fn path_to_write(&self, at: &Address) -> Result<String> {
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

/// An eviction that a disruption budget refuses is a 429 too, and says nothing of the server's load.
fn is_busy(status: &kube::core::Status) -> bool {
    status.code == 429 && !status.message.contains("disruption budget")
}

fn verb(method: &Method) -> &'static str {
    match *method {
        Method::POST => "create",
        Method::PUT => "update",
        Method::DELETE => "delete",
        _ => "read",
    }
}
