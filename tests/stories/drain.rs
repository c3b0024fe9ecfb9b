//! Draining the source pod by pod.

#[path = "../../examples/operator/answer.rs"]
mod operator;

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
};

use serde_json::{Value, json};

use crate::harness::*;

const MARK: &str = "scheduling.koordinator.sh/soft-eviction";

fn draining(retire: &str, eviction: &str) -> String {
    format!("source: {{cluster: blue, retire: {retire}, eviction: {{{eviction}}}}}, {TO_GREEN}")
}

/// `manifest` runs on blue, with this many ready pods, and is in Git.
fn running(manifest: &str, pods: usize) -> Story {
    let story = Story::new();
    story.create(BLUE, manifest);
    story.create(GREEN, "");
    story.repo.commit(&[(MANIFESTS, manifest)]);
    eventually("the pods are ready", || ready(story.clusters, BLUE, &story.ns) == pods);
    story
}

fn start(story: &Story, eviction: &str) {
    story.repo.commit(&[(PLAN, &plan("shop", &draining("ScaleToZero", eviction)))]);
}

fn ready(clusters: &Clusters, cluster: &str, namespace: &str) -> usize {
    let is_ready = |pod: &&Value| {
        let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
        pod["metadata"]["deletionTimestamp"].is_null()
            && conditions.any(|c| c["type"] == "Ready" && c["status"] == "True")
    };
    clusters.list(cluster, "Pod", namespace).iter().filter(is_ready).count()
}

fn names(story: &Story, wanted: impl Fn(&Value) -> bool) -> Vec<String> {
    let pods = story.clusters.list(BLUE, "Pod", &story.ns);
    pods.iter().filter(|pod| wanted(&pod["metadata"])).map(|pod| text(&pod["metadata"]["name"]).to_owned()).collect()
}

fn marked(story: &Story) -> Vec<String> {
    names(story, |metadata| metadata["annotations"][MARK].is_string())
}

#[track_caller]
fn await_marks(story: &Story, count: usize) -> Vec<String> {
    eventually(&format!("{count} pods are marked"), || marked(story).len() == count);
    for_a_while("no more are", || marked(story).len() == count);
    marked(story)
}

fn set_ready(story: &Story, pod: &str, status: &str) {
    story.patch(
        BLUE,
        &format!("Pod/{pod}/status"),
        &format!("status: {{conditions: [{{type: Ready, status: '{status}'}}]}}"),
    );
}

fn keeps_its_capacity(retire: &str, policy: &str) {
    let story = running(&web("app:1", 4), 4);
    let start = story.snapshot();
    let over = AtomicBool::new(false);
    let clusters = story.clusters;
    let ns = story.ns.clone();
    let operators = [BLUE, GREEN]
        .map(|cluster| clusters.spawn(cluster, |client| operator::run(kube::Api::namespaced(client, &ns))));
    let samples = std::thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let sample = || {
                let [before, green, after] = [BLUE, GREEN, BLUE].map(|cluster| ready(clusters, cluster, &ns));
                let replicas = [BLUE, GREEN].map(|cluster| {
                    let web = clusters.get(cluster, "Deployment", &ns, "web").unwrap_or_default();
                    web["spec"]["replicas"].as_i64().unwrap_or(0)
                });
                (before.max(after) + green, replicas)
            };
            std::iter::repeat_with(sample).take_while(|_| !over.load(Ordering::Relaxed)).collect::<Vec<_>>()
        });
        story
            .repo
            .commit(&[(PLAN, &plan("shop", &draining(retire, &format!("evictionPolicy: {policy}, evictQPS: 1"))))]);
        let forward = story.sync();
        let left = story.pods(BLUE);
        story.repo.revert();
        let back = story.sync();
        over.store(true, Ordering::Relaxed);
        forward.exits(0);
        back.exits(0);
        assert!(left.is_empty() || retire == "Delete");
        sampler.join().unwrap()
    });
    operators.iter().for_each(|operator| operator.abort());
    assert_eq!(samples.iter().map(|(total, _)| *total).min(), Some(4), "{samples:?}");
    // The move takes blue down pod by pod, and the revert does the same to green.
    for side in 0..2 {
        assert_eq!(samples.iter().map(|(_, replicas)| replicas[side]).collect::<BTreeSet<_>>(), (0..=4).collect());
    }
    let web = |snapshot: &Snapshot| snapshot["blue Deployment/web"]["spec"].clone();
    assert_eq!((web(&story.snapshot()), story.hub_is_empty()), (web(&start), true));
    story.assert_unmarked(BLUE, "Deployment/web");
}

