//! An object has one baseline, whichever plans claim it and whatever they are called.

use serde_json::json;

use crate::harness::*;

fn part(name: &str, file: &str, more: &str) -> String {
    plan(name, &format!("{MOVE}, {more}")).replace("[manifests]", &format!("[manifests/{file}]"))
}

/// Waits for the members' controllers to finish, and returns every object's resource version.
fn at_rest(story: &Story) -> Snapshot {
    eventually("blue has no pods", || story.pods(BLUE).is_empty());
    story.versions()
}

#[test]
fn renaming_moving_splitting_and_merging_plans_write_to_no_member() {
    let story = Story::shop();
    story.create(GREEN, &settings("light"));
    let start = story.snapshot();
    story.repo.commit(&[(PLAN, &moving("conflictResolution: Overwrite"))]);
    story.sync().exits(0);
    let versions = at_rest(&story);
    let unchanged = |plans: &[&str]| {
        story.run("diff").exits(0);
        let status = story.run("sync -o json").exits(0).json();
        assert_eq!(status["plans"].as_array().unwrap().iter().map(|plan| &plan["name"]).collect::<Vec<_>>(), plans);
        assert_eq!(story.versions(), versions);
    };

    story.repo.remove(PLAN).commit(&[("shop/store.yaml", &plan("store", MOVE))]);
    unchanged(&["store"]);
    let halves = join(&[&part("config", "settings.yaml", ""), &part("web", "web.yaml", "")]);
    story.repo.remove("shop/store.yaml").commit(&[("shop/halves.yaml", &halves)]);
    unchanged(&["config", "web"]);
    story.repo.commit(&[("shop/halves.yaml", &plan("web", MOVE))]);
    unchanged(&["web"]);

    story.repo.remove("shop/halves.yaml").commit(&[]);
    story.sync().exits(0);
    story.assert_back_at(&start);
}

#[test]
fn a_rename_with_a_misspelt_dependency_rolls_nothing_back() {
    let (story, _) = Story::moved("");
    let versions = at_rest(&story);
    story.repo.commit(&[(PLAN, &plan("store", &format!("{MOVE}, dependsOn: [databse]")))]);
    story.sync().exits(2).says("stays until the plan store");
    story.repo.commit(&[(PLAN, &plan("store", MOVE))]);
    story.sync().exits(0);
    assert_eq!(story.versions(), versions);
}

#[test]
fn an_object_that_moves_to_a_plan_which_cannot_go_ahead_stays_where_it_is() {
    let (story, _) = Story::moved("");
    story.create(GREEN, &config_map("taken", "a: b"));
    let versions = at_rest(&story);
    let broken = web("app:1", 2).replace("spec: {", "spec: {{");
    story.repo.remove(WEB).commit(&[("web/plan.yaml", &plan("web", MOVE)), ("web/manifests/web.yaml", &broken)]);
    story.sync().exits(2).says("may have moved to the plan web");
    story.repo.commit(&[("web/manifests/web.yaml", &join(&[&web("app:1", 2), &config_map("taken", "a: c")]))]);
    story.sync().exits(3).says("stays until the plan web");
    story.repo.commit(&[("web/manifests/web.yaml", &web("app:1", 2))]);
    story.sync().exits(0);
    assert_eq!(story.versions(), versions);
}

#[test]
fn plans_share_an_object_until_the_last_lets_go_and_are_both_blocked_if_they_disagree() {
    let story = Story::new();
    story.create(GREEN, "");
    let both = |name: &str| {
        join(&[&settings("dark"), &with("annotations: {}", &config_map("kept", "a: b")), &config_map(name, "a: b")])
    };
    let other = both("other").replace("annotations: {}", "annotations: {homeward.dev/on-removal: preserve}");
    story.declare(TO_GREEN, &both("mine"));
    story.repo.commit(&[("other/plan.yaml", &plan("other", TO_GREEN)), ("other/manifests/all.yaml", &other)]);
    story.sync().exits(0);
    assert_eq!(story.works().len(), 4);

    story.repo.commit(&[("other/manifests/all.yaml", &other.replace("dark", "neon"))]);
    story.sync().exits(3).says("the plans other and shop disagree");
    assert_eq!(
        [&story.status("shop")["phase"], &story.status("other")["phase"], &story.theme(GREEN)],
        ["Blocked", "Blocked", "dark"]
    );

    story.repo.remove("other").commit(&[]);
    story.sync().exits(0);
    assert_eq!((story.theme(GREEN), story.has(GREEN, "ConfigMap/other")), (json!("dark"), false));
    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    assert!(!story.has(GREEN, "ConfigMap/settings"));
    story.assert_unmarked(GREEN, "ConfigMap/kept");
}

