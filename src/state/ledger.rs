//! The records of objects and of plans, in a fixed number of pages.
//!
//! Every item has one page, found by a hash, and a page is replaced in one guarded write. So a batch of any size
//! costs at most [`PAGES`] writes, and a write that arrives late cannot make a second copy of anything.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fmt,
    sync::Arc,
};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    baseline::{Baseline, Owned},
    custody::{Custody, IdleClaim},
    format::{FORMAT, Unusable},
    index::LedgerIndex,
    object_record::{Aim, ObjectRecord},
    page::{self, Condition, Loss, Page, PageSecret},
    plan_record::PlanRecord,
};
use crate::{
    object::{Cluster, Json, Key, PlanName, Uid, json::fnv1a},
    plan::Origin,
};

const PAGES: usize = 32;

#[derive(Clone, Debug)]
pub enum Change {
    Object(Key, Option<Arc<ObjectRecord>>),
    Plan(PlanName, Option<Arc<PlanRecord>>),
    /// Notes that a workload's volumes hold old data since this time, or that they no longer do.
    LeftBehind(Key, Option<Timestamp>),
    /// Under the Key of the volume claim that the data was in at first.
    Custody(Key, Option<Arc<Custody>>),
    /// It is stored before any change to a page that is written with it.
    IdleClaim(Key, Option<IdleClaim>),
    /// Starts a lost page again, empty.
    GiveUpPage(usize),
}

/// What a batch of changes has to write.
#[derive(Debug)]
pub struct Revision {
    pub pages: Vec<Page>,
    /// As it is to be once the pages are written.
    pub index: LedgerIndex,
    pub stored_index: LedgerIndex,
}

