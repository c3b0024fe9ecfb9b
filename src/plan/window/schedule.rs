//! Five-field cron, as a CronJob reads it, on top of the `cron` crate.
//!
//! That crate counts Sunday as 1, needs both day fields to match where Unix needs either, and skips or repeats a
//! time when the clocks change. So it is given plain lists of numbers, and asked only about a clock that never changes.

use std::collections::BTreeSet;

use jiff::{
    SignedDuration, Timestamp,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const DAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const DAY: i64 = 24 * 3600;

#[derive(Debug)]
pub struct Schedule {
    /// It fires when any of these does.
    parts: Vec<cron::Schedule>,
    /// It names every hour, so it goes on firing through an hour that is repeated.
    hourly: bool,
}

struct Field {
    values: BTreeSet<u32>,
    /// It has a bare `*`. Unless one of the day fields does, either of them may match.
    star: bool,
}

impl Field {
    /// `open_end` is where `*` and `N/step` end, which for weekdays is before the second Sunday.
    fn parse(text: &str, what: &str, (least, open_end, most): (u32, u32, u32), names: &[&str]) -> Result<Self, String> {
        let number = |word: &str| {
            let named = || names.iter().zip(least..).find(|(name, _)| name.eq_ignore_ascii_case(word));
            word.parse().ok().or_else(|| Some(named()?.1)).filter(|number| (least..=most).contains(number))
        };
        let mut field = Self { values: BTreeSet::new(), star: false };
        for item in text.split(',') {
            let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
            let star = matches!(range, "*" | "?");
            let bounds = match range.split_once('-') {
                _ if star => Some((least, open_end)),
                Some((first, last)) => number(first).zip(number(last)).filter(|(first, last)| first <= last),
                None => number(range).map(|first| (first, if step.is_some() { open_end.max(first) } else { first })),
            };
            let step = step.map_or(Some(1), |step| step.parse::<usize>().ok().filter(|step| *step > 0));
            let Some(((first, last), step)) = bounds.zip(step) else {
                return Err(format!(
                    "{item:?} is no {what}; use *, {least} to {most}, a rising range, a list or a /step"
                ));
            };
            field.values.extend((first..=last).step_by(step));
            field.star |= star && step == 1;
        }
        Ok(field)
    }

    fn list(&self, translate: fn(u32) -> u32) -> String {
        let values: BTreeSet<u32> = self.values.iter().copied().map(translate).collect();
        values.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
    }
}

impl Schedule {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = match text.trim() {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            text => text,
        };
        let [minute, hour, day, month, weekday] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(
                "write five fields: minute, hour, day of the month, month and weekday, as in 0 2 * * 1-5".into()
            );
        };
        let minute = Field::parse(minute, "minute", (0, 59, 59), &[])?;
        let hour = Field::parse(hour, "hour", (0, 23, 23), &[])?;
        let day = Field::parse(day, "day of the month", (1, 31, 31), &[])?;
        let month = Field::parse(month, "month", (1, 12, 12), &MONTHS)?;
        let weekday = Field::parse(weekday, "weekday", (0, 6, 7), &DAYS)?;

        let [minutes, hours, days, months] = [&minute, &hour, &day, &month].map(|field| field.list(|value| value));
        let weekdays = weekday.list(|weekday| weekday % 7 + 1);
        let both = [(&*days, &*weekdays)];
        let either = [(&*days, "*"), ("*", &*weekdays)];
        let parts = if day.star || weekday.star { &both[..] } else { &either };
        let parts =
            parts.iter().map(|(days, weekdays)| format!("0 {minutes} {hours} {days} {months} {weekdays}").parse());
        let parts = parts.collect::<Result<_, cron::error::Error>>().map_err(|error| error.to_string())?;
        let schedule = Self { parts, hourly: hour.values.len() == 24 };
        match schedule.next_on_the_wall(0) {
            Some(_) => Ok(schedule),
            None => {
                Err("this never fires, since none of its months has such a day; check the day and the month".into())
            }
        }
    }

    /// Times on a wall clock are counted in seconds, as if it showed UTC.
    fn next_on_the_wall(&self, after: i64) -> Option<i64> {
        let after = chrono::DateTime::from_timestamp(after, 0)?;
        self.parts.iter().filter_map(|part| Some(part.after(&after).next()?.timestamp())).min()
    }

    /// The first time after `after` at which it fires. A time that the clocks skip fires as much later as they
    /// jumped, and one that they repeat fires the first time.
    pub fn next(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        // Around a change of the clocks, wall times and instants are not in the same order.
        let offsets = |time: Timestamp| {
            let near =
                [-DAY, 0, DAY].map(|shift| time.saturating_add(SignedDuration::from_secs(shift)).unwrap_or(time));
            near.map(|time| i64::from(zone.to_offset(time).seconds()))
        };
        let mut wall = after.as_second() + offsets(after).into_iter().min()?;
        let mut first: Option<Timestamp> = None;
        while let Some(next) = self.next_on_the_wall(wall) {
            if first.is_some_and(|first| offsets(first).iter().all(|offset| next > first.as_second() + offset)) {
                break;
            }
            wall = next;
            let civil = Offset::UTC.to_datetime(Timestamp::from_second(wall).ok()?);
            let (offset, again) = match zone.to_ambiguous_timestamp(civil).offset() {
                AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Gap { before: offset, .. } => (offset, None),
                AmbiguousOffset::Fold { before, after } => (before, self.hourly.then_some(after)),
            };
            let instants = [offset].into_iter().chain(again).filter_map(|offset| offset.to_timestamp(civil).ok());
            first = instants.filter(|instant| *instant > after).chain(first).min();
        }
        first
    }
}
