//! Nothing runs twice, and nothing wakes on stale data.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::harness::*;

fn hours_ago(hours: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second() - hours * 3600).unwrap()
}

/// Says what the CronJob controller would, since not every test cluster runs one.
fn last_ran(story: &Story, cluster: &str, time: Timestamp) {
    story.patch(cluster, "CronJob/report/status", &format!("status: {{lastScheduleTime: '{time}'}}"));
}

/// Waits until the CronJob is active on `cluster`. By then it must know that the run at `time` is done.
#[track_caller]
fn await_resumed_after(story: &Story, cluster: &str, time: Timestamp) {
    eventually(&format!("the CronJob is active on {cluster}"), || {
        let report = story.get(cluster, "CronJob/report");
        if report["spec"]["suspend"] != false {
            return false;
        }
        let last: Option<Timestamp> = text(&report["status"]["lastScheduleTime"]).parse().ok();
        assert!(last >= Some(time), "{cluster} would make up the run at {time}: its last was {last:?}");
        assert!(last <= Some(Timestamp::now()), "{cluster} would skip the runs until {last:?}");
        true
    });
}

#[test]
fn a_cron_job_learns_of_the_other_sides_last_run_before_it_is_resumed() {
    for spec in [MOVE, MOVE_AND_DELETE] {
        let story = Story::new();
        story.create(BLUE, &cron_job());
        story.create(GREEN, "");
        let on_blue = hours_ago(2);
        let on_green = hours_ago(1);
        last_ran(&story, BLUE, on_blue);

        story.declare(spec, &cron_job());
        let _daemon = story.daemon();
        await_resumed_after(&story, GREEN, on_blue);
        story.await_phase("Ready");

        last_ran(&story, GREEN, on_green);
        story.repo.revert();
        await_resumed_after(&story, BLUE, on_green);
        eventually("the hub is empty", || story.hub_is_empty());
    }
}

/// The minutes since 1970 for which the CronJob has made Jobs. Each Job's name ends with its own.
fn runs(story: &Story, cluster: &str) -> BTreeSet<i64> {
    let jobs = story.clusters.list(cluster, "Job", &story.ns);
    jobs.iter().map(|job| text(&job["metadata"]["name"]).trim_start_matches("report-").parse().unwrap()).collect()
}

#[track_caller]
fn await_the_next_run(story: &Story, cluster: &str) {
    let minute = Timestamp::now().as_second() / 60;
    eventually(&format!("{cluster} has run it"), || runs(story, cluster).last() > Some(&minute));
}

#[test]
#[ignore = "waits for the clock"]
fn no_scheduled_time_runs_on_both_sides() {
    // The members of a Karmada hub need not run the CronJob controller, and a sandbox's do.
    let plain = Clusters::shared().karmada.then(Clusters::unshared);
    let clusters = plain.as_ref().map_or(Clusters::shared(), |plain| plain.clusters);
    let story = Story::on(clusters).with_the_shop();
    let every_minute = cron_job().replace("'0 0 29 2 *'", "'* * * * *', successfulJobsHistoryLimit: 10");
    story.create(BLUE, &every_minute);
    story.repo.commit(&[(PLAN, &moving("cutover: {approval: Manual}")), (MANIFESTS, &every_minute)]);
    story.sync_holds("Cutover");

    await_the_next_run(&story, BLUE);
    story.approve_and_sync();
    await_the_next_run(&story, GREEN);
    let on_green = runs(&story, GREEN);
    assert!(runs(&story, BLUE).is_disjoint(&on_green), "green has made up one of blue's runs");

    story.repo.revert();
    story.sync_holds("Cutover");
    story.approve_and_sync();
    await_the_next_run(&story, BLUE);
    assert!(runs(&story, BLUE).is_disjoint(&on_green), "blue has made up one of green's runs");
}

/// `database` has a workload named `db`, with one pod that writes to a volume.
#[track_caller]
fn each_way_back_waits_for_the_data(database: &str) {
    let story = Story::shop();
    for cluster in [BLUE, GREEN] {
        story.install(cluster, &storage_class());
    }
    story.create(BLUE, database);
    let writers = || [BLUE, GREEN].map(|cluster| story.pods_of(cluster, "db").len());
    eventually("the database runs on blue", || story.serving(BLUE, "db").len() == 1);
    let migrated = moving("").replace("ScaleToZero", "ScaleToZero, volumeData: Migrated");
    story.repo.commit(&[(PLAN, &migrated), (MANIFESTS, database)]);
    story.sync().exits(0);
    eventually("it runs only on green", || writers() == [0, 1]);

    story.repo.revert();
    story.sync_holds("VolumeWrites");
    for_a_while("nothing on blue wakes", || writers() == [0, 1] && story.replicas(BLUE) == 0);
    story.approve_and_sync();
    eventually("it runs only on blue", || writers() == [1, 0]);

    // Green's claim was retained, and now it is the one that is stale.
    story.repo.revert();
    story.sync_holds("VolumeWrites");
    for_a_while("it does not start on green", || writers() == [1, 0]);
    story.approve_and_sync();
    eventually("it runs only on green", || writers() == [0, 1]);
}

#[test]
fn a_deployment_does_not_wake_on_a_claim_that_the_other_side_has_outrun() {
    let deployment = workload("Deployment", "db", "app:1", "replicas: 1", MOUNTS_DATA);
    each_way_back_waits_for_the_data(&join(&[&claim("data"), &deployment]));
}

#[test]
fn a_stateful_set_does_not_wake_on_claims_that_the_other_side_has_outrun() {
    let storage = "{storageClassName: NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    let spec = format!("replicas: 1, volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {storage}}}]");
    each_way_back_waits_for_the_data(&workload("StatefulSet", "db", "app:1", &spec, ""));
}
