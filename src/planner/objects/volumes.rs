//! The volume claims that plans copy: where each one's data is wanted, and what that means for the workloads that mount
//! it, its *writers*.
//!
//! A writer may run only on the cluster that has custody of the data. That comes before what any plan wants of it.

use std::collections::{BTreeMap, BTreeSet};

use super::state::{Goal, ObjectState, WriterRole};
use crate::{
    kinds::Stop,
    object::{Cluster, Key, ObjectId, PlanName},
    plan::{
        Claim, Exit,
        spec::{ConflictResolution, VolumeCopy},
    },
    state::{Aim, Baseline, Custody, TransferStep},
    world::{Seen, World},
};

/// One volume claim, on all the clusters that it is copied between.
pub struct Volume<'a> {
    /// What its custody is stored under, or is to be.
    pub key: Key,
    pub custody: Option<&'a Custody>,
    /// The plan that it is handed over with.
    pub plan: &'a PlanName,
    /// Indexes of objects, on every cluster.
    pub writers: Vec<usize>,
    pub wanted: Wanted<'a>,
}

/// Where the plans want the data.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// On a plan's target.
    Onward(&'a Cluster, &'a VolumeCopy),
    /// On the source, since its targets are to go.
    Back(&'a Cluster, &'a VolumeCopy),
    /// Plans want its writers on several clusters.
    Disputed,
    /// A plan that cannot go ahead may want it somewhere.
    NotKnown,
    /// On its holder, which is so only because an earlier version called that the source. The workloads have been running
    /// elsewhere, so the custody is void.
    Misplaced,
    /// No plan copies it any more.
    WhereItIs,
}

impl<'a> Wanted<'a> {
    pub fn cluster(self) -> Option<&'a Cluster> {
        self.with_settings().map(|(cluster, _)| cluster)
    }

    pub fn with_settings(self) -> Option<(&'a Cluster, &'a VolumeCopy)> {
        match self {
            Self::Onward(cluster, copy) | Self::Back(cluster, copy) => Some((cluster, copy)),
            Self::Disputed | Self::NotKnown | Self::Misplaced | Self::WhereItIs => None,
        }
    }
}

impl Volume<'_> {
    pub fn on(&self, cluster: &Cluster) -> Key {
        self.key.id.on(cluster)
    }

    /// Before there is a custody, the data is on the plan's source.
    pub fn holder(&self) -> &Cluster {
        self.custody.map_or(&self.key.cluster, |custody| &custody.holder)
    }

    /// Whether a handover decides when a writer starts on `cluster`.
    pub fn governs(&self, cluster: &Cluster) -> bool {
        self.custody.is_some_and(|custody| custody.holder == *cluster) || self.wanted.cluster() == Some(cluster)
    }

    fn role_of(&self, writer: &ObjectState<'_>) -> Option<WriterRole> {
        use TransferStep::{Copied, Copying, Inspecting, Recalling, Resting, Resuming, Stopping};
        let cluster = &writer.key.cluster;
        let awaits = || WriterRole::Awaits(self.on(cluster));
        let is_wanted_here = self.wanted.cluster() == Some(cluster);
        let Some(custody) = self.custody else { return is_wanted_here.then(awaits) };

        if custody.holder == *cluster {
            return match custody.step() {
                Some(Stopping | Recalling) => Some(WriterRole::Stops),
                Some(Resuming) => Some(WriterRole::Resumes),
                _ if matches!(self.wanted, Wanted::Misplaced) && !is_asleep(writer) => Some(awaits()),
                _ => {
                    (!writer.is_to_run() && !writer.is_back_home() && is_asleep(writer)).then_some(WriterRole::Resumes)
                }
            };
        }
        let Some(transfer) = &custody.transfer else { return is_wanted_here.then(awaits) };
        let receives =
            transfer.other == *cluster && matches!(transfer.step, Inspecting | Copying | Copied | Resting | Stopping);
        Some(if receives && !is_still(writer) && is_ours_to_stop(writer) { WriterRole::Stops } else { awaits() })
    }
}

