//! One example for each gate, under the gate's own name. `stages` has those for the cutover's approval and delay.

use super::{
    harness::Example,
    manifests::{DEPLOY, MOVE, MOVE_AND_DELETE, config_map, deployment, deployment_with_a_volume, webhook},
};
use crate::{
    object::ObjectId,
    state::{Change, Check, Finding, Severity},
};

const NOTHING: [&str; 0] = [];
const TWO_WAVES: &str = "targets: [{cluster: green}, {cluster: red, wave: 1}]";
/// Open from 01:00 to 02:00. An example begins at midnight.
const WINDOW: &str = "windows: [{kind: Allow, schedule: '0 1 * * *', duration: 1h}]";

#[test]
fn version_is_stored() {
    let mut example = Example::moving(MOVE, &[deployment("web")]);

    let first_pass = example.plan();
    assert!(matches!(first_pass.ledger[..], [Change::Plan(..)]));
    assert!(first_pass.batches.is_empty());
    assert_eq!(
        example.why_not("green", "web"),
        "storing the plan's state, before the next step for Deployment shop/web on green"
    );
}

#[test]
fn cluster_is_not_suspended() {
    let suspended = format!("{MOVE}, suspension: {{dispatchingOnClusters: {{clusterNames: [blue]}}}}");
    let mut example = Example::moving(&suspended, &[deployment("web")]);
    assert_eq!(example.run_to_the_end(), ["write a Work for web on green"]);
    assert_eq!(example.why_not("blue", "web"), "Deployment shop/web on blue waits until blue is resumed");

    example.commit("shop", MOVE, &[deployment("web")]);
    assert_eq!(example.run(), ["stop web on blue"]);
}

#[test]
fn plan_has_no_conflict() {
    let mut example = Example::moving(TWO_WAVES, &[deployment("web"), config_map("settings")]);
    example.run();

    // Someone else's Deployment turns up on red while the first wave is starting.
    example.given("red", &[deployment("web")]);
    example.pods_settle("green", "web");
    assert_eq!(example.run(), NOTHING);
    assert_eq!(
        example.why_not("red", "settings"),
        "ConfigMap shop/settings on red is not written until it is clear that Deployment shop/web on red can be too"
    );
}

#[test]
fn its_turn_has_come_after_the_earlier_wave() {
    let mut example = Example::moving(TWO_WAVES, &[deployment("web")]);
    assert_eq!(example.run(), ["write a Work for web on green"]);
    assert_eq!(example.why_not("red", "web"), "Deployment shop/web on red waits for another wave");

    example.pods_settle("green", "web");
    assert_eq!(example.run(), ["write a Work for web on red"]);
}

#[test]
fn its_turn_has_come_after_the_plan_that_it_depends_on() {
    let mut example = Example::new();
    example.commit("database", DEPLOY, &[deployment("db")]);
    example.commit("shop", &format!("{DEPLOY}, dependsOn: [database]"), &[deployment("web")]);
    assert_eq!(example.run(), ["write a Work for db on green"]);
    assert_eq!(
        example.why_not("green", "web"),
        "waiting for the plan database, which this one depends on, to be healthy"
    );

    example.pods_settle("green", "db");
    assert_eq!(example.run(), ["write a Work for web on green"]);
}

#[test]
fn its_turn_has_come_in_a_window() {
    let mut example = Example::moving(&format!("{MOVE}, {WINDOW}"), &[deployment("web")]);
    assert_eq!(example.run(), NOTHING);
    assert_eq!(example.why_not("green", "web"), "waiting for a window; the next opens at 2027-01-01T01:00:00Z");

    example.seconds_pass(3600);
    assert_eq!(example.run(), ["write a Work for web on green"]);
}

#[test]
fn earlier_tiers_are_applied() {
    let mut example = Example::moving(DEPLOY, &[deployment("web"), config_map("settings")]);
    example.run_until_the_first_write();
    assert_eq!(
        example.why_not("green", "web"),
        "Deployment shop/web on green waits until ConfigMap shop/settings on green is applied"
    );
}

#[test]
fn webhook_has_its_pods() {
    let mut example = Example::moving(DEPLOY, &[deployment("web"), webhook("check")]);
    assert_eq!(example.run(), ["write a Work for web on green"]);
    assert_eq!(
        example.why_not("green", "check"),
        "ValidatingWebhookConfiguration check on green waits until Deployment shop/web on green has pods, which the \
         webhook would refuse"
    );

    example.pods_settle("green", "web");
    assert_eq!(example.run(), ["write a Work for check on green"]);
}

