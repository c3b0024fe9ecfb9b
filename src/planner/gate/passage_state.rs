//! What one pass has found to do for one plan's passage.

use jiff::Timestamp;

use crate::{
    object::Key,
    planner::{
        reason::Wait,
        step::{CheckTask, Op},
    },
    state::passage::Passage,
};

#[derive(Clone)]
pub struct Passing {
    /// As it is to be stored. Nothing is written for a change to it until it has been.
    pub draft: Passage,
    /// It has nothing left to remember.
    pub has_ended: bool,
    /// On the Jobs of hooks.
    pub steps: Vec<(Key, Op)>,
    /// Those to make now.
    pub checks: Vec<CheckTask>,
    /// What it waits for beside its gates, each with the object that it is about.
    pub waits: Vec<(Key, Wait)>,
    pub wake_at: Option<Timestamp>,
}

impl Passing {
    pub fn new(stored: &Passage) -> Self {
        Self {
            draft: stored.clone(),
            has_ended: false,
            steps: Vec::new(),
            checks: Vec::new(),
            waits: Vec::new(),
            wake_at: None,
        }
    }

    pub fn wakes_at(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }
}
