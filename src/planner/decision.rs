//! What deciding gives for one object: its next step, and what the gates need to know about that step.

use jiff::Timestamp;

use super::{
    reason::{Block, Hold, Wait},
    step::{Action, Intent, Op, Recheck, Teardown},
};
use crate::{
    object::{Cluster, ObjectId},
    state::ObjectRecord,
    world::Live,
};

#[derive(Clone, Debug, Default)]
pub enum Next {
    #[default]
    Done,
    /// Write the object's record to the ledger, or delete it.
    Store(Option<Box<ObjectRecord>>),
    Do(Op),
    Wait(Wait),
    Hold(Hold),
    Block(Block),
}

/// What the object's steps do to the application.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    /// They bring a copy up. Once it is `applied`, the next tier may start, though the copy is not healthy yet.
    Up { applied: bool },
    /// They take a copy down.
    Down(Teardown),
    /// They only keep the books, or let go of an object that stays as it is.
    #[default]
    Neither,
    /// They forget a source that is back. That comes last, since the targets go down only while it is seen to be up.
    ForgetSource,
}

/// Whether this copy is up, so that the copies which it replaces may go down.
#[derive(Clone, Debug, Default)]
pub enum Readiness {
    /// It replaces nothing, so nothing waits for it.
    #[default]
    NotNeeded,
    Up,
    /// It has steps left. Its next step says why it is not up.
    Coming,
    /// It has no step left, and is not up all the same.
    Sick(Wait),
    /// It will not come up. A person has to say whether the other copies go anyway.
    Gone(Hold),
}

/// The change that a step begins. Waves, windows and `dependsOn` delay only these. A step that keeps up a change which
/// has been made already, such as repairing drift, does not wait for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Begins {
    /// Running a new manifest on a target.
    Target,
    /// Bringing a source back.
    Wake,
    /// Letting go of an object that stays as it is.
    Release,
}

/// How an object keeps a rollback from ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stalled {
    /// It waits for something that may never happen.
    Waiting,
    /// Its write keeps failing. That counts only while no gate stops the write.
    Failing,
}

#[derive(Clone, Debug, Default)]
pub struct Decision {
    pub next: Next,
    pub direction: Direction,
    pub readiness: Readiness,
    /// Where its steps lead. A diff shows this.
    pub intent: Option<Intent>,
    pub begins: Option<Begins>,
    /// The step only keeps Homeward's own marks and records in order. It waits for no other step.
    pub is_upkeep: bool,
    /// What to read afresh before the step.
    pub rechecks: Vec<Recheck>,
    /// A hold that the object will meet after this step. It shows now, so that it can be approved ahead.
    pub hold_ahead: Option<Hold>,
    /// Any more that it has. They show with the first, so that a person sees and approves them all at once.
    pub further_holds: Vec<Hold>,
    /// The member refuses the step. It is tried again all the same, and approving this hold calls it off.
    pub refused: Option<Hold>,
    /// It has yet to be paused or resumed.
    pub pause: Option<Box<PauseChange>>,
    /// Its traffic weights are not what they are to be now.
    pub weights: Option<Box<WeightChange>>,
    /// What becomes of them once the traffic has moved all the way. A diff shows this.
    pub weights_in_the_end: Option<Box<Intent>>,
    /// A request that is made whatever the next step is, to find out whether a block still stands.
    pub probe: Option<Op>,
    /// When the decision changes by time alone.
    pub wake_at: Option<Timestamp>,
    /// What the garbage collector takes with the object.
    pub goes_with: Vec<ObjectId>,
    /// The pod that the step deletes.
    pub deletes_pod: Option<Recheck>,
    /// No plan claims the object, but it stays while a pod uses it. Its plan does not wait for that.
    pub lingers: bool,
    pub stalled: Option<Stalled>,
    /// What the plan's status is to say of the object, though it stops nothing.
    pub remark: Option<String>,
}

