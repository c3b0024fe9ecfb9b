//! `volumeData: Copy`: what arrives, what is held, and what is refused before anything stops.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

const POD: &str = "deploy/files";

/// A Deployment that runs as root, with each claim at `/<its name>`.
fn files(claims: &[&str]) -> String {
    let list = |item: &dyn Fn(&str) -> String| claims.iter().map(|name| item(name)).collect::<Vec<_>>().join(", ");
    let volumes = list(&|name| format!("{{name: {name}, persistentVolumeClaim: {{claimName: {name}}}}}"));
    let mounts = list(&|name| format!("{{name: {name}, mountPath: /{name}}}"));
    workload("Deployment", "files", "rsync:1", "replicas: 1", &format!("volumes: [{volumes}]"))
        .replace("name: app,", &format!("name: app, volumeMounts: [{mounts}],"))
}

fn claim_of(name: &str, class: &str, size: &str) -> String {
    claim(name).replace("NS", class).replace("1Gi", size)
}

/// `manifests` run on blue, and are in Git.
fn running(manifests: &str) -> OnNodes {
    let story = OnNodes::new();
    story.create(BLUE, manifests);
    story.repo.commit(&[(MANIFESTS, manifests)]);
    story.await_serving(BLUE, "files", 1);
    story
}

const MAKE_ODD_FILES: &str = r#"cd /data; mkdir -p private empty
    echo secret >private/key; chmod 400 private/key; chown -R 70:71 private; chmod 2700 private
    echo one >linked; ln linked same; ln linked twin; ln -s private/key pointer; ln -s /nowhere dangling; mkfifo pipe
    echo program >setuid; chown 5:5 setuid; chmod 4755 setuid; echo odd >"a name
    with a line break, \$(and) ünïcödé"
    dd if=/dev/urandom of=sparse bs=4096 count=1 seek=50000 2>/dev/null
    setfattr -n user.colour -v blue linked; chown 9:9 .; chmod 751 ."#;

const DESCRIBE_FILES: &str = r#"cd /data
    find . -name lost+found -prune -o -exec stat -c '%N %F %a %u:%g' {} + | sort
    find . -type f -exec stat -c '%n %h %s %y' {} + -exec md5sum {} + | sort
    getfattr -d linked; [ $(du -k sparse | cut -f1) -lt 100 ] && echo sparse"#;

#[test]
#[ignore = "needs real nodes"]
fn owners_modes_links_holes_and_attributes_arrive_at_the_moment_that_a_person_picks() {
    let claims = [claim_of("data", "immediate", "50Mi"), claim_of("cache", "standard", "1Mi")];
    let story = running(&join(&[&files(&["data", "cache"]), &claims[0], &claims[1]]));
    story.exec(BLUE, POD, MAKE_ODD_FILES);
    story.exec(BLUE, POD, "touch /cache/warm");
    // Either node could mount the claim, and the scheduler may now choose only the wrong one.
    let node = text(&story.pods_of(BLUE, "files")[0]["spec"]["nodeName"]).to_owned();
    Ran::of(story.kubectl(BLUE).args(["cordon", &node])).exits(0);

    let onto_a_disk = "{target: {name: data}, patch: '[{op: add, path: /spec/storageClassName, value: disk}]'}";
    let spec = copying("verify: SizeAndTime, exclude: [cache]").replace("ScaleToZero", "Delete");
    let spec = spec.replace("{cluster: green}", &format!("{{cluster: green, patches: [{onto_a_disk}]}}"));
    story.repo.commit(&[(PLAN, &plan("shop", &format!("{spec}, cutover: {{approval: Manual}}")))]);
    let sync = story.spawn("sync");
    let mut helpers = Vec::new();
    eventually("a helper pod is on a node", || {
        helpers = story.helpers(BLUE);
        helpers.first().is_some_and(|helper| helper["spec"]["nodeName"].is_string())
    });
    Ran::of(story.kubectl(BLUE).args(["uncordon", &node])).exits(0);
    assert_eq!(helpers[0]["spec"]["nodeName"], node);
    sync.wait().exits(3).says("begins the downtime");
    assert_eq!(story.status("shop")["stage"], "Handover");
    story.await_no_helpers();

    // Two names stop being hard links. One gets other content of the same size, and the other is an exact copy.
    story.exec(BLUE, POD, "cd /data; rm same; echo two >same; ln linked third; rmdir empty");
    story.exec(BLUE, POD, "cd /data; rm twin; rsync -aX linked twin");
    let expected = story.exec(BLUE, POD, DESCRIBE_FILES);
    story.approve_and_sync();
    assert_eq!(story.exec(GREEN, POD, DESCRIBE_FILES), expected);
    assert_eq!(story.exec(GREEN, POD, "ls /cache"), "");
    assert!(!story.has(BLUE, "Deployment/files"));

    story.exec(GREEN, POD, "echo new >/data/only-on-green");
    story.repo.revert();
    story.sync_holds("VolumeWrites");
    story.run("approve shop --discard-writes").exits(0).says("discarding the writes");
    story.sync().exits(0);
    assert_eq!(story.exec(BLUE, POD, DESCRIBE_FILES), expected);

    // Green's claim has the only copy of that file.
    story.repo.revert();
    story.sync_holds("VolumeNotEmpty");
    story.await_no_helpers();
    assert_eq!(story.serving(BLUE, "files").len(), 1);
    story.run("approve shop").exits(0);
    story.sync_holds("Cutover");
}

