//! What will break on a target shows before the first write, and a blocker keeps the source up.

use serde_json::{Value, json};

use crate::harness::*;

/// Each as `Severity Check Kind`.
fn listed(report: &Value) -> Vec<String> {
    let findings = report["findings"].as_array().into_iter().flatten();
    findings.map(|one| ["severity", "check", "kind"].map(|field| text(&one[field])).join(" ")).collect()
}

fn urgent() -> String {
    object("scheduling.k8s.io/v1", "PriorityClass", "NS", "value: 1")
}

/// Blue runs the shop and a CronJob whose PriorityClass green lacks. The CronJob would look healthy there.
fn with_an_urgent_report() -> Story {
    let story = Story::shop();
    story.install(BLUE, &urgent());
    let report = cron_job().replace("restartPolicy", "priorityClassName: NS, restartPolicy");
    story.create(BLUE, &report);
    story.repo.commit(&[(PLAN, &moving("")), (MANIFESTS, &report)]);
    story
}

#[test]
fn what_the_target_lacks_is_in_the_diff_unless_the_plan_brings_it() {
    let mut story = with_an_urgent_report();
    story.bypass_the_proxy();
    // Karmada dispatches only kinds that its hub knows.
    story.install(HUB, &widgets());
    let ingress =
        object("networking.k8s.io/v1", "Ingress", "web", "spec: {ingressClassName: NS, rules: [{host: a.example}]}");
    story.repo.write("shop/manifests/more.yaml", &join(&[&claim("data"), &ingress, &widget("")]));
    let start = story.versions();
    let diff = story.run("diff -o json").exits(3).json();
    let expected = [
        "Blocker CustomResourceDefinition Widget",
        "Blocker StorageClass PersistentVolumeClaim",
        "Blocker IngressClass Ingress",
        "Blocker PriorityClass CronJob",
    ];
    assert_eq!(listed(&diff), expected);
    story
        .run("diff")
        .exits(3)
        .says("4 blockers")
        .says("blocker (PriorityClass): CronJob")
        .says("or patch priorityClassName");
    story.run("diff -o markdown").exits(3).says("#### Findings");
    assert_eq!(story.versions(), start);

    let class = object("networking.k8s.io/v1", "IngressClass", "NS", "spec: {controller: example.com/none}");
    story.repo.write("shop/manifests/needs.yaml", &join(&[&urgent(), &storage_class(), &class, &widgets()]));
    assert_eq!(listed(&story.run("diff -o json").exits(1).json()), [""; 0]);
}

#[test]
fn a_blocker_is_told_before_the_first_write_and_holds_the_source_until_it_is_mended() {
    let story = with_an_urgent_report();
    let start = story.snapshot();
    let log = story.sync_holds("Blocker").err;
    let [told, written] = ["blocker (PriorityClass)", "write a Work"].map(|words| log.find(words).expect(&log));
    assert!(told < written, "{log}");
    assert_eq!([story.replicas(BLUE), story.replicas(GREEN)], [2, 2]);
    assert_eq!(story.get(BLUE, "CronJob/report")["spec"]["suspend"], false);
    assert!(listed(&story.status("shop")).contains(&"Blocker PriorityClass CronJob".into()));

    story.install(GREEN, &urgent());
    story.sync().exits(0);
    assert_eq!(story.replicas(BLUE), 0);
    story.revert_to(&start);
}

#[test]
fn a_blocker_can_be_approved_and_never_delays_a_revert() {
    let story = with_an_urgent_report();
    let start = story.snapshot();
    story.sync_holds("Blocker");
    story.approve_and_sync();
    assert_eq!(story.replicas(BLUE), 0);
    story.revert_to(&start);
}

#[test]
fn pod_security_is_tried_on_a_pod_even_before_its_namespace_exists() {
    let mut story = Story::new();
    story.bypass_the_proxy();
    story.create(BLUE, &cron_job());
    let restricted = "labels: {pod-security.kubernetes.io/enforce: restricted}";
    story.patch(BLUE, "Namespace/NS", &format!("metadata: {{{restricted}}}"));
    story.declare(MOVE, &join(&[&with(restricted, &object("v1", "Namespace", "NS", "")), &cron_job()]));
    story.run("diff").exits(3).says("blocker (Admission): CronJob").says("violates PodSecurity");
    assert!(!story.has(GREEN, "Namespace/NS"));
    story.sync_holds("Blocker");
    assert_eq!(story.get(BLUE, "CronJob/report")["spec"]["suspend"], false);
}

