//! The next step for one Key. Each goal is a short ladder, and the step is its first rung that does not hold yet.
//!
//! Two invariants run through all of them. An entry is stored before the write that it covers. And marks say
//! what an object is: our label means that it has a Work's content, and our stamp that we stopped it.

mod capacity;
pub mod dependents;
mod drain;
mod health;
mod in_use;
mod leave;
mod marks;
pub mod neighbours;
mod owned;
mod run;
mod schedule;
mod source;
mod stateful_set;

use std::sync::Arc;

use jiff::Timestamp;

pub use self::source::NAMESPACE_RANK;
use super::{
    clusters,
    reason::{Block, Hold, Wait},
    slot::{Board, Goal, Slot},
    step::{Action, Edit, Effect, Op},
};
use crate::{
    object::{Key, ObjectId, PlanName},
    plan::Want,
    state::{Aim, Baseline, ObjectRecord},
    work::{self, Own, Work},
    world::{Live, Owner},
};

#[derive(Clone, Debug, Default)]
pub enum Next {
    #[default]
    Done,
    /// Write the entry, or delete it.
    Store(Option<ObjectRecord>),
    Do(Op),
    Wait(Wait),
    Hold(Hold),
    Block(Block),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    /// It brings a copy up. `applied` lets the next tier start.
    Up { applied: bool },
    /// It takes a copy down, after the steps of lower rank on its cluster.
    Down { rank: u8 },
    #[default]
    Aside,
    /// It lets go of a source, which Down steps need as their witness until they are done.
    Last,
}

impl Flow {
    /// For a copy that is to come up once `live` has gone. The next tier does not wait for it if an operator has to take
    /// a finalizer off first, since that operator may be in the next tier.
    fn behind_a_deletion(live: &Live) -> Self {
        Self::Up { applied: live.operator_finalizers().next().is_some() }
    }

    pub fn is_down(self) -> bool {
        matches!(self, Self::Down { .. })
    }
}

/// Whether this copy lets others go down.
#[derive(Clone, Debug, Default)]
pub enum Witness {
    /// Nothing waits for it.
    #[default]
    None,
    Up,
    /// Its own next step says why it is not up.
    Coming,
    Sick(Wait),
    Gone(Hold),
}

/// A step that begins a change, as opposed to keeping up one that has been made. Only these wait for their turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Target,
    /// Bringing a source back.
    Wake,
    Release,
}

#[derive(Clone, Debug, Default)]
pub struct Move {
    pub next: Next,
    pub flow: Flow,
    pub witness: Witness,
    pub action: Option<(Action, Effect)>,
    /// Slots to read afresh before the step.
    pub checks: Vec<usize>,
    /// A hold that is in store for it, once the step that comes first is done.
    pub ahead: Option<Hold>,
    /// The member refuses the step. It is tried again all the same, and a person may call it off.
    pub refused: Option<Hold>,
    pub start: Option<Start>,
    /// Pods to read afresh before the step.
    pub pods: Vec<(Key, Arc<Live>)>,
    /// A read that goes ahead whatever the step is.
    pub probe: Option<Op>,
    /// The step takes nothing down and brings nothing up, so it waits for no other.
    pub upkeep: bool,
    /// When the step changes by time alone.
    pub wake_at: Option<Timestamp>,
    /// Its member is to be surveyed for it now.
    pub wants_survey: bool,
    /// What the garbage collector takes with it.
    pub goes_with: Vec<ObjectId>,
    /// The pod that the step deletes.
    pub deletes_pod: Option<(Key, Arc<Live>)>,
    /// No plan claims it, and it stays for now. Its plan is not waiting for that.
    pub lingers: bool,
    /// Going back waits for it, and may do so for ever.
    pub stalled: bool,
    /// The same, but only while the step has its turn: it is the step itself that keeps failing.
    pub failing: bool,
    /// What the plan's status is to say of it, though it stops nothing.
    pub remark: Option<String>,
}

impl Move {
    /// Puts a step ahead of the planned one. A hold on that one still shows, and still holds the plan.
    fn after(mut self, first: Next) -> Self {
        if let Next::Hold(hold) = std::mem::replace(&mut self.next, first) {
            self.ahead = Some(hold);
        }
        self.checks.clear();
        self
    }
}

impl From<Next> for Move {
    fn from(next: Next) -> Self {
        Self { next, ..Self::default() }
    }
}

