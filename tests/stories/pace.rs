//! The cutover, waves, `dependsOn` and windows.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::harness::*;

#[test]
fn a_manual_cutover_holds_both_ways_and_one_approval_covers_one_way() {
    let story = Story::shop();
    let start = story.snapshot();
    story.repo.commit(&[(PLAN, &moving("cutover: {approval: Manual}"))]);
    story.run("diff").exits(1).says("Hold until someone has moved traffic");
    story.sync().exits(3).says("Held").says("move traffic off blue");
    assert_eq!([story.replicas(BLUE), story.replicas(GREEN)], [2, 2]);
    story.run("approve shop").exits(0);
    story.repo.commit(&[("README.md", "Unrelated.\n")]);
    story.sync().exits(0);
    assert_eq!(story.replicas(BLUE), 0);

    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(3).says("move traffic off green");
    assert_eq!([story.replicas(BLUE), story.replicas(GREEN), story.theme(GREEN)], [json!(2), json!(2), json!("dark")]);
    story.run("approve shop").exits(0);
    story.sync().exits(0);
    story.assert_back_at(&start);
}

#[test]
fn status_shows_the_stage_of_a_move_and_of_its_revert() {
    let story = Story::shop();
    let stage = || story.status("shop")["stage"].clone();
    let plan = moving("cutover: {approval: Manual}");
    story.repo.commit(&[(PLAN, &plan), (WEB, &web("app:broken", 2))]);
    story.sync_stalls("to be healthy");
    assert_eq!(stage(), "Start");

    story.repo.commit(&[(WEB, &web("app:1", 2))]);
    story.sync().exits(3);
    assert_eq!(stage(), "Verify");
    story.run("status").says("STAGE").says("Verify");
    story.approve_and_sync();
    assert_eq!(stage(), json!(null));

    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(3);
    assert_eq!(stage(), "Verify");
    story.approve_and_sync();
}

#[test]
fn a_target_that_never_served_is_reverted_without_a_pause() {
    let story = Story::shop();
    let start = story.snapshot();
    story.repo.commit(&[(PLAN, &moving("cutover: {approval: Manual}")), (WEB, &web("app:broken", 2))]);
    story.sync_stalls("to be healthy");
    story.revert_to(&start);
}

fn waits_until(story: &Story) -> Timestamp {
    story.await_phase("Waiting");
    text(&story.status("shop")["waitsUntil"]).parse().unwrap()
}

#[test]
fn a_cutover_delay_survives_a_restart() {
    let story = Story::shop();
    story.repo.commit(&[(PLAN, &moving("cutover: {delay: 8s}"))]);
    let daemon = story.daemon();
    let end = waits_until(&story);
    daemon.stop();
    let _daemon = story.daemon();
    eventually("blue is retired", || {
        let until = story.status("shop")["waitsUntil"].clone();
        assert!(until.is_null() || until == end.to_string());
        story.replicas(BLUE) == 0
    });
    assert!(Timestamp::now() >= end);
}

#[test]
fn an_autoscaled_target_is_not_raised_above_its_maximum() {
    let story = Story::shop();
    let capped = autoscaler("v2").replace("maxReplicas: 9", "maxReplicas: 3");
    story.repo.commit(&[(PLAN, &moving("cutover: {approval: Manual}")), (MANIFESTS, &capped)]);
    story.sync().exits(3);
    story.patch(BLUE, "Deployment/web", "spec: {replicas: 5}");
    story.sync().exits(3).says("the cutover is manual");
    assert_eq!(story.replicas(GREEN), 3);
}

#[test]
fn an_autoscaled_target_catches_up_with_the_source_before_that_goes_down_and_the_same_on_the_way_back() {
    let story = Story::shop();
    story.create(BLUE, &autoscaler("v2"));
    story.repo.commit(&[(PLAN, &moving("cutover: {approval: Manual}")), (MANIFESTS, &autoscaler("v2"))]);
    for (from, to, replicas) in [(BLUE, GREEN, 5), (GREEN, BLUE, 7)] {
        story.sync().exits(3);
        story.patch(from, "Deployment/web", &format!("spec: {{replicas: {replicas}}}"));
        story.sync().exits(3);
        assert_eq!(story.replicas(to), replicas);
        // With no traffic yet, its autoscaler shrinks it during the pause.
        story.patch(to, "Deployment/web", "spec: {replicas: 1}");
        story.sync().exits(3);
        assert_eq!(story.replicas(to), 1);
        story.run("approve shop").exits(0);
        story.sync().exits(0);
        assert_eq!(story.get(to, "Deployment/web")["status"]["availableReplicas"], replicas);
        story.repo.revert();
    }
}

