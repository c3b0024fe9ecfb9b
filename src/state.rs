//! What an installation keeps on the hub. Every later release must be able to read it.
//!
//! The [`Ledger`] is the truth: baselines, and the version of each plan that is in force. A [`Migration`] shows
//! a plan's progress to people, and carries their decisions back.

mod baseline;
mod custody;
pub mod finding;
mod flags;
mod format;
pub mod history;
mod index;
mod ledger;
pub mod migration;
mod object_record;
mod object_status;
pub mod page;
pub mod passage;
pub mod passage_status;
mod plan_record;
pub mod rollout_state;
pub mod schema;
mod upgrade;

pub use self::{
    baseline::{Baseline, Owned, PriorHealth},
    custody::{Custody, HandoverFailure, IdleClaim, IdleContents, Transfer, TransferStep},
    finding::{Check, Finding, Severity},
    flags::{AimProgress, Content, FoundAs, Marks, OnRemoval, Side, Volumes},
    format::{FORMAT, Unusable},
    index::{INDEX, LedgerIndex},
    ledger::{Change, Ledger, Revision},
    migration::Migration,
    object_record::{Aim, Drain, Finished, Matched, ObjectRecord, Paused},
    page::Page,
    plan_record::{DroppedClaim, PlanRecord, Removal},
    rollout_state::{Checkpoint, RolloutState},
};

/// The ConfigMap by which a replica that is standing by passes a webhook on to the leader. Its content means nothing.
pub const PUSH: &str = "push";
