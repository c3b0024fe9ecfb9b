//! `propagateDeps`: what pods name and Git does not hold is copied from the source.

use serde_json::json;

use crate::harness::*;

const DEPS: &str = "propagateDeps: true";

fn keeping(name: &str) -> String {
    plan(name, &format!("{MOVE}, {DEPS}")).replace("ScaleToZero", "Keep")
}

/// A Deployment that mounts these Secrets. One whose name starts with `optional` is.
fn using(name: &str, secrets: &[&str]) -> String {
    let volume = |name: &&str| {
        format!("{{name: {name}, secret: {{secretName: {name}, optional: {}}}}}", name.starts_with("optional"))
    };
    workload(
        "Deployment",
        name,
        "app:1",
        "",
        &format!("volumes: [{}]", secrets.iter().map(volume).collect::<Vec<_>>().join(", ")),
    )
}

fn value(story: &Story, name: &str) -> serde_json::Value {
    story.get(GREEN, &format!("Secret/{name}"))["data"]["v"].clone()
}

#[test]
fn every_kind_of_dependency_is_copied_clean_never_retired_and_reverted_with_its_user() {
    let story = Story::new();
    let pod = "serviceAccountName: runner, volumes: [
        {name: data, persistentVolumeClaim: {claimName: data}}, {name: token, secret: {secretName: runner-token, optional: true}},
        {name: all, projected: {sources: [{configMap: {name: settings}}, {configMap: {name: kube-root-ca.crt}},
            {secret: {name: present, optional: true}}, {secret: {name: absent, optional: true}}]}}]";
    let ingress = object(
        "networking.k8s.io/v1",
        "Ingress",
        "web",
        "spec: {tls: [{secretName: tls}], defaultBackend: {service: {name: web, port: {number: 80}}}}",
    );
    let in_git = join(&[
        &workload("Deployment", "web", "app:1", "", pod),
        &with("annotations: {homeward.dev/health: ignore}", &ingress),
    ]);
    let token = with(
        "annotations: {kubernetes.io/service-account.name: runner}",
        &object("v1", "Secret", "runner-token", "type: kubernetes.io/service-account-token"),
    );
    let rights = "roleRef: {kind: Role, name: reader}\nsubjects: [{kind: ServiceAccount, name: runner, namespace: NS}]";
    let on_blue = [
        object(
            "v1",
            "ServiceAccount",
            "runner",
            "imagePullSecrets: [{name: pull}]\nsecrets: [{name: runner-token-abc}]",
        ),
        object("v1", "RoleBinding", "reader", rights),
        with("annotations: {argocd.argoproj.io/tracking-id: shop}", &settings("dark")),
        ["pull", "tls", "present", "unused"].map(|name| secret(name, "v: x")).join("---\n"),
        join(&[&token, &claim("data"), &storage_class(), &in_git]),
    ];
    story.create(BLUE, &on_blue.join("---\n"));
    story.create(GREEN, &storage_class());
    story.declare(&format!("{}, {DEPS}", MOVE.replace("ScaleToZero", "Delete, volumeData: Disposable")), &in_git);
    story.run("diff").exits(1).says(&format!("arrives without RoleBinding {}/reader", story.ns));
    story.sync().exits(0);

    let on_green = || {
        let names = story.snapshot().into_keys().filter_map(|name| Some(name.strip_prefix("green ")?.to_owned()));
        names.filter(|name| !name.starts_with("Namespace")).collect::<Vec<_>>().join(" ")
    };
    let copies = "ConfigMap/settings Deployment/web Ingress/web PersistentVolumeClaim/data Secret/present Secret/pull Secret/tls ServiceAccount/runner";
    assert_eq!(on_green(), copies);
    assert!(!story.get(GREEN, "ConfigMap/settings").to_string().contains("argocd"));
    assert_eq!(story.get(GREEN, "ServiceAccount/runner")["secrets"], json!(null));
    assert!(!story.has(BLUE, "Deployment/web") && story.has(BLUE, "Secret/tls"));

    story.repo.revert();
    story.sync().exits(0);
    assert_eq!((&*on_green(), story.hub_is_empty()), ("PersistentVolumeClaim/data", true));
}

