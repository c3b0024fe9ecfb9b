//! Objects that another controller edits again each time that they are repaired.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use crate::object::Key;

/// Fewer edits than this are ordinary drift.
const EDITS: u32 = 4;
/// Edits that are further apart have nothing to do with each other.
const LONGEST_GAP: Duration = Duration::from_secs(150);
/// A fight is over once the next edit is this late, and three times as late as the last.
const SHORTEST_PEACE: Duration = Duration::from_secs(15);

/// Who has undone a part of a manifest, as far as `managedFields` shows it. Taking a field out leaves no trace there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rival {
    /// A field manager's name, and the JSON pointer of a field that it has set.
    pub name_and_field: Option<(String, String)>,
}

#[derive(Debug)]
pub struct Fight {
    /// The first that was named, so that a status does not change with each edit.
    pub rival: Rival,
    /// Unless there is another edit.
    pub ends: Timestamp,
    edits: u32,
    last_edit: Timestamp,
}

#[derive(Debug, Default)]
pub struct Fights(BTreeMap<Key, Fight>);

impl Fights {
    pub fn note_edit(&mut self, key: &Key, rival: Rival, now: Timestamp) {
        let gap_after = |fight: &Fight| now.duration_since(fight.last_edit).unsigned_abs();
        self.0.retain(|_, fight| gap_after(fight) <= LONGEST_GAP || fight.ends > now);
        let fight =
            self.0.entry(key.clone()).or_insert(Fight { rival: Rival::default(), ends: now, edits: 0, last_edit: now });
        fight.rival.name_and_field = fight.rival.name_and_field.take().or(rival.name_and_field);
        fight.ends = now.checked_add(SHORTEST_PEACE.max(gap_after(fight) * 3)).unwrap_or(now);
        fight.edits = fight.edits.saturating_add(1);
        fight.last_edit = now;
    }

    /// A new commit may have settled them, as by leaving a field to its rival.
    pub fn forget(&mut self, is_settled: impl Fn(&Key) -> bool) {
        self.0.retain(|key, _| !is_settled(key));
    }

    pub fn over(&self, key: &Key, now: Timestamp) -> Option<&Fight> {
        self.0.get(key).filter(|fight| fight.edits >= EDITS && fight.ends > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fight_lasts_from_the_fourth_edit_until_the_next_is_overdue() {
        let key: Key = "green//ConfigMap/shop/settings".parse().unwrap();
        let at = |second| Timestamp::from_second(second).unwrap();
        let after_edits = |seconds: &[i64]| {
            let mut fights = Fights::default();
            seconds.iter().for_each(|second| fights.note_edit(&key, Rival::default(), at(*second)));
            fights.over(&key, at(seconds[seconds.len() - 1])).map(|fight| fight.ends.as_second())
        };
        assert_eq!(after_edits(&[0, 1, 2]), None);
        assert_eq!(after_edits(&[0, 1, 2, 3]), Some(18));
        assert_eq!(after_edits(&[0, 60, 120, 180]), Some(360));
        assert_eq!(after_edits(&[0, 1, 2, 1000]), None);
    }
}
