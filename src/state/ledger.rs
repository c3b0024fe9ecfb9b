//! Entries and records, and their form on the hub: a fixed number of pages, each a compressed Secret.
//!
//! Every item has one page, found by a hash, and a page is replaced in one guarded write. So a batch of any size
//! costs at most [`PAGES`] writes, and a write that arrives late cannot make a second copy of anything.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Aim, Entry, FORMAT, Record, Unusable};
use crate::object::{Digest, Json, Key, PlanName, json::fnv1a};

const PAGES: usize = 32;
/// A Secret holds 1 MiB. A longer page continues in further Secrets.
const PART_BYTES: usize = 900 << 10;

/// The label on every Secret of the ledger.
pub const SELECTOR: &str = "homeward.dev/ledger";
const FORMAT_ANNOTATION: &str = "homeward.dev/format";
const PARTS_ANNOTATION: &str = "homeward.dev/parts";

#[derive(Clone, Debug)]
pub enum Change {
    Entry(Key, Option<Arc<Entry>>),
    Record(PlanName, Option<Arc<Record>>),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Page {
    entries: BTreeMap<Key, Arc<Entry>>,
    records: BTreeMap<PlanName, Arc<Record>>,
    #[serde(skip)]
    number: usize,
    /// The metadata of its Secrets as they were last read or written, the first one first.
    #[serde(skip)]
    pub stored: Vec<Value>,
}

#[derive(Clone, Debug)]
pub struct Ledger {
    pages: Vec<Page>,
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
        Self { pages: (0..PAGES).map(|number| Page { number, ..Page::default() }).collect() }
    }
}

impl Ledger {
    pub fn entry(&self, key: &Key) -> Option<&Arc<Entry>> {
        self.pages[page_of_key(key)].entries.get(key)
    }

    /// In no useful order.
    pub fn entries(&self) -> impl Iterator<Item = (&Key, &Arc<Entry>)> {
        self.pages.iter().flat_map(|page| &page.entries)
    }

    pub fn record(&self, name: &PlanName) -> Option<&Arc<Record>> {
        self.pages[page_of_plan(name)].records.get(name)
    }

    pub fn records(&self) -> BTreeMap<PlanName, Arc<Record>> {
        self.pages.iter().flat_map(|page| &page.records).map(|(name, record)| (name.clone(), record.clone())).collect()
    }

    pub fn size(&self) -> usize {
        self.pages.iter().map(|page| page.entries.len()).sum()
    }

    /// Whether it only says how far a target or a version has got, so that no write has to come after it.
    pub fn is_a_note(&self, change: &Change) -> bool {
        match change {
            Change::Entry(key, Some(new)) => self
                .entry(key)
                .is_some_and(|old| old.aim == Aim::Run && new.has_reached(Aim::Run) && old.baseline == new.baseline),
            Change::Record(plan, Some(new)) => {
                self.record(plan).is_some_and(|old| **new == Record { course: new.course.clone(), ..(**old).clone() })
            }
            _ => false,
        }
    }

    /// The pages that `changes` touch, as they are to be written.
    pub fn revise(&self, changes: impl IntoIterator<Item = Change>) -> Vec<Page> {
        fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
            match value {
                Some(value) => map.insert(key, value),
                None => map.remove(&key),
            };
        }
        let mut revised = BTreeMap::new();
        for change in changes {
            let number = match &change {
                Change::Entry(key, _) => page_of_key(key),
                Change::Record(name, _) => page_of_plan(name),
            };
            let page = revised.entry(number).or_insert_with(|| self.pages[number].clone());
            match change {
                Change::Entry(key, entry) => put(&mut page.entries, key, entry),
                Change::Record(name, record) => put(&mut page.records, name, record),
            }
        }
        revised.into_values().collect()
    }

    pub fn replace(&mut self, page: Page) {
        let number = page.number;
        self.pages[number] = page;
    }

    /// Also returns the Secrets that no page uses, which a writer left behind when it was killed.
    pub fn decode(secrets: &[Value]) -> Result<(Self, Vec<Value>), Unusable> {
        let mut unused: BTreeMap<&str, &Value> = secrets.iter().map(|s| (s.text("/metadata/name"), s)).collect();
        for (name, secret) in &unused {
            match secret.annotation(FORMAT_ANNOTATION).and_then(|format| format.parse::<u64>().ok()) {
                Some(format) if format > FORMAT.into() => {
                    return Err(Unusable::Newer(format!("Secret {name}"), format));
                }
                Some(_) => {}
                None => return Err(Unusable::Damaged(format!("Secret {name}"), "it has no format version")),
            }
        }
        let mut ledger = Self::default();
        for page in &mut ledger.pages {
            let name = page.name();
            let Some(first) = unused.remove(name.as_str()) else { continue };
            let damaged = |why| Unusable::Damaged(format!("Secret {name}"), why);
            let rest = first.annotation(PARTS_ANNOTATION).into_iter().flat_map(|names| names.split(','));
            let rest = rest.map(|part| unused.remove(part)).collect::<Option<Vec<_>>>();
            let mut parts = rest.ok_or_else(|| damaged("a part of it is missing"))?;
            parts.insert(0, first);
            let mut compressed = Vec::new();
            for part in &parts {
                BASE64_STANDARD
                    .decode_vec(part.text("/data/page"), &mut compressed)
                    .map_err(|_| damaged("not base64"))?;
            }
            let mut text = String::new();
            GzDecoder::new(&compressed[..]).read_to_string(&mut text).map_err(|_| damaged("it fails its checksum"))?;
            // serde's message could quote a baseline, so it is not passed on.
            let read: Page = serde_json::from_str(&text).map_err(|_| damaged("its content is not a page"))?;
            *page = Page { number: page.number, stored: parts.into_iter().map(Page::header).collect(), ..read };
        }
        Ok((ledger, unused.into_values().map(Page::header).collect()))
    }
}