#[test]
fn no_step_is_stopped() {
    let mut example = Example::moving(MOVE, &[deployment("web"), deployment_with_a_volume("db")]);
    assert_eq!(example.run_to_the_end(), ["write a Work for db on green", "write a Work for web on green"]);
    assert_eq!(example.why_not("blue", "db"), "held: VolumeData");
    assert_eq!(
        example.why_not("blue", "web"),
        "Deployment shop/web on blue stays until Deployment shop/db on blue can go on, since a plan goes down whole \
         or not at all"
    );

    example.approve("shop");
    assert_eq!(example.run(), ["stop db on blue", "stop web on blue"]);
}

/// `plan_may_go_on` is what passes this answer on to each of the plan's steps.
#[test]
fn incoming_side_is_up() {
    let mut example = Example::moving(MOVE, &[deployment("web"), deployment("api")]);
    example.run();

    // The copy of `web` is ready, but `web` may call `api`.
    example.pods_settle("green", "web");
    example.pods_crash("green", "api");
    assert_eq!(example.run(), NOTHING);
    assert_eq!(
        example.why_not("blue", "web"),
        "waiting for Deployment shop/api on green to be healthy: 0 of 3 replicas are available"
    );
}

#[test]
fn no_blocked_plan_replaces_it() {
    let mut example = Example::new();
    example.given("blue", &[deployment("web")]);
    // Red has a `web` of its own, so the plan that wants to put one there is blocked.
    example.given("red", &[deployment("web")]);
    example.commit("shop", MOVE, &[deployment("web")]);
    example.commit("second-region", "targets: [{cluster: red}]", &[deployment("web")]);

    assert_eq!(example.run_to_the_end(), ["write a Work for web on green"]);
    assert_eq!(
        example.why_not("blue", "web"),
        "Deployment shop/web on blue stays until the plan second-region, which takes its place, can go ahead"
    );
}

#[test]
fn outgoing_side_could_go() {
    let suspension = "suspension: {dispatchingOnClusters: {clusterNames: [blue]}}";
    let manual = format!("{MOVE}, cutover: {{approval: Manual}}, {suspension}");
    let mut example = Example::moving(&manual, &[deployment("web")]);
    example.run_to_the_end();

    // Nobody is asked to move traffic while blue could not be stopped afterwards.
    let plans = example.plan().plans;
    assert!(plans.values().all(|report| report.progress.holds.is_empty()));
    assert_eq!(example.status("shop").1, "Verify");
}

#[test]
fn window_is_open() {
    let mut example = Example::moving(&format!("{MOVE}, {WINDOW}"), &[deployment("web")]);
    example.seconds_pass(3600);
    assert_eq!(example.run(), ["write a Work for web on green"]);

    // The pods take so long to start that the window has shut.
    example.seconds_pass(3600);
    example.pods_settle("green", "web");
    assert_eq!(example.run(), NOTHING);
    assert_eq!(example.why_not("blue", "web"), "waiting for a window; the next opens at 2027-01-02T01:00:00Z");
}

#[test]
fn no_source_is_gone() {
    let mut example = Example::moving(MOVE, &[deployment("web")]);
    example.run_to_the_end();

    example.someone_deletes("blue", "web");
    example.revert("shop");
    assert_eq!(example.run(), NOTHING);
    assert_eq!(example.why_not("green", "web"), "held: SourceGone");
}

#[test]
fn dependents_have_gone() {
    let mut example = Example::new();
    example.given("blue", &[deployment("db"), deployment("web")]);
    example.commit("database", MOVE, &[deployment("db")]);
    example.commit("shop", &format!("{MOVE}, dependsOn: [database]"), &[deployment("web")]);
    example.run();
    example.pods_settle("green", "db");
    assert_eq!(example.run(), ["write a Work for web on green"]);
    assert_eq!(example.why_not("blue", "db"), "waiting for the plan shop, which depends on this one, to go first");

    example.pods_settle("green", "web");
    assert_eq!(example.run_to_the_end(), ["stop web on blue", "stop db on blue"]);
}

