//! Every rollback ends, or becomes a hold that names its cause and its way out.

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn a_source_that_was_broken_before_the_move_need_be_no_better_after_the_revert() {
    let story = Story::new();
    story.create(BLUE, &web("app:broken", 2));
    story.create(GREEN, "");
    eventually("blue has tried to start it", || story.get(BLUE, "Deployment/web")["status"]["replicas"] == 2);
    let start = story.snapshot();
    story.declare(MOVE, &web("app:1", 2));
    story.sync().exits(0);
    story.revert_to(&start);
}

/// The shop has moved, and has little patience from now on. The move itself had time enough for a busy machine.
fn moved_and_impatient() -> (Story, Snapshot) {
    let (story, start) = Story::moved("");
    story.repo.commit(&[(PLAN, &moving("healthTimeout: 2s"))]);
    story.sync().exits(0);
    (story, start)
}

#[test]
fn a_source_that_was_healthy_and_does_not_come_up_again_becomes_a_hold() {
    let (story, _) = moved_and_impatient();
    story.patch(BLUE, "Deployment/web", "spec: {template: {spec: {containers: [{name: app, image: 'app:broken'}]}}}");
    story.repo.remove(PLAN).commit(&[]);
    story.sync_holds("SourceUnhealthy").says("/web on blue").says("homeward approve shop");
    assert_eq!(story.serving(GREEN, "web"), ["app:1", "app:1"]);

    story.approve_and_sync();
    assert!(story.hub_is_empty() && !story.has(GREEN, "Deployment/web"));
}

#[test]
fn a_target_that_a_finalizer_keeps_from_going_becomes_a_hold() {
    let (story, start) = moved_and_impatient();
    story.patch(GREEN, "ConfigMap/settings", "metadata: {finalizers: [story.example/never]}");
    story.repo.remove(PLAN).commit(&[]);
    let _daemon = story.daemon();
    let message = story.await_hold("Stuck");
    assert!(message.contains("story.example/never"), "{message}");

    story.patch(GREEN, "ConfigMap/settings", "metadata: {finalizers: null}");
    eventually("the hub is empty", || story.hub_is_empty());
    story.assert_back_at(&start);
}

fn database(image: &str) -> String {
    workload("StatefulSet", "db", image, "replicas: 2", "")
}

/// Commits a broken image and reverts it. Kubernetes never replaces a StatefulSet's pod that is not Ready.
#[track_caller]
fn break_and_revert(story: &Story, spec: &str) {
    let first = story.get(GREEN, "Pod/db-0")["metadata"]["uid"].clone();
    story.declare(spec, &database("app:broken"));
    story.sync_stalls("to be healthy");
    eventually("the last pod is broken", || {
        story.get(GREEN, "Pod/db-1")["spec"]["containers"][0]["image"] == "app:broken"
    });

    story.repo.revert();
    story.sync().exits(0);
    eventually("both pods serve", || story.serving(GREEN, "db") == ["app:1", "app:1"]);
    assert_eq!(story.get(GREEN, "Pod/db-0")["metadata"]["uid"], first);
}

#[test]
fn reverting_a_stateful_sets_broken_image_replaces_the_broken_pod() {
    let story = Story::new();
    story.declare(TO_GREEN, &database("app:1"));
    story.sync().exits(0);
    break_and_revert(&story, TO_GREEN);
    assert_eq!(story.status("shop")["phase"], "Ready");
}

#[test]
fn removing_the_plan_that_took_over_and_broke_a_stateful_set_replaces_the_broken_pod() {
    let story = Story::new();
    story.create(GREEN, &database("app:1"));
    eventually("both pods serve", || story.serving(GREEN, "db").len() == 2);
    let start = story.snapshot();
    break_and_revert(&story, &format!("{TO_GREEN}, {OVERWRITE}"));
    story.assert_back_at(&start);
}

#[test]
fn a_bare_pod_that_is_restored_is_scheduled_anew() {
    let story = Story::new();
    story.create(BLUE, &pod("single", "nodeName: since-removed"));
    story.create(GREEN, "");
    story.declare(MOVE_AND_DELETE, &pod("single", ""));
    story.sync().exits(0);
    assert!(!story.has(BLUE, "Pod/single"));

    story.repo.revert();
    story.sync().exits(0);
    assert!(story.has(BLUE, "Pod/single"));
    assert_ne!(story.get(BLUE, "Pod/single")["spec"]["nodeName"], "since-removed");
}

/// The operations that take Homeward's keys out of these maps of an object's metadata.
fn strip_marks(object: &Value, maps: &[&str]) -> Vec<Value> {
    let mut operations = Vec::new();
    for map in maps {
        let keys = object["metadata"][*map].as_object().into_iter().flat_map(|entries| entries.keys());
        for key in keys.filter(|key| key.contains("homeward.dev")) {
            operations.push(json!({"op": "remove", "path": format!("/metadata/{map}/{}", key.replace('/', "~1"))}));
        }
    }
    operations
}

#[track_caller]
fn blocks_and_still_reverts(stripped: &'static [&'static str]) {
    for already_on_green in [String::new(), settings("light")] {
        let story = Story::shop();
        story.create(GREEN, &already_on_green);
        let start = story.snapshot();
        story.mutate(GREEN, move |object| strip_marks(object, stripped));

        story.repo.commit(&[(PLAN, &moving(OVERWRITE))]);
        story.sync().exits(3).says("removes Homeward's marks");
        assert_eq!(story.status("shop")["phase"], "Blocked");
        assert_eq!((story.theme(GREEN), story.replicas(BLUE)), (json!("dark"), json!(2)));
        story.revert_to(&start);
    }
}

#[test]
fn a_webhook_that_strips_our_labels_blocks_the_plan_and_the_revert_leaves_nothing_behind() {
    blocks_and_still_reverts(&["labels"]);
}

#[test]
fn a_webhook_that_strips_all_our_marks_blocks_the_plan_and_the_revert_leaves_nothing_behind() {
    blocks_and_still_reverts(&["labels", "annotations"]);
}

/// Karmada drops `ttlSecondsAfterFinished` from a Work's Job, whatever its group.
#[test]
fn a_custom_kind_that_is_named_job_settles() {
    let story = Story::new();
    story.define(&custom_kind("Job", &[("v1", ANY_FIELDS)]));
    story.create(GREEN, "");
    let start = story.snapshot();
    story.declare(TO_GREEN, &object("NS.example/v1", "Job", "train", "spec: {ttlSecondsAfterFinished: 60}"));
    story.assert_settles();
    assert!(story.has(GREEN, "Job.NS.example/train"));

    story.revert_to(&start);
    assert!(!story.has(GREEN, "Job.NS.example/train"));
}
