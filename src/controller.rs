//! The one writer's bookkeeping: what is known, what is in flight, and what is backing off.
//!
//! It is synchronous and does no IO. [`Controller::pass`] turns the planner's steps into tasks, and the results
//! come back through [`Controller::finish`]. No two tasks for one Key ever run at once.
//!
//! A pass starts tasks of eight sorts: writes to the ledger (`ledger.rs`), steps on Works and members (`steps.rs`),
//! preflights (`preflights.rs`), surveys (`surveys.rs`), copies of volumes (`copies.rs`), checks (`checks.rs`), the
//! built-in dispatcher's writes (`dispatch.rs`), and updates of Migrations (`publish.rs`). `results.rs` takes in what
//! they return.

mod agenda;
mod backoff;
mod checks;
mod copies;
mod deferral;
mod dispatch;
mod lane;
mod ledger;
mod preflights;
mod publish;
mod queue;
mod results;
mod right_of_way;
mod running_copy;
mod steps;
mod surveys;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::sync::watch;

pub use self::queue::{Job, Ticket};
use self::{agenda::Agenda, deferral::Deferral, lane::RightOfWay, queue::Queue, running_copy::RunningCopy};
use crate::{
    dispatcher,
    executor::Lock,
    head::Head,
    kinds::Scale,
    object::{Cluster, GroupKind, Key, Name, ObjectId, PlanName, Uid},
    planner::{self, Activity, Index, Outcome, Plans, Report, Scope},
    state::{Finding, migration::Phase},
    world::{CopyResult, Live, Outage, Place, Seen, Sighting, World},
};

/// A plan may wait for a time of day, such as the start of a window. The wall clock can jump, so such a plan is looked
/// at again at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

/// What one pass found.
#[derive(Debug, Default)]
pub struct PassResult {
    pub jobs: Vec<Job>,
    /// The plans that were looked at. One that has no report any more has gone.
    pub changed: Plans,
    /// Git has to be read again, because the plan records have changed since the head was compared with them.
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
    /// No write to the ledger has succeeded since the last task on it that failed.
    ledger_is_failing: bool,
    stale_head: bool,
    /// The latest revision at which a watch has shown each of the ledger's Secrets, until that has been looked into.
    ledger_sightings: BTreeMap<Name, u64>,
    /// The names of ledger Secrets that were found damaged and are being written back. The engine takes and logs them.
    pub repairs: Vec<String>,
    /// The engine takes and logs these too.
    pub new_findings: Vec<(PlanName, Vec<Finding>)>,
    /// The plans to look at again when a preflight ends.
    awaiting_preflights: Plans,
    /// Clusters on which Homeward linked objects to their owners while a survey was running. That survey may have
    /// missed the links, so its answer is thrown away.
    outdated_surveys: BTreeSet<Cluster>,
    /// Something is wrong that belongs to no single plan, such as an orphan, so every pass plans everything.
    whole_passes: bool,
    /// The Migrations and Works whose status is still to be written. `sync` does not end while there are any.
    outdated_statuses: BTreeSet<Lock>,
    /// Records to store, and statuses that wait for their objects to turn healthy.
    deferred_records: Deferral,
    deferred_surveys: Deferral,
    /// Dropping this breaks off the large write to the ledger that is under way. It is closed once that has ended.
    large_write_is_wanted: Option<watch::Sender<()>>,
    /// The monotonic time of the last pass, which is when `world.now` was last set.
    last_pass: Duration,
    /// The tasks on volumes that are running, by the Key of their custody.
    copies: BTreeMap<Key, RunningCopy>,
    right_of_way: RightOfWay,
    agenda: Agenda,
    queue: Queue,
}

impl Controller {
    /// The first pass reads the ledger.
    pub fn new(world: World) -> Self {
        Self {
            world,
            plans: BTreeMap::new(),
            ledger_is_current: false,
            ledger_is_failing: false,
            stale_head: false,
            ledger_sightings: BTreeMap::new(),
            repairs: Vec::new(),
            new_findings: Vec::new(),
            awaiting_preflights: Plans::new(),
            outdated_surveys: BTreeSet::new(),
            whole_passes: false,
            outdated_statuses: BTreeSet::new(),
            deferred_records: Deferral::default(),
            deferred_surveys: Deferral::default(),
            large_write_is_wanted: None,
            last_pass: Duration::ZERO,
            copies: BTreeMap::new(),
            right_of_way: RightOfWay::default(),
            agenda: Agenda::default(),
            queue: Queue::default(),
        }
    }

