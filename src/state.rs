//! What an installation keeps on the hub. Every later release must be able to read it.
//!
//! The [`Ledger`] is the truth: baselines, and the version of each plan that is in force. A [`Migration`] shows
//! a plan's progress to people, and carries their decisions back.

mod baseline;
mod flags;
pub mod history;
mod index;
mod ledger;
pub mod migration;
mod object_record;
pub mod page;
mod plan_record;
pub mod rollout_state;
pub mod schema;
#[cfg(test)]
mod stored;
mod upgrade;

pub use self::{
    baseline::{Baseline, Owned, PriorHealth},
    flags::{AimProgress, Content, FoundAs, Marks, OnRemoval, Side, Volumes},
    index::{INDEX, LedgerIndex},
    ledger::{Change, Ledger, Revision},
    migration::Migration,
    object_record::{Aim, Drain, Finished, Matched, ObjectRecord},
    page::Page,
    plan_record::{DroppedClaim, PlanRecord, Removal},
    rollout_state::{Checkpoint, RolloutState},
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
