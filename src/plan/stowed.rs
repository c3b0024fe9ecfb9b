//! What is read from a file, for as long as its plan is rendered.

use std::borrow::Cow;

use serde_json::Value;

use crate::object::Packed;

/// What comes from a longer text is packed. All of a plan's large objects together may not fit into memory.
const LARGE_BYTES: usize = 32 << 10;

#[derive(Clone, Debug)]
pub enum Stowed {
    AtHand(Value),
    Packed(Packed),
}

impl Stowed {
    /// `bytes` is the length of the text that it was read from.
    pub fn new(value: Value, bytes: usize) -> Self {
        if bytes > LARGE_BYTES { Self::Packed(Packed::new(value)) } else { Self::AtHand(value) }
    }

    pub fn get(&self) -> Cow<'_, Value> {
        match self {
            Self::AtHand(value) => Cow::Borrowed(value),
            Self::Packed(packed) => Cow::Owned(packed.unpack()),
        }
    }
}
