//! What a Namespace holds. Deleting one deletes all of that, so it is looked at afresh, kind by kind.

use futures::future::join_all;
use serde_json::Value;

use crate::{
    api::{Address, Api, Result},
    kinds::is_generated,
    object::{GroupKind, Json, Key, ObjectId},
    world::Place,
};

/// The objects that would be lost with the Namespace `key`. None if some kind cannot be listed.
pub async fn residents(api: &impl Api, key: &Key) -> Result<Option<Vec<ObjectId>>> {
    let place = Place::Member(key.cluster.clone());
    let (resources, silent) = api.resources(&place).await?;
    let kinds =
        resources.iter().filter(|resource| resource.namespaced && resource.stored && &*resource.kind.kind != "Event");
    let addresses: Vec<Address> = kinds
        .map(|kind| Address {
            place: place.clone(),
            api_version: kind.api_version.as_str().into(),
            id: ObjectId::every(kind.kind.clone(), &key.id.name),
        })
        .collect();
    let mut residents = Vec::new();
    for listing in join_all(addresses.iter().map(|at| api.list(at, ""))).await {
        let objects = match listing {
            Err(error) if error.is_refusal() => return Ok(None),
            listing => listing?.items,
        };
        // What has an owner in this namespace goes with that owner, which is judged itself if it is still here.
        let local = |owner: &Value| {
            let kind = GroupKind::of(owner);
            resources.iter().any(|resource| resource.namespaced && resource.kind == kind)
        };
        let follows = |object: &Value| {
            let owners = object.items("/metadata/ownerReferences");
            let owned = !owners.is_empty() && owners.iter().all(local);
            object.has("/metadata/deletionTimestamp") || (owned && object.text("/kind") != "PersistentVolumeClaim")
        };
        residents.extend(objects.iter().filter(|object| !is_generated(object) && !follows(object)).map(ObjectId::of));
    }
    Ok(silent.is_empty().then_some(residents))
}
