//! What a drain, and a status that says why a workload is unhealthy, need to know of a pod.

use serde_json::Value;

use crate::{
    object::{Json, Uid, marks},
    plan::spec::EvictionPolicy,
};

#[derive(Debug)]
pub struct Pod {
    pub name: String,
    pub controller: Option<Uid>,
    /// The Deployment that its ReplicaSet is named after.
    pub deployment: Option<String>,
    pub ready: bool,
    /// It has succeeded or failed.
    pub ended: bool,
    pub local_storage: bool,
    pub volume_claims: bool,
    /// From its label. The inner None is a value that is not a policy.
    pub policy: Option<Option<EvictionPolicy>>,
    pub mark: Option<SoftMark>,
    /// It has our deletion cost, so that a scale-down takes its replacements first.
    pub shielded: bool,
    /// Why it is not running, such as `ImagePullBackOff`.
    pub waiting: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SoftMark {
    Ours,
    Theirs,
}

impl Pod {
    pub fn new(pod: &Value, installation: &str) -> Self {
        let controller = pod.items("/metadata/ownerReferences").iter().find(|owner| owner.flag("/controller"));
        let deployment = controller.filter(|owner| owner.text("/kind") == "ReplicaSet").and_then(|set| {
            set.text("/name").strip_suffix(pod.label("pod-template-hash")?)?.strip_suffix('-').map(str::to_owned)
        });
        let has_volume =
            |kinds: &[&str]| pod.items("/spec/volumes").iter().any(|v| kinds.iter().any(|kind| v.has(kind)));
        let ours = |mark: &str| {
            serde_json::from_str::<Value>(mark)
                .is_ok_and(|mark| mark.text("/initiator") == marks::initiator(installation))
        };
        let containers =
            pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"));
        let unscheduled = pod.condition("PodScheduled").filter(|condition| condition.text("/status") == "False");
        let reasons = containers.map(|container| container.text("/state/waiting/reason"));
        let mut reasons = reasons.chain(unscheduled.map(|condition| condition.text("/reason")));
        Self {
            name: pod.text("/metadata/name").into(),
            controller: controller.map(|owner| owner.text("/uid").into()),
            deployment,
            ready: pod.condition_is("Ready") == Some(true),
            ended: matches!(pod.text("/status/phase"), "Succeeded" | "Failed"),
            local_storage: has_volume(&["/emptyDir", "/hostPath"]),
            volume_claims: has_volume(&["/persistentVolumeClaim"]),
            policy: pod.label(marks::EVICT_POLICY).map(|label| serde_json::from_value(label.into()).ok()),
            mark: pod
                .annotation(marks::SOFT_EVICTION)
                .map(|mark| if ours(mark) { SoftMark::Ours } else { SoftMark::Theirs }),
            shielded: pod.annotation(marks::OWN_DELETION_COST).is_some(),
            waiting: reasons.find(|reason| !reason.is_empty() && *reason != "PodInitializing").map(Into::into),
        }
    }

    /// A StatefulSet's pods end in theirs.
    pub fn ordinal(&self) -> Option<i64> {
        self.name.rsplit('-').next()?.parse().ok()
    }
}
