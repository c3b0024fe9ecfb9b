//! A Helm release moves whole, and a chart in Git is rendered by the real `helm`.

use std::fs;

use serde_json::json;

use crate::harness::*;

/// The programs, as they are named on the tests' PATH.
const HELM_3: &str = "helm3";
const HELM_4: &str = "helm";

const CHART: &str = "charts: [{path: ../chart, releaseName: shop}]";
const PASSWORD: &str = "aHVudGVyMg==";

/// A chart whose Secret no pod names, and which seeds its database when it is installed.
fn with_a_chart(helm: &str) -> Story {
    let mut story = Story::new();
    story.has_only(&[("helm", helm)]);
    let deployment = workload("Deployment", "web", "app:1", "replicas: 2", "");
    let files = [
        ("Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n".into()),
        ("values.yaml", "replicas: 2\ntheme: dark\n".into()),
        ("templates/web.yaml", deployment.replace("replicas: 2", "replicas: {{ .Values.replicas }} ")),
        ("templates/settings.yaml", settings("'{{ .Values.theme }}'")),
        ("templates/login.yaml", object("v1", "Secret", "login", &format!("data: {{password: {PASSWORD}}}"))),
        ("templates/seed.yaml", with("annotations: {helm.sh/hook: post-install}", &job("seed", "seed:1"))),
        ("templates/NOTES.txt", "Enjoy {{ .Release.Name }}.\n".into()),
    ];
    files.iter().for_each(|(path, content): &(&str, String)| story.repo.write(&format!("chart/{path}"), content));
    story.create(BLUE, "");
    story.create(GREEN, "");
    story
}

#[track_caller]
fn helm_on(story: &Story, helm: &str, cluster: &str, line: &str) -> Ran {
    story.program(&format!("{helm} --kube-context {cluster} --namespace NS {line}")).exits(0)
}

fn installed(helm: &str) -> Story {
    let story = with_a_chart(helm);
    helm_on(&story, helm, BLUE, "install shop ./chart --no-hooks");
    story.await_pods(BLUE, "web", 2);
    story
}

/// Helm lists the release, changes it, and takes that back.
#[track_caller]
fn assert_helm_works(story: &Story, helm: &str, cluster: &str) {
    assert_eq!(helm_on(story, helm, cluster, "list --short").out.trim(), "shop");
    helm_on(story, helm, cluster, "upgrade shop ./chart --set replicas=3,theme=light");
    assert_eq!([story.replicas(cluster), story.theme(cluster)], [json!(3), json!("light")]);
    helm_on(story, helm, cluster, "rollback shop");
    assert_eq!([story.replicas(cluster), story.theme(cluster)], [json!(2), json!("dark")]);
    story.await_pods(cluster, "web", 2);
}

fn move_revert_move_and_finish(story: &Story, helm: &str, plan: &str) {
    story.repo.commit(&[(PLAN, plan)]);
    story.sync().exits(0);
    assert_eq!(
        [story.replicas(GREEN), story.get(GREEN, "Secret/login")["data"]["password"].clone()],
        [json!(2), json!(PASSWORD)]
    );
    assert!(story.pods_of(BLUE, "web").is_empty() && !story.has(GREEN, "Job/seed"));

    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    assert_eq!(helm_on(story, helm, GREEN, "list --short").out.trim(), "");
    assert_helm_works(story, helm, BLUE);

    story.repo.commit(&[(PLAN, &plan.replacen("\nspec:\n", "\nspec:\n  finalized: true\n", 1))]);
    story.sync().exits(0);
    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    assert!(story.hub_is_empty() && story.pods_of(BLUE, "web").is_empty());
    assert_eq!(helm_on(story, helm, GREEN, "history shop -o json").json().as_array().unwrap().len(), 3);
    assert_helm_works(story, helm, GREEN);
}

fn a_promoted_release_stays_whole(helm: &str, choice: &str, retire: &str) {
    let story = installed(helm);
    story.run(&format!("promote -C blue -n NS {choice} --to green --name shop --out shop")).exits(0);
    let in_git = fs::read_dir(story.repo.folder.join("shop/manifests")).unwrap();
    for file in in_git.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()) {
        assert!(!file.contains("kind: Secret") && file.contains("meta.helm.sh/release-name"), "{file}");
    }
    let plan = fs::read_to_string(story.repo.folder.join(PLAN)).unwrap();
    move_revert_move_and_finish(&story, helm, &plan.replace("Keep", retire));
}

#[test]
#[ignore = "needs Helm 3"]
fn a_release_of_helm_3_is_promoted_whole_and_helm_works_at_each_end() {
    a_promoted_release_stays_whole(HELM_3, "--release shop", "ScaleToZero");
    a_promoted_release_stays_whole(HELM_3, "--all", "Delete");
}

#[test]
#[ignore = "needs Helm 4"]
fn a_release_of_helm_4_is_promoted_whole_and_helm_works_at_each_end() {
    a_promoted_release_stays_whole(HELM_4, "--release shop", "Delete");
    a_promoted_release_stays_whole(HELM_4, "--all", "ScaleToZero");
}

