//! Steps that wait for a person.

use serde_json::json;

use crate::harness::*;

#[test]
fn an_approval_outlives_an_unrelated_commit_and_covers_no_other_deletion() {
    let story = Story::new();
    story.create(GREEN, &storage_class());
    story.declare(TO_GREEN, &settings("dark"));
    let owners = ["first", "second"].map(|name| (format!("shop/manifests/{name}.yaml"), config_map(name, "a: b")));
    story.repo.commit(&[(&owners[0].0, &owners[0].1), (&owners[1].0, &owners[1].1)]);
    story.sync().exits(0);
    story.run("approve shop").exits(0).says("Nothing is held.");
    for name in ["first", "second"] {
        let uid = &story.get(GREEN, &format!("ConfigMap/{name}"))["metadata"]["uid"];
        story.create(
            GREEN,
            &with(
                &format!("ownerReferences: [{{apiVersion: v1, kind: ConfigMap, name: {name}, uid: {uid}}}]"),
                &claim(name),
            ),
        );
    }

    story.repo.remove(&owners[0].0).commit(&[]);
    story.sync().exits(3).says("would delete volume claims");
    story.run("approve shop").exits(0);
    story.repo.remove(&owners[1].0).commit(&[]);
    story.sync().exits(3).says("/second on green would delete volume claims");
    story.repo.revert();
    story.repo.commit(&[("README.md", "Unrelated.\n")]);
    story.sync().exits(0);
    assert_eq!([story.has(GREEN, "ConfigMap/first"), story.has(GREEN, "ConfigMap/second")], [false, true]);
}

#[test]
fn a_stateful_set_that_would_delete_its_claims_is_held_both_ways() {
    let story = Story::shop();
    let claims = "volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]";
    let policy = "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete, whenDeleted: Delete}";
    let set = workload("StatefulSet", "db", "app:1", &format!("{claims}, {policy}"), "");
    story.create(BLUE, &set);
    story.repo.commit(&[
        (PLAN, &moving("").replace("ScaleToZero", "ScaleToZero, volumeData: Disposable")),
        (MANIFESTS, &set),
    ]);
    story.sync().exits(3).says("/db on blue would delete volume claims");
    assert_eq!(story.replicas(BLUE), 2);

    story.repo.revert();
    story.sync().exits(3).says("/db on green would delete volume claims");
    assert!(story.has(GREEN, "Deployment/web") && story.has(GREEN, "PersistentVolumeClaim/data-db-0"));
    story.approve_and_sync();
    assert!(!story.has(GREEN, "StatefulSet/db") && story.has(BLUE, "PersistentVolumeClaim/data-db-0"));
}

fn taken_over(manifest: &str) -> Story {
    let story = Story::new();
    story.create(GREEN, &settings("light"));
    story.declare(&format!("{TO_GREEN}, conflictResolution: Overwrite"), manifest);
    story.sync().exits(0);
    story
}

#[test]
fn restoring_over_an_object_that_someone_replaced_is_held() {
    let story = taken_over(&settings("dark"));
    let work = story.work("ConfigMap");
    story.clusters.delete(HUB, "Work", "karmada-es-green", text(&work["metadata"]["name"]));
    eventually("the replacement is in place", || {
        if story.has(GREEN, "ConfigMap/settings") {
            story.delete(GREEN, "ConfigMap/settings");
        }
        std::thread::sleep(std::time::Duration::from_secs(1));
        story.clusters.try_create(GREEN, &story.ns, &documents(&settings("theirs"))[0]).is_ok()
    });
    story.repo.revert();
    story.sync().exits(3).says("has been replaced since");
    assert_eq!(story.theme(GREEN), "theirs");
    story.approve_and_sync();
    assert_eq!(story.theme(GREEN), "light");
    story.assert_unmarked(GREEN, "ConfigMap/settings");
}

#[test]
fn a_restore_that_the_member_refuses_is_held_until_the_way_is_clear_or_it_is_given_up() {
    let immutable = settings("dark") + "immutable: true\n";
    let story = taken_over(&immutable);
    story.repo.revert();
    story.sync().exits(3).says("Held").says("cannot be restored");
    story.delete(GREEN, "ConfigMap/settings");
    story.sync().exits(0);
    assert_eq!(story.theme(GREEN), "light");

    story.repo.revert();
    story.sync().exits(0);
    story.repo.revert();
    story.sync().exits(3);
    story.approve_and_sync();
    assert_eq!((story.theme(GREEN), story.hub_is_empty()), (json!("dark"), true));
    story.assert_unmarked(GREEN, "ConfigMap/settings");
}

#[test]
fn a_source_that_is_gone_or_was_stopped_by_hand_keeps_the_target_running() {
    for gone in [true, false] {
        let story = Story::shop();
        story.repo.commit(&[(PLAN, &moving("").replace("ScaleToZero", "Keep"))]);
        story.sync().exits(0);
        if gone {
            ["Deployment/web", "ConfigMap/settings"].iter().for_each(|object| story.delete(BLUE, object))
        } else {
            story.patch(BLUE, "Deployment/web", "spec: {replicas: 0}")
        }
        story.repo.revert();
        story.sync().exits(3).says("is gone or runs nothing");
        assert_eq!((story.replicas(GREEN), story.theme(GREEN)), (json!(2), json!("dark")));
        story.approve_and_sync();
        assert!(!story.has(GREEN, "Deployment/web"));
    }
}

