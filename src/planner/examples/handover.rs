//! A volume is handed over, and back.

use serde_json::json;

use super::{
    harness::Example,
    manifests::{MOVE, deployment, deployment_with_a_volume, volume_claim},
};
use crate::state::migration::Phase;

const COPY: &str = "source: {cluster: blue, retire: ScaleToZero, volumeData: Copy, volumeCopy: {image: rsync}}, \
    targets: [{cluster: green}]";
const FIRST_COPY: [&str; 2] = ["inspect data to green", "copy data to green"];
const NOTHING: [&str; 0] = [];

fn database(spec: &str) -> Example {
    let mut example = Example::moving(spec, &[deployment_with_a_volume("db")]);
    example.given("blue", &[volume_claim()]);
    example.given("green", &[volume_claim()]);
    example
}

fn moved_database() -> Example {
    let mut example = database(COPY);
    example.run_to_the_end();
    assert_eq!(example.status("shop").0, Phase::Ready);
    example
}

#[test]
fn the_target_starts_only_after_the_source_has_stopped_and_had_its_last_copy() {
    let mut example = database(COPY);
    assert_eq!(example.status("shop"), (Phase::Progressing, "Prepare".into()));
    assert_eq!(example.run(), ["inspect data to green", "copy data to green", "stop db on blue"]);
    assert_eq!(example.status("shop"), (Phase::Progressing, "Handover".into()));

    example.pods_settle("blue", "db");
    assert_eq!(example.run(), ["make the last copy of data to green", "write a Work for db on green"]);
    assert_eq!(example.status("shop"), (Phase::Progressing, "Start".into()));
}

#[test]
fn the_way_back_is_held_and_is_then_the_same_with_the_sides_swapped() {
    let mut example = moved_database();
    example.revert("shop");
    assert_eq!(example.run(), NOTHING);
    assert_eq!(example.holds("shop"), ["VolumeWrites"]);

    example.approve("shop");
    let steps = [
        "inspect data to blue",
        "copy data to blue",
        "drop the Work for db on green",
        "stop db on green",
        "make the last copy of data to blue",
        "wake db on blue",
        "delete db on green",
    ];
    assert_eq!(example.run_to_the_end(), steps);
}

#[test]
fn a_window_holds_the_downtime_and_does_not_stop_one_that_has_begun() {
    let mut example = database(&format!("{COPY}, windows: [{{schedule: '0 2 * * *', duration: 1m}}]"));
    assert_eq!(example.run(), FIRST_COPY);
    assert_eq!(example.status("shop"), (Phase::Waiting, "Handover".into()));

    example.seconds_pass(2 * 3600);
    assert_eq!(example.run(), ["inspect data to green", "copy data to green", "stop db on blue"]);
    example.seconds_pass(120);
    example.pods_settle("blue", "db");
    assert_eq!(example.run(), ["make the last copy of data to green", "write a Work for db on green"]);
}

#[test]
fn a_database_that_does_not_start_gives_the_source_back() {
    let mut example = database(COPY);
    example.run();
    example.pods_settle("blue", "db");
    example.run();

    example.seconds_pass(601);
    assert_eq!(example.run(), ["drop the Work for db on green", "stop db on green"]);
    example.pods_settle("green", "db");
    assert_eq!(example.run(), ["wake db on blue"]);
    assert_eq!(example.status("shop").0, Phase::Failed);
}

#[test]
fn a_database_that_serves_keeps_its_writes_though_another_workload_does_not_start() {
    let objects = [deployment_with_a_volume("db"), deployment("web")];
    let mut example = database(COPY);
    example.given("blue", &objects[1..]);
    example.commit("shop", &format!("{COPY}, onFailure: Rollback"), &objects);
    example.run();
    example.pods_settle("blue", "db");
    example.run();
    example.pods_settle("green", "db");
    example.run();

    example.seconds_pass(601);
    assert_eq!(example.run(), NOTHING);
    assert_eq!(example.holds("shop"), ["VolumeWrites"]);
}

#[test]
fn swapping_source_and_target_hands_the_volume_back() {
    let mut example = moved_database();
    let swapped = COPY.replace("blue", "other").replace("green", "blue").replace("other", "green");
    example.commit("shop", &swapped, &[deployment_with_a_volume("db")]);
    let steps = example.run_to_the_end();
    assert!(steps.contains(&"make the last copy of data to blue".into()), "{steps:?}");
    assert_eq!(example.status("shop").0, Phase::Ready);
}

#[test]
fn a_claim_that_the_target_has_gained_is_not_left_behind_unasked() {
    let mut example = database(&COPY.replace("rsync", "rsync, onRevert: CopyBack"));
    example.run_to_the_end();
    let mut grown = deployment_with_a_volume("db");
    let more = json!({"persistentVolumeClaim": {"claimName": "more"}});
    grown["spec"]["template"]["spec"]["volumes"].as_array_mut().unwrap().push(more);
    example.commit("shop", &COPY.replace("rsync", "rsync, onRevert: CopyBack"), &[grown]);
    example.run_to_the_end();

    example.revert("shop");
    assert_eq!(example.run(), NOTHING);
    assert_eq!(example.holds("shop"), ["VolumeStaysBehind"]);
}

