//! The commands that need only the hub: `status`, `history`, `approve`, `retry`, `suspend` and `resume`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::{
    args::Common,
    exit::OK,
    output::{print, print_json, warn},
};
use crate::{
    api::{Address, Api, Cause, Kube, Write},
    executor::store,
    object::{Cluster, Key, PlanName},
    report::{plain, status},
    state::{
        FORMAT, Migration, Unusable,
        history::{ARCHIVE, Archive},
        migration::{self, Controls, Held, ObjectProgress, ObjectState, Progress},
    },
    words::count,
    world::Place,
};

struct Hub<'a> {
    api: Kube,
    namespace: &'a str,
}

impl<'a> Hub<'a> {
    async fn connect(common: &'a Common) -> Result<Self> {
        Ok(Self { api: Kube::connect(&common.access()).await?, namespace: &common.state_namespace })
    }

    /// One plan's Migration if it has one, or all of them.
    async fn find(&self, plan: Option<&PlanName>) -> Result<Vec<Migration>> {
        let at =
            Address::hub(migration::API_VERSION, migration::KIND, self.namespace, plan.map_or("", PlanName::as_str));
        let listing = self.api.list(&at, "").await.context("reading the hub")?;
        let migrations: Vec<Migration> = listing.items.iter().filter_map(Migration::parse).collect();
        for Migration { metadata, status, .. } in &migrations {
            if let Some(status) = status.as_ref().filter(|status| i64::from(status.format) > FORMAT.into()) {
                return Err(Unusable::Newer(format!("Migration {}", metadata.name), status.format as u64).into());
            }
        }
        Ok(migrations)
    }

    async fn require(&self, plan: Option<&PlanName>) -> Result<Vec<Migration>> {
        match (self.find(plan).await?, plan) {
            (found, Some(plan)) if found.is_empty() => bail!("{}", unknown(plan, self.namespace)),
            (found, _) => Ok(found),
        }
    }

    /// Changes a Migration's spec. The writer updates its status all the while, so a conflict is tried again.
    async fn decide(&self, mut migration: Migration, change: impl Fn(&mut Controls)) -> Result<()> {
        for _ in 0..20 {
            let before = migration.spec.clone();
            change(&mut migration.spec);
            if migration.spec == before {
                return Ok(());
            }
            match self.api.write(&Place::Hub, Write::Replace, &migration.to_object()).await {
                Err(error) if error.cause == Cause::Stale => {
                    migration = self.require(Some(&migration.metadata.name)).await?.remove(0)
                }
                result => return result.map(drop).context("writing to the hub"),
            }
        }
        bail!("the Migration {} keeps changing; try again", migration.metadata.name)
    }
}

pub fn unknown(plan: &PlanName, namespace: &str) -> String {
    format!(
        "the hub has no plan named {plan} in {namespace}; check --state-namespace, and that the plan has been synced"
    )
}

fn progress(migration: &Migration) -> Progress {
    migration.status.as_ref().map(|status| status.progress.clone()).unwrap_or_default()
}

pub async fn status(common: &Common, plan: Option<PlanName>, every_object: bool) -> Result<u8> {
    let json = common.wants_json()?;
    let hub = Hub::connect(common).await?;
    let migrations = hub.require(plan.as_ref()).await?;
    store::recent_repairs(&hub.api, hub.namespace).await.into_iter().for_each(warn);
    let mut plans: Vec<_> =
        migrations.iter().map(|migration| (&migration.metadata.name, progress(migration))).collect();
    if every_object {
        let (ledger, _) = store::load(&hub.api, hub.namespace).await.context("reading the ledger, for --objects")?;
        for (name, progress) in &mut plans {
            let claims = ledger.plan_record(name).into_iter().flat_map(|record| record.claims());
            add_what_is_done(progress, claims.map(|(key, _)| key).collect());
        }
    }
    let rows: Vec<_> = plans.iter().map(|(name, progress)| (*name, progress)).collect();
    if json {
        print_json(&status::json(&rows))?;
        return Ok(OK);
    }
    print(status::text(&rows));
    for (name, progress) in rows.iter().filter(|(_, progress)| !progress.objects.is_empty()) {
        if plan.is_some() {
            print(format!("\n{}", status::objects(progress)));
        } else if every_object {
            print(format!("\nplan {name}\n{}", status::objects(progress)));
        }
    }
    Ok(OK)
}

/// A status lists only the objects that are not done. The ledger has them all.
fn add_what_is_done(progress: &mut Progress, mut claimed: BTreeSet<&Key>) {
    for listed in &progress.objects {
        claimed.remove(&listed.key());
    }
    let (state, message) = match std::mem::take(&mut progress.unlisted_objects) {
        0 => (ObjectState::Done, String::new()),
        more => (ObjectState::Unknown, format!("the status has no room for it, and {more} such objects are not done")),
    };
    progress.objects.extend(claimed.into_iter().map(|key| ObjectProgress::new(key, state, message.clone())));
}

