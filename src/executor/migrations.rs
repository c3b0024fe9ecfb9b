//! Keeps each plan's Migration up to date, and archives it when the plan is done with.

use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::json;

use super::Executor;
use crate::{
    api::{Address, Api, Cause, Error, Result, Write},
    object::{Json, PlanName},
    state::{
        Migration,
        history::{self, ARCHIVE, Archive, Event},
        migration::{Decisions, Progress},
    },
    world::Place,
};

#[derive(Debug)]
pub struct Publish {
    pub plan: PlanName,
    pub existing: Option<Arc<Migration>>,
    pub decisions: Decisions,
    pub progress: Progress,
    pub event: Option<Event>,
}

#[derive(Debug)]
pub struct Close {
    pub migration: Arc<Migration>,
    pub event: Option<Event>,
}

impl<A: Api> Executor<'_, A> {
    pub(super) async fn publish(&self, publish: &Publish) -> Result<()> {
        let write = async |how, object| {
            let written = self.write(&Place::Hub, how, &object).await?;
            Migration::parse(&written)
                .ok_or_else(|| Error::new(Cause::Unreachable, "the hub's answer is not a Migration"))
        };
        let mut migration = match publish.existing.as_deref() {
            None => write(Write::Create, Migration::blank(&publish.plan, &self.settings.installation)).await?,
            Some(existing) if existing.spec == publish.decisions => existing.clone(),
            Some(existing) => {
                write(Write::Replace, Migration { spec: publish.decisions.clone(), ..existing.clone() }.to_object())
                    .await?
            }
        };
        migration.status = Some(migration.status_for(&publish.progress, publish.event.as_ref(), &self.time()));
        write(Write::ReplaceStatus, migration.to_object()).await.map(drop)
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
        let objects: Vec<_> = plans.iter().map(|close| close.migration.to_object()).collect();
        try_join_all(objects.iter().map(|migration| self.delete(&Place::Hub, migration))).await.map(drop)
    }
}
