//! Creates what an installation needs on its hub. It writes nothing if that is all there.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    api::{Address, Api, Cause, Kube, Write},
    object::{Json, ObjectId},
    state::schema::{self, REVISION_ANNOTATION},
    world::Place,
};

pub async fn install(api: &Kube, namespace: &str) -> Result<()> {
    // Without this label Karmada would copy the namespace to every member.
    let labels = json!({"namespace.karmada.io/skip-auto-propagation": "true"});
    ensure(api, json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}}))
        .await?;
    let mut crds = vec![schema::migration_crd()];
    if !api.is_karmada() {
        crds.push(schema::work_crd());
    }
    for crd in crds {
        let api_version = format!("{}/{}", crd.text("/spec/group"), crd.text("/spec/versions/0/name"));
        let kind = Address::hub(&api_version, crd.text("/spec/names/kind"), "", "");
        ensure(api, crd).await?;
        let served = async {
            // Discovery fails for a moment while a new group is being set up.
            while api.serves(&kind).await != Ok(true) {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let in_time = tokio::time::timeout(Duration::from_secs(20), served).await.is_ok();
        ensure!(in_time, "the hub does not serve {} in {api_version}; apply its CRD from schemas/", kind.id.kind.kind);
    }
    Ok(())
}

/// Creates the object, or replaces one that an earlier release of Homeward installed.
async fn ensure(api: &Kube, mut object: Value) -> Result<()> {
    let revision =
        |object: &Value| object.annotation(REVISION_ANNOTATION).and_then(|number| number.parse::<u32>().ok());
    let how = match api.get(&Address::of(&Place::Hub, &object)).await {
        // An account that may not look is expected to have had it installed by someone who may.
        Err(error) if error.cause == Cause::Forbidden => return Ok(()),
        Err(error) => return Err(error).context("reading the hub"),
        Ok(None) => Write::Create,
        Ok(Some(stored)) if revision(&stored).is_some() && revision(&stored) < revision(&object) => {
            object.set("/metadata/resourceVersion", stored.text("/metadata/resourceVersion"));
            Write::Replace
        }
        Ok(Some(_)) => return Ok(()),
    };
    match api.write(&Place::Hub, how, &object).await {
        Err(error) if error.cause != Cause::Stale => {
            Err(error).with_context(|| format!("installing {} on the hub", ObjectId::of(&object)))
        }
        _ => Ok(()),
    }
}
