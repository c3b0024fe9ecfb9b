//! The writes of a drain.

use std::sync::Arc;

use futures::future::join_all;
use serde_json::{Value, json};

use super::Executor;
use crate::{
    api::{Address, Api, Result, Write},
    object::{Json, json::ANNOTATIONS, marks},
    plan::spec::EvictionPolicy,
    world::{Live, Place, SoftMark},
};

/// Pods that are written in one step. The rest are in the next.
const AT_ONCE: usize = 16;

impl<A: Api> Executor<'_, A> {
    pub(super) async fn evict(&self, member: &Place, pod: &Live, policy: EvictionPolicy, reason: &str) -> Result<()> {
        let mut object = pod.object.unpack();
        match policy {
            EvictionPolicy::Delete => self.delete(member, &object).await,
            EvictionPolicy::Eviction => {
                let result = self.api.write(member, Write::Evict, &object).await;
                result.and(self.read(&Address::of(member, &object)).await).map(drop)
            }
            EvictionPolicy::SoftEviction => {
                let mark = json!({
                    "timestamp": self.time(),
                    "deleteOptions": {"preconditions": {"uid": pod.uid}},
                    "initiator": marks::initiator(&self.settings.installation),
                    "reason": reason,
                });
                object.set_annotation(marks::SOFT_EVICTION, mark.to_string());
                self.write(member, Write::Replace, &object).await.map(drop)
            }
        }
    }

    pub(super) async fn edit_pods(
        &self,
        member: &Place,
        pods: &[Arc<Live>],
        edit: fn(&Live, &mut Value),
    ) -> Result<()> {
        let write = async |pod: &Arc<Live>| {
            let mut object = pod.object.unpack();
            edit(pod, &mut object);
            self.write(member, Write::Replace, &object).await.map(drop)
        };
        join_all(pods.iter().take(AT_ONCE).map(write)).await.into_iter().collect()
    }
}

/// Gives a pod the highest deletion cost, so that a scale-down takes its replacements first. Its own cost is noted.
pub fn shield(_: &Live, pod: &mut Value) {
    pod.set_annotation(marks::OWN_DELETION_COST, pod.annotation(marks::DELETION_COST).unwrap_or_default().to_owned());
    pod.set_annotation(marks::DELETION_COST, i32::MAX.to_string());
}

/// Undoes [`shield`], and takes back our request for a soft eviction.
pub fn unmark(live: &Live, pod: &mut Value) {
    match pod.annotation(marks::OWN_DELETION_COST).map(str::to_owned) {
        Some(own) if own.is_empty() => pod.unset_keys(ANNOTATIONS, &[marks::DELETION_COST]),
        Some(own) => pod.set_annotation(marks::DELETION_COST, own),
        None => {}
    }
    pod.unset_keys(ANNOTATIONS, &[marks::OWN_DELETION_COST]);
    if live.pod().is_some_and(|pod| pod.mark == Some(SoftMark::Ours)) {
        pod.unset_keys(ANNOTATIONS, &[marks::SOFT_EVICTION]);
    }
}
