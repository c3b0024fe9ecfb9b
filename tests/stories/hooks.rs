//! Jobs that run at the four points of a move, and of the way back.

use serde_json::{Value, json};

use crate::harness::*;

const JOB: &str = "shop/hooks/job.yaml";

fn hook(name: &str, at: &str, more: &str) -> String {
    format!("{{name: {name}, at: {at}, job: hooks/job.yaml, {more}}}")
}

fn commit(story: &Story, hooks: &[String], job: &str, more: &str) {
    story.repo.commit(&[(PLAN, &moving(&format!("hooks: [{}], {more}", hooks.join(", ")))), (JOB, job)]);
}

/// It runs until the story calls [`let_it_run`].
fn suspended_job() -> String {
    job("task", "app:1").replace("spec: {template", "spec: {suspend: true, template")
}

fn failing_job() -> String {
    job("task", "app:broken").replace("spec: {template", "spec: {activeDeadlineSeconds: 1, template")
}

fn jobs(story: &Story, cluster: &str, hook: &str) -> Vec<Value> {
    let mut jobs = story.clusters.list(cluster, "Job", &story.ns);
    jobs.retain(|job| job["metadata"]["labels"]["homeward.dev/hook-name"] == hook);
    jobs
}

#[track_caller]
fn await_job(story: &Story, cluster: &str, hook: &str) {
    story.await_message(&format!("waiting for the hook {hook} to end"));
    assert_eq!(jobs(story, cluster, hook).len(), 1);
}

fn let_it_run(story: &Story, cluster: &str, hook: &str) {
    let job = jobs(story, cluster, hook).remove(0);
    story.patch(cluster, &format!("Job/{}", text(&job["metadata"]["name"])), "spec: {suspend: false}");
}

#[test]
fn each_hook_runs_once_at_its_point_in_either_direction_and_its_job_goes_with_the_plan() {
    let story = Story::behind_a_route();
    let _gateway = story.gateway_controller();
    let start = story.snapshot();
    let hooks = [
        hook("migrate", "BeforeStart", ""),
        hook("smoke", "BeforeCutover", "direction: Both"),
        hook("announce", "AfterCutover", ""),
        hook("sweep", "AfterRetire", "cluster: blue"),
        hook("recant", "AfterCutover", "direction: Revert"),
    ];
    commit(&story, &hooks, &suspended_job(), &format!("cutover: {{{}}}", shifting("")));
    story.run("diff").exits(1).says("migrate").says("smoke").says("announce").says("sweep");
    let stands = || json!([story.replicas(BLUE), story.replicas(GREEN), story.weights()[1]]);
    let passes = |cluster: &str, hook: &str, expected: Value| {
        // Each is waited for by a process of its own.
        let sync = story.spawn("sync");
        await_job(&story, cluster, hook);
        sync.stop().exits(3);
        assert_eq!(stands(), expected, "at {hook}");
        let_it_run(&story, cluster, hook);
    };
    passes(GREEN, "migrate", json!([2, null, 0]));
    passes(GREEN, "smoke", json!([2, 2, 0]));
    passes(GREEN, "announce", json!([2, 2, 100]));
    passes(BLUE, "sweep", json!([0, 2, 100]));
    story.sync().exits(0);
    let count = || [BLUE, GREEN].map(|cluster| story.clusters.list(cluster, "Job", &story.ns).len());
    assert_eq!(count(), [1, 3]);

    story.repo.commit(&[(WEB, &web("app:2", 2))]);
    story.sync().exits(0);
    assert_eq!(count(), [1, 3], "an update runs no hook");

    story.repo.remove(JOB).remove(PLAN).commit(&[]);
    passes(BLUE, "smoke", json!([2, 2, 100]));
    passes(BLUE, "recant", json!([2, 2, 0]));
    story.sync().exits(0);
    story.assert_back_at(&start);
}

#[test]
fn a_failed_hook_holds_the_move_until_it_is_retried_or_passed_over() {
    let story = Story::shop();
    commit(&story, &[hook("smoke", "BeforeCutover", "")], &failing_job(), "");
    story.sync_holds("HookFailed").says("longer than specified deadline").says("homeward retry shop");
    let first = story.status("shop")["hooks"][0].take();
    assert_eq!(first["state"], "Failed");
    story.sync_holds("HookFailed");
    assert_eq!(story.status("shop")["hooks"][0], first);

    story.run("retry shop").exits(0);
    story.sync_holds("HookFailed");
    assert_ne!(story.status("shop")["hooks"][0]["job"], first["job"]);
    assert_eq!(story.replicas(BLUE), 2);
    story.approve_and_sync();
    assert_eq!((&story.status("shop")["hooks"][0]["state"], story.replicas(BLUE)), (&json!("Skipped"), json!(0)));
}

#[test]
fn a_failed_hook_rolls_back_if_the_plan_says_so() {
    let story = Story::shop();
    let start = story.snapshot();
    commit(&story, &[hook("smoke", "BeforeCutover", "")], &failing_job(), "onFailure: Rollback");
    story.sync().exits(3).says("the hook smoke has failed on green");
    assert_eq!(story.status("shop")["phase"], "RolledBack");
    assert_eq!([story.replicas(BLUE), story.replicas(GREEN)], [json!(2), json!(null)]);
    story.revert_to(&start);
}
