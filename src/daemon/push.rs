//! A forge's push webhook. It only makes the leader fetch, so nothing in its body is believed.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, header},
};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;
use tokio::sync::Semaphore;

use super::shared::Daemon;
use crate::{
    api::{self, Address, Api, Write},
    object::Json,
    state::PUSH,
    world::Place,
};

const MAX_BODY_BYTES: usize = 1 << 20;
/// A body has to be read before its signature can be checked, and anyone can send one. Those that are longer than an
/// ordinary push share a budget.
const ORDINARY_BODY_BYTES: usize = 32 << 10;
static BUDGET_BYTES: Semaphore = Semaphore::const_new(4 << 20);
const BETWEEN_RELAYS: Duration = Duration::from_millis(500);

type Answer = (StatusCode, &'static str);

const WRONG: Answer = (StatusCode::UNAUTHORIZED, "the signature or token is wrong\n");
const TOO_LARGE: Answer =
    (StatusCode::PAYLOAD_TOO_LARGE, "the body is larger than 1 MiB; the next poll finds the push\n");
const CROWDED: Answer = (StatusCode::SERVICE_UNAVAILABLE, "too many large requests; the next poll finds the push\n");

/// It is read for each request, so that it can rotate.
pub fn secret(file: &Path) -> Result<String> {
    let text = std::fs::read_to_string(file).with_context(|| format!("--webhook-secret-file {}", file.display()))?;
    let secret = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    ensure!(!secret.is_empty(), "--webhook-secret-file {}: this is empty; put the secret in it", file.display());
    Ok(secret.into())
}

pub async fn receive(State(daemon): State<Arc<Daemon>>, headers: HeaderMap, body: Body) -> Answer {
    let secret = match daemon.webhook_secret.as_deref().map(secret) {
        Some(Ok(secret)) => secret,
        Some(Err(_)) => return (StatusCode::SERVICE_UNAVAILABLE, "the webhook's secret cannot be read\n"),
        None => return (StatusCode::NOT_FOUND, "the webhook is off; pass --webhook-secret-file\n"),
    };
    if let Err(refusal) = authenticate(secret.as_bytes(), &headers, body).await {
        return refusal;
    }
    daemon.vitals().leader.as_deref().unwrap_or(&daemon.pushed).notify_one();
    (StatusCode::ACCEPTED, "fetching\n")
}

async fn authenticate(secret: &[u8], headers: &HeaderMap, body: Body) -> Result<(), Answer> {
    let length = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    let length = length.unwrap_or(MAX_BODY_BYTES);
    if length > MAX_BODY_BYTES {
        return Err(TOO_LARGE);
    }
    let share = if length > ORDINARY_BODY_BYTES { length } else { 0 };
    let _share = BUDGET_BYTES.try_acquire_many(share as u32).map_err(|_| CROWDED)?;
    let body = axum::body::to_bytes(body, length).await.map_err(|_| TOO_LARGE)?;
    if is_authentic(secret, headers, &body) { Ok(()) } else { Err(WRONG) }
}

/// Every comparison is of MACs, and takes the same time wherever they differ.
fn is_authentic(secret: &[u8], headers: &HeaderMap, body: &[u8]) -> bool {
    let Ok(keyed) = Hmac::<Sha256>::new_from_slice(secret) else { return false };
    let mac = |message: &[u8]| keyed.clone().chain_update(message);
    let header = |name: &str| headers.get(name).map(|value| value.as_bytes());
    let github = header("x-hub-signature-256").and_then(|value| value.strip_prefix(b"sha256="));
    match (github.or(header("x-gitea-signature")), header("x-gitlab-token")) {
        (Some(signature), _) => {
            let Ok(signature) = hex::decode(signature) else { return false };
            let signs = |message: &[u8]| mac(message).verify_slice(&signature).is_ok();
            // Of a form, GitHub signs the whole body, and Gitea only the field `payload`.
            let payload = || form_urlencoded::parse(body).find(|(field, _)| field == "payload");
            signs(body) || payload().is_some_and(|(_, payload)| signs(payload.as_bytes()))
        }
        (None, Some(token)) => mac(secret).verify(&mac(token).finalize().into_bytes()).is_ok(),
        (None, None) => false,
    }
}

/// A Service sends a webhook to any replica. One that is standing by touches a ConfigMap, which the leader watches.
pub async fn pass_on(daemon: Arc<Daemon>) {
    loop {
        daemon.pushed.notified().await;
        if let Err(error) = touch(&daemon).await {
            tracing::warn!("a push could not be passed on to the leader, whose next poll will find it: {error}");
        }
        tokio::time::sleep(BETWEEN_RELAYS).await;
    }
}

async fn touch(Daemon { api, namespace, .. }: &Daemon) -> api::Result<()> {
    let stored = api.get(&Address::hub("v1", "ConfigMap", namespace, PUSH)).await?;
    let how = if stored.is_some() { Write::Replace } else { Write::Create };
    let blank = || json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": PUSH, "namespace": namespace}});
    let mut config_map = stored.unwrap_or_else(blank);
    config_map.set("/data/time", jiff::Timestamp::now().to_string());
    api.write(&Place::Hub, how, &config_map).await.map(drop)
}
