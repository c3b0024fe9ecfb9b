//! Posts each change of phase to a webhook, in the form that Slack takes. It never holds a move up: what cannot be
//! delivered is dropped, with a warning.

use std::{
    sync::mpsc::{self, SyncSender},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::sync::oneshot;

use crate::{executor::Transition, git, report::plain, threads, web};

const QUEUE: usize = 1000;
const ATTEMPTS: u32 = 4;
const DEADLINE: Duration = Duration::from_secs(10);
/// Slack cuts a message at 4,000 characters.
const LONGEST: usize = 3000;

pub struct Notifier {
    queue: SyncSender<String>,
    installation: String,
    drained: oneshot::Receiver<()>,
}

impl Notifier {
    /// The URL is a credential, so it is never shown.
    pub fn start(url: &str, installation: &str) -> Result<Self> {
        let url = url.trim().to_owned();
        let valid = url.parse::<http::Uri>().is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")));
        ensure!(valid, "--notify-url: this is not an http or https URL; copy it again");
        let (queue, waiting) = mpsc::sync_channel::<String>(QUEUE);
        let (done, drained) = oneshot::channel();
        threads::detach(thread::Builder::new(), move || {
            let agent = web::agent(DEADLINE);
            waiting.into_iter().for_each(|body| deliver(&agent, &url, &body));
            done.send(()).ok();
        })?;
        Ok(Self { queue, installation: installation.into(), drained })
    }

    pub fn send(&self, Transition { plan, to, message, commit }: &Transition) {
        let message = plain(&message[..message.floor_char_boundary(LONGEST)]);
        let at = if commit.is_empty() { String::new() } else { format!(", {}", git::short(commit)) };
        let text = format!("{plan} is {to} ({}{at}): {message}", self.installation);
        // These three are all that Slack needs to keep text from becoming a link or a mention.
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        if self.queue.try_send(json!({"text": text, "mrkdwn": false}).to_string()).is_err() {
            tracing::warn!("the notice that {plan} is {to} is dropped, since {QUEUE} are waiting");
        }
    }

    /// Gives what is queued a moment to go.
    pub async fn finish(self, patience: Duration) {
        drop(self.queue);
        tokio::time::timeout(patience, self.drained).await.ok();
    }
}

fn deliver(agent: &ureq::Agent, url: &str, body: &str) {
    let mut why = String::new();
    for attempt in 0..ATTEMPTS {
        let request = agent.post(url).config().http_status_as_error(false).max_redirects(0).build();
        let mut pause = 1 << attempt;
        match request.header("Content-Type", "application/json").send(body) {
            Ok(answer) if answer.status().is_success() => return,
            Ok(answer) => {
                why = format!("the answer is {}", answer.status());
                if !answer.status().is_server_error() && answer.status() != 429 {
                    break;
                }
                let asked = answer.headers().get("retry-after").and_then(|seconds| seconds.to_str().ok()?.parse().ok());
                pause = asked.unwrap_or(pause).min(60);
            }
            Err(ureq::Error::Io(error)) => why = error.kind().to_string(),
            Err(_) => why = "the server cannot be reached".into(),
        }
        thread::sleep(Duration::from_secs(pause));
    }
    tracing::warn!("a notice could not be sent: {why}; check --notify-url");
}