/// A page whose content is lost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub page: usize,
    pub secret: String,
    pub loss: Loss,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.loss {
            Loss::Missing => write!(f, "the Secret {} is missing", self.secret),
            Loss::Unreadable(why) => write!(f, "the Secret {} is damaged ({why})", self.secret),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Ledger {
    pages: Vec<Page>,
    /// One for each page.
    summaries: Vec<Summary>,
    /// As the hub has it.
    pub index: LedgerIndex,
}

/// What every pass asks of the whole ledger, worked out once for each page.
#[derive(Clone, Debug, Default)]
struct Summary {
    identities: BTreeSet<(Cluster, Uid)>,
    stripped: Vec<Key>,
    /// The objects that are stored in full with their owner.
    owned: BTreeMap<Key, Owned>,
    /// For each owner, the objects whose own records say that they are to be linked to it.
    links: BTreeMap<Key, Vec<Owned>>,
}

/// An application's objects tend to share a name, and so a page, whatever their kind and cluster.
fn page_of_key(key: &Key) -> usize {
    fnv1a(key.id.namespace.bytes().chain(*b"/").chain(key.id.name.bytes())) as usize % PAGES
}

fn page_of_plan(name: &PlanName) -> usize {
    fnv1a(name.as_str().bytes()) as usize % PAGES
}

impl Default for Ledger {
    fn default() -> Self {
        Self {
            pages: (0..PAGES).map(|number| Page { number, ..Page::default() }).collect(),
            summaries: vec![Summary::default(); PAGES],
            index: LedgerIndex::default(),
        }
    }
}

impl Ledger {
    pub fn object_record(&self, key: &Key) -> Option<&Arc<ObjectRecord>> {
        self.pages[page_of_key(key)].objects.get(key)
    }

    /// In no useful order.
    pub fn object_records(&self) -> impl Iterator<Item = (&Key, &Arc<ObjectRecord>)> {
        self.pages.iter().flat_map(|page| &page.objects)
    }

    pub fn plan_record(&self, name: &PlanName) -> Option<&Arc<PlanRecord>> {
        self.pages[page_of_plan(name)].plans.get(name)
    }

    pub fn plan_records(&self) -> BTreeMap<PlanName, Arc<PlanRecord>> {
        self.pages.iter().flat_map(|page| &page.plans).map(|(name, record)| (name.clone(), record.clone())).collect()
    }

    /// In no useful order.
    pub fn custodies(&self) -> impl Iterator<Item = (&Key, &Arc<Custody>)> {
        self.pages.iter().flat_map(|page| &page.volumes)
    }

    /// The custody that this copy of a volume claim is a part of, with the Key that it is stored under.
    pub fn custody_of(&self, claim: &Key) -> Option<(&Key, &Arc<Custody>)> {
        let mut on_its_page = self.pages[page_of_key(claim)].volumes.iter();
        on_its_page.find(|(key, custody)| key.id == claim.id && custody.clusters.contains(&claim.cluster))
    }

    /// Those of the volume claims that this copy of a workload writes to.
    pub fn custodies_of_writer<'a>(&'a self, writer: &'a Key) -> impl Iterator<Item = (&'a Key, &'a Arc<Custody>)> {
        self.custodies().filter(|(key, custody)| {
            key.id.namespace == writer.id.namespace
                && custody.clusters.contains(&writer.cluster)
                && custody.has_writer(&writer.id)
        })
    }

    /// Every Key that some plan's record claims, or is letting go of.
    pub fn claimed_keys(&self) -> HashSet<&Key> {
        let records = self.pages.iter().flat_map(|page| page.plans.values());
        records.flat_map(|record| record.claims().map(|(key, _)| key)).collect()
    }

    /// How many objects have a record.
    pub fn size(&self) -> usize {
        self.pages.iter().map(|page| page.objects.len()).sum()
    }

    /// Whether the change only says that a target has got its manifest. No write has to wait for that.
    pub fn is_only_progress(&self, change: &Change) -> bool {
        let Change::Object(key, Some(new)) = change else { return false };
        let old = self.object_record(key);
        old.is_some_and(|old| old.aim == Aim::Run && new.has_reached(Aim::Run) && old.baseline == new.baseline)
    }

    /// Each cluster's identity, as the records have it. A name is here twice while they disagree.
    pub fn identities(&self) -> impl Iterator<Item = &(Cluster, Uid)> {
        self.summaries.iter().flat_map(|summary| &summary.identities)
    }

    /// The objects whose records say that our marks do not stay on them.
    pub fn stripped(&self) -> impl Iterator<Item = &Key> {
        self.summaries.iter().flat_map(|summary| &summary.stripped)
    }

    /// The object as it was, if it went with an owner that Homeward deleted.
    pub fn stored_with_its_owner(&self, key: &Key) -> Option<&Owned> {
        self.summaries.iter().find_map(|summary| summary.owned.get(key))
    }

    /// The objects that have to be created again when `owner` is restored. One with a baseline of its own is left out,
    /// since it is restored from that.
    pub fn stored_only_with(&self, owner: &Key) -> impl Iterator<Item = &Owned> {
        let owned = self.object_record(owner).into_iter().flat_map(|record| &record.owned);
        owned.filter(|owned| !owned.link_only && !self.has_whole_baseline(&owned.id().on(&owner.cluster)))
    }

    pub fn has_whole_baseline(&self, key: &Key) -> bool {
        self.object_record(key).is_some_and(|record| matches!(record.baseline, Baseline::Whole { .. }))
    }

    /// The objects of `owner` that Homeward has deleted by themselves, and has yet to link to it again.
    pub fn links_to(&self, owner: &Key) -> impl Iterator<Item = &Owned> {
        self.summaries.iter().filter_map(|summary| summary.links.get(owner)).flatten()
    }

    /// What has to be written for `changes`, and to put right whatever the hub has lost that is still known here.
    pub fn revise(&self, changes: impl IntoIterator<Item = Change>, now: Timestamp) -> Revision {
        fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
            match value {
                Some(value) => map.insert(key, value),
                None => map.remove(&key),
            };
        }
        let mut index = self.index.clone();
        let mut revised: BTreeMap<usize, Page> = BTreeMap::new();
        let sound = |number: usize| Page { condition: Condition::Sound, ..self.pages[number].clone() };
        for page in self.pages.iter().filter(|page| page.condition == Condition::ToWriteBack) {
            revised.insert(page.number, sound(page.number));
            index.repaired.insert(page.name(), now);
        }
        for change in changes {
            match change {
                // A lost page is never written, or it could no longer be restored from a backup. The planner knows
                // that, so this is only a guard.
                Change::Object(key, _) | Change::Custody(key, _) if self.has_lost_object_record(&key) => {}
                Change::Plan(name, _) if self.has_lost_plan_record(&name) => {}
                Change::Object(key, record) => {
                    let number = page_of_key(&key);
                    put(&mut revised.entry(number).or_insert_with(|| sound(number)).objects, key, record);
                }
                Change::Plan(name, record) => {
                    let number = page_of_plan(&name);
                    put(&mut revised.entry(number).or_insert_with(|| sound(number)).plans, name, record);
                }
                Change::Custody(key, custody) => {
                    let number = page_of_key(&key);
                    put(&mut revised.entry(number).or_insert_with(|| sound(number)).volumes, key, custody);
                }
                Change::IdleClaim(key, Some(claim)) => index.note_idle(key, claim),
                Change::IdleClaim(key, None) => drop(index.idle_claims.remove(&key)),
                Change::LeftBehind(key, Some(time)) => index.leave_behind(key, time),
                Change::LeftBehind(key, None) => drop(index.left_behind.remove(&key)),
                Change::GiveUpPage(number) => drop(revised.insert(number, sound(number))),
            }
        }
        index.pages = pages_in_use(self.pages.iter().map(|page| revised.get(&page.number).unwrap_or(page)));
        Revision { pages: revised.into_values().collect(), index, stored_index: self.index.clone() }
    }

    /// Takes in a page that has been read or written.
    pub fn replace(&mut self, page: Page) {
        let identities = page.plans.values().flat_map(|record| record.clusters.clone()).collect();
        let stripped =
            page.objects.iter().filter(|(_, record)| record.loses_its_marks()).map(|(key, _)| key.clone()).collect();
        let mut owned = BTreeMap::new();
        let mut links = BTreeMap::<_, Vec<_>>::new();
        for (key, record) in &page.objects {
            let stored_whole = record.owned.iter().filter(|item| !item.link_only);
            owned.extend(stored_whole.map(|item| (item.id().on(&key.cluster), item.clone())));
            let Some(link) = record.owned.iter().find(|item| item.link_only && item.id() == key.id) else { continue };
            for owner in link.owners() {
                links.entry(owner.on(&key.cluster)).or_default().push(link.clone());
            }
        }
        let number = page.number;
        self.summaries[number] = Summary { identities, stripped, owned, links };
        self.pages[number] = page;
    }

    /// Makes `changes` in memory alone, for a world that is assumed.
    pub fn assume(&mut self, changes: impl IntoIterator<Item = Change>) {
        let Revision { pages, index, .. } = self.revise(changes, Timestamp::UNIX_EPOCH);
        pages.into_iter().for_each(|page| self.replace(page));
        self.index = index;
    }

    /// Also returns the Secrets that no page uses, which a writer left behind when it was killed.
    pub fn decode(secrets: &[PageSecret], index: Option<&Value>) -> Result<(Self, Vec<Value>), Unusable> {
        let secrets = secrets.iter().filter(|secret| page::is_of_the_ledger(&secret.without_data));
        let mut unused: BTreeMap<&str, &PageSecret> =
            secrets.map(|secret| (secret.without_data.text("/metadata/name"), secret)).collect();
        for (name, secret) in &unused {
            if let Some(format) = page::format_of(&secret.without_data).filter(|format| *format > FORMAT.into()) {
                return Err(Unusable::Newer(format!("Secret {name}"), format));
            }
        }
        let mut ledger = Self::default();
        (0..PAGES).for_each(|number| ledger.replace(Page::decode(number, &mut unused)));

        let readable = index.map(LedgerIndex::decode).transpose()?.flatten();
        let expected = readable.as_ref().map_or_else(|| ledger.pages_of_ready_plans(), |index| index.pages.clone());
        ledger.index =
            readable.unwrap_or_else(|| LedgerIndex { stored: index.map(page::header), ..Default::default() });
        for page in ledger.pages.iter_mut().filter(|page| page.stored.is_empty() && expected.contains(&page.number)) {
            page.condition = Condition::Lost(Loss::Missing);
        }
        // An unused Secret may be a further part of a lost page. Restoring that page from a backup would need it.
        if !ledger.damage().is_empty() {
            unused.clear();
        }
        Ok((ledger, unused.into_values().map(|secret| page::header(&secret.without_data)).collect()))
    }

    /// The pages that must exist even if there is no index to say so, as in format 1: a plan that has been Ready has a
    /// record for each object on each target.
    fn pages_of_ready_plans(&self) -> BTreeSet<usize> {
        let records = self.pages.iter().flat_map(|page| page.plans.values());
        let claims = records.filter(|record| record.rollout_state.ready).flat_map(|record| &record.version.claims);
        claims
            .filter(|(key, claim)| claim.origin == Origin::Declared && claim.is_applied() && !key.id.is_namespace())
            .map(|(key, _)| page_of_key(key))
            .collect()
    }
}

