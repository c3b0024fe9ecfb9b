//! Many objects and large ones: what is written first, and what is kept out of memory.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use serde_json::json;

use crate::harness::*;

fn config_maps(count: usize) -> String {
    let all: Vec<String> = (0..count).map(|number| config_map(&format!("a-{number}"), "key: value")).collect();
    all.join("\n---\n")
}

fn drop_what_karmadas_webhook_adds(metadata: &mut serde_json::Value) {
    for (map, key) in [
        ("labels", "work.karmada.io/permanent-id"),
        ("annotations", "resourcetemplate.karmada.io/managed-labels"),
        ("annotations", "resourcetemplate.karmada.io/managed-annotations"),
    ] {
        assert!(metadata[map].as_object_mut().unwrap().remove(key).is_some(), "{key}");
    }
}

#[test]
fn a_new_object_costs_the_hub_one_write_and_its_work_is_what_render_prints() {
    let story = Story::new();
    story.create(GREEN, "");
    story.declare(TO_GREEN, &config_maps(5));
    story.sync().exits(0);
    let works = story.works();
    let rendered = documents(&story.run("render").exits(0).out).remove(0);
    let all = rendered["items"].as_array().unwrap().iter();
    for rendered in all.filter(|work| work["spec"]["workload"]["manifests"][0]["kind"] == "ConfigMap") {
        let work = works.iter().find(|work| work["metadata"]["name"] == rendered["metadata"]["name"]).unwrap();
        let mut spec = work["spec"].clone();
        if story.clusters.karmada {
            drop_what_karmadas_webhook_adds(&mut spec["workload"]["manifests"][0]["metadata"]);
        }
        assert_eq!(spec, rendered["spec"]);
        assert!(story.clusters.karmada || work["status"]["manifestStatuses"][0]["health"] == "Healthy", "{work}");
    }
    let written_once = works.iter().filter(|work| work["metadata"]["generation"] == 1);
    assert!(works.len() == 5 && written_once.count() == 5, "{works:?}");
    story.assert_settles();
}

#[test]
fn taking_over_a_config_map_costs_the_hub_one_write() {
    let story = Story::new();
    story.create(GREEN, &config_maps(5));
    let start = story.snapshot();
    story.declare(&format!("{TO_GREEN}, {OVERWRITE}"), &config_maps(5));
    story.sync().exits(0);
    let generations: Vec<_> = story.works().iter().map(|work| work["metadata"]["generation"].clone()).collect();
    assert_eq!(generations, [1; 5]);
    story.assert_settles();
    story.revert_to(&start);
}

#[test]
fn a_source_stays_up_while_the_hub_refuses_its_replacements_work() {
    let story = Story::shop();
    let start = story.snapshot();
    let rules = json!([{"apiGroups": ["work.karmada.io"], "apiVersions": ["*"], "resources": ["works"], "operations": ["CREATE"]}]);
    let policy = json!({
        "matchConstraints": {"resourceRules": rules, "objectSelector": {"matchLabels": {"homeward.dev/installation": story.state}}},
        "validations": [{"expression": "!object.metadata.name.startsWith('web')", "message": "not this Work"}],
    });
    let binding = json!({"policyName": story.ns, "validationActions": ["Deny"]});
    story.repo.commit(&[(PLAN, &plan("shop", TO_GREEN))]);
    story.sync().exits(0);
    let mut probe = story.work("Deployment");
    story.revert_to(&start);
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        story.install(HUB, &object("v1", kind, "NS", &format!("spec: {spec}")));
    }
    probe["metadata"] = json!({"name": "web-probe", "labels": {"homeward.dev/installation": story.state}});
    eventually("the policy is in force", || story.clusters.dry_create(HUB, "karmada-es-green", &probe).is_err());

    story.repo.commit(&[(PLAN, &moving(""))]);
    story.sync_stalls("not this Work");
    assert_eq!(story.replicas(BLUE), 2);
    story.revert_to(&start);
}

