//! Hides a Secret's values, and still shows which of them changed.

use serde_json::Value;

use crate::object::{
    Json, ObjectId,
    json::{ANNOTATIONS, child},
    marks,
};

const HIDDEN: &str = "(hidden)";

/// The pointers to everything in a Secret that could give a value away.
fn sensitive(secret: &Value) -> Vec<String> {
    let values =
        ["/data", "/stringData"].into_iter().flat_map(|map| secret.fields(map).map(move |(key, _)| child(map, key)));
    // Tools keep whole copies of an object, and digests of it, in annotations.
    let revealing = |key: &str, value: &str| !key.contains("karmada.io/") || value.starts_with('{');
    let annotations = secret.fields(ANNOTATIONS).filter(|(key, value)| revealing(key, value.text("")));
    values.chain(annotations.map(|(key, _)| child(ANNOTATIONS, key))).collect()
}

/// Masks both sides of a change. Objects of other kinds are left as they are.
pub fn pair(before: &mut Value, after: &mut Value) {
    if !ObjectId::of(before).is_secret() && !ObjectId::of(after).is_secret() {
        return;
    }
    let (old, new) = (sensitive(before), sensitive(after));
    let changed: Vec<&String> =
        old.iter().filter(|field| new.contains(field) && before.at(field) != after.at(field)).collect();
    for (object, fields, side) in [(before, &old, "(hidden, before)"), (after, &new, "(hidden, after)")] {
        fields.iter().for_each(|field| object.set(field, if changed.contains(&field) { side } else { HIDDEN }));
    }
}

/// Masks the Secret that a Work holds, if it holds one, and the digests that a guess could be tried against.
pub fn work(work: &mut Value) {
    let Some(manifest) =
        work.pointer_mut("/spec/workload/manifests/0").filter(|manifest| ObjectId::of(manifest).is_secret())
    else {
        return;
    };
    pair(manifest, &mut Value::Null);
    work.set_annotation(crate::work::DECLARED, HIDDEN);
}

/// An object as a diff shows it: what someone would have written, and nothing of ours.
pub fn for_display(object: Value) -> Value {
    let mut object = crate::kinds::prune(object);
    object.unset_keys(ANNOTATIONS, &[marks::LAST_APPLIED]);
    object
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_changed_value_shows_as_changed_and_no_value_shows() {
        let secret = |changing: &str| {
            let annotations = json!({"kapp.k14s.io/original": format!("{{\"data\":\"{changing}\"}}")});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"annotations": annotations}, "data": {"a": "c2FtZQ==", "b": changing}})
        };
        let (mut before, mut after) = (secret("b2xk"), secret("bmV3"));
        pair(&mut before, &mut after);
        assert_eq!(before["data"], json!({"a": "(hidden)", "b": "(hidden, before)"}));
        assert_eq!(after["data"], json!({"a": "(hidden)", "b": "(hidden, after)"}));
        assert!(!format!("{before}{after}").contains("b2xk"));
    }
}
