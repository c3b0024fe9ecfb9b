//! What else goes with a step: owned objects, webhooks, finalizers, and pods that still mount something.

use crate::harness::*;

#[test]
fn what_a_deleted_object_owned_is_in_the_diff_and_comes_back_with_its_owner() {
    let story = Story::shop();
    let owned_by_web = story.owned_by(BLUE, "Deployment/web");
    story.patch(BLUE, "ConfigMap/settings", &format!("metadata: {{{owned_by_web}}}"));
    // Git has neither of these.
    story.create(BLUE, &with(&owned_by_web, &secret("session-key", "key: child")));
    story.create(BLUE, &with(&story.owned_by(BLUE, "Secret/session-key"), &secret("derived-key", "key: grandchild")));
    let start = story.contents();

    story.repo.commit(&[(PLAN, &plan("shop", MOVE_AND_DELETE))]);
    story.run("diff").exits(1).says("session-key").says("derived-key");
    story.sync().exits(0);
    eventually("the garbage collector has taken them", || !story.has(BLUE, "Secret/derived-key"));
    story.run("baselines shop").exits(0).says("name: session-key").says("name: derived-key");

    story.repo.revert();
    story.sync().exits(0);
    story.assert_restored(&start);
    for_a_while("the garbage collector leaves them alone", || story.contents() == start);
}

/// The shop's pods answer a webhook that guards `resource` in their own namespace. None is created there while it is
/// in place, so it is never called.
fn guard(resource: &str, failure_policy: &str) -> String {
    let webhook = format!(
        "{{name: guard.NS.example, failurePolicy: {failure_policy}, sideEffects: None, admissionReviewVersions: [v1], \
         clientConfig: {{service: {{namespace: NS, name: web, port: 80}}}}, \
         namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: NS}}}}, \
         rules: [{{apiGroups: [''], apiVersions: [v1], resources: [{resource}], operations: [CREATE]}}]}}"
    );
    let api_version = "admissionregistration.k8s.io/v1";
    let kind = "ValidatingWebhookConfiguration";
    object(api_version, kind, "NS-guard", &format!("webhooks: [{webhook}]"))
}

#[test]
fn stopping_the_deployment_behind_a_webhook_is_held_unless_that_fails_open() {
    let story = Story::shop();
    story.create(BLUE, &service(""));
    story.install(BLUE, &guard("pods", "Fail"));
    let configuration = format!("{}-guard", story.ns);

    story.repo.commit(&[(PLAN, &moving("")), (MANIFESTS, &service(""))]);
    story.run("diff").exits(3).says(&configuration);
    story.sync_holds("ServesTheApi").says(&configuration);
    assert_eq!([story.replicas(BLUE), story.replicas(GREEN)], [2, 2]);

    story.delete(BLUE, "ValidatingWebhookConfiguration/NS-guard");
    story.install(BLUE, &guard("pods", "Ignore"));
    story.sync().exits(0);
    assert_eq!(story.replicas(BLUE), 0);
}

#[test]
fn a_webhook_that_a_revert_has_just_deleted_does_not_hold_its_service() {
    let story = Story::new();
    story.declare(TO_GREEN, &join(&[&shop(), &service(""), &guard("podtemplates", "Fail")]));
    story.sync().exits(0);
    story.repo.revert();
    story.sync().exits(0);
    assert!(!story.has(GREEN, "ValidatingWebhookConfiguration/NS-guard") && !story.has(GREEN, "Namespace/NS"));
}

const CLEAN_UP: &str = "story.example/clean-up";

fn operator_and_widget() -> String {
    join(&[&workload("Deployment", "operator", "app:1", "replicas: 1", ""), &widget("size: 1")])
}

/// An operator runs on blue, and has put its finalizer on a widget.
fn operated() -> Story {
    let story = Story::new();
    story.define(&widgets());
    story.create(BLUE, &operator_and_widget());
    story.patch(BLUE, WIDGET, &format!("metadata: {{finalizers: [{CLEAN_UP}]}}"));
    story.create(GREEN, "");
    story.await_pods(BLUE, "operator", 1);
    story
}

#[test]
fn deleting_an_object_whose_finalizer_needs_a_stopped_operator_is_held() {
    let story = operated();
    story.declare(MOVE, &operator_and_widget());
    story.sync().exits(0);
    assert!(story.serving(BLUE, "operator").is_empty());

    story.declare(MOVE_AND_DELETE, &operator_and_widget());
    story.sync_holds("Finalizers").says(CLEAN_UP);
    assert!(story.has(BLUE, WIDGET) && !story.is_terminating(BLUE, WIDGET));

    story.patch(BLUE, WIDGET, "metadata: {finalizers: null}");
    story.sync().exits(0);
    assert!(!story.has(BLUE, WIDGET) && !story.has(BLUE, "Deployment/operator"));
}

