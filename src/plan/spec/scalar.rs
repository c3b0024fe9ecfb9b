//! A field that people write with or without quotes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Text or a number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, extend("type" = ["string", "number"]))]
pub struct Scalar(Value);

impl Scalar {
    pub fn text(&self) -> String {
        self.0.as_str().map_or_else(|| self.0.to_string(), |text| text.trim().to_owned())
    }
}