#[test]
fn ready_pods_never_fall_below_the_start_with_eviction() {
    keeps_its_capacity("ScaleToZero", "Eviction");
}

#[test]
fn ready_pods_never_fall_below_the_start_with_deletion() {
    keeps_its_capacity("Delete", "Delete");
}

#[test]
fn ready_pods_never_fall_below_the_start_with_soft_eviction_and_the_example_operator() {
    keeps_its_capacity("ScaleToZero", "SoftEviction");
}

#[test]
fn a_scale_down_spares_pods_that_wait_for_their_owner_and_a_revert_takes_only_our_marks_off() {
    let story = running(&web("app:1", 4), 4);
    let before = story.snapshot();
    let all = names(&story, |_| true);
    let theirs = r#"{"timestamp": 1700000000, "initiator": "descheduler"}"#;
    story.patch(BLUE, &format!("Pod/{}", all[0]), &json!({"metadata": {"annotations": {MARK: theirs}}}).to_string());
    story.patch(
        BLUE,
        &format!("Pod/{}", all[3]),
        "metadata: {annotations: {controller.kubernetes.io/pod-deletion-cost: '-5'}}",
    );
    start(&story, "evictionPolicy: SoftEviction, maxUnavailable: 75%");
    let daemon = story.daemon();
    assert_eq!(await_marks(&story, 3), all[..3]);
    let mark: Value =
        serde_json::from_str(text(&story.get(BLUE, &format!("Pod/{}", all[1]))["metadata"]["annotations"][MARK]))
            .unwrap();
    assert!(text(&mark["timestamp"]).parse::<jiff::Timestamp>().is_ok() && mark["deleteOptions"].is_object());
    assert!(text(&mark["initiator"]).starts_with("homeward") && text(&mark["reason"]).contains("shop"));

    daemon.stop();
    story.delete(BLUE, &format!("Pod/{}", all[1]));
    eventually("it is replaced", || ready(story.clusters, BLUE, &story.ns) == 4);
    let _daemon = story.daemon();
    eventually("the replacement has gone", || story.pods(BLUE).len() == 3);
    assert_eq!(
        (await_marks(&story, 3), story.replicas(BLUE)),
        ([0, 2, 3].map(|index| all[index].clone()).into(), json!(3))
    );

    let on_green = story.clusters.spawn(GREEN, |client| operator::run(kube::Api::namespaced(client, &story.ns)));
    story.repo.revert();
    eventually("the hub is empty", || story.hub_is_empty());
    on_green.abort();
    story.assert_back_at(&before);
    let annotations = |index: usize| story.get(BLUE, &format!("Pod/{}", all[index]))["metadata"]["annotations"].clone();
    assert_eq!(
        [0, 2, 3].map(annotations),
        [json!({MARK: theirs}), json!(null), json!({"controller.kubernetes.io/pod-deletion-cost": "-5"})]
    );
}

#[test]
fn a_tenth_of_four_pods_is_one_at_a_time_and_unready_pods_count() {
    let story = running(&web("app:1", 4), 4);
    let all = names(&story, |_| true);
    all[2..].iter().for_each(|pod| set_ready(&story, pod, "False"));
    start(&story, "evictionPolicy: SoftEviction, maxUnavailable: 10%");
    let _daemon = story.daemon();
    assert_eq!(await_marks(&story, 1), all[2..3]);

    // A scale-down would take the unready pod before the replacement, so it waits.
    story.delete(BLUE, &format!("Pod/{}", all[2]));
    eventually("the other unready pod is marked", || marked(&story) == all[3..]);
    for_a_while("it is spared", || marked(&story) == all[3..] && story.replicas(BLUE) == 4);
    story.delete(BLUE, &format!("Pod/{}", all[3]));
    eventually("both replacements have gone", || names(&story, |_| true) == all[..2]);
    assert_eq!(await_marks(&story, 1), all[..1]);
}

#[test]
fn a_stateful_set_drains_from_its_highest_ordinal() {
    let story = running(&workload("StatefulSet", "db", "app:1", "replicas: 3", ""), 3);
    start(&story, "evictionPolicy: SoftEviction");
    let _daemon = story.daemon();
    for ordinal in [2, 1, 0] {
        eventually(&format!("db-{ordinal} is marked"), || marked(&story) == [format!("db-{ordinal}")]);
        assert_eq!(story.get(BLUE, "StatefulSet/db")["spec"]["replicas"], ordinal + 1);
        story.delete(BLUE, &format!("Pod/db-{ordinal}"));
    }
    story.await_phase("Ready");
}

