//! The manifests in `deploy/`, and the main story with no more rights than they give.

use std::{fs, process::Command};

use http::Method;
use serde_json::{Value, json};

use crate::harness::*;

const STATE: &str = "homeward-system";

fn kubectl(story: &Story, cluster: &str, line: &str) -> Ran {
    let mut command = Command::new("kubectl");
    command.env("KUBECONFIG", &story.clusters.kubeconfig).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy"));
    Ran::of(command.args((cluster != HUB).then(|| format!("--context={cluster}"))).args(line.split(' ')))
}

/// The kubeconfig in which each cluster is used as `deploy/` has it.
fn restricted(story: &Story) -> String {
    let mut config = story.kubeconfig();
    let admin = config["users"][0]["user"].clone();
    let mut users = Vec::new();
    let hub = config["current-context"].clone();
    for context in config["contexts"].as_array_mut().unwrap() {
        let name = if context["name"] == hub { HUB } else { text(&context["name"]) }.to_owned();
        let user = if story.clusters.karmada {
            json!({"token": admin["token"], "as": "homeward", "as-groups": ["homeward"]})
        } else if name == RED {
            json!({})
        } else {
            json!({"token": kubectl(story, &name, "-n homeward-system create token homeward").exits(0).out})
        };
        context["context"]["user"] = json!(name);
        users.push(json!({"name": name, "user": user}));
    }
    config["users"] = users.into();
    story.file("restricted", &config.to_string())
}

#[test]
#[ignore = "needs kubectl"]
fn the_main_story_runs_under_exactly_the_deployed_rbac() {
    let mut story = Story::shop();
    story.create(GREEN, &settings("light"));
    story.create(BLUE, &story.tools_object(stand_ins::SCALED_OBJECT, "scaleTargetRef: {name: web}"));
    let _keda = story.keda(BLUE);
    let start = story.snapshot();
    let karmada = story.clusters.karmada;
    story.state = STATE.into();
    kubectl(&story, HUB, &format!("apply -k {}", if karmada { "karmada-hub" } else { "plain" })).exits(0);
    for member in [BLUE, GREEN] {
        kubectl(&story, member, "apply -k member").exits(0);
    }
    kubectl(&story, HUB, "kustomize monitoring").exits(0).says("PrometheusRule");

    // Either overlay's pod is admitted as `restricted`, and its settings are flags that `run` has.
    let help = story.run("run --help").out;
    for overlay in ["plain", "karmada"] {
        kubectl(&story, BLUE, &format!("apply -k {overlay} --dry-run=server")).exits(0);
        let objects = documents(&kubectl(&story, HUB, &format!("kustomize {overlay}")).exits(0).out);
        let of = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "homeward"}, "spec": of("Deployment")["spec"]["template"]["spec"]});
        assert_eq!(
            pod["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"],
            of("ConfigMap")["metadata"]["name"]
        );
        story
            .clusters
            .call(BLUE, Method::POST, &format!("/api/v1/namespaces/{STATE}/pods?dryRun=All"), Some(&pod))
            .unwrap();
        assert!(of("ConfigMap")["data"].as_object().unwrap().keys().all(|name| help.contains(name)));
    }

    let restricted = restricted(&story);
    kubectl(&story, HUB, &format!("--kubeconfig={restricted} get secrets -n default")).exits(1).says("Forbidden");
    kubectl(&story, BLUE, &format!("--kubeconfig={restricted} create clusterrole more --verb=get --resource=nodes"))
        .exits(1)
        .says("forbidden");
    let daemon = story.spawn(&format!("run --interval 200ms --kubeconfig {restricted}"));
    story.repo.commit(&[(
        PLAN,
        &moving("conflictResolution: Overwrite").replace("ScaleToZero", "ScaleToZero, eviction: {}"),
    )]);
    story.await_phase("Ready");
    assert_eq!([story.replicas(BLUE), story.theme(GREEN)], [json!(0), json!("dark")]);
    kubectl(&story, HUB, "-n homeward-system get migrations").exits(0).says("TARGETS").says("7/7");
    kubectl(&story, HUB, "-n homeward-system wait migration/shop --for=condition=Ready").exits(0);
    story.repo.revert();
    eventually("the hub is empty", || story.hub_is_empty());
    story.assert_back_at(&start);
    let reasons: Vec<Value> =
        story.clusters.list(HUB, "Event", STATE).iter().map(|event| event["reason"].clone()).collect();
    assert!(reasons.contains(&json!("Ready")));
    let log = daemon.stop().exits(0).err;
    assert!(log.contains("pause ScaledObject") && log.contains("resume ScaledObject"), "{log}");
    assert!(karmada || !log.contains("forbidden"), "{log}");
}