#[derive(Clone, Debug)]
pub struct PauseChange {
    /// To pause it, or else to resume it.
    pub pauses: bool,
    pub order: u32,
    /// The next step is for this, and not for the object's goal.
    pub is_next: bool,
    /// None once only its record is left to write.
    pub intent: Option<Intent>,
}

#[derive(Clone, Debug, Default)]
pub struct WeightChange {
    /// The next step is for this, and not for the object's goal.
    pub is_next: bool,
    /// The sides that get more of the traffic by it.
    pub gains: Vec<Cluster>,
    /// It changes some weight, and raises none.
    pub only_lowers: bool,
}

impl Next {
    pub fn store(record: ObjectRecord) -> Self {
        Self::Store(Some(record.into()))
    }

    /// Whether there is something to do now, as opposed to nothing or something to wait for.
    pub fn is_step(&self) -> bool {
        matches!(self, Self::Store(_) | Self::Do(_))
    }
}

impl Direction {
    pub const RISING: Self = Self::Up { applied: false };
    pub const APPLIED: Self = Self::Up { applied: true };

    /// For a copy that is to come up once `live` has been deleted. If an operator has to take a finalizer off first,
    /// the next tier does not wait, since that operator may be in the next tier.
    pub fn up_after_deletion_of(live: &Live) -> Self {
        Self::Up { applied: live.operator_finalizers().next().is_some() }
    }

    pub fn is_up(self) -> bool {
        matches!(self, Self::Up { .. })
    }

    pub fn is_down(self) -> bool {
        matches!(self, Self::Down(_))
    }
}

impl Readiness {
    /// Whether other copies are kept waiting by it.
    pub fn is_awaited(&self) -> bool {
        matches!(self, Self::Coming | Self::Sick(_) | Self::Gone(_))
    }
}

impl Decision {
    pub fn done() -> Self {
        Self::default()
    }

    pub fn new(next: Next) -> Self {
        Self { next, ..Self::default() }
    }

    pub fn wait(wait: Wait) -> Self {
        Self::new(Next::Wait(wait))
    }

    pub fn hold(hold: Hold) -> Self {
        Self::new(Next::Hold(hold))
    }

    pub fn block(block: Block) -> Self {
        Self::new(Next::Block(block))
    }

    /// One write that is both the next step and the intent.
    pub fn write(action: Action, op: Op) -> Self {
        Self { intent: Some(Intent::write(action, op.clone())), ..Self::new(Next::Do(op)) }
    }

    pub fn going(self, direction: Direction) -> Self {
        Self { direction, ..self }
    }

    pub fn with_readiness(self, readiness: Readiness) -> Self {
        Self { readiness, ..self }
    }

    pub fn into_upkeep(self) -> Self {
        Self { is_upkeep: true, ..self }
    }

    /// The same intent, which has to wait for `first`. If the intended step is held, that hold still shows.
    pub fn after(self, first: Next) -> Self {
        let hold_ahead = if let Next::Hold(hold) = self.next { Some(hold) } else { self.hold_ahead };
        Self { next: first, hold_ahead, rechecks: Vec::new(), ..self }
    }

    /// Stops the step with the first of `holds`, if there are any.
    pub fn held_by(mut self, holds: Vec<Hold>) -> Self {
        let mut holds = holds.into_iter();
        if let Some(first) = holds.next() {
            self.next = Next::Hold(first);
        }
        self.further_holds.extend(holds);
        self
    }

    /// Its place among the pauses, if it has yet to be paused.
    pub fn to_be_paused(&self) -> Option<u32> {
        self.pause.as_ref().filter(|change| change.pauses).map(|change| change.order)
    }

    pub fn to_be_resumed(&self) -> Option<u32> {
        self.pause.as_ref().filter(|change| !change.pauses).map(|change| change.order)
    }

    pub fn action(&self) -> Option<Action> {
        self.intent.as_ref().map(|intent| intent.action)
    }
}
