//! What a new version has to know of the other plans. Each index is built only if it is asked for, and then once,
//! so that accepting many versions together takes linear time.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
};

use super::admit::Records;
use crate::{
    head::Head,
    object::{Key, PlanName},
    plan::Version,
};

pub struct Others<'a> {
    head: &'a Head,
    stored: &'a Records,
    targets: OnceCell<HashMap<&'a Key, Vec<&'a PlanName>>>,
    at_head: OnceCell<HashSet<&'a Key>>,
    given_up: OnceCell<HashMap<&'a Key, (&'a PlanName, &'a Version)>>,
}

impl<'a> Others<'a> {
    pub fn new(head: &'a Head, stored: &'a Records) -> Self {
        Self { head, stored, targets: OnceCell::new(), at_head: OnceCell::new(), given_up: OnceCell::new() }
    }

    /// Whether the version in force of some other plan has it as a target.
    pub fn runs_for_another(&self, key: &Key, plan: &PlanName) -> bool {
        let targets = self.targets.get_or_init(|| {
            let mut targets: HashMap<_, Vec<_>> = HashMap::new();
            for (name, record) in self.stored {
                let claims = record.version.claims.iter().filter(|(_, claim)| !claim.is_source());
                claims.for_each(|(key, _)| targets.entry(key).or_default().push(name));
            }
            targets
        });
        targets.get(key).is_some_and(|plans| plans.iter().any(|other| *other != plan))
    }

    pub fn is_claimed_at_head(&self, key: &Key) -> bool {
        self.at_head
            .get_or_init(|| self.head.catalog.versions().flat_map(|(_, v)| v.claims.keys()).collect())
            .contains(key)
    }

    /// The last Ready version of a plan that had the object then, and does not claim it at the head.
    pub fn giver(&self, key: &Key) -> Option<(&'a PlanName, &'a Version)> {
        let given_up = self.given_up.get_or_init(|| {
            let mut given_up = HashMap::new();
            for (name, ready) in self.stored.iter().filter_map(|(name, record)| Some((name, record.last_ready()?))) {
                let now = self.head.catalog.version(name);
                let gone = |key: &&Key| !key.id.is_namespace() && now.is_none_or(|now| !now.claims.contains_key(*key));
                given_up.extend(ready.claims.keys().filter(gone).map(|key| (key, (name, &**ready))));
            }
            given_up
        });
        given_up.get(key).copied()
    }
}
