//! The one writer's bookkeeping: what is known, what is in flight, and what is backing off.
//!
//! It is synchronous and does no IO. [`Controller::pass`] turns the planner's steps into tasks, and the results
//! come back through [`Controller::finish`]. No two tasks for one Key ever run at once.

mod agenda;
mod backoff;
mod ledger;
mod publish;
mod queue;
mod surveys;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

pub use self::queue::{Job, Ticket};
use self::{agenda::Agenda, backoff::Pace, queue::Queue};
use crate::{
    api::{Cause, Error},
    dispatcher,
    executor::{Done, Lock, Task},
    head::Head,
    object::{Cluster, Key, Name, ObjectId, PlanName, Uid},
    planner::{Activity, Batch, Index, Op, Outcome, Plans, ReplanAfter, Report, Scope},
    work::Applied,
    world::{Failure, Outage, Place, Receipt, Seen, Sighting, World},
};

/// The wall clock may jump, so a time on it is looked at again this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

/// A Work's status waits this long for its object to be healthy, so that one write does for two.
const SETTLING: Duration = Duration::from_secs(3);

/// What one pass found.
#[derive(Debug, Default)]
pub struct Pass {
    pub jobs: Vec<Job>,
    /// The plans that were looked at. One that has no report any more has gone.
    pub changed: Plans,
    pub stale_head: bool,
    /// Nothing is in flight, and nothing more will happen without a commit or a person.
    pub settled: bool,
    /// When there is something to do even if nothing happens.
    pub wake_at: Option<Duration>,
}

pub struct Controller {
    /// Change it only through the methods here, or call [`Self::replan_everything`].
    pub world: World,
    /// The latest report on each plan.
    pub plans: BTreeMap<PlanName, Report>,
    /// The ledger in `world` is what the hub has.
    ledger_is_current: bool,
    stale_head: bool,
    /// The latest revision at which a watch has shown each of the ledger's Secrets, until that has been looked into.
    ledger_sightings: BTreeMap<Name, u64>,
    /// The Secrets that were found damaged and are written back, until the engine has told of them.
    pub repairs: Vec<String>,
    /// The clusters whose survey is in flight, and may have missed what Homeward has linked since it began.
    outdated_surveys: BTreeSet<Cluster>,
    /// Every pass plans everything.
    whole_passes: bool,
    /// Whose Migration, or one of whose Works, has a status that is out of date.
    unreported: BTreeSet<Lock>,
    /// What has been applied and is not in its Work's status yet, and until when that may wait for it to be healthy.
    settling: HashMap<Key, (Applied, Duration)>,
    /// What can wait until the backlog has gone, or until `notes_due`.
    put_off: BTreeSet<Lock>,
    notes_due: Duration,
    /// When `world.now` was last true.
    last_pass: Duration,
    agenda: Agenda,
    queue: Queue,
}

impl Controller {
    /// The first pass reads the ledger.
    pub fn new(world: World) -> Self {
        let (plans, unreported, settling, put_off, notes_due, agenda, queue) = Default::default();
        Self {
            world,
            plans,
            ledger_is_current: false,
            stale_head: false,
            ledger_sightings: BTreeMap::new(),
            repairs: Vec::new(),
            outdated_surveys: BTreeSet::new(),
            whole_passes: false,
            unreported,
            settling,
            put_off,
            notes_due,
            last_pass: Duration::ZERO,
            agenda,
            queue,
        }
    }

    pub fn knows_the_ledger(&self) -> bool {
        self.ledger_is_current
    }

    pub fn replan_everything(&mut self) {
        self.agenda.add_everything();
    }

    /// What has to be watched, and the world that it is for.
    pub fn index(&mut self) -> (&mut Index, &mut World) {
        (&mut self.agenda.index, &mut self.world)
    }

