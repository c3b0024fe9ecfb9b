//! When changes may start.

mod schedule;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};

use self::schedule::Schedule;
use super::spec::WindowKind;

/// How many windows are stepped over in search of an opening.
const SEARCH: usize = 2000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Window {
    pub written: Written,
    schedule: Arc<Schedule>,
    zone: TimeZone,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written {
    pub kind: WindowKind,
    pub schedule: String,
    pub duration: Duration,
    pub zone: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    Now,
    At(Timestamp),
    /// The Deny windows cover every Allow window for as far as was looked.
    NotInSight,
}

impl Window {
    /// An error is the fields that are wrong, and why.
    pub fn new(
        kind: WindowKind,
        schedule: &str,
        duration: Duration,
        zone: &str,
    ) -> Result<Self, Vec<(&'static str, String)>> {
        let written = Written { kind, schedule: schedule.into(), duration, zone: zone.into() };
        let known = TimeZone::get(zone).ok().filter(|zone| !zone.is_unknown());
        let zone = known.ok_or_else(|| ("timeZone", "unknown time zone; give a name such as Europe/Berlin".to_owned()));
        match (Schedule::parse(schedule).map_err(|why| ("schedule", why)), zone) {
            (Ok(schedule), Ok(zone)) => Ok(Self { written, schedule: schedule.into(), zone }),
            (schedule, zone) => Err(schedule.err().into_iter().chain(zone.err()).collect()),
        }
    }

    fn opens_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.schedule.next(time, &self.zone)
    }

    /// If it is open at `time`, the end of its earliest opening that covers `time`.
    fn open_until(&self, time: Timestamp) -> Option<Timestamp> {
        let opened =
            self.opens_after(time.checked_sub(self.written.duration).ok()?).filter(|opened| *opened <= time)?;
        opened.checked_add(self.written.duration).ok()
    }
}

/// The first time from `now` that is outside every Deny window, and inside an Allow window if there are any.
/// Going back needs no Allow window.
pub fn next_opening(windows: &[Window], now: Timestamp, going_back: bool) -> Opening {
    let of = |kind: WindowKind| windows.iter().filter(move |window| window.written.kind == kind);
    let free = going_back || of(WindowKind::Allow).next().is_none();
    let mut time = now;
    for _ in 0..SEARCH {
        let later = match of(WindowKind::Deny).filter_map(|window| window.open_until(time)).max() {
            None if free || of(WindowKind::Allow).any(|window| window.open_until(time).is_some()) => {
                return if time == now { Opening::Now } else { Opening::At(time) };
            }
            None => of(WindowKind::Allow).filter_map(|window| window.opens_after(time)).min(),
            denied_until => denied_until,
        };
        let Some(later) = later else { break };
        time = later;
    }
    Opening::NotInSight
}

impl PartialEq for Window {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

impl Eq for Window {}

impl TryFrom<Written> for Window {
    type Error = &'static str;

    fn try_from(Written { kind, schedule, duration, zone }: Written) -> Result<Self, Self::Error> {
        Self::new(kind, &schedule, duration, &zone).map_err(|_| "not a window")
    }
}

impl From<Window> for Written {
    fn from(window: Window) -> Self {
        window.written
    }
}
