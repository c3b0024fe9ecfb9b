//! What a new version has to know of the other plans. Each index is built on first use, and only once, so that
//! accepting many versions together takes linear time.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
};

use super::admission::PlanRecords;
use crate::{
    head::Head,
    object::{Key, PlanName},
    plan::Version,
};

pub struct Others<'a> {
    head: &'a Head,
    stored: &'a PlanRecords,
    targets: OnceCell<HashMap<&'a Key, Vec<&'a PlanName>>>,
    at_head: OnceCell<HashSet<&'a Key>>,
    given_up: OnceCell<HashMap<&'a Key, (&'a PlanName, &'a Version)>>,
}

impl<'a> Others<'a> {
    pub fn new(head: &'a Head, stored: &'a PlanRecords) -> Self {
        Self { head, stored, targets: OnceCell::new(), at_head: OnceCell::new(), given_up: OnceCell::new() }
    }

    /// Whether the version in force of some plan other than `plan` has the object as a target.
    pub fn runs_for_another(&self, key: &Key, plan: &PlanName) -> bool {
        let targets = self.targets.get_or_init(|| {
            let mut targets: HashMap<_, Vec<_>> = HashMap::new();
            for (name, record) in self.stored {
                for (key, _) in record.version.claims.iter().filter(|(_, claim)| !claim.is_source()) {
                    targets.entry(key).or_default().push(name);
                }
            }
            targets
        });
        targets.get(key).is_some_and(|plans| plans.iter().any(|other| *other != plan))
    }

    pub fn is_claimed_at_head(&self, key: &Key) -> bool {
        let claimed = || self.head.catalog.versions().flat_map(|(_, version)| version.claims.keys()).collect();
        self.at_head.get_or_init(claimed).contains(key)
    }

    /// The plan that had the object when it was last Ready and does not claim it at the head, with that Ready version.
    pub fn given_up_by(&self, key: &Key) -> Option<(&'a PlanName, &'a Version)> {
        let given_up = self.given_up.get_or_init(|| {
            let mut given_up = HashMap::new();
            for (name, record) in self.stored {
                let Some(ready) = record.last_ready() else { continue };
                let at_head = self.head.catalog.version(name);
                for key in ready.claims.keys().filter(|key| !key.id.is_namespace()) {
                    if at_head.is_none_or(|version| !version.claims.contains_key(key)) {
                        given_up.insert(key, (name, &**ready));
                    }
                }
            }
            given_up
        });
        given_up.get(key).copied()
    }
}
