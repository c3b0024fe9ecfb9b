//! One volume in one pass: what is known of it, and the ways to say what happens to it next.

use std::{ops::Deref, sync::Arc};

use jiff::Timestamp;

use crate::{
    kinds::{Tier, neighbour::POD},
    object::{Cluster, Key, ObjectId, Uid},
    planner::{
        decision::{Direction, Next},
        gate::{Handover, Pass, Proposal},
        objects::{ObjectState, Volume, is_still},
        reason::{Block, Hold, HoldReason, Prerequisite, VolumeHold, Wait},
    },
    state::{Change, Custody, IdleClaim, IdleContents, PlanRecord, Transfer, TransferStep},
    world::{Live, World},
};

pub struct OneVolume<'a> {
    pub pass: &'a Pass<'a>,
    pub world: &'a World,
    pub record: &'a PlanRecord,
    volume: &'a Volume<'a>,
}

impl<'a> Deref for OneVolume<'a> {
    type Target = Volume<'a>;

    fn deref(&self) -> &Volume<'a> {
        self.volume
    }
}

// What is known.
impl<'a> OneVolume<'a> {
    pub fn new(pass: &'a Pass<'a>, volume: &'a Volume<'a>) -> Self {
        Self { pass, world: pass.objects.world, record: pass.plan_record(volume.plan), volume }
    }

    pub fn transfer(&self) -> Option<&'a Transfer> {
        self.custody?.transfer.as_ref()
    }

    pub fn step(&self) -> Option<TransferStep> {
        self.custody?.step()
    }

    /// Where the data is wanted, if it is not there.
    pub fn destination(&self) -> Option<&'a Cluster> {
        self.wanted.cluster().filter(|cluster| *cluster != self.holder())
    }

    pub fn is_or_will_be_on(&self, cluster: &Cluster) -> bool {
        self.destination().unwrap_or(self.holder()) == cluster
    }

    pub fn writers(&self) -> impl Iterator<Item = &'a ObjectState<'a>> + use<'a> {
        let all = self.pass.objects.all();
        self.volume.writers.iter().map(move |index| &all[*index])
    }

    pub fn writers_on(&self, cluster: &Cluster) -> impl Iterator<Item = &'a ObjectState<'a>> + use<'a> {
        let cluster = cluster.clone();
        self.writers().filter(move |writer| writer.key.cluster == cluster)
    }

    pub fn claim_on(&self, cluster: &Cluster) -> Option<&'a Arc<Live>> {
        self.world.members.seen(&self.on(cluster)).live()
    }

    /// What Homeward has left in the claim on `cluster`. None if that is known to be another claim by now.
    pub fn idle_on(&self, cluster: &Cluster) -> Option<&'a IdleClaim> {
        let idle = self.world.ledger.index.idle_claims.get(&self.on(cluster))?;
        self.claim_on(cluster).is_none_or(|live| live.uid == idle.uid).then_some(idle)
    }

    pub fn is_half_written_on(&self, cluster: &Cluster) -> bool {
        self.idle_on(cluster).is_some_and(|idle| idle.contents == IdleContents::HalfWritten)
    }

    pub fn is_abandoned(&self, cluster: &Cluster) -> bool {
        self.world.controls(self.plan).abandoned.contains(cluster) && self.wait_to_know(cluster).is_some()
    }

    /// The wait for the claim and its writers on `cluster` to be read.
    pub fn wait_to_know(&self, cluster: &Cluster) -> Option<Wait> {
        let claim = self.on(cluster);
        let mut seen = self.writers_on(cluster).map(|writer| writer.seen).chain([self.world.members.seen(&claim)]);
        seen.find_map(Wait::to_know).map(|wait| Wait::Behind(claim.clone(), wait.into()))
    }

    /// The wait for nothing to write to the claim on `cluster` any more.
    pub fn wait_until_vacant(&self, cluster: &Cluster) -> Option<Wait> {
        if let Some(writer) = self.writers_on(cluster).find(|writer| !is_still(writer)) {
            return Some(Wait::Handover(format!(
                "waiting for {} to stop, since it mounts {}",
                writer.key, self.key.id
            )));
        }
        let pods = ObjectId::every(POD.kind(), &self.key.id.namespace).on(cluster);
        if let Some(wait) = Wait::to_know(self.world.members.seen(&pods)) {
            return Some(Wait::Behind(self.on(cluster), wait.into()));
        }
        let pod =
            self.world.members.all(&pods).filter_map(|(_, live)| live.pod()).find(|pod| pod.uses(&self.key.id))?;
        Some(Wait::Handover(format!("waiting for the pod {} to end, since it mounts {}", pod.name, self.on(cluster))))
    }

    /// The wait for what pods need on `cluster`, such as the claim itself and the Secret to pull an image with.
    pub fn wait_until_prepared(&self, cluster: &Cluster) -> Option<Wait> {
        let is_missing = |step: &Proposal<'_>| {
            step.object.key.cluster == *cluster
                && step.object.kind.tier < Tier::Workload
                && step.decision.direction == Direction::RISING
        };
        let missing = self.pass.of_plan(self.plan).find(is_missing)?;
        Some(Wait::For(Prerequisite::Applied(missing.object.key.clone())))
    }

    /// When the present step runs out of time.
    pub fn deadline(&self, transfer: &Transfer) -> Timestamp {
        transfer.since.checked_add(self.record.patience()).unwrap_or(Timestamp::MAX)
    }

    /// An approval is for one claim, one round and one version of the plan.
    pub fn hold(&self, reason: VolumeHold, claim: &Key, uid: Option<&Uid>) -> Hold {
        let round = self.custody.map_or(0, |custody| custody.round);
        let uid = uid.map_or("", Uid::as_str);
        let subject = format!("{} {uid} {round} {}", String::from(claim.clone()), self.record.commit);
        Hold::on_plan(HoldReason::Volume(reason), self.plan, &subject)
    }

    /// The hold on overwriting the claim on `cluster`. None once it is approved.
    pub fn hold_to_overwrite(&self, cluster: &Cluster, reason: VolumeHold) -> Option<Hold> {
        let uid = self.claim_on(cluster).map(|live| &live.uid);
        self.pass.objects.unless_approved(self.hold(reason, &self.on(cluster), uid))
    }
}