impl Page {
    fn name(&self) -> String {
        format!("ledger-{:02}", self.number)
    }

    /// What is needed of a stored Secret to replace or delete it.
    pub fn header(secret: &Value) -> Value {
        let mut header = json!({"apiVersion": "v1", "kind": "Secret"});
        for field in ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"] {
            header["metadata"][field] = secret.at("/metadata").get(field).cloned().unwrap_or_default();
        }
        header
    }

    /// The page's Secrets, or none if it is empty. The first names the others, whose names are new for each
    /// attempt. So writing the first one last switches the whole page at once.
    pub fn encode(&self, namespace: &str, now: Timestamp) -> std::io::Result<Vec<Value>> {
        if self.entries.is_empty() && self.records.is_empty() {
            return Ok(Vec::new());
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&serde_json::to_vec(self)?)?;
        let compressed = encoder.finish()?;
        let replaces = self.stored.first().map_or(0, Json::revision);
        let write =
            Digest::of_bytes(&[&compressed[..], &replaces.to_be_bytes(), &now.as_nanosecond().to_be_bytes()].concat())
                .short();
        let secrets = compressed.chunks(PART_BYTES).enumerate().map(|(index, part)| {
            let name = if index == 0 { self.name() } else { format!("{}-{write}-{index}", self.name()) };
            json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "type": SELECTOR,
                "metadata": {
                    "name": name,
                    "namespace": namespace,
                    "labels": {SELECTOR: "true"},
                    "annotations": {FORMAT_ANNOTATION: FORMAT.to_string()},
                },
                "data": {"page": BASE64_STANDARD.encode(part)},
            })
        });
        let mut secrets: Vec<Value> = secrets.collect();
        if let [first, rest @ ..] = &mut secrets[..]
            && !rest.is_empty()
        {
            let names: Vec<&str> = rest.iter().map(|part| part.text("/metadata/name")).collect();
            first.set_annotation(PARTS_ANNOTATION, names.join(","));
        }
        Ok(secrets)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{object::Packed, state::Baseline};

    fn stored(bytes: usize) -> (Key, Arc<Entry>, Vec<Value>) {
        let mut random = fastrand::Rng::with_seed(1);
        let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(bytes).collect();
        let object = Packed::new(json!({"data": {"key": BASE64_STANDARD.encode(noise)}}));
        let baseline = Baseline::Whole { uid: "uid".into(), digest: object.digest(), object };
        let (key, entry): (Key, _) =
            ("green//Secret/shop/big".parse().unwrap(), Arc::new(Entry::new(baseline, Aim::Run, "v1")));
        let pages = Ledger::default().revise([Change::Entry(key.clone(), Some(entry.clone()))]);
        (key, entry, pages[0].encode("state", Timestamp::now()).unwrap())
    }

    #[test]
    fn a_second_attempt_at_a_page_does_not_collide_with_what_the_first_left_behind() {
        let (key, entry, _) = stored(1 << 20);
        let page = &Ledger::default().revise([Change::Entry(key, Some(entry))])[0];
        let [first, second] = [Timestamp::MIN, Timestamp::MAX].map(|now| page.encode("state", now).unwrap());
        assert_eq!(first[0].text("/metadata/name"), second[0].text("/metadata/name"));
        assert_ne!(first[1].text("/metadata/name"), second[1].text("/metadata/name"));
    }

    #[test]
    fn a_baseline_larger_than_a_secret_is_split_and_read_back_whole() {
        let (key, entry, secrets) = stored(1 << 20);
        assert_eq!(secrets.len(), 2);
        let (ledger, unused) = Ledger::decode(&secrets).unwrap();
        assert_eq!((ledger.entry(&key), unused.len()), (Some(&entry), 0));

        let error = Ledger::decode(&secrets[..1]).unwrap_err().to_string();
        assert!(error.contains("a part of it is missing"), "{error}");
        let (ledger, unused) = Ledger::decode(&secrets[1..]).unwrap();
        assert_eq!((ledger.entry(&key), unused.len()), (None, 1));
    }

    #[test]
    fn state_from_a_later_release_or_with_a_flipped_bit_is_refused() {
        let (_, _, secrets) = stored(100);
        let mut newer = secrets.clone();
        newer[0].set_annotation(FORMAT_ANNOTATION, "2");
        assert!(matches!(Ledger::decode(&newer), Err(Unusable::Newer(_, 2))));

        let mut damaged = secrets;
        let mut bytes = BASE64_STANDARD.decode(damaged[0].text("/data/page")).unwrap();
        bytes[60] ^= 1;
        damaged[0].set("/data/page", BASE64_STANDARD.encode(bytes));
        assert!(matches!(Ledger::decode(&damaged), Err(Unusable::Damaged(..))));
    }
}
