use jiff::{SignedDuration, civil::DateTime};

use super::*;

const MINUTE: SignedDuration = SignedDuration::from_mins(1);

fn window(kind: WindowKind, schedule: &str, minutes: u64, zone: &str) -> Window {
    Window::new(kind, schedule, Duration::from_secs(60 * minutes), zone).unwrap()
}

fn at(time: &str) -> Timestamp {
    format!("{time}:00Z").parse().unwrap()
}

fn openings(schedule: &str, zone: &str, from: &str, count: usize) -> Vec<Timestamp> {
    let window = window(WindowKind::Allow, schedule, 1, zone);
    std::iter::successors(Some(at(from)), |time| window.opens_after(*time)).skip(1).take(count).collect()
}

#[test]
fn weekdays_have_their_unix_numbers() {
    let days = |schedule, count| -> Vec<String> {
        openings(schedule, "UTC", "2026-01-03T00:00", count)
            .iter()
            .map(|time| time.strftime("%a %d").to_string())
            .collect()
    };
    assert_eq!(days("0 9 * * 1-5", 6), ["Mon 05", "Tue 06", "Wed 07", "Thu 08", "Fri 09", "Mon 12"]);
    for sunday in ["0 9 * * 0", "0 9 * * 7", "0 9 ? * SUN", "@weekly"] {
        assert_eq!(days(sunday, 1), ["Sun 04"]);
    }
    assert_eq!(days("0 9 13 * 5", 3), ["Fri 09", "Tue 13", "Fri 16"]);
}

#[test]
fn a_window_opens_once_on_the_nights_that_the_clocks_change() {
    let spring = openings("30 2 * * *", "Europe/Berlin", "2026-03-28T12:00", 2);
    assert_eq!(spring, [at("2026-03-29T01:30"), at("2026-03-30T00:30")]);
    let autumn = openings("30 2 * * *", "Europe/Berlin", "2026-10-24T12:00", 2);
    assert_eq!(autumn, [at("2026-10-25T00:30"), at("2026-10-26T01:30")]);
}

#[test]
fn a_start_in_mid_window_goes_now_and_only_a_deny_window_holds_going_back() {
    let windows =
        [window(WindowKind::Allow, "0 2 * * *", 180, "UTC"), window(WindowKind::Deny, "0 4 * * *", 120, "UTC")];
    assert_eq!(next_opening(&windows, at("2026-05-01T03:59"), false), Opening::Now);
    assert_eq!(next_opening(&windows, at("2026-05-01T04:00"), false), Opening::At(at("2026-05-02T02:00")));
    assert_eq!(next_opening(&windows, at("2026-05-01T04:00"), true), Opening::At(at("2026-05-01T06:00")));
    assert_eq!(next_opening(&windows, at("2026-05-01T12:00"), true), Opening::Now);
    let always = [window(WindowKind::Deny, "* * * * *", 5, "Europe/Berlin")];
    assert_eq!(next_opening(&always, at("2026-10-25T00:30"), true), Opening::NotInSight);
}

#[test]
fn a_schedule_that_is_bad_or_never_fires_is_refused() {
    for (schedule, expected) in [
        ("0 0 2 * * *", "write five fields"),
        ("60 * * * *", "\"60\" is no minute"),
        ("0 0 * * 8", "is no weekday"),
        ("0 0 * * 5-1", "a rising range"),
        ("*/0 * * * *", "is no minute"),
        ("0 0 30 2 *", "never fires"),
        ("0 0 31 4,6 *", "never fires"),
    ] {
        assert!(Schedule::parse(schedule).unwrap_err().contains(expected), "{schedule}");
    }
    assert!(Schedule::parse("0 0 29 2 *").is_ok() && Schedule::parse("0 0 30 2 1").is_ok());
}

/// A field as text, and beside it the values that the text means. Nothing here parses.
fn random_field(random: &mut fastrand::Rng, least: i8, most: i8, stars: u8) -> (String, Vec<i8>) {
    let a = random.i8(least..=most);
    let b = random.i8(least..=most);
    let step = random.usize(2..6);
    let low = a.min(b);
    let high = a.max(b);
    let open_end = if most == 7 { 6 } else { most };
    match random.u8(..5 + stars) {
        0 => (a.to_string(), vec![a]),
        1 => (format!("{a},{b}"), vec![a, b]),
        2 => (format!("{low}-{high}"), (low..=high).collect()),
        3 => (format!("{low}-{high}/{step}"), (low..=high).step_by(step).collect()),
        4 => (format!("*/{step}"), (least..=open_end).step_by(step).collect()),
        _ => ("*".into(), (least..=most).collect()),
    }
}

