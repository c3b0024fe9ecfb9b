//! A shell script that runs in a pod, as with `kubectl exec`.
//!
//! Each message on the WebSocket begins with a byte that names its channel. That is the same in every version of the
//! protocol. Only later ones can close the input, so nothing here relies on that.

use std::{sync::Arc, time::Duration};

use futures::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use http::Method;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{sync::Mutex, time::timeout};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Bytes, Message},
};

use super::{
    error::{Cause, Error, Result},
    resource::escape,
    server::{DEADLINE, Server, silent},
};
use crate::{
    object::{Json, ObjectId},
    words::one_line,
};

/// The container of a helper pod, which may have been given others.
pub const CONTAINER: &str = "rsync";

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;

/// rsync can be silent for long while it reads a large file. Pings tell that from a connection that has died, and keep
/// a load balancer from closing it.
const PING_EVERY: Duration = Duration::from_secs(15);
const UNANSWERED_PINGS: u32 = 12;

type Socket = WebSocketStream<TokioIo<Upgraded>>;

pub struct Script {
    server: Arc<Server>,
    input: Mutex<SplitSink<Socket, Message>>,
    output: Mutex<SplitStream<Socket>>,
}

pub enum Output {
    Stdout(Bytes),
    Stderr(Bytes),
    Exit(i32),
}

impl Script {
    pub async fn start(server: Arc<Server>, pod: &ObjectId, script: &str) -> Result<Self> {
        server.shared.check_fence()?;
        let path = format!(
            "/api/v1/namespaces/{}/pods/{}/exec?container={CONTAINER}&stdin=true&stdout=true&stderr=true\
             &command=sh&command=-c&command={}",
            escape(&pod.namespace),
            escape(&pod.name),
            escape(script)
        );
        let request = server.request(Method::GET, &path, None, "*/*")?;
        let connected = timeout(DEADLINE, server.client.connect(request)).await.map_err(|_| silent(DEADLINE))?;
        server.shared.count(&server.place, "exec", connected.is_ok());
        let connection = connected.map_err(|error| match server.failure(error, false) {
            error if error.cause == Cause::Forbidden => {
                Error { message: format!("{error}, as deploy/volume-copy does"), ..error }
            }
            // A pod that has just been deleted gives all sorts of refusal, and a new pod mends each.
            other => Error { cause: Cause::Unreachable, ..other },
        })?;
        let (input, output) = connection.into_stream().split();
        Ok(Self { server, input: input.into(), output: output.into() })
    }

    pub async fn write(&self, data: &[u8]) -> Result<()> {
        self.server.shared.check_fence()?;
        let message = Message::binary([&[STDIN], data].concat());
        self.input.lock().await.send(message).await.map_err(|error| self.broken(error))
    }

    pub async fn read(&self) -> Result<Output> {
        let mut output = self.output.lock().await;
        let mut pings = 0;
        while pings < UNANSWERED_PINGS {
            let Ok(message) = timeout(PING_EVERY, output.next()).await else {
                pings += 1;
                let ping = async { self.input.lock().await.send(Message::Ping(Bytes::new())).await };
                timeout(PING_EVERY, ping).await.ok();
                continue;
            };
            pings = 0;
            let message = message.ok_or_else(|| self.broken("it was closed"))?.map_err(|error| self.broken(error))?;
            let Message::Binary(data) = message else { continue };
            match data[..] {
                [STDOUT, _, ..] => return Ok(Output::Stdout(data.slice(1..))),
                [STDERR, _, ..] => return Ok(Output::Stderr(data.slice(1..))),
                [STATUS, _, ..] => return self.exit_code(&data[1..]).map(Output::Exit),
                _ => {}
            }
        }
        Err(self.broken("it does not answer"))
    }

    fn exit_code(&self, status: &[u8]) -> Result<i32> {
        let status: Value = serde_json::from_slice(status).map_err(|_| Error::unreadable())?;
        if status.text("/status") == "Success" {
            return Ok(0);
        }
        let cause = status.items("/details/causes").iter().find(|cause| cause.text("/reason") == "ExitCode");
        let code = cause.and_then(|cause| cause.text("/message").parse().ok());
        code.ok_or_else(|| self.broken(one_line(status.text("/message"))))
    }

    fn broken(&self, why: impl std::fmt::Display) -> Error {
        Error::new(Cause::Unreachable, format!("the stream to the helper pod on {} broke: {why}", self.server.place))
    }
}

/// Cuts output into lines, wherever its messages happen to end.
#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    /// No line of rsync's is nearly this long, so the rest of such a line is dropped.
    const LONGEST: usize = 64 << 10;

    /// A line may also end with a carriage return, as rsync's progress does.
    pub fn feed(&mut self, data: &[u8], mut each: impl FnMut(&str)) {
        for part in data.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            self.0.extend(part.iter().take(Self::LONGEST - self.0.len()));
            if part.ends_with(b"\n") || part.ends_with(b"\r") {
                each(String::from_utf8_lossy(&self.0).trim_end_matches(['\n', '\r']));
                self.0.clear();
            }
        }
    }
}
