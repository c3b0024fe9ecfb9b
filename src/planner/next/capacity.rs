//! An autoscaled workload comes up at the count that the outgoing side runs, before that side goes down.

use super::{Flow, Move, Next, Start, Witness, neighbours};
use crate::{
    kinds::Stop,
    plan::Exit,
    planner::{
        slot::{Board, Goal, Slot},
        step::{Edit, Op},
    },
    state::{Checkpoint, Matched, ObjectRecord},
};

/// Puts a step before a copy that is otherwise up. The counts are matched before the cutover's pause, when
/// traffic moves, and again after it, since an autoscaler shrinks a side that has no traffic yet.
pub fn catch_up(slot: &Slot<'_>, board: &Board<'_>, planned: &mut Move) {
    let up = slot.kind.stop == Some(Stop::Replicas) && matches!(planned.witness, Witness::Up);
    let Some((entry, live)) = slot.entry.zip(slot.live()).filter(|(_, live)| up && !live.pods.is_stopped()) else {
        return;
    };
    let Some(needed) = board.copies(slot).filter_map(|(_, copy)| outgoing(copy, board)).max() else {
        let known = board.copies(slot).all(|(_, copy)| copy.seen.is_known());
        if entry.matched.is_some() && known && matches!(planned.next, Next::Done) {
            planned.next = Next::Store(Some(ObjectRecord { matched: None, ..entry.clone() }));
        }
        return;
    };
    if entry.matched >= Some(needed) || neighbours::is_autoscaled(slot) == Ok(false) {
        return;
    }
    // The autoscaler would undo any count above its maximum, for ever.
    let next = match neighbours::ceiling(slot).map(|most| needed.replicas.min(most.unwrap_or(i64::MAX))) {
        Err(wait) => Next::Wait(wait),
        Ok(replicas) if live.pods.replicas >= Some(replicas) => {
            Next::Store(Some(ObjectRecord { matched: Some(needed), ..entry.clone() }))
        }
        Ok(replicas) => {
            planned.start = Some(if slot.is_source() { Start::Wake } else { Start::Target });
            Next::Do(Op::Edit(live.clone(), Edit::Resize(replicas)))
        }
    };
    (planned.next, planned.flow, planned.witness) = (next, Flow::Up { applied: true }, Witness::Coming);
}

fn outgoing(copy: &Slot<'_>, board: &Board<'_>) -> Option<Matched> {
    let live = copy.live().filter(|live| !live.pods.is_stopped() && !live.terminating)?;
    let goes_down = match copy.goal {
        Goal::Stopped | Goal::Absent => true,
        Goal::Leave => !copy.is_home() && copy.exit() == Exit::Revert && live.is_marked(),
        _ => false,
    };
    let after_the_pause = !copy.plans().any(|plan| board.record(plan).awaits(Checkpoint::Cutover));
    goes_down.then_some(Matched { after_the_pause, replicas: live.pods.replicas? })
}
