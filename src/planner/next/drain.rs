//! Retiring a workload pod by pod.
//!
//! Its controller replaces each pod that goes, so the replica count follows the number of pods that are left from
//! the start. Which pod a scale-down takes is the controller's choice: a StatefulSet takes the highest ordinal,
//! so that is the order of the drain. The others take unready pods first, and then those with the lowest deletion
//! cost. So the pods that are left get the highest cost, and the count is lowered only while they are all ready.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Move, Next, neighbours, store};
use crate::{
    kinds::{
        Stop,
        neighbour::{POD, STATEFUL_SET},
    },
    object::Key,
    plan::{
        rollout::Eviction,
        spec::{EvictionPolicy, OnTimeout},
    },
    planner::{
        reason::{Wait, Why},
        slot::{Board, Goal, Slot},
        step::{Edit, Op},
    },
    state::{Drain, ObjectRecord},
    world::{Live, Pod, Seen, SoftMark},
};

#[derive(Clone)]
struct Member<'a> {
    key: Key,
    live: &'a Arc<Live>,
    pod: &'a Pod,
}

impl Member<'_> {
    fn is_going(&self) -> bool {
        self.live.terminating || self.pod.mark.is_some()
    }
}

fn members<'a>(slot: &Slot<'a>) -> Result<Vec<Member<'a>>, Wait> {
    let pods = neighbours::pods(slot)?.into_iter();
    Ok(pods.filter_map(|(key, live)| Some(Member { key, live, pod: live.pod()? })).collect())
}

/// How the source is to be drained, if any of its plans asks for that and its kind allows it.
pub fn settings<'a>(slot: &Slot<'a>) -> Option<&'a Eviction> {
    let drainable = slot.kind.stop == Some(Stop::Replicas) || slot.key.id.kind == POD.kind();
    let retiring = drainable && matches!(slot.goal, Goal::Stopped | Goal::Absent);
    slot.holders.iter().find_map(|holder| holder.version.rollout.eviction.as_ref()).filter(|_| retiring)
}

/// The next step of the drain, or None once the workload can simply be stopped or deleted.
/// `entry` is what has to be stored before any of it.
pub fn drain(slot: &Slot<'_>, board: &Board<'_>, entry: &ObjectRecord, live: &Arc<Live>) -> Option<Move> {
    let settings = settings(slot).filter(|_| !live.pods.is_stopped())?;
    let mut all = match members(slot) {
        Ok(all) => all,
        Err(wait) => return Some(Next::Wait(wait).into()),
    };
    all.retain(|member| !member.pod.ended);
    let begin = || all.iter().filter(|m| !m.live.terminating).map(|member| (member.live.uid.clone(), None)).collect();
    let timers = entry.drain.clone().unwrap_or_else(begin);
    let mut left: Vec<Member<'_>> =
        all.iter().filter(|member| timers.contains_key(&member.live.uid)).cloned().collect();
    if left.iter().all(|member| member.live.terminating) {
        return None;
    }
    let forbidden = left.iter().filter(|m| !m.is_going()).find_map(|m| Some((m, forbids(settings, slot, m.pod)?)));
    if let Some((member, why)) = forbidden {
        let hold = board.hold(slot, Why::Unevictable(slot.key.clone(), member.pod.name.clone(), why))?;
        return Some(Next::Hold(hold).into());
    }
    let ordered = slot.key.id.kind == STATEFUL_SET.kind();
    match ordered {
        true => left.sort_by_key(|member| std::cmp::Reverse(member.pod.ordinal())),
        false => left.sort_by_key(|member| member.pod.ready),
    }
    let running = all.iter().filter(|member| !member.live.terminating).count();
    let mut drainer = Drainer { slot, board, settings, live, ordered, left, running, timers };
    let mut planned = drainer.prepare().or_else(|| drainer.step_down()).unwrap_or_else(|| drainer.evict());
    if let Some(next) = store(slot, &ObjectRecord { drain: Some(drainer.timers), ..entry.clone() }) {
        planned = next.into();
    }
    Some(planned)
}