#[test]
#[ignore = "needs real nodes"]
fn each_pod_of_a_stateful_set_gets_its_own_claims_and_the_old_ones_are_not_overwritten_if_they_have_changed() {
    let size = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}";
    let template = |name| format!("{{metadata: {{name: {name}}}, {size}}}");
    let spec = format!(
        "replicas: 3, podManagementPolicy: Parallel, volumeClaimTemplates: [{}, {}]",
        template("data"),
        template("log")
    );
    let mounts = "name: app, volumeMounts: [{name: data, mountPath: /data}, {name: log, mountPath: /log}],";
    let set = workload("StatefulSet", "files", "app:1", &spec, "").replace("name: app,", mounts);
    let story = OnNodes::new();
    story.create(GREEN, &set);
    story.await_serving(GREEN, "files", 3);
    let pods = ["files-0", "files-1", "files-2"];
    pods.iter().for_each(|pod| drop(story.exec(GREEN, pod, "hostname >/data/name; hostname >/log/name")));

    // Blue has two nodes, and a pod can start only if both of its volumes are on the same one.
    let to_blue =
        copying("onRevert: CopyBack").replace("blue", "other").replace("green", "blue").replace("other", "green");
    story.declare(&to_blue, &set.replace("replicas: 3", "replicas: 2"));
    story.sync().exits(3).says("also mounts data-files-2, which would be left behind");
    story.declare(&to_blue, &set);
    story.sync().exits(0);
    for pod in pods {
        assert_eq!(story.exec(BLUE, pod, "cat /data/name /log/name"), format!("{pod}\n{pod}\n"));
    }

    let meddler = "spec: {restartPolicy: Never, \
        volumes: [{name: data, persistentVolumeClaim: {claimName: data-files-1}}], \
        containers: [{name: app, image: 'app:1', command: [touch, /data/mine], \
                      volumeMounts: [{name: data, mountPath: /data}]}]}";
    story.create(GREEN, &object("v1", "Pod", "meddler", meddler));
    eventually("it has written", || story.get(GREEN, "Pod/meddler")["status"]["phase"] == "Succeeded");
    story.repo.remove(PLAN).commit(&[]);
    story.sync_holds("VolumeNotEmpty").says("data-files-1 on green holds files");
    assert_eq!(story.serving(BLUE, "files").len(), 3);
    story.await_no_helpers();
}

