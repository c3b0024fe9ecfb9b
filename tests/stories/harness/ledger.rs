//! The pages of the ledger, for stories that damage them. Each is a Secret in the state namespace.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{HUB, Story, text};

/// A copy of one page, as a backup would have it.
#[derive(Debug, PartialEq)]
pub struct Page {
    pub name: String,
    secret: Value,
}

impl Page {
    /// None if it is corrupt.
    pub fn content(&self) -> Option<Value> {
        let compressed = BASE64_STANDARD.decode(text(&self.secret["data"]["page"])).ok()?;
        serde_json::from_reader(flate2::read::GzDecoder::new(&compressed[..])).ok()
    }

    /// Whether it has the baselines of the objects with this name.
    pub fn has_baselines_of(&self, name: &str) -> bool {
        let content = self.content().unwrap_or_default();
        let ending = format!("/{name}");
        content["entries"].as_object().is_some_and(|entries| entries.keys().any(|key| key.ends_with(&ending)))
    }

    pub fn delete(&self, story: &Story) {
        story.clusters.delete(HUB, "Secret", &story.state, &self.name);
    }

    pub fn corrupt(&self, story: &Story) {
        let garbage = json!({"data": {"page": BASE64_STANDARD.encode("not a page")}});
        story.clusters.patch(HUB, "Secret", &story.state, &self.name, &garbage);
    }

    /// Creates the Secret again from this copy, in place of whatever has its name.
    pub fn restore(&self, story: &Story) {
        story.clusters.try_delete(HUB, "Secret", &story.state, &self.name).ok();
        let mut secret = self.secret.clone();
        let metadata = secret["metadata"].as_object_mut().unwrap();
        metadata.retain(|field, _| ["name", "labels", "annotations"].contains(&field.as_str()));
        story.clusters.create(HUB, &story.state, &secret);
    }
}

impl Story {
    pub fn pages(&self) -> Vec<Page> {
        let page = |secret: Value| Page { name: text(&secret["metadata"]["name"]).into(), secret };
        self.clusters.list(HUB, "Secret", &self.state).into_iter().map(page).collect()
    }
}
