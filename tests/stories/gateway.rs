//! Real requests through a real Traefik to real pods, while the shop moves.

use std::time::Duration;

use serde_json::json;

use crate::harness::{
    gateway::{Answer, BROKEN, Client, Gateway, prometheus},
    *,
};

const PAUSE: Duration = Duration::from_millis(1);
const HOME: &str = "{name: home, service: {name: web, port: 80}, interval: 1s}";

/// Of the next requests, how many in a hundred get this answer.
fn share(client: &Client, is_counted: impl Fn(&Answer) -> bool) -> usize {
    client.next(300).iter().filter(|answer| is_counted(answer)).count() / 3
}

fn failures(answers: &[Answer]) -> Vec<(usize, &Answer)> {
    answers.iter().enumerate().filter(|(_, answer)| matches!(answer, Answer::Failure(_))).collect()
}

/// Who answered before and after it shows at which change of the weights it came.
fn around_the_first_failure(answers: &[Answer]) -> Vec<&Answer> {
    let first = failures(answers).first().map_or(0, |(index, _)| *index);
    answers.iter().skip(first.saturating_sub(10)).take(40).collect()
}

#[track_caller]
fn await_weights(story: &Story, green: usize) {
    eventually(&format!("Traefik has accepted {green}% for green"), || {
        let route = story.get(BLUE, ROUTE);
        let accepted = &route["status"]["parents"][0]["conditions"][0]["observedGeneration"];
        route["spec"]["rules"][0]["backendRefs"][1]["weight"] == green && *accepted == route["metadata"]["generation"]
    });
}

#[test]
#[ignore = "needs real nodes"]
fn a_move_and_its_revert_fail_no_request_and_the_shares_follow_the_steps() {
    let story = OnNodes::new();
    let gateway = Gateway::in_front_of_the_shop(&story);
    let (start, route) = (story.snapshot(), story.get(BLUE, ROUTE)["spec"].take());
    let client = gateway.steady_client(PAUSE);
    let daemon = story.daemon();

    // Traefik may report a route as accepted up to 2 s before it acts on it. The pauses and the delay allow for that.
    let traffic = shifting_on(BLUE, "{weight: 10, pause: 7s}, {weight: 50, pause: 7s}");
    let cutover = format!("cutover: {{{traffic}, checks: [{HOME}], delay: 3s}}");
    let hooks = "hooks: [{name: smoke, at: BeforeCutover, job: smoke.yaml}]";
    let smoke =
        job("smoke", "app:1").replace("name: app,", "name: app, command: [sh, -c, 'wget -O- $WEB_SERVICE_HOST'],");
    story.repo.commit(&[(PLAN, &moving(&format!("{cutover}, {hooks}"))), ("shop/smoke.yaml", &smoke)]);
    for step in [10, 50, 100] {
        await_weights(&story, step);
        eventually(&format!("green answers {step}%"), || {
            let measured = share(&client, |answer| *answer == Answer::From(GREEN));
            assert!(measured <= step + 4, "green answers {measured}% at the step of {step}%");
            measured + 4 >= step
        });
    }
    story.await_phase("Ready");
    assert!(story.serving(BLUE, "web").is_empty());

    story.repo.revert();
    eventually("it is all undone", || story.hub_is_empty());

    // With no hook, check or step in between, the traffic follows hard on the pods' start.
    story.repo.commit(&[(PLAN, &moving(&format!("cutover: {{{}, delay: 3s}}", shifting_on(BLUE, ""))))]);
    story.await_phase("Ready");
    assert_eq!(gateway.ask(), Answer::From(GREEN));
    story.repo.revert();
    eventually("that is undone too", || story.hub_is_empty());

    let still_to_ask = 10_000_usize.saturating_sub(client.answers().len()).max(100);
    assert!(client.next(still_to_ask).iter().all(|answer| *answer == Answer::From(BLUE)));
    let answers = client.answers();
    assert_eq!(failures(&answers), [], "around the first: {:?}", around_the_first_failure(&answers));
    assert_eq!(story.get(BLUE, ROUTE)["spec"], route);
    story.assert_back_at(&start);
    daemon.stop().exits(0);
}

