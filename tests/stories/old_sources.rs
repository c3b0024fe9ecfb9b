//! The cluster that people leave is old. Blue has Kubernetes 1.21 here, and red has 1.25.

use std::fs;

use serde_json::{Value, json};

use crate::harness::*;

/// What people had in those days. 1.21 has no autoscaling/v2, and no later cluster has these betas.
fn lived_in(source: &str) -> Story {
    let story = Story::on(Clusters::old());
    let metric = |name: &str| {
        format!("{{type: Resource, resource: {{name: {name}, target: {{type: Utilization, averageUtilization: 70}}}}}}")
    };
    let metrics = format!("metrics: [{}, {}], maxReplicas", metric("cpu"), metric("memory"));
    let ingress = "spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}";
    let objects = [
        shop(),
        service(""),
        workload("StatefulSet", "db", "app:1", "serviceName: db", ""),
        workload("DaemonSet", "agent", "app:1", "", ""),
        with("annotations: {homeward.dev/health: ignore}", &object("networking.k8s.io/v1", "Ingress", "web", ingress)),
        cron_job(),
    ];
    story.create(source, &objects.join("\n---\n"));
    let budget = object(
        "policy/v1beta1",
        "PodDisruptionBudget",
        "web",
        "spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}",
    );
    story.create(source, &budget);
    let path = format!("/apis/autoscaling/v2beta2/namespaces/{}/horizontalpodautoscalers", story.ns);
    let scaler = story.parse(&autoscaler("v2beta2").replace("maxReplicas", &format!("minReplicas: 2, {metrics}")));
    story.clusters.call(source, http::Method::POST, &path, Some(&scaler)).unwrap();
    story.await_pods(source, "web", 2);
    story
}

fn moves_and_comes_back(source: &str, retire: &str) {
    let story = lived_in(source);
    let spec_of = |object: &str| story.get(source, object)["spec"].take();
    let workloads = ["Deployment/web", "StatefulSet/db", "DaemonSet/agent", "CronJob/report"];
    let scaler = || spec_of("HorizontalPodAutoscaler.v2beta2.autoscaling/web");
    let start = (workloads.map(spec_of), scaler());

    let survey = story.run(&format!("survey -C {source} --to green -n NS -o json")).exits(0).json();
    assert_eq!((&survey["namespaces"][0]["workloads"], &survey["findings"]), (&json!(4), &json!([])));
    let promote = format!("promote -C {source} -n NS --all --to green --retire {retire} --name shop --out shop");
    assert_eq!(story.run(&promote).exits(0).err, "");
    let folder = story.repo.folder.join("shop");
    let read = |path| documents(&fs::read_to_string(path).unwrap()).remove(0);
    let manifests: Vec<Value> =
        fs::read_dir(folder.join("manifests")).unwrap().map(|file| read(file.unwrap().path())).collect();
    assert_eq!(manifests.len(), 9);
    assert!(manifests.iter().all(|manifest| !text(&manifest["apiVersion"]).contains("beta")), "{manifests:#?}");

    let drained =
        fs::read_to_string(folder.join("plan.yaml")).unwrap().replace("    retire:", "    eviction: {}\n    retire:");
    story.repo.commit(&[(PLAN, &drained)]);
    story.sync_holds("Cutover");
    story.run("approve shop").exits(0);
    story.sync().exits(0).says("evict");
    assert!(story.pods(source).is_empty());
    assert_eq!(story.get(GREEN, "HorizontalPodAutoscaler/web")["spec"]["metrics"], start.1["metrics"]);

    story.repo.revert();
    story.sync_holds("Cutover");
    story.approve_and_sync();
    assert_eq!((workloads.map(spec_of), scaler()), start);
    assert!(story.hub_is_empty() && !story.has(GREEN, "Deployment/web"));
}

#[test]
#[ignore = "downloads two more versions of Kubernetes"]
fn a_namespace_on_1_21_is_surveyed_promoted_drained_and_brought_back() {
    moves_and_comes_back(BLUE, "ScaleToZero");
    moves_and_comes_back(BLUE, "Delete");
}

#[test]
#[ignore = "downloads two more versions of Kubernetes"]
fn a_namespace_on_1_25_is_surveyed_promoted_drained_and_brought_back() {
    moves_and_comes_back(RED, "ScaleToZero");
    moves_and_comes_back(RED, "Delete");
}

#[test]
#[ignore = "downloads two more versions of Kubernetes"]
fn a_kind_that_the_target_no_longer_has_is_named() {
    let story = Story::on(Clusters::old());
    story.create(BLUE, "");
    let any = "{rule: RunAsAny}";
    let spec = format!("spec: {{seLinux: {any}, runAsUser: {any}, supplementalGroups: {any}, fsGroup: {any}}}");
    let policy = story.parse(&object("policy/v1beta1", "PodSecurityPolicy", "NS", &spec));
    story.clusters.call(BLUE, http::Method::POST, "/apis/policy/v1beta1/podsecuritypolicies", Some(&policy)).unwrap();
    let promoted = story.run("promote -C blue -n NS psp/NS --to green --name shop --out shop").exits(0);
    promoted.says("green does not serve PodSecurityPolicy; replace those manifests");
    story.run("diff").exits(3).says("blocker (ApiVersion)");
}

#[test]
#[ignore = "downloads two more versions of Kubernetes"]
fn a_job_that_1_21_cannot_suspend_says_so_until_it_is_gone() {
    let story = Story::on(Clusters::old());
    let endless = with("annotations: {homeward.dev/health: ignore}", &job("endless", "app:broken"));
    story.create(BLUE, &endless);
    story.declare(MOVE, &endless);
    story.sync().exits(3).says("cannot be suspended");
    story.declare(&MOVE.replace("ScaleToZero", "Delete"), &endless);
    story.sync().exits(0);
    assert!(!story.has(BLUE, "Job/endless"));
}
