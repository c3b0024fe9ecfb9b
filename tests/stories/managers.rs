//! The tools that manage a source are paused before it stops, and resumed once it has woken.

use serde_json::{Value, json};

use crate::harness::{stand_ins::*, *};

const ARGO_TARGET: &str = "{apiVersion: argoproj.io/v1alpha1, kind: Application, name: shop}";
const SKIP: &str = "{metadata: {annotations: {argocd.argoproj.io/skip-reconcile: \"true\"}}}";

fn pausing(pauses: &[&str]) -> String {
    format!("source: {{cluster: blue, retire: ScaleToZero, pause: [{}]}}, {TO_GREEN}", pauses.join(", "))
}

fn pause_on_red(patch: &str) -> String {
    format!("{{cluster: red, target: {ARGO_TARGET}, patch: '{patch}'}}")
}

/// Without what changes with every write.
fn content(story: &Story, cluster: &str, object: &str) -> Value {
    let object = story.get(cluster, object);
    json!([object["metadata"]["annotations"], object["spec"]])
}

fn argo_is_paused(story: &Story) -> bool {
    annotation(&story.get(RED, APPLICATION), SKIP_RECONCILE) == "true"
}

#[track_caller]
fn assert_blue_stays_down(story: &Story) {
    for_a_while("blue stays down", || story.pods_of(BLUE, "web").is_empty());
    story.sync().exits(0);
}

#[track_caller]
fn assert_in_order(log: &str, lines: &[&str]) {
    let places: Vec<Option<usize>> = lines.iter().map(|line| log.find(line)).collect();
    assert!(places.iter().all(Option::is_some) && places.is_sorted(), "not in the order {lines:?}:\n{log}");
}

/// The shop is running on blue, however it got there. Returns the clusters as they are.
fn ready(story: &Story) -> Snapshot {
    story.create(GREEN, "");
    story.await_pods(BLUE, "web", 2);
    story.contents()
}

#[test]
fn flux_is_kept_off_the_stopped_workload_alone_and_manages_it_again_after_a_revert() {
    let story = Story::new();
    let _flux = story.flux(&shop());
    let start = ready(&story);
    story.declare(MOVE, &shop());
    assert!(story.actions(1).contains(&"Pause blue Deployment/web".into()));
    story.sync().exits(0);
    assert_blue_stays_down(&story);
    assert_eq!(content(&story, BLUE, KUSTOMIZATION), json!([null, {"interval": "1m"}]));
    assert!(annotation(&story.get(GREEN, "Deployment/web"), FLUX_RECONCILE).is_null());

    story.repo.revert();
    assert_in_order(&story.sync().exits(0).err, &["wake Deployment", "resume Deployment"]);
    story.assert_restored(&start);
    // `kubectl rollout undo` would copy the annotation back from there.
    assert!(
        story.clusters.list(BLUE, "ReplicaSet", &story.ns).iter().all(|set| annotation(set, FLUX_RECONCILE).is_null())
    );
    story.patch(BLUE, "Deployment/web", "spec: {replicas: 1}");
    eventually("Flux repairs it", || story.replicas(BLUE) == 2);
}

#[test]
fn a_kustomization_is_suspended_while_its_objects_are_deleted_even_through_a_rename() {
    let story = Story::new();
    let _flux = story.flux(&shop());
    let start = ready(&story);
    story.declare(MOVE_AND_DELETE, &shop());
    let warnings = story.run("diff").exits(1).out;
    assert_eq!(warnings.matches("is suspended as a whole").count(), 1, "{warnings}");
    story.sync().exits(0);
    story.repo.commit(&[(PLAN, &plan("store", MOVE_AND_DELETE))]);
    story.sync().exits(0);
    assert_blue_stays_down(&story);

    story.repo.remove(PLAN).commit(&[]);
    assert_in_order(&story.sync().exits(0).err, &["recreate Deployment", "resume Kustomization"]);
    story.assert_restored(&start);
    assert_eq!(content(&story, BLUE, KUSTOMIZATION), json!([null, {"interval": "1m"}]));
}

