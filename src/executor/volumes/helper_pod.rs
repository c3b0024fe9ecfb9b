//! The pod that mounts one claim and waits, so that rsync can be run in it. It takes after the workload's own pods.

use serde_json::{Value, json};

use super::user::User;
use crate::{
    api::{HELPER_CONTAINER, MOUNT_PATH},
    kinds::{Kind, neighbour::POD, volumes},
    object::{Digest, GroupKind, Json, Key, ObjectId, marks},
    planner::CopySide,
};

/// Labels that tell the helpers of one workload, and of one pod of it.
const WORKLOAD: &str = "homeward.dev/helper-for-workload";
const ORDINAL: &str = "homeward.dev/helper-for-ordinal";

/// If Homeward is stopped and never comes back, the pod ends after an hour in which nothing ran in it. That frees the
/// volume. A shell that is process 1 would ignore TERM without the trap.
const WAIT: &str = "trap exit TERM; idle=0; while [ $idle -lt 720 ]; do sleep 5 & wait; idle=$((idle + 1)); \
    for name in /proc/[0-9]*/comm; do read name <$name && [ $name = rsync ] && idle=0; done 2>/dev/null; done";

/// The `baseline` Pod Security Standard allows all of these.
const TO_READ_ANY_FILE: [&str; 1] = ["DAC_OVERRIDE"];
const TO_WRITE_ANY_FILE: [&str; 6] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Sends,
    Receives,
}

pub struct HelperPod<'a> {
    pub side: &'a CopySide,
    pub part: Part,
    pub image: &'a str,
    pub installation: &'a str,
    /// The claim, and the pods that mount it, as they have just been read.
    pub claim: Value,
    pub users: Vec<Value>,
}

/// A claim has one helper pod at a time, so a new process finds what an earlier one has left.
pub fn key(claim: &Key) -> Key {
    let name = format!("homeward-copy-{}", Digest::of_bytes(claim.id.name.as_bytes()).short());
    ObjectId::new(POD.kind(), &claim.id.namespace, &name).on(&claim.cluster)
}

