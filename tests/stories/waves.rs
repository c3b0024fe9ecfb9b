//! Argo CD's sync waves, and its hooks and Helm's.

use crate::harness::*;

fn annotated(annotations: &str, object: &str) -> String {
    with(&format!("annotations: {{{annotations}}}"), object)
}

fn in_wave(wave: i32, object: &str) -> String {
    annotated(&format!("argocd.argoproj.io/sync-wave: '{wave}'"), object)
}

#[test]
fn a_sync_wave_waits_until_those_before_it_are_healthy_and_goes_down_before_them() {
    let story = Story::new();
    let manifests = |image: &str| {
        let database = workload("Deployment", "db", image, "replicas: 1", "");
        join(&[&in_wave(-1, &database), &web("app:1", 2), &in_wave(5, &settings("dark"))])
    };
    story.create(BLUE, &manifests("db:1"));
    story.await_pods(BLUE, "web", 2);
    story.declare(MOVE, &manifests("db:broken"));
    story.run("diff").exits(1).says("That goes in 3 sync waves");
    story.sync_stalls("/db on green to be healthy");
    assert!(!story.has(GREEN, "Deployment/web") && !story.has(GREEN, "ConfigMap/settings"));

    story.declare(MOVE, &manifests("db:1"));
    let log = story.sync().exits(0).err.replace(&story.ns, "NS");
    let order = ["Work for Deployment NS/web", "Work for ConfigMap", "stop Deployment NS/web", "stop Deployment NS/db"];
    let places = order.map(|line| log.find(line).unwrap());
    assert!(places.is_sorted(), "{log}");
}

#[test]
fn hooks_are_named_and_none_runs_unasked() {
    let story = Story::new();
    let seed = "helm.sh/hook: 'pre-install,pre-upgrade'";
    let manifests = |seed: &str| {
        join(&[
            &web("app:1", 1),
            &annotated(seed, &job("seed", "app:1")),
            &annotated("argocd.argoproj.io/hook: PostSync", &job("announce", "app:1")),
            &annotated("argocd.argoproj.io/hook: SyncFail", &config_map("alarm", "a: b")),
            &annotated("helm.sh/hook: pre-install, helm.sh/hook-weight: '-5'", &settings("dark")),
        ])
    };
    story.declare(TO_GREEN, &manifests(seed));
    let validated = story.run("validate").exits(0);
    validated
        .says("/seed is a hook of Helm's (pre-install,pre-upgrade), and it is left out")
        .says("/announce is a hook of Argo CD's (PostSync), and it is left out")
        .says("/alarm is a hook of Argo CD's (SyncFail)")
        .says("/settings is a hook of Helm's (pre-install), and it is applied like any other object");
    story.sync().exits(0);
    let are_there = |objects: [&str; 4]| objects.map(|object| story.has(GREEN, object));
    assert_eq!(
        are_there(["Job/seed", "Job/announce", "ConfigMap/alarm", "ConfigMap/settings"]),
        [false, false, false, true]
    );

    story.declare(TO_GREEN, &manifests(&format!("{seed}, homeward.dev/hook: run")));
    story.sync().exits(0);
    assert_eq!(story.get(GREEN, "Job/seed")["status"]["succeeded"], 1);
}
