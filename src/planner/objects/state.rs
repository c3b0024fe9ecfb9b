//! One object on one cluster: what the plans want of it, what the hub has stored, and what is there.

use std::{collections::BTreeSet, sync::Arc};

use super::weights::{self, PlanWeight};
use crate::{
    kinds::{
        Kind, Rule, Scale, Stop,
        volumes::{self, Mount},
    },
    object::{Key, Packed, PlanName, borrowed::Borrow},
    plan::{Claim, Exit, Manifest, Origin, Want},
    planner::{
        claims::{self, PlanClaim},
        step::Recheck,
    },
    state::{Aim, Baseline, ObjectRecord},
    work::{Own, Shape, Work},
    world::{Failure, Live, Seen, World},
};

/// What all the claims on an object come to.
#[derive(Clone, Copy, Debug)]
pub enum Goal<'a> {
    /// It is a target, and is to run this manifest.
    Run(&'a Manifest),
    /// It is a target that another tool deploys, and is to be there and healthy.
    Observe,
    /// It is a source that stays as it was.
    Intact,
    /// It is a source that is to be stopped.
    Stopped,
    /// It is a source that is to be deleted.
    Absent,
    /// No plan claims it any more, so it goes back to its baseline.
    Leave,
    /// The versions in force disagree, which a crash between accepting two of them can cause.
    Disputed,
    /// No version in force claims it, but this plan's blocked one does. None if Git cannot be read to say which.
    Wanted(Option<&'a PlanName>),
}

/// What the handover of a volume asks of a workload that mounts it. If several ask, the last variant counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WriterRole {
    /// It has the data, and is to run on it again.
    Resumes,
    /// It must not start, since this claim does not have the data.
    Awaits(Key),
    Stops,
}

pub struct ObjectState<'a> {
    pub world: &'a World,
    /// Its place among the objects of the pass.
    pub index: usize,
    pub key: &'a Key,
    pub kind: Kind,
    pub goal: Goal<'a>,
    pub role: Option<WriterRole>,
    /// The claims on it, or the dropped ones if there are none. Never empty. The first is the one that counts.
    pub claims: Vec<PlanClaim<'a>>,
    /// A plan that shared it is letting go with `preserve`.
    pub is_to_be_preserved: bool,
    /// This pass is still to store the record of a plan that claims it, or that has dropped it.
    pub has_unsaved_plan: bool,
    /// The claim of a plan that has it as its source, and is waiting for a finalized plan to release it.
    pub next_claim: Option<PlanClaim<'a>>,
    pub record: Option<&'a ObjectRecord>,
    pub seen: &'a Seen,
    /// What is seen, as its `rule` judges it.
    pub(super) live: Option<&'a Arc<Live>>,
    pub rule: Option<Arc<Rule>>,
    /// The patches of the pauses that a finalized plan has left, where the record does not say so yet.
    pub pauses_to_leave: Vec<&'a Packed>,
    /// Those of plans that are going back, while others still claim the object.
    pub lingering_pauses: Vec<&'a Packed>,
    /// Each use that a plan's passage makes of a traffic weight of it.
    pub weights: Vec<PlanWeight<'a>>,
    /// Ours. There is at most one, unless a race made two.
    pub works: Vec<(&'a Arc<Work>, &'a Own)>,
    pub suspended: bool,
    /// Every plan that has it has been told that its cluster is gone for good.
    pub abandoned: bool,
}