#[test]
fn a_helm_release_is_suspended_and_its_kustomization_does_not_take_that_back() {
    let story = Story::new();
    let _flux = story.flux(&story.tools_object(HELM_RELEASE, "suspend: false"));
    let _helm = story.flux_helm(&shop());
    let start = ready(&story);
    story.declare(MOVE, &shop());
    story.sync().exits(0);
    assert_blue_stays_down(&story);
    assert_eq!(story.get(BLUE, HELM_RELEASE)["spec"]["suspend"], true);

    story.repo.revert();
    story.sync().exits(0);
    story.assert_restored(&start);
    assert_eq!(content(&story, BLUE, HELM_RELEASE), json!([null, {"suspend": false}]));
}

#[test]
fn the_last_writes_of_reconciles_that_were_under_way_are_undone_once() {
    let story = Story::new();
    let flux = (story.flux(&story.tools_object(HELM_RELEASE, "suspend: false")), story.flux_helm(&shop()));
    let start = ready(&story);
    drop(flux);
    story.declare(MOVE, &shop());
    story.sync().exits(0);

    let write_late = || {
        story.patch_as(BLUE, "kustomize-controller", HELM_RELEASE, "spec: {suspend: false}");
        story.patch_as(BLUE, "helm-controller", "Deployment/web", "spec: {replicas: 2}");
    };
    write_late();
    assert_in_order(&story.sync().exits(0).err, &["pause HelmRelease", "stop Deployment"]);
    assert_eq!(story.replicas(BLUE), 0);

    write_late();
    story.sync().exits(3).says("Blocked");
    assert_eq!((story.replicas(BLUE), &story.get(BLUE, HELM_RELEASE)["spec"]["suspend"]), (json!(2), &json!(false)));

    story.repo.revert();
    story.sync().exits(0);
    story.assert_restored(&start);
    assert_eq!(content(&story, BLUE, HELM_RELEASE), json!([null, {"suspend": false}]));
}

#[test]
fn a_source_that_a_late_reconcile_creates_again_is_deleted_again_and_comes_back_on_a_revert() {
    let story = Story::new();
    let flux = story.flux(&shop());
    let start = ready(&story);
    drop(flux);
    story.declare(MOVE_AND_DELETE, &shop());
    story.sync().exits(0);

    story.flux_applies(&shop());
    story.sync().exits(0);
    assert!(!story.has(BLUE, "Deployment/web"));

    story.repo.revert();
    story.sync().exits(0);
    story.assert_restored(&start);
}

#[test]
fn a_helm_release_that_a_person_had_suspended_stays_suspended() {
    let story = Story::new();
    story.create(BLUE, &story.tools_object(HELM_RELEASE, ""));
    let _helm = story.flux_helm(&shop());
    story.patch(BLUE, HELM_RELEASE, "spec: {suspend: true}");
    ready(&story);
    story.declare(MOVE, &shop());
    story.sync().exits(0);
    story.repo.revert();
    story.sync().exits(0);
    assert_eq!(content(&story, BLUE, HELM_RELEASE), json!([null, {"suspend": true}]));
}

#[test]
fn keda_is_paused_and_the_source_wakes_at_the_count_that_it_had() {
    for is_in_the_plan in [false, true] {
        let story = Story::new();
        let scaled_object = story.tools_object(SCALED_OBJECT, "scaleTargetRef: {name: web}");
        story.create(BLUE, &join(&[&shop(), &scaled_object]));
        let _keda = [story.keda(BLUE), story.keda(GREEN)];
        let start = ready(&story);
        story.declare(MOVE, &if is_in_the_plan { join(&[&shop(), &scaled_object]) } else { shop() });
        assert_in_order(&story.sync().exits(0).err, &["pause ScaledObject", "stop Deployment"]);
        assert_blue_stays_down(&story);

        story.repo.revert();
        story.sync().exits(0);
        story.assert_restored(&start);
        assert!(story.get(BLUE, SCALED_OBJECT)["metadata"]["annotations"].is_null());
    }
}

