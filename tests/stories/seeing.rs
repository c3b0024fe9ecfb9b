//! What `status`, `diff` and `sync` say of plans that are not done.

use serde_json::{Value, json};

use crate::harness::*;

const MANUAL: &str = "cutover: {approval: Manual}";

/// Each as `State cluster Kind`.
fn objects(status: &Value) -> Vec<String> {
    let objects = status["plans"][0]["objects"].as_array().unwrap();
    objects.iter().map(|one| ["state", "cluster", "kind"].map(|field| text(&one[field])).join(" ")).collect()
}

#[test]
fn status_lists_each_object_that_is_not_done_and_an_untouched_source_reads_as_running() {
    let story = Story::shop();
    story.repo.commit(&[(PLAN, &moving("")), (WEB, &web("app:broken", 2))]);
    let _daemon = story.daemon();
    story.await_message("0 of 2 replicas are available");
    let status = story.run("status shop -o json").exits(0).json();
    assert_eq!(objects(&status), ["Unhealthy green Deployment", "Waiting blue Deployment"]);
    let sick = &status["plans"][0]["objects"][0];
    assert_eq!([&sick["group"], &sick["namespace"], &sick["name"]], [&json!("apps"), &json!(story.ns), &json!("web")]);
    assert!(text(&sick["message"]).contains("0 of 2 replicas are available"), "{sick}");
    let table = story.run("status shop").exits(0).says("blue running, green progressing").says("OBJECT").out;
    assert!(!table.contains("ConfigMap") && !story.run("status").out.contains("OBJECT"), "{table}");
    let all = objects(&story.run("status shop --objects -o json").exits(0).json());
    assert!(all.contains(&"Done green ConfigMap".into()) && all.len() > 4, "{all:?}");

    story.repo.commit(&[(WEB, &web("app:1", 2))]);
    story.await_phase("Ready");
    assert_eq!(objects(&story.run("status -o json").exits(0).json()), [""; 0]);
}

#[test]
fn every_hold_on_a_step_shows_at_once_and_one_approval_answers_them() {
    let story = Story::new();
    let template = "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]";
    let sheds = "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}";
    let database = workload("StatefulSet", "db", "app:1", &format!("{template}, {sheds}"), "");
    story.create(BLUE, &database);
    story.declare(MOVE, &database);
    story.sync_holds("VolumeData");
    let holds = story.status("shop")["holds"].take();
    let reasons: Vec<&str> = holds.as_array().unwrap().iter().map(|hold| text(&hold["reason"])).collect();
    assert_eq!(reasons, ["DeletesVolumes", "VolumeData"]);
    story.approve_and_sync();
}

#[test]
fn the_diff_counts_every_held_plan_and_its_summary_has_no_diffs() {
    let story = Story::shop();
    story.repo.commit(&[(PLAN, &moving(MANUAL))]);
    story.sync_holds("Cutover");
    let jobs = ["a", "b", "c"].map(|name| cron_job().replace("name: report", &format!("name: {name}"))).join("---\n");
    story.create(BLUE, &jobs);
    story.repo.write("jobs/plan.yaml", &plan("jobs", &format!("{MOVE}, {MANUAL}")));
    story.repo.write("jobs/manifests/all.yaml", &jobs);
    story.run("diff").exits(3).says("2 plans held").says("schedule:");

    story.repo.write("jobs/plan.yaml", &plan("jobs", &MOVE.replace("ScaleToZero", "Keep")));
    let summary = story.run("diff --summary").exits(3).says("Create CronJob").says("(likewise CronJob").out;
    assert!(!summary.contains("schedule:") && summary.matches("stays active").count() == 1, "{summary}");
    for line in ["diff --summary -o markdown", "diff --summary -o json", "diff --summary --base HEAD"] {
        let summary = story.run(line).says("jobs").out;
        assert!(!summary.contains("schedule:"), "{summary}");
    }
}

#[test]
fn removing_a_plan_that_was_never_finalized_is_called_a_rollback() {
    let (story, _) = Story::moved("");
    story.repo.remove(PLAN);
    let diff =
        story.run("diff").exits(1).says("Rolls back a move").says("never finalized").says("to finish the move").out;
    assert!(!diff.contains("finished move"), "{diff}");
}

#[test]
fn sync_says_when_a_plan_on_disk_is_not_committed() {
    let story = Story::shop();
    story.repo.write(PLAN, &moving(""));
    story.sync().exits(0).says("No plans.").says("the changes to shop are not committed");
    story.repo.commit(&[]);
    story.repo.write("notes.yaml", "todo: nothing\n");
    assert!(!story.sync().exits(0).err.contains("not committed"));
    story.repo.write(SETTINGS, &settings("light"));
    story.sync().exits(0).says("the changes to shop are not committed");
}
