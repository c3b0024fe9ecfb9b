//! The Secrets of a Helm release: one for each revision, and those that its chart made. No pod need name any of them,
//! but without them Helm would not know the release on the target.

use crate::{
    kinds::{helm, neighbour::SECRET},
    object::{Cluster, Json, Key, ObjectId},
    plan::{HelmRelease, Manifest},
    world::{Live, World},
};

/// The Key for every Secret beside the release.
pub fn all_secrets(release: &HelmRelease, cluster: &Cluster) -> Key {
    ObjectId::every(SECRET.kind(), &release.namespace).on(cluster)
}

/// Those of the release, as far as they have been listed.
pub fn secrets_on(world: &World, release: &HelmRelease, cluster: &Cluster) -> Vec<ObjectId> {
    let all = all_secrets(release, cluster);
    let own = world.members.all(&all).filter(|(key, live)| is_a_revision(&key.id, release) || has_made(release, live));
    own.map(|(key, _)| key.id.clone()).collect()
}

pub fn has_made(release: &HelmRelease, live: &Live) -> bool {
    live.deployers.as_ref().and_then(|deployers| deployers.release.as_deref()) == Some(&release.name)
}

pub fn is_a_copy_from(release: &HelmRelease, copy: &Manifest) -> bool {
    let is_marked = || copy.object.unpack().annotation(helm::RELEASE_NAME) == Some(&release.name);
    copy.id.is_secret() && *copy.id.namespace == release.namespace && (is_a_revision(&copy.id, release) || is_marked())
}

pub fn is_a_revision(id: &ObjectId, release: &HelmRelease) -> bool {
    helm::revision_in(id).is_some_and(|(name, _)| name == release.name)
}
