//! Killing, stopping and freezing things in the middle of a move and of its revert. `CHAOS=full` runs all of it.

use std::{
    fs,
    path::Path,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::*;

fn is_full() -> bool {
    std::env::var_os("CHAOS").is_some_and(|size| size == "full")
}

/// A shop with a Secret, whose move takes two objects over and drains the source.
struct Shop {
    story: Story,
    start: Snapshot,
    moved: bool,
}

impl Shop {
    fn new(story: Story) -> Self {
        let mut story = story.with_the_shop();
        story.flags = if is_full() {
            let (url, authority) = https(&story, Arc::new("marker-password".into()));
            vec![
                format!("--repo={}", url.replace("//", "//bot:marker-password@")),
                format!("--git-ca-file={authority}"),
            ]
        } else {
            vec![format!("--repo=file://{}", story.repo.folder.display())]
        };
        story.create(BLUE, &secret("key", "a: marker-blue"));
        story.create(GREEN, &join(&[&settings("light"), &secret("key", "a: marker-green")]));
        story.repo.commit(&[(MANIFESTS, &secret("key", "a: marker-git"))]);
        Self { start: story.snapshot(), story, moved: false }
    }

    /// Commits the move, or its revert.
    fn turn(&mut self) {
        self.moved = !self.moved;
        if self.moved {
            let plan = moving("conflictResolution: Overwrite").replace("ScaleToZero", "ScaleToZero, eviction: {}");
            self.story.repo.commit(&[(PLAN, &plan)]);
        } else {
            self.story.repo.revert();
        }
    }

    #[track_caller]
    fn assert_served(&self) {
        let serves = |cluster| {
            self.story.get(cluster, "Deployment/web")["status"]["availableReplicas"] == 2
                && self.story.replicas(cluster) == 2
        };
        assert!(serves(BLUE) || serves(GREEN) || serves(BLUE));
    }

    #[track_caller]
    fn await_the_end(&self) {
        if self.moved {
            eventually("the move is done", || {
                self.story.status("shop")["phase"] == "Ready" && self.story.replicas(BLUE) == 0
            });
        } else {
            eventually("the hub is empty", || self.story.hub_is_empty());
            self.story.assert_back_at(&self.start);
        }
    }

    /// Looks for the Secret's values and the Git password in every log, in what the hub shows to people, and in `more`.
    fn assert_no_marker(&self, more: &str) {
        let files = fs::read_dir(self.story.scratch.path()).unwrap().map(|entry| entry.unwrap().path());
        let logs = files
            .filter(|path| path.extension().is_some_and(|end| end == "log"))
            .map(|log| fs::read_to_string(log).unwrap());
        let shown = ["Event", "Migration", "ConfigMap"]
            .map(|kind| format!("{:?}", self.story.clusters.list(HUB, kind, &self.story.state)));
        for output in logs.chain(shown).chain([more.into()]) {
            assert!(!output.contains("marker") && !output.contains("bWFya2Vy"), "{output}");
        }
    }
}

#[test]
fn nothing_is_lost_when_the_writer_is_killed_at_random_moments() {
    let mut shop = Shop::new(Story::new());
    let mut random = fastrand::Rng::with_seed(6);
    let mut kills = 0;
    while kills < if is_full() { 50 } else { 10 } || shop.moved {
        shop.turn();
        loop {
            // A moment is a number of steps and a little more, so that it falls among the writes on any machine.
            let mut sync = shop.story.spawn("sync");
            let steps = random.usize(1..5);
            while sync.log().lines().count() < steps && sync.child.try_wait().unwrap().is_none() {
                std::thread::sleep(Duration::from_millis(2));
            }
            std::thread::sleep(Duration::from_micros(random.u64(..30_000)));
            sync.child.kill().unwrap();
            let ran = sync.wait();
            if ran.code != 128 + Signal::KILL.as_raw() {
                ran.exits(0);
                break;
            }
            kills += 1;
            shop.assert_served();
            // Spares the wait for the dead writer's term, which another story covers.
            shop.story.clusters.delete(HUB, "Lease", &shop.story.state, "homeward");
            assert!(kills < 300, "sync never finished");
        }
        shop.await_the_end();
    }
    shop.assert_no_marker("");
}

#[test]
fn a_frozen_leader_that_wakes_after_its_successor_has_started_changes_nothing() {
    let mut shop = Shop::new(Story::new());
    let frozen = shop.story.daemon();
    frozen.await_log("leading");
    let successor = shop.story.daemon();
    shop.turn();
    frozen.await_log("write a Work");
    frozen.signal(Signal::STOP);
    shop.await_the_end();
    shop.turn();
    shop.await_the_end();

    frozen.signal(Signal::CONT);
    frozen.await_log("holds the Lease");
    for_a_while("all stays as it was", || shop.story.snapshot() == shop.start && shop.story.hub_is_empty());
    successor.stop().exits(0);
    shop.turn();
    shop.await_the_end();
    shop.assert_no_marker(&(frozen.get("/").1 + &frozen.get("/metrics").1));
}

/// An API server of this story's own sandbox.
struct Server {
    pid: Pid,
    restarted: Option<Running>,
}

impl Server {
    fn find(folder: &Path, name: &str) -> Self {
        let pid = fs::read_to_string(folder.join(format!("{name}.pid"))).unwrap().parse().unwrap();
        Self { pid: Pid::from_raw(pid).unwrap(), restarted: None }
    }

    fn stop_for(&mut self, story: &Story, pause: Duration) {
        let arguments = fs::read_to_string(format!("/proc/{}/cmdline", self.pid.as_raw_nonzero())).unwrap();
        let mut arguments = arguments.split_terminator('\0');
        let mut command = Command::new(arguments.next().unwrap());
        command.args(arguments).env_clear().current_dir(story.clusters.kubeconfig.parent().unwrap());
        kill_process(self.pid, Signal::KILL).unwrap();
        std::thread::sleep(pause);
        self.pid = Pid::from_child(&self.restarted.insert(story.start(&mut command)).child);
    }

    fn freeze_for(&self, pause: Duration) {
        kill_process(self.pid, Signal::STOP).unwrap();
        std::thread::sleep(pause);
        kill_process(self.pid, Signal::CONT).unwrap();
    }
}

#[test]
fn every_plan_finishes_after_the_hub_the_source_or_the_target_is_stopped_or_frozen() {
    let sandbox = Clusters::unshared();
    let clusters = sandbox.clusters;
    let mut shop = Shop::new(Story::on(clusters));
    let folder = clusters.kubeconfig.parent().unwrap();
    let mut servers = [HUB, BLUE, GREEN].map(|name| (name, Server::find(folder, name)));
    let daemon = shop.story.daemon();
    // Longer than the Lease and than any call's deadline.
    let pause = Duration::from_secs(if is_full() { 25 } else { 2 });
    let all = (0..3).flat_map(|server| [true, true, false, false].map(|frozen| (server, frozen)));
    let faults: Vec<_> = if is_full() { all.collect() } else { vec![(0, false), (1, true), (2, true), (2, false)] };
    for (server, frozen) in faults {
        let ((name, server), known) = (&mut servers[server], daemon.log().len());
        shop.turn();
        let step = if shop.moved { "write a Work" } else { "wake" };
        let deadline = Instant::now() + Duration::from_secs(60);
        while !daemon.log()[known..].contains(step) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        if frozen {
            server.freeze_for(pause)
        } else {
            server.stop_for(&shop.story, pause)
        }
        eventually(&format!("{name} is back"), || clusters.is_up(name));
        fs::rename(shop.story.scratch.path().join("homeward"), shop.story.scratch.path().join(known.to_string())).ok();
        shop.assert_served();
        shop.await_the_end();
    }
    shop.assert_no_marker(&(daemon.get("/").1 + &daemon.get("/metrics").1));
}
