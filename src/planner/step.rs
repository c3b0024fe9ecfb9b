//! The planner's output as data: steps for the executor, and changes for a diff.

mod change;
mod check;
mod copy;
mod edit;
mod op;
mod position;

pub use self::{
    change::{Action, Effect, Intent, Planned},
    check::CheckTask,
    copy::{CleanUp, CopyPurpose, CopySide, CopyTask, MayOverwrite, VolumeTask},
    edit::{Edit, PauseEdit, as_manifest, resurrect},
    op::{Batch, Op, Recheck, Step},
    position::{Position, Teardown},
};
