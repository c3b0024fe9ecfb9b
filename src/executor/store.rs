//! Reads and writes the ledger's Secrets.

use futures::future::join_all;
use serde_json::Value;

use super::{Executor, Lock};
use crate::{
    api::{Address, Api, Cause, Error, Result, Write},
    object::Json,
    state::{LEDGER_SELECTOR, Ledger, Page},
    world::Place,
};

const LATEST_WRITE: jiff::SignedDuration = jiff::SignedDuration::from_mins(10);

/// The ledger, and the Secrets that it no longer uses.
pub async fn load(api: &impl Api, namespace: &str) -> Result<(Ledger, Vec<Value>)> {
    let secrets = api.list(&Address::hub("v1", "Secret", namespace, ""), LEDGER_SELECTOR).await?;
    Ledger::decode(&secrets.items).map_err(|error| Error::new(Cause::Refused, format!("{namespace}: {error}")))
}

impl<A: Api> Executor<'_, A> {
    pub(super) async fn reload(&self) -> Result<()> {
        let (ledger, unused) = load(self.api, &self.settings.installation).await?;
        // A young one may belong to a write that timed out, and whose last request is still on its way.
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

    pub(super) async fn store(&self, pages: Vec<Page>) {
        for result in join_all(pages.into_iter().map(|page| self.store_page(page))).await {
            self.fail(Lock::Ledger, result);
        }
    }

    async fn store_page(&self, mut page: Page) -> Result<()> {
        let secrets = page
            .encode(&self.settings.installation, self.now)
            .map_err(|error| Error::new(Cause::Refused, error.to_string()))?;
        let mut obsolete = std::mem::take(&mut page.stored);
        for (index, mut secret) in secrets.into_iter().enumerate().rev() {
            let replaces = (index == 0 && !obsolete.is_empty()).then(|| obsolete.remove(0));
            for field in ["/metadata/uid", "/metadata/resourceVersion"] {
                replaces.iter().for_each(|old| secret.set(field, old.at(field).clone()));
            }
            let how = if replaces.is_some() { Write::Replace } else { Write::Create };
            page.stored.insert(0, Page::header(&self.api.write(&Place::Hub, how, &secret).await?));
        }
        for secret in &obsolete {
            self.api.delete(&Place::Hub, secret).await?;
        }
        self.note(|done| done.pages.push(page));
        Ok(())
    }
}