    /// Returns whether the name has come to lead to another cluster, which must then be listed afresh.
    pub fn identify(&mut self, cluster: &Cluster, identity: Uid) -> bool {
        if self.world.identities.get(cluster) != Some(&identity) {
            self.replan_everything();
        }
        self.world.identify(cluster, identity)
    }

    /// A new commit takes over at once, whatever was backing off.
    pub fn set_head(&mut self, head: Head) {
        let old = self.world.head.replace(Arc::new(head));
        self.agenda.add_head(&self.world, old.as_deref(), &self.plans);
        self.queue.backoff.forgive();
        self.world.dry_runs.clear();
        self.world.surveys.clear();
        self.stale_head = false;
    }

    pub fn see(&mut self, sighting: Sighting) {
        if let Sighting::Ledger(secret, revision) = sighting {
            self.see_ledger_secret(secret, revision);
        } else if !self.world.has_seen(&sighting) {
            self.agenda.add_sighting(&self.world, &sighting);
            let old =
                if let Sighting::Work(id, ..) = &sighting { self.world.works.by_id.get(id).cloned() } else { None };
            self.world.see(sighting);
            old.iter().flat_map(|work| work.keys()).for_each(|key| self.forget_if_workless(key));
        }
    }

    fn forget_if_workless(&mut self, key: Key) {
        if self.world.works.holding(&key).all(|work| work.own.is_none()) {
            self.settling.remove(&key);
            self.unreported.remove(&Lock::Key(key));
        }
    }

    pub fn listed(&mut self, place: &Place, ids: &[ObjectId], revision: u64, found: Vec<Sighting>) {
        if is_the_ledgers_watch(place, ids) {
            return self.see_ledger_listed(revision, found);
        }
        self.add_listing(place, ids);
        self.world.listed(place, ids, revision, found);
    }

    pub fn lose(&mut self, place: &Place, ids: &[ObjectId], outage: &Arc<Outage>) {
        if is_the_ledgers_watch(place, ids) {
            return;
        }
        self.add_listing(place, ids);
        self.world.lose(place, ids, outage);
    }

    fn add_listing(&mut self, place: &Place, ids: &[ObjectId]) {
        let removed_plans = self.world.head.as_ref().is_some_and(|head| !head.removed_plans.is_empty());
        match place {
            Place::Member(cluster) if !removed_plans => {
                let covered = ids.iter().filter(|id| id.is_every()).map(|id| id.on(cluster)).collect::<Vec<_>>();
                let covered =
                    covered.iter().flat_map(|every| self.world.members.covered(every)).map(|(key, _)| &key.id);
                ids.iter().chain(covered).for_each(|id| self.agenda.add_object(id));
            }
            _ => self.replan_everything(),
        }
    }

    /// `now` is any monotonic time. Unless `git_was_tried`, only the ledger is read: the head may suspend a cluster.
    pub fn pass(&mut self, now: Duration, git_was_tried: bool) -> Pass {
        self.last_pass = now;
        self.queue.begin(now, &mut self.agenda);
        if !self.queue.has_backlog() || now >= self.notes_due {
            std::mem::take(&mut self.put_off).iter().for_each(|lock| self.agenda.add_lock(lock));
        }
        let mut pass = Pass::default();
        self.world.apply_the_ledger();
        if !self.tend_the_ledger() {
            // Nothing can be planned from a ledger that is not what the hub has.
        } else if !self.world.knows_the_hub() || !git_was_tried {
            self.agenda.look_ahead(&self.world);
        } else {
            if !self.agenda.is_empty() {
                pass.changed = self.plan(now);
            }
            let waiting = self.stale_head || !self.unreported.is_empty() || !self.agenda.is_empty();
            let at_rest = |report: &Report| matches!(report.activity, Activity::AtRest | Activity::Stopped);
            pass.settled =
                !waiting && self.queue.is_idle() && self.plans.values().all(at_rest) && !self.is_reading_orphans();
        }
        Pass {
            jobs: std::mem::take(&mut self.queue.jobs),
            stale_head: self.stale_head,
            wake_at: self.queue.wake_at(),
            ..pass
        }
    }

