//! Reads the Secrets in which Helm records its releases.

use std::{collections::BTreeMap, io::Read};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use serde_json::Value;

use crate::{
    kinds::helm,
    object::{Json, ObjectId},
    plan::yaml,
};

/// A Secret holds 1 MiB, which no real release unpacks to this much from.
const MAX_UNPACKED_BYTES: u64 = 256 << 20;

/// Each release that is installed, with the Secret of the revision that is deployed, or else of the last.
pub fn releases_among(objects: &[Value]) -> BTreeMap<String, Value> {
    let mut revisions = Vec::new();
    for secret in objects.iter().filter(|secret| secret.label("status") != Some("uninstalled")) {
        if let Some((name, number)) = helm::revision_in(&ObjectId::of(secret)) {
            revisions.push(((secret.label("status") == Some("deployed"), number), name.to_owned(), secret));
        }
    }
    revisions.sort_by_key(|(rank, ..)| *rank);
    revisions.into_iter().map(|(_, name, secret)| (name, secret.clone())).collect()
}

/// The manifests of a revision, with those of its hooks. Helm stores them as gzipped JSON, in base64 twice over.
pub fn members(secret: &Value) -> Option<Vec<Value>> {
    let packed = BASE64_STANDARD.decode(BASE64_STANDARD.decode(secret.text("/data/release")).ok()?).ok()?;
    let mut unpacked = Vec::new();
    GzDecoder::new(&packed[..]).take(MAX_UNPACKED_BYTES).read_to_end(&mut unpacked).ok()?;
    let release: Value = serde_json::from_slice(&unpacked).ok()?;
    let mut members = Vec::new();
    for holder in release.items("/hooks").iter().chain([&release]) {
        for document in yaml::parse_chart_output("", holder.text("/manifest")) {
            match document.ok()?.value {
                list if list.text("/kind") == "List" => members.extend_from_slice(list.items("/items")),
                object => members.push(object),
            }
        }
    }
    Some(members)
}
