//! Damaged state: a missing piece is never read as an empty one, and a person can always get out what was stored.

use serde_json::{Value, json};

use crate::harness::*;

/// The shop has moved, and blue's copy is deleted, so the ledger alone can bring it back.
fn moved_and_deleted() -> (Story, Snapshot) {
    let story = Story::shop();
    let start = story.contents();
    story.repo.commit(&[(PLAN, &plan("shop", MOVE_AND_DELETE))]);
    story.sync().exits(0);
    (story, start)
}

fn page_of_the_deployment(story: &Story) -> Page {
    story.pages().into_iter().find(|page| page.has_baselines_of("web")).unwrap()
}

fn green(story: &Story) -> (Snapshot, Vec<Value>) {
    let mut objects = story.snapshot();
    objects.retain(|name, _| name.starts_with(GREEN));
    (objects, story.pods(GREEN))
}

#[test]
fn a_revert_is_held_while_any_page_of_the_ledger_is_missing() {
    let (story, start) = moved_and_deleted();
    let moved = green(&story);
    story.repo.revert();
    for page in story.pages() {
        page.delete(&story);
        let others = story.pages();
        story.sync_holds("StateDamaged");
        assert!(story.hold("StateDamaged").unwrap().contains(&page.name), "the hold does not name {}", page.name);
        assert_eq!(green(&story), moved);
        assert!(story.pages() == others, "another page changed while {} was missing", page.name);
        page.restore(&story);
    }

    story.sync().exits(0);
    story.assert_restored(&start);
    assert!(story.clusters.get(HUB, "ConfigMap", &story.state, "ledger").is_some());
}

#[test]
fn giving_up_a_lost_page_leaves_the_targets_running() {
    let (story, _) = moved_and_deleted();
    let pods = story.pods(GREEN);
    page_of_the_deployment(&story).delete(&story);
    story.repo.revert();
    story.sync_holds("StateDamaged");

    story.approve_and_sync();
    assert_eq!((story.pods(GREEN), story.replicas(GREEN), story.theme(GREEN)), (pods, json!(2), json!("dark")));
    assert!(story.hub_is_empty());
}

#[test]
fn a_corrupt_page_shows_in_the_status_the_metrics_and_the_status_page() {
    let (story, start) = moved_and_deleted();
    let page = page_of_the_deployment(&story);
    page.corrupt(&story);
    story.sync().exits(2).says(&page.name);
    assert_eq!(story.status("shop")["phase"], "Held");
    assert!(story.hold("StateDamaged").is_some());

    let daemon = story.daemon();
    let metric = format!("homeward_state_damaged{{part=\"{}\"}} 1", page.name);
    eventually("it is counted", || daemon.get("/metrics").1.lines().any(|line| line == metric));
    eventually("the status page names it", || daemon.get("/").1.contains(&page.name));
    daemon.stop();

    page.restore(&story);
    story.repo.revert();
    story.sync().exits(0);
    story.assert_restored(&start);
}

fn repairs(daemon: &Running) -> f64 {
    let metrics = daemon.get("/metrics").1;
    let counts = metrics.lines().filter(|line| line.starts_with("homeward_state_repairs_total"));
    counts.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}

fn a_daemon_writes_a_page_back(damage: fn(&Page, &Story)) {
    let (story, start) = moved_and_deleted();
    let daemon = story.daemon();
    daemon.await_log("shop: Ready");
    let page = page_of_the_deployment(&story);
    damage(&page, &story);

    eventually("the page is back", || story.pages().iter().any(|page| page.has_baselines_of("web")));
    let tells = |output: &str| output.contains("written back") && output.contains(&page.name);
    eventually("the status warns of it", || {
        let status = story.run("status").exits(0);
        tells(&status.out) || tells(&status.err)
    });
    eventually("the status page does too", || tells(&daemon.get("/").1));
    eventually("it is counted", || repairs(&daemon) >= 1.0);
    daemon.stop().exits(0);

    // A new process has only what was written back.
    story.repo.revert();
    story.sync().exits(0);
    story.assert_restored(&start);
}

#[test]
fn a_page_that_is_deleted_under_a_daemon_is_written_back() {
    a_daemon_writes_a_page_back(Page::delete);
}

#[test]
fn a_page_that_is_corrupted_under_a_daemon_is_written_back() {
    a_daemon_writes_a_page_back(Page::corrupt);
}

#[test]
fn a_work_crd_that_is_deleted_under_a_daemon_is_installed_again() {
    let story = Story::apart().with_the_shop();
    let start = story.snapshot();
    story.repo.commit(&[(PLAN, &moving(""))]);
    let _daemon = story.daemon();
    story.await_phase("Ready");
    let crd = "CustomResourceDefinition/works.work.karmada.io";
    let pods = story.pods(GREEN);
    let first = story.get(HUB, crd)["metadata"]["uid"].clone();

    story.delete(HUB, crd);
    eventually("the CRD is installed again", || {
        let uid = &story.get(HUB, crd)["metadata"]["uid"];
        uid.is_string() && *uid != first && story.clusters.serves(HUB, "work.karmada.io/v1alpha1", "Work")
    });
    eventually("the Works are back", || story.works().len() == 2);
    story.await_phase("Ready");
    assert_eq!(story.pods(GREEN), pods);

    story.repo.revert();
    eventually("the hub is empty", || story.hub_is_empty());
    story.assert_back_at(&start);
}

#[test]
fn baselines_prints_what_a_revert_would_restore() {
    const PASSWORD_IN_BASE64: &str = "bWFya2Vy";
    let story = Story::shop();
    story.create(GREEN, &join(&[&settings("light"), &secret("login", "password: marker")]));
    story.repo.commit(&[(PLAN, &moving(OVERWRITE)), (MANIFESTS, &secret("login", "password: new"))]);
    story.sync().exits(0);
    let find = |ran: &Ran, kind: &str| documents(&ran.out).into_iter().find(|object| object["kind"] == kind);

    let all = story.run("baselines shop").exits(0);
    assert_eq!(find(&all, "ConfigMap").unwrap()["data"], json!({"theme": "light"}));
    // Blue's Deployment was only stopped, so only that is put back.
    assert_eq!(find(&all, "Deployment").unwrap()["spec"], json!({"replicas": 2}));
    assert_eq!(find(&all, "Secret").unwrap()["metadata"]["name"], "login");

    let as_json = story.run("baselines shop -o json").exits(0);
    assert!(as_json.json().to_string().contains("\"theme\":\"light\""));
    for output in [&all.out, &all.err, &as_json.out, &as_json.err] {
        assert!(!output.contains("marker") && !output.contains(PASSWORD_IN_BASE64), "{output}");
    }

    let on_green = story.run("baselines shop -C green --show-secrets").exits(0);
    assert_eq!(find(&on_green, "Secret").unwrap()["data"]["password"], PASSWORD_IN_BASE64);
    assert_eq!(find(&on_green, "Deployment"), None);

    story.run("baselines other").exits(2).says("other");
}
