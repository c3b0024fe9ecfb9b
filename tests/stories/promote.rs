//! `promote`: from live objects to a plan.

use std::fs;

use serde_json::{Value, json};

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
    promoted
        .says("Job")
        .says("has finished, and would run again")
        .says("Argo CD tracks")
        .says("Widget needs its CRD on green");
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

fn written(story: &Story, file: &str) -> Value {
    documents(&fs::read_to_string(story.repo.folder.join("shop").join(file)).unwrap()).remove(0)
}

const PROMOTE: &str = "promote -C blue -n NS --all --to green --name shop --out shop";

#[test]
fn the_namespaces_labels_are_carried_over_and_a_revert_takes_them_off() {
    let story = Story::shop();
    let labels = json!({"pod-security.kubernetes.io/enforce": "baseline", "istio-injection": "enabled"});
    let openshift = json!({"openshift.io/sa.scc.uid-range": "1000/10000"});
    story.patch(BLUE, "Namespace/NS", &json!({"metadata": {"labels": labels, "annotations": openshift}}).to_string());
    let start = story.snapshot();
    // A plan that was written by hand is told what it would lose.
    story.repo.write(PLAN, &moving(""));
    story.run("diff").exits(1).says("green will lack the labels istio-injection and pod-security");

    story.repo.remove("shop").commit(&[]);
    story.run(PROMOTE).exits(0);
    let namespace = written(&story, &format!("manifests/namespace-{}.yaml", story.ns));
    assert_eq!(namespace["metadata"], json!({"name": story.ns, "labels": labels}));
    story.repo.commit(&[]);
    story.sync().exits(0);
    let on_green = &story.get(GREEN, "Namespace/NS")["metadata"]["labels"];
    assert!(labels.as_object().unwrap().iter().all(|(key, value)| on_green[key] == *value), "{on_green}");
    story.revert_to(&start);
}

#[test]
fn a_node_port_that_a_person_set_is_kept_and_a_clash_is_a_blocker() {
    let story = Story::shop();
    // The cluster gives out the lowest ports last.
    let port = 30_001 + fastrand::u16(..80);
    let with_ports =
        |name: &str, ports: &str| object("v1", "Service", name, &format!("spec: {{type: NodePort, ports: [{ports}]}}"));
    let chosen = format!("{{name: chosen, port: 80, nodePort: {port}}}");
    story.create(BLUE, &with_ports("web", &format!("{{name: given, port: 81}}, {chosen}")));
    story.create(GREEN, &with_ports("squatter", &chosen));
    story.repo.remove("shop").commit(&[]);
    story.run(PROMOTE).exits(0);
    let ports = &written(&story, "manifests/service-web.yaml")["spec"]["ports"];
    assert_eq!([&ports[0]["nodePort"], &ports[1]["nodePort"]], [&json!(null), &json!(port)]);

    story.run("diff").exits(3).says(&format!("/squatter has the node port {port} on green"));
    story.delete(GREEN, "Service/squatter");
    story.repo.commit(&[]);
    story.sync().exits(0);
    assert_eq!(story.get(GREEN, "Service/web")["spec"]["ports"][1]["nodePort"], port);
    [BLUE, GREEN].into_iter().for_each(|cluster| story.delete(cluster, "Service/web"));
}

#[test]
fn a_route_of_any_kind_gets_a_manual_cutover_and_a_danger_without_one() {
    for route in [ROUTE, "Route.v1.route.openshift.io/shop", "VirtualService.v1.networking.istio.io/shop"] {
        let story = Story::shop();
        story.create(BLUE, &story.tools_object(route, "hosts: [shop.example]"));
        story.repo.remove("shop").commit(&[]);
        story.run(PROMOTE).exits(0);
        assert_eq!(written(&story, "plan.yaml")["spec"]["cutover"], json!({"approval": "Manual"}), "{route}");
        story.repo.write(PLAN, &moving(""));
        story.run("diff").exits(1).says("No cutover pause").says("/shop on blue stops serving");
    }
}

#[test]
fn what_a_cluster_or_a_cloud_makes_for_itself_is_left_out() {
    let story = Story::new();
    let account = |name: &str, more: &str| {
        let generated = format!("{{name: {name}-dockercfg-x7k2p}}");
        object(
            "v1",
            "ServiceAccount",
            name,
            &format!("imagePullSecrets: [{generated}, {more}]\nsecrets: [{generated}]"),
        )
    };
    let endpoints =
        |name: &str| object("v1", "Endpoints", name, "subsets: [{addresses: [{ip: 10.1.0.7}], ports: [{port: 80}]}]");
    let role = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}";
    let negs =
        r#"annotations: {cloud.google.com/neg: '{"ingress": true}', cloud.google.com/neg-status: '{"zones": []}'}"#;
    let objects = [
        with(negs, &service("")),
        endpoints("web"),
        // Nothing fills in those of a Service with no selector.
        object("v1", "Service", "mainframe", "spec: {ports: [{port: 80}]}"),
        endpoints("mainframe"),
        config_map("istio-ca-root-cert", "root-cert.pem: x"),
        config_map("openshift-service-ca.crt", "service-ca.crt: x"),
        account("builder", ""),
        account("deployer", ""),
        account("web", "{name: registry}"),
        object("v1", "Secret", "web-dockercfg-x7k2p", "type: kubernetes.io/dockercfg\nstringData: {.dockercfg: '{}'}"),
        object("rbac.authorization.k8s.io/v1", "RoleBinding", "'system:image-pullers'", role),
    ];
    story.create(BLUE, &objects.join("---\n"));
    let ran = story.run(PROMOTE).exits(0);
    assert_eq!(ran.err, "");
    let files = ["endpoints-mainframe.yaml", "service-mainframe.yaml", "service-web.yaml", "serviceaccount-web.yaml"];
    assert_eq!(manifests(&story, "shop"), files);
    let annotations = &written(&story, "manifests/service-web.yaml")["metadata"]["annotations"];
    assert_eq!(*annotations, json!({"cloud.google.com/neg": r#"{"ingress": true}"#}));
    let expected = object("v1", "ServiceAccount", "web", "imagePullSecrets: [{name: registry}]");
    assert_eq!(written(&story, "manifests/serviceaccount-web.yaml"), documents(&expected)[0]);
}
