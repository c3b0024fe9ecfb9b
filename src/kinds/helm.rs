//! What makes objects a Helm release: marks on each of them, and a Secret for each revision.

use serde_json::Value;

use super::forms::portable;
use crate::object::{
    Json, ObjectId,
    json::{ANNOTATIONS, LABELS},
};

pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

const SECRET_PREFIX: &str = "sh.helm.release.v1.";

pub fn secret_name(release: &str, revision: u64) -> String {
    format!("{SECRET_PREFIX}{release}.v{revision}")
}

/// The release and the revision that a Secret of this name records.
pub fn revision_in(id: &ObjectId) -> Option<(&str, u64)> {
    let (release, revision) = id.name.strip_prefix(SECRET_PREFIX)?.rsplit_once(".v")?;
    id.is_secret().then_some((release, revision.parse().ok()?))
}

/// Adds the marks that `helm install` does. Helm refuses to manage an object that lacks them.
pub fn mark(object: &mut Value, release: &str, namespace: &str) {
    object.set_label(MANAGED_BY, "Helm");
    object.set_annotation(RELEASE_NAME, release);
    object.set_annotation(RELEASE_NAMESPACE, namespace);
}

/// As [`portable`], for an object whose release moves with it.
pub fn portable_with_its_marks(object: Value) -> Value {
    let mut copy = portable(object.clone());
    for map in [LABELS, ANNOTATIONS] {
        for (key, value) in object.fields(map).filter(|(key, _)| key.contains("helm.sh/") || *key == MANAGED_BY) {
            copy.set_key(map, key, value.text("").into());
        }
    }
    copy
}
