//! Whether a promise is kept.

use std::fmt;

#[derive(Debug)]
pub struct Failure {
    pub promise: &'static str,
    detail: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.promise, self.detail)
    }
}

pub type Verdict = Result<(), Failure>;

pub fn require(holds: bool, promise: &'static str, detail: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(Failure { promise, detail: detail() }) }
}
