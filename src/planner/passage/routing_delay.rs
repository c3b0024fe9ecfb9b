//! Holds the first traffic of a side back until its Services lead to its pods.
//!
//! A pod is Ready before kube-proxy has a rule for it, and until then requests to its Service are refused. No API shows
//! when that ends, so the time since the pods came is all that there is to go by.

use std::time::Duration;

use super::{one_passage::OnePassage, sides};
use crate::planner::{gate::Verdict, reason::Wait};

/// By default kube-proxy lets a second pass between two changes of its rules, and it has made one just before, when the
/// pod got its address. The rest is for the changes themselves.
const TIME_TO_ROUTE: Duration = Duration::from_millis(1500);

/// Keeps the time since which the sides that await their first traffic have had pods. It runs in every pass, so that
/// the wait goes by while more pods start, and during hooks and checks.
pub fn watch(passage: &OnePassage<'_>) {
    let stored = passage.stored;
    let shares = stored.shares();
    let mut newcomers = stored.receivers();
    newcomers.retain(|side| !shares.contains_key(*side));
    let since = if newcomers.is_empty() {
        None
    } else if newcomers.iter().all(|side| sides::has_pods_to_route_to(passage, side)) {
        stored.traffic.routable_since.or(Some(passage.now()))
    } else if newcomers.iter().any(|side| sides::is_seen_to_lack_pods(passage, side)) {
        None
    } else {
        // A cluster that cannot be read just now has not lost its pods.
        stored.traffic.routable_since
    };
    passage.passing().draft.traffic.routable_since = since;
}

/// It is open for a side that is not up at all, which other gates keep the traffic from.
pub fn is_over(passage: &OnePassage<'_>) -> Verdict {
    watch(passage);
    let mut passing = passage.passing();
    let end = passing.draft.traffic.routable_since.and_then(|since| since.checked_add(TIME_TO_ROUTE).ok());
    let Some(end) = end.filter(|end| *end > passage.now()) else { return Verdict::Go };
    passing.wakes_at(end);
    Verdict::Wait(Wait::Passage("waiting for the Services to lead to the pods that have started".into()))
}
