//! The routes of `--listen`. They are a promise to scripts.

use std::{collections::VecDeque, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::{get, post},
};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, task::JoinHandle, time::timeout};

use super::{push, shared::Daemon};
use crate::report::page;

const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";
/// A further one takes the place of the oldest. A probe is over in a moment, so no crowd of slow clients can keep it out.
const CONNECTIONS: usize = 256;
/// Of each connection, and so also the most that a request's headers may have.
const BUFFER_BYTES: usize = 32 << 10;
const FOR_HEADERS: Duration = Duration::from_secs(5);
/// Each connection carries one request.
const FOR_A_REQUEST: Duration = Duration::from_secs(30);
const NO_SCRIPTS: &str = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";

/// An address that is named must be free. The default gives way to any free port, for a second replica on one host.
pub async fn listen(address: Option<SocketAddr>) -> Result<TcpListener> {
    match address {
        Some(address) => TcpListener::bind(address).await.with_context(|| format!("--listen {address}")),
        None => match TcpListener::bind(DEFAULT_ADDRESS).await {
            Ok(listener) => Ok(listener),
            Err(_) => Ok(TcpListener::bind("127.0.0.1:0").await?),
        },
    }
}

pub async fn serve(daemon: Arc<Daemon>, listener: TcpListener) {
    let routes = Router::new()
        .route("/", get(status))
        .route("/healthz", get(async |State(daemon): Shared| probe(daemon.is_alive(), "the main loop has hung\n")))
        .route(
            "/readyz",
            get(async |State(daemon): Shared| probe(daemon.vitals().ready, "the hub cannot be reached\n")),
        )
        .route("/metrics", get(metrics))
        .route("/webhook", post(push::receive))
        .with_state(daemon);
    let mut connections: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() >= CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        let service = TowerToHyperService::new(routes.clone());
        connections.push_back(tokio::spawn(async move {
            let mut server = http1::Builder::new();
            server
                .timer(TokioTimer::new())
                .header_read_timeout(FOR_HEADERS)
                .keep_alive(false)
                .max_buf_size(BUFFER_BYTES);
            timeout(FOR_A_REQUEST, server.serve_connection(TokioIo::new(stream), service)).await.ok();
        }));
    }
}

type Shared = State<Arc<Daemon>>;

fn probe(fine: bool, otherwise: &'static str) -> (StatusCode, &'static str) {
    if fine { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
}

async fn metrics(State(daemon): Shared) -> impl IntoResponse {
    let traffic = daemon.api.traffic();
    let vitals = daemon.vitals();
    let text = vitals.metrics.encode(vitals.leader.is_some(), &traffic);
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}

async fn status(State(daemon): Shared) -> impl IntoResponse {
    let plans = daemon.plans().await;
    let mut troubles = match &plans {
        Ok(shown) => shown.repairs.clone(),
        Err(why) => vec![format!("The hub cannot be read: {why}")],
    };
    let vitals = daemon.vitals();
    troubles.extend(vitals.metrics.state.damaged.values().chain(&vitals.metrics.git.error).cloned());
    drop(vitals);
    let code = if plans.is_ok() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    let html = page::render(&daemon.namespace, plans.as_ref().ok().map(|shown| &shown.migrations[..]), &troubles);
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, NO_SCRIPTS),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (code, headers, html)
}
