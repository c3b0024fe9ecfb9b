//! Measures Homeward beside its peers, in one run: `cargo bench`, or `cargo bench -- PART...`.
//!
//! The parts are `load`, `fleet`, `review` and `planner`. It uses a sandbox, or the clusters that
//! `HOMEWARD_TEST_KUBECONFIG` names. On a Karmada hub, `load` compares with a PropagationPolicy. `APPS` is the size of
//! the load, and the other parts are in proportion. `HOMEWARD_TEST_BINARY` names another build to measure.
//!
//! The parts `volumes` and `traffic` need real nodes, and so root. They run only if they are named.

#[expect(dead_code, unused_imports, reason = "the stories use the rest")]
#[path = "../stories/harness/mod.rs"]
mod harness;
mod load;
mod measure;
mod peers;
mod traffic;
mod volumes;

use std::{
    process::Command,
    time::{Duration, Instant},
};

use self::{
    harness::{BLUE, Clusters, GREEN, Repo, Story, call, eventually, free_of_settings, under_test},
    load::Load,
    measure::{Run, median, peak_megabytes, row, servers_cpu},
};

fn main() {
    let apps = std::env::var("APPS").map_or(250, |apps| apps.parse().expect("APPS is a number"));
    let parts: Vec<String> = std::env::args().skip(1).filter(|part| !part.starts_with('-')).collect();
    let all = [("review", review as fn(usize)), ("planner", planner), ("load", load), ("fleet", fleet)];
    let only_by_name = [("volumes", volumes::volumes as fn(usize)), ("traffic", traffic::traffic)];
    let is_known = |part: &String| all.iter().chain(&only_by_name).any(|(name, _)| name == part);
    assert!(parts.iter().all(is_known), "there is no such part");
    let named = all.iter().chain(&only_by_name).filter(|(name, _)| parts.iter().any(|part| part == name));
    for (name, part) in all.iter().filter(|_| parts.is_empty()).chain(named) {
        println!("\n{name}");
        part(apps);
    }
}

fn sync(story: &Story) -> Run {
    let before = servers_cpu(&story.clusters.kubeconfig);
    let mut run =
        Run::of(&mut story.command("sync --timeout 1h --max-removals 1000000 --log-level debug --log-format json"), 0);
    run.servers = servers_cpu(&story.clusters.kubeconfig);
    run.servers.iter_mut().for_each(|(name, cpu)| *cpu -= before[name]);
    run
}

/// The standard load: moved, diffed, reverted and taken over.
fn load(apps: usize) {
    let direct = Load::new(apps);
    let limit = median([&Load::new(apps), &Load::new(apps), &direct].into_iter().map(peers::limit));
    row(&format!("the limit: {} objects written to the members", apps * 8), limit, None);
    let against_the_limit = Some(("the limit", limit));
    if Clusters::shared().karmada {
        let policy = peers::policy(&Load::new(apps));
        row("a PropagationPolicy", policy, against_the_limit);
        let load = Load::new(apps);
        load.commit("Abort");
        return sync(&load.story).show("sync", Some(("the policy", policy)));
    }
    let (apply, kubectl_diff) = peers::kubectl(&Load::new(apps));
    row("kubectl apply --server-side", apply, against_the_limit);
    row("kubectl diff, nothing changed", kubectl_diff, None);

    let load = Load::new(apps);
    load.commit("Abort");
    sync(&load.story).show("sync", against_the_limit);
    load.await_rest();
    let mut diffs = [(); 3].map(|()| Run::of(&mut load.story.command("diff"), 0));
    diffs.sort_by_key(|diff| diff.time);
    diffs[1].show("diff, nothing changed", Some(("kubectl diff", kubectl_diff)));
    load.story.repo.revert();
    sync(&load.story).show("sync of the revert", against_the_limit);
    assert!(load.story.hub_is_empty() && load.count(GREEN, "Deployment") == 0);
    load.await_rest();

    direct.commit("Overwrite");
    sync(&direct.story).show("sync of a takeover", against_the_limit);
    direct.await_rest();
}

/// One changed plan among few Works and among many, and what many cost.
fn fleet(apps: usize) {
    let mut few = None;
    let mut standard = None;
    let largest = apps * 10;
    for apps in [3, apps, largest] {
        let load = Load::new(apps);
        let works = apps * 8;
        load.commit("Abort");
        let run = sync(&load.story);
        run.show(&format!("sync of {works} Works"), standard.map(|time| ("a tenth of them", time)));
        standard = few.map(|_| run.time);
        load.await_rest();

        let secret = load.story.file("webhook", "secret");
        let daemon = load.story.spawn(&format!("run --interval 1h --webhook-secret-file {secret}"));
        let metric = |name: &str| {
            let metrics = daemon.get("/metrics").1;
            let lines = metrics.lines().filter(|line| line.contains(name));
            lines.filter_map(|line| line.rsplit(' ').next()?.parse::<usize>().ok()).sum::<usize>()
        };
        eventually("the daemon has read everything", || metric("plans{phase=\"Ready\"}") == apps);
        let change = |number: usize| {
            load.change(0, number);
            std::thread::sleep(Duration::from_secs(1));
            let began = Instant::now();
            call(&daemon.address(), "POST /webhook", "X-Gitlab-Token: secret\r\nX-Gitlab-Event: Push Hook\r\n", b"{}");
            while [BLUE, GREEN].iter().any(|cluster| !load.has_changed(cluster, 0, number)) {
                assert!(began.elapsed() < Duration::from_secs(60), "the change did not arrive");
                std::thread::sleep(Duration::from_millis(2));
            }
            began.elapsed()
        };
        let time = median((0..11).map(change));
        row(&format!("one changed plan among {works} Works"), time, few.map(|time| ("among 24", time)));
        few = few.or(Some(time));

        std::thread::sleep(Duration::from_secs(3));
        let traffic = || ["read", "create", "delete", "update"].map(|verb| metric(&format!("verb=\"{verb}\"")));
        let before = traffic();
        let idle = if apps == largest { 70 } else { 6 };
        std::thread::sleep(Duration::from_secs(idle));
        let after = traffic();
        let [reads, creates, deletes, updates] = std::array::from_fn(|verb| after[verb] - before[verb]);
        println!(
            "      idle for {idle} s: {reads} reads, {creates} creates, {deletes} deletes, {updates} updates, \
             which are the Lease's; the daemon's peak is {:.0} MB",
            peak_megabytes(daemon.child.id()).unwrap()
        );
        daemon.stop().exits(0);
    }
}

/// A repository of plans, with no clusters. Returns a command that runs in it.
fn offline(folder: &tempfile::TempDir, line: &str) -> Command {
    let mut command = free_of_settings(Command::new(under_test()));
    command.args(line.split(' ')).current_dir(folder.path());
    command
}

/// One changed plan among many, with no cluster.
fn review(apps: usize) {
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
}

/// The planner's own time, for a commit that adds everything to 100 clusters.
fn planner(apps: usize) {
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