/// Watches a wall clock minute by minute, as a cron daemon would.
fn brute_force(fields: &[(String, Vec<i8>); 5], zone: &TimeZone, from: Timestamp, minutes: usize) -> Vec<Timestamp> {
    let matches = |wall: DateTime| {
        let weekday = wall.weekday().to_sunday_zero_offset();
        let by_date = fields[2].1.contains(&wall.day());
        let by_weekday = fields[4].1.iter().any(|day| day % 7 == weekday);
        let day = if fields[2].0 == "*" || fields[4].0 == "*" { by_date && by_weekday } else { by_date || by_weekday };
        day && fields[0].1.contains(&wall.minute())
            && fields[1].1.contains(&wall.hour())
            && fields[3].1.contains(&wall.month())
    };
    let mut fired = std::collections::BTreeSet::new();
    let mut latest = zone.to_datetime(from);
    for time in std::iter::successors(Some(from + MINUTE), |time| Some(*time + MINUTE)).take(minutes) {
        let wall = zone.to_datetime(time);
        let skipped =
            std::iter::successors(Some((latest + MINUTE, time)), |(wall, time)| Some((*wall + MINUTE, *time + MINUTE)));
        fired.extend(
            skipped.take_while(|(gone, _)| *gone < wall).filter(|(gone, _)| matches(*gone)).map(|(_, time)| time),
        );
        if matches(wall) && (wall > latest || fields[1].1.len() == 24) {
            fired.insert(time);
        }
        latest = latest.max(wall);
    }
    fired.into_iter().collect()
}

#[test]
fn schedules_agree_with_a_brute_force_matcher_over_clock_changes() {
    let starts = [
        ("UTC", "2028-02-27T00:00"),
        ("Europe/Berlin", "2026-03-27T12:00"),
        ("Europe/Berlin", "2026-10-23T12:00"),
        ("America/Santiago", "2026-09-04T12:00"),
        ("America/Havana", "2026-10-30T12:00"),
        ("Australia/Lord_Howe", "2026-04-03T00:00"),
        ("Australia/Lord_Howe", "2026-10-02T00:00"),
        ("Asia/Kathmandu", "2026-12-30T00:00"),
    ];
    let mut random = fastrand::Rng::with_seed(7);
    let mut compared = 0;
    for (zone, from) in starts.into_iter().cycle().take(240) {
        let bounds = [(0, 59, 0), (0, if random.bool() { 23 } else { 3 }, 1), (1, 31, 8), (1, 12, 30), (0, 7, 6)];
        let mut fields = bounds.map(|(least, most, stars)| random_field(&mut random, least, most, stars));
        if fields[1].0.starts_with('*') {
            fields[1] = if random.bool() {
                ("*".into(), (0..24).collect())
            } else {
                ("*/2".into(), (0..24).step_by(2).collect())
            };
        }
        let text = fields.iter().map(|(text, _)| text.as_str()).collect::<Vec<_>>().join(" ");
        let expected = brute_force(&fields, &TimeZone::get(zone).unwrap(), at(from), 3 * 24 * 60);
        let Ok(window) = Window::new(WindowKind::Allow, &text, Duration::from_secs(5400), zone) else {
            assert_eq!(expected, [], "{text}");
            continue;
        };
        for _ in 0..30 {
            let time = at(from) + SignedDuration::from_secs(random.i64(24 * 3600..56 * 3600));
            let next = expected.iter().copied().find(|fired| *fired > time);
            let found = window.opens_after(time).filter(|found| *found <= at(from) + MINUTE * (3 * 24 * 60));
            assert_eq!(found, next, "{text} in {zone} after {time}");
            let open = expected.iter().any(|fired| (*fired..*fired + MINUTE * 90).contains(&time));
            assert_eq!(window.open_until(time).is_some(), open, "{text} in {zone} at {time}");
            compared += usize::from(next.is_some());
        }
    }
    assert!(compared > 3000, "{compared}");
}
