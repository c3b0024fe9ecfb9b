//! One writer at a time. No clocks are compared: a holder is dead when its Lease has not changed for a whole term.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use k8s_openapi::{
    api::coordination::v1::{self, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout, timeout_at},
};

use crate::{
    api::{self, Address, Api, Cause, Kube, Write},
    world::Place,
};

const NAME: &str = "homeward";
const TERM: Duration = Duration::from_secs(10);
/// A holder stops writing this long after its last renewal began, which is before anyone can take over.
const SAFE: Duration = Duration::from_secs(8);
const RENEW: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(250);

pub struct Lease {
    holder: Holder,
    renewing: JoinHandle<()>,
}

#[derive(Clone)]
struct Holder {
    api: Arc<Kube>,
    namespace: String,
    identity: String,
}

/// How one try at renewing the Lease ended.
enum Renewal {
    Written {
        stored: v1::Lease,
        began: Instant,
    },
    /// The write failed, but the Lease may still be ours. The next try starts from this copy of it.
    Retry(v1::Lease),
    Lost,
}

fn holder_of(lease: &v1::Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

impl Lease {
    /// Takes the Lease if it is free or its holder is dead. Otherwise returns the holder, who is seen to be alive.
    pub async fn acquire(api: &Arc<Kube>, namespace: &str) -> Result<Result<Self, String>> {
        let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/etc/hostname")).unwrap_or_default();
        let identity = format!("{}_{}_{:06x}", host.trim(), std::process::id(), fastrand::u32(..1 << 24));
        let holder = Holder { api: api.clone(), namespace: namespace.into(), identity };
        let mut first: Option<(Option<String>, Instant)> = None;
        loop {
            let lease = holder.read().await.context("reading the Lease")?;
            if let Some(held) = &lease
                && !holder_of(held).is_empty()
            {
                let (version, since) =
                    first.get_or_insert_with(|| (held.metadata.resource_version.clone(), Instant::now()));
                if *version != held.metadata.resource_version {
                    return Ok(Err(holder_of(held).to_owned()));
                }
                if since.elapsed() < TERM {
                    sleep(POLL).await;
                    continue;
                }
            }
            let began = Instant::now();
            match holder.write(lease, true).await {
                Err(error) if error.cause == Cause::Stale => continue,
                taken => {
                    let taken = taken.context("taking the Lease")?;
                    api.write_until(began + SAFE);
                    return Ok(Ok(Self { renewing: tokio::spawn(holder.clone().renew(taken, began)), holder }));
                }
            }
        }
    }

    /// Returns once the Lease can no longer be counted on. Writes have stopped by then.
    pub async fn lost(&mut self) {
        (&mut self.renewing).await.ok();
    }

    pub async fn release(self) {
        self.renewing.abort();
        self.holder.api.write_until(Instant::now());
        let release = async {
            // A renewal that was under way may land in between.
            while let Ok(Some(lease)) = self.holder.read().await {
                let ours = holder_of(&lease) == self.holder.identity;
                if !ours || !self.holder.write(Some(lease), false).await.is_err_and(|error| error.cause == Cause::Stale)
                {
                    break;
                }
            }
        };
        timeout(RENEW, release).await.ok();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.renewing.abort();
    }
}

impl Holder {
    async fn read(&self) -> api::Result<Option<v1::Lease>> {
        let lease = self.api.get(&Address::hub("coordination.k8s.io/v1", "Lease", &self.namespace, NAME)).await?;
        lease.map(parse).transpose()
    }

    async fn write(&self, stored: Option<v1::Lease>, hold: bool) -> api::Result<v1::Lease> {
        let how = if stored.is_some() { Write::Replace } else { Write::Create };
        let metadata =
            ObjectMeta { name: Some(NAME.into()), namespace: Some(self.namespace.clone()), ..ObjectMeta::default() };
        let spec = LeaseSpec {
            holder_identity: hold.then(|| self.identity.clone()),
            lease_duration_seconds: Some(TERM.as_secs() as i32),
            renew_time: Some(MicroTime(jiff::Timestamp::now())),
            ..LeaseSpec::default()
        };
        let lease = v1::Lease { metadata: stored.map_or(metadata, |stored| stored.metadata), spec: Some(spec) };
        parse(self.api.write(&Place::Hub, how, &serde_json::json!(lease)).await?)
    }

    /// Keeps the Lease until it is lost, or has gone unrenewed for too long to be safe.
    async fn renew(self, mut lease: v1::Lease, mut renewed: Instant) {
        let mut pause = RENEW;
        loop {
            let attempt = async {
                sleep(pause).await;
                self.renew_once(&lease).await
            };
            match timeout_at((renewed + SAFE).into(), attempt).await {
                Ok(Renewal::Written { stored, began }) => {
                    lease = stored;
                    renewed = began;
                    pause = RENEW;
                }
                Ok(Renewal::Retry(stored)) => {
                    lease = stored;
                    pause = POLL;
                }
                Ok(Renewal::Lost) | Err(_) => break,
            }
            self.api.write_until(renewed + SAFE);
        }
        self.api.write_until(Instant::now());
    }

    async fn renew_once(&self, lease: &v1::Lease) -> Renewal {
        let began = Instant::now();
        if let Ok(Ok(stored)) = timeout(RENEW * 2, self.write(Some(lease.clone()), true)).await {
            return Renewal::Written { stored, began };
        }
        // An earlier try may have landed. The Lease is lost only if it is seen to be another's, or gone.
        match self.read().await {
            Ok(Some(stored)) if holder_of(&stored) == self.identity => Renewal::Retry(stored),
            Ok(_) => Renewal::Lost,
            Err(_) => Renewal::Retry(lease.clone()),
        }
    }
}

fn parse(lease: serde_json::Value) -> api::Result<v1::Lease> {
    serde_json::from_value(lease).map_err(|_| api::Error::new(Cause::Unreachable, "the hub's answer is not a Lease"))
}
