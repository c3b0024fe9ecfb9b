//! JSON that is kept for long, such as a manifest, a baseline or a watched object.

use std::{
    borrow::Cow,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error};
use serde_json::{Value, value::RawValue};

use super::{json::Digest, shelf::Slot};

/// Once the texts in memory come to this, further ones go on the shelf. A small installation never gets there.
const BYTES_IN_MEMORY: usize = 1 << 20;
/// A shorter text takes hardly more memory than the note of where it is.
const WORTH_SHELVING: usize = 256;

static IN_MEMORY: AtomicUsize = AtomicUsize::new(0);

/// JSON as compact text with sorted keys: a fraction of a [`Value`]'s memory, shared, and equal when the content is.
#[derive(Clone)]
pub struct Packed(Arc<Text>);

enum Text {
    InMemory(Box<RawValue>),
    Shelved(Slot, Digest),
}

impl Drop for Text {
    fn drop(&mut self) {
        if let Self::InMemory(text) = self {
            IN_MEMORY.fetch_sub(text.get().len(), Relaxed);
        }
    }
}

impl Packed {
    pub fn new(value: Value) -> Self {
        Self::of(&value)
    }

    pub fn of(value: &Value) -> Self {
        Self::keep(serde_json::value::to_raw_value(value).unwrap_or_default())
    }

    fn keep(json: Box<RawValue>) -> Self {
        let text = json.get();
        if text.len() >= WORTH_SHELVING
            && IN_MEMORY.load(Relaxed) + text.len() > BYTES_IN_MEMORY
            && let Some(slot) = Slot::put(text)
        {
            return Self(Text::Shelved(slot, Digest::of_bytes(text.as_bytes())).into());
        }
        IN_MEMORY.fetch_add(text.len(), Relaxed);
        Self(Text::InMemory(json).into())
    }

    fn text(&self) -> Cow<'_, str> {
        match &*self.0 {
            Text::InMemory(json) => json.get().into(),
            Text::Shelved(slot, _) => slot.text().into(),
        }
    }

    pub fn unpack(&self) -> Value {
        serde_json::from_str(&self.text()).unwrap_or_default()
    }

    pub fn digest(&self) -> Digest {
        match &*self.0 {
            Text::InMemory(json) => Digest::of_bytes(json.get().as_bytes()),
            Text::Shelved(_, digest) => *digest,
        }
    }

    pub fn size(&self) -> usize {
        match &*self.0 {
            Text::InMemory(json) => json.get().len(),
            Text::Shelved(slot, _) => slot.text_length(),
        }
    }
}

impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        match (&*self.0, &*other.0) {
            _ if Arc::ptr_eq(&self.0, &other.0) => true,
            (Text::InMemory(one), Text::InMemory(another)) => one.get() == another.get(),
            _ => self.size() == other.size() && self.digest() == other.digest(),
        }
    }
}

impl Eq for Packed {}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &*self.0 {
            Text::InMemory(json) => json.serialize(serializer),
            Text::Shelved(slot, _) => {
                RawValue::from_string(slot.text()).map_err(S::Error::custom)?.serialize(serializer)
            }
        }
    }
}

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(Self::keep)
    }
}

/// The content may be a Secret's, so it is left out.
impl fmt::Debug for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes of JSON>", self.size())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_on_the_shelf_reads_compares_and_is_stored_as_if_it_were_in_memory() {
        let large = |letter: &str| json!({"data": letter.repeat(BYTES_IN_MEMORY / 4 * 3), "kind": "ConfigMap"});
        let packed = [(); 2].map(|()| Packed::new(large("a")));
        assert!(matches!(*packed[1].0, Text::Shelved(..)));
        assert!(packed[0] == packed[1] && packed[1] != Packed::new(large("b")));
        assert!(packed[1].unpack() == large("a") && packed[1].digest() == Digest::of(&large("a")));
        let stored = serde_json::to_string(&packed[1]).unwrap();
        assert_eq!(
            (stored.len(), serde_json::from_str::<Packed>(&stored).unwrap()),
            (packed[0].size(), packed[0].clone())
        );
    }
}
