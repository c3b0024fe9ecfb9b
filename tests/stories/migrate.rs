//! The main job: one commit moves a workload, and `git revert` moves it back.

use serde_json::json;

use crate::harness::*;

#[test]
fn the_daemon_moves_the_example_shop_and_a_revert_undoes_it() {
    let story = Story::new();
    let example =
        |path: &str| std::fs::read_to_string(format!("{}/examples/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    story.tools_kind(&[BLUE], "HTTPRoute", "v1", "gateway.networking.k8s.io");
    story.create(BLUE, &join(&[&example(SETTINGS), &example(WEB), &example("start/route.yaml")]));
    story.create(GREEN, &example("start/green.yaml"));
    story.repo.commit(&[(SETTINGS, &example(SETTINGS)), (WEB, &example(WEB))]);
    story.await_pods(BLUE, "web", 3);
    let start = story.snapshot();
    let daemon = story.spawn(&format!("run --interval 200ms --repo file://{}", story.repo.folder.display()));

    let commit = story.repo.commit(&[(PLAN, &example(PLAN).replace("namespace: shop", "namespace: NS"))]);
    story.await_phase("Ready");
    assert_eq!((story.replicas(BLUE), story.theme(GREEN)), (json!(0), json!("dark")));
    assert_eq!(story.get(GREEN, "Deployment/web")["status"]["availableReplicas"], 3);
    assert_eq!(story.weights_on(BLUE), json!([0, 100]));
    assert_eq!(
        story.get(GREEN, "ConfigMap/settings")["metadata"]["uid"],
        start["green ConfigMap/settings"]["metadata"]["uid"]
    );
    let status = &story.run("status -o json").exits(0).json()["plans"][0];
    assert_eq!([&status["name"], &status["phase"], &status["commit"]], ["shop", "Ready", &commit.to_string()]);
    assert_eq!([&status["clusters"][0]["state"], &status["clusters"][1]["state"]], ["Retired", "Healthy"]);
    let ready = &story.status("shop")["conditions"][0];
    assert_eq!([&ready["type"], &ready["status"]], ["Ready", "True"]);

    story.repo.revert();
    eventually("green's copy is deleted", || !story.has(GREEN, "Deployment/web"));
    assert_eq!(story.get(BLUE, "Deployment/web")["status"]["availableReplicas"], 3);
    eventually("the hub is empty", || story.hub_is_empty());
    assert_eq!(story.weights_on(BLUE), json!([1, 0]));
    story.assert_back_at(&start);
    daemon.stop().exits(0);
}

#[test]
fn the_diff_shows_a_move_and_its_rollback_and_writes_nothing() {
    let story = Story::shop();
    story.create(GREEN, &settings("light"));
    let start = story.snapshot();
    let versions = story.versions();
    story.repo.write(PLAN, &moving("conflictResolution: Overwrite"));
    let expected = ["Create green Deployment/web", "Retire blue Deployment/web", "TakeOver green ConfigMap/settings"];
    assert_eq!(story.actions(1), expected);
    story.run("diff").says("-  theme: light").says("+  theme: dark").says("1 to create, 1 to take over, 1 to retire.");
    story.run("diff --ref HEAD").exits(0).says("No changes.");
    story.run("status").exits(0).says("No plans.");
    assert_eq!(story.versions(), versions);
    assert_eq!(story.clusters.get(HUB, "Namespace", "", &story.state), None);

    story.repo.commit(&[]);
    story.sync().exits(0);
    story.run("diff").exits(0);
    story.repo.revert();
    let expected = ["Delete green Deployment/web", "Restore blue Deployment/web", "Restore green ConfigMap/settings"];
    assert_eq!(story.actions(1), expected);
    assert!(story.run("diff").says("+  theme: light").out.starts_with("This is a rollback of shop"));
    story.sync().exits(0);
    story.assert_back_at(&start);
}

#[test]
fn a_second_pass_writes_nothing() {
    let story = Story::shop();
    story.repo.commit(&[(PLAN, &moving("")), (MANIFESTS, &join(&[&service(""), &secret("key", "a: b")]))]);
    story.sync().exits(0);
    let versions = || {
        let state = ["Secret", "Migration"].into_iter().flat_map(|kind| story.clusters.list(HUB, kind, &story.state));
        let hub: Vec<_> = story
            .works()
            .into_iter()
            .chain(state)
            .map(|object| object["metadata"]["resourceVersion"].clone())
            .collect();
        (hub, story.versions())
    };
    // Karmada reports a Work's status in its own time.
    eventually("the hub is at rest", || {
        let before = versions();
        std::thread::sleep(std::time::Duration::from_secs(1));
        before == versions()
    });
    let before = versions();
    story.repo.commit(&[("README.md", "An unrelated change.\n")]);
    assert_eq!(
        story
            .sync()
            .exits(0)
            .err
            .lines()
            .filter(|line| line.contains(" on green") && !line.starts_with("shop:"))
            .count(),
        0
    );
    assert_eq!(versions(), before);
}

#[test]
fn a_conflict_blocks_the_plan_before_its_first_write_and_all_are_listed() {
    let story = Story::shop();
    story.create(GREEN, &join(&[&settings("light"), &service("")]));
    let versions = story.versions();
    story.repo.commit(&[(PLAN, &moving("")), (MANIFESTS, &service(""))]);

    let blocked = story.run("diff -o json").exits(3).json()["blocked"].clone();
    assert_eq!(
        [&blocked[0]["reason"], &blocked[1]["reason"], &blocked[2]],
        [&json!("Conflict"), &json!("Conflict"), &json!(null)]
    );
    story
        .sync()
        .exits(3)
        .says("Blocked")
        .says("/settings already exists on green")
        .says("/web already exists on green");
    assert_eq!(story.versions(), versions);
    assert!(story.works().is_empty() && story.clusters.list(HUB, "Secret", &story.state).is_empty());

    story.repo.revert();
    story.sync().exits(0);
    assert!(story.hub_is_empty());
}

#[test]
fn a_target_that_never_turns_healthy_leaves_the_source_alone_and_its_revert_starts_at_once() {
    let story = Story::shop();
    let start = story.snapshot();
    let pods = story.pods(BLUE);
    let blue = story.get(BLUE, "Deployment/web");
    let _daemon = story.daemon();
    story.repo.commit(&[(PLAN, &moving("")), (WEB, &web("app:broken", 2))]);
    story.await_message("Deployment NS/web on green to be healthy: 0 of 2 replicas are available");
    for_a_while("blue is untouched", || story.get(BLUE, "Deployment/web") == blue);

    story.repo.revert();
    eventually("the hub is empty", || story.hub_is_empty());
    story.assert_back_at(&start);
    assert_eq!(story.pods(BLUE), pods);
}

#[test]
fn a_broken_update_of_a_healthy_one_replica_target_does_not_retire_the_source() {
    let story = Story::shop();
    story.repo.commit(&[(PLAN, &moving("").replace("ScaleToZero", "Keep")), (WEB, &web("app:1", 1))]);
    story.sync().exits(0);
    let blue = story.get(BLUE, "Deployment/web");

    story.repo.commit(&[(PLAN, &moving("")), (WEB, &web("app:broken", 1))]);
    story.sync_stalls("1 old replicas are still running");
    story.run("sync --timeout 1s").exits(3);
    assert_eq!(story.get(GREEN, "Deployment/web")["status"]["availableReplicas"], 1);
    assert_eq!(story.get(BLUE, "Deployment/web"), blue);
}

#[test]
fn retire_delete_removes_the_listed_objects_and_a_revert_creates_them_again() {
    let story = Story::shop();
    story.create(BLUE, &join(&[&service("type: NodePort"), &config_map("unlisted", "a: b")]));
    let mut start = story.snapshot();
    story.repo.commit(&[(PLAN, &moving("").replace("ScaleToZero", "Delete")), (MANIFESTS, &service(""))]);
    story.sync().exits(0);
    let left: Vec<String> = story.snapshot().into_keys().filter(|name| name.starts_with(BLUE)).collect();
    assert_eq!(left, ["blue ConfigMap/unlisted".into(), format!("blue Namespace/{}", story.ns)]);

    story.repo.revert();
    story.sync().exits(0);
    for object in ["ConfigMap/settings", "Deployment/web", "Service/web"] {
        start.get_mut(&format!("blue {object}")).unwrap()["metadata"]["uid"] =
            story.get(BLUE, object)["metadata"]["uid"].clone();
    }
    story.assert_back_at(&start);
}

#[test]
fn a_missing_namespace_is_created_and_goes_with_the_revert_unless_someone_uses_it() {
    let story = Story::new();
    story.declare(TO_GREEN, &shop());
    assert_eq!(
        story.actions(1),
        ["Create green ConfigMap/settings", "Create green Deployment/web", "Create green Namespace/NS"]
    );
    story.sync().exits(0);
    story.repo.revert();
    assert!(story.actions(1).contains(&"Delete green Namespace/NS".into()));
    story.sync().exits(0);
    assert!(!story.has(GREEN, "Namespace/NS"));

    story.repo.revert();
    story.sync().exits(0);
    story.create(GREEN, &config_map("theirs", "a: b"));
    story.repo.revert();
    assert!(story.actions(1).contains(&"Retain green Namespace/NS".into()));
    story.sync().exits(0).says("is retained");
    assert!(story.has(GREEN, "ConfigMap/theirs") && !story.has(GREEN, "Deployment/web") && story.hub_is_empty());
}

#[test]
fn an_existing_namespace_is_no_conflict_and_gets_its_labels_back() {
    let story = Story::shop();
    story.patch(GREEN, "Namespace/NS", "metadata: {labels: {team: old, theirs: kept}}");
    let start = story.snapshot();
    story.declare(TO_GREEN, &with("labels: {team: shop}", &object("v1", "Namespace", "NS", "")));
    story.sync().exits(0);
    let labels = &story.get(GREEN, "Namespace/NS")["metadata"]["labels"];
    assert_eq!([&labels["team"], &labels["theirs"]], ["shop", "kept"]);
    story.revert_to(&start);
}

#[test]
fn a_revert_keeps_an_image_that_was_patched_onto_the_stopped_source() {
    let (story, _) = Story::moved("");
    story.patch(BLUE, "Deployment/web", "spec: {template: {spec: {containers: [{name: app, image: 'app:hotfix'}]}}}");
    story.repo.revert();
    story.sync().exits(0);
    let web = story.get(BLUE, "Deployment/web");
    assert_eq!(
        (&web["spec"]["replicas"], &web["spec"]["template"]["spec"]["containers"][0]["image"]),
        (&json!(2), &json!("app:hotfix"))
    );
    story.assert_unmarked(BLUE, "Deployment/web");
}

#[test]
fn a_source_that_someone_brings_back_is_not_fought() {
    let (story, start) = Story::moved("");
    story.patch(BLUE, "Deployment/web", "spec: {replicas: 1}");
    story.sync().exits(3).says("Blocked").says("a-colleague brought it back");
    assert_eq!(story.replicas(BLUE), 1);
    story.revert_to(&start);
}

#[test]
fn a_retired_source_stays_retired_when_a_target_sickens_and_wakes_when_the_plan_says_keep() {
    let (story, _) = Story::moved("");
    story.repo.commit(&[(WEB, &web("app:broken", 2))]);
    story.sync_stalls("on green to be healthy");
    assert_eq!(story.replicas(BLUE), 0);

    story.repo.commit(&[(WEB, &web("app:1", 2)), (PLAN, &moving("").replace("ScaleToZero", "Keep"))]);
    story.sync().exits(0);
    assert_eq!((story.replicas(BLUE), story.replicas(GREEN)), (json!(2), json!(2)));
    story.assert_unmarked(BLUE, "Deployment/web");
}

#[test]
fn a_source_that_does_not_come_up_keeps_the_target_running() {
    let (story, _) = Story::moved("");
    story.patch(BLUE, "Deployment/web", "spec: {template: {spec: {containers: [{name: app, image: 'app:broken'}]}}}");
    let pods = story.pods(GREEN);
    let works = story.works().len();
    story.repo.revert();
    story.sync_stalls("on blue to be healthy");
    assert_eq!((story.pods(GREEN), story.works().len(), story.theme(GREEN)), (pods, works, json!("dark")));
}
