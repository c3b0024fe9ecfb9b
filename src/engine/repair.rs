//! What has gone missing on the hub under a running writer: putting it back, and telling of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::task::{JoinError, JoinSet};

use super::install::install;
use crate::{api::Kube, object::Name, state::Ledger};

const RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct StateHealth {
    /// Each part of the state that is missing or damaged now, with a message.
    pub damaged: BTreeMap<String, String>,
    pub repairs: u64,
}

impl StateHealth {
    pub fn crd_part(kind: &str) -> String {
        format!("{kind} CRD")
    }
}

#[derive(Default)]
pub(super) struct Repairs {
    /// The kinds whose CRDs are being installed again.
    missing: BTreeSet<Name>,
    installing: JoinSet<Name>,
    count: u64,
}

impl Repairs {
    pub fn install(&mut self, kind: Name, api: &Arc<Kube>, namespace: &str) {
        if !self.missing.insert(kind.clone()) {
            return;
        }
        tracing::warn!("{}", missing(&kind));
        let api = api.clone();
        let namespace = namespace.to_owned();
        self.installing.spawn(async move {
            while let Err(error) = install(&api, &namespace).await {
                tracing::warn!("{error:#}");
                tokio::time::sleep(RETRY).await;
            }
            kind
        });
    }

    /// The next kind that the hub serves again.
    pub async fn installed(&mut self) -> Option<Result<Name, JoinError>> {
        self.installing.join_next().await
    }

    pub fn note_installed(&mut self, kind: &Name) {
        tracing::info!("the hub serves {kind} again");
        self.missing.remove(kind);
        self.count += 1;
    }

    pub fn note_written_back(&mut self, secrets: impl Iterator<Item = String>) {
        for secret in secrets {
            tracing::warn!("the Secret {secret} was damaged or deleted, and is written back from memory");
            self.count += 1;
        }
    }

    pub fn health(&self, ledger: &Ledger) -> StateHealth {
        let pages = ledger.damage().into_iter().map(|damage| (damage.secret.clone(), format!("on the hub, {damage}")));
        let kinds = self.missing.iter().map(|kind| (StateHealth::crd_part(kind), missing(kind)));
        StateHealth { damaged: pages.chain(kinds).collect(), repairs: self.count }
    }
}

fn missing(kind: &Name) -> String {
    format!("the hub's {kind} CRD has been deleted; Homeward installs it again if it may, or apply the one in schemas/")
}