pub fn next(slot: &Slot<'_>, board: &Board<'_>) -> Move {
    if slot.world.ledger.has_lost_object_record(slot.key) {
        let wait = Wait::Applying(Some("the page of the ledger that it belongs on is lost; restore that".into()));
        return Move { witness: Witness::Coming, ..Next::Wait(wait).into() };
    }
    if let Some(planned) = on_two_names(slot, board) {
        return planned;
    }
    let planned = towards_its_goal(slot, board);
    match board.admission.replaced.get(&slot.key.cluster) {
        None => planned,
        Some(Some(_)) if slot.abandoned && matches!(slot.goal, Goal::Leave) => planned,
        Some(Some(hold)) => held_on_another_cluster(slot, planned, hold.clone()),
        Some(None) => Move { witness: planned.witness, upkeep: true, ..start_afresh(slot).into() },
    }
}

fn held_on_another_cluster(slot: &Slot<'_>, planned: Move, hold: Hold) -> Move {
    let goes_ahead = match planned.next {
        Next::Do(Op::Pause(_)) => true,
        Next::Store(_) => bequest(slot).is_some(),
        _ => false,
    };
    if goes_ahead {
        return Move { ahead: Some(hold), ..planned };
    }
    // A step that is last would be made to wait, and its hold would not show.
    let flow = if planned.flow == Flow::Last { Flow::Aside } else { planned.flow };
    Move { next: Next::Hold(hold), upkeep: false, flow, ..planned }
}

/// Forgets what was known of the object, because its cluster has been approved as a new one.
fn start_afresh(slot: &Slot<'_>) -> Next {
    let entry = slot.entry.and_then(clusters::entry_for_a_new_cluster);
    match slot.work() {
        Some(work) => let_go(slot, work),
        None if slot.entry != entry.as_ref() => Next::Store(entry),
        None => Next::Wait(Wait::Saving),
    }
}

/// For an object that is claimed under two names for one cluster, which admission cannot know while one is down, or
/// if they are in different plans. It is let go of under the name that has its entry, and is otherwise left alone.
fn on_two_names(slot: &Slot<'_>, board: &Board<'_>) -> Option<Move> {
    if !board.has_aliases || slot.key.id.is_namespace() {
        return None;
    }
    let (twin, block) = board.copies(slot).find_map(|(_, copy)| {
        Some((copy, clusters::same_cluster(slot.world, [&slot.key.cluster, &copy.key.cluster])?))
    })?;
    match (slot.goal, twin.goal) {
        (Goal::Leave, Goal::Leave) if slot.entry.is_none() && slot.works.is_empty() => Some(Move::default()),
        (Goal::Leave, Goal::Leave) => None,
        _ => Some(Move { witness: Witness::Coming, ..Next::Block(block).into() }),
    }
}

fn towards_its_goal(slot: &Slot<'_>, board: &Board<'_>) -> Move {
    let mut planned = match slot.goal {
        Goal::Run(manifest) => run::run(slot, board, manifest),
        Goal::Intact | Goal::Stopped | Goal::Absent => source::source(slot, board),
        Goal::Leave => leave::leave(slot, board),
        Goal::Disputed => {
            let block = Block::Disagreement(slot.key.clone(), slot.plans().cloned().collect());
            Move { witness: Witness::Coming, ..Next::Block(block).into() }
        }
        Goal::Wanted(plan) => Next::Wait(plan.cloned().map_or(Wait::Git, Wait::Wanted)).into(),
    };
    if planned.action.is_some() && !matches!(slot.goal, Goal::Run(_)) {
        planned.start = match planned.flow {
            Flow::Up { .. } => Some(Start::Wake),
            Flow::Aside if matches!(slot.goal, Goal::Leave) => Some(Start::Release),
            _ => None,
        };
    }
    capacity::catch_up(slot, board, &mut planned);
    dependents::consider(slot, board, &mut planned);
    schedule::skip_the_other_sides_runs(slot, board, &mut planned);
    planned = owned::restore(slot, board, planned);
    if let Some(live) = slot.live().filter(|live| live.is_stripped()) {
        marks::while_stripped(slot, board, live, &mut planned);
    }
    if let Some(next) = upkeep(slot, board) {
        planned.upkeep = match &next {
            Next::Do(Op::Pause(_)) => slot.suspended,
            Next::Do(Op::Edit(_, Edit::Mark { .. })) | Next::Store(_) => true,
            _ => false,
        };
        planned = planned.after(next);
        if let Flow::Down { .. } = planned.flow {
            planned.flow = Flow::Down { rank: 0 };
        }
    } else if let Some(next) = drain::call_off(slot) {
        planned = Move { upkeep: true, ..planned.after(next) };
        // While pods are marked, their owner may yet delete them.
        if let Witness::Up = planned.witness {
            planned.witness = Witness::Coming;
        }
    }
    planned
}