pub async fn history(common: &Common, plan: &PlanName) -> Result<u8> {
    let json = common.wants_json()?;
    let hub = Hub::connect(common).await?;
    let live = hub.find(Some(plan)).await?;
    let archive =
        hub.api.get(&Address::hub("v1", "ConfigMap", hub.namespace, ARCHIVE)).await.context("reading the hub")?;
    let mut archive = Archive::decode(archive.as_ref())?;
    live.iter().flat_map(|migration| &migration.status).for_each(|status| archive.add(plan, &status.history));
    let events = archive.events(plan);
    if events.is_empty() && live.is_empty() {
        bail!("{}", unknown(plan, hub.namespace));
    }
    if json {
        print_json(&json!({"plan": plan, "history": events}))?
    } else {
        print(status::history(events))
    }
    Ok(OK)
}

pub async fn approve(common: &Common, plan: Option<PlanName>, abandon: &[Cluster], discard_writes: bool) -> Result<u8> {
    let json = common.wants_json()?;
    let hub = Hub::connect(common).await?;
    let mut approved = Vec::new();
    let mut abandoned = Vec::new();
    let mut lines = String::new();
    for migration in hub.require(plan.as_ref()).await? {
        let name = migration.metadata.name.clone();
        let progress = progress(&migration);
        // Only the holds that are there now are approved. If the write conflicts and is tried again, any that have
        // come up meanwhile stay held, since the person has not seen them.
        let is_answered = |held: &&Held| abandon.is_empty() && (!discard_writes || held.reason == "VolumeWrites");
        let holds: Vec<&Held> = progress.holds.iter().filter(is_answered).collect();
        let answer = |step: &String| if discard_writes { Controls::discarding(step) } else { step.clone() };
        let steps: Vec<String> = holds.iter().flat_map(|held| &held.steps).map(answer).collect();
        let uses = |name: &&Cluster| {
            progress.clusters.is_empty() || progress.clusters.iter().any(|cluster| cluster.name == **name)
        };
        let clusters: Vec<&Cluster> = abandon.iter().filter(uses).collect();
        hub.decide(migration, |decisions| {
            add(&mut decisions.approved, steps.iter());
            add(&mut decisions.abandoned, clusters.iter().copied());
        })
        .await?;
        for held in holds {
            let cause = held.message.split(';').next().unwrap_or_default();
            let how = if discard_writes { ", discarding the writes" } else { "" };
            lines +=
                &format!("{name}: approved {} for {}{how}: {cause}\n", count(held.steps.len(), "step"), held.reason);
            approved.push(json!({"plan": name, "reason": held.reason, "message": held.message, "steps": held.steps}));
        }
        for cluster in clusters {
            lines += &format!("{name}: abandoned {cluster}\n");
            abandoned.push(json!({"plan": name, "cluster": cluster}));
        }
    }
    if lines.is_empty() && !abandon.is_empty() {
        bail!("no such plan uses {}; `homeward status` lists each plan's clusters", abandon[0]);
    }
    if lines.is_empty() && discard_writes {
        bail!("no such plan is held as VolumeWrites; revert first, and wait until `homeward status` shows that hold");
    }
    if json {
        print_json(&json!({"approved": approved, "abandoned": abandoned}))?;
    } else if lines.is_empty() {
        print("Nothing is held.\n");
    } else {
        print(plain(&lines));
    }
    Ok(OK)
}

pub async fn retry(common: &Common, plan: &PlanName) -> Result<u8> {
    let json = common.wants_json()?;
    let hub = Hub::connect(common).await?;
    let migration = hub.require(Some(plan)).await?.remove(0);
    let Progress { phase, retries, .. } = progress(&migration);
    if retries.is_empty() {
        bail!(
            "{plan} is {phase}, with no failed hook or check to try again; `homeward status {plan}` says what it waits for"
        );
    }
    let answers: Vec<String> = retries.iter().map(|failure| Controls::retrying(failure)).collect();
    hub.decide(migration, |decisions| add(&mut decisions.approved, answers.iter())).await?;
    if json {
        print_json(&json!({"plan": plan, "retried": retries}))?;
    } else {
        print(format!("{plan} is tried again by the daemon, or by the next `homeward sync`.\n"));
    }
    Ok(OK)
}

fn add<'a, T: Ord + Clone + 'a>(list: &mut Vec<T>, more: impl Iterator<Item = &'a T>) {
    list.extend(more.cloned());
    list.sort();
    list.dedup();
}

pub async fn suspend(common: &Common, plan: &PlanName, suspended: bool) -> Result<u8> {
    let json = common.wants_json()?;
    let hub = Hub::connect(common).await?;
    hub.decide(hub.require(Some(plan)).await?.remove(0), |decisions| decisions.suspended = suspended).await?;
    if json {
        print_json(&json!({"plan": plan, "suspended": suspended}))?;
    } else if suspended {
        print(format!("{plan} is suspended until `homeward resume {plan}`.\n"));
    } else {
        print(format!("{plan} is resumed, unless Git suspends it.\n"));
    }
    Ok(OK)
}