#[test]
fn the_diff_gives_the_pause_for_argo_cd_and_pasting_it_unblocks_the_move() {
    let story = Story::new();
    let _argo = story.argo_cd(BLUE, BLUE, &shop());
    let start = ready(&story);
    story.declare(MOVE, &shop());
    let diff = story.run("diff -o json").exits(1).json();
    let dangers: Vec<&Value> =
        diff["dangers"].as_array().unwrap().iter().filter(|danger| danger["kind"] == "NotPaused").collect();
    assert_eq!(dangers.len(), 1, "{diff:#}");
    let to_paste = text(&dangers[0]["message"]).split_once("runs on: ").unwrap().1;

    let daemon = story.daemon();
    story.await_message("argocd-controller brought it back; add that tool to source.pause");
    daemon.stop();
    story.declare(&format!("source: {{cluster: blue, retire: ScaleToZero, {to_paste}}}, {TO_GREEN}"), &shop());
    assert!(!story.run("diff").exits(1).out.contains("Not paused"));
    story.sync().exits(0);
    assert_blue_stays_down(&story);

    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    story.assert_restored(&start);
}

#[test]
fn promote_pauses_an_application_on_another_cluster_and_the_application_set_above_it() {
    let story = Story::new();
    let _argo = story.argo_cd(RED, BLUE, &shop());
    let _set = story.application_set(RED);
    // An Application of the same name on the source, in another namespace, is not the one.
    let other = Story::new();
    other.create(BLUE, &other.tools_object(APPLICATION, ""));
    let start = ready(&story);
    let managers = || [APPLICATION, APPLICATION_SET].map(|manager| content(&story, RED, manager));
    let untouched = managers();
    story.run("promote -C blue -n NS --all --to green --name shop --out shop").exits(0);
    story.repo.commit(&[]);
    story.sync().exits(0);
    assert_eq!(managers(), untouched, "a source that is kept needs no pause");
    assert!(!story.get(GREEN, "Deployment/web")["metadata"]["annotations"].to_string().contains("argocd"));

    let promoted = std::fs::read_to_string(story.repo.folder.join(PLAN)).unwrap();
    story.repo.commit(&[(PLAN, &promoted.replace("Keep", "ScaleToZero"))]);
    story.run("diff").exits(1).says("On red: pause 2.");
    assert_in_order(&story.sync().exits(0).err, &["pause ApplicationSet", "pause Application ", "stop Deployment"]);
    assert_blue_stays_down(&story);

    story.repo.revert();
    assert_in_order(&story.sync().exits(0).err, &["wake Deployment", "resume Application ", "resume ApplicationSet"]);
    assert_eq!(managers(), untouched);
    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    story.assert_restored(&start);
}

#[test]
fn a_pause_waits_for_the_cutover_and_for_a_running_sync_and_may_be_a_list_of_operations() {
    let story = Story::new();
    let _argo = story.argo_cd(RED, BLUE, &shop());
    ready(&story);
    let untouched = content(&story, RED, APPLICATION);
    let pause = pause_on_red("[{op: add, path: /spec/syncPolicy/automated/enabled, value: false}]");
    story.declare(&format!("{}, cutover: {{approval: Manual}}", pausing(&[&pause])), &shop());
    story.run("diff --base HEAD~1").exits(1).says("What the JSON 6902 pauses of shop change");
    story.sync_holds("Cutover");
    assert_eq!(content(&story, RED, APPLICATION), untouched);

    let operation = |phase: &str| {
        story.patch(RED, &format!("{APPLICATION}/status"), &format!("status: {{operationState: {{phase: {phase}}}}}"))
    };
    operation("Running");
    story.run("approve shop").exits(0);
    story.sync_stalls("to finish its sync");
    assert_eq!(story.replicas(BLUE), 2);
    operation("Succeeded");
    story.sync().exits(0);
    assert_blue_stays_down(&story);
    story.run("baselines shop").exits(0).says("kind: Application");

    story.repo.revert();
    story.sync_holds("Cutover");
    assert_eq!(content(&story, RED, APPLICATION), untouched);
}

#[test]
fn nothing_stops_while_a_pause_names_nothing_does_not_fit_or_is_undone() {
    let story = Story::new();
    let _argo = story.argo_cd(RED, BLUE, &shop());
    ready(&story);
    let cases = [
        (pause_on_red(SKIP).replace("name: shop", "name: shopp"), "is to be paused, and is not on red"),
        (pause_on_red("[{op: remove, path: /spec/nothing}]"), "does not fit it"),
    ];
    for (pause, message) in cases {
        story.declare(&pausing(&[&pause]), &shop());
        story.sync().exits(3).says(message);
        assert_eq!(story.replicas(BLUE), 2);
    }
    story.declare(&pausing(&[&pause_on_red(SKIP)]), &shop());
    story.sync().exits(0);
    let _set = story.application_set(RED);
    story.sync().exits(3).says("was paused, and").says("add what manages it to source.pause");

    for (patch, error) in [
        ("5", "write a mapping to merge"),
        ("{status: {a: 1}}", "/status/a cannot be patched"),
        ("{}", "changes nothing"),
    ] {
        story.declare(&pausing(&[&pause_on_red(patch)]), &shop());
        story.run("validate").exits(2).says("shop/plan.yaml:4:").says(error);
    }
}

