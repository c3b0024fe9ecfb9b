//! Custom resources are judged and stopped by a rule: the plan's, a built-in one, or their scale subresource.

use serde_json::{Value, json};

use crate::harness::{stand_ins::*, *};

const POSTGRES: &str = "Cluster.v1.postgresql.cnpg.io/db";

fn with_rule(spec: &str, rule: &str) -> String {
    format!("{spec}, kindRules: [{{apiVersion: NS.example/v1, kind: Widget, {rule}}}]")
}

fn size_unless_paused(widget: &Value) -> i64 {
    if widget["spec"]["paused"] == true { 0 } else { widget["spec"]["size"].as_i64().unwrap() }
}

/// Nothing in it follows a convention.
fn unconventional(_: &Value, ready: i64) -> Value {
    json!({"mood": if ready > 0 { "fine" } else { "asleep" }, "size": ready})
}

/// A Widget with two pods runs on blue, and both clusters have its operator.
fn widget_on_blue(crd: &str) -> (Story, [Controller; 2]) {
    let story = Story::new();
    story.define(crd);
    story.create(BLUE, &widget("size: 2"));
    story.create(GREEN, "");
    let operators =
        [BLUE, GREEN].map(|cluster| story.operator(cluster, WIDGET, "", size_unless_paused, unconventional));
    eventually("the Widget is up", || story.get(BLUE, WIDGET)["status"]["size"] == 2);
    (story, operators)
}

#[track_caller]
fn assert_moves_and_comes_back(story: &Story, resource: &str) {
    let before = story.get(BLUE, resource);
    story.sync().exits(0);
    assert_eq!([story.pods_of(BLUE, "db").len(), story.serving(GREEN, "db").len()], [0, 2]);

    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    assert!(!story.serving(BLUE, "db").is_empty() && !story.has(GREEN, resource) && story.hub_is_empty());
    let after = story.get(BLUE, resource);
    assert_eq!(
        [&after["spec"], &after["metadata"]["annotations"]],
        [&before["spec"], &before["metadata"]["annotations"]]
    );
}

#[test]
fn a_plans_rule_says_when_a_resource_is_healthy_and_how_it_stops() {
    let (story, _operators) = widget_on_blue(&widgets());
    let rule =
        |current: &str| format!("current: \"{current}\", stop: {{spec: {{paused: true}}}}, stopped: status.size == 0");
    story.declare(&with_rule(MOVE, &rule("status.mood == 'elated'")), &widget("size: 2"));
    story.sync_stalls("its rule's current is false");
    assert_eq!(story.serving(BLUE, "db").len(), 2);

    story.declare(&with_rule(MOVE, &rule("status.size == spec.size")), &widget("size: 2"));
    story.run("diff").exits(1).says("+  paused: true");
    assert_moves_and_comes_back(&story, WIDGET);
}

#[test]
fn a_kind_with_no_rule_is_stopped_through_its_scale_subresource() {
    let (story, _operators) = widget_on_blue(&scalable_widgets("size"));
    story.declare(&with_rule(MOVE, "current: status.size == spec.size"), &widget("size: 2"));
    let diff = story.run("diff").exits(1).says("+  size: 0");
    assert!(!diff.out.contains("left running"), "{}", diff.out);
    assert_moves_and_comes_back(&story, WIDGET);
}

#[test]
fn a_resource_is_not_retired_while_its_pods_run_on() {
    let (story, _operators) = widget_on_blue(&widgets());
    story.declare(&with_rule(MOVE, "stop: {spec: {asleep: true}}"), &widget("size: 2"));
    story.sync_stalls("waiting for the pod db-");
}

#[test]
fn a_stop_that_the_kind_does_not_have_is_refused_and_leaves_no_stamp() {
    let (story, _operators) =
        widget_on_blue(&custom_kind("Widget", &[("v1", "{type: object, properties: {size: {type: integer}}}")]));
    story.declare(&with_rule(MOVE, "stop: {spec: {pasued: true}}"), &widget("size: 2"));
    story.sync_stalls("does not keep all that its rule's stop sets");
    story.repo.revert();
    story.sync().exits(0);
    story.assert_unmarked(BLUE, WIDGET);
}

#[test]
fn only_a_resource_that_keeps_pods_running_is_warned_of() {
    let (story, _operators) = widget_on_blue(&widgets());
    let idle = widget("").replace("name: w", "name: idle");
    story.create(BLUE, &idle);
    story.declare(MOVE, &join(&[&widget("size: 2"), &idle]));
    for ran in [story.run("diff").exits(1), story.sync().exits(0)] {
        let said = ran.out + &ran.err;
        assert!(said.contains("/w on blue is left running") && said.matches("is left running").count() == 1, "{said}");
    }
}

#[test]
fn a_rule_that_says_failed_rolls_back_at_once() {
    let (story, _operators) = widget_on_blue(&widgets());
    let spec = with_rule(&format!("{MOVE}, onFailure: Rollback"), "failed: spec.size > 2, current: status.size > 0");
    story.declare(&spec, &widget("size: 3"));
    story.sync().exits(3).says("has failed: its rule's failed is true");
    assert!(story.status("shop")["phase"] == "RolledBack" && !story.has(GREEN, WIDGET));
}

#[test]
fn a_postgres_cluster_hibernates_once_its_data_is_accounted_for_and_is_awaited_when_it_wakes() {
    fn is_hibernating(cluster: &Value) -> bool {
        annotation(cluster, "cnpg.io/hibernation") == "on"
    }
    // As with the real operator, the phase says that all is well even while it hibernates.
    fn status(cluster: &Value, ready: i64) -> Value {
        let hibernation = json!({"type": "cnpg.io/hibernation", "status": if ready == 0 { "True" } else { "False" }});
        let conditions = Vec::from_iter(is_hibernating(cluster).then_some(hibernation));
        json!({"phase": "Cluster in healthy state", "readyInstances": ready, "conditions": conditions})
    }
    let story = Story::new();
    let postgres = story.tools_object(POSTGRES, "instances: 2");
    story.create(BLUE, &postgres);
    let instances = |cluster: &Value| if is_hibernating(cluster) { 0 } else { 2 };
    let _operators = [BLUE, GREEN].map(|cluster| story.operator(cluster, POSTGRES, MOUNTS_DATA, instances, status));
    story.await_pods(BLUE, "db", 2);
    story.declare(MOVE, &postgres);
    story.sync_holds("VolumeData");

    story.declare(&MOVE.replace("ScaleToZero", "ScaleToZero, volumeData: Disposable"), &postgres);
    assert_moves_and_comes_back(&story, POSTGRES);
}

#[test]
fn a_rule_that_cannot_work_is_an_error_at_its_line() {
    let story = Story::new();
    let cases = [
        ("current: 'status.phase = 1'", "spec.kindRules[0].current: this is not CEL"),
        ("stop: paused", "spec.kindRules[0].stop: this changes nothing"),
        ("", "this says nothing"),
    ];
    for (rule, error) in cases {
        story.declare(&with_rule(MOVE, rule), &widget(""));
        story.run("validate").exits(2).says("shop/plan.yaml:4:").says(error);
    }
    story.declare(&with_rule(MOVE, "current: 'true'"), &shop());
    story.run("validate").exits(0).says("the plan has no object of this kind");
}
