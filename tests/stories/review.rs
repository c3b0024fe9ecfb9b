//! The live diff, and the repositories that people really have.

use std::collections::BTreeSet;

use serde_json::json;

use crate::harness::*;

#[test]
fn the_live_diffs_actions_are_the_ones_that_sync_then_takes() {
    let story = Story::shop();
    story.create(GREEN, &join(&[&settings("light"), &config_map("extra", "a: old")]));
    story.repo.remove("shop/manifests");
    let mut random = fastrand::Rng::with_seed(4);
    let mut seen = BTreeSet::new();
    for _ in 0..14 {
        let retire = random.choice(["Keep", "ScaleToZero", "Delete"]).unwrap();
        let spec = format!(
            "{}, conflictResolution: Overwrite, preserveResourcesOnDeletion: {}",
            MOVE.replace("ScaleToZero", retire),
            random.u8(..5) == 0
        );
        let all = [
            web(&format!("app:{}", random.u8(1..3)), 2),
            settings(&format!("v{}", random.u8(..2))),
            config_map("extra", "a: b"),
            service(""),
        ];
        let manifests: Vec<&str> = all.iter().map(String::as_str).filter(|_| random.u8(..3) > 0).collect();
        story.declare(&spec, &join(&[&join(&manifests), &config_map("always", "a: b")]));

        let before = story.snapshot();
        let diff = story.run("diff -o json").json();
        story.sync().exits(0);
        let after = story.snapshot();
        let changes =
            diff["changes"].as_array().unwrap().iter().filter(|change| change["note"] != "only its Work changes");
        let shown: BTreeSet<_> = changes
            .map(|c| (format!("{} {}/{}", text(&c["cluster"]), text(&c["kind"]), text(&c["name"])), text(&c["action"])))
            .collect();
        let marked = |object: &serde_json::Value| object["metadata"]["labels"]["homeward.dev/installation"].is_string();
        let action = |name: &String| match (before.get(name), after.get(name)) {
            (old, new) if old == new => None,
            (_, None) if name.starts_with(BLUE) => Some("Retire"),
            (_, Some(new)) if name.starts_with(BLUE) => {
                Some(if new["spec"]["replicas"] == 0 && before.contains_key(name) { "Retire" } else { "Restore" })
            }
            (None, _) => Some("Create"),
            (_, None) => Some("Delete"),
            (Some(old), Some(new)) if marked(new) => Some(if marked(old) { "Update" } else { "TakeOver" }),
            (_, Some(_)) => Some(
                shown
                    .iter()
                    .find(|(shown, action)| shown == name && *action == "Release")
                    .map_or("Restore", |_| "Release"),
            ),
        };
        let taken: BTreeSet<_> =
            before.keys().chain(after.keys()).filter_map(|name| Some((name.clone(), action(name)?))).collect();
        assert_eq!(shown, taken, "{spec}");
        seen.extend(taken.into_iter().map(|(_, action)| action.to_owned()));
    }
    assert_eq!(Vec::from_iter(seen).join(" "), "Create Delete Release Restore Retire TakeOver Update");
}

#[test]
fn a_takeover_shows_only_what_it_overwrites_and_a_revert_how_old_the_baseline_is() {
    let story = Story::new();
    let limited = |cpu: &str, image: &str| {
        web(image, 1).replace("name: app,", &format!("name: app, resources: {{limits: {{cpu: {cpu}}}}},"))
    };
    story.create(GREEN, &limited("1", "app:old"));
    story.declare(&format!("{TO_GREEN}, conflictResolution: Overwrite"), &limited("1000m", "app:new"));
    let changed = |change: &serde_json::Value| {
        text(&change["diff"])
            .lines()
            .filter(|line| line.starts_with(['+', '-']))
            .map(|line| line.replace(' ', ""))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        changed(&story.run("diff -o json").exits(1).json()["changes"][0]),
        ["--image:app:old", "+-image:app:new"]
    );
    let before = jiff::Timestamp::now().as_second();
    story.sync().exits(0);

    story.repo.revert();
    let restore = &story.run("diff -o json").exits(1).json()["changes"][0];
    assert_eq!(changed(restore), ["--image:app:new", "+-image:app:old"]);
    assert!(text(&restore["baselineTime"]).parse::<jiff::Timestamp>().unwrap().as_second() >= before);
    story.run("diff -o markdown").says("from its baseline of 20").says(" old)</summary>");
}

#[test]
fn a_takeover_that_the_member_would_refuse_blocks_the_plan_before_its_first_write() {
    let story = Story::shop();
    story.create(GREEN, &web("app:1", 2).replace("app: web", "app: old"));
    story.await_pods(GREEN, "web", 2);
    let versions = story.versions();
    story.repo.commit(&[(PLAN, &moving("conflictResolution: Overwrite"))]);
    story.run("diff").exits(3).says("field is immutable");
    story.sync().exits(3).says("Blocked").says("green would refuse Deployment").says("field is immutable");
    assert_eq!((story.versions(), story.works().len()), (versions, 0));

    story.delete(GREEN, "Deployment/web");
    story.sync().exits(0);
}