/// What is in store for an object once it has been released, so that a diff does not stop at the release.
pub fn retirement_by_heir<'a>(slot: &Slot<'a>) -> Option<(&'a PlanName, (Action, Effect))> {
    let (heir, live) = slot.heir.zip(slot.live())?;
    let op = match heir.claim.want {
        Want::Stopped => Op::Edit(live.clone(), Edit::Borrow(slot.kind.stop?.borrow())),
        Want::Absent => Op::Delete(live.clone()),
        _ => return None,
    };
    Some((heir.plan, (Action::Retire, Effect::Write(op))))
}

/// What comes before any goal.
fn upkeep(slot: &Slot<'_>, board: &Board<'_>) -> Option<Next> {
    if let Some((work, _)) = slot.works.iter().find(|(_, own)| slot.suspended && !own.suspended) {
        return Some(Next::Do(Op::Pause((*work).clone())));
    }
    if let Some(duplicate) = slot.works.get(1) {
        return Some(let_go(slot, *duplicate));
    }
    bequest(slot).or_else(|| marks::upkeep(slot, board))
}

/// Notes in the entry that a plan which has let go of the object wanted it preserved.
fn bequest(slot: &Slot<'_>) -> Option<Next> {
    let entry = slot.entry.filter(|entry| slot.bequeathed && !entry.is_preserved())?;
    Some(Next::Store(Some(ObjectRecord { on_removal: true.into(), ..entry.clone() })))
}

/// For [`ObjectRecord::work_name`].
fn unusual_work_name(slot: &Slot<'_>, board: &Board<'_>) -> Option<String> {
    Some(board.work_name(slot)).filter(|name| *name != work::karmada_name(&slot.key.id))
}

/// Makes the dispatcher stop, and then drops the Work.
///
/// Karmada acts from a cache, and would repair the object after its Work had gone. So it is asked to suspend,
/// and must say that it has. The built-in dispatcher never runs beside another step for the same Key.
fn let_go(slot: &Slot<'_>, (work, own): (&Arc<Work>, &Own)) -> Next {
    let handshake = slot.world.settings.karmada && !slot.abandoned;
    match (own.suspended, own.status.has_stopped()) {
        (false, false) if handshake => Next::Do(Op::Pause(work.clone())),
        // Conditions have no generation. One that is left from an earlier suspension must clear first.
        (true, false) | (false, true) if handshake => Next::Wait(Wait::Handshake),
        _ => Next::Do(Op::DropWork(work.clone())),
    }
}

/// A step to store `entry`, unless the ledger has it.
fn store(slot: &Slot<'_>, entry: &ObjectRecord) -> Option<Next> {
    (slot.entry != Some(entry)).then(|| Next::Store(Some(entry.clone())))
}

fn whole(slot: &Slot<'_>, live: &Live) -> Baseline {
    match slot.entry.map(|entry| &entry.baseline) {
        Some(stored @ Baseline::Whole { uid, digest, .. }) if *uid == live.uid && *digest == live.original_digest => {
            stored.clone()
        }
        _ => Baseline::Whole { uid: live.uid.clone(), digest: live.original_digest, object: live.original() },
    }
}

/// The entry for an object that has none. One that carries our marks never gets a new baseline, since what it
/// holds now is ours and not what was there before.
fn first_entry(slot: &Slot<'_>, live: &Live, aim: Aim) -> ObjectRecord {
    let baseline = match &live.stamp {
        _ if live.is_marked() => Baseline::Lost,
        Some(stamp) => Baseline::Fields(stamp.clone()),
        None if live.owner == Owner::Retained && !slot.is_source() => Baseline::Absent,
        None => Baseline::Intact,
    };
    let was_stopped =
        |stamp: &crate::object::borrowed::Stamp| slot.kind.stop.is_some_and(|stop| stop.borrow().was_so_before(stamp));
    let untouched = !live.is_marked() && live.stamp.is_none();
    ObjectRecord {
        prior_health: health::as_found(live).filter(|_| untouched),
        uid: Some(live.uid.clone()),
        content: live.is_marked().into(),
        side: (slot.is_source() || live.stamp.is_some()).into(),
        found_as: (slot.kind.stop.is_some() && !live.stamp.as_ref().map_or(live.pods.is_stopped(), was_stopped)).into(),
        ..ObjectRecord::new(baseline, aim, &live.api_version)
    }
}

/// `entry`, with `live` as the object that it is about.
fn about(entry: ObjectRecord, live: &Live) -> ObjectRecord {
    let touched = live.is_marked() || (entry.has_our_content() && entry.uid.as_ref() == Some(&live.uid));
    ObjectRecord { uid: Some(live.uid.clone()), content: touched.into(), ..entry }
}
