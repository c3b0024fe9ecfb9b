//! A name in a kubeconfig is not a cluster, and a name on a cluster is not an object.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;

/// From now on, Homeward's context `name` leads to `cluster`.
fn point(story: &mut Story, name: &str, cluster: &str) {
    let mut config = story.kubeconfig();
    let contexts = config["contexts"].as_array_mut().unwrap();
    let way = contexts.iter().find(|context| context["name"] == cluster).unwrap()["context"].clone();
    contexts.iter_mut().find(|context| context["name"] == name).unwrap()["context"] = way;
    let flag = format!("--members={}", story.file("members", &config.to_string()));
    if !story.flags.contains(&flag) {
        story.flags.push(flag);
    }
}

#[test]
fn a_move_between_two_names_for_one_cluster_is_blocked_before_any_write() {
    let mut story = Story::shop();
    let start = story.snapshot();
    let pods = story.pods(BLUE);
    point(&mut story, GREEN, BLUE);
    story.repo.commit(&[(PLAN, &plan("shop", &format!("{MOVE_AND_DELETE}, {OVERWRITE}")))]);
    story.run("diff").exits(3).says("are the same cluster");
    story.sync().exits(3).says("are the same cluster");
    assert_eq!(story.status("shop")["phase"], "Blocked");
    story.assert_is(&start);
    assert_eq!((story.pods(BLUE), story.works().len()), (pods, 0));
}

/// The shop has moved to green, and red runs a shop of its own under the same names.
fn moved_beside_red() -> (Story, Snapshot) {
    let (story, start) = Story::moved(OVERWRITE);
    story.create(RED, &join(&[&settings("theirs"), &web("app:theirs", 1)]));
    story.await_pods(RED, "web", 1);
    (story, start)
}

fn reds_shop(story: &Story) -> [Value; 2] {
    ["ConfigMap/settings", "Deployment/web"].map(|name| {
        let object = story.get(RED, name);
        json!([object["metadata"]["uid"], object["metadata"]["labels"], object["data"], object["spec"]])
    })
}

#[test]
fn a_name_that_leads_to_another_cluster_gets_no_write_until_it_leads_back() {
    let (mut story, start) = moved_beside_red();
    let theirs = reds_shop(&story);
    point(&mut story, GREEN, RED);
    story.sync_holds("ClusterChanged");
    assert_eq!(reds_shop(&story), theirs);

    point(&mut story, GREEN, GREEN);
    story.sync().exits(0).says("Ready");
    story.revert_to(&start);
    assert_eq!(reds_shop(&story), theirs);
}

#[test]
fn a_running_daemon_notices_that_a_name_leads_to_another_cluster() {
    let (mut story, start) = moved_beside_red();
    let theirs = reds_shop(&story);
    point(&mut story, GREEN, GREEN);
    let daemon = story.daemon();
    daemon.await_log("shop: Ready");

    point(&mut story, GREEN, RED);
    story.await_hold("ClusterChanged");
    for_a_while("red is untouched", || reds_shop(&story) == theirs);

    point(&mut story, GREEN, GREEN);
    story.await_phase("Ready");
    story.repo.revert();
    eventually("the hub is empty", || story.hub_is_empty());
    story.assert_back_at(&start);
    assert_eq!(reds_shop(&story), theirs);
}

#[test]
fn an_approved_change_of_cluster_takes_new_baselines() {
    let (mut story, start) = moved_beside_red();
    let theirs = reds_shop(&story);
    point(&mut story, GREEN, RED);
    story.sync_holds("ClusterChanged");

    if story.clusters.karmada {
        // Karmada goes on sending green's Works to the real green, so the only way on is to point the name back.
        point(&mut story, GREEN, GREEN);
        story.revert_to(&start);
    } else {
        story.approve_and_sync();
        assert_eq!((story.theme(RED), story.replicas(RED)), (json!("dark"), json!(2)));
        story.repo.revert();
        story.sync().exits(0);
        assert!(story.replicas(BLUE) == 2 && story.hub_is_empty());
    }
    assert_eq!(reds_shop(&story), theirs);
}

#[test]
fn an_object_that_someone_replaced_gets_a_new_baseline_before_it_is_overwritten() {
    let story = Story::new();
    story.create(GREEN, &settings("light"));
    story.declare(&format!("{TO_GREEN}, {OVERWRITE}"), &settings("dark"));
    story.sync().exits(0);

    if story.clusters.karmada {
        // Karmada is a writer that never stops, for as long as it has the Work.
        let work = story.work("ConfigMap");
        story.clusters.delete(HUB, "Work", "karmada-es-green", text(&work["metadata"]["name"]));
    }
    eventually("the replacement is in place", || {
        story.clusters.try_delete(GREEN, "ConfigMap", &story.ns, "settings").ok();
        std::thread::sleep(Duration::from_secs(1));
        story.clusters.try_create(GREEN, &story.ns, &story.parse(&settings("theirs"))).is_ok()
    });
    let replaced = story.snapshot();

    story.sync().exits(0);
    assert_eq!(story.theme(GREEN), "dark");
    story.revert_to(&replaced);
}
