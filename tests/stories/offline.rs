//! `validate`, `render` and `diff --base`, which need no cluster.

use serde_json::json;

use crate::harness::*;

fn run(files: &[(&str, &str)], args: &str) -> Ran {
    let scratch = tempfile::tempdir().unwrap();
    let repo = Repo::new(scratch.path(), "shop");
    files.iter().for_each(|(path, content)| repo.write(path, content));
    Ran::of(homeward().args(args.split(' ')).current_dir(scratch.path()).env("KUBECONFIG", "/nonexistent"))
}

#[test]
fn the_examples_are_valid() {
    let args = ["validate", "--repo", env!("CARGO_MANIFEST_DIR"), "--path", "examples"];
    Ran::of(homeward().args(args)).exits(0).says("7 plans checked, no errors.");
}

#[test]
fn validate_names_the_file_line_and_field_of_every_error() {
    let plan = moving("\n  preserveResourceOnDeletion: true,\n  cutover: {delay: soon}");
    let ran = run(&[(PLAN, &plan), (SETTINGS, &config_map("settings", "port: 80"))], "validate").exits(2);
    let expected = "\
error: shop/manifests/settings.yaml:4:8: data.port: this must be text; put it in quotes
error: shop/plan.yaml:5:3: spec.preserveResourceOnDeletion: unknown field; did you mean preserveResourcesOnDeletion?
error: shop/plan.yaml:6:13: spec.cutover.delay: give a length of time such as 30s, 10m or 1h30m, up to a year
";
    assert_eq!((&*ran.err, &*ran.out), (expected, "1 plan checked, 3 errors.\n"));
}

#[test]
fn validate_says_what_is_wrong_with_traffic_checks_and_hooks() {
    let traffic = |right: &str, wrong: &str| format!("cutover: {{{}}}", shifting("{weight: 10}").replace(right, wrong));
    let check = |fields: &str| format!("cutover: {{checks: [{{name: a, {fields}}}]}}");
    let hook = |fields: &str| format!("hooks: [{{name: a, {fields}}}]");
    for (more, said) in [
        (traffic("for: green", "for: red"), "weights[1].for: name the source or a target"),
        (traffic("shop-green", "shop-blue"), "an earlier weight is for the same field"),
        (traffic("HTTPRoute", "Ingress"), "only Gateway API routes and Istio's VirtualService have backends"),
        (traffic("backend: shop-green", "path: /metadata/annotations/a.example/weight"), "each slash in its key as ~1"),
        (traffic("weight: 10", "weight: 101"), "give a percentage from 1 to 100"),
        (traffic("{weight: 10}", "{weight: 50}, {weight: 10}"), "give more than the step before it"),
        (check("path: /"), "set either service or url"),
        (check("url: 'http://a.example/../b'"), "no `..`"),
        (check("service: {name: web, port: 80}, query: up"), "add max, min or both"),
        (check("service: {name: web, port: 80}, query: up, min: 2, max: 1"), "no result could pass"),
        (hook("at: Cutover, job: a.yaml"), "BeforeCutover"),
        (hook("at: BeforeStart, job: missing.yaml"), "missing.yaml"),
        (hook("at: BeforeStart, job: manifests/settings.yaml"), "must hold one Job and nothing else"),
    ] {
        run(&[(PLAN, &moving(&more)), (SETTINGS, &settings("dark"))], "validate").exits(2).says(PLAN).says(said);
    }
}

#[test]
fn a_review_gives_the_hooks_checks_and_steps_in_their_order_and_the_way_back() {
    let scratch = tempfile::tempdir().unwrap();
    let repo = Repo::new(scratch.path(), "shop");
    let checks = "checks: [{name: home, service: {name: web, port: 80}}]";
    let cutover = format!("cutover: {{{}, {checks}}}", shifting("{weight: 10, pause: 5m}"));
    let hooks = "hooks: [{name: smoke, at: BeforeCutover, job: smoke.yaml}]";
    let plan = moving(&format!("{cutover}, {hooks}"));
    repo.commit(&[(PLAN, &plan), (WEB, &web("app:1", 2)), ("shop/smoke.yaml", &job("smoke", "app:1"))]);
    let order = || {
        let diff = Ran::of(homeward().args(["diff", "--base", "HEAD~1", "-o", "json"]).current_dir(scratch.path()));
        diff.exits(1).json()["order"][0]["steps"].take()
    };
    let there = [
        "On green: create 1.",
        "Wait until that is healthy.",
        "Run the hook smoke on green.",
        "Wait until each check passes: home. They are repeated until the old side goes down.",
        "Send 10% of the traffic to green, and wait 5m.",
        "Send 100% of the traffic to green.",
        "If a check fails, or a pod there sickens or restarts, send it all back to blue at once.",
        "On blue: retire 1.",
    ];
    assert_eq!(order(), serde_json::json!(there));
    repo.revert();
    let back = [
        "On blue: restore 1.",
        "Wait until that is healthy.",
        "Send all the traffic back to blue at once.",
        "On green: delete 1.",
    ];
    assert_eq!(order(), serde_json::json!(back));
}

