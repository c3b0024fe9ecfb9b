//! Health needs evidence: silence is not health, and a source is not retired while its pods run.

use crate::harness::*;

const READY: &str = "status: {observedGeneration: 1, conditions: [{type: Ready, status: 'True'}]}";

#[test]
fn a_custom_resource_that_no_controller_answers_does_not_replace_one_that_is_ready() {
    let story = Story::new();
    story.define(&widgets());
    story.create(BLUE, &widget("size: 1"));
    story.patch(BLUE, &format!("{WIDGET}/status"), READY);
    story.create(GREEN, "");

    story.declare(MOVE_AND_DELETE, &widget("size: 1"));
    story.sync_stalls("no controller has answered");
    assert!(story.has(BLUE, WIDGET));

    story.patch(GREEN, &format!("{WIDGET}/status"), READY);
    story.sync().exits(0);
    assert!(!story.has(BLUE, WIDGET));
}

#[test]
fn a_healthy_copy_need_not_be_in_the_phase_of_the_sick_one_that_it_replaces() {
    let status = |phase: &str, ready: &str| {
        format!("status: {{phase: {phase}, conditions: [{{type: Ready, status: '{ready}'}}]}}")
    };
    let story = Story::new();
    story.define(&widgets());
    story.create(BLUE, &widget("size: 1"));
    story.patch(BLUE, &format!("{WIDGET}/status"), &status("Failing over", "False"));
    story.declare(MOVE_AND_DELETE, &widget("size: 1"));
    story.sync_stalls("no controller has answered");

    story.patch(GREEN, &format!("{WIDGET}/status"), &status("Cluster in healthy state", "True"));
    story.sync().exits(0);
    assert!(!story.has(BLUE, WIDGET));
}

/// An object of this kind is on green at generation 2. Blue's stays while green's reports `sick`, and is deleted
/// once it reports `well`.
#[track_caller]
fn the_source_stays_until_it_heals(kind: &str, sick: &str, well: &str) {
    let story = Story::new();
    let manifest = |size: u8| object("NS.example/v1", kind, "web", &format!("spec: {{size: {size}}}"));
    let name = format!("{kind}.NS.example/web");
    story.define(&custom_kind(kind, &[("v1", ANY_FIELDS)]));
    story.create(BLUE, &manifest(1));
    story.create(GREEN, "");
    for size in [1, 2] {
        story.declare(&MOVE.replace("ScaleToZero", "Keep"), &manifest(size));
        story.sync().exits(0);
    }
    assert_eq!(story.get(GREEN, &name)["metadata"]["generation"], 2);

    story.patch(GREEN, &format!("{name}/status"), &format!("status: {sick}"));
    story.declare(MOVE_AND_DELETE, &manifest(2));
    story.sync_stalls("to be healthy");
    assert!(story.has(BLUE, &name));

    story.patch(GREEN, &format!("{name}/status"), &format!("status: {well}"));
    story.sync().exits(0);
    assert!(!story.has(BLUE, &name));
}

/// As an Argo Rollout reports it: the generation is a string, and it is Available even when it is Degraded.
fn rollout(generation: u8, phase: &str) -> String {
    format!("{{observedGeneration: '{generation}', phase: {phase}, conditions: [{{type: Available, status: 'True'}}]}}")
}

#[test]
fn an_old_generation_is_old_even_if_it_is_written_as_a_string() {
    the_source_stays_until_it_heals("Rollout", &rollout(1, "Healthy"), &rollout(2, "Healthy"));
}

#[test]
fn a_degraded_rollout_is_not_healthy_though_it_is_available() {
    the_source_stays_until_it_heals("Rollout", &rollout(2, "Degraded"), &rollout(2, "Healthy"));
}

fn condition(kind: &str, status: &str) -> String {
    format!("{{type: {kind}, status: '{status}', observedGeneration: 2}}")
}

#[test]
fn a_route_that_its_gateway_has_not_accepted_is_not_healthy() {
    let status = |accepted: &str| {
        let conditions = [condition("Accepted", accepted), condition("ResolvedRefs", "True")].join(", ");
        format!("{{parents: [{{parentRef: {{name: edge}}, conditions: [{conditions}]}}]}}")
    };
    the_source_stays_until_it_heals("HTTPRoute", &status("False"), &status("True"));
}

#[test]
fn a_gateway_that_is_not_programmed_is_not_healthy() {
    let status = |programmed: &str| {
        format!("{{conditions: [{}, {}]}}", condition("Accepted", "True"), condition("Programmed", programmed))
    };
    the_source_stays_until_it_heals("Gateway", &status("False"), &status("True"));
}

#[test]
fn an_openshift_route_that_no_router_has_admitted_is_not_healthy() {
    let status = |admitted: &str| {
        format!("{{ingress: [{{routerName: default, conditions: [{}]}}]}}", condition("Admitted", admitted))
    };
    the_source_stays_until_it_heals("Route", &status("False"), &status("True"));
}

#[test]
fn a_source_is_not_retired_until_its_slowest_pod_is_gone() {
    for spec in [MOVE, MOVE_AND_DELETE] {
        let story = Story::shop();
        let slow = text(&story.pods_of(BLUE, "web")[0]["metadata"]["name"]).to_owned();
        // The simulated node ends a pod at once, so a finalizer stands in for a long shutdown.
        story.patch(BLUE, &format!("Pod/{slow}"), "metadata: {finalizers: [story.example/slow]}");

        story.repo.commit(&[(PLAN, &plan("shop", spec))]);
        let mut sync = story.spawn("sync");
        eventually("the plan names the slow pod", || {
            assert!(sync.is_running(), "sync has ended while the pod still runs");
            let message = story.message();
            message.contains("waiting for the pod") && message.contains(&slow)
        });
        for_a_while("sync is waiting", || sync.is_running());
        assert_eq!(story.status("shop")["phase"], "Progressing");

        story.patch(BLUE, &format!("Pod/{slow}"), "metadata: {finalizers: null}");
        sync.wait().exits(0);
        assert!(story.pods(BLUE).is_empty());
    }
}