    pub fn knows_the_ledger(&self) -> bool {
        self.ledger_is_current
    }

    #[cfg(test)]
    pub fn has_on_its_agenda(&self, plan: &PlanName) -> bool {
        self.agenda.has_plan(plan)
    }

    #[cfg(test)]
    pub fn is_busy_with(&self, key: &Key) -> bool {
        self.queue.is_busy(&Lock::Key(key.clone()))
    }

    pub fn replan_everything(&mut self) {
        self.agenda.add_everything();
    }

    /// Each event replans only the plans that it touches. Should that ever miss one, this catches it.
    pub fn look_at_every_plan_again(&mut self) {
        if planner::needs_one_whole_pass(&self.world) {
            self.replan_everything();
        }
        let plans = self.every_plan(&BTreeMap::new());
        self.agenda.add_for_later(plans.into_iter().chain(agenda::known_plans(&self.world)));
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

    pub fn set_scale(&mut self, cluster: Cluster, kind: GroupKind, scale: Option<Scale>) {
        let old = match scale.clone() {
            Some(scale) => self.world.scales.insert((cluster, kind), scale),
            None => self.world.scales.remove(&(cluster, kind)),
        };
        if old != scale {
            self.replan_everything();
        }
    }

    /// A new commit takes over at once, whatever was backing off.
    pub fn set_head(&mut self, head: Head, now: Duration) {
        let old = self.world.head.replace(Arc::new(head));
        let changed = self.agenda.add_head(&self.world, old.as_deref(), &self.plans);
        self.world.fights.forget(|key| self.agenda.index.watching(&key.id).any(|plan| changed.contains(plan)));
        self.give_way_to(changed, now);
        self.queue.backoff.reset();
        self.world.dry_runs.clear();
        self.world.copies.answers.retain(|_, answer| !matches!(answer.result, CopyResult::Refused(_)));
        self.world.surveys.clear();
        self.stale_head = false;
    }

    /// Takes in what a watch or a task has seen of one object, and puts the plans that it concerns on the agenda.
    pub fn see(&mut self, sighting: Sighting) {
        if let Sighting::Ledger(secret, revision) = sighting {
            return self.see_ledger_secret(secret, revision);
        }
        if self.world.has_seen(&sighting) {
            return;
        }
        self.agenda.add_sighting(&self.world, &sighting);
        if let Sighting::Member(key, _, Some(live)) = &sighting {
            self.look_for_a_rival(key, live);
        }
        let old_work = match &sighting {
            Sighting::Work(id, ..) => self.world.works.by_id.get(id).cloned(),
            _ => None,
        };
        self.world.see(sighting);
        if let Some(old_work) = old_work {
            old_work.keys().for_each(|key| self.forget_status_if_work_is_gone(key));
        }
    }

    /// Call this before the world takes `live` in.
    fn look_for_a_rival(&mut self, key: &Key, live: &Live) {
        let world = &mut self.world;
        let Some(before) = world.members.seen(key).live() else { return };
        let rival = world.works.holding(key).find_map(|work| dispatcher::rival(work.own.as_ref()?, before, live));
        if let Some(rival) = rival {
            world.fights.note_edit(key, rival, world.now);
        }
    }

    fn forget_status_if_work_is_gone(&mut self, key: Key) {
        if self.world.works.holding(&key).all(|work| work.own.is_none()) {
            self.world.unreported.remove(&key);
            self.outdated_statuses.remove(&Lock::Key(key));
        }
    }

    /// Takes in a complete list of `ids`. Those that are not among `found` are absent.
    pub fn listed(&mut self, place: &Place, ids: &[ObjectId], revision: u64, found: Vec<Sighting>) {
        if is_the_ledgers_watch(place, ids) {
            return self.see_ledger_listed(revision, found);
        }
        self.add_listing(place, ids);
        self.world.listed(place, ids, revision, found);
    }

    /// The watch of `ids` has failed, so those objects are unknown until they are listed again.
    pub fn lose(&mut self, place: &Place, ids: &[ObjectId], outage: &Arc<Outage>) {
        if is_the_ledgers_watch(place, ids) {
            return;
        }
        self.add_listing(place, ids);
        self.world.lose(place, ids, outage);
    }

    /// Puts on the agenda the plans that a list of `ids`, or the loss of their watch, may concern.
    fn add_listing(&mut self, place: &Place, ids: &[ObjectId]) {
        let Place::Member(cluster) = place else { return self.replan_everything() };
        // What a removed plan has left on a member is in no record, so no single plan would be picked for it.
        if self.world.head.as_ref().is_some_and(|head| !head.removed_plans.is_empty()) {
            return self.replan_everything();
        }
        for id in ids {
            self.agenda.add_object(id);
            if id.is_every() {
                for (key, _) in self.world.members.covered(&id.on(cluster)) {
                    self.agenda.add_object(&key.id);
                }
            }
        }
    }

    /// Plans whatever is on the agenda, and returns the tasks to start. `now` is any monotonic time. Until Git has been
    /// tried, only the ledger is read, because the head may suspend a cluster.
    ///
    /// `is_interrupted` is asked now and then. If it says yes, what has been planned is left for later, and not started.
    pub fn pass(&mut self, now: Duration, git_was_tried: bool, is_interrupted: &dyn Fn() -> bool) -> PassResult {
        self.last_pass = now;
        self.review_the_right_of_way(now);
        self.queue.begin(now, &mut self.agenda);
        self.read_meters(now);
        if !self.is_standing_still() {
            self.deferred_records.release(self.queue.has_backlog(), now, &mut self.agenda);
            self.deferred_surveys.release(self.queue.has_backlog(), now, &mut self.agenda);
        }
        let mut pass = PassResult::default();
        self.world.apply_the_ledger();
        if !self.reload_or_repair_the_ledger() {
            // Nothing can be planned from a ledger that is not what the hub has.
        } else if !self.world.knows_the_hub() || !git_was_tried {
            self.agenda.look_ahead(&self.world);
        } else {
            if !self.agenda.is_empty() {
                pass.changed = self.plan(now, is_interrupted);
            }
            pass.settled = self.is_settled();
            pass.wake_at = (!self.agenda.is_empty() && !self.is_standing_still()).then_some(now);
        }
        PassResult {
            jobs: std::mem::take(&mut self.queue.jobs),
            stale_head: self.stale_head,
            wake_at: pass.wake_at.or_else(|| self.wake_at()),
            ..pass
        }
    }

    fn wake_at(&self) -> Option<Duration> {
        let deferred = [&self.deferred_records, &self.deferred_surveys].into_iter().filter_map(Deferral::due).min();
        self.queue.wake_at().into_iter().chain(self.queue.standstill_ends.or(deferred)).min()
    }

    fn may_defer<'a>(&self, locks: impl IntoIterator<Item = &'a Lock>) -> bool {
        self.queue.has_backlog() && self.can_wait(locks)
    }

