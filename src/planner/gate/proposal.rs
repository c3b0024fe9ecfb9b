//! What a gate is shown, and what it answers.

use crate::planner::{
    decision::{Decision, Next},
    objects::ObjectState,
    reason::{Hold, Wait},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Go,
    Wait(Wait),
    Hold(Hold),
}

impl Verdict {
    /// Go, unless there is something to wait for.
    pub fn unless(wait: Option<Wait>) -> Self {
        wait.map_or(Self::Go, Self::Wait)
    }

    /// What happens in place of the step. None if the step goes.
    pub(super) fn in_place_of_the_step(self) -> Option<Next> {
        match self {
            Self::Go => None,
            Self::Wait(wait) => Some(Next::Wait(wait)),
            Self::Hold(hold) => Some(Next::Hold(hold)),
        }
    }
}

/// One object, what was decided for it, and what the gates have said so far.
#[derive(Clone, Copy)]
pub struct Proposal<'a> {
    pub object: &'a ObjectState<'a>,
    pub decision: &'a Decision,
    /// The answer of the gate that has stopped it, if one has.
    pub stopped_by: Option<&'a Next>,
}

impl<'a> Proposal<'a> {
    /// What happens next, as far as the gates have been asked.
    pub fn next(&self) -> &'a Next {
        self.stopped_by.unwrap_or(&self.decision.next)
    }

    pub fn is_done(&self) -> bool {
        matches!(self.decision.next, Next::Done)
    }

    pub fn goes_down(&self) -> bool {
        self.decision.direction.is_down()
    }

    /// Whether the object's next step is a part of setting its weights.
    pub fn sets_weights(&self) -> bool {
        self.decision.weights.as_ref().is_some_and(|change| change.is_next)
    }

    /// Whether it would move the plan on if no further gate stopped it. Upkeep does not move a plan on.
    pub fn is_due(&self) -> bool {
        !self.decision.is_upkeep && matches!(self.next(), Next::Store(_) | Next::Do(_) | Next::Wait(Wait::Saving))
    }
}
