//! Works, and what a dispatcher does with them. Karmada and the built-in one must pass alike.

use serde_json::{Value, json};

use crate::harness::*;

fn condition(work: &Value, kind: &str) -> Value {
    let conditions = work["status"]["conditions"].as_array().into_iter().flatten();
    conditions.filter(|condition| condition["type"] == kind).map(|condition| condition["status"].clone()).collect()
}

#[test]
fn works_keep_karmadas_contract_and_report_status() {
    let (story, _) = Story::moved("");
    let rendered = story.run("render -o json").exits(0).json();
    for work in story.works() {
        let metadata = &work["metadata"];
        let manifests = work["spec"]["workload"]["manifests"].as_array().unwrap();
        assert!(rendered["items"].as_array().unwrap().iter().any(|item| item["metadata"]["name"] == metadata["name"]));
        assert_eq!(
            (&metadata["namespace"], &metadata["finalizers"], manifests.len()),
            (&json!("karmada-es-green"), &json!(null), 1)
        );
        assert_eq!(manifests[0]["metadata"]["labels"]["karmada.io/managed"], "true");
        assert_eq!(manifests[0]["metadata"]["annotations"]["work.karmada.io/name"], metadata["name"]);
        assert_eq!([&work["spec"]["suspendDispatching"], &work["spec"]["preserveResourcesOnDeletion"]], [false, false]);
    }
    eventually("the Work reports its status", || {
        let work = story.work("Deployment");
        let reflected = &work["status"]["manifestStatuses"][0];
        condition(&work, "Applied") == json!(["True"])
            && reflected["health"] == "Healthy"
            && reflected["status"]["readyReplicas"] == 2
    });
    assert!(!story.get(GREEN, "Deployment/web")["spec"].to_string().contains("karmada"));
    let state = story.clusters.get(HUB, "Namespace", "", &story.state).unwrap();
    assert_eq!(state["metadata"]["labels"]["namespace.karmada.io/skip-auto-propagation"], "true");
}

#[test]
fn drift_is_repaired_and_the_members_own_labels_are_kept() {
    let (story, start) = Story::moved("");
    let _daemon = story.daemon();
    story.patch(GREEN, "ConfigMap/settings", "{data: {theme: neon, extra: x}, metadata: {labels: {theirs: kept}}}");
    story.patch(GREEN, "Deployment/web", "spec: {replicas: 0}");
    eventually("the edits are undone", || {
        story.get(GREEN, "ConfigMap/settings")["data"] == json!({"theme": "dark"}) && story.replicas(GREEN) == 2
    });
    assert_eq!(story.get(GREEN, "ConfigMap/settings")["metadata"]["labels"]["theirs"], "kept");

    story.await_phase("Ready");
    let stripped =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "namespace": story.ns}});
    story.clusters.replace(GREEN, &stripped);
    eventually("an object that lost its marks is repaired", || story.theme(GREEN) == "dark");

    story.delete(GREEN, "ConfigMap/settings");
    eventually("a deleted object is back", || story.theme(GREEN) == "dark");

    story.await_pods(GREEN, "web", 2);
    let work = story.work("Deployment");
    let pods = story.pods(GREEN);
    story.clusters.delete(HUB, "Work", "karmada-es-green", text(&work["metadata"]["name"]));
    eventually("a deleted Work is back", || !story.work("Deployment").is_null());
    assert_eq!(story.pods(GREEN), pods);

    story.repo.revert();
    eventually("the hub is empty", || story.hub_is_empty());
    story.assert_back_at(&start);
}

#[test]
fn drift_from_while_no_writer_ran_is_repaired_before_the_source_is_retired() {
    let story = Story::shop();
    story.repo.commit(&[(PLAN, &moving("").replace("ScaleToZero", "Keep"))]);
    story.sync().exits(0);
    story.patch(GREEN, "Deployment/web", "spec: {replicas: 0}");
    story.repo.commit(&[(PLAN, &moving(""))]);
    let _daemon = story.daemon();
    eventually("blue is stopped", || story.replicas(BLUE) == 0);
    assert_eq!(story.get(GREEN, "Deployment/web")["status"]["availableReplicas"], 2);
}

#[test]
fn a_field_or_label_that_is_added_and_reverted_leaves_the_member() {
    let (story, _) = Story::moved("");
    let moved = story.snapshot();
    story
        .repo
        .commit(&[(SETTINGS, &with("labels: {tier: front}", &config_map("settings", "theme: dark, beta: 'on'")))]);
    story.sync().exits(0);
    assert_eq!(story.get(GREEN, "ConfigMap/settings")["metadata"]["labels"]["tier"], "front");
    story.repo.revert();
    story.run("diff").exits(1).says("-    tier: front").says("-  beta: on");
    story.sync().exits(0);
    story.assert_is(&moved);
}

#[test]
fn defaults_and_other_spellings_of_a_quantity_are_not_drift() {
    let story = Story::new();
    let sized = |cpu: &str| {
        web("app:1", 1)
            .replace("name: app,", &format!("name: app, resources: {{limits: {{cpu: {cpu}, memory: 3072Mi}}}},"))
    };
    story.declare(TO_GREEN, &join(&[&sized("1000m"), &config_map("limits", "cpu: 1000m"), &service("")]));
    story.sync().exits(0);
    story.run("diff").exits(0);
    story.repo.commit(&[(MANIFESTS, &join(&[&sized("1000m"), &config_map("limits", "cpu: '1'"), &service("")]))]);
    assert_eq!(story.actions(1), ["Update green ConfigMap/limits"]);
}

#[test]
fn an_update_keeps_the_addresses_that_the_member_gave_a_service() {
    let story = Story::new();
    story.declare(TO_GREEN, &service("type: NodePort, clusterIP: 10.0.0.9"));
    story.sync().exits(0);
    let before = story.get(GREEN, "Service/web")["spec"].clone();
    story.repo.commit(&[(MANIFESTS, &service("type: NodePort, publishNotReadyAddresses: true"))]);
    story.sync().exits(0);
    let after = &story.get(GREEN, "Service/web")["spec"];
    assert_eq!(
        [&after["clusterIP"], &after["ports"], &after["publishNotReadyAddresses"]],
        [&before["clusterIP"], &before["ports"], &json!(true)]
    );
}

#[test]
fn a_changed_selector_shows_in_the_diff_and_nothing_is_recreated() {
    let (mut story, _) = Story::moved("");
    story.bypass_the_proxy();
    let pods = story.pods(GREEN);
    story.repo.commit(&[(WEB, &web("app:1", 2).replace("app: web", "app: other"))]);
    story.run("diff").exits(3).says("field is immutable");
    story.sync_stalls("field is immutable");
    assert_eq!(story.pods(GREEN), pods);
    story.repo.revert();
    story.sync().exits(0);
}

#[test]
fn objects_whose_names_karmada_cannot_use_get_works_too_and_are_repaired() {
    let story = Story::new();
    let long = "a".repeat(253);
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "'system:Viewer-NS'", "rules: []");
    story.declare(TO_GREEN, &join(&[&config_map(&long, "a: b"), &role]));
    let _daemon = story.daemon();
    story.await_phase("Ready");
    assert!(story.has(GREEN, "ClusterRole/system:Viewer-NS"));
    story.delete(GREEN, &format!("ConfigMap/{long}"));
    eventually("it is back", || story.has(GREEN, &format!("ConfigMap/{long}")));
    story.repo.revert();
    eventually("the hub is empty", || story.hub_is_empty());
    assert!(!story.has(GREEN, "ClusterRole/system:Viewer-NS") && !story.has(GREEN, "Namespace/NS"));
}
