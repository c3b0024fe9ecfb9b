//! All that the planner does differently when Karmada dispatches the Works.
//!
//! The built-in dispatcher runs in this process. It knows what the planner knows, and never runs beside another step
//! for the same object. Karmada is a controller of its own, which acts from a cache whenever it likes.

use std::sync::Arc;

use super::{decision::Next, reason::Wait, step::Op};
use crate::{
    kinds::Kind,
    object::{Key, Name},
    plan::Claim,
    state::{AimProgress, ObjectRecord},
    work::{self, Own, Work},
    world::{Live, World},
};

/// The API version and kind that the hub has to serve for this claim. Karmada dispatches only kinds that it knows.
pub fn kind_that_the_hub_needs(world: &World, key: &Key, claim: &Claim) -> Option<(Arc<str>, Name)> {
    let is_needed = world.settings.karmada && claim.is_applied() && Kind::of(&key.id.kind).is_custom();
    is_needed.then(|| (claim.api_version.clone(), key.id.kind.kind.clone()))
}

/// Karmada writes to whatever cluster a name leads to. When that changes, only suspending the Works stops it.
pub fn follows_a_changed_cluster(world: &World) -> bool {
    world.settings.karmada
}

/// The next step in getting rid of a Work.
///
/// Karmada would go on repairing the object for a moment after its Work had gone. So it is first asked to suspend the
/// Work, and has to say that it has. On a cluster that is `abandoned` it never would.
pub fn drop_work(world: &World, work: &Arc<Work>, own: &Own, abandoned: bool) -> Next {
    let has_stopped = own.status.has_stopped();
    if !world.settings.karmada || abandoned || (own.suspended && has_stopped) {
        return Next::Do(Op::DropWork(work.clone()));
    }
    // Conditions have no generation. One that is left from an earlier suspension has to clear before the next counts.
    if own.suspended || has_stopped {
        return Next::Wait(Wait::Handshake);
    }
    Next::Do(Op::SuspendWork(work.clone()))
}

/// Whether writing a Work could overwrite an edit that was made to `live` after its baseline was stored. The built-in
/// dispatcher's write is guarded by the version that the planner saw, and Karmada's is not.
pub fn takeover_is_unguarded(world: &World, live: &Live) -> bool {
    world.settings.karmada && !live.is_marked()
}

/// Whether Karmada may be writing this Work's content to the member at this moment.
pub fn may_be_writing(world: &World, own: &Own) -> bool {
    world.settings.karmada && !own.suspended
}

/// Why the Work could not be applied. Karmada passes on the member's answer, which may quote a Secret.
pub fn failure_without_secrets(world: &World, key: &Key, own: &Own) -> Option<String> {
    let failure = own.status.failure()?;
    let has_decrypted_fields = own.shape.as_ref().is_none_or(|shape| !shape.hidden_fields.is_empty());
    if world.settings.karmada && (key.id.is_secret() || has_decrypted_fields) {
        return Some("Karmada failed to apply it; see the Work's status".into());
    }
    Some(failure.to_owned())
}

/// The next step in having an object applied again that someone has deleted on the member.
///
/// Karmada notices that by itself only if the Work has the name that it expects. Any other Work is suspended for a
/// moment, since resuming it makes Karmada apply it again.
pub fn reapply_deleted(world: &World, key: &Key, work: &Arc<Work>, own: &Own, record: &ObjectRecord) -> Option<Next> {
    let was_deleted = record.is_reached() && record.finished.is_none() && world.members.seen(key).live().is_none();
    if !world.settings.karmada || !was_deleted || *work.name == work::karmada_name(&key.id) {
        return None;
    }
    if !own.suspended {
        return Some(Next::Do(Op::SuspendWork(work.clone())));
    }
    Some(Next::store(ObjectRecord { progress: AimProgress::UnderWay, ..record.clone() }))
}

/// Karmada obeys the label that leaves the replica count to the member only on Deployments.
pub fn retains_replicas(key: &Key) -> bool {
    key.id.kind.is("apps", "Deployment")
}
