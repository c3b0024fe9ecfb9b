//! When to read Git, and the thread that does it.

use std::{
    collections::btree_map::Entry,
    sync::{Arc, Mutex, PoisonError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::sync::oneshot;

use crate::{
    head::{Head, Memory, Question, Source},
    kinds::Kind,
    object::{GroupKind, Key},
    plan::Scopes,
    state::Ledger,
    threads::{self, STACK_BYTES},
    world::World,
};

/// Pushes that come closer together than this share a fetch.
const BETWEEN_PUSHES: Duration = Duration::from_millis(500);

pub struct GitReader {
    source: Source,
    memory: Arc<Mutex<Memory>>,
    /// Whether each custom kind is namespaced, as far as a cluster has said.
    scopes: Scopes,
    /// The hub had no history when this process started.
    pub no_archive: bool,
    /// The answer of the reading that is under way.
    reading: Option<oneshot::Receiver<Result<Option<Head>>>>,
    /// When the next reading is to start.
    due: Option<Instant>,
    /// Read the head again even if it has not moved.
    must_reread: bool,
    /// A reading has ended, with a head or with an error.
    pub was_tried: bool,
    /// A head has come in that a review has not looked at.
    pub has_new_head: bool,
    /// When a push last caused a fetch.
    pushed: Option<Instant>,
    pub health: GitHealth,
}

#[derive(Clone, Debug, Default)]
pub struct GitHealth {
    pub error: Option<String>,
    pub failures: u64,
    pub last_good: Option<Timestamp>,
}

impl GitReader {
    /// The first reading is due at once.
    pub fn new(source: Source) -> Self {
        Self {
            source,
            memory: Arc::default(),
            scopes: Scopes::new(),
            no_archive: false,
            reading: None,
            due: Some(Instant::now()),
            must_reread: false,
            was_tried: false,
            has_new_head: false,
            pushed: None,
            health: GitHealth::default(),
        }
    }

    /// No reading is under way, and none is needed for the head to be right.
    pub fn is_idle(&self) -> bool {
        self.reading.is_none() && !self.must_reread
    }

    /// When to call [`Self::start`]. None while a reading is under way, or if none is wanted.
    pub fn next_start(&self) -> Option<Instant> {
        if self.reading.is_some() { None } else { self.due }
    }

    /// Someone has pushed, so the next reading is brought forward.
    pub fn note_push(&mut self) {
        let now = Instant::now();
        let fetch_at = match self.pushed {
            // A fetch for an earlier push is still to come, and will find this one too.
            Some(pushed) if pushed > now => return,
            Some(pushed) => now.max(pushed + BETWEEN_PUSHES),
            None => now,
        };
        self.pushed = Some(fetch_at);
        self.due = Some(self.due.map_or(fetch_at, |due| due.min(fetch_at)));
    }

    /// Whether a push that came now would start a reading with no wait.
    pub fn would_fetch_at_once(&self) -> bool {
        self.reading.is_none() && self.pushed.is_none_or(|pushed| pushed + BETWEEN_PUSHES <= Instant::now())
    }

    /// Whether the next reading is one that a push has asked for.
    pub fn is_for_a_push(&self) -> bool {
        self.due.is_some() && self.due == self.pushed
    }

    /// The plan records have changed since the head was compared with them, so it has to be read again.
    pub fn note_stale_head(&mut self) {
        if self.reading.is_some() {
            return;
        }
        self.must_reread = true;
        // While Git is failing, the next poll is soon enough.
        if self.health.error.is_none() || self.due.is_none() {
            self.due = Some(Instant::now());
        }
    }

    /// A cluster has said whether a kind is namespaced. If that is news, the plans are rendered again with it.
    pub fn note_scope(&mut self, kind: GroupKind, namespaced: bool) {
        if let Entry::Vacant(unknown) = self.scopes.entry(kind) {
            unknown.insert(namespaced);
            self.must_reread = true;
            self.due = Some(Instant::now());
        }
    }

    pub fn start(&mut self, world: &World) -> Result<()> {
        if world.head.is_none() {
            self.learn_scopes(&world.ledger);
        }
        let question = self.question(world);
        let source = self.source.clone();
        let memory = self.memory.clone();
        let (answer, reading) = oneshot::channel();
        let read = move || source.read(&question, &mut memory.lock().unwrap_or_else(PoisonError::into_inner));
        // A thread of its own, not tokio's pool: a silent Git server must not keep the process from ending.
        threads::detach(thread::Builder::new().stack_size(STACK_BYTES), move || drop(answer.send(read())))?;
        self.reading = Some(reading);
        self.due = None;
        self.must_reread = false;
        Ok(())
    }

    /// An object has a record only if a cluster has answered for it, so the record shows its kind's true scope.
    fn learn_scopes(&mut self, ledger: &Ledger) {
        for (Key { id, .. }, _) in ledger.object_records() {
            if Kind::of(&id.kind).is_custom() {
                self.scopes.entry(id.kind.clone()).or_insert(!id.namespace.is_empty());
            }
        }
    }

    fn question(&self, world: &World) -> Question {
        let records = world.ledger.plan_records();
        let known = match &world.head {
            Some(head) if !self.must_reread => Some(head.commit.id.clone()),
            _ => None,
        };
        // A hub with no state may have been lost, so the first reading also looks for plans that were removed lately.
        // Reading the head again must find those again, although the hub may have records by then.
        let look_for_removed_plans = match &world.head {
            None => records.is_empty(),
            Some(head) => self.must_reread && !head.removed_plans.is_empty(),
        };
        Question { blank: self.no_archive && look_for_removed_plans, records, scopes: self.scopes.clone(), known }
    }

    /// Waits for the reading that is under way, and for ever if there is none. The outer error is a dead thread.
    pub async fn answer(&mut self) -> Result<Result<Option<Head>>> {
        let Some(reading) = &mut self.reading else { return std::future::pending().await };
        let answer = reading.await.context("the Git reader died")?;
        self.reading = None;
        self.was_tried = true;
        Ok(answer)
    }

    /// Sets the time of the next poll, unless a reading is due already.
    pub fn poll_in(&mut self, interval: Duration) {
        self.due = self.due.or(Instant::now().checked_add(interval));
    }
}

impl GitHealth {
    /// Logs the error, unless it is the same as the last.
    pub(super) fn note_failure(&mut self, error: &anyhow::Error) {
        let message = format!("{error:#}");
        self.failures += 1;
        if self.error.as_ref() != Some(&message) {
            tracing::warn!("{message}; the plans stay as they are");
        }
        self.error = Some(message);
    }

    pub(super) fn note_success(&mut self) {
        self.last_good = Some(Timestamp::now());
        if self.error.take().is_some() {
            tracing::info!("Git can be read again");
        }
    }
}