#[test]
fn later_waves_have_gone() {
    let mut example = Example::moving(TWO_WAVES, &[deployment("web")]);
    example.run_to_the_end();

    example.revert("shop");
    assert_eq!(
        example.run(),
        ["drop the Work for web on red", "delete web on red", "drop the Work for web on green", "delete web on green"]
    );
}

#[test]
fn earlier_objects_have_gone() {
    let mut example = Example::moving(MOVE_AND_DELETE, &[config_map("settings"), deployment("web")]);
    example.run();

    example.pods_settle("green", "web");
    assert_eq!(example.run(), ["delete web on blue", "delete settings on blue"]);
}

#[test]
fn cluster_has_been_surveyed() {
    let mut example = Example::moving(MOVE, &[deployment("web")]);
    example.answers_surveys = false;
    assert_eq!(example.run_to_the_end(), ["write a Work for web on green"]);
    assert_eq!(example.why_not("blue", "web"), "reading blue for what depends on Deployment shop/web");

    example.answers_surveys = true;
    assert_eq!(example.run(), ["stop web on blue"]);
}

#[test]
fn source_is_no_longer_needed() {
    let mut example = Example::moving(MOVE, &[deployment("web")]);
    example.run_to_the_end();
    example.revert("shop");
    example.run();

    // Blue is healthy again, and green is kept up for a moment longer.
    example.answers_surveys = false;
    example.pods_settle("blue", "web");
    example.run();
    assert_eq!(
        example.why_not("blue", "web"),
        "Deployment shop/web on blue is watched until the copies that it replaces have gone"
    );
}

/// The ConfigMaps `upper` and `lower` stand for two managers of the source.
fn with_two_managers() -> Example {
    let pause = |name: &str| {
        format!(
            "{{target: {{apiVersion: v1, kind: ConfigMap, namespace: shop, name: {name}}}, patch: 'data: {{paused: x}}'}}"
        )
    };
    let pauses = format!("ScaleToZero, pause: [{}, {}]", pause("upper"), pause("lower"));
    let mut example = Example::moving(&MOVE.replace("ScaleToZero", &pauses), &[deployment("web")]);
    example.given("blue", &[config_map("upper"), config_map("lower")]);
    example
}

#[test]
fn some_plan_is_retiring() {
    let mut example = with_two_managers();
    assert_eq!(example.run(), ["write a Work for web on green"]);

    example.pods_settle("green", "web");
    assert_eq!(example.run()[0], "pause upper on blue");
}

#[test]
fn earlier_pauses_are_in_effect() {
    let steps = with_two_managers().run_to_the_end();
    assert_eq!(steps[1..], ["pause upper on blue", "pause lower on blue", "stop web on blue"]);
}

#[test]
fn sources_have_woken() {
    let mut example = with_two_managers();
    example.run_to_the_end();

    example.revert("shop");
    assert_eq!(example.run(), ["wake web on blue", "resume lower on blue", "resume upper on blue"]);
}

fn a_missing_class() -> Finding {
    let key = ObjectId::of(&deployment("web")).on(&"green".into());
    Finding::new(Severity::Blocker, Check::PriorityClass, key, "green has no PriorityClass urgent")
}

#[test]
fn findings_have_been_shown() {
    let mut example = Example::moving(MOVE, &[deployment("web")]);
    let unchecked = example.plan_before_any_preflight();
    assert!(unchecked.batches.is_empty());
    assert_eq!(Vec::from_iter(unchecked.preflights.values().flatten().map(|one| one.target.as_str())), ["green"]);

    // A blocker does not keep the target from coming up.
    example.findings = vec![a_missing_class()];
    assert_eq!(example.run(), ["write a Work for web on green"]);
}

#[test]
fn nothing_is_certain_to_fail() {
    let blocked = || {
        let mut example = Example::moving(MOVE, &[deployment("web")]);
        example.findings = vec![a_missing_class()];
        assert_eq!(example.run_to_the_end(), ["write a Work for web on green"]);
        assert_eq!(example.why_not("blue", "web"), "held: Blocker");
        example
    };

    let mut mended = blocked();
    mended.findings.clear();
    mended.seconds_pass(10);
    assert_eq!(mended.run(), ["stop web on blue"]);

    let mut approved = blocked();
    approved.approve("shop");
    assert_eq!(approved.run(), ["stop web on blue"]);

    // Going back is never checked.
    approved.revert("shop");
    assert_eq!(approved.run_to_the_end().first().unwrap(), "wake web on blue");
}