#[test]
fn a_target_with_no_replicas_replaces_nothing() {
    let story = Story::shop();
    story.repo.commit(&[(PLAN, &moving("")), (WEB, &web("app:1", 0))]);
    story.sync().exits(3).says("its copies on the targets run nothing");
    assert_eq!(story.replicas(BLUE), 2);
}

#[test]
fn a_target_is_not_dropped_for_one_with_no_replicas() {
    let (story, _) = Story::moved("");
    story.repo.commit(&[(PLAN, &moving("").replace("green", "red")), (WEB, &web("app:1", 0))]);
    story.sync().exits(3).says("/web on green is running, and its copies on the targets run nothing");
    assert_eq!(story.replicas(GREEN), 2);
    story.approve_and_sync();
    assert!(!story.has(GREEN, "Deployment/web"));
}

#[test]
fn a_daemon_set_that_fits_no_node_replaces_nothing() {
    let story = Story::new();
    let agent = |pod: &str| workload("DaemonSet", "agent", "app:1", "", pod);
    // Not every test cluster runs the DaemonSet controller, so the story says what it would.
    let place = |cluster, pods: u8| {
        let counts = format!("currentNumberScheduled: {pods}, desiredNumberScheduled: {pods}");
        story.patch(cluster, "DaemonSet/agent/status", &format!("status: {{observedGeneration: 1, {counts}}}"));
    };
    story.create(BLUE, &agent(""));
    story.create(GREEN, "");
    place(BLUE, 1);
    story.declare(MOVE, &agent("nodeSelector: {pool: none}"));
    let _daemon = story.daemon();
    eventually("it is on green", || story.has(GREEN, "DaemonSet/agent"));
    place(GREEN, 0);
    story.await_message("its copies on the targets run nothing");
    assert!(story.get(BLUE, "DaemonSet/agent")["spec"]["template"]["spec"]["nodeSelector"].is_null());
}

#[test]
fn abandoning_the_source_does_not_let_a_later_revert_take_the_only_copy() {
    let mut story = Story::shop();
    story.relay(BLUE).cut();
    story.repo.commit(&[(PLAN, &moving(""))]);
    story.sync_stalls("homeward approve shop --abandon blue");
    story.run("approve shop --abandon blue").exits(0);
    story.sync().exits(0);

    story.repo.revert();
    story.sync().exits(3).says("on blue is gone or runs nothing");
    assert_eq!(story.replicas(GREEN), 2);
    story.approve_and_sync();
    assert!(story.hub_is_empty() && !story.has(GREEN, "Deployment/web"));
}

#[test]
fn a_cluster_that_is_gone_for_good_can_be_abandoned() {
    let (mut story, _) = Story::moved("finalized: true");
    story.relay(BLUE).cut();
    story.sync().exits(0).says("blue unknown");
    story.repo.remove(PLAN).commit(&[]);
    story.sync_stalls("homeward approve shop --abandon blue");
    story.run("approve shop --abandon red").exits(2);
    story.run("approve shop --abandon blue").exits(0);
    story.sync().exits(0);
    assert!(story.hub_is_empty() && story.has(GREEN, "Deployment/web"));
}

#[test]
fn many_plans_vanishing_at_once_are_held_until_all_are_approved() {
    let story = Story::shop();
    let start = story.snapshot();
    for name in ["a", "b"] {
        story.repo.write(&format!("{name}/plan.yaml"), &plan(name, TO_GREEN));
        story.repo.write(&format!("{name}/manifests/all.yaml"), &config_map(name, "a: b"));
    }
    story.repo.commit(&[(PLAN, &moving(""))]);
    story.sync().exits(0);
    story.repo.revert();
    story.run("diff --max-removals 3").exits(1);
    story.run("sync --max-removals 2").exits(3).says("--max-removals");
    assert_eq!(
        (story.replicas(BLUE), story.replicas(GREEN), story.has(GREEN, "ConfigMap/a")),
        (json!(2), json!(2), true)
    );

    assert_eq!(story.run("approve --all -o json").exits(0).json()["approved"].as_array().unwrap().len(), 3);
    story.sync().exits(0);
    story.assert_back_at(&start);
}

#[test]
fn dropping_the_source_of_a_parked_cron_job_is_held() {
    let mut story = Story::new();
    let blue = story.relay(BLUE);
    story.create(BLUE, &cron_job());
    story.declare(&format!("source: {{cluster: blue, retire: Keep}}, {TO_GREEN}"), &cron_job());
    story.sync().exits(0);
    let parked = || story.clusters.list(GREEN, "CronJob", &story.ns)[0]["spec"]["suspend"] == true;
    assert!(parked());

    story.declare(TO_GREEN, &cron_job());
    story.sync().exits(3).says("would run beside its copy on green");
    // Neither a restart nor an outage makes the source count as stopped.
    blue.cut();
    story.sync_stalls("cannot be read");
    blue.mend();
    story.sync().exits(3).says("would run beside its copy on green");
    assert!(parked());
    story.approve_and_sync();
    assert!(!parked());
}