    fn is_reading_orphans(&self) -> bool {
        let mut watched = self.agenda.index.watched.objects.keys();
        self.whole_passes && watched.any(|key| matches!(self.world.members.seen(key), Seen::Loading))
    }

    fn plan(&mut self, now: Duration) -> Plans {
        if self.whole_passes {
            self.replan_everything();
        }
        let (scope, Outcome { ledger, batches, mut plans, works, stale_head, whole_passes, surveys, .. }) =
            self.agenda.plan(&self.world);
        let looked_at: Plans = match scope {
            Scope::Plans(plans) => plans,
            Scope::Everything => {
                self.unreported.clear();
                self.settling.retain(|key, _| self.world.works.holding(key).any(|work| work.own.is_some()));
                self.plans
                    .keys()
                    .chain(plans.keys())
                    .chain(self.world.migrations.iter().map(|(plan, _)| plan))
                    .cloned()
                    .collect()
            }
        };
        self.stale_head |= stale_head;
        self.whole_passes = whole_passes;
        for plan in &looked_at {
            match plans.remove(plan) {
                Some(report) => self.plans.insert(plan.clone(), report),
                None => self.plans.remove(plan),
            };
            if let Some(time) = self.plans.get(plan).and_then(|report| report.wake_at) {
                let delay = Duration::try_from(time.duration_since(self.world.now)).unwrap_or_default();
                self.queue.backoff.set_alarm(&Lock::Migration(plan.clone()), now + delay.min(LONGEST_SLEEP));
            }
        }
        self.store(ledger, now);
        batches.into_iter().for_each(|batch| self.steps(batch));
        self.survey(surveys);
        if !self.world.settings.karmada {
            self.dispatch(works, now);
        }
        self.publish(&looked_at);
        looked_at
    }

    fn steps(&mut self, mut batch: Batch) {
        let lock = |key: &Key| Lock::Key(key.clone());
        // A witness that is being written to may be about to change, which a fresh read would not show yet.
        if batch.checks.iter().any(|(key, _)| self.queue.is_busy(&lock(key))) {
            return self.queue.reserve(batch.steps.iter().map(|step| lock(&step.key)));
        }
        let mut claims = Vec::new();
        batch.steps.retain(|step| {
            let claim = (lock(&step.key), step.op.verb(), if step.op.drains() { Pace::Drain } else { Pace::Step });
            // A cluster's first Work goes alone, since it may have to make the namespace for the others.
            let first = matches!(step.op, Op::PutWork { .. }) && !self.world.works.has_any(&step.key.cluster);
            let goes = self.queue.is_free(&claim, if first { queue::STEPS_PER_CLUSTER - 1 } else { claims.len() })
                && match &step.op {
                    Op::Evict { plan, rate, .. } => self.queue.backoff.allows_eviction(&claim.0, plan, *rate),
                    _ => true,
                };
            claims.extend(goes.then_some(claim));
            goes
        });
        if !claims.is_empty() {
            batch.steps.iter().for_each(|step| drop(self.world.confirmed.take(&step.key)));
            self.queue.start(claims, Task::Steps(batch));
        }
    }