#[test]
fn swapping_source_and_target_needs_no_overwrite_and_keeps_the_first_baselines() {
    let (story, start) = Story::moved("");
    let swapped = plan("shop", "source: {cluster: green, retire: ScaleToZero}, targets: [{cluster: blue}]");
    story.repo.commit(&[(PLAN, &swapped), (WEB, &web("app:2", 3)), (SETTINGS, &settings("neon"))]);
    story.sync().exits(0);
    assert_eq!((story.replicas(BLUE), story.replicas(GREEN), story.theme(BLUE)), (json!(3), json!(0), json!("neon")));
    assert_eq!(story.get(BLUE, "Deployment/web")["metadata"]["uid"], start["blue Deployment/web"]["metadata"]["uid"]);

    story.repo.revert();
    story.sync().exits(0);
    assert_eq!((story.replicas(BLUE), story.replicas(GREEN)), (json!(0), json!(2)));
    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    story.assert_back_at(&start);
}

#[test]
fn replacing_a_plan_by_one_to_a_broken_cluster_keeps_the_old_target_running() {
    let (mut story, _) = Story::moved("");
    story.relay("red").cut();
    let versions = at_rest(&story);
    story.repo.commit(&[(PLAN, &plan("to-red", &MOVE.replace("green", "red")))]);
    story.sync_stalls("red cannot be read");
    assert_eq!((story.status("shop")["phase"].clone(), story.versions()), (json!("Reverting"), versions));
}

#[test]
fn two_installations_on_one_hub_leave_each_other_alone() {
    let (first, start) = Story::moved("");
    let moved = first.snapshot();
    let second = Story::new();
    let theirs = |text: String| text.replace("NS", &first.ns);
    second.repo.commit(&[
        (PLAN, &theirs(plan("shop", &format!("{TO_GREEN}, conflictResolution: Overwrite")))),
        (SETTINGS, &settings("neon")),
    ]);
    second.sync().exits(3).says("is managed by the Work karmada-es-green/settings-");
    second.repo.commit(&[(PLAN, &theirs(moving(""))), (WEB, &web("app:1", 1))]);
    second.sync().exits(3).says(&format!("on blue is managed by the Homeward installation {}", first.state));

    second
        .repo
        .remove(WEB)
        .commit(&[(PLAN, &theirs(plan("shop", TO_GREEN))), (SETTINGS, &config_map("second", "a: b"))]);
    second.sync().exits(0);
    second.repo.remove(PLAN).commit(&[]);
    second.sync().exits(0);
    first.assert_is(&moved);
    first.revert_to(&start);
}

#[test]
fn karmadas_own_works_are_left_alone_on_a_target_and_on_a_source() {
    let (story, start) = Story::moved("");
    story.revert_to(&start);
    let manifest =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "namespace": story.ns}});
    let work = json!({"kind": "Work", "metadata": {"name": story.ns}, "spec": {"suspendDispatching": true, "workload": {"manifests": [manifest]}}});
    story.clusters.create(HUB, "karmada-es-green", &work);
    let spec = || story.clusters.get(HUB, "Work", "karmada-es-green", &story.ns).unwrap()["spec"].clone();
    let before = spec();
    for roles in [MOVE, "source: {cluster: green, retire: Delete}, targets: [{cluster: blue}]"] {
        story.repo.commit(&[(PLAN, &plan("shop", &format!("{roles}, conflictResolution: Overwrite")))]);
        story.sync().exits(3).says(&format!("on green is managed by the Work karmada-es-green/{}", story.ns));
    }
    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    story.assert_back_at(&start);
    assert_eq!(spec(), before);
}

#[test]
fn an_object_that_moves_to_a_plan_which_does_not_parse_stays_even_through_a_restart_without_git() {
    let (story, _) = Story::moved("");
    let versions = at_rest(&story);
    let broken = plan("web", MOVE).replace("spec: {", "spec: {{");
    story.repo.remove(WEB).commit(&[("web/plan.yaml", &broken), ("web/manifests/web.yaml", &web("app:1", 2))]);
    story.sync().exits(2).says("may have moved to the plan in web/plan.yaml");

    let _daemon = story.spawn("run --repo file:///nonexistent");
    story.await_message("stays until Git can be read");
    assert_eq!(story.versions(), versions);
}

#[test]
fn a_finalized_move_is_the_home_of_the_next_one() {
    let story = Story::new();
    story.declare(&format!("{TO_GREEN}, finalized: true"), &shop());
    story.sync().exits(0);
    let onward = plan("onward", "source: {cluster: green, retire: Delete}, targets: [{cluster: blue}]");
    story.repo.commit(&[(PLAN, &onward)]);
    story.sync().exits(0);
    assert!(!story.has(GREEN, "Deployment/web"));

    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    assert_eq!((story.replicas(GREEN), story.has(BLUE, "Deployment/web")), (json!(2), false));
    story.assert_unmarked(GREEN, "Deployment/web");
}

#[test]
fn removing_a_plan_whose_deleted_source_was_our_own_is_held() {
    let story = Story::new();
    story.declare(TO_GREEN, &shop());
    story.sync().exits(0);
    story.declare("source: {cluster: green, retire: Delete}, targets: [{cluster: blue}]", &shop());
    story.sync().exits(0);
    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(3).says("going back leaves no copy");
    assert_eq!(story.replicas(BLUE), 2);
    story.run("approve shop").exits(0);
    story.sync().exits(0);
    assert!(story.hub_is_empty() && !story.has(BLUE, "Deployment/web"));
}
