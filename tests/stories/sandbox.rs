//! `demo` and `sandbox`, each on clusters of its own.

use std::{fs, path::Path, process::Stdio};

use crate::harness::*;

#[test]
fn the_demo_tells_the_story_and_cleans_up() {
    let scratch = tempfile::tempdir().unwrap();
    let demo = Ran::of(homeward().arg("demo").current_dir(scratch.path()).env("TMPDIR", scratch.path())).exits(0);
    demo.says("TakeOver ConfigMap shop/settings")
        .says("This is a rollback of shop")
        .says("The hub holds no Work")
        .says("the traffic is now blue 90%, green 10%")
        .says("shop-blue: 0, shop-green: 100");
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
}

#[test]
fn a_new_hub_can_be_asked_and_a_killed_sandbox_leaves_no_process() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("sandbox");
    let mut command = homeward();
    ends_with_this_thread(command.args(["sandbox", "--clusters", "green", "--dir"]).arg(&folder).stdout(Stdio::null()));
    let mut sandbox = command.spawn().unwrap();
    eventually("the sandbox is ready", || folder.join("kubeconfig").exists());

    let repo = Repo::new(&scratch.path().join("plans"), "shop");
    repo.commit(&[
        (PLAN, &plan("shop", "source: {cluster: hub, retire: Keep}, targets: [{cluster: green}]")),
        (SETTINGS, &settings("dark")),
    ]);
    let run = |command: &str| {
        Ran::of(homeward().arg(command).current_dir(&repo.folder).env("KUBECONFIG", folder.join("kubeconfig")))
    };
    run("status").exits(0).says("No plans.");
    run("diff").exits(1).says("2 to create").says("the source hub is also the hub");

    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let pids: Vec<String> = files
        .filter(|path| path.extension().is_some_and(|end| end == "pid"))
        .map(|path| fs::read_to_string(path).unwrap())
        .collect();
    let alive = |pid: &String| fs::read_link(Path::new("/proc").join(pid).join("exe")).is_ok();
    assert_eq!(pids.iter().filter(|pid| alive(pid)).count(), 5);
    sandbox.kill().unwrap();
    sandbox.wait().unwrap();
    eventually("every process has gone", || !pids.iter().any(alive));
}