    fn dispatch(&mut self, works: Vec<(Key, bool)>, now: Duration) {
        for (key, allowed) in works {
            let lock = Lock::Key(key.clone());
            self.unreported.remove(&lock);
            if self.queue.is_busy(&lock) {
                continue;
            }
            let settling = self.settling.get(&key).copied();
            let next = |work| dispatcher::next(&self.world, &key, work, allowed, settling.map(|(applied, _)| applied));
            let Some(dispatch) = self.world.works.holding(&key).find_map(next) else {
                self.settling.remove(&key);
                continue;
            };
            self.unreported.extend((!dispatch.apply).then(|| lock.clone()));
            match settling.filter(|_| dispatch.may_wait()) {
                // The members' controllers have as much to catch up with.
                Some(_) if self.queue.has_backlog() && now < self.notes_due => {
                    self.put_off.insert(lock);
                    continue;
                }
                Some((_, until)) if until > now => {
                    self.queue.backoff.set_alarm(&lock, until);
                    continue;
                }
                _ => {}
            }
            let claim = if dispatch.apply { (lock, "apply", Pace::Step) } else { (lock, "report on", Pace::Status) };
            if self.queue.is_free(&claim, 0) {
                self.world.confirmed.remove(&key);
                self.queue.start(vec![claim], Task::Dispatch(dispatch));
            }
        }
    }

    /// Returns the failures that a person should hear of.
    pub fn finish(&mut self, Ticket(claims): Ticket, done: Done, now: Duration) -> Vec<(Lock, Error)> {
        done.sightings.into_iter().for_each(|sighting| self.see(sighting));
        let stored = !done.pages.is_empty() || done.index.is_some();
        done.pages.into_iter().for_each(|page| self.world.ledger.replace(page));
        if let Some(index) = done.index {
            self.world.ledger.index = index;
        }
        if stored && self.whole_passes {
            self.replan_everything();
        }
        self.take_in_surveys(claims.iter().map(|(lock, ..)| lock), done.surveys, now);
        for (key, _) in done.receipts.iter().filter(|(_, receipt)| matches!(receipt, Receipt::OwnedRestored(_))) {
            self.forget_surveys(&key.cluster);
        }
        self.world.receipts.extend(done.receipts);
        for (key, applied) in done.applied {
            match applied {
                Some(applied) => self.settling.insert(key, (applied, now + SETTLING)),
                None => self.settling.remove(&key),
            };
        }
        self.world.confirmed.extend(done.confirmed);
        self.world.dry_runs.extend(done.dry_runs);
        if let Some(ledger) = done.ledger {
            self.set_ledger(ledger);
        }
        let mut failures: BTreeMap<_, _> = done.failures.into_iter().collect();
        self.ledger_is_current &= !failures.contains_key(&Lock::Ledger);
        let mut records = false;
        for claim in claims {
            let (lock, _, pace) = &claim;
            self.agenda.add_lock(lock);
            let failure = failures.get(lock).filter(|error| error.cause != Cause::Stale);
            match (lock, failure) {
                (Lock::Key(key), Some(error)) => {
                    let (refused, stripped) = (error.is_refusal(), error.cause == Cause::Stripped);
                    self.world.failures.insert(key.clone(), Failure { message: error.to_string(), refused, stripped });
                }
                (Lock::Key(key), None) if *pace != Pace::Status && !failures.contains_key(lock) => {
                    self.world.failures.remove(key);
                    if *pace == Pace::Passenger {
                        self.world.confirmed.remove(key);
                    }
                }
                (Lock::Migration(plan), _) if stored => {
                    self.agenda.add_plan(&self.world, plan);
                    records = true;
                }
                _ => {}
            }
            self.queue.release(claim, failure.is_some(), now);
        }
        let is_affected = |report: &Report| match report.replan_after {
            ReplanAfter::OnlyItsOwn => false,
            ReplanAfter::AnyPlanRecord => records,
            ReplanAfter::AnyRecord => true,
        };
        for (plan, _) in self.plans.iter().take_while(|_| stored).filter(|(_, report)| is_affected(report)) {
            self.agenda.add_lock(&Lock::Migration(plan.clone()));
        }
        failures.retain(|_, error| error.cause != Cause::Stale);
        failures.into_iter().collect()
    }
}

/// The only Secrets that are watched on the hub are the ledger's.
fn is_the_ledgers_watch(place: &Place, ids: &[ObjectId]) -> bool {
    *place == Place::Hub && ids.iter().any(ObjectId::is_secret)
}
