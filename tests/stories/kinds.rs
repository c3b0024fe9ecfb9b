//! What differs by kind: custom resources, autoscalers, Jobs, CronJobs and the other workloads.

use serde_json::json;

use crate::harness::*;

/// Karmada dispatches only the kinds that its own API server knows.
fn teach_the_hub(story: &Story, crds: &str) {
    if story.clusters.karmada {
        story.sync().exits(3).says("apply the CRD for");
        documents(&crds.replace("NS", &story.ns)).iter().for_each(|crd| story.clusters.create(HUB, "", crd));
        eventually("the hub serves them", || story.run("diff").code == 1);
    }
}

#[test]
fn a_custom_resource_arrives_after_its_crd_and_the_crd_is_retained() {
    let story = Story::new();
    let crds = join(&[&crd("Widget", "one.NS.example", "Namespaced"), &crd("Widget", "two.NS.example", "Namespaced")]);
    let widget = |group: &str| {
        object(
            &format!("{group}.NS.example/v1"),
            "Widget",
            "w",
            &format!("spec: {{made: {group}, unset: null, size: 1.0}}"),
        )
    };
    story.declare(TO_GREEN, &join(&[&widget("one"), &widget("two"), &crds]));
    teach_the_hub(&story, &crds);
    story.sync().exits(0);
    let name = |group: &str| format!("Widget.{group}.{}.example/w", story.ns);
    assert_eq!(["one", "two"].map(|group| story.get(GREEN, &name(group))["spec"]["made"].clone()), ["one", "two"]);
    story.run("diff").exits(0);

    story.repo.revert();
    assert!(story.actions(1).contains(&"Retain green CustomResourceDefinition/widgets.one.NS.example".into()));
    story.sync().exits(0);
    assert!(!story.has(GREEN, &name("one")) && story.has(GREEN, "CustomResourceDefinition/widgets.one.NS.example"));

    story.repo.revert();
    story.sync().exits(0);
    assert!(story.has(GREEN, &name("two")));
}

#[test]
fn a_custom_kinds_scope_comes_from_the_cluster_and_its_health_from_its_conditions() {
    let story = Story::shop();
    let definition = crd("GlobalGadget", "NS.example", "Cluster");
    let gadget = object("NS.example/v1", "GlobalGadget", "g", "spec: {a: 1}");
    [BLUE, GREEN].iter().for_each(|cluster| story.create(cluster, &definition));
    eventually("blue serves it", || {
        story.clusters.try_create(BLUE, "", &documents(&gadget.replace("NS", &story.ns))[0]).is_ok()
    });
    story.repo.commit(&[(PLAN, &moving("")), (MANIFESTS, &gadget)]);
    teach_the_hub(&story, &definition);
    let diff = story.run("diff").exits(1).says("Create GlobalGadget g\n");
    assert!(!diff.out.contains("is left running"), "it has no pods");
    story.sync().exits(0);
    assert_eq!(story.get(GREEN, &format!("GlobalGadget.{}.example/g", story.ns))["spec"]["a"], 1);
}

#[test]
fn an_ingress_with_no_address_keeps_the_source_running_unless_its_health_is_ignored() {
    let story = Story::shop();
    let ingress = |name| {
        object(
            "networking.k8s.io/v1",
            "Ingress",
            name,
            "spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}",
        )
    };
    let ignored = with("annotations: {homeward.dev/health: ignore}", &ingress("ignored"));
    story.repo.commit(&[(PLAN, &moving("")), (MANIFESTS, &join(&[&ingress("web"), &ignored]))]);
    story.sync_stalls("Ingress NS/web on green to be healthy: it has no address");
    assert_eq!(story.replicas(BLUE), 2);
    story.patch(GREEN, "Ingress/web/status", "status: {loadBalancer: {ingress: [{hostname: lb.example}]}}");
    story.sync().exits(0);
    assert_eq!(story.replicas(BLUE), 0);
}

#[test]
fn autoscaled_replicas_start_from_the_other_side_and_then_belong_to_the_autoscaler() {
    let story = Story::shop();
    story.create(BLUE, &autoscaler("v2"));
    story.patch(BLUE, "Deployment/web", "spec: {replicas: 4}");
    story.repo.commit(&[(PLAN, &moving("")), (MANIFESTS, &autoscaler("v1"))]);
    story.sync().exits(0);
    assert_eq!(story.replicas(GREEN), 4);

    story.patch(GREEN, "Deployment/web", "spec: {replicas: 6}");
    let uid = story.get(GREEN, "HorizontalPodAutoscaler/web")["metadata"]["uid"].clone();
    let work = story.work("HorizontalPodAutoscaler");
    story.repo.commit(&[(MANIFESTS, &autoscaler("v2"))]);
    assert_eq!(story.actions(1), ["Update green HorizontalPodAutoscaler/web"]);
    story.repo.commit(&[(WEB, &web("app:2", 2))]);
    story.sync().exits(0);
    assert_eq!(
        (story.replicas(GREEN), &story.get(GREEN, "HorizontalPodAutoscaler/web")["metadata"]["uid"]),
        (json!(6), &uid)
    );
    let updated = story.work("HorizontalPodAutoscaler");
    assert_eq!(updated["metadata"]["uid"], work["metadata"]["uid"]);
    assert_eq!(updated["spec"]["workload"]["manifests"][0]["apiVersion"], "autoscaling/v2");

    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    assert_eq!(story.replicas(BLUE), 6);
}

