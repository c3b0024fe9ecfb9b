//! Taking a workload down pod by pod: a source that is retired, or a target that a revert deletes.
//!
//! Its controller replaces each pod that goes. So after each, the replica count is lowered to the number of pods that
//! are left from the start, and that takes the replacement away.
//!
//! Which pod a scale-down takes is the controller's choice. A StatefulSet takes the highest ordinal, so that is the
//! order of the drain. The other kinds take unready pods first, and then those with the lowest deletion cost. So the
//! pods that are left get the highest cost, and the count is lowered only while they are all ready.

use std::{cmp::Reverse, sync::Arc};

use jiff::Timestamp;

use super::{nearby, record::store};
use crate::{
    kinds::neighbour::{POD, STATEFUL_SET},
    object::Key,
    plan::{
        rollout::Eviction,
        spec::{EvictionPolicy, OnTimeout},
    },
    planner::{
        decision::{Decision, Next},
        objects::{Goal, ObjectState, Objects},
        reason::{HoldReason, Wait},
        step::{Edit, Op},
    },
    state::{Drain, ObjectRecord},
    world::{Live, Pod, SoftMark},
};

/// One pod of the workload.
#[derive(Clone)]
struct Replica<'a> {
    key: Key,
    live: &'a Arc<Live>,
    pod: &'a Pod,
}

impl Replica<'_> {
    /// It is being deleted, or its operator has been asked to delete it.
    fn is_going(&self) -> bool {
        self.live.terminating || self.pod.mark.is_some()
    }
}

fn replicas<'a>(object: &ObjectState<'a>) -> Result<Vec<Replica<'a>>, Wait> {
    let pods = nearby::pods_of(object)?.into_iter();
    Ok(pods.filter_map(|(key, live)| Some(Replica { key, live, pod: live.pod()? })).collect())
}

/// How the copy is to be drained, if any of its plans asks for that and its kind allows it.
pub fn settings<'a>(object: &ObjectState<'a>) -> Option<&'a Eviction> {
    if !(object.is_to_retire() || is_a_target_to_drain(object))
        || !(object.has_replicas() || object.key.id.kind == POD.kind())
    {
        return None;
    }
    // Nothing takes over until all of its pods have stopped, so a drain would only make the downtime longer.
    if object.stops_for_a_handover() {
        return None;
    }
    object.claims.iter().find_map(|one| one.version.rollout.eviction.as_ref())
}

/// One that never came up has no work to hand over, and a disruption budget could keep its broken pods for ever.
fn is_a_target_to_drain(object: &ObjectState<'_>) -> bool {
    let serves = |live: &Arc<Live>| live.pods.is_serving() || live.pod().is_some_and(|pod| pod.ready);
    let has_begun = object.record.is_some_and(|record| record.drain.is_some());
    object.is_leaving() && object.is_to_be_deleted() && (has_begun || object.live().is_some_and(serves))
}

/// The next step of the drain, or None once the workload can simply be stopped or deleted.
/// `record` is what has to be stored before any of it.
pub fn next_step(
    object: &ObjectState<'_>,
    objects: &Objects<'_>,
    record: &ObjectRecord,
    live: &Arc<Live>,
) -> Option<Decision> {
    let settings = settings(object)?;
    if live.pods.is_stopped() {
        return None;
    }
    let all = match replicas(object) {
        Ok(all) => all,
        Err(wait) => return Some(Decision::wait(wait)),
    };
    let mut drainer = Drainer::new(object, objects, settings, live, all, record.drain.clone());
    if drainer.alive().count() == 0 {
        return None;
    }
    if let Some(reason) = drainer.unevictable() {
        // Once that is approved, the workload is retired without a drain.
        return objects.hold(object, reason).map(Decision::hold);
    }
    drainer.put_in_order();
    let decision = drainer.prepare().or_else(|| drainer.lower_the_count()).unwrap_or_else(|| drainer.evict());
    match store(object, &ObjectRecord { drain: Some(drainer.timers), ..record.clone() }) {
        Some(step) => Some(Decision::new(step)),
        None => Some(decision),
    }
}

struct Drainer<'a> {
    object: &'a ObjectState<'a>,
    objects: &'a Objects<'a>,
    settings: &'a Eviction,
    live: &'a Arc<Live>,
    /// The pods from the start that are still there.
    left: Vec<Replica<'a>>,
    /// How many pods it has that are not being deleted, replacements included.
    running: usize,
    timers: Drain,
}

