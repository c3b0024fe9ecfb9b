//! Conflict resolution, preserving, volumes and finishing.

use serde_json::json;

use crate::harness::*;

const PRESERVE: &str = "preserveResourcesOnDeletion: true";

#[test]
fn preserve_counts_even_if_it_was_set_and_the_plan_removed_in_one_push() {
    let (story, _) = Story::moved("");
    let pods = story.pods(GREEN);
    story.repo.commit(&[(PLAN, &moving(PRESERVE))]);
    story.repo.remove(PLAN).commit(&[]);
    let expected = ["Release green ConfigMap/settings", "Release green Deployment/web", "Restore blue Deployment/web"];
    assert_eq!(story.actions(1), expected);
    story.sync().exits(0);
    assert_eq!((story.pods(GREEN), story.replicas(BLUE), story.hub_is_empty()), (pods, json!(2), true));
    story.assert_unmarked(GREEN, "Deployment/web");
    story.assert_unmarked(GREEN, "ConfigMap/settings");
    let sets = [BLUE, GREEN]
        .map(|cluster| story.clusters.list(cluster, "ReplicaSet", &story.ns)[0]["metadata"]["annotations"].to_string());
    assert!(!sets.concat().contains("homeward") && !sets.concat().contains("karmada"), "{sets:?}");
}

#[test]
fn preserve_counts_from_the_hub_when_history_no_longer_has_it() {
    let (story, _) = Story::moved(PRESERVE);
    story.repo.commit(&[(PLAN, &moving(""))]);
    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    assert!(story.has(GREEN, "Deployment/web"));
}

#[test]
fn a_targets_policy_overrides_the_plans_and_an_objects_overrides_both() {
    let story = Story::new();
    let annotated =
        |annotation: &str, name: &str| with(&format!("annotations: {{{annotation}}}"), &config_map(name, "v: new"));
    let objects = [
        config_map("plain", "v: new"),
        annotated("homeward.dev/on-removal: preserve", "kept"),
        annotated("homeward.dev/on-removal: delete", "dropped"),
        annotated("work.karmada.io/conflict-resolution: overwrite", "taken"),
    ];
    story.create(BLUE, &config_map("taken", "v: old"));
    story.create(GREEN, &join(&[&config_map("taken", "v: old"), &config_map("plain", "v: old")]));
    let green = format!("{{cluster: green, conflictResolution: Overwrite, {PRESERVE}}}");
    story.declare(&format!("targets: [{{cluster: blue}}, {green}]"), &objects.join("---\n"));
    story.sync().exits(0);
    story.repo.revert();
    story.sync().exits(0);
    let values = |cluster| {
        ["plain", "kept", "dropped", "taken"]
            .map(|name| story.get(cluster, &format!("ConfigMap/{name}"))["data"]["v"].clone())
    };
    assert_eq!(json!(values(BLUE)), json!([null, "new", null, "old"]));
    assert_eq!(json!(values(GREEN)), json!(["new", "new", null, "new"]));
    story.assert_unmarked(BLUE, "ConfigMap/kept");
    story.assert_unmarked(GREEN, "ConfigMap/taken");

    let refusing = annotated("work.karmada.io/conflict-resolution: abort", "taken");
    story.declare(&format!("{TO_GREEN}, conflictResolution: Overwrite"), &refusing);
    story.sync().exits(3).says("already exists on green");
}

#[test]
fn an_object_dropped_by_the_commit_that_sets_preserve_is_released() {
    let (story, _) = Story::moved("");
    story.repo.remove(SETTINGS).commit(&[(PLAN, &moving(PRESERVE))]);
    story.sync().exits(0);
    story.assert_unmarked(GREEN, "ConfigMap/settings");
}

fn database(claim_annotations: &str) -> String {
    join(&[
        &with(&format!("annotations: {{{claim_annotations}}}"), &claim("data")),
        &workload("Deployment", "db", "app:1", "", MOUNTS_DATA),
    ])
}

