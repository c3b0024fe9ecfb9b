//! A real PostgreSQL moves on real nodes while a client writes to it. No commit is lost, whatever happens meanwhile.

use std::{
    fs,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::{
    postgres::{Client, DATABASE},
    *,
};

/// The database runs on blue under a client, and its manifest is in Git. Neither side admits a privileged pod.
fn database() -> (OnNodes, Client) {
    let story = OnNodes::new();
    for cluster in [BLUE, GREEN] {
        story.create(cluster, "");
        story.patch(cluster, "Namespace/NS", "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}");
    }
    story.create(BLUE, DATABASE);
    story.repo.commit(&[(MANIFESTS, DATABASE)]);
    story.await_serving(BLUE, "db", 1);
    let client = Client::start(&story);
    client.finds_every_commit_on(&story, BLUE);
    (story, client)
}

#[test]
#[ignore = "needs real nodes"]
fn a_database_goes_there_and_back_and_there_again() {
    let (story, client) = database();
    let onto_a_larger_disk = "[{op: add, path: /spec/volumeClaimTemplates/0/spec/storageClassName, value: disk}, \
        {op: replace, path: /spec/volumeClaimTemplates/0/spec/resources/requests/storage, value: 400Mi}]";
    let target =
        format!("{{cluster: green, patches: [{{target: {{kind: StatefulSet}}, patch: '{onto_a_larger_disk}'}}]}}");
    story.repo.commit(&[(PLAN, &plan("shop", &copying("").replace("{cluster: green}", &target)))]);
    story.run("diff").exits(1).says("Downtime").says("data-db-0 from blue to green");
    story.sync().exits(0);
    client.finds_every_commit_on(&story, GREEN);
    assert_eq!(story.get(GREEN, "PersistentVolumeClaim/data-db-0")["spec"]["storageClassName"], "disk");
    story.await_no_helpers();

    story.repo.revert();
    story.run("diff").exits(3).says("--discard-writes");
    story.sync_holds("VolumeWrites");
    client.finds_every_commit_on(&story, GREEN);
    story.approve_and_sync();
    client.finds_every_commit_on(&story, BLUE);
    assert!(story.hub_is_empty() && !story.has(GREEN, "StatefulSet/db"));
    assert!(story.has(GREEN, "PersistentVolumeClaim/data-db-0"));

    // Green's claim is as Homeward left it, so nobody is asked about it.
    story.repo.revert();
    story.sync().exits(0);
    client.finds_every_commit_on(&story, GREEN);
    let history = story.run("history shop -o json").exits(0).json();
    let downtimes = history["history"].as_array().unwrap().iter().map(|event| event["downtimeMilliseconds"].as_i64());
    assert_eq!(downtimes.filter(|downtime| *downtime > Some(1000)).count(), 3, "{history}");
    story.run("history shop").exits(0).says("DOWNTIME");

    // A later edit is an update, and copies nothing.
    story.repo.commit(&[(MANIFESTS, &DATABASE.replace("periodSeconds: 1", "periodSeconds: 2"))]);
    let update = story.sync().exits(0);
    assert!(!update.err.contains("copy"), "{}", update.err);
    client.finds_every_commit_on(&story, GREEN);
}

#[test]
#[ignore = "needs real nodes"]
fn a_target_that_never_starts_gives_the_source_back() {
    let (story, client) = database();
    let broken = DATABASE.replace("postgres:1", "postgres:broken");
    story.declare(&format!("{}, healthTimeout: 12s", copying("")), &broken);
    story.sync_holds("HandoverFailed").says("did not start within 12s");
    assert_eq!(story.status("shop")["phase"], "Failed");
    client.finds_every_commit_on(&story, BLUE);
    assert!(story.pods_of(GREEN, "db").is_empty());
    assert!(story.status("shop")["history"][0]["downtimeMilliseconds"].as_i64() > Some(12_000));
    story.await_no_helpers();

    let attempt = story.sync().exits(3);
    assert!(!attempt.err.contains("inspect"), "it was tried again unasked:\n{}", attempt.err);
    story.declare(&copying(""), DATABASE);
    story.sync().exits(0);
    client.finds_every_commit_on(&story, GREEN);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    Inspection,
    FirstCopy,
    Stopping,
    LastCopy,
    Start,
}

const MOMENTS: [Moment; 5] = [Moment::Inspection, Moment::FirstCopy, Moment::Stopping, Moment::LastCopy, Moment::Start];

/// An rsync of the lab's that is held still, so that its copy stays halfway.
struct Frozen(Pid);

impl Frozen {
    fn receiving_rsync() -> Option<Self> {
        let lab_pid = fs::read_to_string(lab().join("pid")).unwrap();
        let parent = |pid: &str| {
            Some(
                fs::read_to_string(format!("/proc/{pid}/stat"))
                    .ok()?
                    .rsplit(") ")
                    .next()?
                    .split(' ')
                    .nth(1)?
                    .to_owned(),
            )
        };
        let is_ours =
            |pid: &String| std::iter::successors(parent(pid), |pid| parent(pid)).any(|pid| pid == lab_pid.trim());
        let receives = |pid: &String| {
            fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.starts_with(b"rsync\0--server"))
        };
        let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let pid = Pid::from_raw(pids.filter(receives).find(is_ours)?.parse().ok()?)?;
        kill_process(pid, Signal::STOP).ok().map(|()| Self(pid))
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        kill_process(self.0, Signal::CONT).ok();
    }
}

