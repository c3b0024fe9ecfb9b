//! One page of the ledger, and its form on the hub: gzipped JSON in a Secret, or in several if it is long.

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

use super::{custody::Custody, format::FORMAT, object_record::ObjectRecord, plan_record::PlanRecord, upgrade};
use crate::object::{Digest, Json, Key, PlanName};

/// A Secret holds 1 MiB. A longer page continues in further Secrets.
const PART_BYTES: usize = 900 << 10;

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

impl Page {
    pub fn name(&self) -> String {
        format!("ledger-{:02}", self.number)
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.plans.is_empty() && self.volumes.is_empty()
    }

    /// Reads page `number`, and takes its Secrets out of `secrets`, which are by name.
    pub(super) fn decode(number: usize, secrets: &mut BTreeMap<&str, &Value>) -> Self {
        let blank = Self { number, ..Self::default() };
        let Some(first) = secrets.remove(blank.name().as_str()) else { return blank };
        let further = first.annotation(PARTS_ANNOTATION).into_iter().flat_map(|names| names.split(','));
        let parts: Vec<Option<&Value>> =
            [Some(first)].into_iter().chain(further.map(|name| secrets.remove(name))).collect();
        let stored = parts.iter().flatten().map(|part| header(part)).collect();
        match Self::read(first, &parts) {
            Ok(page) => Self { number, stored, ..page },
            Err(why) => Self { stored, condition: Condition::Lost(Loss::Unreadable(why)), ..blank },
        }
    }

    fn read(first: &Value, parts: &[Option<&Value>]) -> Result<Self, &'static str> {
        let format = format_of(first).ok_or("it has no format version")?;
        let mut compressed = Vec::new();
        for part in parts {
            let data = part.ok_or("a part of it is missing")?.text("/data/page");
            BASE64_STANDARD.decode_vec(data, &mut compressed).map_err(|_| "not base64")?;
        }
        let mut text = String::new();
        GzDecoder::new(&compressed[..]).read_to_string(&mut text).map_err(|_| "it fails its checksum")?;
        let page = if format == u64::from(FORMAT) {
            serde_json::from_str(&text)
        } else {
            serde_json::from_str(&text).and_then(|mut page| {
                upgrade::page(&mut page, format as u32);
                serde_json::from_value(page)
            })
        };
        // serde's message could quote a baseline, so it is not passed on.
        page.map_err(|_| "its content is not a page")
    }

    /// The page's Secrets, or none if it is empty. The first names the others, whose names are new for each
    /// attempt. So writing the first one last switches the whole page at once.
    pub fn encode(&self, namespace: &str, now: Timestamp) -> std::io::Result<Vec<Value>> {
        if self.is_empty() {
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
                "type": SECRET_TYPE,
                "metadata": {
                    "name": name,
                    "namespace": namespace,
                    "labels": {SECRET_TYPE: "true"},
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
