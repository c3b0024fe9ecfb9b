//! Chooses the version of each plan that supplies its claims: the head's if it can go ahead, and otherwise the
//! one that is already in force. Nothing is done for a new version until its record is on the hub.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    clusters,
    copies::{Copier, Obstacle},
    course, damage,
    others::Others,
    reason::{Block, Hold, Wait, Why},
    removal,
    scope::Scope,
    slot::{self, Holder},
    ties,
};
use crate::{
    head::{Doubt, Head, Trace},
    kinds::Kind,
    object::{Cluster, Key, ObjectId, PlanName},
    plan::{Claim, Exit, Problem, Version},
    state::{Change, DroppedClaim, PlanRecord, Removal},
    world::{Seen, World},
};

/// Why the head's word on a plan is not in force.
#[derive(Clone, Debug)]
pub enum Issue {
    Invalid(Vec<Problem>),
    Blocked(Vec<Block>),
    /// The plan has vanished, and is kept in force until a person says so.
    Held(Hold),
    Waiting(Option<Key>, Wait),
}

#[derive(Clone, Debug, Default)]
pub struct Standing {
    /// As it is to be. None for a plan that has never been accepted.
    pub record: Option<Arc<PlanRecord>>,
    /// The ledger has this record.
    pub saved: bool,
    pub issue: Option<Issue>,
    /// The head's valid version, if it is not in force. What it wants is not let go of meanwhile.
    pub candidate: Option<Arc<Version>>,
}

#[derive(Debug, Default)]
pub struct Admission {
    pub plans: BTreeMap<PlanName, Standing>,
    pub loading: bool,
    pub stale_head: bool,
    /// Something is amiss that no single plan answers for, such as an object of ours that is in no record.
    /// Until it has been taken care of, every pass must look at every plan.
    pub whole_passes: bool,
    /// The names that lead to another cluster than before, each with its hold unless that has been approved.
    pub replaced: BTreeMap<Cluster, Option<Hold>>,
    /// What giving up a lost page has to write.
    pub repairs: Vec<Change>,
}

pub type Records = BTreeMap<PlanName, Arc<PlanRecord>>;

pub fn admit(world: &World, scope: &Scope) -> Admission {
    let damaged = damage::affected(world);
    let sound;
    let scope = if damaged.is_empty() {
        scope
    } else {
        let at_head = world.head.iter().flat_map(|head| head.catalog.plans.keys().cloned());
        sound = Scope::Plans(
            world.ledger.plan_records().into_keys().chain(at_head).filter(|name| !damaged.contains(name)).collect(),
        );
        &sound
    };
    let (stored, head): (Records, _) = match scope {
        Scope::Everything => (world.ledger.plan_records(), world.head.clone()),
        Scope::Plans(plans) => {
            let records = plans.iter().filter_map(|name| Some((name.clone(), world.ledger.plan_record(name)?.clone())));
            (records.collect(), world.head.as_ref().map(|head| head.within(plans).into()))
        }
    };
    let standing = |record: &Arc<PlanRecord>| Standing { record: Some(record.clone()), ..Standing::default() };
    let plans = stored.iter().map(|(name, record)| (name.clone(), standing(record))).collect();
    let mut admission = Admission { plans, ..Admission::default() };
    if let Some(head) = &head {
        admission.propose(world, head, &stored);
        admission.wait_together(head);
        let removed = removal::judge(world, head, &stored, &mut admission);
        admission.settle_disputes(world, &removed);
        admission.accept(head, &stored, &removed);
        if let Scope::Everything = scope {
            removal::adopt_strays(world, head, &mut admission);
        }
    }
    removal::prune(world, &stored, &mut admission);
    admission.loading |=
        admission.plans.values().any(|plan| matches!(plan.issue, Some(Issue::Waiting(_, Wait::Loading))));
    if let Some(head) = &head {
        removal::note_contests(head, &stored, &mut admission);
    }
    clusters::identify(world, &mut admission);
    for (name, standing) in &mut admission.plans {
        standing.saved = standing.record.as_ref() == stored.get(name);
    }
    damage::hold(world, damaged, &mut admission);
    admission
}

/// The head's account of what became of `record`, unless the record has changed since the head was read.
pub fn trace<'a>(head: &'a Head, name: &PlanName, record: &PlanRecord) -> Option<&'a Trace> {
    head.traces.get(name).filter(|trace| trace.since == record.commit)
}

impl Admission {
    pub fn records(&self) -> impl Iterator<Item = (&PlanName, &Arc<PlanRecord>)> {
        self.plans.iter().filter_map(|(name, standing)| Some((name, standing.record.as_ref()?)))
    }