/// A plan whose first step is long enough for `check` to fail in.
fn checked_by(check: &str) -> String {
    let traffic = shifting_on(BLUE, "{weight: 10, pause: 1m}, {weight: 50}");
    moving(&format!("cutover: {{{traffic}, checks: [{check}]}}"))
}

/// Returns the value that the check has failed with.
fn is_caught_at_the_first_step(story: &OnNodes, gateway: &Gateway, plan: &str, on_the_step: impl FnOnce()) -> String {
    let source = || (story.get(BLUE, "Deployment/web")["metadata"]["generation"].take(), story.pods(BLUE));
    let (untouched, route) = (source(), story.get(BLUE, ROUTE)["metadata"]["generation"].as_u64().unwrap());
    let client = gateway.steady_client(PAUSE);
    story.repo.commit(&[(PLAN, plan)]);
    let sync = story.spawn("sync");
    await_weights(story, 10);
    on_the_step();
    sync.wait().exits(3);

    await_weights(story, 0);
    assert_eq!(story.get(BLUE, ROUTE)["metadata"]["generation"], route + 2, "it went to 10% and back");
    eventually("blue answers all", || share(&client, |answer| *answer == Answer::From(BLUE)) == 100);
    let answers = client.answers();
    assert!((1..answers.len() / 10).contains(&failures(&answers).len()));
    assert_eq!(story.serving(GREEN, "web").len(), 2);
    assert_eq!(source(), untouched);
    let status = story.status("shop");
    assert_eq!([&status["phase"], &status["checks"][0]["state"]], ["Failed", "Failing"]);
    text(&status["checks"][0]["value"]).into()
}

#[test]
#[ignore = "needs real nodes"]
fn a_ready_target_that_answers_500_is_caught_by_an_http_check() {
    let story = OnNodes::new();
    let gateway = Gateway::in_front_of_the_shop(&story);
    let break_green = || {
        eventually("green has traffic", || gateway.ask() == Answer::From(GREEN));
        for pod in story.pods_of(GREEN, "web") {
            story.exec(GREEN, text(&pod["metadata"]["name"]), "rm /www/index.html");
        }
    };
    assert_eq!(is_caught_at_the_first_step(&story, &gateway, &checked_by(HOME), break_green), "HTTP 500");

    // A target that is broken already gets no request at all.
    let client = gateway.steady_client(PAUSE);
    story.run("retry shop").exits(0);
    story.sync().exits(3).says("HTTP 500");
    assert_eq!(failures(&client.answers()), []);
}

#[test]
#[ignore = "needs real nodes"]
fn a_ready_target_that_answers_500_is_caught_by_prometheus() {
    let story = OnNodes::new();
    let gateway = Gateway::in_front_of_the_shop(&story);
    prometheus(&story);
    let query = "query: 'sum(http_errors_total{job=\"web\"}) or vector(0)', max: 5";
    let check = format!("{{name: errors, service: {{name: prometheus, port: 9090}}, {query}, interval: 1s}}");
    let plan = checked_by(&check).replace("{cluster: green}", &format!("{{cluster: green, patches: [{BROKEN}]}}"));
    let value = is_caught_at_the_first_step(&story, &gateway, &plan, || ());
    assert!(value.ends_with(", above the max of 5"), "{value}");
}

#[test]
#[ignore = "needs real nodes"]
fn a_failed_hook_shows_the_end_of_its_log() {
    let story = OnNodes::new();
    story.create(GREEN, "");
    let failing = job("migrate", "app:1")
        .replace("spec: {template", "spec: {backoffLimit: 0, template")
        .replace("name: app,", "name: app, command: [sh, -c, 'echo migrating; echo no such table >&2; exit 1'],");
    story.repo.write("shop/migrate.yaml", &failing);
    story.declare(
        &format!("{TO_GREEN}, hooks: [{{name: migrate, at: BeforeStart, job: migrate.yaml}}]"),
        &web("app:1", 1),
    );
    story.sync_holds("HookFailed").says("no such table");
    assert_eq!(story.replicas(GREEN), json!(null));
}
