//! A daemon with ten times the standard load: how soon it obeys a revert while it is busy and while it is not, and
//! what it costs at rest.

use std::time::{Duration, Instant};

use crate::{
    figures::Figures,
    harness::{BLUE, Clusters, MOVE, Running, Story, call, plan, web},
    load::Load,
    measure::{median, peak_megabytes, row},
};

/// In the middle of the sync, and as many after it.
const REVERTS: usize = 5;
const IDLE: Duration = Duration::from_secs(70);

/// The sum of the metrics whose line has `part`.
fn metric(daemon: &Running, part: &str) -> usize {
    let metrics = daemon.get("/metrics").1;
    let lines = metrics.lines().filter(|line| line.contains(part));
    lines.filter_map(|line| line.rsplit(' ').next()?.parse::<usize>().ok()).sum()
}

fn await_metric(daemon: &Running, part: &str, least: usize) {
    let began = Instant::now();
    while metric(daemon, part) < least {
        assert!(began.elapsed() < Duration::from_secs(3600), "{part} did not reach {least}");
        std::thread::sleep(Duration::from_secs(1));
    }
}

fn push(address: &str) {
    assert_eq!(call(address, "POST /webhook", "X-Gitlab-Token: secret\r\n", b"{}").0, 202);
}

/// From the push of a plan's removal until its source has its replicas again.
fn revert(story: &Story, daemon: &Running, name: &str) -> Duration {
    let replicas = || story.get(BLUE, &format!("Deployment/{name}"))["spec"]["replicas"].take();
    assert_eq!(replicas(), 0);
    story.repo.remove(name).commit(&[]);
    let address = daemon.address();
    let began = Instant::now();
    push(&address);
    while replicas() == 0 {
        assert!(began.elapsed() < Duration::from_secs(600), "the source was not woken");
        std::thread::sleep(Duration::from_millis(5));
    }
    began.elapsed()
}

pub fn daemon(apps: usize) {
    let sandbox = Clusters::unshared();
    let load = Load::new(sandbox.clusters, apps * 10);
    let story = &load.story;
    let works = load.apps * 8;
    // Their names put them at the end of any line.
    let mut moves: Vec<String> = (0..REVERTS * 2).map(|number| format!("zone-{number}")).collect();
    for name in &moves {
        let workload = web("app:1", 1).replace("web", name);
        story.create(BLUE, &workload);
        story.repo.write(&format!("{name}/manifests/web.yaml"), &workload);
        story.repo.write(&format!("{name}/plan.yaml"), &plan(name, MOVE));
    }
    story.repo.commit(&[]);
    let secret = story.file("webhook", "secret");
    let daemon = story.spawn(&format!("run --interval 1h --webhook-secret-file {secret}"));
    let ready = "plans{phase=\"Ready\"}";
    await_metric(&daemon, ready, moves.len());

    load.commit("Abort");
    push(&daemon.address());
    // The reverts are spread evenly over the creation of the objects and of their Works.
    let busy: Vec<Duration> = (1..=REVERTS)
        .map(|turn| {
            await_metric(&daemon, "verb=\"create\"", 2 * works * turn / (REVERTS + 1));
            revert(story, &daemon, &moves.pop().unwrap())
        })
        .collect();
    assert!(metric(&daemon, ready) < load.apps, "the sync ended before the last revert");
    await_metric(&daemon, ready, load.apps + moves.len());
    load.await_rest();
    while metric(&daemon, "verb=\"create\"")
        != (std::thread::sleep(Duration::from_secs(3)), metric(&daemon, "verb=\"create\"")).1
    {}
    let at_rest = |name: &String| {
        std::thread::sleep(Duration::from_secs(3));
        revert(story, &daemon, name)
    };
    let idle: Vec<Duration> = moves.iter().map(at_rest).collect();

    let mut figures = Figures::default();
    idle.iter().for_each(|time| figures.seconds(&format!("a revert among {works} Works, at rest"), *time));
    busy.iter().for_each(|time| figures.seconds("a revert in the middle of their sync", *time));
    figures.print();
    row("a revert in the middle", median(busy.into_iter()), Some(("at rest", median(idle.into_iter()))));
    show_its_cost_at_rest(&daemon);
    daemon.stop().exits(0);
}

fn show_its_cost_at_rest(daemon: &Running) {
    std::thread::sleep(Duration::from_secs(5));
    let traffic = || ["read", "create", "delete", "update"].map(|verb| metric(daemon, &format!("verb=\"{verb}\"")));
    let before = traffic();
    std::thread::sleep(IDLE);
    let after = traffic();
    let [reads, creates, deletes, updates] = std::array::from_fn(|verb| after[verb] - before[verb]);
    println!(
        "      idle for {IDLE:?}: {reads} reads, {creates} creates, {deletes} deletes, {updates} updates, which are \
         the Lease's; the daemon's peak is {:.0} MB",
        peak_megabytes(daemon.child.id()).unwrap()
    );
}
