//! Nothing is written to a suspended cluster.

use serde_json::json;

use crate::harness::*;

fn on(cluster: &str) -> String {
    format!("suspension: {{dispatchingOnClusters: {{clusterNames: [{cluster}]}}}}")
}

fn await_works_suspended(story: &Story) {
    eventually("every Work is suspended", || {
        story.works().iter().all(|work| work["status"].to_string().contains("SuspendDispatching"))
    });
}

#[test]
fn a_suspended_target_gets_no_update_repair_or_deletion_and_status_keeps_flowing() {
    let (story, _) = Story::moved("");
    let _daemon = story.daemon();
    story.repo.remove(SETTINGS).commit(&[(PLAN, &moving(&on(GREEN))), (WEB, &web("app:2", 2))]);
    story.await_phase("Suspended");
    await_works_suspended(&story);
    story.patch(GREEN, "Deployment/web", "spec: {replicas: 3}");
    eventually("status flows", || {
        story.work("Deployment")["status"]["manifestStatuses"][0]["status"]["readyReplicas"] == 3
    });
    let image = || story.get(GREEN, "Deployment/web")["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    for_a_while("green is left alone", || {
        story.replicas(GREEN) == 3 && image() == "app:1" && story.has(GREEN, "ConfigMap/settings")
    });

    story.repo.commit(&[(PLAN, &moving(""))]);
    story.await_phase("Ready");
    assert_eq!(
        (story.replicas(GREEN), image(), story.has(GREEN, "ConfigMap/settings")),
        (json!(2), json!("app:2"), false)
    );
}

#[test]
fn a_plan_that_starts_suspended_writes_works_and_nothing_else() {
    let story = Story::shop();
    story.create(GREEN, &settings("light"));
    let versions = story.versions();
    story.repo.commit(&[(PLAN, &moving("conflictResolution: Overwrite, suspension: {dispatching: true}"))]);
    story.sync().exits(3).says("Suspended");
    assert_eq!(story.works().iter().map(|work| &work["spec"]["suspendDispatching"]).collect::<Vec<_>>(), [true, true]);
    for_a_while("no member is written to", || story.versions() == versions);

    // The baseline must be what is overwritten, not what was there when the plan arrived.
    story.patch(GREEN, "ConfigMap/settings", "data: {theme: sepia}");
    let start = story.snapshot();
    story.repo.commit(&[(PLAN, &moving(&format!("conflictResolution: Overwrite, {}", on(BLUE))))]);
    story.sync().exits(3);
    assert_eq!((story.replicas(BLUE), story.theme(GREEN)), (json!(2), json!("dark")));

    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(3).says("removed while suspended");
    assert_eq!(story.theme(GREEN), "dark");
    story.run("approve shop").exits(0);
    story.sync().exits(0);
    story.assert_back_at(&start);
}

#[test]
fn a_suspension_that_is_reverted_resumes_dispatching() {
    let (story, _) = Story::moved("");
    story.repo.commit(&[(PLAN, &moving("suspension: {dispatching: true}"))]);
    story.run("diff").exits(1).says("+suspendDispatching: true");
    story.sync().exits(0).says("Suspended");
    await_works_suspended(&story);
    story.patch(GREEN, "Deployment/web", "spec: {replicas: 1}");
    story.repo.revert();
    story.sync().exits(0).says("Ready");
    assert_eq!(story.replicas(GREEN), 2);
}

#[test]
fn a_suspension_by_hand_lasts_until_resume_whatever_git_says() {
    let (story, start) = Story::moved("");
    let moved = story.snapshot();
    let _daemon = story.daemon();
    story.run("suspend shop").exits(0);
    story.await_phase("Suspended");
    await_works_suspended(&story);
    story.repo.revert();
    story.await_message("removed while suspended");
    story.run("approve shop").exits(0);
    story.await_message("homeward resume shop");
    for_a_while("nothing changes", || story.snapshot() == moved);

    story.run("resume shop").exits(0);
    eventually("the hub is empty", || story.hub_is_empty());
    story.assert_back_at(&start);
    story.run("suspend shop").exits(2).says("no plan named shop");
}