/// The shop and a second plan, `api`, whose sources one Application manages. Each has these pauses.
fn two_plans(shops: &str, apis: &str) -> (Story, Controller) {
    let story = Story::new();
    let api = workload("Deployment", "api", "app:1", "replicas: 1", "");
    let argo = story.argo_cd(RED, BLUE, &join(&[&shop(), &api]));
    ready(&story);
    story.repo.write("api/plan.yaml", &plan("api", apis));
    story.repo.write("api/manifests/all.yaml", &api);
    story.declare(shops, &shop());
    (story, argo)
}

#[test]
fn a_pause_that_plans_share_waits_for_neither_cutover_and_lasts_until_the_last_lets_go() {
    let spec = pausing(&[&pause_on_red(SKIP)]);
    let (story, _argo) = two_plans(&spec, &format!("{spec}, cutover: {{approval: Manual}}"));
    story.sync().exits(3);
    assert_eq!([&story.status("shop")["phase"], &story.status("api")["phase"]], ["Ready", "Held"]);
    story.run("approve api").exits(0);
    story.sync().exits(0);

    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    assert!(argo_is_paused(&story) && story.replicas(BLUE) == 2);
    story.repo.remove("api/plan.yaml").commit(&[]);
    story.sync().exits(3);
    story.run("approve api").exits(0);
    story.sync().exits(0);
    assert!(!argo_is_paused(&story) && story.hub_is_empty());
}

#[test]
fn plans_may_borrow_different_fields_and_those_of_a_finalized_one_stay() {
    let final_spec = format!("{}, finalized: true", pausing(&[&pause_on_red(SKIP)]));
    let (story, _argo) = two_plans(&final_spec, &pausing(&[&pause_on_red("{spec: {note: moving}}")]));
    story.sync().exits(0).says("stays when the plan is finished");
    assert_eq!(story.get(RED, APPLICATION)["spec"]["note"], "moving");

    story.repo.remove(PLAN).commit(&[]);
    story.sync().exits(0);
    story.repo.remove("api/plan.yaml").commit(&[]);
    story.sync().exits(0);
    let application = story.get(RED, APPLICATION);
    assert_eq!(application["metadata"]["annotations"], json!({SKIP_RECONCILE: "true"}));
    assert!(application["spec"]["note"].is_null() && story.replicas(BLUE) == 0 && story.hub_is_empty());
}

#[test]
fn finishing_leaves_the_pause_and_says_so() {
    let story = Story::new();
    let _argo = story.argo_cd(RED, BLUE, &shop());
    ready(&story);
    story.declare(&format!("{}, finalized: true", pausing(&[&pause_on_red(SKIP)])), &shop());
    story.sync().exits(0);
    story.repo.remove(PLAN).commit(&[]);
    for diff in ["diff", "diff --base HEAD~1"] {
        story.run(diff).exits(1).says("it stays paused");
    }
    story.sync().exits(0);
    assert!(argo_is_paused(&story) && story.replicas(BLUE) == 0 && story.hub_is_empty());
    story.assert_unmarked(RED, APPLICATION);
}

#[test]
fn a_manager_is_resumed_from_its_stamp_after_the_hub_is_lost() {
    let story = Story::new();
    let _argo = story.argo_cd(RED, BLUE, &shop());
    ready(&story);
    let untouched = content(&story, RED, APPLICATION);
    story.declare(&pausing(&[&pause_on_red(SKIP)]), &shop());
    story.sync().exits(0);
    story.pages().iter().for_each(|page| page.delete(&story));
    story.clusters.delete(HUB, "ConfigMap", &story.state, "ledger");
    story.sync().exits(0);

    story.repo.revert();
    story.sync().exits(0);
    assert_eq!((content(&story, RED, APPLICATION), story.replicas(BLUE)), (untouched, json!(2)));
}