#[test]
fn a_disruption_budget_is_respected_until_a_person_says_otherwise() {
    let story = running(&web("app:1", 3), 3);
    story.create(
        BLUE,
        &object(
            "policy/v1",
            "PodDisruptionBudget",
            "web",
            "spec: {minAvailable: 2, selector: {matchLabels: {app: web}}}",
        ),
    );
    eventually("the budget is known", || {
        story.get(BLUE, "PodDisruptionBudget/web")["status"]["disruptionsAllowed"] == 1
    });
    start(&story, "timeout: 3s");
    story.sync().exits(3).says("disruption budget").says("Held").says("did not go in time");
    assert_eq!((story.replicas(BLUE), ready(story.clusters, BLUE, &story.ns)), (json!(2), 2));
    story.run("approve shop").exits(0);
    story.sync().exits(0);
    assert_eq!(story.replicas(BLUE), 0);
}

#[test]
fn on_timeout_scale_down_takes_a_pod_whose_owner_does_not_answer() {
    let story = running(&web("app:1", 2), 2);
    // The second pod's time also runs while the first one's replacement goes, which is slow on a busy machine.
    start(&story, "evictionPolicy: SoftEviction, timeout: 5s, onTimeout: ScaleDown");
    let log = story.sync().exits(0).err;
    assert_eq!(
        [log.matches("ask for the deletion of a pod").count(), log.matches("delete a pod").count()],
        [2, 2],
        "{log}"
    );
}

#[test]
fn pods_go_no_faster_than_the_rate_and_a_label_picks_their_policy() {
    let story = running(
        &web("app:1", 4)
            .replace("{labels: {app: web}}", "{labels: {app: web, koordinator.sh/evict-policy: SoftEviction}}"),
        4,
    );
    start(&story, "evictionPolicy: Delete, maxUnavailable: 100%, evictQPS: '0.001', evictBurst: 2");
    let _daemon = story.daemon();
    assert_eq!((await_marks(&story, 2).len(), story.pods(BLUE).len()), (2, 4));
}

#[test]
fn a_pod_that_may_not_be_evicted_holds_the_drain() {
    let volumes = "volumes: [{name: a, emptyDir: {}}, {name: b, persistentVolumeClaim: {claimName: data}}]";
    let story = running(&workload("Deployment", "web", "app:1", "replicas: 2", volumes), 2);
    let pods = story.pods(BLUE);
    for (eviction, why) in [
        ("", "set evictLocalStoragePods"),
        ("evictLocalStoragePods: true, ignorePvcPods: true", "unset ignorePvcPods"),
        ("evictLocalStoragePods: true, namespaces: {exclude: [NS]}", "its namespace is left out"),
        ("evictLocalStoragePods: true, namespaces: {include: [other]}", "its namespace is left out"),
    ] {
        story.repo.commit(&[(PLAN, &plan("shop", &draining("ScaleToZero, volumeData: Migrated", eviction)))]);
        story.run("diff").exits(3).says(why);
        story.sync().exits(3).says("Held").says(why);
        assert_eq!(story.pods(BLUE), pods);
    }
    story.run("approve shop").exits(0);
    story.sync().exits(0);
}

#[test]
fn the_cheapest_pod_goes_first_and_one_of_the_highest_eviction_cost_never() {
    let story = running(&web("app:1", 3), 3);
    let pods = names(&story, |_| true);
    let set_cost = |pod: &str, cost: i32| {
        let annotation = format!("metadata: {{annotations: {{scheduling.koordinator.sh/eviction-cost: '{cost}'}}}}");
        story.patch(BLUE, &format!("Pod/{pod}"), &annotation);
    };
    set_cost(&pods[0], i32::MAX);
    set_cost(&pods[2], -1);
    start(&story, "evictionPolicy: SoftEviction");
    story.sync_holds("Unevictable").says("its eviction-cost is 2147483647");
    assert!(marked(&story).is_empty());

    set_cost(&pods[0], 5);
    let _daemon = story.daemon();
    assert_eq!(await_marks(&story, 1), [pods[2].clone()]);
}
