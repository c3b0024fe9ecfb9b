//! Whose field it is: Homeward owns what a plan declares, and only for as long as the plan does.

use serde_json::{Value, json};

use crate::harness::*;

const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
const MOUNTS_TLS: &str = "volumes: [{name: tls, secret: {secretName: tls}}]";

/// The shop, with fields that a later apply can drop.
fn first_apply() -> String {
    let web = workload("Deployment", "web", "app:1", "replicas: 2, minReadySeconds: 1", "");
    join(&[&config_map("settings", "theme: dark, beta: 'on'"), &web])
}

fn applied_on_blue() -> Story {
    let story = Story::new();
    story.apply(BLUE, "kubectl", &first_apply());
    story.await_pods(BLUE, "web", 2);
    story
}

#[track_caller]
fn assert_kubectl_can_go_on(story: &Story, cluster: &str) {
    story.apply(cluster, "kubectl", &join(&[&settings("light"), &web("app:2", 3)]));
    let spec = &story.get(cluster, "Deployment/web")["spec"];
    assert_eq!([&spec["replicas"], &spec["minReadySeconds"]], [&json!(3), &Value::Null]);
    assert_eq!(story.get(cluster, "ConfigMap/settings")["data"], json!({"theme": "light"}));
    assert!(!story.managers(cluster, "Deployment/web").contains(&"homeward".into()));
}

fn finish(story: &Story, spec: &str) {
    story.repo.commit(&[(PLAN, &plan("shop", &format!("{spec}, finalized: true")))]);
    story.sync().exits(0);
    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
}

#[test]
fn server_side_apply_goes_on_working_on_a_source_that_is_back() {
    for spec in [MOVE, MOVE_AND_DELETE] {
        let story = applied_on_blue();
        story.declare(spec, &first_apply());
        story.sync().exits(0);
        story.repo.revert();
        story.sync().exits(0);
        assert_kubectl_can_go_on(&story, BLUE);
    }
}

#[test]
fn server_side_apply_goes_on_working_on_a_source_that_its_plan_wakes() {
    let story = applied_on_blue();
    story.declare(MOVE, &first_apply());
    story.sync().exits(0);
    story.declare(&MOVE.replace("ScaleToZero", "Keep"), &first_apply());
    story.sync().exits(0);
    assert_kubectl_can_go_on(&story, BLUE);
}

#[test]
fn server_side_apply_goes_on_working_on_the_target_of_a_finished_move() {
    let story = applied_on_blue();
    story.declare(MOVE, &first_apply());
    story.sync().exits(0);
    finish(&story, MOVE);
    assert_kubectl_can_go_on(&story, GREEN);
}

#[test]
fn an_object_that_was_taken_over_follows_its_manifest_and_goes_back_to_its_applier() {
    let story = applied_on_blue();
    let in_place = format!("targets: [{{cluster: blue}}], {OVERWRITE}");
    story.declare(&in_place, &first_apply());
    story.sync().exits(0);
    story.declare(&in_place, &shop());
    story.sync().exits(0);
    assert_eq!(story.get(BLUE, "ConfigMap/settings")["data"], json!({"theme": "dark"}));

    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    assert_eq!(story.get(BLUE, "ConfigMap/settings")["data"]["beta"], "on");
    assert_kubectl_can_go_on(&story, BLUE);
}

#[test]
fn a_released_object_that_had_no_applier_can_be_applied_by_any_and_taken_over_again() {
    let story = Story::new();
    story.declare(TO_GREEN, &config_map("settings", "theme: dark, beta: 'on', old: x"));
    story.sync().exits(0);
    finish(&story, TO_GREEN);
    story.apply(GREEN, "a-new-tool", &settings("light"));

    let again = format!("{TO_GREEN}, {OVERWRITE}");
    for data in ["theme: dark, beta: 'on'", "theme: dark"] {
        story.declare(&again, &config_map("settings", data));
        story.sync().exits(0);
        assert_eq!(story.get(GREEN, "ConfigMap/settings")["data"], story.parse(&format!("{{{data}}}")));
    }
}

