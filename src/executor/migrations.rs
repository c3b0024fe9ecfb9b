//! Keeps each plan's Migration up to date, and archives it when the plan is done with.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{
    Executor,
    task::{Close, Publish, Transition},
};
use crate::{
    api::{Address, Api, Cause, Error, Result, Write},
    object::Json,
    state::{
        Migration,
        history::{self, ARCHIVE, Archive},
        migration::{API_VERSION, KIND, Progress},
    },
    world::Place,
};

impl<A: Api> Executor<'_, A> {
    pub(super) async fn publish(&self, publish: &Publish) -> Result<()> {
        let write = async |how, object| {
            let written = self.write(&Place::Hub, how, &object).await?;
            Migration::parse(&written)
                .ok_or_else(|| Error::new(Cause::Unreachable, "the hub's answer is not a Migration"))
        };
        let mut migration = match publish.existing.as_deref() {
            None => write(Write::Create, Migration::blank(&publish.plan, &self.settings.installation)).await?,
            Some(existing) if existing.spec == publish.controls => existing.clone(),
            Some(existing) => {
                write(Write::Replace, Migration { spec: publish.controls.clone(), ..existing.clone() }.to_object())
                    .await?
            }
        };
        let Progress { phase, message, commit, .. } = &publish.progress;
        let status = migration.status_for(&publish.progress, publish.event.as_ref(), &self.time());
        let before = migration.status.replace(status).map(|status| status.progress.phase);
        write(Write::ReplaceStatus, migration.to_object()).await?;
        if before != Some(*phase) {
            let transition = Transition {
                plan: publish.plan.clone(),
                to: phase.to_string(),
                message: message.clone(),
                commit: commit.clone(),
            };
            self.announce(&migration, transition, phase.is_stalled()).await;
        }
        Ok(())
    }

    /// An Event is a courtesy, so a failure to write it is ignored.
    async fn announce(&self, Migration { metadata, .. }: &Migration, transition: Transition, warning: bool) {
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{}.{:x}", metadata.name, self.now.as_nanosecond()), "namespace": metadata.namespace},
            "involvedObject": {
                "apiVersion": API_VERSION, "kind": KIND, "name": metadata.name, "namespace": metadata.namespace, "uid": metadata.uid,
            },
            "type": if warning { "Warning" } else { "Normal" },
            "reason": transition.to,
            "message": transition.message[..transition.message.floor_char_boundary(1024)],
            "source": {"component": "homeward"},
            "firstTimestamp": self.time(),
            "lastTimestamp": self.time(),
            "count": 1,
        });
        self.note(|done| done.transitions.push(transition));
        self.api.write(&Place::Hub, Write::Create, &event).await.ok();
    }

    pub(super) async fn close(&self, plans: &[Close]) -> Result<()> {
        let namespace = &self.settings.installation;
        let stored = self.api.get(&Address::hub("v1", "ConfigMap", namespace, ARCHIVE)).await?;
        let mut archive =
            Archive::decode(stored.as_ref()).map_err(|error| Error::new(Cause::Refused, error.to_string()))?;
        for Close { migration, event } in plans {
            let events = migration.status.as_ref().map(|status| status.history.clone()).unwrap_or_default();
            archive.add(&migration.metadata.name, &history::extend(events, event.as_ref(), &self.time()));
        }
        let mut config_map = archive.encode(namespace);
        if let Some(stored) = &stored {
            config_map.set("/metadata", json!(stored.at("/metadata")));
        }
        self.api.write(&Place::Hub, if stored.is_some() { Write::Replace } else { Write::Create }, &config_map).await?;
        let delete = async |Close { migration, event }: &Close| {
            self.delete(&Place::Hub, &migration.to_object()).await?;
            let (to, commit) = event.as_ref().map_or(("Removed", ""), |event| (&event.outcome, &event.commit));
            let transition = Transition {
                plan: migration.metadata.name.clone(),
                to: to.into(),
                message: "nothing is left to do".into(),
                commit: commit.into(),
            };
            self.announce(migration, transition, false).await;
            Ok(())
        };
        let deletions: Vec<_> = plans.iter().map(delete).collect();
        stream::iter(deletions).buffer_unordered(8).try_collect().await
    }
}
