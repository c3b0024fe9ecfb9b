//! Claims that meet on one object: those of several plans, or a plan's and someone else's.

use std::sync::Arc;

use super::reason::Block;
use crate::{
    kinds,
    kinds::{Kind, KindRule, Rule, tools::SCALED_OBJECT},
    object::{Cluster, Key, PlanName},
    plan::{Claim, Origin, Version, Want, spec::ConflictResolution},
    state::{Aim, ObjectRecord},
    work,
    world::{Live, Owner, Seen, World},
};

/// One plan's claim on an object.
#[derive(Clone, Copy, Debug)]
pub struct PlanClaim<'a> {
    pub plan: &'a PlanName,
    pub claim: &'a Claim,
    pub version: &'a Version,
}

impl PlanClaim<'_> {
    fn source(&self) -> Option<&Cluster> {
        self.version.source.as_ref().map(|source| &source.cluster)
    }

    /// Whether it is a copied dependency that no longer has its original's content.
    ///
    /// Two plans may have copied one original, and one of them may have stopped following it. While the original
    /// cannot be read, the copy that the Work was written for is taken to be current.
    pub fn is_outdated(&self, key: &Key, world: &World) -> bool {
        let is_current = |source: &Cluster| match world.members.seen(&key.id.on(source)) {
            Seen::Present(original) => original.portable().map(Want::Run) == Some(self.claim.want),
            Seen::Absent => false,
            Seen::Loading | Seen::Unknown(_) => {
                let mut shapes = world.works.holding(key).filter_map(|work| work.own.as_ref()?.shape.as_ref());
                shapes.any(|shape| shape.plan == *self.plan)
            }
        };
        self.claim.origin == Origin::Copied && !self.source().is_some_and(is_current)
    }

    /// Whether this claim is met as well if `chosen` is the one that counts.
    fn is_met_by(&self, chosen: &PlanClaim<'_>) -> bool {
        match (chosen.claim.want, self.claim.want) {
            (theirs, ours) if theirs == ours => true,
            (Want::Run(_), Want::Intact | Want::Observed) | (Want::Observed, Want::Intact) => true,
            _ if self.claim.origin == Origin::Borrowed => true,
            (Want::Run(_), Want::Run(_)) => {
                let copies_the_same_original = self.claim.origin == Origin::Copied && self.source() == chosen.source();
                self.claim.origin > chosen.claim.origin || copies_the_same_original
            }
            _ => false,
        }
    }
}

/// The index of the claim that counts, or None if the claims disagree.
///
/// A target's claim counts before a source's, what Git declares before a copy, and a current copy before an outdated one.
pub fn agree(claims: &[PlanClaim<'_>], is_outdated: impl Fn(&PlanClaim<'_>) -> bool) -> Option<usize> {
    if claims.len() == 1 {
        return Some(0);
    }
    let precedence =
        |one: &PlanClaim<'_>| (one.claim.is_source(), !one.claim.is_applied(), one.claim.origin, is_outdated(one));
    let (index, chosen) = claims.iter().enumerate().min_by_key(|(_, one)| precedence(one))?;
    claims.iter().all(|other| other.is_met_by(chosen)).then_some(index)
}

/// The rule for a custom resource. `in_the_plan` is that of a claim on it.
pub fn rule(world: &World, key: &Key, in_the_plan: Option<&KindRule>) -> Option<Arc<Rule>> {
    if !Kind::of(&key.id.kind).is_custom() {
        return None;
    }
    Rule::of(&key.id.kind, in_the_plan, world.scale(key))
}

/// What can be had of what a claim wants. A source that its plan's `retire` cannot reach stays intact.
pub fn feasible_want(world: &World, key: &Key, claim: &Claim) -> Want {
    let is_feasible = match claim.want {
        // Its cluster would make it again at once.
        Want::Absent => !key.id.is_the_default_account(),
        // The workload that a ScaledObject scales is stopped in its place, if the plan has that.
        Want::Stopped
            if key.id.kind == SCALED_OBJECT.kind()
                && claim.pauses.iter().any(|pause| pause.found_for.as_ref().is_some_and(|source| source != key)) =>
        {
            false
        }
        Want::Stopped if Kind::of(&key.id.kind).is_custom() => {
            // Whether its kind scales is not known while its cluster cannot be read.
            let was_stopped = world.ledger.object_record(key).is_some_and(|record| record.aim == Aim::Stopped);
            was_stopped || rule(world, key, claim.rule.as_deref()).is_some_and(|rule| rule.stop.is_some())
        }
        _ => true,
    };
    if is_feasible { claim.want } else { Want::Intact }
}

/// Whether a source that is to be stopped or deleted no longer runs, as far as it can be seen.
pub fn is_down(world: &World, key: &Key, claim: &Claim, live: &Arc<Live>) -> bool {
    let pods = || live.judged_by(rule(world, key, claim.rule.as_deref()).as_ref()).pods;
    live.terminating || (claim.want == Want::Stopped && (pods().is_stopped() || pods().is_finished()))
}

/// Who else manages the object, if anyone does.
pub fn foreign_owner(world: &World, key: &Key) -> Option<String> {
    if let Some(work) = world.works.holding(key).find(|work| work.own.is_none()) {
        return Some(format!("the Work {}/{}", work::namespace(&work.cluster), work.name));
    }
    match &world.members.seen(key).live()?.owner {
        Owner::Foreign(owner) => Some(owner.clone()),
        _ => None,
    }
}

/// Why the object may not be claimed so, if it may not. `is_a_source` says that some plan has it as its source.
pub fn conflict(
    world: &World,
    key: &Key,
    claim: &Claim,
    policy: ConflictResolution,
    is_a_source: bool,
) -> Option<Block> {
    if key.id.is_namespace() || claim.want == Want::Observed {
        return None;
    }
    if let Some(owner) = foreign_owner(world, key) {
        return Some(Block::Foreign(key.clone(), owner));
    }
    let live = world.members.seen(key).live()?;
    if live.terminating || claim.is_source() || claim.origin == Origin::Templated || policy != ConflictResolution::Abort
    {
        return None;
    }
    let says_it_is_ours = |record: &ObjectRecord| {
        let was_our_source = record.is_home() && !is_a_source;
        let lost_its_marks = record.has_our_content() && record.aim != Aim::Leave && record.is_about(&live.uid);
        was_our_source || lost_its_marks
    };
    let is_ours = live.owner != Owner::Nobody
        || live.stamp.is_some()
        || world.ledger.object_record(key).is_some_and(|record| says_it_is_ours(record));
    // It appears as soon as its Namespace does. While it is as the cluster made it, nobody loses anything by a takeover.
    let is_untouched = || key.id.is_the_default_account() && kinds::is_generated(&live.object.unpack());
    (!is_ours && !is_untouched()).then(|| Block::Conflict(key.clone()))
}
