//! Untyped JSON, handled so that no shape of input can cause a panic.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest as _, Sha256};

/// Access by JSON pointer. A missing or mistyped value reads as empty.
pub trait Json {
    fn at(&self, pointer: &str) -> &Value;
    fn at_mut(&mut self, pointer: &str) -> Option<&mut Value>;
    /// Sets a value. A parent that is neither an object nor a list with that item is made an object.
    fn set(&mut self, pointer: &str, value: impl Into<Value>);
    fn unset(&mut self, pointer: &str) -> Option<Value>;

    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    fn int(&self, pointer: &str) -> Option<i64> {
        self.at(pointer).as_i64()
    }

    fn flag(&self, pointer: &str) -> bool {
        self.at(pointer).as_bool().unwrap_or_default()
    }

    fn has(&self, pointer: &str) -> bool {
        !self.at(pointer).is_null()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    fn fields(&self, pointer: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.at(pointer).as_object().into_iter().flatten()
    }

    fn unset_if_empty(&mut self, pointer: &str) {
        let value = self.at(pointer);
        if value.is_null()
            || value.as_object().is_some_and(Map::is_empty)
            || value.as_array().is_some_and(Vec::is_empty)
        {
            self.unset(pointer);
        }
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.at(LABELS).get(key)?.as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.at(ANNOTATIONS).get(key)?.as_str()
    }

    fn set_label(&mut self, key: &str, value: impl Into<String>) {
        self.set_key(LABELS, key, value.into());
    }

    fn set_annotation(&mut self, key: &str, value: impl Into<String>) {
        self.set_key(ANNOTATIONS, key, value.into());
    }

    fn set_key(&mut self, map: &str, key: &str, value: String) {
        match self.at_mut(map).and_then(Value::as_object_mut) {
            Some(fields) => drop(fields.insert(key.into(), value.into())),
            None => self.set(map, Map::from_iter([(key.into(), value.into())])),
        }
    }

    /// Removes labels or annotations, and the map itself once it is empty, as the API server does.
    fn unset_keys(&mut self, map: &str, keys: &[&str]) {
        if let Some(fields) = self.at_mut(map).and_then(Value::as_object_mut) {
            keys.iter().for_each(|key| drop(fields.remove(*key)));
        }
        self.unset_if_empty(map);
    }

    fn condition(&self, kind: &str) -> Option<&Value> {
        self.items("/status/conditions").iter().find(|condition| condition.text("/type") == kind)
    }

    /// A condition's status, if it is known.
    fn condition_is(&self, kind: &str) -> Option<bool> {
        match self.condition(kind)?.text("/status") {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        }
    }

    /// Kubernetes' resource versions are etcd revisions, so those of one resource can be compared.
    fn revision(&self) -> u64 {
        self.text("/metadata/resourceVersion").parse().unwrap_or_default()
    }
}

pub const LABELS: &str = "/metadata/labels";
pub const ANNOTATIONS: &str = "/metadata/annotations";

/// The pointer to one key of a map.
pub fn child(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

pub fn unescape(token: &str) -> Cow<'_, str> {
    if token.bytes().any(|byte| byte == b'~') {
        token.replace("~1", "/").replace("~0", "~").into()
    } else {
        token.into()
    }
}

/// A plain loop over bytes, since a pass follows millions of short pointers.
fn tokens(pointer: &str) -> impl Iterator<Item = &str> {
    let after_the_slash = |text: &str| text.bytes().position(|byte| byte == b'/').map(|slash| slash + 1);
    let mut start = after_the_slash(pointer);
    std::iter::from_fn(move || {
        let rest = &pointer[start?..];
        let next = after_the_slash(rest);
        start = start.zip(next).map(|(start, next)| start + next);
        Some(next.map_or(rest, |next| &rest[..next - 1]))
    })
}

impl Json for Value {
    fn at<'a>(&'a self, pointer: &str) -> &'a Value {
        // As `Value::pointer`, which allocates twice for each token.
        let step = |value: &'a Value, token: &str| match value {
            Value::Object(fields) => fields.get(&*unescape(token)),
            Value::Array(items) => items.get(token.parse::<usize>().ok()?),
            _ => None,
        };
        tokens(pointer).try_fold(self, step).unwrap_or(&Value::Null)
    }

    fn at_mut<'a>(&'a mut self, pointer: &str) -> Option<&'a mut Value> {
        let step = |value: &'a mut Value, token: &str| match value {
            Value::Object(fields) => fields.get_mut(&*unescape(token)),
            Value::Array(items) => items.get_mut(token.parse::<usize>().ok()?),
            _ => None,
        };
        tokens(pointer).try_fold(self, step)
    }

    fn set(&mut self, pointer: &str, value: impl Into<Value>) {
        let mut place = self;
        for token in tokens(pointer) {
            if let Some(index) = token.parse::<usize>().ok().filter(|index| place.get(*index).is_some()) {
                place = &mut place[index];
                continue;
            }
            if !place.is_object() {
                *place = Value::Object(Map::new());
            }
            place = &mut place[&*unescape(token)];
        }
        *place = value.into();
    }

    fn unset(&mut self, pointer: &str) -> Option<Value> {
        let (parent, last) = pointer.rsplit_once('/')?;
        self.at_mut(parent)?.as_object_mut()?.remove(&*unescape(last))
    }
}