    pub fn changes(&self, world: &World) -> Vec<Change> {
        let unsaved = self.plans.iter().filter(|(_, standing)| !standing.saved);
        let mut changes: Vec<_> =
            unsaved.map(|(name, standing)| Change::Plan(name.clone(), standing.record.clone())).collect();
        // The record goes last, after its Migration has been archived and deleted.
        let finished =
            self.plans.iter().filter(|(name, standing)| standing.is_finished() && world.migrations.get(name).is_none());
        changes.extend(finished.map(|(name, _)| Change::Plan(name.clone(), None)));
        changes.extend(self.repairs.iter().cloned());
        changes
    }

    /// Makes a candidate of each valid version that differs from the one in force.
    fn propose(&mut self, world: &World, head: &Head, stored: &Records) {
        let copier = Copier::new(world, head, stored);
        let sources: BTreeSet<&Key> = head
            .catalog
            .versions()
            .flat_map(|(_, v)| &v.claims)
            .filter(|(_, c)| c.is_source())
            .map(|(key, _)| key)
            .collect();
        for (name, plan) in &head.catalog.plans {
            let standing = self.plans.entry(name.clone()).or_default();
            let declared = match &plan.version {
                Ok(version) => version,
                Err(invalid) => {
                    standing.issue = Some(Issue::Invalid(invalid.problems.clone()));
                    continue;
                }
            };
            let exists = |other: &PlanName| {
                head.catalog.plans.contains_key(other)
                    || stored.get(other).is_some_and(|record| record.removal.is_none())
            };
            let in_force = stored.get(name).filter(|record| record.removal.is_none());
            let same = in_force.filter(|record| record.version.digest == declared.digest);
            let missing: Vec<Problem> = plan.missing_dependencies(exists).collect();
            if !missing.is_empty() {
                standing.issue = Some(Issue::Invalid(missing));
                standing.candidate = same.is_none().then(|| declared.clone());
                continue;
            }
            let failure = in_force.and_then(|record| record.rollout_state.failure.as_ref());
            if failure.is_some_and(|failure| failure.version == declared.digest) {
                continue;
            }
            let (version, obstacle) = match copier.complete(name, declared, same.map(|record| &record.version)) {
                Ok(version) => (version, None),
                Err(obstacle) => (declared.clone(), Some(obstacle)),
            };
            if obstacle.is_none() && failure.is_none() && in_force.is_some_and(|record| record.version == version) {
                continue;
            }
            standing.issue = match obstacle {
                Some(Obstacle::Missing(blocks)) => Some(Issue::Blocked(blocks)),
                Some(Obstacle::Unknown(key, wait)) => Some(Issue::Waiting(Some(key), *wait)),
                None if (same.is_none() || failure.is_some())
                    && in_force.is_some_and(|record| trace(head, name, record).is_none()) =>
                {
                    self.stale_head = true;
                    Some(Issue::Waiting(None, Wait::Loading))
                }
                None => in_force
                    .and_then(|record| emptied_file(world, head, name, record))
                    .or_else(|| examine(world, name, &version, &sources)),
            };
            standing.candidate = Some(version);
        }
    }

    /// Until a candidate has been examined, it is not known which of its plan's versions the others must agree with.
    fn wait_together(&mut self, head: &Head) {
        let is_unread = |standing: &Standing| matches!(standing.issue, Some(Issue::Waiting(Some(_), Wait::Loading)));
        let unread: BTreeSet<_> = self.plans.iter().filter(|(_, plan)| is_unread(plan)).map(|(name, _)| name).collect();
        let Some(issue) = unread.first().and_then(|name| self.plans[*name].issue.clone()) else { return };
        for name in ties::tied_to(self, unread).into_iter().filter(|name| head.catalog.plans.contains_key(name)) {
            self.plans.entry(name).or_default().issue.get_or_insert_with(|| issue.clone());
        }
    }

