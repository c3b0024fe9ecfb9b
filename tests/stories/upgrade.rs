//! Taking over from the release. An upgrade writes to no member, restarts no pod and begins no rollout.

use std::time::Duration;

use serde_json::json;

use crate::harness::*;

const MANUAL: &str = "cutover: {approval: Manual}";

/// Two plans are committed, and the story runs the release. Between them they store every kind of state: `shop` takes
/// an object over, stops its source, copies a Secret and has a CronJob, an autoscaler and a window, and `archive`
/// deletes its source. Both have `more` fields. Also returns what the clusters contain.
fn planned(image: &str, more: &str) -> (Story, Snapshot) {
    let mut story = Story::new();
    story.binary = release();
    let mount = "volumes: [{name: key, secret: {secretName: key}}]";
    let deployment = |image: &str| workload("Deployment", "web", image, "replicas: 2", mount);
    let others = join(&[&settings("dark"), &cron_job(), &autoscaler("v1")]);
    let archive = join(&[&config_map("index", "a: b"), &workload("Deployment", "archive", "app:1", "replicas: 1", "")]);
    // The harness creates autoscalers in v2, where these fields are the same.
    story.create(BLUE, &join(&[&secret("key", "a: b"), &deployment("app:1"), &others, &archive]));
    story.create(GREEN, &settings("light"));
    story.await_pods(BLUE, "web", 2);
    story.await_pods(BLUE, "archive", 1);
    let start = story.contents();

    let always_open = "windows: [{schedule: '0 * * * *', duration: 2h}]";
    story.repo.commit(&[
        (PLAN, &moving(&format!("{OVERWRITE}, propagateDeps: true, {always_open}, {more}"))),
        (WEB, &deployment(image)),
        (MANIFESTS, &others),
        ("archive/plan.yaml", &plan("archive", &format!("{MOVE_AND_DELETE}, {more}"))),
        ("archive/manifests/all.yaml", &archive),
    ]);
    (story, start)
}

/// All that an upgrade must leave as it is.
fn footprint(story: &Story) -> Snapshot {
    let mut footprint = story.versions();
    for cluster in [BLUE, GREEN] {
        footprint.insert(format!("{cluster} pods"), json!(story.pods(cluster)));
    }
    for work in story.works() {
        let name = format!("Work {}", text(&work["metadata"]["name"]));
        footprint.insert(name, json!([work["metadata"]["uid"], work["spec"]]));
    }
    for migration in story.clusters.list(HUB, "Migration", &story.state) {
        let name = text(&migration["metadata"]["name"]);
        let status = &migration["status"];
        let history = status["history"].as_array().into_iter().flatten();
        let versions: Vec<_> = history.map(|event| json!([event["time"], event["commit"], event["summary"]])).collect();
        footprint.insert(format!("Migration {name}"), json!([status["commit"], versions]));
    }
    footprint
}

/// Switches to this build, has it `sync` and then run as a daemon, and checks that nothing has changed.
#[track_caller]
fn upgrade(story: &mut Story, sync: fn(&Story) -> Ran) {
    eventually("the members' controllers are at rest", || {
        let before = footprint(story);
        std::thread::sleep(Duration::from_secs(1));
        footprint(story) == before
    });
    let mut before = footprint(story);
    // Once the source is retired, a copied Secret is the target's own. Karmada has to be told to leave it alone.
    if story.clusters.karmada && story.replicas(BLUE) == 0 {
        let copies = before.iter_mut().filter(|(name, _)| name.starts_with("Work key-"));
        copies.for_each(|(_, work)| work[1]["suspendDispatching"] = json!(true));
    }
    // A version that was accepted again would now show by its commit.
    story.repo.commit(&[("README.md", "Upgraded.\n")]);

    story.binary = under_test();
    sync(story);
    assert_same(&before, &footprint(story));

    let daemon = story.daemon();
    daemon.await_log("the head is");
    std::thread::sleep(Duration::from_secs(2));
    daemon.stop().exits(0);
    assert_same(&before, &footprint(story));
}

fn remove_the_plans(story: &Story) {
    story.repo.remove(PLAN).remove("archive/plan.yaml").commit(&[]);
}

#[track_caller]
fn approve_both_and_sync(story: &Story) {
    story.run("approve --all").exits(0);
    story.sync().exits(0);
}

#[test]
#[ignore = "builds the release"]
fn a_finished_move_is_taken_over_without_a_write_and_reverted() {
    let (mut story, start) = planned("app:1", "");
    story.sync().exits(0);

    upgrade(&mut story, |story| story.sync().exits(0));
    story.run("diff").exits(0);

    remove_the_plans(&story);
    story.sync().exits(0);
    story.assert_restored(&start);
}