/// The elements of the array at `pointer`, for editing.
pub fn items_mut<'a>(value: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value.at_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

/// The first 128 bits of a SHA-256.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest([u8; 16]);

impl Digest {
    /// Of its JSON, which is streamed, since a plan with all of its manifests may be too large for memory.
    ///
    /// Its maps have to be sorted. Those of a [`Value`] are, and a test fails should any crate turn on serde_json's
    /// `preserve_order`.
    pub fn of(value: &impl Serialize) -> Self {
        let mut hasher = digest_io::IoWrapper(Sha256::new());
        serde_json::to_writer(&mut hasher, value).ok();
        Self::first_half(&hasher.0.finalize())
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self::first_half(&Sha256::digest(bytes))
    }

    fn first_half(sha256: &[u8]) -> Self {
        let mut first = [0; 16];
        first.copy_from_slice(&sha256[..16]);
        Self(first)
    }

    pub fn parse(text: &str) -> Option<Self> {
        u128::from_str_radix(text, 16).ok().map(|number| Self(number.to_be_bytes()))
    }

    pub fn as_number(self) -> u128 {
        u128::from_be_bytes(self.0)
    }

    /// Twelve hexadecimal digits, for use in names.
    pub fn short(self) -> String {
        self.to_string()[..12].to_owned()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.as_number())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.short())
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a digest")
    }
}

/// 32-bit FNV-1a. Names on the hub derive from it, so it must never change.
pub fn fnv1a(bytes: impl IntoIterator<Item = u8>) -> u32 {
    bytes.into_iter().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn setting_a_field_replaces_parents_of_the_wrong_type() {
        let mut object = json!({"metadata": "oops"});
        object.set_label("example.com/a~b", "c");
        assert_eq!(object, json!({"metadata": {"labels": {"example.com/a~b": "c"}}}));
        object.unset_keys(LABELS, &["example.com/a~b"]);
        assert_eq!(object, json!({"metadata": {}}));
    }

    #[test]
    fn digests_are_stored_so_they_never_change() {
        let digest = Digest::of(&json!({"b": [1, "two"], "a": null}));
        assert_eq!(digest, Digest::of_bytes(br#"{"a":null,"b":[1,"two"]}"#));
        assert_eq!(Digest::of_bytes(b"").to_string(), "e3b0c44298fc1c149afbf4c8996fb924");
        assert_eq!(Digest::parse(&digest.to_string()), Some(digest));
    }
}
