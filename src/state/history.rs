//! What happened to each plan. A live plan's history is in its Migration; a finished one's moves to the archive.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::format::{FORMAT, Unusable};
use crate::object::{Json, PlanName};

/// The ConfigMap that holds the archive.
pub const ARCHIVE: &str = "history";
const EVENTS_PER_PLAN: usize = 20;
const ARCHIVE_BYTES: usize = 512 << 10;

/// One version of a plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Event {
    /// When Homeward took it up.
    pub time: String,
    pub commit: String,
    pub author: String,
    pub subject: String,
    pub summary: String,
    /// The last phase that it had. `Removed` or `Finished` once a removal is complete.
    pub outcome: String,
    /// For how many milliseconds its workloads were down, if it handed volumes over.
    #[serde(rename = "downtimeMilliseconds", skip_serializing_if = "Option::is_none")]
    pub downtime: Option<i64>,
}

impl Event {
    /// To a tenth of a second, such as "3.2s".
    pub fn downtime_in_words(&self) -> Option<String> {
        self.downtime.map(|milliseconds| format!("{:.1}s", milliseconds as f64 / 1000.0))
    }
}

/// Adds `event`, or updates the outcome of the last one if that is the same version.
pub fn extend(mut events: Vec<Event>, event: Option<&Event>, now: &str) -> Vec<Event> {
    let Some(event) = event else { return events };
    match events.last_mut() {
        Some(last) if last.commit == event.commit => *last = Event { time: last.time.clone(), ..event.clone() },
        _ => events.push(Event { time: now.into(), ..event.clone() }),
    }
    events.split_off(events.len().saturating_sub(EVENTS_PER_PLAN))
}

#[derive(Debug, Default)]
pub struct Archive(BTreeMap<PlanName, Vec<Event>>);

impl Archive {
    pub fn decode(config_map: Option<&Value>) -> Result<Self, Unusable> {
        let Some(config_map) = config_map else { return Ok(Self::default()) };
        match config_map.text("/data/format").parse::<u64>() {
            Ok(format) if format > FORMAT.into() => Err(Unusable::Newer(format!("ConfigMap {ARCHIVE}"), format)),
            // History is only for people, so damage to it must not stop a rollback.
            _ => Ok(Self(serde_json::from_str(config_map.text("/data/plans")).unwrap_or_default())),
        }
    }

    pub fn events(&self, plan: &PlanName) -> &[Event] {
        self.0.get(plan).map_or(&[], Vec::as_slice)
    }

    pub fn add(&mut self, plan: &PlanName, events: &[Event]) {
        let known = self.0.remove(plan).unwrap_or_default();
        // A writer that was killed may have archived these already.
        let start = known
            .iter()
            .position(|old| events.first().is_some_and(|new| (&new.time, &new.commit) == (&old.time, &old.commit)));
        let known = known[..start.unwrap_or(known.len())].to_vec();
        self.0.insert(plan.clone(), events.iter().fold(known, |all, event| extend(all, Some(event), &event.time)));
    }

    /// The plans that finished longest ago make room for the rest.
    pub fn encode(self, namespace: &str) -> Value {
        let mut plans: Vec<_> = self.0.into_iter().collect();
        plans.sort_by(|(_, a), (_, b)| b.last().map(|event| &event.time).cmp(&a.last().map(|event| &event.time)));
        let mut bytes = 0;
        let fits = |(name, events): &(PlanName, Vec<Event>)| {
            bytes += name.as_str().len() + 4 + json!(events).to_string().len();
            bytes <= ARCHIVE_BYTES
        };
        let kept: BTreeMap<_, _> = plans.into_iter().take_while(fits).collect();
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": ARCHIVE, "namespace": namespace},
            "data": {"format": FORMAT.to_string(), "plans": json!(kept).to_string()},
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(number: usize) -> Event {
        Event { time: format!("{number:06}"), commit: number.to_string(), summary: "x".repeat(200), ..Event::default() }
    }

    #[test]
    fn history_is_bounded_and_keeps_the_newest() {
        let mut archive = Archive::default();
        for plan in 0..200 {
            archive.add(
                &format!("plan-{plan}").as_str().into(),
                &(plan * 30..plan * 30 + 30).map(event).collect::<Vec<_>>(),
            );
        }
        let stored = archive.encode("state");
        assert!(stored.text("/data/plans").len() <= ARCHIVE_BYTES);
        let archive = Archive::decode(Some(&stored)).unwrap();
        assert_eq!(archive.events(&"plan-199".into()), (5980..6000).map(event).collect::<Vec<_>>());
        assert_eq!(archive.events(&"plan-0".into()), []);
    }

    #[test]
    fn archiving_the_same_events_twice_stores_them_once() {
        let mut archive = Archive::default();
        let plan = "shop".into();
        archive.add(&plan, &[event(1)]);
        archive.add(&plan, &[event(2), event(3)]);
        archive.add(&plan, &[event(2), event(3)]);
        assert_eq!(archive.events(&plan), [event(1), event(2), event(3)]);
    }
}