#[test]
fn a_claim_that_the_target_has_stopped_using_goes_back_too() {
    let mut example = moved_database();
    let mut shrunk = deployment_with_a_volume("db");
    shrunk["spec"]["template"]["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] = "other".into();
    example.commit("shop", &COPY.replace("rsync", "rsync, onRevert: CopyBack, exclude: [other]"), &[shrunk]);
    example.run_to_the_end();

    example.revert("shop");
    assert!(example.run_to_the_end().contains(&"make the last copy of data to blue".into()));
}

#[test]
fn writes_are_not_discarded_for_old_data_that_has_been_deleted() {
    let mut example = database(&COPY.replace("rsync", "rsync, onRevert: Discard"));
    example.run_to_the_end();
    example.someone_replaces("blue", volume_claim());
    example.revert("shop");
    assert_eq!(example.run(), NOTHING);
    assert_eq!(example.holds("shop"), ["VolumeWrites"]);
}

#[test]
fn a_job_that_has_filled_the_volume_does_not_run_again_unasked() {
    let mut seed = deployment_with_a_volume("seed");
    seed["apiVersion"] = "batch/v1".into();
    seed["kind"] = "Job".into();
    seed["spec"].as_object_mut().unwrap().remove("replicas");
    let mut example = database(COPY);
    example.commit("shop", COPY, &[deployment_with_a_volume("db"), seed.clone()]);
    seed["status"] = json!({"conditions": [{"type": "Complete", "status": "True"}]});
    example.given("blue", &[seed]);
    assert_eq!(example.run(), NOTHING);
    assert_eq!(example.holds("shop"), ["JobRunsAgain"]);
}

#[test]
fn a_plan_that_stops_copying_halfway_does_not_start_on_the_half_written_claim() {
    let mut example = database(&format!("{COPY}, cutover: {{approval: Manual}}"));
    assert_eq!(example.run(), FIRST_COPY);

    example.commit("shop", &MOVE.replace("Zero", "Zero, volumeData: Migrated"), &[deployment_with_a_volume("db")]);
    assert_eq!(example.run(), NOTHING);
    assert_eq!(example.holds("shop"), ["VolumeHalfWritten"]);
}

#[test]
fn a_source_that_wakes_beside_its_target_is_held_for_its_old_data() {
    let mut example = moved_database();
    example.commit("shop", &MOVE.replace("ScaleToZero", "Keep"), &[deployment_with_a_volume("db")]);
    assert_eq!(example.run(), NOTHING);
    assert_eq!(example.holds("shop"), ["VolumeWrites"]);

    example.approve("shop");
    assert_eq!(example.run(), ["wake db on blue"]);
}

#[test]
fn a_claim_that_was_made_again_is_not_copied_back_unasked() {
    let mut example = database(&COPY.replace("rsync", "rsync, onRevert: CopyBack"));
    example.run_to_the_end();
    example.someone_replaces("green", volume_claim());
    example.revert("shop");
    assert_eq!(example.run(), NOTHING);
    assert_eq!(example.holds("shop"), ["VolumeWrites"]);
}

#[test]
fn a_target_that_runs_already_is_not_stopped_and_overwritten_unasked() {
    let mut example = database(&MOVE.replace("ScaleToZero", "Keep"));
    example.run_to_the_end();
    example.commit("shop", COPY, &[deployment_with_a_volume("db")]);
    assert_eq!(example.run(), NOTHING);
    assert_eq!(example.holds("shop"), ["VolumeNotEmpty"]);

    example.approve("shop");
    assert_eq!(example.run(), ["drop the Work for db on green", "stop db on green"]);
    example.run_to_the_end();
    example.pods_settle("green", "db");
    example.run_to_the_end();
    assert_eq!(example.status("shop").0, Phase::Ready);
}

#[test]
fn a_plan_that_has_moved_copies_nothing_when_it_begins_to_say_copy() {
    let mut example = database(&MOVE.replace("Zero", "Zero, volumeData: Migrated"));
    example.run_to_the_end();
    example.commit("shop", COPY, &[deployment_with_a_volume("db")]);
    assert_eq!(example.run(), NOTHING);
    assert_eq!(example.status("shop").0, Phase::Ready);
}

#[test]
fn a_workload_that_was_taken_over_is_not_put_back_on_a_half_written_claim() {
    let mut example = database(&format!("{}, conflictResolution: Overwrite", MOVE.replace("ScaleToZero", "Keep")));
    example.given("green", &[deployment_with_a_volume("db")]);
    example.run_to_the_end();
    let manual = format!("{COPY}, conflictResolution: Overwrite, cutover: {{approval: Manual}}");
    example.commit("shop", &manual, &[deployment_with_a_volume("db")]);
    example.run();
    example.approve("shop");
    assert!(example.run_to_the_end().contains(&"copy data to green".into()));

    example.revert("shop");
    assert_eq!(example.run(), NOTHING);
    assert_eq!(example.holds("shop"), ["VolumeHalfWritten"]);
}
