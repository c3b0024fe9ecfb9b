//! Writing to a cluster as another tool does, under that tool's own field manager.

use http::Method;
use serde_json::Value;

use super::{
    Story,
    clusters::{kind_of, path},
    documents, text,
};

impl Story {
    /// As `kubectl apply --server-side --field-manager`, for each document. The error is the server's message.
    pub fn try_apply(&self, cluster: &str, manager: &str, force: bool, yaml: &str) -> Result<(), String> {
        for object in documents(&yaml.replace("NS", &self.ns)) {
            let name = text(&object["metadata"]["name"]);
            let path = format!("{}/{name}?fieldManager={manager}&force={force}", path(&kind_of(&object), &self.ns));
            self.clusters.call(cluster, Method::PATCH, &path, Some(&object)).map_err(|(_, message)| message)?;
        }
        Ok(())
    }

    #[track_caller]
    pub fn apply(&self, cluster: &str, manager: &str, yaml: &str) {
        self.create(cluster, "");
        self.try_apply(cluster, manager, false, yaml).unwrap();
    }

    /// A merge patch, in YAML. `object` is `Kind/name`, or `Kind/name/subresource`.
    #[track_caller]
    pub fn patch_as(&self, cluster: &str, manager: &str, object: &str, patch: &str) {
        self.try_patch_as(cluster, manager, object, &self.parse(patch)).unwrap();
    }

    pub fn try_patch_as(
        &self,
        cluster: &str,
        manager: &str,
        object: &str,
        patch: &Value,
    ) -> Result<Value, (u16, String)> {
        let (kind, name) = self.split(object);
        let path = format!("{}/{name}?fieldManager={manager}", path(&kind, &self.ns));
        self.clusters.call(cluster, Method::PATCH, &path, Some(patch))
    }

    /// The names of the object's field managers.
    pub fn managers(&self, cluster: &str, object: &str) -> Vec<String> {
        let object = self.get(cluster, object);
        let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
        entries.map(|entry| text(&entry["manager"]).to_owned()).collect()
    }
}
