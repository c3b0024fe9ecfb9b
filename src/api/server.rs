//! One API server. Every call has a deadline.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use http::Method;
use kube::Client;
use serde::Deserialize;
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    address::Address,
    error::{Cause, Error, Result},
    identity::Identity,
    limiter::Limiter,
    resource::Resource,
    traffic::Shared,
};
use crate::{object::GroupKind, world::Place};

pub(super) const DEADLINE: Duration = Duration::from_secs(20);
pub(super) const JSON: &str = "application/json";
/// A credential that is refused is looked up again, but not more often than this.
const LOG_IN_AGAIN: Duration = Duration::from_secs(2);

pub(super) struct Server {
    pub client: Client,
    pub url: String,
    /// The path of Karmada's proxy, or empty.
    pub prefix: String,
    pub discovered: Mutex<BTreeMap<(Arc<str>, GroupKind), Resource>>,
    /// Each kind in the version that it is read in.
    pub stored_as: Mutex<BTreeMap<GroupKind, Resource>>,
    pub identity: Identity,
    /// Its credential or its kubeconfig is out of date, so it is to be connected to afresh.
    pub retired: watch::Sender<bool>,
    pub place: Place,
    pub shared: Arc<Shared>,
    limiter: Limiter,
    connected_at: Instant,
}

pub(super) struct Call<'a> {
    pub method: Method,
    pub path: String,
    pub body: Option<&'a Value>,
    /// The answer may quote a Secret.
    pub secret: bool,
    pub deadline: Duration,
    /// The call is about the Lease. It must never queue behind other calls, and it goes through even when the deadline
    /// for writes has passed, since it is what moves that deadline.
    pub lease: bool,
    pub accept: &'static str,
}

impl Call<'_> {
    pub fn new(method: Method, path: String, at: &Address) -> Self {
        let lease = at.place == Place::Hub && &*at.id.kind.kind == "Lease";
        Self { method, path, body: None, secret: false, deadline: DEADLINE, lease, accept: JSON }
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|_| Error::unreadable())
}

pub(super) fn silent(deadline: Duration) -> Error {
    Error::new(Cause::Unreachable, format!("no answer within {} s", deadline.as_secs()))
}

impl Server {
    pub fn new(place: &Place, client: Client, url: String, prefix: String, shared: &Arc<Shared>) -> Arc<Self> {
        Arc::new(Self {
            client,
            url,
            prefix,
            discovered: Mutex::default(),
            stored_as: Mutex::default(),
            identity: Identity::default(),
            retired: watch::Sender::new(false),
            place: place.clone(),
            shared: shared.clone(),
            limiter: Limiter::new(),
            connected_at: Instant::now(),
        })
    }

    pub fn is_current(&self) -> bool {
        !*self.retired.borrow() && self.client.valid_until().is_none_or(|expiry| jiff::Timestamp::now() < expiry)
    }

    pub fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        accept: &str,
    ) -> Result<http::Request<Vec<u8>>> {
        let request = http::Request::builder().method(method).uri(format!("{}{path}", self.prefix));
        let request = request.header("Content-Type", JSON).header("Accept", accept);
        let request = request.header("User-Agent", concat!("homeward/", env!("CARGO_PKG_VERSION")));
        let body = body.map(serde_json::to_vec).transpose().unwrap_or_default().unwrap_or_default();
        request.body(body).map_err(|error| Error::new(Cause::Refused, error.to_string()))
    }

    pub fn failure(&self, error: kube::Error, secret: bool) -> Error {
        if matches!(&error, kube::Error::Api(status) if status.code == 401)
            && self.connected_at.elapsed() > LOG_IN_AGAIN
        {
            self.retired.send_replace(true);
        }
        if !matches!(error, kube::Error::Api(_)) {
            self.identity.doubt();
        }
        Error::from_kube(error, secret)
    }

    /// Makes the call. If the server says that it is too busy, tries again after the pause that it asks for, until half
    /// the deadline has gone.
    pub async fn call(&self, call: &Call<'_>) -> Result<String> {
        let started = Instant::now();
        let result = loop {
            match self.attempt(call).await? {
                Err(kube::Error::Api(status)) if is_busy(&status) && started.elapsed() < call.deadline / 2 => {
                    let asked = status.details.map_or(0, |details| details.retry_after_seconds).clamp(1, 5);
                    sleep(Duration::from_secs(asked.into()).mul_f32(1.0 + fastrand::f32() / 4.0)).await;
                }
                answer => break answer.map_err(|error| self.failure(error, call.secret)),
            }
        };
        let expected = |error: &Error| matches!(error.cause, Cause::Stale | Cause::NotFound);
        self.shared.count(&self.place, verb(&call.method), result.as_ref().err().is_none_or(expected));
        result
    }

    async fn attempt(&self, call: &Call<'_>) -> Result<Result<String, kube::Error>> {
        // A step that has waited long should be planned again, not run.
        let queued = || Error::new(Cause::Unreachable, "earlier calls are still waiting for an answer");
        let turn = if call.lease {
            None
        } else {
            Some(timeout(DEADLINE / 2, self.limiter.turn()).await.map_err(|_| queued())?)
        };
        let request = self.request(call.method.clone(), &call.path, call.body, call.accept)?;
        if call.method != Method::GET && !call.lease {
            self.shared.check_fence()?;
        }
        let Ok(answer) = timeout(call.deadline, self.client.request_text(request)).await else {
            self.shared.count(&self.place, verb(&call.method), false);
            self.identity.doubt();
            return Err(silent(call.deadline));
        };
        if let Some(turn) = turn {
            turn.end(matches!(&answer, Err(kube::Error::Api(status)) if is_busy(status)));
        }
        Ok(answer)
    }

    pub async fn get(&self, path: &str, deadline: Duration) -> Result<Value> {
        let call = Call {
            method: Method::GET,
            path: path.into(),
            body: None,
            secret: false,
            deadline,
            lease: false,
            accept: JSON,
        };
        parse(&self.call(&call).await?)
    }
}

/// An eviction that a disruption budget refuses is a 429 too, and says nothing of the server's load.
fn is_busy(status: &kube::core::Status) -> bool {
    status.code == 429 && !status.message.contains("disruption budget")
}

fn verb(method: &Method) -> &'static str {
    match *method {
        Method::POST => "create",
        Method::PUT => "update",
        Method::DELETE => "delete",
        _ => "read",
    }
}
