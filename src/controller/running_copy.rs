//! A task on a volume, as the controller follows it.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use crate::{api::Meter, object::Digest, world::CopyProgress};

/// rsync reports its count about once a second, so two readings of a copy that is going well may find the same one. A
/// rate of 0 is therefore shown only once the first count has stood for this long.
const STALLED_AFTER: Duration = Duration::from_secs(5);

pub struct RunningCopy {
    pub digest: Digest,
    pub is_a_clean_up: bool,
    pub readings: Readings,
    pub began: Duration,
    pub next_reading: Duration,
    /// Dropping this breaks the task off.
    pub is_wanted: Option<watch::Sender<()>>,
}

/// Works out a copy's rate from its meter.
pub struct Readings {
    meter: Arc<Meter>,
    /// The first reading at which bytes were flowing, and how many had by then. The rate counts from there.
    first: Option<(Duration, u64)>,
    last_count: u64,
}

impl Readings {
    pub fn of(meter: Arc<Meter>) -> Self {
        Self { meter, first: None, last_count: 0 }
    }

    /// `None` until the rate is known.
    pub fn take(&mut self, now: Duration) -> Option<CopyProgress> {
        let bytes = self.meter.bytes();
        // A second attempt within the task counts from zero again.
        if bytes < self.last_count {
            self.first = None;
        }
        self.last_count = bytes;
        let Some((since, bytes_then)) = self.first else {
            self.first = (bytes > 0).then_some((now, bytes));
            return None;
        };
        let elapsed = now.saturating_sub(since);
        if bytes == bytes_then && elapsed < STALLED_AFTER {
            return None;
        }
        let bytes_per_second = ((bytes - bytes_then) as f64 / elapsed.as_secs_f64()) as u64;
        Some(CopyProgress { bytes, total: self.meter.total(), bytes_per_second })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rate after each reading, when the meter has these counts a second apart.
    fn rates<const N: usize>(counts: [u64; N]) -> [Option<u64>; N] {
        let meter = Arc::<Meter>::default();
        let mut readings = Readings::of(meter.clone());
        let mut now = Duration::ZERO;
        counts.map(|count| {
            now += Duration::from_secs(1);
            meter.set_bytes(count);
            readings.take(now).map(|progress| progress.bytes_per_second)
        })
    }

    #[test]
    fn one_count_that_is_read_twice_gives_no_rate() {
        assert_eq!(rates([0, 30, 30, 2030]), [None, None, None, Some(1000)]);
    }

    #[test]
    fn a_copy_that_stalls_at_its_start_shows_that() {
        assert_eq!(rates([30; 6]), [None, None, None, None, None, Some(0)]);
    }

    #[test]
    fn a_second_attempt_has_a_rate_of_its_own() {
        assert_eq!(rates([30, 1030, 30, 530]), [None, Some(1000), None, Some(500)]);
    }
}
