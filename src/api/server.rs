//! One API server. Every call has a deadline.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use http::{Method, header::RETRY_AFTER};
use http_body_util::BodyExt;
use kube::{Client, client::Body, core::Status};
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
/// A server that asks for a longer pause may be asked again after this.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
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
    /// A longer answer is broken off, and the call fails as [`Cause::TooLarge`].
    pub most_bytes: usize,
}

/// What a server has answered.
enum Answer {
    Text(String),
    TooLarge,
    /// With the pause that it asks for.
    Busy(Box<Status>, Duration),
}

impl Call<'_> {
    pub fn new(method: Method, path: String, at: &Address) -> Self {
        let lease = at.place == Place::Hub && &*at.id.kind.kind == "Lease";
        Self {
            method,
            path,
            body: None,
            secret: false,
            deadline: DEADLINE,
            lease,
            accept: JSON,
            most_bytes: usize::MAX,
        }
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

    /// Makes the call. If the server says that it is too busy, tries again after the pause that it asks for, unless
    /// that would take more than half the deadline.
    pub async fn call(&self, call: &Call<'_>) -> Result<String> {
        let started = Instant::now();
        let result = loop {
            match self.attempt(call).await? {
                Ok(Answer::Busy(_, pause)) if started.elapsed() + pause < call.deadline / 2 => {
                    sleep(pause.mul_f32(1.0 + fastrand::f32() / 4.0)).await;
                }
                Ok(Answer::Busy(status, _)) => break Err(Error::from_status(&status, call.secret)),
                Ok(Answer::Text(text)) => break Ok(text),
                Ok(Answer::TooLarge) => break Err(Error::new(Cause::TooLarge, "the answer is too large")),
                Err(error) => break Err(self.failure(error, call.secret)),
            }
        };
        let expected = |error: &Error| matches!(error.cause, Cause::Stale | Cause::NotFound | Cause::TooLarge);
        self.shared.count(&self.place, verb(&call.method), result.as_ref().err().is_none_or(expected));
        result
    }

    async fn attempt(&self, call: &Call<'_>) -> Result<Result<Answer, kube::Error>> {
        // A step that has waited long should be planned again, not run.
        let queued = || match self.limiter.is_pausing() {
            true => Error::new(Cause::Busy, "it has too many requests, and has asked for a pause"),
            false => Error::new(Cause::Unreachable, "earlier calls are still waiting for an answer"),
        };
        let turn = if call.lease {
            None
        } else {
            Some(timeout(DEADLINE / 2, self.limiter.turn()).await.map_err(|_| queued())?)
        };
        let request = self.request(call.method.clone(), &call.path, call.body, call.accept)?;
        if call.method != Method::GET && !call.lease {
            self.shared.check_fence()?;
        }
        let Ok(answer) = timeout(call.deadline, self.send(request, call.most_bytes)).await else {
            self.shared.count(&self.place, verb(&call.method), false);
            self.identity.doubt();
            return Err(silent(call.deadline));
        };
        if let Some(turn) = turn {
            turn.end(match &answer {
                Ok(Answer::Busy(status, pause)) if is_overloaded(status) => Some(*pause),
                _ => None,
            });
        }
        Ok(answer)
    }

    /// kube's own calls hide the headers, and read an answer of any size.
    async fn send(&self, request: http::Request<Vec<u8>>, most_bytes: usize) -> Result<Answer, kube::Error> {
        let (head, mut body) = self.client.send(request.map(Body::from)).await?.into_parts();
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await {
            bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
            if bytes.len() > most_bytes {
                return Ok(Answer::TooLarge);
            }
        }
        let text = String::from_utf8(bytes).map_err(kube::Error::FromUtf8)?;
        if !head.status.is_client_error() && !head.status.is_server_error() {
            return Ok(Answer::Text(text));
        }
        // Priority and fairness refuses a call in plain text, and so does a proxy.
        let status: Status = serde_json::from_str(&text).unwrap_or_else(|_| Status::failure(text.trim(), ""));
        let status = status.with_code(head.status.as_u16()).boxed();
        let in_the_header = head.headers.get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        if !is_busy(&status, in_the_header.is_some()) {
            return Err(kube::Error::Api(status));
        }
        let asked = in_the_header.or(status.details.as_ref().map(|details| details.retry_after_seconds));
        let pause = Duration::from_secs(asked.unwrap_or_default().max(1).into());
        Ok(Answer::Busy(status, pause.min(LONGEST_PAUSE)))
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
            most_bytes: usize::MAX,
        };
        parse(&self.call(&call).await?)
    }
}

/// An eviction that a disruption budget refuses is a 429 too, and says nothing of the server's load.
fn is_busy(status: &Status, asks_for_a_pause: bool) -> bool {
    (status.code == 429 && !status.message.contains("disruption budget")) || (status.code == 503 && asks_for_a_pause)
}

/// Whether all of the server is busy. An aggregated API that is down, or a kind whose cache cannot be filled, says
/// nothing of the others, and must not hold up a revert.
fn is_overloaded(busy: &Status) -> bool {
    busy.code == 429 && !busy.message.contains("storage is (re)initializing")
}

fn verb(method: &Method) -> &'static str {
    match *method {
        Method::POST => "create",
        Method::PUT => "update",
        Method::DELETE => "delete",
        _ => "read",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_kind_that_asks_for_a_pause_is_asked_again_and_does_not_pause_the_others() {
        let answers = [
            (429, "Too many requests, please try again later.", true),
            (429, "storage is (re)initializing: conversion webhook failed", false),
            (503, "the server is currently unable to handle the request", false),
        ];
        for (code, message, pauses_all) in answers {
            let status = Status::failure(message, "").with_code(code);
            assert_eq!((is_busy(&status, true), is_overloaded(&status)), (true, pauses_all), "{message}");
        }
    }
}