#[test]
#[ignore = "needs Helm 3 and 4"]
fn a_chart_in_git_moves_the_release_that_was_installed_from_it() {
    for helm in [HELM_3, HELM_4] {
        let story = installed(helm);
        let plan = format!(
            "apiVersion: homeward.dev/v1alpha1\nkind: MigrationPlan\nmetadata: {{name: shop}}\nspec:\n  namespace: NS\n  \
             source: {{cluster: blue, retire: ScaleToZero}}\n  {TO_GREEN}\n  {CHART}\n  propagateDeps: true\n"
        );
        move_revert_move_and_finish(&story, helm, &plan);
    }
}

#[test]
#[ignore = "needs Helm 4"]
fn promote_names_the_releases_that_there_are() {
    let story = installed(HELM_4);
    story.run("promote -C blue -n NS --release store --to green --name shop --out shop").exits(2).says("shop");
}

fn declare_the_chart(story: &Story, chart: &str) {
    story.repo.commit(&[(PLAN, &plan("shop", TO_GREEN).replace("resources: [manifests]", chart))]);
}

#[test]
#[ignore = "needs Helm 4"]
fn values_apply_in_order_and_a_missing_helm_removes_nothing() {
    let mut story = with_a_chart(HELM_4);
    story.repo.write("chart/values-large.yaml", "replicas: 5\ntheme: blue\n");
    story.repo.write("shop/values, green.yaml", "theme: green\n");
    let values = "releaseName: shop, valuesFiles: [values-large.yaml, 'values, green.yaml'], values: {replicas: 1}";
    declare_the_chart(&story, &CHART.replace("releaseName: shop", values));
    story.run("validate").exits(0).says("seed is a hook of Helm's (post-install)");
    story.sync().exits(0);
    assert_eq!([story.replicas(GREEN), story.theme(GREEN)], [json!(1), json!("green")]);
    assert!(!story.has(GREEN, "Job/seed"));
    story.repo.commit(&[("shop/values, green.yaml", "theme: teal\n")]);
    story.run("diff --base HEAD~1").exits(1).says("+  theme: teal");
    story.sync().exits(0);

    let before = story.snapshot();
    story.has_only(&[]);
    story.run("validate").exits(2).says("shop/plan.yaml:4:").says("needs helm; put it on PATH");
    story.sync().exits(2).says("needs helm");
    story.assert_is(&before);
}

#[test]
#[ignore = "needs Helm 4"]
fn a_chart_that_cannot_be_rendered_the_same_twice_or_at_all_is_invalid() {
    let story = with_a_chart(HELM_4);
    let cases = [
        (secret("key", "a: '{{ randAlphaNum 20 }}'"), "is rendered differently each time, at /stringData/a"),
        (config_map("day", "a: '{{ now | date \"2006-01-02\" }}'"), "is rendered differently each time, at /data/a"),
        ("{{ required \"give a host\" .Values.host }}".into(), "give a host"),
        ("kind: [".into(), "helm refuses this"),
    ];
    for (template, error) in cases {
        story.repo.write("chart/templates/more.yaml", &template);
        declare_the_chart(&story, CHART);
        story.run("validate").exits(2).says("shop/plan.yaml:4:").says(error);
    }
    story.repo.remove("chart/templates/more.yaml");
    for (from, to, error) in [
        ("../chart", "'oci://registry.example.com/shop'", "nothing is fetched"),
        ("../chart", "../nothing", "../nothing"),
        ("releaseName: shop", "releaseName: Shop", "a release's name is"),
        ("releaseName: shop", "releaseName: shop, valuesFiles: [lost.yaml]", "lost.yaml"),
    ] {
        declare_the_chart(&story, &CHART.replace(from, to));
        story.run("validate").exits(2).says(error);
    }
}

#[test]
#[ignore = "needs Helm 4"]
fn a_packaged_chart_renders_as_its_folder_does() {
    let story = with_a_chart(HELM_4);
    declare_the_chart(&story, CHART);
    story.program("helm package chart").exits(0);
    story.repo.remove("chart");
    declare_the_chart(&story, &CHART.replace("../chart", "../shop-1.0.0.tgz"));
    story.run("diff --base HEAD~1").exits(0);
}

#[test]
#[ignore = "needs Helm 4"]
fn a_values_file_that_is_emptied_or_deleted_is_held() {
    let story = with_a_chart(HELM_4);
    story.repo.write("shop/values.yaml", "theme: green\n");
    declare_the_chart(&story, &CHART.replace("releaseName: shop", "releaseName: shop, valuesFiles: [values.yaml]"));
    story.sync().exits(0);

    story.repo.commit(&[("shop/values.yaml", "")]);
    story.sync_holds("UnprovenRemoval").says("shop/values.yaml is empty or gone");
    story.repo.remove("shop/values.yaml").commit(&[]);
    story.sync_holds("UnprovenRemoval");
    assert_eq!(story.theme(GREEN), "green");

    declare_the_chart(&story, CHART);
    story.sync().exits(0);
    assert_eq!(story.theme(GREEN), "dark");
}