#[test]
fn copies_follow_the_source_until_it_is_retired_and_then_outlive_it() {
    let story = Story::new();
    story.create(BLUE, &join(&[&using("web", &["key"]), &secret("key", "v: a")]));
    story.repo.commit(&[(PLAN, &keeping("shop")), (WEB, &using("web", &["key"]))]);
    let _daemon = story.daemon();
    story.await_phase("Ready");
    story.patch(BLUE, "Secret/key", "stringData: {v: b}");
    eventually("the copy follows", || value(&story, "key") == "Yg==");

    story.repo.commit(&[(PLAN, &moving(DEPS))]);
    eventually("blue is stopped", || story.replicas(BLUE) == 0);
    story.patch(BLUE, "Secret/key", "stringData: {v: c}");
    for_a_while("the copy no longer follows", || value(&story, "key") == "Yg==");
    story.delete(BLUE, "Secret/key");
    story.repo.commit(&[(PLAN, &plan("renamed", &format!("{MOVE}, {DEPS}")))]);
    eventually("the plan is renamed", || story.status("renamed")["phase"] == "Ready" && story.status("shop").is_null());
    assert_eq!(value(&story, "key"), "Yg==");

    story.repo.commit(&[(WEB, &using("web", &[]))]);
    eventually("the copy goes with its last user", || !story.has(GREEN, "Secret/key"));
}

#[test]
fn a_copy_outlasts_a_rename_that_has_to_wait_and_no_longer_propagates() {
    let story = Story::new();
    story.create(BLUE, &join(&[&using("web", &["key"]), &secret("key", "v: a")]));
    story.create(GREEN, &settings("light"));
    story.repo.commit(&[(PLAN, &moving(DEPS)), (WEB, &using("web", &["key"]))]);
    story.sync().exits(0);
    let copy = story.get(GREEN, "Secret/key");

    story.repo.commit(&[(PLAN, &plan("store", MOVE)), (SETTINGS, &settings("dark"))]);
    story.sync().exits(3).says("/settings already exists on green");
    story.repo.remove(SETTINGS).commit(&[]);
    story.sync().exits(0);
    assert_eq!(story.get(GREEN, "Secret/key"), copy);
}

#[test]
fn what_the_target_already_has_is_left_alone_unless_it_differs() {
    let story = Story::new();
    story.create(BLUE, &["same", "maintained", "differs"].map(|name| secret(name, "v: a")).join("---\n"));
    story.create(
        GREEN,
        &join(&[
            &secret("same", "v: a"),
            &secret("local", "v: b"),
            &secret("differs", "v: b"),
            &config_map("operator", ""),
        ]),
    );
    let owner = &story.get(GREEN, "ConfigMap/operator")["metadata"]["uid"];
    let owned = format!(
        "ownerReferences: [{{apiVersion: v1, kind: ConfigMap, name: operator, uid: {owner}, controller: true}}]"
    );
    story.create(GREEN, &with(&owned, &secret("maintained", "v: b")));
    let start = story.snapshot();

    story.repo.commit(&[
        (PLAN, &keeping("shop")),
        (WEB, &using("web", &["same", "local", "maintained", "differs", "nowhere"])),
    ]);
    story.sync().exits(3).says("Blocked").says("/nowhere, which cannot be copied from blue");
    story.repo.commit(&[(WEB, &using("web", &["same", "local", "maintained", "differs", "optional"]))]);
    story.sync().exits(3).says("/differs already exists on green");
    story.assert_is(&start);

    story.repo.commit(&[(PLAN, &keeping("shop").replace(DEPS, &format!("{DEPS}, conflictResolution: Overwrite")))]);
    assert_eq!(story.actions(1), ["Create green Deployment/web", "TakeOver green Secret/differs"]);
    story.sync().exits(0);
    assert_eq!(["differs", "maintained"].map(|name| value(&story, name)), ["YQ==", "Yg=="]);
    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    story.assert_back_at(&start);
}

#[test]
fn plans_share_a_copy_and_it_follows_their_policies() {
    let story = Story::new();
    story.create(BLUE, &join(&[&secret("shared", "v: a"), &secret("own", "v: a")]));
    story.create(GREEN, "");
    story.repo.commit(&[(PLAN, &keeping("shop")), (WEB, &using("web", &["shared", "own"]))]);
    story.repo.commit(&[("api/plan.yaml", &keeping("api")), ("api/manifests/api.yaml", &using("api", &["shared"]))]);
    story.sync().exits(0);
    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    assert_eq!([story.has(GREEN, "Secret/shared"), story.has(GREEN, "Secret/own")], [true, false]);

    story.repo.commit(&[(
        "api/plan.yaml",
        &keeping("api").replace(DEPS, &format!("{DEPS}, preserveResourcesOnDeletion: true")),
    )]);
    story.repo.remove("api").commit(&[]);
    story.sync().exits(0);
    story.assert_unmarked(GREEN, "Secret/shared");
}
