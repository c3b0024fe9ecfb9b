//! One example for each stage, and then a whole move and its revert.

use super::{
    harness::Example,
    manifests::{DEPLOY, MOVE, config_map, deployment, deployment_with_a_volume, volume_claim},
};
use crate::state::migration::Phase;

const NOTHING: [&str; 0] = [];

#[test]
fn prepare_applies_what_pods_need_before_any_workload() {
    let mut example = Example::moving(MOVE, &[deployment("web"), config_map("settings")]);
    assert_eq!(example.status("shop"), (Phase::Progressing, "Prepare".into()));

    assert_eq!(example.run(), ["write a Work for settings on green", "write a Work for web on green"]);
}

#[test]
fn prepare_is_for_the_first_wave_whatever_its_number() {
    let waves = "targets: [{cluster: green, wave: 10}, {cluster: red, wave: 20}]";
    let mut example = Example::moving(waves, &[deployment("web"), config_map("settings")]);
    assert_eq!(example.status("shop"), (Phase::Progressing, "Prepare".into()));

    example.run();
    assert_eq!(example.status("shop"), (Phase::Progressing, "Start".into()));
}

#[test]
fn start_lasts_until_the_incoming_pods_are_ready() {
    let mut example = Example::moving(MOVE, &[deployment("web")]);
    assert_eq!(example.run(), ["write a Work for web on green"]);
    assert_eq!(example.status("shop"), (Phase::Progressing, "Start".into()));

    example.pods_settle("green", "web");
    assert_eq!(example.run(), ["stop web on blue"]);
}

#[test]
fn verify_holds_a_manual_cutover_until_it_is_approved() {
    let mut example = Example::moving(&format!("{MOVE}, cutover: {{approval: Manual}}"), &[deployment("web")]);
    assert_eq!(example.run_to_the_end(), ["write a Work for web on green"]);
    assert_eq!(example.status("shop"), (Phase::Held, "Verify".into()));
    assert_eq!(example.why_not("blue", "web"), "held: Cutover");

    example.approve("shop");
    assert_eq!(example.run(), ["stop web on blue"]);
}

#[test]
fn shift_keeps_both_sides_up_for_the_delay() {
    let mut example = Example::moving(&format!("{MOVE}, cutover: {{delay: 60s}}"), &[deployment("web")]);
    example.run_to_the_end();
    assert_eq!(example.status("shop"), (Phase::Waiting, "Shift".into()));

    example.seconds_pass(59);
    assert_eq!(example.run(), NOTHING);
    example.seconds_pass(1);
    assert_eq!(example.run(), ["stop web on blue"]);
}

fn edge() -> serde_json::Value {
    let mut edge = config_map("edge");
    edge["data"] = serde_json::json!({"blue": "1", "green": "0"});
    edge
}

/// A move with weights in the ConfigMap `edge` on red.
fn with_weights(steps: &str) -> Example {
    let target = "cluster: red, target: {apiVersion: v1, kind: ConfigMap, namespace: shop, name: edge}";
    let weight = |side: &str| format!("{{for: {side}, {target}, path: /data/{side}}}");
    let traffic = format!("weights: [{}, {}], steps: [{steps}]", weight("blue"), weight("green"));
    Example::moving(&format!("{MOVE}, cutover: {{traffic: {{{traffic}}}}}"), &[deployment("web")])
}

#[test]
fn nothing_starts_until_the_route_has_been_read_and_found_to_fit() {
    let mut example = with_weights("");
    example.is_being_read("red", &edge());
    assert_eq!(example.run(), NOTHING);

    example.given("red", &[edge()]);
    assert_eq!(example.run(), ["write a Work for web on green"]);
}

/// Its target has just become healthy.
fn moving_traffic(steps: &str) -> Example {
    let mut example = with_weights(steps);
    example.given("red", &[edge()]);
    assert_eq!(example.run_to_the_end(), ["write a Work for web on green"]);
    example
}

#[test]
fn shift_moves_the_traffic_in_steps_and_a_revert_moves_it_back_once_the_source_is_up() {
    let mut example = moving_traffic("{weight: 10, pause: 60s}");
    example.seconds_pass(2);
    assert_eq!(example.run(), ["set the weights of edge on red"]);
    assert_eq!(example.status("shop"), (Phase::Waiting, "Shift".into()));

    example.seconds_pass(60);
    assert_eq!(example.run_to_the_end(), ["set the weights of edge on red", "stop web on blue"]);

    example.revert("shop");
    assert_eq!(example.run(), ["wake web on blue"]);
    example.pods_settle("blue", "web");
    assert_eq!(example.run(), NOTHING, "its Service may not lead to its pods yet");
    example.seconds_pass(2);
    assert_eq!(example.run()[0], "set the weights of edge on red");
}

fn waking_the_source() -> Example {
    let mut example = moving_traffic("");
    example.seconds_pass(2);
    example.run_to_the_end();
    example.revert("shop");
    assert_eq!(example.run(), ["wake web on blue"]);
    example.first_pod_starts("blue", "web");
    assert_eq!(example.run(), NOTHING);
    example
}

#[test]
fn the_wait_for_a_sides_services_begins_again_if_it_loses_its_pods() {
    let mut example = waking_the_source();
    example.seconds_pass(1);
    example.pods_crash("blue", "web");
    example.run();

    example.pods_settle("blue", "web");
    example.run();
    example.seconds_pass(1);
    assert_eq!(example.run(), NOTHING);
    example.seconds_pass(1);
    assert_eq!(example.run()[0], "set the weights of edge on red");
}