// What happens next.
impl OneVolume<'_> {
    pub fn waits(&self, handover: &mut Handover, wait: Wait) {
        handover.reasons.push((self.on(self.holder()), Next::Wait(wait)));
    }

    pub fn is_held(&self, handover: &mut Handover, hold: Hold) {
        handover.reasons.push((self.on(self.holder()), Next::Hold(hold)));
    }

    pub fn is_blocked(&self, handover: &mut Handover, why: String) {
        let claim = self.on(self.holder());
        handover.reasons.push((claim.clone(), Next::Block(Block::CannotCopy(claim, why))));
    }

    pub fn wakes_at(&self, handover: &mut Handover, time: Timestamp) {
        handover.wake_at = Some(handover.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    pub fn stores(&self, handover: &mut Handover, custody: Option<Custody>) {
        handover.changes.push(Change::Custody(self.key.clone(), custody.map(Arc::new)));
        self.waits(handover, Wait::Saving);
    }

    /// Whether this pass has a new custody for it already.
    pub fn is_being_stored(&self, handover: &Handover) -> bool {
        handover.changes.iter().any(|change| matches!(change, Change::Custody(key, _) if *key == self.key))
    }

    pub fn notes_idle(&self, handover: &mut Handover, cluster: &Cluster, idle: Option<IdleClaim>) {
        handover.changes.push(Change::IdleClaim(self.on(cluster), idle));
        self.waits(handover, Wait::Saving);
    }

    /// `custody`, with its transfer gone on to `step`.
    pub fn at_step(&self, custody: &Custody, step: TransferStep) -> Custody {
        let transfer = custody.transfer.clone().map(|transfer| Transfer { step, since: self.world.now, ..transfer });
        Custody { transfer, ..custody.clone() }
    }

    /// `custody`, with a new transfer between its holder and `other`.
    pub fn with_transfer(&self, custody: &Custody, other: &Cluster, step: TransferStep) -> Custody {
        let now = self.world.now;
        let mut custody = custody.clone();
        custody.clusters.insert(other.clone());
        custody.writers = self.writers().map(|writer| writer.key.id.on(&self.key.cluster)).collect();
        custody.transfer =
            Some(Transfer { other: other.clone(), began: now, step, since: now, passes: 0, down_since: None });
        custody
    }
}
