//! What an installation keeps on the hub. Every later release must be able to read it.
//!
//! The [`Ledger`] is the truth: baselines, and the version of each plan that is in force. A [`Migration`] shows
//! a plan's progress to people, and carries their decisions back.

pub mod course;
mod entry;
pub mod history;
mod index;
mod ledger;
pub mod migration;
pub mod page;
mod record;
pub mod schema;
#[cfg(test)]
mod stored;
mod upgrade;

pub use self::{
    course::{Course, Stage},
    entry::{Aim, Baseline, Drain, Entry, Finished, Matched, Owned, PriorHealth},
    index::{INDEX, LedgerIndex},
    ledger::{Change, Ledger, Revision},
    migration::Migration,
    page::Page,
    record::{Outgoing, Record, Removal},
};

/// The version of everything stored in the state namespace. [`upgrade`] says when it goes up.
pub const FORMAT: u32 = 2;

/// The ConfigMap by which a replica that is standing by passes a webhook on to the leader. Its content means nothing.
pub const PUSH: &str = "push";

/// State that a later release wrote is refused whole. Reading part of it could lose the rest.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("{0} is in format {1}, and this build reads format {FORMAT}; upgrade Homeward")]
    Newer(String, u64),
}
