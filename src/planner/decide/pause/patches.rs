//! From the patches of an object's pauses to the fields that they change.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    object::{Json, Packed, borrowed::Borrow},
    planner::{objects::ObjectState, reason::Block},
};

pub enum Unusable {
    /// A JSON 6902 operation does not fit the object.
    Fails(String),
    /// Two plans give one field different values.
    Disputed,
}

impl Unusable {
    pub fn into_block(self, object: &ObjectState<'_>) -> Block {
        match self {
            Self::Fails(why) => Block::PauseFails(object.key.clone(), why),
            Self::Disputed => Block::Disagreement(object.key.clone(), object.plans().cloned().collect()),
        }
    }
}

/// What `patches`, one after another, change of `original`. A field that has its value already is not borrowed, so a
/// manager that a person has paused is never resumed by Homeward.
pub fn borrow_for(verb: &'static str, patches: &[Packed], original: &Value) -> Result<Borrow, Unusable> {
    let mut patched = original.clone();
    for patch in patches.iter().map(Packed::unpack) {
        match json_patch::Patch::deserialize(&patch) {
            Ok(operations) => {
                json_patch::patch(&mut patched, &operations).map_err(|error| Unusable::Fails(error.to_string()))?
            }
            Err(_) => json_patch::merge(&mut patched, &patch),
        }
    }
    Ok(Borrow::between(verb, original, &patched))
}

/// Plans may set one field alike, set different fields, or each add items to one list.
pub fn require_agreement(object: &ObjectState<'_>, original: &Value) -> Result<(), Unusable> {
    let mut set_so_far = Value::Null;
    for one in &object.claims {
        let mut patches = Vec::new();
        add_new(&mut patches, one.claim.pauses.iter().map(|pause| &pause.patch));
        let only_merges = patches.iter().all(|patch| patch.unpack().is_object());
        for (field, value) in borrow_for("", &patches, original)?.fields {
            let earlier = set_so_far.at(&field);
            if !earlier.is_null() && *earlier != value && (only_merges || !value.is_array()) {
                return Err(Unusable::Disputed);
            }
            set_so_far.set(&field, value);
        }
    }
    Ok(())
}

pub fn add_new<'a>(patches: &mut Vec<Packed>, more: impl IntoIterator<Item = &'a Packed>) {
    for patch in more {
        if !patches.contains(patch) {
            patches.push(patch.clone());
        }
    }
}