    /// Blocks candidates that disagree with another plan. That puts their old versions back in play, so it repeats.
    fn settle_disputes(&mut self, world: &World, removed: &removal::Removed) {
        while self.plans.values().any(Standing::can_go_ahead) {
            let mut holders: BTreeMap<&Key, Vec<Holder<'_>>> = BTreeMap::new();
            for (plan, standing) in self.plans.iter().filter(|(name, _)| !removed.contains_key(*name)) {
                let candidate = standing.candidate.as_ref().filter(|_| standing.issue.is_none());
                let Some(version) = candidate.or(standing.record.as_ref().map(|record| &record.version)) else {
                    continue;
                };
                for (key, claim) in &version.claims {
                    holders.entry(key).or_default().push(Holder { plan, claim, version });
                }
            }
            let mut blocks: BTreeMap<PlanName, Vec<Block>> = BTreeMap::new();
            holders.retain(|key, holders| slot::agree(holders, |one| slot::is_outdated(one, key, world)).is_none());
            for (key, holders) in &holders {
                let plans: Vec<PlanName> = holders.iter().map(|holder| holder.plan.clone()).collect();
                for plan in &plans {
                    blocks.entry(plan.clone()).or_default().push(Block::Disagreement((*key).clone(), plans.clone()));
                }
            }
            let again = blocks.keys().any(|plan| self.plans[plan].can_go_ahead());
            for (plan, blocks) in blocks {
                self.plans.entry(plan).or_default().issue.get_or_insert(Issue::Blocked(blocks));
            }
            if !again {
                break;
            }
        }
    }

    fn accept(&mut self, head: &Head, stored: &Records, removed: &removal::Removed) {
        let others = Others::new(head, stored);
        for (name, standing) in &mut self.plans {
            let old = stored.get(name);
            let plan = head.catalog.plans.get(name);
            let removal = removed.get(name).copied();
            let successor = match old.filter(|_| removal.is_some()) {
                Some(old) => {
                    let last = trace(head, name, old).and_then(|trace| trace.skipped.as_ref()).unwrap_or(&old.version);
                    let rollout = last.rollout.clone();
                    Some(Arc::new(Version {
                        claims: [].into(),
                        manifests: [].into(),
                        rollout,
                        ..(*old.version).clone()
                    }))
                }
                None if standing.issue.is_none() => standing.candidate.take(),
                None => None,
            };
            if let Some(version) = successor {
                standing.record = Some(succeed(head, name, old.map(|old| &**old), version, removal, &others).into());
            }
            let (Some(record), Some(plan)) = (&mut standing.record, plan) else { continue };
            let Ok(declared) = &plan.version else { continue };
            // A suspension applies at once, even from a version that is blocked.
            if record.suspension != declared.suspension {
                Arc::make_mut(record).suspension = declared.suspension.clone();
            }
            // After a rebase or a `git mv`, a later removal must still be provable.
            let rewritten =
                trace(head, name, record).is_some_and(|trace| !trace.continuous) && record.commit != head.commit.id;
            if record.removal.is_none() && (rewritten || record.file != plan.file) {
                let record = Arc::make_mut(record);
                (record.file, record.commit) = (plan.file.clone(), head.commit.id.clone());
            }
        }
    }
}

impl Standing {
    fn can_go_ahead(&self) -> bool {
        self.candidate.is_some() && self.issue.is_none()
    }

    /// Removed, with nothing left to do.
    pub fn is_finished(&self) -> bool {
        let done = |record: &Arc<PlanRecord>| record.removal.is_some() && record.dropped.is_empty();
        self.saved && self.issue.is_none() && self.record.as_ref().is_some_and(done)
    }
}

/// A file that was cut to nothing reads just like one whose objects were taken out on purpose.
fn emptied_file(world: &World, head: &Head, name: &PlanName, record: &PlanRecord) -> Option<Issue> {
    let Some(Doubt::Emptied(file)) = &trace(head, name, record)?.doubt else { return None };
    let hold = Hold::on_plan(Why::Emptied(file.clone()), name, &format!("{} {file}", record.version.digest));
    (!world.decisions(name).approved.contains(&hold.token)).then_some(Issue::Held(hold))
}

/// Everything that would stop `version`, found before its first write. A cluster that is down stops nothing here:
/// the others go ahead, and it is checked when it is back.
fn examine(world: &World, plan: &PlanName, version: &Version, sources: &BTreeSet<&Key>) -> Option<Issue> {
    let in_force = world.ledger.plan_record(plan).into_iter().flat_map(|record| record.claims());
    let names = version.claims.iter().chain(in_force).map(|(key, _)| &key.cluster);
    if let Some(block) = clusters::same_cluster(world, names) {
        return Some(Issue::Blocked(vec![block]));
    }
    let mut blocks = Vec::new();
    let abandoned = &world.decisions(plan).abandoned;
    for (key, claim) in &version.claims {
        let loading = || Some(Issue::Waiting(Some(key.clone()), Wait::Loading));
        let block = match world.members.seen(key) {
            _ if claim.is_source() && abandoned.contains(&key.cluster) => None,
            Seen::Loading => return loading(),
            Seen::Unknown(outage) if outage.no_route => Some(Block::NoRoute(key.cluster.clone(), outage.clone())),
            _ => slot::conflict(world, key, claim, claim.conflict, sources.contains(key)),
        };
        let custom = world.settings.karmada && !claim.is_source() && Kind::of(&key.id.kind).is_custom();
        let unknown = match world.hub_serves.get(&(claim.api_version.clone(), key.id.kind.kind.clone())) {
            None if custom => return loading(),
            Some(false) if custom => Some(Block::UnknownToKarmada(ObjectId::every(key.id.kind.clone(), ""))),
            _ => None,
        };
        for block in block.into_iter().chain(unknown) {
            let once = matches!(block, Block::NoRoute(..) | Block::UnknownToKarmada(_));
            if !once || !blocks.contains(&block) {
                blocks.push(block);
            }
        }
    }
    (!blocks.is_empty()).then_some(Issue::Blocked(blocks))
}