/// Returns as soon as a handover from one side to the other has got there. A copy then stays where it is.
fn await_moment(story: &OnNodes, moment: Moment, from: &str, to: &str) -> Option<Frozen> {
    let deadline = Instant::now() + Duration::from_secs(90);
    let wait_until = |condition: &mut dyn FnMut() -> bool| {
        while !condition() {
            assert!(Instant::now() < deadline, "the handover from {from} has not come to {moment:?}");
            std::thread::sleep(Duration::from_millis(5));
        }
    };
    let replicas = |cluster| story.get(cluster, "StatefulSet/db")["spec"]["replicas"].clone();
    let mut frozen = None;
    match moment {
        Moment::Inspection => wait_until(&mut || !story.helpers(to).is_empty()),
        Moment::Stopping => wait_until(&mut || replicas(from) == json!(0)),
        Moment::Start => wait_until(&mut || replicas(to) == json!(1)),
        Moment::FirstCopy | Moment::LastCopy => wait_until(&mut || {
            frozen = Frozen::receiving_rsync();
            frozen.is_some()
        }),
    }
    let is_down = replicas(from) == json!(0);
    assert_eq!(is_down, !matches!(moment, Moment::Inspection | Moment::FirstCopy), "at {moment:?}");
    frozen
}

/// Moves the database and reverts that, and calls `disturb` at each moment of both ways.
fn there_and_back_with(disturb: impl Fn(&OnNodes, &mut Running, Moment)) {
    let (story, client) = database();
    let mut daemon = story.daemon();
    story.repo.commit(&[(PLAN, &plan("shop", &copying("onRevert: CopyBack")))]);
    for (from, to) in [(BLUE, GREEN), (GREEN, BLUE)] {
        for moment in MOMENTS {
            let frozen = await_moment(&story, moment, from, to);
            disturb(&story, &mut daemon, moment);
            drop(frozen);
            if matches!(moment, Moment::FirstCopy | Moment::LastCopy) {
                eventually("the broken copy has ended", || Frozen::receiving_rsync().is_none());
            }
        }
        client.finds_every_commit_on(&story, to);
        story.await_no_helpers();
        if to == GREEN {
            story.await_phase("Ready");
            story.repo.revert();
        }
    }
    eventually("the hub is empty", || story.hub_is_empty());
}

#[test]
#[ignore = "needs real nodes"]
fn no_commit_is_lost_if_the_daemon_is_killed_at_each_stage() {
    there_and_back_with(|story, daemon, _| {
        daemon.signal(Signal::KILL);
        // The next one need not wait for the Lease to run out.
        story.clusters.delete(HUB, "Lease", &story.state, "homeward");
        *daemon = story.daemon();
    });
}

#[test]
#[ignore = "needs real nodes"]
fn no_commit_is_lost_if_a_helper_pod_is_deleted_at_each_stage() {
    there_and_back_with(|story, _, moment| {
        // The sender in one way is the receiver in the other.
        let cluster = if moment == Moment::Stopping { BLUE } else { GREEN };
        for helper in story.helpers(cluster) {
            story.clusters.try_delete(cluster, "Pod", &story.ns, text(&helper["metadata"]["name"])).ok();
            let is_there =
                || story.helpers(cluster).iter().any(|pod| pod["metadata"]["uid"] == helper["metadata"]["uid"]);
            if matches!(moment, Moment::FirstCopy | Moment::LastCopy) {
                eventually("the helper pod is gone", || !is_there());
            }
        }
    });
}

#[test]
#[ignore = "needs real nodes"]
fn no_commit_is_lost_if_the_move_is_reverted_at_each_stage() {
    let (story, client) = database();
    let _daemon = story.daemon();
    for moment in MOMENTS {
        story.repo.commit(&[(PLAN, &plan("shop", &copying("onRevert: CopyBack")))]);
        if moment == Moment::LastCopy {
            await_moment(&story, Moment::Stopping, BLUE, GREEN);
        }
        let frozen = await_moment(&story, moment, BLUE, GREEN);
        story.repo.revert();
        story.await_phase("Reverting");
        drop(frozen);
        eventually("the hub is empty", || story.hub_is_empty());
        client.finds_every_commit_on(&story, BLUE);
        story.await_no_helpers();
    }
}
