//! The simulated node. It runs nothing: pods are placed on it and turn Ready, unless an image is tagged `broken`.

use std::{path::Path, pin::pin, time::Duration};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::{
    core::v1::{Node, Pod},
    storage::v1::StorageClass,
};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, WatchEvent, WatchParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::{from_value, json};

const NODE: &str = "simulated";

pub async fn client(kubeconfig: &Path) -> Result<Client> {
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &KubeConfigOptions::default()).await?;
    (config.proxy_url, config.default_retry) = (None, false);
    Ok(config.try_into()?)
}

pub async fn is_ready(client: &Client) -> bool {
    let Ok(request) = http::Request::get("/readyz").body(Vec::new()) else { return false };
    matches!(tokio::time::timeout(Duration::from_secs(5), client.request_text(request)).await, Ok(Ok(_)))
}

/// Adds the node, and a default storage class whose claims wait for their first pod.
pub async fn register(client: &Client) -> Result<()> {
    let node: Node = from_value(json!({
        "metadata": {"name": NODE, "labels": {"kubernetes.io/hostname": NODE, "kubernetes.io/os": "linux"}},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    }))?;
    let class: StorageClass = from_value(json!({
        "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    }))?;
    Api::all(client.clone()).create(&PostParams::default(), &node).await?;
    Api::all(client.clone()).create(&PostParams::default(), &class).await?;
    Ok(())
}

pub async fn run(client: Client) {
    loop {
        // After any failure, a fresh list finds whatever was missed.
        follow(&client).await.ok();
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn follow(client: &Client) -> Result<()> {
    let pods: Api<Pod> = Api::all(client.clone());
    let listed = pods.list(&ListParams::default()).await?;
    let version = listed.metadata.resource_version.unwrap_or_default();
    let watch = pods.watch(&WatchParams::default(), &version).await?;
    let mut events = pin!(futures::stream::iter(listed.items).map(|pod| Ok(WatchEvent::Added(pod))).chain(watch));
    while let Some(event) = events.try_next().await? {
        match event {
            WatchEvent::Added(pod) | WatchEvent::Modified(pod) => match tend(client, &pod).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
                result => result?,
            },
            WatchEvent::Error(status) => anyhow::bail!("{status}"),
            _ => {}
        }
    }
    Ok(())
}

async fn tend(client: &Client, pod: &Pod) -> Result<(), kube::Error> {
    let (pods, name) = (Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default()), pod.name_any());
    let (spec, status) = (pod.spec.clone().unwrap_or_default(), pod.status.clone().unwrap_or_default());
    if pod.metadata.deletion_timestamp.is_some() {
        let preconditions = Some(kube::api::Preconditions { uid: pod.uid(), resource_version: None });
        let now = DeleteParams { grace_period_seconds: Some(0), preconditions, ..DeleteParams::default() };
        return pods.delete(&name, &now).await.map(drop);
    }
    if spec.node_name.is_none() {
        let binding =
            json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": NODE}});
        return pods
            .create_subresource::<_, serde_json::Value>("binding", &name, &PostParams::default(), &binding)
            .await
            .map(drop);
    }
    let mut containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let broken = containers.find(|container| container.image.as_ref().is_some_and(|image| image.ends_with(":broken")));
    if status.phase.as_deref() != Some("Pending") || (broken.is_some() && status.container_statuses.is_some()) {
        return Ok(());
    }
    if let Some(container) = broken {
        let state = json!({"waiting": {"reason": "ImagePullBackOff"}});
        let stuck = json!({"name": container.name, "image": container.image, "imageID": "", "ready": false, "restartCount": 0, "state": state});
        let status = json!({"status": {"containerStatuses": [stuck]}});
        return pods.patch_status(&name, &PatchParams::default(), &Patch::Merge(status)).await.map(drop);
    }
    let serves = spec.restart_policy.as_deref() == Some("Always");
    let ready = json!({"type": "Ready", "status": if serves { "True" } else { "False" }, "lastTransitionTime": format!("{:.0}", jiff::Timestamp::now())});
    let status = json!({"status": {"phase": if serves { "Running" } else { "Succeeded" }, "conditions": [ready]}});
    pods.patch_status(&name, &PatchParams::default(), &Patch::Strategic(status)).await.map(drop)
}