impl HelperPod<'_> {
    fn workloads_pod(&self) -> Value {
        let workload = self.side.workload.unpack();
        workload.at(Kind::of(&GroupKind::of(&workload)).pod.unwrap_or_default()).clone()
    }

    /// The workload's container that mounts the claim.
    fn workloads_container<'p>(&self, pod_spec: &'p Value) -> &'p Value {
        let mount = &self.side.mount;
        let is_the_claim = |volume: &&Value| volume.text("/persistentVolumeClaim/claimName") == &*mount.claim.name;
        let by_name = pod_spec.items("/volumes").iter().find(is_the_claim).map(|volume| volume.text("/name"));
        let volume = mount.made_from.as_ref().map(|(template, _)| template.as_str()).or(by_name);
        let mounts_it =
            |container: &&Value| container.items("/volumeMounts").iter().any(|one| Some(one.text("/name")) == volume);
        pod_spec.items("/containers").iter().find(mounts_it).unwrap_or(pod_spec.at("/containers/0"))
    }

    pub fn workloads_user(&self) -> User {
        let spec = self.workloads_pod();
        let container = self.workloads_container(&spec);
        let mut statuses = self.users.iter().flat_map(|pod| pod.items("/status/containerStatuses"));
        let status = statuses.find(|status| status["name"] == container["name"]).unwrap_or(&Value::Null);
        User::of(&spec, container, status.at("/user/linux"))
    }

    pub fn manifest(&self, user: &User) -> Value {
        let workload = self.workloads_pod();
        let like = self.workloads_container(&workload);
        let Key { id, .. } = key(&self.side.claim);
        let mut pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": id.name,
                "namespace": id.namespace,
                "labels": {marks::VOLUME_HELPER: self.installation, "sidecar.istio.io/inject": "false"},
                "annotations": {"linkerd.io/inject": "disabled"},
            },
            "spec": {
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 1,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "containers": [{
                    "name": HELPER_CONTAINER,
                    "image": self.image,
                    "command": ["sh", "-c", WAIT],
                    "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
                    "volumeMounts": [{"name": "volume", "mountPath": MOUNT_PATH, "readOnly": self.part == Part::Sends}],
                }],
                "volumes": [{"name": "volume", "persistentVolumeClaim": {"claimName": self.side.claim.id.name}}],
            },
        });
        for field in ["/serviceAccountName", "/imagePullSecrets", "/tolerations", "/priorityClassName", "/hostUsers"] {
            copy(&workload, field, &mut pod, &format!("/spec{field}"));
        }
        // A quota may demand these.
        for limit in ["/resources/limits/cpu", "/resources/limits/memory"] {
            copy(like, limit, &mut pod["spec"]["containers"][0], limit);
        }
        self.secure(&mut pod, &workload, user);
        self.place(&mut pod, &workload);
        pod
    }

    /// For a namespace whose LimitRange does not allow a pod so small.
    pub fn as_large_as_the_workload(&self, mut pod: Value) -> Value {
        let workload = self.workloads_pod();
        let container = &mut pod["spec"]["containers"][0];
        container.unset("/resources/requests");
        for request in ["/resources/requests/cpu", "/resources/requests/memory"] {
            copy(self.workloads_container(&workload), request, container, request);
        }
        pod
    }

    fn secure(&self, pod: &mut Value, workload: &Value, user: &User) {
        let mut of_pod = json!({"seccompProfile": {"type": "RuntimeDefault"}});
        let mut of_container = json!({
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        });
        // Mounting under another SELinux label would lock the workload out of its files.
        for holder in [workload, self.workloads_container(workload)] {
            copy(holder, "/securityContext/seLinuxOptions", &mut of_pod, "/seLinuxOptions");
            copy(holder, "/securityContext/runAsGroup", &mut of_pod, "/runAsGroup");
        }
        match user {
            User::Root => {
                let rights = if self.part == Part::Sends { &TO_READ_ANY_FILE[..] } else { &TO_WRITE_ANY_FILE };
                of_pod.set("/runAsUser", 0);
                of_container.set("/capabilities/add", rights);
            }
            User::Ordinary(id, groups) => {
                of_pod.set("/runAsUser", *id);
                of_pod.set("/runAsNonRoot", true);
                of_pod.set("/supplementalGroups", json!(groups));
                // A kubelet changes a volume's modes for an fsGroup. That must not happen under a running workload.
                if self.part == Part::Receives {
                    copy(workload, "/securityContext/fsGroup", &mut of_pod, "/fsGroup");
                    of_pod.set("/fsGroupChangePolicy", "OnRootMismatch");
                }
            }
        }
        pod["spec"]["securityContext"] = of_pod;
        pod["spec"]["containers"][0]["securityContext"] = of_container;
    }

    fn place(&self, pod: &mut Value, workload: &Value) {
        // Most claims can be mounted on only one node at a time. Naming it also gets past a cordon.
        let node = self.users.iter().map(|user| user.text("/spec/nodeName")).find(|node| !node.is_empty());
        if let Some(node) = node.filter(|_| !volumes::has_access_mode(&self.claim, "ReadWriteMany")) {
            return pod.set("/spec/nodeName", node);
        }
        copy(workload, "/nodeSelector", pod, "/spec/nodeSelector");
        copy(workload, "/affinity/nodeAffinity", pod, "/spec/affinity/nodeAffinity");
        let owner = Digest::of_bytes(ObjectId::of(&self.side.workload.unpack()).to_string().as_bytes()).short();
        let ordinal = self.side.mount.made_from.as_ref().map_or("any".into(), |(_, ordinal)| ordinal.to_string());
        pod.set_label(WORKLOAD, &owner);
        pod.set_label(ORDINAL, &ordinal);
        if !self.claim.has("/spec/volumeName") {
            place_as_the_workload_would_be(pod, workload, &owner, &ordinal);
        }
    }
}

/// A new volume is made where its first pod runs, and may be tied to that node or zone for good. So the helpers for one
/// of the workload's pods stay together, and those for different pods keep apart as those pods will.
fn place_as_the_workload_would_be(pod: &mut Value, workload: &Value, owner: &str, ordinal: &str) {
    let together = json!({
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {WORKLOAD: owner, ORDINAL: ordinal}},
    });
    pod.set("/spec/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution", json!([together]));
    if ordinal == "any" {
        return;
    }
    let others = json!({
        "matchLabels": {WORKLOAD: owner},
        "matchExpressions": [{"key": ORDINAL, "operator": "NotIn", "values": [ordinal, "any"]}],
    });
    let apart = |term: &Value| json!({"topologyKey": term["topologyKey"], "labelSelector": others});
    let rules = workload.at("/affinity/podAntiAffinity");
    let required: Vec<Value> =
        rules.items("/requiredDuringSchedulingIgnoredDuringExecution").iter().map(apart).collect();
    let wishes =
        rules.items("/preferredDuringSchedulingIgnoredDuringExecution").iter().map(|wish| &wish["podAffinityTerm"]);
    let by_default =
        [json!({"topologyKey": "topology.kubernetes.io/zone"}), json!({"topologyKey": "kubernetes.io/hostname"})];
    let wishes = wishes.chain(workload.items("/topologySpreadConstraints")).chain(&by_default);
    let preferred: Vec<Value> = wishes.map(|term| json!({"weight": 100, "podAffinityTerm": apart(term)})).collect();
    let rules = json!({
        "requiredDuringSchedulingIgnoredDuringExecution": required,
        "preferredDuringSchedulingIgnoredDuringExecution": preferred,
    });
    pod.set("/spec/affinity/podAntiAffinity", rules);
}

fn copy(from: &Value, field: &str, to: &mut Value, as_field: &str) {
    if from.has(field) {
        to.set(as_field, from.at(field).clone());
    }
}
