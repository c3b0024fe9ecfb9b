//! Objects that the garbage collector takes with their owner, and what a revert makes of them.

use crate::harness::*;

/// The shop's Deployment on blue owns `child`, which Git does not have.
fn shop_owning(child: &str) -> Story {
    let story = Story::shop();
    story.create(BLUE, &with(&story.owned_by(BLUE, "Deployment/web"), child));
    story
}

#[track_caller]
fn move_and_delete(story: &Story) {
    story.repo.commit(&[(PLAN, &plan("shop", MOVE_AND_DELETE))]);
    story.sync().exits(0);
}

#[test]
fn giving_up_an_owned_object_that_is_refused_still_brings_its_owner_and_the_others_back() {
    let story = shop_owning(&config_map("banned", "a: b"));
    story.create(BLUE, &with(&story.owned_by(BLUE, "Deployment/web"), &secret("session-key", "a: b")));
    move_and_delete(&story);
    eventually("they are collected", || !story.has(BLUE, "ConfigMap/banned") && !story.has(BLUE, "Secret/session-key"));
    story.validate(BLUE, |object| (object["metadata"]["name"] == "banned").then(|| (403, "not that name".into())));

    story.repo.revert();
    story.sync_holds("OwnedRefused").says("/banned").says("not that name");
    story.approve_and_sync();
    assert_eq!(story.serving(BLUE, "web"), ["app:1", "app:1"]);
    assert!(story.has(BLUE, "Secret/session-key") && story.hub_is_empty());
}

#[test]
fn an_owned_object_that_is_still_terminating_is_created_again_once_it_has_gone() {
    let story = shop_owning(&config_map("slow", "a: b"));
    story.patch(BLUE, "ConfigMap/slow", "metadata: {finalizers: [story.example/slow]}");
    let start = story.contents();
    move_and_delete(&story);
    eventually("it is being deleted", || story.is_terminating(BLUE, "ConfigMap/slow"));

    story.repo.revert();
    let sync = story.spawn("sync");
    story.await_message("still being deleted");
    story.patch(BLUE, "ConfigMap/slow", "metadata: {finalizers: null}");
    sync.wait().exits(0);
    story.assert_restored(&start);
}

#[test]
fn an_owned_job_that_has_run_is_stored_but_does_not_run_again() {
    let story = shop_owning(&job("migrate", "app:1"));
    eventually("it has run", || story.get(BLUE, "Job/migrate")["status"]["completionTime"].is_string());
    move_and_delete(&story);
    eventually("it is collected", || !story.has(BLUE, "Job/migrate"));
    story.run("baselines shop").exits(0).says("name: migrate");

    story.repo.revert();
    story.sync().exits(0);
    assert!(story.has(BLUE, "Deployment/web") && !story.has(BLUE, "Job/migrate"));
}

#[test]
fn the_pods_of_a_workload_with_a_second_owner_that_stays_are_not_waited_for() {
    let story = Story::shop();
    story.create(BLUE, &config_map("keeper", "a: b"));
    let [first, second] = ["Deployment/web", "ConfigMap/keeper"].map(|owner| story.owned_by(BLUE, owner));
    let both = first.replace(']', &second.replace("ownerReferences: [", ", "));
    story.create(BLUE, &with(&both, &workload("Deployment", "shared", "app:1", "replicas: 1", "")));
    story.await_pods(BLUE, "shared", 1);
    move_and_delete(&story);
    assert_eq!(story.serving(BLUE, "shared"), ["app:1"]);
}

#[test]
fn a_scanners_report_does_not_hold_a_revert() {
    let (story, start) = Story::moved("");
    let group = "wgpolicyk8s.io";
    let kind = "PolicyReport";
    story.install(GREEN, &crd(kind, group, "Namespaced"));
    eventually("reports are served", || story.clusters.serves(GREEN, &format!("{group}/v1"), kind));
    let report = object(&format!("{group}/v1"), kind, "web", "summary: {pass: 1}");
    story.create(GREEN, &with(&story.owned_by(GREEN, "Deployment/web"), &report));
    story.revert_to(&start);
}
