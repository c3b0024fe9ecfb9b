//! The commands that need no cluster, on many plans.

use std::{process::Command, time::Duration};

use crate::{
    harness::{BLUE, GREEN, Repo, free_of_settings, under_test},
    load,
    measure::{Run, median, row},
};

/// A repository of plans, with no clusters. Returns a command that runs in it.
fn offline(folder: &tempfile::TempDir, line: &str) -> Command {
    let mut command = free_of_settings(Command::new(under_test()));
    command.args(line.split(' ')).current_dir(folder.path());
    command
}

/// One changed plan among many, and many that are removed.
pub fn review(apps: usize) {
    let folder = tempfile::tempdir().unwrap();
    let plans = apps * 40;
    let repo = Repo::new(folder.path(), "load");
    load::write(&repo, plans, &[BLUE.into(), GREEN.into()], "Abort");
    repo.commit(&[]);
    assert!(Command::new("git").args(["gc", "--quiet"]).current_dir(folder.path()).status().unwrap().success());
    // A checkout's files are older than its index. Git reads any that are not, in case they have changed since.
    std::thread::sleep(Duration::from_secs(1));
    repo.commit(&[(&load::file(0), &load::manifests(0, "changed"))]);
    let time = |line: &str, code| median((0..3).map(|_| Run::of(&mut offline(&folder, line), code).time));
    let validate = time("validate", 0);
    row(&format!("validate, {plans} plans"), validate, None);
    row("diff --base, one of them changed", time("diff --base HEAD~1", 1), Some(("validate", validate)));
    row("the same with --ref", time("diff --base HEAD~1 --ref HEAD", 1), Some(("validate", validate)));

    let mut fewest = None;
    for removed in [plans / 20, plans / 5, plans] {
        (0..removed).for_each(|app| drop(std::fs::remove_dir_all(folder.path().join(format!("apps/app-{app}")))));
        let time = time("diff --base HEAD", 1);
        row(&format!("diff --base, {removed} of them removed"), time, fewest.map(|time| ("the first", time)));
        fewest = fewest.or(Some(time));
    }
}

/// The planner's own time, for a commit that adds everything to 100 clusters.
pub fn planner(apps: usize) {
    let clusters: Vec<String> = (0..100).map(|number| format!("c{number}")).collect();
    let mut least = None;
    for apps in [apps / 10, apps / 2, apps] {
        let folder = tempfile::tempdir().unwrap();
        let repo = Repo::new(folder.path(), "load");
        load::write(&repo, apps, &clusters, "Abort");
        repo.commit(&[]);
        let run =
            Run::of(&mut offline(&folder, "diff --base HEAD~1 -o markdown --log-level debug --log-format json"), 1);
        let planned = run.events("planned").next().unwrap();
        let works = planned["changes"].as_u64().unwrap();
        let time = planned["seconds"].as_f64().unwrap();
        let time = Duration::from_secs_f64(time);
        row(&format!("planning {works} Works on 100 clusters"), time, least.map(|time| ("the first", time)));
        least = least.or(Some(time));
    }
}
