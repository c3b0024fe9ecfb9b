//! `promote`: from live objects to a plan.

use std::fs;

use serde_json::json;

use crate::harness::*;

/// A namespace on blue with a little of everything.
fn lived_in() -> Story {
    let story = Story::new();
    let tracked = "labels: {tier: front}, annotations: {argocd.argoproj.io/tracking-id: nowhere, kubectl.kubernetes.io/last-applied-configuration: '{}'}";
    let pod = "volumes: [{name: key, secret: {secretName: key}}]";
    let objects = [
        with(tracked, &workload("Deployment", "web", "app:1", "replicas: 2", pod)),
        with("labels: {tier: front}", &service("type: NodePort")),
        config_map("settings", "answer: 'yes', mode: '0644', script: \"one\\n  two\\n\""),
        workload("StatefulSet", "db", "app:latest", "", ""),
        join(&[&secret("key", "v: marker"), &job("done", "app:1"), &cron_job()]),
    ];
    story.create(BLUE, &objects.join("---\n"));
    story.await_pods(BLUE, "web", 2);
    eventually("all is running", || {
        story.get(BLUE, "Job/done")["status"]["succeeded"] == 1
            && story.get(BLUE, "StatefulSet/db")["status"]["readyReplicas"] == 1
    });
    story
}

fn manifests(story: &Story, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(story.repo.folder.join(folder).join("manifests")).unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_whole_namespace_becomes_clean_manifests_and_a_move_that_works() {
    let story = lived_in();
    story.create(BLUE, &crd("Widget", "NS.example", "Namespaced"));
    let widget = documents(&object(&format!("{}.example/v1", story.ns), "Widget", "w", "spec: {a: 1}\nstatus: {b: 2}"))
        .remove(0);
    eventually("blue serves Widgets", || story.clusters.try_create(BLUE, &story.ns, &widget).is_ok());
    let start = story.snapshot();
    let promoted = story.run("promote -C blue -n NS --all --to green --name shop --out shop").exits(0);
    promoted.says("Job").says("has finished, and would run again").says("Argo CD tracks").says("needs its CRD");
    story.assert_is(&start);
    let files = [
        "configmap-settings.yaml",
        "cronjob-report.yaml",
        "deployment-web.yaml",
        "service-web.yaml",
        "statefulset-db.yaml",
        "widget-w.yaml",
    ];
    assert_eq!(manifests(&story, "shop"), files);
    let read =
        |file: &str| documents(&fs::read_to_string(story.repo.folder.join("shop/manifests").join(file)).unwrap());
    let web =
        workload("Deployment", "web", "app:1", "replicas: 2", "volumes: [{name: key, secret: {secretName: key}}]");
    assert_eq!(read("deployment-web.yaml"), documents(&with("labels: {tier: front}", &web)));
    assert_eq!(read("service-web.yaml"), documents(&with("labels: {tier: front}", &service("type: NodePort"))));
    assert_eq!(
        (read("cronjob-report.yaml"), &read("widget-w.yaml")[0]["status"]),
        (documents(&cron_job()), &json!(null))
    );
    story.run("promote -C blue -n NS --all --to green --name shop --out shop").exits(2).says("already exists");

    story.repo.remove("shop/manifests/widget-w.yaml").commit(&[]);
    story.sync().exits(0).says("blue is kept as it was");
    assert_eq!(story.get(GREEN, "Secret/key")["data"], story.get(BLUE, "Secret/key")["data"]);
    assert_eq!(story.get(GREEN, "ConfigMap/settings")["data"], story.get(BLUE, "ConfigMap/settings")["data"]);
    story.revert_to(&start);
}

#[test]
fn promoting_in_place_and_reverting_restarts_no_pod() {
    let story = lived_in();
    let start = story.snapshot();
    let pods = story.pods(BLUE);
    story.run("promote -C blue -n NS --all --in-place --name shop --out shop").exits(0);
    story.repo.commit(&[]);
    let diff = story.run("diff -o json").exits(1).json();
    assert!(
        diff["changes"].as_array().unwrap().iter().all(|change| change["action"] == "TakeOver" && change["diff"] == ""),
        "{diff:#}"
    );
    story.sync().exits(0);
    story.revert_to(&start);
    assert_eq!(story.pods(BLUE), pods);
}

#[test]
fn objects_are_chosen_by_name_or_by_label_and_a_secret_is_never_written() {
    let story = lived_in();
    let promote = |choice: &str, out: &str| {
        story.run(&format!("promote -C blue -n NS {choice} --to green --name {out} --out {out}"))
    };
    promote("deploy/web ConfigMap/settings statefulsets.apps/db secret/key", "named").exits(0);
    assert_eq!(manifests(&story, "named"), ["configmap-settings.yaml", "deployment-web.yaml", "statefulset-db.yaml"]);
    promote("-l tier=front", "labelled").exits(0);
    assert_eq!(manifests(&story, "labelled"), ["deployment-web.yaml", "service-web.yaml"]);
    story.run("validate").exits(0);

    promote("secret/key", "none").exits(2).says("nothing to promote");
    promote("deploy/missing", "none").exits(2).says("is not on blue");
    promote("gadget/web", "none").exits(2).says("has no kind named gadget");
    assert!(!story.repo.folder.join("none").exists());
}

#[test]
fn a_move_that_has_a_load_balancer_gets_a_manual_cutover() {
    let story = Story::shop();
    story.create(BLUE, &service("type: LoadBalancer"));
    let cutover = |objects: &str, folder: &str| {
        story.run(&format!("promote -C blue -n NS {objects} --to green --name {folder} --out {folder}")).exits(0);
        documents(&fs::read_to_string(story.repo.folder.join(folder).join("plan.yaml")).unwrap())[0]["spec"]["cutover"]
            .clone()
    };
    assert_eq!([cutover("--all", "all"), cutover("deploy/web", "web")], [json!({"approval": "Manual"}), json!(null)]);
}

#[test]
fn only_a_secret_that_nothing_names_is_warned_of() {
    let story = Story::new();
    let account = object("v1", "ServiceAccount", "web", "imagePullSecrets: [{name: named}]");
    story.create(BLUE, &join(&[&account, &secret("named", "a: b"), &secret("spare", "a: b")]));
    let ran = story.run("promote -C blue -n NS --all --to green --name shop --out shop").exits(0);
    assert!(ran.err.contains("/spare is left out") && !ran.err.contains("/named"), "{}", ran.err);
}