#[test]
fn waves_go_up_in_order_and_come_down_in_reverse() {
    let story = Story::new();
    story.declare(
        "targets: [{cluster: red, wave: 2}, {cluster: green}, {cluster: blue, wave: 1}]",
        &web("app:broken", 1),
    );
    story.sync_stalls("on green to be healthy");
    assert!(!story.has(BLUE, "Namespace/NS") && !story.has(RED, "Namespace/NS"));
    story.run("status").says("red waiting");

    let order = |log: &str, verb: &str| {
        let lines = log.lines().filter(|line| line.starts_with(verb) && line.contains("Deployment"));
        lines.map(|line| line.rsplit(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    story.repo.commit(&[(MANIFESTS, &web("app:1", 1))]);
    // The sync that was stopped may not have got to the Work for green.
    let written = order(&story.sync().exits(0).err, "write a Work");
    assert!(written == [BLUE, RED] || written == [GREEN, BLUE, RED], "{written:?}");
    story.repo.remove(PLAN).commit(&[]);
    assert_eq!(order(&story.sync().exits(0).err, "delete"), [RED, BLUE, GREEN]);
}

#[test]
fn a_dependency_comes_up_first_goes_down_last_and_is_not_removed_while_it_is_needed() {
    let story = Story::shop();
    let database = |image: &str| workload("Deployment", "db", image, "", "");
    story.create(BLUE, &database("app:1"));
    story.await_pods(BLUE, "db", 1);
    let start = story.snapshot();
    let shop = moving("dependsOn: [db], cutover: {approval: Manual}");
    story.repo.commit(&[
        (PLAN, &shop),
        ("db/plan.yaml", &plan("db", MOVE)),
        ("db/manifests/db.yaml", &database("app:broken")),
    ]);
    story.sync_stalls("waiting for the plan db, which this one depends on");
    assert!(!story.has(GREEN, "ConfigMap/settings") && story.status("shop")["phase"] == "Waiting");

    let replicas = |cluster| story.get(cluster, "Deployment/db")["spec"]["replicas"].clone();
    story.repo.commit(&[("db/manifests/db.yaml", &database("app:1"))]);
    story.sync().exits(3).says("waiting for the plan shop, which depends on this one");
    assert_eq!([replicas(BLUE), story.replicas(GREEN)], [1, 2]);
    story.run("approve shop").exits(0);
    story.sync().exits(0);

    story.repo.remove("db").commit(&[]);
    story.run("validate").exits(2).says("no plan is named db");
    story.sync().exits(3).says("it is not removed while the plan shop depends on it");
    assert_eq!([replicas(BLUE), replicas(GREEN)], [0, 1]);

    story.repo.remove(PLAN).commit(&[]);
    let log = story.sync().exits(3).err;
    let woken = |name: &str| log.find(&format!("wake Deployment {}/{name}", story.ns)).unwrap();
    assert!(woken("db") < woken("web") && replicas(GREEN) == 1);
    story.run("approve shop").exits(0);
    story.sync().exits(0);
    story.assert_back_at(&start);
}

/// A daily window that opened a minute or two ago, and shuts in `seconds`.
fn open_window(kind: &str, seconds: i64) -> String {
    let opened =
        Timestamp::now().to_zoned(jiff::tz::TimeZone::get("Asia/Kolkata").unwrap()) - SignedDuration::from_mins(1);
    let duration = 60 + i64::from(opened.second()) + seconds;
    format!(
        "{{kind: {kind}, schedule: '{} {} * * *', duration: {duration}s, timeZone: Asia/Kolkata}}",
        opened.minute(),
        opened.hour()
    )
}

#[test]
fn a_plan_says_when_its_window_opens_and_starts_then_with_no_new_commit() {
    let story = Story::shop();
    story
        .repo
        .commit(&[(PLAN, &moving(&format!("windows: [{}, {}]", open_window("Allow", 600), open_window("Deny", 12))))]);
    let _daemon = story.daemon();
    let opens = waits_until(&story);
    story.run("status").says(&format!("the next opens at {opens}"));
    eventually("it starts", || !story.works().is_empty());
    assert!(Timestamp::now() >= opens);
    story.await_phase("Ready");
}

#[test]
fn once_a_window_shuts_no_retiring_starts_but_drift_is_repaired_and_going_back_needs_none() {
    let story = Story::shop();
    let start = story.snapshot();
    let shuts = Timestamp::now() + SignedDuration::from_secs(10);
    let gated = format!("windows: [{}], cutover: {{delay: 10s}}", open_window("Allow", 10));
    story.repo.commit(&[(PLAN, &moving(&gated))]);
    story.sync().exits(3).says("waiting for a window");
    assert!(Timestamp::now() >= shuts && story.replicas(BLUE) == 2 && story.replicas(GREEN) == 2);
    story.run("diff").exits(1).says("it waits until 20");

    story.patch(GREEN, "ConfigMap/settings", "data: {theme: neon}");
    story.repo.commit(&[(WEB, &web("app:2", 2)), (PLAN, &moving(&gated.replace("delay: 10s", "")))]);
    story.sync().exits(3);
    let image = story.get(GREEN, "Deployment/web")["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    assert_eq!([story.theme(GREEN), image], ["dark", "app:1"]);

    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    story.assert_back_at(&start);
}

#[test]
fn a_deny_window_holds_even_a_revert_but_not_a_suspension() {
    let (story, _) = Story::moved("");
    let denied = format!("windows: [{}]", open_window("Deny", 3600));
    story.repo.commit(&[(PLAN, &moving(&format!("{denied}, suspension: {{dispatching: true}}")))]);
    story.sync();
    assert_eq!(story.work("Deployment")["spec"]["suspendDispatching"], true);
    story.repo.commit(&[(PLAN, &moving(&denied))]);
    story.sync().exits(0);

    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(3).says("Waiting").says("the next opens at");
    assert_eq!([story.replicas(BLUE), story.replicas(GREEN)], [0, 2]);
}
