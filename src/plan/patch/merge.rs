//! The strategic merge patch.

use serde_json::{Map, Value};

use crate::{
    kinds::schema::merge_key,
    object::{Json, json::child},
};

const DIRECTIVE: &str = "$patch";

/// None if the patch deletes the whole of `object`. Only the lists of `built_in` kinds have merge keys.
pub fn merge(object: Value, patch: &Value, built_in: bool) -> Result<Option<Value>, String> {
    Merger { built_in }.value(object, patch, "")
}

struct Merger {
    built_in: bool,
}

impl Merger {
    fn value(&self, old: Value, patch: &Value, pointer: &str) -> Result<Option<Value>, String> {
        let key = if self.built_in { merge_key(pointer) } else { None };
        match (patch, key) {
            (Value::Null, _) => Ok(None),
            (Value::Object(fields), _) => self.mapping(old, fields, pointer),
            (Value::Array(items), Some(key)) => self.list(old, items, key, pointer),
            (Value::Array(items), None) => Ok(Some(items.iter().filter(|item| !is_directive(item)).cloned().collect())),
            (scalar, _) => Ok(Some(scalar.clone())),
        }
    }

    fn mapping(&self, old: Value, patch: &Map<String, Value>, pointer: &str) -> Result<Option<Value>, String> {
        let mut merged = match (patch.get(DIRECTIVE).map(|directive| directive.text("")), old) {
            (Some("delete"), _) => return Ok(None),
            (None | Some("merge"), Value::Object(old)) => old,
            (None | Some("merge" | "replace"), _) => Map::new(),
            _ => return Err(format!("{DIRECTIVE} at {pointer} must be merge, replace or delete")),
        };
        for (name, value) in patch.iter().filter(|(name, _)| *name != DIRECTIVE) {
            if ["$retainKeys", "$setElementOrder", "$deleteFromPrimitiveList"].iter().any(|word| name.starts_with(word))
            {
                return Err(format!("{name} is not supported; use {DIRECTIVE}: replace"));
            }
            let value = self.value(merged.remove(name).unwrap_or_default(), value, &child(pointer, name))?;
            merged.extend(value.map(|value| (name.clone(), value)));
        }
        Ok(Some(merged.into()))
    }

    /// As in Kustomize, the items that the patch names come first, in its order.
    fn list(&self, old: Value, patch: &[Value], key: &str, pointer: &str) -> Result<Option<Value>, String> {
        let directive = patch.iter().find(|item| is_directive(item)).map(|item| item.text("/$patch"));
        let mut rest = match (directive, old) {
            (Some("delete"), _) => return Ok(None),
            (None | Some("merge"), Value::Array(old)) => old,
            _ => Vec::new(),
        };
        let mut merged = Vec::new();
        for (index, item) in patch.iter().enumerate().filter(|(_, item)| !is_directive(item)) {
            let Some(name) = item.get(key) else {
                return Err(format!("the items of {pointer} are matched by {key}; give each one"));
            };
            // One port number may be there for two protocols.
            let same =
                |field: &str, old: &Value| !item.has(field) || !old.has(field) || item.at(field) == old.at(field);
            let found = rest.iter().position(|old| {
                old.get(key) == Some(name) && same("/protocol", old) && same("/whenUnsatisfiable", old)
            });
            let old = found.map(|found| rest.remove(found)).unwrap_or_default();
            merged.extend(self.value(old, item, &format!("{pointer}/{index}"))?);
        }
        Ok(Some(merged.into_iter().chain(rest).collect()))
    }
}

/// An item that speaks of its list as a whole.
fn is_directive(item: &Value) -> bool {
    item.as_object().is_some_and(|fields| fields.len() == 1 && fields.contains_key(DIRECTIVE))
}
