//! One page of the ledger, and its form on the hub: gzipped JSON in a Secret, or in several if it is long.

mod parts;

use std::{
    collections::BTreeMap,
    io::{self, BufReader, BufWriter, Read},
    sync::Arc,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use self::parts::{PartReader, PartWriter};
use super::{custody::Custody, format::FORMAT, object_record::ObjectRecord, plan_record::PlanRecord, upgrade};
use crate::object::{Digest, Json, Key, Packed, PlanName};

/// The type of every Secret of the ledger, and its label.
const SECRET_TYPE: &str = "homeward.dev/ledger";
const FORMAT_ANNOTATION: &str = "homeward.dev/format";
const PARTS_ANNOTATION: &str = "homeward.dev/parts";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Page {
    #[serde(rename = "entries")]
    pub(super) objects: BTreeMap<Key, Arc<ObjectRecord>>,
    #[serde(rename = "records")]
    pub(super) plans: BTreeMap<PlanName, Arc<PlanRecord>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) volumes: BTreeMap<Key, Arc<Custody>>,
    #[serde(skip)]
    pub number: usize,
    /// The metadata of its Secrets as they were last read or written, the first one first.
    #[serde(skip)]
    pub stored: Vec<Value>,
    #[serde(skip)]
    pub(super) condition: Condition,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    Sound,
    /// What it held is not known, so it is never written.
    Lost(Loss),
    /// The hub has lost it, and this process still has it.
    ToWriteBack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Missing,
    Unreadable(&'static str),
}

/// A Secret on the hub, with its part of a page kept apart. All the parts together may be too large for memory.
#[derive(Clone, Debug)]
pub struct PageSecret {
    pub(super) without_data: Value,
    /// Base64, as a JSON string.
    part: Packed,
}

impl PageSecret {
    pub fn new(mut secret: Value) -> Self {
        let part = Packed::new(secret.unset("/data/page").unwrap_or_default());
        Self { without_data: secret, part }
    }

    pub fn whole(&self) -> Value {
        let mut secret = self.without_data.clone();
        secret.set("/data/page", self.part.unpack());
        secret
    }
}

/// It goes by type and not by label, since a label can be taken off.
pub fn is_of_the_ledger(secret: &Value) -> bool {
    secret.text("/type") == SECRET_TYPE || secret.label(SECRET_TYPE).is_some()
}

pub(super) fn format_of(secret: &Value) -> Option<u64> {
    secret.annotation(FORMAT_ANNOTATION)?.parse().ok()
}

/// What is needed of a stored object to replace or delete it.
pub fn header(object: &Value) -> Value {
    let mut header = json!({"apiVersion": "v1", "kind": object.at("/kind")});
    for field in ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"] {
        header["metadata"][field] = object.at("/metadata").get(field).cloned().unwrap_or_default();
    }
    header
}

/// A short text is parsed in one piece, which is three times as fast.
fn parse<T: DeserializeOwned>(mut text: impl Read) -> serde_json::Result<T> {
    const SHORT: usize = 1 << 20;
    let mut start = Vec::new();
    text.by_ref().take(SHORT as u64).read_to_end(&mut start).map_err(serde_json::Error::io)?;
    if start.len() < SHORT {
        serde_json::from_slice(&start)
    } else {
        serde_json::from_reader(BufReader::new(start.as_slice().chain(text)))
    }
}

impl Page {
    pub fn name(&self) -> String {
        format!("ledger-{:02}", self.number)
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.plans.is_empty() && self.volumes.is_empty()
    }

    /// Reads page `number`, and takes its Secrets out of `secrets`, which are by name.
    pub(super) fn decode(number: usize, secrets: &mut BTreeMap<&str, &PageSecret>) -> Self {
        let blank = Self { number, ..Self::default() };
        let Some(first) = secrets.remove(blank.name().as_str()) else { return blank };
        let further = first.without_data.annotation(PARTS_ANNOTATION).into_iter().flat_map(|names| names.split(','));
        let all: Vec<Option<&PageSecret>> =
            [Some(first)].into_iter().chain(further.map(|name| secrets.remove(name))).collect();
        let stored = all.iter().flatten().map(|secret| header(&secret.without_data)).collect();
        match Self::read(format_of(&first.without_data), &all) {
            Ok(page) => Self { number, stored, ..page },
            Err(why) => Self { stored, condition: Condition::Lost(Loss::Unreadable(why)), ..blank },
        }
    }

    fn read(format: Option<u64>, secrets: &[Option<&PageSecret>]) -> Result<Self, &'static str> {
        let format = format.ok_or("it has no format version")?;
        let parts: Option<Vec<Packed>> = secrets.iter().map(|secret| Some((*secret)?.part.clone())).collect();
        let parts = parts.ok_or("a part of it is missing")?;
        let text = || GzDecoder::new(PartReader::new(&parts));
        let page = if format == u64::from(FORMAT) {
            parse(text())
        } else {
            parse(text()).and_then(|mut page| {
                upgrade::page(&mut page, format as u32);
                serde_json::from_value(page)
            })
        };
        // serde's message could quote a baseline, so it is not passed on.
        page.map_err(|_| match io::copy(&mut text(), &mut io::sink()) {
            Ok(_) => "its content is not a page",
            Err(_) => "it fails its checksum",
        })
    }

    /// The page's Secrets, or none if it is empty. The first names the others, whose names are new for each
    /// attempt. So writing the first one last switches the whole page at once.
    pub fn encode(&self, namespace: &str, now: Timestamp) -> io::Result<Vec<PageSecret>> {
        if self.is_empty() {
            return Ok(Vec::new());
        }
        let mut text = BufWriter::new(GzEncoder::new(PartWriter::default(), Compression::fast()));
        serde_json::to_writer(&mut text, self)?;
        let parts = text.into_inner()?.finish()?.into_parts();
        let replaces = self.stored.first().map_or(0, Json::revision);
        let attempt = Digest::of(&json!([Vec::from_iter(parts.iter().map(Packed::digest)), replaces, now])).short();
        let name = |index: usize| if index == 0 { self.name() } else { format!("{}-{attempt}-{index}", self.name()) };
        let further: Vec<String> = (1..parts.len()).map(name).collect();
        let secret = |(index, part)| {
            let mut without_data = json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "type": SECRET_TYPE,
                "metadata": {
                    "name": name(index),
                    "namespace": namespace,
                    "labels": {SECRET_TYPE: "true"},
                    "annotations": {FORMAT_ANNOTATION: FORMAT.to_string()},
                },
            });
            if index == 0 && !further.is_empty() {
                without_data.set_annotation(PARTS_ANNOTATION, further.join(","));
            }
            PageSecret { without_data, part }
        };
        Ok(parts.into_iter().enumerate().map(secret).collect())
    }
}