#[test]
#[ignore = "builds the release"]
fn a_move_that_is_held_at_its_cutover_stays_held_and_then_goes_on() {
    let (mut story, start) = planned("app:1", MANUAL);
    story.sync_holds("Cutover");

    upgrade(&mut story, |story| story.sync_holds("Cutover"));
    approve_both_and_sync(&story);
    assert!(story.replicas(BLUE) == 0 && !story.has(BLUE, "Deployment/archive"));

    remove_the_plans(&story);
    story.sync_holds("Cutover");
    approve_both_and_sync(&story);
    story.assert_restored(&start);
}

#[test]
#[ignore = "builds the release"]
fn a_move_whose_writer_was_killed_while_the_target_was_unhealthy_goes_on_waiting() {
    let (mut story, start) = planned("app:broken", "");
    let killed = story.spawn("sync");
    eventually("only the shop's health is awaited", || {
        story.message().contains("/web on green to be healthy")
            && story.status("archive")["phase"] == "Ready"
            && story.has(GREEN, "HorizontalPodAutoscaler/web")
    });
    drop(killed);
    // Spares the wait for the dead writer's term.
    story.clusters.delete(HUB, "Lease", &story.state, "homeward");

    upgrade(&mut story, |story| {
        let sync = story.spawn("sync");
        sync.await_log("to be healthy");
        sync.stop().exits(3)
    });

    remove_the_plans(&story);
    story.sync().exits(0);
    story.assert_restored(&start);
}

#[test]
#[ignore = "builds the release"]
fn a_revert_that_the_release_began_is_finished() {
    let (mut story, start) = planned("app:1", MANUAL);
    story.sync_holds("Cutover");
    approve_both_and_sync(&story);
    remove_the_plans(&story);
    story.sync_holds("Cutover");
    assert_eq!([story.replicas(BLUE), story.replicas(GREEN)], [2, 2]);

    upgrade(&mut story, |story| story.sync_holds("Cutover"));
    approve_both_and_sync(&story);
    story.assert_restored(&start);
}

#[test]
#[ignore = "builds the release"]
fn a_page_that_was_lost_before_the_upgrade_is_noticed() {
    let (mut story, start) = planned("app:1", "");
    story.sync().exits(0);
    let holds_no_plan = |page: &Page| page.content().unwrap()["records"] == json!({});
    let is_the_shops = |page: &Page| ["web", "settings", "report"].iter().any(|name| page.has_baselines_of(name));
    let page = story.pages().into_iter().find(|page| is_the_shops(page) && holds_no_plan(page)).unwrap();
    page.delete(&story);
    let pods = story.pods_of(GREEN, "web");

    story.binary = under_test();
    story.repo.remove(PLAN).commit(&[]);
    story.sync_holds("StateDamaged").says(&page.name);
    assert_eq!((story.pods_of(GREEN, "web"), story.theme(GREEN)), (pods, json!("dark")));

    page.restore(&story);
    story.repo.remove("archive/plan.yaml").commit(&[]);
    story.sync().exits(0);
    story.assert_restored(&start);
}

#[test]
#[ignore = "builds the release"]
fn the_release_refuses_state_that_this_build_has_rewritten() {
    let (mut story, _) = planned("app:1", "");
    story.sync().exits(0);
    story.binary = under_test();
    story.repo.commit(&[(SETTINGS, &config_map("added", "a: b"))]);
    story.sync().exits(0);
    let upgraded = story.snapshot();

    story.binary = release();
    remove_the_plans(&story);
    story.sync().exits(2).says("upgrade Homeward");
    story.assert_is(&upgraded);
}

#[test]
#[ignore = "builds the release"]
fn a_hook_that_ran_and_a_custom_resource_that_was_left_running_stay_until_the_plan_changes() {
    let mut story = Story::new();
    story.binary = release();
    story.define(&scalable_widgets("size"));
    story.create(BLUE, &join(&[&shop(), &widget("size: 2")]));
    story.await_pods(BLUE, "web", 2);
    let seed = with("annotations: {argocd.argoproj.io/hook: PreSync}", &job("seed", "seed:1"));
    story.declare(MOVE, &join(&[&shop(), &widget("size: 2"), &seed]));
    story.sync().exits(0);
    let size = |story: &Story| story.get(BLUE, WIDGET)["spec"]["size"].clone();

    upgrade(&mut story, |story| story.sync().exits(0));
    assert!(story.has(GREEN, "Job/seed") && size(&story) == 2);

    story.repo.commit(&[(SETTINGS, &config_map("added", "a: b"))]);
    story.sync().exits(0);
    assert!(!story.has(GREEN, "Job/seed") && size(&story) == 0);
    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    assert_eq!(size(&story), 2);
}
