//! Someone undoes a pause or a retiring. The ConfigMap `manager` stands for the tool that is paused.

use serde_json::Value;

use super::{
    harness::Example,
    manifests::{MOVE, config_map, deployment, deployment_with_a_volume, volume_claim},
};

const NOTHING: [&str; 0] = [];
const FLUX: &str = "kustomize-controller";
const PAUSE: &str =
    "pause: [{target: {apiVersion: v1, kind: ConfigMap, namespace: shop, name: manager}, patch: 'data: {theme: x}'}]";

/// `source` is more of the plan's `source`.
fn moved(source: &str, workload: Value) -> Example {
    let mut example = Example::moving(&MOVE.replace("ScaleToZero", &format!("ScaleToZero, {source}")), &[workload]);
    example.given("blue", &[config_map("manager"), volume_claim()]);
    example.given("green", &[volume_claim()]);
    assert_eq!(example.run_to_the_end().last().unwrap(), "stop web on blue");
    example
}

#[track_caller]
fn assert_gives_way(mut example: Example, message: &str) {
    assert_eq!(example.run(), NOTHING);
    assert!(example.message("shop").contains(message), "{}", example.message("shop"));
}

#[test]
fn a_pause_that_a_late_reconcile_undoes_is_made_again_once() {
    let mut example = moved(PAUSE, deployment("web"));
    example.someone_patches("blue", FLUX, &config_map("manager"));
    assert_eq!(example.run(), ["pause manager on blue"]);

    example.someone_patches("blue", FLUX, &config_map("manager"));
    assert_gives_way(example, "kustomize-controller undid that");
}

#[test]
fn a_source_that_a_late_reconcile_brings_back_is_stopped_again_once() {
    let mut example = moved(PAUSE, deployment("web"));
    example.seconds_pass(59);
    example.someone_patches("blue", FLUX, &deployment("web"));
    assert_eq!(example.run_to_the_end().last().unwrap(), "stop web on blue");

    example.someone_patches("blue", FLUX, &deployment("web"));
    assert_gives_way(example, "kustomize-controller brought it back");
}

#[test]
fn it_is_not_stopped_again_while_the_target_is_down() {
    let mut example = moved(PAUSE, deployment("web"));
    example.pods_crash("green", "web");
    example.someone_patches("blue", FLUX, &deployment("web"));
    assert_eq!(example.run(), NOTHING);
}

#[test]
fn a_minute_after_the_pause_no_reconcile_is_late() {
    let mut example = moved(PAUSE, deployment("web"));
    example.seconds_pass(60);
    example.someone_patches("blue", FLUX, &deployment("web"));
    assert_gives_way(example, "brought it back");
}

#[test]
fn a_tool_that_was_never_paused_is_not_fought() {
    let mut example = moved("pause: []", deployment("web"));
    example.someone_patches("blue", FLUX, &deployment("web"));
    assert_gives_way(example, "brought it back");
}

#[test]
fn a_person_is_never_overruled() {
    for (object, message) in [(deployment("web"), "kubectl brought it back"), (config_map("manager"), "kubectl undid")]
    {
        let mut example = moved(PAUSE, deployment("web"));
        example.someone_patches("blue", "kubectl", &object);
        assert_gives_way(example, message);
    }
}

#[test]
fn a_field_that_is_removed_is_not_put_down_to_the_tool_that_wrote_last() {
    let mut example = moved(PAUSE, deployment("web"));
    let mut removal = config_map("manager");
    removal["data"]["theme"] = Value::Null;
    example.someone_patches("blue", FLUX, &removal);
    assert_gives_way(example, "undid that");
}

#[test]
fn a_source_that_may_have_written_to_a_volume_is_left_to_a_person() {
    let mut example = moved(&format!("{PAUSE}, volumeData: Migrated"), deployment_with_a_volume("web"));
    example.someone_patches("blue", FLUX, &deployment_with_a_volume("web"));
    assert_gives_way(example, "brought it back");
}