/// Finds the volumes among `objects`, and gives each writer its role and the goal that goes with that.
pub fn govern<'a>(world: &'a World, objects: &mut [ObjectState<'a>]) -> Vec<Volume<'a>> {
    let mut volumes = Vec::new();
    for (key, writers) in writers_by_volume(world, objects) {
        let custody = world.ledger.custody_of(&key).map(|(_, custody)| &**custody);
        let writers: Vec<&ObjectState<'a>> = writers.into_iter().map(|index| &objects[index]).collect();
        let leading = writers.iter().find(|writer| writer.is_to_run()).unwrap_or(&writers[0]);
        let volume = Volume {
            wanted: wanted(world, &key.id, custody, &writers),
            plan: leading.plan(),
            writers: writers.iter().map(|writer| writer.index).collect(),
            custody,
            key,
        };
        if custody.is_some() || has_data_to_copy(world, &volume) {
            volumes.push(volume);
        }
    }
    for volume in &volumes {
        for writer in volume.writers.iter().copied() {
            let role = volume.role_of(&objects[writer]);
            objects[writer].role = objects[writer].role.take().max(role);
        }
    }
    for writer in objects.iter_mut().filter(|object| object.role.is_some()) {
        writer.goal = goal_in_its_role(writer);
    }
    volumes
}

fn writers_by_volume(world: &World, objects: &[ObjectState<'_>]) -> BTreeMap<Key, BTreeSet<usize>> {
    let mut by_volume: BTreeMap<Key, BTreeSet<usize>> = BTreeMap::new();
    let stored_key = |claim: Key| world.ledger.custody_of(&claim).map(|(key, _)| key.clone());
    for object in objects.iter().filter(|object| object.kind.pod.is_some()) {
        let mut keys: Vec<Key> = world.ledger.custodies_of_writer(object.key).map(|(key, _)| key.clone()).collect();
        for one in &object.claims {
            for id in one.claim.volumes(&object.key.id) {
                let on_the_source = one.version.source.as_ref().map(|source| id.on(&source.cluster));
                let stored = stored_key(id.on(&object.key.cluster)).or_else(|| stored_key(on_the_source.clone()?));
                keys.extend(stored.or(on_the_source));
            }
        }
        for key in keys {
            by_volume.entry(key).or_default().insert(object.index);
        }
    }
    by_volume
}

/// For a volume that has no custody yet. One that the source does not have simply starts empty.
fn has_data_to_copy(world: &World, volume: &Volume<'_>) -> bool {
    let is_abandoned = world.controls(volume.plan).abandoned.contains(&volume.key.cluster);
    let is_there = match world.members.seen(&volume.key) {
        Seen::Absent => false,
        Seen::Unknown(_) => !is_abandoned,
        Seen::Loading | Seen::Present(_) => true,
    };
    is_there && matches!(volume.wanted, Wanted::Onward(..) | Wanted::Disputed)
}

fn wanted<'a>(world: &World, id: &ObjectId, custody: Option<&Custody>, writers: &[&ObjectState<'a>]) -> Wanted<'a> {
    // A StatefulSet that has been scaled down since the move keeps the claims that its source will need again.
    let has_moved_and_is_kept = |writer: &ObjectState<'_>| {
        custody.is_some_and(|custody| custody.round > 0 && custody.holder == writer.key.cluster)
            && !matches!(world.members.seen(&id.on(&writer.key.cluster)), Seen::Absent)
    };
    let settings = |writer: &ObjectState<'a>| {
        let copies_it = |claim: &&Claim| claim.volumes(&writer.key.id).any(|volume| volume == *id);
        let mut claims = writer.claims.iter().map(|one| one.claim);
        let claim = claims.find(|claim| copies_it(claim) || has_moved_and_is_kept(writer))?;
        Some(&claim.writes.as_ref()?.copy)
    };
    let running = || writers.iter().filter(|writer| writer.is_to_run());
    if let Some((writer, copy)) = running().find_map(|writer| Some((writer, settings(writer)?))) {
        let cluster = &writer.key.cluster;
        let is_only_said_to_hold = custody.is_some_and(|custody| custody.round == 0 && custody.holder == *cluster);
        return if running().any(|other| other.key.cluster != *cluster) {
            Wanted::Disputed
        } else if is_only_said_to_hold && writers.iter().any(|other| other.key.cluster != *cluster && other.runs()) {
            Wanted::Misplaced
        } else {
            Wanted::Onward(cluster, copy)
        };
    }
    if writers.iter().any(|writer| matches!(writer.goal, Goal::Disputed | Goal::Wanted(_))) {
        return Wanted::NotKnown;
    }

    let (on_the_holder, elsewhere): (Vec<&ObjectState<'a>>, Vec<_>) =
        writers.iter().partition(|writer| custody.is_some_and(|custody| custody.holder == writer.key.cluster));
    let goes = |writer: &&ObjectState<'_>| writer.is_leaving() && !writer.is_home() && writer.exit() == Exit::Revert;
    let home = elsewhere.into_iter().find(|writer| comes_back_to(writer, id));
    match home.zip(writers.iter().find_map(|writer| settings(writer))) {
        Some((home, copy)) if !on_the_holder.is_empty() && on_the_holder.iter().all(goes) => {
            Wanted::Back(&home.key.cluster, copy)
        }
        _ => Wanted::WhereItIs,
    }
}

