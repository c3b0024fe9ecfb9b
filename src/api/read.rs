//! Reading from one API server: lists, watches, and which cluster it is.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use futures::{AsyncBufReadExt, Stream, StreamExt};
use http::Method;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::time::timeout;

use super::{
    address::Address,
    calls::Listing,
    error::{Cause, Error, Result},
    identity,
    resource::{Resource, escape},
    server::{Call, DEADLINE, JSON, Server, parse, silent},
};
use crate::{
    kinds::Scale,
    object::{Json, ObjectId, Uid},
};

/// The server ends a watch after this long, so one that stays silent for longer is dead.
pub(super) const WATCH: Duration = Duration::from_secs(45);

const PAGE: usize = 250;
const LARGE_PAGE: usize = 5000;
/// A server limits a page by its number of objects, and each may have a megabyte. So a page that is longer than this is
/// broken off, and asked for again with fewer.
const PAGE_BYTES: usize = 8 << 20;

const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// What to ask of a list.
#[derive(Clone, Copy, Default)]
pub(super) struct ListOptions<'a> {
    pub labels: &'a str,
    pub metadata_only: bool,
    pub large_pages: bool,
    /// The server may answer from its cache, which can be a moment behind. That spares it reading each object from etcd.
    pub may_be_cached: bool,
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

/// The pages of one list.
struct Pages<'a> {
    server: &'a Server,
    at: &'a Address,
    path: String,
    accept: &'static str,
    /// How many objects to ask for. It follows their size.
    limit: usize,
    large_pages: bool,
    may_be_cached: bool,
}

impl Pages<'_> {
    /// `next` is the last page's token, or empty.
    async fn fetch(&mut self, next: &str) -> Result<String> {
        loop {
            // A cache sends all that it has at once. If that is too much, the pages come from etcd after all.
            let is_cached = std::mem::take(&mut self.may_be_cached);
            let from = if is_cached { "resourceVersion=0".into() } else { format!("continue={}", escape(next)) };
            let path = format!("{}&limit={}&{from}", self.path, self.limit);
            let most_bytes = if self.large_pages || self.limit == 1 { usize::MAX } else { PAGE_BYTES };
            let call = Call { accept: self.accept, most_bytes, ..Call::new(Method::GET, path, self.at) };
            match self.server.call(&call).await {
                Err(error) if error.cause == Cause::TooLarge && is_cached => {}
                Err(error) if error.cause == Cause::TooLarge => self.limit = self.limit.div_ceil(10),
                Ok(text) if text.len() < PAGE_BYTES / 4 && self.limit < PAGE => {
                    self.limit = PAGE.min(self.limit * 2);
                    return Ok(text);
                }
                text => return text.inspect_err(|error| self.server.forget_if_gone(self.at, error)),
            }
        }
    }
}

impl Server {
    /// Reads in pages, and keeps only what is wanted, so memory does not grow with other people's objects.
    /// Each object goes through `keep` as it comes, with the list's revision.
    pub async fn list<T>(
        &self,
        at: &Address,
        ListOptions { labels, metadata_only, large_pages, may_be_cached }: ListOptions<'_>,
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
        let mut path = format!("{}?labelSelector={}", resource.collection(&at.id.namespace), escape(labels));
        if !at.id.is_every() {
            let name = at.id.name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
            path += &format!("&fieldSelector={}", escape(&format!("metadata.name={name}")));
        }
        let accept = if metadata_only { METADATA } else { JSON };
        let mut pages = Pages {
            server: self,
            at,
            path,
            accept,
            limit: if large_pages { LARGE_PAGE } else { PAGE },
            large_pages,
            may_be_cached,
        };
        let mut items = Vec::new();
        let mut text = pages.fetch("").await?;
        loop {
            let Page { metadata, items: raw } = parse(&text)?;
            let revision = metadata.resource_version.parse().unwrap_or_default();
            let next = metadata.r#continue;
            // The server prepares the next page while this one is read.
            let more = async { if next.is_empty() { Ok(None) } else { pages.fetch(&next).await.map(Some) } };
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

    /// Reads the kind's CRD, if it has a scale subresource. A kind that has no CRD, or one that may not be read, has none.
    pub async fn scale(&self, resource: &Resource) -> Result<Option<Scale>> {
        if !resource.scales {
            return Ok(None);
        }
        let name = format!("{}.{}", resource.plural, resource.kind.group);
        let crd = Address::hub("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", &name);
        let at = Address { place: self.place.clone(), ..crd };
        let scale_of = |crd: Value, _| Scale::of(&crd, &resource.api_version);
        match self.list(&at, ListOptions::default(), |_| true, scale_of).await {
            Ok(mut listing) => Ok(listing.items.pop().flatten()),
            Err(error) if error.is_refusal() => Ok(None),
            Err(error) => Err(error),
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

    /// The identity as last read, unless a connection has broken since.
    pub(super) async fn identity(&self) -> Result<Uid> {
        if let Some((_, Ok(uid))) = &*self.identity.answer.lock().await
            && !self.identity.in_doubt.load(Ordering::Relaxed)
        {
            return Ok(uid.clone());
        }
        self.read_identity().await
    }

    pub(super) async fn read_identity(&self) -> Result<Uid> {
        let asked = Instant::now();
        let mut answer = self.identity.answer.lock().await;
        if let Some((_, shared)) = answer.as_ref().filter(|(came, _)| *came > asked) {
            return shared.clone();
        }
        self.identity.in_doubt.store(false, Ordering::Relaxed);
        let at = identity::address(&self.place);
        let uid = match self.list(&at, ListOptions::default(), |_| true, |object, _| object).await {
            Ok(listing) => identity::of(listing.items.first()),
            // A feed would take this to mean that its own kind has no objects.
            Err(error) if error.cause == Cause::Unserved => identity::of(None),
            Err(error) => Err(error),
        };
        answer.insert((Instant::now(), uid)).1.clone()
    }
}
