//! Reading how things stand: the plan's holds and message, the pods, and what the clusters contain.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Ran, Snapshot, Story, eventually, for_a_while, text};

#[track_caller]
pub fn assert_same(expected: &Snapshot, actual: &Snapshot) {
    let [expected, actual] = [expected, actual].map(|snapshot| serde_yaml::to_string(snapshot).unwrap());
    assert!(
        expected == actual,
        "the clusters differ:\n{}",
        similar::TextDiff::from_lines(&expected, &actual).unified_diff()
    );
}

impl Story {
    pub fn message(&self) -> String {
        text(&self.status("shop")["message"]).into()
    }

    /// The message of the plan's hold with this reason, if it has one.
    pub fn hold(&self, reason: &str) -> Option<String> {
        let status = self.status("shop");
        let hold = status["holds"].as_array()?.iter().find(|hold| hold["reason"] == reason)?;
        Some(text(&hold["message"]).into())
    }

    #[track_caller]
    pub fn await_hold(&self, reason: &str) -> String {
        eventually(&format!("the plan is held as {reason}"), || self.hold(reason).is_some());
        self.hold(reason).unwrap()
    }

    /// Syncs, and checks that it ends at a hold with this reason.
    #[track_caller]
    pub fn sync_holds(&self, reason: &str) -> Ran {
        let ran = self.sync().exits(3);
        assert!(self.hold(reason).is_some(), "the plan is not held as {reason}:\n{}{}", ran.err, ran.out);
        ran
    }

    #[track_caller]
    pub fn approve_and_sync(&self) {
        self.run("approve shop").exits(0).says("approved");
        self.sync().exits(0);
    }

    /// Syncs, and checks that a daemon then comes to rest: it asks no member anything, and writes no Work.
    #[track_caller]
    pub fn assert_settles(&self) {
        self.run("sync --timeout 30s").exits(0);
        let daemon = self.daemon();
        daemon.await_log("shop: Ready");
        let is_to_a_member = |line: &&str| {
            line.starts_with("homeward_cluster_requests_total") && !line.contains("watch") && !line.contains("(hub)")
        };
        let activity = || {
            let mut counts: Vec<String> =
                daemon.get("/metrics").1.lines().filter(is_to_a_member).map(String::from).collect();
            counts.extend(self.works().iter().map(|work| work["metadata"]["resourceVersion"].to_string()));
            counts.sort();
            counts
        };
        eventually("it is at rest", || {
            let before = activity();
            std::thread::sleep(Duration::from_secs(1));
            activity() == before
        });
        let at_rest = activity();
        for_a_while("nothing is written", || activity() == at_rest);
        daemon.stop().exits(0);
    }

    /// The pods of a workload, those that are ending too.
    pub fn pods_of(&self, cluster: &str, workload: &str) -> Vec<Value> {
        let mut pods = self.clusters.list(cluster, "Pod", &self.ns);
        pods.retain(|pod| pod["metadata"]["labels"]["app"] == workload);
        pods
    }

    /// The image of each pod of a workload that is Ready and not ending.
    pub fn serving(&self, cluster: &str, workload: &str) -> Vec<String> {
        let serves = |pod: &&Value| {
            let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            pod["metadata"]["deletionTimestamp"].is_null()
                && conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
        };
        let image = |pod: &Value| text(&pod["spec"]["containers"][0]["image"]).to_owned();
        self.pods_of(cluster, workload).iter().filter(serves).map(image).collect()
    }

    /// As a kubelet reports a container of `web` that was Ready again before anyone looked.
    pub fn restart_a_container(&self, cluster: &str) {
        let pod = self.pods_of(cluster, "web").remove(0);
        let container = "{name: app, image: 'app:1', imageID: '', ready: true, restartCount: 1, state: {running: {}}}";
        let status = format!("Pod/{}/status", text(&pod["metadata"]["name"]));
        self.patch(cluster, &status, &format!("status: {{containerStatuses: [{container}]}}"));
    }

    pub fn is_terminating(&self, cluster: &str, object: &str) -> bool {
        self.get(cluster, object)["metadata"]["deletionTimestamp"].is_string()
    }

    /// The metadata, in flow style, that makes another object a dependent of this one.
    pub fn owned_by(&self, cluster: &str, object: &str) -> String {
        let owner = self.get(cluster, object);
        let reference = json!({
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "name": owner["metadata"]["name"],
            "uid": owner["metadata"]["uid"],
        });
        format!("ownerReferences: [{reference}]")
    }

    /// A snapshot that is the same after objects have been deleted and restored. It has no UIDs or Service addresses,
    /// and says of each owner reference only whether it has the UID of the owner that is there now.
    pub fn contents(&self) -> Snapshot {
        let snapshot = self.snapshot();
        let mut contents = snapshot.clone();
        for (name, object) in &mut contents {
            let (cluster, _) = name.split_once(' ').unwrap();
            object["metadata"].as_object_mut().unwrap().remove("uid");
            if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) {
                spec.retain(|field, _| !field.starts_with("clusterIP"));
            }
            let references = object.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut);
            for reference in references.into_iter().flatten() {
                let owner = format!("{cluster} {}/{}", text(&reference["kind"]), text(&reference["name"]));
                let linked = snapshot.get(&owner).is_some_and(|owner| owner["metadata"]["uid"] == reference["uid"]);
                reference["uid"] = json!(if linked { "linked" } else { "dangling" });
            }
        }
        contents
    }

    /// As `assert_back_at`, for [`Self::contents`].
    #[track_caller]
    pub fn assert_restored(&self, contents: &Snapshot) {
        assert_same(contents, &self.contents());
        assert!(self.hub_is_empty(), "the hub is not empty");
    }
}