fn pages_in_use<'a>(pages: impl Iterator<Item = &'a Page>) -> BTreeSet<usize> {
    pages.filter(|page| !page.is_empty() || page.condition != Condition::Sound).map(|page| page.number).collect()
}

/// Noticing damage, and repairing it.
impl Ledger {
    pub fn damage(&self) -> Vec<Damage> {
        let damage = |page: &Page| match page.condition {
            Condition::Lost(loss) => Some(Damage { page: page.number, secret: page.name(), loss }),
            Condition::Sound | Condition::ToWriteBack => None,
        };
        self.pages.iter().filter_map(damage).collect()
    }

    /// Whether the page that would have this object's record is lost.
    pub fn has_lost_object_record(&self, key: &Key) -> bool {
        matches!(self.pages[page_of_key(key)].condition, Condition::Lost(_))
    }

    pub fn has_lost_plan_record(&self, plan: &PlanName) -> bool {
        matches!(self.pages[page_of_plan(plan)].condition, Condition::Lost(_))
    }

    /// Fills the pages that the hub has lost from `known`, the ledger as this process last read or wrote it. That copy
    /// is up to date, because nobody else writes while this process holds the Lease. Returns the names of the Secrets
    /// that are to be written back.
    pub fn recover_from(&mut self, known: &Self) -> Vec<String> {
        let index_is_lost = self.index.pages.is_empty() && self.index.stored.is_none();
        if index_is_lost {
            self.index.idle_claims.clone_from(&known.index.idle_claims);
        }
        let mut recovered = Vec::new();
        for old in known.pages.iter().filter(|old| !old.is_empty()) {
            let new = &self.pages[old.number];
            if matches!(new.condition, Condition::Lost(_)) || (index_is_lost && new.stored.is_empty()) {
                recovered.push(old.name());
                self.replace(Page { stored: new.stored.clone(), condition: Condition::ToWriteBack, ..old.clone() });
            }
        }
        recovered
    }

    /// Whether the hub lacks something that [`Self::revise`] would write even with no changes.
    pub fn needs_repair(&self) -> bool {
        self.pages.iter().any(|page| page.condition == Condition::ToWriteBack)
            || self.index.pages != pages_in_use(self.pages.iter())
    }

    /// The name of each Secret, and the revision at which it was last read or written.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, u64)> {
        let headers = self.pages.iter().flat_map(|page| &page.stored);
        headers.map(|header| (header.text("/metadata/name"), header.revision()))
    }
}