#[test]
#[ignore = "needs kubectl and jq"]
fn the_manuals_backup_keeps_the_history_and_is_enough_to_revert_on_a_new_hub() {
    let story = Story::shop();
    story.create(GREEN, &settings("light"));
    let start = story.snapshot();
    story.repo.commit(&[(PLAN, &moving("conflictResolution: Overwrite"))]);
    story.sync().exits(0);
    story.repo.commit(&[(WEB, &web("app:2", 2))]);
    story.sync().exits(0);
    let history = || story.run("history shop -o json").exits(0).json()["history"].take();
    let before = history();
    assert_eq!(before.as_array().unwrap().len(), 2);

    let manual = include_str!("../../docs/operating.md").split("## Backup").nth(1).unwrap();
    let mut recipes = manual.split("```sh").skip(1).map(|block| block.split("```").next().unwrap());
    let mut follow_the_next_recipe = || {
        // This hub has the CRDs already.
        let lines = recipes.next().unwrap().replace(STATE, &story.state).replace("kubectl apply -k deploy/hub", "");
        let mut shell = Command::new("sh");
        shell.args(["-ec", &lines]).current_dir(story.scratch.path()).env("KUBECONFIG", &story.clusters.kubeconfig);
        Ran::of(&mut shell).exits(0);
    };
    follow_the_next_recipe();
    let state = "secrets,configmaps,migrations --field-selector metadata.name!=kube-root-ca.crt";
    kubectl(&story, HUB, &format!("delete -n {} {state}", story.state)).exits(0);
    kubectl(&story, HUB, &format!("delete works -A -l homeward.dev/installation={}", story.state)).exits(0);
    assert!(story.hub_is_empty());
    follow_the_next_recipe();
    story.sync().exits(0);
    assert_eq!(history(), before);
    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    story.assert_back_at(&start);
}

#[test]
#[ignore = "needs real nodes"]
fn the_deployed_pods_move_a_volume_once_they_are_allowed_to() {
    let story = OnNodes::new();
    story.load_image("homeward:0.1.0", &story.binary);
    story.create(BLUE, postgres::DATABASE);
    let (_git, repo) = serve_the_plans(&story);

    // Green is the hub too, since it has a node.
    let mut members = documents(&fs::read_to_string(lab().join("kubeconfig.pods")).unwrap()).remove(0);
    members["users"] = json!([]);
    members["contexts"] = json!([]);
    for member in [BLUE, GREEN] {
        kubectl(&story, member, "apply -k member").exits(0);
        let token = kubectl(&story, member, "-n homeward-system create token homeward").exits(0).out;
        members["users"].as_array_mut().unwrap().push(json!({"name": member, "user": {"token": token}}));
        let context = json!({"name": member, "context": {"cluster": member, "user": member}});
        members["contexts"].as_array_mut().unwrap().push(context);
    }
    let members = story.file("members", &members.to_string());
    kubectl(&story, GREEN, &format!("-n {STATE} create secret generic homeward --from-file={members}")).exits(0);
    let settings = format!("--from-literal=HOMEWARD_REPO={repo} --from-literal=HOMEWARD_INTERVAL=1s");
    kubectl(&story, GREEN, &format!("-n {STATE} create secret generic homeward-env {settings}")).exits(0);
    kubectl(&story, GREEN, "apply -k plain").exits(0);
    kubectl(&story, GREEN, &format!("-n {STATE} rollout status deploy/homeward --timeout=90s")).exits(0);

    let client = postgres::Client::start(&story);
    client.finds_every_commit_on(&story, BLUE);
    let status = || story.clusters.get(GREEN, "Migration", STATE, "shop").unwrap_or_default()["status"].clone();
    story.declare(&copying("onRevert: CopyBack"), postgres::DATABASE);
    eventually("it says what is missing", || text(&status()["message"]).contains("deploy/volume-copy"));
    for member in [BLUE, GREEN] {
        kubectl(&story, member, "apply -k volume-copy").exits(0);
    }
    story.declare(&copying("onRevert: CopyBack, verify: SizeAndTime"), postgres::DATABASE);
    eventually("it has moved", || status()["phase"] == "Ready");
    client.finds_every_commit_on(&story, GREEN);
    story.repo.remove(PLAN).commit(&[]);
    eventually("it is back", || status().is_null());
    client.finds_every_commit_on(&story, BLUE);
    kubectl(&story, GREEN, &format!("delete namespace {STATE} --wait=false")).exits(0);
}

/// Serves the story's repository on the lab's network, where pods can reach it. Also returns its URL.
fn serve_the_plans(story: &OnNodes) -> (Running, String) {
    const ADDRESS: &str = "10.200.0.1";
    // `git daemon` would leave this running when it is killed.
    let program = Ran::of(Command::new("git").arg("--exec-path")).exits(0).out.trim().to_owned() + "/git-daemon";
    let mut git = Command::new(program);
    git.args(["--export-all", "--reuseaddr", &format!("--listen={ADDRESS}")]);
    git.arg(format!("--base-path={}", story.scratch.path().display()));
    (story.start(&mut git), format!("git://{ADDRESS}/plans"))
}
