//! A set of fields, as `metadata.managedFields` writes it.
//!
//! Each step of a path is `f:NAME` for a field, `k:{"name":"app"}` for the item of a list that has those keys, or
//! `v:VALUE` for an item of a set. A list that has no keys is one field, whatever is in it.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::json::{Json, child};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSet(BTreeSet<Path>);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path(Vec<String>);

/// In the written form, this key says that a field with children is in the set itself.
const ITSELF: &str = ".";

impl FieldSet {
    pub fn parse(written: &Value) -> Self {
        fn gather(node: &Value, path: &Path, set: &mut FieldSet) {
            for (step, below) in node.fields("") {
                if step == ITSELF {
                    set.insert(path.clone());
                } else if below.fields("").next().is_none() {
                    set.insert(path.then(step));
                } else {
                    gather(below, &path.then(step), set);
                }
            }
        }
        let mut set = Self::default();
        gather(written, &Path::default(), &mut set);
        set
    }

    pub fn written(&self) -> Value {
        let mut root = Value::Object(Map::new());
        for path in &self.0 {
            let mut pointer = path.0.iter().fold(String::new(), |pointer, step| child(&pointer, step));
            if self.has_children_of(path) {
                pointer = child(&pointer, ITSELF);
            }
            root.set(&pointer, Map::new());
        }
        root
    }

    pub fn insert(&mut self, path: Path) {
        self.0.insert(path);
    }

    pub fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.0.contains(path)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter()
    }

    pub fn only(&self, wanted: impl Fn(&Path) -> bool) -> Self {
        Self(self.paths().filter(|path| wanted(path)).cloned().collect())
    }

    pub fn has_children_of(&self, path: &Path) -> bool {
        self.0.range(path..).find(|next| *next != path).is_some_and(|next| next.0.starts_with(&path.0))
    }
}

impl Path {
    fn then(&self, step: &str) -> Self {
        Self(self.0.iter().cloned().chain([step.to_owned()]).collect())
    }

    pub fn field(&self, name: &str) -> Self {
        self.then(&format!("f:{name}"))
    }

    pub fn item(&self, keys: &Value) -> Self {
        self.then(&format!("k:{keys}"))
    }

    /// The name of the field that it ends in. None if it ends in an item.
    pub fn name(&self) -> Option<&str> {
        self.0.last()?.strip_prefix("f:")
    }

    /// Whether it is outside the object's `metadata` and `status`.
    pub fn is_content(&self) -> bool {
        self.0.first().is_some_and(|top| top != "f:metadata" && top != "f:status")
    }

    /// Whether it is a key of a list's item. Whoever has any field of that item has its keys too.
    pub fn is_a_key(&self) -> bool {
        let [.., item, _] = &self.0[..] else { return false };
        keys_in(item).zip(self.name()).is_some_and(|(keys, name)| keys.get(name).is_some())
    }

    /// Each list on the way that has keys, with their names.
    pub fn keyed_lists(&self) -> impl Iterator<Item = (Self, Vec<String>)> {
        self.0.iter().enumerate().filter_map(|(depth, step)| {
            let names = keys_in(step)?.fields("").map(|(name, _)| name.clone()).collect();
            Some((Self(self.0[..depth].to_vec()), names))
        })
    }

    /// Where the field is in `object`, as a JSON pointer. None if the object lacks it.
    pub fn pointer_in(&self, object: &Value) -> Option<String> {
        let mut pointer = String::new();
        for step in &self.0 {
            let token = match step.split_once(':')? {
                ("f", name) => object.at(&pointer).get(name).map(|_| name.to_owned())?,
                ("k", _) => position_by_keys(object.items(&pointer), &keys_in(step)?)?.to_string(),
                (_, json) => {
                    let value: Value = serde_json::from_str(json).ok()?;
                    object.items(&pointer).iter().position(|item| *item == value)?.to_string()
                }
            };
            pointer = child(&pointer, &token);
        }
        Some(pointer)
    }

    /// Null if the object lacks it.
    pub fn value_in<'a>(&self, object: &'a Value) -> &'a Value {
        self.pointer_in(object).map_or(&Value::Null, |pointer| object.at(&pointer))
    }
}

fn keys_in(step: &str) -> Option<Value> {
    serde_json::from_str(step.strip_prefix("k:")?).ok()
}

/// The item that has these keys. A manifest may leave out a key that has a default, as a port's `protocol` does.
pub fn position_by_keys(items: &[Value], keys: &Value) -> Option<usize> {
    let has = |item: &Value, name: &str, value: &Value| item.get(name) == Some(value);
    let has_all = |item: &Value| keys.fields("").all(|(name, value)| has(item, name, value));
    let has_those_that_it_gives = |item: &Value| {
        keys.fields("").any(|(name, value)| has(item, name, value))
            && keys.fields("").all(|(name, value)| item.get(name).is_none() || has(item, name, value))
    };
    items.iter().position(has_all).or_else(|| items.iter().position(has_those_that_it_gives))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ports() -> Value {
        json!({"f:spec": {"f:ports": {r#"k:{"port":53,"protocol":"TCP"}"#: {".": {}, "f:name": {}, "f:port": {}}}}})
    }

    #[test]
    fn a_set_is_written_as_it_was_read() {
        assert_eq!(FieldSet::parse(&ports()).written(), ports());
    }

    #[test]
    fn an_item_is_found_by_its_keys_even_if_one_is_left_to_its_default() {
        let set = FieldSet::parse(&ports());
        let service = json!({"spec": {"ports": [{"port": 53, "protocol": "UDP"}, {"port": 53, "name": "dns"}]}});
        let pointers: Vec<String> = set.paths().filter_map(|path| path.pointer_in(&service)).collect();
        assert_eq!(pointers, ["/spec/ports/1", "/spec/ports/1/name", "/spec/ports/1/port"]);
        assert_eq!(Vec::from_iter(set.paths().map(Path::is_a_key)), [false, false, true]);
    }
}
