//! Reads Git for the planner: the plans at the head, and what history says of those that have changed.

mod emptied;
mod findings;
mod history;
mod source;
#[cfg(test)]
mod tests;

pub use self::{
    findings::{Comparison, Doubt, Head, Question, Trace},
    source::{Memory, Source},
};
