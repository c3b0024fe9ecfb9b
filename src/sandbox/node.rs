//! The simulated node. It runs nothing: pods are placed on it and turn Ready, unless an image is tagged `broken`.
//!
//! Objects are plain JSON here, because the code that reads a typed `Pod` is slow to compile.

use std::{path::Path, pin::pin, time::Duration};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::{
    core::v1::{Node, Pod},
    storage::v1::StorageClass,
};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{
        ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, Preconditions,
        WatchEvent, WatchParams,
    },
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::{Value, from_value, json};

use crate::object::Json;

const NODE: &str = "simulated";

pub async fn client(kubeconfig: &Path) -> Result<Client> {
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    config.default_retry = false;
    Ok(config.try_into()?)
}

pub async fn is_ready(client: &Client) -> bool {
    let Ok(request) = http::Request::get("/readyz").body(Vec::new()) else { return false };
    matches!(tokio::time::timeout(Duration::from_secs(5), client.request_text(request)).await, Ok(Ok(_)))
}

/// Adds the node, and a default storage class whose claims wait for their first pod.
pub async fn register(client: &Client) -> Result<()> {
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": NODE, "labels": {"kubernetes.io/hostname": NODE, "kubernetes.io/os": "linux"}},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    for (resource, object) in
        [(ApiResource::erase::<Node>(&()), node), (ApiResource::erase::<StorageClass>(&()), class)]
    {
        let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
        api.create(&PostParams::default(), &from_value(object)?).await?;
    }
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
    let pods = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<Pod>(&()));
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

/// Does the next thing that a scheduler or a kubelet would do for the pod.
async fn tend(client: &Client, pod: &DynamicObject) -> Result<(), kube::Error> {
    let namespace = pod.namespace().unwrap_or_default();
    let pods = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &ApiResource::erase::<Pod>(&()));
    let name = pod.name_any();
    if pod.metadata.deletion_timestamp.is_some() {
        let preconditions = Some(Preconditions { uid: pod.uid(), resource_version: None });
        let now = DeleteParams { grace_period_seconds: Some(0), preconditions, ..DeleteParams::default() };
        pods.delete(&name, &now).await?;
    } else if !pod.data.has("/spec/nodeName") {
        let binding =
            json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": NODE}});
        pods.create_subresource::<_, Value>("binding", &name, &PostParams::default(), &binding).await?;
    } else if let Some(status) = next_status(&pod.data) {
        pods.patch_status(&name, &PatchParams::default(), &status).await?;
    }
    Ok(())
}

/// The patch that starts a pending pod, or says that its image cannot be pulled. None if there is nothing to add.
fn next_status(pod: &Value) -> Option<Patch<Value>> {
    if pod.text("/status/phase") != "Pending" {
        return None;
    }
    let mut containers = pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers"));
    if let Some(broken) = containers.find(|container| container.text("/image").ends_with(":broken")) {
        if pod.has("/status/containerStatuses") {
            return None;
        }
        let stuck = json!({
            "name": broken["name"],
            "image": broken["image"],
            "imageID": "",
            "ready": false,
            "restartCount": 0,
            "state": {"waiting": {"reason": "ImagePullBackOff"}},
        });
        return Some(Patch::Merge(json!({"status": {"containerStatuses": [stuck]}})));
    }
    let keeps_running = pod.text("/spec/restartPolicy") == "Always";
    let ready = json!({
        "type": "Ready",
        "status": if keeps_running { "True" } else { "False" },
        "lastTransitionTime": format!("{:.0}", jiff::Timestamp::now()),
    });
    let phase = if keeps_running { "Running" } else { "Succeeded" };
    Some(Patch::Strategic(json!({"status": {"phase": phase, "conditions": [ready]}})))
}
