//! Where the ledger knows better than a watch: a cluster that is no longer the same, and marks that do not stay.

use std::{collections::BTreeMap, sync::Arc};

use super::{Outage, Receipt, Seen, World};
use crate::{
    object::{Cluster, Key, Uid},
    state::{Aim, Baseline},
};

impl World {
    /// Notes which cluster a name leads to. Returns whether that has changed, in which case all that was seen of the
    /// old one is forgotten.
    pub fn identify(&mut self, cluster: &Cluster, identity: Uid) -> bool {
        let changed = self.identities.insert(cluster.clone(), identity.clone()).is_some_and(|old| old != identity);
        if changed {
            self.members.retain(|key, _| key.cluster != *cluster);
            self.surveys.retain(|key, _| key.cluster != *cluster);
            self.confirmed.retain(|key| key.cluster != *cluster);
        }
        changed
    }

    /// Brings what [`super::Members::seen`] says into line with the ledger. Call it before planning.
    pub fn apply_the_ledger(&mut self) {
        let is_replaced =
            |(cluster, stored): &&(Cluster, Uid)| self.identities.get(cluster).is_some_and(|now| now != stored);
        // What the new cluster holds says nothing about our objects, so they count as unknown. The planner writes
        // nothing for an unknown object, so this keeps it off that cluster.
        let unread = |(cluster, _): &(Cluster, Uid)| {
            let message = "its name now leads to another cluster".into();
            (cluster.clone(), Seen::Unknown(Arc::new(Outage { message, no_route: false })))
        };
        self.members.replaced = self.ledger.identities().filter(is_replaced).map(unread).collect();

        let ledger = &self.ledger;
        self.receipts.retain(|key, receipt| {
            ledger.object_record(key).is_some_and(|record| match receipt {
                Receipt::Unmarked => record.loses_its_marks() && record.aim == Aim::Leave,
                Receipt::OwnedRestored(_) => !record.owned.is_empty() && record.aim != Aim::Absent,
            })
        });
        self.members.recognised.clear();
        let recognised: BTreeMap<Key, Seen> =
            self.ledger.stripped().filter_map(|key| Some((key.clone(), self.with_its_marks(key)?))).collect();
        self.members.recognised = recognised;
    }

    /// The object as it would be if its marks had stayed on it. None if it lacks none.
    fn with_its_marks(&self, key: &Key) -> Option<Seen> {
        let (record, live) = self.ledger.object_record(key).zip(self.members.seen(key).live())?;
        if record.uid.as_ref() != Some(&live.uid) || self.receipts.get(key) == Some(&Receipt::Unmarked) {
            return None;
        }
        let lacks_label = record.has_our_content() && live.could_be_marked();
        let lost_stamp = match &record.baseline {
            Baseline::Fields(stamp) if record.was_running() && live.pods.is_stopped() && live.stamp.is_none() => {
                Some(&**stamp)
            }
            _ => None,
        };
        if !lacks_label && lost_stamp.is_none() {
            return None;
        }
        Some(Seen::Present(live.recognised(lacks_label, lost_stamp).into()))
    }
}