    fn can_wait<'a>(&self, locks: impl IntoIterator<Item = &'a Lock>) -> bool {
        !locks.into_iter().any(|lock| self.has_right_of_way(lock) || self.moves_data_or_traffic(lock))
    }

    /// Any delay would then add to a downtime, or keep traffic where it should not be.
    fn moves_data_or_traffic(&self, lock: &Lock) -> bool {
        let Lock::Key(key) = lock else { return false };
        let ledger = &self.world.ledger;
        let has_a_passage = |plan| ledger.plan_record(plan).is_some_and(|record| record.passage.is_some());
        ledger.custodies_of_writer(key).any(|(_, custody)| custody.transfer.is_some())
            || (!key.id.is_namespace() && self.agenda.index.watching(&key.id).any(has_a_passage))
    }

    fn is_settled(&self) -> bool {
        let has_more_to_do = self.stale_head || !self.outdated_statuses.is_empty() || !self.agenda.is_empty();
        let is_at_rest = |report: &Report| matches!(report.activity, Activity::AtRest | Activity::Stopped);
        !has_more_to_do && self.queue.is_idle() && self.plans.values().all(is_at_rest) && !self.is_reading_orphans()
    }

    /// An orphan belongs to no plan, so no plan's report shows that it is still being read.
    fn is_reading_orphans(&self) -> bool {
        let mut watched = self.agenda.index.watched.objects.keys();
        self.whole_passes && watched.any(|key| matches!(self.world.members.seen(key), Seen::Loading))
    }

    /// Runs the planner on the agenda, and starts what it allows. Returns the plans that were looked at.
    fn plan(&mut self, now: Duration, is_interrupted: &dyn Fn() -> bool) -> Plans {
        if self.whole_passes {
            self.replan_everything();
        }
        let only = self.queue.standstill_ends.map(|_| &self.right_of_way.plans);
        let (scope, outcome) = self.agenda.plan(&self.world, only, is_interrupted);
        let Outcome {
            ledger,
            batches,
            plans: reports,
            works,
            stale_head,
            whole_passes,
            surveys,
            preflights,
            volume_tasks,
            checks,
            ..
        } = outcome;
        self.stale_head |= stale_head;
        self.whole_passes = whole_passes;
        let looked_at = match scope {
            Scope::Plans(plans) => plans,
            Scope::Everything => {
                // This pass finds again every status that is out of date.
                self.outdated_statuses.clear();
                let World { unreported, works, .. } = &mut self.world;
                unreported.retain(|key, _| works.holding(key).any(|work| work.own.is_some()));
                self.every_plan(&reports)
            }
        };
        let failed = self.newly_failed(&reports);
        self.keep_reports(&looked_at, reports, now);

        // Whatever starts first takes its locks first. The ledger leads, so that no write to an object gets ahead of
        // the record that covers it.
        self.store(ledger, now);
        for batch in batches {
            if !self.change_a_draft(&batch, &works, now) {
                self.start_steps(batch);
            }
        }
        self.make_preflights(&looked_at, preflights);
        self.survey(surveys, now);
        self.run_volume_tasks(volume_tasks, now);
        self.forget_checks_that_have_ended(&looked_at);
        self.make_checks(checks);
        if !self.world.settings.karmada {
            for (key, may_apply) in works {
                self.dispatch(key, may_apply, now);
            }
        }
        self.publish(&looked_at);
        if !failed.is_empty() {
            self.give_way_to(failed, now);
        }
        looked_at
    }

    /// Their traffic, or all of their move, may have to go back.
    fn newly_failed(&self, reports: &BTreeMap<PlanName, Report>) -> Plans {
        let has_failed = |report: &Report| matches!(report.progress.phase, Phase::Failed | Phase::RolledBack);
        let is_news = |plan: &PlanName| self.plans.get(plan).is_some_and(|old| !has_failed(old));
        reports
            .iter()
            .filter(|(plan, report)| has_failed(report) && is_news(plan))
            .map(|(plan, _)| plan.clone())
            .collect()
    }

    /// The plans that have a new report, an old one, or a Migration.
    fn every_plan(&self, reports: &BTreeMap<PlanName, Report>) -> Plans {
        let with_a_migration = self.world.migrations.iter().map(|(plan, _)| plan);
        self.plans.keys().chain(reports.keys()).chain(with_a_migration).cloned().collect()
    }

    /// Replaces the reports of the plans that were looked at, and sets an alarm for each that waits for a time.
    fn keep_reports(&mut self, looked_at: &Plans, mut reports: BTreeMap<PlanName, Report>, now: Duration) {
        for plan in looked_at {
            let Some(report) = reports.remove(plan) else {
                self.plans.remove(plan);
                continue;
            };
            if let Some(time) = report.wake_at.into_iter().chain(report.preflight_at).min() {
                let delay = Duration::try_from(time.duration_since(self.world.now)).unwrap_or_default();
                self.queue.backoff.set_alarm(&Lock::Migration(plan.clone()), now + delay.min(LONGEST_SLEEP));
            }
            self.plans.insert(plan.clone(), report);
        }
    }
}

/// The only Secrets that are watched on the hub are the ledger's.
fn is_the_ledgers_watch(place: &Place, ids: &[ObjectId]) -> bool {
    *place == Place::Hub && ids.iter().any(ObjectId::is_secret)
}