#[test]
fn a_volume_holds_retiring_until_the_plan_speaks_of_it_and_is_retained_by_the_revert() {
    let story = Story::shop();
    story.create(BLUE, &join(&[&storage_class(), &database("")]));
    story.create(GREEN, &storage_class());
    let deleting = moving("").replace("ScaleToZero", "Delete");
    story.repo.commit(&[(PLAN, &deleting), (MANIFESTS, &database(""))]);
    story.run("diff").exits(3).says("set source.volumeData");
    story.sync().exits(3).says("Held").says("set source.volumeData");
    assert_eq!((story.replicas(BLUE), story.has(GREEN, "Deployment/db")), (json!(2), true));

    story.repo.commit(&[(PLAN, &deleting.replace("Delete", "Delete, volumeData: Migrated"))]);
    story.sync().exits(0).says("is retained, since it may hold data");
    assert!(!story.has(BLUE, "Deployment/db") && story.has(BLUE, "PersistentVolumeClaim/data"));

    let uid = || story.get(GREEN, "PersistentVolumeClaim/data")["metadata"]["uid"].clone();
    let first = uid();
    story.repo.remove(PLAN).commit(&[]);
    story.sync_holds("VolumeWrites");
    story.run("approve shop").exits(0);
    assert!(story.actions(1).contains(&"Retain green PersistentVolumeClaim/data".into()));
    story.sync().exits(0);
    assert_eq!((uid(), story.has(GREEN, "Deployment/db"), story.hub_is_empty()), (first.clone(), false, true));

    story.repo.revert();
    story.repo.commit(&[(MANIFESTS, &database("homeward.dev/on-removal: delete"))]);
    story.sync_holds("VolumeWrites");
    story.approve_and_sync();
    assert_eq!(uid(), first);
    story.repo.remove(PLAN).commit(&[]);
    story.sync_holds("VolumeWrites");
    story.approve_and_sync();
    assert!(!story.has(GREEN, "PersistentVolumeClaim/data") && story.has(BLUE, "PersistentVolumeClaim/data"));
}

#[test]
fn deleting_a_finalized_plan_leaves_everything_as_it_is_and_history_remembers_it() {
    let (story, _) = Story::moved("");
    let moved = story.snapshot();
    let pods = story.pods(GREEN);
    story.repo.commit(&[(PLAN, &moving("finalized: true"))]);
    story.sync().exits(0);
    story.assert_is(&moved);

    let removal = story.repo.remove(PLAN).commit(&[]);
    story.repo.commit(&[("README.md", "Later, and unrelated.\n")]);
    assert!(!story.run("diff").exits(1).out.contains("rollback"));
    story.sync().exits(0);
    assert_eq!((story.replicas(BLUE), story.pods(GREEN), story.hub_is_empty()), (json!(0), pods, true));
    [BLUE, GREEN].iter().for_each(|cluster| story.assert_unmarked(cluster, "Deployment/web"));

    let history = story.run("history shop -o json").exits(0).json()["history"].clone();
    let column = |field: &str| history.as_array().unwrap().iter().map(|event| event[field].clone()).collect::<Vec<_>>();
    assert_eq!(column("outcome"), ["Ready", "Ready", "Finished"]);
    assert_eq!(
        column("summary"),
        ["plan added: 2 objects from blue (ScaleToZero) to green", "finalized", "plan removed"]
    );
    assert_eq!([&history[2]["commit"], &history[2]["author"]], [&removal.to_string(), "A Story"]);
    story.run("history other").exits(2).says("no plan named other");
}

#[test]
fn deleting_a_finalized_plan_whose_source_is_not_retired_is_held() {
    let story = Story::shop();
    story.repo.commit(&[(PLAN, &moving("").replace("ScaleToZero", "Keep"))]);
    story.sync().exits(0);
    story.repo.commit(&[(PLAN, &moving("finalized: true"))]);
    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(3).says("on blue is not retired");
    assert_eq!(story.works().len(), 2);
    story.run("approve shop").exits(0);
    story.sync().exits(0);
    assert_eq!((story.replicas(BLUE), story.replicas(GREEN), story.hub_is_empty()), (json!(2), json!(2), true));
}

#[test]
fn a_copy_whose_source_was_let_go_of_for_good_outlasts_a_later_removal() {
    let (story, _) = Story::moved("finalized: true");
    story.repo.commit(&[(PLAN, &plan("shop", TO_GREEN))]);
    story.sync().exits(0);
    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    assert_eq!([story.replicas(BLUE), story.replicas(GREEN)], [0, 2]);
    assert!(story.hub_is_empty() && story.has(GREEN, "ConfigMap/settings"));
}
