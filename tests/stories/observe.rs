//! `mode: Observe`: another tool deploys the target, and Homeward gates, cuts over, retires and reverts.

use crate::harness::*;

const OBSERVE: &str = "source: {cluster: blue, retire: ScaleToZero}, targets: [{cluster: green, mode: Observe}]";

#[track_caller]
fn assert_green_is_untouched(story: &Story) {
    for object in ["Deployment/web", "ConfigMap/settings"] {
        story.assert_unmarked(GREEN, object);
        assert!(!story.managers(GREEN, object).contains(&"homeward".into()));
    }
    assert!(story.works().is_empty());
}

#[test]
fn the_source_is_retired_once_another_tool_has_deployed_the_target_and_a_revert_leaves_that() {
    let story = Story::shop();
    story
        .repo
        .commit(&[(PLAN, &plan("shop", &format!("{OBSERVE}, propagateDeps: true, cutover: {{approval: Manual}}")))]);
    assert_eq!(story.actions(1), ["Retire blue Deployment/web"]);
    story.run("diff --base HEAD~1").exits(1).says("Wait until another tool has deployed it on green");
    story.sync_stalls("another tool has to deploy it");

    story.apply(GREEN, "argocd-controller", &join(&[&settings("dark"), &web("app:broken", 2)]));
    story.sync_stalls("/web on green to be healthy");
    story.apply(GREEN, "argocd-controller", &web("app:1", 0));
    story.sync_holds("NothingReplaces");
    story.apply(GREEN, "argocd-controller", &web("app:1", 2));
    story.sync_holds("Cutover");
    assert_eq!(story.replicas(BLUE), 2);
    story.approve_and_sync();
    assert_eq!(story.replicas(BLUE), 0);
    assert_green_is_untouched(&story);

    story.repo.revert();
    assert_eq!(story.actions(1), ["Restore blue Deployment/web"]);
    story.sync().exits(0);
    assert!(story.serving(BLUE, "web").len() == 2 && story.serving(GREEN, "web").len() == 2 && story.hub_is_empty());
    assert_green_is_untouched(&story);
}

#[test]
fn a_target_that_homeward_wrote_is_released_to_the_other_tool_with_its_copies() {
    let story = Story::new();
    let web = workload("Deployment", "web", "app:1", "replicas: 2", MOUNTS_SETTINGS);
    story.create(BLUE, &join(&[&settings("dark"), &web]));
    story.declare(&format!("{MOVE}, propagateDeps: true"), &web);
    story.sync().exits(0);
    let pods = story.pods(GREEN);

    story.declare(OBSERVE, &web);
    story.sync().exits(0);
    assert_green_is_untouched(&story);
    assert!(story.pods(GREEN) == pods && story.replicas(BLUE) == 0);
}

#[test]
fn a_source_does_not_wake_beside_an_observed_cron_job_unasked() {
    let story = Story::new();
    story.create(BLUE, &cron_job());
    story.create(GREEN, &cron_job());
    story.declare(OBSERVE, &cron_job());
    story.run("diff").exits(1).says("runs beside its copy on green until it is retired");
    story.sync().exits(0);
    story.repo.revert();
    story.sync_holds("DoubleRun");
    story.patch(GREEN, "CronJob/report", "spec: {suspend: true}");
    story.sync().exits(0);
    assert_eq!(story.get(BLUE, "CronJob/report")["spec"]["suspend"], false);
}

#[test]
fn an_observed_target_has_no_works_and_takes_no_policy_for_writing() {
    let story = Story::new();
    story.declare(OBSERVE, &shop());
    assert_eq!(story.run("render -o json").exits(0).json()["items"], serde_json::json!([]));
    story.declare(&OBSERVE.replace("Observe", "Observe, conflictResolution: Overwrite"), &shop());
    story.run("validate").exits(2).says("nothing is written there");
}