#[test]
#[ignore = "needs real nodes"]
fn what_cannot_be_copied_is_refused_before_anything_stops() {
    let workload = files(&["data"]);
    let story = running(&join(&[&workload, &claim_of("data", "standard", "50Mi")]));
    story.exec(BLUE, POD, "head -c 20000000 /dev/urandom >/data/big");
    let pod = story.pods_of(BLUE, "files")[0]["metadata"]["uid"].clone();
    let refuses = |spec: &str, why: &str| {
        story.declare(spec, &join(&[&workload, &claim_of("data", "disk", "10Mi")]));
        story.sync().exits(3).says(why);
        assert_eq!(story.status("shop")["phase"], "Blocked");
        assert_eq!(story.pods_of(BLUE, "files")[0]["metadata"]["uid"], pod);
        assert!(!story.has(GREEN, "Deployment/files"));
        story.await_no_helpers();
    };
    refuses(&copying("").replace("rsync:1", "app:1"), "the image has no rsync");
    refuses(&copying("").replace("rsync:1", "rsync:misspelt"), "check volumeCopy.image");
    refuses(&copying(""), "it holds 20.0");
    story.create(BLUE, &workload.replace("files", "backup"));
    story.await_serving(BLUE, "backup", 1);
    refuses(&copying("verify: SizeAndTime"), "would not be stopped for the last copy");
}