impl<'a> ObjectState<'a> {
    pub fn claim(&self) -> &'a Claim {
        self.claims[0].claim
    }

    pub fn plan(&self) -> &'a PlanName {
        self.claims[0].plan
    }

    pub fn plans(&self) -> impl Iterator<Item = &'a PlanName> {
        self.claims.iter().map(|claim| claim.plan)
    }

    pub fn is_in(&self, plan: &PlanName) -> bool {
        self.plans().any(|own| own == plan)
    }

    pub fn live(&self) -> Option<&'a Arc<Live>> {
        self.live
    }

    pub fn work(&self) -> Option<(&'a Arc<Work>, &'a Own)> {
        self.works.first().copied()
    }

    /// What its Work says now. None if it has none, or if someone has edited that.
    pub fn shape(&self) -> Option<&'a Shape> {
        self.work()?.1.shape.as_ref()
    }

    /// Why the last write for it failed.
    pub fn failure(&self) -> Option<&'a Failure> {
        self.world.failures.get(self.key)
    }

    /// For reading it afresh before a step that relies on it.
    pub fn recheck(&self) -> Option<Recheck> {
        Some((self.key.clone(), self.live()?.clone()))
    }

    pub fn api_version(&self) -> &'a str {
        self.live().map_or(&self.claim().api_version, |live| &live.api_version)
    }

    pub fn installation(&self) -> &'a str {
        &self.world.settings.installation
    }

    pub fn is_cron_job(&self) -> bool {
        self.kind.stop == Some(Stop::Schedule)
    }

    pub fn has_replicas(&self) -> bool {
        self.kind.stop == Some(Stop::Replicas)
    }

    /// The scale subresource of a custom kind.
    pub fn scale(&self) -> Option<&'a Scale> {
        self.world.scale(self.key)
    }

    pub fn is_loading(&self) -> bool {
        matches!(self.seen, Seen::Loading)
    }

    /// Its cluster cannot be read, and a person has said that it never will be.
    pub fn is_gone_for_good(&self) -> bool {
        self.abandoned && matches!(self.seen, Seen::Unknown(_))
    }

    pub fn is_to_run(&self) -> bool {
        matches!(self.goal, Goal::Run(_))
    }

    /// Whoever deploys it there.
    pub fn is_target(&self) -> bool {
        matches!(self.goal, Goal::Run(_) | Goal::Observe)
    }

    /// Whether its plans have it only to pause it, or to set its weights.
    pub fn is_only_borrowed(&self) -> bool {
        self.claims.iter().all(|one| one.claim.origin == Origin::Borrowed)
    }

    /// For each of its weights, the use that counts.
    pub fn leading_weights(&self) -> Vec<PlanWeight<'a>> {
        weights::leading(&self.weights)
    }

    /// The fields that stop it, if it can be stopped.
    pub fn stop(&self) -> Option<Borrow> {
        self.kind.stop.map(Stop::borrow).or_else(|| self.rule.as_ref()?.stop.clone())
    }

    pub fn is_to_retire(&self) -> bool {
        matches!(self.goal, Goal::Stopped | Goal::Absent)
    }

    /// Whether it is to be retired, and that has begun or is over.
    pub fn is_retiring(&self) -> bool {
        self.is_to_retire() && self.record.is_some_and(|record| matches!(record.aim, Aim::Stopped | Aim::Absent))
    }

    pub fn is_leaving(&self) -> bool {
        matches!(self.goal, Goal::Leave)
    }

    /// As a source under `retire: Delete`, or as a target that Homeward created and no plan claims any more.
    pub fn is_to_be_deleted(&self) -> bool {
        match self.goal {
            Goal::Absent => true,
            Goal::Leave => {
                let was_created = self.record.is_some_and(|record| record.baseline == Baseline::Absent);
                was_created && self.exit() == Exit::Revert && !self.has_data_to_keep()
            }
            _ => false,
        }
    }

    /// Whether every plan has it, or had it, as its source.
    pub fn is_source(&self) -> bool {
        self.claims.iter().all(|one| one.claim.is_source())
    }

    /// Whether going back brings it up, as opposed to taking it down.
    pub fn is_home(&self) -> bool {
        self.record.map_or_else(|| self.is_source(), ObjectRecord::is_home)
    }

    /// Whether it is a source that is to run as it did before, or is running so.
    pub fn is_back_home(&self) -> bool {
        self.is_home() && matches!(self.goal, Goal::Leave | Goal::Intact)
    }

    /// What happens when its last claim goes. Of its plans' policies the safest counts: for a source to come back, and
    /// for a target to stay.
    pub fn exit(&self) -> Exit {
        let exits = || self.claims.iter().map(|one| one.claim.exit);
        let is_preserved = self.is_to_be_preserved || self.record.is_some_and(ObjectRecord::is_preserved);
        match exits().max().unwrap_or_default() {
            // A source that Homeward retired comes back before another tool takes it over.
            _ if self.claim().want == Want::Observed && self.is_home() => Exit::Revert,
            Exit::Finalize if self.is_source() && exits().any(|exit| exit != Exit::Finalize) => Exit::Preserve,
            Exit::Revert if is_preserved => Exit::Preserve,
            exit => exit,
        }
    }

    /// The fields that hold what SOPS has decrypted, or once did.
    pub fn hidden_fields(&self) -> BTreeSet<String> {
        let claimed = self.claims.iter().flat_map(|one| &one.claim.hidden_fields);
        claimed.chain(self.record.iter().flat_map(|record| &record.hidden_fields)).cloned().collect()
    }

    /// What it is like when it runs: its manifest, or else the object as it was before it was stopped or deleted.
    pub fn as_it_runs(&self) -> Option<Packed> {
        match (self.goal, self.live(), self.record.map(|record| &record.baseline)) {
            (Goal::Run(manifest), ..) => Some(manifest.object.clone()),
            (_, Some(live), _) => Some(live.original()),
            (_, None, Some(Baseline::Whole { object, .. })) => Some(object.clone()),
            _ => None,
        }
    }

    /// The volume claims that it then mounts.
    pub fn mounts(&self) -> Vec<Mount> {
        self.as_it_runs().map_or_else(Vec::new, |object| volumes::mounts(&object.unpack()))
    }

    /// Whether it is there, and is to have pods.
    pub fn runs(&self) -> bool {
        self.live().is_some_and(|live| !live.pods.is_stopped() && !live.pods.is_finished())
    }

    pub fn stops_for_a_handover(&self) -> bool {
        self.role == Some(WriterRole::Stops)
    }

    /// Whether it may hold data, and so is retained where another object would be deleted.
    pub fn has_data_to_keep(&self) -> bool {
        self.kind.holds_data && !self.claims.iter().all(|one| one.claim.disposable)
    }

    pub fn ignores_health(&self) -> bool {
        self.claims.iter().all(|one| one.claim.ignore_health)
    }

    /// Whether the built-in dispatcher may apply its Work. It thus stops at once, before the Work can be rewritten.
    pub fn is_dispatchable(&self) -> bool {
        let Some(record) = self.record.filter(|record| record.aim == Aim::Run && record.finished.is_none()) else {
            return false;
        };
        // The Work may say to overwrite, but that is meant only for the object whose baseline is stored.
        let is_someone_elses = self.live().is_some_and(|live| !live.is_marked() && !record.is_about(&live.uid));
        !is_someone_elses && !self.suspended && claims::foreign_owner(self.world, self.key).is_none()
    }
}
