//! The operator's loop.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Preconditions},
};
use serde_json::Value;

const MARK: &str = "scheduling.koordinator.sh/soft-eviction";
const HAND_OVER: Duration = Duration::from_secs(1);

pub async fn run(pods: Api<Pod>) {
    loop {
        if let Err(error) = answer(&pods).await {
            eprintln!("{error}");
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn answer(pods: &Api<Pod>) -> Result<(), kube::Error> {
    for pod in pods.list(&ListParams::default()).await? {
        if pod.metadata.deletion_timestamp.is_none() && has_handed_over(&pod) {
            // The mark is taken off when a drain is called off. With these, a pod is deleted only while it has it.
            let preconditions = Some(Preconditions { uid: pod.uid(), resource_version: pod.resource_version() });
            pods.delete(&pod.name_any(), &DeleteParams { preconditions, ..DeleteParams::default() }).await?;
            println!("deleted {}", pod.name_any());
        }
    }
    Ok(())
}

/// A real operator would move leadership or close sessions here. This one only waits.
fn has_handed_over(pod: &Pod) -> bool {
    marked_at(pod).is_some_and(|marked| Timestamp::now() - HAND_OVER >= marked)
}

/// The time is RFC 3339 text. Some tools write Unix seconds instead.
fn marked_at(pod: &Pod) -> Option<Timestamp> {
    let mark: Value = serde_json::from_str(pod.annotations().get(MARK)?).ok()?;
    match mark.get("timestamp")? {
        Value::String(time) => time.parse().ok(),
        seconds => Timestamp::from_second(seconds.as_i64()?).ok(),
    }
}
