//! Why a step does not go. There are three kinds of reason, by what ends them:
//!
//! - a [`Wait`] ends with time, with health, or when another step is done;
//! - a [`Hold`] ends when a person approves it;
//! - a [`Block`] ends with a change to Git or to a cluster.
//!
//! Each message ends with what would release the step.

mod block;
mod hold;
mod prerequisite;
mod volume;
mod wait;

pub use self::{
    block::Block,
    hold::{Hold, HoldReason},
    prerequisite::Prerequisite,
    volume::{VolumeHold, WaysBack},
    wait::{Importance, Wait},
};
