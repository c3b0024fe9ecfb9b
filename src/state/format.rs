//! The version of the stored state, and the error for state that is too new to read.

/// The version of everything stored in the state namespace. `upgrade.rs` says when it goes up.
pub const FORMAT: u32 = 2;

/// State that a later release wrote is refused whole. Reading part of it could lose the rest.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("{0} is in format {1}, and this build reads format {FORMAT}; upgrade Homeward")]
    Newer(String, u64),
}