#[test]
fn a_diff_that_only_retires_says_that_the_other_side_is_checked_first() {
    let scratch = tempfile::tempdir().unwrap();
    let repo = Repo::new(scratch.path(), "shop");
    let web = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replicas: 1}\n";
    repo.commit(&[(PLAN, &moving("").replace("ScaleToZero", "Keep")), ("shop/manifests/web.yaml", web)]);
    repo.commit(&[(PLAN, &moving(""))]);
    Ran::of(homeward().args(["diff", "--base", "HEAD~1"]).current_dir(scratch.path()))
        .exits(1)
        .says("1. Check that the other side is healthy.\n  2. On blue: retire 1.");
}

#[test]
fn validate_finds_plans_that_disagree() {
    let files = [
        (PLAN, moving("")),
        (SETTINGS, settings("dark")),
        ("b/plan.yaml", plan("b", TO_GREEN)),
        ("b/manifests/a.yaml", format!("# Two lines\n# come first.\n{}", settings("light"))),
    ];
    let files: Vec<_> = files.iter().map(|(path, content)| (*path, &**content)).collect();
    run(&files, "validate")
        .exits(2)
        .says("b/manifests/a.yaml:3:1: the plans b and shop disagree on ConfigMap shop/settings on green");
    let plans = run(&files, "validate -o json").json()["plans"].take();
    assert_eq!([&plans[0]["valid"], &plans[1]["valid"]], [false, false]);
}

#[test]
fn render_prints_one_work_for_each_object_on_each_target() {
    let spec = "targets: [{cluster: green, conflictResolution: Overwrite}, {cluster: red, preserveResourcesOnDeletion: true}], \
                suspension: {dispatchingOnClusters: {clusterNames: [red]}}";
    let files = [(PLAN, &*plan("shop", spec)), (SETTINGS, &settings("'yes'"))];
    let list = run(&files, "render -o json").exits(0).json();
    let row = |work: &serde_json::Value| {
        let overwrite =
            &work["spec"]["workload"]["manifests"][0]["metadata"]["annotations"]["work.karmada.io/conflict-resolution"];
        json!([
            work["metadata"]["namespace"],
            work["metadata"]["name"],
            overwrite,
            work["spec"]["preserveResourcesOnDeletion"],
            work["spec"]["suspendDispatching"]
        ])
    };
    let expected = [
        json!(["karmada-es-green", "shop-55c4c4674c", "overwrite", true, false]),
        json!(["karmada-es-green", "settings-5bcb6f9b88", "overwrite", false, false]),
        json!(["karmada-es-red", "shop-55c4c4674c", null, true, true]),
        json!(["karmada-es-red", "settings-5bcb6f9b88", null, true, true]),
    ];
    assert_eq!(list["items"].as_array().unwrap().iter().map(row).collect::<Vec<_>>(), expected);
    assert_eq!(documents(&run(&files, "render").exits(0).out), [list]);
}

#[test]
fn what_cannot_be_opened_is_an_error_that_says_what_to_do() {
    run(&[], "validate --path nowhere").exits(2).says("--path nowhere does not exist");
    run(&[], "validate --repo nowhere").exits(2).says("point --repo at a repository");
    run(&[], "status").exits(2).says("name a kubeconfig with --kubeconfig");
    let broken = run(&[("config", "users: [{user: {token: marker}}\n")], "status --kubeconfig config")
        .exits(2)
        .says("not a valid kubeconfig");
    assert!(!broken.err.contains("marker"));
}

#[test]
fn diff_base_starts_from_the_merge_base_and_needs_no_cluster() {
    let scratch = tempfile::tempdir().unwrap();
    let repo = Repo::new(scratch.path(), "shop");
    let fork = repo.commit(&[(WEB, &web("app:1", 2))]);
    let trunk =
        repo.commit(&[("other/plan.yaml", &plan("other", TO_GREEN)), ("other/manifests/a.yaml", &settings("dark"))]);
    repo.git.reference("refs/remotes/origin/trunk", trunk, true, "").unwrap();
    repo.reset(fork);
    let diff = |args: &str| {
        let mut command = homeward();
        command.arg("diff").args(args.split(' ')).current_dir(scratch.path()).env("KUBECONFIG", "/nonexistent");
        Ran::of(command.env("XDG_CACHE_HOME", scratch.path().join(".git/cache")))
    };
    diff("--base trunk").exits(0).says("No changes.");
    repo.write(PLAN, &moving(""));
    assert_eq!(
        diff("--base trunk -o json").exits(1).json()["verdict"],
        "This moves shop from blue to green: 1 to create, 1 to retire. 1 danger."
    );
    diff("--base trunk --ref HEAD").exits(0);
    repo.commit(&[]);
    diff(&format!("--base HEAD~1 -o markdown --repo file://{}", scratch.path().display()))
        .exits(1)
        .says("#### Not known without a cluster");
    diff("--base nowhere").exits(2).says("fetch the whole history");
    repo.write(WEB, "{{");
    diff("--base HEAD").exits(2).says("web.yaml:1:");
}

#[test]
fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        run(&[], &format!("completions {shell}")).exits(0).says("approve").says("state-namespace");
    }
}
