//! Hides a Secret's values and all that SOPS has decrypted, and still shows which of them changed.

use serde_json::Value;

use crate::{
    object::{
        GroupKind, Json,
        json::{ANNOTATIONS, child},
        marks,
    },
    words::is_within_typos,
};

const HIDDEN: &str = "(hidden)";

/// The fields of a Secret that say nothing of its values. Any other may be `stringData`, misspelt or misplaced.
const PLAIN: [&str; 5] = ["apiVersion", "kind", "metadata", "type", "immutable"];
const PLAIN_METADATA: [&str; 6] = ["name", "namespace", "labels", "annotations", "finalizers", "ownerReferences"];

/// A Secret, or what was meant as one.
fn is_secret(object: &Value) -> bool {
    let kind = GroupKind::of(object);
    !kind.group.contains('.') && is_within_typos(&kind.kind.to_lowercase(), "secret", 2)
}

/// The pointers to everything in a Secret that could give a value away.
fn sensitive(secret: &Value) -> Vec<String> {
    let others = |parent: &'static str, plain: &'static [&str]| {
        secret.fields(parent).filter(|(key, _)| !plain.contains(&key.as_str())).map(move |(key, _)| child(parent, key))
    };
    let values =
        others("", &PLAIN).chain(others("/metadata", &PLAIN_METADATA)).flat_map(|field| match secret.at(&field) {
            Value::Object(map) => map.keys().map(|key| child(&field, key)).collect(),
            _ => vec![field],
        });
    // Tools keep whole copies of an object, and digests of it, in annotations.
    let revealing = |key: &str, value: &str| !key.contains("karmada.io/") || value.starts_with('{');
    let annotations = secret.fields(ANNOTATIONS).filter(|(key, value)| revealing(key, value.text("")));
    values.chain(annotations.map(|(key, _)| child(ANNOTATIONS, key))).collect()
}

/// The pointers that `pattern` stands for in `value`, which is at `pointer`. `*` is every item of a list.
fn expand(value: &Value, pointer: String, pattern: &[&str]) -> Vec<String> {
    match pattern {
        _ if value.is_null() => Vec::new(),
        [] => vec![pointer],
        ["*", rest @ ..] => {
            let items = value.items("").iter().enumerate();
            items.flat_map(|(index, item)| expand(item, format!("{pointer}/{index}"), rest)).collect()
        }
        [step, rest @ ..] => expand(value.at(&format!("/{step}")), format!("{pointer}/{step}"), rest),
    }
}

/// The fields that the object's own mark says were decrypted.
pub fn decrypted_fields(object: &Value) -> Vec<String> {
    marks::list(object.annotation(marks::DECRYPTED))
}

/// Masks both sides of a change: all of a Secret, and of any other object its `decrypted` fields.
pub fn pair(before: &mut Value, after: &mut Value, decrypted: &[String]) {
    let is_a_secret = is_secret(before) || is_secret(after);
    let to_hide = |object: &Value| {
        if is_a_secret {
            return sensitive(object);
        }
        let mut fields = Vec::new();
        for pattern in decrypted {
            fields.extend(expand(object, String::new(), &Vec::from_iter(pattern.split('/').skip(1))));
        }
        // kubectl keeps a whole copy of the object there.
        let copy = child(ANNOTATIONS, marks::LAST_APPLIED);
        fields.extend((!decrypted.is_empty() && object.has(&copy)).then_some(copy));
        // A map goes after the fields in it, since hiding one of those would bring it back.
        fields.sort_by(|a, b| b.cmp(a));
        fields
    };
    let old = to_hide(before);
    let new = to_hide(after);
    let changed: Vec<&String> =
        old.iter().filter(|field| new.contains(field) && before.at(field) != after.at(field)).collect();
    for (object, fields, side) in [(before, &old, "(hidden, before)"), (after, &new, "(hidden, after)")] {
        fields.iter().for_each(|field| object.set(field, if changed.contains(&field) { side } else { HIDDEN }));
    }
}

/// Masks what is secret in a Work's manifest, and the digests that a guess could be tried against.
pub fn work(work: &mut Value) {
    let Some(manifest) = work.at_mut("/spec/workload/manifests/0") else { return };
    let decrypted = decrypted_fields(manifest);
    if !is_secret(manifest) && decrypted.is_empty() {
        return;
    }
    manifest.set_annotation(marks::DIGEST, HIDDEN);
    pair(manifest, &mut Value::Null, &decrypted);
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
        let mut before = secret("b2xk");
        let mut after = secret("bmV3");
        pair(&mut before, &mut after, &[]);
        assert_eq!(before["data"], json!({"a": "(hidden)", "b": "(hidden, before)"}));
        assert_eq!(after["data"], json!({"a": "(hidden)", "b": "(hidden, after)"}));
        assert!(!format!("{before}{after}").contains("b2xk"));
    }

    #[test]
    fn a_typo_in_a_secret_shows_no_value() {
        let values = json!({"a": "hunter2"});
        for mut secret in [
            json!({"apiVersion": "v1", "kind": "Secret", "stringdata": values, "password": "hunter2"}),
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key", "stringData": values}}),
            json!({"apiVersion": "core/v1", "kind": "secret", "stringData": values}),
        ] {
            pair(&mut Value::Null, &mut secret, &[]);
            assert!(!secret.to_string().contains("hunter2"), "{secret}");
        }
    }
}
