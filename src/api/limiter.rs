//! How many calls one server gets at a time. That halves when it answers 429, and creeps back while it does not.
//! It gets none during the pause that it asks for.

use std::{sync::Mutex, time::Duration};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

const MOST: usize = 16;
/// Good answers for each call that is added back.
const RECOVERY: usize = 32;

pub struct Limiter {
    permits: Semaphore,
    state: Mutex<State>,
}

struct State {
    /// Permits that exist. It follows `limit` down as calls end.
    issued: usize,
    limit: usize,
    /// Good answers in a row.
    streak: usize,
    pause_ends: Option<Instant>,
}

/// Leave to make one call.
pub struct Turn<'a>(&'a Limiter, Option<SemaphorePermit<'a>>);

impl Limiter {
    pub fn new() -> Self {
        Self {
            permits: Semaphore::new(MOST),
            state: Mutex::new(State { issued: MOST, limit: MOST, streak: 0, pause_ends: None }),
        }
    }

    pub async fn turn(&self) -> Turn<'_> {
        let turn = Turn(self, self.permits.acquire().await.ok());
        while let Some(end) = self.end_of_the_pause() {
            sleep_until(end).await;
        }
        turn
    }

    pub fn is_pausing(&self) -> bool {
        self.end_of_the_pause().is_some()
    }

    fn end_of_the_pause(&self) -> Option<Instant> {
        self.state.lock().ok()?.pause_ends.filter(|end| *end > Instant::now())
    }
}

impl Turn<'_> {
    /// `pause` is what the server has asked for, if it was too busy.
    pub fn end(self, pause: Option<Duration>) {
        let Self(limiter, Some(permit)) = self else { return };
        let Ok(mut state) = limiter.state.lock() else { return };
        let throttled = pause.is_some();
        state.pause_ends = state.pause_ends.max(pause.map(|pause| Instant::now() + pause));
        state.streak = if throttled { 0 } else { state.streak + 1 };
        // Calls that were under way together are refused together, and count once.
        if throttled && state.issued == state.limit {
            state.limit = (state.limit / 2).max(1);
        } else if state.streak >= RECOVERY && state.limit < MOST {
            state.limit += 1;
            state.streak = 0;
        }
        if state.issued > state.limit {
            permit.forget();
            state.issued -= 1;
        } else if state.issued < state.limit {
            limiter.permits.add_permits(1);
            state.issued += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn concurrency_falls_with_refusals_and_recovers() {
        let limiter = Limiter::new();
        for (throttled, calls, expected) in [(true, 8, 8), (true, 100, 1), (false, 1000, MOST)] {
            for _ in 0..calls {
                limiter.turn().await.end(throttled.then_some(Duration::ZERO));
            }
            assert_eq!(limiter.permits.available_permits(), expected);
        }
    }
}
