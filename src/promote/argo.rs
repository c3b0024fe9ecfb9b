//! Writes the pause for an Argo CD Application, and for the ApplicationSet above it.

use anyhow::Result;
use futures::future::join_all;
use serde_json::{Value, json};

use super::request::Request;
use crate::{
    api::{Address, Api},
    kinds::tools::{self, APPLICATION, SKIP_RECONCILE},
    object::{Cluster, GroupKind, Json, ObjectId, marks},
    plan::{
        spec::{ObjectReference, Pause},
        yaml,
    },
    world::Place,
};

/// The topmost first. `tracked` is the Application as the objects' marks name it.
pub async fn pauses(
    api: &impl Api,
    request: &Request<'_>,
    tracked: &ObjectId,
    warnings: &mut Vec<String>,
) -> Result<Vec<Pause>> {
    let Some((cluster, application)) = find(api, request, tracked).await else {
        warnings.push(format!(
            "Argo CD tracks objects here as the Application {}, which is on no cluster that can be read; set its cluster \
             and namespace in source.pause", tracked.name
        ));
        return Ok(vec![pause(&request.route.cluster, tracked, &tools::pause_application())?]);
    };
    let id = ObjectId::of(&application);
    let mut pauses = Vec::new();
    for owner in
        application.items("/metadata/ownerReferences").iter().filter(|owner| owner.text("/kind") == "ApplicationSet")
    {
        let set = ObjectId::new(GroupKind::of(owner), &id.namespace, owner.text("/name"));
        let live = api.get(&Address::member(&set.on(&cluster), APPLICATION.api_version)).await?;
        pauses.push(pause(&cluster, &set, &preserve_the_pause(&live.unwrap_or_default()))?);
    }
    pauses.push(pause(&cluster, &id, &tools::pause_application())?);
    warnings.push(format!(
        "Argo CD's {id} on {cluster} is paused when the source is retired, for all of its objects; see source.pause"
    ));
    Ok(pauses)
}

/// An ApplicationSet takes off its Applications every annotation that it is not told to preserve. The list is the
/// same for each of them, so that several plans can share this pause.
fn preserve_the_pause(set: &Value) -> Value {
    let mut annotations = set.items("/spec/preservedFields/annotations").to_vec();
    annotations.retain(|key| key != SKIP_RECONCILE && key != marks::PAUSED);
    annotations.extend([SKIP_RECONCILE.into(), marks::PAUSED.into()]);
    json!({"spec": {"preservedFields": {"annotations": annotations}}})
}

fn pause(cluster: &Cluster, id: &ObjectId, patch: &Value) -> Result<Pause> {
    let target = ObjectReference {
        api_version: APPLICATION.api_version.into(),
        kind: id.kind.kind.to_string(),
        namespace: Some(id.namespace.to_string()),
        name: id.name.to_string(),
    };
    Ok(Pause { cluster: Some(cluster.clone()), target, patch: yaml::write(patch)? })
}

/// The best match on any member, or of equal ones the source's. A cluster that cannot be read is passed over.
async fn find(api: &impl Api, request: &Request<'_>, tracked: &ObjectId) -> Option<(Cluster, Value)> {
    let fit = |application: &Value| {
        let deploys_here = application.text("/spec/destination/namespace") == request.namespace;
        (ObjectId::of(application) == *tracked, deploys_here)
    };
    let on = async |cluster: &Cluster| {
        let id = ObjectId::every(tracked.kind.clone(), "");
        let at = Address { place: Place::Member(cluster.clone()), api_version: APPLICATION.api_version.into(), id };
        let mut all = api.list(&at, "").await.ok()?.items;
        // One that deploys to its own cluster, as a namesake on the target may, is not the source's.
        all.retain(|one| {
            one.text("/metadata/name") == &*tracked.name
                && (*cluster == request.route.cluster || !deploys_in_place(one))
        });
        Some((cluster.clone(), all.into_iter().max_by_key(fit)?))
    };
    let on_the_source = on(&request.route.cluster).await;
    if on_the_source.as_ref().is_some_and(|(_, application)| ObjectId::of(application) == *tracked) {
        return on_the_source;
    }
    let others = request.route.members.iter().filter(|member| **member != request.route.cluster);
    let found = join_all(others.map(on)).await.into_iter().chain([on_the_source]).flatten();
    found.max_by_key(|(_, application)| fit(application))
}

fn deploys_in_place(application: &Value) -> bool {
    application.text("/spec/destination/name") == "in-cluster"
        || application.text("/spec/destination/server").contains("kubernetes.default")
}
