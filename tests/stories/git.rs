//! What Git can do to a plan without anyone having removed it.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use crate::harness::*;

#[test]
fn a_plan_that_vanishes_without_a_removal_in_history_is_held() {
    let story = Story::shop();
    let start = story.snapshot();
    let before = story.repo.head();
    let with_plan = story.repo.commit(&[(PLAN, &moving("")), ("elsewhere/README.md", "Not plans.\n")]);
    story.sync().exits(0);
    let moved = story.snapshot();

    story.run("sync --ref gone").exits(2).says("no branch, tag or commit");
    story.run("sync --path elsewhere").exits(3).says("history shows no removal");
    story.run(&format!("sync --ref {before}")).exits(3).says("Held");
    story.repo.remove(PLAN).commit(&[("shop/renamed.yaml", &moving("").replace("spec: {", "spec: {{"))]);
    story.sync().exits(2).says("may be in a broken file");
    story.repo.reset(with_plan);
    story.sync().exits(0);
    story.repo.reset(before);
    story.run("diff").exits(3);
    story.sync().exits(3).says("homeward approve shop");
    story.assert_is(&moved);

    story.run("approve shop").exits(0);
    story.sync().exits(0);
    story.assert_back_at(&start);
}

#[test]
fn a_revert_after_a_rebase_is_a_rollback_even_if_it_takes_the_folder_with_it() {
    let mut story = Story::shop();
    story.flags.extend(["--path".into(), "shop".into()]);
    let start = story.snapshot();
    let before = story.repo.head();
    story.repo.commit(&[(PLAN, &moving(""))]);
    story.sync().exits(0);
    story.repo.reset(before);
    story.repo.commit(&[(PLAN, &moving("")), ("README.md", "Amended.\n")]);
    story.sync().exits(0);

    story.repo.remove("shop").commit(&[]);
    story.run("validate").exits(0);
    story.sync().exits(0);
    story.assert_back_at(&start);
}

#[test]
fn the_daemon_keeps_its_plans_while_git_is_gone() {
    let (story, start) = Story::moved("");
    let url = format!("file://{}", story.scratch.path().join("remote").display());
    let daemon = story.spawn(&format!("run --interval 200ms --repo {url}"));
    eventually("the fetch has failed", || daemon.log().contains("the plans stay as they are"));
    story.patch(GREEN, "ConfigMap/settings", "data: {theme: neon}");
    eventually("drift is still repaired", || story.theme(GREEN) == "dark");
    assert_eq!(story.replicas(BLUE), 0);

    story.repo.revert();
    std::os::unix::fs::symlink(&story.repo.folder, story.scratch.path().join("remote")).unwrap();
    eventually("the hub is empty", || story.hub_is_empty());
    story.assert_back_at(&start);
}

fn remote() -> (tempfile::TempDir, Repo) {
    let scratch = tempfile::tempdir().unwrap();
    let repo = Repo::new(&scratch.path().join("remote"), "shop");
    repo.commit(&[(PLAN, &moving("")), (SETTINGS, &settings("first"))]);
    (scratch, repo)
}

#[test]
fn the_cache_follows_branches_tags_and_force_pushes_and_recovers_from_damage() {
    let (scratch, repo) = remote();
    let render = |reference: &str| {
        let url = format!("file://{}", repo.folder.display());
        Ran::of(homeward().args(["render", "--repo", &url, "--ref", reference]).env("XDG_CACHE_HOME", scratch.path()))
    };
    let point = |name: &str| repo.git.reference(name, repo.head(), true, "").unwrap();
    let first = repo.head();
    let mut branch = point("refs/heads/x");
    point("refs/tags/live");
    for reference in ["HEAD", "main", "x", "live", &first.to_string()] {
        render(reference).exits(0).says("first");
    }

    repo.commit(&[(SETTINGS, &settings("second"))]);
    render("main").says("second");
    repo.reset(first);
    repo.commit(&[(SETTINGS, &settings("third"))]);
    branch.delete().unwrap();
    point("refs/heads/x/y");
    point("refs/tags/live");
    for reference in ["main", "x/y", "live"] {
        render(reference).exits(0).says("third");
    }
    render("x").exits(2).says("no branch, tag or commit is named \"x\"");

    let caches = std::fs::read_dir(scratch.path().join("homeward/git")).unwrap().map(|entry| entry.unwrap().path());
    for pack in
        caches.filter(|path| path.is_dir()).flat_map(|cache| std::fs::read_dir(cache.join("objects/pack")).unwrap())
    {
        let pack = pack.unwrap().path();
        std::fs::remove_file(&pack).unwrap();
        std::fs::write(pack, "damaged").unwrap();
    }
    render("main").exits(0).says("third");
}

#[test]
fn a_cache_that_a_stopped_process_holds_is_not_waited_for() {
    let (scratch, repo) = remote();
    let caches = scratch.path().join("homeward/git");
    let mut held = Vec::new();
    for _ in 0..6 {
        let mut command = homeward();
        command.args(["render", "--repo", &format!("file://{}", repo.folder.display())]);
        command.env("XDG_CACHE_HOME", scratch.path());
        let render = std::thread::spawn(move || Ran::of(&mut command));
        eventually("render has ended", || render.is_finished());
        render.join().unwrap().exits(0).says("first");

        let paths = std::fs::read_dir(&caches).unwrap().map(|entry| entry.unwrap().path());
        let locks = paths.filter(|path| path.is_file()).map(|path| std::fs::File::open(path).unwrap());
        held.extend(locks.filter(|lock| lock.try_lock().is_ok()));
    }
    assert_eq!(held.len(), 4, "four copies are kept, and any more are temporary");
}

#[test]
fn a_server_that_refuses_a_password_gets_it_once_and_it_is_never_shown() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://bot:p%40ss%2Fmarker@{}/plans.git", listener.local_addr().unwrap());
    let (sender, offered) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let headers = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            headers.filter(|line| line.starts_with("Authorization")).for_each(|line| sender.send(line).unwrap());
            let refusal = "HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"git\"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
            stream.write_all(refusal.as_bytes()).ok();
        }
    });
    let cache = tempfile::tempdir().unwrap();
    let run = |args: &[&str]| {
        Ran::of(
            homeward().args(args).env("HOMEWARD_REPO", &url).env("XDG_CACHE_HOME", cache.path()).env("NO_PROXY", "*"),
        )
    };
    let failed = run(&["validate"]).exits(2).says("refused the one given");
    assert!(!failed.err.contains("marker") && !run(&["validate", "--help"]).out.contains("marker"), "{}", failed.err);
    assert_eq!(offered.try_iter().collect::<Vec<_>>(), ["Authorization: Basic Ym90OnBAc3MvbWFya2Vy"]);
}