#[test]
fn an_autoscaler_that_only_the_member_has_owns_the_replicas_too() {
    let (story, _) = Story::moved("");
    story.create(GREEN, &autoscaler("v2"));
    story.sync().exits(0);
    story.await_pods(GREEN, "web", 2);
    story.patch(GREEN, "Deployment/web", "spec: {replicas: 3}");
    story.sync().exits(0);
    assert_eq!(story.replicas(GREEN), 3);
}

#[test]
fn a_cron_job_is_never_active_on_both_sides() {
    let story = Story::shop();
    story.create(BLUE, &cron_job());
    let start = story.snapshot();
    let active = |cluster| story.get(cluster, "CronJob/report")["spec"]["suspend"] == false;
    let until = |what: &str, done: &dyn Fn() -> bool| {
        eventually(what, || {
            // Read twice, so that a handover between two reads is not taken for an overlap.
            assert!(!(active(BLUE) && active(GREEN) && active(BLUE) && active(GREEN)), "both are active");
            done()
        });
    };
    let _daemon = story.daemon();
    story.repo.commit(&[(PLAN, &moving("").replace("ScaleToZero", "Keep")), (MANIFESTS, &cron_job())]);
    until("the copy is there", &|| story.status("shop")["phase"] == "Ready");
    assert!(active(BLUE) && story.has(GREEN, "CronJob/report"));

    for (retire, runs_on) in [("ScaleToZero", GREEN), ("Keep", BLUE), ("ScaleToZero", GREEN)] {
        story.repo.commit(&[(PLAN, &moving("").replace("ScaleToZero", retire))]);
        until(&format!("it runs on {runs_on}"), &|| active(runs_on));
    }
    story.repo.remove(PLAN).commit(&[]);
    until("the hub is empty", &|| story.hub_is_empty());
    story.assert_back_at(&start);
}

#[test]
fn a_finished_job_is_never_created_again() {
    let story = Story::shop();
    story.create(BLUE, &job("migrate", "app:1"));
    eventually("the Job is complete", || story.get(BLUE, "Job/migrate")["status"]["succeeded"] == 1);
    story.repo.commit(&[(PLAN, &moving("").replace("ScaleToZero", "Delete")), (MANIFESTS, &job("migrate", "app:1"))]);
    eventually("the diff warns", || story.run("diff").out.contains("has finished, and would run again on green"));
    story.sync().exits(0);

    story.delete(GREEN, "Job/migrate");
    story.sync().exits(0);
    for_a_while("it stays deleted", || !story.has(GREEN, "Job/migrate"));
    story.repo.revert();
    story.sync().exits(0);
    assert!(!story.has(BLUE, "Job/migrate") && story.has(BLUE, "Deployment/web"));
}

#[test]
fn every_kind_that_runs_pods_is_stopped_and_comes_back_as_it_was() {
    let story = Story::shop();
    let ignored = |object: String| with("annotations: {homeward.dev/health: ignore}", &object);
    let objects = [
        workload("StatefulSet", "db", "app:1", "replicas: 2", ""),
        workload("ReplicaSet", "bare", "app:1", "replicas: 1", ""),
        // Not every test cluster has nodes for a DaemonSet, and this Job is meant never to end.
        ignored(workload("DaemonSet", "agent", "app:1", "", "")),
        ignored(job("endless", "app:broken")),
    ]
    .join("---\n");
    story.create(BLUE, &objects);
    let start = story.snapshot();
    story.repo.commit(&[(PLAN, &moving("")), (MANIFESTS, &objects)]);
    story.sync().exits(0);
    eventually("blue runs no pods", || story.pods(BLUE).is_empty());
    assert!(story.get(BLUE, "DaemonSet/agent")["spec"]["template"]["spec"]["nodeSelector"].is_object());
    story.revert_to(&start);
    assert_eq!(story.get(BLUE, "ReplicaSet/bare")["spec"]["replicas"], 1);
}
