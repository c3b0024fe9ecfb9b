//! A volume of 1 GB, moved by Homeward and by `kubectl exec tar` piped into `kubectl exec tar`, on real nodes.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use crate::{
    harness::{BLUE, GREEN, MOUNTS_DATA, OnNodes, Ran, claim, copying, join, text, workload},
    measure::{Run, median, row},
};

const POD: &str = "deploy/files";
const RUNS: usize = 3;

/// 5,000 files of 20 kB, 300 of 1 MB and 100 of 6 MB. Every other one is random, and the rest are rows of numbers.
const FILL: &str = r#"cd /data
    make() { mkdir $1; i=0; while [ $i -lt $2 ]; do
        if [ $((i % 2)) = 0 ]; then head -c $3 /dev/urandom
        else seq $((i * 1000003)) 999999999999 | head -c $3; fi >$1/$i
        i=$((i + 1)); done; }
    make small 5000 20000; make medium 300 1000000; make large 100 6000000; sync"#;

/// One file in a hundred, of each size, gets new content from end to end. The workload does that as it stops, so that
/// it is sure to come after the first copy.
const CHANGE: &str = "for file in small/*00 small/0 medium/*00 medium/0 large/0; do \
    [ -f $file ] && head -c $(stat -c %s $file) /dev/urandom >$file; done";

fn deployment(name: &str, on_stopping: &str) -> String {
    let command = format!("[sh, -c, \"cd /data; trap '{on_stopping}; exit' TERM; sleep 99999 & wait\"]");
    let container = format!("name: app, command: {command}, volumeMounts: [{{name: data, mountPath: /data}}],");
    workload("Deployment", name, "rsync:1", "replicas: 1", MOUNTS_DATA).replace("name: app,", &container)
}

fn with_its_claim(deployment: &str) -> String {
    join(&[deployment, &claim("data").replace("NS", "standard").replace("1Gi", "2Gi")])
}

fn running_on_blue(fill: &str) -> OnNodes {
    let story = OnNodes::new();
    story.create(BLUE, &with_its_claim(&deployment("files", CHANGE)));
    story.await_serving(BLUE, "files", 1);
    story.exec(BLUE, POD, fill);
    story
}

pub fn volumes(_apps: usize) {
    let by_hand: Vec<Move> = (0..2 * RUNS).filter_map(|_| by_hand()).take(RUNS).collect();
    assert_eq!(by_hand.len(), RUNS, "the pipe keeps breaking");
    let pipe = median(by_hand.iter().map(|run| run.copy));
    let stop_pipe_start = median(by_hand.iter().map(|run| run.downtime));
    row("tar piped into tar", pipe, None);
    row("stopping, that pipe, and starting", stop_pipe_start, None);

    let empty = with_homeward("true", "SizeAndTime");
    row("Homeward's downtime for an empty volume", empty.downtime, Some(("stop, pipe, start", stop_pipe_start)));
    for verify in ["SizeAndTime", "Checksum"] {
        let runs = [(); RUNS].map(|()| with_homeward(FILL, verify));
        row("the first copy", median(runs.iter().map(|run| run.copy)), Some(("the pipe", pipe)));
        let downtime = median(runs.iter().map(|run| run.downtime));
        row(&format!("the downtime with {verify}"), downtime, Some(("stop, pipe, start", stop_pipe_start)));
        let peak = runs.iter().map(|run| run.megabytes).fold(0.0, f64::max);
        println!("      peak {peak:.0} MB, against {:.0} MB for an empty volume", empty.megabytes);
    }
}

struct Move {
    copy: Duration,
    downtime: Duration,
    megabytes: f64,
}

/// The pods that run tar are started ahead, as Homeward's helper pods are. None if `kubectl exec` has lost the end of
/// the archive, as it sometimes does.
fn by_hand() -> Option<Move> {
    let story = running_on_blue(FILL);
    story.create(BLUE, &deployment("tar", "true"));
    story.create(GREEN, &with_its_claim(&deployment("tar", "true")));
    [BLUE, GREEN].iter().for_each(|cluster| story.await_serving(cluster, "tar", 1));

    let stopped = Instant::now();
    story.patch(BLUE, "Deployment/files", "spec: {replicas: 0}");
    // A pod that has ended may still be listed, and Homeward does not wait for that either.
    wait_until(|| story.pods_of(BLUE, "files").iter().all(|pod| pod["status"]["phase"] != "Running"));
    let began = Instant::now();
    let tar = |cluster: &str, line: &str| {
        let mut kubectl = story.kubectl(cluster);
        kubectl.arg("exec").args(line.split(' '));
        kubectl
    };
    let mut sender = tar(BLUE, "deploy/tar -- tar -C /data -c .").stdout(Stdio::piped()).spawn().unwrap();
    let mut receiver = tar(GREEN, "-i deploy/tar -- tar -C /data -x");
    let received = Ran::of(receiver.stdin(sender.stdout.take().unwrap()));
    assert!(sender.wait().unwrap().success());
    if received.err.contains("Unexpected EOF in archive") {
        println!("      the pipe has lost the end of the archive, so this run is repeated");
        return None;
    }
    received.exits(0);
    let copy = began.elapsed();
    story.create(GREEN, &deployment("files", CHANGE));
    wait_until(|| story.get(GREEN, "Deployment/files")["status"]["availableReplicas"] == 1);
    let downtime = stopped.elapsed();
    assert_alike(&story);
    Some(Move { copy, downtime, megabytes: 0.0 })
}

fn wait_until(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(90), "gave up waiting");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn assert_alike(story: &OnNodes) {
    let checksum = "cd /data; find . -type f | sort | xargs -r cat | md5sum";
    assert_eq!(story.exec(BLUE, "deploy/tar", checksum), story.exec(GREEN, POD, checksum));
}

fn with_homeward(fill: &str, verify: &str) -> Move {
    let story = running_on_blue(fill);
    story.declare(&copying(&format!("verify: {verify}")), &with_its_claim(&deployment("files", CHANGE)));
    let run = Run::of(&mut story.command("sync --timeout 10m --log-format json"), 0);
    let end_of = |verb: &str| -> Timestamp {
        let event = run.events(&format!("{verb} PersistentVolumeClaim {}/data", story.ns)).next().unwrap();
        text(&event["timestamp"]).parse().unwrap()
    };
    let copy = end_of("copy").duration_since(end_of("inspect")).unsigned_abs();
    let downtime = story.status("shop")["history"][0]["downtimeMilliseconds"].as_u64().unwrap();
    story.create(BLUE, &deployment("tar", "true"));
    story.await_serving(BLUE, "tar", 1);
    assert_alike(&story);
    Move { copy, downtime: Duration::from_millis(downtime), megabytes: run.megabytes }
}