/// Karmada undoes all that a manifest does not have, unless Homeward is told of the field.
fn ignoring_on_karmada(story: &Story, fields: &str, object: &str) -> String {
    if story.clusters.karmada { ignoring(fields, object) } else { object.into() }
}

fn ignoring(fields: &str, object: &str) -> String {
    with(&format!("annotations: {{homeward.dev/ignore-fields: '{fields}'}}"), object)
}

#[test]
fn a_rollout_restart_restarts_each_pod_once_and_outlasts_an_update() {
    let story = Story::new();
    let field = "/spec/template/metadata/annotations/kubectl.kubernetes.io~1restartedAt";
    story.declare(TO_GREEN, &ignoring_on_karmada(&story, field, &web("app:1", 2)));
    let _daemon = story.daemon();
    story.await_phase("Ready");
    let old = story.pods(GREEN);

    let restart = format!("spec: {{template: {{metadata: {{annotations: {{{RESTARTED_AT}: now}}}}}}}}");
    story.patch_as(GREEN, "kubectl-rollout", "Deployment/web", &restart);
    eventually("every pod is new", || story.pods(GREEN).iter().all(|pod| !old.contains(pod)));
    story.await_pods(GREEN, "web", 2);
    story.run("diff").exits(0);

    story.declare(TO_GREEN, &ignoring_on_karmada(&story, field, &web("app:1", 3)));
    story.await_pods(GREEN, "web", 3);
    let deployment = story.get(GREEN, "Deployment/web");
    assert_eq!(deployment["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT], "now");
    assert_eq!(deployment["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "2");
}

#[test]
fn what_a_controller_adds_stays_and_what_a_person_adds_does_not() {
    let story = Story::new();
    let manifest = |theme: &str| ignoring_on_karmada(&story, "/data/bundle", &settings(theme));
    let data = || story.get(GREEN, "ConfigMap/settings")["data"].clone();
    story.declare(TO_GREEN, &manifest("dark"));
    story.sync().exits(0);
    story.patch_as(GREEN, "trust-manager", "ConfigMap/settings", "data: {bundle: pem}");
    story.run("diff").exits(0);

    let _daemon = story.daemon();
    story.patch_as(GREEN, "kubectl-edit", "ConfigMap/settings", "data: {debug: 'on'}");
    eventually("the hand edit is undone", || data() == json!({"theme": "dark", "bundle": "pem"}));
    story.declare(TO_GREEN, &manifest("light"));
    eventually("the update keeps the bundle", || data() == json!({"theme": "light", "bundle": "pem"}));
}

#[test]
fn the_diff_says_what_karmada_will_undo_and_says_nothing_on_another_hub() {
    let story = Story::new();
    story.apply(BLUE, "kubectl", &settings("dark"));
    story.patch_as(BLUE, "trust-manager", "ConfigMap/settings", "data: {bundle: pem}");
    story.declare(MOVE, &settings("dark"));
    let diff = story.run("diff").exits(1);
    assert_eq!(
        diff.out.contains("will undo what others write to /data/bundle"),
        story.clusters.karmada,
        "{}",
        diff.out
    );
}

#[test]
fn ignored_fields_are_set_on_creation_and_are_the_members_after_that() {
    let story = Story::new();
    let manifests = |theme: &str, size: &str| {
        let settings = ignoring("/data/size", &config_map("settings", &format!("theme: {theme}, size: '{size}'")));
        join(&[&settings, &ignoring("/spec/replicas", &web("app:1", 2))])
    };
    let data = || story.get(GREEN, "ConfigMap/settings")["data"].clone();
    story.declare(TO_GREEN, &manifests("dark", "1"));
    story.sync().exits(0);
    assert_eq!(data(), json!({"theme": "dark", "size": "1"}));

    story.patch_as(GREEN, "kubectl-edit", "ConfigMap/settings", "data: {size: '7'}");
    story.patch_as(GREEN, "kubectl", "Deployment/web/scale", "spec: {replicas: 1}");
    story.await_pods(GREEN, "web", 1);
    story.run("diff").exits(0);
    story.declare(TO_GREEN, &manifests("light", "2"));
    story.sync().exits(0);
    assert_eq!((data(), story.replicas(GREEN)), (json!({"theme": "light", "size": "7"}), json!(1)));

    story.patch_as(GREEN, "kubectl-edit", "ConfigMap/settings", "data: {theme: neon}");
    story.assert_settles();
    assert_eq!(data(), json!({"theme": "light", "size": "7"}));

    story.declare(TO_GREEN, &ignoring("spec.replicas, /metadata/name", &web("app:1", 2)));
    story.run("validate").exits(2).says("list JSON pointers").says("/metadata/name cannot be ignored");
}

#[test]
fn a_class_that_admission_gave_an_ingress_or_a_load_balancer_stays() {
    // A default class is for the whole cluster, and no other story puts an Ingress on red.
    let story = Story::new();
    let to_red = "targets: [{cluster: red}]";
    let default = "annotations: {ingressclass.kubernetes.io/is-default-class: 'true'}";
    story.install(RED, &with(default, &object("v1", "IngressClass", "NS", "spec: {controller: example.com/nginx}")));
    story.create(RED, "");
    story.mutate(RED, |object| {
        let is_a_new_service = object["kind"] == "Service" && object["metadata"]["resourceVersion"].is_null();
        let class = json!({"op": "add", "path": "/spec/loadBalancerClass", "value": "example.com/lb"});
        Vec::from_iter(is_a_new_service.then_some(class))
    });
    let ingress = |port: u16| {
        let spec = format!("spec: {{defaultBackend: {{service: {{name: web, port: {{number: {port}}}}}}}}}");
        object("networking.k8s.io/v1", "Ingress", "web", &spec)
    };
    eventually("the class is the default", || {
        story.clusters.dry_create(RED, &story.ns, &story.parse(&ingress(80))).unwrap()["spec"]["ingressClassName"]
            == story.ns
    });
    let without_health = |object: &str| with("annotations: {homeward.dev/health: ignore}", object);
    let manifests = |port: u16, more: &str| {
        join(&[&without_health(&ingress(port)), &without_health(&service(&format!("type: LoadBalancer, {more}")))])
    };
    let classes = || {
        let spec = |object: &str| story.get(RED, object)["spec"].clone();
        [spec("Ingress/web")["ingressClassName"].clone(), spec("Service/web")["loadBalancerClass"].clone()]
    };
    story.declare(to_red, &manifests(80, ""));
    story.sync().exits(0);
    for object in ["Ingress/web", "Service/web"] {
        story.patch_as(RED, "a-controller", object, "metadata: {annotations: {seen: 'yes'}}");
    }
    story.assert_settles();
    story.declare(to_red, &manifests(81, "publishNotReadyAddresses: true"));
    story.sync().exits(0);
    assert_eq!(classes(), [json!(story.ns), json!("example.com/lb")]);
}

#[test]
fn a_renewal_of_a_copied_secret_stands_once_the_source_is_retired() {
    let story = Story::new();
    let web = workload("Deployment", "web", "app:1", "replicas: 1", MOUNTS_TLS);
    story.create(BLUE, &join(&[&secret("tls", "crt: old"), &web]));
    story.create(GREEN, "");
    story.await_pods(BLUE, "web", 1);
    let start = story.snapshot();
    story.declare(&format!("{MOVE}, propagateDeps: true"), &web);
    story.sync().exits(0);

    story.patch_as(GREEN, "cert-manager", "Secret/tls", "stringData: {crt: new}");
    story.assert_settles();
    story.run("diff").exits(0);
    assert_eq!(story.get(GREEN, "Secret/tls")["data"]["crt"], "bmV3");

    story.delete(GREEN, "Secret/tls");
    story.sync().exits(0);
    assert_eq!(story.get(GREEN, "Secret/tls")["data"], story.get(BLUE, "Secret/tls")["data"]);
    story.revert_to(&start);
}

#[test]
fn a_secret_that_a_custom_resource_of_the_plan_owns_is_left_to_its_owner() {
    let story = Story::new();
    story.define(&widgets());
    let web = workload("Deployment", "web", "app:1", "replicas: 1", MOUNTS_TLS);
    story.create(BLUE, &join(&[&widget(""), &web]));
    story.create(BLUE, &with(&story.owned_by(BLUE, WIDGET), &secret("tls", "crt: blue")));
    story.declare(
        "source: {cluster: blue, retire: Keep}, targets: [{cluster: green}], propagateDeps: true",
        &join(&[&widget(""), &web]),
    );
    story.sync().exits(0);
    assert!(story.has(GREEN, WIDGET) && !story.has(GREEN, "Secret/tls"));
}

#[test]
fn a_pull_secret_on_the_default_account_arrives_with_no_conflict() {
    let story = Story::new();
    story.create(BLUE, &join(&[&secret("registry", "auth: x"), &web("app:1", 1)]));
    eventually("blue has its default account", || story.has(BLUE, "ServiceAccount/default"));
    story.patch(BLUE, "ServiceAccount/default", "imagePullSecrets: [{name: registry}]");
    story.await_pods(BLUE, "web", 1);
    let start = story.contents();
    story.run("promote -C blue -n NS --all --to green --name shop --out shop").exits(0);
    let promoted = std::fs::read_to_string(story.repo.folder.join(PLAN)).unwrap();
    story.repo.commit(&[(PLAN, &promoted.replace("Keep", "Delete"))]);

    story.sync().exits(0);
    assert_eq!(story.get(GREEN, "ServiceAccount/default")["imagePullSecrets"], json!([{"name": "registry"}]));
    assert!(story.has(GREEN, "Secret/registry"));

    story.repo.revert();
    story.sync().exits(0);
    story.assert_restored(&start);
}

#[test]
fn an_autoscaler_that_only_the_member_has_keeps_the_count_of_a_custom_kind() {
    for field in ["replicas", "size"] {
        let story = Story::new();
        story.define(&scalable_widgets(field));
        let target = "scaleTargetRef: {apiVersion: NS.example/v1, kind: Widget, name: w}";
        story.create(
            GREEN,
            &object("autoscaling/v2", "HorizontalPodAutoscaler", "w", &format!("spec: {{{target}, maxReplicas: 9}}")),
        );
        story.declare(TO_GREEN, &widget(&format!("{field}: 2, colour: red")));
        story.sync().exits(0);

        story.patch_as(GREEN, "kube-controller-manager", &format!("{WIDGET}/scale"), "spec: {replicas: 5}");
        story.assert_settles();
        story.declare(TO_GREEN, &widget(&format!("{field}: 2, colour: teal")));
        story.sync().exits(0);
        assert_eq!(story.get(GREEN, WIDGET)["spec"], json!({field: 5, "colour": "teal"}));
    }
}

#[test]
fn a_controller_that_fights_over_a_field_gets_one_steady_message_that_names_it() {
    let story = Story::new();
    story.create(GREEN, "");
    story.declare(TO_GREEN, &settings("dark"));
    let _daemon = story.daemon();
    story.await_phase("Ready");
    let fight = |rounds: usize| {
        for _ in 0..rounds {
            story.patch_as(GREEN, "theme-operator", "ConfigMap/settings", "data: {theme: neon}");
            eventually("it is repaired", || story.theme(GREEN) == "dark");
        }
    };
    fight(4);
    story.await_message("theme-operator changes /data/theme of ConfigMap NS/settings on green");
    let shown = || (story.status("shop"), story.clusters.list(HUB, "Event", &story.state).len());
    eventually("all is written", || shown() == (std::thread::sleep(std::time::Duration::from_millis(500)), shown()).1);
    let steady = shown();
    fight(4);
    assert_eq!(shown(), steady);

    let left_to_it = with("annotations: {homeward.dev/ignore-fields: /data/theme}", &settings("dark"));
    story.declare(TO_GREEN, &left_to_it);
    story.await_phase("Ready");
}