#[test]
fn the_wait_for_a_sides_services_goes_by_while_more_of_its_pods_start() {
    let mut example = waking_the_source();
    example.seconds_pass(2);
    assert_eq!(example.run(), NOTHING);
    example.pods_settle("blue", "web");
    assert_eq!(example.run()[0], "set the weights of edge on red");
}

#[test]
fn traffic_that_nothing_serves_moves_with_no_wait_and_no_steps() {
    let mut example = with_weights("{weight: 10, pause: 60s}");
    example.someone_deletes("blue", "web");
    example.given("red", &[edge()]);
    assert_eq!(example.run_to_the_end(), ["write a Work for web on green", "set the weights of edge on red"]);
    assert_eq!(example.status("shop").0, Phase::Ready);
}

#[test]
fn a_workload_does_not_wait_for_a_weight_that_waits_for_it() {
    for sync_wave in ["0", "1"] {
        let mut web = deployment("web");
        web["metadata"]["annotations"] = serde_json::json!({"argocd.argoproj.io/sync-wave": sync_wave});
        let objects = [edge(), web];
        let weight = "target: {apiVersion: v1, kind: ConfigMap, namespace: shop, name: edge}, path: /data/blue";
        let weights = format!("weights: [{{for: blue, {weight}}}, {{for: green, {weight}}}]");
        let spec = format!("{MOVE}, cutover: {{traffic: {{{weights}}}}}");
        let mut example = Example::moving(&spec, &objects);
        example.run_to_the_end();
        example.seconds_pass(2);
        example.run_until_the_first_write();

        // The new name has to be written to both Works, while the weight is still to be raised.
        example.revert("shop");
        example.commit("store", &spec, &objects);
        assert_eq!(example.run_to_the_end().last().unwrap(), "stop web on blue", "in sync wave {sync_wave}");
    }
}

#[test]
fn shift_begins_again_if_the_incoming_side_falls_ill() {
    let mut example = Example::moving(&format!("{MOVE}, cutover: {{delay: 60s}}"), &[deployment("web")]);
    example.run_to_the_end();
    example.seconds_pass(50);
    example.pods_crash("green", "web");
    assert_eq!(example.run(), NOTHING);

    example.pods_settle("green", "web");
    example.run();
    example.seconds_pass(59);
    assert_eq!(example.run(), NOTHING);
    example.seconds_pass(1);
    assert_eq!(example.run(), ["stop web on blue"]);
}

#[test]
fn retire_lasts_until_the_outgoing_pods_have_ended() {
    let mut example = Example::moving(MOVE, &[deployment("web")]);
    example.run();
    example.pods_settle("green", "web");
    assert_eq!(example.run(), ["stop web on blue"]);
    assert_eq!(example.status("shop"), (Phase::Progressing, "Retire".into()));

    example.pods_settle("blue", "web");
    example.run();
    assert_eq!(example.status("shop"), (Phase::Ready, String::new()));
}

#[test]
fn a_hold_names_every_object_that_its_approval_covers() {
    let mut example = Example::moving(MOVE, &["db", "mail", "web"].map(deployment_with_a_volume));
    example.given("blue", &[volume_claim()]);
    example.given("green", &[volume_claim()]);
    example.run_to_the_end();
    let message = example.message("shop");
    assert!(message.starts_with("Deployment shop/db on blue keeps data"), "{message}");
    assert!(
        message.ends_with("also covers Deployment shop/mail on blue and Deployment shop/web on blue)"),
        "{message}"
    );
}

#[test]
fn a_plan_that_has_arrived_is_in_no_stage_when_its_pods_crash() {
    let mut example = Example::moving(MOVE, &[deployment("web")]);
    example.run_to_the_end();

    example.pods_crash("green", "web");
    assert_eq!(example.run(), NOTHING);
    assert_eq!(example.status("shop").1, "");
}

#[test]
fn a_revert_goes_through_the_stages_with_the_sides_swapped() {
    let mut example = Example::moving(MOVE, &[deployment("web"), config_map("settings")]);
    example.run_to_the_end();

    example.revert("shop");
    assert_eq!(example.run(), ["wake web on blue"]);
    assert_eq!(example.status("shop"), (Phase::Reverting, "Start".into()));

    example.pods_settle("blue", "web");
    assert_eq!(
        example.run(),
        [
            "drop the Work for settings on green",
            "drop the Work for web on green",
            "delete web on green",
            "delete settings on green",
        ]
    );
    assert!(example.plan().records.is_empty());
}

#[test]
fn a_diff_lists_a_revert_in_the_order_of_its_steps() {
    let mut example = Example::new();
    let mut old_web = deployment("web");
    old_web["spec"]["replicas"] = 1.into();
    let mut old_settings = config_map("settings");
    old_settings["data"]["theme"] = "light".into();
    example.given("green", &[old_web, old_settings]);
    let objects = [config_map("extra"), config_map("settings"), deployment("web"), deployment("worker")];
    example.commit("shop", &format!("{DEPLOY}, conflictResolution: Overwrite"), &objects);
    example.run_to_the_end();

    example.revert("shop");
    let mut changes = example.plan().changes;
    changes.sort_by(|a, b| a.position.cmp(&b.position));
    let listed: Vec<&str> = changes.iter().map(|change| &*change.key.id.name).collect();
    assert_eq!(listed, ["worker", "settings", "web", "extra"]);

    let mut writes = example.run_to_the_end();
    writes.retain(|write| !write.starts_with("drop the Work"));
    assert_eq!(
        writes,
        ["delete worker on green", "restore settings on green", "restore web on green", "delete extra on green"]
    );
}