/// The record that puts `version` in force. The claims that it drops become outgoing, each with the safest policy
/// that the old record, the history between, or the new version gives it.
fn succeed(
    head: &Head,
    name: &PlanName,
    old: Option<&PlanRecord>,
    version: Arc<Version>,
    removal: Option<Removal>,
    others: &Others<'_>,
) -> PlanRecord {
    let blank = PlanRecord::default();
    let old = old.unwrap_or(&blank);
    let trace = trace(head, name, old);
    let skipped = trace.and_then(|trace| trace.skipped.as_deref());
    let by_plan = |key: &Key, claim: &Claim| {
        let exits = [Some(&*version), skipped].into_iter().flatten().map(|v| v.policy_on(&key.cluster).exit);
        // `on-removal: delete` overrides the plan's `preserve`, but a finalized plan never deletes.
        exits.filter(|exit| !claim.disposable || *exit == Exit::Finalize).fold(claim.exit, Exit::max)
    };
    let mut outgoing = old.dropped.clone();
    outgoing.retain(|key, outgoing| outgoing.preserves || !version.claims.contains_key(key));
    for (key, DroppedClaim { claim, .. }) in outgoing.iter_mut().filter(|(_, outgoing)| !outgoing.claim.is_source()) {
        claim.exit = by_plan(key, claim);
    }
    for (key, claim) in old.version.claims.iter().filter(|(key, _)| !version.claims.contains_key(*key)) {
        let mut claim = claim.clone();
        let last = trace.and_then(|trace| trace.last_claims.get(key));
        claim.disposable &= last.is_none_or(|last| last.disposable);
        claim.exit = by_plan(key, &claim).max(last.map_or(Exit::Revert, |last| last.exit));
        let shared = claim.exit != Exit::Revert && !claim.is_source() && others.runs_for_another(key, name);
        let preserves = shared || outgoing.get(key).is_some_and(|earlier| earlier.preserves);
        outgoing.insert(key.clone(), DroppedClaim { claim, preserves });
    }
    // Once a source is let go of for good there is nothing to go back to, so its copies outlast any later revert.
    for (key, claim) in old.version.claims.iter().filter(|(_, claim)| !claim.is_source()) {
        let for_good = old.version.source.as_ref().map(|source| key.id.on(&source.cluster)).is_some_and(|source| {
            outgoing.get(&source).is_some_and(|outgoing| outgoing.claim.exit == Exit::Finalize)
                && !others.is_claimed_at_head(&source)
        });
        if for_good {
            let claim = Claim { exit: Exit::Finalize, ..claim.clone() };
            outgoing.entry(key.clone()).or_insert(DroppedClaim { claim, preserves: true }).preserves = true;
        }
    }
    let file = head.catalog.plans.get(name).map_or(&old.file, |plan| &plan.file).clone();
    let mut record = PlanRecord { file, version, dropped: outgoing, removal, ..old.clone() };
    // Copies that follow their source make a new record, but not a new version.
    let only_copies = old.removal.is_none()
        && old.version.digest == record.version.digest
        && removal.is_none()
        && old.rollout_state.failure.is_none();
    if only_copies {
        // They are a change all the same, so on a plan that is at rest they wait for a window.
        record.rollout_state.passed = old.rollout_state.passed.filter(|_| !old.rollout_state.ready);
    } else {
        record.rollout_state = course::succeed(head, name, old, &record, others);
        record.commit = head.commit.id.clone();
        record.change = head.blame.get(name).unwrap_or(&head.commit).clone();
        record.summary = record.version.summarise_change_from(&old.version);
        record.suspension = Default::default();
    }
    record
}
