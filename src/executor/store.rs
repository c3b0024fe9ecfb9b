//! Reads and writes the ledger's Secrets and their index.

use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::{sync::watch, task::block_in_place};

use super::Executor;
use crate::{
    api::{Address, Api, Cause, Error, Result, Write},
    object::Json,
    state::{
        INDEX, Ledger, LedgerIndex, Page, Revision,
        page::{PageSecret, header},
    },
    world::Place,
};

/// No request is still on its way to the hub after this long.
const LATEST_WRITE: jiff::SignedDuration = jiff::SignedDuration::from_mins(10);

/// Each may have a few megabytes in memory while it is written.
pub const PAGES_AT_ONCE: usize = 4;

/// The ledger, and the Secrets that it no longer uses.
pub async fn load(api: &impl Api, namespace: &str) -> Result<(Ledger, Vec<Value>)> {
    let index_at = Address::hub("v1", "ConfigMap", namespace, INDEX);
    let mut index = api.get(&index_at).await?;
    loop {
        let secrets = api.list_as(&Address::hub("v1", "Secret", namespace, ""), PageSecret::new).await?;
        let (ledger, unused) = block_in_place(|| Ledger::decode(&secrets, index.as_ref()))
            .map_err(|error| Error::new(Cause::Refused, format!("{namespace}: {error}")))?;
        if ledger.damage().is_empty() {
            return Ok((ledger, unused));
        }
        // A writer may have deleted an empty page between the two reads. It has then changed the index too.
        let again = api.get(&index_at).await?;
        if again == index {
            return Ok((ledger, unused));
        }
        index = again;
    }
}

/// What a writer has had to write back lately. A reader who may not see that is told nothing.
pub async fn recent_repairs(api: &impl Api, namespace: &str) -> Vec<String> {
    let config_map = api.get(&Address::hub("v1", "ConfigMap", namespace, INDEX)).await.ok().flatten();
    let index = config_map.and_then(|config_map| LedgerIndex::decode(&config_map).ok().flatten());
    index.map(|index| index.warnings(jiff::Timestamp::now())).unwrap_or_default()
}

impl<A: Api> Executor<'_, A> {
    pub(super) async fn reload(&self) -> Result<()> {
        let (ledger, unused) = load(self.api, &self.settings.installation).await?;
        // An unused Secret is left from a write that did not finish. If it is young, that write may only have timed
        // out, and its last request may yet arrive and put the Secret to use. So only old ones are deleted.
        let is_old = |secret: &&Value| {
            let created = secret.text("/metadata/creationTimestamp").parse();
            created.is_ok_and(|created| self.now.duration_since(created) > LATEST_WRITE)
        };
        for secret in unused.iter().filter(is_old) {
            self.api.delete(&Place::Hub, secret).await?;
        }
        self.note(|done| done.ledger = Some(ledger));
        Ok(())
    }

    /// The index never lists a page that is not there: it drops a page before that goes, and gains one after it came.
    ///
    /// A write that is broken off leaves what a crash between two pages would. The controller then mends the index.
    pub(super) async fn store(&self, revision: Revision, is_wanted: Option<watch::Receiver<()>>) -> Result<()> {
        let Revision { pages, index, stored_index } = revision;
        let is_broken_off = || is_wanted.as_ref().is_some_and(|is_wanted| is_wanted.has_changed().is_err());
        let mut before = index.clone();
        before.pages.retain(|page| stored_index.pages.contains(page));
        let stored_index = self.store_index(before, stored_index).await?;
        let write = async |page| if is_broken_off() { Ok(()) } else { self.store_page(page).await };
        let writes: Vec<_> = pages.into_iter().map(&write).collect();
        let results: Vec<_> = stream::iter(writes).buffer_unordered(PAGES_AT_ONCE).collect().await;
        results.into_iter().collect::<Result<()>>()?;
        if is_broken_off() {
            return Ok(());
        }
        self.store_index(index, stored_index).await.map(drop)
    }

    /// Returns the index as the hub then has it.
    async fn store_index(&self, mut index: LedgerIndex, old: LedgerIndex) -> Result<LedgerIndex> {
        index.stored.clone_from(&old.stored);
        if index != old {
            index.stored = Some(self.put(index.encode(&self.settings.installation), old.stored).await?);
            self.note(|done| done.index = Some(index.clone()));
        }
        Ok(index)
    }

    /// Creates `object`, or replaces the one whose header is `old`. Returns the new header.
    async fn put(&self, mut object: Value, old: Option<Value>) -> Result<Value> {
        let Some(old) = old else { return Ok(header(&self.api.write(&Place::Hub, Write::Create, &object).await?)) };
        for field in ["/metadata/uid", "/metadata/resourceVersion"] {
            object.set(field, old.at(field).clone());
        }
        Ok(header(&self.api.write(&Place::Hub, Write::Replace, &object).await?))
    }

    /// Writes the page's first Secret last. It names the others, so the page switches to its new content all at once.
    async fn store_page(&self, mut page: Page) -> Result<()> {
        // A large page takes seconds, which the Lease and the probes must not wait for.
        let secrets = block_in_place(|| page.encode(&self.settings.installation, self.now))
            .map_err(|error| Error::new(Cause::Refused, error.to_string()))?;
        let mut obsolete = std::mem::take(&mut page.stored);
        for (index, secret) in secrets.into_iter().enumerate().rev() {
            // Only the first Secret keeps its name, and so is replaced. The others are created.
            let replaces = if index == 0 && !obsolete.is_empty() { Some(obsolete.remove(0)) } else { None };
            page.stored.insert(0, self.put(secret.whole(), replaces).await?);
        }
        for secret in &obsolete {
            self.api.delete(&Place::Hub, secret).await?;
        }
        self.note(|done| done.pages.push(page));
        Ok(())
    }
}