#[test]
fn the_diff_catches_what_admission_would_refuse() {
    let mut story = Story::new();
    story.bypass_the_proxy();
    let rule = "{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}";
    let check =
        "{expression: \"object.metadata.namespace != 'NS' || object.metadata.name != 'settings'\", message: not here}";
    let policy = object(
        "v1",
        "ValidatingAdmissionPolicy",
        "NS",
        &format!("spec: {{matchConstraints: {{resourceRules: [{rule}]}}, validations: [{check}]}}"),
    );
    let binding =
        object("v1", "ValidatingAdmissionPolicyBinding", "NS", "spec: {policyName: NS, validationActions: [Deny]}");
    story.create(GREEN, &join(&[&policy, &binding]));
    story.declare(TO_GREEN, &shop());
    eventually("the policy is enforced", || story.run("diff").code == 3);
    story.run("diff").says("green would refuse ConfigMap").says("not here");
    assert!(!story.has(GREEN, "Deployment/web"));
    story.delete(GREEN, "ValidatingAdmissionPolicyBinding/NS");
}

#[test]
fn each_target_gets_its_own_patches() {
    let story = Story::new();
    let patch = "{target: {kind: Deployment}, patch: '- {op: replace, path: /spec/replicas, value: 1}'}";
    story.declare(&format!("targets: [{{cluster: green}}, {{cluster: blue, patches: [{patch}]}}]"), &shop());
    story.sync().exits(0);
    assert_eq!([story.replicas(GREEN), story.replicas(BLUE)], [2, 1]);
}

fn overlay(theme: &str) -> String {
    format!("resources: [../../base]\nconfigMapGenerator: [{{name: settings, literals: [theme={theme}]}}]")
}

#[test]
fn a_missing_kustomize_is_an_error_and_never_a_removal() {
    let (story, _) = Story::moved("");
    let pods = story.pods(GREEN);
    let base = [("base/kustomization.yaml", "resources: [web.yaml]"), ("base/web.yaml", &web("app:1", 2))];
    story.repo.remove("shop/manifests").commit(&[
        base[0],
        base[1],
        ("shop/manifests/kustomization.yaml", &overlay("dark")),
    ]);
    for command in ["validate", "diff --base HEAD~1", "sync"] {
        Ran::of(story.command(command).env("PATH", "")).exits(2).says("needs kustomize or kubectl");
    }
    assert_eq!((story.pods(GREEN), story.theme(GREEN)), (pods, json!("dark")));
}

#[test]
#[ignore = "needs kustomize"]
fn a_kustomization_is_built_from_the_commit_with_a_base_from_elsewhere() {
    let story = Story::new();
    let mounting = workload("Deployment", "web", "app:1", "", "volumes: [{name: a, configMap: {name: settings}}]");
    story.repo.commit(&[
        ("base/kustomization.yaml", "resources: [web.yaml]"),
        ("base/web.yaml", &mounting),
        ("base/unlisted.yaml", "{{"),
    ]);
    story.repo.commit(&[(PLAN, &plan("shop", TO_GREEN)), ("shop/manifests/kustomization.yaml", &overlay("dark"))]);
    story.repo.write("base/web.yaml", "uncommitted: {{");
    story.sync().exits(0);
    let mounted = || {
        format!(
            "ConfigMap/{}",
            text(&story.get(GREEN, "Deployment/web")["spec"]["template"]["spec"]["volumes"][0]["configMap"]["name"])
        )
    };
    let first = mounted();
    assert_eq!(story.get(GREEN, &first)["data"]["theme"], "dark");
    story.run("validate").exits(2).says("kustomize refuses this");

    story.repo.commit(&[("base/web.yaml", &mounting.replace("app:1", "app:2"))]);
    story.run("diff --base HEAD~1").exits(1).says("+      - image: app:2");
    story.repo.commit(&[("shop/manifests/kustomization.yaml", &overlay("light"))]);
    story.sync().exits(0);
    assert_eq!((story.has(GREEN, &first), &story.get(GREEN, &mounted())["data"]["theme"]), (false, &json!("light")));
}

#[test]
fn the_diff_warns_of_objects_that_another_tool_tracks() {
    let story = Story::shop();
    story.patch(BLUE, "Deployment/web", "metadata: {annotations: {argocd.argoproj.io/tracking-id: shop}}");
    story.create(GREEN, &with("annotations: {meta.helm.sh/release-name: shop}", &settings("light")));
    story.repo.commit(&[(PLAN, &moving("conflictResolution: Overwrite"))]);
    story
        .run("diff")
        .exits(1)
        .says("Argo CD's Application shop would bring the source back")
        .says("the Helm release shop manages objects that are taken over on green");
}
