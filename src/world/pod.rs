//! What a drain, and a status that says why a workload is unhealthy, need to know of a pod.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    kinds,
    object::{GroupKind, Json, ObjectId, Uid, marks},
    plan::spec::EvictionPolicy,
};

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    pub controller: Option<Uid>,
    /// Its controller, or the Deployment that its ReplicaSet is named after.
    pub workload: Option<ObjectId>,
    pub ready: bool,
    /// Of all its containers.
    pub restarts: u32,
    /// It has succeeded or failed.
    pub ended: bool,
    pub local_storage: bool,
    pub volume_claims: bool,
    /// It is one of our own, and copies a volume.
    pub is_a_helper: bool,
    /// From its label. The inner None is a value that is not a policy.
    pub policy: Option<Option<EvictionPolicy>>,
    pub eviction_cost: i32,
    pub mark: Option<SoftMark>,
    /// It has our deletion cost, so that a scale-down takes its replacements first.
    pub shielded: bool,
    /// Why it is not running, such as `ImagePullBackOff`.
    pub waiting: Option<String>,
    /// The revision of its StatefulSet that it was made from.
    pub revision: Option<String>,
    /// The ConfigMaps, Secrets, account and claims that it names.
    pub needs: Vec<ObjectId>,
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
        let namespace = pod.text("/metadata/namespace");
        let workload = match deployment {
            Some(name) => Some(ObjectId::new(GroupKind::new("apps", "Deployment"), namespace, &name)),
            None => controller.map(|owner| ObjectId::new(GroupKind::of(owner), namespace, owner.text("/name"))),
        };
        let has_volume =
            |kinds: &[&str]| pod.items("/spec/volumes").iter().any(|v| kinds.iter().any(|kind| v.has(kind)));
        let ours = |mark: &str| {
            serde_json::from_str::<Value>(mark)
                .is_ok_and(|mark| mark.text("/initiator") == marks::initiator(installation))
        };
        let containers =
            pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"));
        let restarts = containers.clone().filter_map(|container| u32::try_from(container.int("/restartCount")?).ok());
        let unscheduled = pod.condition("PodScheduled").filter(|condition| condition.text("/status") == "False");
        let reasons = containers.map(|container| container.text("/state/waiting/reason"));
        let mut reasons = reasons.chain(unscheduled.map(|condition| condition.text("/reason")));
        Self {
            name: pod.text("/metadata/name").into(),
            controller: controller.map(|owner| owner.text("/uid").into()),
            workload,
            ready: pod.condition_is("Ready") == Some(true),
            restarts: restarts.fold(0, u32::saturating_add),
            ended: matches!(pod.text("/status/phase"), "Succeeded" | "Failed"),
            local_storage: has_volume(&["/emptyDir", "/hostPath"]),
            volume_claims: has_volume(&["/persistentVolumeClaim"]),
            is_a_helper: pod.label(marks::VOLUME_HELPER) == Some(installation),
            policy: pod.label(marks::EVICT_POLICY).map(|label| serde_json::from_value(label.into()).ok()),
            eviction_cost: pod.annotation(marks::EVICTION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0),
            mark: pod
                .annotation(marks::SOFT_EVICTION)
                .map(|mark| if ours(mark) { SoftMark::Ours } else { SoftMark::Theirs }),
            shielded: pod.annotation(marks::OWN_DELETION_COST).is_some(),
            waiting: reasons.find(|reason| !reason.is_empty() && *reason != "PodInitializing").map(Into::into),
            revision: pod.label("controller-revision-hash").map(Into::into),
            needs: kinds::references(pod).into_iter().map(|reference| reference.id).collect(),
        }
    }

    /// Whether it may write to the volume claim, now or once it has started. A helper pod does not count.
    pub fn uses(&self, claim: &ObjectId) -> bool {
        !self.ended && !self.is_a_helper && self.needs.contains(claim)
    }

    /// Whether one of `owners` controls it. A Deployment's pods are known by name, since they are its ReplicaSets'.
    pub fn is_of(&self, workload: &ObjectId, owners: &BTreeSet<Uid>) -> bool {
        self.controller.as_ref().is_some_and(|controller| owners.contains(controller))
            || (self.workload.as_ref() == Some(workload) && workload.kind.is("apps", "Deployment"))
    }

    /// A StatefulSet's pods end in theirs.
    pub fn ordinal(&self) -> Option<i64> {
        self.name.rsplit('-').next()?.parse().ok()
    }
}