#[test]
fn a_revert_overtakes_a_backlog_on_the_same_cluster() {
    const BACKLOG: usize = 320;
    let (story, _) = Story::moved("");
    let is_slow = Arc::new(AtomicBool::new(true));
    let admission_is_slow = is_slow.clone();
    story.validate(BLUE, move |object| {
        if object["kind"] == "ConfigMap" && admission_is_slow.load(Relaxed) {
            std::thread::sleep(Duration::from_secs(1));
        }
        None
    });
    let bulk = plan("bulk", "targets: [{cluster: blue}]");
    story.repo.commit(&[("bulk/plan.yaml", &bulk), ("bulk/manifests/all.yaml", &config_maps(BACKLOG))]);
    let _daemon = story.daemon();
    let created = || story.clusters.list(BLUE, "ConfigMap", &story.ns).len();
    eventually("the backlog is under way", || created() > 10);

    story.repo.remove(PLAN).commit(&[]);
    eventually("the source is woken", || story.replicas(BLUE) == 2);
    assert!(created() < BACKLOG * 3 / 4);
    is_slow.store(false, Relaxed);
    eventually("the backlog is done", || story.status("bulk")["phase"] == "Ready");
    story.repo.remove("bulk").commit(&[]);
    eventually("the hub is empty", || story.hub_is_empty());
}

/// The backlog has records on all 32 pages. Each page takes longer than the others stand still for a revert.
#[test]
fn a_revert_overtakes_a_large_write_to_the_ledger() {
    let (story, _) = Story::moved("");
    let (is_slow, pages) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicUsize::new(0)));
    let (hub_is_slow, pages_begun) = (is_slow.clone(), pages.clone());
    story.hold_up_the_ledger(move || {
        pages_begun.fetch_add(1, Relaxed);
        if hub_is_slow.load(Relaxed) {
            std::thread::sleep(Duration::from_secs(2));
        }
    });
    let bulk = plan("bulk", "targets: [{cluster: blue}]");
    story.repo.commit(&[("bulk/plan.yaml", &bulk), ("bulk/manifests/all.yaml", &config_maps(320))]);
    let _daemon = story.daemon();
    eventually("the large write is under way", || pages.load(Relaxed) >= 4);

    story.repo.remove(PLAN).commit(&[]);
    eventually("the source is woken", || story.replicas(BLUE) == 2);
    let begun = pages.load(Relaxed);
    assert!(begun < 32, "the revert waited for {begun} pages");
    is_slow.store(false, Relaxed);
    eventually("the backlog is done", || story.status("bulk")["phase"] == "Ready");
    assert_eq!(story.works().len(), 320);
    story.repo.remove("bulk").commit(&[]);
    eventually("the hub is empty", || story.hub_is_empty());
}

/// Together they are more than one page of a list may have, and more than is kept in memory.
#[test]
fn large_objects_are_taken_over_and_restored_whole_and_never_reach_the_disk_as_they_are() {
    let mut story = Story::new();
    let large = |number: usize, word: &str| {
        let data = json!({"text": format!("{word}-{number} ").repeat(90_000)});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("large-{number}")}, "data": data})
    };
    story.create(GREEN, "");
    for number in 0..10 {
        story.clusters.create(GREEN, &story.ns, &large(number, "hunter1"));
        story.repo.write(&format!("shop/manifests/{number}.json"), &large(number, "hunter2").to_string());
    }
    let start = story.snapshot();
    story.repo.commit(&[(PLAN, &plan("shop", &format!("{TO_GREEN}, {OVERWRITE}")))]);
    let daemon = story.daemon();
    story.await_phase("Ready");
    assert!(story.get(GREEN, "ConfigMap/large-9")["data"] == large(9, "hunter2")["data"]);
    let open_files =
        std::fs::read_dir(format!("/proc/{}/fd", daemon.child.id())).unwrap().map(|file| file.unwrap().path());
    let has_no_name =
        |file: &std::path::PathBuf| file.read_link().is_ok_and(|to| to.to_string_lossy().ends_with("(deleted)"));
    let shelf: Vec<u8> = open_files.filter(has_no_name).flat_map(|file| std::fs::read(file).unwrap()).collect();
    assert!(shelf.len() > 9_000_000 && !String::from_utf8_lossy(&shelf).contains("hunter"));
    daemon.stop().exits(0);

    // With no folder for that file, all stays in memory.
    story.variables.insert("TMPDIR", "/nowhere".into());
    story.sync().exits(0).says("set TMPDIR");
    story.variables.clear();
    story.repo.revert();
    story.sync().exits(0);
    assert!(story.snapshot() == start && story.hub_is_empty());
}
