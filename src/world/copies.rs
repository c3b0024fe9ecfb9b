//! What this process knows of the copies that it makes. After a restart they are simply made again, which rsync does
//! quickly for the files that have arrived.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::object::{Digest, Key};

/// Each by the Key that its volume's custody is stored under.
#[derive(Debug, Default)]
pub struct Copies {
    /// Of the last inspection or copy.
    pub answers: BTreeMap<Key, Answer>,
    /// Of the last removal of helper pods.
    pub clean_ups: BTreeMap<Key, Answer>,
    pub under_way: BTreeMap<Key, CopyProgress>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    /// The digest of the task that it answers.
    pub of: Digest,
    pub at: Timestamp,
    pub result: CopyResult,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CopyResult {
    /// With the fingerprint of the receiving claim, if the task has taken it.
    Done(Option<Digest>),
    /// The receiving claim has files that Homeward did not leave there.
    NotEmpty,
    /// It cannot work until a person has changed something. This says what.
    Refused(String),
    /// It may work the next time.
    Failed(String),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CopyProgress {
    pub bytes: u64,
    /// What the receiving side lacks, if that is known.
    pub total: Option<u64>,
    pub bytes_per_second: u64,
}