#[test]
fn an_operator_runs_until_it_has_finalized_its_objects() {
    let story = operated();
    story.declare(MOVE_AND_DELETE, &operator_and_widget());
    let sync = story.spawn("sync");
    eventually("the widget is being deleted", || story.is_terminating(BLUE, WIDGET));
    story.await_message(CLEAN_UP);
    for_a_while("the operator runs", || story.serving(BLUE, "operator") == ["app:1"]);

    story.patch(BLUE, WIDGET, "metadata: {finalizers: null}");
    sync.wait().exits(0);
    assert!(!story.has(BLUE, WIDGET) && !story.has(BLUE, "Deployment/operator"));
}

/// A StatefulSet and its settings, whose name changes with their content, as Kustomize generates them.
fn database(settings_name: &str, partition: u8) -> String {
    let spec = format!("replicas: 2, updateStrategy: {{rollingUpdate: {{partition: {partition}}}}}");
    let mount = format!("volumes: [{{name: settings, configMap: {{name: {settings_name}}}}}]");
    join(&[&config_map(settings_name, "a: b"), &workload("StatefulSet", "db", "app:1", &spec, &mount)])
}

#[test]
fn a_replaced_config_map_is_kept_while_a_pod_below_the_partition_mounts_it() {
    let story = Story::new();
    story.declare(TO_GREEN, &database("settings-old", 0));
    story.sync().exits(0);

    story.declare(TO_GREEN, &database("settings-new", 1));
    story.sync().exits(0);
    assert!(story.has(GREEN, "ConfigMap/settings-old"));
    assert!(story.message().contains("is kept while the pod"), "{}", story.message());

    story.declare(TO_GREEN, &database("settings-new", 0));
    let _daemon = story.daemon();
    eventually("the old settings are deleted", || !story.has(GREEN, "ConfigMap/settings-old"));
    assert!(story.pods_of(GREEN, "db").iter().all(|pod| !pod["spec"].to_string().contains("settings-old")));
}

/// Someone else's Deployment, in no plan, mounts the shop's settings.
fn start_a_neighbour(story: &Story, cluster: &str) {
    story.create(cluster, &workload("Deployment", "neighbour", "app:1", "replicas: 1", MOUNTS_SETTINGS));
    story.await_pods(cluster, "neighbour", 1);
}

#[test]
fn a_revert_that_would_delete_what_a_neighbour_mounts_is_held() {
    let (story, _) = Story::moved("");
    start_a_neighbour(&story, GREEN);
    story.repo.revert();
    story.sync_holds("InUse").says("neighbour");
    assert_eq!(story.theme(GREEN), "dark");

    story.approve_and_sync();
    assert!(!story.has(GREEN, "ConfigMap/settings") && story.hub_is_empty());
}

#[test]
fn retiring_what_a_neighbour_mounts_is_held_until_the_neighbour_has_gone() {
    let story = Story::shop();
    start_a_neighbour(&story, BLUE);
    story.repo.commit(&[(PLAN, &plan("shop", MOVE_AND_DELETE))]);
    story.sync_holds("InUse").says("neighbour");
    assert_eq!(story.theme(BLUE), "dark");

    story.delete(BLUE, "Deployment/neighbour");
    eventually("its pod is gone", || story.pods_of(BLUE, "neighbour").is_empty());
    story.sync().exits(0);
    assert!(!story.has(BLUE, "ConfigMap/settings"));
}

#[test]
fn deleting_the_owner_of_what_a_neighbour_mounts_is_held() {
    let story = Story::new();
    story.define(&widgets());
    story.create(BLUE, &widget("size: 1"));
    story.create(BLUE, &with(&story.owned_by(BLUE, WIDGET), &settings("dark")));
    start_a_neighbour(&story, BLUE);
    story.declare(MOVE_AND_DELETE, &widget("size: 1"));
    story.run("diff").exits(3).says("neighbour");
    story.sync_holds("InUse").says("/settings on blue").says("neighbour");
    assert!(story.has(BLUE, WIDGET));
}

#[test]
fn deleting_the_owner_of_the_service_behind_a_webhook_is_held() {
    let story = Story::new();
    story.create(BLUE, &settings("dark"));
    story.create(BLUE, &with(&story.owned_by(BLUE, "ConfigMap/settings"), &service("")));
    story.install(BLUE, &guard("pods", "Fail"));
    story.declare(MOVE_AND_DELETE, &settings("dark"));
    story.sync_holds("ServesTheApi").says("-guard");
    assert!(story.has(BLUE, "Service/web"));
}
