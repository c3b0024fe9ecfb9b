//! A failed read is never a removal, and a process may die at any instant.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_revert_while_the_source_is_unreachable_leaves_the_target_alone_until_it_is_back() {
    let (mut story, start) = Story::moved("");
    let blue = story.relay(BLUE);
    let daemon = story.daemon();
    eventually("the daemon has started", || daemon.log().contains("shop: Ready"));
    let moved = story.snapshot();
    let specs = |story: &Story| story.works().iter().map(|work| work["spec"].clone()).collect::<Vec<_>>();
    let works = specs(&story);

    blue.cut();
    story.repo.revert();
    story.await_message("blue cannot be read");
    story.run("diff").exits(2).says("blue cannot be read");
    for_a_while("green is untouched", || story.snapshot() == moved && specs(&story) == works);
    assert_eq!(story.status("shop")["phase"], "Reverting");

    blue.mend();
    eventually("the hub is empty", || story.hub_is_empty());
    story.assert_back_at(&start);
}

#[test]
fn a_member_that_never_answers_delays_no_other_and_is_not_taken_for_ready() {
    let mut story = Story::new();
    story.relay("red").silence();
    story.declare("targets: [{cluster: blue}, {cluster: green}, {cluster: red}]", &shop());
    story.repo.commit(&[
        ("other/plan.yaml", &plan("other", TO_GREEN)),
        ("other/manifests/a.yaml", &config_map("other", "a: b")),
    ]);
    let _daemon = story.daemon();
    eventually("the plan that does not use red is Ready", || story.status("other")["phase"] == "Ready");
    let states = || {
        story.status("shop")["clusters"]
            .as_array()
            .map(|all| all.iter().map(|c| c["state"].clone()).collect::<Vec<_>>())
    };
    eventually("the other two converge", || states().is_some_and(|states| states == ["Healthy", "Healthy", "Unknown"]));
    assert_eq!(story.status("shop")["phase"], "Progressing");
}

#[test]
fn broken_yaml_deletes_nothing_and_other_plans_go_on() {
    let (story, start) = Story::moved("");
    story.repo.commit(&[
        ("other/plan.yaml", &plan("other", TO_GREEN)),
        ("other/manifests/a.yaml", &config_map("other", "a: b")),
    ]);
    story.sync().exits(0);
    let mut moved = story.snapshot();
    moved.remove("green ConfigMap/other");

    story.repo.remove("other").commit(&[(WEB, &web("app:1", 2).replace("kind: Deployment", "kind: [Deployment"))]);
    story.sync().exits(2).says("shop/manifests/web.yaml:").says("Invalid");
    story.assert_is(&moved);

    let healthy = story.repo.commit(&[(WEB, &web("app:1", 2))]);
    let near_misses = [
        moving("").replace("spec: {", "spec: {{"),
        moving("").replace("MigrationPlan", "MigratonPlan"),
        moving("").replace("v1alpha1", "v2"),
        moving("").replace("homeward.dev", "homewrd.dev"),
        moving("").replace("[manifests]", "[missing]"),
        moving("preserveResourceOnDeletion: true"),
        moving("windows: [{}]"),
        "half a line".into(),
    ];
    for broken in near_misses {
        story.repo.commit(&[(PLAN, &broken)]);
        story.sync().exits(2).says("shop/plan.yaml:");
        assert_eq!(story.status("shop")["phase"], "Invalid", "{broken}");
    }
    story.assert_is(&moved);

    story.repo.reset(healthy);
    story.sync().exits(0);
    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    story.assert_back_at(&start);
}

#[test]
fn a_cluster_with_no_route_blocks_the_plan() {
    let story = Story::shop();
    story.repo.commit(&[(PLAN, &moving("").replace("green", "gren"))]);
    story.run("diff").exits(3).says("there is no way to reach gren");
    story.sync().exits(3).says("Blocked");
    assert_eq!((story.replicas(BLUE), story.works().len()), (json!(2), 0));
}

#[test]
fn sync_gives_way_to_a_live_writer_and_takes_over_from_a_dead_one() {
    let story = Story::shop();
    let start = story.snapshot();
    story.repo.commit(&[(PLAN, &moving(""))]);
    let mut daemon = story.daemon();
    eventually("the first Work is written", || !story.works().is_empty());
    daemon.child.kill().unwrap();
    let successor = story.daemon();
    story.await_phase("Ready");
    story.sync().exits(2).says("another writer");

    successor.stop().exits(0);
    assert_eq!(
        story.clusters.get(HUB, "Lease", &story.state, "homeward").unwrap()["spec"]["holderIdentity"],
        json!(null)
    );
    story.revert_to(&start);
}

#[test]
fn state_from_a_later_release_is_refused_and_left_whole() {
    let (story, _) = Story::moved("");
    let moved = story.snapshot();
    let page = story.clusters.list(HUB, "Secret", &story.state).remove(0);
    let newer = json!({"metadata": {"annotations": {"homeward.dev/format": "3"}}});
    story.clusters.patch(HUB, "Secret", &story.state, text(&page["metadata"]["name"]), &newer);
    story.repo.revert();
    story.sync().exits(2).says("upgrade Homeward");
    story.assert_is(&moved);
}

fn lose_the_hub(story: &Story) {
    for work in story.works() {
        story.clusters.delete(HUB, "Work", text(&work["metadata"]["namespace"]), text(&work["metadata"]["name"]));
    }
    story.clusters.delete(HUB, "Namespace", "", &story.state);
    eventually("the state is gone", || story.clusters.get(HUB, "Namespace", "", &story.state).is_none());
}

fn assert_woken_by_its_stamp_and_released(story: &Story, pods: &[serde_json::Value]) {
    assert_eq!((story.replicas(BLUE), &story.pods(GREEN)[..]), (json!(2), pods));
    story.assert_unmarked(BLUE, "Deployment/web");
    story.assert_unmarked(GREEN, "Deployment/web");
    story.assert_unmarked(GREEN, "ConfigMap/settings");
    assert!(story.hub_is_empty());
}

#[test]
fn after_a_lost_hub_nothing_gets_a_new_baseline_or_is_deleted() {
    let (story, _) = Story::moved("");
    let pods = story.pods(GREEN);
    lose_the_hub(&story);
    story.sync().exits(0).says("Ready");
    assert_eq!((story.replicas(BLUE), story.works().len()), (json!(0), 2));

    story.repo.revert();
    assert_eq!(
        story.actions(1),
        ["Release green ConfigMap/settings", "Release green Deployment/web", "Restore blue Deployment/web"]
    );
    story.sync().exits(0);
    assert_woken_by_its_stamp_and_released(&story, &pods);
}

#[test]
fn a_revert_still_wakes_the_source_if_the_hub_was_lost_before_it() {
    let (story, _) = Story::moved("");
    let pods = story.pods(GREEN);
    lose_the_hub(&story);
    story.repo.revert();
    story.sync().exits(0);
    assert_woken_by_its_stamp_and_released(&story, &pods);
}
