//! What is to become of an object in the end, as a diff shows it. Getting there may take several steps.

use std::sync::Arc;

use super::{op::Op, position::Position};
use crate::{
    object::{Key, ObjectId, PlanName},
    plan::Manifest,
    work::Shape,
    world::Live,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Action {
    Create,
    Update,
    TakeOver,
    Shift,
    Pause,
    Retire,
    Restore,
    Resume,
    Release,
    Retain,
    Delete,
}

impl Action {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::TakeOver => "take over",
            Self::Shift => "reweight",
            Self::Pause => "pause",
            Self::Resume => "resume",
            Self::Retire => "retire",
            Self::Restore => "restore",
            Self::Release => "release",
            Self::Retain => "retain",
            Self::Delete => "delete",
        }
    }
}

/// What an action makes of the object in the end.
#[derive(Clone, Debug)]
pub enum Effect {
    /// `old` is the Work's present shape, if there is one.
    Apply {
        manifest: Manifest,
        shape: Shape,
        old: Option<Shape>,
    },
    Write(Op),
}

#[derive(Clone, Debug)]
pub struct Intent {
    pub action: Action,
    pub effect: Effect,
}

impl Intent {
    pub fn write(action: Action, op: Op) -> Self {
        Self { action, effect: Effect::Write(op) }
    }
}

/// An intent, with all that a diff needs to know around it.
#[derive(Clone, Debug)]
pub struct Planned {
    pub plan: PlanName,
    pub key: Key,
    pub action: Action,
    pub effect: Effect,
    pub live: Option<Arc<Live>>,
    /// It takes a copy down, so it comes after the rest is healthy.
    pub down: bool,
    pub wave: u32,
    pub position: Position,
    /// The copy serves traffic, so the cutover's pause comes before it goes down.
    pub cuts_over: bool,
    /// What the garbage collector takes with it.
    pub goes_with: Vec<ObjectId>,
    /// The fields that must not be shown.
    pub hidden_fields: Vec<String>,
}