fn forbids(settings: &Eviction, slot: &Slot<'_>, pod: &Pod) -> Option<&'static str> {
    let listed = |list: &[String]| list.iter().any(|name| **name == *slot.key.id.namespace);
    let (include, exclude) = (&settings.namespaces.include, &settings.namespaces.exclude);
    let rules = [
        (
            listed(exclude) || (!include.is_empty() && !listed(include)),
            "its namespace is left out; change eviction.namespaces",
        ),
        (pod.local_storage && !settings.local_storage_pods, "it has local storage; set evictLocalStoragePods"),
        (pod.volume_claims && !settings.volume_claim_pods, "it mounts a volume claim; unset ignorePvcPods"),
        (pod.policy == Some(None), "its evict-policy label is not Eviction, SoftEviction or Delete; change that"),
    ];
    rules.into_iter().find(|(applies, _)| *applies).map(|(_, why)| why)
}

struct Drainer<'a, 'b> {
    slot: &'a Slot<'a>,
    board: &'a Board<'b>,
    settings: &'a Eviction,
    live: &'a Arc<Live>,
    ordered: bool,
    /// The pods from the start that are still there, in the order in which they are to go.
    left: Vec<Member<'a>>,
    /// How many pods it has that are not being deleted, replacements included.
    running: usize,
    timers: Drain,
}

impl<'a> Drainer<'a, '_> {
    fn alive(&self) -> impl Iterator<Item = &Member<'a>> {
        self.left.iter().filter(|member| !member.live.terminating)
    }

    fn edit(&self, edit: Edit) -> Move {
        Next::Do(Op::Edit(self.live.clone(), edit)).into()
    }

    fn prepare(&self) -> Option<Move> {
        let stop = self.slot.kind.stop?;
        if self.live.stamp.is_none() {
            return Some(self.edit(Edit::Stamp(Some(stop.borrow().stamp(
                &self.live.object.unpack(),
                None,
                self.slot.installation(),
            )))));
        }
        let bare: Vec<_> =
            self.alive().filter(|member| !member.pod.shielded).map(|member| member.live.clone()).collect();
        (!self.ordered && self.timers.len() > 1 && !bare.is_empty()).then(|| Next::Do(Op::Shield(bare)).into())
    }

    fn step_down(&self) -> Option<Move> {
        let top = self.alive().next()?;
        let (wanted, safe) = match self.ordered {
            true => (top.pod.ordinal()?.checked_sub(self.live.pods.first_ordinal)?.checked_add(1)?, true),
            // In the middle of a rollout, a Deployment would shrink each of its ReplicaSets a little.
            false => (
                self.alive().count() as i64,
                self.alive().all(|m| m.pod.ready && m.pod.controller == top.pod.controller),
            ),
        };
        let pods = self.alive().map(|member| (member.key.clone(), member.live.clone())).collect();
        (safe && wanted > 0 && Some(wanted) < self.live.pods.replicas)
            .then(|| Move { pods, ..self.edit(Edit::Resize(wanted)) })
    }

    /// When `member` times out. Its time starts now, unless it has started already.
    fn deadline(&mut self, member: &Member<'_>) -> Timestamp {
        let since = self.timers.entry(member.live.uid.clone()).or_default().get_or_insert(self.slot.world.now);
        since.checked_add(self.settings.timeout).unwrap_or(Timestamp::MAX)
    }

    fn request(&self, member: &Member<'_>, policy: EvictionPolicy) -> Next {
        Next::Do(Op::Evict {
            pod: member.live.clone(),
            policy,
            plan: self.slot.plan().clone(),
            rate: self.settings.rate,
        })
    }

    /// What becomes of a pod that has timed out.
    fn overdue(&mut self, member: &Member<'_>) -> Next {
        let hold = self.board.hold(self.slot, Why::DrainTimedOut(self.slot.key.clone(), member.pod.name.clone()));
        match hold.filter(|_| self.settings.on_timeout == OnTimeout::Hold) {
            Some(hold) => Next::Hold(hold),
            // No more can be done about it, so it is no longer waited for.
            None if member.live.terminating => {
                self.timers.remove(&member.live.uid);
                Next::Wait(Wait::Saving)
            }
            None => self.request(member, EvictionPolicy::Delete),
        }
    }

    fn evict(&mut self) -> Move {
        let (now, left) = (self.slot.world.now, self.left.clone());
        let going: Vec<(&Member<'_>, Timestamp)> =
            left.iter().filter(|m| m.is_going()).map(|m| (m, self.deadline(m))).collect();
        let first = going.iter().min_by_key(|(_, deadline)| *deadline);
        let waiting = first.map(|(member, deadline)| {
            let what = if member.live.terminating { "to stop" } else { "to be deleted by its owner" };
            Move { wake_at: Some(*deadline), ..Next::Wait(Wait::Pod(member.pod.name.clone(), what)).into() }
        });
        if let Some((member, _)) = first.filter(|(_, deadline)| *deadline <= now) {
            return self.overdue(member).into();
        }
        let Some(next) = left.iter().find(|member| !member.is_going()) else { return waiting.unwrap_or_default() };

        // A pod that is not ready is unavailable already, so its going costs nothing more.
        let unready = left.iter().filter(|member| !member.is_going() && !member.pod.ready).count();
        let unavailable = going.len() + if next.pod.ready { unready } else { 0 };
        // A disruption budget would count a replacement that is about to be scaled away.
        let trimmed = self
            .live
            .pods
            .replicas
            .is_none_or(|replicas| self.live.pods.is_trimmed() && self.running as i64 <= replicas);
        let obstacle = match unavailable < self.settings.max_unavailable.of(self.timers.len()) {
            false => Some("to have its turn, since others are unready"),
            true => (!trimmed && next.pod.ready).then_some("to have its turn, once the last replacement has gone"),
        };
        if let Some(waiting) = waiting.filter(|_| obstacle.is_some()) {
            return waiting;
        }
        let step = match obstacle {
            Some(what) => Next::Wait(Wait::Pod(next.pod.name.clone(), what)),
            None => self.request(next, next.pod.policy.flatten().unwrap_or(self.settings.policy)),
        };
        // Waiting for `evictQPS` does not count towards the timeout.
        let tried =
            self.slot.world.failures.contains_key(self.slot.key) || self.timers.get(&next.live.uid) != Some(&None);
        if obstacle.is_none() && !tried {
            return Move { wake_at: first.map(|(_, deadline)| *deadline), ..step.into() };
        }
        match self.deadline(next) {
            deadline if deadline > now => Move { wake_at: Some(deadline), ..step.into() },
            _ => match (self.overdue(next), step) {
                // The budget may yet allow it.
                (Next::Hold(hold), step @ Next::Do(_)) => Move { refused: Some(hold), ..step.into() },
                (next, _) => next.into(),
            },
        }
    }
}

/// Takes our marks off the pods of a workload that is no longer to be drained.
pub fn call_off(slot: &Slot<'_>) -> Option<Next> {
    let undecided = matches!(slot.goal, Goal::Wanted(_) | Goal::Disputed | Goal::Stopped | Goal::Absent);
    let forgotten = slot.abandoned && matches!(slot.seen, Seen::Unknown(_));
    // An entry that replaces a lost one knows nothing of the drain.
    let was_drained =
        |entry: &&ObjectRecord| entry.drain.is_some() || slot.live().is_some_and(|live| live.may_be_draining());
    let entry = slot.entry.filter(was_drained).filter(|_| !undecided && !forgotten)?;
    let ours = |member: &Member<'_>| {
        (member.pod.mark == Some(SoftMark::Ours) || member.pod.shielded) && !member.live.terminating
    };
    let marked: Vec<_> = match members(slot) {
        Ok(all) => all.into_iter().filter(ours).map(|member| member.live.clone()).collect(),
        Err(wait) => return Some(Next::Wait(wait)),
    };
    if marked.is_empty() {
        return store(slot, &ObjectRecord { drain: None, ..entry.clone() });
    }
    Some(Next::Do(Op::Unmark(marked)))
}