/// Whether it is a source that is to run again, and will then mount the claim.
fn comes_back_to(writer: &ObjectState<'_>, claim: &ObjectId) -> bool {
    let mounts_it = !writer.seen.is_known() || writer.mounts().iter().any(|mount| mount.claim == *claim);
    writer.is_back_home() && writer.exit() != Exit::Finalize && !writer.abandoned && mounts_it
}

fn goal_in_its_role<'a>(writer: &ObjectState<'a>) -> Goal<'a> {
    let wakes_anyway = writer.is_to_run() || (writer.is_back_home() && writer.exit() != Exit::Finalize);
    match writer.role {
        Some(WriterRole::Stops) => Goal::Stopped,
        Some(WriterRole::Resumes) if !wakes_anyway && is_asleep(writer) => Goal::Intact,
        _ => writer.goal,
    }
}

/// Whether Homeward has set out to stop it, and it has not been seen healthy since.
pub fn is_asleep(writer: &ObjectState<'_>) -> bool {
    writer.record.is_some_and(|record| match record.aim {
        Aim::Stopped | Aim::Absent => true,
        Aim::Intact => !record.is_reached(),
        // A revert may be undone after it was stored, and before it has woken anything.
        Aim::Leave => writer.live().is_some_and(|live| live.stamp.is_some()),
        Aim::Run => false,
    })
}

/// Whether nothing will give it new pods. Old ones may still be ending.
///
/// Its record has to say so as well. No record is written while a step for its object is in flight, so that rules out
/// a start that is on its way.
pub fn is_still(writer: &ObjectState<'_>) -> bool {
    if writer.is_gone_for_good() {
        return true;
    }
    let is_meant_to_be_down = writer.record.is_none_or(|record| matches!(record.aim, Aim::Stopped | Aim::Absent));
    // Jobs and CronJobs do not say which spec their controller has seen.
    let reports_its_generation = matches!(writer.kind.stop, Some(Stop::Replicas | Stop::NodeSelector));
    let is_down = match writer.live().map(|live| live.pods) {
        None => writer.seen.is_known() && is_meant_to_be_down,
        Some(pods) if pods.is_finished() => true,
        Some(pods) => {
            is_meant_to_be_down && pods.is_stopped() && pods.drained && (pods.is_observed() || !reports_its_generation)
        }
    };
    is_down && writer.works.is_empty()
}

/// Someone else's workload on a target is a conflict, unless the plan may take it over.
fn is_ours_to_stop(writer: &ObjectState<'_>) -> bool {
    let Some(live) = writer.live().filter(|_| writer.is_to_run()) else { return writer.seen.is_known() };
    let has_a_baseline =
        writer.record.is_some_and(|record| record.is_about(&live.uid) && record.baseline != Baseline::Lost);
    live.is_marked() || has_a_baseline || writer.claim().conflict == ConflictResolution::Overwrite
}
