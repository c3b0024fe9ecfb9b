//! `healthTimeout` and `onFailure`.

use serde_json::json;

use crate::harness::*;

const BREAK: &str = "patches: [{target: {kind: Deployment}, patch: '- {op: replace, path: /spec/template/spec/containers/0/image, value: \"app:broken\"}'}]";

fn image(story: &Story, cluster: &str) -> serde_json::Value {
    story.get(cluster, "Deployment/web")["spec"]["template"]["spec"]["containers"][0]["image"].clone()
}

#[test]
fn a_broken_second_wave_stops_the_move_and_rolls_it_back_until_the_plan_changes() {
    let story = Story::shop();
    let start = story.snapshot();
    let pods = story.pods(BLUE);
    let spec = |patches: &str| {
        let targets = format!("targets: [{{cluster: green}}, {{cluster: red, wave: 1, {patches}}}]");
        plan(
            "shop",
            &format!(
                "source: {{cluster: blue, retire: ScaleToZero}}, {targets}, healthTimeout: 6s, onFailure: Rollback"
            ),
        )
    };
    let commit = story.repo.commit(&[(PLAN, &spec(BREAK))]).to_string();
    story.repo.commit(&[("README.md", "Unrelated.\n")]);
    let ran = story
        .sync()
        .exits(3)
        .says("RolledBack")
        .says("/web on red was unhealthy for 6s: 0 of 2 replicas are available");
    ran.says(&format!("`git revert {}`", &commit[..7])).says(&format!("delete Deployment {}/web on green", story.ns));
    story.assert_is(&start);
    assert_eq!((story.pods(BLUE), story.has(RED, "Deployment/web"), story.works().len()), (pods, false, 0));

    assert!(!story.sync().exits(3).says("RolledBack").err.contains("write a Work"));
    story.run("diff").exits(0).says("rolled back to the baselines");
    story.repo.commit(&[(PLAN, &spec(""))]);
    story.sync().exits(0);
    assert_eq!([story.replicas(BLUE), story.replicas(RED)], [0, 2]);
    story.run("history shop").says("RolledBack");
}

#[test]
fn a_failed_update_returns_to_the_last_ready_version_even_under_a_new_name() {
    let policy = "healthTimeout: 2s, onFailure: Rollback";
    let (story, _) = Story::moved(&policy.replace("2s", "10m"));
    story.repo.commit(&[(SETTINGS, &settings("new")), (PLAN, &plan("store", &format!("{MOVE}, {policy}")))]);
    story.repo.commit(&[(WEB, &web("app:broken", 2)), (MANIFESTS, &config_map("added", "a: b"))]);
    story.sync().exits(3).says("rolled back to its last Ready version");
    assert_eq!(
        [image(&story, GREEN), story.theme(GREEN), story.replicas(BLUE)],
        [json!("app:1"), json!("dark"), json!(0)]
    );
    assert!(!story.has(GREEN, "ConfigMap/added"));

    let message = story.status("store")["message"].clone();
    assert_eq!(text(&message).split("git revert ").nth(1).unwrap().split(' ').count(), 2, "{message}");
    story.repo.revert();
    story.sync().exits(0);
}

#[test]
fn what_a_failed_update_dropped_is_not_released_and_so_does_not_block_its_rollback() {
    let policy = "preserveResourcesOnDeletion: true, onFailure: Rollback";
    let (story, _) = Story::moved(policy);
    let hurried = moving(&format!("{policy}, healthTimeout: 2s"));
    story.repo.remove(SETTINGS).commit(&[(PLAN, &hurried), (WEB, &web("app:broken", 2))]);
    story.sync().exits(3).says("rolled back to its last Ready version");
    assert_eq!([image(&story, GREEN), story.theme(GREEN)], ["app:1", "dark"]);
}

#[test]
fn a_failed_plan_says_why_keeps_its_clock_through_restarts_and_goes_on_if_it_heals() {
    let story = Story::shop();
    story.repo.commit(&[(PLAN, &moving("healthTimeout: 6s")), (WEB, &web("app:broken", 1))]);
    eventually("short runs add up to a failure", || story.run("sync --timeout 3s").exits(3).out.contains("Failed"));
    let pod = format!("Pod/{}/status", text(&story.clusters.list(GREEN, "Pod", &story.ns)[0]["metadata"]["name"]));
    story.patch(
        GREEN,
        &pod,
        "status: {containerStatuses: [{name: app, image: app, state: {waiting: {reason: ErrImagePull}}}]}",
    );
    story.sync().exits(3).says("Failed").says("is in ErrImagePull").says("git revert");
    assert_eq!(story.replicas(BLUE), 2);

    story.patch(GREEN, &pod, "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}");
    story.await_pods(GREEN, "web", 1);
    story.sync().exits(0);
    assert_eq!(story.replicas(BLUE), 0);
}

#[test]
fn the_clock_stops_while_a_cluster_is_unreachable() {
    let mut story = Story::shop();
    let green = story.relay(GREEN);
    story.repo.commit(&[(PLAN, &moving("healthTimeout: 8s")), (WEB, &web("app:broken", 1))]);
    let _daemon = story.daemon();
    story.await_message("to be healthy");
    green.cut();
    story.await_message("cannot be read");
    std::thread::sleep(std::time::Duration::from_secs(8));
    green.mend();
    story.await_message("to be healthy");
    assert_eq!(story.status("shop")["phase"], "Progressing");
    story.await_phase("Failed");
}
