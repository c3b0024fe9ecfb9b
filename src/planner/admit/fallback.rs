//! How a new version starts out: what it falls back to if it fails, and whether it is a way back itself.

use std::sync::Arc;

use super::others::Others;
use crate::{
    head::Head,
    object::{ObjectId, PlanName},
    plan::{Exit, Version},
    state::{
        Checkpoint, PlanRecord, RolloutState,
        passage::{Milestone, Passage},
    },
};

/// How many commits a failed plan's `git revert` command names at most.
const COMMITS_KEPT: usize = 20;

/// The state in which `new` takes over from `old`.
pub fn first_state(
    head: &Head,
    name: &PlanName,
    old: &PlanRecord,
    new: &PlanRecord,
    others: &Others<'_>,
) -> RolloutState {
    let version = &new.version;
    let returns_to_ready =
        !old.rollout_state.ready && old.last_ready().is_some_and(|ready| ready.digest == version.digest);
    let wakes_its_source = wakes_its_source(old, version);
    let drops_a_claim = old.version.claims.keys().any(|key| !version.claims.contains_key(key));

    // The commit that undoes a manual cutover may well remove that setting, and traffic still has to be moved back.
    let mut cutover = version.rollout.cutover;
    if drops_a_claim || wakes_its_source {
        cutover = cutover.stricter(old.version.rollout.cutover);
    }
    let going_back = new.removal.is_some() || returns_to_ready || wakes_its_source;
    cutover.manual |= !going_back && leaves_the_traffic_to_a_person(old, version);
    RolloutState {
        fallback: with_what_it_takes_over(name, old.last_ready().cloned(), version, others),
        commits: commits_since_ready(head, name, &old.rollout_state),
        going_back,
        cutover,
        ..RolloutState::default()
    }
}

/// Whether `version` drops the weights of a move that has yet to cut over. They go back to a source that it retires.
fn leaves_the_traffic_to_a_person(old: &PlanRecord, version: &Version) -> bool {
    let is_under_way =
        |passage: &Passage| !passage.traffic.weights.is_empty() && passage.milestone < Milestone::CutOver;
    version.retires() && !version.moves_traffic() && old.passage.as_deref().is_some_and(is_under_way)
}

/// Whether `version` only undoes the retiring of a source, and moves to no new cluster.
fn wakes_its_source(old: &PlanRecord, version: &Version) -> bool {
    let before = &old.version;
    let Some(source) = &before.source else { return false };
    let was_retired = before.retires() && (old.rollout_state.ready || !old.awaits(Checkpoint::BeforeCutover));
    let stays_retired = version.retires() && version.source.as_ref().is_some_and(|now| now.cluster == source.cluster);
    let goes_nowhere_new =
        version.targets.keys().all(|target| *target == source.cluster || before.targets.contains_key(target));
    was_retired && !stays_retired && goes_nowhere_new && before.policy.exit != Exit::Finalize
}

fn commits_since_ready(head: &Head, name: &PlanName, old: &RolloutState) -> Vec<String> {
    let mut commits = if old.ready && old.failure.is_none() { Vec::new() } else { old.commits.clone() };
    commits.extend(head.changes.get(name).into_iter().flatten().cloned());
    commits.split_off(commits.len().saturating_sub(COMMITS_KEPT))
}

/// Adds to `fallback` what `version` takes over from other plans, as those last had it Ready. A plan that is renamed
/// and broken in one commit must not be rolled back to nothing.
fn with_what_it_takes_over(
    name: &PlanName,
    mut fallback: Option<Arc<Version>>,
    version: &Version,
    others: &Others<'_>,
) -> Option<Arc<Version>> {
    for key in version.claims.keys() {
        let Some((_, ready)) = others.given_up_by(key).filter(|(other, _)| *other != name) else { continue };
        let empty = || Arc::new(Version { claims: [].into(), manifests: [].into(), ..ready.clone() });
        let fallback = Arc::make_mut(fallback.get_or_insert_with(empty));
        // Every copy of the object comes along, or a source could be kept down with nothing in its place.
        let sides = ready.targets.keys().chain(ready.source.iter().map(|source| &source.cluster));
        // A route may be on a cluster that is neither side.
        let clusters = sides.chain([&key.cluster]);
        let copies = clusters.map(|cluster| key.id.on(cluster)).filter(|copy| others.given_up_by(copy).is_some());
        for key in copies.flat_map(|copy| [ObjectId::namespace(&copy.id.namespace).on(&copy.cluster), copy]) {
            let Some(claim) = ready.claims.get(&key) else { continue };
            if let Some(manifest) = ready.manifest(claim) {
                fallback.manifests.insert(manifest.digest, manifest.clone());
            }
            fallback.claims.entry(key).or_insert_with(|| claim.clone());
        }
    }
    fallback
}
