//! Targets that are selected among the `Cluster` documents in Git.

use std::fs;

use crate::harness::*;

fn cluster(name: &str, env: &str) -> String {
    with(&format!("labels: {{env: {env}}}"), &object("homeward.dev/v1alpha1", "Cluster", name, ""))
}

#[test]
fn one_plan_overwrites_on_some_clusters_and_a_label_in_git_changes_which() {
    let story = Story::new();
    story.create(GREEN, "");
    story.create(RED, &settings("light"));
    let staging = "{clusterAffinity: {labelSelector: {matchLabels: {env: staging}}}, conflictResolution: Overwrite}";
    let prod = "{clusterAffinity: {labelSelector: {matchLabels: {env: prod}}}}";
    story.repo.write("clusters/green.yaml", &cluster(GREEN, "prod"));
    story.repo.write("clusters/red.yaml", &cluster(RED, "staging"));
    story.repo.write("clusters/spare.yaml", "");
    story.declare(&format!("targets: [{staging}, {prod}]"), &settings("dark"));
    story.sync().exits(0);
    assert_eq!([story.theme(GREEN), story.theme(RED)], ["dark", "dark"]);

    // A document that cannot be read removes nothing.
    story.repo.commit(&[("clusters/red.yaml", &cluster(RED, "{staging"))]);
    story.sync().exits(2).says("clusters/red.yaml");
    assert_eq!(story.theme(RED), "dark");

    story.repo.commit(&[("clusters/red.yaml", &cluster(RED, "staging"))]);
    story.repo.commit(&[(PLAN, &plan("shop", &format!("targets: [{}]", staging.replace("env: staging", ""))))]);
    story.sync().exits(0);
    let selective = staging
        .replace("matchLabels: {env: staging}", "matchExpressions: [{key: env, operator: NotIn, values: [gone]}]");
    story.repo.commit(&[(PLAN, &plan("shop", &format!("targets: [{selective}]")))]);
    story.repo.write("clusters/red.yaml", &cluster(RED, "gone"));
    story.run("diff --base HEAD").exits(1).says("cluster red");
    story.repo.commit(&[]);
    story.sync().exits(0);
    assert_eq!([story.theme(GREEN), story.theme(RED)], ["dark", "light"]);

    story.repo.revert();
    story.sync().exits(0);
    assert_eq!(story.theme(RED), "dark");
}

#[test]
fn clusters_writes_an_inventory_that_plans_can_select_from_and_keeps_edits() {
    let story = Story::new();
    story.run("clusters --out clusters").exits(0).says("clusters/green.yaml");
    story.repo.write("clusters/red.yaml", &cluster(RED, "staging"));
    story.run("clusters --out clusters").exits(0).says("red.yaml is kept as it is");
    assert!(fs::read_to_string(story.repo.folder.join("clusters/red.yaml")).unwrap().contains("staging"));

    story.declare("targets: [{clusterAffinity: {clusterNames: [green, red]}}]", &settings("dark"));
    story.run("render").exits(0).says("karmada-es-green").says("karmada-es-red");
}