#[test]
fn a_policy_is_a_blocker_only_once_the_namespace_is_as_the_plan_has_it() {
    let mut story = Story::new();
    story.bypass_the_proxy();
    let policy = "spec:
  matchConstraints:
    namespaceSelector: {matchExpressions: [{key: exempt, operator: DoesNotExist}]}
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations:
    - expression: \"object.spec.containers[0].image != 'NS:latest'\"
      messageExpression: \"'Pod/' + request.namespace + '/web has a moving tag'\"";
    let binding = "spec: {policyName: NS, validationActions: [Deny]}";
    story.install(GREEN, &object("v1", "ValidatingAdmissionPolicy", "NS", policy));
    story.install(GREEN, &object("v1", "ValidatingAdmissionPolicyBinding", "NS", binding));
    story.declare(TO_GREEN, &web("NS:latest", 1));
    let findings = |story: &Story| listed(&story.run("diff -o json").json());
    eventually("the policy is enforced", || findings(&story) == ["Warning Admission Deployment"]);
    story.create(GREEN, "");
    assert_eq!(findings(&story), ["Blocker Admission Deployment"]);
    let exempt = with("labels: {exempt: 'yes'}", &object("v1", "Namespace", "NS", ""));
    story.repo.write("shop/manifests/namespace.yaml", &exempt);
    assert_eq!(findings(&story), ["Warning Admission Deployment"]);
}

#[test]
fn a_webhook_that_does_not_answer_for_a_pod_keeps_the_source_up() {
    let mut story = Story::new();
    story.bypass_the_proxy();
    let webhook = "webhooks:
  - name: pods.NS.example
    clientConfig: {service: {namespace: NS, name: missing}}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}}
    rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    admissionReviewVersions: [v1]
    sideEffects: None";
    story.install(GREEN, &object("v1", "ValidatingWebhookConfiguration", "NS", webhook));
    story.create(BLUE, &cron_job());
    story.create(GREEN, "");
    story.declare(MOVE, &cron_job());
    eventually("the webhook is called", || story.run("diff").out.contains("failed calling webhook"));
    story.run("sync --timeout 5s").exits(3).says("this check was not run on green");
    assert_eq!(story.get(BLUE, "CronJob/report")["spec"]["suspend"], false);
    story.delete(GREEN, "ValidatingWebhookConfiguration/NS");
    story.sync().exits(0);
}

#[test]
fn a_check_that_rbac_forbids_says_that_it_was_not_run() {
    let story = Story::shop();
    let rules = "rules: [{apiGroups: ['', apps], resources: [namespaces, deployments, services], verbs: [list]}]";
    let binding = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: NS}\nsubjects: [{kind: User, name: NS}]";
    story.install(GREEN, &object("rbac.authorization.k8s.io/v1", "ClusterRole", "NS", rules));
    story.install(GREEN, &object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "NS", binding));
    let mut config = story.kubeconfig();
    let context = config["contexts"].as_array_mut().unwrap().iter_mut().find(|one| one["name"] == GREEN).unwrap();
    let admin = std::mem::replace(&mut context["context"]["user"], json!("guest"));
    let users = config["users"].as_array_mut().unwrap();
    let mut guest = users.iter().find(|user| user["name"] == admin).unwrap()["user"].clone();
    guest["as"] = json!(story.ns);
    users.push(json!({"name": "guest", "user": guest}));
    let members = story.file("members", &config.to_string());

    let survey = || story.run(&format!("survey -C blue --to green -n NS -o json --members {members}")).exits(0).json();
    eventually("the role is in force", || {
        listed(&survey()) == ["Warning Admission ", "Warning Quota ", "Warning Nodes "]
    });
    let message = survey()["findings"][2]["message"].take();
    assert!(text(&message).starts_with("this check was not run on green: nodes is forbidden"), "{message}");
}

#[test]
fn a_quota_that_a_cron_job_outgrows_holds_the_source_though_the_cron_job_is_written() {
    let story = Story::new();
    let large = cron_job().replace("name: app,", "name: app, resources: {requests: {cpu: 2}},");
    story.create(BLUE, &large);
    story.create(GREEN, &object("v1", "ResourceQuota", "small", "spec: {hard: {requests.cpu: 1}}"));
    story.declare(MOVE, &large);
    story.sync_holds("Blocker").says("requests.cpu needs 2 and has 1 left");
    assert_eq!(story.get(BLUE, "CronJob/report")["spec"]["suspend"], false);
}

#[test]
fn a_survey_only_warns_of_what_a_namespaces_plan_leaves_out() {
    let story = with_an_urgent_report();
    let survey = "survey -C blue --to green -n NS";
    story.run(survey).exits(3).says("blocker (PriorityClass)");
    story.repo.write(MANIFESTS, "");
    story.run(survey).exits(0).says("warning (PriorityClass)");
}

#[test]
fn a_namespace_has_not_moved_just_because_the_target_runs_one_of_its_name() {
    let story = Story::new();
    story.create(BLUE, &settings("dark"));
    story.create(GREEN, &web("app:1", 1));
    let state = || story.run("survey -C blue --to green -n NS -o json").json()["namespaces"][0]["state"].take();
    assert_eq!(state(), "NotPlanned");
    story.create(GREEN, &settings("dark"));
    assert_eq!(state(), "Moved");
}