#[test]
#[ignore = "needs real nodes"]
fn a_long_copy_shows_how_far_it_is_and_keeps_what_has_arrived_when_it_breaks() {
    let story = running(&join(&[&files(&["data"]), &claim_of("data", "standard", "1Gi")]));
    let checksum = story.exec(BLUE, POD, "head -c 40000000 /dev/urandom | tee /data/big | md5sum");
    let slowly = copying("verify: SizeAndTime").replace("rsync:1", "rsync:slow");
    story.repo.commit(&[(PLAN, &plan("shop", &slowly))]);
    let daemon = story.daemon();
    story.await_message("of 40.00 MB at");
    let page = daemon.get("/").1;
    daemon.signal(Signal::STOP);
    assert!(page.contains("blue → green, ") && page.contains(r#"max="40000000""#), "{page}");
    story.run("status").exits(0).says("MB/s").says("s left");
    let copy = &story.run("status -o json").exits(0).json()["plans"][0]["volumes"][0];
    assert_eq!([&copy["name"], &copy["totalBytes"]], [&json!("data"), &json!(40_000_000)]);
    assert!(copy["bytes"].as_i64() > Some(0) && copy["secondsLeft"].is_i64(), "{copy}");

    let helper = text(&story.helpers(GREEN)[0]["metadata"]["name"]).to_owned();
    let inode = story.exec(GREEN, &helper, "stat -c %i /volume/big");
    drop(daemon);
    story.clusters.delete(HUB, "Lease", &story.state, "homeward");
    story.sync().exits(0);
    assert_eq!(story.exec(GREEN, POD, "md5sum </data/big; stat -c %i /data/big"), checksum + &inode);
}

#[test]
#[ignore = "needs real nodes"]
fn a_workload_with_a_sub_path_needs_no_root_where_small_pods_are_refused() {
    let story = OnNodes::new();
    let limits =
        object("v1", "LimitRange", "floor", "spec: {limits: [{type: Container, min: {cpu: 50m, memory: 32Mi}}]}");
    for cluster in [BLUE, GREEN] {
        story.create(cluster, &limits);
        story.patch(cluster, "Namespace/NS", "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}");
    }
    let of_pod = "securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 2000, \
        seccompProfile: {type: RuntimeDefault}}, volumes:";
    let of_container = "name: app, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}},";
    let workload = files(&["data"]).replace("volumes:", of_pod).replace("name: app,", of_container);
    let manifests = join(&[&workload.replace("/data", "/data, subPath: app"), &claim_of("data", "disk", "20Mi")]);
    story.create(BLUE, &manifests);
    story.await_serving(BLUE, "files", 1);
    story.exec(BLUE, POD, "echo blue >/data/log; chmod 444 /data/log");

    story.declare(&copying("onRevert: CopyBack"), &manifests);
    story.sync().exits(0);
    story.exec(GREEN, POD, "cd /data; chmod 644 log; echo green >>log; touch new");
    story.repo.revert();
    story.sync().exits(0);
    assert_eq!(story.exec(BLUE, POD, "cat /data/log /data/new; stat -c %u /data/new"), "blue\ngreen\n1000\n");
}

#[test]
#[ignore = "needs real nodes"]
fn a_claim_that_only_one_pod_can_mount_is_copied_in_the_downtime() {
    let manifests = join(&[&files(&["data"]), &claim_of("data", "standard", "5Mi").replace("Once", "OncePod")]);
    let story = running(&manifests);
    story.exec(BLUE, POD, "echo hello >/data/greeting");
    story.repo.commit(&[(PLAN, &plan("shop", &copying("")))]);
    story.sync().exits(0);
    assert_eq!(story.exec(GREEN, POD, "cat /data/greeting"), "hello\n");
}

#[test]
fn a_block_device_that_only_the_cluster_knows_of_blocks_the_plan() {
    let story = Story::new();
    let workload = files(&["data"]);
    story.create(BLUE, &join(&[&workload, &claim("data").replace("NS,", "standard, volumeMode: Block,")]));
    story.declare(&format!("{}, propagateDeps: true", copying("")), &workload);
    story.sync().exits(3).says("it is a block device on blue");
    assert_eq!(story.get(BLUE, "Deployment/files")["spec"]["replicas"], json!(1));
    story.repo.revert();
    story.sync().exits(0);
    assert!(story.hub_is_empty());
}

#[test]
fn validate_says_what_a_copy_needs() {
    let story = Story::new();
    let manifests = join(&[&files(&["data"]), &claim("data")]);
    let good = copying("");
    let bare_pod =
        object("v1", "Pod", "db", &format!("spec: {{containers: [{{name: app, image: app}}], {MOUNTS_DATA}}}"));
    let set = |spec: &str| {
        workload(
            "StatefulSet",
            "db",
            "app:1",
            &format!("volumeClaimTemplates: [{{metadata: {{name: data}}}}], {spec}"),
            "",
        )
    };
    let cases = [
        (MOVE.replace("Zero", "Zero, volumeData: Copy"), &manifests, "add volumeCopy"),
        (good.replace("volumeData: Copy,", ""), &manifests, "this is for volumeData: Copy"),
        (good.replace("rsync:1", ""), &manifests, "name an image"),
        (good.replace("ScaleToZero", "Keep"), &manifests, "use ScaleToZero or Delete"),
        (good.replace("green}", "green}, {cluster: red}"), &manifests, "list only one target"),
        (good.replace("green}", "green, mode: Observe}"), &manifests, "use Apply"),
        (copying("exclude: [dta]"), &manifests, "check its spelling"),
        (good.clone(), &manifests.replace("storageClassName", "volumeMode: Block, storageClassName"), "block device"),
        (good.clone(), &bare_pod, "cannot be stopped"),
        (good.clone(), &set("persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}"), "whenScaled: Retain"),
        (good.clone(), &set("replicas: 2000000000"), "more than 500 replicas"),
    ];
    for (spec, manifests, fix) in cases {
        story.declare(&spec, manifests);
        story.run("validate").exits(2).says("shop/").says(fix);
    }
}

#[test]
fn a_review_without_a_cluster_shows_the_downtime_each_way() {
    let story = Story::new();
    story.declare(&copying("onRevert: Discard"), postgres::DATABASE);
    let there = story.run("diff --base HEAD~1").exits(1).says("data-db-0 stops on blue before it starts on green");
    there.says("data-db-0 from blue to green, while blue serves").says("The downtime begins");
    story.repo.revert();
    story.run("diff --base HEAD~1").exits(1).says("Discards writes").says("stops on green before it starts on blue");
}
