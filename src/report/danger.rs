//! What a reviewer must not miss. `find_dangers.rs` looks for these.

use serde::Serialize;

use crate::object::PlanName;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Danger {
    pub kind: Kind,
    pub plan: PlanName,
    pub message: String,
}

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Kind {
    FinishedMoveUndone,
    Deletion,
    DiscardedWrites,
    Downtime,
    NoCutoverPause,
    NotPaused,
    Retirement,
    Takeover,
    WeakerPolicy,
    Hold,
    Retained,
}

impl Kind {
    pub fn title(self) -> &'static str {
        match self {
            Self::FinishedMoveUndone => "Rolls back a move",
            Self::Deletion => "Deletes",
            Self::DiscardedWrites => "Discards writes",
            Self::Downtime => "Downtime",
            Self::NoCutoverPause => "No cutover pause",
            Self::NotPaused => "Not paused",
            Self::Retirement => "Retires",
            Self::Takeover => "Takes over",
            Self::WeakerPolicy => "Weakens a policy",
            Self::Hold => "Held",
            Self::Retained => "Leaves data behind",
        }
    }
}