impl<'a> Drainer<'a> {
    /// `timers` is None if the drain begins now.
    fn new(
        object: &'a ObjectState<'a>,
        objects: &'a Objects<'a>,
        settings: &'a Eviction,
        live: &'a Arc<Live>,
        mut all: Vec<Replica<'a>>,
        timers: Option<Drain>,
    ) -> Self {
        all.retain(|replica| !replica.pod.ended);
        let running = || all.iter().filter(|replica| !replica.live.terminating);
        let timers = timers.unwrap_or_else(|| running().map(|replica| (replica.live.uid.clone(), None)).collect());
        let left = all.iter().filter(|replica| timers.contains_key(&replica.live.uid)).cloned().collect();
        Self { object, objects, settings, live, left, running: running().count(), timers }
    }

    fn goes_by_ordinal(&self) -> bool {
        self.object.key.id.kind == STATEFUL_SET.kind()
    }

    fn alive(&self) -> impl Iterator<Item = &Replica<'a>> {
        self.left.iter().filter(|replica| !replica.live.terminating)
    }

    fn unevictable(&self) -> Option<HoldReason> {
        self.left.iter().filter(|replica| !replica.is_going()).find_map(|replica| {
            let cause = self.what_forbids_evicting(replica.pod)?;
            Some(HoldReason::Unevictable(self.object.key.clone(), replica.pod.name.clone(), cause))
        })
    }

    fn what_forbids_evicting(&self, pod: &Pod) -> Option<&'static str> {
        let Eviction { namespaces, local_storage_pods, volume_claim_pods, .. } = self.settings;
        let has_it = |list: &[String]| list.iter().any(|name| **name == *self.object.key.id.namespace);
        if has_it(&namespaces.exclude) || (!namespaces.include.is_empty() && !has_it(&namespaces.include)) {
            Some("its namespace is left out; change eviction.namespaces")
        } else if pod.local_storage && !local_storage_pods {
            Some("it has local storage; set evictLocalStoragePods")
        } else if pod.volume_claims && !volume_claim_pods {
            Some("it mounts a volume claim; unset ignorePvcPods")
        } else if pod.eviction_cost == i32::MAX {
            Some("its eviction-cost is 2147483647, which means never; lower that")
        } else if pod.policy == Some(None) {
            Some("its evict-policy label is not Eviction, SoftEviction or Delete; change that")
        } else {
            None
        }
    }

    /// The order in which the controller would take the pods. Where it has no preference, the cheapest goes first.
    fn put_in_order(&mut self) {
        if self.goes_by_ordinal() {
            self.left.sort_by_key(|replica| Reverse(replica.pod.ordinal()));
        } else {
            self.left.sort_by_key(|replica| (replica.pod.ready, replica.pod.eviction_cost));
        }
    }

    fn edit(&self, edit: Edit) -> Decision {
        Decision::new(Next::Do(Op::Edit(self.live.clone(), edit)))
    }

    /// Stamps the workload with its full count, and raises the deletion cost of its pods.
    fn prepare(&self) -> Option<Decision> {
        let stop = self.object.kind.stop?;
        if self.live.stamp.is_none() {
            let stamp = stop.borrow().stamp(&self.live.object.unpack(), None, self.object.installation());
            return Some(self.edit(Edit::Stamp(Some(stamp))));
        }
        let unshielded = self.alive().filter(|replica| !replica.pod.shielded);
        let unshielded: Vec<_> = unshielded.map(|replica| replica.live.clone()).collect();
        if self.goes_by_ordinal() || self.timers.len() <= 1 || unshielded.is_empty() {
            return None;
        }
        Some(Decision::new(Next::Do(Op::Shield(unshielded))))
    }

    fn lower_the_count(&self) -> Option<Decision> {
        let first = self.alive().next()?;
        let wanted = if self.goes_by_ordinal() {
            first.pod.ordinal()?.checked_sub(self.live.pods.first_ordinal)?.checked_add(1)?
        } else {
            // In the middle of a rollout, a Deployment would shrink each of its ReplicaSets a little.
            if !self.alive().all(|replica| replica.pod.ready && replica.pod.controller == first.pod.controller) {
                return None;
            }
            self.alive().count() as i64
        };
        if wanted <= 0 || Some(wanted) >= self.live.pods.replicas {
            return None;
        }
        let rechecks = self.alive().map(|replica| (replica.key.clone(), replica.live.clone())).collect();
        Some(Decision { rechecks, ..self.edit(Edit::Resize(wanted)) })
    }

    /// When the pod times out. Its time starts now, unless it has started already.
    fn deadline(&mut self, replica: &Replica<'_>) -> Timestamp {
        let since = self.timers.entry(replica.live.uid.clone()).or_default().get_or_insert(self.object.world.now);
        since.checked_add(self.settings.timeout).unwrap_or(Timestamp::MAX)
    }

    fn request(&self, replica: &Replica<'_>, policy: EvictionPolicy) -> Next {
        let plan = self.object.plan().clone();
        Next::Do(Op::Evict { pod: replica.live.clone(), policy, plan, rate: self.settings.rate })
    }

    /// What becomes of a pod that has timed out.
    fn overdue(&mut self, replica: &Replica<'_>) -> Next {
        let reason = HoldReason::DrainTimedOut(self.object.key.clone(), replica.pod.name.clone());
        if self.settings.on_timeout == OnTimeout::Hold
            && let Some(hold) = self.objects.hold(self.object, reason)
        {
            return Next::Hold(hold);
        }
        if replica.live.terminating {
            // No more can be done about it, so it is no longer waited for.
            self.timers.remove(&replica.live.uid);
            return Next::Wait(Wait::Saving);
        }
        self.request(replica, EvictionPolicy::Delete)
    }

    /// Has the next pod go, or waits for those that are going.
    fn evict(&mut self) -> Decision {
        let left = self.left.clone();
        let going = left.iter().filter(|replica| replica.is_going());
        let slowest = going.map(|replica| (replica, self.deadline(replica))).min_by_key(|(_, deadline)| *deadline);
        let next = left.iter().find(|replica| !replica.is_going());

        let Some((slowest, deadline)) = slowest else {
            return next.map_or_else(Decision::done, |next| self.evict_or_wait(next, None));
        };
        if deadline <= self.object.world.now {
            return Decision::new(self.overdue(slowest));
        }
        if let Some(next) = next.filter(|next| self.why_not_yet(next).is_none()) {
            return self.evict_or_wait(next, Some(deadline));
        }
        let what = if slowest.live.terminating { "to stop" } else { "to be deleted by its owner" };
        Decision { wake_at: Some(deadline), ..Decision::wait(Wait::Pod(slowest.pod.name.clone(), what)) }
    }

    /// What `next` has to wait for before it may go.
    fn why_not_yet(&self, next: &Replica<'_>) -> Option<&'static str> {
        // A pod that is not ready is unavailable already, so its going costs nothing more.
        let counts = |replica: &&Replica<'_>| replica.is_going() || (next.pod.ready && !replica.pod.ready);
        if self.left.iter().filter(counts).count() >= self.settings.max_unavailable.of(self.timers.len()) {
            return Some("to have its turn, since others are unready");
        }
        // A disruption budget would count a replacement that is about to be scaled away.
        let pods = &self.live.pods;
        let has_a_replacement = pods.replicas.is_some_and(|wanted| !pods.is_trimmed() || self.running as i64 > wanted);
        (has_a_replacement && next.pod.ready).then_some("to have its turn, once the last replacement has gone")
    }

    /// `other_deadline` is that of a pod which is going already.
    fn evict_or_wait(&mut self, next: &Replica<'_>, other_deadline: Option<Timestamp>) -> Decision {
        let obstacle = self.why_not_yet(next);
        let step = match obstacle {
            Some(what) => Next::Wait(Wait::Pod(next.pod.name.clone(), what)),
            None => self.request(next, next.pod.policy.flatten().unwrap_or(self.settings.policy)),
        };
        // Waiting for `evictQPS` does not count towards the timeout, so the time starts with the first setback.
        let was_tried = self.object.failure().is_some() || self.timers.get(&next.live.uid) != Some(&None);
        if obstacle.is_none() && !was_tried {
            return Decision { wake_at: other_deadline, ..Decision::new(step) };
        }
        let deadline = self.deadline(next);
        if deadline > self.object.world.now {
            return Decision { wake_at: Some(deadline), ..Decision::new(step) };
        }
        match self.overdue(next) {
            // The disruption budget may yet allow it, so it is still asked for.
            Next::Hold(hold) if step.is_step() => Decision { refused: Some(hold), ..Decision::new(step) },
            overdue => Decision::new(overdue),
        }
    }
}

/// Takes our marks off the pods of a workload that is no longer to be drained.
pub fn call_off(object: &ObjectState<'_>) -> Option<Next> {
    let record = object.record?;
    let may_go_on = matches!(object.goal, Goal::Wanted(_) | Goal::Disputed | Goal::Stopped | Goal::Absent)
        || (object.is_leaving() && settings(object).is_some());
    // A record that replaces a lost one knows nothing of the drain, and then only the workload shows it.
    let was_being_drained = record.drain.is_some() || object.live().is_some_and(|live| live.may_be_draining());
    if !was_being_drained || may_go_on || object.is_gone_for_good() {
        return None;
    }
    let has_our_mark = |replica: &Replica<'_>| {
        (replica.pod.mark == Some(SoftMark::Ours) || replica.pod.shielded) && !replica.live.terminating
    };
    let marked: Vec<_> = match replicas(object) {
        Ok(all) => all.into_iter().filter(has_our_mark).map(|replica| replica.live.clone()).collect(),
        Err(wait) => return Some(Next::Wait(wait)),
    };
    if marked.is_empty() {
        return store(object, &ObjectRecord { drain: None, ..record.clone() });
    }
    Some(Next::Do(Op::Unmark(marked)))
}
